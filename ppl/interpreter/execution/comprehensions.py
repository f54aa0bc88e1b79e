"""Comprehensions. A random range or filter gives an array of random length."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ppl.errors import PplError
from ppl.graph import build
from ppl.interpreter.arithmetic import constant_truth, truth
from ppl.interpreter.context import ALWAYS, Round
from ppl.interpreter.execution import loops
from ppl.interpreter.execution.assignment import assign
from ppl.interpreter.execution.control import guarded
from ppl.interpreter.execution.random_loops import check_unrolled
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.padding import without_gaps
from ppl.interpreter.scope import Scope
from ppl.interpreter.transaction import Frame, Transaction
from ppl.interpreter.values.arrays import (
    array_of,
    elements,
    expanded,
    known,
    length,
    lifted,
    maybe_tensor,
    numbers,
    stacked,
)
from ppl.interpreter.values.padded import as_padded, rows_where
from ppl.interpreter.values.types import (
    Key,
    Map,
    PaddedArray,
    RandomRange,
    Tensor,
    UnrollNeededError,
    Value,
    as_key,
    check_items,
    described,
    simplified,
)
from ppl.syntax import tree
from ppl.syntax.names import functions_called, names_read, target_names


class _Item(NamedTuple):
    key: Any
    value: Value
    present: Tensor


def map_key(value: Value) -> Key:
    key = as_key(known(value, "a map's key"))
    if key is None:
        if type(value) is tuple:
            for part in value:
                known(part, "a map's key")
        raise PplError(f"a map's key must be a constant number, string or tuple, not {described(value)}")
    return key


def comprehension(run: Interpreter, node: tree.Comprehension) -> Value:
    found: list[_Item] = []
    with Frame(run):
        run.scope, run.enclosing = Scope(run.scope), (*run.enclosing, node)
        whole = _visit(run, node, 0, found)
    if whole is not None:
        return whole
    if all(item.present is ALWAYS for item in found):
        values = [item.value for item in found]
        return array_of(values) if node.key is None else Map({item.key: item.value for item in found})
    if node.key is not None:
        raise PplError("a map's keys cannot be random, so neither can its comprehension's ranges and filters")
    block = stacked([item.value for item in found])
    if block is None:
        raise PplError("an array of random length must hold numbers, strings, or arrays of one shape")
    return rows_where(without_gaps(run, block), numbers([item.present for item in found], "a filter"))


def _visit(
    run: Interpreter,
    node: tree.Comprehension,
    level: int,
    found: list[_Item],
    outer_count: int = 1,
    present: Tensor = ALWAYS,
) -> Tensor | None:
    """Add the elements to `found`, or return them all as one tensor.

    The earlier clauses are sure to bring this one about `outer_count` times, with as many items each time.
    """
    if level == len(node.clauses):
        if node.key is not None:
            check_items(len(found) + 1)
        found.append(_Item(node.key and map_key(run.evaluate(node.key)), run.evaluate(node.element), present))
        return None
    clause = node.clauses[level]
    items = loops.iterated(run, clause.iterable)
    kept = None
    if isinstance(items, PaddedArray | RandomRange):
        if isinstance(items, PaddedArray) and functions_called(node) & run.queries.operators.keys():
            raise PplError("a query operator cannot go over the elements of an array of random length")
        array = as_padded(items, "a comprehension")
        items, kept = array.block, array.kept
    elif len(node.clauses) == 1 and node.key is None and not clause.filters and not run.queries.is_open:
        each = loops.vectorised(run, clause, items, lambda attempt: _element_of_round(run, node, attempt))
        if each is not None:
            depth = len(run.rounds)
            outer = (each.rounds + (1,) * depth)[:depth]
            whole = expanded(each, (*outer, length(items)), each.shape)
            if any(size > 1 for size in outer):
                return Tensor(whole, depth, each.labels)
            return Tensor(build.reshape(whole, whole.shape[depth:]), 0, each.labels)
    check_unrolled(run, length(items))
    count = outer_count * length(items) if _is_product(node, level) else 0
    if node.key is not None:
        check_items(count)
    with Frame(run):
        run.repeats *= max(1, length(items))
        visit_rest = partial(_visit, run, node, level + 1, found, count)
        visited, outer_path = elements(items), run.path
        for row, item in enumerate(visited):
            run.path = (*outer_path, Round(clause, visited, row))
            assign(run, clause.target, item)
            _filtered(
                run, True if kept is None else simplified(kept.rows(row)), clause.filters, visit_rest, present
            )
    return None


def _filtered(
    run: Interpreter,
    passes: Value,
    filters: Sequence[tree.Expression],
    visit_rest: Callable[[Tensor], object],
    present: Tensor,
) -> None:
    """Go on where `passes` and then each of the filters holds."""
    if isinstance(passes, Tensor):
        both = lifted(build.both, present, passes)
        guarded(run, passes, lambda: _filtered(run, True, filters, visit_rest, both))
    elif passes and filters:
        _filtered(run, _passes(run, filters[0]), filters[1:], visit_rest, present)
    elif passes:
        visit_rest(present)


@lru_cache(maxsize=256)
def _is_product(node: tree.Comprehension, level: int) -> bool:
    """Whether a clause's items all count, and are the same whatever the earlier clauses bind."""
    earlier = {name for clause in node.clauses[:level] for name in target_names(clause.target)}
    clause = node.clauses[level]
    return not any(each.filters for each in node.clauses) and earlier.isdisjoint(names_read(clause.iterable))


def _element_of_round(run: Interpreter, node: tree.Comprehension, attempt: Transaction) -> Tensor:
    value = run.evaluate(node.element)
    tensor = None if type(value) in (tuple, Map) else maybe_tensor(value)
    if tensor is None:
        raise UnrollNeededError
    attempt.commit({})
    return tensor


def _passes(run: Interpreter, test: tree.Expression) -> bool | Tensor:
    value = run.evaluate(test)
    if type(value) is bool:
        return value
    condition = truth(run, value)
    if condition.shape:
        raise PplError("a comprehension's filter must be a single condition", test.span)
    if condition.node.sources:
        return run.complete(condition, "this filter")
    return bool(constant_truth(known(condition, "a comprehension's filter")))
