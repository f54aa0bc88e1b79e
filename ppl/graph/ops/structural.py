"""Operations that move, gather, join, order or reduce the elements of arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from ppl.distributions.numerics import special
from ppl.graph import intervals
from ppl.graph.operation import UNBOUNDED, Array, Bounds, Kind, Operand, Operation, Shape, broadcast_shapes
from ppl.graph.ops import elementwise


def _leading(x: Array, rank: int) -> Shape:
    return tuple(x.shape[: x.ndim - rank])


def _flattened(x: Array, rank: int) -> Array:
    return x if rank == 1 else x.reshape((*_leading(x, rank), math.prod(x.shape[x.ndim - rank :])))


def sum_to(x: Array, shape: Shape) -> Array:
    """Undo broadcasting from `shape`, by summing."""
    extra = x.ndim - len(shape)
    axes = tuple(a for a in range(x.ndim) if a < extra or (shape[a - extra] == 1 and x.shape[a] != 1))
    if axes:
        x = x.sum(axis=axes, keepdims=True)
        x = x.reshape(x.shape[max(extra, 0) :])
    return x if x.shape == shape else np.broadcast_to(x, shape)


class Targets:
    """Adds the elements of a last axis into given places."""

    def __init__(self, index: Array, size: int) -> None:
        self.index, self.size = index.reshape(-1), size

    @cached_property
    def _runs(self) -> tuple[Array | None, Array, Array]:
        order = np.argsort(self.index, kind="stable")
        places, starts = np.unique(self.index[order], return_index=True)
        return (None if np.all(np.diff(self.index) >= 0) else order), places, starts

    def add(self, x: Array) -> Array:
        if x.ndim == 1 and x.dtype != object:
            return np.bincount(self.index, x, self.size).astype(float, copy=False)
        result = np.zeros((*x.shape[:-1], self.size), dtype=x.dtype)
        order, places, starts = self._runs
        if len(places) == len(self.index):
            result[..., self.index] = x
        else:
            result[..., places] = np.add.reduceat(x if order is None else x.take(order, -1), starts, axis=-1)
        return result


class _Move(Operation):
    moves = rational = True

    def __init__(self, before: Shape, after: Shape) -> None:
        self.before, self.after, self.ranks = before, after, (len(before),)
        self.settings = before, after

    def core_shape(self, *cores: Shape) -> Shape:
        return self.after


class Reshape(_Move):
    name = "reshape"

    def value(self, *args: Array) -> Array:
        return args[0].reshape(_leading(args[0], len(self.before)) + self.after)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return cotangent.reshape(args[0].shape)


class Broadcast(_Move):
    name = "broadcast"

    def _padded(self, x: Array) -> Shape:
        return _leading(x, len(self.before)) + (1,) * (len(self.after) - len(self.before)) + self.before

    def value(self, *args: Array) -> Array:
        x = args[0]
        return np.broadcast_to(x.reshape(self._padded(x)), _leading(x, len(self.before)) + self.after)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return sum_to(cotangent, self._padded(args[0])).reshape(args[0].shape)


class Transpose(_Move):
    name = "transpose"

    def __init__(self, before: Shape, axes: tuple[int, ...]) -> None:
        super().__init__(before, tuple(before[axis] for axis in axes))
        self.axes, self.settings = axes, (before, axes)

    def _permuted(self, x: Array, axes: Sequence[int] | Array) -> Array:
        lead = x.ndim - len(axes)
        return x.transpose(*range(lead), *(lead + axis for axis in axes))

    def value(self, *args: Array) -> Array:
        return self._permuted(args[0], self.axes)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return self._permuted(cotangent, np.argsort(self.axes))


class Take(_Move):
    """Gathers by constant positions in the flattened argument."""

    name = "take"

    def __init__(self, before: Shape, index: Array) -> None:
        super().__init__(before, index.shape)
        self.index, self._targets = index, Targets(index, math.prod(before))

    @cached_property
    def key(self) -> Hashable:
        return self.name, self.before, self.after, self.index.tobytes()

    def value(self, *args: Array) -> Array:
        return _flattened(args[0], len(self.before)).take(self.index, axis=-1)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return self._targets.add(_flattened(cotangent, len(self.after))).reshape(args[0].shape)


class Pick(Operation):
    """Indexes the first axes of an array by computed indices, which are clipped into range."""

    name = "pick"
    moves = rational = True

    def __init__(self, rank: int, count: int) -> None:
        self.rank, self.count, self.ranks = rank, count, (rank,) + (0,) * count
        self.settings = self.ranks

    def core_shape(self, *cores: Shape) -> Shape:
        return cores[0][self.count :]

    def value(self, *args: Array) -> Array:
        x, lead = args[0], args[0].ndim - self.rank
        mesh = [np.arange(n).reshape((n,) + (1,) * (lead - 1 - a)) for a, n in enumerate(x.shape[:lead])]
        indices = [
            np.minimum(np.maximum(index.astype(np.intp), 0), size - 1)
            for index, size in zip(args[1:], x.shape[lead:])
        ]
        return np.asarray(x[(*mesh, *indices)])

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array | None:
        if position:
            return None
        x = args[0]
        origins = self.value(np.arange(x.size).reshape(x.shape), *args[1:])
        return np.bincount(origins.ravel(), cotangent.ravel(), x.size).reshape(x.shape)


class Join(Operation):
    """Lays its arguments' elements end to end, in the given shape."""

    name = "join"
    rational = True

    def __init__(self, shapes: tuple[Shape, ...], after: Shape) -> None:
        self.shapes, self.after, self.ranks = shapes, after, tuple(map(len, shapes))
        self.ends = list(accumulate(map(math.prod, shapes), initial=0))
        self.settings, self.linear_in = (shapes, after), [range(len(shapes))]

    def core_shape(self, *cores: Shape) -> Shape:
        return self.after

    def kind(self, args: Sequence[Operand]) -> Kind:
        return max(arg.kind for arg in args)

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return min(arg.bounds[0] for arg in args), max(arg.bounds[1] for arg in args)

    def value(self, *args: Array) -> Array:
        lead = broadcast_shapes([_leading(x, len(shape)) for x, shape in zip(args, self.shapes)])
        result = np.empty((*lead, self.ends[-1]), dtype=np.result_type(*{x.dtype for x in args}))
        for x, shape, start, end in zip(args, self.shapes, self.ends, self.ends[1:]):
            result[..., start:end] = _flattened(x, len(shape))
        return result.reshape(lead + self.after)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        part = _flattened(cotangent, len(self.after))[..., self.ends[position] : self.ends[position + 1]]
        return part.reshape(part.shape[:-1] + self.shapes[position])


