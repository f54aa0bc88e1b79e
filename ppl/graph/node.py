"""Nodes, and the one function that makes them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from ppl.clock import tick
from ppl.errors import PplError
from ppl.graph.operation import Array, Bounds, Kind, Operation, Shape
from ppl.graph.ops import elementwise, identities
from ppl.graph.ops.linear_algebra import MatrixVector
from ppl.graph.ops.structural import Join

MAX_ELEMENTS = 10**8
EXACT_INTEGERS = 2.0**53

# Bits of `Node.sources`: what a node depends on, by any path.
DISCRETE, CONTINUOUS, ESTIMATED = 1, 2, 4

_serials = itertools.count()


def next_serial() -> int:
    """Every node that is made from now on has a greater one."""
    return next(_serials)


def shown_count(count: int) -> str:
    return f"{count:,}" if count < 10**18 else "more than 10^18"


class TooManyElementsError(PplError):
    def __init__(self, count: int) -> None:
        super().__init__(
            f"this array is too large: it has {shown_count(count)} elements, and the limit is 10^8"
        )


def check_size(count: int) -> None:
    if count > MAX_ELEMENTS:
        raise TooManyElementsError(count)


class RandomSource(Operation):
    """An operation whose value is not determined by its arguments."""


class _Constant(Operation):
    name = "constant"


_CONSTANT = _Constant()


class Node:
    """An array-valued step of a model. It never changes, and is younger than its arguments.

    `smooth` says that the value varies continuously with a continuous draw, so that it has a density
    rather than a list of outcomes. `missing` marks the elements that rest on absent data.
    """

    __slots__ = (
        "_bounds",
        "args",
        "kind",
        "missing",
        "ndim",
        "op",
        "serial",
        "shape",
        "size",
        "smooth",
        "sources",
        "value",
    )

    def __init__(self, op: Operation, args: tuple[Node, ...], shape: Shape, kind: Kind) -> None:
        self.op, self.args, self.shape, self.kind = op, args, shape, kind
        self.ndim, self.size = len(shape), math.prod(shape)
        self.serial = next(_serials)
        self.value: Array | Any = None  # None unless it is constant, which callers know by `sources`
        self.missing: Array | Any = None
        self.sources = 0
        self.smooth = False
        self._bounds: Bounds | None = None

    @property
    def bounds(self) -> Bounds:
        if self._bounds is None:
            value = self.value
            ends = (value.min(), value.max()) if value.size > 1 else (value.item() if value.size else 0,) * 2
            lower, upper = map(_to_float, ends)
            self._bounds = (lower, upper) if lower <= upper else (-math.inf, math.inf)
        return self._bounds

    def always(self, number: float) -> bool:
        """Whether every element is known to equal the number."""
        return self.bounds == (number, number)

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.shape}>"

    def __add__(self, other: Node | float) -> Node:
        other = as_node(other)
        if _is(self, 0):
            return other
        return self if _is(other, 0) else apply(elementwise.ADD, self, other)

    def __sub__(self, other: Node | float) -> Node:
        other = as_node(other)
        return self if _is(other, 0) else apply(elementwise.SUBTRACT, self, other)

    def __mul__(self, other: Node | float) -> Node:
        other = as_node(other)
        if _is(self, 1):
            return other
        return self if _is(other, 1) else apply(elementwise.MULTIPLY, self, other)

    def __truediv__(self, other: Node | float) -> Node:
        other = as_node(other)
        return self if _is(other, 1) else apply(elementwise.DIVIDE, self, other)

    def __pow__(self, other: Node | float) -> Node:
        other = as_node(other)
        return self if _is(other, 1) else apply(elementwise.POWER, self, other)

    def __neg__(self) -> Node:
        twice = self.op is elementwise.NEGATE and self.args[0].kind == self.kind
        return self.args[0] if twice else apply(elementwise.NEGATE, self)

    def __radd__(self, other: float) -> Node:
        return constant(other) + self

    def __rsub__(self, other: float) -> Node:
        return constant(other) - self

    def __rmul__(self, other: float) -> Node:
        return constant(other) * self

    def __rtruediv__(self, other: float) -> Node:
        return constant(other) / self


def _is(node: Node, number: int) -> bool:
    return node.value is not None and not node.shape and node.missing is None and node.value.item() == number


def _to_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def as_floats(values: Array) -> Array:
    if values.dtype != object:
        return values
    return np.array([_to_float(number) for number in values.flat]).reshape(values.shape)


def _to_exact(number: Any) -> Any:
    """A float stands for the decimal that it prints as, so that data of 0.1 is a tenth."""
    if not isinstance(number, float):
        return int(number) if isinstance(number, bool) else number
    if not math.isfinite(number):
        return number
    return int(number) if number.is_integer() else Fraction(repr(number))


def as_exact(values: Array) -> Array:
    values = np.asarray(values)
    return values if values.dtype == object else np.asarray(np.frompyfunc(_to_exact, 1, 1)(values), object)


def constant(value: Any, kind: Kind | None = None, missing: Array | None = None) -> Node:
    """Arrays of objects are exact: big integers, or fractions. Everything else is stored as floats."""
    if kind is None and missing is None and type(value) in (int, float) and abs(value) <= EXACT_INTEGERS:
        return _number(value)
    if isinstance(value, int) and abs(value) > EXACT_INTEGERS:
        value, kind = np.asarray(value, object), Kind.INT
    array = np.asarray(value)
    if kind is None:
        kind = {"b": Kind.BOOL, "i": Kind.INT, "u": Kind.INT}.get(array.dtype.kind, Kind.REAL)
    node = Node(_CONSTANT, (), array.shape, kind)
    node.value = array if array.dtype == object else array.astype(float, copy=False)
    node.missing = missing
    return node


@lru_cache(maxsize=4096, typed=True)
def _number(value: float) -> Node:
    return constant(value + 0, Kind.INT if type(value) is int else Kind.REAL)


def as_node(value: Node | Any) -> Node:
    return value if isinstance(value, Node) else constant(value)


def in_floats(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    """Beside a continuous value, a huge whole number is a real like any other."""
    return tuple([constant(as_floats(n.value), n.kind, n.missing) if _is_exact(n) else n for n in nodes])


def _is_exact(node: Node) -> bool:
    return node.value is not None and bool(node.value.dtype.hasobject)


def apply(op: Operation, *args: Node) -> Node:
    """The node for an operation, computed at once if its arguments are constant.

    Raises ValueError if the shapes do not fit.
    """
    tick()
    shape = op.shape([arg.shape for arg in args])
    if shape:
        check_size(math.prod(shape))
    kind = op.kind(args)
    if 0 in shape:
        return constant(np.zeros(shape), kind)
    sources, smooth, incomplete = 0, False, False
    for arg in args:
        sources |= arg.sources
        smooth = smooth or arg.smooth
        incomplete = incomplete or arg.missing is not None
    if isinstance(op, RandomSource):
        sources |= op.source
        smooth = op.source == CONTINUOUS
    if sources and not incomplete and (simpler := identities.simpler(op, args)) is not None:
        node = _built(simpler)
        return node if node.kind == kind else apply(elementwise.MULTIPLY, node, constant(1.0))
    if sources:
        node = Node(op, in_floats(args) if sources & CONTINUOUS else args, shape, kind)
        node.sources, node.smooth, node._bounds = sources, smooth and kind == Kind.REAL, op.bounds(args)
        if smooth and kind == Kind.BOOL and not incomplete and _is_settled_comparison(node):
            return constant(np.broadcast_to(node.bounds[0], shape), kind)
    else:
        node = Node(_CONSTANT, (), shape, kind)
        value = _folded(op, args)
        node.value = value if value.shape == shape else np.broadcast_to(value, shape)
    if incomplete:
        node.missing = _missing(op, args, shape)
    return node


def _built(expression: identities.Expression) -> Node:
    if isinstance(expression, identities.Call):
        return apply(expression.op, *map(_built, expression.args))
    return as_node(expression)


def _is_settled_comparison(comparison: Node) -> bool:
    """Whether the supports decide it. In floats it could go the other way, as `exp(x) > 0` does."""
    return comparison.op in elementwise.COMPARISONS and comparison.bounds[0] == comparison.bounds[1]


def _folded(op: Operation, args: Sequence[Node]) -> Array:
    """A term on constants holds no value of its own, so it is computed here."""
    values = [
        np.broadcast_to(_folded(arg.op, arg.args), arg.shape) if arg.value is None else arg.value
        for arg in args
    ]
    if any(value.dtype.hasobject for value in values):
        if op.rational and all(own.dtype == object or arg.kind < Kind.REAL for own, arg in zip(values, args)):
            return as_exact(op.exact(*map(as_exact, values)))
        values = [as_floats(value) for value in values]
    return np.asarray(op.value(*values), dtype=float)


def _missing(op: Operation, args: Sequence[Node], shape: Shape) -> Array | None:
    masks = [np.zeros(arg.shape, bool) if arg.missing is None else arg.missing for arg in args]
    if isinstance(op, Join):
        mask = op.value(*masks)
    elif op.moves and all(arg.value is not None and arg.missing is None for arg in args[1:]):
        mask = op.value(masks[0], *(arg.value for arg in args[1:]))
    elif op is elementwise.SELECT and args[0].value is not None:
        mask = masks[0] | op.value(args[0].value, *masks[1:])
    elif isinstance(op, MatrixVector):
        mask = np.logical_or(masks[0].any(axis=-1), masks[1].any(axis=-1, keepdims=True))
    else:
        ranks = op.ranks or (0,) * len(args)
        loops = [each.any(axis=tuple(range(-rank, 0))) for each, rank in zip(masks, ranks)]
        mask = np.asarray(np.any(np.broadcast_arrays(*loops), axis=0))
        mask = mask.reshape(mask.shape + (1,) * (len(shape) - mask.ndim))
    return np.broadcast_to(mask, shape) if np.any(mask) else None


TRUE, FALSE = constant(True), constant(False)
ZERO, ONE = constant(0), constant(1)
