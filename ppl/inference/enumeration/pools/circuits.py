"""Scalar circuits in a canonical form, so that two ways of writing a function are one gate."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Enum, auto
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ppl.clock import tick
from ppl.graph.node import as_exact
from ppl.graph.operation import Array, Operation
from ppl.graph.ops import elementwise
from ppl.inference.budget import Budget, Cost
from ppl.inference.errors import TooLargeError

# The associative and commutative operations, each with its identity and the constant that absorbs all.
ASSOCIATIVE: dict[object, tuple[float, float | None]] = {
    elementwise.ADD: (0, None),
    elementwise.ADD_OUTCOMES: (0, None),
    elementwise.MULTIPLY: (1, 0),
    elementwise.MINIMUM: (math.inf, -math.inf),
    elementwise.MAXIMUM: (-math.inf, math.inf),
    elementwise.AND: (1, 0),
    elementwise.OR: (0, 1),
}
EQUALITIES = (elementwise.EQUAL, elementwise.SAME_OUTCOME)
_CELLS_PER_GATE, _CELLS_PER_OPERAND = 200, 10  # Python's cost of making a gate, in table cells
_MOST_WORK = 2**27
_MOST_FLATTENED = 4096  # or `x = x + x` would double its operands at each step


class Leaf(Enum):
    """The inputs of a circuit, each told from others of its kind by a label."""

    CONSTANT = auto()
    DIE = auto()  # the value of the die with this number
    RANK = auto()  # the value at this place of the sorted pool
    TIE = auto()  # whether that equals the value before it
    COUNT = auto()  # how many dice show the face with this number


class Gate(NamedTuple):
    op: Operation | Leaf
    args: tuple[int, ...] = ()
    label: Any = None


class Circuit:
    """Gates are known by their numbers, and come after their operands."""

    def __init__(self, fractions: bool, budget: Budget) -> None:
        self.fractions, self.budget = fractions, budget
        self.gates: list[Gate] = []
        self._numbers: dict[Gate, int] = {}
        self._work = 0

    def add(self, gate: Gate) -> int:
        """The gate just as it is."""
        work = _CELLS_PER_GATE + _CELLS_PER_OPERAND * len(gate.args)
        self._work += work
        if self._work > _MOST_WORK:
            raise TooLargeError(self._work)
        self.budget.spent += work
        number = self._numbers.setdefault(gate, len(self.gates))
        if number == len(self.gates):
            self.gates.append(gate)
        return number

    def leaf(self, kind: Leaf, label: Any) -> int:
        return self.add(Gate(kind, (), label))

    def constant(self, value: Any) -> int:
        return self.leaf(Leaf.CONSTANT, value)

    def label(self, number: int, kind: Leaf) -> Any:
        """None unless the gate is a leaf of this kind."""
        gate = self.gates[number]
        return gate.label if gate.op is kind else None

    def array(self, values: Any) -> Array:
        return as_exact(values) if self.fractions else np.asarray(values, float)

    def evaluate(self, op: Operation, *args: Array) -> Array:
        return as_exact(op.exact(*args)) if self.fractions else np.asarray(op.value(*args), float)

    def _folded(self, op: Operation, *values: Any) -> Any:
        return self.evaluate(op, *(self.array([value]) for value in values)).item()

    def apply(self, op: Operation, *args: int) -> int:
        """An associative operation takes any number of operands."""
        if op in ASSOCIATIVE:
            return self._associated(op, args)
        known = [self.label(arg, Leaf.CONSTANT) for arg in args]
        if None not in known:
            return self.constant(self._folded(op, *known))
        if op is elementwise.SELECT and known[0] is not None:
            return args[1] if known[0] else args[2]
        return self.add(Gate(op, tuple(sorted(args)) if op in EQUALITIES else args))

    def _associated(self, op: Operation, args: Sequence[int]) -> int:
        operands, constants = list[int](), []
        for arg in args:
            gate = self.gates[arg]
            for each in gate.args if gate.op is op and len(gate.args) < _MOST_FLATTENED else (arg,):
                if self.gates[each].op is Leaf.CONSTANT:
                    constants.append(self.gates[each].label)
                else:
                    operands.append(each)
        identity, absorbing = ASSOCIATIVE[op]
        total = reduce(lambda a, b: self._folded(op, a, b), constants) if constants else identity
        if total == absorbing or not operands:
            return self.constant(total)
        if total != identity:
            operands.append(self.constant(total))
        return operands[0] if len(operands) == 1 else self.add(Gate(op, tuple(sorted(operands))))

    def beneath(self, outputs: Iterable[int]) -> list[int]:
        """The outputs and the gates that they read, operands first."""
        tick()
        self.budget.require(Cost(0))
        found, pending = set[int](), list(outputs)
        while pending:
            number = pending.pop()
            if number not in found:
                found.add(number)
                pending += self.gates[number].args
        return sorted(found)

    def rewritten(self, outputs: Sequence[int], rule: Callable[[Gate], int]) -> list[int]:
        """What the rule makes of the outputs. It is given each gate with its operands rewritten."""
        new: dict[int, int] = {}
        for number in self.beneath(outputs):
            op, args, label = self.gates[number]
            new[number] = rule(Gate(op, tuple([new[arg] for arg in args]), label))
        return [new[number] for number in outputs]

    def key(self, outputs: Sequence[int]) -> Hashable:
        """Equal for outputs that were built alike, in this circuit or another."""
        numbers = {old: new for new, old in enumerate(self.beneath(outputs))}
        gates = [self.gates[old] for old in numbers]
        renumbered = [(op, label, *[numbers[arg] for arg in args]) for op, args, label in gates]
        return *renumbered, *[numbers[output] for output in outputs]

    def canonical(self, gate: Gate) -> int:
        return self.add(gate) if isinstance(gate.op, Leaf) else self.apply(gate.op, *gate.args)

    def run(self, numbers: Iterable[int], known: dict[int, Array]) -> None:
        """Add these gates' values to the known ones. No gate may have more operands than its operation."""
        for number in numbers:
            op, args, _ = self.gates[number]
            if number not in known and not isinstance(op, Leaf):
                known[number] = self.evaluate(op, *(self.value(arg, known) for arg in args))

    def value(self, number: int, known: dict[int, Array]) -> Array:
        return known[number] if number in known else self.array([self.gates[number].label])
