"""What families with a density share."""

from collections.abc import Callable

import numpy as np

from ppl.distributions.checked import Hook, PairHook
from ppl.distributions.numerics.arrays import leading, patch, select
from ppl.distributions.numerics.calculus import panel_nodes
from ppl.distributions.numerics.gamma_steps import GAUSS_POINTS, GAUSS_WEIGHTS
from ppl.distributions.numerics.moments import unless_cancelled
from ppl.distributions.numerics.special import EPSILON, TINY
from ppl.distributions.numerics.types import UNKNOWN, Array, Pair, Real, Shape
from ppl.distributions.univariate import Univariate

# Below this log probability, round-off in a ratio of densities exceeds the error of a linear log density.
_FAR_OUT = -1e8
SMALL_SHAPE = 0.1  # a Gamma draw of a greater shape underflows with probability below 1e-30


def interior(x: Array, lower: Real, upper: Real) -> Array:
    """Move draws that round-off has put on an end of the support to just inside it."""
    least = np.where(lower == 0, TINY, np.nextafter(lower, np.inf))
    return np.clip(x, least, np.where(upper == 1, 1 - EPSILON, np.nextafter(upper, -np.inf)))


def exponential_moments(rate: Array, width: Array) -> Pair:
    """Of an Exponential draw, given that it is at most this width."""
    span = np.minimum(rate * width, 1e3)
    mean, variance = 1 - span / np.expm1(span), 1 - np.square(span / 2 / np.sinh(span / 2))
    short, square = span < 0.05, span * span  # then the terms above cancel, and their series do not
    short_mean = width * (1 / 2 - span * np.polyval([1 / 30240, -1 / 720, 1 / 12], square))
    short_variance = width * width * np.polyval([1 / 6048, -1 / 240, 1 / 12], square)
    return np.where(short, short_mean, mean / rate), np.where(short, short_variance, variance / rate / rate)


class Continuous(Univariate):
    # Maps (power, *parameters) to the parameters whose density is proportional to x^power times this one.
    _tilted: Callable[..., tuple[Array, ...]] | None = None

    def _draw(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        return interior(self._sample(generator, shape, *parameters), *self._ends(*parameters))

    def _between_even_if_narrow(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        def by_density(rough: Array, lower: Array, upper: Array, *parameters: Array) -> Array:
            width = upper - lower
            logs = self.log_density(lower + width * leading(GAUSS_POINTS, width), *parameters)
            value = np.log(width) + logs[1] + np.log(GAUSS_WEIGHTS @ np.exp(logs - logs[1]))
            return np.where(np.ptp(logs, axis=0) < 1e-3, value, rough)

        value, share = self._difference_of_tails(lower, upper, *parameters)
        return patch(value, (share < -9) & (upper > lower), by_density, value, lower, upper, *parameters)

    _log_between: Hook = _between_even_if_narrow

    def quadrature_rule(self, lower: Array, upper: Array, breaks: Array | None, *parameters: Array) -> Pair:
        if breaks is None:
            breaks = self.breakpoints(lower, upper, *parameters)
        lower, upper = self.clip_to_support(lower, upper, *parameters)
        nodes = panel_nodes(np.sort(np.clip(breaks, lower, upper), axis=0))
        points, weights = (part.reshape(-1, part.shape[-1]) for part in nodes)
        return points, np.where(weights > 0, np.log(weights) + self.log_density(points, *parameters), -np.inf)

    def _moments_by_rule(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        def as_exponential(lower: Array, upper: Array, *parameters: Array) -> Array:
            falling = self._mode(*parameters) < lower
            start = np.where(falling, lower, upper)
            mean, variance = exponential_moments(np.abs(self.gradient(0, start, *parameters)), upper - lower)
            return np.stack([start + np.where(falling, mean, -mean), variance])

        moments = super()._moments_by_rule(lower, upper, *parameters)
        if (far := self.log_within(lower, upper, *parameters) < _FAR_OUT).any():
            moments[:, far] = as_exponential(*select(far, (lower, upper, *parameters)))
        return moments

    def _moments_by_tilting(self, lower: Array, upper: Array, *parameters: Array) -> Pair:
        if self._tilted is None:
            return UNKNOWN, UNKNOWN
        total = self.log_between(lower, upper, *parameters)
        once, twice = (self.log_between(lower, upper, *self._tilted(k, *parameters)) for k in (1, 2))
        mean, variance = self._moments(*parameters)
        first, second = mean * np.exp(once - total), (variance + mean * mean) * np.exp(twice - total)
        return unless_cancelled(first, second - first * first, second, total)

    _closed_moments: PairHook = _moments_by_tilting
