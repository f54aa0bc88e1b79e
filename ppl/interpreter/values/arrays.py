"""Turning values into tensors and back, and lining tensors up for an operation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import EXACT_INTEGERS, Node, as_floats, constant
from ppl.graph.operation import Array, Kind, Shape, broadcast_shapes
from ppl.interpreter.values.types import (
    NUMBERS,
    SCALARS,
    Key,
    Labels,
    Map,
    Member,
    PaddedArray,
    Partial,
    RandomRange,
    Tensor,
    UnrollNeededError,
    Value,
    check_axes,
    check_items,
    described,
    is_keyed,
    plain,
    scalar_node,
    shown,
    shown_shape,
    simplified,
)

_SHAPE = attrgetter("shape")
RANDOM_LENGTH_HINT = "reduce it, as with sum(x) or len(x), index it, or go over it in a `for` loop"
V = TypeVar("V", bound=Value)


def aligned(tensors: Sequence[Tensor], ranks: Sequence[int] | None = None) -> tuple[list[Node], int]:
    """Nodes that broadcast as the program's arrays do, round by round, and their depth."""
    depth = max([tensor.depth for tensor in tensors])
    if not depth:
        return [tensor.node for tensor in tensors], 0
    ranks = ranks or [0] * len(tensors)
    widest = max([tensor.ndim - rank for tensor, rank in zip(tensors, ranks)])
    return [tensor.padded(depth + widest + rank) for tensor, rank in zip(tensors, ranks)], depth


def lifted(function: Callable[..., Node], *tensors: Tensor, ranks: Sequence[int] | None = None) -> Tensor:
    nodes = [tensor.node for tensor in tensors]
    if not any(map(_SHAPE, nodes)):
        return Tensor(function(*nodes))
    if len(tensors) > 1:
        common_shape([t.shape[: t.ndim - rank] for t, rank in zip(tensors, ranks or [0] * len(tensors))])
    nodes, depth = aligned(tensors, ranks)
    return Tensor(function(*nodes), depth)


def common_shape(shapes: Sequence[Shape]) -> Shape:
    try:
        return broadcast_shapes(shapes)
    except ValueError:
        sizes = " and ".join(dict.fromkeys(shown_shape(shape) for shape in shapes if shape))
        raise PplError(f"these arrays do not match: they have {sizes}") from None


def expanded(tensor: Tensor, rounds: Shape, shape: Shape) -> Node:
    """The tensor's node, broadcast to the given rounds and shape."""
    return build.broadcast(tensor.padded(len(rounds) + len(shape)), rounds + shape)


def common_rounds(tensors: Sequence[Tensor]) -> Shape:
    depth = max(tensor.depth for tensor in tensors)
    return broadcast_shapes([t.rounds + (1,) * (depth - t.depth) for t in tensors]) if depth else ()


def _of_scalars(items: Sequence[Any]) -> Tensor:
    types = set(map(type, items))
    if str in types:
        codes: dict[Any, int] = {}
        return Tensor(constant([codes.setdefault(item, len(codes)) for item in items]), 0, tuple(codes))
    kind = Kind.BOOL if types == {bool} else Kind.INT if types <= {bool, int} else Kind.REAL
    exact = Fraction in types or (float not in types and any(abs(item) > EXACT_INTEGERS for item in items))
    try:
        return Tensor(constant(np.array(items, object if exact else float), kind))
    except OverflowError:
        return Tensor(constant(as_floats(np.array(items, object)), kind))


def with_common_labels(tensors: Sequence[Tensor]) -> list[Tensor] | None:
    """The same values, coded alike; None if strings meet random numbers."""
    first = tensors[0].labels
    if all(tensor.labels is first or tensor.labels == first for tensor in tensors):
        return list(tensors)
    coded = []
    for tensor in tensors:
        if tensor.labels is None:
            if tensor.node.value is None:
                return None
            values, codes = np.unique(tensor.node.value, return_inverse=True)
            node = constant(codes.reshape(tensor.node.shape), missing=tensor.node.missing)
            tensor = Tensor(node, tensor.depth, tuple(plain(values, tensor.node.kind)))
        coded.append(tensor)
    labels = tuple(dict.fromkeys(label for tensor in coded for label in tensor.labels or ()))
    return [recoded(tensor, labels) for tensor in coded]


