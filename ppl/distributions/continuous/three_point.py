"""Families that are given by their least, likeliest and greatest values."""

from types import ModuleType

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import instance
from ppl.distributions.continuous.base import Continuous
from ppl.distributions.continuous.intervals import Beta, beta_entropy
from ppl.distributions.domains import INCREASING, REAL
from ppl.distributions.family import Parameter, Position, Requirement
from ppl.distributions.numerics.special import LOG_TWO, digamma, log_beta, log_ratio, ratio, times
from ppl.distributions.numerics.tails import beta_tails, both_tails
from ppl.distributions.numerics.types import Array, Pair, Shape

PERT_WEIGHT = 4  # of the mode in the mean, beside 1 for each end


class _ThreePoint(Continuous):
    signature = (Parameter("lower", REAL, -1), Parameter("mode", REAL, 0.25), Parameter("upper", REAL, 2.5))
    requirements = (
        INCREASING,
        Requirement("mode must be at least lower", ("lower", "mode"), np.less_equal),
        Requirement("mode must be at most upper", ("mode", "upper"), np.less_equal),
    )
    support_text = "from lower to upper"
    lower_end = Position(0)
    upper_end = Position(2)

    def _mode(self, lower: Array, mode: Array, upper: Array) -> Array:
        return mode


class Triangular(_ThreePoint):
    """A density that rises in a straight line from lower to mode, and falls in another to upper."""

    name = "Triangular"

    def _side(self, x: Array, lower: Array, mode: Array, upper: Array) -> tuple[Array, Array, Array]:
        """Whether x is on the rising side, its distance from that side's end, and the side's length."""
        rising = (x < mode) | (mode == upper)
        return rising, np.where(rising, x - lower, upper - x), np.where(rising, mode - lower, upper - mode)

    def _log_density(self, x: Array, lower: Array, mode: Array, upper: Array) -> Array:
        _, distance, length = self._side(x, lower, mode, upper)
        return log_ratio(distance, length) + LOG_TWO - np.log(upper - lower)

    def _gradient(self, position: int, x: Array, lower: Array, mode: Array, upper: Array) -> Array:
        rising, distance, length = self._side(x, lower, mode, upper)
        if position in (0, 2):
            return np.where(rising, 1.0, -1.0) / (-length if position else distance)
        by_own_end = np.where(rising == (position == 1), np.abs(mode - x) / length / distance, 0.0)
        return (by_own_end - 1 / (upper - lower)) * (position - 2)

    def _sample(self, generator: Generator, size: Shape, *parameters: Array) -> Array:
        return self._quantile(generator.random(size), *parameters)

    def _log_tails(self, x: Array, lower: Array, mode: Array, upper: Array) -> Pair:
        (rising, distance, length), width = self._side(x, lower, mode, upper), upper - lower
        own = log_ratio(distance, length) + log_ratio(distance, width)
        beyond = np.where(rising, upper - mode, mode - lower) + np.abs(mode - x) * (1 + distance / length)
        other = log_ratio(beyond, width)
        return both_tails(np.minimum(own, other), rising == (own < other))

    def _quantile(self, q: Array, lower: Array, mode: Array, upper: Array) -> Array:
        width = upper - lower
        left, right = (mode - lower) / width, (upper - mode) / width
        rising = np.where(q <= 0.5, q <= left, 1 - q >= right)
        # Each side's root, and for the far side of the mode its complement, so that neither end loses digits.
        up, down = np.sqrt(q) * np.sqrt(left), np.sqrt(1 - q) * np.sqrt(right)
        above_lower = np.where(rising, up, (left + q * right) / (1 + down))
        below_upper = np.where(rising, (right + (1 - q) * left) / (1 + up), down)
        return np.where(q <= 0.5, lower + width * above_lower, upper - width * below_upper)

    def _moments(self, lower: Array, mode: Array, upper: Array) -> Pair:
        left, right = mode - lower, upper - mode
        return lower / 3 + mode / 3 + upper / 3, (left * left + left * right + right * right) / 18

    def _entropy(self, lower: Array, mode: Array, upper: Array) -> Array:
        return 0.5 - LOG_TWO + np.log(upper - lower)

    def _to_scipy(self, stats: ModuleType, lower: Array, mode: Array, upper: Array) -> object:
        return stats.triang((mode - lower) / (upper - lower), lower, upper - lower)


