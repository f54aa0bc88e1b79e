"""A node's value as a table over the states of the discrete variables that it depends on."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node, apply, constant
from ppl.graph.operation import Shape
from ppl.graph.ops.structural import Pick

NO_VARIABLE = 0  # fills a slot for an element that needs none; it has one state
Ids = Any  # an int or an array of them; hot loops tell which by `type` or a shape, which mypy cannot follow
Places = list[tuple[int, ...]]  # for each table, where its slots lie among those of all
_SEARCHED_ELEMENTS = 512  # a larger table is not searched for idle axes


class Slot:
    """One state axis of a table. It stands for a variable, or for a different one at each element.

    `ids` is a variable's number, or an array of them that broadcasts against the node's shape.
    """

    __slots__ = ("ids", "key", "shape", "size")

    def __init__(self, ids: Ids, size: int) -> None:
        if type(ids) is not int:
            for axis in range(ids.ndim):
                first = ids[(slice(None),) * axis + (slice(1),)]
                if ids.shape[axis] > 1 and (ids == first).all():
                    ids = first
            while ids.ndim and ids.shape[0] == 1:
                ids = ids[0]
            ids = ids if ids.ndim else int(ids)
        self.ids: Ids = ids
        self.size = size
        self.key: Hashable = (ids, size) if type(ids) is int else (ids.shape, ids.tobytes(), size)
        self.shape: Shape = () if type(ids) is int else ids.shape

    def varies_within(self, rank: int) -> bool:
        return bool(rank) and math.prod(self.shape[-rank:]) > 1

    def with_core(self, old_rank: int, new_rank: int) -> Slot:
        if type(self.ids) is int or old_rank == new_rank:
            return self
        return Slot(
            self.ids.reshape(self.shape[: max(0, len(self.shape) - old_rank)] + (1,) * new_rank), self.size
        )


class Table(NamedTuple):
    """`node` has an axis for each slot, then the value's own. It is constant unless particles enter."""

    slots: tuple[Slot, ...]
    node: Node

    @property
    def states(self) -> Shape:
        return self.node.shape[: len(self.slots)]

    @property
    def shape(self) -> Shape:
        return self.node.shape[len(self.slots) :]

    @property
    def cells(self) -> int:
        return math.prod(self.states)


def union(groups: Iterable[Sequence[Slot]]) -> tuple[Slot, ...]:
    return tuple({slot.key: slot for slots in groups for slot in slots}.values())


def plain_union(tables: Sequence[Table]) -> tuple[tuple[Slot, ...], Places] | None:
    """The tables' slots and their places among them, in the common case that each is one variable."""
    numbers: dict[Hashable, int] = {}
    slots, places = list[Slot](), []
    for table in tables:
        for slot in table.slots:
            if slot.shape:
                return None
            if slot.key not in numbers:
                numbers[slot.key] = len(slots)
                slots.append(slot)
        places.append(tuple([numbers[slot.key] for slot in table.slots]))
    return tuple(slots), places


def cells_of(slots: Iterable[Slot]) -> int:
    return math.prod([slot.size for slot in slots])


def laid_out(table: Table, places: Sequence[int], count: int, padding: int) -> Node:
    """The table's node with its state axes at the given places among `count`, then padding axes."""
    node = table.node
    if not places:
        return node
    order = sorted(range(len(places)), key=places.__getitem__)
    states = [1] * (count + padding)
    for place, size in zip(places, node.shape):
        states[place] = size
    node = build.transpose(node, [*order, *range(len(places), node.ndim)])
    return build.reshape(node, (*states, *table.shape))


def all_laid_out(
    tables: Sequence[Table], ranks: Sequence[int], places: Places, count: int, copies: int = 0
) -> list[Node]:
    """So that they broadcast against each other, with at least `copies` axes before their cores."""
    loops = [len(table.shape) - rank for table, rank in zip(tables, ranks)]
    most = max([copies, *loops])
    return [laid_out(table, own, count, most - loop) for table, own, loop in zip(tables, places, loops)]


