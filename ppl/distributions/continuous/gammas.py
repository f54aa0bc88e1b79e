"""The Gamma family, and the positive families that are made from it."""

from typing import cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import instance
from ppl.distributions.continuous.base import Continuous
from ppl.distributions.continuous.intervals import Beta, beta_entropy
from ppl.distributions.domains import POSITIVE
from ppl.distributions.family import Parameter
from ppl.distributions.numerics.arrays import patch
from ppl.distributions.numerics.special import (
    LARGE,
    TINY,
    digamma,
    gamma_entropy,
    lgamma,
    log_beta,
    log_poisson,
    ratio,
    scipy_special,
    xlogy,
)
from ppl.distributions.numerics.tails import beta_tails, both_tails, gamma_tails
from ppl.distributions.numerics.types import Array, Mask, Pair, Shape

_RATE_OR_SCALE = (
    Parameter("rate", POSITIVE, 1.5),
    Parameter("scale", POSITIVE, 0.8, replaces="rate", convert=lambda scale: 1 / scale),
)
_HALF = np.array(0.5)


def draw_log_gamma(generator: Generator, size: Shape, shape: Array) -> Array:
    """The log of a Gamma(shape, 1) draw, which for a small shape would itself underflow."""
    return np.log(generator.standard_gamma(shape + 1, size)) - generator.standard_exponential(size) / shape


class Positive(Continuous):
    support_text = "positive real numbers"
    lower_end = 0.0


class Gamma(Positive):
    """The wait for event number `shape`, when events come at this rate."""

    name = "Gamma"
    scipy_name = "gamma"
    rate_at = 1
    signature = (Parameter("shape", POSITIVE, 2.5), *_RATE_OR_SCALE)

    def _log_density(self, x: Array, shape: Array, rate: Array) -> Array:
        value = xlogy(shape - 1, x) - rate * x
        value += shape * np.log(rate) - lgamma(shape)
        return patch(
            value, shape > LARGE, lambda x, a, r: np.log(r) + log_poisson(a - 1, r * x), x, shape, rate
        )

    def _gradient(self, position: int, x: Array, shape: Array, rate: Array) -> Array:
        if position == 0:
            return ratio(shape - 1, x) - rate
        return np.log(x) + (np.log(rate) - digamma(shape)) if position == 1 else shape / rate - x

    def _sample(self, generator: Generator, size: Shape, shape: Array, rate: Array) -> Array:
        return generator.standard_gamma(shape, size) / rate

    def _log_tails(self, x: Array, shape: Array, rate: Array) -> Pair:
        return gamma_tails(shape, rate * x)

    def _quantile(self, q: Array, shape: Array, rate: Array) -> Array:
        x = scipy_special().gammaincinv(shape, q) / rate
        inexact = (shape > 1e5) & (np.minimum(q, 1 - q) < 1e-4)
        return patch(x, inexact, self._quantile_by_search, q, shape, rate)

    def _moments(self, shape: Array, rate: Array) -> Pair:
        return shape / rate, shape / rate / rate

    def _tilted(self, power: int, shape: Array, rate: Array) -> Pair:
        return shape + power, rate

    def _mode(self, shape: Array, rate: Array) -> Array:
        return np.maximum(shape - 1, 0) / rate

    def _entropy(self, shape: Array, rate: Array) -> Array:
        return gamma_entropy(shape) - np.log(rate)


class Exponential(Positive):
    """The wait for the next event, when events come at this rate."""

    name = "Exponential"
    scipy_name = "expon"
    rate_at = 0
    signature = _RATE_OR_SCALE
    _mode = Positive._least_value

    def _log_density(self, x: Array, rate: Array) -> Array:
        return np.log(rate) - rate * x

    def _gradient(self, position: int, x: Array, rate: Array) -> Array:
        return 1 / rate - x if position else -rate

    def _sample(self, generator: Generator, size: Shape, rate: Array) -> Array:
        return generator.standard_exponential(size) / rate

    def _log_tails(self, x: Array, rate: Array) -> Pair:
        return both_tails(-rate * x, False)

    def _quantile(self, q: Array, rate: Array) -> Array:
        return -np.log1p(-q) / rate

    def _moments(self, rate: Array) -> Pair:
        return 1 / rate, 1 / rate / rate

    def _closed_moments(self, lower: Array, upper: Array, rate: Array) -> Pair:
        span = np.minimum(rate * (upper - lower), 1e3)
        span = np.where(span > 0.05, span, np.nan)  # over a shorter one the terms below cancel
        mean, variance = 1 - span / np.expm1(span), 1 - np.square(span / 2 / np.sinh(span / 2))
        return lower + mean / rate, variance / rate / rate

    def _entropy(self, rate: Array) -> Array:
        return 1 - np.log(rate)


