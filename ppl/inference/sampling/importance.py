"""Importance sampling: likelihood weighting from the prior, and adaptive importance sampling."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.tape import Tape
from ppl.inference.density.space import Space, grand_total
from ppl.inference.density.target import Objective
from ppl.inference.estimators import pareto
from ppl.inference.estimators.weights import (
    GROUPS,
    effective_size,
    log_jackknife_means,
    power_for,
    relative,
    without_overflow,
)
from ppl.inference.jobs import Job
from ppl.inference.optimisation.modes import Mode
from ppl.inference.sampling.particles import Particles
from ppl.inference.sampling.proposal import Proposal, mixture

LEAST_ESS = 200  # below this the diagnostics, and a small error of the log evidence, cannot be had
_BATCH_ELEMENTS = 2e7
_LIGHT = 0.01  # draws below this share of a typical weight are thinned, to save memory
_CHEAP_ELEMENTS = 1000
_ADAPTATIONS = 8
_GOOD_EFFICIENCY = 0.55


class Batch(NamedTuple):
    """The log weights of all draws, and the arrays of those at `rows`, each standing for `copies` draws."""

    log_weights: Array
    rows: Array
    copies: Array
    arrays: list[Array]


class ImportanceSampler(NamedTuple):
    batch: Callable[[int, np.random.Generator], Batch]
    elements: int  # computed for one draw

    def draw(self, job: Job, count: float, stage: str = "sampling", share: float = 1.0) -> Batch:
        """About `count` draws, or as many as this share of the time allows."""
        tasks = math.ceil(count / np.clip(_BATCH_ELEMENTS / self.elements, GROUPS, 2**15))
        size = math.ceil(count / tasks)
        done = []
        for batch in job.results(self.batch, [(size, job.generator()) for _ in range(tasks)]):
            done.append(batch)
            job.report(stage, len(done) / tasks)
            if not job.has_time(share):
                break
        return pooled(done)


def _batch(log_weights: Array, chances: Array, arrays: list[Array], generator: np.random.Generator) -> Batch:
    """Keeps each draw with its chance."""
    rows = np.flatnonzero(generator.random(len(chances)) < chances)
    return Batch(log_weights, rows, 1 / np.minimum(chances[rows], 1), [each[rows] for each in arrays])


def _prior_batch(tape: Tape, count: int, generator: np.random.Generator) -> Batch:
    log_weights, *values = tape.run(count, generator=generator)
    weights = relative(log_weights := without_overflow(log_weights))
    light = _LIGHT * (weights @ weights) / max(weights.sum(), 1.0)
    return _batch(log_weights, weights / (light or 1.0), values, generator)


def _proposal_batch(
    objective: Objective, proposal: Proposal, count: int, generator: np.random.Generator
) -> Batch:
    with np.errstate(all="ignore"):
        points = proposal.draw(count, generator)
        log_weights = without_overflow(objective.log_density(points) - proposal.log_density(points))
    return _batch(log_weights, (log_weights > -np.inf).astype(float), [points], generator)


def from_prior(terms: Sequence[Node], draws: Sequence[Node]) -> ImportanceSampler:
    tape = Tape([grand_total(terms), *draws])
    return ImportanceSampler(partial(_prior_batch, tape), tape.elements)


def from_proposal(objective: Objective, proposal: Proposal) -> ImportanceSampler:
    return ImportanceSampler(partial(_proposal_batch, objective, proposal), objective.target.tape.elements)


def pooled(batches: Sequence[Batch]) -> Batch:
    starts = np.cumsum([0, *(len(batch.log_weights) for batch in batches)])
    return Batch(
        np.concatenate([batch.log_weights for batch in batches]),
        np.concatenate([batch.rows + start for batch, start in zip(batches, starts)]),
        np.concatenate([batch.copies for batch in batches]),
        [np.concatenate(arrays) for arrays in zip(*(batch.arrays for batch in batches))],
    )


def efficiency(batch: Batch) -> float:
    return effective_size(pareto.smoothed(relative(batch.log_weights))[0]) / len(batch.log_weights)


def laplace(space: Space, modes: Sequence[Mode]) -> Proposal:
    """Lone numbers, such as the scale of a hierarchy, are the ones with long tails."""
    heavy = space.coordinates(lambda latent: latent.columns.size <= 3 and not latent.transform.location_scale)
    heavy &= len(heavy) > 8 or bool(space.hierarchical)
    centres, factors = zip(*((mode.maximum.point, mode.factor) for mode in modes))
    masses = relative(np.array([mode.log_mass for mode in modes]))
    return mixture(masses, np.array(centres), np.array(factors), heavy)


def adapt(job: Job, objective: Objective, proposal: Proposal) -> tuple[Proposal, Batch, Array]:
    """The last good round of moment matching, the draws that it gave, and every round's outliers."""
    dimension = objective.target.dimension
    count = max(2000, 40 * dimension * len(proposal.shares))
    tried: list[tuple[Proposal, Batch]] = []
    scores: list[float] = []
    while True:
        batch = from_proposal(objective, proposal).draw(job, count, "adapting the proposal", 0.5)
        tried.append((proposal, batch))
        scores.append(efficiency(batch))
        settled = len(scores) > 2 and scores[-1] > 0.1 and scores[-1] < 1.2 * max(scores[:-1])
        # A curvature knows nothing of a skew, so it is left as it is only where draws are dear.
        refined = len(scores) > 1 or objective.target.tape.elements > _CHEAP_ELEMENTS
        if (scores[-1] > _GOOD_EFFICIENCY and refined) or settled or not scores[-1]:
            break
        if len(scores) == _ADAPTATIONS or not job.has_time(0.5):
            break
        # Flattened weights aim at a point part of the way, whose moments these draws can tell.
        log_weights = batch.log_weights[batch.rows]
        power = power_for(log_weights, min(count / 10, len(log_weights) / 2), 1.0)
        proposal = proposal.adapted(batch.arrays[0], relative(power * log_weights))
    chosen = max(number for number, score in enumerate(scores) if score >= 0.7 * max(scores))
    return *tried[chosen], np.concatenate([outliers(batch) for _, batch in tried])


