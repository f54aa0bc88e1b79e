"""Families of whole numbers between two ends."""

import math
from fractions import Fraction
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.discrete.base import (
    IntegerValued,
    least_mode,
    log_beta_evidence,
    multichoose,
    unless_nearly_certain,
)
from ppl.distributions.discrete.trials import draw_binomial
from ppl.distributions.domains import COUNT, INTEGER, NOT_DECREASING, POSITIVE
from ppl.distributions.family import Parameter, Position, Requirement
from ppl.distributions.numerics.arrays import floats, patch
from ppl.distributions.numerics.gamma_steps import digamma_step, fine_digamma_step
from ppl.distributions.numerics.special import (
    LARGE,
    draw_log_gamma,
    log_binomial,
    log_choose,
    log_multichoose,
    ratio,
    sigmoid,
    snap_to_whole,
)
from ppl.distributions.numerics.tails import MOST_TERMS, both_tails
from ppl.distributions.numerics.types import Array, Pair, Shape

_FEW_TERMS = 1000  # so few masses are quickest summed from an end, whatever their shape


class DiscreteUniform(IntegerValued):
    """Each whole number from lower to upper, both included, equally likely."""

    name = "DiscreteUniform"
    signature = (Parameter("lower", INTEGER, -2), Parameter("upper", INTEGER, 6))
    requirements = (NOT_DECREASING,)
    support_text = "lower, lower + 1, ..., upper"
    finite = True
    lower_end = Position(0)
    upper_end = Position(1)
    _mode = IntegerValued._least_value

    def _log_density(self, x: Array, lower: Array, upper: Array) -> Array:
        return 0 * x - np.log1p(upper - lower)

    def _sample(self, generator: Generator, shape: Shape, lower: Array, upper: Array) -> Array:
        count = upper - lower + 1
        if np.max(count, initial=0) > 2.0**62:
            return lower + np.floor(generator.random(shape) * count)
        return lower + generator.integers(count.astype(np.int64), size=shape)

    def _whole_tails(self, x: Array, lower: Array, upper: Array) -> Pair:
        below, above = x - lower + 1, upper - x
        return both_tails(np.log(np.minimum(below, above) / (upper - lower + 1)), below < above)

    def _log_between(self, start: Array, stop: Array, lower: Array, upper: Array) -> Array:
        start, stop = (np.clip(np.floor(self.snap(end)), lower - 1, upper) for end in (start, stop))
        return np.log(np.maximum(stop - start, 0) / (upper - lower + 1))

    def _quantile(self, q: Array, lower: Array, upper: Array) -> Array:
        return cast(Array, lower + np.maximum(np.ceil(snap_to_whole(q * (upper - lower + 1))) - 1, 0))

    def _exact_mass(self, x: int, lower: Any, upper: Any) -> Fraction:
        return Fraction(1, int(upper - lower) + 1)

    def _moments(self, lower: Array, upper: Array) -> Pair:
        return (lower + upper) / 2, (upper - lower) * (upper - lower + 2) / 12

    def _closed_moments(self, start: Array, stop: Array, lower: Array, upper: Array) -> Pair:
        return self._moments(start, stop)

    def _entropy(self, lower: Array, upper: Array) -> Array:
        return np.log1p(upper - lower)

    def _to_scipy(self, stats: ModuleType, lower: Array, upper: Array) -> object:
        return stats.randint(lower.astype(np.int64), upper.astype(np.int64) + 1)


