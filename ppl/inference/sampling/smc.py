"""One run of an SMC sampler (Del Moral, Doucet and Jasra, 2006) with adaptive tempering, and then chains."""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from ppl.distributions.numerics.special import logsumexp
from ppl.graph.operation import Array
from ppl.inference.density.target import LIKELIHOOD, POSTERIOR, START, VIOLATION, Tempering
from ppl.inference.estimators.weights import power_for, relative, resampled
from ppl.inference.sampling import hmc
from ppl.inference.sampling.population import Kernels, Population

_KEPT_SHARE = 0.5  # of the effective sample size, at each stage
_MOVES_PER_STAGE = 2
_PATIENCE = 30  # stages in which the least violation does not halve
_WARM_UP = 6  # moves at the posterior: half to fit the metric, and half to tune their step
_PILOT_SIZE, _PILOT_MOVES = 256, 4

ANNEALED = -_WARM_UP  # the count of moves when a run arrives at the posterior


@dataclass
class Run:
    generator: np.random.Generator
    size: int
    patience: int = _PATIENCE  # stages in which the least violation stands all but still
    population: Population | None = None
    log_evidence: float = 0.0
    stages: int = 0
    moves_due: int = 0  # moves still to be made at this stage
    least_violations: list[float] = field(default_factory=list)
    warm_up: list[tuple[Array, Array]] = field(default_factory=list)
    moves: int = ANNEALED
    snapshots: list[Array] = field(default_factory=list)  # [particle, (log density, position, outcomes)]

    @property
    def failed(self) -> bool:
        return self.log_evidence == -math.inf

    @property
    def tempering(self) -> Tempering:
        return self.population.tempering if self.population else START

    def has_reached(self, moves: int) -> bool:
        return self.failed or (self.tempering == POSTERIOR and not self.moves_due and self.moves >= moves)


def initial_population(kernels: Kernels, size: int, generator: np.random.Generator) -> Population:
    position, outcomes = kernels.reference.run(size, generator=generator)
    return Population(generator, position, outcomes, kernels.target.parts(position, outcomes))


def pilot_log_likelihoods(kernels: Kernels, generator: np.random.Generator) -> Array:
    """The log likelihoods that a few moves lead to, from a weighed and resampled reference."""
    run, population = Run(generator, _PILOT_SIZE), initial_population(kernels, 8 * _PILOT_SIZE, generator)
    reweight(run, population, POSTERIOR)
    if run.failed:
        return np.zeros(0)
    for _ in range(_PILOT_MOVES):
        population.move(kernels, fit=True, tune=True)
    return population.parts[:, LIKELIHOOD]


def advanced(kernels: Kernels, run: Run, moves: int, thinning: int, seconds: float) -> Run:
    """Go on for a moment towards this many moves at the posterior. Where it pauses changes nothing."""
    pause = time.monotonic() + seconds
    with np.errstate(all="ignore"):
        while not run.has_reached(moves):
            if run.population is None:
                run.population = initial_population(kernels, run.size, run.generator)
            elif run.moves_due:
                run.population.move(kernels, fit=True, tune=True)
                run.moves_due -= 1
            elif run.tempering != POSTERIOR:
                _stage(run, run.population)
            elif run.moves < 0:
                _warm_up(kernels, run, run.population)
            else:
                run.population.move(kernels)
                run.moves += 1
                if run.moves % thinning == 0:
                    run.snapshots.append(snapshot(run.population))
            if time.monotonic() >= pause:
                break
    return run


def snapshot(population: Population) -> Array:
    log_densities = POSTERIOR.log_density(population.parts)
    return np.column_stack([log_densities, population.position, population.outcomes])


def reweight(run: Run, population: Population, tempering: Tempering) -> None:
    """Weigh the particles from their tempering to another, and resample them."""
    before = population.tempering.log_density(population.parts)
    log_weights = np.where(before > -np.inf, tempering.log_density(population.parts) - before, -np.inf)
    run.log_evidence += float(logsumexp(log_weights, 0)) - math.log(len(log_weights))
    if not run.failed:
        population.keep(resampled(relative(log_weights), run.size, population.generator))
        population.tempering = tempering


def _stage(run: Run, population: Population) -> None:
    alive = population.parts[population.tempering.log_density(population.parts) > -np.inf]
    if population.tempering.penalty < math.inf:
        run.least_violations.append(alive[:, VIOLATION].min(initial=math.inf))
    least = run.least_violations
    slow = len(least) > _PATIENCE and least[-1] > least[-_PATIENCE] / 2
    stalled = len(least) > run.patience and least[-1] > 0.99 * least[-run.patience]
    if not len(alive) or slow or stalled:
        run.log_evidence = -math.inf
        return
    earlier = population.tempering
    reweight(run, population, _next_tempering(alive, earlier))
    if earlier.penalty == 0 and len(alive) == run.size and not alive[:, VIOLATION].any():
        return  # nothing has changed, so there is nothing to spread out
    run.stages += 1
    run.moves_due = _MOVES_PER_STAGE


def _next_tempering(parts: Array, tempering: Tempering) -> Tempering:
    """Hard evidence is closed in on first, and then the rest is let in."""
    size, violation = _KEPT_SHARE * len(parts), parts[:, VIOLATION]
    if tempering.penalty == math.inf:
        rise = power_for(parts[:, LIKELIHOOD], size, 1 - tempering.power)
        return tempering._replace(power=1.0 if rise == 1 - tempering.power else tempering.power + rise)
    if np.count_nonzero(violation == 0) >= size:
        return tempering._replace(penalty=math.inf)
    # Among equal violations no penalty costs any sample size, but a sudden one would freeze the particles.
    gaps = violation - violation.min()
    typical = np.median(gaps[gaps > 0]) if gaps.max() > 1e-9 * violation.max() else 4 * violation.max()
    return tempering._replace(penalty=tempering.penalty + power_for(-violation, size, 2 / float(typical)))


def _warm_up(kernels: Kernels, run: Run, population: Population) -> None:
    fitting = run.moves < -_WARM_UP // 2
    gradient = population.move(kernels, fit=fitting, tune=True)
    run.moves += 1
    if fitting and kernels.target.dimension:
        run.warm_up.append((population.position, gradient))
        if run.moves == -_WARM_UP // 2:
            population.archive, gradients = map(np.concatenate, zip(*run.warm_up))
            population.tuning = hmc.fitted(population.tuning, population.archive, gradients)
            run.warm_up = []
