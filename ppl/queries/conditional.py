"""`given=`: an operator's answer as a function of another value, and so as a random variable."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import FALSE, Node, as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import structural
from ppl.inference.conditional_moments import ConditionalMoments
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.values.arrays import array_of
from ppl.interpreter.values.selection import gather
from ppl.interpreter.values.types import Key, Map, Tensor, Value, as_key, plain
from ppl.queries.conditional_forms import CLOSED_FORMS
from ppl.queries.context import QueryContext, leaves
from ppl.queries.sampled_inputs import OperatorCall, as_conditional
from ppl.syntax import tree

_FEW_ROWS = 64  # past this many, a closed form is tried first
_MOST_ROWS, _MOST_CELLS = 2000, 10**6
_NEGLIGIBLE = 1e-12  # where the table that is shown for an infinite support ends


class Conditional(NamedTuple):
    """`undefined` is the event that the given value is one for which there is no answer."""

    value: Value
    undefined: Node = FALSE
    table: Map | None = None

    def require_defined(self, outer: QueryContext) -> None:
        if outer.expectations.mean(self.undefined)[0] > _NEGLIGIBLE:
            raise _ruled_out()


def _ruled_out() -> PplError:
    return PplError(
        "the conditions after the bar rule out some values of given=, for which there is no answer",
        hint="put the conditions on the whole query: query E(E(x, given=y)) | c",
    )


def conditional(
    query: QueryContext, call: OperatorCall, given: Value, outside: Value, with_table: bool
) -> Conditional:
    """As a function of `outside`, which is `given` as the caller sees it: the two differ across a do(...)."""
    parts, outer = (
        [query.run.complete(leaf, "given=") for leaf in leaves(each)] for each in (given, outside)
    )
    if [(each.shape, each.labels) for each in parts] != [(each.shape, each.labels) for each in outer]:
        raise _ruled_out()
    nodes = {part.node: seen.node for part, seen in zip(parts, outer) if part.node.sources}
    if not nodes:
        return Conditional(call.answer(query))
    if any(node.smooth for node in nodes):
        with suppress(DeclinedError):
            return _in_closed_form(query, call, nodes)
        try:
            return _by_quadrature(query, call, nodes)
        except DeclinedError:
            raise PplError(
                f"given a continuous value, this {call.name} has no closed form or quadrature",
                hint="group the value into bins, as with given=floor(y / width), or fix it after a bar",
            ) from None
    options = query.posterior.options
    if _log_count(parts) > math.log(_FEW_ROWS) and not (
        with_table or options.fractions or options.method == "importance"
    ):
        with suppress(DeclinedError):
            return _in_closed_form(query, call, nodes)
    outcomes, chances, answers = _row_by_row(query, call, parts)
    seen = build.join([part.node for part in outer])
    row = _row_of(seen, outcomes)
    shown = np.flatnonzero(chances > (_NEGLIGIBLE if query.report.truncated else 0))
    return Conditional(
        answers[0] if len(answers) == 1 else gather(array_of(answers), Tensor(row)),
        build.negation(_equals(seen, build.pick(constant(outcomes), row))),
        Map({_key(given, parts, outcomes[each]): answers[each] for each in shown}) if with_table else None,
    )


def _in_closed_form(query: QueryContext, call: OperatorCall, given: Mapping[Node, Node]) -> Conditional:
    return _from_moments(query, call, ConditionalMoments(query.evidence.terms(), given))


def _by_quadrature(query: QueryContext, call: OperatorCall, given: Mapping[Node, Node]) -> Conditional:
    from ppl.inference.conditional_integrals import ConditionalIntegrals

    budget = query.posterior.context.budget
    return _from_moments(
        query, call, ConditionalIntegrals(query.evidence.terms(), given, budget, query.report)
    )


def _from_moments(query: QueryContext, call: OperatorCall, moments: ConditionalMoments) -> Conditional:
    value = CLOSED_FORMS[call.name](query, moments, *call.arguments, **call.options)
    query.report.use("conjugate")
    query.report.rational = False
    return Conditional(value, moments.ruled_out())


def _row_by_row(
    query: QueryContext, call: OperatorCall, parts: Sequence[Tensor]
) -> tuple[Array, Array, list[Value]]:
    """The outcomes in order, their probabilities, and the answer given each."""
    whole = build.join([part.node for part in parts])
    outcomes, rows = map(as_floats, query.table(whole))
    if len(outcomes) > _MOST_ROWS:
        raise PplError(
            f"given= takes {len(outcomes):,} values here, and the limit is {_MOST_ROWS:,}",
            hint="group them into bins, as with given=floor(y / width)",
        )
    if len(rows) > 1 and math.log(len(outcomes) + 0.5) < _log_count(parts):
        query.report.problems.append("given= may take values that no draw had, for which there is no answer")
    order = np.lexsort(outcomes.T[::-1])

    def answer(outcome: Array) -> Any:
        own = query.given(_equals(whole, constant(outcome)))
        own.case = parts, outcome
        return as_conditional(call.answer(own))

    return outcomes[order], rows[0, order], list(map(answer, outcomes[order]))


def _log_count(parts: Sequence[Tensor]) -> float:
    """Of the joint values that their bounds allow."""
    nodes = [part.node for part in parts if part.node.sources]
    if any(node.kind == Kind.REAL for node in nodes):
        return math.inf
    return sum(node.size * math.log1p(node.bounds[1] - node.bounds[0]) for node in nodes)


def _equals(vector: Node, outcome: Node) -> Node:
    return build.reduce(structural.ALL, build.equal(vector, outcome))


def _row_of(vector: Node, outcomes: Array) -> Node:
    """Its place among the outcomes, or any place if it has none. A table has an axis for each element."""
    axes = [np.unique(column, return_inverse=True) for column in outcomes.T]
    shape = [len(values) for values, _ in axes]
    if math.prod(shape) > _MOST_CELLS:
        matches = _equals(vector, constant(outcomes))
        return build.minimum(build.total(matches * constant(np.arange(len(outcomes)))), len(outcomes) - 1)
    rows = np.zeros(shape, int)
    rows[tuple(codes for _, codes in axes)] = np.arange(len(outcomes))
    places = [_place(build.take(vector, at), values) for at, (values, _) in enumerate(axes)]
    return build.pick(constant(rows), *places)


def _place(element: Node, values: Array) -> Node:
    if element.kind < Kind.REAL and np.all(np.diff(values) == 1):
        return build.minimum(build.maximum(element - int(values[0]), 0), len(values) - 1)
    return build.total(build.less(constant((values[:-1] + values[1:]) / 2), element))


def _key(given: Value, parts: Sequence[Tensor], outcome: Array) -> Key:
    """An outcome as a map's key: the value itself if it is single, and otherwise a tuple of its elements."""
    pieces = np.split(outcome, np.cumsum([part.node.size for part in parts])[:-1])
    items = [item for part, own in zip(parts, pieces) for item in plain(own, part.node.kind, part.labels)]
    key = as_key(items[0] if len(items) == 1 and type(given) is not tuple else tuple(items))
    assert key is not None
    return key


def offers_of_given(run: Interpreter, call: tree.Call) -> Iterator[str]:
    """In a textbook, `E(E(x | y))` and `I(a; b | c)` go over every value of what follows the bar."""
    for bare in (each for each in call.conditions if isinstance(each, tree.Name)):
        offer = f"to go over every value of `{bare.name}`, write given={bare.name} in place of the bar"
        if call.function == "Entropy":
            offer += f", or CondEntropy(x, {bare.name})"
            if any(
                leaf.node.kind > Kind.BOOL and (leaf.labels or leaf.node.bounds != (0, 1))
                for leaf in leaves(run.evaluate(bare))
            ):
                raise PplError(f"`{bare.name}` is not a condition", bare.span, offer)
        yield (
            f"{bare.span.place}: this is {call.function} where `{bare.name}` is true; {offer}; "
            f"`{bare.name} == true` gets no warning"
        )
