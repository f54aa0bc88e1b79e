"""Families of whole numbers without an upper end."""

import math
from collections.abc import Mapping
from fractions import Fraction
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import instance
from ppl.distributions.discrete.base import (
    IntegerValued,
    least_mode,
    log_beta_evidence,
    multichoose,
    rising,
    unless_nearly_certain,
)
from ppl.distributions.domains import LOGARITHM, NON_NEGATIVE, POSITIVE, POSITIVE_PROBABILITY
from ppl.distributions.family import Algebra, Family, Parameter, literal
from ppl.distributions.numerics.arrays import patch
from ppl.distributions.numerics.gamma_steps import digamma_step, log_rising
from ppl.distributions.numerics.moments import unless_cancelled
from ppl.distributions.numerics.special import (
    HUGE,
    LARGE,
    digamma,
    draw_log_gamma,
    log1p_ratio,
    log_beta,
    log_binomial,
    log_factorial,
    log_multichoose,
    log_poisson,
    log_ratio,
    ratio,
    shares_by_odds,
    times,
    xlogy,
)
from ppl.distributions.numerics.tails import (
    beta_tails_by_odds,
    both_tails,
    gamma_tails,
    log_falling_sum,
    log_gamma_near_zero,
    log_partial_sums,
    where_underflowed,
)
from ppl.distributions.numerics.types import Array, Pair, Shape


def draw_poisson(generator: Generator, shape: Shape, rate: Array) -> Array:
    def normal(rate: Array) -> Array:
        return np.minimum(np.rint(rate * (1 + generator.standard_normal(rate.shape) / np.sqrt(rate))), HUGE)

    huge = np.asarray(rate > 1e12)  # NumPy's rejection test loses its digits, and the skew is negligible
    return patch(generator.poisson(np.where(huge, 0, rate), shape).astype(np.float64), huge, normal, rate)


class Poisson(IntegerValued):
    """The number of events that occur independently, `rate` of them on average."""

    name = "Poisson"
    signature: tuple[Parameter, ...] = (
        Parameter("rate", NON_NEGATIVE, 3.5),
        Parameter("log_rate", LOGARITHM, 1.25, replaces="rate"),
    )
    support_text = "0, 1, 2, ..."

    def canonical(self, written: Mapping[str, Any], algebra: Algebra) -> tuple[Family, tuple[Any, ...]]:
        if "log_rate" in written:
            return instance(PoissonLog), (written["log_rate"],)
        return self, (written["rate"],)

    def _rate(self, rate: Array, /) -> Array:
        return rate

    def _log_density(self, x: Array, rate: Array, /) -> Array:
        return log_poisson(x, rate)

    def _gradient(self, position: int, x: Array, rate: Array, /) -> Array:
        return ratio(x, rate) - 1

    def _sample(self, generator: Generator, shape: Shape, rate: Array) -> Array:
        return draw_poisson(generator, shape, self._rate(rate))

    def _whole_tails(self, x: Array, rate: Array, /) -> Pair:
        above, below = gamma_tails(x + 1, self._rate(rate))
        return below, above

    def log_mass_within(
        self, rough: Array, x: Array, lower: Array, upper: Array, *parameters: Array
    ) -> Array:
        """Far below the rate, each mass is taken beside the last one's, so that exp(-rate) never enters."""

        def beside_last(x: Array, lower: Array, last: Array, rate: Array) -> Array:
            def log_ratio_at(k: Array) -> Array:
                value = log_rising(k + 1, last - k) - (last - k) * np.log(rate)
                return np.where(k >= np.maximum(lower, 0), value, -np.inf)

            return log_ratio_at(np.round(x)) - log_falling_sum(lambda back: log_ratio_at(last - back), last)

        last, rate = np.floor(self.snap(upper)), self._rate(parameters[0])
        is_far = (rate > LARGE) & (last < rate / 2) & (x <= upper) & np.isfinite(rough)
        return patch(rough, is_far, beside_last, x, np.ceil(self.snap(lower)), last, rate)

    def _exact_mass(self, x: int, rate: Any, /) -> Fraction | None:
        return Fraction(x == 0) if rate == 0 else None

    def _moments(self, rate: Array) -> Pair:
        return self._rate(rate), self._rate(rate)

    def _mode(self, rate: Array) -> Array:
        return least_mode(self._rate(rate) - 1)

    def _to_scipy(self, stats: ModuleType, rate: Array) -> object:
        return stats.poisson(self._rate(rate))