class ChiSquared(Positive):
    """The sum of the squares of df standard normal draws."""

    name = "ChiSquared"
    scipy_name = "chi2"
    signature = (Parameter("df", POSITIVE, 5),)

    def _log_density(self, x: Array, df: Array) -> Array:
        return instance(Gamma)._log_density(x, df / 2, _HALF)

    def _gradient(self, position: int, x: Array, df: Array) -> Array:
        return instance(Gamma)._gradient(position, x, df / 2, _HALF) / (2 if position else 1)

    def _sample(self, generator: Generator, size: Shape, df: Array) -> Array:
        return generator.chisquare(df, size)

    def _log_tails(self, x: Array, df: Array) -> Pair:
        return gamma_tails(df / 2, x / 2)

    def _quantile(self, q: Array, df: Array) -> Array:
        return instance(Gamma)._quantile(q, df / 2, _HALF)

    def _moments(self, df: Array) -> Pair:
        return df, 2 * df

    def _tilted(self, power: int, df: Array) -> tuple[Array]:
        return (df + 2 * power,)

    def _mode(self, df: Array) -> Array:
        return np.maximum(df - 2, 0)

    def _entropy(self, df: Array) -> Array:
        return instance(Gamma)._entropy(df / 2, _HALF)


class InverseGamma(Positive):
    """One over a draw from Gamma(shape, rate=scale): the usual prior for a variance."""

    name = "InverseGamma"
    scipy_name = "invgamma"
    scale_at = 1
    signature = (Parameter("shape", POSITIVE, 5.5), Parameter("scale", POSITIVE, 3))

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        return cast(Mask, ~((x <= 0) | (x == np.inf)))

    def _log_density(self, x: Array, shape: Array, scale: Array) -> Array:
        value = (shape * np.log(scale) - lgamma(shape)) - (shape + 1) * np.log(x) - scale / x
        return patch(
            value, shape > LARGE, lambda x, a, s: np.log(a / x) + log_poisson(a, s / x), x, shape, scale
        )

    def _gradient(self, position: int, x: Array, shape: Array, scale: Array) -> Array:
        if position == 0:
            return (scale / x - (shape + 1)) / x
        return np.log(scale) - digamma(shape) - np.log(x) if position == 1 else shape / scale - 1 / x

    def _sample(self, generator: Generator, size: Shape, shape: Array, scale: Array) -> Array:
        return scale / np.maximum(generator.standard_gamma(shape, size), TINY)

    def _log_tails(self, x: Array, shape: Array, scale: Array) -> Pair:
        above, below = gamma_tails(shape, scale / x)
        return below, above

    def _quantile(self, q: Array, shape: Array, scale: Array) -> Array:
        x = scale / scipy_special().gammainccinv(shape, q)
        inexact = (shape > 1e5) & (np.minimum(q, 1 - q) < 1e-4)
        return patch(x, inexact, self._quantile_by_search, q, shape, scale)

    def _tail_index(self, shape: Array, scale: Array) -> Array:
        return shape

    def _moments(self, shape: Array, scale: Array) -> Pair:
        mean = np.where(shape > 1, scale / (shape - 1), np.inf)
        return mean, np.where(shape > 2, mean * mean / (shape - 2), np.inf)

    def _tilted(self, power: int, shape: Array, scale: Array) -> Pair:
        return shape - power, scale

    def _mode(self, shape: Array, scale: Array) -> Array:
        return scale / (shape + 1)

    def _entropy(self, shape: Array, scale: Array) -> Array:
        return gamma_entropy(shape) - 2 * digamma(shape) + np.log(scale)


