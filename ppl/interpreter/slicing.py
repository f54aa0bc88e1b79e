"""Positions in arrays, and the slices and masks that give an array a random length."""

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import Node
from ppl.graph.operation import Kind
from ppl.interpreter.arithmetic import is_whole
from ppl.interpreter.context import Context
from ppl.interpreter.padding import lined_up, without_gaps
from ppl.interpreter.values.arrays import elements, lifted, numbers, whole_number
from ppl.interpreter.values.padded import (
    as_padded,
    clipped,
    counting,
    greatest_length,
    narrowed,
    packed,
    rows_at,
    rows_where,
    steps_within,
    whole,
    with_block,
)
from ppl.interpreter.values.types import PaddedArray, Tensor, Value, is_random


def checked_position(context: Context, index: Value, size: int | Tensor) -> Tensor:
    """An index, which must be within an array of this length."""
    tensor = numbers(index, "an array's index")
    node = tensor.node
    least = size if isinstance(size, int) else size.node.bounds[0]
    if node.kind < Kind.REAL and node.bounds[0] >= 0 and node.bounds[1] < least:
        return tensor
    if node.smooth:
        raise PplError("an index must be a whole number, but this is continuous", hint="use floor(...)")
    if size == 0 and node.size:
        raise PplError("this array is empty, so every index is out of range")
    context.require(is_whole(tensor), "an index must be a whole number", of=tensor)
    position = tensor.like(whole(node) if node.kind == Kind.REAL else node)
    hint = "an index does not wrap round; last(x) is the last element"
    context.require(
        tensor.like(build.at_most(0, position.node)),
        "an index must be zero or more, never negative",
        hint,
        tensor,
    )
    message, hint = "index out of range: it must be below the array's", "arrays count from 0"
    if isinstance(size, int):
        context.require(
            tensor.like(build.less(position.node, size)), f"{message} length, {size}", hint, tensor
        )
    else:
        context.require(lifted(build.less, position, size), f"{message} random length", hint, tensor)
    return position


def checked_count(context: Context, value: Value, purpose: str) -> Tensor:
    """A single whole number that is not negative, and may be random."""
    tensor = context.complete(numbers(value, purpose), purpose)
    if tensor.shape or tensor.node.smooth:
        what = "an array" if tensor.shape else "continuous"
        raise PplError(f"{purpose} must be a whole number, but this is {what}")
    context.require(is_whole(tensor), f"{purpose} must be a whole number", of=tensor)
    count = tensor.like(whole(tensor.node))
    context.require(count.like(build.at_most(0, count.node)), f"{purpose} must be zero or more", of=tensor)
    return clipped(count)


def random_size(context: Context, size: Value, purpose: str) -> tuple[Tensor | None, Value]:
    """The first length, if it is random, and the size with the greatest value of that in its place."""
    several = isinstance(size, tuple) or (isinstance(size, Tensor) and size.ndim == 1)
    lengths = elements(size) if several else [size]
    if not (lengths and is_random(lengths[0])):
        return None, size
    count = checked_count(context, lengths[0], purpose)
    return count, (max(1, greatest_length(count)), *lengths[1:])


def reversed_rows(array: PaddedArray) -> PaddedArray:
    block, width = array.block, array.block.shape[0]
    if not array.is_packed:
        backwards = range(width)[::-1]
        return PaddedArray(block.rows(backwards), array.kept.rows(backwards), array.count, is_packed=False)
    positions = lifted(lambda count, i: count - (i + 1), array.count, counting(width))
    return with_block(array, rows_at(block, positions))


def sliced(context: Context, base: Tensor | PaddedArray, item: slice) -> Tensor | PaddedArray:
    """`base[start:stop:step]`, where the length or a bound is random. Bounds past the end stop at it."""
    array = as_padded(base if isinstance(base, PaddedArray) else without_gaps(context, base), "a slice")
    step = 1 if item.step is None else whole_number(item.step, "a slice's step")
    if step < 0 and item.start is None and item.stop is None:
        array, step = reversed_rows(array), -step
    if step <= 0:
        raise PplError(
            "a slice's step must be positive if a bound is random, or is in an array of random length"
        )
    array, stop = packed(array), array.count
    if item.stop is not None:
        stop = lifted(build.minimum, checked_count(context, item.stop, "a slice's bound"), stop)
    start = checked_count(context, 0 if item.start is None else item.start, "a slice's bound")
    count = clipped(steps_within(lifted(Node.__sub__, stop, start), step), upper=array.block.shape[0])
    positions = lifted(lambda first, i: first + i * step, start, counting(greatest_length(count)))
    return narrowed(rows_at(array.block, positions), count)


def masked(context: Context, base: Tensor | PaddedArray, mask: Tensor | PaddedArray) -> PaddedArray:
    """The rows where a condition holds, if that or the length is random."""
    sides = [each if isinstance(each, PaddedArray) else without_gaps(context, each) for each in (base, mask)]
    array, condition = lined_up(context, "a mask", [as_padded(each, "a mask") for each in sides])
    return rows_where(array.block, lifted(build.both, array.kept, condition.block))
