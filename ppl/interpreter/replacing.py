"""`x[i] = e` for a random i: every element is chosen between its old value and the new one."""

from collections.abc import Sequence
from functools import partial, reduce

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import ZERO, apply
from ppl.graph.ops import elementwise
from ppl.graph.traverse import same
from ppl.interpreter.context import Context
from ppl.interpreter.indexing import has_single_keys, places_of, subscript
from ppl.interpreter.slicing import checked_position
from ppl.interpreter.values.arrays import (
    array_of,
    elements,
    length,
    lifted,
    maybe_array,
    members,
    values_of,
    with_common_labels,
)
from ppl.interpreter.values.padded import as_padded, counting, has_random_length, packed, with_block
from ppl.interpreter.values.selection import picked, select, where
from ppl.interpreter.values.types import Map, Tensor, Value, described, has_parts, shown_shape

_PURPOSE = "an assignment at a random index"


def with_element(context: Context, base: Value, key: Sequence[Value], value: Value) -> Value:
    """`base[key] = value`, as a new value, where the key or the length is random. No member is added."""
    if not key:
        return value
    if has_random_length(base):
        array = packed(as_padded(base, _PURPOSE))
        first = checked_position(context, key[0], array.count)
        block = _in_block(context, array.block, first, key[1:], value)
        if block is None:
            raise PplError(f"this array of random length cannot hold {described(value)}")
        return with_block(array, block)
    if type(base) is Map and not base.closed:
        return _in_map(context, base, key, value)
    if not has_parts(base):
        raise PplError(f"{described(base)} has no elements to bind")
    first, block = checked_position(context, key[0], length(base)), maybe_array(base)
    changed = None if block is None else _in_block(context, block, first, key[1:], value)
    return changed or array_of(_in_items(context, base, elements(base), first, key, value))


def _in_map(context: Context, base: Map, key: Sequence[Value], value: Value) -> Map:
    keys = base.key_list()
    if not keys:
        raise PplError(f"{_PURPOSE} replaces a member, but there are none so far")
    if len(key) > 1 and not has_single_keys(base):
        key = [tuple(key)]
    place, block = places_of(context, base, key[0]), members(base)
    # In one tensor, a discrete member beside a continuous one would be taken for continuous.
    is_alike = block is not None and not any(map(_is_continuous, (block, value)))
    changed = _in_block(context, block, place, key[1:], value) if block and is_alike else None
    if changed is not None:
        return Map.of_rows(keys, changed, base.family)
    return Map(dict(zip(keys, _in_items(context, base, values_of(base), place, key, value))), base.family)


def _is_continuous(value: Value) -> bool:
    return isinstance(value, Tensor) and value.node.smooth


def _in_items(
    context: Context, base: Value, items: list[Value], place: Tensor, key: Sequence[Value], value: Value
) -> list[Value]:
    new = with_element(context, subscript(context, base, key[:1]), key[1:], value) if key[1:] else value
    if place.node.value is not None and not place.depth:
        return [new if row == place.node.value else old for row, old in enumerate(items)]
    return [select(place.like(build.equal(place.node, row)), new, old) for row, old in enumerate(items)]


def _in_block(
    context: Context, block: Tensor, first: Tensor, rest: Sequence[Value], value: Value
) -> Tensor | None:
    """By a one-hot mask. None if the value cannot be part of the same tensor."""
    new = maybe_array(value)
    if new is None or with_common_labels([block, new]) is None:
        return None
    if len(rest) >= block.ndim:
        raise PplError(f"too many indices: this is {shown_shape(block.shape)}")
    positions = [first, *(checked_position(context, *each) for each in zip(rest, block.shape[1:]))]
    wanted = block.shape[len(positions) :]
    if new.shape != wanted:
        raise PplError(f"{_PURPOSE} needs {shown_shape(wanted)} here, but is given {shown_shape(new.shape)}")
    block, new, *positions = (context.complete(each, _PURPOSE) for each in (block, new, *positions))
    along_axes = [
        lifted(build.equal, counting(size).reshaped((size,) + (1,) * (block.ndim - axis - 1)), position)
        for axis, (size, position) in enumerate(zip(block.shape, positions))
    ]
    one_hot = reduce(partial(lifted, build.both), along_axes)
    return _incremented(block, one_hot, picked(block, *positions), new) or where(one_hot, new, block)


def _incremented(block: Tensor, one_hot: Tensor, old: Tensor, new: Tensor) -> Tensor | None:
    """`x[i] = x[i] + d` as `x + where(one_hot, d, 0)`, in which no element rests on the others."""
    op, args = new.node.op, new.node.args
    if op not in (elementwise.ADD, elementwise.SUBTRACT, elementwise.ADD_OUTCOMES) or new.node.shape:
        return None
    if not same(args[0], old.node):
        return None
    step = where(one_hot, Tensor(args[1]), Tensor(ZERO))
    return lifted(partial(apply, op), block, step)
