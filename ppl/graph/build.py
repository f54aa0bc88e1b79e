"""Array functions on nodes, each of which leaves out a step that would change nothing."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import reduce as fold

import numpy as np

from ppl.graph.node import FALSE, TRUE, Node, apply, as_node, check_size, constant
from ppl.graph.operation import Array, Kind, Operation, Shape, broadcast_shapes
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import MatrixVector

_SMALL = 1000  # fewer elements of a constant are copied at once, which is quicker than making an operation
_LONGEST_CHAIN = 8  # of additions; a longer sum is one reduction, so that the graph stays shallow


def zeros(shape: Shape) -> Node:
    return constant(np.broadcast_to(0.0, shape), Kind.INT)


def reshape(x: Node, shape: Shape) -> Node:
    if isinstance(x.op, structural.Reshape) and len(x.op.before) == x.args[0].ndim:
        x = x.args[0]
    if x.shape == shape:
        return x
    if _is_plain_constant(x) and x.value.flags.c_contiguous:
        return constant(x.value.reshape(shape), x.kind)
    return apply(structural.Reshape(x.shape, shape), x)


def flatten(x: Node) -> Node:
    return reshape(x, (x.size,))


def unsqueeze(x: Node, axis: int = -1) -> Node:
    place = axis % (x.ndim + 1)
    return reshape(x, (*x.shape[:place], 1, *x.shape[place:]))


def broadcast(x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else apply(structural.Broadcast(x.shape, shape), x)


def transpose(x: Node, axes: Sequence[int]) -> Node:
    axes = tuple(axes)
    return x if axes == tuple(range(x.ndim)) else apply(structural.Transpose(x.shape, axes), x)


def move_axis(x: Node, source: int, destination: int) -> Node:
    axes = list(range(x.ndim))
    axes.insert(destination % x.ndim, axes.pop(source))
    return transpose(x, axes)


def take(x: Node, index: Array | int) -> Node:
    """The elements at constant positions of the flattened array."""
    if type(index) is int and x.value is not None and x.missing is None and x.ndim == 1:
        return constant(x.value[index, ...], x.kind)
    index = np.asarray(index, dtype=np.intp)
    if index.size == x.size and (x.size == 1 or np.array_equal(index.ravel(), np.arange(x.size))):
        return reshape(x, index.shape)
    if not index.size:
        return constant(np.zeros(index.shape), x.kind)
    if x.value is not None and x.missing is None and x.value.flags.c_contiguous and index.size < _SMALL:
        return constant(np.asarray(x.value.take(index), x.value.dtype), x.kind)
    op = x.op
    if isinstance(op, structural.Take) and x.shape == op.after:
        return take(x.args[0], op.index.reshape(-1)[index])
    if isinstance(op, structural.Join) and x.shape == op.after:
        # What comes from some of the parts does not depend on the others.
        part = bisect_right(op.ends, index.min()) - 1
        if index.max() < op.ends[part + 1]:
            return take(x.args[part], index - op.ends[part])
        ends = np.array(op.ends)
        owners = np.searchsorted(ends, index, side="right") - 1
        used, places = np.unique(owners, return_inverse=True)
        if len(used) < len(x.args):
            starts = np.concatenate([[0], np.cumsum(np.diff(ends)[used])])
            fewer = join([x.args[each] for each in used])
            return take(fewer, index - ends[owners] + starts[places.reshape(index.shape)])
    return apply(structural.Take(x.shape, index), x)


def positions(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def spread(x: Node, shape: Shape, index: Array) -> Node:
    """`take` from the array that x broadcasts to, without making that array."""
    return take(x, index if x.shape == shape else np.broadcast_to(positions(x.shape), shape).ravel()[index])


def spread_rows(x: Node, rank: int, shape: Shape, index: Array) -> Node:
    """Like `spread`, for the axes before the last `rank`. What all rows share stays shared."""
    rows, core = x.shape[: x.ndim - rank], x.shape[x.ndim - rank :]
    if math.prod(rows) == 1:
        return reshape(x, core)
    if rows != shape:
        index = np.broadcast_to(positions(rows), shape).reshape(-1)[index]
    return take(x, np.add.outer(index * math.prod(core), positions(core)))


def grouped(x: Node, groups: Array, count: int, filler: Node) -> Node:
    """A matrix with a row for each group, which holds that group's elements of x and then the filler."""
    sizes = np.bincount(groups, minlength=count)
    places = np.full((count, sizes.max()), len(groups))
    places[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(groups, kind="stable")
    return take(join([x, filler]), places)


def pick(x: Node, *indices: Node) -> Node:
    """Index the first axes by whole numbers that broadcast against each other."""
    if x.value is not None or any(index.value is None or index.missing is not None for index in indices):
        return apply(structural.Pick(x.ndim, len(indices)), x, *indices)
    rest = x.shape[len(indices) :]
    check_size(math.prod(broadcast_shapes([index.shape for index in indices]) + rest))
    rows = np.ravel_multi_index([i.value.astype(np.intp) for i in indices], x.shape[: len(indices)], "clip")
    return take(x, np.add.outer(rows * math.prod(rest), positions(rest)))


def placed(values: Node, at: Array, size: int, elsewhere: float = 0) -> Node:
    """A vector with the values at distinct positions."""
    values = broadcast(values, (len(at),))
    places = np.full(size, len(at))
    places[at] = np.arange(len(at))
    return take(values if len(at) == size else join([values, constant(elsewhere)]), places)


def join(parts: Sequence[Node], shape: Shape | None = None) -> Node:
    """The parts' elements end to end."""
    shape = (sum(part.size for part in parts),) if shape is None else shape
    parts = [part for part in parts if part.size]
    if len(parts) < 2:
        return reshape(parts[0], shape) if parts else zeros(shape)
    if all(_is_plain_constant(part) and part.size == 1 for part in parts):
        elements = np.concatenate([part.value.ravel() for part in parts])
        return constant(elements.reshape(shape), max(part.kind for part in parts))
    whole = parts[0].args[0] if parts[0].args else None
    if whole is not None and all(_is_taken_from(part, whole) for part in parts):
        places = positions(whole.shape)
        return take(whole, np.concatenate([part.op.value(places).ravel() for part in parts]).reshape(shape))
    return apply(structural.Join(tuple(part.shape for part in parts), shape), *parts)


def _is_plain_constant(x: Node) -> bool:
    return x.value is not None and x.missing is None and x.value.dtype == float


def _is_taken_from(part: Node, whole: Node) -> bool:
    return isinstance(part.op, structural.Take) and part.args[0] is whole


def stack(parts: Sequence[Node], axis: int = 0) -> Node:
    shape = broadcast_shapes([part.shape for part in parts])
    return move_axis(join([broadcast(part, shape) for part in parts], (len(parts), *shape)), 0, axis)


def concatenate(parts: Sequence[Node], axis: int = 0) -> Node:
    parts = [move_axis(part, axis, 0) for part in parts]
    return move_axis(join(parts, (sum(part.shape[0] for part in parts), *parts[0].shape[1:])), 0, axis)


def scatter(x: Node, index: Array, size: int) -> Node:
    """A vector of the given size, with each element of x added in at its index."""
    index = np.asarray(index, dtype=np.intp).reshape(-1)
    if not index.size:
        return zeros((size,))
    if size == 1:
        return reshape(total(x), (1,))
    if x.value is None and len(index) <= size and np.bincount(index).max() == 1:
        return placed(flatten(x), index, size)
    return apply(structural.Scatter(index, size), flatten(x))


def reduce(reduction: structural.Reduce, x: Node, rank: int = 1) -> Node:
    """Fold the last `rank` axes."""
    kept, count = x.shape[: x.ndim - rank], math.prod(x.shape[x.ndim - rank :])
    if not count:
        return constant(np.full(kept, float(reduction.identity)), reduction.kind([x]))
    if count == 1 and reduction.kind([x]) == x.kind:
        return reshape(x, kept)
    return apply(reduction, reshape(x, (*kept, count)))


def total(x: Node, rank: int | None = None) -> Node:
    return reduce(structural.SUM, x, x.ndim if rank is None else rank)


def add_all(parts: Sequence[Node]) -> Node:
    if len(parts) > _LONGEST_CHAIN:
        return total(stack(parts, -1), 1)
    return fold(Node.__add__, parts, zeros(()))


def matvec(matrix: Node, vector: Node) -> Node:
    return apply(MatrixVector(), matrix, vector)


def matmul(left: Node, right: Node) -> Node:
    matrix = left if left.ndim == 2 else unsqueeze(left, -3)
    return move_axis(matvec(matrix, move_axis(right, -1, -2)), -1, -2)


def gram(factor: Node) -> Node:
    """factor @ transpose(factor)."""
    return matmul(factor, move_axis(factor, -1, -2))


def diagonal(matrix: Node) -> Node:
    return take(matrix, np.diagonal(positions(matrix.shape), axis1=-2, axis2=-1))


def log(x: Node) -> Node:
    return apply(elementwise.LOG, x)


def exp(x: Node) -> Node:
    return apply(elementwise.EXP, x)


def sqrt(x: Node) -> Node:
    return apply(elementwise.SQRT, x)


def lgamma(x: Node) -> Node:
    return apply(elementwise.LGAMMA, x)


def absolute(x: Node) -> Node:
    return apply(elementwise.ABSOLUTE, x)


def minimum(a: Node, b: Node | float) -> Node:
    return apply(elementwise.MINIMUM, a, as_node(b))


def maximum(a: Node, b: Node | float) -> Node:
    return apply(elementwise.MAXIMUM, a, as_node(b))


def _settled(condition: Node, truth: bool) -> bool:
    return condition.missing is None and condition.always(truth)


def _either_of(chosen: Node, *others: Node) -> Node:
    return broadcast(chosen, broadcast_shapes([chosen.shape, *(other.shape for other in others)]))


def where(condition: Node, then: Node | float, otherwise: Node | float) -> Node:
    then, otherwise = as_node(then), as_node(otherwise)
    if then is otherwise or _settled(condition, True):
        return _either_of(then, condition, otherwise)
    if _settled(condition, False):
        return _either_of(otherwise, condition, then)
    return apply(elementwise.SELECT, condition, then, otherwise)


def negation(a: Node) -> Node:
    if a is TRUE or a is FALSE:
        return FALSE if a is TRUE else TRUE
    return a.args[0] if a.op is elementwise.NOT else apply(elementwise.NOT, a)


def _connect(op: Operation, neutral: bool, a: Node, b: Node) -> Node:
    for this, other in ((a, b), (b, a)):
        if _settled(this, neutral):
            return _either_of(other, this)
        if _settled(this, not neutral):
            return _either_of(FALSE if neutral else TRUE, this, other)
    return apply(op, a, b)


def both(a: Node, b: Node) -> Node:
    return _connect(elementwise.AND, True, a, b)


def either(a: Node, b: Node) -> Node:
    return _connect(elementwise.OR, False, a, b)


def _compare(strictly: Operation, as_outcomes: Operation, a: Node | float, b: Node | float) -> Node:
    a, b = as_node(a), as_node(b)
    listed = not (a.smooth or b.smooth) and Kind.REAL in (a.kind, b.kind)
    if listed and (_is_apart_from_zero(a, b) or _is_apart_from_zero(b, a)):
        holds = strictly.value(*(np.asarray(each.bounds[0]) for each in (a, b)))
        return constant(np.broadcast_to(holds, np.broadcast_shapes(a.shape, b.shape)), Kind.BOOL)
    return apply(as_outcomes if listed else strictly, a, b)


def _is_apart_from_zero(value: Node, zero: Node) -> bool:
    """Then bounds decide a comparison, and still do where the value underflows."""
    if not value.sources or zero.sources or value.missing is not None or zero.missing is not None:
        return False
    return zero.always(0) and (value.bounds[0] > 0 or value.bounds[1] < 0)


def less(a: Node | float, b: Node | float) -> Node:
    return _compare(elementwise.LESS, elementwise.LESS_OUTCOME, a, b)


def at_most(a: Node | float, b: Node | float) -> Node:
    return _compare(elementwise.AT_MOST, elementwise.AT_MOST_OUTCOME, a, b)


def equal(a: Node | float, b: Node | float) -> Node:
    return _compare(elementwise.EQUAL, elementwise.SAME_OUTCOME, a, b)


def simplified(op: Operation, *args: Node) -> Node:
    """`apply`, without a product by one or a choice that is settled."""
    return _SIMPLIFYING[op](*args) if op in _SIMPLIFYING else apply(op, *args)


_SIMPLIFYING: dict[Operation, Callable[..., Node]] = {
    elementwise.MULTIPLY: Node.__mul__,
    elementwise.DIVIDE: Node.__truediv__,
    elementwise.SELECT: where,
}
