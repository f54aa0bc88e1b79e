"""The cases into which a small question splits, with their chances before and after the evidence.

The posterior and the evidence are read from the solver that gave the answer, and the prior from the same
model without its evidence.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ppl.clock import OutOfTimeError
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.evidence import NO_EVIDENCE, Check
from ppl.graph.node import CONTINUOUS, Node, apply, as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import structural
from ppl.graph.stochastic import Draw, ExactWeight, Factor, Term, family_of, is_cut, origin_of
from ppl.graph.traverse import ancestors, direct_draws, draws_under
from ppl.inference.budget import Budget
from ppl.inference.engine import Engine
from ppl.inference.errors import IntractableError
from ppl.inference.report import Report
from ppl.inference.sequential import ForgottenError
from ppl.queries.context import QueryContext, Question
from ppl.render.explaining.board import MOST_ROWS, quotation
from ppl.render.explaining.names import Named, named_elements, named_nodes, spelt

_MOST_COMBINATIONS = 12  # of several variables; past it, fewer variables make a clearer table
_MOST_VARIABLES = 4
_MOST_NODES, _MOST_DRAWN = 600, 64  # of a small model
_AGREEMENT = 1e-9
_UNDERFLOW = -700  # the log of about the least float
_MOST_VALUES = 1000  # of a draw
UNAVAILABLE = (PplError, IntractableError, DeclinedError, ForgottenError, OutOfTimeError)


class Cases(NamedTuple):
    """The joint values of some variables, one a row, with their chances before and after the evidence."""

    variables: Sequence[Named]
    outcomes: Array
    prior: Array
    posterior: Array

    def labels(self, row: int) -> tuple[str, ...]:
        tensors = (each.tensor for each in self.variables)
        return tuple(spelt(code, t.node.kind, t.labels) for code, t in zip(self.outcomes[row], tensors))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(quotation(each.name) for each in self.variables)


def cases_of(question: Question) -> Cases | None:
    nodes = [*question.context.evidence.terms(), *(each.node for each in question.subjects)]
    # One long count is cheap to list. Several, or a heavy tail, may cost far more than the answer did.
    long = [each for each in draws_under(nodes) if not each.smooth and not _is_short(each)]
    if sum(each.size for each in long) > 1 or any(each.sources & CONTINUOUS for each in long):
        return None
    found = (_cases(question, variables) for variables in _partitions(question))
    return next(filter(None, found), None)


def by_element(question: Question) -> list[Question]:
    """A question about a short array or family, as one about each of its elements."""
    operator, answer = question.operator, question.answer
    if operator in ("MAP", "Decide"):
        return []
    return [
        question._replace(
            text=f"{operator}({name})",
            texts=[name],
            subjects=[tensor],
            answer=None if answer is None else answer.ravel()[at, ...],
        )
        for at, (name, tensor) in enumerate(named_elements(question.scene.names, question.subjects))
    ]


def is_small(question: Question) -> bool:
    """Whether its model is small and exact, and has a prior that its evidence can be told apart from."""
    context = question.context
    terms, nodes = context.evidence.terms(), [each.node for each in question.subjects]
    draws, endings = draws_under([*terms, *nodes]), question.scene.endings
    return not (
        context.posterior.plan.numerical
        or context.posterior.options.method == "importance"
        or len(ancestors([*terms, *nodes])) > _MOST_NODES
        or sum(each.size for each in draws) > _MOST_DRAWN
        or not all(family_of(each).proper for each in draws)
        or any(is_cut(each) or (isinstance(each.op, Factor) and each.op.of_prior) for each in terms)
        or any(
            each.summary.terms or not (each.endless.always(0) and each.cut_off.always(0)) for each in endings
        )
    )


def _nearest(roots: Sequence[Node], names: Mapping[Node, Named]) -> list[Named]:
    """The named discrete scalars that the roots rest on most directly, oldest first."""
    usable = {node for node in names if not (node.shape or node.smooth)}
    reached = {*roots, *(arg for node in ancestors(roots, usable) for arg in node.args)}
    return [names[node] for node in sorted(reached & usable, key=lambda node: node.serial)]


def _partitions(question: Question) -> Iterator[Sequence[Named]]:
    """Sets of variables whose values could be the rows, the most telling first."""
    context, subjects = question.context, question.subjects
    names, nodes = named_nodes(question.scene.names), [each.node for each in subjects]
    if question.operator in ("P", "E", "Decide") or nodes[0].smooth:
        causes = _causes(question, names)
        near = [each for each in causes if _is_open(context, each)] or causes[:1]
        yield from (near[:count] for count in range(min(len(near), _MOST_VARIABLES), 0, -1))
    texts = question.texts if len(question.texts) == len(subjects) else [""] * len(subjects)
    own = [names.get(each.node) or Named(text or "value", each) for each, text in zip(subjects, texts)]
    own = named_elements(question.scene.names, subjects) or own
    if len(own) <= _MOST_VARIABLES and all(_can_be_listed(each.tensor.node, question) for each in own):
        yield own


def _can_be_listed(node: Node, question: Question) -> bool:
    """Under --fractions, a loop's counter gives way to a draw that shares no more than the answer with it."""
    summaries = [each.summary for each in question.scene.endings]
    real = set(draws_under([output for each in summaries for output in each.outputs]))
    places = {origin_of(reward).span for each in summaries for reward in each.rewards}
    has_stand_in = any(each not in real and origin_of(each).span in places for each in draws_under([node]))
    return not (node.shape or node.smooth or (has_stand_in and node.kind != Kind.BOOL))


