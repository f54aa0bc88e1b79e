"""Symmetric families on the whole line, whose last two parameters are a location and a scale."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import Hook
from ppl.distributions.continuous.base import SMALL_SHAPE, Continuous
from ppl.distributions.domains import POSITIVE, REAL
from ppl.distributions.family import Parameter
from ppl.distributions.numerics.arrays import floats, patch
from ppl.distributions.numerics.gamma_steps import digamma_step, fine_digamma_step
from ppl.distributions.numerics.moments import unless_cancelled
from ppl.distributions.numerics.special import (
    HALF_LOG_TWO_PI,
    LOG_TWO,
    UNDERFLOW,
    draw_log_gamma,
    log_beta,
    log_ratio,
    ndtri,
    normal_log_sf,
    scipy_special,
    shares_by_odds,
    softplus,
    times,
)
from ppl.distributions.numerics.tails import beta_tails, both_tails, log_beta_near_zero
from ppl.distributions.numerics.types import EVERYWHERE, Array, Mask, Pair, Real, Shape

_LOCATION_AND_SCALE = (Parameter("loc", REAL, 0.5), Parameter("scale", POSITIVE, 1.5))


def log1p_square(gap: Array, width: Array) -> Array:
    """log(1 + (gap / width)^2), also where the square or the ratio overflows."""
    z = gap / width
    z *= z
    value = np.log1p(z)
    return patch(value, value == np.inf, lambda gap, width: 2 * log_ratio(np.abs(gap), width), gap, width)


def log_angle(rise: Array, run: Array) -> Array:
    """log(arctan(rise / run)), also where the angle underflows."""
    angle = np.arctan2(rise, run)
    return patch(np.log(angle), angle < UNDERFLOW, log_ratio, rise, run)


def _scaled_gap(x: Array, loc: Array, factor: Array) -> Array:
    """(x - loc) * factor in one new array: a second large one costs more than the arithmetic."""
    gap = np.subtract(x, loc, out=np.empty(np.broadcast(x, loc, factor).shape))
    gap *= factor
    return gap


class Symmetric(Continuous):
    """The hooks below describe the standard member, and take any shape parameters last."""

    support_text = "any real number"
    symmetric = True
    _negative_score: Hook  # minus the derivative of the log density
    _log_tail: Hook  # above z >= 0
    _lower_quantile: Hook  # for q <= 1/2
    _standard_sample: Hook
    _standard_moments: Callable[..., tuple[Real, Real]]
    _standard_entropy: Callable[..., Real]

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        return EVERYWHERE

    def _gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        *shape, loc, scale = parameters
        z = _scaled_gap(x, loc, 1 / scale)
        minus_score = self._negative_score(z, *shape)
        if position == len(parameters):
            return (minus_score * z - 1) / scale
        return minus_score / (scale if position else -scale)

    def _sample(self, generator: Generator, size: Shape, *parameters: Array) -> Array:
        *shape, loc, scale = parameters
        return loc + scale * self._standard_sample(generator, size, *shape)

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        *shape, loc, scale = parameters
        return both_tails(self._log_tail(np.abs(x - loc) / scale, *shape), x < loc)

    def _quantile(self, q: Array, *parameters: Array) -> Array:
        *shape, loc, scale = parameters
        z = self._lower_quantile(np.minimum(q, 1 - q), *shape)
        return loc + scale * np.sign(0.5 - q) * z

    def _at_bounds(self, lower: Array, upper: Array, *parameters: Array) -> tuple[Array, list[Pair]]:
        """The interval's log probability, and each bound with the density there, in standard units."""
        *_, loc, scale = parameters
        total = self.log_between(lower, upper, *parameters)
        return total, [
            ((bound - loc) / scale, scale * np.exp(self._log_density(bound, *parameters) - total))
            for bound in (lower, upper)
        ]

    def within_gradient(self, position: int, lower: Array, upper: Array, *parameters: Array) -> Array:
        if position < len(parameters) - 1:
            return super().within_gradient(position, lower, upper, *parameters)
        _, ((start, at_start), (stop, at_stop)) = self._at_bounds(*floats(lower, upper, *parameters))
        if position == len(parameters):
            at_start, at_stop = times(at_start, start), times(at_stop, stop)
        return (at_start - at_stop) / parameters[-1]

    def _moments(self, *parameters: Array) -> Pair:
        *shape, loc, scale = parameters
        mean, variance = self._standard_moments(*shape)
        return loc + mean, variance * scale * scale

    def _mode(self, *parameters: Array) -> Array:
        return parameters[-2]

    def _entropy(self, *parameters: Array) -> Array:
        return self._standard_entropy(*parameters[:-2]) + np.log(parameters[-1])


