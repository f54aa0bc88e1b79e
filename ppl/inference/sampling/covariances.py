"""The covariance by which both kinds of HMC move.

It is the geometric mean of the draws' covariance and the inverse of their gradients', which for a Gaussian is
exact from few draws, where either alone is noisy.
"""

import numpy as np

from ppl.graph.operation import Array


def fitted_covariance(positions: Array, gradients: Array) -> Array:
    """From centred rows. The fewer they are for each column, the more it is drawn towards the identity."""
    count, dimension = positions.shape
    ridge = max((dimension / count) ** 4, 1e-10) * np.eye(dimension)
    spread, stiffness = (x.T @ x / count + ridge for x in (positions, gradients))
    root, inverse_root = matrix_power(stiffness, 0.5), matrix_power(stiffness, -0.5)
    return np.asarray(inverse_root @ matrix_power(root @ spread @ root, 0.5) @ inverse_root)


def matrix_power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 1e-16) ** exponent) @ vectors.T)


def trimmed(x: Array, units: Array) -> Array:
    """For rows about their median: centred, with the farthest few drawn in so that a tail sets no scale."""
    sizes = np.abs(x / (units + 1e-300)).max(axis=1)
    x = x * np.minimum(1, np.quantile(sizes, 0.95) / np.maximum(sizes, 1e-300))[:, None]
    return np.asarray(x - x.mean(axis=0))
