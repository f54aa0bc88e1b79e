"""The factors that a question needs, cut out of the lowering's tables, with their bucket tree."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.graph import build, structural
from ppl.graph.node import Node, apply
from ppl.graph.operation import Array, Shape, broadcast_shapes
from ppl.inference.enumeration.bucket_tree import BucketTree
from ppl.inference.enumeration.lowering import Lowering
from ppl.inference.enumeration.order import Scope
from ppl.inference.enumeration.schedule import BUCKET_OVERHEAD, MAXIMISED, PLATED, SUMMED, best_schedule
from ppl.inference.enumeration.tables import NO_VARIABLE, Slot, Table

_MIN_PLATE = 8


class Sheet(NamedTuple):
    """Like factors side by side.

    `ids` has a variable, or one a row, for each state axis of `node` or `index`.
    """

    ids: list[Any]
    rows: int
    node: Node | None = None
    index: Array = None
    used: Array = None  # the rows that matter, if not all do


class Cut(NamedTuple):
    """Where a factor's table lies in a sheet laid out [states..., particles, rows]."""

    sheet: int
    at: tuple[Any, ...]


def id_shape(table: Table) -> Shape:
    """The shape over which a table's variables differ, with an axis for each of the value's."""
    shape = broadcast_shapes([slot.shape for slot in table.slots])
    return (1,) * (len(table.shape) - len(shape)) + shape


def _flat_ids(slots: Iterable[Slot], shape: Shape) -> list[Any]:
    return [np.broadcast_to(slot.ids, shape).ravel() if slot.shape else slot.ids for slot in slots]


def weight_sheet(table: Table, fractions: bool) -> Sheet:
    """A term's table, with the elements that share their variables multiplied together."""
    shape, count = id_shape(table), len(table.slots)
    varying = [count + axis for axis, size in enumerate(shape) if size > 1]
    shared = [count + axis for axis, size in enumerate(shape) if size == 1]
    node = build.transpose(table.node, [*range(count), *varying, *shared])
    node = build.reduce(structural.PRODUCT if fractions else structural.SUM, node, len(shared))
    ids, rows = _flat_ids(table.slots, shape), math.prod(shape)
    node = build.reshape(node, (*table.states, rows))
    several = [each for each in ids if type(each) is not int]
    if several and not fractions and not any(np.all(np.diff(each) > 0) for each in several):
        scopes, places = np.unique(np.stack(several), axis=1, return_inverse=True)
        rows, columns = scopes.shape[1], iter(scopes)
        node = apply(structural.Scatter(places, rows), node)
        ids = [each if type(each) is int else next(columns) for each in ids]
    return Sheet(ids, rows, node)


def probe_sheet(table: Table) -> Sheet:
    """Factors of no weight, which make the tree hold the joint of a table's variables."""
    shape = id_shape(table)
    return Sheet(_flat_ids(table.slots, shape), math.prod(shape))


