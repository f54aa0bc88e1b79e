"""Hamiltonian Monte Carlo (Neal, 2011) for a whole population, and its tuning from that population.

It moves SMC's particles on a tape, under tempering and hard evidence. `adaptive_hmc` runs compiled chains.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.density.target import Target, Tempering
from ppl.inference.sampling.covariances import fitted_covariance, matrix_power, trimmed

_ACCEPTANCE = 0.8
_MOST_STEPS = 32
_DENSE_UP_TO = 300  # dimensions


class Tuning(NamedTuple):
    """Coordinates are `scales * (mixing @ whitened)`. A trajectory lasts about `span * reach`."""

    scales: float | Array = 1.0
    mixing: Array | None = None
    step: float = 0.5
    span: float = math.pi / 2
    reach: float = 1.0  # below 1 where hard evidence cuts long trajectories off

    def velocity(self, momentum: Array) -> Array:
        return (momentum if self.mixing is None else momentum @ self.mixing) * self.scales

    def force(self, gradient: Array) -> Array:
        scaled = np.where(np.isfinite(gradient), gradient, 0.0) * self.scales
        return scaled if self.mixing is None else scaled @ self.mixing


class Trajectory(NamedTuple):
    """Where trajectories ended, and the log odds of accepting each with and without the hard evidence."""

    position: Array
    parts: Array
    gradient: Array
    log_odds: Array
    unblocked_log_odds: Array


def _trimmed(x: Array) -> Array:
    x = x - np.median(x, axis=0)
    return trimmed(x, np.quantile(np.abs(x), 0.9, axis=0))


def fitted(tuning: Tuning, position: Array, gradient: Array) -> Tuning:
    usable = np.isfinite(gradient).all(axis=1)
    count, dimension = int(usable.sum()), position.shape[1]
    if count < 8:
        return tuning
    points, gradients = _trimmed(position[usable]), _trimmed(gradient[usable])
    scales = np.sqrt(points.std(axis=0) / gradients.std(axis=0))
    scales = np.where((scales > 0) & (scales < np.inf), scales, tuning.scales)
    points, gradients, mixing = points / scales, gradients * scales, None
    if dimension <= min(_DENSE_UP_TO, count / 2) and np.abs([points, gradients]).max() < 1e50:
        covariance = fitted_covariance(points, gradients)
        mixing, points = matrix_power(covariance, 0.5), points @ matrix_power(covariance, -0.5)
    span = math.pi / 2 * max(float(points.std(axis=0).max()), 0.5)
    return tuning._replace(scales=scales, mixing=mixing, span=span)


def leapfrog(
    target: Target,
    tempering: Tempering,
    tuning: Tuning,
    start: tuple[Array, Array, Array, Array],
    generator: np.random.Generator,
) -> Trajectory:
    """Leapfrog steps from (position, outcomes, parts, gradient). Each particle has its own step size."""
    position, outcomes, first_parts, gradient = start
    duration = tuning.span * tuning.reach * generator.uniform(0.7, 1.3)
    count = int(np.clip(math.ceil(duration / tuning.step), 1, min(_MOST_STEPS, 4 + 2 * target.dimension)))
    step = min(tuning.step, duration / count) * generator.triangular(0.2, 1.2, 1.3, (len(position), 1))
    momentum = generator.standard_normal(position.shape)
    kinetic = np.square(momentum).sum(axis=1) / 2
    force = tuning.force(gradient)
    for _ in range(count):
        momentum += step / 2 * force
        position = position + step * tuning.velocity(momentum)
        parts, gradient = target.parts_and_gradient(position, outcomes, tempering)
        force = tuning.force(gradient)
        momentum += step / 2 * force
    kinetic -= np.square(momentum).sum(axis=1) / 2
    unblocked = tempering._replace(penalty=0.0) if tempering.penalty == math.inf else tempering
    odds = (at.log_density(parts) - at.log_density(first_parts) + kinetic for at in (tempering, unblocked))
    return Trajectory(position, parts, gradient, *odds)


def retuned(tuning: Tuning, trajectory: Trajectory) -> Tuning:
    accepted, unblocked = (
        float(np.nan_to_num(np.exp(np.minimum(odds, 0))).mean())
        for odds in (trajectory.log_odds, trajectory.unblocked_log_odds)
    )
    step = min(tuning.step * math.exp(2 * (unblocked - _ACCEPTANCE)), 1.5)
    passed = accepted / unblocked if unblocked > 0.1 else 1.0
    return tuning._replace(step=step, reach=min(tuning.reach * math.exp(passed - 0.5), 1.0))
