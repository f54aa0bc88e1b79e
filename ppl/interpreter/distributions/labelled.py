"""Distributions with one draw for each label: by `over=`, or because a parameter has a member for each."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.family import Parameter
from ppl.errors import PplError, did_you_mean
from ppl.graph import build
from ppl.graph.operation import Shape
from ppl.interpreter.context import Context
from ppl.interpreter.distributions.forms import batch_shape, keys_of
from ppl.interpreter.distributions.parameters import Arguments
from ppl.interpreter.indexing import subscript
from ppl.interpreter.pairing import aligned_by_key, has_keys, reordered
from ppl.interpreter.values.arrays import (
    array_of,
    concatenated,
    elements,
    known,
    length,
    maybe_array,
    maybe_tensor,
    members,
    numbers,
    values_of,
)
from ppl.interpreter.values.distributions import LabelledValue
from ppl.interpreter.values.keys import KeyIndex
from ppl.interpreter.values.tables import holds_maps, maps_of, rows_in, table_of
from ppl.interpreter.values.types import (
    DistributionValue,
    Key,
    Map,
    Tensor,
    Value,
    as_key,
    as_keys,
    check_items,
    is_keyed,
    plain,
    shown,
    shown_list,
)


class Call(NamedTuple):
    """A distribution as it is written. `make` gives a plain one, from any arguments and a size."""

    name: str
    written: Arguments
    parameters: Mapping[str, Parameter]  # those that can have a member for each label
    make: Callable[[Arguments, Shape | None], DistributionValue]

    def by_label(self, labels: Sequence[Key] = ()) -> list[str]:
        """The parameters that have a member for each draw."""
        return [
            each
            for each, value in self.written.items()
            if type(value) in (Map, list)
            and each in self.parameters
            and _has_member_for_each(self.parameters[each], value, labels)
        ]

    def by_position(self, count: int) -> list[str]:
        """The parameters that are arrays, with a first axis that runs over so many draws."""
        arrays = {each: maybe_array(value) for each, value in self.written.items() if each in self.parameters}
        return [
            each
            for each, array in arrays.items()
            if array is not None and array.ndim > self.parameters[each].rank and array.shape[0] == count
        ]


def one_for_each(
    context: Context, call: Call, size: Shape | None, over: Value, reference: Value
) -> DistributionValue:
    """`size`, and the axes of parameters that are arrays, give each member its own shape."""
    written, is_array = call.written, False
    if over is None:
        keyed = [written[each] for each in call.by_label()]
        labels, is_array = _keys_in(keyed[0]), not any(map(is_keyed, keyed))
        found = call.by_label(labels) + (call.by_position(len(labels)) if is_array and size is None else [])
        own = [each for each in written if each in found]
        aligned_by_key(call.name, *(written[each] for each in own))
    else:
        labels = _labels_in(context, over)
        own = call.by_label(labels)
        if size is None:
            _warn_if_one_for_each(context, call, labels, own)
    fixed = None if reference is None else _reference_among(labels, reference)
    labels = [label for label in labels if fixed is None or label != fixed]
    if not labels:
        raise PplError("there is no label beside the reference, so there is nothing to draw")
    dist = call.make(written | {each: subscript(context, written[each], [labels[0]]) for each in own}, size)
    shape = batch_shape(dist)
    if own:
        rows = {
            each: _members_as_rows(context, written[each], labels, call.parameters[each].rank, len(shape))
            for each in own
        }
        dist = call.make(written | rows, None)
    dist.size = (len(labels), *shape)
    if is_array and keys_of(dist) is None:
        return dist
    return LabelledValue(dist, labels, fixed, over is not None)


def _warn_if_one_for_each(context: Context, call: Call, labels: list[Key], own: list[str]) -> None:
    """A family over 0, 1, ... is an array, so it does not give each label its own value as a map would."""
    count = len(labels)
    if count < 2 or set(labels) != set(range(count)):
        return
    for each in call.by_position(count):
        if each not in own:
            context.warn(
                f"`{each}` is an array, so each of the {count} members is an array too; leave out over= "
                "to give each label one element of it, or give size= if arrays are meant"
            )


def _labels_in(context: Context, over: Value) -> list[Key]:
    """In order of first appearance, so that more rows only add to them. Several columns are crossed."""
    if type(over) is tuple and over and as_key(over) is None:
        columns = [_labels_in(context, column) for column in over]
        check_items(math.prod(map(len, columns)))
        return list(itertools.product(*columns))
    length(over)
    tensor = None if is_keyed(over) else maybe_tensor(over)
    node = tensor and context.as_supplied(tensor).node
    if node is not None and node.value is None:
        raise PplError("`over` cannot be random", hint="give it all the labels that may occur")
    if tensor is None or node is None or tensor.depth:
        items = elements(over)
    else:
        present = node.value.ravel() if node.missing is None else node.value[~node.missing]
        items = plain(present[np.sort(np.unique(present, return_index=True)[1])], node.kind, tensor.labels)
    labels = as_keys([known(item, "`over`") for item in items])
    if not labels:
        raise PplError("`over` needs an array of labels or numbers, with at least one that is not missing")
    return list(dict.fromkeys(labels))


def _reference_among(labels: list[Key], reference: Value) -> Key:
    place = KeyIndex(labels).place(as_key(reference))
    if place < 0:
        words = [label for label in labels if isinstance(label, str)]
        raise PplError(
            f"the reference {shown(reference)} is not among the labels, which are {shown_list(labels)}",
            hint=did_you_mean(reference, words) if isinstance(reference, str) else None,
        )
    return labels[place]


def _has_member_for_each(parameter: Parameter, value: Value, labels: Sequence[Key] = ()) -> bool:
    """Whether a parameter's keys tell draws apart, rather than the elements of one vector."""
    if holds_maps(value):
        return parameter.rank == 1
    if not is_keyed(value) or (block := members(value)) is None:
        return False
    return parameter.rank != 1 or (block.ndim > 1 and bool(labels) and all(each in value for each in labels))


