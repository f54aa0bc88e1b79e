"""Answers that rest on numbers too small for floats: values that became 0, and a loop's rarest outcomes."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.patterns import tells_zero_apart
from ppl.graph.evidence import NO_EVIDENCE, Evidence, TermFilter
from ppl.graph.loop_summary import Ending, LoopMethod, LoopMethodError
from ppl.graph.node import Node, apply, constant
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise
from ppl.graph.procedure import Call
from ppl.graph.stochastic import Draw, family_of
from ppl.graph.traverse import Fold, ancestors, dependence, draws_under
from ppl.inference.engine import Engine
from ppl.inference.errors import ImpossibleError
from ppl.inference.expectations import Expectations
from ppl.inference.loops.law import NEARLY_UNDERFLOWED
from ppl.inference.report import Report
from ppl.interpreter.interpreter import Interpreter
from ppl.queries.context import QueryContext

_NEGLIGIBLE = 1e-9
_LAST_FLOATS = 1e-322  # a test against 0 itself would be decided by bounds, which do not underflow
_LEAST_LOG_EVIDENCE = -600.0  # above it, outcomes whose chances are below e^-708 have no part in it
_MAYBE_POSSIBLE = "a loop or recursion takes chances below 1e-308 for 0; --fractions keeps them"


class UnderflowWatch:
    """Flags an answer that tests a value against 0, or takes its logarithm, where it has underflowed.

    A value is taken to have done so if it can be 0, and it or an earlier one can come near to underflow.
    """

    def __init__(self) -> None:
        self._sizes: Fold[float] = Fold(lambda node: _least_size(node, self._sizes.known))
        self._is_tested = dependence(lambda node: self._tested_by(node) is not None)
        self._testing_terms = TermFilter(self._is_tested)

    def note(self, query: QueryContext, nodes: Sequence[Node]) -> None:
        if query.run.fractions:
            return
        roots = [*filter(self._is_tested, nodes), *self._testing_terms(query.evidence)]
        for node in ancestors(roots):
            if (value := self._tested_by(node)) is None:
                continue
            earliest = next(filter(self._may_be_tiny, ancestors([value])))
            if _has_underflowed(query, node, value, earliest):
                query.report.problems.append(
                    "it reads a value that becomes too small for a float, and is then taken for 0; "
                    "keep its logarithm instead, or use --fractions"
                )
                return

    def _tested_by(self, node: Node) -> Node | None:
        values = node.args if tells_zero_apart(node) else ()
        return next(filter(self._may_be_tiny, values), None)

    def _may_be_tiny(self, node: Node) -> bool:
        return bool(node.sources) and self._sizes(node) < NEARLY_UNDERFLOWED


def _least_size(node: Node, known: Mapping[Node, float]) -> float:
    """A rough guess at how near to 0 it can come without being 0, which says only where to look."""
    if node.kind != Kind.REAL:
        return 1.0
    if node.value is not None:
        return float(np.min(np.abs(node.value), where=np.abs(node.value) > 0, initial=1.0))
    if isinstance(node.op, Draw):
        return 0.0 if isinstance(family_of(node), Call) else 1.0
    sizes = [known[arg] for arg in node.args]
    if node.smooth:  # a continuous value seldom comes as near as its bounds allow
        return min(sizes, default=1.0)
    if node.op is elementwise.MULTIPLY:
        return math.prod(sizes)
    if node.op is elementwise.DIVIDE and math.isfinite(most := max(1.0, *map(abs, node.args[1].bounds))):
        return sizes[0] / most
    return min([1.0, *sizes, *filter(None, map(abs, node.bounds))])


def _has_underflowed(query: QueryContext, test: Node, value: Node, earliest: Node) -> bool:
    """Under the evidence before any term that makes the test, as that may rule the zeros out."""
    evidence = stage = query.evidence
    makes_it = dependence(lambda node: node is test)
    while stage.earlier is not None and stage.latest is not None:
        evidence = stage.earlier if makes_it(stage.latest) else evidence
        stage = stage.earlier
    expectations = Expectations(query.engine.posterior(evidence), Report())
    least = 0 if test.op is elementwise.LOG else _NEGLIGIBLE * min(query.report.rarest, 1)
    if not np.any(expectations.mean(_is_within(value, _LAST_FLOATS))[0] > least):
        return False
    tiny = (
        build.both(_is_within(each, NEARLY_UNDERFLOWED), build.negation(_is_within(each, _LAST_FLOATS)))
        for each in (value, earliest)
    )
    return any(np.any(expectations.mean(each)[0] > 0) for each in tiny)


def _is_within(node: Node, size: float) -> Node:
    return apply(elementwise.LESS, apply(elementwise.ABSOLUTE, node), constant(size))


def note_rare_outcomes(run: Interpreter, engine: Engine, report: Report) -> None:
    """A chain's chances are floats, so they cannot weigh evidence that points to its very rarest outcomes.

    A `for` is then unrolled, as elimination keeps logarithms.
    """
    for ending in run.endings:
        summary = ending.summary
        try:
            if run.fractions or not (
                _points_to_rare_outcomes(ending, run.evidence, engine)
                or _points_to_faint_starts(ending, run.evidence, engine)
            ):
                continue
        except ImpossibleError as error:
            if not summary.can_unroll:
                error.hint = error.hint or _MAYBE_POSSIBLE
                raise
        if summary.can_unroll and not run.is_inner:
            raise LoopMethodError(LoopMethod.STATES)
        report.problems.append(
            "the evidence may point to outcomes of a loop or recursion whose chances are too small for "
            "a float; use --fractions"
        )


def _points_to_rare_outcomes(ending: Ending, evidence: Evidence, engine: Engine) -> bool:
    summary = ending.summary
    may_matter = summary.underflows or (summary.can_unroll and summary.rewards)
    if not may_matter or not _is_observed(ending, evidence):
        return False
    before, after = (engine.posterior(each).exact.log_evidence for each in (ending.after, evidence))
    return not after - before > _LEAST_LOG_EVIDENCE


def _points_to_faint_starts(ending: Ending, evidence: Evidence, engine: Engine) -> bool:
    """Whether the other evidence favours starts from which the loop's own observations underflow."""
    if not ending.summary.is_faint:
        return False
    whole = engine.posterior(evidence).exact.log_evidence
    if whole > _LEAST_LOG_EVIDENCE:
        return False
    own = ending.summary.terms[-1]
    others = reduce(Evidence, (each for each in evidence.terms() if each is not own), NO_EVIDENCE)
    return bool(whole - engine.posterior(others).exact.log_evidence < _LEAST_LOG_EVIDENCE)


def _is_observed(ending: Ending, evidence: Evidence) -> bool:
    later = draws_under(evidence.terms(after=ending.after.count))
    return not set(later).isdisjoint(draws_under(ending.summary.outputs))
