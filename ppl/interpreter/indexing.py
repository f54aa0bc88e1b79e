"""Reading and replacing the elements of arrays and the members of maps."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from ppl.errors import PplError, did_you_mean
from ppl.graph import build
from ppl.graph.node import Node, constant
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise
from ppl.interpreter.context import Context
from ppl.interpreter.padding import over_elements, without_gaps
from ppl.interpreter.pairing import aligned_by_key, has_keys, paired, warn_if_by_position
from ppl.interpreter.slicing import checked_position, masked, sliced
from ppl.interpreter.values.arrays import (
    array_of,
    common_shape,
    elements,
    expanded,
    known,
    length,
    maybe_array,
    maybe_tensor,
    members,
    numbers,
    tensor_of,
    values_of,
    whole_number,
)
from ppl.interpreter.values.keys import KeyIndex
from ppl.interpreter.values.padded import as_padded, counting, has_random_length, packed, whole, with_block
from ppl.interpreter.values.selection import gather, picked
from ppl.interpreter.values.types import (
    Key,
    Map,
    PaddedArray,
    Partial,
    Tensor,
    Value,
    as_key,
    check_axes,
    described,
    has_parts,
    is_keyed,
    is_random,
    plain,
    shown,
    shown_list,
    shown_shape,
    simplified,
)

Index: TypeAlias = "Value | slice"  # None is a new axis


def readable(context: Context, value: Value, name: str) -> Value:
    if type(value) is not Partial:
        return value
    if isinstance(value.present, Tensor) and value.present.node in context.assumed:
        return value.value
    raise value.error(name)


def _constant_slice(item: slice) -> slice:
    ends = [
        None if end is None else whole_number(end, "a slice's bound")
        for end in (item.start, item.stop, item.step)
    ]
    if any(end is not None and end < 0 for end in ends[:2]):
        raise PplError(
            "a slice's bounds cannot be negative", hint="write y[:len(y) - 1] for all but the last"
        )
    if ends[2] == 0:
        raise PplError("a slice's step cannot be 0")
    return slice(*ends)


def _is_mask(index: Index) -> TypeGuard[Tensor]:
    return type(index) is Tensor and (index.node.kind, index.ndim, index.node.sources) == (Kind.BOOL, 1, 0)


def _is_random_mask(index: Index, base: Tensor, context: Context) -> TypeGuard[Tensor]:
    """Random truth values also choose between two elements, as in `mean[is_treated]`."""
    if not (type(index) is Tensor and index.node.sources and index.node.kind == Kind.BOOL):
        return False
    if index.ndim != 1 or index.shape != base.shape[:1]:
        return False
    if index.shape != (2,) or _is_test_of(index.node, base.node):
        return True
    context.warn(
        "these two random truth values are taken as positions, 0 and 1, and not as a mask; "
        "x[1 * z] says that positions are meant, and [x[i] for i in 0..1 if z[i]] keeps elements"
    )
    return False


def _is_test_of(condition: Node, array: Node, depth: int = 6) -> bool:
    is_elementwise = depth > 0 and isinstance(condition.op, elementwise.Elementwise)
    return condition is array or (
        is_elementwise and any(_is_test_of(a, array, depth - 1) for a in condition.args)
    )


def _is_random_slice(index: Index) -> TypeGuard[slice]:
    return isinstance(index, slice) and (is_random(index.start) or is_random(index.stop))


def _within_rows(context: Context, rows: Tensor | PaddedArray, indices: Sequence[Index]) -> Value:
    """`rows[:, indices]`"""
    if not indices:
        return rows
    if any(
        isinstance(index, Tensor | Map | list) and tensor_of(index, "an index").shape for index in indices
    ):
        raise PplError("after a random slice or mask, each index must be a single number or a slice")
    if isinstance(rows, Tensor):
        return _index_tensor(context, rows, [slice(None), *indices])
    return with_block(rows, tensor_of(_within_rows(context, rows.block, indices), "an index"))


def _index_padded(context: Context, array: PaddedArray, indices: Sequence[Index]) -> Value:
    first, rest = indices[0], indices[1:]
    if first is None:
        raise PplError("only an array's first axis may have a random length")
    if isinstance(first, slice):
        return _within_rows(context, sliced(context, array, first), rest)
    index = as_padded(first, "an index") if has_random_length(first) else numbers(first, "an array's index")
    block = index if isinstance(index, Tensor) else index.block
    if block.node.kind == Kind.BOOL and block.ndim == 1:
        return _within_rows(context, masked(context, array, index), rest)
    if has_random_length(*indices):
        return _gathered(context, array, indices)
    return _index_tensor(context, packed(array).block, [checked_position(context, first, array.count), *rest])


def _gathered(context: Context, base: Value, indices: Sequence[Index]) -> Value:
    """By indices of random length."""
    parts = [index for index in indices if index is not None and not isinstance(index, slice)]
    if len(parts) < len(indices):
        raise PplError("an index of random length cannot be combined with a slice")

    def gather_rows(*blocks: Tensor) -> Value:
        positions = [b.like(whole(b.node)) if b.node.kind == Kind.BOOL else b for b in blocks]
        return without_gaps(
            context, tensor_of(subscript(context, base, positions), "an index of random length")
        )

    return over_elements(context, "an index", parts, gather_rows)


def _index_tensor(context: Context, base: Tensor, indices: Sequence[Index]) -> Value:
    if len(indices) == 1 and type(indices[0]) is int and base.shape and 0 <= indices[0] < base.shape[0]:
        return simplified(base.rows(indices[0]))
    first = indices[0] if indices and base.shape else None
    if _is_random_slice(first):
        return _within_rows(context, sliced(context, base, first), indices[1:])
    if _is_random_mask(first, base, context):
        return _within_rows(context, masked(context, base, first), indices[1:])
    if len(indices) == 1 and type(indices[0]) is Tensor and base.shape and not _is_mask(indices[0]):
        return simplified(picked(base, checked_position(context, indices[0], base.shape[0])))
    used = [index for index in indices if index is not None]
    if len(used) > base.ndim:
        raise PplError(f"too many indices: this is {shown_shape(base.shape)}")
    check_axes(base.ndim + len(indices) - len(used))
    sizes = iter(base.shape)
    layout: list[Any] = []
    computed: dict[int, Tensor] = {}
    for axis, index in enumerate(indices):
        size = 1 if index is None else next(sizes)
        layout.append(
            _constant_slice(index) if isinstance(index, slice) else None if index is None else slice(None)
        )
        if size > 2 and _is_random_mask(index, counting(size), context):
            raise PplError("a random mask can select only along an array's first axis")
        if _is_mask(index) and index.shape == (size,):
            index = Tensor(constant(np.flatnonzero(known(index, "a mask").node.value)))
        if index is not None and not isinstance(index, slice):
            computed[axis] = checked_position(context, index, size)
    if any(item != slice(None) for item in layout):
        base = _sliced(base, tuple(layout))
    if not computed:
        return base
    # As in NumPy: the indices' axes replace theirs if those are adjacent, and otherwise come first.
    axes, rank = list(computed), len(common_shape([index.shape for index in computed.values()]))
    order = axes + [axis for axis in range(base.ndim) if axis not in axes]
    result = picked(_transposed(base, order), *computed.values())
    if axes[-1] - axes[0] < len(axes):
        before = range(rank, rank + axes[0])
        result = _transposed(result, [*before, *range(rank), *range(before.stop, result.ndim)])
    return simplified(result)


def _sliced(base: Tensor, layout: tuple[slice | None, ...]) -> Tensor:
    node = base.node
    if node.value is None or node.missing is not None:
        return base.taken(build.positions(base.shape)[layout])
    return base.like(constant(node.value[(slice(None),) * base.depth + layout], node.kind))


def _transposed(tensor: Tensor, order: Sequence[int]) -> Tensor:
    return tensor.like(
        build.transpose(tensor.node, [*range(tensor.depth), *(tensor.depth + a for a in order)])
    )


def _no_such_key(base: Map, key: Any) -> tuple[str, str | None]:
    keys = base.key_list()
    hint = did_you_mean(key, [k for k in keys if isinstance(k, str)]) if isinstance(key, str) else None
    if base.is_array and isinstance(key, int):
        hint = "an index cannot be negative" if key < 0 else "a member must be bound before it is read"
    what = "a key may be" if key is None else f"key {shown(key)} is"
    return f"{what} out of range or absent: the keys are {shown_list(keys) or 'none so far'}", hint


def _within_members(context: Context, base: Value, indices: Sequence[Index]) -> Value:
    """`base[i, j]` for a base that is no tensor: j indexes the members that i chooses, never i's own axis."""
    first, rest = indices[0], indices[1:]
    chosen = None if isinstance(first, slice) else maybe_array(first)
    if chosen is None or not chosen.shape:
        return subscript(context, subscript(context, base, [first]), rest)
    block = members(base) if type(base) is Map else None
    if type(base) is Map and block is not None:
        return _index_tensor(context, block, [places_of(context, base, chosen), *rest])
    columns = [None if isinstance(index, slice) else maybe_array(index) for index in indices]
    shape = common_shape([column.shape for column in columns if column is not None])
    columns = [each and each.like(expanded(each, each.rounds, shape)) for each in columns]
    rows = [
        [index if column is None else simplified(column.rows(row)) for index, column in zip(indices, columns)]
        for row in range(shape[0])
    ]
    return array_of([subscript(context, base, row) for row in rows])


