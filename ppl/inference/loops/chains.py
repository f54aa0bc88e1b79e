"""A loop over discrete state as an absorbing Markov chain, whose states are found by running its body."""

import math
from contextlib import suppress

import numpy as np

from ppl.graph.node import EXACT_INTEGERS, Node, apply
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import elementwise, structural
from ppl.graph.procedure import CUT_OFF, ENDED, ENDLESS, Placeholder, Procedure, Type
from ppl.graph.stochastic import Draw
from ppl.graph.traverse import Substitution, ancestors
from ppl.inference.errors import IntractableError, TooLargeError
from ppl.inference.loops.absorption import Absorption
from ppl.inference.loops.fundamental import Edges
from ppl.inference.loops.law import Law, Numbering
from ppl.inference.loops.paths import Caller, Enumeration
from ppl.inference.working import MOST_STATES_SHOWN, Transitions

_FIRST_STATES, _GROWTH = (
    256,
    4,
)  # states that are explored before the first solve, and its factor from then on
_MOST_STATES, _MOST_EDGES = 2**20, 2**23  # either takes about a gigabyte
_CELLS_PER_STATE, _CELLS_PER_EDGE = 150, 15
_NARROW, _LOOK_BACK = 32, 8  # a frontier this small is extended along the direction of its last few steps
_SAME = 1e-12
_SMALLEST = 1e-300  # a state below this is about to be rounded to zero
_STRAIGHT = (
    elementwise.NEGATE,
    elementwise.ADD,
    elementwise.SUBTRACT,
    elementwise.MULTIPLY,
    elementwise.SELECT,
)