class Normal(Symmetric):
    """The Gaussian bell curve."""

    name = "Normal"
    scipy_name = "norm"
    location_at, scale_at = 0, 1
    gaussian = True
    signature = (
        Parameter("mean", REAL, 0.5),
        Parameter("sd", POSITIVE, 1.5),
        Parameter("var", POSITIVE, 2.25, replaces="sd", convert=lambda var: var**0.5),
        Parameter("precision", POSITIVE, 0.25, replaces="sd", convert=lambda precision: precision**-0.5),
    )

    def _log_density(self, x: Array, mean: Array, sd: Array) -> Array:
        z = _scaled_gap(x, mean, math.sqrt(0.5) / sd)
        z *= z
        return np.subtract(-HALF_LOG_TWO_PI - np.log(sd), z, out=z)[()]

    def _gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        mean, sd = parameters
        inverse = 1 / sd
        z = _scaled_gap(x, mean, inverse)
        if position == 2:
            z *= z
            z -= 1
        z *= inverse if position else -inverse
        return z

    def _log_tail(self, z: Array) -> Array:
        return normal_log_sf(z)

    def _lower_quantile(self, q: Array) -> Array:
        return ndtri(q)

    def _standard_sample(self, generator: Generator, size: Shape) -> Array:
        return generator.standard_normal(size)

    def _standard_moments(self) -> tuple[float, float]:
        return 0.0, 1.0

    def _standard_entropy(self) -> float:
        return 0.5 + HALF_LOG_TWO_PI

    def _closed_moments(self, lower: Array, upper: Array, mean: Array, sd: Array) -> Pair:
        total, ((start, at_start), (stop, at_stop)) = self._at_bounds(lower, upper, mean, sd)
        left, right, first = times(at_start, start), times(at_stop, stop), at_start - at_stop
        size = 1 + np.abs(left) + np.abs(right)
        first, variance = unless_cancelled(first, 1 + left - right - first * first, size, total)
        return mean + sd * first, sd * sd * variance


class StudentT(Symmetric):
    """A bell curve whose tails are the heavier, the fewer the degrees of freedom."""

    name = "StudentT"
    scipy_name = "t"
    location_at, scale_at = 1, 2
    signature = (
        Parameter("df", POSITIVE, 5.5),
        Parameter("loc", REAL, 0.5, default=0.0),
        Parameter("scale", POSITIVE, 1.5, default=1.0),
        Parameter("precision", POSITIVE, 0.25, replaces="scale", convert=lambda precision: precision**-0.5),
    )

    def _log_density(self, x: Array, df: Array, loc: Array, scale: Array) -> Array:
        width = scale * np.sqrt(df)
        value = log1p_square(x - loc, width)
        value *= -0.5 * (df + 1)
        value -= np.log(width) + log_beta(df / 2, 0.5)
        return value

    def _gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        if position != 1:
            return super()._gradient(position, x, *parameters)
        df, loc, scale = parameters
        gap, width = x - loc, scale * np.sqrt(df)
        constant = digamma_step(df / 2, np.array(0.5)) - 1 / df
        return cast(
            Array, 0.5 * (constant - log1p_square(gap, width) + (1 + 1 / df) / (1 + np.square(width / gap)))
        )

    def _negative_score(self, z: Array, df: Array) -> Array:
        return (df + 1) / (df / z + z)

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        df, loc, scale = parameters
        half, log_inside = np.array(0.5), -log1p_square(x - loc, scale * np.sqrt(df))
        square = np.square((x - loc) / scale) / df
        outside, _ = beta_tails(df / 2, half, *shares_by_odds(np.ones(()), square))
        outside = patch(outside, square > 1e200, log_beta_near_zero, df / 2, half, log_inside)
        return both_tails(outside - LOG_TWO, x < loc)

    def _quantile(self, q: Array, *parameters: Array) -> Array:
        x = super()._quantile(q, *parameters)
        return patch(x, np.isnan(x), self._quantile_by_search, q, *parameters)

    def _lower_quantile(self, q: Array, df: Array) -> Array:
        """NaN where it is too far out to invert."""
        special = scipy_special()
        share = special.betaincinv(df / 2, 0.5, 2 * q)
        rest = patch(1 - share, share > 0.99, special.betainccinv, 0.5, df / 2, 2 * q)
        return np.where(share < UNDERFLOW, np.nan, -np.sqrt(df * rest / share))

    def _standard_sample(self, generator: Generator, size: Shape, df: Array) -> Array:
        if (df >= 2 * SMALL_SHAPE).all():
            return generator.standard_t(df, size)
        log_precision = draw_log_gamma(generator, size, df / 2) - np.log(df / 2)
        return generator.standard_normal(size) * np.exp(-log_precision / 2)

    def _tail_index(self, df: Array, loc: Array, scale: Array) -> Array:
        return df

    def _standard_moments(self, df: Array) -> Pair:
        mean = np.where(df > 1, 0.0, np.nan)
        return mean, mean + np.where(df > 2, df / (df - 2), np.inf)

    def _closed_moments(self, lower: Array, upper: Array, df: Array, loc: Array, scale: Array) -> Pair:
        total, bounds = self._at_bounds(lower, upper, df, loc, scale)
        once = [times(density, df + z * z) for z, density in bounds]
        left, right = (times(term, z) for term, (z, _) in zip(once, bounds))
        first = np.where(df > 1, (once[0] - once[1]) / (df - 1), np.nan)
        second = np.where(df > 2, (df + left - right) / (df - 2), np.nan)
        size = (df + np.abs(left) + np.abs(right)) / (df - 2)
        first, variance = unless_cancelled(first, second - first * first, size, total)
        return loc + scale * first, scale * scale * variance

    def _standard_entropy(self, df: Array) -> Array:
        step = fine_digamma_step(df / 2, np.array(0.5))
        return (df + 1) / 2 * step + 0.5 * np.log(df) + log_beta(df / 2, 0.5)


