"""The law of a recursive call: an unknown for each argument and result, with an equation from the paths."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from ppl.graph.analysis.affine import matches
from ppl.graph.operation import Array
from ppl.graph.procedure import CUT_OFF, ENDED, ENDLESS, Procedure
from ppl.inference.enumeration.arithmetic import ratio, sum_by
from ppl.inference.errors import IntractableError, TooLargeError
from ppl.inference.loops.additive import additive_outputs, with_increment
from ppl.inference.loops.law import Law, Numbering, Row, bits_needed, distinct, require_floats_suffice
from ppl.inference.loops.paths import Branches, Caller, Enumeration
from ppl.inference.loops.polynomials import IrrationalRootError, System
from ppl.inference.working import MOST_STATES_SHOWN, Equations

# How many different arguments, and results for each, are allowed at first and in the end.
_FIRST_LIMITS, _LAST_LIMITS, _GROWTH = (128, 64), (2**15, 2**10), 4
_SKIMMED = 4  # of a call's first results, and of its last, that are tried for leading to new ones
_CELLS_PER_CALL, _CELLS_PER_MONOMIAL = 100, 40
_ILL_CONDITIONED = 1e6  # beyond this magnification of round-off, only a law with one result is trusted


class _NotAdditiveError(Exception):
    pass


def recursion_law(
    root: Procedure, arguments: Array, enumeration: Enumeration, caller: Caller, rewards: bool
) -> Law:
    """Infinitely many arguments or results are cut where a negligible mass goes beyond."""
    members = [each for each in root.reachable() if root in each.reachable()]
    additive = additive_outputs(members) if rewards else {}
    calls, results = map(enumeration.first_limit, _FIRST_LIMITS)
    limits = (calls + 4 * len(arguments), results)
    while True:
        try:
            law = _Equations(members, additive, enumeration, caller, limits).law(root, arguments)
        except _NotAdditiveError:
            additive = {}
            continue
        if np.all(law.chance_of(CUT_OFF) <= math.exp(-enumeration.tail) * law.chance_of(ENDED)):
            enumeration.truncated |= bool(np.any(law.results[:, 0] == CUT_OFF))
            return law.without(CUT_OFF)
        if limits[0] >= _LAST_LIMITS[0]:
            size = f"{limits[0]:,} different arguments or {limits[1]:,} results"
            raise TooLargeError(0, f"a recursion with more than {size}")
        limits = (_GROWTH * limits[0], min(2 * limits[1], enumeration.first_limit(_LAST_LIMITS[1])))


class _Equations:
    """Finds the calls that are made and the results that each can give, until no path adds to them."""

    def __init__(
        self,
        members: Sequence[Procedure],
        additive: dict[Procedure, int],
        enumeration: Enumeration,
        caller: Caller,
        limits: tuple[int, int],
    ) -> None:
        self._additive, self._enumeration, self._caller, self._limits = additive, enumeration, caller, limits
        self._bodies = {each: with_increment(each, additive) for each in members}
        self._calls: dict[tuple[Procedure, Row], int] = {}
        self._keys: list[tuple[Procedure, Row]] = []
        self._results: list[dict[Row, int]] = []  # of each call, with their unknowns
        self._owners: list[int] = []  # the call of each unknown
        self._callers: dict[int, set[int]] = defaultdict(set)
        self._stale: dict[int, None] = {}
        self._skimming = False
        self._skimmed: dict[int, None] = {}  # the calls that were expanded with some results left out

    def _call(self, procedure: Procedure, arguments: Row) -> int:
        call = self._calls.setdefault((procedure, arguments), len(self._keys))
        if call == len(self._keys):
            self._keys.append((procedure, arguments))
            self._results.append({})
            if call < self._limits[0]:
                self._stale[call] = None
            else:
                self._unknown(call, (CUT_OFF, *[0] * procedure.starts[-1]))
        return call

    def _unknown(self, call: int, result: Row) -> int:
        known = self._results[call]
        if result not in known and len(known) >= self._limits[1] and result[0] == ENDED:
            if len(self._keys) > self._limits[0]:  # as with an accumulator: the work would be cubic
                raise IntractableError("a recursion has ever more arguments, each with ever more results")
            result = (CUT_OFF, *[0] * (len(result) - 1))
        if result not in known:
            known[result] = len(self._owners)
            self._owners.append(call)
            self._stale.update(dict.fromkeys(sorted(self._callers[call])))
        return known[result]

    def _offered(self, call: int, batch: list[int]) -> list[tuple[Row, int]]:
        """To try every pair of results each time that one is found would take cubic work."""
        known = list(self._results[call].items())
        if not self._skimming or len(known) <= 4 * _SKIMMED:
            return known
        self._skimmed.update(dict.fromkeys(batch))
        return known[:_SKIMMED] + known[-_SKIMMED:]

    def _branches(self, batch: list[int], procedure: Procedure, arguments: Array, origins: Array) -> Branches:
        if procedure not in self._bodies:
            return self._caller(procedure, arguments, origins)
        different, codes = distinct(arguments)
        calls = [self._call(procedure, tuple(row)) for row in different.tolist()]
        for code, origin in set(zip(codes.tolist(), origins.tolist())):
            self._callers[calls[code]].add(batch[origin])
        offered = [self._offered(call, batch) for call in calls]
        results, counts = [pair for own in offered for pair in own], np.array(list(map(len, offered)), int)
        self._enumeration.spend(_CELLS_PER_CALL * len(calls) + _CELLS_PER_MONOMIAL * len(results))
        rows, picks = matches(np.repeat(np.arange(len(calls)), counts), codes, len(calls))
        values = np.array([result for result, _ in results], arguments.dtype).reshape(
            -1, 1 + procedure.starts[-1]
        )
        unknowns = np.array([unknown for _, unknown in results], int)
        return Branches(rows, values[picks], np.ones(len(rows), arguments.dtype), unknowns[picks])

    def _expand(self, procedure: Procedure, batch: list[int]) -> tuple[Array, ...]:
        """The monomials of some calls: their unknowns, coefficients, rewards and factors."""
        arguments = np.array([self._keys[call][1] for call in batch], self._enumeration.dtype)
        paths = self._enumeration.paths(self._bodies[procedure], arguments, partial(self._branches, batch))
        results, increments = paths.results[:, :-1], np.zeros(len(paths.masses), arguments.dtype)
        if np.any(paths.results[:, -1] != 0):
            raise _NotAdditiveError
        require_floats_suffice(np.concatenate([bits_needed(arguments), bits_needed(results)]))
        if np.any(paths.masses < 0):
            raise IntractableError("an observation inside a recursion has a weight above 1")
        if procedure in self._additive:
            column = 1 + procedure.starts[self._additive[procedure]]
            increments, results[:, column] = results[:, column].copy(), 0
        different, codes = distinct(np.hstack([paths.origins[:, None].astype(results.dtype), results]))
        self._enumeration.spend(_CELLS_PER_MONOMIAL * len(different) + results.size)
        unknowns = [
            self._unknown(batch[int(origin)], tuple(result)) for origin, *result in different.tolist()
        ]
        return np.array(unknowns, int)[codes], paths.masses, increments, paths.unknowns

    def _by_procedure(self, calls: Iterable[int]) -> list[tuple[Procedure, list[int]]]:
        batches = defaultdict(list)
        for call in calls:
            batches[self._keys[call][0]].append(call)
        return list(batches.items())

    def _system(self) -> System:
        followed = range(min(len(self._keys), self._limits[0]))
        parts = [self._expand(*batch) for batch in self._by_procedure(followed)]
        cut = np.array([unknown for own in self._results[len(followed) :] for unknown in own.values()], int)
        ones = np.ones(len(cut), self._enumeration.dtype)
        *columns, factors = zip(*parts, (cut, ones, 0 * ones, np.full((len(cut), 1), -1)))
        degree = max(each.shape[1] for each in factors)
        padded = np.concatenate(
            [np.pad(each, [(0, 0), (0, degree - each.shape[1])], constant_values=-1) for each in factors]
        )
        padded = -np.sort(-padded, axis=1)[:, : max(1, (padded >= 0).sum(axis=1).max())]
        targets, masses, rewards = map(np.concatenate, columns)
        return System(len(self._owners), targets, masses, padded, rewards, self._enumeration.spend)

    def _discover(self) -> None:
        while self._stale or self._skimmed:
            self._skimming = bool(self._stale)
            batches, self._stale = self._by_procedure(self._stale or self._skimmed), {}
            self._skimmed = self._skimmed if self._skimming else {}
            for batch in batches:
                self._expand(*batch)
        self._skimming = False

    def law(self, root: Procedure, arguments: Array) -> Law:
        calls = [self._call(root, tuple(row)) for row in arguments.tolist()]
        self._discover()
        results = Numbering()
        results.number((ENDLESS, *[0] * root.starts[-1]))
        entries = [
            (row, results.number(result), unknown)
            for row, call in enumerate(calls)
            for result, unknown in self._results[call].items()
        ]
        cells = np.full((len(calls), len(results)), -1)
        for row, column, unknown in entries:
            cells[row, column] = unknown
        values, rewards = np.array(results.rows, arguments.dtype), {}
        if not self._owners:
            return Law(values, np.ones(cells.shape, arguments.dtype), {}, 0)
        system, x, endless = self._solution()
        table = np.append(x, 0)[cells]
        table[:, 0] += endless[calls]
        if root in self._additive:
            rewards[self._additive[root]] = system.reward(x, cells.ravel())
        law = Law(values, self._enumeration.numbers(table), rewards, system.size)
        if system.size > MOST_STATES_SHOWN:
            return law
        means = {cell: mean for own in rewards.values() for cell, mean in zip(cells.flat, own.mean)}
        return law._replace(equations=self._shown(system, x, means))

    def _shown(self, system: System, solution: Array, means: dict[int, float]) -> Equations:
        results = {unknown: result for own in self._results for result, unknown in own.items()}
        unknowns = [(*self._keys[call], results[unknown]) for unknown, call in enumerate(self._owners)]
        monomials = system.targets, system.coefficients, system.factors, system.rewards
        return Equations(unknowns, *monomials, self._additive, solution, means)

    def _solution(self) -> tuple[System, Array, Array]:
        """Under --fractions, floats serve where the answer would not be a fraction anyway."""
        system = self._system()
        if self._enumeration.fractions:
            with suppress(IrrationalRootError):
                if not any(result[0] == CUT_OFF for own in self._results for result in own):
                    return system, *self._settled(*system.least_fixed_point())
            system, self._enumeration.truncated = system.in_floats(), True
        return system, *self._settled(*system.least_fixed_point())

    def _settled(self, x: Array, magnification: float) -> tuple[Array, Array]:
        """The solution, and each call's chance of never ending. A chance within round-off of 0 is 0."""
        owners = np.array(self._owners)
        totals = sum_by(x, owners, len(self._keys))
        if x.dtype == object:
            return x, 1 - totals
        if magnification > _ILL_CONDITIONED and (np.bincount(owners).max() > 1 or np.any(1 - totals > 1e-6)):
            raise IntractableError("the equations of a recursion are too ill-conditioned")
        ends = 1 - totals < min(1e-6, 1e-14 * magnification)
        return np.where(ends[owners], ratio(x, totals[owners]), x), np.where(ends, 0.0, 1 - totals)
