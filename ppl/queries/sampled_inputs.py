"""Values that hold sampled answers, and the errors which those pass on to an operator."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.graph.node import ESTIMATED, Node, apply, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.stochastic import Estimate
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution, ancestors
from ppl.inference.estimators.weights import GROUPS
from ppl.inference.report import Report
from ppl.interpreter.values.distributions import map_tensors
from ppl.interpreter.values.types import Map, Tensor, Value, simplified
from ppl.queries.context import QueryContext, flattened, leaves, number

_STRETCH = math.sqrt(GROUPS - 1)  # makes the jackknife's rows differ by a whole standard error


class _ConditionalEstimate(Estimate):
    """A sampled row of an answer with given=. Worlds share it, so an outer answer may jump with it."""


def _estimates_under(nodes: list[Node]) -> list[Node]:
    return [each for each in ancestors(nodes) if isinstance(each.op, Estimate)]


def jackknife_rows(node: Node) -> Array:
    """Of a node that rests on sampled answers alone."""
    if node.value is not None:
        return node.value[None]
    inputs = _estimates_under([node])
    rows = [each.op.rows for each in inputs]  # type: ignore[attr-defined]
    return Tape([node], inputs).run(len(rows[0]), rows)[0]


def nodes_in(value: Value) -> list[Node]:
    found: list[Node] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor.node)
        return tensor

    map_tensors(value, note)
    return found


def _estimates(value: Value) -> list[Node]:
    return _estimates_under([node for node in nodes_in(value) if node.sources & ESTIMATED])


def _is_conditional(value: Value) -> bool:
    return any(isinstance(each.op, _ConditionalEstimate) for each in _estimates(value))


def _replaced(value: Value, replacement: Callable[[Array], Node]) -> Any:
    estimates = _estimates(value)
    if not estimates:
        return value
    substitution = Substitution({each: replacement(jackknife_rows(each)) for each in estimates})
    return map_tensors(value, lambda tensor: simplified(tensor.like(substitution(tensor.node))))


def as_conditional(answer: Value) -> Any:
    return _replaced(answer, lambda rows: apply(_ConditionalEstimate(rows)))


def fixed(value: Value, row: int = 0, stretch: float = 1.0) -> Any:
    """With each sampled answer in it replaced by one of its rows, moved further out by the stretch."""
    return _replaced(
        value, lambda rows: constant(rows[row] if stretch == 1 else rows[0] + stretch * (rows[row] - rows[0]))
    )


def without_errors(value: Value, report: Report) -> Any:
    """At its estimates, for a use that cannot carry their errors."""
    if _is_conditional(value):
        report.problems.append(
            "it leaves out the Monte Carlo error of an answer with given=; ask for that answer by itself, "
            "or for its E, SD or P"
        )
    return fixed(value)


class OperatorCall(NamedTuple):
    name: str
    operator: Callable[..., Value]
    arguments: Sequence[Value]
    options: Mapping[str, Value]

    @property
    def inputs(self) -> Value:
        return [*self.arguments, *self.options.values()]

    def with_inputs(self, inputs: Any) -> "OperatorCall":
        count = len(self.arguments)
        return self._replace(arguments=inputs[:count], options=dict(zip(self.options, inputs[count:])))

    def answer(self, context: QueryContext) -> Value:
        """Where an argument is itself sampled, each of its rows gives that row of the answer."""

        def at_row(row: int, stretch: float = 1.0) -> Value:
            own = self.with_inputs(fixed(self.inputs, row, stretch))
            return self.operator(context, *own.arguments, **own.options)

        first = at_row(0)
        if not _estimates(self.inputs):
            return first
        is_number = isinstance(first, float) or (isinstance(first, Tensor) and first.labels is None)
        if _is_conditional(self.inputs) or not is_number:
            shown = dict(context.shown)
            is_choice = "losses" in shown or (isinstance(first, int) and not _is_conditional(self.inputs))
            tried = _farthest_rows(self.inputs) if is_choice else range(1, GROUPS + 1)
            others = [at_row(row, _STRETCH) for row in tried]
            context.shown = shown
            return _with_spread(first, others, context.report, is_choice)
        found = [jackknife_rows(leaves(at_row(row) if row else first)[0].node) for row in range(GROUPS + 1)]
        return number(np.stack([rows[min(row, len(rows) - 1)] for row, rows in enumerate(found)]))


def _farthest_rows(inputs: Value) -> Sequence[int]:
    """Where a choice would change if it does at all: the two ends of a lone sampled number, or any row."""
    estimate, *others = _estimates(inputs)
    if others or estimate.size > 1:
        return range(1, GROUPS + 1)
    rows = jackknife_rows(estimate)[1:]
    return 1 + int(rows.argmin()), 1 + int(rows.argmax())


def _with_spread(first: Value, others: list[Value], report: Report, is_choice: bool) -> Value:
    """An answer, with the error that its values at stretched inputs show. The jackknife would miss a jump."""
    parts = leaves(first)
    if is_choice or len(parts) > 1 or parts[0].labels is not None:
        own = [each.labels for each in parts], jackknife_rows(flattened(first))[0].tolist()
        if any(
            ([each.labels for each in leaves(other)], jackknife_rows(flattened(other))[0].tolist()) != own
            for other in others
        ):
            report.problems.append(
                "it changes within the Monte Carlo error of an answer that it uses; raise --ess"
            )
        return first
    rows = as_floats(jackknife_rows(parts[0].node))
    moved = np.stack([rows[0], *(as_floats(jackknife_rows(leaves(other)[0].node))[0] for other in others)])
    if np.isfinite(rows).all() and not np.isfinite(moved).all():
        report.problems.append(
            "it is undefined within the Monte Carlo error of an answer that it uses; raise --ess"
        )
    found = number(rows + (moved - rows[0]) / _STRETCH)
    return Map.of_rows(first.key_list(), found, first.family) if type(first) is Map else found
