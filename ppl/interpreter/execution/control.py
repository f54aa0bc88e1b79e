"""Branches and early returns under random conditions: both ways are run, each under its guard."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ppl.errors import PplError
from ppl.graph import build
from ppl.interpreter.arithmetic import constant_truth, negation, truth
from ppl.interpreter.interpreter import Exit, Interpreter
from ppl.interpreter.scope import Binding, Function, Marker, Name, PendingFamily
from ppl.interpreter.transaction import Frame, Transaction
from ppl.interpreter.values.arrays import lifted, numbers
from ppl.interpreter.values.selection import select, select_binding
from ppl.interpreter.values.types import (
    UNBOUND,
    UNREACHED,
    Partial,
    Tensor,
    Unreached,
    UnrollNeededError,
    Value,
    is_keyed,
)

T = TypeVar("T")


class CutOffError(Exception):
    """A recursion was not followed further. The worlds that reach here have been dropped."""


def single_condition(run: Interpreter, value: Value) -> bool | Tensor:
    if type(value) is bool:
        return value
    condition = run.complete(truth(run, value), "this condition")
    if condition.shape:
        raise PplError(
            "this condition is an array", hint="use all(...) or any(...), or where(...) to choose by element"
        )
    known = constant_truth(condition)
    return condition if known is None else known


def guarded(run: Interpreter, condition: Tensor, action: Callable[[], T]) -> T | Unreached:
    with Frame(run), suppress(CutOffError):
        run.guard = lifted(build.both, run.guard, condition)
        return action()
    return UNREACHED


def only_where(
    run: Interpreter,
    condition: Tensor,
    action: Callable[[], Value],
    draws_count: bool = True,
    table: Value = None,
) -> Value:
    """Evaluate an operand that matters only where the condition holds. `table` is that as it was written."""
    condition = run.present(condition)[0]
    if not condition.shape and draws_count:
        return guarded(run, condition, action)
    with Frame(run):
        keys = table.key_list() if is_keyed(table) else None
        if run.mask is not None and run.mask.shape == condition.shape and run.mask_keys == keys:
            condition = lifted(build.both, run.mask, condition)
        run.mask, run.mask_keys = condition, keys
        return action()


def _attempt(
    run: Interpreter, condition: Tensor, action: Callable[[], Exit | None]
) -> tuple[Exit | None, dict[Name, Binding]]:
    with Transaction(run) as side:
        outcome = guarded(run, condition, action)
        changes = side.bindings()
        side.commit({})
    return (Exit(True, UNREACHED) if isinstance(outcome, Unreached) else outcome), changes


def branch(
    run: Interpreter, condition: Tensor, then: Callable[[], Exit | None], otherwise: Callable[[], Exit | None]
) -> Exit | None:
    """Run both sides, and bind each name that either binds to a choice between them."""
    exit_a, names_a = _attempt(run, condition, then)
    exit_b, names_b = _attempt(run, negation(condition), otherwise)
    left_a, left_b = (each is not None and each.when is True for each in (exit_a, exit_b))
    for name in {**names_a, **names_b}:
        before = run.scope.names.get(name, UNBOUND)
        a, b = names_a.get(name, before), names_b.get(name, before)
        if isinstance(a, frozenset) or isinstance(b, frozenset):
            run.scope.bind(name, frozenset().union(*(each for each in (a, b) if isinstance(each, frozenset))))
        else:
            run.scope.bind(name, b if left_a else a if left_b else _merged(condition, a, b))
    if run.intervention is not None:
        run.intervention.after_branch(run, {**names_a, **names_b})
    if exit_a is None and exit_b is None:
        return None
    (when_a, value_a), (when_b, value_b) = (each or Exit(False, UNREACHED) for each in (exit_a, exit_b))
    when = condition if (when_a, when_b) == (True, False) else select(condition, when_a, when_b)
    return Exit(when, select(condition, value_a, value_b))


def _merged(condition: Tensor, a: Value | Marker, b: Value | Marker) -> Binding:
    if isinstance(a, Function) or isinstance(b, Function):
        raise PplError("a function cannot be defined under a random condition")
    if isinstance(a, PendingFamily) and isinstance(b, PendingFamily) and a.has_key(b.key):
        return PendingFamily(a.before, a.key, select(condition, a.value, b.value))
    if isinstance(a, Marker) or isinstance(b, Marker):
        raise UnrollNeededError
    merged = select_binding(condition, a, b)
    if type(merged) is Partial and condition.depth and not condition.node.sources:
        raise UnrollNeededError
    return merged


class Exits:
    """The returns met along a sequence of steps. What follows one runs only where it was not taken."""

    def __init__(self, run: Interpreter) -> None:
        self._run, self._guard = run, run.guard
        self._exits: list[Exit] = []

    def leaves(self, outcome: Exit) -> bool:
        """Note a step's return, and tell whether every world has now left."""
        self._exits.append(outcome)
        if outcome.when is True:
            return True
        self._run.guard = lifted(build.both, self._run.guard, negation(numbers(outcome.when, "")))
        return False

    def __enter__(self) -> Exits:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> bool:
        self._run.guard = self._guard
        if error is CutOffError and self._exits:
            self._exits.append(Exit(True, UNREACHED))
            return True
        return False

    def outcome(self) -> Exit | None:
        if not self._exits:
            return None
        when, value = self._exits[-1]
        for earlier in self._exits[-2::-1]:
            taken = numbers(earlier.when, "")
            when, value = select(taken, True, when), select(taken, earlier.value, value)
        return Exit(when, value)
