"""Moments that do not exist because a value follows one draw out along a power-law tail.

Such a value is large through a single big jump (Foss, Korshunov and Zachary 2013), so one element is moved
far out while the others stay as drawn. If the value then grows as its g-th power, and the draw's tail index
is a, it has no moment of order a / g. That holds among any number of draws, where k-hat is too rough to tell.
"""

import numpy as np

from ppl.distributions.univariate import Univariate
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import draws_under
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.report import Report

_ROWS = 32  # draws of all else; in each, another element jumps
_MOST_TRIED = 4  # of the draws with such a tail, the heaviest first
_FAR, _FARTHER = 1e40, 1e80  # beyond any unit, and still with a cube
_ROUND_OFF = 1e-12  # a value that is a smaller multiple of the jump's power may be what cancellation left
_SLACK = 1e-6  # so that an order equal to the index counts


def lacks_moment(posterior: FactoredPosterior, node: Node, order: int) -> bool:
    """For a substituted node. Evidence may thin a tail, so only draws that it leaves free are tried."""
    if np.isfinite(node.bounds).all():
        return False
    draws = draws_under([node])
    heavy = [each for each in draws if _tail_index(each) < np.inf and posterior.is_free(each)]
    if heavy:
        parents = set(draws_under(arg for each in draws for arg in each.args))
        heavy = sorted((each for each in heavy if each not in parents), key=_tail_index)[:_MOST_TRIED]
    if not heavy:
        return False
    tape, values = Tape([node], draws), posterior.weighted_sample(draws, Report(), _ROWS).values
    return any(
        order * _growth(tape, values, draws.index(each), sign) > _tail_index(each) - _SLACK
        for each in heavy
        for sign, end in zip((-1, 1), each.bounds)
        if np.isinf(end)
    )


def _tail_index(draw: Node) -> float:
    """The greatest among its elements. Infinite also where it is random or unknown."""
    family = family_of(draw)
    if not isinstance(family, Univariate):
        return np.inf
    parameters = [np.array(np.nan) if arg.value is None else as_floats(arg.value) for arg in draw.args]
    index = float(np.max(family.tail_index(*parameters), initial=0))
    return index if index > 0 else np.inf


def _growth(tape: Tape, values: list[Array], place: int, sign: int) -> float:
    """The greatest power of the jump in the draw at this place that some element of the value follows."""

    def log_size(jump: float) -> Array:
        moved = np.array(values[place], float).reshape(_ROWS, -1)
        moved[np.arange(_ROWS), np.linspace(0, moved.shape[1] - 1, _ROWS).astype(int)] = sign * jump
        inputs = [*values[:place], moved.reshape(values[place].shape), *values[place + 1 :]]
        return np.asarray(np.log(np.abs(tape.run(_ROWS, inputs)[0])))

    with np.errstate(all="ignore"):
        far = log_size(_FAR)
        powers = (log_size(_FARTHER) - far) / np.log(_FARTHER / _FAR)
        follows = np.isfinite(powers) & (far - powers * np.log(_FAR) > np.log(_ROUND_OFF))
    return float(np.max(powers, where=follows, initial=0))
