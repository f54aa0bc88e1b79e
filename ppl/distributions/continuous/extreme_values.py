"""The law of the greatest of many draws."""

import math
from typing import cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.continuous.base import Continuous
from ppl.distributions.domains import POSITIVE, REAL
from ppl.distributions.family import Parameter
from ppl.distributions.numerics.special import log1mexp
from ppl.distributions.numerics.types import Array, Pair, Shape

_FAR_ABOVE = 40.0  # scales, from where on the upper tail is exp(-z) to round-off


class Gumbel(Continuous):
    """The greatest of many draws with light tails: its CDF is exp(-exp((loc - x) / scale))."""

    name = "Gumbel"
    scipy_name = "gumbel_r"
    location_at, scale_at = 0, 1
    signature = (Parameter("loc", REAL, 0.5), Parameter("scale", POSITIVE, 1.5))
    support_text = "any real number"

    def _log_density(self, x: Array, loc: Array, scale: Array) -> Array:
        z = np.maximum((x - loc) / scale, -1e300)
        return cast(Array, -z - np.exp(-z) - np.log(scale))

    def _gradient(self, position: int, x: Array, loc: Array, scale: Array) -> Array:
        z = (x - loc) / scale
        score = np.expm1(-z)
        return (-score * z - 1) / scale if position == 2 else score / (-scale if position else scale)

    def _sample(self, generator: Generator, size: Shape, loc: Array, scale: Array) -> Array:
        return loc + scale * generator.gumbel(size=size)

    def _log_tails(self, x: Array, loc: Array, scale: Array) -> Pair:
        z = (x - loc) / scale
        below = -np.exp(-z)
        return below, np.where(z > _FAR_ABOVE, -z, log1mexp(below))

    def _quantile(self, q: Array, loc: Array, scale: Array) -> Array:
        return loc - scale * np.log(-np.log(q))

    def _moments(self, loc: Array, scale: Array) -> Pair:
        return loc + np.euler_gamma * scale, scale * scale * (math.pi**2 / 6)

    def _mode(self, loc: Array, scale: Array) -> Array:
        return loc

    def _entropy(self, loc: Array, scale: Array) -> Array:
        return np.log(scale) + np.euler_gamma + 1
