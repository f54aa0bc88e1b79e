"""Positive families that are a fold, a power or the exponential of a simpler one."""

import math
from types import ModuleType
from typing import cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import instance
from ppl.distributions.continuous.base import Continuous
from ppl.distributions.continuous.gammas import Positive
from ppl.distributions.continuous.real_line import Normal, StudentT, log1p_square, log_angle
from ppl.distributions.domains import POSITIVE, REAL
from ppl.distributions.family import Parameter, Position
from ppl.distributions.numerics.arrays import patch
from ppl.distributions.numerics.gamma_steps import SHORT_STEP, log_gamma_cross
from ppl.distributions.numerics.special import (
    HALF_LOG_TWO_PI,
    LOG_TWO,
    UNDERFLOW,
    erf,
    lgamma,
    log1mexp,
    log1p_ratio,
    log_beta,
    log_ratio,
    ndtri,
    normal_log_sf,
    shares_by_odds,
    times,
    times_exp,
)
from ppl.distributions.numerics.tails import beta_tails, both_tails
from ppl.distributions.numerics.types import Array, Mask, Pair, Shape

_ZERO = np.zeros(())


class LogNormal(Positive):
    """The exponential of a draw from Normal(mu, sigma)."""

    name = "LogNormal"
    log_family = instance(Normal)
    signature = (Parameter("mu", REAL, 0.3), Parameter("sigma", POSITIVE, 0.6))

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        return cast(Mask, ~((x <= 0) | (x == np.inf)))

    def _log_density(self, x: Array, mu: Array, sigma: Array) -> Array:
        logs = np.log(x)
        value = instance(Normal)._log_density(logs, mu, sigma)
        value -= logs
        return value

    def _gradient(self, position: int, x: Array, mu: Array, sigma: Array) -> Array:
        derivative = instance(Normal)._gradient(position, np.log(x), mu, sigma)
        return derivative if position else (derivative - 1) / x

    def _sample(self, generator: Generator, size: Shape, mu: Array, sigma: Array) -> Array:
        return np.exp(mu + sigma * generator.standard_normal(size))

    def _log_tails(self, x: Array, mu: Array, sigma: Array) -> Pair:
        return instance(Normal)._log_tails(np.log(x), mu, sigma)

    def _quantile(self, q: Array, mu: Array, sigma: Array) -> Array:
        return np.exp(mu + sigma * ndtri(q))

    def _moments(self, mu: Array, sigma: Array) -> Pair:
        square = sigma * sigma
        return np.exp(mu + square / 2), np.exp(2 * (mu + square) + log1mexp(-square))

    def _tilted(self, power: int, mu: Array, sigma: Array) -> Pair:
        # A second moment that overflows is no use as a factor.
        return np.where(np.abs(mu) + sigma * sigma < 300, mu + power * sigma * sigma, np.nan), sigma

    def _mode(self, mu: Array, sigma: Array) -> Array:
        return np.exp(mu - sigma * sigma)

    def _entropy(self, mu: Array, sigma: Array) -> Array:
        return mu + np.log(sigma) + 0.5 + HALF_LOG_TWO_PI

    def _to_scipy(self, stats: ModuleType, mu: Array, sigma: Array) -> object:
        return stats.lognorm(sigma, scale=np.exp(mu))


class HalfNormal(Positive):
    """The absolute value of a draw from Normal(0, scale)."""

    name = "HalfNormal"
    scipy_name = "halfnorm"
    scale_at = 0
    signature = (Parameter("scale", POSITIVE, 1.5),)
    _mode = Positive._least_value

    def _log_density(self, x: Array, scale: Array) -> Array:
        return (LOG_TWO - HALF_LOG_TWO_PI - np.log(scale)) - np.square(x * (math.sqrt(0.5) / scale))

    def _gradient(self, position: int, x: Array, scale: Array) -> Array:
        return (np.square(x / scale) - 1) / scale if position else x / scale / -scale

    def _sample(self, generator: Generator, size: Shape, scale: Array) -> Array:
        return scale * np.abs(generator.standard_normal(size))

    def _log_tails(self, x: Array, scale: Array) -> Pair:
        z = x / scale
        near = z < 0.5
        tail = patch(LOG_TWO + normal_log_sf(z), near, lambda z: np.log(erf(z / math.sqrt(2))), z)
        tail = patch(tail, z < UNDERFLOW, lambda x, s: log_ratio(x, s) + LOG_TWO - HALF_LOG_TWO_PI, x, scale)
        return both_tails(tail, near)

    def _quantile(self, q: Array, scale: Array) -> Array:
        small = q * math.sqrt(math.pi / 2)  # 1 - q would drop the digits of a small q
        return scale * np.where(q < 1e-3, small + small**3 / 6 + 7 * small**5 / 120, -ndtri((1 - q) / 2))

    def _moments(self, scale: Array) -> Pair:
        return scale * math.sqrt(2 / math.pi), scale * scale * (1 - 2 / math.pi)

    def _closed_moments(self, lower: Array, upper: Array, scale: Array) -> Pair:
        return instance(Normal)._closed_moments(lower, upper, np.zeros(()), scale)

    def _entropy(self, scale: Array) -> Array:
        return np.log(scale) + 0.5 + HALF_LOG_TWO_PI - LOG_TWO


