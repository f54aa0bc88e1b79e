"""Functions of traced arrays, built from the primitives. Like the graph's, they act on last axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import islice
from operator import add

import numpy as np

from ppl.compiler.trace import Traced, distinct_rows
from ppl.distributions.numerics.special import HALF_LOG_TWO_PI

_SHORT_SUM = 8  # terms that are added in registers rather than in memory
_MOST_COLUMNS = 256  # of a data matrix whose product is written out column by column
_SPARSE = 0.25  # the share of entries that are not zero


def log(x: Traced) -> Traced:
    return x.apply("log")


def log1p(x: Traced) -> Traced:
    return x.apply("log1p")


def exp(x: Traced) -> Traced:
    return x.apply("exp")


def softplus(x: Traced) -> Traced:
    return x.apply("softplus")


def square(x: Traced) -> Traced:
    return x * x


def times(count: Traced, x: Traced) -> Traced:
    """With 0 times anything equal to 0."""
    return count * x if count.constant is not None and count.array.all() else count.apply("times", x)


def where(truth: Traced, then: Traced, otherwise: Traced) -> Traced:
    if truth.constant is None:
        return truth.apply("select", then, otherwise)
    return truth.trace.of_elements(np.where(truth.array != 0, then.elements, otherwise.elements))


def provided(log_weight: Traced, *truths: Traced) -> Traced:
    """-inf wherever one of the truths fails."""
    return reduce(lambda x, truth: x if truth.always(1) else x.apply("provided", truth), truths, log_weight)


def defined(x: Traced, *truths: Traced) -> Traced:
    """NaN wherever one of the truths fails."""
    return reduce(lambda x, truth: x if truth.always(1) else x.apply("defined", truth), truths, x)


def lgamma(x: Traced) -> Traced:
    """Of positive numbers."""
    return (x - 0.5) * log(x) - x + HALF_LOG_TWO_PI + x.apply("stirling error")


def log_rising(a: Traced, count: Traced) -> Traced:
    """lgamma(a + count) - lgamma(a), which keeps its digits however large `a` is."""
    errors = (a + count).apply("stirling error") - a.apply("stirling error")
    return (a + count - 0.5) * log1p(count / a) + count * (log(a) - 1.0) + errors


def log_beta(a: Traced, b: Traced) -> Traced:
    small, large = a.apply("minimum", b), b.apply("maximum", a)
    tied = a.apply("equal", b)  # each argument must then still get its own gradient
    return lgamma(small) - log_rising(where(tied, b, large), small)


def stack(columns: Sequence[Traced], axis: int = -1) -> Traced:
    elements = np.broadcast_arrays(*[column.elements for column in columns])
    return columns[0].trace.of_elements(np.stack(elements, axis))


def concatenate(parts: Sequence[Traced]) -> Traced:
    return parts[0].trace.of_elements(np.concatenate([part.elements for part in parts], -1))


def total(x: Traced) -> Traced:
    *loops, length = x.shape
    if 0 < length <= _SHORT_SUM and x.array.size > length:
        return reduce(add, [x[..., k] for k in range(length)])
    return x.trace.scatter(x.moved(np.ravel), np.arange(math.prod(loops)).repeat(length), tuple(loops))


def fold(primitive: str, x: Traced) -> Traced:
    """The last axis under an associative primitive, by halving it."""
    while (length := x.shape[-1]) > 1:
        half = length // 2
        pairs = x[..., :half].apply(primitive, x[..., half : 2 * half])
        x = concatenate([pairs, x[..., -1:]]) if length % 2 else pairs
    return x[..., 0]


def cumulative_sum(x: Traced) -> Traced:
    """The running totals of neighbouring pairs give every other one (Ladner and Fischer, 1980)."""
    length = x.shape[-1]
    if length == 1:
        return x
    odd = cumulative_sum(x[..., : length - 1 : 2] + x[..., 1::2])
    elements = x.elements.copy()
    elements[..., 1::2] = odd.elements
    if length > 2:
        elements[..., 2::2] = (odd[..., : (length - 1) // 2] + x[..., 2::2]).elements
    return x.trace.of_elements(elements)


def matvec(matrix: Traced, vector: Traced) -> Traced:
    if matrix.constant is None or len(matrix.shape) > 2 or len(vector.shape) > 1:
        return total(matrix * vector[..., None, :])
    height, width = matrix.shape
    if width > min(height, _MOST_COLUMNS) or np.count_nonzero(matrix.array) < _SPARSE * height * width:
        rows, columns = np.nonzero(matrix.array)
        return matrix.trace.scatter(vector[columns], rows, (height,), matrix.array[rows, columns])
    used = [k for k in range(width) if not vector[k].always(0)]
    if not used:
        return matrix.trace.constant(np.zeros(height))
    return _by_columns(matrix[:, used], vector[used])


def _by_columns(matrix: Traced, vector: Traced) -> Traced:
    """Only whole rows are pooled. Pooling each product would put it in memory, which costs more.

    Each product is added as soon as it is made, so that a full loop leaves few sums to the next.
    """
    trace, (first, rows) = matrix.trace, distinct_rows(list(matrix.array.T)) or (slice(None), slice(None))
    columns, plus = matrix[first], partial(trace.apply, "add", pool=False)
    (width,) = vector.shape
    products = (trace.apply("multiply", columns[:, k], vector[k], pool=False) for k in range(width))
    # Short sums that are independent of each other overlap in the processor.
    return reduce(plus, (reduce(plus, islice(products, 4)) for _ in range(0, width, 4)))[rows]


def cholesky(matrix: Traced) -> Traced:
    """NaN from the first pivot that is not positive. Its gradient is symmetric, as the tape's is."""
    size, zero = matrix.shape[-1], matrix.trace.constant(0.0)
    matrix = (matrix + matrix.moved(lambda array: array.mT)) * 0.5
    lower = np.full(matrix.shape, zero.elements)
    for k in range(size):
        column = matrix[..., k:, k]
        if k:
            done = matrix.trace.of_elements(lower[..., k:, :k])
            column = column - total(done * done[..., :1, :])
        lower[..., k:, k] = (column / column[..., :1].apply("sqrt")).elements
    return matrix.trace.of_elements(lower)


