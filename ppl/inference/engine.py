"""Posteriors for evidence, made once each, and the observation to blame if there is none."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from ppl import clock
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.components import sources_of
from ppl.graph.evidence import NO_EVIDENCE, Evidence
from ppl.graph.node import CONTINUOUS, Node
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, is_cut, origin_of
from ppl.graph.traverse import ancestors, same
from ppl.inference.budget import CELLS_PER_NODE
from ppl.inference.conjugacy.gaussian.networks import UNBOUNDED_WEIGHT
from ppl.inference.errors import MEASUREMENT_HINT, ImpossibleError, NoWeightError
from ppl.inference.planner import plan
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.prior_sampling import PriorParticles, prior_draws, satisfied
from ppl.inference.report import Report
from ppl.inference.sequential import ForgottenError, History, UpdatedPosterior, prefixes, updated
from ppl.inference.stacking import StackedEvidence
from ppl.inference.strategy import InferenceContext
from ppl.inference.streams import Stream

T = TypeVar("T")
_REMEMBERED = 24  # posteriors; the one that was used longest ago goes first
_FIRST_UPDATE = 12  # the evidence grows this often before updating begins: till then a full plan is as quick
_BASES = 8  # how many earlier posteriors are tried for what the latest has summed out
_MOST_PINNED = 256  # nodes; to carry more from step to step would save nothing
_MOST_LOG_WEIGHT = UNBOUNDED_WEIGHT / 1e10  # more can only come from an improper world
CHECK_DRAWS = 2000
_LOSS_DRAWS = 20_000


class Engine:
    """`recall` may know a posterior without fitting, as it does for a saved fit."""

    def __init__(
        self, context: InferenceContext, recall: Callable[[Evidence], FactoredPosterior | None] | None = None
    ) -> None:
        self.context, self._recall = context, recall
        self.truncated = False  # whether an infinite support has been cut
        self._posteriors: dict[Evidence, FactoredPosterior] = {}
        self._generations: dict[Evidence, int] = {}  # of each: how many prefixes had a posterior before it
        self._history, self._stacked = History(), StackedEvidence()
        self.particles: PriorParticles | None = None  # for the checks, once updating has begun
        self._next_update = _FIRST_UPDATE  # the generation from which updating is tried
        self._pinned: dict[Node, None] = {}  # what has been reached back to, and is carried from then on
        self._wanted: Sequence[Node] | None = None  # what else to carry; None if all must be known

    def sequentially(self, action: Callable[[], T]) -> T:
        """Let the action have posteriors that are updated from earlier ones.

        If it reaches back to what they have summed out, it is run again: first with that carried too, and
        then with plans of all the evidence.
        """
        outer, self._wanted = self._wanted, ()
        try:
            for _ in range(2):
                try:
                    return action()
                except ForgottenError as forgotten:
                    self._wanted = [*self._wanted, *forgotten.nodes]
            self._pinned.update(dict.fromkeys(self._wanted))
            self._wanted = None
            return action()
        finally:
            self._wanted = outer

    def _planned(self, terms: Sequence[Node]) -> FactoredPosterior:
        posterior = FactoredPosterior(plan(terms, self.context, self.is_possible), self.context)
        self.truncated |= posterior.exact.truncated
        return posterior

    def is_possible(self, terms: Sequence[Node]) -> bool:
        return self._holds(self._planned(terms))

    def _holds(self, posterior: FactoredPosterior) -> bool:
        if posterior.exact.log_evidence == -math.inf:
            return False
        for number, part in enumerate(posterior.plan.numerical):
            if satisfied(part.terms, posterior.generator(Stream.POSSIBILITY)):
                continue
            if posterior.integrated_evidence(number, Report()) is None:
                try:
                    posterior.sampled_component(frozenset([number]), Report())
                except NoWeightError:
                    return False
        return True

    def posterior(self, evidence: Evidence) -> FactoredPosterior:
        if evidence not in self._posteriors:
            evidence = next((known for known in self._posteriors if _alike(known, evidence)), evidence)
        found = self._posteriors.pop(evidence, None)
        if found is None or not self._suffices(found):
            found = self._recalled(evidence) or self._updated(evidence) or self._from_scratch(evidence)
        self._posteriors[evidence] = found
        if len(self._posteriors) > _REMEMBERED:
            oldest = next(iter(self._posteriors))
            del self._posteriors[oldest]
            self._generations.pop(oldest, None)
        return found

    def _recalled(self, evidence: Evidence) -> FactoredPosterior | None:
        found = self._recall(evidence) if self._recall else None
        if found is None or not self._holds(found):
            return None
        self.truncated |= found.exact.truncated
        return found

    def numerical_posteriors(self) -> list[tuple[Evidence, FactoredPosterior]]:
        """Those that are remembered, and would be costly to make again."""
        return [
            (evidence, each)
            for evidence, each in self._posteriors.items()
            if each.plan.numerical and not isinstance(each, UpdatedPosterior)
        ]

    def _suffices(self, posterior: FactoredPosterior) -> bool:
        if not isinstance(posterior, UpdatedPosterior):
            return True
        return self._wanted is not None and all(map(posterior.covers, self._wanted))

    def _updated(self, evidence: Evidence) -> FactoredPosterior | None:
        """From the longest prefix whose posterior knows all that is needed."""
        options = self.context.options
        bases = (each for each in prefixes(evidence) if each in self._posteriors)
        nearest = next(bases, None)
        generation = self._generations[evidence] = self._generations.get(nearest, 0) + 1 if nearest else 0
        if nearest is None or self._wanted is None or generation < self._next_update:
            return None
        if options.fractions or options.method == "importance":
            return None
        wanted, missed = [*self._pinned, *self._wanted], list[Node]()
        for past in chain([nearest], islice(bases, _BASES)):
            if len(wanted) > _MOST_PINNED:
                break
            try:
                found = updated(
                    self._history, self._posteriors[past], past, evidence, wanted, self.is_possible
                )
            except ForgottenError:
                missed = missed or self._history.frontier(past, [*evidence.terms(past.count), *wanted])
                continue
            if found is not None and found.exact.log_evidence <= _MOST_LOG_WEIGHT:
                self.particles = self.particles or PriorParticles(
                    CHECK_DRAWS, found.generator(Stream.WITNESSES)
                )
                self.truncated |= found.exact.truncated
                return found
            break
        if missed and len(wanted) <= _MOST_PINNED:
            self._pinned.update(dict.fromkeys(missed))
        else:
            self._next_update, self._pinned = generation + 1 + generation // 2, {}
        return None

    def _from_scratch(self, evidence: Evidence) -> FactoredPosterior:
        is_long = self._generations.get(evidence, 0) >= _FIRST_UPDATE
        terms = self._stacked.terms(evidence) if is_long else evidence.terms()
        found = self._planned(terms)
        if not self._holds(found):
            raise self._blame(evidence.terms(), found)
        if found.exact.log_evidence > _MOST_LOG_WEIGHT:
            raise PplError(
                "the evidence has infinite weight: the posterior is improper, "
                "or a density is infinite at an observed value",
                origin_of(terms[-1]).span,
            )
        return found

    def _blame(self, terms: list[Node], posterior: FactoredPosterior) -> PplError:
        proven = posterior.exact.log_evidence == -math.inf
        fine, failing = 0, len(terms)
        while failing - fine > 1:
            middle = (fine + failing) // 2
            earlier = self._planned(terms[:middle])
            if proven:
                holds = earlier.exact.log_evidence > -math.inf
            else:
                holds = all(
                    satisfied(part.terms, earlier.generator(Stream.POSSIBILITY))
                    for part in earlier.plan.numerical
                )
            fine, failing = (middle, failing) if holds else (fine, middle)
        culprit = terms[failing - 1]
        span, hint = origin_of(culprit).span, None
        if is_cut(culprit):
            return ImpossibleError("this loop or recursion never ends: no world leaves it", span)
        if any(
            node.op is elementwise.EQUAL and node.args[0].smooth | node.args[1].smooth
            for node in ancestors([culprit])
        ):
            hint = MEASUREMENT_HINT
        if proven:
            given = ", given the statements above it" if failing > 1 else ""
            return ImpossibleError(f"this evidence is impossible: it has probability zero{given}", span, hint)
        if clock.remaining() <= 0:
            hint = hint or "the time ran out during the search; if it is only unlikely, raise --max-time"
        message = (
            "no draw satisfied this observation: it is impossible, or too unlikely to be found by sampling"
        )
        return ImpossibleError(message, span, hint)

    def lost_mass(self, evidence: Evidence) -> float:
        """The prior probability of running past the point to which random loops were followed."""
        cuts = [each for each in evidence.terms() if is_cut(each)]
        self.context.budget.spent += CELLS_PER_NODE * len(ancestors(cuts))
        if not sources_of(cuts) & CONTINUOUS and self.context.options.method != "importance":
            alone = evidence if len(cuts) == evidence.count else reduce(Evidence, cuts, NO_EVIDENCE)
            with suppress(PplError):
                posterior = self._posteriors.get(alone) or self._planned(cuts)
                if not posterior.plan.numerical:
                    if posterior.exact.log_evidence > -math.inf:
                        self._posteriors[alone] = posterior
                    return max(0.0, -math.expm1(posterior.exact.log_evidence))
        past = [build.reduce(structural.ANY, each.args[0], each.args[0].ndim) for each in cuts]
        (values,) = prior_draws([build.less(0, build.add_all(past))], _LOSS_DRAWS, np.random.default_rng(0))
        return float(values.mean())


def _alike(a: Evidence | None, b: Evidence | None) -> bool:
    """Whether two lists end in the same conditions, as those of two queries do."""
    while a is not b:
        if a is None or b is None or a.count != b.count or a.latest is None or b.latest is None:
            return False
        if not (isinstance(a.latest.op, Condition) and same(a.latest, b.latest)):
            return False
        a, b = a.earlier, b.earlier
    return True
