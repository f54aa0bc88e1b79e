"""The Gamma family, and the positive families that are made from it."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import instance
from ppl.distributions.continuous.base import SMALL_SHAPE, Continuous, exponential_moments, interior
from ppl.distributions.continuous.intervals import Beta, beta_entropy
from ppl.distributions.domains import POSITIVE
from ppl.distributions.family import Parameter
from ppl.distributions.numerics.arrays import patch
from ppl.distributions.numerics.gamma_steps import digamma_step, log_rising
from ppl.distributions.numerics.special import (
    LARGE,
    LOG_HUGE,
    UNDERFLOW,
    digamma,
    draw_log_gamma,
    gamma_entropy,
    lgamma,
    log1p_ratio,
    log_beta,
    log_beta_kernel,
    log_poisson,
    log_ratio,
    ratio,
    scipy_special,
    shares_by_odds,
    times,
    times_exp,
    xlogy,
)
from ppl.distributions.numerics.tails import (
    beta_tails_by_odds,
    both_tails,
    gamma_tails,
    log_gamma_near_zero,
    where_underflowed,
)
from ppl.distributions.numerics.types import Array, Mask, Pair, Shape

_RATE_OR_SCALE = (
    Parameter("rate", POSITIVE, 1.5),
    Parameter("scale", POSITIVE, 0.8, replaces="rate", convert=lambda scale: 1 / scale),
)
_HALF, _ONE = np.array(0.5), np.array(1.0)


class Positive(Continuous):
    support_text = "positive real numbers"
    lower_end = 0.0


class GammaRatio(Positive):
    """A scale times G / H, for independent Gamma draws of rate 1. Either of them may be absent."""

    log_space = True
    _shapes: Callable[..., tuple[Array | None, Array | None]]  # of G and H

    def _draws(self, *parameters: Array) -> list[tuple[int, Array]]:
        """Each draw's power and shape."""
        return [
            (power, shape) for power, shape in zip((1, -1), self._shapes(*parameters)) if shape is not None
        ]

    def _log_scale(self, *parameters: Array) -> Array:
        if self.rate_at is not None:
            return -np.log(parameters[self.rate_at])
        assert self.scale_at is not None
        return np.log(parameters[self.scale_at])

    def _sample_log(self, generator: Generator, size: Shape, *parameters: Array) -> Array:
        log_scale, draws = self._log_scale(*parameters), self._draws(*parameters)
        return sum((power * draw_log_gamma(generator, size, shape) for power, shape in draws), log_scale)

    def _draw(self, generator: Generator, shape: Shape, *parameters: Array) -> Array:
        if all((each >= SMALL_SHAPE).all() for _, each in self._draws(*parameters)):
            return super()._draw(generator, shape, *parameters)
        return interior(np.exp(self._sample_log(generator, shape, *parameters)), 0.0, np.inf)


def _log_small_quantile(log_q: Array, shape: Array) -> Array:
    """The inverse of `log_gamma_near_zero`."""
    return (log_q + log_rising(_ONE, shape)) / shape


def _is_beyond_scipy(q: Array, shape: Array) -> Mask:
    """For large shapes it cuts its series short in the tails, and its quantiles there are off."""
    return (shape > 1e5) & (np.minimum(q, 1 - q) < 1e-4)


class Gamma(GammaRatio):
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

    def _shapes(self, shape: Array, rate: Array) -> tuple[Array, None]:
        return shape, None

    def _log_tails(self, x: Array, shape: Array, rate: Array) -> Pair:
        def near_zero(x: Array, shape: Array, rate: Array) -> Array:
            return log_gamma_near_zero(shape, np.log(rate) + np.log(x))

        return where_underflowed(gamma_tails(shape, rate * x), rate * x, near_zero, x, shape, rate)

    def _quantile(self, q: Array, shape: Array, rate: Array) -> Array:
        def small(q: Array, shape: Array, rate: Array) -> Array:
            return times_exp(1 / rate, _log_small_quantile(np.log(q), shape))

        standard = scipy_special().gammaincinv(shape, q)
        x = patch(standard / rate, standard < UNDERFLOW, small, q, shape, rate)
        return patch(x, _is_beyond_scipy(q, shape), self._quantile_by_search, q, shape, rate)

    def _moments(self, shape: Array, rate: Array) -> Pair:
        return shape / rate, shape / rate / rate

    def _tilted(self, power: int, shape: Array, rate: Array) -> Pair:
        return shape + power, rate

    def _mode(self, shape: Array, rate: Array) -> Array:
        return np.maximum(shape - 1, 0) / rate

    def _entropy(self, shape: Array, rate: Array) -> Array:
        return gamma_entropy(shape) - np.log(rate)


class Exponential(GammaRatio):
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

    def _shapes(self, rate: Array) -> tuple[Array, None]:
        return _ONE, None

    def _log_tails(self, x: Array, rate: Array) -> Pair:
        return where_underflowed(
            both_tails(-rate * x, False), rate * x, lambda x, r: np.log(r) + np.log(x), x, rate
        )

    def _quantile(self, q: Array, rate: Array) -> Array:
        return -np.log1p(-q) / rate

    def _moments(self, rate: Array) -> Pair:
        return 1 / rate, 1 / rate / rate

    def _closed_moments(self, lower: Array, upper: Array, rate: Array) -> Pair:
        mean, variance = exponential_moments(rate, upper - lower)
        return lower + mean, variance

    def _entropy(self, rate: Array) -> Array:
        return 1 - np.log(rate)


class ChiSquared(GammaRatio):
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

    def _shapes(self, df: Array) -> tuple[Array, None]:
        return df / 2, None

    def _log_scale(self, *parameters: Array) -> Array:
        return cast(Array, -np.log(_HALF))

    def _log_tails(self, x: Array, df: Array) -> Pair:
        return instance(Gamma)._log_tails(x, df / 2, _HALF)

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


