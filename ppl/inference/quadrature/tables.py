"""A function of one continuous value, each of whose points is an integral, as piecewise Chebyshev series.

Cells are split until their series converge (Pachón, Platte and Trefethen 2010), or until the value has next
to no chance of lying in them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from ppl.distributions.numerics.special import logsumexp
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.operation import Array
from ppl.inference.quadrature.axes import ValueAxis
from ppl.inference.quadrature.batches import Batch

POINTS = chebyshev.chebpts2(17) * (1 - 1e-12)  # the ends are among them, so that no jump hides beside one
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(POINTS, len(POINTS) - 1))
_OUTWARDS = np.array([0.6, 1.7, 2.8, 4, 6.5, 13, 35])
_FIRST_EDGES = np.concatenate([[-np.inf], -_OUTWARDS[::-1], _OUTWARDS, [np.inf]])
_PARTS = 3  # of a cell that is split
_NEGLIGIBLE = 1e-2  # of the tolerance: the chance of a cell that may stay unresolved
_WIDE = 0.3  # a cell of a tail is split down to this width, if its integrals succeed
_STEEPEST = 15.0  # nats within a cell, over which a density can be integrated by a fixed rule
_MOST_CELLS = 600
ROUGHEST = 1e-3  # the relative error past which an integral counts as failed


Reader = Callable[[Array, Array], Batch]  # from values, and the logs of their slopes by the coordinate


class Cells(NamedTuple):
    """Arrays are [cell, point, column]."""

    lower: Array
    upper: Array
    log_densities: Array  # of the coordinate, up to a constant
    columns: Array
    noise: Array  # the greatest relative error of a cell's integrals
    is_resolved: Array

    def only(self, picks: Array) -> "Cells":
        return Cells(*(each[picks] for each in self))

    @property
    def places(self) -> Array:
        return _places(self.lower, self.upper)

    @property
    def log_shares(self) -> Array:
        """Roughly, of the whole weight."""
        masses = self.log_densities.max(axis=1) + np.log(self.upper - self.lower)
        return np.asarray(masses - logsumexp(masses, 0))


def followed_depth(tolerance: float) -> float:
    """How many nats below its peak a value's density is followed into the tails."""
    return float(-4 * np.log(tolerance))


def _places(lower: Array, upper: Array) -> Array:
    return np.asarray(lower[:, None] + np.outer(upper - lower, (1 + POINTS) / 2))


class Table:
    """Of the means that are read. It declines unless their error, averaged over the value, is small."""

    def __init__(self, axis: ValueAxis, read: Reader, tolerance: float) -> None:
        self.axis, self._read, self._tolerance = axis, read, tolerance
        edges = np.unique(np.clip(_FIRST_EDGES, axis.first, axis.last))
        cells = self._measured(edges[:-1], edges[1:])
        if not np.isfinite(cells.log_densities).any():
            raise DeclinedError
        while (split := self._to_split(cells)).any():
            has_failed = np.isnan(cells.columns).all(axis=(1, 2)) & (cells.log_shares > np.log(ROUGHEST))
            if has_failed.any() or len(split) + (_PARTS - 1) * split.sum() > _MOST_CELLS:
                raise DeclinedError
            parts = np.linspace(cells.lower[split], cells.upper[split], _PARTS + 1)
            new = self._measured(parts[:-1].ravel(), parts[1:].ravel())
            cells = Cells(*map(np.concatenate, zip(cells.only(~split), new)))
        resolved = cells.is_resolved
        if not np.exp(cells.log_shares[resolved]) @ cells.noise[resolved] < 2 * tolerance:
            raise DeclinedError
        self.cells = cells = cells.only(np.argsort(cells.lower))
        self.series = np.einsum("kp,cpn->nkc", _TO_SERIES, cells.columns)  # [column, degree, cell]
        known = np.isfinite(cells.columns).all(axis=2)
        self._known_places, self._known_columns = cells.places[known], cells.columns[known]

    def _measured(self, lower: Array, upper: Array) -> Cells:
        shape = (len(lower), len(POINTS), -1)
        values, log_slopes = self.axis.value_and_log_slope(_places(lower, upper).ravel())
        log_weights, columns, sizes, errors = (each.reshape(shape) for each in self._read(values, log_slopes))
        columns, noise = np.where(errors < ROUGHEST, columns, np.nan), errors.max(axis=(1, 2))
        allowed = np.maximum(self._tolerance, noise)[:, None] * sizes.min(axis=1)
        is_resolved = (np.abs(_TO_SERIES[-3:] @ columns).max(axis=1) <= allowed).all(axis=1)
        log_densities = np.fmax(log_weights[..., 0] + log_slopes.reshape(shape[:2]), -np.inf)
        return Cells(lower, upper, log_densities, columns, noise, is_resolved)

    def matters(self, cells: Cells) -> Array:
        return np.asarray(cells.log_shares > np.log(_NEGLIGIBLE * self._tolerance))

    def _to_split(self, cells: Cells) -> Array:
        is_steep = np.ptp(cells.log_densities, axis=1) > _STEEPEST
        is_open = np.isfinite(cells.columns).any(axis=(1, 2)) & (cells.upper - cells.lower > _WIDE)
        is_open &= cells.log_densities.max(axis=1) > cells.log_densities.max() - followed_depth(
            self._tolerance
        )
        return np.asarray(
            np.where(self.matters(cells), ~cells.is_resolved | is_steep, ~cells.is_resolved & is_open)
        )

    def cell_of(self, t: Array) -> Array:
        return np.searchsorted(self.cells.upper[:-1], t)

    def at(self, t: Array, column: int = 0) -> Array:
        """NaN where the value cannot lie. In a cell that is unresolved, between the nearest known points."""
        cells, own = self.cells, self.cell_of(t)
        x = np.clip(2 * (t - cells.lower[own]) / (cells.upper - cells.lower)[own] - 1, -1, 1)
        found = np.array(chebyshev.chebval(x, self.series[column][:, own], tensor=False))
        rough = ~cells.is_resolved[own]
        found[rough] = np.interp(t[rough], self._known_places, self._known_columns[:, column])
        return np.where((cells.log_densities.max(axis=1) > -np.inf)[own], found, np.nan)

    def at_values(self, x: Array, column: int = 0) -> Array:
        return self.at(self.axis.place(x), column)
