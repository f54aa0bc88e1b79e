"""Calls of the program's own functions: inlined, unless they recur under a random condition."""

from collections.abc import Sequence
from functools import lru_cache, partial

from ppl.errors import PplError
from ppl.interpreter.execution import gaps
from ppl.interpreter.execution.control import CutOffError
from ppl.interpreter.execution.recursion_node import call_as_node, recursive_call
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.scope import Function, Scope
from ppl.interpreter.transaction import Frame, Transaction
from ppl.interpreter.values.arrays import numbers
from ppl.interpreter.values.templates import UntraceableError
from ppl.interpreter.values.types import (
    UNREACHED,
    Tensor,
    UnrollNeededError,
    Value,
    is_random,
    may_have_gaps,
)
from ppl.syntax import tree

MAX_NESTED_CALLS = 2000
MAX_RECURSIVE_CALLS = 200_000


class _RandomRecursionError(Exception):
    """Takes the interpreter back to the function's outermost call."""

    def __init__(self, definition: tree.Def) -> None:
        super().__init__()
        self.definition = definition


def call_function(
    run: Interpreter, function: Function, arguments: list[Value], keywords: dict[str, Value]
) -> Value:
    definition = function.definition
    named = dict(zip(definition.parameters, arguments), **keywords)
    given = len(arguments) + len(keywords)
    if given != len(definition.parameters) or set(named) != set(definition.parameters):
        written = f"{definition.name}({', '.join(definition.parameters)})"
        raise PplError(
            f"this call does not match {written}: it has {given} argument{'s' * (given != 1)}"
            + (f", among them {', '.join(keywords)}" if keywords else "")
        )
    values = [named[name] for name in definition.parameters]
    if function in run.recursions:
        return recursive_call(run, run.recursions[function], values)
    if run.active.get(definition) is not None or definition in run.untraceable or not _calls_others(function):
        return _inlined(run, function, values)
    try:
        with Transaction(run) as attempt:
            result = _inlined(run, function, values)
            attempt.commit()
            return result
    except _RandomRecursionError as error:
        if error.definition is not definition:
            raise
    try:
        with Transaction(run) as attempt:
            result = call_as_node(run, function, values, partial(_body, run, function))
            attempt.commit()
            return result
    except UntraceableError:
        if run.tracing:
            raise
        run.untraceable.add(definition)
    return _inlined(run, function, values)


def _calls_others(function: Function) -> bool:
    """Only then can it be recursive."""
    return any(
        name is None or function.scope.function(name) is not None for name in _callees(function.definition)
    )


@lru_cache(maxsize=256)
def _callees(definition: tree.Def) -> set[str | None]:
    """None stands for a function that it defines itself."""
    inside = definition.descendants()[1:]
    return {
        node.function if isinstance(node, tree.Call) else None
        for node in inside
        if isinstance(node, tree.Call | tree.Def)
    }


def _inlined(run: Interpreter, function: Function, values: Sequence[Value]) -> Value:
    definition = function.definition
    if run.nested_calls >= MAX_NESTED_CALLS:
        raise PplError("this recursion may never end: it is 2,000 calls deep, the limit")
    previous = run.active.get(definition)
    random_depth = 0
    if previous is not None:
        if run.rounds:
            raise UnrollNeededError
        run.recursive_calls += 1
        if run.recursive_calls > MAX_RECURSIVE_CALLS:
            raise PplError("this recursion makes too many calls: the limit is 200,000", hint="use a loop")
        # A countdown from a random number passes its base case in worlds that have already left.
        is_chance = run.guard is not previous[0] or (previous[1] > 0 and any(map(is_random, values)))
        random_depth = previous[1] + is_chance
        if is_chance:
            if definition not in run.untraceable and _calls_others(function):
                raise _RandomRecursionError(definition)
            if random_depth > min(run.unroll_depth, MAX_NESTED_CALLS // 2):
                run.cut()
                raise CutOffError
            run.count_random_step()
    run.active[definition] = (run.guard, random_depth)
    run.nested_calls += 1
    try:
        result = _body(run, function, values)
    finally:
        run.active[definition] = previous
        run.nested_calls -= 1
    if previous is not None and type(result) is Tensor and gaps.is_one_gap(result):
        cause = f"the recursion of `{definition.name}` met the missing value{run.latest_gap}"
        run.spread_gap = run.spread_gap or cause
    return result


def _body(run: Interpreter, function: Function, values: Sequence[Value]) -> Value:
    definition, scope = function.definition, Scope(function.scope)
    scope.names.update(zip(definition.parameters, values))
    with Frame(run):
        run.scope = scope
        if run.spread_gap is not None:
            incomplete = [name for name, value in zip(definition.parameters, values) if may_have_gaps(value)]
            gaps.remember(run, incomplete, run.spread_gap)
        outcome = run.execute(definition.body)
    if outcome is None or outcome.value is None:
        return None
    if outcome.value is UNREACHED:
        if outcome.when is True:
            raise CutOffError
        return None
    if outcome.when is not True:
        run.require(
            numbers(outcome.when, ""),
            f"`{definition.name}` must return a value on every path, but may end without one",
        )
    return outcome.value
