"""Limited-memory BFGS from many starts at once. In many dimensions it saves most of Newton's rounds."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.density.target import Surface

_MEMORY = 12
_WORTH_IT = 2e4  # the elements that one start's Hessian must cost


def approach(surface: Surface, starts: Array, go_on: Callable[[], bool]) -> Array:
    """Higher points. It promises no convergence, which it cannot judge when the scales differ."""
    count, dimension = starts.shape
    if not count or dimension < 8 or dimension * surface.target.tape.elements < _WORTH_IT:
        return starts
    points, (heights, slopes) = starts.copy(), surface.height_and_slope(starts)
    steps, changes = np.zeros((2, count, _MEMORY, dimension))
    strides, idle = 1 / (1 + np.abs(slopes).max(axis=1)), np.zeros(count, int)
    for _ in range(min(4 * dimension, 400)):
        active = np.flatnonzero(idle < 10)
        if not len(active) or not go_on():
            break
        moves = strides[active, None] * _direction(slopes[active], steps[active], changes[active])
        reached, new_slopes = surface.height_and_slope(points[active] + moves)
        gains = reached - heights[active]
        idle[active] = np.where(gains > 1e-3, 0, idle[active] + 1)
        rose = (gains > 0) & np.isfinite(new_slopes).all(axis=1)
        change = slopes[active] - new_slopes
        bent = rose & ((moves * change).sum(axis=1) > 0)
        for history, latest in ((steps, moves), (changes, change)):
            history[active[bent]] = np.concatenate([latest[bent, None], history[active[bent], :-1]], axis=1)
        strides[active] = np.where(bent, 1.0, strides[active] * np.where(rose, 4.0, 0.2))
        risen = active[rose]
        points[risen], heights[risen], slopes[risen] = (
            points[risen] + moves[rose],
            reached[rose],
            new_slopes[rose],
        )
    return points


def _direction(slopes: Array, steps: Array, changes: Array) -> Array:
    """The two-loop recursion. The histories are [start, age, coordinate], with zeros where they are short."""
    products = np.vecdot(steps, changes)
    inverses = np.where(products > 0, 1 / products, 0.0)
    direction, shares = slopes.copy(), np.zeros(products.shape)
    for age in range(_MEMORY):
        shares[:, age] = inverses[:, age] * np.vecdot(steps[:, age], direction)
        direction -= shares[:, age, None] * changes[:, age]
    direction *= np.where(products[:, 0] > 0, products[:, 0] / np.vecdot(changes[:, 0], changes[:, 0]), 1.0)[
        :, None
    ]
    for age in reversed(range(_MEMORY)):
        excess = shares[:, age] - inverses[:, age] * np.vecdot(changes[:, age], direction)
        direction += excess[:, None] * steps[:, age]
    return direction
