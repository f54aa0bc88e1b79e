"""What must hold of a matrix for an operation on it to have a value.

Each test is one operation on the matrix itself. One that read the NaN in a failed result would miss it under
enumeration, whose tables hold no NaN.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ppl.graph.operation import Array, Bounds, Kind, Operand, Operation
from ppl.graph.ops.linear_algebra import Cholesky, inverse

_SINGULAR = 1e15  # round-off that is magnified this much leaves no digit
_ASYMMETRY = 1e-6  # relative; what may part the two halves of a matrix that was typed or computed


class MatrixTest(Operation):
    ranks, settings = (2,), ()

    def __init__(self, holds: Callable[[Array], Array]) -> None:
        self.name, self._holds = holds.__name__, holds

    def kind(self, args: Sequence[Operand]) -> Kind:
        return Kind.BOOL

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return 0.0, 1.0

    def value(self, *args: Array) -> Array:
        return np.asarray(self._holds(args[0]), float)


def is_invertible(matrices: Array) -> Array:
    return np.asarray((np.abs(matrices) @ np.abs(inverse(matrices)) < _SINGULAR).all(axis=(-2, -1)))


def has_cholesky_factor(matrices: Array) -> Array:
    lower = Cholesky().value(matrices)
    error = np.abs(lower @ lower.mT - matrices).max(axis=(-2, -1))
    return np.asarray(error <= _ASYMMETRY * np.abs(matrices).sum(axis=(-2, -1)))
