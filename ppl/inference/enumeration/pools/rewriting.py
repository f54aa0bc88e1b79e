"""Replaces a pool by one draw from the joint law of the statistics that the rest of the graph reads."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, Protocol

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import TRUE, ZERO, Node, constant
from ppl.graph.operation import Array
from ppl.graph.ops import structural
from ppl.graph.stochastic import Condition, Factor, draw, origin_of, term
from ppl.graph.traverse import Substitution, draws_under
from ppl.inference.budget import Budget
from ppl.inference.enumeration.lowering.outcomes import distinct
from ppl.inference.enumeration.pools.automata import Automata
from ppl.inference.enumeration.pools.circuits import Circuit
from ppl.inference.enumeration.pools.detection import Pool
from ppl.inference.enumeration.pools.sweep import joint_law, kinds_of
from ppl.inference.enumeration.pools.symmetry import SymmetricCircuit
from ppl.inference.errors import TooLargeError

_MOST_CELLS = 2**25  # in one table, beside which a sweep holds several as large
_MOST_WORK = 2**31  # for one pool, about a minute
_FEWEST_DICE = 3  # fewer are as quickly tabulated
_MOST_OUTER_STATES = 2**11


class Prior(Protocol):
    """Exact answers without the evidence."""

    def joint(self, node: Node) -> tuple[Array, Array]: ...

    def rows(self, nodes: Sequence[Node], ranks: Sequence[int], count: int) -> tuple[Array, list[Array]]: ...


class Rewritten(NamedTuple):
    terms: list[Node]
    substitute: Substitution


class PoolRewriter:
    def __init__(self, prior: Prior, fractions: bool, budget: Budget) -> None:
        self._prior, self._fractions, self._budget = prior, fractions, budget
        self._sweeps: dict[Hashable, tuple[Array, Array]] = {}
        self._latest: tuple[Hashable, Automata] | None = None  # outer states often share it

    def rewritten(self, pool: Pool, terms: Sequence[Node]) -> Rewritten:
        """Raises DeclinedError unless the statistics are symmetric in every outer state."""
        givens, state = self._outer_states(pool.outer)
        circuits = self._circuits(pool, givens)
        if all(len(circuit.dice) < _FEWEST_DICE for circuit in circuits):
            raise DeclinedError
        faces, laws = self._laws(pool.nodes[0], state, len(givens))
        afford = self._allowance()
        tables = [self._swept(circuit, faces, law, afford) for circuit, law in zip(circuits, laws)]
        most = max(len(rows) for rows, _ in tables)
        afford(len(tables) * most * tables[0][0].shape[1])
        values = np.stack([rows[np.minimum(np.arange(most), len(rows) - 1)] for rows, _ in tables])
        weights = np.full((len(tables), most), 0 if self._fractions else -np.inf, values.dtype)
        for padded, (_, own) in zip(weights, tables):
            padded[: len(own)] = own
        return self._drawn(pool, terms, state, values, weights)

    def _circuits(self, pool: Pool, givens: Sequence[Mapping[Node, Array]]) -> list[SymmetricCircuit]:
        """One for each outer state, and the same one if those only set the dice's laws."""

        def circuit(given: Mapping[Node, Array]) -> SymmetricCircuit:
            gates = Circuit(self._fractions, self._budget)
            return SymmetricCircuit(gates, pool.nodes, given, pool.outputs, pool.conditions)

        if any(arg in pool.outer for node in pool.nodes[1:] for arg in node.args):
            return list(map(circuit, givens))
        return [circuit({})] * len(givens)

    def _outer_states(self, outer: Sequence[Node]) -> tuple[list[dict[Node, Array]], Node]:
        """The joint values that the outer nodes can take, and a node that says which they have taken."""
        if not outer:
            return [{}], ZERO
        whole = build.join(outer)
        rows, _ = self._prior.joint(whole)
        if len(rows) > _MOST_OUTER_STATES:
            raise TooLargeError(len(rows))
        ends = np.cumsum([node.size for node in outer])[:-1]
        givens = [{n: own.reshape(n.shape) for n, own in zip(outer, np.split(row, ends))} for row in rows]
        matches = build.reduce(structural.ALL, build.equal(whole, constant(rows, whole.kind)))
        return givens, build.reduce(structural.GREATEST, matches * constant(np.arange(len(rows))))

    def _laws(self, dice: Node, state: Node, states: int) -> tuple[Array, Array]:
        """The faces, and their chances [outer states, dice, faces]."""
        chances, (values, given) = self._prior.rows([dice, state], [0, 0], dice.size)
        world, die = np.nonzero(chances)
        faces, face = distinct(values[world, die], dice.kind)
        self._allowance()(states * dice.size * len(faces))
        laws = np.zeros((states, dice.size, len(faces)), chances.dtype)
        np.add.at(laws, (given[world, die].astype(int), die, face), chances[world, die])
        laws[~laws.any(axis=-1), 0] = 1  # parameters are invalid only in states that the evidence excludes
        totals = laws.sum(axis=-1, keepdims=True)
        return faces, laws / (totals * Fraction(1) if self._fractions else totals)

    def _allowance(self) -> Callable[[float], None]:
        before = self._budget.spent

        def afford(cells: float) -> None:
            if cells > _MOST_CELLS or self._budget.spent - before > _MOST_WORK:
                raise TooLargeError(cells if cells > _MOST_CELLS else _MOST_WORK)
            self._budget.spend(cells, 4 * cells)

        return afford

    def _swept(
        self, statistics: SymmetricCircuit, faces: Array, laws: Array, afford: Callable[[float], None]
    ) -> tuple[Array, Array]:
        laws = laws[statistics.dice]
        shown = (laws != 0).any(axis=0)
        faces, kinds = faces[shown], kinds_of(laws[:, shown])
        circuit, outputs = statistics.circuit, statistics.over_sorted(faces)
        form = circuit.key(outputs), tuple(faces), len(laws)
        key = form, *sorted((each.number, *each.chances) for each in kinds)
        if key not in self._sweeps:
            if self._latest is None or self._latest[0] != form:
                self._latest = form, Automata(circuit, outputs, len(laws), faces, afford)
            self._sweeps[key] = joint_law(self._latest[1], kinds, self._fractions, afford)
        return self._sweeps[key]

    def _drawn(
        self, pool: Pool, terms: Sequence[Node], state: Node, values: Array, weights: Array
    ) -> Rewritten:
        """From the values [outer states, outcomes, outputs] and the weights of those outcomes."""
        origin, count = origin_of(draws_under(pool.nodes[:1])[-1]), weights.shape[1]
        if self._fractions:
            outcome = draw(FAMILIES["Categorical"], [build.pick(constant(weights), state)], (), origin)
            own = []
        else:  # a factor keeps the digits of a probability that is too small for a float
            outcome = draw(FAMILIES["Categorical"], [constant(np.full(count, 1 / count))], (), origin)
            own = [term(Factor(origin), build.pick(constant(weights + math.log(count)), state, outcome))]
        *parts, holds = np.split(values, np.cumsum([node.size for node in pool.outputs], dtype=int), axis=-1)

        def read(part: Array, like: Node) -> Node:
            return build.pick(constant(part.reshape(weights.shape + like.shape), like.kind), state, outcome)

        if pool.conditions:
            own.append(term(Condition(origin), TRUE, read(holds, TRUE)))
        substitute = Substitution({node: read(part, node) for node, part in zip(pool.outputs, parts)})
        return Rewritten([*own, *(substitute(t) for t in terms if t not in pool.conditions)], substitute)
