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
from ppl.interpreter.execution import hints
from ppl.interpreter.execution.control import only_where
from ppl.interpreter.execution.functions import call_function
from ppl.interpreter.execution.nested import infer
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.padding import by_position
from ppl.interpreter.values.types import UNBOUND, Tensor, Value
from ppl.syntax import tree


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
    if own is None and name == "Infer" and name not in run.external_functions:
        return _infer(run, node)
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
        return call_function(run, own, arguments, keywords)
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


def _infer(run: Interpreter, node: tree.Call) -> Value:
    """The inner call's arguments belong to the outer model."""
    inner = node.arguments[0] if len(node.arguments) == 1 and not (node.keywords or node.conditions) else None
    function = run.scope.function(inner.function) if isinstance(inner, tree.Call) else None
    if function is None or not isinstance(inner, tree.Call) or inner.conditions:
        raise PplError(
            "Infer takes one call of a function that the program defines", hint="write Infer(f(a, b))"
        )
    arguments, keywords = [run.evaluate(each) for each in inner.arguments], keyword_values(run, inner)
    run.span = node.span
    return infer(run, lambda: call_function(run, function, arguments, keywords))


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
