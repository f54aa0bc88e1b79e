"""Derives scalar discrete variables and their tables from a graph of arrays.

Deterministic steps are fused into their consumer's table while that stays small. Past that, a
step's distinct values become a variable of their own, defined by an index map over its parents.
"""

import math
from collections.abc import Hashable, Sequence
from operator import attrgetter

import numpy as np

from ppl.distributions.numerics.arrays import append_axes
from ppl.graph import build
from ppl.graph.analysis.chances import with_both_chances
from ppl.graph.analysis.expansions import Insert, expansion, steps_ahead
from ppl.graph.node import DISCRETE, TRUE, Node, apply, as_exact, as_floats
from ppl.graph.operation import Array, Kind, Operation, Shape
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Deck, Draw, ExactWeight, Observe, Term, deck_of
from ppl.inference.budget import Budget, Cost
from ppl.inference.enumeration.lowering import noisy_or
from ppl.inference.enumeration.lowering.forecast import extrapolated, fresh_nodes
from ppl.inference.enumeration.lowering.masses import MassBounds
from ppl.inference.enumeration.lowering.supports import is_long, states_of
from ppl.inference.enumeration.lowering.tables import (
    NO_VARIABLE,
    Places,
    Slot,
    Table,
    all_laid_out,
    cells_of,
    column,
    laid_out,
    padded,
    plain_union,
    separated,
    separated_slots,
    union,
    without_idle_axes,
    without_repeats,
)
from ppl.inference.enumeration.lowering.variables import SHARED_ELEMENTS, VariableGroup, Variables
from ppl.inference.errors import TooLargeError

_FUSED_CELLS = 64  # past this, a step's arguments become variables of their own where that helps
_REUSED_CELLS = 16  # and past this, so does a step that has several consumers
_SEPARATED_CELLS = 256  # an operation that has a cheaper expansion is not tabulated beyond this
_PRODUCT_CELLS = 2**13  # nor is a product of probabilities beyond this
_HOPELESS_CELLS = 2**20  # a running total with this many distinct values will not start to merge
_MAX_SLOTS = 48  # each is an axis, and NumPy allows 64
_FEW_PARENT_STATES = 32  # a support may be cut by the worst of so few, as it then cannot grow step by step
_COSTLY_SORT, _CELLS_PER_SORTED = 2**20, 8  # past the cache, sorting costs far more than making the table did
_WORTH_PREDICTING = 2**22  # cells; less is done before a prediction could save anything


