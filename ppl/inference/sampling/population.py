"""A population of particles, and the moves that leave a tempered density as it is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.graph.tape import Tape
from ppl.inference.density.conditional import given_outcomes
from ppl.inference.density.space import Space
from ppl.inference.density.target import POSTERIOR, START, Target, Tempering
from ppl.inference.sampling import hmc, jumps, metropolis
from ppl.inference.sampling.hmc import Tuning
from ppl.inference.sampling.partitions import Partition
from ppl.inference.sampling.proposal import Proposal


class Kernels(NamedTuple):
    """All that a worker needs to know of the model."""

    target: Target
    reference: Tape
    sites: list[metropolis.Site]
    regeneration: Tape | None
    modes: Proposal | None
    partition: Partition | None
    settled: Tape  # from the outcomes to what stands for them in `conditional`
    conditional: Target

    @staticmethod
    def of(space: Space, modes: Proposal | None) -> Kernels:
        partition = Partition.of(space)
        labels = set(partition.labels.tolist() if partition else ())
        sites = [site for site in metropolis.sites(space) if site.indices.start not in labels]
        regeneration = metropolis.regeneration(space) if space.outcomes.size > 1 else None
        return Kernels(
            space.tempered, space.reference, sites, regeneration, modes, partition, *given_outcomes(space)
        )


@dataclass
class Population:
    """The moves take their scale from the archive of earlier particles, and the tuning fitted to it."""

    generator: np.random.Generator
    position: Array
    outcomes: Array
    parts: Array
    tempering: Tempering = START
    tuning: Tuning = field(default_factory=Tuning)
    archive: Array = field(init=False)
    spreads: Array = field(init=False)  # of the outcomes
    partners: list[jumps.Partner] = field(default_factory=list)

    def keep(self, rows: Array) -> None:
        self.position, self.outcomes, self.parts = self.position[rows], self.outcomes[rows], self.parts[rows]

    def move(self, kernels: Kernels, fit: bool = False, tune: bool = False) -> Array:
        """One of each kind of move. Gives the gradient at the positions that it ends on."""
        if fit:
            self.archive, self.spreads = self.position, self.outcomes.std(axis=0)
            self.partners = jumps.partners(kernels.sites, self.position, self.outcomes, self.partners)
        if self.outcomes.size:
            self._move_outcomes(kernels)
        for partner in self.partners:
            self._jump(kernels, *partner.flipped(self.position, self.outcomes))
        if (partition := kernels.partition) is not None:
            for item in range(len(partition.labels)):
                self._jump(kernels, *partition.moved(item, self.position, self.outcomes, self.generator), 0.0)
        if not kernels.target.dimension:
            return self.position
        target, (settled,) = kernels.conditional, kernels.settled.run(len(self.outcomes), [self.outcomes])
        for points, log_ratio in self._proposed_points(kernels):
            self._try(target.parts(points, settled), points, self.outcomes, log_ratio)
        self.parts, gradient = target.parts_and_gradient(self.position, settled, self.tempering)
        if fit:
            self.tuning = hmc.fitted(self.tuning, self.position, gradient)
        start = self.position, settled, self.parts, gradient
        trajectory = hmc.leapfrog(target, self.tempering, self.tuning, start, self.generator)
        if tune:
            self.tuning = hmc.retuned(self.tuning, trajectory)
        accepted = self._accept(trajectory.log_odds, trajectory.position, self.outcomes, trajectory.parts)
        return np.where(accepted, trajectory.gradient, gradient)

    def _move_outcomes(self, kernels: Kernels) -> None:
        outcomes, partnered = self.outcomes.copy(), {each.indicator for each in self.partners}
        for site in kernels.sites:
            site.move(self.position, outcomes, self.tempering, self.spreads, self.generator, partnered)
        self.outcomes, self.parts = outcomes, kernels.target.parts(self.position, outcomes)
        if (tape := kernels.regeneration) is not None:
            for changed in (1,) if kernels.partition else (1, 2, 3):
                marks = metropolis.random_marks(len(outcomes), self.spreads, changed, self.generator)
                inputs = self.position, self.outcomes, marks
                self._jump(kernels, self.position, *tape.run(len(marks), inputs, self.generator))

    def _proposed_points(self, kernels: Kernels) -> Iterator[tuple[Array, float | Array]]:
        """Each with its log Hastings ratio, from the position that the one before has left."""
        yield from ((points, 0.0) for points in self._differential_evolution())
        if kernels.modes is not None and self.tempering == POSTERIOR:
            points = kernels.modes.draw(len(self.position), self.generator)
            yield points, kernels.modes.log_density(self.position) - kernels.modes.log_density(points)

    def _differential_evolution(self) -> Iterator[Array]:
        """By part or all of the gap between two of the archive (ter Braak and Vrugt, 2008).

        All coordinates move, and then one. The whole gap crosses between modes, and no gradient is needed.
        """
        count, dimension = self.position.shape
        for moved in (1.0, np.arange(dimension) == self.generator.integers(dimension, size=(count, 1))):
            first, second = self.archive[self.generator.integers(len(self.archive), size=(2, count))]
            shares = np.minimum(np.exp(self.generator.uniform(-3, 3, (count, 1))), 1.0)
            yield self.position + moved * shares * (first - second)

    def _jump(self, kernels: Kernels, position: Array, outcomes: Array, log_ratio: float | Array) -> None:
        self._try(kernels.target.parts(position, outcomes), position, outcomes, log_ratio)

    def _try(self, parts: Array, position: Array, outcomes: Array, log_ratio: float | Array) -> None:
        log_odds = self.tempering.log_density(parts) - self.tempering.log_density(self.parts) + log_ratio
        self._accept(log_odds, position, outcomes, parts)

    def _accept(self, log_odds: Array, position: Array, outcomes: Array, parts: Array) -> Array:
        accepted = (-self.generator.standard_exponential(len(log_odds)) < log_odds)[:, None]
        self.position = np.where(accepted, position, self.position)
        self.outcomes = np.where(accepted, outcomes, self.outcomes)
        self.parts = np.where(accepted, parts, self.parts)
        return accepted
