"""The factors that a question needs, cut out of the lowering's tables, with their bucket tree."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.enumeration.elimination.bucket_tree import BucketTree
from ppl.inference.enumeration.elimination.clamping import clamped_by
from ppl.inference.enumeration.elimination.dealing import Dealing
from ppl.inference.enumeration.elimination.order import Scope
from ppl.inference.enumeration.elimination.schedule import (
    BUCKET_OVERHEAD,
    MAXIMISED,
    PLATED,
    SUMMED,
    best_schedule,
)
from ppl.inference.enumeration.lowering.factors import Sheet, flat_ids
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.enumeration.lowering.tables import NO_VARIABLE

_MIN_PLATE = 8


class Cut(NamedTuple):
    """Where a factor's table lies in a sheet laid out [states..., particles, rows]."""

    sheet: int
    at: tuple[Any, ...]


class Network:
    """Everything that the sheets and the `wanted` variables descend from. The rest sums to one.

    With `lumping`, the cards that no factor tells apart are dealt as one class.
    """

    def __init__(
        self,
        lowering: Lowering,
        sheets: Sequence[Sheet],
        wanted: Iterable[int] = (),
        maximised: Iterable[int] = (),
        runs: int = 1,
        lumping: bool = True,
    ) -> None:
        self.lowering, self.sheets = lowering, list(sheets)
        self.truncated = False
        self._sizes: dict[int, int] = {}
        self._cards: list[int] = []
        maximised = set(maximised)
        self._add_ancestors([*wanted, *maximised, *(v for sheet in sheets for v in sheet.variables)])
        self.plates = {} if maximised else self._plates()
        self.dealing = Dealing(lowering, self._cards, self.sheets, lumping and not maximised)
        self.sheets += self.dealing.sheets
        self._sizes.update(self.dealing.sizes)
        loose = [
            (n < len(sheets), sheet) for n, sheet in enumerate(self.sheets) if not self._is_plated(sheet)
        ]
        self.clamped = {v: 0 for v, size in self._sizes.items() if size == 1 and v not in self.plates}
        self.clamped |= clamped_by(
            [sheet for is_weight, sheet in loose if is_weight],
            [sheet for _, sheet in loose if sheet.index is not None],
            self._sizes,
            0 if lowering.fractions else -np.inf,
        )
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
            if group.deck is not None:
                self._cards += members
                continue
            self.truncated |= group.truncated
            ids, rows = flat_ids(group.slots, group.shape), group.members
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
            need(sheet.variables)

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

    def _is_plated(self, sheet: Sheet) -> bool:
        return sheet.rows > 1 and any(
            type(ids) is not int and int(ids[0]) in self.plates for ids in sheet.ids
        )

    def _cut(self, number: int, sheet: Sheet) -> None:
        if self._is_plated(sheet):
            self._add(number, [ids if type(ids) is int else int(ids[0]) for ids in sheet.ids], slice(None))
            return
        for row, variables in sheet.scopes():
            self._add(number, variables, slice(row, row + 1))

    def _add(self, number: int, variables: list[int], rows: slice) -> None:
        index, clamped, sizes = self.sheets[number].index, self.clamped, self._sizes
        output = None if index is None else variables.pop()
        examples = {}
        if number in self.dealing.lumped_sheets:
            lumps = [None if v in clamped else self.dealing.lumps.get(v) for v in variables]
            variables = [v if lump is None else lump.variable for v, lump in zip(variables, lumps)]
            examples = {lump.variable: lump.examples for lump in lumps if lump is not None}
        free = [v for v in variables if v not in clamped]
        scope = tuple(dict.fromkeys(free))
        if examples or len(scope) < len(free):
            axes = dict(zip(scope, np.ix_(*[examples.get(v, np.arange(sizes[v])) for v in scope])))
            at = [clamped[v] if v in clamped else axes[v] for v in variables]
        else:
            at = [clamped[v] if v in clamped else slice(sizes[v]) for v in variables]
        cut = Cut(number, (*at, slice(None), rows))
        if output is not None:
            states = index[..., None, :][cut.at]
            if output in self.clamped:
                self._indicators[len(self.scopes)] = states == self.clamped[output]
            else:
                self._indices[len(self.scopes)], scope = states, (*scope, output)
        self.scopes.append(scope)
        self.cuts.append(cut)

    def constant_tables(self) -> list[Array]:
        """Each factor's table, or None where it has none or it varies by particle."""
        fractions, laid_out = self.lowering.fractions, {}
        for sheet in self.sheets:
            node = sheet.node
            if node is not None and node.value is not None and node not in laid_out:
                values = sheet.table()[..., None, :]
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
