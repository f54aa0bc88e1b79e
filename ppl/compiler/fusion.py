"""Statements fused into loops, so that most elements live only in registers.

A statement joins the loop that is its only user, unless costly rows would be computed twice. A loop's
body is its `Kernel`. Loops with equal kernels share their code, so an unrolled recurrence compiles only once.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ppl.clock import tick
from ppl.compiler.primitives import PRIMITIVES
from ppl.compiler.trace import Foreign, Map, Operand, Sum, Trace, Traced, is_variable, of_rows
from ppl.graph.operation import Array

_LONG_LOOP = 8  # rows, from which it pays to keep a shared operand out of the loop


class Result(Enum):
    """What becomes of each row's value."""

    STORED = auto()
    ADDED = auto()  # to an element of a sum
    TERM = auto()  # of the log density; its cotangent is known, so one pass gives value and gradient


class Reference(NamedTuple):
    """An argument: a `literal`, or the number of an earlier `step`, of a `variable` or of a `constant`."""

    kind: str
    value: float


class Step(NamedTuple):
    primitive: str
    args: tuple[Reference, ...]
    masked: bool  # its cotangent may be zero where its derivative is NaN, as in a branch that is not taken


class Kernel(NamedTuple):
    """`variables` and `constants` tell which are the same in every row. The first variable is the target."""

    steps: tuple[Step, ...]
    value: Reference
    result: Result
    variables: tuple[bool, ...]
    constants: tuple[bool, ...]


class Loop(NamedTuple):
    """A kernel with its operands, each with an entry for every row or one for all."""

    kernel: Kernel
    rows: int
    variables: list[Array]
    constants: list[Array]


class ForeignCall(NamedTuple):
    statement: Foreign
    elements: Array
    backward: bool = False


@dataclass(eq=False)
class _Group:
    """A loop while statements may still join it. `members` holds the youngest first."""

    result: Result
    targets: Array
    root: int | None  # the statement that it computes
    summed: tuple[Array, Array] | None = None  # elements and weights
    members: dict[int, tuple[Map, bool]] = field(default_factory=dict)
    level: int = 0


class _Use(NamedTuple):
    group: _Group | None  # None if the elements must be in memory
    elements: Array
    masked: bool


