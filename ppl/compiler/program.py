"""A log density as tables: which routines run, in what order, over which places in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ppl.compiler.fusion import ForeignCall, Fusion, Kernel, Loop, Result
from ppl.compiler.kernels import Routine
from ppl.compiler.primitives import PRIMITIVES
from ppl.compiler.rules import traced
from ppl.compiler.trace import Sum, Trace, is_variable
from ppl.graph.node import Node
from ppl.graph.operation import Array

LANES = 8
_LONGEST_KERNEL = 64  # steps; a longer one no longer fits the registers
_MOST_STEPS = 3000  # in all kernels, which LLVM compiles in a second or two; beyond that nothing is fused
_HOT_ROWS = 100
_FOREIGN_CALL, _FOREIGN_ELEMENT = 100_000, 200  # what NumPy costs, in additions of a vector


class Program(NamedTuple):
    """It holds only arrays and operations, so it can be sent to another process.

    Memory is a row of lanes for each slot: the point, the log density, the sums, and then the rest.
    A stage is a foreign call, or a table of loops: (routine, rows, start in `slots`, start in `constants`).
    """

    routines: list[Routine]
    stages: list[Array | ForeignCall]
    slots: Array
    constants: Array
    memory: Array  # each slot's first value
    dimension: int
    sums: int  # how many slots start each run at zero, from the log density's on
    offset: float  # the constant part of the log density
    lanes: int
    cost: float  # of a gradient, in additions of a vector, each of which takes about half a nanosecond

    @property
    def has_foreign_calls(self) -> bool:
        return any(isinstance(stage, ForeignCall) for stage in self.stages)


def compile_density(point: Node, terms: Sequence[Node], lanes: int = LANES) -> Program:
    """The sum of all the elements of the terms, as a function of a vector."""
    trace = Trace(point.size)
    with np.errstate(all="ignore"):
        values = traced(trace, point, terms)
        for longest in (_LONGEST_KERNEL, 1):
            fusion = Fusion(trace, values, longest)
            items = list(_in_order(fusion.levels()))
            kernels = {item.kernel for item in items if isinstance(item, Loop)}
            if sum(len(kernel.steps) for kernel in kernels) <= _MOST_STEPS:
                break
    return _Assembler(trace, items, lanes).program(fusion.offset)


def _in_order(levels: list[list[Loop | ForeignCall]]) -> Iterator[Loop | ForeignCall]:
    """Neighbours with one kernel become one loop. Its rows run in order, so it may be a recurrence."""
    ordered: list[Loop | ForeignCall] = []
    for level in levels:
        alike: dict[Kernel | None, list[Loop | ForeignCall]] = {}
        for item in level:
            alike.setdefault(item.kernel if isinstance(item, Loop) else None, []).append(item)
        ordered += [item for items in alike.values() for item in items]
    for kernel, neighbours in groupby(ordered, lambda item: item.kernel if isinstance(item, Loop) else None):
        if kernel is None or any(kernel.variables) or any(kernel.constants):
            yield from neighbours
            continue
        loops = [item for item in neighbours if isinstance(item, Loop)]
        variables = [np.concatenate(column) for column in zip(*[loop.variables for loop in loops])]
        constants = [np.concatenate(column) for column in zip(*[loop.constants for loop in loops])]
        yield Loop(kernel, sum(loop.rows for loop in loops), variables, constants)


def _table(columns: list[Array], shared: Sequence[bool], dtype: type) -> Array:
    heading = [column for column, is_shared in zip(columns, shared) if is_shared]
    rows = [column for column, is_shared in zip(columns, shared) if not is_shared]
    return np.concatenate([np.zeros(0, dtype), *heading, *([np.array(rows).T.ravel()] if rows else [])])


def _has_gradient(kernel: Kernel) -> bool:
    return kernel.result is not Result.STORED or bool(PRIMITIVES[kernel.steps[-1].primitive].vjps)


class _Assembler:
    def __init__(self, trace: Trace, items: list[Loop | ForeignCall], lanes: int) -> None:
        self._trace, self._items, self._lanes = trace, items, lanes
        self._loops = [item for item in items if isinstance(item, Loop)]
        self._routines: dict[Routine, int] = {}
        self._rows: dict[Kernel, int] = {}
        for loop in self._loops:
            self._rows[loop.kernel] = self._rows.get(loop.kernel, 0) + loop.rows
        self._assign_slots()

    def _assign_slots(self) -> None:
        """Constants have negative numbers, so they index `_slots` from its end."""
        trace, dimension = self._trace, self._trace.starts[1]
        needed = np.zeros(trace.starts[-1] + len(trace.constants), bool)
        for item in self._items:
            operands = item.variables if isinstance(item, Loop) else [item.elements, *item.statement.args]
            for elements in filter(is_variable, operands):
                needed[elements] = True
        is_sum = np.zeros(len(needed), bool)
        is_sum[: trace.starts[-1]] = np.repeat(
            [isinstance(s, Sum) for s in trace.statements], np.diff(trace.starts)
        )
        needed[:dimension] = False
        sums, others = np.flatnonzero(needed & is_sum), np.flatnonzero(needed & ~is_sum)
        self._slots, self._sums = np.zeros(len(needed), np.int64), 1 + len(sums)
        self._slots[:dimension] = np.arange(dimension)
        self._slots[np.concatenate([sums, others])] = dimension + 1 + np.arange(len(sums) + len(others))
        self._memory = np.zeros(dimension + self._sums + len(others))
        constants = others[others >= trace.starts[-1]]
        self._memory[self._slots[constants]] = trace.constants[len(needed) - 1 - constants]

    def _routine(self, kernel: Kernel, backward: bool) -> int:
        routine = Routine(kernel, backward, self._rows[kernel] >= _HOT_ROWS, self._lanes)
        return self._routines.setdefault(routine, len(self._routines))

    def _relocated(self, call: ForeignCall) -> ForeignCall:
        args = [self._slots[arg] if is_variable(arg) else arg for arg in call.statement.args]
        return ForeignCall(
            call.statement._replace(args=list(map(np.asarray, args))), self._slots[call.elements]
        )

    def _slots_of(self, loop: Loop) -> Array:
        slots = [self._slots[column] for column in loop.variables]
        if loop.kernel.result is Result.TERM:
            slots[0] = np.full(len(slots[0]), self._trace.starts[1])
        return _table(slots, loop.kernel.variables, np.int64)

    def program(self, offset: float) -> Program:
        forward: list[tuple[int, ...] | ForeignCall] = []
        backward: list[tuple[int, ...] | ForeignCall] = []
        slots, constants, starts = [np.zeros(0, np.int64)], [np.zeros(0)], (0, 0)
        for item in self._items:
            if isinstance(item, ForeignCall):
                forward.append(call := self._relocated(item))
                backward.append(call._replace(backward=True))
                continue
            if item.kernel.result is not Result.TERM:
                forward.append((self._routine(item.kernel, False), item.rows, *starts))
            if _has_gradient(item.kernel):
                backward.append((self._routine(item.kernel, True), item.rows, *starts))
            slots.append(self._slots_of(item))
            constants.append(_table(item.constants, item.kernel.constants, float))
            starts = starts[0] + len(slots[-1]), starts[1] + len(constants[-1])
        return Program(
            list(self._routines),
            _stages(forward + backward[::-1]),
            np.concatenate(slots),
            np.concatenate(constants),
            self._memory,
            self._trace.starts[1],
            self._sums,
            offset,
            self._lanes,
            sum(map(_cost, self._items)),
        )


def _stages(items: list[tuple[int, ...] | ForeignCall]) -> list[Array | ForeignCall]:
    stages: list[Array | ForeignCall] = []
    for _, run in groupby(items, type):
        alike = list(run)
        stages += [each for each in alike if isinstance(each, ForeignCall)] or [np.array(alike)]
    return stages


def _cost(item: Loop | ForeignCall) -> float:
    if isinstance(item, ForeignCall):
        cells = getattr(item.statement.op, "cells", 0) + len(item.elements)
        return float(
            _FOREIGN_CALL + _FOREIGN_ELEMENT * (cells + sum(arg.size for arg in item.statement.args))
        )
    row = sum(PRIMITIVES[step.primitive].cost for step in item.kernel.steps) + 2 * len(item.variables)
    return item.rows * row * (1 if item.kernel.result is Result.TERM else 2)
