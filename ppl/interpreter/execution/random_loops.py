"""`while`, and `for` over a random range: as one node if they can be solved, and otherwise unrolled."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.loop_summary import LoopMethod
from ppl.graph.node import MAX_ELEMENTS, shown_count
from ppl.graph.operation import Kind
from ppl.interpreter.arithmetic import arithmetic, compare, refuse_if_per_round
from ppl.interpreter.builtins import BUILTINS
from ppl.interpreter.execution import jumps
from ppl.interpreter.execution.assignment import assign
from ppl.interpreter.execution.control import CutOffError, Exits, branch, guarded, single_condition
from ppl.interpreter.execution.endless import MAX_WHILE_ROUNDS, never_ends, refuse_if_endless
from ppl.interpreter.execution.loop_node import run_as_node
from ppl.interpreter.interpreter import Exit, Interpreter
from ppl.interpreter.transaction import Frame, Transaction
from ppl.interpreter.values.arrays import Columns, length, lifted, numbers
from ppl.interpreter.values.padded import rows_at
from ppl.interpreter.values.templates import UntraceableError
from ppl.interpreter.values.types import (
    UNBOUND,
    RandomRange,
    Tensor,
    Unreached,
    UnrollNeededError,
    Value,
    is_random,
    simplified,
)
from ppl.syntax import tree
from ppl.syntax.names import names_bound_by, names_read

MAX_FOR_ROUNDS = 10**6
_LONG = 100  # rounds that take about as long to unroll as a body takes to trace and its chain to set up
_MOST_BOUNDED = 2000  # a loop that surely ends within so many rounds is unrolled to its end
_MOST_SOLVED = 500  # rounds of outer loops that each solve this one; more unroll it for all at once
_NEXT, _LEFT = "\0next", "\0left"  # the hidden state of a `for`: its next value, and how far it has to go
_PURE = BUILTINS.keys() - {"sample"}
_LOOK_AHEAD_AT = 500  # the round at which a `while` is tested for never ending; most have ended by then
Action = Callable[[], Exit | None]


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


def run_round(run: Interpreter, loop: tree.For, item: Value, rows: Tensor | None = None) -> Exit | None:
    """With `rows`, the item is a position among them."""
    assign(run, loop.target, item if rows is None else simplified(rows_at(rows, numbers(item, ""))))
    return run.execute(loop.body)


def _range_as_node(
    run: Interpreter, loop: tree.For, span: RandomRange, rows: Tensor | None = None, length: float = math.inf
) -> Exit | None:
    def one_round() -> Exit | None:
        item, left = run.scope.value(_NEXT), run.scope.value(_LEFT)
        run.scope.bind(_NEXT, arithmetic(run, "+", item, span.step))
        run.scope.bind(_LEFT, arithmetic(run, "-", left, abs(span.step)))
        return jumps.next_round(run, partial(run_round, run, loop, item, rows))

    outer = {name: run.scope.names.get(name, UNBOUND) for name in (_NEXT, _LEFT)}
    ends = (span.stop, span.start) if span.step > 0 else (span.start, span.stop)
    run.scope.bind(_NEXT, span.start)
    run.scope.bind(_LEFT, arithmetic(run, "-", *ends))
    test = partial(_unless_broken, run, lambda: compare(run, ">", run.scope.value(_LEFT), 0))
    outcome = run_as_node(run, loop, test, one_round, list(outer), length)
    for name, value in outer.items():
        run.scope.bind(name, value)
    return outcome


def solved_if_long(run: Interpreter, loop: tree.For, items: Value | Columns, exits: Exits) -> bool:
    """A long `for` that only carries discrete values on is a Markov chain with a countdown.

    One that observes is left to elimination, which keeps its weights as logarithms.
    """
    if not isinstance(items, Tensor) or items.node.value is None or items.node.ndim != 1 or items.labels:
        return False
    if length(items) < _LONG or run.loop_method >= LoopMethod.STATES or run.rounds or not _may_draw(loop):
        return False
    if any(isinstance(node, tree.Observe | tree.Factor) for node in loop.descendants()):
        return False
    if items.node.kind != Kind.INT or np.any(np.diff(items.node.value) != 1):
        return False
    span = RandomRange(int(items.node.value[0]), int(items.node.value[-1]) + 1, 1)
    return _solved(run, loop, True, partial(_range_as_node, run, loop, span, length=length(items)), exits)


def run_random_range(
    run: Interpreter, loop: tree.For, span: RandomRange, rows: Tensor | None = None
) -> Exit | None:
    current, turns = span.start, itertools.count()

    def condition() -> Value:
        nonlocal current
        current = arithmetic(run, "+", span.start, span.step * next(turns))
        return compare(run, "<" if span.step > 0 else ">", current, span.stop)

    def as_node() -> Exit | None:
        return _range_as_node(run, loop, RandomRange(current, span.stop, span.step), rows)

    (first, last), (low, high) = (numbers(end, "a range").node.bounds for end in (span.start, span.stop))
    most = ((high - first) if span.step > 0 else (last - low)) / abs(span.step)
    least = ((low - last) if span.step > 0 else (first - high)) / abs(span.step)
    check_unrolled(run, math.ceil(min(max(0.0, least), 1e300)))
    body = partial(jumps.next_round, run, lambda: run_round(run, loop, current, rows))
    return _unroll(run, loop, partial(_unless_broken, run, condition), body, as_node, most)


def run_while(run: Interpreter, loop: tree.While) -> Exit | None:
    test = partial(_unless_broken, run, partial(run.evaluate, loop.condition))
    body = partial(jumps.next_round, run, partial(run.execute, loop.body))
    with Frame(run), jumps.allowing_jumps(run, loop):
        run.enclosing += (loop,)
        return _unroll(run, loop, test, body, partial(run_as_node, run, loop, test, body), np.inf)


def _unless_broken(run: Interpreter, test: Callable[[], Value]) -> Value:
    unbroken = jumps.is_unbroken(run)
    if isinstance(unbroken, bool):
        return unbroken and test()
    holds = guarded(run, unbroken, lambda: single_condition(run, test()))
    return not isinstance(holds, Unreached) and lifted(build.both, unbroken, numbers(holds, ""))


def _turns_random(run: Interpreter, loop: tree.Statement, body: Action) -> bool:
    """Whether one round leaves anything random that decides if there is another."""
    if not isinstance(loop, tree.While) or not _may_draw(loop):
        return False
    if run.intervention or run.rounds or loop in run.untraceable:
        return False
    deciding = [jumps.JUMP, *names_read(loop.condition).intersection(names_bound_by(loop))]
    with suppress(PplError, CutOffError), Transaction(run):
        outcome = body()
        values = [run.scope.find(name) for name in deciding] + [outcome and outcome.when]
        return any(map(is_random, values))
    return False


@lru_cache(maxsize=256)
def _may_draw(loop: tree.While | tree.For) -> bool:
    """And it asks nothing, so that it can be run on trial."""
    inside = [node for statement in loop.body for node in statement.descendants()]
    if any(
        isinstance(node, tree.Query | tree.Data | tree.Bare) and not jumps.jump_in(node) for node in inside
    ):
        return False
    return any(
        isinstance(node, tree.Draw) or (isinstance(node, tree.Call) and node.function not in _PURE)
        for node in inside
    )


def _solved(
    run: Interpreter, loop: tree.Statement, condition: bool | Tensor, as_node: Action, exits: Exits
) -> bool:
    """Try to run the rest of a loop as one node."""
    if loop in run.untraceable:
        return False
    if run.rounds:
        if math.prod(run.rounds) <= _MOST_SOLVED and run.loop_method < LoopMethod.UNROLLING:
            raise UnrollNeededError
        return False
    try:
        with Transaction(run) as attempt:
            outcome = (
                branch(run, condition, as_node, lambda: None) if isinstance(condition, Tensor) else as_node()
            )
            attempt.commit()
    except UntraceableError:
        if run.tracing:
            raise
        run.untraceable.add(loop)
        return False
    if outcome is not None:
        exits.leaves(outcome)
    return True


def _unroll(
    run: Interpreter,
    loop: tree.Statement,
    test: Callable[[], Value],
    body: Action,
    as_node: Action,
    most: float,
) -> Exit | None:
    """A world that has left the loop keeps its values, so its condition stays false of itself."""
    running: Tensor | None = None
    is_long = most > _MOST_BOUNDED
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
                # Bounds can keep a random walk's test true for long, and each round adds to its starts.
                early = condition is True and not turn and _turns_random(run, loop, body)
                if early and _solved(run, loop, condition, as_node, exits):
                    break
                if condition is not True or run.guard is not outer_guard:
                    random_rounds += 1
                    run.span = loop.span
                    if is_long and random_rounds == 1 and _solved(run, loop, condition, as_node, exits):
                        break
                    if is_long and random_rounds > run.unroll_depth:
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
