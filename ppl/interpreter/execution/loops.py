"""`for`: all rounds at once where they are independent, and otherwise one after another."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import MAX_ELEMENTS
from ppl.graph.operation import Kind, Shape
from ppl.interpreter.context import Round, in_row
from ppl.interpreter.execution import gaps, jumps
from ppl.interpreter.execution.assignment import assign
from ppl.interpreter.execution.control import CutOffError, Exits
from ppl.interpreter.execution.deferral import run_deferring
from ppl.interpreter.execution.random_loops import check_unrolled, run_random_range, run_round, solved_if_long
from ppl.interpreter.indexing import as_family
from ppl.interpreter.interpreter import Exit, Interpreter
from ppl.interpreter.pairing import aligned_if_alike
from ppl.interpreter.scope import Binding, LoopCarried, Marker, Name, PendingFamily
from ppl.interpreter.transaction import Frame, Transaction
from ppl.interpreter.values.arrays import (
    Columns,
    array_of,
    common_rounds,
    elements,
    expanded,
    length,
    maybe_tensor,
)
from ppl.interpreter.values.distributions import map_tensors
from ppl.interpreter.values.padded import packed
from ppl.interpreter.values.types import (
    UNBOUND,
    Key,
    Map,
    Member,
    PaddedArray,
    RandomRange,
    Tensor,
    UnrollNeededError,
    Value,
    as_keys,
    check_items,
    is_keyed,
    may_have_gaps,
    plain,
    simplified,
)
from ppl.syntax import tree
from ppl.syntax.names import names_bound_by, target_names

MIN_ROUNDS_AT_ONCE = 4  # fewer are as quick one by one
_ONE_BY_ONE = (tree.Return, tree.Query, tree.Def, tree.Data)
T = TypeVar("T")


def iterated(run: Interpreter, node: tree.Expression) -> Value | Columns:
    if isinstance(node, tree.Call) and node.function == "zip" and not run.is_redefined("zip"):
        is_plain = node.arguments and not (node.keywords or node.conditions)
        if is_plain:
            return Columns(aligned_if_alike(*map(run.evaluate, node.arguments)))
    return run.evaluate(node)


def _per_round(run: Interpreter, items: Value | Columns) -> Value:
    """The loop variable for all rounds at once: the array's first axis becomes a new axis of rounds."""
    if isinstance(items, Columns):
        return tuple([_per_round(run, array) for array in items.arrays])
    if is_keyed(items):
        items = array_of(items.key_list())
    if type(items) is list:
        rows = [item for item in items if type(item) is tuple]
        if len(rows) == len(items) and len(set(map(len, rows))) == 1:
            return tuple([_per_round(run, array_of(column)) for column in zip(*rows)])
    tensor = None if type(items) is tuple else maybe_tensor(items)
    if tensor is None:
        raise UnrollNeededError
    depth = len(run.rounds)
    node = build.reshape(tensor.node, tensor.rounds + (1,) * (depth - tensor.depth) + tensor.shape)
    return Tensor(node, depth + 1, tensor.labels)


def _heading(loop: tree.For | tree.Clause) -> str:
    return f"{loop.target.span.text} in {loop.iterable.span.text}"


def vectorised(
    run: Interpreter,
    loop: tree.For | tree.Clause,
    items: Value | Columns,
    body: Callable[[Transaction], T],
    carried: Sequence[str] = (),
) -> T | None:
    """Run the body once for all rounds, in a transaction for it to commit. None if that cannot be done.

    An error also gives None: running round by round then finds its exact round and values.
    """
    count, unrolled = length(items), run.unrolled
    if not MIN_ROUNDS_AT_ONCE <= count <= MAX_ELEMENTS / run.repeats or loop in unrolled or run.intervention:
        return None
    try:
        with Transaction(run) as attempt:
            variable = _per_round(run, items)
            run.rounds, run.loops = (*run.rounds, count), (*run.loops, _heading(loop))
            run.path += (Round(loop, items, None),)
            for name in carried:
                before = run.scope.names.get(name, UNBOUND)
                run.scope.bind(name, before if isinstance(before, LoopCarried) else LoopCarried(before))
            assign(run, loop.target, variable)
            return body(attempt)
    except (UnrollNeededError, CutOffError, PplError):
        run.unrolled = unrolled | {loop}  # an inner loop may have failed only because of this one
        return None


@lru_cache(maxsize=256)
def _bound_in(loop: tree.For, interactive: bool) -> list[str] | None:
    """The names that a loop binds, or None if its rounds can never be run at once."""
    one_by_one = (*_ONE_BY_ONE, tree.Bare) if interactive else _ONE_BY_ONE
    return None if any(isinstance(node, one_by_one) for node in loop.descendants()) else names_bound_by(loop)


