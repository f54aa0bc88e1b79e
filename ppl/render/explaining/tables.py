"""A small question, case by case: Bayes' rule, the law of total probability and a table of losses.

A table is shown only if it adds up to the answer that was given.
"""

from collections.abc import Iterator

import numpy as np

from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Condition, Draw, Observe, family_of, origin_of
from ppl.graph.traverse import ancestors, direct_draws
from ppl.inference.wording import listed, titles
from ppl.queries.context import QueryContext, Question
from ppl.render.explaining.board import MOST_ROWS, Passage, Sheet, figure, from_log, quotation
from ppl.render.explaining.cases import (
    Cases,
    exact_evidence,
    log_products,
    require_agreement,
    shares_of,
)
from ppl.render.explaining.names import written_case, written_evidence
from ppl.render.spelling import brief

_MOST_ACTIONS = 6


def by_cases(question: Question, cases: Cases) -> list[Passage]:
    """Raises DeclinedError if the cases do not add up."""
    conclusion = list(_CONCLUSIONS[question.operator](question, cases))
    return [_bayes_rule(question, cases), *conclusion] if _has_evidence(question.context) else conclusion


def can_tabulate(question: Question) -> bool:
    if question.operator == "Decide":
        return len(question.actions) <= _MOST_ACTIONS
    if question.operator in ("Var", "SD", "MAP") and question.subjects[0].node.smooth:
        return False
    return question.operator in _CONCLUSIONS and not (question.answer is not None and question.answer.ndim)


def _has_evidence(context: QueryContext) -> bool:
    return any(each.sources for each in context.evidence.terms())


def _is_event(term: Node) -> bool:
    """Whether its weight is surely a probability, and not a density or a factor."""
    if isinstance(term.op, Observe):
        return family_of(term).discrete
    equalities = (each for each in ancestors([term], through_draws=False) if each.op is elementwise.EQUAL)
    return isinstance(term.op, Condition) and not any(arg.smooth for each in equalities for arg in each.args)


def _bayes_rule(question: Question, cases: Cases) -> Passage:
    context, case = question.context, written_case(question)
    if (exact := exact_evidence(context)) is not None:
        total, products = figure(exact), _figures(exact * cases.posterior)
        likelihoods = _figures(exact * cases.posterior / cases.prior)
    else:
        logs = np.array(list(log_products(context, cases)))
        total, products = from_log(context.posterior.exact.log_evidence), list(map(from_log, logs))
        likelihoods = list(map(from_log, logs - np.log(as_floats(cases.prior))))
    columns = zip(_figures(cases.prior), likelihoods, products, _figures(cases.posterior))
    rows = tuple((*cases.labels(row), *cells) for row, cells in enumerate(columns))
    terms, blank = context.evidence.terms(), ("",) * (len(cases.names) - 1)
    likelihood = f"{'P' if all(map(_is_event, terms)) else 'p'}(evidence | {', '.join(cases.names)})"
    divisor = f"({total})" if "/" in total else total
    given = filter(None, [written_evidence(terms[:-1] if case else terms), case])
    return (
        f"Bayes' rule, given {'; '.join(given)}",
        Sheet(
            (*cases.names, "prior", "likelihood", "product", "posterior"),
            rows,
            len(cases.names),
            ("total", *blank, "1", "", total, "1"),
        ),
        f"  likelihood = {likelihood}, product = prior * likelihood, posterior = product / {divisor}",
    )


def _sheet(question: Question, cases: Cases, columns: dict[str, list[str]], totals: list[str]) -> Sheet:
    """The possible cases with their chances, and further columns, which have a cell for each of those."""
    names, possible = cases.names, np.flatnonzero(cases.posterior).tolist()
    rows = zip(possible, *columns.values())
    return Sheet(
        (*names, "posterior" if _has_evidence(question.context) else "probability", *columns),
        tuple((*cases.labels(row), figure(cases.posterior[row]), *cells) for row, *cells in rows),
        len(names),
        (totals[0], *[""] * (len(names) - 1), *totals[1:]) if totals else (),
    )


def _figures(numbers: Array) -> list[str]:
    return list(map(figure, numbers))


def _distribution(question: Question, cases: Cases) -> Iterator[Passage]:
    nodes = [each.node for each in question.subjects]
    if nodes[0].smooth:
        names = ", ".join(cases.names)
        yield (f"its distribution is a mixture over the cases of {names}, each weighted by its chance",)
    elif not _has_evidence(question.context) and not any(isinstance(node.op, Draw) for node in nodes):
        draws, solved = direct_draws(nodes), {each.span for each in question.scene.endings}
        if not all(origin_of(each).span in solved for each in draws):
            yield (f"the probability of each value adds up the outcomes of {titles(draws)} that give it",)


def _best(scores: Array) -> Array:
    """The places of the greatest, with any that only round-off parts from it."""
    return np.flatnonzero(np.isclose(scores, scores.max(), rtol=1e-12, atol=0))


