"""L-BFGS (Liu and Nocedal, 1989) from many starts at once. In many dimensions it saves Newton's rounds."""

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.density.target import Objective
from ppl.inference.jobs import Deadline

_MEMORY = 12
_WORTH_IT = 2e4  # the elements that one start's Hessian must cost


def lbfgs_ascent(objective: Objective, starts: Array, deadline: Deadline) -> Array:
    """Higher points. It promises no convergence, which it cannot judge when the scales differ."""
    count, dimension = starts.shape
    if not count or dimension < 8 or dimension * objective.target.tape.elements < _WORTH_IT:
        return starts
    points, (log_densities, gradients) = starts.copy(), objective.log_density_and_gradient(starts)
    steps, changes = np.zeros((2, count, _MEMORY, dimension))
    step_sizes, idle = 1 / (1 + np.abs(gradients).max(axis=1)), np.zeros(count, int)
    for _ in range(min(4 * dimension, 400)):
        active = np.flatnonzero(idle < 10)
        if not len(active) or not deadline.allows():
            break
        moves = step_sizes[active, None] * _direction(gradients[active], steps[active], changes[active])
        reached, new_gradients = objective.log_density_and_gradient(points[active] + moves)
        gains = reached - log_densities[active]
        idle[active] = np.where(gains > 1e-3, 0, idle[active] + 1)
        rose = (gains > 0) & np.isfinite(new_gradients).all(axis=1)
        change = gradients[active] - new_gradients
        bent = rose & ((moves * change).sum(axis=1) > 0)
        for history, latest in ((steps, moves), (changes, change)):
            history[active[bent]] = np.concatenate([latest[bent, None], history[active[bent], :-1]], axis=1)
        step_sizes[active] = np.where(bent, 1.0, step_sizes[active] * np.where(rose, 4.0, 0.2))
        risen = active[rose]
        points[risen] += moves[rose]
        log_densities[risen], gradients[risen] = reached[rose], new_gradients[rose]
    return points


def _direction(gradients: Array, steps: Array, changes: Array) -> Array:
    """The two-loop recursion. The histories are [start, age, coordinate], with zeros where they are short."""
    products = np.vecdot(steps, changes)
    inverses = np.where(products > 0, 1 / products, 0.0)
    direction, shares = gradients.copy(), np.zeros(products.shape)
    for age in range(_MEMORY):
        shares[:, age] = inverses[:, age] * np.vecdot(steps[:, age], direction)
        direction -= shares[:, age, None] * changes[:, age]
    scales = np.where(products[:, 0] > 0, products[:, 0] / np.vecdot(changes[:, 0], changes[:, 0]), 1.0)
    direction *= scales[:, None]
    for age in reversed(range(_MEMORY)):
        excess = shares[:, age] - inverses[:, age] * np.vecdot(changes[:, age], direction)
        direction += excess[:, None] * steps[:, age]
    return direction
