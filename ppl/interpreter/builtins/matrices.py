"""Functions of matrices."""

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import constant
from ppl.graph.operation import Kind
from ppl.graph.ops import linear_algebra
from ppl.interpreter import arithmetic
from ppl.interpreter.arithmetic import truth
from ppl.interpreter.builtins.reductions import along_axis
from ppl.interpreter.builtins.registry import builtin
from ppl.interpreter.builtins.sequences import eye
from ppl.interpreter.context import Context
from ppl.interpreter.determinants import whole_determinant
from ppl.interpreter.matrix_checks import MatrixTest, has_cholesky_factor, is_invertible
from ppl.interpreter.pairing import aligned_by_key, aligned_if_alike, warn_if_by_position
from ppl.interpreter.values import selection
from ppl.interpreter.values.arrays import numbers, tensor_of, whole_number
from ppl.interpreter.values.types import Tensor, Value, is_keyed, shown_shape, simplified

_LARGEST_POWER = 10**18


@builtin
def diag(context: Context, x: Value) -> Value:
    """The diagonal of a matrix, or the matrix with a vector on its diagonal."""
    tensor = numbers(x, "diag")
    if tensor.ndim == 1:
        identity = eye(context, tensor.shape[0])
        return selection.where(truth(context, identity), tensor, Tensor(constant(0)))
    if tensor.ndim != 2:
        raise PplError(f"diag needs a vector or a matrix, but this has {shown_shape(tensor.shape)}")
    return tensor.like(build.diagonal(tensor.node))


@builtin
def transpose(context: Context, x: Value) -> Value:
    """The array with its axes reversed."""
    tensor = tensor_of(x, "transpose")
    axes = [*range(tensor.depth), *range(tensor.node.ndim - 1, tensor.depth - 1, -1)]
    return simplified(tensor.like(build.transpose(tensor.node, axes)))


@builtin
def outer(context: Context, a: Value, b: Value) -> Value:
    """The matrix of the products a[i] * b[j]."""
    left, right = (along_axis(numbers(each, "outer"), None, "outer") for each in aligned_if_alike(a, b))
    context.note_spread("`outer`", right)
    return arithmetic.arithmetic(context, "*", left.reshaped((*left.shape, 1)), right)


def _square(context: Context, x: Value, name: str) -> Tensor:
    matrix = numbers(x, name)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2] or not matrix.shape[-1]:
        raise PplError(f"{name} needs a square matrix, but this is {shown_shape(matrix.shape)}")
    context.note_spread(f"`{name}`", matrix)
    return matrix


@builtin
def inv(context: Context, matrix: Value) -> Value:
    """The inverse of a matrix."""
    square = _square(context, matrix, "inv")
    result = context.compute(linear_algebra.Inverse(), square)
    if not square.node.smooth:
        holds = context.compute(MatrixTest(is_invertible), square)
        context.require(holds, "this matrix is singular, so it has no inverse")
    return result


@builtin
def matrix_power(context: Context, matrix: Value, n: Value) -> Value:
    """The product of n copies of a matrix, or of its inverse if n is negative."""
    square, count = _square(context, matrix, "matrix_power"), whole_number(n, "matrix_power's n")
    if abs(count) > _LARGEST_POWER:
        raise PplError("matrix_power's n is too large: the limit is 10^18")
    base: Value = inv(context, square) if count < 0 else square
    power = eye(context, square.shape[-1])
    for digit in f"{abs(count):b}":
        power = arithmetic.matrix_product(context, power, power)
        if digit == "1":
            power = arithmetic.matrix_product(context, power, base)
    return power


@builtin
def solve(context: Context, matrix: Value, b: Value) -> Value:
    """The x for which matrix @ x is b."""
    matrix, b = aligned_by_key("solve", matrix, b)
    if is_keyed(matrix) != is_keyed(b):
        warn_if_by_position(context, "solve", matrix if is_keyed(matrix) else b)
    return arithmetic.matrix_product(context, inv(context, matrix), numbers(b, "solve"))


@builtin
def det(context: Context, matrix: Value) -> Value:
    """The determinant of a matrix."""
    square = _square(context, matrix, "det")
    if square.node.kind < Kind.REAL:
        return simplified(whole_determinant(context, square))
    return simplified(context.compute(linear_algebra.Determinant(), square))


@builtin
def cholesky(context: Context, matrix: Value) -> Value:
    """The lower triangular L for which L @ transpose(L) is the matrix."""
    square = _square(context, matrix, "cholesky")
    lower = context.compute(linear_algebra.Cholesky(), square)
    holds = context.compute(MatrixTest(has_cholesky_factor), square)
    context.require(
        holds,
        "cholesky's matrix must be symmetric and positive definite",
        of=square if square.node.sources else None,
    )
    return lower
