"""The trapezoid rule on a lattice round the one mode of a smooth posterior.

On a smooth integrand that dies away, this rule converges geometrically (Trefethen and Weideman 2014). So it
needs far fewer nodes than nested adaptive rules, and one set of weights serves every smooth question.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.inference.quadrature.nested import Integral
from ppl.inference.quadrature.work import Function, Meter

_USUAL_POINTS = {2: 2e4, 3: 5e5}  # in the search and all lattices, for a predicted cost
_SCAN, _MOST_STARTS, _NEWTON_STEPS = np.sinh(np.linspace(-4.1, 3.9, 19)), 24, 60
_LADDER = 3.0 ** np.arange(1, 16)  # in standard deviations
_STEP_LENGTHS = 2.0 ** np.arange(0, -14, -2)  # none overshoots, so a start stays in its own basin
_BEND = 2.0  # standard deviations, past which the nodes spread out as sinh does
_FIRST_SPACING, _REFINEMENT = 0.62, 1.35
_FIRST_REACH, _MOST_REACH = 5.4, 12.0
_RIM, _FORGOTTEN = 40.0, 60.0  # nats below the mode: the rim of a lattice, and the nodes that are dropped


class _Rule(NamedTuple):
    values: list[Array]
    weights: Array  # they sum to 1
    on_rim: Array
    log_mass: float


def lattice_cost(integral: Integral) -> float:
    """A prediction, in array elements. It is infinite where the rule does not apply."""
    points = _USUAL_POINTS.get(len(integral.continuous), np.inf)
    # Under a flat prior, a plateau beyond the lattice could make the posterior improper.
    proper = all(family_of(each).proper for each in integral.continuous)
    return (
        points * integral.cost_of_point if integral.is_smooth and proper and not integral.discrete else np.inf
    )


class Lattice:
    """For the weight of an integral. It declines unless every search for a mode ends at the same one."""

    def __init__(self, integral: Integral, meter: Meter, tolerance: float) -> None:
        self.draws, self._integral, self._tolerance = integral.continuous, integral, tolerance
        self._mode, self._shape = _only_mode(lambda u: self._at(meter, u)[1], len(self.draws))
        self._spacing, self._reach = _FIRST_SPACING, np.full((2, len(self.draws)), _FIRST_REACH)
        self._fine = self._rule(meter)
        self._refine(meter)
        while self.error > tolerance:
            self._refine(meter)

    @property
    def log_mass(self) -> float:
        return self._fine.log_mass

    @property
    def error(self) -> float:
        return abs(self._fine.log_mass - self._coarse.log_mass)

    def _at(self, meter: Meter, points: Array) -> tuple[list[Array], Array]:
        """In scales from each prior's centre, since a second sinh would only bend the posterior."""
        values, logs = self._integral.at(meter, np.arcsinh(points))
        return values, logs - np.log1p(points**2).sum(axis=1) / 2

    def _refine(self, meter: Meter) -> None:
        self._spacing /= _REFINEMENT
        self._coarse, self._fine = self._fine, self._rule(meter)

    def _rule(self, meter: Meter) -> _Rule:
        """It reaches further on each side until the weight there has died away."""
        while True:
            lines = [np.arange(-down, up, self._spacing) for down, up in self._reach.T]
            meter.require(math.prod(map(len, lines)) * self._integral.cost_of_point)
            mesh = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
            places = mesh.reshape(-1, len(lines)) / _BEND
            values, logs = self._at(meter, self._mode + _BEND * np.sinh(places) @ self._shape.T)
            logs = logs + np.log(np.cosh(places)).sum(axis=1)
            peak = np.nanmax(logs)
            depth = (peak - logs).reshape(mesh.shape[:-1])
            faces = [
                [np.nanmin(depth.take(end, axis), initial=np.inf) for axis in range(len(lines))]
                for end in (0, -1)
            ]
            short = np.array(faces) < _RIM - 10
            if not short.any():
                break
            self._reach += _BEND / 2 * short
            if self._reach.max() > _MOST_REACH:
                raise DeclinedError
        on_rim = ~(np.pad(depth[(slice(1, -1),) * len(lines)], 1, constant_values=np.inf) < _RIM)
        unknown = np.isnan(depth)
        for axis, step in product(range(len(lines)), (-1, 1)):
            on_rim |= np.roll(unknown, step, axis)
        kept = depth.ravel() < _FORGOTTEN
        weights = np.exp(-depth.ravel()[kept])
        rim, total = on_rim.ravel()[kept], weights.sum()
        if not weights[rim].sum() < self._tolerance * total / 10:
            raise DeclinedError
        log_cell = len(lines) * np.log(self._spacing) + np.linalg.slogdet(self._shape)[1]
        return _Rule([each[kept] for each in values], weights / total, rim, peak + np.log(total) + log_cell)

    def means(self, nodes: Sequence[Node], bends: Sequence[Node], meter: Meter) -> tuple[Array, Array, Array]:
        """With the means of their absolute values, and the errors. The nodes' bends must keep their signs."""
        function, size = Function([*nodes, *bends], self.draws), sum(each.size for each in nodes)
        for _ in range(3):
            coarse, fine = (function(meter, len(x.weights), x.values) for x in (self._coarse, self._fine))
            if np.ptp(np.sign(fine[:, size:]), axis=0).any():
                break
            coarse, fine = coarse[:, :size], fine[:, :size]
            weights, rim = self._fine.weights, self._fine.on_rim
            means, magnitudes = weights @ fine, weights @ np.abs(fine)
            beyond = 10 * weights[rim] @ np.abs(fine[rim])
            errors = np.abs(means - self._coarse.weights @ coarse) + beyond
            if not np.all(beyond < self._tolerance * magnitudes):
                break
            if np.all(errors <= 4 * self._tolerance * magnitudes):
                return means, magnitudes, errors
            self._refine(meter)
        raise DeclinedError


