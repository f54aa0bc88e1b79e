"""Ascent to a maximum at a kink or a wall, where Newton's method stalls.

BFGS with a weak Wolfe line search does this well (Lewis and Overton, 2013), once walls are made steep slopes.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.density.target import VIOLATION, Target, Tempering

_RESTARTS = 6
_HALVINGS = 60
_TOUCHING = 1e-9  # a violation this small is round-off

Measure = Callable[[Array], tuple[float, Array]]


def round_off(height: float) -> float:
    return 1e-11 + 1e-13 * abs(height)


def ascend(target: Target, point: Array, go_on: Callable[[], bool]) -> Array | None:
    """The maximum near a point, or None if the search did not settle."""

    def measure(at: Array) -> tuple[float, Array]:
        parts, slope = target.parts_and_gradient(at[None], np.zeros((1, 0)), heat)
        return float(heat.log_density(parts)[0]), np.nan_to_num(slope[0], posinf=0.0, neginf=0.0)

    heat = Tempering()
    height, slope = measure(point)
    heat = Tempering(1.0, 10 * (1 + float(np.linalg.norm(slope))))
    generator = np.random.default_rng(0)
    for _ in range(_RESTARTS):
        # On the kink itself no step gains, so each search starts a little way off.
        nearby = point + 1e-3 * (np.abs(point) + 1e-3) * generator.standard_normal(len(point))
        found, reached = _bfgs(measure, nearby, go_on)
        if target.parts(found[None], np.zeros((1, 0)))[0, VIOLATION] > _TOUCHING:
            heat = heat._replace(penalty=100 * heat.penalty)
        elif abs(reached - height) < 100 * round_off(height):
            return found if reached > height else point
        elif reached > height:
            point, height = found, reached
    return None


def _bfgs(measure: Measure, point: Array, go_on: Callable[[], bool]) -> tuple[Array, float]:
    height, slope = measure(point)
    inverse = np.eye(len(point)) / (1 + np.linalg.norm(slope))
    for _ in range(200 + 100 * len(point)):
        direction = inverse @ slope
        found = _wolfe_step(measure, point, height, direction, slope @ direction)
        if found is None or not go_on():
            break
        step, change = found[0] - point, slope - found[2]
        point, height, slope = found
        bent, curvature = inverse @ change, step @ change
        cross = np.outer(step, bent)
        inverse += ((1 + change @ bent / curvature) * np.outer(step, step) - cross - cross.T) / curvature
    return point, height


def _wolfe_step(
    measure: Measure, point: Array, height: float, direction: Array, rate: float
) -> tuple[Array, float, Array] | None:
    """A step that gains enough and has passed a bend."""
    short, long, stride = 0.0, np.inf, 1.0
    for _ in range(_HALVINGS if rate > 0 else 0):
        reached, slope = measure(trial := point + stride * direction)
        if not reached > height + 1e-4 * stride * rate:
            long = stride
        elif slope @ direction > 0.5 * rate:
            short = stride
        else:
            return trial, reached, slope
        stride = (short + long) / 2 if long < np.inf else 2 * stride
    return None
