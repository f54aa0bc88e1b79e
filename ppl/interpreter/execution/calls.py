"""Calls: of the program's own functions, of built-in and lent ones, and of distributions."""

import inspect
from collections.abc import Callable
from functools import cache
from itertools import chain

from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph.ops.elementwise import EQUAL, ExternalFunction
from ppl.interpreter.arithmetic import keyed, negation, truth
from ppl.interpreter.builtins import BUILTINS
from ppl.interpreter.distributions.constructors import construct
from ppl.interpreter.execution import gaps, hints
from ppl.interpreter.execution.control import CutOffError, only_where
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.padding import by_position
from ppl.interpreter.scope import Function, Scope
from ppl.interpreter.transaction import Frame
from ppl.interpreter.values.arrays import numbers
from ppl.interpreter.values.types import UNBOUND, UNREACHED, Tensor, UnrollNeededError, Value, may_have_gaps
from ppl.syntax import tree

MAX_NESTED_CALLS = 2000
MAX_RECURSIVE_CALLS = 200_000


def keyword_values(run: Interpreter, node: tree.Call) -> dict[str, Value]:
    values = {}
    for keyword in node.keywords:
        if not isinstance(keyword.target, tree.Name):
            raise PplError("a named argument needs a plain name", keyword.span, "equality is written ==")
        values[keyword.target.name] = run.evaluate(keyword.value)
    return values


def call(run: Interpreter, node: tree.Call) -> Value:
    name = node.function
    own = run.scope.function(name)
    if own is None and name in run.queries.operators:
        return run.queries.operator(run, node)
    if own is None and name not in run.external_functions and name not in FAMILIES and name not in BUILTINS:
        tables = run.external_functions, FAMILIES, BUILTINS, run.queries.operators
        defined = [str(each[1]) for each in run.scope.visible() if type(each) is tuple and each[0] == "def"]
        hint = hints.for_function(name, chain(defined, *tables))
        if run.scope.find(name) is not UNBOUND:
            hint = f"`{name}` is a variable: index it as {name}[...], or multiply with *"
        raise PplError(f"unknown {'distribution' if name[:1].isupper() else 'function'} `{name}`", hint=hint)
    if node.conditions:
        raise PplError(
            f"`{name}` takes no conditions after a bar",
            node.conditions[0].span,
            "only query operators do; for a disjunction write `or`",
        )
    if name == "where" and own is None and len(node.arguments) == 3:
        arguments = _where_arguments(run, node)
    else:
        arguments = [run.evaluate(argument) for argument in node.arguments]
    keywords = keyword_values(run, node)
    run.span = node.span
    if own is not None:
        return _call_function(run, own, arguments, keywords)
    if name in run.external_functions:
        return _call_external(run, name, arguments, keywords)
    if name in FAMILIES:
        return construct(run, name, arguments, keywords)
    check_arguments(name, BUILTINS[name], len(arguments), *keywords)
    return BUILTINS[name](run, *arguments, **keywords)


@cache
def parameters_of(function: Callable[..., Value]) -> inspect.Signature:
    """Those that a program passes to a built-in function or an operator: all but its context."""
    whole = inspect.signature(function)
    return whole.replace(parameters=list(whole.parameters.values())[1:])


@cache
def check_arguments(name: str, function: Callable[..., Value], count: int, *keywords: str) -> None:
    signature = parameters_of(function)
    try:
        signature.bind(*range(count), **dict.fromkeys(keywords))
    except TypeError as mismatch:
        hint = f"it is {name}({', '.join(signature.parameters)})"
        raise PplError(f"{name}: {mismatch}", hint=hint) from None


def _where_arguments(run: Interpreter, node: tree.Call) -> list[Value]:
    """Both values are computed, but each need be valid only where it is chosen."""
    test, then, otherwise = node.arguments
    written = run.evaluate(test)
    condition = truth(run, by_position(written))
    return [
        condition if type(written) is Tensor else written,
        only_where(run, condition, lambda: run.evaluate(then), draws_count=False, table=written),
        only_where(
            run, negation(condition), lambda: run.evaluate(otherwise), draws_count=False, table=written
        ),
    ]


def _call_external(run: Interpreter, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    if keywords or not arguments:
        raise PplError(f"the lent function `{name}` takes one or more arguments, by position")
    op = ExternalFunction(name, run.external_functions[name])

    def compute(*tensors: Tensor) -> Tensor:
        result = run.compute(op, *tensors)
        run.require(run.compute(EQUAL, result, result), f"`{name}` must give a number, but gives NaN")
        return result

    return keyed(compute, name, *arguments, context=run)


def _call_function(
    run: Interpreter, function: Function, arguments: list[Value], keywords: dict[str, Value]
) -> Value:
    definition = function.definition
    scope = Scope(function.scope)
    scope.names.update(zip(definition.parameters, arguments), **keywords)
    given = len(arguments) + len(keywords)
    if given != len(definition.parameters) or set(scope.names) != set(definition.parameters):
        written = f"{definition.name}({', '.join(definition.parameters)})"
        raise PplError(
            f"this call does not match {written}: it has {given} argument{'s' * (given != 1)}"
            + (f", among them {', '.join(keywords)}" if keywords else "")
        )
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
        random_depth = previous[1] + (run.guard is not previous[0])
        if run.guard is not previous[0]:
            if random_depth > min(run.unroll_depth, MAX_NESTED_CALLS // 2):
                run.cut()
                raise CutOffError
            run.count_random_step()
    run.active[definition] = (run.guard, random_depth)
    run.nested_calls += 1
    try:
        with Frame(run):
            run.scope = scope
            if run.spread_gap is not None:
                incomplete = [name for name in definition.parameters if may_have_gaps(scope.names[name])]
                gaps.remember(run, incomplete, run.spread_gap)
            outcome = run.execute(definition.body)
    finally:
        run.active[definition] = previous
        run.nested_calls -= 1
    if outcome is None or outcome.value is None:
        return None
    if outcome.value is UNREACHED:
        if outcome.when is True:
            raise CutOffError
        return None
    if previous is not None and type(outcome.value) is Tensor and gaps.is_one_gap(outcome.value):
        cause = f"the recursion of `{definition.name}` met the missing value{run.latest_gap}"
        run.spread_gap = run.spread_gap or cause
    if outcome.when is not True:
        run.require(
            numbers(outcome.when, ""),
            f"`{definition.name}` must return a value on every path, but may end without one",
        )
    return outcome.value