def _of_round(value: Value, depth: int, position: int) -> Value:
    """One round's value of the innermost of `depth` loops."""

    def chosen(tensor: Tensor) -> Value:
        if tensor.depth < depth:
            return tensor
        axis = min(position, tensor.rounds[-1] - 1)
        node = build.take(tensor.node, build.positions(tensor.node.shape).take(axis, depth - 1))
        return simplified(Tensor(node, depth - 1, tensor.labels))

    return map_tensors(value, chosen)


def _keys(parts: list[Tensor], rounds: Shape) -> Sequence[Key]:
    """Each round's key, if they all differ."""
    codes, count = [expanded(part, rounds, ()).value.ravel() for part in parts], math.prod(rounds)
    counts_up = len(parts) == 1 and parts[0].labels is None and np.array_equal(codes[0], np.arange(count))
    if counts_up and parts[0].node.kind == Kind.INT:
        return range(count)
    check_items(count)
    columns = [plain(own, part.node.kind, part.labels) for own, part in zip(codes, parts)]
    keys = as_keys(list(zip(*columns)) if len(columns) > 1 else columns[0])
    if keys is None or len(set(keys)) < count:
        raise UnrollNeededError
    return keys


def _completed(pending: PendingFamily) -> Map:
    """The family after the outermost loop that is run at once."""
    depth = max(part.depth for part in pending.key)
    block = None if type(pending.value) in (tuple, Map) else maybe_tensor(pending.value)
    if block is None or block.depth > depth or isinstance(pending.before, Marker | frozenset):
        raise UnrollNeededError
    rounds = common_rounds([*pending.key, block])
    keys = _keys(pending.key, rounds)
    family = Map({}, family=True) if pending.before is UNBOUND else as_family(pending.before)
    replaces_all = not len(family) or (family.closed and keys == range(len(family)))
    if family.closed and (not len(family) or not (replaces_all or all(key in family for key in keys))):
        raise UnrollNeededError
    rows = Tensor(
        build.reshape(expanded(block, rounds, block.shape), (len(keys), *block.shape)), 0, block.labels
    )
    if replaces_all:
        return Map.of_rows(keys, rows, family=True, closed=family.closed)
    return family.updated({key: Member(rows, row) for row, key in enumerate(keys)})


def _all_rounds(run: Interpreter, loop: tree.For, attempt: Transaction) -> bool:
    """Afterwards a name has its last round's value, and a family has a member from each round."""
    run.execute(loop.body)
    depth, after = len(run.rounds), dict[Name, Binding]()
    for name, value in attempt.bindings().items():
        if isinstance(value, PendingFamily):
            after[name] = value if depth > 1 else _completed(value)
        elif isinstance(value, frozenset):
            after[name] = value
        elif not isinstance(value, Marker):
            after[name] = _of_round(value, depth, run.rounds[-1] - 1)
    attempt.commit(after)
    return True


def run_for(run: Interpreter, loop: tree.For) -> Exit | None:
    earlier, run.spread_gap = run.spread_gap, None
    items = iterated(run, loop.iterable)
    gaps.remember(run, target_names(loop.target), run.spread_gap)
    run.span, run.spread_gap = loop.span, earlier
    with Frame(run), jumps.allowing_jumps(run, loop):
        run.enclosing += (loop,)
        return _for_each(run, loop, items)


def _for_each(run: Interpreter, loop: tree.For, items: Value | Columns) -> Exit | None:
    if isinstance(items, RandomRange):
        return run_random_range(run, loop, items)
    if isinstance(items, PaddedArray):
        return run_random_range(run, loop, RandomRange(0, items.count, 1), packed(items).block)
    bound = None if run.intervention or jumps.has_jumps(loop) else _bound_in(loop, run.interactive)
    if bound is not None and vectorised(run, loop, items, partial(_all_rounds, run, loop), bound):
        return None
    check_unrolled(run, length(items))
    with Exits(run) as exits:
        if solved_if_long(run, loop, items, exits):
            return exits.outcome()
        run.repeats *= max(1, length(items))
        run.loops = (*run.loops, _heading(loop))
        visited, outer = elements(items), run.path
        if bound is not None and run_deferring(run, loop, visited, bound):
            return None
        for position, item in enumerate(visited):
            run.path = (*outer, Round(loop, visited, position))
            if type(item) is not int and may_have_gaps(item):
                run.latest_gap = in_row((position,))
            if (unbroken := jumps.is_unbroken(run)) is False:
                break
            outcome = jumps.next_round(run, partial(run_round, run, loop, item), unbroken)
            if outcome is not None and exits.leaves(outcome):
                break
    return exits.outcome()