class HalfCauchy(Positive):
    """The absolute value of a draw from Cauchy(0, scale)."""

    name = "HalfCauchy"
    scipy_name = "halfcauchy"
    scale_at = 0
    signature = (Parameter("scale", POSITIVE, 1.5),)
    _mode = Positive._least_value

    def _log_density(self, x: Array, scale: Array) -> Array:
        return -np.log(np.pi / 2 * scale) - log1p_square(x, scale)

    def _gradient(self, position: int, x: Array, scale: Array) -> Array:
        z = x / scale
        return (1 - 2 / (1 + z * z)) / scale if position else -2 / (1 / z + z) / scale

    def _sample(self, generator: Generator, size: Shape, scale: Array) -> Array:
        return scale * np.abs(generator.standard_cauchy(size))

    def _log_tails(self, x: Array, scale: Array) -> Pair:
        return both_tails(
            log_angle(np.minimum(x, scale), np.maximum(x, scale)) + math.log(2 / math.pi), x < scale
        )

    def _quantile(self, q: Array, scale: Array) -> Array:
        return scale * np.where(q < 0.5, np.tan(np.pi / 2 * q), 1 / np.tan(np.pi / 2 * (1 - q)))

    def _tail_index(self, scale: Array) -> Array:
        return np.ones(())

    def _moments(self, scale: Array) -> Pair:
        return scale * np.inf, scale * np.inf

    def _entropy(self, scale: Array) -> Array:
        return np.log(2 * np.pi * scale)


class HalfStudentT(Positive):
    """The absolute value of a draw from StudentT(df, 0, scale)."""

    name = "HalfStudentT"
    scale_at = 1
    signature = (Parameter("df", POSITIVE, 5.5), Parameter("scale", POSITIVE, 1.5))
    _mode = Positive._least_value

    def _log_density(self, x: Array, df: Array, scale: Array) -> Array:
        return LOG_TWO + instance(StudentT)._log_density(x, df, _ZERO, scale)

    def _gradient(self, position: int, x: Array, df: Array, scale: Array) -> Array:
        return instance(StudentT)._gradient((0, 1, 3)[position], x, df, _ZERO, scale)

    def _sample(self, generator: Generator, size: Shape, df: Array, scale: Array) -> Array:
        return np.abs(instance(StudentT)._sample(generator, size, df, _ZERO, scale))

    def _log_tails(self, x: Array, df: Array, scale: Array) -> Pair:
        def where_flat(x: Array, df: Array, scale: Array) -> Array:
            return np.log(x) + self._log_density(_ZERO, df, scale)

        square = np.square(x / scale) / df
        above, below = beta_tails(df / 2, np.array(0.5), *shares_by_odds(np.ones(()), square))
        below = patch(below, square < 1e-200, where_flat, x, df, scale)
        far = square > 1e200
        above = patch(
            above, far, lambda *own: LOG_TWO + instance(StudentT)._log_tails(*own)[1], x, df, _ZERO, scale
        )
        is_lower = ~far & (below < -LOG_TWO)
        return both_tails(np.where(is_lower, below, above), is_lower)

    def _quantile(self, q: Array, df: Array, scale: Array) -> Array:
        x = -instance(StudentT)._quantile((1 - q) / 2, df, _ZERO, scale)
        return patch(x, q < 1e-3, self._quantile_by_search, q, df, scale)  # 1 - q has lost their digits

    def _tail_index(self, df: Array, scale: Array) -> Array:
        return df

    def _moments(self, df: Array, scale: Array) -> Pair:
        mean = np.where(df > 1, 2 * np.exp(0.5 * np.log(df) - log_beta(df / 2, 0.5)) / (df - 1), np.inf)
        return scale * mean, np.where(df > 2, scale * scale * (df / (df - 2) - mean * mean), np.inf)

    def _closed_moments(self, lower: Array, upper: Array, df: Array, scale: Array) -> Pair:
        return instance(StudentT)._closed_moments(lower, upper, df, _ZERO, scale)

    def _entropy(self, df: Array, scale: Array) -> Array:
        return instance(StudentT)._entropy(df, _ZERO, scale) - LOG_TWO


