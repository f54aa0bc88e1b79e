"""A loop over discrete state as an absorbing Markov chain, whose states are found by running its body."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.graph.procedure import CUT_OFF, ENDED, ENDLESS
from ppl.inference.errors import IntractableError, TooLargeError
from ppl.inference.loops.absorption import Absorption
from ppl.inference.loops.fundamental import Edges
from ppl.inference.loops.law import FLOAT_BITS, Law, Numbering, out_of_range
from ppl.inference.loops.rounds import Rounds
from ppl.inference.loops.stepping import stepped_law
from ppl.inference.loops.walls import has_no_wall
from ppl.inference.working import MOST_STATES_SHOWN, Transitions

_FIRST_STATES, _GROWTH = 256, 4  # states explored before the first solve, and its factor from then on
_MOST_STATES, _MOST_EDGES = 2**20, 2**23  # either takes about a gigabyte
_CELLS_PER_STATE, _CELLS_PER_EDGE = 150, 15
_NARROW, _LOOK_BACK = 32, 8  # a frontier this small is extended along the direction of its last few steps
_SAME = 1e-12  # a mass that changes by less as the states grow has escaped for good
_MOST_OVERFLOWING = 1e-12  # an answer that leaves out more mass than this is flagged
_DWINDLING = 0.1  # a mass that falls faster than this as the states grow is no power of their number


def chain_law(rounds: Rounds, arguments: Array, most: int) -> Law:
    """An infinite chain is cut where a negligible mass leaves it, or else at about `most` states."""
    procedure, enumeration = rounds.procedure, rounds.enumeration
    chain, limit = _Chain(rounds, arguments), enumeration.first_limit(_FIRST_STATES) + 4 * len(arguments)
    negligible = math.exp(-enumeration.tail)
    before: tuple[Array, Array] | None = None
    while True:
        chain.explore(limit)
        overflowing = _overflowing(chain, enumeration.tail)
        if not chain.frontier and not overflowing.any():
            return chain.law()
        law, box = chain.law(with_rewards=False), chain.box()
        escaping, staying = law.chance_of(CUT_OFF), law.chance_of(ENDED)
        if np.all(escaping <= negligible * np.minimum(staying, 1)):
            enumeration.truncated = True
            return chain.law().without(CUT_OFF)
        if not chain.frontier or np.all(escaping <= 2 * overflowing):
            return chain.law()
        if before is not None:
            is_open = has_no_wall(procedure, before[1], box)
            if is_open and np.allclose([escaping, staying], before[0], _SAME, negligible) and staying.any():
                enumeration.truncated = True
                return chain.law(cut_as=ENDLESS)
            dwindles = not enumeration.fractions and np.all(escaping <= _DWINDLING * before[0][0])
            if (dwindles or not is_open) and chain.is_wide_and_graded():
                return stepped_law(rounds, arguments)
            if is_open and limit >= most:
                return chain.law()
        before, limit = (np.array([escaping, staying]), box), _GROWTH * max(limit, len(chain.reached) // 2)


def _overflowing(chain: "_Chain", tail: float) -> Array:
    """The mass that leaves the range of floats, from each start. If there is any, the chain is cut there.

    The first execution cuts it a little sooner, so that the second can show whether that matters.
    """
    if not chain.may_overflow:
        return np.zeros(1)
    chain.most_bits = FLOAT_BITS
    lost = chain.law(with_rewards=False, cut_as=ENDLESS).chance_of(CUT_OFF)
    if not lost.any():
        return lost
    if np.any(lost > _MOST_OVERFLOWING) or tail > 2 * FLOAT_BITS:
        raise out_of_range()
    chain.most_bits = min(FLOAT_BITS, tail)
    return chain.law(with_rewards=False, cut_as=ENDLESS).chance_of(CUT_OFF)


class _Found(NamedTuple):
    """Edges between numbered states. A negative target is the complement of a result's number."""

    sources: Array
    targets: Array
    masses: Array
    increments: Array
    bits: Array


