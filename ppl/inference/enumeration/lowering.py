"""Derives scalar discrete variables and their tables from a graph of arrays.

Deterministic steps are fused into their consumer's table while that stays small. Past that, a
step's distinct values become a variable of their own, defined by an index map over its parents.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import build, elementwise, structural
from ppl.graph.node import DISCRETE, TRUE, Node, apply, as_exact, as_floats, constant
from ppl.graph.operation import Array, Kind, Operation, Shape
from ppl.graph.stochastic import Draw, ExactWeight, Observe, Term
from ppl.graph.traverse import ancestors
from ppl.inference.enumeration import outcomes
from ppl.inference.enumeration.expansions import expansion
from ppl.inference.enumeration.supports import states_of
from ppl.inference.enumeration.tables import (
    NO_VARIABLE,
    Slot,
    Table,
    TooLargeError,
    cells_of,
    column,
    laid_out,
    padded,
    separated,
    separated_slots,
    union,
    without_repeats,
)

_FUSED_CELLS = 64
_SEPARATED_CELLS = 256  # an operation that has a cheaper expansion is not tabulated beyond this
_HOPELESS_CELLS = 2**20  # a running total with this many distinct values will not start to merge
_SHARED_ELEMENTS = 4096
_MAX_SLOTS = 48


class Group(NamedTuple):
    """Variables numbered from `first`, each with `size` states.

    Over the states of `slots`, a draw has the table of its `prior`, and a derived variable an `index`
    that gives its own state.
    """

    first: int
    shape: Shape
    size: int
    slots: tuple[Slot, ...] = ()
    index: Array = None
    prior: Node | None = None
    truncated: bool = False

    @property
    def members(self) -> int:
        return math.prod(self.shape)


class Lowering:
    """With `fuse`, worlds are counted over draws alone, which suits a few tightly coupled ones."""

    def __init__(self, limit: int, tail: float, fractions: bool = False, fuse: bool = False) -> None:
        self.limit, self.tail, self.fractions, self.fuse = limit, tail, fractions, fuse
        self.groups = [Group(NO_VARIABLE, (), 1)]
        self._firsts = [NO_VARIABLE]
        self._tables: dict[Node, Table] = {}
        self._compressed: dict[Node | tuple[Hashable, ...], Table] = {}
        self._shared: dict[Hashable, Node] = {}  # so that the like steps of a chain are computed once
        self._reused: set[int] = set()
        self._work = 0

    def group_of(self, variable: int) -> int:
        return bisect_right(self._firsts, variable) - 1

    def tables(self, nodes: Sequence[Node]) -> list[Table]:
        fresh = ancestors([n for n in nodes if n.sources & DISCRETE], _Known(self._tables))
        uses = Counter(arg for node in fresh for arg in set(node.args))
        self._work = 0
        for node in fresh:
            if node not in self._tables:
                table = self._lower(node)
                if uses[node] > 1 and len(table.slots) > 1 and not self.fuse:
                    # All consumers must see the same variables, or they lose track of each other.
                    table = self.compressed(table) if table.cells > _FUSED_CELLS else table
                    self._reused.add(id(table))
                self._tables[node] = table
        return [self._table(node) for node in nodes]

    def _table(self, node: Node) -> Table:
        if node.sources & DISCRETE:
            return self._tables[node]
        if isinstance(node.op, Term):
            return self._combine(self._operation(node.op), [self._table(arg) for arg in node.args])
        return Table((), node if node.value is None else self._constant(node.value, node.kind, node))

    def _constant(self, value: Array, kind: Kind, key: Hashable) -> Node:
        key = (value.item(), kind) if not value.ndim else key
        if key not in self._shared:
            self._shared[key] = constant(as_exact(value) if self.fractions else as_floats(value), kind)
        return self._shared[key]

    def _operation(self, op: Operation) -> Operation:
        return ExactWeight(op) if self.fractions and isinstance(op, Term) else op

    def _lower(self, node: Node) -> Table:
        op, args = self._operation(node.op), [self._table(arg) for arg in node.args]
        if isinstance(op, Draw):
            return self._draw(node, op, args)
        if isinstance(op, structural.Join):
            return self._join(op, args)
        ranks = op.ranks or (0,) * len(args)
        if any(slot.varies_within(rank) for arg, rank in zip(args, ranks) for slot in arg.slots):
            if op.moves and len(args) == 1:
                slots = [
                    Slot(op.value(np.broadcast_to(s.ids, args[0].shape)), s.size) if s.shape else s
                    for s in args[0].slots
                ]
                return self._tidy(Table(tuple(slots), apply(op, args[0].node)))
            if isinstance(op, structural.Reduce) and not self.fuse:
                return self._fold(op, args[0])
            cells = cells_of(union(separated_slots(arg, rank)[0] for arg, rank in zip(args, ranks)))
            expanded = expansion(node) if cells > _SEPARATED_CELLS and not self.fuse else None
            if expanded is not None:
                return self.tables([expanded])[0]
        return self._combine(op, args)

    def _tidy(self, table: Table) -> Table:
        """Cut away the padding that a single variable took on beside others."""
        sizes = [s.size if s.shape else self.groups[self.group_of(s.ids)].size for s in table.slots]
        return without_repeats(table, sizes)

    def _afford(self, slots: Sequence[Slot], shape: Shape) -> None:
        cells = cells_of(slots) * math.prod(shape)
        self._work += cells
        if cells > self.limit or len(slots) > _MAX_SLOTS:
            raise TooLargeError(cells)
        if self._work > 16 * self.limit:
            raise TooLargeError(self._work)

    def aligned(
        self, tables: Sequence[Table], ranks: Sequence[int], core: int = 0
    ) -> tuple[tuple[Slot, ...], list[Node]]:
        """Common slots for a result with `core` axes of its own, and the tables' nodes laid out on them."""
        tables, slots, places = self._common(tables, ranks, core)
        loops = [len(table.shape) - rank for table, rank in zip(tables, ranks)]
        return slots, [
            laid_out(t, own, len(slots), max(loops) - loop) for t, own, loop in zip(tables, places, loops)
        ]

    def _common(
        self, tables: Sequence[Table], ranks: Sequence[int], core: int, as_they_are: bool = False
    ) -> tuple[list[Table], tuple[Slot, ...], list[tuple[int, ...]]]:
        tables = list(tables)
        for position, (table, rank) in enumerate(zip(tables, ranks)):
            if any(slot.varies_within(rank) for slot in table.slots):
                self._afford(separated_slots(table, rank)[0], table.shape)
                tables[position] = self._tidy(separated(table, rank))

        def slots_of(candidates: Sequence[Table]) -> list[list[Slot]]:
            return [[slot.with_core(rank, core) for slot in t.slots] for t, rank in zip(candidates, ranks)]

        own = slots_of(tables)
        slots = union(own)
        if not (self.fuse or as_they_are) and cells_of(slots) > _FUSED_CELLS:
            for position in sorted(range(len(tables)), key=lambda p: -tables[p].cells):
                table = tables[position]
                others = {slot.key for p, each in enumerate(own) if p != position for slot in each}
                private = cells_of(slot for slot in own[position] if slot.key not in others)
                if (
                    private <= 2
                    or cells_of(slots) <= _FUSED_CELLS
                    or (id(table) in self._reused and table.cells <= _FUSED_CELLS)
                ):
                    continue
                trial = [*tables[:position], self.compressed(table), *tables[position + 1 :]]
                if trial[position].cells < private:
                    tables, own = trial, slots_of(trial)
                    slots = union(own)
        numbers = {slot.key: place for place, slot in enumerate(slots)}
        return tables, slots, [tuple(numbers[slot.key] for slot in each) for each in own]

    def _combine(self, op: Operation, args: Sequence[Table], as_they_are: bool = False) -> Table:
        ranks = op.ranks or (0,) * len(args)
        shape = op.shape([arg.shape for arg in args])
        loops = [len(arg.shape) - rank for arg, rank in zip(args, ranks)]
        args, slots, places = self._common(args, ranks, len(shape) - max(loops), as_they_are)
        key = (op.key, *(arg.node for arg in args), *places)
        node = self._shared.get(key)
        if node is None:
            self._afford(slots, shape)
            node = apply(
                op,
                *[
                    laid_out(a, own, len(slots), max(loops) - loop)
                    for a, own, loop in zip(args, places, loops)
                ],
            )
            if node.value is None or all(
                each.size <= _SHARED_ELEMENTS for each in (node, *(arg.node for arg in args if arg.slots))
            ):
                self._shared[key] = node
        return Table(slots, node)

    def _new_group(
        self, shape: Shape, size: int, parents: tuple[Slot, ...] = (), index: Array = None
    ) -> None:
        self.groups.append(Group(self._next, shape, size, parents, index))
        self._firsts.append(self.groups[-1].first)

    @property
    def _next(self) -> int:
        return self.groups[-1].first + self.groups[-1].members

    def _next_slot(self, shape: Shape, core: int, size: int) -> Slot:
        ids = self._next + build.positions(shape).reshape(shape + (1,) * core) if shape else self._next
        return Slot(ids, size)

    def _draw(self, node: Node, op: Draw, parameters: list[Table]) -> Table:
        family, ranks = op.family, op.ranks or ()
        if not self.fuse and cells_of(union(each.slots for each in parameters)) > _FUSED_CELLS:
            parameters = [
                self.compressed(each) if not rank else each for each, rank in zip(parameters, ranks)
            ]
        parameters, slots, places = self._common(parameters, ranks, 0)
        nodes = [each.node for each in parameters]
        if len(nodes) > 1:
            nodes = [
                laid_out(p, own, len(slots), len(op.copies) - len(p.shape) + r)
                for p, own, r in zip(parameters, places, ranks)
            ]
        values, truncated = states_of(family, nodes, self.tail, self.limit)
        own = self._next_slot(op.copies, family.event_rank, len(values))
        self._afford([*slots, own], node.shape)
        spread = np.broadcast_to(
            values.reshape(len(values), *(1,) * len(op.copies), *values.shape[1:]), (len(values), *node.shape)
        )
        if self.fractions:
            spread = as_exact(spread)
        table = Table((own,), self._constant(spread, node.kind, (values.tobytes(), node.shape, node.kind)))
        self._new_group(op.copies, len(values))
        self._reused.add(id(table))
        self._compressed[table.node, own.key] = table
        prior = self._combine(
            self._operation(Observe(family, op.origin)),
            [self._table(TRUE), table, *parameters],
            as_they_are=True,
        )
        self.groups[-1] = self.groups[-1]._replace(slots=prior.slots, prior=prior.node, truncated=truncated)
        return table

    def _fold(self, reduction: structural.Reduce, table: Table) -> Table:
        pair = reduction.pair
        if pair is elementwise.ADD and table.node.kind == Kind.REAL and table.node.value is not None:
            pair = elementwise.ADD_OUTCOMES
        total = self._tidy(column(table, 0))
        for position in range(1, table.shape[-1]):
            before = total.cells
            if before > _FUSED_CELLS // 2 and len(total.slots) > len(table.slots):
                total = self.compressed(total, remember=False)
            total = self._combine(pair, [total, self._tidy(column(table, position))])
            merged = len(total.slots) <= 2 * len(table.slots) + 1
            if before > _HOPELESS_CELLS and not merged and table.shape[-1] - position > 5:
                raise TooLargeError(total.cells * 2.0 ** min(table.shape[-1] - position - 1, 900))
        return total

    def _join(self, op: structural.Join, parts: list[Table]) -> Table:
        slots = union(part.slots for part in parts)
        if not any(slot.shape for slot in slots) and (
            cells_of(slots) <= _SHARED_ELEMENTS
            if self.fuse
            else len(slots) == max(len(part.slots) for part in parts)
        ):
            return self._combine(op, parts)
        if not self.fuse:
            parts = [self.compressed(part) if len(part.slots) > 1 else part for part in parts]
        width = max(len(part.slots) for part in parts)
        sizes = tuple(
            max(part.states[axis] for part in parts if axis < len(part.slots)) for axis in range(width)
        )
        ids = np.full((width, op.ends[-1]), NO_VARIABLE)
        for part, start, end in zip(parts, op.ends, op.ends[1:]):
            for axis, slot in enumerate(part.slots):
                ids[axis, start:end] = (
                    np.broadcast_to(slot.ids, part.shape).ravel() if slot.shape else slot.ids
                )
        slots = tuple(Slot(each.reshape(op.after), size) for each, size in zip(ids, sizes))
        self._afford(slots, op.after)
        pieces: dict[Node, Node] = {}
        for part in parts:
            if part.node not in pieces:
                pieces[part.node] = padded(part, sizes)
        flat = structural.Join(tuple((end - start,) for start, end in zip(op.ends, op.ends[1:])), op.after)
        return self._tidy(Table(slots, apply(flat, *[pieces[part.node] for part in parts])))

    def compressed(self, table: Table, always: bool = False, remember: bool = True) -> Table:
        """The same values over one new variable, if that has far fewer states."""
        key = (table.node, *(slot.key for slot in table.slots))
        known = self._compressed.get(key)
        if known is not None and (len(known.slots) == 1 or not always):
            return known
        if table.node.value is None or not table.slots:
            return table
        rank = min(_trailing_ones(slot.shape) if slot.shape else len(table.shape) for slot in table.slots)
        lead, core = table.shape[: len(table.shape) - rank], table.shape[len(table.shape) - rank :]
        rows, codes = outcomes.distinct_rows(table.node.value.reshape(-1, math.prod(core)), table.node.kind)
        if lead:
            codes, meanings = outcomes.ranked(codes.reshape(table.cells, -1))
            rows = rows[meanings]
        result = table
        if always or 2 * len(rows) <= table.cells:
            result = Table(
                (self._next_slot(lead, rank, len(rows)),),
                constant(rows.reshape(len(rows), *table.shape), table.node.kind),
            )
            parents = tuple(slot.with_core(rank, 0) for slot in table.slots)
            self._new_group(lead, len(rows), parents, codes.astype(np.int32).reshape(*table.states, -1))
            self._compressed[result.node, result.slots[0].key] = result
        if remember or result is table:
            self._compressed[key] = result
        return result


def _trailing_ones(shape: Shape) -> int:
    return next((count for count, size in enumerate(reversed(shape)) if size > 1), len(shape))


class _Known:
    """What need not be lowered: it has been, or no discrete variable enters it."""

    def __init__(self, tables: dict[Node, Table]) -> None:
        self._tables = tables

    def __contains__(self, node: object) -> bool:
        return node in self._tables or not node.sources & DISCRETE  # type: ignore[attr-defined]
