"""Independent SMC runs, whose particles go on as many short Markov chains until they agree."""

import math
from collections.abc import Sequence

import numpy as np

from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.inference.density.space import Space
from ppl.inference.density.target import POSTERIOR
from ppl.inference.errors import NoWeightError
from ppl.inference.estimators import diagnostics
from ppl.inference.estimators.weights import GROUPS, log_jackknife_means, relative, standard_error
from ppl.inference.jobs import Job, interruption_point
from ppl.inference.sampling import bridge, smc
from ppl.inference.sampling.particles import IF_RUNS_DISAGREE, Particles
from ppl.inference.sampling.population import Kernels
from ppl.inference.sampling.proposal import Proposal
from ppl.inference.sampling.smc import ANNEALED, Run

_RUNS = 4
_PILOT_SIZE, _PILOT_PATIENCE = 64, 10
_TASK_SECONDS = 0.5
_FIRST_MOVES = 10
_MIXED = 3.5  # effective draws from each chain, by which it has forgotten its start
_STUCK, _STUCK_MOVES = 1.5, 200
_LAST_ELEMENTS = 10**6  # what may still be computed once the time is up
_BRIDGE_DRAWS = 8192
_EVIDENCE_ERROR = 0.08
_UNFINISHED = "the sampler had not finished when the time ran out; raise --max-time"


def annealed(job: Job, space: Space, modes: Proposal | None) -> Particles:
    kernels = Kernels.of(space, modes)
    size = 256 if kernels.target.tape.chunk >= 256 and job.options.ess > 2000 else 128
    runs = [Run(job.generator(), size) for _ in range(_RUNS)]
    _advance(job, kernels, runs, ANNEALED)
    if all(run.failed for run in runs):
        raise NoWeightError("no draw satisfied this observation")
    stages = max(run.stages for run in runs)
    job.steps.append(f"annealed {_RUNS} independent runs of {size} particles, in up to {stages} stages")
    found = None if any(run.failed for run in runs) else _as_chains(job, kernels, runs)
    return _constrained(space, found or _as_runs(job, kernels, runs))


def pilot(job: Job, terms: Sequence[Node], draws: Sequence[Node]) -> Particles:
    """One small run, for a rough idea of the evidence and of where it lies."""
    space = Space.feasible(terms, draws)
    run = Run(job.generator(), _PILOT_SIZE, _PILOT_PATIENCE)
    smc.advanced(Kernels.of(space, None), run, ANNEALED, 1, math.inf)
    if run.failed:
        raise NoWeightError("no draw satisfied this observation")
    return _constrained(space, _from_any([run]))


def _constrained(space: Space, found: Particles) -> Particles:
    (states,) = found.values
    return found._replace(values=space.values.run(len(states), np.hsplit(states, [space.position.size])))


def _more_runs(job: Job, kernels: Kernels, count: int, size: int, moves: int = ANNEALED) -> list[Run]:
    runs = [Run(job.generator(), size) for _ in range(count)]
    _advance(job, kernels, runs, moves)
    return [run for run in runs if run.has_reached(ANNEALED)]


def _advance(job: Job, kernels: Kernels, runs: list[Run], moves: int, thinning: int = 1) -> None:
    """Updates the list of runs, until each has made this many moves or the time is up."""
    with job.deadline.enforced():
        while waiting := [number for number, run in enumerate(runs) if not run.has_reached(moves)]:
            interruption_point()
            # The runs take turns, so that they are about level when the time is up.
            seconds = min(_TASK_SECONDS, job.options.max_time / 40)
            tasks = [(kernels, runs[number], moves, thinning, seconds) for number in waiting]
            for number, run in zip(waiting, job.results(smc.advanced, tasks)):
                runs[number] = run
                if moves > 0:
                    job.report("sampling", sum(each.moves for each in runs) / moves / len(runs))
                else:
                    job.report("annealing", sum(each.tempering.power**0.2 for each in runs) / len(runs))