class Network:
    """Everything that the sheets and the `wanted` variables descend from. The rest sums to one."""

    def __init__(
        self,
        lowering: Lowering,
        sheets: Sequence[Sheet],
        wanted: Iterable[int] = (),
        maximised: Iterable[int] = (),
        runs: int = 1,
    ) -> None:
        self.lowering, self.sheets = lowering, list(sheets)
        self.truncated = False
        self._sizes: dict[int, int] = {}
        maximised = set(maximised)
        self._add_ancestors([*wanted, *maximised, *(v for sheet in sheets for v in _variables(sheet))])
        self.plates = {} if maximised else self._plates()
        self.clamped = self._clamped(len(sheets))
        self.scopes: list[Scope] = []
        self.cuts: list[Cut] = []
        self._indices: dict[int, Array] = {}
        self._indicators: dict[int, Array] = {}
        for number, sheet in enumerate(self.sheets):
            self._cut(number, sheet)
        variables = dict.fromkeys(variable for scope in self.scopes for variable in scope)
        tiers = {
            v: PLATED if v in self.plates else MAXIMISED if v in maximised else SUMMED for v in variables
        }
        for number in sorted(self._indices, key=lambda number: self.scopes[number][-1]) if maximised else ():
            *parents, output = self.scopes[number]
            if all(tiers[parent] == MAXIMISED for parent in parents):
                tiers[output] = MAXIMISED
        defined = [number in self._indices for number in range(len(self.scopes))]
        sizes = {variable: self._sizes[variable] for variable in variables}
        self.schedule = best_schedule(self.scopes, defined, sizes, tiers, self.plates, runs)
        self.tree = BucketTree(self.schedule, self.scopes, self._indices, sizes, self.plates)
        self.cost = self.schedule.cost + BUCKET_OVERHEAD * len(self.scopes)

    @property
    def variables(self) -> Iterable[int]:
        return self._sizes.keys()

    def _add_ancestors(self, variables: list[int]) -> None:
        needed: dict[int, set[int]] = {}
        pending: list[int] = []

        def need(each: Iterable[int]) -> None:
            for variable in each:
                if variable not in self._sizes:
                    number = self.lowering.group_of(variable)
                    self._sizes[variable] = self.lowering.groups[number].size
                    if number not in needed:
                        heapq.heappush(pending, -number)
                    needed.setdefault(number, set()).add(variable)

        self._sizes[NO_VARIABLE] = 1
        self._arrays: list[int] = []
        need(variables)
        while pending:
            number = -heapq.heappop(pending)
            group, members = self.lowering.groups[number], needed[number]
            self.truncated |= group.truncated
            ids, rows = _flat_ids(group.slots, group.shape), group.members
            used = None if len(members) == rows else np.array(sorted(members)) - group.first
            if group.prior is None:
                sheet = Sheet(
                    [*ids, group.first + np.arange(rows) if rows > 1 else group.first],
                    rows,
                    None,
                    group.index,
                    used,
                )
            else:
                sheet = Sheet(ids, rows, group.prior, None, used)
            self.sheets.append(sheet)
            if used is None and rows >= _MIN_PLATE:
                self._arrays.append(number)
            need(_variables(sheet))

    def _plates(self) -> dict[int, int]:
        """The arrays of variables that are only ever used whole and in step, each under its first number."""
        plates = {self.lowering.groups[n].first: self.lowering.groups[n].members for n in self._arrays}
        if not plates:
            return plates
        firsts = np.array([group.first for group in self.lowering.groups])

        def owners(ids: Any) -> set[int]:
            if type(ids) is int:
                return {self.lowering.groups[self.lowering.group_of(ids)].first}
            return set(firsts[np.unique(np.searchsorted(firsts, ids, "right") - 1)].tolist())

        together = []
        for sheet in self.sheets:
            several = [ids for ids in sheet.ids if type(ids) is not int]
            for ids in sheet.ids:
                whole = (
                    type(ids) is not int
                    and sheet.used is None
                    and plates.get(int(ids[0])) == len(ids)
                    and np.all(np.diff(ids) == 1)
                )
                if not whole:
                    for first in owners(ids):
                        plates.pop(first, None)
            if several:
                together.append(set().union(*map(owners, several)))
        while spoiled := [
            each for each in together if not each <= plates.keys() and not each.isdisjoint(plates)
        ]:
            for first in set().union(*spoiled):
                plates.pop(first, None)
        return plates

    def _clamped(self, count: int) -> dict[int, int]:
        """The variables that have one state, or that the evidence leaves only one."""
        clamped = {v: 0 for v, size in self._sizes.items() if size == 1 and v not in self.plates}
        for sheet in self.sheets[:count]:
            if (
                len(sheet.ids) == 1
                and sheet.node is not None
                and sheet.node.value is not None
                and not self._is_plated(sheet)
            ):
                possible = sheet.node.value != (0 if self.lowering.fractions else -np.inf)
                for row in np.flatnonzero(possible.sum(axis=0) == 1).tolist():
                    variable = sheet.ids[0] if type(sheet.ids[0]) is int else int(sheet.ids[0][row])
                    clamped[variable] = min(int(possible[:, row].argmax()), self._sizes[variable] - 1)
        return clamped

    def _is_plated(self, sheet: Sheet) -> bool:
        return any(type(ids) is not int and int(ids[0]) in self.plates for ids in sheet.ids)

    def _cut(self, number: int, sheet: Sheet) -> None:
        if self._is_plated(sheet):
            self._add(number, [ids if type(ids) is int else int(ids[0]) for ids in sheet.ids], slice(None))
            return
        columns = [[ids] * sheet.rows if type(ids) is int else ids.tolist() for ids in sheet.ids]
        for row in range(sheet.rows) if sheet.used is None else sheet.used.tolist():
            self._add(number, [column[row] for column in columns], slice(row, row + 1))

    def _add(self, number: int, variables: list[int], rows: slice) -> None:
        index = self.sheets[number].index
        output = None if index is None else variables.pop()
        scope = tuple(dict.fromkeys([v for v in variables if v not in self.clamped]))
        axes: dict[int, Any] = {variable: slice(self._sizes[variable]) for variable in scope}
        if len(scope) < sum(v not in self.clamped for v in variables):
            axes = dict(zip(scope, np.ix_(*[np.arange(self._sizes[v]) for v in scope])))
        at = (*[self.clamped[v] if v in self.clamped else axes[v] for v in variables], slice(None), rows)
        if output is not None:
            states = index[..., None, :][at]
            if output in self.clamped:
                self._indicators[len(self.scopes)] = states == self.clamped[output]
            else:
                self._indices[len(self.scopes)], scope = states, (*scope, output)
        self.scopes.append(scope)
        self.cuts.append(Cut(number, at))

    def constant_tables(self) -> list[Array]:
        """Each factor's table, or None where it has none or it varies by particle."""
        fractions, laid_out = self.lowering.fractions, {}
        for sheet in self.sheets:
            node = sheet.node
            if node is not None and node.value is not None and node not in laid_out:
                values = node.value.reshape(*node.shape[: len(sheet.ids)], 1, sheet.rows)
                laid_out[node] = values if fractions else without_nan(values)
        tables = [
            laid_out[n][cut.at] if (n := self.sheets[cut.sheet].node) in laid_out else None
            for cut in self.cuts
        ]
        for number, holds in self._indicators.items():
            tables[number] = holds.astype(int).astype(object) if fractions else np.where(holds, 0.0, -np.inf)
        return tables


def without_nan(log_weights: Array) -> Array:
    """Invalid parameters occur only in worlds that checks have shown to be impossible."""
    return np.fmax(log_weights, -np.inf)


def _variables(sheet: Sheet) -> list[int]:
    found: list[int] = []
    for ids in sheet.ids:
        found += [ids] if type(ids) is int else (ids if sheet.used is None else ids[sheet.used]).tolist()
    return found
