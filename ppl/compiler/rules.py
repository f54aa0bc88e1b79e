"""Each operation of the graph in traced arithmetic. A rule may decline, and NumPy then computes that node."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import singledispatch

import numpy as np

from ppl.clock import tick
from ppl.compiler import arrays, densities
from ppl.compiler.arrays import exp, log, log1p
from ppl.compiler.primitives import PRIMITIVES
from ppl.compiler.trace import Trace, Traced
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Operation
from ppl.graph.ops import linear_algebra, structural
from ppl.graph.ops.elementwise import Elementwise
from ppl.graph.stochastic import Condition, Factor, Observe
from ppl.graph.traverse import ancestors

_MOST_PRODUCTS = 50_000  # in a factorisation that is written out; a larger one is quicker with LAPACK
_LONGEST_INVERTED = 12  # as of a covariance of effects; a longer one takes seconds to compile


def traced(trace: Trace, point: Node, outputs: Sequence[Node]) -> list[Traced]:
    """The outputs, which rest on no random source but the point."""
    known = {point: trace.point}
    for node in ancestors(outputs, known={point}):
        if node.value is not None:
            known[node] = trace.constant(as_floats(node.value))
            continue
        tick()
        args = [known[arg] for arg in node.args]
        if all(arg.constant is not None for arg in args) and not node.sources:
            result = trace.constant(node.op.value(*[arg.array for arg in args]))
        else:
            smooth = tuple(position for position, arg in enumerate(node.args) if arg.smooth)
            result = rule(node.op, node, args) or trace.foreign(node.op, args, node.shape, smooth)
        if result.shape != node.shape:
            result = Traced(trace, np.broadcast_to(result.array, node.shape))
        known[node] = result
    return [known[node] for node in outputs]


@singledispatch
def rule(op: Operation, node: Node, args: list[Traced]) -> Traced | None:
    """The node's value from its arguments'. A package that defines an operation registers its rule here."""
    if op.moves and all(arg.constant is not None for arg in args[1:]):
        return args[0].moved(lambda array: op.value(array, *[arg.array for arg in args[1:]]))
    return None


def _power(node: Node, base: Traced, exponent: Traced) -> Traced:
    if exponent.constant is not None and exponent.array.size == 1:
        power = exponent.array.item()
        if abs(power) in (0.5, 1, 2, 3, 4):
            result = base.apply("sqrt") if abs(power) == 0.5 else base
            for _ in range(int(abs(power)) - 1):
                result = result * base
            return result if power > 0 else 1.0 / result
    if node.args[0].bounds[0] > 0:
        return exp(arrays.times(exponent, log(base)))
    return base.apply("power", exponent)


_FORMULAS: dict[str, Callable[..., Traced]] = {
    "divide": Traced.__truediv__,
    "select": arrays.where,
    "not": lambda x: x.apply("equal", 0.0),
    "and": lambda a, b: a.apply("minimum", b),
    "or": lambda a, b: a.apply("maximum", b),
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "logit": lambda x: log(x) - log1p(-x),
    "tan": lambda x: x.apply("sin") / x.apply("cos"),
}


@rule.register
def _elementwise(op: Elementwise, node: Node, args: list[Traced]) -> Traced | None:
    if op.name == "power":
        return _power(node, *args)
    if op.name == "lgamma":
        return arrays.lgamma(args[0]) if node.args[0].bounds[0] >= 0 else None
    if op.name in _FORMULAS:
        return _FORMULAS[op.name](*args)
    return args[0].apply(op.name, *args[1:]) if op.name in PRIMITIVES else None


@rule.register
def _join(op: structural.Join, node: Node, args: list[Traced]) -> Traced:
    return args[0].trace.of_elements(op.value(*[arg.elements for arg in args]))


@rule.register
def _scatter(op: structural.Scatter, node: Node, args: list[Traced]) -> Traced:
    (x,), index, size = args, op.targets.index, op.targets.size
    targets = (size * np.arange(math.prod(x.shape[:-1]))[:, None] + index).ravel()
    if len(np.unique(index)) < len(index):
        return x.trace.scatter(x.moved(np.ravel), targets, node.shape)
    elements = np.full(node.size, x.trace.constant(0.0).elements)
    elements[targets] = x.elements.ravel()
    return x.trace.of_elements(elements.reshape(node.shape))


@rule.register
def _reduce(op: structural.Reduce, node: Node, args: list[Traced]) -> Traced | None:
    if not args[0].shape[-1]:
        return args[0].trace.constant(op.identity)
    if op is structural.SUM:
        return arrays.total(args[0])
    return arrays.fold({"and": "minimum", "or": "maximum"}.get(op.pair.name, op.pair.name), args[0])


@rule.register
def _cumulative_sum(op: structural.CumulativeSum, node: Node, args: list[Traced]) -> Traced:
    return arrays.cumulative_sum(args[0])


@rule.register
def _matvec(op: linear_algebra.MatrixVector, node: Node, args: list[Traced]) -> Traced:
    return arrays.matvec(*args)


@rule.register
def _cholesky(op: linear_algebra.Cholesky, node: Node, args: list[Traced]) -> Traced | None:
    return arrays.cholesky(args[0]) if node.shape[-1] ** 3 / 6 <= _MOST_PRODUCTS else None


@rule.register
def _triangle(op: linear_algebra.Triangle, node: Node, args: list[Traced]) -> Traced | None:
    height, width = args[0].shape[-2:]
    return arrays.triangle(args[0]) if height * width**2 <= _MOST_PRODUCTS else None


@rule.register
def _inverse(op: linear_algebra.Inverse, node: Node, args: list[Traced]) -> Traced | None:
    if isinstance(node.args[0].op, linear_algebra.Triangle):
        return arrays.inverse_of_upper(args[0]) if node.shape[-1] ** 3 <= _MOST_PRODUCTS else None
    return arrays.inverse(args[0]) if node.shape[-1] <= _LONGEST_INVERTED else None


@rule.register
def _factor(op: Factor, node: Node, args: list[Traced]) -> Traced:
    return args[0]


@rule.register
def _condition(op: Condition, node: Node, args: list[Traced]) -> Traced:
    return arrays.provided(args[0].trace.constant(0.0), args[1] >= args[0])


@rule.register
def _observe(op: Observe, node: Node, args: list[Traced]) -> Traced | None:
    guard, x, *parameters = args
    density = densities.log_density(op.family, x, parameters)
    if density is None or guard.always(1):
        return density
    return arrays.where(guard, density, x.trace.constant(0.0))
