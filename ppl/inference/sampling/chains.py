"""The last rung: independent annealing runs, whose particles go on as chains until they agree."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.sampling import annealing, bridge
from ppl.inference.sampling.annealing import Run
from ppl.inference.sampling.particles import GROUPS, NoWeightError, Particles
from ppl.inference.sampling.population import Kit
from ppl.inference.sampling.proposal import Proposal
from ppl.inference.sampling.runs import Job
from ppl.inference.sampling.space import Space
from ppl.inference.sampling.target import POSTERIOR
from ppl.inference.sampling.weights import jackknife_error, means_without_each_group, relative

_RUNS = 4
_FIRST_MOVES = 12
_MIXED = 4.0  # effective draws from each chain, by which it has forgotten its start
_STUCK, _STUCK_MOVES = 1.5, 100
_SURPRISE = 5.0  # standard errors
_BRIDGE_DRAWS = 8192
_ADVICE = "try a longer --max-time, tighter priors, or a constraint that rules out mirror-image modes"


class Agreement(NamedTuple):
    size: float  # the least effective sample size of any coordinate's place or spread
    runs_agree: bool
    steady: bool  # the early and the late draws agree


def annealed(job: Job, space: Space, modes: Proposal | None) -> Particles:
    kit = Kit.of(space, modes)
    size = 2 ** int(np.clip(math.log2(kit.target.tape.chunk / 2), 7, 9))
    runs = _advance(job, kit, [Run(job.generator(), size) for _ in range(_RUNS)], 0)
    if all(run.failed for run in runs):
        raise NoWeightError("no draw satisfied this observation")
    job.steps.append(
        f"Annealed {_RUNS} independent runs of {size} particles, in up to {max(r.stages for r in runs)} stages."
    )
    found = None if any(run.failed for run in runs) else _as_chains(job, kit, runs)
    found = found or _as_runs(job, kit, runs)
    states = found.values[0]
    return found._replace(
        values=space.values.run(len(states), np.hsplit(states[:, 1:], [kit.target.dimension]))
    )


def _advance(job: Job, kit: Kit, runs: list[Run], moves: int, thinning: int = 1) -> list[Run]:
    """Updates the list of runs, until each has made this many moves or the time is up."""
    while waiting := [number for number, run in enumerate(runs) if run.moves < moves and not run.failed]:
        tasks = [(kit, runs[number], moves, thinning) for number in waiting]
        for number, run in zip(waiting, job.results(annealing.advanced, tasks)):
            runs[number] = run
            if run.heat == POSTERIOR:
                job.report("sampling", run.moves / max(moves, 1))
            else:
                job.report("annealing", run.heat.power**0.2)
            if not job.has_time():
                return runs
    return runs


def _features(states: Array) -> Array:
    """Each coordinate that varies, and its distance from its centre."""
    flat = states.reshape(-1, states.shape[-1])
    varied = np.flatnonzero(np.ptp(flat[:, 1:], axis=0) > 0) + 1
    centred = states[..., varied] - flat[:, varied].mean(axis=0)
    return np.concatenate([centred, np.abs(centred)], axis=-1)


def _agreement(states: Array) -> Agreement:
    """Of snapshots laid out as [run, time, chain, column]."""
    features = _features(states)
    runs, times, chains, _ = features.shape
    variances, means = features.var(axis=(0, 1, 2)), features.mean(axis=1)
    varied = variances > 1e-20 * np.square(means).max(axis=(0, 1), initial=0)
    size = np.min(variances / means.var(axis=(0, 1), ddof=1), where=varied, initial=times) * runs * chains
    between = means.mean(axis=1).var(axis=0, ddof=1) * chains > _SURPRISE**2 / 2 * means.var(axis=1).mean(
        axis=0
    )
    drifts = features[:, : times // 2].mean(axis=1) - features[:, times // 2 :].mean(axis=1)
    drifting = np.square(drifts.mean(axis=(0, 1))) * runs * chains > _SURPRISE**2 * drifts.var(axis=(0, 1))
    return Agreement(float(size), not (between & varied).any(), not (drifting & varied).any())


def _as_chains(job: Job, kit: Kit, runs: list[Run]) -> Particles | None:
    """None if the chains stay where annealing left them, so that only more runs can help."""
    chains = _RUNS * runs[0].size
    wanted = max(job.options.ess, _MIXED * chains)
    moves, thinning, first = _FIRST_MOVES, 1, 0
    while True:
        _advance(job, kit, runs, moves, thinning)
        times = min(len(run.snapshots) for run in runs)
        if times < 2:
            return None
        states = np.array([run.snapshots[:times] for run in runs])
        agreement = _agreement(states)
        settled = agreement.size >= wanted and agreement.runs_agree and agreement.steady
        if settled or not job.has_time():
            break
        if moves - first >= _STUCK_MOVES and agreement.size < _STUCK * chains:
            return None
        growth = float(np.clip(1.1 * wanted / agreement.size, 1.25, 3))
        kept = slice(None)
        if not (agreement.steady and agreement.runs_agree):
            kept, first, growth = slice(times // 2, None), (first + moves) // 2, max(2 * growth, 4)
        elif times > 4 * agreement.size / chains and times * growth > 32:
            kept, thinning = slice(1, None, 2), 2 * thinning
        for run in runs:
            run.snapshots = run.snapshots[kept]
        moves = first + math.ceil((moves - first) * growth)
    if not agreement.runs_agree or agreement.size < _STUCK * chains:
        return None
    job.steps.append(
        f"Ran the particles on as {chains:,} chains of {min(run.moves for run in runs)} moves each."
    )
    groups = np.broadcast_to((np.arange(chains) * GROUPS // chains).reshape(_RUNS, 1, -1), states.shape[:3])
    log_evidence = _evidence_of(runs)
    late = slice(None, None, math.ceil(times * chains / _BRIDGE_DRAWS))
    bridged = bridge.log_evidence(
        kit.target, states[:, late].reshape(-1, states.shape[-1]), groups[:, late].ravel(), job.generator()
    )
    if jackknife_error(bridged) < max(jackknife_error(log_evidence), math.sqrt(runs[0].stages / chains)):
        log_evidence = bridged
    problems = []
    if not settled and (agreement.size >= job.options.ess or not agreement.steady):
        problems.append(f"the chains had not settled when the time ran out; {_ADVICE}")
    weights = np.full(groups.size, 1 / groups.size)
    return Particles(
        [],
        [states.reshape(groups.size, -1)],
        weights,
        groups.ravel(),
        log_evidence,
        agreement.size,
        None,
        problems,
        [],
    )


def _evidence_of(runs: Sequence[Run]) -> Array:
    estimates = np.array([run.log_evidence for run in runs])
    return estimates.max() + np.log(
        means_without_each_group(relative(estimates), np.arange(len(runs)) % GROUPS)
    )


def _as_runs(job: Job, kit: Kit, runs: list[Run]) -> Particles:
    """Each run counts by its evidence and is its own group, so that the errors are those between runs."""
    size = runs[0].size
    while job.has_time():
        if len(runs) >= GROUPS and (found := _pooled(runs)).ess >= job.options.ess:
            break
        more = [Run(job.generator(), 4 * size) for _ in range(2 * _RUNS if len(runs) < GROUPS else GROUPS)]
        runs += [run for run in _advance(job, kit, more, 0) if run.failed or run.heat == POSTERIOR]
    finished = [run for run in runs if run.failed or run.heat == POSTERIOR]
    if all(run.failed for run in finished):
        problem = "annealing had not reached the posterior when the time ran out; raise --max-time"
        return _pooled(_hurried(runs))._replace(problems=[problem])
    found = _pooled(finished)
    job.steps.append(f"The chains did not mix, so {len(finished)} runs were weighed by their evidence.")
    if len(finished) < GROUPS or found.ess < job.options.ess:
        problem = (
            f"independent runs had not come to agree when the time ran out (effective sample size {found.ess:.0f});"
            f" the posterior may have separate modes or narrow ridges: {_ADVICE}"
        )
        return found._replace(problems=[problem])
    return found


def _hurried(runs: list[Run]) -> list[Run]:
    for run in runs:
        if run.population is not None and not run.failed:
            annealing.reheat(run, run.population, POSTERIOR)
    runs = [run for run in runs if run.population is not None]
    if all(run.failed for run in runs):
        raise NoWeightError("no draw satisfied this observation before the time ran out")
    return runs


def _pooled(runs: Sequence[Run]) -> Particles:
    shares = relative(np.array([run.log_evidence for run in runs]))
    shares /= shares.sum()
    counted = [
        (number, annealing.snapshot(run.population))
        for number, run in enumerate(runs)
        if run.population and shares[number]
    ]
    states = np.concatenate([snapshot for _, snapshot in counted])
    weights = np.concatenate(
        [np.full(len(snapshot), shares[number] / len(snapshot)) for number, snapshot in counted]
    )
    groups = np.concatenate([np.full(len(snapshot), number % GROUPS) for number, snapshot in counted])
    features = _features(states)
    features -= weights @ features
    membership = (groups == np.arange(GROUPS)[:, None]) * weights
    rest = np.maximum(1 - membership.sum(axis=1, keepdims=True), 1e-12)
    errors = np.square(membership @ features / rest).sum(axis=0)
    sizes = weights @ np.square(features) / errors
    size = np.min(
        sizes, where=errors > 1e-20 * np.square(features).max(axis=0), initial=1 / np.square(weights).sum()
    )
    return Particles([], [states], weights, groups, _evidence_of(runs), max(float(size), 1.0), None, [], [])
