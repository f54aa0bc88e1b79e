"""Where functions of one variable change sign, for many rows and columns at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array

Columns = Callable[[Array, Array], Array]  # from rows and points to values [point, column]
FULL_PRECISION = 4e-15
_MOST_STEPS, _MOST_ZOOMS = 70, 22
_LADDER = 1.5 ** -np.arange(1.0, 40)  # shares of the way from a root, close enough together to show a dip
_ZOOM = np.linspace(0, 1, 11)


class Roots(NamedTuple):
    rows: Array
    columns: Array
    points: Array


class Scan:
    """A function on a sorted grid [row, point], to which points can be added."""

    def __init__(self, function: Columns, grid: Array, precision: float = FULL_PRECISION) -> None:
        self.function, self.grid, self._precision = function, grid, precision
        self.values = self._on(grid)
        self.touches = self._follow_dips()

    def _on(self, grid: Array) -> Array:
        rows = np.repeat(np.arange(len(grid)), grid.shape[1])
        return self.function(rows, grid.ravel()).reshape(*grid.shape, -1)

    def add(self, rows: Array, points: Array) -> None:
        if not len(rows):
            return
        extra = by_row(rows, points, self.grid[:, -1])
        grid = np.hstack([self.grid, extra])
        order = np.argsort(grid, axis=1)
        self.grid = np.take_along_axis(grid, order, 1)
        self.values = np.take_along_axis(np.hstack([self.values, self._on(extra)]), order[..., None], 1)

    def _follow_dips(self) -> Roots:
        """A function may turn back from zero, or cross it twice, between two points of the grid.

        The bottom of each such dip joins the grid. Those that only touch zero are returned.
        """
        left, middle, right = self.values[:, :-2], self.values[:, 1:-1], self.values[:, 2:]
        sign = np.sign(middle)
        is_inside = (self.grid[:, 1:-1] < self.grid[:, -1:])[..., None]  # a short row repeats its end
        rows, places, columns = np.nonzero(
            is_inside & _may_reach_zero(sign * left, sign * middle, sign * right)
        )
        sign = sign[rows, places, columns]
        lower, upper = self.grid[rows, places], self.grid[rows, places + 2]
        bottom, live = self.grid[rows, places + 1], np.arange(len(rows))
        for _ in range(_MOST_ZOOMS):
            live = live[(upper - lower)[live] > self._precision]
            if not len(live):
                break
            grid = lower[live, None] + (upper - lower)[live, None] * _ZOOM
            values = self.function(np.repeat(rows[live], len(_ZOOM)), grid.ravel())
            own = np.arange(len(live))
            values = values.reshape(*grid.shape, -1)[own, :, columns[live]] * sign[live, None]
            best = np.clip(values.argmin(axis=1), 1, len(_ZOOM) - 2)
            lower[live], bottom[live], upper[live] = (grid[own, best + step] for step in (-1, 0, 1))
            least = values[own, best]
            live = live[
                (least > 0) & (5 * least < 4 * np.maximum(values[own, best - 1], values[own, best + 1]))
            ]
        self.add(rows, bottom)
        touching = upper - lower < 1e-6
        return Roots(rows[touching], columns[touching], bottom[touching])

    def roots(self) -> Roots:
        """In order of row, and then of place within a column."""
        positive, known = self.values > 0, ~np.isnan(self.values)
        rows, places, columns = np.nonzero(
            (positive[:, 1:] != positive[:, :-1]) & known[:, 1:] & known[:, :-1]
        )
        ends = [self.grid[rows, places + step] for step in (0, 1)]
        values = [self.values[rows, places + step, columns] for step in (0, 1)]

        def own(live: Array, points: Array) -> Array:
            return self.function(rows[live], points)[np.arange(len(live)), columns[live]]

        return Roots(
            rows, columns, bracketed(own, (ends[0], ends[1]), (values[0], values[1]), self._precision)
        )

    def all_roots(self) -> Roots:
        """One column may turn or jump where another changes sign, so all are tried beside each root."""
        first = self._clustered(self.roots())
        if self.values.shape[2] == 1 or not len(first.rows):
            return first
        step = FULL_PRECISION * (1 + np.abs(first.points))
        self.add(np.tile(first.rows, 2), np.concatenate([first.points - step, first.points + step]))
        return self.roots()

    def _clustered(self, found: Roots) -> Roots:
        """Three roots in one cell look like one. Divided by the distance to that one, the function dips."""
        rows, columns, roots = (each[:, None] for each in found)
        cells = (self.grid[found.rows] < roots).sum(axis=1, keepdims=True)
        places = np.clip(cells + np.arange(-2, 2), 0, self.grid.shape[1] - 1)
        near = self.grid[rows, places]
        slopes = np.abs(self.values[rows, places, columns] / (near - roots))
        dips = (slopes[:, 0] > 2 * slopes[:, 1]) & (slopes[:, 3] > 2 * slopes[:, 2])
        if not dips.any():
            return found
        ladder = roots[dips, None] + (near[dips, ::3] - roots[dips])[..., None] * _LADDER
        self.add(np.repeat(found.rows[dips], 2 * len(_LADDER)), ladder.ravel())
        self._follow_dips()
        return self.roots()


def _may_reach_zero(left: Array, middle: Array, right: Array) -> Array:
    is_dip = (left > middle * (1 + 1e-9)) & (right >= middle)
    return np.asarray(is_dip & (middle > 0) & (5 * middle < 4 * np.maximum(left, right)))


def by_row(rows: Array, points: Array, filler: Array) -> Array:
    """A matrix with each row's points, and then its filler."""
    order = np.argsort(rows, kind="stable")
    counts = np.bincount(rows, minlength=len(filler))
    matrix = np.repeat(filler[:, None], counts.max(), axis=1)
    matrix[np.arange(counts.max()) < counts[:, None]] = points[order]
    return matrix