class Lowering(Variables):
    """With `fuse`, worlds are counted over draws alone, which suits a few tightly coupled ones."""

    def __init__(
        self,
        limit: int,
        tail: float,
        fractions: bool = False,
        fuse: bool = False,
        budget: Budget | None = None,
    ) -> None:
        super().__init__()
        self.budget = budget or Budget()
        self.limit, self.tail, self.fractions, self.fuse = limit, tail, fractions, fuse
        self._tables: dict[Node, Table] = {}
        # These three let the like steps of a chain be computed once.
        self._shared: dict[Hashable, Node] = {}
        self._results: dict[Hashable, tuple[Node, Sequence[int]]] = {}
        self._priors: dict[Hashable, tuple[Node, Node, bool]] = {}
        self._too_large: dict[Node, float] = {}  # so that no later question works its way up to it again
        self._reused: set[int] = set()
        self._masses = MassBounds(self)
        self._has_cut_tail = False
        self._work = 0

    def tables(self, nodes: Sequence[Node]) -> list[Table]:
        self._work = 0
        return self._lowered(nodes)

    def _lowered(self, nodes: Sequence[Node]) -> list[Table]:
        uses = fresh_nodes(nodes, self._tables)
        fresh, ahead = sorted(uses, key=attrgetter("serial")), None
        if (cells := max([self._too_large.get(node, 0) for node in fresh], default=0)) > self.limit:
            raise TooLargeError(cells)
        so_far = [Cost(self._work)]
        for node in fresh:
            if node in self._tables:
                continue
            try:
                table = self._lower(node)
            except TooLargeError as failure:
                self._too_large[node] = failure.cells
                raise
            if len(table.slots) > 4 and table.node.size > _HOPELESS_CELLS:
                ahead = ahead or steps_ahead(fresh)
                self._foresee(table, ahead[node])
            if uses[node] > 1 and len(table.slots) > 1 and not self.fuse:
                # All consumers must see the same variables, or they lose track of each other.
                table = self.compressed(table) if table.cells > _REUSED_CELLS else table
                self._reused.add(id(table))
            self._tables[node] = table
            so_far.append(Cost(self._work, so_far[-1].memory + table.node.size))
            if self._work > _WORTH_PREDICTING:
                self.budget.require(extrapolated(so_far, len(fresh)))
        return [self._table(node) for node in nodes]

    def _foresee(self, table: Table, steps: int) -> None:
        """Refuse early a running total that has not merged, and so will double at each step."""
        cells = table.node.size * 2.0 ** min(steps, 900)
        if steps > 2 and cells > self.limit:
            raise TooLargeError(cells)

    def _table(self, node: Node) -> Table:
        if node.sources & DISCRETE:
            return self._tables[node]
        if node.value is not None:
            return Table((), self._numbers(node.value, node.kind, node))
        if isinstance(node.op, Term):
            return self._combine(self._operation(node.op), [self._table(arg) for arg in node.args])
        return Table((), node)

    def _numbers(self, value: Array, kind: Kind, key: Hashable) -> Node:
        if key not in self._shared:
            self._shared[key] = self._constant(as_exact(value) if self.fractions else as_floats(value), kind)
        return self._shared[key]

    def _operation(self, op: Operation) -> Operation:
        return ExactWeight(op) if self.fractions and isinstance(op, Term) else op

    def as_trials(self, node: Node) -> Node | None:
        """A Bernoulli draw or observation as independent trials, if its probability is a wide product."""
        if self.fuse or not noisy_or.may_apply(node):
            return None
        chance, limit, work = node.args[-1], self.limit, self._work
        self.limit, self._work = min(limit, _PRODUCT_CELLS * chance.size), 0
        try:
            self._lowered([chance])
        except TooLargeError:
            return noisy_or.as_trials(node)
        finally:
            self.limit, self._work = limit, work
        return None

    def _lower(self, node: Node) -> Table:
        op = self._operation(node.op)
        if isinstance(op, Draw):
            return self._draw(node, op)
        args = [self._table(arg) for arg in node.args]
        if isinstance(op, structural.Join):
            return self._join(op, args)
        ranks = op.ranks
        if ranks and any(slot.varies_within(r) for arg, r in zip(args, ranks) if r for slot in arg.slots):
            if op.moves and len(args) == 1:
                slots = [
                    Slot(op.value(np.broadcast_to(s.ids, args[0].shape)), s.size) if s.shape else s
                    for s in args[0].slots
                ]
                return self._tidy(Table(tuple(slots), apply(op, args[0].node)))
            if isinstance(op, structural.Reduce) and not self.fuse:
                return self._fold(op, args[0])
            cells = cells_of(union(separated_slots(arg, rank)[0] for arg, rank in zip(args, ranks)))
            if cells > _SEPARATED_CELLS and not self.fuse:
                if isinstance(op, structural.Sort) and args[0].node.value is not None:
                    return self._sorted(args[0])
                if (expanded := expansion(node)) is not None:
                    return self._lowered([expanded])[0]
                args = [self.compressed(arg) for arg in args]
        return self._combine(op, args)

    def _tidy(self, table: Table) -> Table:
        """Cut away the padding that a single variable took on beside others."""
        return without_repeats(table, [s.size if s.shape else self.size_of(s.ids) for s in table.slots])

    def _afford(self, slots: Sequence[Slot], shape: Shape) -> None:
        cells = cells_of(slots) * math.prod(shape)
        self._work += cells
        if cells > self.limit or len(slots) > _MAX_SLOTS:
            raise TooLargeError(cells)
        if self._work > 16 * self.limit:
            raise TooLargeError(self._work)
        self.budget.spend(cells)

    def _distinct(self, table: Table, rank: int) -> tuple[Node, Array]:
        """Whole numbers are told apart in one pass, but others must be sorted."""
        values = table.node.value
        if values.size > _COSTLY_SORT and values.dtype == float and np.any(values != np.floor(values)):
            self.budget.spend(_CELLS_PER_SORTED * values.size)
        return super()._distinct(table, rank)

    def aligned(self, tables: Sequence[Table], ranks: Sequence[int]) -> tuple[tuple[Slot, ...], list[Node]]:
        """Common slots, and the tables' nodes laid out on them."""
        tables, slots, places = self._common(tables, ranks, 0)
        return slots, all_laid_out(tables, ranks, places, len(slots))

    def _by_variable(self, tables: Sequence[Table]) -> list[Table]:
        """Slots that name the same few variables in different ways would multiply their states."""
        slots = union(table.slots for table in tables)
        if cells_of(slots) > SHARED_ELEMENTS and any(slot.shape for slot in slots):
            variables = {variable for slot in slots for variable in np.unique(slot.ids).tolist()}
            if len(variables) <= _MAX_SLOTS and math.prod(map(self.size_of, variables)) < cells_of(slots):
                return [
                    self._tidy(separated(t, len(t.shape))) if any(s.shape for s in t.slots) else t
                    for t in tables
                ]
        return list(tables)

    def _common(
        self, tables: Sequence[Table], ranks: Sequence[int], core: int, as_they_are: bool = False
    ) -> tuple[Sequence[Table], tuple[Slot, ...], Places]:
        """The slots of a result with `core` axes of its own. Tables are compressed if that makes fewer."""
        as_they_are = as_they_are or self.fuse
        plain = plain_union(tables)
        if plain is not None and (as_they_are or cells_of(plain[0]) <= _FUSED_CELLS):
            return tables, *plain
        tables = self._by_variable(tables) if self.fuse else list(tables)
        for position, (table, rank) in enumerate(zip(tables, ranks)):
            if any(slot.varies_within(rank) for slot in table.slots):
                self._afford(separated_slots(table, rank)[0], table.shape)
                tables[position] = self._tidy(separated(table, rank))

        def slots_of(candidates: Sequence[Table]) -> list[list[Slot]]:
            return [[slot.with_core(rank, core) for slot in t.slots] for t, rank in zip(candidates, ranks)]

        own = slots_of(tables)
        slots = union(own)
        if not as_they_are and cells_of(slots) > _FUSED_CELLS:
            for position in sorted(range(len(tables)), key=lambda p: -tables[p].cells):
                table = tables[position]
                others = {slot.key for p, each in enumerate(own) if p != position for slot in each}
                private = cells_of(slot for slot in own[position] if slot.key not in others)
                if (
                    private <= 2
                    or cells_of(slots) <= _FUSED_CELLS
                    or (id(table) in self._reused and table.cells <= _REUSED_CELLS)
                ):
                    continue
                trial = [*tables[:position], self.compressed(table), *tables[position + 1 :]]
                if trial[position].cells < private:
                    tables, own = trial, slots_of(trial)
                    slots = union(own)
        numbers = {slot.key: place for place, slot in enumerate(slots)}
        return tables, slots, [tuple(numbers[slot.key] for slot in each) for each in own]

    def _combine(self, op: Operation, args: Sequence[Table]) -> Table:
        ranks, core = op.ranks or (0,) * len(args), 0
        if op.ranks and any(slot.shape for arg in args for slot in arg.slots):
            core = len(op.core_shape(*(a.shape[len(a.shape) - rank :] for a, rank in zip(args, ranks))))
        args, slots, places = self._common(args, ranks, core)
        key = (op.key, self._has_cut_tail, *[arg.node for arg in args], *places)
        found = self._results.get(key)
        if found is None:
            self._afford(slots, op.shape([arg.shape for arg in args]))
            node = apply(op, *all_laid_out(args, ranks, places, len(slots)))
            # What is constant over the listed states may yet vary in a tail that was cut off.
            found = (node, range(len(slots))) if self._has_cut_tail else without_idle_axes(node, len(slots))
            if node.value is None or all(
                each.size <= SHARED_ELEMENTS for each in (node, *(arg.node for arg in args if arg.slots))
            ):
                self._results[key] = found
        node, kept = found
        return Table(slots if len(kept) == len(slots) else tuple([slots[axis] for axis in kept]), node)

    def _draw(self, node: Node, op: Draw) -> Table:
        if (deck := deck_of(node)) is not None:
            return self._card(node, deck)
        if noisy_or.may_apply(node):
            if (trials := self.as_trials(node)) is not None:
                return self.compressed(self._lowered([trials])[0], always=True)
            self._lowered(node.args)
        if not self.fractions and (stable := with_both_chances(node)) is not None:
            op, given = Draw(stable[0], op.copies, op.origin), self._lowered(stable[1])
        else:
            given = [self._table(arg) for arg in node.args]
        ranks = op.ranks or ()
        if not self.fuse and cells_of(union([each.slots for each in given])) > _FUSED_CELLS:
            given = [each if rank else self.compressed(each) for each, rank in zip(given, ranks)]
        parameters, slots, places = self._common(given, ranks, 0, as_they_are=len(given) == 1)
        key = (op.family, node.shape, *[each.node for each in parameters], *places)
        values, prior, truncated = self._priors.get(key) or self._prior(node, op, parameters, slots, places)
        if not (truncated and self._weighs(slots) and is_long(values.shape[0], self.tail)):
            self._priors[key] = values, prior, truncated
        self._has_cut_tail |= truncated
        own = self._next_slot(op.copies, op.family.event_rank, values.shape[0])
        over = (own.with_core(op.family.event_rank, 0), *slots)
        self._add(VariableGroup(self._next, op.copies, own.size, over, None, prior, truncated))
        return self._of_variable(own, values)

    def _weighs(self, parents: Sequence[Slot]) -> bool:
        """Whether a long support is cut by how likely these states are, so that no like draw can share it."""
        return cells_of(parents) > _FEW_PARENT_STATES and not self.fractions

    def _prior(
        self, node: Node, op: Draw, parameters: Sequence[Table], slots: tuple[Slot, ...], places: Places
    ) -> tuple[Node, Node, bool]:
        """A draw's values, their weights over its own states and then the slots, and whether it is cut."""
        if cells_of(slots) > self.limit:  # even to find the draw's values would take long
            raise TooLargeError(cells_of(slots))
        nodes = all_laid_out(parameters, op.ranks, places, len(slots), len(op.copies))

        def log_masses() -> Array:
            return append_axes(self._masses.over(slots), len(op.copies))

        weighed = self._weighs(slots)
        states, truncated = states_of(
            op.family, nodes, self.tail, self.limit, log_masses if weighed else None
        )
        own = Slot(self._next, len(states))
        self._afford([own, *slots], node.shape)
        values = self._values(node, states)
        if op.family.categorical:
            chances = build.broadcast(nodes[0], (*(slot.size for slot in slots), *node.shape, own.size))
            chances = build.move_axis(chances, -1, 0)
            return values, chances if self.fractions else build.log(chances), truncated
        observe = self._operation(Observe(op.family, op.origin))
        at = laid_out(Table((own,), values), [0], 1 + len(slots), 0)
        return values, apply(observe, self._table(TRUE).node, at, *nodes), truncated

    def _values(self, node: Node, states: Array) -> Node:
        padding = (1,) * (node.ndim + 1 - states.ndim)
        spread = np.broadcast_to(
            states.reshape(len(states), *padding, *states.shape[1:]), (len(states), *node.shape)
        )
        return self._numbers(spread, node.kind, (states.tobytes(), node.shape, node.kind))

    def _of_variable(self, own: Slot, values: Node) -> Table:
        table = self._compressed[values, own.key] = Table((own,), values)
        self._reused.add(id(table))
        return table

    def _card(self, node: Node, deck: Deck) -> Table:
        own = self._next_slot(node.shape, 0, len(deck.counts))
        self._afford([own], node.shape)
        self._add(VariableGroup(self._next, node.shape, own.size, deck=deck))
        return self._of_variable(own, self._values(node, np.arange(float(own.size))))

    def _column(self, table: Table, position: int) -> Table:
        slots, node = self._tidy(column(table, position))
        return Table(slots, node if node.value is None else self._constant(node.value, node.kind))

    def _fold(self, reduction: structural.Reduce, table: Table) -> Table:
        pair, count = reduction.pair, table.shape[-1]
        if pair is elementwise.ADD and table.node.kind == Kind.REAL and table.node.value is not None:
            pair = elementwise.ADD_OUTCOMES
        total = self._column(table, 0)
        for position in range(1, count):
            if total.cells > _FUSED_CELLS // 2 and len(total.slots) > len(table.slots):
                total = self.compressed(total, remember=False)
            if total.node.size > _HOPELESS_CELLS and len(total.slots) > 2 * len(table.slots):
                self._foresee(total, count - position)
            total = self._combine(pair, [self._column(table, position), total])
        return total

    def _sorted(self, table: Table) -> Table:
        """One element at a time, so that all orders of the same values are one state."""
        first = self._column(table, 0)
        slots = tuple(slot.with_core(0, 1) for slot in first.slots)
        ordered, insert = Table(slots, build.unsqueeze(first.node)), Insert()
        for position in range(1, table.shape[-1]):
            ordered = self._combine(insert, [ordered, self._column(table, position)])
        return ordered

    def _join(self, op: structural.Join, parts: list[Table]) -> Table:
        slots = union(part.slots for part in parts)
        if not any(slot.shape for slot in slots) and (
            cells_of(slots) <= SHARED_ELEMENTS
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
