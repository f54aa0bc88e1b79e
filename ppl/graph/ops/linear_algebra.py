"""Matrix operations. A matrix that fails gives NaN for itself alone, not an error for its batch."""

from collections.abc import Sequence

import numpy as np

from ppl.distributions.numerics.matrices import cholesky
from ppl.graph import intervals
from ppl.graph.operation import Array, Bounds, Kind, Operand, Operation, Shape


def inverse(matrix: Array) -> Array:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(matrix).sign == 0)[..., None, None]
        return np.where(singular, np.nan, np.linalg.inv(np.where(singular, np.eye(matrix.shape[-1]), matrix)))


def _triangle(matrix: Array) -> Array:
    upper = np.asarray(np.linalg.qr(matrix, mode="r"))
    return np.where(np.diagonal(upper, axis1=-2, axis2=-1)[..., None] < 0, -upper, upper)


def _cholesky_gradient(cotangent: Array, lower: Array) -> Array:
    middle = np.tril(lower.mT @ np.tril(cotangent))
    middle = middle + np.tril(middle, -1).mT
    unwound = inverse(lower)
    return np.asarray(unwound.mT @ middle @ unwound / 2)


class _OnMatrix(Operation):
    ranks: tuple[int, ...] = (2,)
    settings = ()

    def core_shape(self, *cores: Shape) -> Shape:
        return cores[0]


class MatrixVector(_OnMatrix):
    name = "matvec"
    ranks = (2, 1)
    linear_in = ((0,), (1,))
    rational = True

    def core_shape(self, *cores: Shape) -> Shape:
        return cores[0][:1]

    def kind(self, args: Sequence[Operand]) -> Kind:
        return max(Kind.INT, args[0].kind, args[1].kind)

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        count = float(args[1].shape[-1])
        return intervals.multiply(intervals.multiply(args[0].bounds, args[1].bounds), (count, count))

    def value(self, *args: Array) -> Array:
        matrix, vector = args
        return vector @ matrix.T if matrix.ndim == 2 else (matrix @ vector[..., None])[..., 0]

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return self.value(args[0].mT, cotangent) if position else cotangent[..., None] * args[1][..., None, :]


class Cholesky(_OnMatrix):
    name = "cholesky"

    def value(self, *args: Array) -> Array:
        return np.asarray(cholesky(args[0]))

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return _cholesky_gradient(cotangent, result)


class Inverse(_OnMatrix):
    name = "inv"

    def value(self, *args: Array) -> Array:
        return inverse(args[0])

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return np.asarray(-result.mT @ cotangent @ result.mT)


class Determinant(_OnMatrix):
    name = "det"

    def core_shape(self, *cores: Shape) -> Shape:
        return ()

    def value(self, *args: Array) -> Array:
        """That of whole numbers is whole, so that `det(m) == 0` does not rest on round-off."""
        found, is_whole = np.linalg.det(args[0]), np.all(args[0] == np.floor(args[0]), axis=(-2, -1))
        return np.asarray(np.where(is_whole, np.round(found) + 0.0, found))

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return np.asarray((cotangent * result)[..., None, None] * inverse(args[0]).mT)


class Triangle(_OnMatrix):
    """The R of a tall matrix's QR factors, with no negative number on its diagonal."""

    name = "triangle"

    def core_shape(self, *cores: Shape) -> Shape:
        return cores[0][1], cores[0][1]

    def value(self, *args: Array) -> Array:
        return _triangle(args[0])

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return np.asarray(args[0] @ (2 * _cholesky_gradient(cotangent.mT, result.mT)))
