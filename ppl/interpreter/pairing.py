"""Maps meet key by key. Only an array has positions."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from ppl.errors import PplError
from ppl.interpreter.context import Context
from ppl.interpreter.values.arrays import elements, length, members, numbers, values_of
from ppl.interpreter.values.tables import holds_maps
from ppl.interpreter.values.types import (
    Key,
    Map,
    Tensor,
    Value,
    has_parts,
    is_keyed,
    shown_list,
    simplified,
)


def has_keys(table: Map, keys: Sequence[Key]) -> bool:
    return len(table) == len(keys) and all(key in table for key in keys)


def reordered(table: Map, keys: list[Key]) -> Map:
    """The same map, with its keys in this order."""
    if table.key_list() == keys:
        return table
    block = members(table)
    if block is None:
        return Map(dict(zip(keys, values_of(table, keys))), table.family)
    rows = {key: row for row, key in enumerate(table.key_list())}
    return Map.of_rows(keys, block.rows([rows[key] for key in keys]), table.family)


def aligned_by_key(purpose: str, *values: Value, order: list[Key] | None = None) -> list[Value]:
    """The values, with every map's keys in one order. Maps whose keys differ are refused.

    Keys 0 to n - 1 are put in rising order, so that they meet an array's positions. Other keys take
    `order` if it lists them, and otherwise the order of the first map.
    """
    maps = [value for value in values if is_keyed(value)]
    if not maps:
        return list(values)
    keys = maps[0].key_list()
    for other in maps[1:]:
        if not has_keys(other, keys):
            odd = [key for key in (*keys, *other.key_list()) if key not in other or key not in maps[0]]
            raise PplError(f"{purpose} needs maps with the same keys, but only one has {shown_list(odd)}")
    beside_array = any(not is_keyed(value) and _has_positions(value) for value in values)
    if beside_array and has_keys(maps[0], range(len(keys))):
        keys = [*range(len(keys))]
    elif order is not None and not beside_array and has_keys(maps[0], order):
        keys = order
    return [reordered(value, keys) if is_keyed(value) else value for value in values]


def aligned_if_alike(*values: Value) -> list[Value]:
    """For operations that need no common keys: maps that do have the first one's keys take its order."""
    keys = next((value.key_list() for value in values if is_keyed(value)), [])
    return [
        reordered(value, keys) if is_keyed(value) and has_keys(value, keys) else value for value in values
    ]


def _has_positions(value: Value) -> bool:
    return type(value) is tuple or has_parts(value)


def _is_rising(keys: list[Any]) -> bool:
    """Whether the keys are numbers, or tuples of numbers, whose order of binding is their own order."""
    rows = [key if type(key) is tuple else (key,) for key in keys]
    numeric = not any(isinstance(part, str | tuple) for row in rows for part in row)
    return numeric and all(a < b for a, b in pairwise(rows))


def warn_if_by_position(context: Context, purpose: str, table: Value) -> None:
    """For a map whose members meet the elements of an array, which says nothing of their keys."""
    if is_keyed(table):
        warn_of_order(context, purpose, table.key_list())


def warn_of_order(context: Context, purpose: str, keys: list[Key]) -> None:
    if len(keys) > 1 and not _is_rising(keys):
        context.warn(
            f"{purpose} takes a map's members by position, in the order {shown_list(keys)}; "
            "only two maps are paired by key, and values(...) says that positions are meant"
        )


def paired(
    purpose: str,
    values: Sequence[Value],
    context: Context | None = None,
    convert: Callable[[Value, str], Tensor] = numbers,
) -> tuple[Map | None, list[Tensor]]:
    """Tensors that broadcast member by member, and the map, if any, whose keys name their first axis."""
    if Map not in map(type, values) or not any(map(is_keyed, values)):
        return None, [convert(value, purpose) for value in values]
    values = aligned_by_key(purpose, *values, order=context.mask_keys if context else None)
    tensors = [convert(value, purpose) for value in values]
    table = next(value for value in values if is_keyed(value))
    ndim = max(tensor.ndim for tensor, value in zip(tensors, values) if is_keyed(value))
    for place, (tensor, value) in enumerate(zip(tensors, values)):
        if is_keyed(value):
            tensors[place] = tensor.reshaped((len(table), *(1,) * (ndim - tensor.ndim), *tensor.shape[1:]))
        elif tensor.ndim > ndim or (tensor.ndim == ndim and tensor.shape[0] not in (1, len(table))):
            raise PplError(f"{purpose} cannot combine a map with an array of another shape")
        elif context is not None and tensor.ndim == ndim and tensor.shape[0] > 1:
            warn_if_by_position(context, purpose, table)
    return table, tensors


def with_keys(table: Map | None, rows: Tensor) -> Value:
    """A result that has a row for each of the map's keys, as a map."""
    return simplified(rows) if table is None else Map.of_rows(table.key_list(), rows, table.family)


def member_by_member(purpose: str, values: Sequence[Value], function: Callable[..., Value]) -> Value:
    """For arrays or families of maps. Beside those, a map of numbers has one for each member."""
    whole = next(value for value in values if holds_maps(value))
    keys = whole.key_list() if is_keyed(whole) else range(len(whole))

    def parts_of(value: Value) -> list[Value]:
        if not _has_positions(value):
            return [value] * len(keys)
        if is_keyed(value) and has_keys(value, keys):
            return values_of(value, keys)
        if is_keyed(value) or is_keyed(whole) or length(value) != len(keys):
            raise PplError(f"{purpose} needs a member for each of {shown_list(keys)}, or a single value")
        return elements(value)

    results: dict[tuple[int, ...], Value] = {}  # a map that recurs gives one result, which recurs too
    rows = list(zip(*map(parts_of, values)))
    for row in rows:
        if (identity := tuple(map(id, row))) not in results:
            results[identity] = function(*row)
    found = [results[tuple(map(id, row))] for row in rows]
    return Map(dict(zip(keys, found)), whole.family) if isinstance(whole, Map) else found
