"""Factors as they come from the lowering: many alike, side by side."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node, apply
from ppl.graph.operation import Array, Shape, broadcast_shapes
from ppl.graph.ops import structural
from ppl.inference.enumeration.lowering.tables import Ids, Slot, Table


class FactorBatch(NamedTuple):
    """Like factors side by side.

    `ids` has a variable, or one a row, for each state axis of `node` or `codes`.
    """

    ids: list[Ids]
    rows: int
    node: Node | None = None
    codes: Array | None = None
    used: Array | None = None  # the rows that matter, if not all do

    @property
    def is_probe(self) -> bool:
        return self.node is None and self.codes is None

    @property
    def variables(self) -> list[int]:
        found: list[int] = []
        for ids in self.ids:
            found += [ids] if type(ids) is int else (ids if self.used is None else ids[self.used]).tolist()
        return found

    def scopes(self) -> Iterable[tuple[int, list[int]]]:
        """Each row that matters, with its variables."""
        if self.rows == 1:
            return [(0, [ids if type(ids) is int else int(ids[0]) for ids in self.ids])]
        columns = [[ids] * self.rows if type(ids) is int else ids.tolist() for ids in self.ids]
        rows = range(self.rows) if self.used is None else self.used.tolist()
        return ((row, [column[row] for column in columns]) for row in rows)

    def table(self) -> Array | None:
        """[states..., rows]: the index map or the weights, or None if there are none that are constant."""
        if self.node is None or self.node.value is None:
            return self.codes
        return self.node.value.reshape(*self.node.shape[: len(self.ids)], self.rows)


def id_shape(table: Table) -> Shape:
    """The shape over which a table's variables differ, with an axis for each of the value's."""
    if not table.shape:
        return ()
    shape = broadcast_shapes([slot.shape for slot in table.slots])
    return (1,) * (len(table.shape) - len(shape)) + shape


def flat_ids(slots: Iterable[Slot], shape: Shape) -> list[Ids]:
    return [np.broadcast_to(slot.ids, shape).ravel() if slot.shape else slot.ids for slot in slots]


def weight_factors(table: Table, fractions: bool) -> FactorBatch:
    """A term's table, with the elements that share their variables multiplied together."""
    shape, count = id_shape(table), len(table.slots)
    if not shape:
        return FactorBatch([slot.ids for slot in table.slots], 1, table.node)
    varying = [count + axis for axis, size in enumerate(shape) if size > 1]
    shared = [count + axis for axis, size in enumerate(shape) if size == 1]
    node = build.transpose(table.node, [*range(count), *varying, *shared])
    node = build.reduce(structural.PRODUCT if fractions else structural.SUM, node, len(shared))
    ids, rows = flat_ids(table.slots, shape), math.prod(shape)
    node = build.reshape(node, (*table.states, rows))
    several = [each for each in ids if type(each) is not int]
    if several and not fractions and not any(np.all(np.diff(each) > 0) for each in several):
        scopes, places = np.unique(np.stack(several), axis=1, return_inverse=True)
        rows, columns = scopes.shape[1], iter(scopes)
        node = apply(structural.Scatter(places, rows), node)
        ids = [each if type(each) is int else next(columns) for each in ids]
    return FactorBatch(ids, rows, node)


def probe_factors(table: Table) -> FactorBatch:
    """Factors of no weight, which make the tree hold the joint of a table's variables."""
    shape = id_shape(table)
    return FactorBatch(flat_ids(table.slots, shape), math.prod(shape))
