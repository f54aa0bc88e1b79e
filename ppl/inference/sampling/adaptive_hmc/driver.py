"""Warm-up, and then draws until they pass their diagnostics. It declines what Markov chains cannot do."""

import math
from functools import cache, partial

import numpy as np

from ppl.compiler.program import LANES
from ppl.graph.operation import Array
from ppl.graph.traverse import ancestors
from ppl.inference.density.space import Space, at_positions
from ppl.inference.density.target import Objective
from ppl.inference.enumeration.marginalisation import SumOut
from ppl.inference.estimators.convergence import Convergence, convergence
from ppl.inference.estimators.weights import GROUPS
from ppl.inference.jobs import Job
from ppl.inference.optimisation.modes import ModeSearch
from ppl.inference.sampling import bridge
from ppl.inference.sampling.adaptive_hmc import starts
from ppl.inference.sampling.adaptive_hmc.adaptation import MOST_STEPS
from ppl.inference.sampling.adaptive_hmc.density import Density
from ppl.inference.sampling.adaptive_hmc.draws import Chains
from ppl.inference.sampling.adaptive_hmc.warmup import Warmup
from ppl.inference.sampling.particles import IF_RUNS_DISAGREE, Particles
from ppl.options import RELIABLE_ESS

_FIRST_TRANSITIONS, _FEWEST_DRAWS = 64, 8  # of each chain
_KEPT_ELEMENTS = 1.5e7
_BRIDGE_DRAWS = 8192
_RETUNINGS, _LONG_WINDOW = 3, (200, MOST_STEPS // 2)
_GROWTH = 8  # of the chains' length, between diagnoses
# Once the draws would do by this margin, they take only this share of the time, and leave the queries some.
_MARGIN, _SHARE_BEYOND_NEED = 1.5, 0.6
_FAR = 1e6  # standard deviations
_UNKNOWN = np.full(GROUPS + 1, np.nan)
_FEW_DIVERGENCES, _MANY_DIVERGENCES = 0.0025, 0.005  # shares: worth a smaller step, and worth a flag
_APART, _ADRIFT = 1.1, 1.5  # R-hats
_HOPELESS = 0.004  # effective draws for each transition
_WIDEST_ANNEALED = 300  # dimensions in which SMC may do what chains have failed to


def by_hmc(job: Job, space: Space, search: ModeSearch | None = None) -> Particles | None:
    """None if another sampler should try."""
    warmup = None
    with job.deadline.enforced():
        density = Density(space)
        if (evaluator := density.evaluator) is None:
            return None
        points = starts.starting_points(space, evaluator, search, job.generator())
        if points is None:
            return None
        warmup = Warmup(job, density, evaluator, points)
        warmup.run()
    if warmup is None or not job.has_time():
        return _never_arrived(job, space)
    if warmup.tuning.steps > MOST_STEPS // 2 and _may_decline(job, space):
        job.steps.append("Markov chains could only take very short steps")
        return None
    return _sampled(job, warmup)


def _may_decline(job: Job, space: Space) -> bool:
    return space.position.size <= _WIDEST_ANNEALED and job.has_time(0.5)


def _rhat_limit(ess: float) -> float:
    """The usual 1.01, but for what chance adds to the worst of many columns when draws are few."""
    return min(max(1.01, 1 + 30 / ess), 1.05)


def _sampled(job: Job, warmup: Warmup) -> Particles | None:
    wanted, space = max(job.options.ess, RELIABLE_ESS), warmup.density.space
    retunings, goal, deadline, progress = 0, _FIRST_TRANSITIONS, job.deadline, (0.0, 0.1)
    chains = Chains(job, warmup.evaluator.program, warmup.tuning, warmup.window)
    while True:
        chains.advance(goal, deadline, progress)
        if chains.length < _FEWEST_DRAWS:
            return _never_arrived(job, space)
        found = convergence(chains.draws()[..., 1:], LANES)
        if not job.has_time():
            break
        if retunings < _RETUNINGS and job.has_time(0.5) and _retuned(job, warmup, chains, found, retunings):
            retunings, goal, deadline = retunings + 1, _FIRST_TRANSITIONS, job.deadline
            chains = Chains(job, warmup.evaluator.program, warmup.tuning, warmup.window)
            continue
        if failure := _failure(job, space, chains, found):
            job.steps.append(f"Markov chains {failure}")
            return None
        will_do = found.ess >= _MARGIN * job.options.least_ess and not _problems(found, chains)
        deadline = job.watch("sampling", _SHARE_BEYOND_NEED)._replace(report=job.deadline.report)
        deadline = deadline if will_do else job.deadline
        if (found.ess >= wanted and found.rhat <= _rhat_limit(found.ess)) or not deadline.allows():
            break
        growth = min(max(1.1 * wanted / found.ess, 1.2), _GROWTH if will_do else _GROWTH / 2)
        goal, progress = (
            math.ceil(chains.transitions * growth),
            (found.ess / wanted, growth * found.ess / wanted),
        )
        while _is_crowded(goal // chains.thinning, growth * found.ess, _row_size(space), chains.length):
            chains.thin()
    return _particles(job, warmup.density, chains, found)


def _are_apart(found: Convergence) -> bool:
    """Each lineage mixes well by itself, but not with the others."""
    return found.rhat > _APART and found.within > RELIABLE_ESS + 4 * found.ess


def _retuned(job: Job, warmup: Warmup, chains: Chains, found: Convergence, retunings: int) -> bool:
    """Shortens the step if trajectories diverge, or once warms up for longer if the chains disagree."""
    if _are_apart(found):
        return False
    if chains.divergent_share > _FEW_DIVERGENCES:
        warmup.tuning = warmup.tuning._replace(step_size=0.7 * warmup.tuning.step_size)
        return True
    if found.rhat > _APART and not retunings:
        with job.watch("warming up", 0.6).enforced():
            warmup.refit(*_LONG_WINDOW)
            warmup.finish()
        return True
    return False


def _failure(job: Job, space: Space, chains: Chains, found: Convergence) -> str | None:
    if _are_apart(found):
        return "settled in separate modes"
    if not _may_decline(job, space):
        return None
    if chains.transitions > 8 * _FIRST_TRANSITIONS and found.ess < _HOPELESS * GROUPS * chains.transitions:
        return "mixed too slowly"
    return "kept diverging" if chains.divergent_share > _MANY_DIVERGENCES else None


def _row_size(space: Space) -> int:
    """The elements of one kept draw, with the cells from which its summed-out draws would be drawn back."""
    sums = (node.op for node in ancestors(space.weights) if isinstance(node.op, SumOut))
    return space.position.size + sum(op.cells for op in sums)


def _is_crowded(length: int, ess: float, row_size: int, length_so_far: int) -> bool:
    """Whether half of the draws would say nearly as much, and spare memory or the queries' time."""
    spare = 2.2 if length * GROUPS * row_size > _KEPT_ELEMENTS else 5
    return length_so_far >= 4 * _FEWEST_DRAWS and length * GROUPS > spare * max(ess, 2 * RELIABLE_ESS)


def _problems(found: Convergence, chains: Chains) -> list[str]:
    if found.rhat > _rhat_limit(found.ess):
        return [
            f"the chains still disagreed when the time ran out (R-hat {found.rhat:.2f}); {IF_RUNS_DISAGREE}"
        ]
    if chains.divergent_share > _MANY_DIVERGENCES:
        return [
            f"{chains.divergent_share:.1%} of the trajectories diverged, so the chains may have missed a"
            " narrow part of the posterior; try tighter priors on its scales"
        ]
    return []


def _particles(job: Job, density: Density, chains: Chains, found: Convergence) -> Particles | None:
    if found.rhat > _ADRIFT and found.within < RELIABLE_ESS:
        return _never_arrived(job, density.space)
    draws = chains.draws()
    rows, groups = draws.reshape(-1, draws.shape[2]), np.tile(np.arange(GROUPS), len(draws))
    if not _agrees_with_tape(density, rows[-GROUPS:]):
        job.steps.append("the compiled density lost digits, so it was not used")
        return None
    if not _is_confined(density, rows):
        job.steps.append("the density does not fall away along a flat prior, so the chains were not used")
        return None
    job.steps.append(
        f"ran {GROUPS} chains of Hamiltonian Monte Carlo in machine code, for {chains.transitions:,} moves"
        f" of up to {chains.tuning.steps} steps: R-hat {found.rhat:.3f}, bulk ESS {found.bulk:.0f},"
        f" tail ESS {found.tail:.0f}, {chains.divergent_share:.2%} divergent"
    )
    spacing = math.ceil(len(rows) / min(_BRIDGE_DRAWS, _KEPT_ELEMENTS / 4 / rows.shape[1]))
    some = draws[::spacing].reshape(-1, rows.shape[1]).copy()
    evidence = partial(_log_evidence, density, some, groups[: len(some)], job.generator())
    values = density.values(rows[:, 1:])
    weights, problems = np.full(len(rows), 1 / len(rows)), _problems(found, chains)
    particles = Particles([], values, weights, groups, _UNKNOWN, found.ess, None, problems, [], "HMC")
    return particles._replace(deferred_evidence=cache(evidence))


def _never_arrived(job: Job, space: Space) -> Particles:
    values = at_positions(space.values, job.generator().uniform(-1, 1, (GROUPS, space.position.size)))
    weights = np.full(GROUPS, 1 / GROUPS)
    problem = "the chains had not reached the posterior when the time ran out; raise --max-time"
    return Particles([], values, weights, np.arange(GROUPS), _UNKNOWN, 1.0, None, [problem], [], "HMC", False)


def _log_evidence(density: Density, rows: Array, groups: Array, generator: np.random.Generator) -> Array:
    with np.errstate(all="ignore"):
        return bridge.log_evidence(density.target, rows, groups, generator)


def _is_confined(density: Density, rows: Array) -> bool:
    """Whether no mass lies far out along a coordinate with a flat prior, where chains may never wander."""
    assert density.evaluator is not None
    log_density, point = rows[-1, 0], rows[-1, 1:]
    places, spreads = np.flatnonzero(density.space.improper), rows[-GROUPS:, 1:].std(axis=0)
    for start in range(0, len(places), LANES):
        own = places[start : start + LANES]
        steps = _FAR * spreads * (own[:, None] == np.arange(len(point)))
        far = np.vstack([point - steps, point + steps])
        if density.evaluator.log_density_and_gradient(far)[0].max() > log_density - 2 * math.log(_FAR):
            return False
    return True


def _agrees_with_tape(density: Density, rows: Array) -> bool:
    """The tape's densities keep their digits at extremes where the compiler's plainer formulas may not."""
    reference = Objective(density.target).log_density(rows[:, 1:])
    return bool(np.allclose(rows[:, 0], reference, rtol=1e-9, atol=1e-3))