def separated_slots(table: Table, rank: int) -> tuple[tuple[Slot, ...], list[list[Slot]]]:
    """Slots that do not vary along the last axes, and for each old slot its new one at each position."""
    lead = table.shape[: len(table.shape) - rank]
    choices = []
    for slot in table.slots:
        if not slot.varies_within(rank):
            choices.append([slot])
            continue
        ids = np.broadcast_to(slot.ids, table.shape).reshape(*lead, -1)
        choices.append(
            [Slot(ids[..., j].reshape(lead + (1,) * rank), slot.size) for j in range(ids.shape[-1])]
        )
    return tuple(s for s in union(choices) if s.shape or s.ids != NO_VARIABLE), choices


def separated(table: Table, rank: int) -> Table:
    """The same values with a slot for each variable along the last axes, as an opaque operation needs."""
    slots, choices = separated_slots(table, rank)
    width = len(slots) + len(table.shape)
    core = table.shape[len(table.shape) - rank :]
    axes = {s.key: np.arange(s.size).reshape((s.size,) + (1,) * (width - 1 - a)) for a, s in enumerate(slots)}
    indices = []
    for options in choices:
        each = [axes.get(option.key, np.zeros((), int)) for option in options]
        if len(each) == 1:
            indices.append(each[0])
            continue
        joined = np.stack(np.broadcast_arrays(*each, np.zeros((1,) * width, int))[:-1], axis=-1)
        indices.append(joined.reshape(joined.shape[: width - rank] + core))
    indices += np.ix_(*map(np.arange, table.shape))
    node = table.node
    if node.value is not None:
        return Table(slots, constant(node.value[tuple(indices)], node.kind))
    return Table(slots, apply(Pick(node.ndim, node.ndim), node, *map(constant, indices)))


def column(table: Table, position: int) -> Table:
    """One position of the last axis."""
    slots = tuple(
        Slot(s.ids[..., position if s.shape[-1] > 1 else 0], s.size) if s.shape else s for s in table.slots
    )
    node = table.node
    if node.value is not None:
        return without_repeats(Table(slots, constant(node.value[..., position], node.kind)))
    rows = build.positions(node.shape[:-1]) * node.shape[-1] + position
    return without_repeats(Table(slots, build.take(node, rows)))


def without_repeats(table: Table, sizes: Sequence[int] | None = None) -> Table:
    """Drop slots that name no variable, merge those that name the same, and cut each to `sizes`."""
    sizes = sizes or table.states
    if len(sizes) == 1 and sizes[0] == table.slots[0].size and table.slots[0].key != (NO_VARIABLE, sizes[0]):
        return table
    named = [Slot(s.ids, size) if size != s.size else s for s, size in zip(table.slots, sizes)]
    kept = tuple(s for s in union([named]) if s.shape or s.ids != NO_VARIABLE)
    if len(kept) == len(named) and tuple(sizes) == table.states:
        return table
    axes = dict(zip((s.key for s in kept), np.ix_(*(np.arange(s.size) for s in kept))))
    index = [axes.get(s.key, np.zeros((), int)) for s in named]
    return Table(kept, build.pick(table.node, *map(constant, index)))


def without_idle_axes(node: Node, count: int) -> tuple[Node, Sequence[int]]:
    """A small table without the state axes that it does not vary along, and the axes that are left."""
    values = node.value
    if values is None or not 0 < values.size <= _SEARCHED_ELEMENTS:
        return node, range(count)
    kept = [axis for axis in range(count) if (values != values[(slice(None),) * axis + (slice(1),)]).any()]
    if len(kept) < count:
        node = constant(
            values[(*[slice(None) if axis in kept else 0 for axis in range(count)], ...)], node.kind
        )
    return node, kept


def padded(table: Table, sizes: Shape) -> Node:
    """The node with exactly these state axes, flattened behind them; extra states repeat the last."""
    node = build.reshape(
        table.node, table.states + (1,) * (len(sizes) - len(table.slots)) + (math.prod(table.shape),)
    )
    if node.shape[:-1] == sizes:
        return node
    return build.pick(
        node, *(constant(np.minimum(i, n - 1)) for i, n in zip(np.ix_(*map(np.arange, sizes)), node.shape))
    )