def _powers(lower: Array, mode: Array, upper: Array) -> Pair:
    """Of the distances from the two ends, in a PERT density."""
    return PERT_WEIGHT * ((mode - lower) / (upper - lower)), PERT_WEIGHT * ((upper - mode) / (upper - lower))


def _shapes(lower: Array, mode: Array, upper: Array) -> Pair:
    left, right = _powers(lower, mode, upper)
    return 1 + left, 1 + right


class PERT(_ThreePoint):
    """A Beta stretched from lower to upper, with this mode and the mean (lower + 4 mode + upper) / 6."""

    name = "PERT"

    def _log_density(self, x: Array, lower: Array, mode: Array, upper: Array) -> Array:
        (left, right), width = _powers(lower, mode, upper), upper - lower
        kernel = times(left, log_ratio(x - lower, width)) + times(right, log_ratio(upper - x, width))
        return kernel - log_beta(1 + left, 1 + right) - np.log(width)

    def _gradient(self, position: int, x: Array, lower: Array, mode: Array, upper: Array) -> Array:
        (left, right), width = _powers(lower, mode, upper), upper - lower
        from_lower, from_upper = ratio(left, x - lower), ratio(right, upper - x)
        if position == 0:
            return from_lower - from_upper
        by_power = (log_ratio(x - lower, upper - x) - digamma(1 + left) + digamma(1 + right)) / width
        if position == 2:
            return PERT_WEIGHT * by_power
        by_width = (PERT_WEIGHT + 1) / width
        if position == 1:
            return by_width - from_lower - right * by_power
        return from_upper - by_width - left * by_power

    def _sample(self, generator: Generator, size: Shape, lower: Array, mode: Array, upper: Array) -> Array:
        return lower + (upper - lower) * generator.beta(*_shapes(lower, mode, upper), size)

    def _log_tails(self, x: Array, lower: Array, mode: Array, upper: Array) -> Pair:
        (a, b), width = _shapes(lower, mode, upper), upper - lower
        below, above = beta_tails(a, b, (x - lower) / width, (upper - x) / width)
        near_lower, near_upper = (log_ratio(gap, width) for gap in (x - lower, upper - x))
        # Where a share underflows, the tail is its leading power.
        below = np.where(near_lower < -600, a * near_lower - np.log(a) - log_beta(a, b), below)
        return below, np.where(near_upper < -600, b * near_upper - np.log(b) - log_beta(a, b), above)

    def _quantile(self, q: Array, lower: Array, mode: Array, upper: Array) -> Array:
        (a, b), early = _shapes(lower, mode, upper), q <= 0.5
        share = instance(Beta)._quantile(np.minimum(q, 1 - q), np.where(early, a, b), np.where(early, b, a))
        return np.where(early, lower + (upper - lower) * share, upper - (upper - lower) * share)

    def _moments(self, lower: Array, mode: Array, upper: Array) -> Pair:
        variance = instance(Beta)._moments(*_shapes(lower, mode, upper))[1]
        mean = (lower + PERT_WEIGHT * mode + upper) / (PERT_WEIGHT + 2)
        return mean, variance * np.square(upper - lower)

    def _entropy(self, lower: Array, mode: Array, upper: Array) -> Array:
        return beta_entropy(*_shapes(lower, mode, upper)) + np.log(upper - lower)

    def _to_scipy(self, stats: ModuleType, lower: Array, mode: Array, upper: Array) -> object:
        return stats.beta(*_shapes(lower, mode, upper), lower, upper - lower)
