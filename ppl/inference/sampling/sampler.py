"""The samplers, cheapest first. Each is tried only if the one before fails its diagnostics."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ppl.distributions.numerics.special import logsumexp
from ppl.graph.loop_summary import LoopMethod, LoopMethodError
from ppl.graph.node import Node
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Condition, family_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import ancestors, draws_under
from ppl.inference.density.branches import branch_events
from ppl.inference.density.reparameterisation import rewritten
from ppl.inference.density.space import Layout, Space
from ppl.inference.density.target import LIKELIHOOD, POSTERIOR
from ppl.inference.enumeration.marginalisation import SumOut
from ppl.inference.errors import NoWeightError
from ppl.inference.estimators.diagnostics import least_moment_size
from ppl.inference.estimators.weights import GROUPS
from ppl.inference.jobs import Job
from ppl.inference.optimisation import impropriety
from ppl.inference.optimisation.modes import ModeSearch, find_modes, scan_size, with_modes_from
from ppl.inference.sampling import importance, preconditioning
from ppl.inference.sampling.chains import annealed, pilot
from ppl.inference.sampling.importance import Batch, ImportanceSampler
from ppl.inference.sampling.particles import Particles
from ppl.inference.sampling.population import Kernels
from ppl.inference.sampling.proposal import Proposal
from ppl.inference.sampling.smc import pilot_log_likelihoods
from ppl.inference.sampling.stratification import stratified
from ppl.inference.threads import one_blas_thread
from ppl.options import Options

_PRIOR_EFFICIENCY, _DEAR_PRIOR_EFFICIENCY = 0.05, 0.3  # where draws are dear, a proposal soon pays
_SIMULATION_EFFICIENCY = 0.005  # ten effective draws of the first batch
_PROPOSAL_EFFICIENCY = 0.03
_OUTWEIGHED = 1.5  # in log weight
_NOTICEABLE_SHARE = 1e-3  # of the posterior: far out, this much moves a mean by about its standard error
_OVERDISPERSION = 2.5  # prior sds; a t this wide often reaches 6 of them
_PILOT_ELEMENTS = 2e7
_BRUTE_FORCE_ELEMENTS = 1e8  # what prior draws may cost before annealing is the cheaper way
_MODE_SEARCH = "finding modes", 0.4  # and its share of the time
_WIDEST_SEARCH, _WIDEST_PROPOSAL = 1200, 250  # dimensions

_WIDEST_QUICK_SEARCH = 128
_FEWEST_EFFECTS, _MANY_DIMENSIONS = 16, 32  # from either on, HMC is quicker than a search for modes
_FEW_DIMENSIONS = 10  # in fewer, modes that are found are seldom false
_WORTH_COMPILING = 50_000  # a tape's elements, if each call of NumPy counts for a hundred
_ELEMENTS_PER_CELL = 15  # a cell of a sum takes a density and an exponential

_Method = Callable[[Job, Sequence[Node], Sequence[Node]], Particles]


class _Start(NamedTuple):
    """What a search for modes leaves to the samplers that come after it."""

    space: Space  # for annealing
    proposal: Proposal | None = None
    search: ModeSearch | None = None  # in the space as it was before the search
    several_modes: bool = False


def sample(terms: Sequence[Node], options: Options, for_evidence: bool = False) -> Particles:
    """Weighted draws from the prior of the terms' ancestors times the exponential of the terms' sum.

    HMC does not estimate the evidence as it goes, so `for_evidence` prefers the other samplers.
    """
    with np.errstate(all="ignore"), one_blas_thread(), Job(options) as job:
        # Strata are weighed by their evidence.
        first = partial(_first_sound_sample, for_evidence=for_evidence or bool(branch_events(terms)))
        methods = (partial(_in_easier_form, job, method) for method in (first, pilot))
        simulated = any(family_of(each).implicit for each in draws_under(terms))
        found = _simulated(job, terms) if simulated else stratified(job, terms, *methods)
    problems = list(found.problems)
    if found.ess < options.least_ess and not problems:
        wanted, advice = f"{options.least_ess} needed", "raise --max-time"
        if options.least_ess == options.ess:
            wanted, advice = f"{options.ess} asked for", "raise --max-time or lower --ess"
        size = f"the effective sample size is {found.ess:.0f}"
        problems.append(f"{size}, short of the {wanted} when the time ran out; {advice}")
    return found._replace(problems=problems, steps=job.steps)


def _simulated(job: Job, terms: Sequence[Node]) -> Particles:
    """A loop that is run has no density, so only the prior can propose its values."""
    draws = draws_under(terms)
    if all(family_of(each).proper for each in draws):
        sampler = importance.from_prior(terms, draws)
        batch = sampler.draw(job, 2000, "simulating")
        if importance.efficiency(batch) >= _SIMULATION_EFFICIENCY:
            found = importance.weighed(importance.extended(job, sampler, batch, _SIMULATION_EFFICIENCY / 2))
            job.steps.append("weighed simulations from the prior")
            return found._replace(draws=draws)
    raise LoopMethodError(LoopMethod.UNROLLING)


def _in_easier_form(job: Job, method: _Method, terms: Sequence[Node]) -> Particles:
    draws, (easier, substitution) = draws_under(terms), rewritten(terms)
    free = draws_under(easier)
    job.share_what_is_left()
    found = method(job, easier, free)
    values = [np.clip(value, *each.bounds) for each, value in zip(free, found.values)]
    if substitution.replacements:
        originals = Tape([substitution(each) for each in draws], free)
        values = originals.run(len(found.weights), values, job.generator())
    return found._replace(draws=draws, values=values)


def _first_sound_sample(
    job: Job, terms: Sequence[Node], draws: Sequence[Node], for_evidence: bool
) -> Particles:
    if all(family_of(each).proper for each in draws) and (found := _from_prior(job, terms, draws)):
        return found
    space = Space.feasible(terms, draws)
    dimension, effects = space.position.size, sum(latent.columns.size for latent in space.hierarchical)
    suits_hmc = dimension > (_WIDEST_PROPOSAL if for_evidence else 0) and not space.discrete
    suits_hmc &= dimension >= _MANY_DIMENSIONS or not _has_steps(terms)
    # The search tells best whether a flat prior leaves the posterior improper, above all that of a scale.
    widest = _WIDEST_SEARCH if (space.improper & space.bounded).any() else _WIDEST_QUICK_SEARCH
    must_search = space.improper.any() and dimension <= widest
    if suits_hmc and not must_search and (effects >= _FEWEST_EFFECTS or dimension >= _MANY_DIMENSIONS):
        if found := _by_hmc(job, space, None, for_evidence):
            return found
        suits_hmc = False
        job.share_what_is_left()
    outcome: Particles | _Start = _Start(space)
    needs_modes = space.hierarchical or space.improper.any() or not space.discrete
    if needs_modes and 0 < dimension <= _WIDEST_SEARCH:
        with job.overtime.enforced():
            outcome = _around_modes(job, space)
    if isinstance(outcome, Particles):
        return outcome
    # Kinks and funnels can pass for modes. Chains that start at those merge, and at true ones they decline.
    suits_hmc &= not outcome.several_modes or dimension >= _FEW_DIMENSIONS
    if suits_hmc and (found := _by_hmc(job, space, outcome.search, for_evidence)):
        return found
    return annealed(job, outcome.space, outcome.proposal)


def _has_steps(terms: Sequence[Node]) -> bool:
    """Whether a continuous value is rounded, so that gradients miss what the evidence says of it."""
    roundings = elementwise.FLOOR, elementwise.ROUND, elementwise.CEIL
    return any(node.op in roundings and node.args[0].smooth for node in ancestors(terms))


def _by_hmc(job: Job, space: Space, search: ModeSearch | None, for_evidence: bool) -> Particles | None:
    from ppl.inference.sampling.adaptive_hmc.driver import by_hmc

    job.share_what_is_left()
    found = by_hmc(job, space, search)
    return found.with_evidence() if found and for_evidence else found


def _searched(job: Job, space: Space) -> ModeSearch:
    nodes = ancestors(space.weights)
    sums = [each.op for each in nodes if isinstance(each.op, SumOut)]
    calls = len(nodes) + sum(10 * len(each.tree.buckets) for each in sums)
    work = space.posterior.tape.elements + _ELEMENTS_PER_CELL * sum(each.cells for each in sums)
    many_modes = bool(sums) and space.position.size >= _FEW_DIMENSIONS  # likely, and each takes many starts
    if not space.discrete and (many_modes or work + 100 * calls > _WORTH_COMPILING):
        from ppl.inference.compilation import accelerate

        accelerate(space, work)
    return find_modes(space, job.generator(), job.watch(*_MODE_SEARCH))


def _around_modes(job: Job, space: Space) -> Particles | _Start:
    first = search = _searched(job, space)
    if search.modes and (centred := preconditioning.partly_centred(space, search, job.watch(*_MODE_SEARCH))):
        space, search = centred, _searched(job, centred)
        job.steps.append("rescaled the draws in hierarchies by their evidence, to remove funnels")
    if not search.modes:
        return _Start(space)
    # Far out, only the tape's densities keep their digits.
    on_tape = search._replace(
        objective=search.objective._replace(target=space.posterior._replace(compiled=None))
    )
    if problem := impropriety.impropriety(space, on_tape, job.deadline):
        return _from_modes(job, space, search, problem)
    fits_proposal = not space.discrete and space.position.size <= _WIDEST_PROPOSAL
    if fits_proposal and search.complete:
        outcome = _adapted(job, space, search)
        if isinstance(outcome, Particles):
            return outcome
        search = outcome
    # A fit that was too wide to try has not failed, so annealing may start near it.
    near_fit = search.is_unimodal and not space.discrete and not fits_proposal
    space = preconditioning.started_near(space, search, near_fit)
    proposal = importance.laplace(space, search.modes) if fits_proposal else None
    return _Start(space, proposal, first, len(search.modes) > 1)


def _from_prior(job: Job, terms: Sequence[Node], draws: Sequence[Node]) -> Particles | None:
    sampler = importance.from_prior(terms, draws)
    count = np.clip(_PILOT_ELEMENTS / sampler.elements, 64, 1000)
    batch = sampler.draw(job, count, "sampling the prior")
    affordable = job.options.ess * sampler.elements / _BRUTE_FORCE_ELEMENTS  # as an efficiency
    least = float(np.clip(affordable, _PRIOR_EFFICIENCY, _DEAR_PRIOR_EFFICIENCY))
    if not all(each.smooth for each in draws):
        # With no gradient to follow, many cheap draws beat few clever ones.
        least = float(np.clip(affordable, 1e-3, _PRIOR_EFFICIENCY))
        if importance.efficiency(batch) < _PRIOR_EFFICIENCY > least:
            batch = importance.pooled([batch, sampler.draw(job, 20 / least, "sampling the prior")])
    if importance.efficiency(batch) * len(batch.log_weights) > 5:
        batch = importance.extended(job, sampler, batch, least)
        found = importance.weighed(batch)
        if importance.efficiency(batch) >= least:
            sound = not found.problems and not _is_outweighed(job, terms, draws, sampler, batch)
            if sound or not job.has_time():
                job.steps.append(f"weighed {len(batch.log_weights):,} draws from the prior")
                return found if sound else _unfinished(job, found)
    if not draws:
        raise NoWeightError("no draw satisfied this observation")
    job.steps.append("too few draws from the prior fit the evidence")
    return None


def _unfinished(job: Job, found: Particles) -> Particles:
    """Flagged, unless its own problems or its small size will flag it."""
    if found.problems or found.ess < job.options.least_ess:
        return found
    return found._replace(
        problems=["the weights were still in doubt when the time ran out; raise --max-time"]
    )


def _is_outweighed(
    job: Job, terms: Sequence[Node], draws: Sequence[Node], sampler: ImportanceSampler, batch: Batch
) -> bool:
    """Whether scans, or Metropolis moves, find rare draws that weigh far more than any of the batch.

    No diagnostic of the batch's own weights can see those.
    """
    if all(isinstance(term.op, Condition) for term in terms):
        return False
    space, heavy = Space(terms, draws, Layout()), batch.log_weights.max() + _OUTWEIGHED
    with job.overtime.enforced():
        if space.discrete:
            return bool(np.any(pilot_log_likelihoods(Kernels.of(space, None), job.generator()) > heavy))
        count = scan_size(sampler.elements)
        if count > len(batch.log_weights) and sampler.batch(count, job.generator()).log_weights.max() > heavy:
            return True
        log_evidence = logsumexp(batch.log_weights, 0) - np.log(len(batch.log_weights))
        return _log_mass_in_tails(space, heavy, job.generator()) > float(
            log_evidence + np.log(_NOTICEABLE_SHARE)
        )
    return True


def _log_mass_in_tails(space: Space, least: float, generator: np.random.Generator) -> float:
    """The log evidence from where the log likelihood is above `least`, by an overdispersed proposal."""
    points, _ = space.reference.run(256, generator=generator)
    if not 0 < space.position.size <= _WIDEST_PROPOSAL or not np.isfinite(points).all():
        return -np.inf
    spreads = np.diag(_OVERDISPERSION * points.std(axis=0) + 1e-300)
    wide = Proposal.single(points.mean(axis=0), spreads)
    points = wide.draw(max(GROUPS, scan_size(space.posterior.tape.elements) // 16), generator)
    parts = space.posterior.parts(points, points[:, :0])
    log_weights = POSTERIOR.log_density(parts) - wide.log_density(points)
    return float(
        logsumexp(np.where(parts[:, LIKELIHOOD] > least, log_weights, -np.inf), 0) - np.log(len(points))
    )


def _adapted(job: Job, space: Space, search: ModeSearch, tries: int = 3) -> Particles | ModeSearch:
    """If it fails, the search with any modes that its draws have come upon."""
    count = len(search.modes)
    shape = "a Student t at the mode" if count == 1 else f"a mixture of Student ts at {count} modes"
    laplace = importance.laplace(space, search.modes)
    proposal, batch, outliers = importance.adapt(job, search.objective, laplace)
    for _ in range(2):
        if more := with_modes_from(search, outliers, job.deadline):
            return _adapted(job, space, more, tries - 1) if tries > 1 else more
        if importance.efficiency(batch) < _PROPOSAL_EFFICIENCY:
            break
        sampler = importance.from_proposal(search.objective, proposal)
        if proposal is not laplace:  # draws that chose a proposal flatter it
            batch = sampler.draw(job, min(len(batch.log_weights), 4000))
        batch = importance.extended(job, sampler, batch, _PROPOSAL_EFFICIENCY)
        found = importance.weighed(batch)
        even = least_moment_size(found.values[0], found.weights) > found.ess / 20
        sound = even and not found.problems and importance.efficiency(batch) >= _PROPOSAL_EFFICIENCY
        if sound or (found.ess < job.options.ess and not job.has_time()):
            job.steps.append(f"weighed {len(batch.log_weights):,} draws from {shape}")
            return _constrained(space, search, found if sound else _unfinished(job, found))
        # These draws have seen more of the tails than the adaptation did.
        proposal, outliers = proposal.adapted(found.values[0], found.weights), importance.outliers(batch)
    job.steps.append(f"draws from {shape} were too uneven in weight")
    return search


def _constrained(space: Space, search: ModeSearch, found: Particles) -> Particles:
    return found._replace(values=space.values.run(len(found.weights), search.objective.rows(found.values[0])))


def _from_modes(job: Job, space: Space, search: ModeSearch, problem: str) -> Particles:
    """Some draws to show, since no number of them would settle."""
    sampler = importance.from_proposal(search.objective, importance.laplace(space, search.modes))
    batch = sampler.draw(job, 2000)
    if not len(batch.rows):  # the mode lies where every neighbour overflows
        points = np.tile(search.modes[0].maximum.point, (GROUPS, 1))
        batch = Batch(search.objective.log_density(points), np.arange(GROUPS), np.ones(GROUPS), [points])
    job.steps.append("stopped early, because the posterior appears improper")
    return _constrained(space, search, importance.weighed(batch))._replace(problems=[problem])
