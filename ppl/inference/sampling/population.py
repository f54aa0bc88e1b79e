"""A population of particles, and the moves that leave a tempered density as it is."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.graph.tape import Tape
from ppl.inference.density.space import Space
from ppl.inference.density.target import POSTERIOR, Target, Tempering
from ppl.inference.sampling import hmc, metropolis
from ppl.inference.sampling.hmc import Dynamics
from ppl.inference.sampling.proposal import Proposal


class Kernels(NamedTuple):
    """All that a worker needs to know of the model."""

    target: Target
    reference: Tape
    sites: list[metropolis.Site]
    cascade: metropolis.Cascade | None
    modes: Proposal | None

    @staticmethod
    def of(space: Space, modes: Proposal | None) -> Kernels:
        cascade = metropolis.cascade(space) if space.outcomes.size > 1 else None
        return Kernels(space.path, space.reference, metropolis.sites(space), cascade, modes)


@dataclass
class Population:
    """The moves take their scale from the guides: earlier particles, and the dynamics fitted to them."""

    generator: np.random.Generator
    position: Array
    outcomes: Array
    parts: Array
    heat: Tempering = field(default_factory=lambda: Tempering(0.0, 0.0))
    dynamics: Dynamics = field(default_factory=Dynamics)
    guides: Array = None
    spreads: Array = None

    def keep(self, rows: Array) -> None:
        self.position, self.outcomes, self.parts = self.position[rows], self.outcomes[rows], self.parts[rows]

    def move(self, kit: Kernels, fit: bool = False, tune: bool = False) -> Array:
        """One of each kind of move. Gives the gradient at the positions that it ends on."""
        if fit:
            self.guides, self.spreads = self.position, self.outcomes.std(axis=0)
        if kit.sites:
            self._move_outcomes(kit)
        if not kit.target.dimension:
            return self.position
        self._leap(kit)
        if kit.modes is not None and self.heat == POSTERIOR:
            points = kit.modes.draw(len(self.position), self.generator)
            self._try(
                kit,
                points,
                self.outcomes,
                kit.modes.log_density(self.position) - kit.modes.log_density(points),
            )
        self.parts, gradient = kit.target.parts_and_gradient(self.position, self.outcomes, self.heat)
        if fit:
            self.dynamics = hmc.fitted(self.dynamics, self.position, gradient)
        start = self.position, self.outcomes, self.parts, gradient
        trip = hmc.trip(kit.target, self.heat, self.dynamics, start, self.generator)
        if tune:
            self.dynamics = hmc.retuned(self.dynamics, trip)
        accepted = self._accept(trip.log_odds, trip.position, self.outcomes, trip.parts)
        return np.where(accepted, trip.gradient, gradient)

    def _move_outcomes(self, kit: Kernels) -> None:
        self.outcomes = self.outcomes.copy()
        for site in kit.sites:
            site.move(self.position, self.outcomes, self.heat, self.spreads, self.generator)
        self.parts = kit.target.parts(self.position, self.outcomes)
        if kit.cascade is not None:
            for changed in (1, 2, 3):
                proposal = kit.cascade.proposal(
                    self.position, self.outcomes, self.spreads, changed, self.generator
                )
                self._try(kit, self.position, *proposal)

    def _leap(self, kit: Kernels) -> None:
        """By the gap between two guides, or a part of it: in all coordinates, and then in one.

        The whole gap crosses between modes, and neither needs the density to be smooth.
        """
        count, dimension = self.position.shape
        for moved in (1.0, np.arange(dimension) == self.generator.integers(dimension, size=(count, 1))):
            first, second = self.guides[self.generator.integers(len(self.guides), size=(2, count))]
            shares = np.minimum(np.exp(self.generator.uniform(-3, 3, (count, 1))), 1.0)
            self._try(kit, self.position + moved * shares * (first - second), self.outcomes, 0.0)

    def _try(self, kit: Kernels, position: Array, outcomes: Array, log_ratio: Array) -> None:
        parts = kit.target.parts(position, outcomes)
        self._accept(
            self.heat.log_density(parts) - self.heat.log_density(self.parts) + log_ratio,
            position,
            outcomes,
            parts,
        )

    def _accept(self, log_odds: Array, position: Array, outcomes: Array, parts: Array) -> Array:
        accepted = (-self.generator.standard_exponential(len(log_odds)) < log_odds)[:, None]
        self.position = np.where(accepted, position, self.position)
        self.outcomes = np.where(accepted, outcomes, self.outcomes)
        self.parts = np.where(accepted, parts, self.parts)
        return accepted