class BetaPrime(Positive):
    """A draw from Gamma(a, rate), where the rate is drawn from Gamma(b, rate=scale)."""

    name = "BetaPrime"
    scipy_name = "betaprime"
    scale_at = 2
    signature = (Parameter("a", POSITIVE, 2.5), Parameter("b", POSITIVE, 6), Parameter("scale", POSITIVE, 3))

    def _log_density(self, x: Array, a: Array, b: Array, scale: Array) -> Array:
        z = x / scale
        return xlogy(a - 1, z / (1 + z)) - (b + 1) * np.log1p(z) - (log_beta(a, b) + np.log(scale))

    def _gradient(self, position: int, x: Array, a: Array, b: Array, scale: Array) -> Array:
        if position == 0:
            return ratio(a - 1, x) - (a + b) / (scale + x)
        if position == 3:
            return b / scale - (a + b) / (scale + x)
        own, odds = (a, scale / x) if position == 1 else (b, x / scale)
        return digamma(a + b) - digamma(own) - np.log1p(odds)

    def _sample(self, generator: Generator, size: Shape, a: Array, b: Array, scale: Array) -> Array:
        return scale * np.exp(draw_log_gamma(generator, size, a) - draw_log_gamma(generator, size, b))

    def _log_tails(self, x: Array, a: Array, b: Array, scale: Array) -> Pair:
        return beta_tails(a, b, x / (scale + x), scale / (scale + x))

    def _quantile(self, q: Array, a: Array, b: Array, scale: Array) -> Array:
        share = instance(Beta)._quantile(q, a, b)
        return scale * share / patch(1 - share, share > 0.99, scipy_special().betainccinv, b, a, q)

    def _tail_index(self, a: Array, b: Array, scale: Array) -> Array:
        return b

    def _moments(self, a: Array, b: Array, scale: Array) -> Pair:
        mean = np.where(b > 1, scale * a / (b - 1), np.inf)
        return mean, np.where(b > 2, mean * (mean + scale) / (b - 2), np.inf)

    def _tilted(self, power: int, a: Array, b: Array, scale: Array) -> tuple[Array, ...]:
        return a + power, b - power, scale

    def _mode(self, a: Array, b: Array, scale: Array) -> Array:
        return scale * np.maximum(a - 1, 0) / (b + 1)

    def _entropy(self, a: Array, b: Array, scale: Array) -> Array:
        return beta_entropy(a, b) + 2 * (digamma(a + b) - digamma(b)) + np.log(scale)


class Lomax(Positive):
    """A draw from Exponential(rate), where the rate is drawn from Gamma(shape, rate=scale)."""

    name = "Lomax"
    scipy_name = "lomax"
    scale_at = 1
    signature = (Parameter("shape", POSITIVE, 6), Parameter("scale", POSITIVE, 3))
    _mode = Positive._least_value

    def _log_density(self, x: Array, shape: Array, scale: Array) -> Array:
        return np.log(shape / scale) - (shape + 1) * np.log1p(x / scale)

    def _gradient(self, position: int, x: Array, shape: Array, scale: Array) -> Array:
        if position == 1:
            return 1 / shape - np.log1p(x / scale)
        return (shape / scale if position else 0) - (shape + 1) / (scale + x)

    def _sample(self, generator: Generator, size: Shape, shape: Array, scale: Array) -> Array:
        return scale * np.expm1(generator.standard_exponential(size) / shape)

    def _log_tails(self, x: Array, shape: Array, scale: Array) -> Pair:
        return both_tails(-shape * np.log1p(x / scale), False)

    def _quantile(self, q: Array, shape: Array, scale: Array) -> Array:
        return scale * np.expm1(-np.log1p(-q) / shape)

    def _tail_index(self, shape: Array, scale: Array) -> Array:
        return shape

    def _moments(self, shape: Array, scale: Array) -> Pair:
        return instance(BetaPrime)._moments(np.ones(()), shape, scale)

    def _closed_moments(self, lower: Array, upper: Array, shape: Array, scale: Array) -> Pair:
        return instance(BetaPrime)._closed_moments(lower, upper, 1.0, shape, scale)

    def _entropy(self, shape: Array, scale: Array) -> Array:
        return 1 + 1 / shape + np.log(scale / shape)