class PoissonLog(Poisson):
    """Poisson, by the log of its rate."""

    name = "PoissonLog"
    signature = (Parameter("log_rate", LOGARITHM, 1.25),)

    def _rate(self, log_rate: Array, /) -> Array:
        return np.exp(log_rate)

    def _log_density(self, x: Array, log_rate: Array, /) -> Array:
        value = times(x, log_rate)
        value -= np.exp(log_rate)
        value -= log_factorial(x)
        is_large = (x > LARGE) & (log_rate > 0)
        return patch(value, is_large, lambda x, log_rate: log_poisson(x, np.exp(log_rate)), x, log_rate)

    def _gradient(self, position: int, x: Array, log_rate: Array, /) -> Array:
        return x - np.exp(log_rate)

    def _whole_tails(self, x: Array, log_rate: Array, /) -> Pair:
        tails = super()._whole_tails(x, log_rate)
        return where_underflowed(tails, np.exp(log_rate), log_gamma_near_zero, x + 1, log_rate, lower=False)

    def _exact_mass(self, x: int, log_rate: Any, /) -> Fraction | None:
        return Fraction(x == 0) if log_rate == -math.inf else None

    def text(self, *parameters: Array) -> str:
        return instance(Poisson).text(np.exp(parameters[0]))


class Geometric(IntegerValued):
    """The number of trials up to and including the first success."""

    name = "Geometric"
    scipy_name = "geom"
    signature = (Parameter("p", POSITIVE_PROBABILITY, 0.3),)
    support_text = "1, 2, 3, ..."
    lower_end = 1.0
    _mode = IntegerValued._least_value

    def _log_density(self, x: Array, p: Array) -> Array:
        return times(x - 1, np.log1p(-p)) + np.log(p)

    def _gradient(self, position: int, x: Array, p: Array) -> Array:
        return 1 / p - ratio(x - 1, 1 - p)

    def _sample(self, generator: Generator, shape: Shape, p: Array) -> Array:
        return 1 + np.floor(generator.standard_exponential(shape) / -np.log1p(-p))

    def _whole_tails(self, x: Array, p: Array) -> Pair:
        return both_tails(x * np.log1p(-p), False)

    def _exact_mass(self, x: int, p: Any) -> Fraction:
        return Fraction(p) * Fraction(1 - p) ** (x - 1)

    def _moments(self, p: Array) -> Pair:
        return 1 / p, (1 - p) / p / p

    def _entropy(self, p: Array) -> Array:
        return cast(Array, 0 - np.log(p) - times(1 - p, np.log1p(-p)) / p)


def _log_failures(x: Array, r: Array, p: Array, q: Array) -> Array:
    """The negative binomial mass for counts of any size, given both p and q = 1 - p."""
    return log_binomial(r, x, p, q) - log1p_ratio(x, r)


