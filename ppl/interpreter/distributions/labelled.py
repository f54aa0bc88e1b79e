"""Distributions with one draw for each label: by `over=`, or because a parameter has a member for each."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.distributions.family import Parameter
from ppl.errors import PplError, did_you_mean
from ppl.graph import build
from ppl.interpreter.context import Context
from ppl.interpreter.indexing import subscript
from ppl.interpreter.pairing import has_keys, reordered
from ppl.interpreter.values.arrays import (
    array_of,
    concatenated,
    elements,
    known,
    length,
    maybe_tensor,
    members,
    numbers,
    values_of,
)
from ppl.interpreter.values.distributions import LabelledValue
from ppl.interpreter.values.keys import KeyIndex
from ppl.interpreter.values.tables import holds_maps, maps_of, rows_in, table_of
from ppl.interpreter.values.types import (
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


def labels_in(context: Context, over: Value) -> list[Key]:
    """In order of first appearance, so that more rows only add to them. Several columns are crossed."""
    if type(over) is tuple and over and as_key(over) is None:
        columns = [labels_in(context, column) for column in over]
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


def reference_among(labels: list[Key], reference: Value) -> Key:
    place = KeyIndex(labels).place(as_key(reference))
    if place < 0:
        words = [label for label in labels if isinstance(label, str)]
        raise PplError(
            f"the reference {shown(reference)} is not among the labels, which are {shown_list(labels)}",
            hint=did_you_mean(reference, words) if isinstance(reference, str) else None,
        )
    return labels[place]


def has_member_for_each(parameter: Parameter, value: Value, labels: Sequence[Key] = ()) -> bool:
    """Whether a parameter's keys tell draws apart, rather than the elements of one vector."""
    if holds_maps(value):
        return parameter.rank == 1
    if not is_keyed(value) or (block := members(value)) is None:
        return False
    return parameter.rank != 1 or (block.ndim > 1 and bool(labels) and all(each in value for each in labels))


def keys_in(value: Value) -> list[Key]:
    return value.key_list() if is_keyed(value) else [*range(length(value))]


def by_label(context: Context, value: Value, labels: list[Key], rank: int, ndim: int) -> Value:
    """A parameter's members along the first axis of copies, with room for `ndim` more after it."""
    if not holds_maps(value):
        block = numbers(subscript(context, value, [array_of(labels)]), "a parameter")
        room = (1,) * (ndim + rank + 1 - block.ndim)
        return block.reshaped((len(labels), *room, *block.shape[1:]))
    rows = (
        rows_in(value) if keys_in(value) == labels else [subscript(context, value, [each]) for each in labels]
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