def _mode(question: Question, cases: Cases) -> Iterator[Passage]:
    text, chances = quotation(question.text), as_floats(cases.posterior)
    row = "one of the rows" if len(_best(chances)) > 1 else "the row"
    if _has_evidence(question.context):
        yield (f"{text} is {row} of greatest posterior",)
    else:
        yield f"{text} is {row} of greatest probability", _sheet(question, cases, {}, [])


def _conditional_means(question: Question, cases: Cases) -> tuple[Array, Array]:
    """[possible case, element]: the subject's mean in each case, and that times the case's chance."""
    assert question.answer is not None
    shares = shares_of(question.context, cases, question.subjects[0].node)
    possible = np.flatnonzero(cases.posterior)
    require_agreement(shares, question.answer)
    return shares[possible] / cases.posterior[possible, None], shares[possible]


def _average(question: Question, cases: Cases) -> Iterator[Passage]:
    assert question.answer is not None
    means, shares = (each[:, 0] for each in _conditional_means(question, cases))
    text, result, names = quotation(question.text), figure(question.answer.item()), ", ".join(cases.names)
    is_own = [each.tensor.node for each in cases.variables] == [question.subjects[0].node]
    is_decided = question.operator == "P" and np.isin(as_floats(means).round(12), (0, 1)).all()
    if is_decided and _has_evidence(question.context):
        parts = _figures(shares[shares != 0])
        addition, rows = (f"{' + '.join(parts)} = ", "rows") if len(parts) > 1 else ("", "row")
        yield (
            f"{text} = {addition}{result}, from the {rows} where it holds"
            if parts
            else f"{text} = 0: it holds in no possible row",
        )
    elif is_decided and is_own:
        if isinstance(question.subjects[0].node.op, Draw):
            yield (f"{text} = {result}, by the model alone: there is no evidence",)
    elif is_decided:
        column = {"where it holds": [figure(each) if each else "" for each in shares]}
        yield (
            f"{text} adds up the cases in which it holds",
            _sheet(question, cases, column, ["total", "1", result]),
        )
    elif is_own:
        sheet = _sheet(question, cases, {"product": _figures(shares)}, ["total", "1", result])
        yield f"{text} weighs each value by its chance", sheet
    else:
        asked = f"{question.operator}({quotation(', '.join(question.texts))} | case)"
        columns = {asked: _figures(means), "product": _figures(shares)}
        sheet = _sheet(question, cases, columns, ["total", "1", "", result])
        yield f"{text} is the weighted average over the cases of {names}", sheet


def _spread(question: Question, cases: Cases) -> Iterator[Passage]:
    assert question.answer is not None
    possible, answer = np.flatnonzero(cases.posterior), question.answer
    values, chances = cases.outcomes[possible, 0], cases.posterior[possible]
    mean, is_sd = values @ chances, question.operator == "SD"
    squares = (values - mean) ** 2
    require_agreement((squares * chances)[:, None], answer**2 if is_sd else answer)
    columns = {"squared distance": _figures(squares), "product": _figures(squares * chances)}
    what = "the square root of the" if is_sd else "the"
    yield (
        f"{quotation(question.text)} is {what} average squared distance from the mean, {figure(mean)}",
        _sheet(question, cases, columns, ["total", "1", "", figure(squares @ chances)]),
    )


def _losses(question: Question, cases: Cases) -> Iterator[Passage]:
    assert question.answer is not None
    means, _ = _conditional_means(question, cases)
    columns = {brief(action): _figures(own) for action, own in zip(question.actions, means.T)}
    if len(columns) < len(question.actions):  # long names that are clipped alike
        yield expected_losses(question)
        return
    sheet = _sheet(question, cases, columns, ["expected", "", *_figures(question.answer)])
    yield f"the {_stake(question)} of each action, in each case", sheet, _verdict(question)


def _stake(question: Question) -> str:
    return "utility" if question.maximize else "loss"


def _verdict(question: Question) -> str:
    assert question.answer is not None
    best = [brief(question.actions[at]) for at in _best(question.answer * (1 if question.maximize else -1))]
    winners = f"{listed(best)} {'tie for' if len(best) > 1 else 'has'}"
    return f"  {winners} the {'greatest' if question.maximize else 'least'} expected {_stake(question)}"


def expected_losses(question: Question) -> Passage:
    """For a decision whose cases cannot be listed."""
    if question.answer is None or len(question.actions) > MOST_ROWS or np.isnan(question.answer).any():
        return ()
    rows = tuple((brief(action), figure(loss)) for action, loss in zip(question.actions, question.answer))
    sheet = Sheet(("action", f"expected {_stake(question)}"), rows)
    return f"the {_stake(question)} of each action, averaged over the posterior", sheet, _verdict(question)


_CONCLUSIONS = {
    "": _distribution,
    "MAP": _mode,
    "P": _average,
    "E": _average,
    "Var": _spread,
    "SD": _spread,
    "Decide": _losses,
}
