"""Triangular factors of batches of matrices. Nothing raises: a matrix that has none gives NaN."""

from typing import cast

import numpy as np

from ppl.distributions.numerics.arrays import floats, sums_of_others
from ppl.distributions.numerics.types import UNKNOWN, Array, Mask

_ROUND_OFF = 1e-9


def _correlation_eigenvalue(matrix: Array) -> Array:
    """The least eigenvalue once the diagonal is scaled to 1, or NaN if the matrix is not symmetric."""
    (matrix,) = floats(matrix)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        return UNKNOWN
    size = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    size = np.where(size > 0, size, size.max(axis=-1, keepdims=True) + (size == 0).all(-1, keepdims=True))
    scaled = matrix / size[..., None] / size[..., None, :]
    symmetric = np.asarray((np.abs(scaled - scaled.mT) <= _ROUND_OFF).all(axis=(-2, -1)))
    least = np.linalg.eigvalsh(np.where(symmetric[..., None, None], scaled, 0.0))[..., 0]
    return np.where(symmetric, least, np.nan)


def is_semi_definite(matrix: Array) -> Mask:
    return _correlation_eigenvalue(matrix) >= -_ROUND_OFF


def is_definite(matrix: Array) -> Mask:
    return _correlation_eigenvalue(matrix) > 1e-15


def is_symmetric(matrix: Array) -> Mask:
    """Or NaN. Each pair of elements is compared on the scale of its two diagonal ones."""
    size = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    apart = np.abs(matrix - matrix.mT) > _ROUND_OFF * size[..., None] * size[..., None, :]
    return cast(Mask, ~apart.any(axis=(-2, -1)))


def is_lower_factor(matrix: Array) -> Mask:
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    return cast(Mask, (np.triu(matrix, 1) == 0).all(axis=(-2, -1)) & (diagonal >= 0).all(axis=-1))


def cholesky(matrix: Array) -> Array:
    """The lower factor of a semi-definite matrix: a direction without variance gets a zero column."""
    (matrix,) = floats(matrix)
    try:
        return cast(Array, np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        factor = np.zeros_like(matrix)
    for j in range(matrix.shape[-1]):
        column = matrix[..., j:, j] - np.einsum("...ik,...k->...i", factor[..., j:, :j], factor[..., j, :j])
        positive = column[..., :1] > 1e-14 * matrix[..., j, j, None]
        factor[..., j:, j] = column / np.sqrt(np.where(positive, column[..., :1], np.inf))
    return np.where(is_semi_definite(matrix)[..., None, None], factor, np.nan)


def solve_lower(factor: Array, vector: Array) -> Array:
    """z with factor @ z = vector. Substitution spares each copy a factorisation of its own."""
    z = np.empty((vector.shape[-1], *np.broadcast_shapes(factor.shape[:-2], vector.shape[:-1])))
    for i in range(len(z)):
        known = np.einsum("...k,k...->...", factor[..., i, :i], z[:i])
        z[i] = (vector[..., i] - known) / factor[..., i, i]
    return np.moveaxis(z, 0, -1)


def solve_transposed(factor: Array, vector: Array) -> Array:
    """z with transpose(factor) @ z = vector."""
    return solve_lower(factor.mT[..., ::-1, ::-1], vector[..., ::-1])[..., ::-1]


def solve_columns(factor: Array, matrix: Array) -> Array:
    """Z with factor @ Z = matrix."""
    return solve_lower(factor[..., None, :, :], matrix.mT).mT


def inverse_of_lower(factor: Array) -> Array:
    return solve_columns(factor, np.eye(factor.shape[-1]))


def log_diagonal(factor: Array) -> Array:
    """The log determinant of a triangular matrix."""
    return cast(Array, np.log(np.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1))


def share_covariance(shares: Array) -> Array:
    """The covariance matrix of the indicators of one choice with these probabilities."""
    others = np.where(np.eye(shares.shape[-1]), sums_of_others(shares)[..., None, :], -shares[..., None, :])
    return shares[..., None] * others