class InverseGamma(GammaRatio):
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
        return scale / generator.standard_gamma(shape, size)

    def _shapes(self, shape: Array, scale: Array) -> tuple[None, Array]:
        return None, shape

    def _log_tails(self, x: Array, shape: Array, scale: Array) -> Pair:
        def far(x: Array, shape: Array, scale: Array) -> Array:
            return log_gamma_near_zero(shape, log_ratio(scale, x))

        above, below = where_underflowed(gamma_tails(shape, scale / x), scale / x, far, x, shape, scale)
        return below, above

    def _quantile(self, q: Array, shape: Array, scale: Array) -> Array:
        def large(q: Array, shape: Array, scale: Array) -> Array:
            return times_exp(scale, -_log_small_quantile(np.log1p(-q), shape))

        standard = scipy_special().gammainccinv(shape, q)
        x = patch(scale / standard, standard < UNDERFLOW, large, q, shape, scale)
        return patch(x, _is_beyond_scipy(q, shape), self._quantile_by_search, q, shape, scale)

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


class BetaPrime(GammaRatio):
    """A draw from Gamma(a, rate), where the rate is drawn from Gamma(b, rate=scale)."""

    name = "BetaPrime"
    scipy_name = "betaprime"
    scale_at = 2
    signature = (Parameter("a", POSITIVE, 2.5), Parameter("b", POSITIVE, 6), Parameter("scale", POSITIVE, 3))

    def _log_density(self, x: Array, a: Array, b: Array, scale: Array) -> Array:
        def concentrated(x: Array, a: Array, b: Array, scale: Array) -> Array:
            return log_beta_kernel(a, b, *shares_by_odds(x, scale)) - np.log(x)

        value = times(1 - a, log1p_ratio(scale, x)) - (b + 1) * log1p_ratio(x, scale)
        value -= log_beta(a, b) + np.log(scale)
        is_concentrated = (np.minimum(a, b) > LARGE) & (np.abs(log_ratio(x, scale)) < 600)
        return patch(value, is_concentrated, concentrated, x, a, b, scale)

    def _gradient(self, position: int, x: Array, a: Array, b: Array, scale: Array) -> Array:
        share, rest = shares_by_odds(x, scale)
        if position == 0:
            return ratio((a - 1) * rest, x) - (b + 1) / (scale + x)
        if position == 3:
            return (b * share - a * rest) / scale
        if position == 1:
            return digamma_step(a, b) - log1p_ratio(scale, x)
        return digamma_step(b, a) - log1p_ratio(x, scale)

    def _sample(self, generator: Generator, size: Shape, a: Array, b: Array, scale: Array) -> Array:
        return times_exp(scale, draw_log_gamma(generator, size, a) - draw_log_gamma(generator, size, b))

    def _shapes(self, a: Array, b: Array, scale: Array) -> tuple[Array, Array]:
        return a, b

    def _log_tails(self, x: Array, a: Array, b: Array, scale: Array) -> Pair:
        return beta_tails_by_odds(a, b, x, scale)

    def _quantile(self, q: Array, a: Array, b: Array, scale: Array) -> Array:
        share = instance(Beta)._quantile(q, a, b)
        rest = patch(1 - share, share > 0.99, scipy_special().betainccinv, b, a, q)
        inexact = ~(np.minimum(share, rest) > UNDERFLOW) | (share > 0.99) & ((q < 1e-50) | (b > LARGE))
        return patch(scale * share / rest, inexact, self._quantile_by_search, q, a, b, scale)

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


class Lomax(GammaRatio):
    """A draw from Exponential(rate), where the rate is drawn from Gamma(shape, rate=scale)."""

    name = "Lomax"
    scipy_name = "lomax"
    scale_at = 1
    signature = (Parameter("shape", POSITIVE, 6), Parameter("scale", POSITIVE, 3))
    _mode = Positive._least_value

    def _log_density(self, x: Array, shape: Array, scale: Array) -> Array:
        return log_ratio(shape, scale) - (shape + 1) * log1p_ratio(x, scale)

    def _gradient(self, position: int, x: Array, shape: Array, scale: Array) -> Array:
        if position == 1:
            return 1 / shape - log1p_ratio(x, scale)
        return (shape / (1 + scale / x) / scale if position else -shape / (scale + x)) - 1 / (scale + x)

    def _sample(self, generator: Generator, size: Shape, shape: Array, scale: Array) -> Array:
        return scale * np.expm1(generator.standard_exponential(size) / shape)

    def _shapes(self, shape: Array, scale: Array) -> tuple[Array, Array]:
        return _ONE, shape

    def _log_tails(self, x: Array, shape: Array, scale: Array) -> Pair:
        tails = both_tails(-shape * log1p_ratio(x, scale), False)
        return where_underflowed(
            tails, x / scale, lambda x, a, s: np.log(a) + log_ratio(x, s), x, shape, scale
        )

    def _quantile(self, q: Array, shape: Array, scale: Array) -> Array:
        power = -np.log1p(-q) / shape
        return patch(scale * np.expm1(power), power > LOG_HUGE, times_exp, scale, power)

    def _tail_index(self, shape: Array, scale: Array) -> Array:
        return shape

    def _moments(self, shape: Array, scale: Array) -> Pair:
        return instance(BetaPrime)._moments(_ONE, shape, scale)

    def _closed_moments(self, lower: Array, upper: Array, shape: Array, scale: Array) -> Pair:
        return instance(BetaPrime)._closed_moments(lower, upper, 1.0, shape, scale)

    def _entropy(self, shape: Array, scale: Array) -> Array:
        return 1 + 1 / shape + log_ratio(scale, shape)