class Weibull(Positive):
    """A lifetime whose hazard rises with age if shape > 1, and falls if shape < 1."""

    name = "Weibull"
    scipy_name = "weibull_min"
    scale_at = 1
    signature = (Parameter("shape", POSITIVE, 1.7), Parameter("scale", POSITIVE, 2.5))

    def _log_density(self, x: Array, shape: Array, scale: Array) -> Array:
        logs = log_ratio(x, scale)
        return times(shape - 1, logs) - np.exp(shape * logs) + log_ratio(shape, scale)

    def _gradient(self, position: int, x: Array, shape: Array, scale: Array) -> Array:
        logs = log_ratio(x, scale)
        excess = np.exp(shape * logs) - 1
        if position == 0:
            return cast(Array, (shape * excess + 1) / -x)
        return cast(Array, 1 / shape - logs * excess if position == 1 else excess * (shape / scale))

    def _sample(self, generator: Generator, size: Shape, shape: Array, scale: Array) -> Array:
        return times_exp(scale, np.log(generator.standard_exponential(size)) / shape)

    def _log_tails(self, x: Array, shape: Array, scale: Array) -> Pair:
        log_hazard = shape * log_ratio(x, scale)
        early = log_hazard < -40
        return both_tails(np.where(early, log_hazard, -np.exp(log_hazard)), early)

    def _quantile(self, q: Array, shape: Array, scale: Array) -> Array:
        return times_exp(scale, np.log(-np.log1p(-q)) / shape)

    def _moments(self, shape: Array, scale: Array) -> Pair:
        step = 1 / shape
        once, twice = lgamma(1 + step), lgamma(1 + 2 * step)
        excess = patch(twice - 2 * once, step < SHORT_STEP, log_gamma_cross, np.ones(()), step, step)
        return times_exp(scale, once), np.square(times_exp(scale, (twice + log1mexp(-excess)) / 2))

    def _mode(self, shape: Array, scale: Array) -> Array:
        return scale * np.maximum(1 - 1 / shape, 0) ** (1 / shape)

    def _entropy(self, shape: Array, scale: Array) -> Array:
        return np.euler_gamma * (1 - 1 / shape) + log_ratio(scale, shape) + 1


class Pareto(Continuous):
    """A power law: P(X > x) = (scale / x)^shape."""

    name = "Pareto"
    scipy_name = "pareto"
    scale_at = 1
    signature = (Parameter("shape", POSITIVE, 5.5), Parameter("scale", POSITIVE, 1.5))
    support_text = "real numbers from scale up"
    lower_end = Position(1)
    _mode = Continuous._least_value

    def _log_density(self, x: Array, shape: Array, scale: Array) -> Array:
        return log_ratio(shape, scale) - (shape + 1) * log_ratio(x, scale)

    def _gradient(self, position: int, x: Array, shape: Array, scale: Array) -> Array:
        if position == 0:
            return -(shape + 1) / x
        return 1 / shape - log_ratio(x, scale) if position == 1 else shape / scale

    def _sample(self, generator: Generator, size: Shape, shape: Array, scale: Array) -> Array:
        return times_exp(scale, generator.standard_exponential(size) / shape)

    def _log_tails(self, x: Array, shape: Array, scale: Array) -> Pair:
        return both_tails(-shape * log1p_ratio(x - scale, scale), False)

    def _quantile(self, q: Array, shape: Array, scale: Array) -> Array:
        return times_exp(scale, -np.log1p(-q) / shape)

    def _tail_index(self, shape: Array, scale: Array) -> Array:
        return shape

    def _moments(self, shape: Array, scale: Array) -> Pair:
        mean = np.where(shape > 1, scale * shape / (shape - 1), np.inf)
        return mean, np.where(shape > 2, mean / shape * (mean / (shape - 2)), np.inf)

    def _tilted(self, power: int, shape: Array, scale: Array) -> Pair:
        return shape - power, scale

    def _entropy(self, shape: Array, scale: Array) -> Array:
        return log_ratio(scale, shape) + 1 + 1 / shape
