"""Warm-up: the step size, the metric and the length of trajectories, which all the chains share."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.compiler.evaluator import Evaluator
from ppl.graph.operation import Array
from ppl.inference.sampling.adaptive_hmc import metric as metrics
from ppl.inference.sampling.adaptive_hmc.kernel import Kernel, State, fewest_steps, jittered_steps
from ppl.inference.sampling.adaptive_hmc.metric import Metric

MOST_STEPS = 1024
_ACCEPTANCE = 0.8
_REFUSED, _PATIENCE = 0.01, 3  # a chance of acceptance, and how many such make a chain stuck
_LARGEST_STEP = 1.3  # leapfrog is unstable from 2 on, even for a standard Gaussian
_GOOD_ENOUGH = 0.75  # of the best efficiency; at 0.9 the scale of a long random walk mixed slowly
_PROBES, _PROBED_COORDINATES = 12, 32
_COST_OF_AN_AXIS = 1.5  # for each coordinate, in the units of a program's cost
_MOST_AXIS_ELEMENTS = 120_000  # beyond a megabyte they leave the cache, and each costs three times as much
_COST_OF_A_STEP, _STEPS_PER_TRANSITION = 20_000, 4  # Python's, beside the gradient's


class Tuning(NamedTuple):
    metric: Metric
    step_size: float
    duration: float  # of the longest trajectory

    @property
    def steps(self) -> int:
        return min(math.ceil(self.duration / self.step_size), MOST_STEPS)


class Window(NamedTuple):
    """A stretch of warm-up. Each array has the time first, and the chain last."""

    positions: Array
    log_densities: Array
    gradients: Array

    @property
    def state(self) -> State:
        return State(self.positions[-1], self.log_densities[-1], self.gradients[-1])

    def later(self, share: float) -> "Window":
        return Window(*(each[-math.ceil(share * len(each)) :] for each in self))


def as_rows(x: Array) -> Array:
    return x.transpose(0, 2, 1).reshape(-1, x.shape[1])


def step_cost(evaluator: Evaluator) -> float:
    return evaluator.program.cost + _COST_OF_A_STEP + 20 * evaluator.program.dimension


def warmed(
    evaluator: Evaluator,
    tuning: Tuning,
    state: State,
    length: int,
    most_steps: int,
    generator: np.random.Generator,
) -> tuple[Tuning, Window]:
    """Some transitions, over which the step size is tuned by stochastic approximation."""
    kernel, states, log_sizes = Kernel(evaluator, tuning.metric), [], []
    failures = np.zeros(len(state.log_density))  # of each chain, lately
    for number in range(length):
        # A chain that is stuck takes shorter steps until it has moved on.
        sizes = tuning.step_size * 0.6 ** np.clip(failures - _PATIENCE, 0, 20)
        steps = jittered_steps(min(tuning.steps, most_steps), generator)
        state, acceptance, divergent = kernel.transition(state, sizes, steps, generator)
        failures = np.where(acceptance < _REFUSED, failures + 1, np.maximum(failures - 2, 0))
        # A divergence counts for more than a rejection, as it leaves a region unexplored.
        error = float(acceptance.mean() - 3 * divergent.mean()) - _ACCEPTANCE
        change = math.exp(max(error, -0.6) * 2 / math.sqrt(1 + number / 2))
        tuning = tuning._replace(step_size=min(max(tuning.step_size * change, 1e-12), _LARGEST_STEP))
        states.append(state)
        log_sizes.append(math.log(tuning.step_size))
    step_size = math.exp(np.mean(log_sizes[length // 2 :]))
    return tuning._replace(step_size=step_size), Window(*map(np.array, zip(*states)))


def refitted(evaluator: Evaluator, tuning: Tuning, window: Window) -> Tuning:
    """A new metric, whose axes cost no more than a gradient, and a duration for its widest spread."""
    positions, dimension = as_rows(window.positions), evaluator.program.dimension
    affordable = min(step_cost(evaluator) / _COST_OF_AN_AXIS, _MOST_AXIS_ELEMENTS)
    most_axes = min(dimension, int(affordable / dimension), 256)
    metric = metrics.fitted(positions, as_rows(window.gradients), tuning.metric, most_axes)
    whitened = metric.whitening(1)((positions - positions.mean(axis=0)).T).T
    # Chance alone widens some direction, so half of the chains find it and the others measure it.
    widest = metrics.principal_axes(whitened[::2], 1)
    spread = max(float((whitened[1::2] @ widest).std()), float(whitened.std(axis=0).max()), 1.0)
    return Tuning(metric, tuning.step_size, 0.8 * math.pi * spread if spread < math.inf else math.pi)


def with_best_duration(
    evaluator: Evaluator, tuning: Tuning, window: Window, generator: np.random.Generator
) -> Tuning:
    """The duration that decorrelates the slowest coordinates, and their squares, at the least cost.

    It is read from the squared jumps along a few long trajectories (Pasarica and Gelman, 2010).
    """
    centre = window.positions.mean(axis=(0, 2))[:, None]
    features = _features(window.positions - centre)
    variances = features.var(axis=(0, 2)) + 1e-300
    speeds = (np.square(np.diff(features, axis=0)).mean(axis=(0, 2)) / variances).reshape(2, -1)
    slowest = np.argsort(speeds.min(axis=0))[:_PROBED_COORDINATES]
    variances = variances.reshape(2, -1)[:, slowest].ravel()
    kernel, state, steps = Kernel(evaluator, tuning.metric), window.state, min(2 * tuning.steps, MOST_STEPS)
    jumps, weight = np.zeros((steps, len(variances))), 1e-300
    for _ in range(_PROBES):
        path = [state.position[slowest]]
        state, acceptance, _ = kernel.transition(
            state, tuning.step_size, steps, generator, _recorder(path, slowest)
        )
        along = _features(np.array(path) - centre[slowest])
        jumps += np.nan_to_num(np.square(along[1:] - along[0]) * (acceptance > 0.01)) @ acceptance
        weight += acceptance.sum()
    totals = np.cumsum(np.vstack([0 * variances, jumps / (2 * variances * weight)]), axis=0)
    most = np.arange(1, steps + 1)
    least = np.array([fewest_steps(each) for each in most.tolist()])
    decorrelation = np.minimum(
        ((totals[most] - totals[least - 1]) / (most - least + 1)[:, None]).min(axis=1), 1
    )
    efficiency = decorrelation / (2 - decorrelation) / ((most + least) / 2 + _STEPS_PER_TRANSITION)
    # Jumps overrate short trajectories, which leave slower parts unmoved, so the longest good one is taken.
    best = most[efficiency >= _GOOD_ENOUGH * efficiency.max()].max(initial=1)
    return tuning._replace(duration=(best - 0.5) * tuning.step_size)


def _recorder(path: list[Array], coordinates: Array) -> Callable[[Array], None]:
    return lambda point: path.append(point[coordinates])


def _features(centred: Array) -> Array:
    return np.concatenate([centred, np.abs(centred)], axis=1)
