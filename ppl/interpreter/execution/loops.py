"""`for` and `while`: all rounds at once where they are independent, and otherwise one after another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import MAX_ELEMENTS, shown_count
from ppl.graph.operation import Kind, Shape
from ppl.interpreter.arithmetic import arithmetic, compare, refuse_if_per_round
from ppl.interpreter.context import shown_place
from ppl.interpreter.execution import gaps
from ppl.interpreter.execution.assignment import assign, names_bound_by, target_names
from ppl.interpreter.execution.control import CutOffError, Exits, branch, guarded, single_condition
from ppl.interpreter.execution.deferral import run_deferring
from ppl.interpreter.execution.endless import MAX_WHILE_ROUNDS, never_ends, refuse_if_endless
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
    lifted,
    maybe_tensor,
    numbers,
)
from ppl.interpreter.values.distributions import map_tensors
from ppl.interpreter.values.padded import packed, rows_at
from ppl.interpreter.values.types import (
    UNBOUND,
    Key,
    Map,
    Member,
    PaddedArray,
    RandomRange,
    Tensor,
    Unreached,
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

MAX_FOR_ROUNDS = 10**6
_LOOK_AHEAD_AT = 500
MIN_ROUNDS_AT_ONCE = 4  # fewer are as quick one by one
_ONE_BY_ONE = (tree.Return, tree.Query, tree.Def, tree.Data)
T = TypeVar("T")


def iterated(run: Interpreter, node: tree.Expression) -> Value | Columns:
    if isinstance(node, tree.Call) and node.function == "zip" and not (node.keywords or node.conditions):
        is_builtin = run.scope.function("zip") is None and "zip" not in run.external_functions
        if is_builtin and node.arguments:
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


def check_unrolled(run: Interpreter, count: int) -> None:
    if run.rounds and count * math.prod(run.rounds) > MAX_ELEMENTS:
        raise UnrollNeededError
    if count > MAX_FOR_ROUNDS or count * run.repeats > 10 * MAX_FOR_ROUNDS:
        raise PplError(
            f"this loop is too long: its {shown_count(count * run.repeats)} rounds must run one by one, "
            "and the limit is 10^6",
            hint="rounds that do not read each other's results run all at once; "
            "sum(...) can replace a running total",
        )


def run_for(run: Interpreter, loop: tree.For) -> Exit | None:
    earlier, run.spread_gap = run.spread_gap, None
    items = iterated(run, loop.iterable)
    gaps.remember(run, target_names(loop.target), run.spread_gap)
    run.span, run.spread_gap = loop.span, earlier
    with Frame(run):
        run.enclosing += (loop,)
        return _for_each(run, loop, items)


def _for_each(run: Interpreter, loop: tree.For, items: Value | Columns) -> Exit | None:
    if isinstance(items, RandomRange):
        return _for_random(run, loop, items)
    if isinstance(items, PaddedArray):
        return _for_random(run, loop, RandomRange(0, items.count, 1), packed(items).block)
    bound = None if run.intervention else _bound_in(loop, run.interactive)
    if bound is not None and vectorised(run, loop, items, partial(_all_rounds, run, loop), bound):
        return None
    check_unrolled(run, length(items))
    with Exits(run) as exits:
        run.repeats *= max(1, length(items))
        run.loops = (*run.loops, _heading(loop))
        visited = elements(items)
        if bound is not None and run_deferring(run, loop, visited, bound):
            return None
        for position, item in enumerate(visited):
            if type(item) is not int and may_have_gaps(item):
                run.latest_gap = f" in {shown_place((position,))}"
            assign(run, loop.target, item)
            outcome = run.execute(loop.body)
            if outcome is not None and exits.leaves(outcome):
                break
    return exits.outcome()


def _for_random(
    run: Interpreter, loop: tree.For, span: RandomRange, rows: Tensor | None = None
) -> Exit | None:
    current, turns = span.start, itertools.count()

    def condition() -> Value:
        nonlocal current
        current = arithmetic(run, "+", span.start, span.step * next(turns))
        return compare(run, "<" if span.step > 0 else ">", current, span.stop)

    def body() -> Exit | None:
        assign(run, loop.target, current if rows is None else simplified(rows_at(rows, numbers(current, ""))))
        return run.execute(loop.body)

    (first, last), (low, high) = (numbers(end, "a range").node.bounds for end in (span.start, span.stop))
    most = ((high - first) if span.step > 0 else (last - low)) / abs(span.step)
    least = ((low - last) if span.step > 0 else (first - high)) / abs(span.step)
    check_unrolled(run, math.ceil(min(max(0.0, least), 1e300)))
    return _unroll(run, loop, condition, body, most)


def run_while(run: Interpreter, loop: tree.While) -> Exit | None:
    with Frame(run):
        run.enclosing += (loop,)
        return _unroll(
            run, loop, lambda: run.evaluate(loop.condition), lambda: run.execute(loop.body), np.inf
        )


def _unroll(
    run: Interpreter,
    loop: tree.Statement,
    test: Callable[[], Value],
    body: Callable[[], Exit | None],
    most: float,
) -> Exit | None:
    """A world that has left the loop keeps its values, so its condition stays false of itself."""
    running: Tensor | None = None
    assumed, random_rounds, outer_guard = [], 0, run.guard
    try:
        with Exits(run) as exits:
            for turn in itertools.count():
                run.span = loop.span
                if turn > MAX_WHILE_ROUNDS:
                    raise never_ends()
                run.count_round()
                if turn == _LOOK_AHEAD_AT and not random_rounds and isinstance(loop, tree.While):
                    refuse_if_endless(run, loop, turn)
                condition = False if turn >= most else _next_condition(run, test, running)
                if condition is False:
                    break
                if condition is not True or run.guard is not outer_guard:
                    random_rounds += 1
                    run.span = loop.span
                    if random_rounds > run.unroll_depth and most > 2000:
                        run.cut(numbers(condition, ""))
                        if condition is True:
                            raise CutOffError
                        break
                    run.count_random_step()
                if condition is True:
                    outcome = body()
                else:
                    running = condition
                    refuse_if_per_round(running)
                    outcome = branch(run, running, body, lambda: None)
                    assumed.append(running.node)
                    run.assumed.add(running.node)
                if outcome is not None and exits.leaves(outcome):
                    break
    finally:
        run.assumed.difference_update(assumed)
    return exits.outcome()


def _next_condition(run: Interpreter, test: Callable[[], Value], running: Tensor | None) -> bool | Tensor:
    if running is None:
        return single_condition(run, test())
    draws = len(run.draws)
    condition = guarded(run, running, lambda: single_condition(run, test()))
    if condition is False or isinstance(condition, Unreached):
        return False
    if condition is True:
        return running
    return condition if len(run.draws) == draws else lifted(build.both, running, condition)