def _masked(context: Context, base: Map, mask: Value) -> Map | None:
    """The members where a constant condition holds. Keys that are truth values are looked up instead."""
    tensor = maybe_tensor(mask) if isinstance(mask, Tensor | Map) else None
    if tensor is None or tensor.node.kind != Kind.BOOL or tensor.shape != (len(base),):
        return None
    found = [_key_index(base).place(truth) >= 0 for truth in (False, True)]
    is_lookup = all(found) or sum(found) == len(base)
    if is_lookup and not (is_keyed(mask) and has_keys(mask, base.key_list())):
        return None
    if tensor.node.sources:
        raise PplError(
            "a map's keys cannot be random, so neither can its mask", hint="values(...) gives its array"
        )
    table, (_, kept) = paired("a mask", [Map.of_rows(base.key_list(), tensor), mask], context)
    assert table is not None
    keys = list(compress(table.key_list(), known(kept, "a mask").node.value))
    return Map(dict(zip(keys, values_of(base, keys))), base.family)


def _key_index(base: Map) -> KeyIndex:
    if "keys" not in base.cache:
        base.cache["keys"] = KeyIndex(base.key_list())
    index: KeyIndex = base.cache["keys"]
    return index


def places_of(context: Context, base: Map, value: Value) -> Tensor:
    """Where these keys are, in the map's order of binding."""
    place, key = _key_index(base).find(value), as_key(value)
    if place.node.bounds[0] < 0:
        if isinstance(value, Tensor) and value.node.value is not None and place.node.missing is None:
            key = plain(value.node.value[place.node.value < 0][:1], value.node.kind, value.labels)[0]
        context.require(place.like(build.at_most(0, place.node)), *_no_such_key(base, key))
    return place


