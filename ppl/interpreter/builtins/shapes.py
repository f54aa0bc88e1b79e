"""Functions that rearrange an array, or compare its neighbours."""

import math

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import check_size
from ppl.interpreter.arithmetic import arithmetic
from ppl.interpreter.builtins.reductions import along_axis
from ppl.interpreter.builtins.registry import builtin
from ppl.interpreter.context import Context
from ppl.interpreter.pairing import warn_if_by_position
from ppl.interpreter.values.arrays import elements, numbers, shape_from, tensor_of, whole_number
from ppl.interpreter.values.types import Tensor, Value, shown_shape, simplified


def _whole_numbers(value: Value, purpose: str) -> list[int]:
    several = isinstance(value, tuple) or tensor_of(value, purpose).shape
    return [whole_number(each, purpose) for each in (elements(value) if several else [value])]


def _array(context: Context, x: Value, name: str) -> Tensor:
    warn_if_by_position(context, name, x)
    return tensor_of(x, name)


def _axis_of(array: Tensor, axis: Value, name: str) -> int:
    along_axis(array, axis, name)  # which refuses an axis that the array lacks
    return whole_number(axis, "an axis") % array.ndim


@builtin
def reshape(context: Context, x: Value, shape: Value, *more: Value) -> Value:
    """The same elements, row by row, in another shape. One length may be -1, for whatever fits."""
    array = _array(context, x, "reshape")
    lengths, size = _whole_numbers((shape, *more) if more else shape, "a shape"), math.prod(array.shape)
    if lengths.count(-1) == 1 and (others := -math.prod(lengths)) > 0 and not size % others:
        lengths[lengths.index(-1)] = size // others
    if math.prod(lengths) != size or min(lengths, default=0) < 0:
        raise PplError(f"reshape cannot give {size:,} elements the {shown_shape(tuple(lengths))}")
    return simplified(array.reshaped(shape_from(tuple(lengths), "a shape")))


@builtin
def repeat(context: Context, x: Value, repeats: Value, axis: Value = None) -> Value:
    """Each element several times in a row: one count for all, or an array with a count for each."""
    array, counts = _array(context, x, "repeat"), _whole_numbers(repeats, "the number of repeats")
    if axis is None:
        array, axis = along_axis(array, None, "repeat"), 0
    along = _axis_of(array, axis, "repeat")
    size = array.shape[along]
    if len(counts) not in (1, size):
        raise PplError(f"repeat has {size:,} elements, but {len(counts):,} counts")
    if min(counts, default=0) < 0:
        raise PplError("the number of repeats cannot be negative")
    check_size(sum(counts) * max(array.node.size, 1) // max(len(counts), 1))
    return array.taken(np.repeat(build.positions(array.shape), counts, along))


@builtin
def diff(context: Context, x: Value, n: Value = 1, axis: Value = -1) -> Value:
    """Each element less the one before it, n times over."""
    array, order = numbers(_array(context, x, "diff"), "diff"), whole_number(n, "diff's n")
    along = _axis_of(array, -1 if axis is None else axis, "diff")
    if order < 0:
        raise PplError("diff's n cannot be negative")
    if order:
        context.note_spread("`diff`", array)
    for _ in range(min(order, array.shape[along])):
        places = build.positions(array.shape)
        later, earlier = (array.taken(np.delete(places, end, along)) for end in (0, -1))
        array = numbers(arithmetic(context, "-", later, earlier), "diff")
    return array