def _as_chains(job: Job, kernels: Kernels, runs: list[Run]) -> Particles | None:
    """None if the chains stay where annealing left them, so that only more runs can help."""
    chains = _RUNS * runs[0].size
    wanted = max(job.options.ess, _MIXED * chains)
    first, moves, thinning = 0, _FIRST_MOVES, 1
    while job.has_time():
        _advance(job, kernels, runs, moves, thinning)
        if (times := min(len(run.snapshots) for run in runs)) < 2:
            return None
        snapshots = np.array([run.snapshots[:times] for run in runs])
        size, runs_agree, steady = diagnostics.of_chains(snapshots[..., 1:])
        if size < _STUCK * chains and (moves - first >= _STUCK_MOVES or not job.has_time()):
            return None
        if (size >= wanted and runs_agree and steady) or not job.has_time():
            job.steps.append(f"ran the particles on as {chains:,} chains of {runs[-1].moves} moves each")
            sound = runs_agree and steady and (size >= _MIXED * chains or size < job.options.least_ess)
            problems = (
                []
                if sound
                else [f"independent runs still disagreed when the time ran out; {IF_RUNS_DISAGREE}"]
            )
            return _from_snapshots(job, kernels, runs, snapshots, size, problems)
        growth, kept = float(np.clip(1.1 * wanted / size, 1.2, 3)), slice(None)
        if not (steady and runs_agree):
            kept, first, growth = slice(times // 2, None), (first + moves) // 2, max(2 * growth, 3)
        elif times > 4 * size / chains and times * growth > 32:
            kept, thinning = slice(1, None, 2), 2 * thinning
        for run in runs:
            run.snapshots = run.snapshots[kept]
        moves = first + math.ceil((moves - first) * growth)
    return None


def _from_snapshots(
    job: Job, kernels: Kernels, runs: list[Run], snapshots: Array, size: float, problems: list[str]
) -> Particles:
    """Each group holds whole chains of one run."""
    _, times, each, columns = snapshots.shape
    groups = np.arange(_RUNS * each).reshape(_RUNS, 1, each).repeat(times, axis=1) * GROUPS // (_RUNS * each)
    some = slice(None, None, math.ceil(groups.size / _BRIDGE_DRAWS))
    log_evidence = None
    with job.overtime.enforced():
        thinned = snapshots[:, some].reshape(-1, columns)
        log_evidence = bridge.log_evidence(kernels.target, thinned, groups[:, some].ravel(), job.generator())
    if log_evidence is None:
        log_evidence, problems = _evidence_of(runs), problems or [_UNFINISHED]
    if _error(log_evidence) > _EVIDENCE_ERROR:
        log_evidence = min(log_evidence, _annealed_evidence(job, kernels, runs), key=_error)
    states, weights = snapshots[..., 1:].reshape(groups.size, -1), np.full(groups.size, 1 / groups.size)
    return Particles([], [states], weights, groups.ravel(), log_evidence, size, None, problems, [], "SMC")


def _annealed_evidence(job: Job, kernels: Kernels, runs: list[Run]) -> Array:
    """From enough runs that their spread can be believed."""
    while job.has_time() and len(runs) < GROUPS:
        if len(runs) >= 3 * _RUNS and _error(_evidence_of(runs)) < _EVIDENCE_ERROR:
            break
        runs = runs + _more_runs(job, kernels, _RUNS, runs[0].size)
    return _evidence_of(runs)


def _evidence_of(runs: Sequence[Run]) -> Array:
    estimates, groups = np.array([run.log_evidence for run in runs]), np.arange(len(runs)) % GROUPS
    return np.asarray(estimates.max() + log_jackknife_means(relative(estimates), groups))


def _error(log_evidence: Array) -> float:
    return float(np.nan_to_num(standard_error(log_evidence), nan=np.inf))


def _as_runs(job: Job, kernels: Kernels, runs: list[Run]) -> Particles:
    """Each run counts by its evidence and lies in one group, so that the errors are those between runs."""
    finished = [run for run in runs if run.has_reached(ANNEALED)]
    if all(run.failed for run in finished):
        problem = "annealing had not reached the posterior when the time ran out; raise --max-time"
        return _from_any(_reweighted_to_posterior(kernels, runs))._replace(problems=[problem], arrived=False)
    while job.has_time() and (len(finished) < GROUPS or _pooled(finished).ess < job.options.ess):
        finished += _more_runs(job, kernels, max(_RUNS, len(finished) // 4), 4 * runs[0].size, moves=0)
    found = _pooled(finished)
    job.steps.append(f"the chains did not mix, so {len(finished)} runs were weighed by their evidence")
    if len(finished) >= GROUPS and found.ess >= job.options.least_ess:
        return found
    problem = (
        f"independent runs still disagreed when the time ran out (effective sample size {found.ess:.0f}),"
        f" as they do where the posterior has separate modes or narrow ridges, or is improper;"
        f" {IF_RUNS_DISAGREE}"
    )
    return found._replace(problems=[problem])


def _reweighted_to_posterior(kernels: Kernels, runs: list[Run]) -> list[Run]:
    """If no run had begun, a few particles are drawn so that there is something to show."""
    if all(run.population is None for run in runs):
        runs[0].size = int(np.clip(_LAST_ELEMENTS // kernels.target.tape.elements, 8, _RUNS * runs[0].size))
        runs[0].population = smc.initial_population(kernels, runs[0].size, runs[0].generator)
    for run in runs:
        if run.population is not None and not run.failed:
            smc.reweight(run, run.population, POSTERIOR)
    runs = [run for run in runs if run.population is not None]
    if all(run.failed for run in runs):
        raise NoWeightError("no draw satisfied this observation before the time ran out")
    return runs


def _pooled(runs: Sequence[Run]) -> Particles:
    shares = relative(np.array([run.log_evidence for run in runs]))
    counts = [run.size if share else 0 for run, share in zip(runs, shares)]
    populations = [run.population for run, count in zip(runs, counts) if count and run.population]
    states = np.vstack([smc.snapshot(population)[:, 1:] for population in populations])
    weights = np.repeat(shares / shares.sum() / np.maximum(counts, 1), counts)
    groups = np.repeat(np.arange(len(runs)) % GROUPS, counts)
    size = diagnostics.size_by_groups(states, weights, groups)
    return Particles([], [states], weights, groups, _evidence_of(runs), size, None, [], [], "SMC")


def _from_any(runs: Sequence[Run]) -> Particles:
    """From runs that may be too few to tell their error by, so that the errors are only nominal."""
    found = _pooled(runs)
    log_evidence = np.where(np.isfinite(found.log_evidence), found.log_evidence, found.log_evidence[0])
    return found._replace(groups=np.arange(len(found.weights)) % GROUPS, log_evidence=log_evidence)
