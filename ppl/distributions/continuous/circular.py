"""Families of angles, in radians from -pi to pi."""

import math
from functools import cache
from itertools import pairwise
from typing import cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.continuous.base import Continuous
from ppl.distributions.domains import NON_NEGATIVE, REAL
from ppl.distributions.family import Parameter
from ppl.distributions.numerics.arrays import leading
from ppl.distributions.numerics.special import logaddexp_all, scipy_special
from ppl.distributions.numerics.tails import from_smaller_tail
from ppl.distributions.numerics.types import Array, Pair, Shape

_FALL = 40.0  # of the log density along an arc, beyond which the rest adds less than round-off
_POINTS = 32  # integrate exp(-40 t) and exp(-40 t^2) from 0 to 1 to round-off
_CONCENTRATED = 1e3  # from this kappa on, 1 - I1 / I0 cancels and its series does not


def wrapped(angle: Array) -> Array:
    """The same direction, from -pi to pi."""
    return np.where(np.abs(angle) <= math.pi, angle, np.arctan2(np.sin(angle), np.cos(angle)))


@cache
def _gauss_legendre() -> Pair:
    points, weights = np.polynomial.legendre.leggauss(_POINTS)
    return (points + 1) / 2, weights / 2


def _fall(angle: Array, kappa: Array) -> Array:
    """kappa (1 - cos(angle))."""
    sine = np.sin(angle / 2)
    return 2 * (kappa * sine) * sine


def _log_arc(start: Array, width: Array, kappa: Array) -> Array:
    """The log integral of exp(-fall) from `start` to `start + width`, both between 0 and pi."""
    rise, sine = _FALL / 2 / kappa, np.sin(start / 2)
    last = np.sqrt(np.minimum(sine * sine + rise, 1))  # the sine of half the angle at which it has fallen
    reach = 2 * np.arcsin(np.minimum(rise / (last * np.cos(start / 2) + sine * np.sqrt(1 - last * last)), 1))
    width = np.where(last < 1, np.minimum(width, reach), width)
    points, weights = _gauss_legendre()
    steps = width * leading(points, width, start, kappa)
    heights = np.exp(-2 * (kappa * np.sin(start + steps / 2)) * np.sin(steps / 2))
    return cast(Array, np.log(width) + np.log(np.tensordot(weights, heights, 1)) - _fall(start, kappa))


def _log_normaliser(kappa: Array) -> Array:
    return cast(Array, np.log(math.tau * scipy_special().i0e(kappa)))


def _circular_variance(kappa: Array) -> Array:
    """The mean of 1 - cos(x - mean)."""
    series = np.polyval([13 / 32, 25 / 128, 1 / 8, 1 / 8, 1 / 2, 0], 1 / kappa)
    return np.where(
        kappa > _CONCENTRATED, series, 1 - scipy_special().i1e(kappa) / scipy_special().i0e(kappa)
    )


def _opposite(mean: Array) -> Array:
    return np.where(mean > 0, mean - math.pi, mean + math.pi)


class VonMises(Continuous):
    """An angle that lies about the direction `mean`, the more closely the greater kappa is."""

    name = "VonMises"
    signature = (Parameter("mean", REAL, 0.5), Parameter("kappa", NON_NEGATIVE, 2.5))
    support_text = "angles from -pi to pi; an observed one may be any number"
    circular = True
    lower_end, upper_end = -math.pi, math.pi

    def _log_density(self, x: Array, mean: Array, kappa: Array) -> Array:
        return -_fall(x - wrapped(mean), kappa) - _log_normaliser(kappa)

    def _gradient(self, position: int, x: Array, mean: Array, kappa: Array) -> Array:
        angle = x - wrapped(mean)
        if position == 2:
            return _circular_variance(kappa) - _fall(angle, np.ones(()))
        return np.sin(angle) * (kappa if position else -kappa)

    def _sample(self, generator: Generator, size: Shape, mean: Array, kappa: Array) -> Array:
        # NumPy wraps its draws by adding pi, which would drop the digits of the closest ones.
        close = generator.standard_normal(size) / np.sqrt(kappa)
        return wrapped(wrapped(mean) + np.where(kappa > 1e12, close, generator.vonmises(0.0, kappa, size)))

    def _log_between(self, lower: Array, upper: Array, mean: Array, kappa: Array) -> Array:
        """Cut at the peak and the trough, so that the density falls all along each arc."""
        lower, mean = np.clip(lower, -math.pi, math.pi), wrapped(mean)
        upper = np.clip(upper, lower, math.pi)
        turns = np.minimum(mean, _opposite(mean)), np.maximum(mean, _opposite(mean))
        arcs = []
        for start, stop in pairwise([lower, *(np.clip(turn, lower, upper) for turn in turns), upper]):
            nearer = np.minimum(np.abs(wrapped(start - mean)), np.abs(wrapped(stop - mean)))
            arcs.append(_log_arc(nearer, stop - start, kappa))
        return np.minimum(logaddexp_all(arcs) - _log_normaliser(kappa), 0)

    def _log_tails(self, x: Array, mean: Array, kappa: Array) -> Pair:
        end = np.array(math.pi)
        below, above = self._log_between(-end, x, mean, kappa), self._log_between(x, end, mean, kappa)
        return from_smaller_tail(below, above)

    def breakpoints(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        """About the peak, and about its images a turn away, whose flanks may reach across an end."""
        mean, kappa = wrapped(parameters[0]), parameters[1]
        lower, upper = self.clip_to_support(lower, upper, *parameters)
        steps = leading([-12, -4, -1, 0, 1, 4, 12], mean, kappa, lower, upper) / np.sqrt(np.maximum(kappa, 1))
        points = np.broadcast_arrays(lower, upper, _opposite(mean), *wrapped(mean + steps))
        return cast(Array, np.clip(np.stack(points), lower, np.maximum(lower, upper)))

    def _moments(self, mean: Array, kappa: Array) -> Pair:
        """Of the number from -pi to pi, and not of the direction."""
        centre, variance = (
            self._over_copies(lambda *own, row=row: self._moments_by_rule(*own)[row], mean, kappa)
            for row in (0, 1)
        )
        # Where nothing reaches across an end, symmetry gives the mean, and a series a variance that is too
        # small for floats near the mean to resolve.
        mean = wrapped(mean)
        contained = _fall(math.pi - np.abs(mean), kappa) > 2 * _FALL + np.log1p(kappa)
        narrow = contained & (kappa > 1e6)
        centre = np.where(contained | (mean == 0), mean, centre)
        return centre, np.where(narrow, (1 + 0.5 / kappa) / kappa, variance)

    def _mode(self, mean: Array, kappa: Array) -> Array:
        return np.where(kappa > 0, wrapped(mean), np.nan)

    def _entropy(self, mean: Array, kappa: Array) -> Array:
        return _log_normaliser(kappa) + kappa * _circular_variance(kappa)