def distinct(rows: Array, points: Array, precision: float) -> tuple[Array, Array]:
    """Sorted, with one for each run of points that the precision cannot tell apart."""
    order = np.lexsort((points, rows))
    rows, points = rows[order], points[order]
    new = (np.diff(rows, prepend=-1) > 0) | (np.diff(points, prepend=0) > precision * (1 + np.abs(points)))
    return rows[new], points[new]


def bracketed(
    function: Columns, ends: tuple[Array, Array], values: tuple[Array, Array], precision: float
) -> Array:
    """Inverse quadratic interpolation where it is safe, and otherwise bisection (Chandrupatla 1997)."""
    (a, b), (at_a, at_b) = ends, values
    roots, live, share = np.empty(len(a)), np.arange(len(a)), np.full(len(a), 0.5)
    c, at_c = a, at_a
    for _ in range(_MOST_STEPS):
        roots[live] = best = np.where(np.abs(at_a) < np.abs(at_b), a, b)
        least = precision * (1 + np.abs(best)) / np.abs(b - a)
        going = least < 0.5
        if not going.any():
            break
        live, a, b, at_a, at_b, share, least = (x[going] for x in (live, a, b, at_a, at_b, share, least))
        x = a + np.clip(share, least, 1 - least) * (b - a)
        at_x = function(live, x)
        same = (at_x > 0) == (at_a > 0)
        c, at_c = np.where(same, a, b), np.where(same, at_a, at_b)
        a, at_a, b, at_b = x, at_x, np.where(same, b, a), np.where(same, at_b, at_a)
        place, rise = (a - b) / (c - b), (at_a - at_b) / (at_c - at_b)
        share = at_a / (at_b - at_a) * at_c / (at_b - at_c)
        share += (c - a) / (b - a) * at_a / (at_c - at_a) * at_b / (at_c - at_b)
        share = np.where((rise**2 < place) & ((1 - rise) ** 2 < 1 - place), share, 0.5)
    return roots