def recoded(tensor: Tensor, labels: Labels) -> Tensor:
    """Codes for other labels, with -1 for a label that is not among them."""
    own = tensor.labels or ()
    if own == labels[: len(own)]:
        return Tensor(tensor.node, tensor.depth, labels)
    places = {label: code for code, label in enumerate(labels)}
    return Tensor(
        build.pick(constant([places.get(label, -1) for label in own]), tensor.node), tensor.depth, labels
    )


def _joined(join: Callable[[list[Node], int], Node], tensors: Sequence[Tensor]) -> Tensor | None:
    alike = with_common_labels(tensors)
    if alike is None:
        return None
    rounds = common_rounds(alike)
    node = join([expanded(tensor, rounds, tensor.shape) for tensor in alike], len(rounds))
    return Tensor(node, len(rounds), alike[0].labels)


def concatenated(blocks: Sequence[Tensor]) -> Tensor | None:
    """Along the first axis; None if they do not make one array."""
    return _joined(build.concatenate, blocks) if len({block.shape[1:] for block in blocks}) == 1 else None


def with_cells(array: Tensor, cells: Array, values: Tensor) -> Tensor | None:
    """With a vector's values at these distinct flat positions; None if they do not make one array."""
    kept = np.setdiff1d(np.arange(math.prod(array.shape)), cells)
    both = concatenated([array.taken(kept), values]) if kept.size else values
    return both and both.taken(np.argsort(np.concatenate([kept, cells])).reshape(array.shape))


def stacked(items: Sequence[Value]) -> Tensor | None:
    if all(isinstance(item, SCALARS) for item in items):
        return _of_scalars(items)
    tensors: list[Tensor] = []
    for item in items:
        tensor = maybe_array(item)
        if tensor is None or (tensors and tensor.shape != tensors[0].shape):
            return None
        tensors.append(tensor)
    check_axes(tensors[0].ndim + 1)
    return _joined(build.stack, tensors)


def array_of(items: Sequence[Value]) -> Tensor | list[Value]:
    return stacked(items) or list(items)


def _entries_as_tensor(entries: list[Any]) -> Tensor | None:
    blocks = []
    for block, run in groupby(entries, lambda entry: entry.block if type(entry) is Member else None):
        alike = list(run)
        part = stacked(alike) if block is None else block.rows([member.row for member in alike])
        if part is None:
            return None
        blocks.append(part)
    return concatenated(blocks) if blocks else _of_scalars([])


def members(family: Map) -> Tensor | None:
    """A map's values as one tensor, in order of first binding; None if they do not make one."""
    if "block" not in family.cache:
        family.cache["block"] = _entries_as_tensor(list(family.entries.values()))
    block: Tensor | None = family.cache["block"]
    return block


def maybe_tensor(value: Value) -> Tensor | None:
    if type(value) is Tensor:
        return value
    if isinstance(value, str):
        return Tensor(constant(0), 0, (value,))
    if isinstance(value, (tuple, list)):
        return stacked(value)
    if isinstance(value, NUMBERS):
        return Tensor(scalar_node(value))
    if not isinstance(value, Map):
        return None
    block = members(value)
    if block is not None and value.is_array and "ordered" not in value.cache:
        value.cache["ordered"] = block.rows(np.argsort(np.array(value.key_list())))
    ordered: Tensor | None = value.cache.get("ordered", block)
    return ordered


def maybe_array(value: Value) -> Tensor | None:
    """Like `maybe_tensor`, but tuples and maps are not arrays."""
    return None if type(value) is tuple or is_keyed(value) else maybe_tensor(value)


