"""A pool's statistics as a circuit, proved symmetric and written over order statistics and counts."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node
from ppl.graph.operation import Array, Kind, Operation
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition
from ppl.inference.enumeration.pools.circuits import ASSOCIATIVE, EQUALITIES, Circuit, Gate, Leaf

_STRICT = (elementwise.LESS, elementwise.LESS_OUTCOME)
_WEAK = (elementwise.AT_MOST, elementwise.AT_MOST_OUTCOME)
_COUNTING = (elementwise.ADD, elementwise.ADD_OUTCOMES, elementwise.OR)


def has_gates(node: Node, random_args: Sequence[Node], fractions: bool) -> bool:
    """Whether the node can be written as gates, if only those of its arguments are not constants."""
    op = node.op
    if isinstance(op, Condition):
        return True
    if fractions and not op.rational:
        return False
    if not fractions and any(arg.value is not None and arg.value.dtype == object for arg in node.args):
        return False
    if isinstance(op, structural.Pick):
        return op.rank == op.count if any(arg in random_args for arg in node.args[1:]) else True
    if isinstance(op, structural.Reduce):
        return op.pair in ASSOCIATIVE
    wide = structural.Join | structural.Sort | structural.CumulativeSum
    return op.moves or isinstance(op, elementwise.Elementwise | wide)


class _Lookup(Operation):
    """Indexes a constant array."""

    name = "lookup"

    def __init__(self, table: Array) -> None:
        self.table = table

    def value(self, *args: Array) -> Array:
        return structural.Pick(len(args), len(args)).value(self.table, *args)


class SymmetricCircuit:
    """The elements of `outputs`, and last whether all `conditions` hold, as functions of the dice.

    `nodes` lead from the dice to those, and `given` has the values of their other random arguments.
    Raises DeclinedError unless the outputs are the same for every order of the dice that they read.
    """

    def __init__(
        self,
        circuit: Circuit,
        nodes: Sequence[Node],
        given: Mapping[Node, Array],
        outputs: Sequence[Node],
        conditions: Sequence[Node],
    ) -> None:
        self.circuit, self._given = circuit, given
        self._sorted: list[list[int]] = []  # the dice under each rank leaf, which is labelled by both
        dice, *steps = nodes
        self._gates = {dice: _each(partial(circuit.leaf, Leaf.DIE), build.positions(dice.shape))}
        for node in steps:
            self._gates[node] = np.broadcast_to(self._gates_for(node), node.shape)
        holds = circuit.apply(elementwise.AND, *self._elements(conditions))
        self._outputs = [*self._elements(outputs), holds]
        self.dice = self._dice_read()
        if not self._is_symmetric():
            raise DeclinedError

    def _elements(self, nodes: Sequence[Node]) -> list[int]:
        return [gate for node in nodes for gate in self._gates[node].ravel().tolist()]

    def _known(self, node: Node) -> Array:
        return self.circuit.array(self._given.get(node, node.value))

    def _operand(self, node: Node) -> Array:
        return self._gates[node] if node in self._gates else _each(self.circuit.constant, self._known(node))

    def _gates_for(self, node: Node) -> Array:
        op, circuit = node.op, self.circuit
        if isinstance(op, structural.Pick):
            return self._picked(op, node.args[0], node.args[1:])
        args = [self._operand(arg) for arg in node.args]
        if op.moves or isinstance(op, structural.Join):
            return op.value(*args)
        if isinstance(op, structural.Sort):
            return np.apply_along_axis(self._sort, -1, args[0])
        add = elementwise.ADD_OUTCOMES if node.kind == Kind.REAL else elementwise.ADD
        if isinstance(op, structural.CumulativeSum):
            return (
                np.frompyfunc(partial(circuit.apply, add), 2, 1).accumulate(args[0], -1, object).astype(int)
            )
        if isinstance(op, structural.Reduce):
            pair = add if op is structural.SUM else op.pair
            return np.apply_along_axis(lambda row: circuit.apply(pair, *row.tolist()), -1, args[0])
        if isinstance(op, Condition):
            return args[1] if node.args[0].always(1) else _each(partial(circuit.apply, _WEAK[0]), *args)
        return _each(partial(circuit.apply, op), *args)

    def _picked(self, op: structural.Pick, source: Node, indices: Sequence[Node]) -> Array:
        if not any(index in self._gates for index in indices):
            return op.value(self._gates[source], *map(self._known, indices))
        if source in self._gates or source.ndim != op.rank:
            raise DeclinedError
        lookup = _Lookup(self._known(source))
        return _each(partial(self.circuit.apply, lookup), *map(self._operand, indices))

    def _sort(self, row: Array) -> list[int]:
        """Infinite constants pad an array of random length, and go to the ends."""
        circuit, gates = self.circuit, row.tolist()
        least, greatest = circuit.constant(-np.inf), circuit.constant(np.inf)
        middle = [gate for gate in gates if gate not in (least, greatest)]
        dice = {circuit.label(gate, Leaf.DIE) for gate in middle}
        ranks = [circuit.label(gate, Leaf.RANK) for gate in middle]
        if None not in dice and len(dice) == len(middle):
            if sorted(dice) not in self._sorted:
                self._sorted.append(sorted(dice))
            which = self._sorted.index(sorted(dice))
            middle = [circuit.leaf(Leaf.RANK, (which, place)) for place in range(len(dice))]
        elif None not in ranks and len({which for which, _ in ranks}) == 1:
            middle = [gate for _, gate in sorted(zip(ranks, middle))]
        else:
            middle = self._insertion_network(middle)
        return [least] * gates.count(least) + middle + [greatest] * gates.count(greatest)

    def _insertion_network(self, gates: list[int]) -> list[int]:
        ordered: list[int] = []
        for gate in gates:
            for place, other in enumerate(ordered):
                ordered[place] = self.circuit.apply(elementwise.MINIMUM, other, gate)
                gate = self.circuit.apply(elementwise.MAXIMUM, other, gate)
            ordered.append(gate)
        return ordered

    def _dice_read(self) -> list[int]:
        gates = [self.circuit.gates[number] for number in self.circuit.beneath(self._outputs)]
        sorts = [self._sorted[which] for which in {gate.label[0] for gate in gates if gate.op is Leaf.RANK}]
        dice = sorted({gate.label for gate in gates if gate.op is Leaf.DIE}.union(*sorts))
        if any(each != dice for each in sorts):
            raise DeclinedError
        return dice

    def _is_symmetric(self) -> bool:
        """One swap and one rotation generate every permutation."""

        def moved(to: dict[int, int], gate: Gate) -> int:
            return self.circuit.canonical(
                gate._replace(label=to[gate.label]) if gate.op is Leaf.DIE else gate
            )

        dice = self.dice
        return all(
            self.circuit.rewritten(self._outputs, partial(moved, dict(zip(dice, order)))) == self._outputs
            for order in (dice[1::-1] + dice[2:], dice[1:] + dice[:1])
        )

    def over_sorted(self, faces: Array) -> list[int]:
        """The outputs for dice that come in order, with ties and counts in place of what tests for them."""
        circuit, places = self.circuit, {die: place for place, die in enumerate(self.dice)}

        def rule(gate: Gate) -> int:
            op, args, label = gate
            if op in (Leaf.DIE, Leaf.RANK):
                return circuit.leaf(Leaf.RANK, places[label] if op is Leaf.DIE else label[1])
            ranks = [circuit.label(arg, Leaf.RANK) for arg in args]
            if op in (*EQUALITIES, *_STRICT, *_WEAK) and None not in ranks:
                return self._compared(op, *ranks)
            if op in (elementwise.MINIMUM, elementwise.MAXIMUM) and any(r is not None for r in ranks):
                gate = Gate(op, tuple([arg for arg in args if not self._never_binds(op, arg, faces)]))
            if op in _COUNTING:
                gate = Gate(op, self._counted(op, args, faces))
            return circuit.canonical(gate)

        return circuit.rewritten(self._outputs, rule)

    def _never_binds(self, op: Operation | Leaf, operand: int, faces: Array) -> bool:
        """Whether it is a constant that clips no face. Such a clip would hide the ties between ranks."""
        limit = self.circuit.label(operand, Leaf.CONSTANT)
        return limit is not None and bool(
            np.all(faces <= limit if op is elementwise.MINIMUM else faces >= limit)
        )

    def _compared(self, op: Operation | Leaf, first: int, second: int) -> int:
        """Two order statistics are equal if all between them are tied, and otherwise in their order."""
        circuit = self.circuit
        if op in _STRICT and first >= second:
            return circuit.constant(0)
        if op in _WEAK and first <= second:
            return circuit.constant(1)
        between = range(min(first, second) + 1, max(first, second) + 1)
        tied = circuit.apply(elementwise.AND, *(circuit.leaf(Leaf.TIE, place) for place in between))
        return circuit.apply(elementwise.NOT, tied) if op in _STRICT else tied

    def _counted(self, op: Operation | Leaf, operands: Sequence[int], faces: Array) -> tuple[int, ...]:
        """The operands of a sum or an `any`, with one count for the tests of every die against a face."""
        circuit, kept = self.circuit, []
        tests: dict[tuple[Operation, int], list[int]] = defaultdict(list)
        for operand in operands:
            test, sides, _ = circuit.gates[operand]
            kinds = {circuit.gates[side].op: side for side in sides} if test in EQUALITIES else {}
            if isinstance(test, Operation) and kinds.keys() == {Leaf.RANK, Leaf.CONSTANT}:
                tests[test, kinds[Leaf.CONSTANT]].append(operand)
            else:
                kept.append(operand)
        for (test, face), own in tests.items():
            matches = np.flatnonzero(circuit.evaluate(test, faces, circuit.value(face, {}))).tolist()
            if len(own) == len(set(own)) == len(self.dice):
                own = [circuit.leaf(Leaf.COUNT, match) for match in matches]
                if op is elementwise.OR:
                    own = [circuit.apply(elementwise.LESS, circuit.constant(0), count) for count in own]
            kept += own
        return tuple(kept)


def _each(function: Callable[..., int], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), int)
