"""Posteriors that need no fitting: from stored draws, or from that of another run with the same evidence."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from copy import copy
from functools import cached_property

import numpy as np

from ppl.graph.analysis.components import connected_components
from ppl.graph.analysis.isomorphism import matching_draws
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution, draws_under
from ppl.inference.conjugacy.rewriting import IsPossible
from ppl.inference.estimators.pareto import khat, khat_limit
from ppl.inference.estimators.weights import effective_size, relative, without_overflow
from ppl.inference.planner import Plan, plan
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.prior_sampling import log_weight
from ppl.inference.report import Report
from ppl.inference.sampled_component import SampledComponent
from ppl.inference.sampling.particles import Particles
from ppl.inference.strategy import Component, InferenceContext
from ppl.inference.streams import Stream, generator_of

_FEW_UNKNOWNS = 32  # up to this many are planned again, which is quick and keeps every closed form


def _generator_after(particles: Particles, seed: int, stream: Stream) -> np.random.Generator:
    """The seed alone would repeat the random numbers that made the particles, and tie new draws to them."""
    checksums = [zlib.crc32(each[:1].tobytes()) for each in particles.values]
    return generator_of(seed, stream, *checksums)


class _StoredComponent(SampledComponent):
    def __init__(self, particles: Particles) -> None:
        self.particles = particles

    @property
    def steps(self) -> list[str]:
        return self.particles.steps

    def extended(self) -> Particles:
        return self.particles

    def values(self, particles: Particles, rows: Array, wanted: Sequence[Node]) -> dict[Node, Array]:
        stored = dict(zip(particles.draws, particles.values))
        return {each: stored[each][rows] for each in wanted if each in stored}


class _RestoredPosterior(FactoredPosterior):
    """Stored draws serve each component whose draws are all among them."""

    def __init__(
        self,
        own: Plan,
        context: InferenceContext,
        particles: Particles,
        terms: Sequence[Node],
        is_possible: IsPossible,
    ) -> None:
        super().__init__(own, context)
        self._particles, self._terms, self._is_possible = particles, terms, is_possible

    def sampled_component(self, parts: frozenset[int], report: Report) -> SampledComponent:
        if parts not in self._sampled:
            wanted = draws_under(term for number in parts for term in self.plan.numerical[number].terms)
            if set(wanted) <= set(self._particles.draws):
                self._sampled[parts] = _StoredComponent(self._particles)
        return super().sampled_component(parts, report)

    def generator(self, stream: Stream) -> np.random.Generator:
        return _generator_after(self._particles, self.options.seed, stream)

    @cached_property
    def _afresh(self) -> FactoredPosterior:
        return FactoredPosterior(plan(self._terms, self.context, self._is_possible), self.context)

    def log_evidence(self, report: Report) -> Array:
        """Draws of a posterior do not tell its evidence."""
        return self._afresh.log_evidence(report)


def restored(
    terms: Sequence[Node],
    count: int,
    particles: Particles,
    context: InferenceContext,
    is_possible: IsPossible,
) -> FactoredPosterior | None:
    """The particles are of the first `count` terms. None if the others leave too few of them."""
    stored, fitted = set(particles.draws), set[Node]()
    for part in connected_components(terms[:count]):
        fitted.update(part if stored.intersection(draws_under(part)) else ())
    parts = connected_components(terms) if len(terms) > count else [list(fitted)]
    touched = {term for part in parts if not fitted.isdisjoint(part) for term in part}
    if added := [each for each in terms if each in touched and each not in fitted]:
        if (weighed := _reweighted(particles, added, context)) is None:
            return None
        particles = weighed
    own, known = None, set(particles.draws)
    if sum(each.size for each in known) <= _FEW_UNKNOWNS:
        own = plan(terms, context, is_possible)
    if own is None or not all(known.issuperset(draws_under(part.terms)) for part in own.numerical):
        own = plan([each for each in terms if each not in touched], context, is_possible)
        own = own._replace(numerical=[*own.numerical, Component([each for each in terms if each in touched])])
    return _RestoredPosterior(own, context, particles, terms, is_possible)


def _reweighted(particles: Particles, terms: list[Node], context: InferenceContext) -> Particles | None:
    """By importance sampling, with any further draws from their priors."""
    stored, weight = set(particles.draws), log_weight(terms)
    further = [each for each in draws_under(terms) if each not in stored]
    if not all(family_of(each).proper for each in further):
        return None
    generator = _generator_after(particles, context.options.seed, Stream.REWEIGHTING)
    tape = Tape([weight, *further], particles.draws)
    logs, *values = tape.run(len(particles.weights), particles.values, generator)
    weights = particles.weights * relative(without_overflow(logs))
    ess = particles.ess * min(1.0, effective_size(weights) / effective_size(particles.weights))
    if ess < context.options.least_ess or khat(weights) > khat_limit(len(weights)):
        return None
    return particles._replace(
        draws=[*particles.draws, *further],
        values=[*particles.values, *values],
        weights=weights / weights.sum(),
        ess=ess,
        steps=[*particles.steps, "they were weighed by the further evidence"],
    )


def inherited(
    terms: Sequence[Node], earlier_terms: Sequence[Node], earlier: FactoredPosterior
) -> FactoredPosterior | None:
    """The earlier posterior for this run's draws, if the two lists of terms are alike."""
    if (draws := matching_draws(terms, earlier_terms)) is None:
        return None
    heir, rewriting = copy(earlier), earlier.plan.rewriting
    heir.plan = earlier.plan._replace(
        rewriting=rewriting._replace(stages=(Substitution(draws), *rewriting.stages))
    )
    return heir
