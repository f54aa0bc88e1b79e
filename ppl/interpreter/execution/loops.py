"""`for` and `while`: all rounds at once where they are independent, and otherwise one after another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import MAX_ELEMENTS, shown_count
from ppl.graph.operation import Kind, Shape
from ppl.interpreter.arithmetic import arithmetic, compare, refuse_if_per_round
from ppl.interpreter.execution.assignment import assign, names_bound_by
from ppl.interpreter.execution.control import CutOffError, Exits, branch, guarded, single_condition
from ppl.interpreter.execution.deferral import run_deferring
from ppl.interpreter.execution.endless import MAX_WHILE_ROUNDS, never_ends, refuse_if_endless
from ppl.interpreter.indexing import as_family
from ppl.interpreter.interpreter import Exit, Interpreter
from ppl.interpreter.scope import Carried, Pending
from ppl.interpreter.transaction import Transaction
from ppl.interpreter.values.arrays import (
    Columns,
    array_of,
    elements,
    expanded,
    length,
    lifted,
    maybe_tensor,
    numbers,
)
from ppl.interpreter.values.distributions import map_tensors
from ppl.interpreter.values.selection import UNBOUND, UNREACHED
from ppl.interpreter.values.types import (
    Map,
    Member,
    RandomRange,
    Tensor,
    UnrollNeededError,
    Value,
    as_key,
    check_items,
    plain,
    simplified,
)
from ppl.syntax import tree

MAX_FOR_ROUNDS = 10**6
_LOOK_AHEAD_AT = 500
MIN_ROUNDS_AT_ONCE = 4  # fewer are as quick one by one
_ONE_BY_ONE = (tree.Return, tree.Query, tree.Def, tree.Data)
T = TypeVar("T")


def iterated(run: Interpreter, node: tree.Expression) -> Value:
    if isinstance(node, tree.Call) and node.function == "zip" and not (node.keywords or node.conditions):
        is_builtin = run.scope.find(("def", "zip")) is UNBOUND and "zip" not in run.external_functions
        if is_builtin and node.arguments:
            return Columns([run.evaluate(argument) for argument in node.arguments])
    return run.evaluate(node)


def _per_round(run: Interpreter, items: Value) -> Value:
    """The loop variable for all rounds at once: the array's first axis becomes a new axis of rounds."""
    if type(items) is Columns:
        return tuple([_per_round(run, array) for array in items.arrays])
    if type(items) is Map and not items.is_array:
        items = array_of(items.key_list())
    if type(items) is list and all(type(item) is tuple and len(item) == len(items[0]) for item in items):
        return tuple([_per_round(run, array_of(list(column))) for column in zip(*items)])
    tensor = None if type(items) is tuple else maybe_tensor(items)
    if tensor is None:
        raise UnrollNeededError
    depth = len(run.rounds)
    node = build.reshape(tensor.node, tensor.rounds + (1,) * (depth - tensor.depth) + tensor.shape)
    return Tensor(node, depth + 1, tensor.labels)


def _heading(loop: tree.For | tree.Clause) -> str:
    return f"{loop.target.span.text} in {loop.iterable.span.text}"


def vectorised(
    run: Interpreter, loop: tree.For | tree.Clause, items: Value, body: Callable[[Transaction], T]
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
            for name in _bound_in(loop, run.interactive) or () if isinstance(loop, tree.For) else ():
                before = run.scope.names.get(name, UNBOUND)
                run.scope.bind(name, before if isinstance(before, Carried) else Carried(before))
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


def _keys(parts: list[Tensor], rounds: Shape) -> Sequence[Any]:
    """Each round's key, if they all differ."""
    codes, count = [expanded(part, rounds, ()).value.ravel() for part in parts], math.prod(rounds)
    counts_up = len(parts) == 1 and parts[0].labels is None and np.array_equal(codes[0], np.arange(count))
    if counts_up and parts[0].node.kind == Kind.INT:
        return range(count)
    check_items(count)
    columns = [plain(own, part.node.kind, part.labels) for own, part in zip(codes, parts)]
    keys = [as_key(key) for key in (zip(*columns) if len(columns) > 1 else columns[0])]
    if len(set(keys)) < count:
        raise UnrollNeededError
    return keys


def _completed(pending: Pending) -> Map:
    """The family after the outermost loop that is run at once."""
    depth = max(part.depth for part in pending.key)
    block = (
        pending.value
        if isinstance(pending.value, Tensor)
        else None
        if type(pending.value) in (tuple, Map)
        else maybe_tensor(pending.value)
    )
    if block is None or block.depth > depth:
        raise UnrollNeededError
    rounds = np.broadcast_shapes(*[t.rounds + (1,) * (depth - t.depth) for t in (*pending.key, block)])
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
    depth, after = len(run.rounds), {}
    for name, value in attempt.bindings().items():
        if isinstance(value, Pending):
            after[name] = value if depth > 1 else _completed(value)
        elif not isinstance(value, Carried):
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
    items = iterated(run, loop.iterable)
    run.span = loop.span
    if isinstance(items, RandomRange):
        return _for_random(run, loop, items)
    bound = None if run.intervention else _bound_in(loop, run.interactive)
    if bound is not None and vectorised(run, loop, items, lambda attempt: _all_rounds(run, loop, attempt)):
        return None
    check_unrolled(run, length(items))
    with Exits(run) as exits:
        run.repeats *= max(1, length(items))
        run.loops = (*run.loops, _heading(loop))
        visited = elements(items)
        if bound is not None and run_deferring(run, loop, visited, bound):
            return None
        for item in visited:
            assign(run, loop.target, item)
            if exits.leaves(run.execute(loop.body)):
                break
    return exits.outcome()


def _for_random(run: Interpreter, loop: tree.For, span: RandomRange) -> Exit | None:
    current = [span.start]
    turns = itertools.count()

    def condition() -> Value:
        current[0] = arithmetic(run, "+", span.start, span.step * next(turns))
        return compare(run, "<" if span.step > 0 else ">", current[0], span.stop)

    def body() -> Exit | None:
        assign(run, loop.target, current[0])
        return run.execute(loop.body)

    (first, last), (low, high) = (numbers(end, "a range").node.bounds for end in (span.start, span.stop))
    most = ((high - first) if span.step > 0 else (last - low)) / abs(span.step)
    least = ((low - last) if span.step > 0 else (first - high)) / abs(span.step)
    check_unrolled(run, math.ceil(min(max(0.0, least), 1e300)))
    return _rounds(run, loop, condition, body, most)


def run_while(run: Interpreter, loop: tree.While) -> Exit | None:
    return _rounds(run, loop, lambda: run.evaluate(loop.condition), lambda: run.execute(loop.body), np.inf)


def _rounds(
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
                if condition is True and run.guard is outer_guard:
                    outcome = body()
                else:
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
                if exits.leaves(outcome):
                    break
    finally:
        run.assumed.difference_update(assumed)
    return exits.outcome()


def _next_condition(run: Interpreter, test: Callable[[], Value], running: Tensor | None) -> bool | Tensor:
    if running is None:
        return single_condition(run, test())
    draws = len(run.draws)
    condition = guarded(run, running, lambda: single_condition(run, test()))
    if condition is False or condition is UNREACHED:
        return False
    if condition is True:
        return running
    return condition if len(run.draws) == draws else lifted(build.both, running, condition)
