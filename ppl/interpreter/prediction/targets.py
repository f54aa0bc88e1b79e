"""Which cells of which name an `observe` reads, and how to get back from what it observes to them."""

from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node, constant
from ppl.interpreter.addresses import rounds_of
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.values.arrays import maybe_array, numbers
from ppl.interpreter.values.types import Tensor, Value
from ppl.syntax import tree
from ppl.syntax.names import names_read, root_of, target_names

Inverse = Callable[..., Node]  # of the result, and then of any other operand
_OF_FUNCTIONS: dict[str, Inverse] = {
    "log": build.exp,
    "exp": build.log,
    "log2": lambda x: constant(2.0) ** x,
    "log10": lambda x: constant(10.0) ** x,
    "log1p": lambda x: build.exp(x) - 1,
    "logit": lambda x: 1 / (1 + build.exp(-x)),
}
# To find the left operand, and to find the right.
_OF_OPERATORS: dict[str, tuple[Inverse, Inverse]] = {
    "+": (lambda x, b: x - b, lambda x, a: x - a),
    "-": (lambda x, b: x + b, lambda x, a: a - x),
    "*": (lambda x, b: x / b, lambda x, a: x / a),
    "/": (lambda x, b: x * b, lambda x, a: a / x),
}


class Target(NamedTuple):
    """`cells` are flat positions in the name's array. The steps lead to it from the observed value."""

    name: str
    cells: Tensor
    steps: tuple[tuple[Inverse, tuple[Tensor, ...]], ...] = ()


# The name under which a written name's array is drawn, if it is to be.
Naming = Callable[[str, Value], str | None]


def target_of(run: Interpreter, statement: tree.Observe, naming: Naming) -> Target | None:
    assert statement.distribution is not None
    return _target(run, statement.value, naming, names_read(statement.distribution))


def _target(
    run: Interpreter, observed: tree.Expression, naming: Naming, given: Container[str]
) -> Target | None:
    """For a name, its elements, a loop's variable that goes over them, or an invertible function of those."""
    if isinstance(observed, tree.Name | tree.Index):
        return elements_of(run, observed, naming)
    if isinstance(observed, tree.Call) and observed.function in (*_OF_FUNCTIONS, "diff"):
        name = observed.function
        if len(observed.arguments) != 1 or observed.keywords or run.is_redefined(name):
            return None
        inner = _target(run, observed.arguments[0], naming, given)
        if name == "diff":
            return inner and _later_of(inner, numbers(run.evaluate(observed.arguments[0]), name))
        return inner and inner._replace(steps=((_OF_FUNCTIONS[name], ()), *inner.steps))
    if isinstance(observed, tree.Binary) and observed.operator in _OF_OPERATORS:
        operands = observed.left, observed.right
        found = [_target(run, each, naming, given) for each in operands]
        # In `n - y ~ Binomial(n, p)` the outcome is the column that the distribution does not read.
        claims = [
            (-1, False) if each is None else (each.cells.ndim, each.name not in given) for each in found
        ]
        side = claims.index(max(claims))
        if (inner := found[side]) is not None:
            other = numbers(run.evaluate(operands[1 - side]), "this observation")
            return inner._replace(steps=((_OF_OPERATORS[observed.operator][side], (other,)), *inner.steps))
    return None


def _later_of(inner: Target, series: Tensor) -> Target | None:
    """Each difference of a series stands for the later of its two elements."""
    if series.ndim != 1 or any(each.shape for _, others in inner.steps for each in others):
        return None
    later = np.arange(1, series.shape[0])
    step = _OF_OPERATORS["-"][0], (series.rows(later - 1),)
    return Target(inner.name, inner.cells.rows(later), (step, *inner.steps))


def elements_of(run: Interpreter, written: tree.Expression, naming: Naming) -> Target | None:
    root = root_of(written)
    if not isinstance(root, tree.Name):
        return None
    levels = [level for level, each in enumerate(run.path) if root.name in target_names(each.loop.target)]
    whole = _of_loop(run, root.name, levels[-1], naming) if levels else _of_name(run, root, naming)
    if whole is None:
        return None
    others = {node: each for node, each in run.stand_ins.items() if node is not written}
    with run.taking(others | {root: whole.cells}):
        cells = maybe_array(run.evaluate(written))
    is_known = cells is not None and cells.node.value is not None and cells.node.missing is None
    return whole._replace(cells=cells) if cells is not None and is_known else None


def _of_name(run: Interpreter, root: tree.Name, naming: Naming) -> Target | None:
    value = run.evaluate(root)
    name, array = naming(root.name, value), maybe_array(value)
    return (
        None
        if name is None or array is None
        else Target(name, Tensor(constant(build.positions(array.shape))))
    )


def _of_loop(run: Interpreter, name: str, level: int, naming: Naming) -> Target | None:
    """For the variable of one of the enclosing loops."""
    loop, _, position = run.path[level]
    target, items = loop.target, loop.iterable
    if isinstance(target, tree.TupleLiteral) and isinstance(items, tree.Call) and items.function == "zip":
        pairs = zip(target.items, items.arguments)
        target, items = next((pair for pair in pairs if target_names(pair[0]) == [name]), (target, items))
    if not isinstance(target, tree.Name) or name in target_names(items):
        return None
    if (whole := elements_of(run, items, naming)) is None:
        return None
    if position is not None:
        return whole._replace(cells=whole.cells.rows(position))
    cells, depth = whole.cells, len(rounds_of(run.path[:level]))
    shape = cells.rounds + (1,) * (depth - cells.depth) + cells.shape
    return whole._replace(cells=Tensor(build.reshape(cells.node, shape), depth + 1))
