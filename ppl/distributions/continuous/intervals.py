"""Families with a density between two ends."""

from types import ModuleType

import numpy as np
from numpy.random import Generator

from ppl.distributions.continuous.base import Continuous
from ppl.distributions.domains import EXTENDED, INCREASING, POSITIVE, REAL
from ppl.distributions.family import Parameter, Position
from ppl.distributions.numerics.arrays import patch
from ppl.distributions.numerics.gamma_steps import digamma_step
from ppl.distributions.numerics.special import (
    LARGE,
    LOG_TWO,
    digamma,
    draw_log_gamma,
    gamma_entropy,
    log_beta,
    log_binomial,
    ratio,
    scipy_special,
    softplus,
    times,
    xlogy,
)
from ppl.distributions.numerics.tails import beta_tails, both_tails
from ppl.distributions.numerics.types import UNKNOWN, Array, Pair, Shape


def beta_entropy(a: Array, b: Array) -> Array:
    return gamma_entropy(a) + gamma_entropy(b) - gamma_entropy(a + b) - digamma(a + b)


def _log_width(lower: Array, upper: Array) -> Array:
    """Also where the width overflows."""
    value = np.log(upper - lower)
    return patch(value, value == np.inf, lambda a, b: np.log(b / 2 - a / 2) + LOG_TWO, lower, upper)


class ConstantDensity(Continuous):
    """A constant density from lower to upper."""

    requirements = (INCREASING,)
    support_text = "from lower to upper"
    truncated = True
    lower_end = Position(0)
    upper_end = Position(1)

    def _log_length(self, start: Array, stop: Array, lower: Array, upper: Array) -> Array:
        start, stop = np.maximum(start, lower), np.minimum(stop, upper)
        return np.where(stop <= start, -np.inf, _log_width(start, stop))

    def _moments(self, lower: Array, upper: Array) -> Pair:
        return lower / 2 + upper / 2, np.square(upper - lower) / 12

    def _interval_moments(self, start: Array, stop: Array, lower: Array, upper: Array) -> Pair:
        start, stop = self.clip_to_support(start, stop, lower, upper)
        return self._moments(np.where(start <= stop, start, np.nan), stop)

    def interval_quantile(self, q: Array, lower: Array, upper: Array, *parameters: Array) -> Array:
        lower, upper = self.clip_to_support(lower, upper, *parameters)
        half = upper / 2 - lower / 2
        x = np.where(q <= 0.5, lower + 2 * q * half, upper - 2 * (1 - q) * half)
        return np.where(half < np.inf, np.minimum(x, upper), np.nan)

    def _quantile(self, q: Array, lower: Array, upper: Array) -> Array:
        return self.interval_quantile(q, lower, upper, lower, upper)

    def _mode(self, lower: Array, upper: Array) -> Array:
        return UNKNOWN


class Uniform(ConstantDensity):
    """Any real number from lower to upper, all equally likely."""

    name = "Uniform"
    signature = (Parameter("lower", REAL, -1), Parameter("upper", REAL, 2.5))

    def _log_density(self, x: Array, lower: Array, upper: Array) -> Array:
        return 0 * x - _log_width(lower, upper)

    def _gradient(self, position: int, x: Array, lower: Array, upper: Array) -> Array:
        return (0, 1, -1)[position] / (upper - lower)

    def _sample(self, generator: Generator, shape: Shape, lower: Array, upper: Array) -> Array:
        u, width = generator.random(shape), upper - lower
        return patch(lower + width * u, width == np.inf, self._quantile, u, lower, upper)

    def _log_tails(self, x: Array, lower: Array, upper: Array) -> Pair:
        nearer = np.minimum(x - lower, upper - x)
        return both_tails(np.log(nearer) - _log_width(lower, upper), x - lower < upper - x)

    def _log_between(self, start: Array, stop: Array, lower: Array, upper: Array) -> Array:
        return self._log_length(start, stop, lower, upper) - _log_width(lower, upper)

    def _entropy(self, lower: Array, upper: Array) -> Array:
        return _log_width(lower, upper)

    def _to_scipy(self, stats: ModuleType, lower: Array, upper: Array) -> object:
        return stats.uniform(lower, upper - lower)


