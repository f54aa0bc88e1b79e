"""Newton's method from many starts at once, saddle-free (Dauphin et al., 2014), with a trust region."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.density.target import Objective
from ppl.inference.jobs import Deadline, interruption_point
from ppl.inference.optimisation.lbfgs import lbfgs_ascent

_STEP_MULTIPLES = np.array([1.0, 3.0, 10.0, 0.5, 0.2, 0.03, 1e-3])
_FIRST_RADIUS = 3.0
_FLATTEST = 1e-14  # of the curvatures, once each coordinate's own is 1
_EIGH_SECONDS = 1.5e-10  # times the cube of the dimension: about what an eigendecomposition takes
_SAME_BASIN = 1.0  # a squared distance, in standard deviations


class LocalMaximum(NamedTuple):
    point: Array
    log_density: float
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


def jacobian(function: Callable[[Array], Array], at: LocalMaximum) -> Array:
    """By central differences, all in one batch. A row for each coordinate."""
    below, above = np.split(function(at.point + np.vstack([-np.diag(at.steps), np.diag(at.steps)])), 2)
    return np.asarray((above - below) / (2 * at.steps[:, None]))


def curvature_at(objective: Objective, maximum: LocalMaximum) -> Curvature:
    interruption_point(_EIGH_SECONDS * len(maximum.point) ** 3)
    return _decomposed(-jacobian(objective.gradient, maximum))


def _steps(points: Array, units: Array) -> Array:
    """Short beside the curvature's own scale, and exact when added to the points."""
    size = np.abs(points)
    return np.asarray(points + np.clip(1e-4 * units, 1e-13 * size, 1e-4 * (1 + size)) - points)


def ascend(objective: Objective, starts: Array, deadline: Deadline, gain: float = 1e-3) -> list[LocalMaximum]:
    """From far away: by L-BFGS, and then by Newton's method until a step gains less than this."""
    return newton_ascent(objective, lbfgs_ascent(objective, starts, deadline), gain, 100, deadline)


def newton_ascent(
    objective: Objective, starts: Array, tolerance: float, rounds: int, deadline: Deadline
) -> list[LocalMaximum]:
    """Where the starts lead, highest first. Each stops once a step gains less than the tolerance."""
    points, log_densities = starts.copy(), objective.log_density(starts)
    count, dimension = points.shape
    steps, radii = _steps(points, np.full(points.shape, 0.01)), np.full(count, _FIRST_RADIUS)
    visits, stalls = (log_densities > -np.inf).astype(int), np.zeros(count, int)
    _merge(points, log_densities, visits, np.arange(count), None)
    for _ in range(rounds):
        active = np.flatnonzero((visits > 0) & (stalls < 3))
        if not len(active) or not deadline.allows():
            break
        here, gradients = points[active], None
        with deadline.enforced():
            interruption_point(len(active) * _EIGH_SECONDS * dimension**3)
            offsets = np.eye(dimension + 1, dimension, -1) * steps[active, None, :]
            gradients = objective.gradient(here[:, None] + offsets)
        if gradients is None:
            break
        curvature = _decomposed((gradients[:, :1] - gradients[:, 1:]) / steps[active, :, None])
        components = np.einsum("sij,si->sj", curvature.axes, _finite(gradients[:, 0]))
        # Each axis is damped by itself, so that a flat one does not hold back the others.
        reach = radii[active, None] / np.abs(curvature.axes).max(axis=1)
        move = np.einsum("sij,sj->si", curvature.axes, np.clip(components / curvature.sizes, -reach, reach))
        step_size, reached = _line_search(objective, here, log_densities[active], move)
        gains, length = reached - log_densities[active], np.abs(move).max(axis=1)
        points[active], log_densities[active] = here + step_size[:, None] * move, reached
        grown, shrunk = np.maximum(radii[active], 3 * step_size * length), np.maximum(3 * step_size, 1e-4)
        radii[active] = np.where(step_size >= 0.5, grown, length * shrunk)
        steps[active] = _steps(points[active], curvature.units)
        expected = (components**2 / curvature.sizes).sum(axis=1) / 2
        stalls[active] = np.where(gains > tolerance, 0, stalls[active] + np.where(expected < tolerance, 3, 1))
        _merge(points, log_densities, visits, active, curvature.matrix)
    found = map(LocalMaximum, points, log_densities.tolist(), steps, visits.tolist())
    return highest_first(maximum for maximum in found if maximum.visits)


def highest_first(maxima: Iterable[LocalMaximum]) -> list[LocalMaximum]:
    return sorted(maxima, key=lambda maximum: -maximum.log_density)


def _line_search(objective: Objective, points: Array, current: Array, moves: Array) -> tuple[Array, Array]:
    """The best multiple of each move, or 0, and the log density there."""
    reached = objective.log_density(points[:, None] + _STEP_MULTIPLES[:, None] * moves[:, None])
    best = reached.max(axis=1)
    return np.where(best >= current, _STEP_MULTIPLES[reached.argmax(axis=1)], 0.0), np.maximum(best, current)


def _merge(points: Array, log_densities: Array, visits: Array, active: Array, matrices: Array | None) -> None:
    """Retire each start that has come close to a higher one: by the curvature, or else in density."""
    for number, each in enumerate(active):
        gaps, rises = points - points[each], log_densities - log_densities[each]
        near = (np.abs(gaps) < 0.1 * (1 + np.abs(points))).all(axis=1) & (rises >= 0) & (visits > 0)
        if matrices is None:
            near &= rises < 0.05
        else:
            near &= (np.abs(np.vecdot(gaps @ matrices[number], gaps)) < _SAME_BASIN) & (rises < _SAME_BASIN)
        near[each] = False
        if near.any():
            visits[near.argmax()] += visits[each]
            visits[each] = 0
