"""A compiled density, and the tempered densities that lead up to it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.graph.tape import Tape
from ppl.inference.estimators.weights import without_overflow

BASE, GAIN, VIOLATION = range(3)


class Tempering(NamedTuple):
    """How much of the gain counts, and what a unit of violated hard evidence costs."""

    power: float = 1.0
    penalty: float = math.inf

    def log_density(self, parts: Array) -> Array:
        violation = parts[..., VIOLATION]
        cost = np.where(violation == 0, 0.0, self.penalty * violation)
        return without_overflow(parts[..., BASE] + self.power * parts[..., GAIN] - cost)


POSTERIOR = Tempering()


class Target(NamedTuple):
    """The log density is base + gain where the violation is 0. Particles are rows."""

    tape: Tape
    dimension: int

    def parts(self, position: Array, outcomes: Array) -> Array:
        return np.stack(self.tape.run(len(position), [position, outcomes]), axis=-1)

    def parts_and_gradient(self, position: Array, outcomes: Array, heat: Tempering) -> tuple[Array, Array]:
        cotangents = 1.0, heat.power, -heat.penalty if heat.penalty < math.inf else 0.0
        parts, gradient = self.tape.differentiate([position, outcomes], cotangents)
        return np.stack(parts, axis=-1), gradient


class Surface(NamedTuple):
    """A target with its discrete outcomes held fixed. Points lie along the last axis."""

    target: Target
    outcomes: Array = np.zeros(0)

    def rows(self, points: Array) -> tuple[Array, Array]:
        rows = points.reshape(math.prod(points.shape[:-1]), self.target.dimension)
        return rows, np.broadcast_to(self.outcomes, (len(rows), len(self.outcomes)))

    def height(self, points: Array) -> Array:
        return POSTERIOR.log_density(self.target.parts(*self.rows(points))).reshape(points.shape[:-1])

    def height_and_slope(self, points: Array) -> tuple[Array, Array]:
        parts, slopes = self.target.parts_and_gradient(*self.rows(points), POSTERIOR)
        return POSTERIOR.log_density(parts), slopes

    def slope(self, points: Array) -> Array:
        return self.target.parts_and_gradient(*self.rows(points), POSTERIOR)[1].reshape(points.shape)
