"""A discrete question, case by case: Bayes' rule, the law of total probability and a table of losses.

The posterior and the evidence are read from the solver that gave the answer, and the prior from the same
model without its evidence. A table is shown only if it adds up to the answer that was given.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.evidence import NO_EVIDENCE
from ppl.graph.node import CONTINUOUS, Node, apply, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.ops import structural
from ppl.graph.stochastic import ExactWeight, Factor, Term, family_of, is_cut
from ppl.graph.traverse import ancestors, draws_under
from ppl.inference.budget import Budget
from ppl.inference.engine import Engine
from ppl.inference.errors import IntractableError
from ppl.inference.report import Report
from ppl.inference.sequential import ForgottenError
from ppl.queries.context import QueryContext, Question
from ppl.render.explaining.board import Passage, Sheet, figure, from_log, listed, quotation
from ppl.render.names import Named, named_nodes, spelt, written_evidence
from ppl.render.spelling import brief

_MOST_ROWS = 20
_MOST_COMBINATIONS = 12  # of several variables; past it, fewer variables make a clearer table
_MOST_VARIABLES = 4
_MOST_NODES, _MOST_DRAWN = 600, 64  # of a small model
_MOST_ACTIONS = 6
_AGREEMENT = 1e-9
_UNAVAILABLE = (PplError, IntractableError, DeclinedError, ForgottenError)


class _Cases(NamedTuple):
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


def by_cases(question: Question) -> Passage:
    """Nothing, if the question is not small, discrete and exact."""
    context = copy(question.context)
    context.report = Report()
    with suppress(*_UNAVAILABLE):
        if question.operator in _WORKED and _is_small(context, question):
            question = question._replace(context=context)
            for variables in _partitions(question):
                if (cases := _cases(context, variables)) is not None:
                    return _WORKED[question.operator](question, cases)
    return ()


def _is_small(context: QueryContext, question: Question) -> bool:
    terms, nodes = context.evidence.terms(), [each.node for each in question.subjects]
    draws = draws_under([*terms, *nodes])
    return not (
        context.posterior.plan.numerical
        or context.posterior.options.method == "importance"
        or len(ancestors([*terms, *nodes])) > _MOST_NODES
        or sum(each.size for each in draws) > _MOST_DRAWN
        or not all(family_of(each).proper for each in draws)
        or any(is_cut(each) or (isinstance(each.op, Factor) and each.op.of_prior) for each in terms)
        or not all(each.endless.always(0) and each.cut_off.always(0) for each in context.run.endings)
    )


def _nearest(roots: Sequence[Node], names: Mapping[Node, Named]) -> list[Named]:
    """The named discrete scalars that the roots rest on most directly, oldest first."""
    usable = {node for node in names if not (node.shape or node.smooth)}
    reached = {*roots, *(arg for node in ancestors(roots, usable) for arg in node.args)}
    return [names[node] for node in sorted(reached & usable, key=lambda node: node.serial)]


def _partitions(question: Question) -> Iterator[Sequence[Named]]:
    """Sets of variables whose values could be the rows, the most telling first."""
    names, subjects = named_nodes(question.context.run), question.subjects
    nodes = [each.node for each in subjects]
    if question.operator in ("P", "E", "Decide"):
        # What no evidence weighs is a prediction, and is explained by its causes.
        is_predicted = nodes[0] in names and nodes[0] not in ancestors(question.context.evidence.terms())
        causes = _nearest(nodes[0].args, names) if is_predicted or nodes[0].smooth else []
        near = causes or _nearest(nodes, names)
        if question.operator == "Decide" and len(near) == 1:
            near = _nearest(near[0].tensor.node.args, names) if not _is_drawn(near[0]) else near
        yield from (near[:count] for count in range(min(len(near), _MOST_VARIABLES), 0, -1))
    texts = question.texts if len(question.texts) == len(subjects) else [""] * len(subjects)
    own = [names.get(each.node) or Named(text or "value", each) for each, text in zip(subjects, texts)]
    if len(own) <= _MOST_VARIABLES and not any(node.shape or node.smooth for node in nodes):
        yield own


def _is_drawn(variable: Named) -> bool:
    return variable.tensor.node in draws_under([variable.tensor.node])


def _cases(context: QueryContext, variables: Sequence[Named]) -> _Cases | None:
    node = build.join([each.tensor.node for each in variables])
    if not math.isfinite(node.bounds[1] - node.bounds[0]):
        return None
    engine = context.engine.context
    alone = Engine(engine._replace(draws=list, budget=Budget.of(engine.options)))
    before = QueryContext(context.run, alone, NO_EVIDENCE, Report()).exact_table(node)
    if before is None or not 1 < len(before[0]) <= (_MOST_ROWS if node.size == 1 else _MOST_COMBINATIONS):
        return None
    if (after := context.exact_table(node)) is None:
        return None
    chances = {tuple(outcome): chance for outcome, chance in zip(after[0].tolist(), after[1])}
    posterior = np.array([chances.pop(tuple(each), 0) for each in before[0].tolist()], after[1].dtype)
    return None if chances else _Cases(variables, before[0], before[1], posterior)


def _shares(context: QueryContext, cases: _Cases, node: Node) -> Array:
    """[case, element]: the posterior mean of a value where the case holds, and of 0 elsewhere."""
    which = build.join([each.tensor.node for each in cases.variables])
    holds = build.reduce(structural.ALL, build.equal(which, constant(cases.outcomes, which.kind)), 1)
    parts = context.substituted(build.where(build.unsqueeze(holds), build.flatten(node), 0))
    posterior = context.posterior
    found = posterior.try_closed_form(
        [parts], lambda moments, own: posterior.exact.mean(moments.mean(own[0])), context.report
    )
    if found is None:
        raise DeclinedError
    return found


def _require_agreement(shares: Array, answer: Array) -> None:
    sizes = np.abs(as_floats(shares)).sum(axis=0)
    if not np.all(np.abs(as_floats(shares).sum(axis=0) - as_floats(answer).ravel()) <= _AGREEMENT * sizes):
        raise DeclinedError


def _exact_evidence(context: QueryContext) -> Fraction | None:
    """Under --fractions, the product of the weights, averaged over the prior."""
    terms, weight = context.evidence.terms(), constant(1)
    if not context.run.fractions or any(each.sources & CONTINUOUS for each in terms):
        return None
    for each in terms:
        assert isinstance(each.op, Term)
        own = apply(ExactWeight(each.op), *each.args)
        weight = weight * build.reduce(structural.PRODUCT, own, own.ndim)
    with suppress(*_UNAVAILABLE):
        found = Fraction(context.engine.posterior(NO_EVIDENCE).exact.mean(weight).item())
        if math.isclose(found, math.exp(context.posterior.exact.log_evidence), rel_tol=_AGREEMENT):
            return found
    return None


def _has_evidence(context: QueryContext) -> bool:
    return any(each.sources for each in context.evidence.terms())


def _bayes_rule(context: QueryContext, cases: _Cases) -> Passage:
    log_evidence, exact = context.posterior.exact.log_evidence, _exact_evidence(context)

    def times_evidence(share: Any) -> str:
        if exact is not None:
            return figure(exact * share)
        return from_log(log_evidence + math.log(share)) if share else "0"

    rows = tuple(
        (
            *cases.labels(row),
            figure(prior),
            times_evidence(after / prior),
            times_evidence(after),
            figure(after),
        )
        for row, (prior, after) in enumerate(zip(cases.prior.tolist(), cases.posterior.tolist()))
    )
    blank, total = ("",) * (len(cases.names) - 1), times_evidence(1)
    evidence = listed(map(quotation, written_evidence(context.evidence.terms())), 3, "; ")
    return (
        f"Bayes' rule, given {evidence}",
        Sheet(
            (*cases.names, "prior", "likelihood", "product", "posterior"),
            rows,
            len(cases.names),
            ("total", *blank, "1", "", total, "1"),
        ),
        f"  product = prior * likelihood, and posterior = product / {_grouped(total)}",
    )


def _grouped(text: str) -> str:
    return f"({text})" if "/" in text else text


def _distribution(question: Question, cases: _Cases) -> Passage:
    return _bayes_rule(question.context, cases) if _has_evidence(question.context) else ()


def _mode(question: Question, cases: _Cases) -> Passage:
    if _has_evidence(question.context):
        return (
            *_bayes_rule(question.context, cases),
            f"  {quotation(question.text)} is the row of greatest posterior",
        )
    rows = tuple((*cases.labels(row), figure(chance)) for row, chance in enumerate(cases.posterior))
    sheet = Sheet((*cases.names, "probability"), rows, len(cases.names))
    return f"{quotation(question.text)} is the row of greatest probability", sheet


def _average(question: Question, cases: _Cases) -> Passage:
    context, (subject,), answer = question.context, question.subjects, question.answer
    if subject.node.shape or answer is None:
        return ()
    shares = _shares(context, cases, subject.node)
    _require_agreement(shares, answer)
    rule = _bayes_rule(context, cases) if _has_evidence(context) else ()
    possible = np.flatnonzero(cases.posterior > 0)
    means = shares[possible, 0] / cases.posterior[possible]
    text, result = quotation(question.text), figure(answer.item())
    if question.operator == "P" and rule and np.isin(as_floats(means).round(12), (0, 1)).all():
        parts = [figure(each) for each in shares[:, 0] if each]
        rows = "the posterior of the row" if len(parts) == 1 else "the posteriors of the rows"
        addition = f"{' + '.join(parts)} = " if len(parts) > 1 else ""
        return (*rule, f"  {text} = {addition}{result}, {rows} where it holds")
    if [each.tensor.node for each in cases.variables] == [subject.node] and question.operator == "P":
        return ()  # the table would only repeat the answer
    asked = f"{question.operator}({quotation(', '.join(question.texts))} | case)"
    names, blank = cases.names, ("",) * (len(cases.names) - 1)
    sheet = Sheet(
        (*names, "posterior" if rule else "probability", asked, "product"),
        tuple(
            (*cases.labels(row), figure(cases.posterior[row]), figure(mean), figure(shares[row, 0]))
            for row, mean in zip(possible.tolist(), means)
        ),
        len(names),
        ("total", *blank, "1", "", result),
    )
    return (*rule, f"{text} is the average over the cases of {', '.join(names)}", sheet)


def _losses(question: Question, cases: _Cases) -> Passage:
    context, (losses,), answer = question.context, question.subjects, question.answer
    if answer is None or len(question.actions) > _MOST_ACTIONS:
        return ()
    shares = _shares(context, cases, losses.node)
    _require_agreement(shares, answer)
    rule = _bayes_rule(context, cases) if _has_evidence(context) else ()
    rows = tuple(
        (*cases.labels(row), figure(chance), *(figure(each / chance) for each in shares[row]))
        for row, chance in enumerate(cases.posterior)
        if chance
    )
    names, blank = cases.names, ("",) * len(cases.names)
    sheet = Sheet(
        (*names, "posterior" if rule else "probability", *map(brief, question.actions)),
        rows,
        len(names),
        ("expected", *blank, *map(figure, answer)),
    )
    return (*rule, f"the {_stake(question)} of each action, in each case", sheet, _verdict(question))


def _stake(question: Question) -> str:
    return "utility" if question.maximize else "loss"


def _verdict(question: Question) -> str:
    assert question.answer is not None
    order = np.argsort(-question.answer if question.maximize else question.answer, kind="stable")
    best = brief(question.actions[int(order[0])])
    return f"  {best} has the {'greatest' if question.maximize else 'least'} expected {_stake(question)}"


def expected_losses(question: Question) -> Passage:
    """For a decision whose cases cannot be listed."""
    if question.answer is None or len(question.actions) > _MOST_ROWS or np.isnan(question.answer).any():
        return ()
    rows = tuple((brief(action), figure(loss)) for action, loss in zip(question.actions, question.answer))
    sheet = Sheet(("action", f"expected {_stake(question)}"), rows)
    return f"the {_stake(question)} of each action, averaged over the posterior", sheet, _verdict(question)


_WORKED = {"": _distribution, "MAP": _mode, "P": _average, "E": _average, "Decide": _losses}
