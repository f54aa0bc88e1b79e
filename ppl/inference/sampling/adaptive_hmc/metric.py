"""The inverse mass matrix: a scale for each coordinate, and a correction of low rank."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.sampling.covariances import fitted_covariance, trimmed

_WORTH_AN_AXIS = 1.6  # a variance this many times too large or too small
_BEYOND_THE_REST = 1.5  # times the worst that is left out, since that sets the step and the duration anyway
_OVERSAMPLING = 2  # directions that are searched for each axis that may be kept


class Metric(NamedTuple):
    """Scaled coordinates have these variances along the orthonormal columns of `axes`, and otherwise 1.

    `scales` is one column, or without axes it may have a column for each chain.
    """

    scales: Array
    axes: Array
    variances: Array

    @staticmethod
    def diagonal(scales: Array) -> "Metric":
        return Metric(scales, np.zeros((len(scales), 0)), np.zeros(0))

    def multiplier(self, width: int) -> "Product":
        return Product(self, self.scales, 1, self.scales, width)

    def colouring(self, width: int) -> "Product":
        """Gives standard noise this matrix as its covariance."""
        return Product(self, self.scales, 0.5, 1.0, width)

    def whitening(self, width: int) -> "Product":
        return Product(self, 1.0, -0.5, 1 / self.scales, width)


class Product:
    """Multiplies `width` columns by a power of a metric's scaled matrix, between two diagonal ones."""

    def __init__(
        self, metric: Metric, left: float | Array, power: float, right: float | Array, width: int
    ) -> None:
        dimension, rank = metric.axes.shape
        self._diagonal = np.ascontiguousarray(np.broadcast_to(left * right, (dimension, width)))
        self._gains, self._scratch = metric.variances[:, None] ** power - 1, np.empty((dimension, width))
        self._tall = left * metric.axes if rank else metric.axes
        # One matrix may fit the cache where two do not.
        self._flat = (self._tall if right is left or not rank else right * metric.axes).T

    def __call__(self, x: Array) -> Array:
        result: Array = self._diagonal * x
        if self._gains.size:
            result += self._tall.dot(self._gains * self._flat.dot(x))
        return result

    def accumulator(self, weights: Array) -> Callable[[Array, Array], None]:
        """Adds the product to a total, with a weight for each column. It makes no large array."""
        diagonal, gains, scratch = self._diagonal * weights, self._gains * weights, self._scratch

        def add(total: Array, x: Array) -> None:
            total += np.multiply(diagonal, x, out=scratch)
            if gains.size:
                total += self._tall.dot(gains * self._flat.dot(x), out=scratch)

        return add


def fitted_scales(positions: Array, gradients: Array, fallback: Array) -> Array:
    """From draws along the first axis. A coordinate that never moved keeps its scale."""
    scales = np.sqrt(positions.std(axis=0) / gradients.std(axis=0))
    return np.where((scales > 0) & (scales < np.inf) & (np.ptp(positions, axis=0) > 0), scales, fallback)


def fitted(positions: Array, gradients: Array, earlier: Metric, most_axes: int) -> Metric:
    """From draws that are rows."""
    positions, gradients = _trimmed(positions), _trimmed(gradients)
    scales = fitted_scales(positions, gradients, earlier.scales[:, 0])
    positions, gradients = positions / scales, gradients * scales
    count, dimension = positions.shape
    if dimension == 1 or not most_axes or not np.abs([positions, gradients]).max() < 1e50:
        return Metric.diagonal(scales[:, None])
    searched = min(_OVERSAMPLING * most_axes, count // 2)
    basis = np.eye(dimension)
    if searched < dimension:
        # The widest directions of the draws, and the stiffest of the gradients.
        basis = np.linalg.qr(np.hstack([principal_axes(x, searched // 2) for x in (positions, gradients)]))[0]
    variances, axes = np.linalg.eigh(fitted_covariance(positions @ basis, gradients @ basis))
    misfits = np.abs(np.log(variances))
    left_out = np.sort(misfits)[:-most_axes].max(initial=0.0)
    kept = misfits > max(np.log(_WORTH_AN_AXIS), left_out + np.log(_BEYOND_THE_REST))
    return Metric(scales[:, None], basis @ axes[:, kept], variances[kept])


def principal_axes(x: Array, count: int) -> Array:
    """Roughly, for centred rows, by subspace iteration from some of the rows themselves."""
    axes = x[:: max(1, len(x) // count)][:count].T
    for _ in range(3):
        axes = x.T @ np.linalg.qr(x @ axes)[0]
    return np.asarray(np.linalg.qr(axes)[0])


def _trimmed(x: Array) -> Array:
    """The draws are many, so some of them give the centre and the units."""
    some = slice(None, None, 1 + len(x) // 128)
    x = x - np.median(x[some], axis=0)
    return trimmed(x, np.abs(x[some]).mean(axis=0))