class Flat(ConstantDensity):
    """An improper prior: density 1 everywhere between its bounds."""

    name = "Flat"
    signature = (
        Parameter("lower", EXTENDED, -1, default=-np.inf),
        Parameter("upper", EXTENDED, 2.5, default=np.inf),
    )
    proper = False

    def _log_density(self, x: Array, lower: Array, upper: Array) -> Array:
        return 0 * x

    def _gradient(self, position: int, x: Array, lower: Array, upper: Array) -> Array:
        return np.zeros(())

    def _sample(self, generator: Generator, shape: Shape, lower: Array, upper: Array) -> Array:
        raise NotImplementedError("Flat is improper, so it has no draws")

    def _log_tails(self, x: Array, lower: Array, upper: Array) -> Pair:
        return np.nan * x, np.nan * x

    def _log_between(self, start: Array, stop: Array, lower: Array, upper: Array) -> Array:
        return self._log_length(start, stop, lower, upper)

    def _moments(self, lower: Array, upper: Array) -> Pair:
        return super()._moments(np.where(upper - lower < np.inf, lower, np.nan), upper)

    def _entropy(self, lower: Array, upper: Array) -> Array:
        return UNKNOWN


class Beta(Continuous):
    """A probability, as if after a - 1 successes and b - 1 failures."""

    name = "Beta"
    log_space = True
    scipy_name = "beta"
    signature = (Parameter("a", POSITIVE, 2.5), Parameter("b", POSITIVE, 4))
    support_text = "from 0 to 1"
    lower_end = 0.0
    upper_end = 1.0

    def _log_density(self, x: Array, a: Array, b: Array) -> Array:
        def concentrated(x: Array, a: Array, b: Array) -> Array:
            return np.log(a + b - 1) + log_binomial(a - 1, b - 1, x, 1 - x)

        value = xlogy(a - 1, x) + times(b - 1, np.log1p(-x)) - log_beta(a, b)
        return patch(value, np.minimum(a, b) > LARGE, concentrated, x, a, b)

    def _gradient(self, position: int, x: Array, a: Array, b: Array) -> Array:
        if position == 0:
            return ratio(a - 1, x) - ratio(b - 1, 1 - x)
        return np.log(x) + digamma_step(a, b) if position == 1 else np.log1p(-x) + digamma_step(b, a)

    def _sample(self, generator: Generator, shape: Shape, a: Array, b: Array) -> Array:
        return generator.beta(a, b, shape)

    def _sample_log(self, generator: Generator, shape: Shape, a: Array, b: Array) -> Array:
        return -softplus(draw_log_gamma(generator, shape, b) - draw_log_gamma(generator, shape, a))

    def _log_tails(self, x: Array, a: Array, b: Array) -> Pair:
        return beta_tails(a, b, x, 1 - x)

    def _quantile(self, q: Array, a: Array, b: Array) -> Array:
        x = scipy_special().betaincinv(a, b, q)
        inexact = np.isnan(x) | (q < 1e-50) | (np.minimum(a, b) > 1e8)
        return patch(x, inexact, self._quantile_by_search, q, a, b)

    def _moments(self, a: Array, b: Array) -> Pair:
        total = a + b
        return a / total, (a / total) * (b / total) / (total + 1)

    def _tilted(self, power: int, a: Array, b: Array) -> Pair:
        return a + power, b

    def _interval_moments(self, lower: Array, upper: Array, a: Array, b: Array) -> Pair:
        # Floats are too sparse near 1 to resolve mass that piles up there, so work with 1 - X.
        mirrored = (upper >= 1) & ((a > b) | (lower > 0.5))
        arguments = map(np.where, [mirrored] * 4, (1 - upper, 1 - lower, b, a), (lower, upper, a, b))
        mean, variance = self._closed_or_numerical_moments(*arguments)
        return np.where(mirrored, 1 - mean, mean), variance

    def _mode(self, a: Array, b: Array) -> Array:
        end = np.where((a == b) | ((a < 1) & (b < 1)), np.nan, a > b)
        return np.where((a > 1) & (b > 1), (a - 1) / (a + b - 2), end)

    def _entropy(self, a: Array, b: Array) -> Array:
        return beta_entropy(a, b)