class NegativeBinomial(IntegerValued):
    """The number of failures before success number r, which need not be whole."""

    name = "NegativeBinomial"
    scipy_name = "nbinom"
    signature: tuple[Parameter, ...] = (
        Parameter("r", POSITIVE, 3),
        Parameter("p", POSITIVE_PROBABILITY, 0.35),
        Parameter("mean", NON_NEGATIVE, 4.5, replaces="p"),
    )
    support_text = "0, 1, 2, ..."

    def canonical(self, written: Mapping[str, Any], algebra: Algebra) -> tuple[Family, tuple[Any, ...]]:
        if "mean" in written:
            return instance(NegativeBinomialMean), (written["r"], written["mean"])
        return self, (written["r"], written["p"])

    def _odds(self, r: Array, p: Array, /) -> Pair:
        """Two numbers in the ratio of success to failure."""
        return p, 1 - p

    def _log_density(self, x: Array, r: Array, p: Array, /) -> Array:
        value = log_multichoose(r, x) + times(x, np.log1p(-p)) + xlogy(r, p)
        return patch(value, np.minimum(r, x) > LARGE, lambda x, r, p: _log_failures(x, r, p, 1 - p), x, r, p)

    def _gradient(self, position: int, x: Array, r: Array, p: Array, /) -> Array:
        return digamma_step(r, x) + np.log(p) if position == 1 else r / p - ratio(x, 1 - p)

    def _sample(self, generator: Generator, shape: Shape, r: Array, second: Array) -> Array:
        success, failure = self._odds(r, second)
        return draw_poisson(generator, shape, generator.standard_gamma(r, shape) / success * failure)

    def _whole_tails(self, x: Array, r: Array, second: Array) -> Pair:
        return beta_tails_by_odds(r, x + 1, *self._odds(r, second))

    def _exact_mass(self, x: int, r: Any, p: Any, /) -> Fraction | None:
        if r % 1 and p != 1:
            return None
        return multichoose(r, x) * Fraction(p) ** int(r) * Fraction(1 - p) ** x

    def _moments(self, r: Array, second: Array) -> Pair:
        success, failure = self._odds(r, second)
        mean = r / success * failure
        return mean, mean * (1 + failure / success)

    def _mode(self, r: Array, second: Array) -> Array:
        success, failure = self._odds(r, second)
        return least_mode((r - 1) / success * failure - 1)


class NegativeBinomialMean(NegativeBinomial):
    """NegativeBinomial by its mean, which p = r / (r + mean) would lose when it rounds to 1."""

    name = "NegativeBinomialMean"
    signature = (Parameter("r", POSITIVE, 3), Parameter("mean", NON_NEGATIVE, 4.5))

    def _odds(self, r: Array, mean: Array, /) -> Pair:
        return r, mean

    def _log_density(self, x: Array, r: Array, mean: Array, /) -> Array:
        def large(x: Array, r: Array, mean: Array) -> Array:
            return _log_failures(x, r, *shares_by_odds(r, mean))

        value = log_multichoose(r, x) - times(x, log1p_ratio(r, mean)) - r * log1p_ratio(mean, r)
        return patch(value, np.minimum(r, x) > LARGE, large, x, r, mean)

    def _gradient(self, position: int, x: Array, r: Array, mean: Array, /) -> Array:
        def by_large_r(x: Array, r: Array, mean: Array) -> Array:
            excess = (x - mean) / (r + mean)
            logs = np.where(excess > -0.5, np.log1p(excess), log_ratio(r + x, r + mean))
            return logs - excess + x / (r + x) / (2 * r) + (1 / r / r - 1 / (r + x) / (r + x)) / 12

        if position == 2:
            return (ratio(x, mean) - 1) * (r / (r + mean))
        value = digamma(r + x) - digamma(r) - log1p_ratio(mean, r) + (mean - x) / (r + mean)
        return patch(value, r > LARGE, by_large_r, x, r, mean)

    def _exact_mass(self, x: int, r: Any, mean: Any, /) -> Fraction | None:
        return super()._exact_mass(x, r, Fraction(r) / (r + mean))

    def _to_scipy(self, stats: ModuleType, r: Array, mean: Array) -> object:
        return stats.nbinom(r, r / (r + mean))

    def text(self, *parameters: Array) -> str:
        r, mean = parameters
        if np.any(mean < 1e-3 * r):  # the digits of p would not give the mean back
            return f"NegativeBinomial({literal(r)}, mean={literal(mean)})"
        return instance(NegativeBinomial).text(r, r / (r + mean))


