"""A multi-start search for the global maximum, which goes on until the best has been found repeatedly."""

from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.density.space import Space
from ppl.inference.density.target import Objective
from ppl.inference.errors import NoWeightError
from ppl.inference.jobs import Deadline
from ppl.inference.optimisation import modes
from ppl.inference.optimisation.newton import LocalMaximum, ascend, highest_first

_FIRST_STARTS, _MOST_STARTS = 16, 240  # in a round
_ROUNDS = 24
_GAIN = 1e-6  # an ascent stops at steps that gain less
_TIE = 1e-3  # maxima this close in log density are equally good, as mirror images are
_DIP = 0.05  # in log density: a shallower one between two points does not part their basins
_ENOUGH_VISITS, _FEWEST_VISITS = 8, 3  # to the best maximum: to stop early, and to be believed at all
_PARENTS = 8
_SCAN_ELEMENTS = 2 * 10**7


class Search(NamedTuple):
    maxima: list[LocalMaximum]  # highest first
    confirmed: bool  # the starts agreed, or several of them reached the best


def multistart(
    space: Space, objective: Objective, generator: np.random.Generator, deadline: Deadline
) -> Search:
    affordable = modes.affordable_starts(objective)
    first, count = (int(np.clip(affordable, 4, most)) for most in (_FIRST_STARTS, _MOST_STARTS))
    maxima: list[LocalMaximum] = []

    def with_maxima_from(starts: Array) -> list[LocalMaximum]:
        return highest_first(maxima + ascend(objective, starts, deadline, _GAIN)) if len(starts) else maxima

    for size in (first, count):
        maxima = with_maxima_from(modes.starting_points(space, objective, size, generator))
        if maxima and (maxima[0].log_density - maxima[-1].log_density < _TIE or not deadline.allows()):
            break
    if not maxima:
        raise NoWeightError("no value that was tried satisfied this observation")
    confirmed = False
    with deadline.enforced():
        maxima = with_maxima_from(
            modes.hopping_starts(objective, modes.mode_at(objective, maxima[0]), generator)
        )
        for remaining in reversed(range(_ROUNDS + 1)):
            at_best = _in_best_basin(objective, maxima)
            visits = np.array([maximum.visits for maximum in maxima])
            others = [maximum for maximum, same in zip(maxima, at_best) if not same]
            confirmed = not others or visits[at_best].sum() >= _FEWEST_VISITS
            # Maxima that were found only once tell of more that were not found (Good, 1953).
            wanted = max(min(_ENOUGH_VISITS, count), np.count_nonzero(visits[~at_best] == 1) / _ROUNDS)
            if not others or not remaining or visits[at_best].sum() >= wanted:
                break
            confirmed = False  # until the new maxima have been counted
            fresh = modes.starting_points(space, objective, count // 2, generator)
            crossed = _crossovers(space, objective, others[:_PARENTS], count // 2, generator)
            maxima = with_maxima_from(np.vstack([fresh, crossed]))
    return Search(maxima, confirmed)


def _in_best_basin(objective: Objective, maxima: list[LocalMaximum]) -> Array:
    """Which maxima tie with the first, or rise all the way to it, as when an ascent has stalled at a kink."""
    points = np.array([maximum.point for maximum in maxima[:_MOST_STARTS]])
    same = np.array([maxima[0].log_density - maximum.log_density < _TIE for maximum in maxima])
    if not same.all():
        # Uneven steps cannot fall in with a period of the density.
        lines = objective.log_density(
            points + np.linspace(0, 1, 12)[:, None, None] ** 1.3 * (points[0] - points)
        )
        same[: len(points)] |= (np.maximum.accumulate(lines) - lines).max(axis=0) < _DIP
    return same


def _crossovers(
    space: Space,
    objective: Objective,
    parents: list[LocalMaximum],
    count: int,
    generator: np.random.Generator,
) -> Array:
    """The highest of many points that keep some coordinates of a maximum, and are parted from it by a valley.

    With a scale or an amplitude about right, a narrow peak in the other coordinates stands out.
    """
    many = int(np.clip(_SCAN_ELEMENTS / objective.target.tape.elements, 2 * count, 2**14))
    kept = np.array([parent.point for parent in parents])[generator.integers(len(parents), size=many)]
    fresh, _ = space.reference.run(many, generator=generator)
    shares = generator.uniform(0.5, 3, (many, 1)) / kept.shape[1]
    points = np.where(generator.random(kept.shape) < shares, fresh, kept)
    reached, midway = objective.log_density(np.stack([points, (points + kept) / 2]))
    parted = np.flatnonzero(midway < reached - _DIP)
    return np.asarray(points[parted[np.argsort(-reached[parted])[:count]]])
