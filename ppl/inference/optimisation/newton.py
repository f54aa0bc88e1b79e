"""Damped Newton ascent from many starts at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ppl.graph.operation import Array

_STRIDES = np.array([1.0, 3.0, 10.0, 0.5, 0.2, 0.03, 1e-3])
_FIRST_RADIUS = 3.0
_FLATTEST = 1e-14  # of the curvatures, once each coordinate's own is 1
_SAME_BASIN = 1.0  # a squared distance, in standard deviations


class Landscape(Protocol):
    def height(self, points: Array) -> Array: ...

    def slope(self, points: Array) -> Array: ...


class LocalMaximum(NamedTuple):
    point: Array
    height: float
    steps: Array  # for each coordinate, a distance over which the curvature is constant
    visits: int  # how many starts led here


class Curvature(NamedTuple):
    """Minus the Hessian is `eigenvalues` along the columns of `axes`, for each of some points."""

    matrix: Array
    units: Array  # each coordinate's standard deviation with the others held fixed
    eigenvalues: Array
    axes: Array

    @property
    def sizes(self) -> Array:
        return np.maximum(np.abs(self.eigenvalues), _FLATTEST)


def _finite(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0.0)


def _decomposed(matrix: Array) -> Curvature:
    matrix = _finite(matrix + matrix.mT) / 2
    diagonal = np.abs(np.diagonal(matrix, axis1=-2, axis2=-1))
    units = np.where(diagonal > 1e-200, diagonal, 1.0) ** -0.5
    eigenvalues, vectors = np.linalg.eigh(_finite(matrix * units[..., None] * units[..., None, :]))
    return Curvature(matrix, units, eigenvalues, units[..., None] * vectors)


def curvature_at(landscape: Landscape, summit: LocalMaximum) -> Curvature:
    """By central differences of the gradient."""
    offsets = np.diag(summit.steps)
    below, above = landscape.slope(summit.point + np.stack([-offsets, offsets]))
    return _decomposed((below - above) / (2 * summit.steps[:, None]))


def _steps(points: Array, units: Array) -> Array:
    """Short beside the curvature's own scale, and exact when added to the points."""
    size = np.abs(points)
    return (points + np.clip(1e-4 * units, 1e-13 * size, 1e-4 * (1 + size))) - points


def climb(
    landscape: Landscape, starts: Array, tolerance: float, rounds: int, go_on: Callable[[], bool]
) -> list[LocalMaximum]:
    """Where the starts lead, highest first. Each stops once a step gains less than the tolerance."""
    points, heights = starts.copy(), landscape.height(starts)
    count, dimension = points.shape
    steps, radii = _steps(points, np.full(points.shape, 0.01)), np.full(count, _FIRST_RADIUS)
    visits, stalls = (heights > -np.inf).astype(int), np.zeros(count, int)
    _merge(points, heights, visits, np.arange(count), None)
    for _ in range(rounds):
        active = np.flatnonzero((visits > 0) & (stalls < 3))
        if not len(active) or not go_on():
            break
        here = points[active]
        offsets = np.eye(dimension + 1, dimension, -1) * steps[active, None, :]
        slopes = landscape.slope(here[:, None] + offsets)
        curvature = _decomposed((slopes[:, :1] - slopes[:, 1:]) / steps[active, :, None])
        pulls = np.einsum("sij,si->sj", curvature.axes, _finite(slopes[:, 0]))
        # Each axis is damped by itself, so that a flat one does not hold back the others.
        reach = radii[active, None] / np.abs(curvature.axes).max(axis=1)
        move = np.einsum("sij,sj->si", curvature.axes, np.clip(pulls / curvature.sizes, -reach, reach))
        stride, reached = _line_search(landscape, here, heights[active], move)
        gains, length = reached - heights[active], np.abs(move).max(axis=1)
        points[active], heights[active] = here + stride[:, None] * move, reached
        radii[active] = np.where(
            stride >= 0.5,
            np.maximum(radii[active], 3 * stride * length),
            length * np.maximum(3 * stride, 1e-4),
        )
        steps[active] = _steps(points[active], curvature.units)
        expected = (pulls**2 / curvature.sizes).sum(axis=1) / 2
        stalls[active] = np.where(gains > tolerance, 0, stalls[active] + np.where(expected < tolerance, 3, 1))
        _merge(points, heights, visits, active, curvature.matrix)
    order = [each for each in np.argsort(-heights) if visits[each]]
    return [
        LocalMaximum(points[each], float(heights[each]), steps[each], int(visits[each])) for each in order
    ]


def _line_search(landscape: Landscape, points: Array, heights: Array, moves: Array) -> tuple[Array, Array]:
    """The best multiple of each move, or 0, and the height there."""
    reached = landscape.height(points[:, None] + _STRIDES[:, None] * moves[:, None])
    best = reached.max(axis=1)
    return np.where(best >= heights, _STRIDES[reached.argmax(axis=1)], 0.0), np.maximum(best, heights)


def _merge(points: Array, heights: Array, visits: Array, active: Array, matrices: Array | None) -> None:
    """Retire each start that has come close to a higher one: by the curvature, or else in height."""
    for number, each in enumerate(active):
        gaps, rises = points - points[each], heights - heights[each]
        near = (np.abs(gaps) < 0.1 * (1 + np.abs(points))).all(axis=1) & (rises >= 0) & (visits > 0)
        if matrices is None:
            near &= rises < 0.05
        else:
            near &= (np.abs(np.vecdot(gaps @ matrices[number], gaps)) < _SAME_BASIN) & (rises < _SAME_BASIN)
        near[each] = False
        if near.any():
            visits[near.argmax()] += visits[each]
            visits[each] = 0
