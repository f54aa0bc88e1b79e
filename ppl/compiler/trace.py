"""A computation as a list of statements on numbered elements.

An array is only the numbers of its elements, so gathering, joining and broadcasting it cost nothing when
the program runs. Constants are folded, and equal rows of a statement are computed once.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.compiler.primitives import PRIMITIVES
from ppl.graph.operation import Array, Operation, Shape, broadcast_shapes

# A literal, which is part of the code; or a vector of floats or of element numbers, with one entry for each
# row of a statement or one for them all.
Operand = float | Array

_POOLED_FROM = 32  # rows
_WORTH_POOLING = 0.7  # the share of rows left; pooling fewer only stops loops from being fused
_MOST_ELEMENTS = 3 * 10**7


class TooLargeToCompileError(Exception):
    pass


class Inputs(NamedTuple):
    """The coordinates of the point."""


class Map(NamedTuple):
    """One element for each row of the operands."""

    primitive: str
    operands: list[Operand]


class Sum(NamedTuple):
    """Each of `elements`, times its weight, is added to the statement's own element at its target."""

    elements: Array
    weights: Array
    targets: Array


class Foreign(NamedTuple):
    """An operation with no rule, which NumPy computes. Gradients flow to the `smooth` positions."""

    op: Operation
    args: list[Array]
    shape: Shape
    smooth: tuple[int, ...]


Statement = Inputs | Map | Sum | Foreign


def is_variable(operand: Operand) -> bool:
    return isinstance(operand, np.ndarray) and operand.dtype.kind == "i"