def _index_map(context: Context, base: Map, indices: Sequence[Index]) -> Value:
    if len(indices) > 1 and not base.is_array and has_single_keys(base):
        return _within_members(context, base, indices)
    value = indices[0] if len(indices) == 1 else tuple(indices)
    key = as_key(value)
    if key is not None and key in base:
        member = base[key]
        return readable(context, member, f"member {shown(key)}") if type(member) is Partial else member
    if base.is_array and (key is None or len(indices) > 1) and len(base):
        return subscript(context, maybe_tensor(base) or elements(base), indices)
    parts = [index for index in indices if index is not None and not isinstance(index, slice)]
    if len(parts) < len(indices):
        raise PplError("only an array can be sliced", hint="values(...) gives a family's array")
    if not len(base):
        raise PplError(_no_such_key(base, key)[0])
    if len(parts) == 1 and (kept := _masked(context, base, parts[0])) is not None:
        return kept
    keys = aligned_by_key("an index", *parts)
    return gather(base, places_of(context, base, keys[0] if len(keys) == 1 else tuple(keys)))


def _positions_in(context: Context, family: Map) -> Tensor:
    """A family that indexes an array. Its truth values are a mask, as an array's are."""
    index = numbers(family, "an array's index")
    if _is_mask(index):
        warn_if_by_position(context, "this mask", family)
    return index


