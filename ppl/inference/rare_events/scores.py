"""A draw as a function of its standard Normal score, with its digits kept far into the upper tail."""

import math

import numpy as np

from ppl.distributions.family import Family
from ppl.distributions.numerics import special
from ppl.distributions.numerics.calculus import first_real, first_whole
from ppl.graph.operation import ALMOST_ONE, TINY, Array
from ppl.graph.stochastic import FamilyMethod

_FAR = 7.0  # beyond this score, a level near 1 holds fewer than four digits of its tail
_CLOSE, _MOST_STEPS = 1e-4, 8  # in the log of the tail


def has_far_tail(family: Family) -> bool:
    return family.upper_end == math.inf


class AtScore(FamilyMethod):
    """The quantile at a score's level. Far out in an endless tail, it is solved for by the tail's log."""

    def __init__(self, family: Family) -> None:
        super().__init__(family, "quantile", 1)

    def value(self, *args: Array) -> Array:
        score, *parameters = args
        found = super().value(np.clip(special.ndtr(score), TINY, ALMOST_ONE), *parameters)
        far = np.broadcast_to(score > _FAR, found.shape)
        if has_far_tail(self.family) and far.any():
            scores, *own = (
                np.broadcast_to(each, found.shape + each.shape[each.ndim - rank :])[far]
                for each, rank in zip(args, self.ranks or ())
            )
            found[far] = self._with_tail(np.log(special.ndtr(-scores)), found[far], own)
        return found

    def _with_tail(self, log_tail: Array, guess: Array, parameters: list[Array]) -> Array:
        """By secants in the log distance from the median, or by bisection where they do not settle."""

        def excess(x: Array) -> Array:
            return np.asarray(self.family.log_sf(x, *parameters) - log_tail)

        median = self.family.quantile(np.full(len(guess), 0.5), *parameters)
        distance, gap = guess - median, excess(guess)
        step = np.full(len(guess), 0.01)
        for _ in range(0 if self.family.discrete else _MOST_STEPS):
            is_open = ~(np.abs(gap) < _CLOSE)
            if not is_open.any():
                return np.asarray(median + distance)
            distance = np.where(is_open, distance * np.exp(step), distance)
            before, gap = gap, excess(median + distance)
            step = step * gap / (before - gap)
        search = first_whole if self.family.whole else first_real
        return search(lambda x: excess(x) <= 0, median, np.full(len(guess), np.inf))
