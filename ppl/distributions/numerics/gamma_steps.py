"""Differences of log gamma and its derivatives, which keep their digits however small the step."""

from collections.abc import Callable
from typing import cast

import numpy as np

from ppl.distributions.numerics.arrays import leading, patch
from ppl.distributions.numerics.special import LARGE, digamma, lgamma
from ppl.distributions.numerics.types import Array

GAUSS_POINTS = 0.5 + np.sqrt(0.15) * np.array([-1, 0, 1])  # Gauss-Legendre, on [0, 1]
GAUSS_WEIGHTS = np.array([5, 8, 5]) / 18
SHORT_STEP = 1e-2  # over this share of z, three points integrate digamma(z) to round-off
_SHIFT = 16  # from here on the asymptotic series below, in powers of 1 / z, is good to round-off
_LOG_LESS_DIGAMMA = {1: 1 / 2, 2: 1 / 12, 4: -1 / 120, 6: 1 / 252, 8: -1 / 240, 10: 1 / 132}


def _power_step(z: Array, step: Array, power: int) -> Array:
    """z^-power - (z + step)^-power."""
    return cast(Array, -np.expm1(-power * np.log1p(step / z)) / z**power)


def fine_digamma_step(z: Array, step: Array) -> Array:
    """digamma(z + step) - digamma(z), in relative terms: the first terms of its sum, then a series."""
    near = _power_step(z + leading(np.arange(_SHIFT), z, step), step, 1).sum(axis=0)
    far = sum(factor * _power_step(z + _SHIFT, step, power) for power, factor in _LOG_LESS_DIGAMMA.items())
    return cast(Array, np.log1p(step / (z + _SHIFT)) + (near + far))


def digamma_step(z: Array, step: Array) -> Array:
    """A quicker `fine_digamma_step` for gradients: z times its error is below 1e-10."""
    return patch(digamma(z + step) - digamma(z), z > LARGE, fine_digamma_step, z, step)


def _short_integral(function: Callable[[Array], Array], z: Array, step: Array) -> Array:
    values = function(z + step * leading(GAUSS_POINTS, z, step))
    return cast(Array, step * np.tensordot(GAUSS_WEIGHTS, values, 1))


def log_rising(z: Array, step: Array) -> Array:
    """lgamma(z + step) - lgamma(z)."""
    value = lgamma(z + step) - lgamma(z)
    return patch(value, step < SHORT_STEP * z, lambda z, step: _short_integral(digamma, z, step), z, step)


def log_gamma_cross(z: Array, s: Array, t: Array) -> Array:
    """lgamma(z + s + t) - lgamma(z + s) - lgamma(z + t) + lgamma(z), where s or t is a short step from z."""
    z, s, t = np.broadcast_arrays(z, s, t)
    return _short_integral(lambda at: fine_digamma_step(at, np.maximum(s, t)), z, np.minimum(s, t))
