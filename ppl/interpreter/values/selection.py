"""Choosing between values by a random condition or index. A choice distributes over their structure."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import constant
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise
from ppl.interpreter.values.arrays import (
    aligned,
    array_of,
    elements,
    lifted,
    maybe_array,
    members,
    numbers,
    values_of,
    with_common_labels,
)
from ppl.interpreter.values.distributions import MixtureValue, ParametricValue
from ppl.interpreter.values.padded import as_padded, first_rows, has_random_length, packed, resized
from ppl.interpreter.values.tables import Table, holds_maps, table_of
from ppl.interpreter.values.types import (
    SCALARS,
    UNBOUND,
    UNREACHED,
    DistributionValue,
    Entry,
    Key,
    Map,
    Partial,
    Tensor,
    Value,
    as_keys,
    described,
    may_have_gaps,
    shown_shape,
    simplified,
)


def select(condition: Tensor, then: Value, otherwise: Value) -> Value:
    """`then if condition else otherwise`, for a single condition."""
    if then is otherwise or otherwise is UNREACHED:
        return then
    if then is UNREACHED:
        return otherwise
    if isinstance(then, SCALARS) and type(then) is type(otherwise) and then == otherwise:
        return then
    if isinstance(then, Partial) or isinstance(otherwise, Partial):
        return _select_partial(condition, then, otherwise)
    if type(then) is Map and type(otherwise) is Map:
        return _select_members(condition, then, otherwise)
    if isinstance(then, DistributionValue) and isinstance(otherwise, DistributionValue):
        return _select_distribution([otherwise, then], condition, lambda p: where(condition, p[1], p[0]))
    if isinstance(then, tuple | list) and type(otherwise) is type(then) and len(then) == len(otherwise):
        return type(then)([select(condition, a, b) for a, b in zip(then, otherwise)])
    if has_random_length(then, otherwise):
        return _select_padded(condition, then, otherwise)
    a, b = maybe_array(then), maybe_array(otherwise)
    if a is not None and b is not None:
        if a.shape != b.shape:
            raise PplError(f"one branch gives {shown_shape(a.shape)} and the other {shown_shape(b.shape)}")
        return simplified(_counted(condition, a, b) or where(condition, a, b))
    raise PplError(f"one branch gives {described(then)} and the other {described(otherwise)} of another form")


def _select_padded(condition: Tensor, then: Value, otherwise: Value) -> Value:
    sides = [side if has_random_length(side) else maybe_array(side) for side in (then, otherwise)]
    if any(side is None or (isinstance(side, Tensor) and not side.shape) for side in sides):
        raise PplError(f"one branch gives {described(then)} and the other {described(otherwise)}")
    if any(map(may_have_gaps, sides)):
        raise PplError("one branch gives an array of random length and the other has missing values")
    a, b = (as_padded(side, "a branch") for side in sides)
    if a.block.shape[1:] != b.block.shape[1:]:
        raise PplError("the branches give arrays whose rows have different shapes")
    if a.kept is b.kept:
        return replace(a, block=where(condition, a.block, b.block))
    width = max(a.block.shape[0], b.block.shape[0])
    blocks = (resized(packed(side).block, width) for side in (a, b))
    return first_rows(where(condition, *blocks), where(condition, a.count, b.count))


def _counted(condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor | None:
    """`n + d if c else n` as `n + (d if c else 0)`: the mean of a sum needs no table of its values.

    A condition on n itself is left alone, as it narrows the bounds of the choice.
    """
    total, before = then.node, otherwise.node
    if total.op is not elementwise.ADD or total.args[0] is not before or total.kind != Kind.INT:
        return None
    if total.shape or condition.node.shape or not before.sources or before in condition.node.args:
        return None
    return Tensor(before + build.where(condition.node, total.args[1], 0))


def where(condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    """Element by element."""
    alike = with_common_labels([then, otherwise])
    if alike is None:
        raise PplError("one branch gives a string and the other a random number")
    chosen = lifted(build.where, condition, *alike)
    return Tensor(chosen.node, chosen.depth, alike[0].labels)


def select_binding(condition: Tensor, then: Value, otherwise: Value) -> Value:
    """Like `select`, but values that do not fit together are an error only if they are read."""
    try:
        return select(condition, then, otherwise)
    except PplError as error:
        return Partial(False, None, error.message)


def _select_partial(condition: Tensor, then: Value, otherwise: Value) -> Value:
    a, b = (side if isinstance(side, Partial) else Partial(True, side) for side in (then, otherwise))
    if a.reason or b.reason:
        return a if a.reason else b
    if a.present is False or b.present is False:
        known = b if a.present is False else a
        if known.present is True and type(known.value) is Map and known.value.family:
            return select(condition, *(known.value if side is known else Map({}, True) for side in (a, b)))
        taken = condition if known is a else condition.like(build.negation(condition.node))
        return Partial(simplified(lifted(build.both, taken, numbers(known.present, ""))), known.value)
    return Partial(select(condition, a.present, b.present), select(condition, a.value, b.value))


def _select_members(condition: Tensor, then: Map, otherwise: Map) -> Map:
    if not then.family and then.key_list() == otherwise.key_list():
        a, b = members(then), members(otherwise)
        if a is not None and b is not None and a.shape == b.shape and with_common_labels([a, b]):
            return Map.of_rows(then.key_list(), where(condition, a, b))
    changes: dict[Key, Entry] = {}
    for key in then.keys_that_may_differ(otherwise):
        sides = [side[key] if key in side else UNBOUND for side in (then, otherwise)]  # noqa: SIM401
        changes[key] = select_binding(condition, *sides)
    return then.updated(changes)


def _same_form(a: ParametricValue, b: Value) -> bool:
    if not isinstance(b, ParametricValue) or a.family is not b.family or a.size != b.size or a.keys != b.keys:
        return False
    if any(p.shape != q.shape for p, q in zip(a.parameters, b.parameters)):
        return False
    if a.outcomes is None or b.outcomes is None:
        return a.outcomes is b.outcomes
    keys = as_keys(elements(a.outcomes))
    return keys is not None and keys == as_keys(elements(b.outcomes))


def _select_distribution(
    parts: list[Any], selector: Tensor, choose: Callable[[Sequence[Tensor]], Tensor]
) -> DistributionValue:
    """Among distributions of one form, only the parameters need be chosen."""
    if isinstance(parts[0], ParametricValue) and all(_same_form(parts[0], part) for part in parts):
        return replace(parts[0], parameters=list(map(choose, zip(*[part.parameters for part in parts]))))
    return MixtureValue(parts, None, selector)


def picked(block: Tensor, *indices: Tensor) -> Tensor:
    """Index the first axes of a tensor by tensors that are in range, and that broadcast together."""
    rounds = [
        Tensor(constant(build.positions((size,)).reshape((1,) * axis + (size,))), axis + 1)
        for axis, size in enumerate(block.rounds)
    ]
    nodes, depth = aligned([*rounds, *indices])
    return Tensor(build.pick(block.node, *nodes), depth, block.labels)


def gather(collection: Value, index: Tensor) -> Value:
    """The element of an array, or the value of a map in order of binding, at a computed position."""
    block = members(collection) if type(collection) is Map else collection
    if isinstance(block, Tensor):
        return simplified(picked(block, index))
    if holds_maps(collection) and index.ndim < 2 and (table := _table_in(collection)) is not None:
        return _gathered_maps(table, index)
    items: list[Any] = values_of(collection) if type(collection) is Map else elements(collection)
    first = items[0]
    if all(type(item) is tuple and len(item) == len(first) for item in items) and not index.shape:
        return tuple([gather(array_of(list(column)), index) for column in zip(*items)])
    if all(isinstance(item, DistributionValue) for item in items):
        return _select_distribution(items, index, lambda p: picked(numbers([*p], "a distribution"), index))
    if index.shape:
        return array_of([gather(collection, numbers(each, "an index")) for each in elements(index)])
    chosen: Value = first
    for position, item in enumerate(items[1:], 1):
        chosen = select(index.like(build.equal(index.node, position)), item, chosen)
    return chosen


def _table_in(collection: Map | list[Value]) -> Table | None:
    """In order of binding."""
    if isinstance(collection, list):
        return table_of(collection)
    if "table" not in collection.cache:
        collection.cache["table"] = table_of(values_of(collection))
    table: Table | None = collection.cache["table"]
    return table


def _gathered_maps(table: Table, index: Tensor) -> Value:
    """Rows with the same constant index share one map, so a long column costs little."""
    if not index.shape:
        return Map.of_rows(table.keys, picked(table.block, index))
    places = elements(index)
    shared = {
        place: Map.of_rows(table.keys, table.block.rows(place)) for place in set(places) if type(place) is int
    }
    block = picked(table.block, index)
    return [
        shared[place] if type(place) is int else Map.of_rows(table.keys, block.rows(row))
        for row, place in enumerate(places)
    ]