class Fusion:
    """The loops that add up all the elements of the terms, but for a constant `offset`.

    A loop has at most `longest` steps. Those of one level rest only on those of earlier levels.
    """

    def __init__(self, trace: Trace, terms: Sequence[Traced], longest: int) -> None:
        self._trace, self._longest, self._starts = trace, longest, np.array(trace.starts)
        self._uses: defaultdict[int, list[_Use]] = defaultdict(list)
        self._readers: defaultdict[int, list[_Group]] = defaultdict(list)
        self._groups: list[_Group] = []
        self.offset = float(sum(term.array.sum() for term in terms if term.constant is not None))
        elements = [term.array.ravel() for term in terms if term.constant is None]
        if elements:
            joined = np.concatenate(elements)
            self._add_terms(joined, np.ones(len(joined)))
        for number in reversed(range(1, len(trace.statements))):
            if number in self._uses:
                tick()
                self._place(number, self._uses.pop(number))

    def _by_source(self, elements: Array) -> Iterator[tuple[int, slice]]:
        """Each statement's stretch of sorted elements. That of the constants is -1."""
        sources = np.searchsorted(self._starts, elements, "right") - 1
        edges = [0, *(np.flatnonzero(np.diff(sources)) + 1).tolist(), len(elements)]
        return ((int(sources[start]), slice(start, stop)) for start, stop in pairwise(edges) if stop)

    def _add_terms(self, elements: Array, weights: Array) -> None:
        """A term that is itself a sum is taken apart, and equal terms become one with their total weight."""
        elements, places = np.unique(elements, return_inverse=True)
        weights = np.bincount(places, weights, len(elements))
        for number, part in self._by_source(elements):
            statement = self._trace.statements[number]
            if number < 0:
                self.offset += float(weights[part] @ self._trace.constants[~elements[part]])
            elif isinstance(statement, Sum):
                outer = np.zeros(self._starts[number + 1] - self._starts[number])
                outer[elements[part] - self._starts[number]] = weights[part]
                rows = np.flatnonzero(outer[statement.targets])
                self._add_terms(
                    statement.elements[rows], (outer[statement.targets] * statement.weights)[rows]
                )
            else:
                group = _Group(Result.TERM, np.zeros(1, np.intp), None, (elements[part], weights[part]))
                self._groups.append(group)
                self._use(elements[part], group, False)

    def _use(self, elements: Array, group: _Group, masked: bool, fusible: bool = True) -> None:
        if (number := self._trace.source(elements)) is not None:
            self._uses[number].append(_Use(group if fusible else None, elements, masked))
            self._readers[number].append(group)
            return
        elements = np.unique(elements)
        for number, part in self._by_source(elements):
            self._uses[number].append(_Use(None, elements[part], masked))
            self._readers[number].append(group)

    def _place(self, number: int, uses: list[_Use]) -> None:
        statement, start = self._trace.statements[number], self._trace.starts[number]
        size, masked = self._trace.starts[number + 1] - start, any(use.masked for use in uses)
        if isinstance(statement, Map) and (
            group := self._host(uses, math.inf if _is_cheap(statement) else size)
        ):
            self._join(group, number, statement, uses[0].elements - start, masked)
            return
        if size == 1 or isinstance(statement, Foreign):
            needed = np.arange(start, start + size)
        else:
            needed = np.unique(np.concatenate([use.elements for use in uses]))
        group = _Group(Result.STORED, needed, number)
        if isinstance(statement, Map):
            self._join(group, number, statement, needed - start, masked)
        elif isinstance(statement, Sum):
            rows = np.flatnonzero(np.isin(statement.targets, needed - start))
            if not len(rows):
                return
            summed = statement.elements[rows], statement.weights[rows]
            group = _Group(Result.ADDED, start + statement.targets[rows], number, summed)
            self._use(summed[0], group, masked)
        elif isinstance(statement, Foreign):
            for arg in filter(is_variable, statement.args):
                self._use(arg.ravel(), group, True, fusible=False)
        group.level = max(reader.level for reader in self._readers[number]) + 1
        self._groups.append(group)

    def _host(self, uses: list[_Use], most_rows: float) -> _Group | None:
        group, elements, _ = uses[0]
        if group is None or not _row_count(group) == len(elements) <= most_rows:
            return None
        if len(group.members) >= (self._longest if len(elements) >= _LONG_LOOP else self._longest // 4):
            return None
        alike = all(use.group is group and np.array_equal(use.elements, elements) for use in uses[1:])
        return group if alike else None

    def _join(self, group: _Group, number: int, statement: Map, rows: Array, masked: bool) -> None:
        operands = [of_rows(operand, rows) for operand in statement.operands]
        group.members[number] = Map(statement.primitive, operands), masked
        for operand in operands:
            if isinstance(operand, np.ndarray) and is_variable(operand):
                self._use(operand, group, masked or PRIMITIVES[statement.primitive].selects)

    def levels(self) -> list[list[Loop | ForeignCall]]:
        """The last level holds the terms."""
        found: list[list[Loop | ForeignCall]] = [[] for _ in range(1 + max(g.level for g in self._groups))]
        for group in self._groups:
            statement = None if group.root is None else self._trace.statements[group.root]
            foreign = isinstance(statement, Foreign) and ForeignCall(statement, group.targets)
            found[group.level].append(foreign or _Body(self._trace, group).loop())
        return found[::-1]


def _is_cheap(statement: Map) -> bool:
    """Whether computing a row again beats fetching it, as for a column of data times its coefficient."""
    sizes = [(is_variable(each), np.size(each)) for each in statement.operands]
    is_scaling = sum(size for variable, size in sizes if variable) == 1 < max(size for _, size in sizes)
    return is_scaling and PRIMITIVES[statement.primitive].cost == 1


def _row_count(group: _Group) -> int:
    return len(group.targets if group.summed is None else group.summed[0])


class _Body:
    """Numbers the steps and operands of a finished group."""

    def __init__(self, trace: Trace, group: _Group) -> None:
        self._trace, self._group, self._rows = trace, group, _row_count(group)
        self._steps: dict[int | None, Reference] = {}
        self._seen: dict[bytes, Reference] = {}
        self._variables = [self._column(group.targets)]
        self._constants: list[Array] = []

    def _column(self, operand: Array) -> Array:
        """With one entry if it is shared by the rows of a long loop, and otherwise with one for each row."""
        if self._rows < _LONG_LOOP:
            return operand if len(operand) == self._rows else operand.repeat(self._rows)
        return operand[:1] if (operand == operand[0]).all() else operand

    def _reference(self, operand: Operand) -> Reference:
        if isinstance(operand, float):
            return Reference("literal", operand)
        if not is_variable(operand):
            self._constants.append(self._column(operand))
            return Reference("constant", len(self._constants) - 1)
        if (source := self._trace.source(operand)) in self._steps:
            return self._steps[source]
        if (key := operand.tobytes()) not in self._seen:
            self._seen[key] = Reference("variable", len(self._variables))
            self._variables.append(self._column(operand))
        return self._seen[key]

    def loop(self) -> Loop:
        group, steps = self._group, list[Step]()
        for number, ((primitive, operands), masked) in reversed(group.members.items()):
            steps.append(Step(primitive, tuple(map(self._reference, operands)), masked))
            self._steps[number] = Reference("step", len(steps) - 1)
        value = Reference("step", len(steps) - 1)
        if group.summed is not None:
            elements, weights = group.summed
            value = self._reference(elements)
            if (weights != 1).any():
                steps.append(Step("multiply", (value, self._reference(weights)), False))
                value = Reference("step", len(steps) - 1)
        shared = (tuple(len(x) < self._rows for x in side) for side in (self._variables, self._constants))
        return Loop(
            Kernel(tuple(steps), value, group.result, *shared), self._rows, self._variables, self._constants
        )
