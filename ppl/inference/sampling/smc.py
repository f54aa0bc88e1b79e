"""One independent run: annealing from the reference to the posterior, and then chains."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.density.target import GAIN, POSTERIOR, VIOLATION, Tempering
from ppl.inference.estimators.weights import log_mean, power_for, relative, resampled
from ppl.inference.sampling import hmc
from ppl.inference.sampling.population import Kernels, Population

_KEPT_SHARE = 0.5  # of the effective sample size, at each stage
_MOVES_PER_STAGE = 2
_PATIENCE = 30  # stages in which the least violation does not halve
_WARM_UP = 6  # moves at the posterior: half to fit the dynamics, and half to tune their step
_SCOUTS, _SCOUTING_MOVES = 256, 4

ANNEALED = -_WARM_UP  # the count of moves when a run arrives at the posterior


@dataclass
class Run:
    generator: np.random.Generator
    size: int
    population: Population | None = None
    log_evidence: float = 0.0
    stages: int = 0
    owed: int = 0  # moves still to be made at this stage
    least_violations: list[float] = field(default_factory=list)
    warm_up: list[tuple[Array, Array]] = field(default_factory=list)
    moves: int = ANNEALED
    snapshots: list[Array] = field(default_factory=list)  # [particle, (log density, position, outcomes)]

    @property
    def failed(self) -> bool:
        return self.log_evidence == -math.inf

    @property
    def heat(self) -> Tempering:
        return self.population.heat if self.population else Tempering(0.0, 0.0)

    def has_reached(self, moves: int) -> bool:
        return self.failed or (self.heat == POSTERIOR and not self.owed and self.moves >= moves)


def _started(kit: Kernels, size: int, generator: np.random.Generator) -> Population:
    position, outcomes = kit.reference.run(size, generator=generator)
    return Population(generator, position, outcomes, kit.target.parts(position, outcomes))


def scouted_gains(kit: Kernels, generator: np.random.Generator) -> Array:
    """The gains that a few moves lead to, from a weighed and resampled reference."""
    run, population = Run(generator, _SCOUTS), _started(kit, 8 * _SCOUTS, generator)
    reheat(run, population, POSTERIOR)
    if run.failed:
        return np.zeros(0)
    for _ in range(_SCOUTING_MOVES):
        population.move(kit, fit=True, tune=True)
    return population.parts[:, GAIN]


def advanced(kit: Kernels, run: Run, moves: int, thinning: int, seconds: float) -> Run:
    """Go on for a moment towards this many moves at the posterior. Where it pauses changes nothing."""
    pause = time.monotonic() + seconds
    with np.errstate(all="ignore"):
        while not run.has_reached(moves):
            if run.population is None:
                run.population = _started(kit, run.size, run.generator)
            elif run.owed:
                run.population.move(kit, fit=True, tune=True)
                run.owed -= 1
            elif run.heat != POSTERIOR:
                _stage(run, run.population)
            elif run.moves < 0:
                _warm_up(kit, run, run.population)
            else:
                run.population.move(kit)
                run.moves += 1
                if run.moves % thinning == 0:
                    run.snapshots.append(snapshot(run.population))
            if time.monotonic() >= pause:
                break
    return run


def snapshot(population: Population) -> Array:
    return np.column_stack(
        [POSTERIOR.log_density(population.parts), population.position, population.outcomes]
    )


def reheat(run: Run, population: Population, heat: Tempering) -> None:
    """Weigh the particles from their heat to another, and resample them."""
    before = population.heat.log_density(population.parts)
    log_weights = np.where(before > -np.inf, heat.log_density(population.parts) - before, -np.inf)
    run.log_evidence += log_mean(log_weights)
    if not run.failed:
        population.keep(resampled(relative(log_weights), run.size, population.generator))
        population.heat = heat


def _stage(run: Run, population: Population) -> None:
    alive = population.parts[population.heat.log_density(population.parts) > -np.inf]
    if population.heat.penalty < math.inf:
        run.least_violations.append(alive[:, VIOLATION].min(initial=math.inf))
    least = run.least_violations
    if not len(alive) or (len(least) > _PATIENCE and least[-1] > least[-_PATIENCE] / 2):
        run.log_evidence = -math.inf
        return
    earlier = population.heat
    reheat(run, population, _next_heat(alive, earlier))
    if earlier.penalty == 0 and len(alive) == run.size and not alive[:, VIOLATION].any():
        return  # nothing has changed, so there is nothing to spread out
    run.stages += 1
    run.owed = _MOVES_PER_STAGE


def _next_heat(parts: Array, heat: Tempering) -> Tempering:
    """Hard evidence is closed in on first, and then the rest is let in."""
    size, violation = _KEPT_SHARE * len(parts), parts[:, VIOLATION]
    if heat.penalty == math.inf:
        rise = power_for(parts[:, GAIN], size, 1 - heat.power)
        return heat._replace(power=1.0 if rise == 1 - heat.power else heat.power + rise)
    if np.count_nonzero(violation == 0) >= size:
        return heat._replace(penalty=math.inf)
    # Among equal violations no penalty costs any sample size, but a sudden one would freeze the particles.
    gaps = violation - violation.min()
    typical = np.median(gaps[gaps > 0]) if gaps.max() > 1e-9 * violation.max() else 4 * violation.max()
    return heat._replace(penalty=heat.penalty + power_for(-violation, size, 2 / float(typical)))


def _warm_up(kit: Kernels, run: Run, population: Population) -> None:
    fitting = run.moves < -_WARM_UP // 2
    gradient = population.move(kit, fit=fitting, tune=True)
    run.moves += 1
    if fitting and kit.target.dimension:
        run.warm_up.append((population.position, gradient))
        if run.moves == -_WARM_UP // 2:
            population.guides, gradients = map(np.concatenate, zip(*run.warm_up))
            population.dynamics = hmc.fitted(population.dynamics, population.guides, gradients)
            run.warm_up = []