def _causes(question: Question, names: Mapping[Node, Named]) -> list[Named]:
    """What no evidence weighs is a prediction, and is explained by what it rests on."""
    context, node = question.context, question.subjects[0].node
    if node.smooth:
        return _nearest(node.args, names) or _nearest([context.substituted(node)], names)
    is_predicted = node in names and node not in ancestors(context.evidence.terms())
    near = (_nearest(node.args, names) if is_predicted else []) or _nearest([node], names)
    if question.operator == "Decide" and len(near) == 1 and not isinstance(near[0].tensor.node.op, Draw):
        return _nearest(near[0].tensor.node.args, names)
    return near


def _is_short(draw: Node) -> bool:
    return draw.bounds[1] - draw.bounds[0] < _MOST_VALUES


def _is_bounded(node: Node) -> bool:
    return math.isfinite(node.bounds[1] - node.bounds[0])


def _is_open(context: QueryContext, variable: Named) -> bool:
    """Whether the evidence leaves it more than one value, but not endlessly many."""
    node = variable.tensor.node
    table = context.exact_table(build.flatten(node)) if _is_bounded(node) else None
    return table is not None and len(np.flatnonzero(table[1])) > 1


def _follows_from_parameters(context: QueryContext, node: Node) -> bool:
    """As `bias > 0.5` and a coin's next flip do, which the update of `bias` explains better than a table."""
    weighed = set(draws_under(context.evidence.terms()))
    return bool(node.sources & CONTINUOUS) and any(
        each.smooth or each not in weighed for each in direct_draws([node])
    )


def _cases(question: Question, variables: Sequence[Named]) -> Cases | None:
    context = question.context
    node = build.join([each.tensor.node for each in variables])
    if not _is_bounded(node) or _follows_from_parameters(context, node):
        return None
    engine = context.engine.context
    alone = Engine(engine._replace(draws=list, budget=Budget.of(engine.options)))
    prior = QueryContext(context.run, alone, NO_EVIDENCE, Report())
    if _needs_evidence(prior, question.scene.checks, max(each.tensor.node.serial for each in variables)):
        return None
    before = prior.exact_table(node)
    if before is None or not 1 < len(before[0]) <= (MOST_ROWS if node.size == 1 else _MOST_COMBINATIONS):
        return None
    if (after := context.exact_table(node)) is None:
        return None
    chances = {tuple(outcome): chance for outcome, chance in zip(after[0].tolist(), after[1])}
    posterior = np.array([chances.pop(tuple(each), 0) for each in before[0].tolist()], after[1].dtype)
    return None if chances else Cases(variables, before[0], before[1], posterior)


def _needs_evidence(prior: QueryContext, checks: Sequence[Check], serial: int) -> bool:
    """Whether something up to that node is valid only given the evidence, so that there is no prior."""
    violations = (each.violated for each in checks if each.violated.serial < serial)
    tables = (prior.exact_table(build.flatten(each)) for each in violations)
    return any(table is None or table[0].any() for table in tables)


def _holds(cases: Cases) -> Node:
    which = build.join([each.tensor.node for each in cases.variables])
    return build.reduce(structural.ALL, build.equal(which, constant(cases.outcomes, which.kind)), 1)


def log_products(context: QueryContext, cases: Cases) -> Iterator[float]:
    """The log of each case's prior times its likelihood, even where its posterior has underflowed."""
    for row, chance in enumerate(cases.posterior):
        if chance:
            yield context.posterior.exact.log_evidence + math.log(chance)
            continue
        try:
            own = context.given(build.take(_holds(cases), np.asarray(row))).posterior.exact.log_evidence
        except PplError:  # the case is impossible
            own = -math.inf
        # A larger weight is a density, and counts for nothing beside the other cases' masses.
        yield own if own < context.posterior.exact.log_evidence + _UNDERFLOW else -math.inf


def shares_of(context: QueryContext, cases: Cases, node: Node) -> Array:
    """[case, element]: the posterior mean of a value where the case holds, and of 0 elsewhere."""
    parts = context.substituted(build.where(build.unsqueeze(_holds(cases)), build.flatten(node), 0))
    posterior = context.posterior
    found = posterior.try_closed_form(
        [parts], lambda moments, own: posterior.exact.mean(moments.mean(own[0])), context.report
    )
    if found is None:
        raise DeclinedError
    return found


def require_agreement(shares: Array, answer: Array) -> None:
    sizes = np.abs(as_floats(shares)).sum(axis=0)
    if not np.all(np.abs(as_floats(shares).sum(axis=0) - as_floats(answer).ravel()) <= _AGREEMENT * sizes):
        raise DeclinedError


def exact_evidence(context: QueryContext) -> Fraction | None:
    """Under --fractions, the product of the weights, averaged over the prior."""
    terms, weight = context.evidence.terms(), constant(1)
    if not context.run.fractions or any(each.sources & CONTINUOUS for each in terms):
        return None
    for each in terms:
        assert isinstance(each.op, Term)
        own = apply(ExactWeight(each.op), *each.args)
        weight = weight * build.reduce(structural.PRODUCT, own, own.ndim)
    with suppress(*UNAVAILABLE):
        found = Fraction(context.engine.posterior(NO_EVIDENCE).exact.mean(weight).item())
        if math.isclose(found, math.exp(context.posterior.exact.log_evidence), rel_tol=_AGREEMENT):
            return found
    return None