def solve_lower(lower: Traced, x: Traced) -> Traced:
    solved = []
    for k in range(lower.shape[-1]):
        solved.append(x[..., 0] / lower[..., k, k])
        if k + 1 < lower.shape[-1]:
            x = x[..., 1:] - lower[..., k + 1 :, k] * solved[-1][..., None]
    return stack(solved)


def inverse_of_upper(upper: Traced) -> Traced:
    """Each row of the inverse solves a system in the transpose."""
    lower = upper.moved(lambda array: array.mT[..., None, :, :])
    return solve_lower(lower, upper.trace.constant(np.eye(upper.shape[-1])))


def inverse(matrix: Traced) -> Traced:
    """By QR factors, which need no pivoting. The identity beside the matrix becomes Q's transpose."""
    size = matrix.shape[-1]
    identity = matrix.trace.constant(np.broadcast_to(np.eye(size), matrix.shape))
    upper = triangle(concatenate([matrix, identity]))[..., :size, :]
    rotation = upper[..., size:].moved(lambda array: array.mT)
    return total(inverse_of_upper(upper[..., :size])[..., None, :] * rotation[..., None, :, :])


def triangle(matrix: Traced) -> Traced:
    """The R of the QR factors, by modified Gram-Schmidt, which is stable for R (Björck, 1967)."""
    columns, size = matrix.moved(lambda array: array.mT), matrix.shape[-1]
    upper = np.full((*matrix.shape[:-2], size, size), matrix.trace.constant(0.0).elements)
    for k in range(size):
        first = columns[..., :1, :]
        products = total(columns * first)
        upper[..., k, k:] = (products / products[..., :1].apply("sqrt")).elements
        if k + 1 < size:
            columns = columns[..., 1:, :] - (products[..., 1:] / products[..., :1])[..., None] * first
    return matrix.trace.of_elements(upper)
