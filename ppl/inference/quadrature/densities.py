"""The distribution of one continuous value, from a table of its log density."""

import math

import numpy as np
from numpy.polynomial import chebyshev, legendre

from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.operation import Array
from ppl.inference.quadrature.axes import ValueAxis
from ppl.inference.quadrature.batches import Batch
from ppl.inference.quadrature.roots import FULL_PRECISION, bracketed
from ppl.inference.quadrature.tables import Reader, Table

_NODES, _WEIGHTS = legendre.leggauss(24)
_PLATEAU = 0.02  # the mass between equally high points, beyond which they are not one peak


class Density:
    """Unless it `is_whole`, some mass is in an atom or in a peak between its points, and it is of no use."""

    def __init__(self, axis: ValueAxis, log_density: Reader, accuracy: float) -> None:
        def read(values: Array, log_slopes: Array) -> Batch:
            logs, _, _, errors = log_density(values, log_slopes)
            return Batch(logs, logs, np.ones(len(logs)), errors)

        self._axis, self._table, self.accuracy = axis, Table(axis, read, accuracy / 10), accuracy
        cells = self._table.cells
        self._masses = np.where(self._table.matters(cells), self._between(cells.lower, cells.upper), 0.0)
        self._total = self._masses.sum()
        if not self._total < 1 + accuracy:
            raise DeclinedError
        self.is_whole = self._total > 1 - accuracy
        self._below = np.cumsum(self._masses) - self._masses

    def _between(self, lower: Array, upper: Array) -> Array:
        """The masses of stretches of the coordinate, each within a cell."""
        t = (lower[:, None] + np.outer(upper - lower, (1 + _NODES) / 2)).ravel()
        heights = np.exp(np.fmax(self._table.at(t) + self._axis.value_and_log_slope(t)[1], -np.inf))
        return np.asarray(heights.reshape(len(lower), -1) @ _WEIGHTS * (upper - lower) / 2)

    def _up_to(self, t: Array) -> Array:
        own = self._table.cell_of(t)
        within = np.minimum(self._between(self._table.cells.lower[own], t), self._masses[own])
        return np.asarray((self._below[own] + within) / self._total)

    def cdf(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._up_to(self._axis.place(x))

    def log_density(self, x: Array) -> Array:
        return np.asarray(np.fmax(self._table.at_values(x), -np.inf))

    def quantiles(self, levels: Array) -> Array:
        flat, cells, held = levels.ravel(), self._table.cells, np.flatnonzero(self._masses)
        own = held[np.maximum(np.searchsorted(self._below[held], flat * self._total) - 1, 0)]
        start, stop = ((self._below[own] + side * self._masses[own]) / self._total - flat for side in (0, 1))
        ends = cells.lower[own], cells.upper[own]
        t = bracketed(lambda live, t: self._up_to(t) - flat[live], ends, (start, stop), FULL_PRECISION)
        return self._value(np.where(flat == 0, ends[0], np.where(flat == 1, ends[1], t))).reshape(
            levels.shape
        )

    def _value(self, t: Array) -> Array:
        """One that is within the accuracy of zero, or of an end of the support, is that."""
        x = self._axis.value_and_log_slope(t)[0]
        for landmark in (*self._axis.support, 0.0):
            x = np.where(np.abs(x - landmark) < self.accuracy * self._axis.spread, landmark, x)
        return x

    def mode(self) -> float:
        """NaN if the greatest density is reached at places that are apart."""
        table = self._table
        cells = table.cells.only(table.matters(table.cells))
        points, turns = cells.places.ravel(), self._turning_points()
        places = np.concatenate([turns, points])
        heights = np.fmax(table.at(places), -np.inf)
        highest = places[heights > heights.max() - self.accuracy]
        if np.ptp(self._up_to(highest)) > _PLATEAU:
            return math.nan
        for outermost in (points[0], points[-1]):
            if outermost in highest:
                return float(self._value(np.array([outermost]))[0])
        smooth = np.isin(turns, highest)
        best = (
            turns[smooth][heights[: len(turns)][smooth].argmax()]
            if smooth.any()
            else places[heights.argmax()]
        )
        return float(self._value(np.array([best]))[0])

    def _turning_points(self) -> Array:
        table, found = self._table, [np.zeros(0)]
        cells = table.cells
        for cell in np.flatnonzero(cells.is_resolved & table.matters(cells)):
            roots = chebyshev.chebroots(chebyshev.chebder(table.series[0, :, cell]))
            inside = roots.real[(roots.imag == 0) & (np.abs(roots.real) <= 1 + self.accuracy)]
            found.append(cells.lower[cell] + (cells.upper - cells.lower)[cell] * (1 + inside) / 2)
        return np.concatenate(found)
