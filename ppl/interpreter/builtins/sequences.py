"""Functions that measure, make and join arrays."""

import math

import numpy as np

from ppl.errors import PplError
from ppl.graph.node import check_size, constant
from ppl.graph.operation import Kind
from ppl.interpreter import arithmetic
from ppl.interpreter.builtins.registry import builtin
from ppl.interpreter.context import Context
from ppl.interpreter.pairing import aligned_if_alike, warn_if_by_position
from ppl.interpreter.slicing import random_size
from ppl.interpreter.values.arrays import (
    Columns,
    array_of,
    concatenated,
    elements,
    length,
    maybe_tensor,
    members,
    shape_from,
    values_of,
    whole_number,
)
from ppl.interpreter.values.padded import first_rows
from ppl.interpreter.values.types import (
    Map,
    Tensor,
    Value,
    check_items,
    has_parts,
    is_keyed,
    simplified,
)


@builtin
def len_(context: Context, x: Value) -> Value:
    """The number of elements, rows or keys."""
    return len(x) if type(x) is str else length(x)


@builtin
def last(context: Context, x: Value) -> Value:
    """The last element, or the member of a family that was bound last."""
    count = length(x)
    if not count:
        raise PplError("this is empty, so it has no last element")
    if type(x) is Map:
        return values_of(x, [count - 1 if x.is_array else x.key_list()[-1]])[0]
    return simplified(x.rows(count - 1)) if isinstance(x, Tensor) else elements(x)[-1]


@builtin
def range_(context: Context, start: Value, stop: Value = None, step: Value = 1) -> Value:
    """The whole numbers from start up to, but not including, stop; range(n) starts at 0."""
    stride = whole_number(step, "a range's step")
    if not stride:
        raise PplError("a range's step cannot be 0")
    if stop is None:
        start, stop = 0, start
    return arithmetic.integer_range(context, start, stop, stride)


@builtin
def zip_(context: Context, first: Value, *others: Value) -> Value:
    """An array of tuples, from arrays of one length."""
    return Columns(aligned_if_alike(first, *others)).rows()


@builtin
def values(context: Context, family: Value) -> Value:
    """The values of a map or family as an array, in order of first binding."""
    if type(family) is Map:
        return members(family) or values_of(family)
    length(family)
    return family


@builtin
def reverse(context: Context, x: Value) -> Value:
    """The elements in the opposite order."""
    count = length(x)
    return x.rows(np.arange(count)[::-1]) if isinstance(x, Tensor) else array_of(elements(x)[::-1])


@builtin
def concat(context: Context, first: Value, *others: Value) -> Value:
    """The arguments joined into one array; a single value counts as an array of one."""
    for part in (first, *others):
        warn_if_by_position(context, "concat", part)
    filled = [part for part in (first, *others) if not (isinstance(part, Tensor) and part.shape == (0,))]
    parts = filled or [first]
    tensors = [None if type(part) is tuple else maybe_tensor(part) for part in parts]
    blocks = [t if t.shape else t.reshaped((1,)) for t in tensors if t is not None]
    joined = concatenated(blocks) if len(blocks) == len(parts) else None
    if joined is not None:
        return joined
    check_items(sum(len(part) for part in parts if type(part) is list))
    return [item for part in parts for item in _items_of(part)]


def _items_of(part: Value) -> list[Value]:
    if is_keyed(part):
        return values_of(part)
    return elements(part) if has_parts(part) else [part]


def _sized(*sizes: Value) -> tuple[int, ...]:
    shape = shape_from(sizes[0] if len(sizes) == 1 else tuple(sizes), "an array's size")
    check_size(math.prod(size or 1 for size in shape))
    return shape


def _all_of(context: Context, number: float, *sizes: Value) -> Value:
    count, size = random_size(context, sizes[0] if len(sizes) == 1 else sizes, "an array's size")
    block = Tensor(constant(np.broadcast_to(number, _sized(size)), Kind.INT))
    return simplified(block) if count is None else first_rows(block, count)


@builtin
def zeros(context: Context, size: Value, *more: Value) -> Value:
    """An array of zeros."""
    return _all_of(context, 0.0, size, *more)


@builtin
def ones(context: Context, size: Value, *more: Value) -> Value:
    """An array of ones."""
    return _all_of(context, 1.0, size, *more)


@builtin
def eye(context: Context, n: Value) -> Value:
    """The identity matrix."""
    return Tensor(constant(np.eye(_sized(n, n)[0]), Kind.INT))