class BetaNegativeBinomial(IntegerValued):
    """The failures before success number r, in trials that share one probability from Beta(a, b)."""

    name = "BetaNegativeBinomial"
    signature = (Parameter("r", POSITIVE, 3), Parameter("a", POSITIVE, 6.5), Parameter("b", POSITIVE, 7))
    support_text = "0, 1, 2, ..."

    def _log_density(self, x: Array, r: Array, a: Array, b: Array) -> Array:
        def large(x: Array, r: Array, a: Array, b: Array) -> Array:
            evidence, p, q = log_beta_evidence(a, b, r, x)
            return evidence + _log_failures(x, r, p, q)

        value = log_multichoose(r, x) + log_beta(a + r, b + x) - log_beta(a, b)
        value = patch(value, np.minimum(a + r, b + x) > LARGE, large, x, r, a, b)
        return unless_nearly_certain(value, lambda r, a, b: (a, r, b), r, a, b)

    def _gradient(self, position: int, x: Array, r: Array, a: Array, b: Array) -> Array:
        if position == 1:
            return digamma_step(r, x) - digamma_step(a + r, b + x)
        return digamma_step(*((a, r) if position == 2 else (b, x))) - digamma_step(a + b, r + x)

    def _sample(self, generator: Generator, shape: Shape, r: Array, a: Array, b: Array) -> Array:
        log_r, log_a, log_b = (draw_log_gamma(generator, shape, each) for each in (r, a, b))
        return draw_poisson(generator, shape, np.exp(log_r + log_b - log_a))

    def _far_tail(self, x: Array, r: Array, a: Array, b: Array) -> Array:
        """log P(X > x) as the sum of its decreases from a to a + 1, a + 2, ..., which fall like j^-x."""

        def log_term(step: Array) -> Array:
            return log_multichoose(b, a + step) + log_beta(r + a + step, x + 1 + b) - log_beta(r, x + 1)

        return log_falling_sum(log_term, x, r, a, b)

    def _whole_tails(self, x: Array, r: Array, a: Array, b: Array) -> Pair:
        # The tail is too heavy to sum to its end: sum up to `reach`, and take the rest by the other series.
        reach = np.ceil(64 + 6 * np.sqrt(r + a + b))
        # With a this large the tail is light until far out, and sums that end early are the shorter.
        if ((a > 1e6) & (self._moments(r, a, b)[1] < reach) & (x <= reach)).all():
            return self._outward_tails(x, r, a, b)
        near = log_partial_sums(lambda k: self.log_density(reach - k, r, a, b), reach - x, r, a, b)
        above = np.logaddexp(near, self._far_tail(reach, r, a, b))
        above = patch(above, x > reach, self._far_tail, x, r, a, b)
        from_below = (above > -0.01) & (x < 1e6)
        below = log_partial_sums(lambda k: self._log_density(k, r, a, b), (x + 1) * from_below, r, a, b)
        return both_tails(np.where(from_below, below, above), from_below)

    def _exact_mass(self, x: int, r: Any, a: Any, b: Any) -> Fraction | None:
        r, b = (b, r) if r % 1 else (r, b)  # the mass is symmetric in them
        if r % 1:
            return None
        return multichoose(r, x) * rising(a, int(r)) * rising(b, x) / rising(a + b, int(r) + x)

    def _tail_index(self, r: Array, a: Array, b: Array) -> Array:
        return a

    def _moments(self, r: Array, a: Array, b: Array) -> Pair:
        mean = np.where(a > 1, r * b / (a - 1), np.inf)
        return mean, np.where(a > 2, mean * (r + a - 1) * (b + a - 1) / ((a - 2) * (a - 1)), np.inf)

    def _closed_moments(self, lower: Array, upper: Array, r: Array, a: Array, b: Array) -> Pair:
        total, once, twice = (self.log_within(lower - k, upper - k, r + k, a - k, b + k) for k in range(3))
        mean = r * b / (a - 1)
        first = mean * np.exp(once - total)
        second = first + mean * (r + 1) * (b + 1) / (a - 2) * np.exp(twice - total)
        return unless_cancelled(first, second - first * first, second, total)

    def _mode(self, r: Array, a: Array, b: Array) -> Array:
        return least_mode((r * b - a - r - b) / (a + 1))

    def _to_scipy(self, stats: ModuleType, r: Array, a: Array, b: Array) -> object:
        return None if np.any(r % 1) else stats.betanbinom(r.astype(np.int64), a, b)