class Cauchy(Symmetric):
    """A bell curve with tails so heavy that it has no mean."""

    name = "Cauchy"
    scipy_name = "cauchy"
    location_at, scale_at = 0, 1
    signature = _LOCATION_AND_SCALE

    def _log_density(self, x: Array, loc: Array, scale: Array) -> Array:
        return -np.log(np.pi * scale) - log1p_square(x - loc, scale)

    def _negative_score(self, z: Array) -> Array:
        return 2 / (1 / z + z)

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        loc, scale = parameters
        return both_tails(log_angle(scale, np.abs(x - loc)) - math.log(math.pi), x < loc)

    def _lower_quantile(self, q: Array) -> Array:
        return np.where(q < 0.25, -1 / np.tan(np.pi * q), np.tan(np.pi * (q - 0.5)))

    def _standard_sample(self, generator: Generator, size: Shape) -> Array:
        return generator.standard_cauchy(size)

    def _tail_index(self, loc: Array, scale: Array) -> float:
        return 1.0

    def _standard_moments(self) -> tuple[float, float]:
        return np.nan, np.nan

    def _standard_entropy(self) -> float:
        return math.log(4 * math.pi)


class Laplace(Symmetric):
    """A peak that falls off exponentially on both sides."""

    name = "Laplace"
    scipy_name = "laplace"
    location_at, scale_at = 0, 1
    signature = _LOCATION_AND_SCALE

    def _log_density(self, x: Array, loc: Array, scale: Array) -> Array:
        return -np.log(2 * scale) - np.abs(x - loc) / scale

    def _negative_score(self, z: Array) -> Array:
        return np.sign(z)

    def _log_tail(self, z: Array) -> Array:
        return -z - LOG_TWO

    def _lower_quantile(self, q: Array) -> Array:
        return np.log(2 * q)

    def _standard_sample(self, generator: Generator, size: Shape) -> Array:
        return generator.laplace(size=size)

    def _standard_moments(self) -> tuple[float, float]:
        return 0.0, 2.0

    def _standard_entropy(self) -> float:
        return 1 + LOG_TWO


class Logistic(Symmetric):
    """The bell curve whose CDF is the sigmoid."""

    name = "Logistic"
    scipy_name = "logistic"
    location_at, scale_at = 0, 1
    signature = _LOCATION_AND_SCALE

    def _log_density(self, x: Array, loc: Array, scale: Array) -> Array:
        z = np.abs(x - loc) / -scale
        return cast(Array, z - 2 * np.log1p(np.exp(z)) - np.log(scale))

    def _negative_score(self, z: Array) -> Array:
        return np.tanh(0.5 * z)

    def _log_tail(self, z: Array) -> Array:
        return -softplus(z)

    def _lower_quantile(self, q: Array) -> Array:
        return np.where(q < 0.25, np.log(q / (1 - q)), 2 * np.arctanh(2 * q - 1))

    def _standard_sample(self, generator: Generator, size: Shape) -> Array:
        return generator.logistic(size=size)

    def _standard_moments(self) -> tuple[float, float]:
        return 0.0, math.pi**2 / 3

    def _standard_entropy(self) -> float:
        return 2.0
