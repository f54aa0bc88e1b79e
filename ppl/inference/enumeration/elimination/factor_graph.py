"""The factors that a question needs, cut out of the lowering's tables, with their bucket tree."""

import heapq
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.enumeration.elimination.bucket_tree import BucketTree
from ppl.inference.enumeration.elimination.clamping import clamped_variables
from ppl.inference.enumeration.elimination.dealing import Dealing
from ppl.inference.enumeration.elimination.order import Scope
from ppl.inference.enumeration.elimination.schedule import (
    BUCKET_OVERHEAD,
    MAXIMISED,
    PLATED,
    SUMMED,
    best_schedule,
)
from ppl.inference.enumeration.elimination.semirings import absorbable
from ppl.inference.enumeration.lowering.factors import FactorBatch, flat_ids
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.enumeration.lowering.tables import NO_VARIABLE, Ids

_MIN_PLATE = 8  # fewer like variables are eliminated one by one


class Cut(NamedTuple):
    """Where a factor's table lies in a batch laid out [states..., particles, rows]."""

    batch: int
    at: tuple[Any, ...]


class FactorGraph:
    """Everything that the batches and the `wanted` variables descend from. The rest sums to one.

    With `lumping`, the cards that no factor tells apart are dealt as one class.
    If `relaxed`, the `maximised` variables need not be eliminated last.
    """

    def __init__(
        self,
        lowering: Lowering,
        batches: Sequence[FactorBatch],
        wanted: Iterable[int] = (),
        maximised: Iterable[int] = (),
        runs: int = 1,
        lumping: bool = True,
        relaxed: bool = False,
    ) -> None:
        self.lowering, self.batches = lowering, list(batches)
        self.truncated = False
        self.sizes: dict[int, int] = {}
        self._cards: list[int] = []
        self._arrays: list[int] = []  # the groups that are needed whole, and may be plates
        maximised = set(maximised)
        self._add_ancestors([*wanted, *maximised, *(v for batch in batches for v in batch.variables)])
        self.plates = {} if maximised else self._plates()
        self.dealing = Dealing(lowering, self._cards, self.batches, lumping and not maximised)
        self.batches += self.dealing.batches
        self.sizes.update(self.dealing.sizes)
        self.clamped = self._clamped(len(batches))
        self.scopes: list[Scope] = []
        self.cuts: list[Cut] = []
        self._indices: dict[int, Array] = {}
        self._indicators: dict[int, Array] = {}
        for number, batch in enumerate(self.batches):
            self._cut(number, batch)
        variables = dict.fromkeys(variable for scope in self.scopes for variable in scope)
        tiers = self._tiers(variables, set() if relaxed else maximised)
        defined = [number in self._indices for number in range(len(self.scopes))]
        sizes = {variable: self.sizes[variable] for variable in variables}
        self.schedule = best_schedule(self.scopes, defined, sizes, tiers, self.plates, runs)
        self.tree = BucketTree(self.schedule, self.scopes, self._indices, sizes, self.plates)
        self.cost = self.schedule.cost + BUCKET_OVERHEAD * len(self.scopes)

    def _clamped(self, given: int) -> dict[int, int]:
        """The state of each variable that has only one left. The first `given` batches are the evidence."""
        weights = [batch for batch in self.batches[:given] if not self._is_plated(batch)]
        definitions = [each for each in self.batches if each.codes is not None and not self._is_plated(each)]
        single = {v: 0 for v, size in self.sizes.items() if size == 1 and v not in self.plates}
        zero = 0 if self.lowering.fractions else -np.inf
        return single | clamped_variables(weights, definitions, self.sizes, zero)

    def _tiers(self, variables: Iterable[int], maximised: set[int]) -> dict[int, int]:
        """A function of maximised variables alone is maximised with them."""
        tiers = {
            v: PLATED if v in self.plates else MAXIMISED if v in maximised else SUMMED for v in variables
        }
        for number in sorted(self._indices, key=lambda number: self.scopes[number][-1]) if maximised else ():
            *parents, output = self.scopes[number]
            if all(tiers[parent] == MAXIMISED for parent in parents):
                tiers[output] = MAXIMISED
        return tiers

    def _add_ancestors(self, variables: list[int]) -> None:
        needed: dict[int, set[int]] = {}
        pending: list[int] = []

        def need(each: Iterable[int]) -> None:
            for variable in each:
                if variable not in self.sizes:
                    number = self.lowering.group_of(variable)
                    self.sizes[variable] = self.lowering.groups[number].size
                    if number not in needed:
                        heapq.heappush(pending, -number)
                    needed.setdefault(number, set()).add(variable)

        self.sizes[NO_VARIABLE] = 1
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
                own = group.first + np.arange(rows) if rows > 1 else group.first
                batch = FactorBatch([*ids, own], rows, None, group.codes, used)
            else:
                batch = FactorBatch(ids, rows, group.prior, None, used)
            self.batches.append(batch)
            if used is None and rows >= _MIN_PLATE:
                self._arrays.append(number)
            need(batch.variables)

    def _plates(self) -> dict[int, int]:
        """The arrays of variables that are only ever used whole and in step, each under its first number."""
        plates = {self.lowering.groups[n].first: self.lowering.groups[n].members for n in self._arrays}
        if not plates:
            return plates
        firsts = np.array([group.first for group in self.lowering.groups])

        def owners(ids: Ids) -> set[int]:
            if type(ids) is int:
                return {self.lowering.groups[self.lowering.group_of(ids)].first}
            return set(firsts[np.unique(np.searchsorted(firsts, ids, "right") - 1)].tolist())

        together = []
        for batch in self.batches:
            several = [ids for ids in batch.ids if type(ids) is not int]
            for ids in batch.ids:
                whole = (
                    type(ids) is not int
                    and batch.used is None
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

    def _is_plated(self, batch: FactorBatch) -> bool:
        return batch.rows > 1 and any(
            type(ids) is not int and int(ids[0]) in self.plates for ids in batch.ids
        )

    def _cut(self, number: int, batch: FactorBatch) -> None:
        if self._is_plated(batch):
            self._add(number, [ids if type(ids) is int else int(ids[0]) for ids in batch.ids], slice(None))
            return
        for row, variables in batch.scopes():
            self._add(number, variables, slice(row, row + 1))

    def _add(self, number: int, variables: list[int], rows: slice) -> None:
        index, clamped, sizes = self.batches[number].codes, self.clamped, self.sizes
        output = None if index is None else variables.pop()
        examples = {}
        if number in self.dealing.lumped_batches:
            lumps = [None if v in clamped else self.dealing.lumps.get(v) for v in variables]
            variables = [v if lump is None else lump.variable for v, lump in zip(variables, lumps)]
            examples = {lump.variable: lump.examples for lump in lumps if lump is not None}
        free = [v for v in variables if v not in clamped]
        scope = tuple(dict.fromkeys(free))
        if examples or len(scope) < len(free):
            axes = dict(zip(scope, np.ix_(*[examples.get(v, np.arange(sizes[v])) for v in scope])))
            at: list[int | slice | Array] = [clamped[v] if v in clamped else axes[v] for v in variables]
        else:
            at = [clamped[v] if v in clamped else slice(sizes[v]) for v in variables]
        cut = Cut(number, (*at, slice(None), rows))
        if output is not None and index is not None:
            states = index[..., None, :][cut.at]
            if output in self.clamped:
                self._indicators[len(self.scopes)] = states == self.clamped[output]
            else:
                self._indices[len(self.scopes)], scope = states, (*scope, output)
        self.scopes.append(scope)
        self.cuts.append(cut)

    def constant_tables(self) -> list[Array | None]:
        """Each factor's table, or None where it has none or it varies by particle."""
        fractions, laid_out = self.lowering.fractions, {}
        for batch in self.batches:
            node = batch.node
            if node is not None and node not in laid_out and (table := batch.table()) is not None:
                values = table[..., None, :]
                laid_out[node] = values if fractions else absorbable(values)
        tables = [
            laid_out[n][cut.at] if (n := self.batches[cut.batch].node) in laid_out else None
            for cut in self.cuts
        ]
        for number, holds in self._indicators.items():
            tables[number] = holds.astype(int).astype(object) if fractions else np.where(holds, 0.0, -np.inf)
        return tables