def numbers(value: Value, purpose: str) -> Tensor:
    """The value as a tensor of numbers. `purpose` names what needs them."""
    tensor = maybe_tensor(value)
    if tensor is not None and tensor.labels is None:
        return tensor
    if isinstance(value, Map):
        values_of(value)
    hints = {
        "a distribution": "draw from it first, as in `x ~ Normal(0, 1)`, or use sample(...)",
        "an array of strings": 'compare the labels with one of them, as in `y == "yes"`',
        "a random range": RANDOM_LENGTH_HINT,
        "an array of random length": RANDOM_LENGTH_HINT,
        "an array of unlike things": "the rows of an array must have one length",
    }
    what = described(tensor or value)
    raise PplError(f"{purpose} needs numbers, but this is {what}", hint=hints.get(what))


def tensor_of(value: Value, purpose: str) -> Tensor:
    """Like `numbers`, but labels will do too."""
    return maybe_tensor(value) or numbers(value, purpose)


def values_of(family: Map, keys: Sequence[Key] | None = None) -> list[Value]:
    found = []
    for key in family.key_list() if keys is None else keys:
        found.append(family[key])
        if isinstance(found[-1], Partial):
            raise found[-1].error(f"member {shown(key)}")
    return found


def length(value: Value | Columns) -> int:
    if isinstance(value, Tensor) and value.shape:
        return value.shape[0]
    if isinstance(value, tuple | list | Map | Columns):
        return len(value)
    if isinstance(value, RandomRange | PaddedArray):
        raise PplError(f"this needs a fixed length, but is given {described(value)}", hint=RANDOM_LENGTH_HINT)
    raise PplError(f"expected an array, but this is {described(value)}")


def elements(value: Value | Columns) -> list[Value]:
    """What a loop over the value visits: an array's elements, or a map's keys."""
    count = length(value)
    if isinstance(value, Columns):
        return value.rows()
    if isinstance(value, Map):
        return values_of(value, range(count)) if value.is_array else [*value.key_list()]
    if isinstance(value, tuple | list):
        return list(value)
    assert isinstance(value, Tensor)
    node = value.node
    if node.ndim == 1 and node.value is not None and node.missing is None:
        return list(plain(node.value, node.kind, value.labels))
    return [simplified(value.rows(row)) for row in range(count)]


class Columns:
    """Arrays that are zipped. A loop over them need not make a tuple for each row."""

    def __init__(self, arrays: list[Value]) -> None:
        lengths = [length(each) for each in arrays]
        if len(set(lengths)) > 1:
            raise PplError(f"zip needs arrays of one length, but these have {', '.join(map(str, lengths))}")
        self.arrays, self._count = arrays, lengths[0]

    def __len__(self) -> int:
        return self._count

    def rows(self) -> list[Value]:
        check_items(self._count)
        return list(zip(*map(elements, self.arrays)))


def known(value: V, purpose: str) -> V:
    """Refuse a value that is random, or that differs between the rounds being run at once."""
    if isinstance(value, Tensor):
        if value.node.value is None:
            raise PplError(f"{purpose} cannot be random", hint="use a `for` loop for a random count")
        if value.depth:
            raise UnrollNeededError
        if value.node.missing is not None:
            raise PplError(f"{purpose} is missing")
    return value


def whole_number(value: Value, purpose: str) -> int:
    value = known(value, purpose)
    if not isinstance(value, NUMBERS):
        raise PplError(f"{purpose} must be a whole number, but this is {described(value)}")
    if type(value) is float and not (np.isfinite(value) and abs(value - round(value)) <= 1e-15 * abs(value)):
        raise PplError(f"{purpose} must be a whole number, not {shown(value)}", hint="use // or round(...)")
    if type(value) is Fraction and value.denominator != 1:
        raise PplError(f"{purpose} must be a whole number, not {value}")
    return round(value)


def shape_from(value: Value, purpose: str) -> Shape:
    several = isinstance(value, tuple) or (isinstance(value, Tensor) and value.shape)
    shape = tuple(whole_number(part, purpose) for part in (elements(value) if several else [value]))
    if any(size < 0 for size in shape):
        raise PplError(f"{purpose} cannot be negative")
    if len(shape) > 16:
        raise PplError(f"{purpose} has too many axes: the limit is 16")
    return shape
