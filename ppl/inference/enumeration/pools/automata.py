"""A circuit as two automata: one reads the sorted pool place by place, the other the counts face by face.

A state holds the gates that later steps still need, so a running sum has a state for each subtotal.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array, Kind
from ppl.inference.enumeration.lowering.outcomes import distinct_rows
from ppl.inference.enumeration.pools.circuits import ASSOCIATIVE, Circuit, Gate, Leaf

_CONSTANT, _RANKS, _COUNTS, _BOTH = range(4)  # as bits: which kinds of input a gate reads
_READS: dict[object, int] = {Leaf.RANK: _RANKS, Leaf.TIE: _RANKS, Leaf.COUNT: _COUNTS}


class Automaton(NamedTuple):
    """`moves[step][state, symbol, tie]` is the next state; an axis that the step does not read has size 1.

    `results` has the values of gates in each last state.
    """

    moves: list[Array]
    results: dict[int, Array]


class Automata:
    """`afford` is told the cells of each table before it is made."""

    def __init__(
        self,
        circuit: Circuit,
        outputs: Sequence[int],
        dice: int,
        faces: Array,
        afford: Callable[[float], None],
    ) -> None:
        self._circuit, self._afford = circuit, afford
        self._when: dict[int, tuple[int, int]] = {}  # what a gate reads, and the step at which it is known
        self._outputs = circuit.rewritten(outputs, self._in_pairs)
        self._gates = circuit.beneath(self._outputs)
        self.ranks = self._automaton(_RANKS, dice, faces, lambda low, face: np.where(face >= low, face, -1))
        self.counts = self._automaton(
            _COUNTS,
            len(faces),
            circuit.array(np.arange(dice + 1.0)),
            lambda placed, count: np.where(placed + count <= dice, placed + count, -1),
        )

    def outputs(self, rank_states: Array, count_states: Array) -> Array:
        """[pairs of last states, outputs]"""
        known = {gate: values[rank_states] for gate, values in self.ranks.results.items()}
        known |= {gate: values[count_states] for gate, values in self.counts.results.items()}
        self._circuit.run([gate for gate in self._gates if self._when[gate][0] == _BOTH], known)
        return self._columns(self._outputs, known, len(rank_states))

    def _columns(self, gates: Sequence[int], known: dict[int, Array], rows: int) -> Array:
        return np.stack([np.broadcast_to(self._circuit.value(gate, known), rows) for gate in gates], axis=1)

    def _timed(self, gate: Gate) -> int:
        number, reads = self._circuit.add(gate), _READS.get(gate.op, _CONSTANT)
        step = gate.label if reads else -1
        for arg in gate.args:
            reads, step = reads | self._when[arg][0], max(step, self._when[arg][1])
        self._when[number] = reads, step
        return number

    def _in_pairs(self, gate: Gate) -> int:
        """A wide operation takes in each operand as soon as it is known."""
        if gate.op not in ASSOCIATIVE:
            return self._timed(gate)

        def pair(a: int, b: int) -> int:
            return self._timed(Gate(gate.op, (a, b)))

        by_input = defaultdict(list)
        for arg in sorted(gate.args, key=self._when.__getitem__):
            by_input[self._when[arg][0]].append(arg)
        return reduce(pair, [reduce(pair, operands) for operands in by_input.values()])

    def _last_uses(self, reads: int) -> dict[int, float]:
        """For each gate of one automaton, the last step that needs it."""
        last: dict[int, float] = {gate: -1 for gate in self._gates if self._when[gate][0] == reads}
        for gate in self._gates:
            own, step = self._when[gate]
            for arg in self._circuit.gates[gate].args:
                if arg in last:
                    last[arg] = max(last[arg], step if own == reads else math.inf)
        return last | {gate: math.inf for gate in self._outputs if gate in last}

    def _automaton(
        self, reads: int, steps: int, symbols: Array, advance: Callable[[Array, Array], Array]
    ) -> Automaton:
        """Inputs that cannot occur make no states: faces only rise, and counts add up to the pool's size.

        Each state keeps the least progress with which it is reached. `advance` gives the progress after a
        symbol, or -1 if the symbol cannot follow.
        """
        circuit, last = self._circuit, self._last_uses(reads)
        due = defaultdict(list)
        for gate in last:
            due[self._when[gate][1]].append(gate)
        moves, held, progress = [], dict[int, Array](), np.zeros(1, int)
        for step in range(steps):
            if step not in due:
                moves.append(np.arange(len(progress))[:, None, None])
                continue
            leaves = {circuit.gates[gate].op: gate for gate in due[step] if not circuit.gates[gate].args}
            tie_gate = leaves.pop(Leaf.TIE, None)
            shape = len(progress), len(symbols) if leaves else 1, 1 if tie_gate is None else 2
            self._afford(math.prod(shape) * (1 + len(held) + len(due[step]) / 4))
            after = advance(progress[:, None], np.arange(len(symbols))) if leaves else progress[:, None]
            state, symbol, tie = np.nonzero(np.broadcast_to(after[..., None] >= 0, shape))
            known = {gate: values[state] for gate, values in held.items()}
            known |= dict.fromkeys(leaves.values(), symbols[symbol])
            if tie_gate is not None:
                known[tie_gate] = circuit.array(np.arange(2.0))[tie]
            circuit.run(due[step], known)
            live = [gate for gate in known if last[gate] > step]
            rows, codes = distinct_rows(self._columns(live, known, len(state)), Kind.REAL)
            moves.append(np.zeros(shape, np.int32))
            moves[-1][state, symbol, tie] = codes
            held, progress = dict(zip(live, rows.T)), np.full(len(rows), after.max())
            np.minimum.at(progress, codes, after[state, symbol])
        return Automaton(moves, held)
