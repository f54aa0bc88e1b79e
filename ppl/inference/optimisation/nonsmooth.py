"""Ascent to a maximum at a kink or a wall, where Newton's method stalls.

BFGS with a weak Wolfe line search does this well (Lewis and Overton, 2013), once walls are made penalties.
"""

from collections.abc import Callable

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.density.target import VIOLATION, Target, Tempering
from ppl.inference.jobs import Deadline

_RESTARTS = 6
_HALVINGS = 60
_TOUCHING = 1e-9  # a violation this small is round-off

ValueAndGradient = Callable[[Array], tuple[float, Array]]


def round_off(log_density: float) -> float:
    return 1e-11 + 1e-13 * abs(log_density)


def bfgs_ascent(target: Target, point: Array, deadline: Deadline) -> Array | None:
    """The maximum near a point, or None if the search did not settle."""

    def evaluate(at: Array) -> tuple[float, Array]:
        parts, gradient = target.parts_and_gradient(at[None], np.zeros((1, 0)), tempering)
        return float(tempering.log_density(parts)[0]), np.nan_to_num(gradient[0], posinf=0.0, neginf=0.0)

    tempering = Tempering()
    log_density, gradient = evaluate(point)
    tempering = Tempering(1.0, 10 * (1 + float(np.linalg.norm(gradient))))
    generator = np.random.default_rng(0)
    for _ in range(_RESTARTS):
        # On the kink itself no step gains, so each search starts a little way off.
        nearby = point + 1e-3 * (np.abs(point) + 1e-3) * generator.standard_normal(len(point))
        found, reached = _bfgs(evaluate, nearby, deadline)
        if target.parts(found[None], np.zeros((1, 0)))[0, VIOLATION] > _TOUCHING:
            tempering = tempering._replace(penalty=100 * tempering.penalty)
        elif abs(reached - log_density) < 100 * round_off(log_density):
            return found if reached > log_density else point
        elif reached > log_density:
            point, log_density = found, reached
    return None


def _bfgs(evaluate: ValueAndGradient, point: Array, deadline: Deadline) -> tuple[Array, float]:
    log_density, gradient = evaluate(point)
    inverse = np.eye(len(point)) / (1 + np.linalg.norm(gradient))
    for _ in range(200 + 100 * len(point)):
        direction = inverse @ gradient
        found = _wolfe_step(evaluate, point, log_density, direction, gradient @ direction)
        if found is None or not deadline.allows():
            break
        step, change = found[0] - point, gradient - found[2]
        point, log_density, gradient = found
        bent, curvature = inverse @ change, step @ change
        cross = np.outer(step, bent)
        inverse += ((1 + change @ bent / curvature) * np.outer(step, step) - cross - cross.T) / curvature
    return point, log_density


def _wolfe_step(
    evaluate: ValueAndGradient, point: Array, log_density: float, direction: Array, rate: float
) -> tuple[Array, float, Array] | None:
    """A step that gains enough and has passed a bend."""
    short, long, step_size = 0.0, np.inf, 1.0
    for _ in range(_HALVINGS if rate > 0 else 0):
        reached, gradient = evaluate(trial := point + step_size * direction)
        if not reached > log_density + 1e-4 * step_size * rate:
            long = step_size
        elif gradient @ direction > 0.5 * rate:
            short = step_size
        else:
            return trial, reached, gradient
        step_size = (short + long) / 2 if long < np.inf else 2 * step_size
    return None