class BetaBinomial(IntegerValued):
    """The number of successes in n trials that share one probability, drawn from Beta(a, b)."""

    name = "BetaBinomial"
    scipy_name = "betabinom"
    signature = (Parameter("n", COUNT, 12), Parameter("a", POSITIVE, 2.5), Parameter("b", POSITIVE, 4))
    support_text = "0, 1, ..., n"
    finite = True
    upper_end = Position(0)

    def _log_density(self, x: Array, n: Array, a: Array, b: Array) -> Array:
        def large(x: Array, n: Array, a: Array, b: Array) -> Array:
            evidence, p, q = log_beta_evidence(a, b, x, n - x)
            return evidence + log_binomial(x, n - x, p, q)

        def at_an_end(x: Array, n: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
            return np.where(x == 0, b, a), np.where(x == 0, a, b), n

        value = log_multichoose(a, x) + log_multichoose(b, n - x) - log_multichoose(a + b, n)
        value = patch(value, np.minimum(n, a + b) > LARGE, large, x, n, a, b)
        return unless_nearly_certain(value, at_an_end, x, n, a, b)

    def _gradient(self, position: int, x: Array, n: Array, a: Array, b: Array) -> Array:
        def across(own: Array, other: Array, count: Array, n: Array) -> Array:
            return fine_digamma_step(own, other) - fine_digamma_step(own + count, other + (n - count))

        # Four digammas, paired so that the steps between them are the shorter ones.
        own, other, count = (a, b, x) if position == 2 else (b, a, n - x)
        value = digamma_step(own, count) - digamma_step(a + b, n)
        return patch(value, count > np.maximum(other, LARGE), across, own, other, count, n)

    def _sample(self, generator: Generator, shape: Shape, n: Array, a: Array, b: Array) -> Array:
        if (n < 1e9).all():  # so few trials cannot tell that 1 - p has lost digits
            p = generator.beta(a, b, shape)
            return draw_binomial(generator, shape, n, p, 1 - p)
        logit = draw_log_gamma(generator, shape, a) - draw_log_gamma(generator, shape, b)
        return draw_binomial(generator, shape, n, sigmoid(logit), sigmoid(-logit))

    def _whole_tails(self, x: Array, n: Array, a: Array, b: Array) -> Pair:
        # The mass is log-concave if a, b >= 1, so that a tail ends within some 50 standard deviations.
        terms = 50 * np.size(x) * np.sqrt(self._moments(n, a, b)[1])
        outward = ((np.minimum(a, b) >= 1) & (n > np.maximum(terms, _FEW_TERMS))).all()
        return (self._outward_tails if outward else self._summed_tails)(x, n, a, b)

    def _quantile(self, q: Array, n: Array, a: Array, b: Array) -> Array:
        if np.broadcast(n, a, b).size > 1 or not _FEW_TERMS < n.item() <= MOST_TERMS:
            return self._quantile_by_search(q, n, a, b)
        # One running sum from each end, where a search would sum the masses again at every step.
        masses = np.exp(self.log_density(np.arange(n.item() + 1), n.ravel(), a.ravel(), b.ravel()))
        below, above = (
            np.searchsorted(np.cumsum(masses), q - 1e-12 * q),
            np.searchsorted(np.cumsum(masses[::-1]), (1 - q) * (1 + 1e-12), "right"),
        )
        return np.where(q == 1, n, np.where(q <= 0.5, below, n - above))

    def _exact_mass(self, x: int, n: Any, a: Any, b: Any) -> Fraction:
        return multichoose(a, x) * multichoose(b, int(n) - x) / multichoose(a + b, int(n))

    def _moments(self, n: Array, a: Array, b: Array) -> Pair:
        total = a + b
        return n * a / total, n * (a / total) * (b / total) * (total + n) / (total + 1)

    def _mode(self, n: Array, a: Array, b: Array) -> Array:
        peak = least_mode((n * (a - 1) + 1 - b) / (a + b - 2), 0, n)
        return np.where(a + b > 2, peak, np.where(a > b, n, 0))


class Hypergeometric(IntegerValued):
    """The number of good items among `draws` taken without replacement from `total`."""

    name = "Hypergeometric"
    scipy_name = "hypergeom"
    signature = (Parameter("total", COUNT, 20), Parameter("good", COUNT, 13), Parameter("draws", COUNT, 9))
    requirements = (
        Requirement("good must be at most total", ("good", "total"), np.less_equal),
        Requirement("draws must be at most total", ("draws", "total"), np.less_equal),
    )
    support_text = "max(0, draws + good - total), ..., min(good, draws)"
    finite = True
    lower_end = None
    upper_end = None

    def _ends(self, total: Array, good: Array, draws: Array) -> Pair:
        return np.maximum(0, draws + good - total), np.minimum(good, draws)

    def _log_density(self, x: Array, total: Array, good: Array, draws: Array) -> Array:
        def large(x: Array, total: Array, good: Array, draws: Array) -> Array:
            # Any p cancels from this ratio of binomial masses; this one keeps each of them moderate.
            chances = draws / total, (total - draws) / total
            bad = log_binomial(draws - x, total - good - draws + x, *chances)
            return log_binomial(x, good - x, *chances) + bad - log_binomial(draws, total - draws, *chances)

        def with_an_empty_cell(
            x: Array, total: Array, good: Array, draws: Array
        ) -> tuple[Array, Array, Array]:
            # Of the two by two table, the cell opposite the empty one and the two beside it.
            cells = np.stack([x, good - x, total - good - draws + x, draws - x])
            _, before, opposite, after = np.take_along_axis(
                cells, (cells.argmin(axis=0) + np.arange(4)[:, None]) % 4, 0
            )
            return opposite + 1, before, after

        value = log_choose(good, x) + log_choose(total - good, draws - x) - log_choose(total, draws)
        value = patch(value, total > LARGE, large, x, total, good, draws)
        return unless_nearly_certain(value, with_an_empty_cell, x, total, good, draws)

    def _whole_tails(self, x: Array, total: Array, good: Array, draws: Array) -> Pair:
        long = np.max(np.minimum(good, draws), initial=0) > _FEW_TERMS
        return (self._outward_tails if long else self._summed_tails)(x, total, good, draws)

    def _sample(self, generator: Generator, shape: Shape, total: Array, good: Array, draws: Array) -> Array:
        if np.max(total, initial=0) >= 1e9:  # NumPy's limit
            return self._quantile(*floats(generator.random(shape)), total, good, draws)
        good_items, bad_items, taken = (count.astype(np.int64) for count in (good, total - good, draws))
        return generator.hypergeometric(good_items, bad_items, taken, shape).astype(np.float64)

    def _exact_mass(self, x: int, total: Any, good: Any, draws: Any) -> Fraction:
        ways = math.comb(int(good), x) * math.comb(int(total - good), int(draws) - x)
        return Fraction(ways, math.comb(int(total), int(draws)))

    def _moments(self, total: Array, good: Array, draws: Array) -> Pair:
        mean = ratio(draws * good, total)
        return mean, mean * ratio((total - good) * (total - draws), total * (total - 1))

    def _mode(self, total: Array, good: Array, draws: Array) -> Array:
        return least_mode((draws + 1) * (good + 1) / (total + 2) - 1, *self._ends(total, good, draws))