class _Chain:
    """The states that have been reached, and the edges out of those that have been expanded."""

    def __init__(self, rounds: Rounds, arguments: Array) -> None:
        self._rounds, self._enumeration = rounds, rounds.enumeration
        self._states, self._results = Numbering(), Numbering()
        self._bare = {
            status: ~self._results.number(tuple(rounds.bare(status).tolist()))
            for status in (ENDLESS, CUT_OFF)
        }
        self.may_overflow = False
        self.most_bits: float = FLOAT_BITS  # an edge that needs as many is cut off
        self._starts = self._states.of(arguments)
        self._successors: dict[int, list[int]] = {}
        self._edges: list[_Found] = []
        self._count = 0  # of the edges
        self.reached: dict[int, int] = {state: state for state in self._starts.tolist()}  # to its parent
        self.frontier = list(self.reached)
        self._stride, self._wait = _LOOK_BACK, _LOOK_BACK

    def _rows(self, states: list[int]) -> Array:
        return np.array([self._states.rows[state] for state in states], self._enumeration.dtype)

    def box(self) -> Array:
        rows = self._rows(list(self.reached)).astype(float)
        return np.array([rows.min(axis=0), rows.max(axis=0)])

    def explore(self, limit: int) -> None:
        while self.frontier and len(self.reached) - len(self.frontier) < limit:
            if len(self.reached) > _MOST_STATES or self._count > _MOST_EDGES:
                size = f"{len(self.reached):,} states and {self._count:,} transitions"
                raise TooLargeError(0, f"a Markov chain of more than {size}")
            known, guesses = len(self.reached), self._guesses(limit)
            self._expand(self.frontier)
            with suppress(IntractableError):
                self._expand([state for state in guesses if state not in self._successors])
            self._spread()
            if guesses and 2 * (len(self.reached) - known) < len(guesses):
                self._stride, self._wait = _LOOK_BACK, _LOOK_BACK * _LOOK_BACK

    def _guesses(self, limit: int) -> list[int]:
        """A long thin chain would take a batch for each state, so states ahead of it are tried as well."""
        self._wait -= 1
        if self._wait > 0 or len(self.frontier) > _NARROW or self._count > _NARROW * len(self._successors):
            return []
        earlier = self.frontier
        for _ in range(_LOOK_BACK):
            earlier = [self.reached[state] for state in earlier]
        rows = self._rows(self.frontier)
        direction = (2 * (rows - self._rows(earlier)) + _LOOK_BACK) // (2 * _LOOK_BACK)
        self._stride = max(1, min(2 * self._stride, (limit - len(self.reached)) // len(rows)))
        ahead = rows + np.arange(1, self._stride + 1).astype(rows.dtype)[:, None, None] * direction
        return list(dict.fromkeys(self._states.of(ahead.reshape(-1, rows.shape[1])).tolist()))

    def _expand(self, states: list[int]) -> None:
        if not states:
            return
        moves = self._rounds.moves(self._rows(states))
        self._enumeration.spend(_CELLS_PER_STATE * (len(states) + 20) + _CELLS_PER_EDGE * len(moves.masses))
        sources, fits = np.array(states)[moves.origins], moves.bits < FLOAT_BITS
        continues, ends = moves.continues & fits, ~moves.continues & fits
        targets = np.full(len(sources), self._bare[CUT_OFF])
        targets[continues] = self._states.of(moves.following[fits[moves.continues]])
        targets[ends] = ~self._results.of(moves.results[fits[~moves.continues]])
        self._edges.append(_Found(sources, targets, moves.masses, moves.increments, moves.bits))
        self._count += len(sources)
        self.may_overflow |= not fits.all()
        self._successors.update((state, []) for state in states)
        for source, target in zip(sources[continues].tolist(), targets[continues].tolist()):
            self._successors[source].append(target)

    def is_wide_and_graded(self) -> bool:
        """Whether each state so far is met in one round only, and a round has many."""
        levels: dict[int, int] = {}
        for state, parent in self.reached.items():
            levels[state] = levels.get(parent, -1) + 1
        return len(self.frontier) > _NARROW and all(
            levels[target] == level + 1
            for state, level in levels.items()
            for target in self._successors.get(state, ())
        )

    def _spread(self) -> None:
        pending, self.frontier = self.frontier, []
        for state in pending:
            if state not in self._successors:
                self.frontier.append(state)
            for target in self._successors.get(state, ()):
                if target not in self.reached:
                    self.reached[target] = state
                    pending.append(target)

    def _edges_among(self, places: Array, size: int) -> tuple[Edges, Array]:
        """With the states numbered by their places; and their increments. A trapped state ends as endless."""
        found = _Found(*map(np.concatenate, zip(*self._edges)))
        found.targets[found.bits >= self.most_bits] = self._bare[CUT_OFF]
        kept = places[found.sources] >= 0
        sources, targets, masses, increments, _ = (each[kept] for each in found)
        sources, targets = places[sources], np.where(targets < 0, targets, places[np.maximum(targets, 0)])
        trapped = _trapped(sources, targets, size)
        free, count = ~np.isin(sources, trapped), len(trapped)
        edges = Edges(
            np.concatenate([sources[free], trapped]),
            np.concatenate([targets[free], np.full(count, self._bare[ENDLESS])]),
            np.concatenate([masses[free], np.ones(count, masses.dtype)]),
        )
        return edges, np.concatenate([increments[free], np.zeros((count, increments.shape[1]), masses.dtype)])

    def law(self, with_rewards: bool = True, cut_as: int = CUT_OFF) -> Law:
        """A state that has not been expanded is a result with the status `cut_as`."""
        inside = [state for state in self.reached if state in self._successors]
        places = np.full(len(self._states), self._bare[cut_as])
        places[inside] = np.arange(len(inside))
        edges, increments = self._edges_among(places, len(inside))
        _, targets, masses = edges
        used, codes = np.unique(~targets[targets < 0], return_inverse=True)
        targets[targets < 0], ends = len(inside) + codes, len(inside) + np.arange(len(used))
        absorption = Absorption(edges, ends[-1] + 1, places[self._starts], ends, self._enumeration.spend)
        results = np.array([self._results.rows[result] for result in used], masses.dtype)
        rewards = zip(self._rounds.rewards if with_rewards else (), increments.T)
        laws, shown = {place: absorption.reward(own) for place, own in rewards}, None
        if len(inside) <= MOST_STATES_SHOWN:
            shown = Transitions(
                self._rows(inside), places[self._starts], *edges, self._rounds.rewards, increments
            )
        return Law(results, absorption.table, laws, len(inside), shown)


def _trapped(sources: Array, targets: Array, size: int) -> Array:
    """The states from which no path leads to a result."""
    order = np.argsort(targets, kind="stable")
    firsts, before = np.searchsorted(targets[order], np.arange(size + 1)).tolist(), sources[order].tolist()
    leaving = dict.fromkeys(before[: firsts[0]])
    pending = list(leaving)
    for state in pending:
        for source in before[firsts[state] : firsts[state + 1]]:
            if source not in leaving:
                leaving[source] = None
                pending.append(source)
    return np.setdiff1d(np.arange(size), pending)