class Scatter(Operation):
    """Adds each element of a vector into a constant place of another."""

    name = "scatter"
    linear_in = ((0,),)
    ranks = (1,)
    rational = True

    def __init__(self, index: Array, size: int) -> None:
        self.targets = Targets(index, size)

    def core_shape(self, *cores: Shape) -> Shape:
        return (self.targets.size,)

    def value(self, *args: Array) -> Array:
        return self.targets.add(args[0])

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return cotangent.take(self.targets.index, axis=-1)


class Reduce(Operation):
    """Folds the last axis with an associative operation on pairs."""

    ranks = (1,)

    def __init__(self, pair: elementwise.Elementwise, identity: float, fold: elementwise.Function) -> None:
        self.name, self.rational = f"reduce {pair.name}", pair.rational
        self.pair, self.identity, self._fold = pair, identity, fold
        self.linear_in = ((0,),) if pair.signs else ()

    def __reduce__(self) -> tuple[Callable[[str], Reduce], tuple[str]]:
        return _reduction, (self.name,)

    def kind(self, args: Sequence[Operand]) -> Kind:
        return self.pair.kind([args[0], args[0]])

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        each, count = args[0].bounds, float(args[0].shape[-1])
        if self is SUM:
            return intervals.multiply(each, (count, count))
        if self is PRODUCT:
            return intervals.power(each, (count, count)) if each[0] >= 0 else UNBOUNDED
        return UNBOUNDED if self is LOG_SUM_EXP else each

    def value(self, *args: Array) -> Array:
        return self._fold(args[0], -1)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        x, cotangent, result = args[0], cotangent[..., None], result[..., None]
        if self is SUM:
            return cotangent
        if self is LOG_SUM_EXP:
            derivative: Array = np.exp(x - result)
        elif self is PRODUCT:
            zero = x == 0
            others = np.prod(np.where(zero, 1.0, x), axis=-1, keepdims=True)
            derivative = np.where(zero, others * (zero.sum(axis=-1, keepdims=True) == 1), result / x)
        else:
            attained = x == result
            derivative = attained / attained.sum(axis=-1, keepdims=True)
        return np.asarray(cotangent * derivative)


SUM = Reduce(elementwise.ADD, 0, np.sum)
PRODUCT = Reduce(elementwise.MULTIPLY, 1, np.prod)
LEAST = Reduce(elementwise.MINIMUM, math.inf, np.min)
GREATEST = Reduce(elementwise.MAXIMUM, -math.inf, np.max)
ALL = Reduce(elementwise.AND, 1, np.min)
ANY = Reduce(elementwise.OR, 0, np.max)
LOG_SUM_EXP = Reduce(elementwise.LOG_ADD_EXP, -math.inf, special.logsumexp)
REDUCTIONS = (SUM, PRODUCT, LEAST, GREATEST, ALL, ANY, LOG_SUM_EXP)


def _reduction(name: str) -> Reduce:
    return next(reduction for reduction in REDUCTIONS if reduction.name == name)


class _Along(Operation):
    settings = ()
    ranks = (1,)
    rational = True

    def core_shape(self, *cores: Shape) -> Shape:
        return cores[0]


class CumulativeSum(_Along):
    name = "cumsum"
    linear_in = ((0,),)

    def kind(self, args: Sequence[Operand]) -> Kind:
        return max(args[0].kind, Kind.INT)

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return intervals.multiply(args[0].bounds, (1.0, float(args[0].shape[-1])))

    def value(self, *args: Array) -> Array:
        return np.cumsum(args[0], axis=-1)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return np.cumsum(cotangent[..., ::-1], axis=-1)[..., ::-1]


class Sort(_Along):
    name = "sort"

    def kind(self, args: Sequence[Operand]) -> Kind:
        return args[0].kind

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return args[0].bounds

    def value(self, *args: Array) -> Array:
        return np.sort(args[0], axis=-1)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return np.take_along_axis(cotangent, np.argsort(np.argsort(args[0], axis=-1), axis=-1), axis=-1)


class ArgSort(_Along):
    name = "argsort"

    def kind(self, args: Sequence[Operand]) -> Kind:
        return Kind.INT

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return 0.0, args[0].shape[-1] - 1.0

    def value(self, *args: Array) -> Array:
        return np.argsort(args[0], axis=-1, kind="stable").astype(float)