def _keys_in(value: Value) -> list[Key]:
    return value.key_list() if is_keyed(value) else [*range(length(value))]


def _members_as_rows(context: Context, value: Value, labels: list[Key], rank: int, ndim: int) -> Value:
    """A parameter's members along the first axis of copies, with room for `ndim` more after it."""
    if not holds_maps(value):
        block = numbers(subscript(context, value, [array_of(labels)]), "a parameter")
        room = (1,) * (ndim + rank + 1 - block.ndim)
        return block.reshaped((len(labels), *room, *block.shape[1:]))
    rows = (
        rows_in(value)
        if _keys_in(value) == labels
        else [subscript(context, value, [each]) for each in labels]
    )
    table = table_of(rows)
    if table is None:
        raise PplError("the maps in this parameter must all have the same keys, and hold numbers")
    room = (1,) * (ndim + 2 - table.block.ndim)
    shape = table.block.shape
    return table._replace(block=table.block.reshaped((*shape[:2], *room, *shape[2:]))).by_column()


def _in_order(label: Any) -> Any:
    return (
        (2, [_in_order(part) for part in label]) if type(label) is tuple else (isinstance(label, str), label)
    )


def family_of_draws(dist: LabelledValue, drawn: Value) -> Map:
    """From draws along a first axis, or from a map of such arrays."""
    if isinstance(drawn, Tensor):
        family = Map.of_rows(dist.labels, drawn, family=True)
        if dist.reference is not None:
            zero = Tensor(build.zeros((1, *drawn.shape[1:])))
            block = concatenated([numbers(drawn, "a family with a reference"), zero])
            assert block is not None
            family = Map.of_rows([*dist.labels, dist.reference], block, family=True)
    elif dist.reference is not None:
        raise PplError("a reference is fixed at 0, so the other draws must be numbers")
    else:
        family = Map(dict(zip(dist.labels, maps_of(drawn) if is_keyed(drawn) else elements(drawn))), True)
    return reordered(family, sorted(family.key_list(), key=_in_order)) if dist.is_sorted else family


def rows_observed(dist: LabelledValue, value: Value) -> Value:
    """A value with a member for each label, in the form that the distribution's base takes."""
    if dist.reference is not None:
        raise PplError("a distribution with a reference can only be drawn from")
    if dist.labels == [*range(len(dist.labels))] and not is_keyed(value):
        return value
    if type(value) is not Map or not has_keys(value, dist.labels):
        raise PplError(
            f"this has a draw for each of {shown_list(dist.labels)}, so its value needs those keys",
            hint="to give each row its own parameter, index it by a column, as in mu[group]",
        )
    return array_of(values_of(value, dist.labels))
