"""Many Normal observations with one sd reduce to a few, and a sum of squares."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ppl.distributions.family import Family, Parameter
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.node import CONTINUOUS, Node, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.stochastic import Observe, observation, origin_of
from ppl.inference.conjugacy.affine import Affines, DeclinedError, Entries
from ppl.inference.conjugacy.rewriting import Rewriting, factor, on_line
from ppl.inference.conjugacy.rules import HALF_LOG_TAU

NORMAL = FAMILIES["Normal"]
_FEWEST_ROWS, _MOST_COLUMNS = 50, 200
_BLOCK_ROWS = 4096


class Residuals(Family):
    """The likelihood of an sd from the sum of squares of `count` centred Normal values."""

    name = "Residuals"
    signature = (Parameter("count", NORMAL.parameters[1].domain, 3), NORMAL.parameters[1])

    def log_density(self, x: Array, *parameters: Array) -> Array:
        count, sd = parameters
        return -count * np.log(sd) - x / (2 * sd * sd)

    def gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        count, sd = parameters
        return (
            (x / (sd * sd) - count) / sd if position == 2 else -np.log(sd) if position else -0.5 / (sd * sd)
        )


RESIDUALS = Residuals()


def to_statistics(state: Rewriting) -> Rewriting:
    terms, steps = [], []
    for each in state.terms:
        if not (
            isinstance(each.op, Observe) and each.smooth and each.op.family.name in ("Normal", "LogNormal")
        ):
            terms.append(each)
            continue
        guard, value, mean, sd = each.args
        if each.op.family is not NORMAL:
            if value.bounds[0] <= 0:
                terms.append(each)
                continue
            value = build.log(value)
            terms.append(factor(build.where(guard, -value, 0.0), each))
            each = observation(NORMAL, value, [mean, sd], origin_of(each), guard)
        reduced = [each]
        if each.size >= _FEWEST_ROWS and each.sources == CONTINUOUS and guard.always(1) and sd.size == 1:
            with suppress(DeclinedError):
                reduced = _reduced(each)
                steps.append(
                    f"the {each.size:,} observations{on_line(origin_of(each))} reduce to sufficient statistics"
                )
        terms += reduced
    return state.then({}, terms, steps)


def _reduced(observed: Node) -> list[Node]:
    _, value, mean, sd = observed.args
    affines = Affines(lambda node: bool(node.sources))
    offset, (rows, columns, weights) = affines.of(build.broadcast(mean - value, observed.shape))
    used = np.flatnonzero(np.bincount(columns))
    count, width = observed.size, len(used)
    if width > min(_MOST_COLUMNS, count // 4):
        raise DeclinedError
    matrix = (
        Entries(rows, np.searchsorted(used, columns), weights).dense(count, width + 1).value.astype(float)
    )
    matrix[:, width] = as_floats(offset.value).ravel()
    # Blocks that fit in the cache factorise several times faster than the whole does.
    blocks = [
        np.linalg.qr(matrix[start : start + _BLOCK_ROWS], mode="r") for start in range(0, count, _BLOCK_ROWS)
    ]
    upper = np.linalg.qr(np.concatenate(blocks), mode="r")
    upper[:, :width] *= np.abs(upper[:, :width]) > 1e-15 * np.linalg.norm(upper[:, :width], axis=0)
    origin, sd, left = origin_of(observed), build.reshape(sd, ()), count - width
    terms = [
        observation(RESIDUALS, constant(upper[width, width] ** 2), [constant(left), sd], origin),
        factor(constant(-left * HALF_LOG_TAU), observed),
    ]
    if width:
        fitted = build.matvec(constant(upper[:width, :width]), affines.by_column(used, lambda leaf: leaf))
        terms.append(observation(NORMAL, constant(-upper[:width, width]), [fitted, sd], origin))
    return terms
