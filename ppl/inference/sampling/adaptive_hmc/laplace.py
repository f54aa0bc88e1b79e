"""A Gaussian approximation to the posterior of some coordinates, given the others."""

from typing import NamedTuple

import numpy as np

from ppl.compiler.evaluator import Evaluator
from ppl.graph.operation import Array
from ppl.inference.jobs import interruption_point

_WIDEST_HESSIAN = 2500  # coordinates
_BLOCK = 64
_NEWTON_STEPS, _STEP_SHARES = 6, np.array([0, 1, 1.5, 0.7, 0.4, 0.2, 0.05, 0.01])[:, None]


class Laplace(NamedTuple):
    """The precision is `root.T @ root`, for a lower triangular root; a vector stands for a diagonal one.

    So a row of the root is one coordinate given the earlier ones, with the later ones integrated out.
    """

    point: Array
    root: Array

    def solved(self, force: Array) -> Array:
        if self.root.ndim == 1:
            return np.asarray(force / np.square(self.root))
        return solve_lower(self.root, solve_transposed(self.root, force))


def solve_lower(lower: Array, x: Array) -> Array:
    """By blocks. SciPy's would bring a second BLAS, with threads of its own."""
    x = x.copy()
    for start in range(0, len(lower), _BLOCK):
        own = slice(start, start + _BLOCK)
        x[own] = np.linalg.solve(
            lower[own, own], x[own] - np.ascontiguousarray(lower[own, :start]) @ x[:start]
        )
    return x


def solve_transposed(lower: Array, x: Array) -> Array:
    return solve_lower(lower.T[::-1, ::-1], x[::-1])[::-1]


def conditional_laplace(evaluator: Evaluator, point: Array, places: Array, curvatures: Array) -> Laplace:
    """Near a point, by Newton's method with one Hessian. `curvatures` is a rough guess at its diagonal."""
    fit = Laplace(point, np.sqrt(curvatures))
    if len(places) <= _WIDEST_HESSIAN:
        precision = _precision(evaluator, point, places, 1e-4 / fit.root)
        try:
            fit = Laplace(
                point, np.ascontiguousarray(np.linalg.cholesky(precision[::-1, ::-1]).T[::-1, ::-1])
            )
        except np.linalg.LinAlgError:
            fit = Laplace(point, np.sqrt(np.maximum(np.diagonal(precision), curvatures / 10)))
    (gradient,) = evaluator.log_density_and_gradient(point[None])[1]
    for _ in range(_NEWTON_STEPS):
        tried = np.tile(point, (len(_STEP_SHARES), 1))
        tried[:, places] += _STEP_SHARES * np.nan_to_num(fit.solved(gradient[places]))
        log_densities, gradients = evaluator.log_density_and_gradient(tried)
        point, gradient = tried[log_densities.argmax()], gradients[log_densities.argmax()]
    return fit._replace(point=point)


def _precision(evaluator: Evaluator, point: Array, places: Array, steps: Array) -> Array:
    """Minus the Hessian among some coordinates, by forward differences."""
    matrix, lanes = np.empty((len(places), len(places))), evaluator.width
    (base,) = evaluator.log_density_and_gradient(point[None])[1]
    for start in range(0, len(places), lanes):
        interruption_point()
        own = slice(start, start + lanes)
        points = np.tile(point, (len(places[own]), 1))
        points[np.arange(len(points)), places[own]] += steps[own]
        matrix[own] = (base - evaluator.log_density_and_gradient(points)[1])[:, places] / steps[own, None]
    return np.nan_to_num((matrix + matrix.T) / 2, posinf=0.0, neginf=0.0)