def outliers(batch: Batch) -> Array:
    """The heaviest point, if it holds so much of the weight that it may belong to another mode."""
    weights = relative(batch.log_weights)[batch.rows]
    return batch.arrays[0][np.flatnonzero(weights == 1)[: int(weights.sum() < 20)]]


def extended(job: Job, sampler: ImportanceSampler, batch: Batch, least_efficiency: float) -> Batch:
    """Draw on until the effective sample size is reached, or shows that it will not be."""
    wanted = max(job.options.ess, LEAST_ESS)
    while job.has_time() and (share := efficiency(batch)) >= least_efficiency:
        count = len(batch.log_weights)
        size = share * count
        if size >= wanted:
            break
        more = min(1.03 * (wanted - size) / share + GROUPS, max(10 * count, 10**5))
        with job.overtime.enforced():
            batch = pooled([batch, sampler.draw(job, more)])
    return batch


def weighed(batch: Batch) -> Particles:
    """With the batch's own arrays as its values, and no draws named."""
    raw = relative(batch.log_weights)
    weights, khat = pareto.smoothed(raw)
    groups = np.arange(len(raw)) % GROUPS
    log_evidence = batch.log_weights.max() + log_jackknife_means(raw, groups)
    problems = []
    if khat > (limit := pareto.khat_limit(len(raw))):
        problems.append(
            f"a few draws carry too much of the weight (Pareto k-hat {khat:.2f}, above {limit:.2f});"
            " try a longer --max-time, or tighter priors"
        )
    kept, size = weights[batch.rows] * batch.copies, effective_size(weights)
    rows = np.flatnonzero(kept)
    kept, arrays, groups = kept[rows], [each[rows] for each in batch.arrays], groups[batch.rows[rows]]
    return Particles([], arrays, kept / kept.sum(), groups, log_evidence, size, khat, problems, [])