def chain_law(
    procedure: Procedure, arguments: Array, enumeration: Enumeration, caller: Caller, rewards: bool, most: int
) -> Law:
    """An infinite chain is cut where a negligible mass leaves it, or else at about `most` states."""
    chain, limit = (
        _Chain(procedure, arguments, enumeration, caller, rewards),
        _FIRST_STATES + 4 * len(arguments),
    )
    before: tuple[Array, Array] | None = None
    while True:
        chain.explore(limit)
        if not chain.frontier:
            return chain.law()
        law, box = chain.law(with_rewards=False), chain.box()
        escaping, staying = law.chance_of(CUT_OFF), law.chance_of(ENDED)
        if np.all(escaping <= math.exp(-enumeration.tail) * np.minimum(staying, 1)):
            enumeration.truncated = True
            return chain.law().without(CUT_OFF)
        if before is not None and _has_no_wall(procedure, before[1], box):
            if (
                np.allclose([escaping, staying], before[0], _SAME, math.exp(-enumeration.tail))
                and staying.any()
            ):
                enumeration.truncated = True
                return chain.law(cut_as=ENDLESS)
            if limit >= most:
                return chain.law()
        before, limit = (np.array([escaping, staying]), box), _GROWTH * max(limit, len(chain.reached) // 2)


def _has_no_wall(procedure: Procedure, inner: Array, outer: Array) -> bool:
    """Whether no comparison, bound or curve in the body takes effect beyond the inner box of states."""
    starts = np.cumsum([0, *(each.size for each in procedure.inputs)])
    for node, start, end in zip(procedure.inputs, starts, starts[1:]):
        for side, grew in enumerate(np.any(inner[:, start:end] != outer[:, start:end], axis=1)):
            if not grew:
                continue
            edge = float(inner[side, start])
            beyond = (edge, math.inf) if side else (-math.inf, edge)
            if node.shape or not _is_decided(procedure, node, Type((), node.kind, beyond, False)):
                return False
    return True


def _is_decided(procedure: Procedure, node: Node, beyond: Type) -> bool:
    substitution = Substitution({node: apply(Placeholder(beyond))})
    substitution.known.update({each: each for each in procedure.inputs if each is not node})
    for each in ancestors(procedure.roots, set(procedure.inputs)):
        after = substitution(each)
        compares = (
            each.kind == Kind.BOOL
            and not isinstance(each.op, Draw)
            and any(arg.kind > Kind.BOOL and substitution(arg) is not arg for arg in each.args)
        )
        if (compares or (after is not each and _bends(after))) and after.bounds[0] != after.bounds[1]:
            return False
    return all(substitution(call.args[1]) is call.args[1] for call in procedure.calls)


def _bends(node: Node) -> bool:
    """Whether a number may stop following its arguments somewhere, as a `min` or a `sigmoid` does."""
    if node.op in (elementwise.MINIMUM, elementwise.MAXIMUM):
        (low, high), (other_low, other_high) = (arg.bounds for arg in node.args)
        return low < other_high and other_low < high
    if node.op in (structural.LEAST, structural.GREATEST):
        return True
    return node.kind > Kind.BOOL and isinstance(node.op, elementwise.Elementwise) and node.op not in _STRAIGHT


class _Chain:
    """A state is a row of the procedure's arguments."""

    def __init__(
        self, procedure: Procedure, arguments: Array, enumeration: Enumeration, caller: Caller, rewards: bool
    ) -> None:
        self._procedure, self._enumeration, self._caller = procedure, enumeration, caller
        starts = procedure.starts
        self._width = starts[procedure.carried]
        self._rewards = procedure.counters if rewards else []
        self._counted = [starts[place] for place in self._rewards]
        self._unread = [at for place in procedure.unread for at in range(starts[place], starts[place + 1])]
        self._states, self._results = Numbering(), Numbering()
        self._bare = {
            status: ~self._results.number((status, *[0] * starts[-1])) for status in (ENDLESS, CUT_OFF)
        }
        self._starts = self._states.of(arguments)
        self._successors: dict[int, list[int]] = {}
        self._edges: list[tuple[Array, ...]] = []  # sources, targets (~ for results), masses and increments
        self._count = 0
        self.reached: dict[int, int] = {
            state: state for state in self._starts.tolist()
        }  # each from its parent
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
        rows = self._rows(states)
        origins, results, continues, masses, _ = self._enumeration.paths(self._procedure, rows, self._caller)
        self._enumeration.spend(_CELLS_PER_STATE * (len(states) + 20) + _CELLS_PER_EDGE * len(masses))
        outputs = results[:, 1:]
        if outputs.dtype != object and not _are_distinct(np.abs(outputs)):
            raise IntractableError("the state of a loop outgrows what floats can tell apart")
        increments, outputs[:, self._counted] = outputs[:, self._counted], 0
        following = rows[origins[continues]]
        following[:, : self._width] = outputs[continues, : self._width]
        following[:, self._unread] = 0
        targets = np.empty(len(masses), int)
        targets[continues], targets[~continues] = (
            self._states.of(following),
            ~self._results.of(results[~continues]),
        )
        sources = np.array(states)[origins]
        self._edges.append((sources, targets, masses, increments))
        self._count += len(masses)
        self._successors.update((state, []) for state in states)
        for source, target in zip(sources[continues].tolist(), targets[continues].tolist()):
            self._successors[source].append(target)

    def _spread(self) -> None:
        pending, self.frontier = self.frontier, []
        for state in pending:
            if state not in self._successors:
                self.frontier.append(state)
            for target in self._successors.get(state, ()):
                if target not in self.reached:
                    self.reached[target] = state
                    pending.append(target)

    def law(self, with_rewards: bool = True, cut_as: int = CUT_OFF) -> Law:
        sources, targets, masses, increments = map(np.concatenate, zip(*self._edges))
        inside = [state for state in self.reached if state in self._successors]
        places = np.full(len(self._states), self._bare[cut_as])
        places[inside] = np.arange(len(inside))
        kept = places[sources] >= 0
        sources, targets, masses, increments = (
            places[sources[kept]],
            targets[kept],
            masses[kept],
            increments[kept],
        )
        targets = np.where(targets < 0, targets, places[np.maximum(targets, 0)])
        trapped = _trapped(sources, targets, len(inside))
        free = ~np.isin(sources, trapped)
        sources = np.concatenate([sources[free], trapped])
        targets = np.concatenate([targets[free], np.full(len(trapped), self._bare[ENDLESS])])
        masses = np.concatenate([masses[free], np.ones(len(trapped), masses.dtype)])
        increments = np.concatenate(
            [increments[free], np.zeros((len(trapped), len(self._counted)), masses.dtype)]
        )
        used, codes = np.unique(~targets[targets < 0], return_inverse=True)
        targets[targets < 0], ends = len(inside) + codes, len(inside) + np.arange(len(used))
        edges, spend = Edges(sources, targets, masses), self._enumeration.spend
        absorption = Absorption(edges, ends[-1] + 1, places[self._starts], ends, spend)
        results = np.array([self._results.rows[result] for result in used], masses.dtype)
        rewards = zip(self._rewards if with_rewards else (), increments.T)
        laws, shown = {place: absorption.reward(own) for place, own in rewards}, None
        if len(inside) <= MOST_STATES_SHOWN:
            shown = Transitions(self._rows(inside), places[self._starts], *edges, self._rewards, increments)
        return Law(results, absorption.table, laws, len(inside), shown)


def _are_distinct(sizes: Array) -> bool:
    return bool(np.all((sizes < EXACT_INTEGERS) & ((sizes == 0) | (sizes > _SMALLEST))))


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
