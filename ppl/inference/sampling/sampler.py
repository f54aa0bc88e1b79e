"""The samplers, cheapest first. Each is tried only if the one before fails its diagnostics."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ppl.distributions.numerics.special import logsumexp
from ppl.graph.node import Node
from ppl.graph.stochastic import Condition, family_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import draws_under
from ppl.inference.density.reparameterisation import rewritten
from ppl.inference.density.space import Layout, Space
from ppl.inference.density.target import LIKELIHOOD, POSTERIOR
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
from ppl.options import Options

_PRIOR_EFFICIENCY = 0.05
_PROPOSAL_EFFICIENCY = 0.03
_OUTWEIGHED = 1.5  # in log weight
_NOTICEABLE_SHARE = 1e-3  # of the posterior: far out, this much moves a mean by about its standard error
_OVERDISPERSION = 2.5  # prior sds; a t this wide often reaches 6 of them
_PILOT_ELEMENTS = 2e7
_BRUTE_FORCE_ELEMENTS = 1e8  # what prior draws may cost before annealing is the cheaper way
_MODE_SEARCH = "finding modes", 0.4  # and its share of the time
_WIDEST_SEARCH, _WIDEST_PROPOSAL = 1200, 250  # dimensions

_Method = Callable[[Job, Sequence[Node], Sequence[Node]], Particles]
_Outcome = Particles | tuple[Space, Proposal | None]  # a sample, or else what annealing should start from


def sample(terms: Sequence[Node], options: Options) -> Particles:
    """Weighted draws from the prior of the terms' ancestors times the exponential of the terms' sum."""
    with np.errstate(all="ignore"), Job(options) as job:
        methods = (partial(_in_easier_form, job, method) for method in (_first_sound_sample, pilot))
        found = stratified(job, terms, *methods)
    problems = list(found.problems)
    if found.ess < options.ess and not problems:
        problems.append(
            f"the effective sample size is {found.ess:.0f}, short of the {options.ess} asked for"
            " when the time ran out; raise --max-time or lower --ess"
        )
    return found._replace(problems=problems, steps=job.steps)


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


def _first_sound_sample(job: Job, terms: Sequence[Node], draws: Sequence[Node]) -> Particles:
    if all(family_of(each).proper for each in draws) and (found := _from_prior(job, terms, draws)):
        return found
    space = Space.feasible(terms, draws)
    outcome: _Outcome = space, None
    needs_modes = space.hierarchical or space.improper.any() or not space.discrete
    if needs_modes and 0 < space.position.size <= _WIDEST_SEARCH:
        with job.overtime.enforced():
            outcome = _around_modes(job, space)
    return outcome if isinstance(outcome, Particles) else annealed(job, *outcome)


def _around_modes(job: Job, space: Space) -> _Outcome:
    search = find_modes(space, job.generator(), job.watch(*_MODE_SEARCH))
    if search.modes and (centred := preconditioning.partly_centred(space, search, job.watch(*_MODE_SEARCH))):
        space, search = centred, find_modes(centred, job.generator(), job.watch(*_MODE_SEARCH))
        job.steps.append("rescaled the draws in hierarchies by their evidence, to remove funnels")
    if not search.modes:
        return space, None
    if problem := impropriety.impropriety(space, search, job.deadline):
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
    return space, importance.laplace(space, search.modes) if fits_proposal else None


def _from_prior(job: Job, terms: Sequence[Node], draws: Sequence[Node]) -> Particles | None:
    sampler = importance.from_prior(terms, draws)
    count = np.clip(_PILOT_ELEMENTS / sampler.elements, 64, 1000)
    batch = sampler.draw(job, count, "sampling the prior")
    least = _PRIOR_EFFICIENCY
    if not all(each.smooth for each in draws):
        # With no gradient to follow, many cheap draws beat few clever ones.
        least = min(least, max(job.options.ess * sampler.elements / _BRUTE_FORCE_ELEMENTS, 1e-3))
        if importance.efficiency(batch) < _PRIOR_EFFICIENCY > least:
            batch = importance.pooled([batch, sampler.draw(job, 20 / least, "sampling the prior")])
    if importance.efficiency(batch) * len(batch.log_weights) > 5:
        batch = importance.extended(job, sampler, batch, least)
        found = importance.weighed(batch)
        if importance.efficiency(batch) >= least and not (
            job.has_time() and (found.problems or _is_outweighed(job, terms, draws, sampler, batch))
        ):
            job.steps.append(f"weighed {len(batch.log_weights):,} draws from the prior")
            return found
    if not draws:
        raise NoWeightError("no draw satisfied this observation")
    job.steps.append("too few draws from the prior fit the evidence")
    return None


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
    wide = Proposal(np.ones(1), points.mean(axis=0)[None], spreads[None], np.zeros(len(spreads), bool))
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
            return _constrained(space, search, found)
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