class Traced:
    """An array of floats if it is constant, and otherwise of element numbers."""

    __slots__ = ("array", "trace")

    def __init__(self, trace: Trace, array: Array) -> None:
        self.trace, self.array = trace, array

    @property
    def constant(self) -> Array | None:
        return None if self.array.dtype.kind == "i" else self.array

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def elements(self) -> Array:
        """The element numbers, which a constant is given here."""
        return self.array if self.constant is None else self.trace.numbered(self.array)

    def always(self, number: float) -> bool:
        return self.constant is not None and bool((self.array == number).all())

    def moved(self, move: Callable[[Array], Array]) -> Traced:
        """After a function that only moves or copies elements."""
        array = np.asarray(move(self.array))
        return self.trace.of_elements(array) if self.constant is None else Traced(self.trace, array)

    def __getitem__(self, index: Any) -> Traced:
        return self.moved(lambda array: array[index])

    def apply(self, primitive: str, *others: Traced | float) -> Traced:
        return self.trace.apply(primitive, self, *others)

    def __add__(self, other: Traced | float) -> Traced:
        return self.apply("add", other)

    def __sub__(self, other: Traced | float) -> Traced:
        return self.apply("subtract", other)

    def __mul__(self, other: Traced | float) -> Traced:
        return self.apply("multiply", other)

    def __truediv__(self, other: Traced | float) -> Traced:
        """Dividing is slow, so a divisor that serves many rows is inverted once."""
        if not isinstance(other, Traced):
            return self * (1 / other)
        return self * (1.0 / other) if other.array.size < self.array.size else self.apply("divide", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Traced:
        return self.trace.apply("subtract", other, self)

    def __rtruediv__(self, other: float) -> Traced:
        return self.trace.apply("divide", other, self)

    def __neg__(self) -> Traced:
        return self.apply("negate")

    def __abs__(self) -> Traced:
        return self.apply("abs")

    def __lt__(self, other: Traced | float) -> Traced:
        return self.apply("less", other)

    def __le__(self, other: Traced | float) -> Traced:
        return self.apply("at most", other)

    def __gt__(self, other: Traced | float) -> Traced:
        return self.trace.apply("less", other, self)

    def __ge__(self, other: Traced | float) -> Traced:
        return self.trace.apply("at most", other, self)


class Trace:
    """Statement k makes the elements from `starts[k]` up to `starts[k + 1]`.

    A constant that shares an array with variables has a negative number, the complement of its place in
    `constants`.
    """

    def __init__(self, dimension: int) -> None:
        self.statements: list[Statement] = []
        self.starts = [0]
        self.constants: Array = np.zeros(0)
        self._constant_count = 0
        self._shared: dict[tuple[object, ...], Array] = {}
        self.point = self._added(Inputs(), (dimension,))

    def _added(self, statement: Statement, shape: Shape) -> Traced:
        start, stop = self.starts[-1], self.starts[-1] + math.prod(shape)
        self.statements.append(statement)
        self.starts.append(stop)
        return Traced(self, np.arange(start, stop).reshape(shape))

    def reserve(self, size: int) -> None:
        if self.starts[-1] + size > _MOST_ELEMENTS:
            raise TooLargeToCompileError

    def constant(self, values: Array | float) -> Traced:
        return Traced(self, np.asarray(values, float))

    def numbered(self, values: Array) -> Array:
        distinct, places = np.unique(values, return_inverse=True)
        start, self._constant_count = self._constant_count, self._constant_count + len(distinct)
        if self._constant_count > len(self.constants):
            self.constants = np.resize(self.constants, 2 * self._constant_count)
        self.constants[start : self._constant_count] = distinct
        return np.asarray(~(start + places.reshape(values.shape)))

    def of_elements(self, elements: Array) -> Traced:
        if not elements.size or (elements.flat[0] < 0 and elements.max() < 0):
            return self.constant(self.constants[~elements])
        return Traced(self, elements)

    def source(self, elements: Array) -> int | None:
        """The statement that makes all of these elements, if one does."""
        low, high = (elements.item(),) * 2 if elements.size == 1 else (elements.min(), elements.max())
        number = bisect_right(self.starts, low) - 1
        return number if low >= 0 and high < self.starts[number + 1] else None

    def apply(self, primitive: str, *args: Traced | float, pool: bool = True) -> Traced:
        """A primitive, element by element, with broadcasting. With `pool`, equal rows are looked for."""
        arrays = [arg.array if isinstance(arg, Traced) else float(arg) for arg in args]
        if not any(map(is_variable, arrays)):
            return self.constant(PRIMITIVES[primitive].fold(*arrays))
        shape = broadcast_shapes([arg.shape for arg in args if isinstance(arg, Traced)])
        size = math.prod(shape)
        self.reserve(size)
        operands = [each if isinstance(each, float) else _rows(each, shape, size) for each in arrays]
        if size < _POOLED_FROM:
            return self._short(primitive, operands, shape)
        columns = [each for each in operands if isinstance(each, np.ndarray) and each.size > 1]
        if pool and (pooled := distinct_rows(columns)):
            first, rows = pooled
            distinct = self._added(Map(primitive, [of_rows(each, first) for each in operands]), first.shape)
            return Traced(self, distinct.array[rows].reshape(shape))
        return self._added(Map(primitive, operands), shape)

    def _short(self, primitive: str, operands: list[Operand], shape: Shape) -> Traced:
        """Each round of an unrolled loop may ask for the same few numbers again."""
        key = (primitive, *[x if isinstance(x, float) else (x.dtype.kind, x.tobytes()) for x in operands])
        if key not in self._shared:
            self._shared[key] = self._added(Map(primitive, operands), shape).array
        return Traced(self, self._shared[key].reshape(shape))

    def scatter(self, x: Traced, targets: Array, shape: Shape, weights: Array | None = None) -> Traced:
        """Sums of the weighted elements of a vector, by their flat places in an array of this shape."""
        weights = np.ones(len(targets)) if weights is None else weights
        if x.constant is not None:
            return self.constant(np.bincount(targets, x.array * weights, math.prod(shape)).reshape(shape))
        return self._added(Sum(x.array, weights, targets), shape)

    def foreign(self, op: Operation, args: Sequence[Traced], shape: Shape, smooth: tuple[int, ...]) -> Traced:
        smooth = tuple(position for position in smooth if args[position].constant is None)
        return self._added(Foreign(op, [arg.array for arg in args], shape, smooth), shape)


def _rows(array: Array, shape: Shape, size: int) -> Array:
    return (array if array.size in (1, size) else np.broadcast_to(array, shape)).reshape(-1)


def distinct_rows(columns: Sequence[Array]) -> tuple[Array, Array] | None:
    """Where each distinct row first is, and the place of each row among those; if they are few enough."""
    size = len(columns[0])
    if any((column[1:] > column[:-1]).all() for column in columns):
        return None
    first, rows = np.zeros(1, np.intp), np.zeros(size, np.intp)
    for column in columns:
        codes = np.unique(column, return_inverse=True)[1]
        _, first, rows = np.unique(rows * size + codes, return_index=True, return_inverse=True)
        if len(first) > _WORTH_POOLING * size:
            return None
    return first, rows


def of_rows(operand: Operand, rows: Array) -> Operand:
    return operand if isinstance(operand, float) or operand.size == 1 else operand[rows]