def _only_mode(log_density: Callable[[Array], Array], dimension: int) -> tuple[Array, Array]:
    """The mode, and a square root of the covariance there. Every peak of a coarse scan is climbed."""
    mesh = np.stack(np.meshgrid(*[_SCAN] * dimension, indexing="ij"), axis=-1)
    heights = np.nan_to_num(log_density(mesh.reshape(-1, dimension)), nan=-np.inf, neginf=-np.inf)
    heights = heights.reshape(mesh.shape[:-1])
    padded, is_peak = np.pad(heights, 1, constant_values=-np.inf), np.isfinite(heights)
    for offset in product(range(3), repeat=dimension):
        is_peak &= heights >= padded[tuple(slice(start, start + len(_SCAN)) for start in offset)]
    if not 0 < is_peak.sum() <= _MOST_STARTS:
        raise DeclinedError
    mode, shape = _common_end(log_density, mesh[is_peak])
    # Modes may share a cell of the scan, so the search starts again at all distances from this one.
    offsets = np.multiply.outer(_LADDER, np.vstack([shape.T, -shape.T])).reshape(-1, dimension)
    near = offsets[np.abs(offsets).max(axis=1) < _SCAN[-1] / 4]
    return _common_end(log_density, np.vstack([mode, mode + near]))


def _common_end(log_density: Callable[[Array], Array], starts: Array) -> tuple[Array, Array]:
    points, shapes, settled = _climbed(log_density, starts)
    best = np.nan_to_num(log_density(points), nan=-np.inf).argmax()
    distances = np.linalg.solve(shapes[best], (points - points[best]).T)
    if not (settled[best] and np.all(np.abs(distances) < np.where(settled, 1, 3))):
        raise DeclinedError
    return points[best], shapes[best]


def _climbed(log_density: Callable[[Array], Array], points: Array) -> tuple[Array, Array, Array]:
    """Newton's method from many starts, by differences in units that follow each one's curvature."""
    count, dimension = points.shape
    stencil = 0.3 * np.array(list(product((-1, 0, 1), repeat=dimension)))
    squares = (stencil[:, :, None] * stencil[:, None]).reshape(len(stencil), -1) / 2
    fit = np.linalg.pinv(np.hstack([np.ones((len(stencil), 1)), stencil, squares]))
    shapes = np.tile(0.01 * np.eye(dimension), (count, 1, 1))

    def around(steps: Array) -> Array:
        heights = log_density((points[:, None] + steps).reshape(-1, dimension)).reshape(count, -1)
        return np.where(np.isfinite(heights), heights, -1e300)

    for _ in range(_NEWTON_STEPS):
        heights = around(stencil @ shapes.swapaxes(1, 2))
        coefficients = np.maximum(heights - heights.max(axis=1, keepdims=True), -1e12) @ fit.T
        slopes, hessians = coefficients[:, 1 : 1 + dimension], coefficients[:, 1 + dimension :]
        curvatures, axes = np.linalg.eigh(-hessians.reshape(count, dimension, dimension))
        scales = np.clip(np.abs(curvatures), 1e-2, None) ** -0.5
        along = np.einsum("nij,ni->nj", axes, slopes) * scales
        shapes = shapes @ axes * scales[:, None]
        settled = (np.abs(along) < 0.2).all(axis=1) & (np.abs(curvatures - 1) < 0.3).all(axis=1)
        if settled.all():
            break
        steps = np.append(_STEP_LENGTHS, 0)[:, None] * np.einsum("nij,nj->ni", shapes, along)[:, None]
        points = points + steps[np.arange(count), around(steps).argmax(axis=1)]
        shapes /= np.maximum(np.abs(shapes).max(axis=(1, 2), keepdims=True) / 20, 1)
    return points, shapes, settled