def subscript(context: Context, base: Value, indices: Sequence[Index]) -> Value:
    """`base[indices]`, where an index may be a slice, or None for a new axis."""
    if type(base) is Map and len(indices) == 1 and type(indices[0]) is int:
        return _index_map(context, base, indices)
    if has_random_length(base):
        several = len(indices) == 1 and type(indices[0]) is tuple and indices[0]
        return _index_padded(context, as_padded(base, "an index"), several or indices)
    if has_random_length(*indices):
        first = indices[0]
        if (
            isinstance(first, PaddedArray)
            and first.block.node.kind == Kind.BOOL
            and not is_keyed(base)
            and length(base) > 2
        ):
            return _index_padded(
                context, as_padded(without_gaps(context, tensor_of(base, "a mask")), "a mask"), indices
            )
        return _gathered(context, base, indices)
    if type(base) is Map:
        return _index_map(context, base, indices)
    if len(indices) == 1 and type(indices[0]) is tuple:
        indices = list(indices[0])
    if type(base) is Tensor:
        if Map in map(type, indices):
            indices = [_positions_in(context, index) if type(index) is Map else index for index in indices]
        return _index_tensor(context, base, indices)
    if not isinstance(base, tuple | list):
        raise PplError(f"{described(base)} cannot be indexed")
    first = indices[0] if indices else None
    if isinstance(first, slice) and len(indices) == 1:
        part = base[_constant_slice(first)]
        return part if type(base) is tuple else array_of(part)
    if first is None or isinstance(first, slice):
        return _index_tensor(context, numbers(base, "this index"), indices)
    if len(indices) > 1:
        return _within_members(context, base, indices)
    if type(first) is int and 0 <= first < len(base):
        return base[first]
    if _is_random_mask(first, counting(len(base)), context):
        return masked(context, tensor_of(base, "a random mask"), first)
    if _is_mask(first) and first.shape == (len(base),):
        return array_of(list(compress(base, known(first, "a mask").node.value)))
    return gather(array_of(base), checked_position(context, first, len(base)))


def as_family(base: Value) -> Map:
    """An array in the form whose elements can be replaced one by one."""
    if type(base) is Map:
        return base
    if isinstance(base, Tensor) and base.shape:
        return Map.of_rows(range(base.shape[0]), base, family=True, closed=True)
    if type(base) is list:
        return Map(dict(enumerate(base)), family=True, closed=True)
    raise PplError(f"{described(base)} has no elements to bind")


def with_member(base: Value, key: Sequence[Key], value: Value) -> Map:
    """`base[key] = value`, as a new value."""
    family = as_family(base)
    if family.closed:
        if key[0] not in family:
            is_negative = isinstance(key[0], int) and key[0] < 0
            hint = "an index cannot be negative" if is_negative else "arrays count from 0"
            raise PplError(
                f"index {shown(key[0])} is out of range for an array of length {len(family)}", hint=hint
            )
        return family.updated({key[0]: with_member(family[key[0]], key[1:], value) if key[1:] else value})
    if key[1:] and key[0] in family and has_parts(family[key[0]]):
        return family.updated({key[0]: with_member(family[key[0]], key[1:], value)})
    return family.updated({tuple(key) if key[1:] else key[0]: value})


def has_single_keys(value: object) -> bool:
    """Whether it is a map in which `[i, j]` is part of the member i, and not the member (i, j)."""
    return type(value) is Map and len(value) > 0 and type(next(iter(value.entries))) is not tuple


def unpacked(value: Value, count: int) -> list[Value]:
    if is_keyed(value):
        raise PplError("a map cannot be unpacked", hint="values(...) gives its array")
    if length(value) != count:
        raise PplError(f"there are {count} names, but {length(value)} values to unpack")
    return elements(value)
