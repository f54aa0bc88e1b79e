"""Determinants of whole numbers, which are exact where floats would lose them to cancellation."""

import math

import numpy as np

from ppl.graph.node import EXACT_INTEGERS, as_floats
from ppl.graph.operation import Array
from ppl.graph.ops.linear_algebra import Determinant, inverse
from ppl.interpreter.context import Context
from ppl.interpreter.integers import require_nearly_always
from ppl.interpreter.matrix_checks import MatrixTest
from ppl.interpreter.modular import growth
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


def _is_ill_conditioned(matrices: Array) -> Array:
    """By how much relative errors in the elements are magnified in the determinant."""
    magnification = np.abs(matrices * inverse(matrices).mT).sum(axis=(-2, -1))
    return np.asarray(~(magnification < _WELL_CONDITIONED) & np.isfinite(matrices).all(axis=(-2, -1)))


class _WholeDeterminant(Determinant):
    name = "whole det"

    def value(self, *args: Array) -> Array:
        found = np.array(super().value(*args))
        is_large = np.maximum(np.linalg.norm(args[0], axis=-1), 1).prod(axis=-1) >= _WELL_CONDITIONED
        for index in map(tuple, np.argwhere(is_large & _is_ill_conditioned(args[0]))):
            exact = _bareiss([[*map(int, row)] for row in args[0][index]])
            found[index] = as_floats(np.array(exact, object))
        return found


def _determinant_keeps_digits(matrices: Array) -> Array:
    is_rounded = np.abs(matrices).max(axis=(-2, -1)) >= EXACT_INTEGERS
    return np.asarray(~(is_rounded & _is_ill_conditioned(matrices)))


def whole_determinant(context: Context, matrix: Tensor) -> Tensor:
    """Elements that floats have already rounded are refused where their last digits would decide."""
    count, largest = matrix.shape[-1], growth(matrix.node, context.growths).magnitude
    log_bound = count * math.log(max(largest, 1) * math.sqrt(count))  # Hadamard's
    if context.fractions or count > _MOST_ROWS or log_bound < math.log(_WELL_CONDITIONED):
        return context.compute(Determinant(), matrix)
    if largest >= EXACT_INTEGERS:
        require_nearly_always(
            context,
            context.compute(MatrixTest(_determinant_keeps_digits), matrix),
            "`det` needs the last digits of a number that can be too large to keep them",
            "write it out as sums of products, which are exact",
        )
    return context.compute(_WholeDeterminant(), matrix)
