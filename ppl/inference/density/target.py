"""A compiled density, and the tempered densities that lead up to it."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.graph.tape import Tape
from ppl.inference.estimators.weights import without_overflow
from ppl.inference.jobs import interruption_point

REFERENCE, LIKELIHOOD, VIOLATION = range(3)  # the parts of a log density
_ELEMENTS_AT_A_STRETCH = 2 * 10**6  # some milliseconds of work, between looks at the clock


class Tempering(NamedTuple):
    """How much of the likelihood counts, and what a unit of violated hard evidence costs."""

    power: float = 1.0
    penalty: float = math.inf

    def log_density(self, parts: Array) -> Array:
        violation = parts[..., VIOLATION]
        cost = np.where(violation == 0, 0.0, self.penalty * violation)
        return without_overflow(parts[..., REFERENCE] + self.power * parts[..., LIKELIHOOD] - cost)


START, POSTERIOR = Tempering(0.0, 0.0), Tempering()


class Target(NamedTuple):
    """The log density is reference + likelihood where the violation is 0. Particles are rows."""

    tape: Tape
    dimension: int
    compiled: Callable[[Array], tuple[Array, Array]] | None = None  # the posterior's log density and gradient

    def _batches(self, position: Array, outcomes: Array) -> Iterator[list[Array]]:
        rows, chunk = _ELEMENTS_AT_A_STRETCH // self.tape.elements, self.tape.chunk
        size = rows - rows % chunk or min(chunk, 256)
        for start in range(0, max(len(position), 1), size):
            interruption_point()
            yield [position[start : start + size], outcomes[start : start + size]]

    def parts(self, position: Array, outcomes: Array) -> Array:
        return np.hstack([self.tape.run(len(rows[0]), rows) for rows in self._batches(position, outcomes)]).T

    def parts_and_gradient(self, position: Array, outcomes: Array, at: Tempering) -> tuple[Array, Array]:
        cotangents = 1.0, at.power, -at.penalty if at.penalty < math.inf else 0.0
        found = [self.tape.differentiate(rows, cotangents) for rows in self._batches(position, outcomes)]
        return np.hstack([parts for parts, _ in found]).T, np.vstack([gradient for _, gradient in found])

    def log_density_and_gradient(self, position: Array, outcomes: Array) -> tuple[Array, Array]:
        """Of the posterior."""
        if self.compiled is None:
            parts, gradients = self.parts_and_gradient(position, outcomes, POSTERIOR)
            return POSTERIOR.log_density(parts), gradients
        found = [self.compiled(rows) for rows, _ in self._batches(position, outcomes)]
        return np.concatenate([each for each, _ in found]), np.vstack([gradient for _, gradient in found])


class Objective(NamedTuple):
    """A target with its discrete outcomes, and perhaps one coordinate, held fixed."""

    target: Target
    outcomes: Array = np.zeros(0)
    held: tuple[int, float] | None = None  # the place and value of a coordinate that points leave out

    def rows(self, points: Array) -> tuple[Array, Array]:
        """Points lie along the last axis."""
        points = np.insert(points, *self.held, axis=-1) if self.held else points
        rows = points.reshape(math.prod(points.shape[:-1]), self.target.dimension)
        return rows, np.broadcast_to(self.outcomes, (len(rows), len(self.outcomes)))

    def log_density(self, points: Array) -> Array:
        if self.target.compiled is not None:
            return self.log_density_and_gradient(points)[0].reshape(points.shape[:-1])
        return POSTERIOR.log_density(self.target.parts(*self.rows(points))).reshape(points.shape[:-1])

    def log_density_and_gradient(self, points: Array) -> tuple[Array, Array]:
        log_densities, gradients = self.target.log_density_and_gradient(*self.rows(points))
        return log_densities, np.delete(gradients, self.held[0], 1) if self.held else gradients

    def gradient(self, points: Array) -> Array:
        return self.log_density_and_gradient(points)[1].reshape(points.shape)
