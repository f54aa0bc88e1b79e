"""Running a compiled program, in memory of its own."""

from __future__ import annotations

import threading

import numpy as np

from ppl.compiler import jit
from ppl.compiler.fusion import ForeignCall
from ppl.compiler.program import Program
from ppl.compiler.trace import is_variable
from ppl.graph.operation import Array
from ppl.graph.ops.structural import sum_to

_CACHE_LINE = 64
_CHEAP = 10**5  # a gradient's cost, below which Python's own counts for much
_MOST_LANES = 32


def _aligned_zeros(rows: int, lanes: int) -> Array:
    spare = np.zeros(rows * lanes + _CACHE_LINE // 8)
    start = -spare.ctypes.data % _CACHE_LINE // 8
    return spare[start : start + rows * lanes].reshape(rows, lanes)


class Evaluator:
    """Write a point into each column of `point`, and `run`. One thread may use it at a time.

    With several `blocks` of lanes, each call does more work, so that Python's own counts for less.
    """

    def __init__(self, program: Program, blocks: int = 1) -> None:
        self.program, self.width, size = program, blocks * program.lanes, program.dimension
        self._offsets = 8 * (self.width * program.slots + program.lanes * np.arange(blocks)[:, None])
        self._values, self._adjoints = (_aligned_zeros(len(program.memory), self.width) for _ in range(2))
        self._values[:] = program.memory[:, None]
        self.point, self.gradient = self._values[:size], self._adjoints[:size]
        self._sums = self._values[size : size + program.sums]
        self._memory = self._values.ctypes.data, self._adjoints.ctypes.data
        self._driver, addresses = jit.compiled(program.routines)
        self._addresses, self._tables = np.array(addresses, np.int64), list[Array]()
        self._stages = [self._linked(stage) for stage in program.stages]
        self._latest: dict[int, tuple[list[Array], Array]] = {}

    def _linked(self, stage: Array | ForeignCall) -> tuple[int, int] | ForeignCall:
        """Where a table of loops starts and ends, once it holds addresses."""
        if isinstance(stage, ForeignCall):
            return stage
        routines, rows, offsets, constants = stage.T
        offsets = np.array([block.ctypes.data for block in self._offsets])[:, None] + 8 * offsets
        constants = self.program.constants.ctypes.data + 8 * constants
        table = np.stack(np.broadcast_arrays(self._addresses[routines], rows, offsets, constants), -1).copy(
            "C"
        )
        self._tables.append(table)
        return table.ctypes.data, table.ctypes.data + table.nbytes

    def run(self, with_density: bool = True) -> None:
        """Fills `gradient`. The log density itself often costs as much again, so it can be left out."""
        self._sums.fill(0.0)
        self._adjoints.fill(0.0)
        for stage in self._stages:
            if isinstance(stage, ForeignCall):
                with np.errstate(all="ignore"):
                    (self._pull_back if stage.backward else self._call)(stage)
            else:
                self._driver(*stage, *self._memory, with_density)

    @property
    def log_density(self) -> Array:
        """Of the latest run. It is -inf wherever it is not a finite number."""
        total = self._sums[0] + self.program.offset
        return np.where(total < np.inf, total, -np.inf)

    def log_density_and_gradient(self, points: Array) -> tuple[Array, Array]:
        """For any number of points, one a row."""
        log_densities, gradients, lanes = np.empty(len(points)), np.empty(points.shape), self.width
        for start in range(0, len(points), lanes):
            own = points[start : start + lanes]
            self.point[:, : len(own)], self.point[:, len(own) :] = own.T, own[:1].T
            self.run()
            log_densities[start : start + lanes] = self.log_density[: len(own)]
            gradients[start : start + lanes] = self.gradient.T[: len(own)]
        return log_densities, gradients

    def _call(self, call: ForeignCall) -> None:
        """As on a tape, the lanes are a first axis, which is padded to broadcast."""
        op, operands, shape, _ = call.statement
        lanes, ranks = self.width, op.ranks or (0,) * len(operands)
        loops = [operand.ndim - rank for operand, rank in zip(operands, ranks)]
        args = [
            self._values[operand.ravel()].T.reshape(lanes, *[1] * (max(loops) - own), *operand.shape)
            if is_variable(operand)
            else operand
            for operand, own in zip(operands, loops)
        ]
        result = op.value(*args)
        result = result if result.shape == (lanes, *shape) else np.broadcast_to(result, (lanes, *shape))
        self._latest[id(call.elements)] = args, result
        self._values[call.elements] = result.reshape(lanes, -1).T

    def _pull_back(self, call: ForeignCall) -> None:
        op, operands, _, smooth = call.statement
        args, result = self._latest[id(call.elements)]
        cotangent = self._adjoints[call.elements].T.reshape(result.shape)
        for position, vjp in zip(smooth, op.gradients(smooth, cotangent, result, *args) if smooth else ()):
            if vjp is not None:
                # A NaN comes from a branch that is not taken, or from a point that has no density.
                share = sum_to(np.where(np.isnan(vjp), 0.0, vjp), args[position].shape)
                np.add.at(self._adjoints, operands[position].ravel(), share.reshape(len(share), -1).T)


class CompiledFunction:
    """Gives log densities and gradients for rows of points, in any thread or process."""

    def __init__(self, program: Program) -> None:
        self._program, self._own = program, threading.local()

    def __reduce__(self) -> tuple[type, tuple[Program]]:
        return CompiledFunction, (self._program,)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        if not hasattr(self._own, "evaluator"):
            self._own.evaluator = Evaluator(self._program, blocks_for(self._program, _MOST_LANES))
        evaluator: Evaluator = self._own.evaluator
        return evaluator.log_density_and_gradient(points)


def blocks_for(program: Program, points: int) -> int:
    """How many blocks of lanes should move in step."""
    return points // program.lanes if program.cost < _CHEAP else 1
