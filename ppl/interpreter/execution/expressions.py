"""Expressions other than calls."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import constant
from ppl.interpreter import arithmetic
from ppl.interpreter.arithmetic import constant_truth, keyed, negation, truth
from ppl.interpreter.builtins import BUILTINS
from ppl.interpreter.execution import calls, gaps, hints
from ppl.interpreter.execution.comprehensions import comprehension, map_key
from ppl.interpreter.execution.control import CutOffError, only_where
from ppl.interpreter.indexing import Index, readable, subscript
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.padding import by_position
from ppl.interpreter.scope import PendingFamily
from ppl.interpreter.values.arrays import array_of, lifted, maybe_tensor
from ppl.interpreter.values.inputs import CONSTANTS
from ppl.interpreter.values.keys import KeyIndex
from ppl.interpreter.values.padded import has_random_length
from ppl.interpreter.values.selection import picked, select
from ppl.interpreter.values.types import (
    UNBOUND,
    UNREACHED,
    Entry,
    Key,
    Map,
    Partial,
    Tensor,
    UnrollNeededError,
    Value,
    check_nesting,
    may_have_gaps,
    shown,
)
from ppl.syntax import tree

_NEEDS_NO_GUARD = (tree.Literal, tree.Name)


def _literal(run: Interpreter, node: tree.Literal) -> Value:
    value = node.value
    if type(value) is not Fraction or run.fractions:
        return value
    try:
        return value.numerator / value.denominator
    except OverflowError:
        return math.inf


def _name(run: Interpreter, node: tree.Name) -> Value:
    name = node.name
    value = run.scope.value(name)
    if value is not UNBOUND:
        if run.has_spread_gaps:
            gaps.recall(run, name)
        return readable(run, value, f"`{name}`") if type(value) is Partial else value
    if ("query", name) in run.top.names:
        return run.queries.named(run, name)
    if name in CONSTANTS and name not in run.inputs.supplied:
        if run.fractions and name == "pi":
            raise PplError("pi is irrational, so it has no exact fraction", hint="run it without --fractions")
        return CONSTANTS[name]
    column = run.inputs.column_for(name)
    if column is not None:
        return run.inputs.read(column)
    variables = [each for each in run.scope.visible() if isinstance(each, str)]
    hint = hints.for_name(name, [*variables, *run.inputs.supplied])
    if run.scope.function(name) is not None or (name in BUILTINS and not hint):
        hint = f"`{name}` is a function: call it, as in {name}(...)"
    supplied = list(run.inputs.supplied)
    listed = ", ".join(f"`{each}`" for each in supplied[:30]) + (", ..." if len(supplied) > 30 else "")
    raise PplError(
        f"unknown name `{name}`" + (f"; the data has {listed}" if supplied else ""),
        hint=hint or f"bind it before this line, or supply it with {run.inputs.how_to_supply(name)}",
    )


def _map(run: Interpreter, node: tree.MapLiteral) -> Map:
    entries: dict[Key, Entry] = {}
    for written, value in node.entries:
        key = map_key(run.evaluate(written))
        if key in entries:
            raise PplError(f"the key {shown(key)} is given twice", written.span)
        entries[key] = run.evaluate(value)
    check_nesting(entries.values())
    return Map(entries)


def _items(run: Interpreter, node: tree.ArrayLiteral | tree.TupleLiteral) -> list[Value]:
    items = [run.evaluate(item) for item in node.items]
    check_nesting(items)
    return items


def _unary(run: Interpreter, node: tree.Unary) -> Value:
    operand = run.evaluate(node.operand)
    run.span = node.span
    if node.operator == "not":
        if type(operand) is bool:
            return not operand
        return keyed(lambda t: negation(truth(run, t)), "`not`", operand, context=run)
    if node.operator == "-":
        return arithmetic.negative(run, operand)
    return keyed(lambda tensor: tensor, "`+`", operand, context=run)


def _truths(run: Interpreter, value: Value) -> Value:
    return keyed(lambda tensor: truth(run, tensor), "a condition", value, context=run)


def _connect(run: Interpreter, is_and: bool, left: Value, right: Callable[[], Value]) -> Value:
    if type(left) is bool:
        if left != is_and:
            return left
        value = right()
        return value if type(value) is bool else _truths(run, value)
    first = truth(run, by_position(left))
    if not first.shape and first.node.missing is None and constant_truth(first) is (not is_and):
        return not is_and
    other = only_where(run, first if is_and else negation(first), lambda: _truths(run, right()), table=left)

    def connected(a: Tensor, b: Tensor) -> Tensor:
        a = truth(run, a)
        if b.node.missing is not None and a.node.value is not None:
            # A gap in the second operand does not matter where the first decides.
            decided = Tensor(constant(not is_and))
            return lifted(build.where, a, b, decided) if is_and else lifted(build.where, a, decided, b)
        return lifted(build.both if is_and else build.either, a, b)

    second = is_and if other is UNREACHED else other
    written = left if type(left) is Map or has_random_length(left) else first
    return keyed(connected, "a condition", written, second, context=run)


def _binary(run: Interpreter, node: tree.Binary) -> Value:
    left, symbol = run.evaluate(node.left), node.operator
    if symbol in ("and", "or"):
        run.span = node.left.span
        return _connect(run, symbol == "and", left, lambda: run.evaluate(node.right))
    right = run.evaluate(node.right)
    run.span = node.span
    if symbol == "..":
        return arithmetic.integer_range(run, left, arithmetic.arithmetic(run, "+", right, 1))
    if symbol == "@":
        return arithmetic.matrix_product(run, left, right)
    result = arithmetic.arithmetic(run, symbol, left, right)
    if type(result) is Tensor and result.node.missing is not None:
        gaps.note_shared(run, result, (node.left, left), (node.right, right))
        gaps.note_total(run, node, result)
    return result


def _comparison(run: Interpreter, node: tree.Comparison, position: int = 0, left: Value = UNBOUND) -> Value:
    left = run.evaluate(node.operands[0]) if left is UNBOUND else left
    right = run.evaluate(node.operands[position + 1])
    run.span = node.span
    holds = arithmetic.compare(run, node.operators[position], left, right)
    if not (type(left) is type(right) is int) and (may_have_gaps(left) or may_have_gaps(right)):
        gaps.refuse_comparison_with_missing(run, node)
        if type(holds) is Tensor and holds.node.missing is not None:
            gaps.note_shared(run, holds, *zip(node.operands[position:], (left, right)))
    if position + 1 == len(node.operators):
        return holds
    return _connect(run, True, holds, lambda: _comparison(run, node, position + 1, right))


def _conditional(run: Interpreter, node: tree.Conditional) -> Value:
    value = run.evaluate(node.condition)
    run.span = node.condition.span
    if type(value) is bool:
        return run.evaluate(node.then if value else node.otherwise)
    condition = truth(run, by_position(value))
    if not condition.shape and condition.node.missing is None and constant_truth(condition) is not None:
        return run.evaluate(node.then if constant_truth(condition) else node.otherwise)
    if isinstance(node.then, _NEEDS_NO_GUARD) and isinstance(node.otherwise, _NEEDS_NO_GUARD):
        then, otherwise = run.evaluate(node.then), run.evaluate(node.otherwise)
    else:
        then = only_where(run, condition, lambda: run.evaluate(node.then), table=value)
        otherwise = only_where(run, negation(condition), lambda: run.evaluate(node.otherwise), table=value)
    run.span = node.span
    if then is UNREACHED and otherwise is UNREACHED:
        raise CutOffError
    if condition.shape:
        return BUILTINS["where"](run, condition if type(value) is Tensor else value, then, otherwise)
    return select(condition, then, otherwise)


def _table(run: Interpreter, table: tree.ProbabilityTable, states: list[Value]) -> Map:
    block = run.exact(Tensor(constant(table.values)))
    if states:
        block = picked(block, *[_state(run, labels, state) for labels, state in zip(table.labels, states)])
    return Map.of_rows(table.labels[-1], block)


def _state(run: Interpreter, labels: tuple[str, ...], state: Value) -> Tensor:
    if isinstance(state, Tensor) and state.labels == labels:
        return Tensor(state.node, state.depth)
    place = KeyIndex(labels).find(state)
    run.require(
        place.like(build.at_most(0, place.node)), f"the state must be one of {', '.join(map(shown, labels))}"
    )
    return place


def index_value(run: Interpreter, node: tree.Expression) -> Index:
    if isinstance(node, tree.Slice):
        return slice(*[part and run.evaluate(part) for part in (node.start, node.stop, node.step)])
    return None if isinstance(node, tree.Name) and node.name == "None" else run.evaluate(node)


def _index(run: Interpreter, node: tree.Index) -> Value:
    if isinstance(node.base, tree.ProbabilityTable):
        return _table(run, node.base, [run.evaluate(index) for index in node.indices])
    pending = run.scope.find(node.base.name) if run.rounds and isinstance(node.base, tree.Name) else None
    base = pending if isinstance(pending, PendingFamily) else run.evaluate(node.base)
    indices = [index_value(run, index) for index in node.indices]
    run.span = node.span
    if isinstance(base, PendingFamily):
        if not base.has_key([None if isinstance(each, slice) else maybe_tensor(each) for each in indices]):
            raise UnrollNeededError
        if run.has_spread_gaps and isinstance(node.base, tree.Name):
            gaps.recall(run, node.base.name)
        return base.value
    result = subscript(run, base, indices)
    if type(result) is Tensor and result.node.missing is not None:
        gaps.note_element(run, base, indices)
    return result


EXPRESSIONS: dict[type, Callable[[Interpreter, Any], Value]] = {
    tree.Literal: _literal,
    tree.ProbabilityTable: lambda run, node: _table(run, node, []),
    tree.Name: _name,
    tree.ArrayLiteral: lambda run, node: array_of(_items(run, node)),
    tree.TupleLiteral: lambda run, node: tuple(_items(run, node)),
    tree.MapLiteral: _map,
    tree.Comprehension: comprehension,
    tree.Unary: _unary,
    tree.Binary: _binary,
    tree.Comparison: _comparison,
    tree.Conditional: _conditional,
    tree.Index: _index,
    tree.Call: calls.call,
}
