"""Determinants of whole numbers, which are exact where floats would lose them to cancellation."""

import math
from functools import partial

import numpy as np

from ppl.graph import build
from ppl.graph.node import EXACT_INTEGERS, apply, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import Determinant, Inverse
from ppl.interpreter.context import Context
from ppl.interpreter.integers import require_nearly_always
from ppl.interpreter.modular import growth
from ppl.interpreter.values.arrays import lifted
from ppl.interpreter.values.types import Tensor

_WELL_CONDITIONED = 2.0**20  # round-off that is magnified less than this leaves about ten good digits
_MOST_ROWS = 64  # exact elimination of more takes over 0.1 s for each matrix


def _bareiss(rows: list[list[int]]) -> int:
    """Fraction-free elimination (Bareiss 1968): every division is even."""
    sign = pivot = 1
    while rows:
        place = next((place for place, row in enumerate(rows) if row[0]), None)
        if place is None:
            return 0
        (head, *top), sign = rows.pop(place), -sign if place % 2 else sign
        rows = [
            [(head * each - first * above) // pivot for each, above in zip(row, top)] for first, *row in rows
        ]
        pivot = head
    return sign * pivot


class _WholeDeterminant(Determinant):
    """Of a matrix, and of whether floats will do for it."""

    name, ranks = "whole det", (2, 0)

    def value(self, *args: Array) -> Array:
        shape = np.broadcast_shapes(args[0].shape[:-2], args[1].shape)
        matrices = np.broadcast_to(args[0], shape + args[0].shape[-2:])
        found = np.array(np.linalg.det(matrices))
        for index in map(tuple, np.argwhere((args[1] == 0) & np.isfinite(matrices).all(axis=(-2, -1)))):
            found[index] = as_floats(
                np.array(_bareiss([[*map(int, row)] for row in matrices[index]]), object)
            )
        return found


def whole_determinant(context: Context, matrix: Tensor) -> Tensor:
    """Elements that floats have already rounded are refused where their last digits would decide."""
    plain, count = context.compute(Determinant(), matrix), matrix.shape[-1]
    largest = growth(matrix.node, context.growths).magnitude
    log_bound = count * math.log(max(largest, 1) * math.sqrt(count))  # Hadamard's
    if count > _MOST_ROWS or log_bound < math.log(_WELL_CONDITIONED):
        return plain
    shares = matrix.node * build.move_axis(apply(Inverse(), matrix.node), -1, -2)
    magnification = build.total(apply(elementwise.ABSOLUTE, shares), 2)
    floats_do = matrix.like(apply(elementwise.LESS, magnification, constant(_WELL_CONDITIONED)))
    if largest >= EXACT_INTEGERS:
        is_small = build.less(apply(elementwise.ABSOLUTE, matrix.node), EXACT_INTEGERS)
        require_nearly_always(
            context,
            matrix.like(build.either(floats_do.node, build.reduce(structural.ALL, is_small, 2))),
            "`det` needs the last digits of a number that can be too large to keep them",
            "write it out as sums of products, which are exact",
        )
    return lifted(partial(apply, _WholeDeterminant()), matrix, floats_do, ranks=(2, 0))
