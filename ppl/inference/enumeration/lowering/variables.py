"""The scalar discrete variables of a lowering, numbered in the order in which they are made."""

import math
from bisect import bisect_right
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array, Kind, Shape
from ppl.graph.stochastic import Deck
from ppl.inference.enumeration.lowering import outcomes
from ppl.inference.enumeration.lowering.tables import NO_VARIABLE, Slot, Table

SHARED_ELEMENTS = 4096  # a larger table is seldom met twice, and is not worth keeping
_INTERNED_ELEMENTS = 256


class VariableGroup(NamedTuple):
    """Variables numbered from `first`, each with `size` states.

    Over the states of `slots`, a draw has the table of its `prior`, and a derived variable `codes`
    that give its own state. A card of a `deck` has neither: each network deals the cards that it needs.
    """

    first: int
    shape: Shape
    size: int
    slots: tuple[Slot, ...] = ()
    codes: Array | None = None
    prior: Node | None = None
    truncated: bool = False
    deck: Deck | None = None

    @property
    def members(self) -> int:
        return math.prod(self.shape)


class Variables:
    def __init__(self) -> None:
        self.groups = [VariableGroup(NO_VARIABLE, (), 1)]
        self._firsts = [NO_VARIABLE]
        self._next = NO_VARIABLE + 1
        self._compressed: dict[tuple[Hashable, ...], Table] = {}
        self._outcomes: dict[Hashable, tuple[Node, Array]] = {}
        self._constants: dict[Hashable, Node] = {}

    def group_of(self, variable: int) -> int:
        return bisect_right(self._firsts, variable) - 1

    def size_of(self, variable: int) -> int:
        return self.groups[self.group_of(variable)].size

    def new_variable(self, size: int) -> int:
        """One whose factors the caller supplies."""
        self._add(VariableGroup(self._next, (), size))
        return self._firsts[-1]

    def _add(self, group: VariableGroup) -> None:
        self.groups.append(group)
        self._firsts.append(group.first)
        self._next += group.members

    def _next_slot(self, shape: Shape, core: int, size: int) -> Slot:
        ids = self._next + build.positions(shape).reshape(shape + (1,) * core) if shape else self._next
        return Slot(ids, size)

    def compressed(self, table: Table, always: bool = False, remember: bool = True) -> Table:
        """The same values over one new variable, if that has far fewer states."""
        key = (table.node, *(slot.key for slot in table.slots))
        known = self._compressed.get(key)
        if known is not None and (len(known.slots) == 1 or not always):
            return known
        if table.node.value is None or not table.slots:
            return table
        rank = min(_trailing_ones(slot.shape) if slot.shape else len(table.shape) for slot in table.slots)
        values, index = self._distinct(table, rank)
        result, lead, size = table, table.shape[: len(table.shape) - rank], values.shape[0]
        if always or 2 * size <= table.cells:
            result = Table((self._next_slot(lead, rank, size),), values)
            parents = tuple([slot.with_core(rank, 0) for slot in table.slots])
            self._add(VariableGroup(self._next, lead, size, parents, index))
            self._compressed[result.node, result.slots[0].key] = result
        if remember or result is table:
            self._compressed[key] = result
        return result

    def _distinct(self, table: Table, rank: int) -> tuple[Node, Array]:
        """The different values along the last axes, and which of them each state gives."""
        node, key = table.node, (table.node, len(table.slots), rank)
        if key in self._outcomes:
            return self._outcomes[key]
        width = math.prod(table.shape[len(table.shape) - rank :])
        rows, codes = outcomes.distinct_rows(node.value.reshape(-1, width), node.kind)
        if rank < len(table.shape):
            codes, meanings = outcomes.ranked(codes.reshape(table.cells, -1))
            rows = rows[meanings]
        values = self._constant(rows.reshape(len(rows), *table.shape), node.kind)
        found = values, codes.astype(np.int32).reshape(*table.states, -1)
        if node.size <= SHARED_ELEMENTS:
            self._outcomes[key] = found
        return found

    def _constant(self, value: Array, kind: Kind) -> Node:
        """Equal small tables are one node, so that what is computed from them is computed once."""
        if value.size > _INTERNED_ELEMENTS:
            return constant(value, kind)
        key = (tuple(value.flat) if value.dtype == object else value.tobytes(), value.shape, kind)
        if key not in self._constants:
            self._constants[key] = constant(value, kind)
        return self._constants[key]


def _trailing_ones(shape: Shape) -> int:
    return next((count for count, size in enumerate(reversed(shape)) if size > 1), len(shape))
