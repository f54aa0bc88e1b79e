"""The posterior under some evidence. It answers in closed form, or else by quadrature, or else from draws.

Numbers come as rows: one if they are exact, and otherwise as `WeightedSample` describes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ppl.errors import PplError
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.components import connected_components
from ppl.graph.evidence import Check
from ppl.graph.node import CONTINUOUS, Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of, origin_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution, dependence, draws_under
from ppl.inference import saturation
from ppl.inference.budget import Declined
from ppl.inference.conjugacy.predicting import discrete_first
from ppl.inference.enumeration.elimination.factor_graph import FactorGraph
from ppl.inference.errors import IntractableError, no_exact_answer
from ppl.inference.estimators.weighted_sample import WeightedSample
from ppl.inference.estimators.weights import GROUPS, resampled, with_least_error
from ppl.inference.log_space import in_log_space
from ppl.inference.planner import Plan
from ppl.inference.quadrature.thresholds import by_pieces
from ppl.inference.report import Report
from ppl.inference.sample_sizes import affordable_rows, chosen_particles, independent_count
from ppl.inference.sampled_component import SampledComponent, reasons
from ppl.inference.strategy import Component, InferenceContext, merged
from ppl.inference.streams import Stream, generator_of
from ppl.inference.symbolic.laws import Laws
from ppl.inference.symbolic.moments import Moments
from ppl.inference.wording import counted, title
from ppl.inference.working import Elimination

if TYPE_CHECKING:
    from ppl.inference.quadrature.integrator import Quadrature

T = TypeVar("T")
_MANY_STATES = 10_000  # a draw with more is not worth listing if it can be integrated


class FactoredPosterior:
    def __init__(self, plan: Plan, context: InferenceContext) -> None:
        self.plan, self.context, self.options = plan, context, context.options
        self.exact = plan.exact
        self.screened: set[Check] = set()
        self._summed = set(draws_under(plan.exact.terms))
        self._part_of = {
            each: number for number, part in enumerate(plan.numerical) for each in draws_under(part.terms)
        }
        self._sampled: dict[frozenset[int], SampledComponent] = {}
        self.is_sampled = dependence(self._part_of.__contains__)
        self._is_beyond_quadrature = dependence(
            lambda node: node in self._part_of and not plan.numerical[self._part_of[node]].integrable
        )
        self._calculi: dict[Callable[[Node], bool], Moments] = {}
        self._integrated: Callable[[Node], bool] = dependence(plan.integrated.__contains__)

    def substituted(self, nodes: Sequence[Node], report: Report) -> list[Node]:
        """The nodes as functions of the posterior's own draws."""
        if any(
            node.sources & CONTINUOUS or (self.plan.integrated and self._integrated(node)) for node in nodes
        ):
            report.use("conjugate")
        report.steps += self.plan.rewriting.steps
        return [self.plan.rewriting.substitute(node) for node in nodes]

    def is_free(self, node: Node) -> bool:
        """Whether a draw is weighed by no evidence any more."""
        return node not in self._summed and node not in self._part_of

    def _is_continuous(self, node: Node) -> bool:
        return node.smooth and self.is_free(node)

    def _is_better_integrated(self, node: Node) -> bool:
        """A free draw that is better integrated than listed."""
        lower, upper = node.bounds
        many = upper - lower > _MANY_STATES or bool(family_of(node).event_rank)
        inherits = map(self._calculus(self._is_better_integrated).depends, node.args)
        return self.is_free(node) and (node.smooth or many or any(inherits))

    def _calculus(self, is_integrable: Callable[[Node], bool]) -> Moments:
        if is_integrable not in self._calculi:
            self._calculi[is_integrable] = Moments(Laws(is_integrable))
        return self._calculi[is_integrable]

    def _formulations(self, nodes: list[Node], listed: bool) -> Iterator[tuple[Moments, list[Node]]]:
        yield from self._closed_forms(nodes, listed)
        if self.options.fractions or not any(node.sources & CONTINUOUS for node in nodes):
            return
        from ppl.inference.symbolic.samples import by_statistics

        with suppress(DeclinedError):
            yield from self._closed_forms(by_statistics(nodes, self.is_free), listed)
        try:
            cutting, _ = by_pieces(nodes, self.is_free)
        except DeclinedError:
            return
        yield self._calculus(self._is_continuous), [cutting(node) for node in nodes]

    def _closed_forms(self, nodes: list[Node], listed: bool) -> Iterator[tuple[Moments, list[Node]]]:
        if not (listed or self.options.fractions):
            yield self._calculus(self._is_better_integrated), nodes
        continuous = self._calculus(self._is_continuous)
        if any(node.sources & CONTINUOUS for node in nodes):
            try:
                replacements = discrete_first(nodes, self.is_free)
            except DeclinedError:
                return
            if replacements:
                nodes = list(map(Substitution(replacements), nodes))
                if not listed:
                    yield self._calculus(self._is_better_integrated), nodes
        yield continuous, nodes
        if not (listed or self.options.fractions):
            yield self._calculus(self.is_free), nodes

    def try_closed_form(
        self,
        nodes: list[Node],
        action: Callable[[Moments, list[Node]], T],
        report: Report,
        listed: bool = False,
    ) -> T | None:
        """What the action makes of substituted nodes, under the first calculus for which it does not decline.

        With `listed`, discrete draws are always enumerated.
        """
        if self.options.method == "importance" and any(node.sources for node in nodes):
            return None
        tried = set()

        def attempt(moments: Moments, own: list[Node]) -> T | Declined:
            key = (*own, moments if any(map(moments.depends, own)) else None)
            if key in tried:
                return Declined()
            tried.add(key)
            self.exact.latest = None
            return action(moments, own)

        attempts = (partial(attempt, *each) for each in self._formulations(nodes, listed))
        outcome = self.context.budget.first_solution(attempts)
        if not isinstance(outcome, Declined):
            self.note_enumeration(report)
            return outcome
        if outcome.reason and self.options.must_be_exact:
            raise no_exact_answer(outcome.reason)
        if outcome.reason:
            report.steps.append(f"{outcome.reason}, so the answer is from draws")
        return None

    @cached_property
    def _quadrature(self) -> Quadrature:
        from ppl.inference.quadrature.integrator import Quadrature

        return Quadrature(self._terms_weighing, self.context.budget)

    @cached_property
    def _summed_terms(self) -> dict[Node, Sequence[Node]]:
        return {each: part for part in connected_components(self.exact.terms) for each in draws_under(part)}

    def _terms_weighing(self, draw: Node) -> Sequence[Node]:
        if draw in self._part_of:
            return self.plan.numerical[self._part_of[draw]].terms
        return self._summed_terms[draw] if draw in self._summed else ()

    def try_quadrature(
        self,
        nodes: Sequence[Node],
        action: Callable[[Quadrature, Report], T],
        report: Report,
        accuracy: float | None = None,
        share: float = 1.0,
    ) -> T | None:
        """What the action makes of substituted nodes, unless one of its integrals declines."""
        if self.options.method == "importance" or self.options.fractions:
            return None
        if not any(node.sources & CONTINUOUS or self.is_sampled(node) for node in nodes):
            return None
        if any(map(self._is_beyond_quadrature, nodes)):
            return None
        own = Report()
        with self._quadrature.question(accuracy, share):
            found = action(self._quadrature, own)
            report.include(own)
            self._note_truncation(report)
            return found
        return None

    def integrated_evidence(self, part: int, report: Report) -> float | None:
        """The log evidence of a numerical component, if quadrature can find it."""
        terms = self.plan.numerical[part].terms
        return self.try_quadrature(terms, lambda quadrature, own: quadrature.log_evidence(terms, own), report)

    def _note_truncation(self, report: Report) -> None:
        if self.exact.truncated:
            report.truncated.append(self.exact.log_evidence)

    def note_enumeration(self, report: Report) -> None:
        self._note_truncation(report)
        if (enumerator := self.exact.latest) is not None:
            # A draw that was rewritten is in no table, and may affect the query all the same.
            prunable = list if self.plan.rewriting.stages else self.context.draws
            summary = partial(_enumeration_step, enumerator.latest, prunable)
            report.steps.append(Elimination(summary))

    def sampled_component(self, parts: frozenset[int], report: Report) -> SampledComponent:
        if parts not in self._sampled:
            part = merged([self.plan.numerical[number] for number in sorted(parts)])
            if self.options.method == "exact":
                raise part.improper or no_exact_answer(
                    next(iter(reasons(part)), "this evidence has no closed form"),
                    origin_of(part.terms[-1]).span,
                )
            waiting = 1 + len(set(range(len(self.plan.numerical))).difference(parts, *self._sampled))
            self._sampled[parts] = SampledComponent(part, self.options, 1 / waiting)
            particles = self._sampled[parts].particles
            generator = self.generator(Stream.SATURATION)
            particles.problems.extend(
                saturation.evidence_problems(part.terms, particles.log_evidence[0], generator)
            )
        component = self._sampled[parts]
        report.sampled(component.particles.ess, component.particles.khat, component.particles.algorithm)
        report.arrived &= component.particles.arrived
        report.problems += component.particles.problems
        report.steps += component.steps
        return component

    def log_evidence(self, report: Report) -> Array:
        rows = np.array([self.exact.log_evidence])
        if self.plan.uses_conjugacy:
            report.use("conjugate")
        report.steps += self.plan.rewriting.steps
        self.note_enumeration(report)
        for number in range(len(self.plan.numerical)):
            if (integrated := self.integrated_evidence(number, report)) is not None:
                rows = rows + integrated
                continue
            particles = self.sampled_component(frozenset([number]), report).weighed
            report.problems += [each for each in particles.problems if each not in report.problems]
            # Draws that all weigh the same show no error, though the next might have had no weight.
            rows = rows + with_least_error(particles.log_evidence, 1 / len(particles.weights))
        return rows

    def generator(self, stream: Stream) -> np.random.Generator:
        return generator_of(self.options.seed, stream)

    @cached_property
    def _unsummed(self) -> FactoredPosterior:
        """With the summed terms left to the sampler: a sum over a pool of dice gives no draws of the dice."""
        parts = map(Component, connected_components(self.exact.terms))
        plan = self.plan._replace(exact=self.context.solver([]), numerical=[*self.plan.numerical, *parts])
        return FactoredPosterior(plan, self.context)

    def weighted_sample(
        self, nodes: Sequence[Node], report: Report, count: int | None = None, rare: bool = False
    ) -> WeightedSample:
        """Joint draws of substituted nodes: `count` of equal weight, or as many as the options ask for."""
        draws, generator, fixed_count = draws_under(nodes), self.generator(Stream.ANSWER), count is not None
        self._require_proper(draws)
        parts = frozenset(self._part_of[each] for each in draws if each in self._part_of)
        kept = {*nodes, *(each for each in draws if not self.is_free(each))}
        size = max(1, sum(node.size for node in kept))
        known: dict[Node, Array] = {}
        steps = len(report.steps)
        if parts:
            component = self.sampled_component(parts, report)
            particles = component.extended() if rare else component.particles
            rows, weights = chosen_particles(particles.weights, nodes, size, count, generator)
            groups, known = particles.groups[rows], component.values(particles, rows, draws)
        else:
            count = count or self._count(nodes, size, rare, report)
            weights, groups = np.ones(count), np.arange(count) % GROUPS
        summed = [each for each in draws if each in self._summed]
        if summed:
            try:
                known.update(zip(summed, self.exact.sample(summed, len(weights), generator)))
            except IntractableError:
                del report.steps[steps:]
                return self._unsummed.weighted_sample(nodes, report, count if fixed_count else None, rare)
        self._note_truncation(report)
        nodes = in_log_space(nodes, known)
        watch = saturation.Watch(nodes, known)
        tape = Tape([*nodes, watch.suspect], list(known))
        inputs = list(known.values())
        if not fixed_count and (affordable := affordable_rows(tape, inputs, len(weights))) < len(weights):
            rows = resampled(weights, affordable, generator)
            inputs, weights, groups = [each[rows] for each in inputs], np.ones(affordable), groups[rows]
        if not fixed_count and len(weights) < min(self.options.least_ess, (report.ess or math.inf) - 1):
            report.problems.append(
                "fewer draws than --ess fit the time and memory; raise --max-time or ask for less"
            )
        *values, suspect = tape.run(len(weights), inputs, generator)
        sample = WeightedSample(values, weights, groups, report.ess or math.inf)
        report.problems += watch.problems(suspect, sample.weights, dict(zip(known, inputs)), generator)
        report.sampled(sample.ess, None)
        return sample

    def _require_proper(self, draws: Sequence[Node]) -> None:
        for each in draws:
            if self.is_free(each) and not family_of(each).proper:
                raise PplError(
                    f"the posterior is improper: {title(each)} has a flat prior, "
                    "and no observation bears on it",
                    hint="give it a proper prior, or observe something that depends on it",
                )

    def _count(self, nodes: Sequence[Node], size: int, rare: bool, report: Report) -> int:
        if self.options.must_be_exact:
            raise no_exact_answer("this has no closed form")
        count = independent_count(nodes, size, rare, self.options)
        exactly = "exact posterior" if self.plan.rewriting.terms else "prior"
        report.steps.append(f"the answer is from {count:,} independent draws of the {exactly}")
        return count


def _enumeration_step(graph: FactorGraph, draws: Callable[[], list[Node]]) -> str:
    lowering = graph.lowering
    used = sum(lowering.groups[lowering.group_of(each)].prior is not None for each in graph.sizes)
    drawn = sum(each.size for each in draws() if not each.smooth)
    pruned = (
        f"{drawn - used:,} of {drawn:,} discrete variables cannot affect the query; " if drawn > used else ""
    )
    largest = counted(max(1, graph.schedule.largest), "cell")
    return f"{pruned}summed out {counted(used, 'variable')}, largest table {largest}" if used else ""
