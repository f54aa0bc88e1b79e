"""Means and variances that keep their digits, or say that they have not."""

from typing import cast

import numpy as np

from ppl.distributions.numerics.types import Array, Pair


def weighted_sum(weights: Array, values: Array, axis: int = 0) -> Array:
    """Values of no weight count for nothing, even if they are infinite or NaN."""
    return cast(Array, np.where(weights == 0, 0.0, weights * values).sum(axis=axis))


def softmax(log_weights: Array) -> Array:
    """Weights that sum to 1 along the first axis, even if their logs are too large to subtract exactly."""
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return cast(Array, weights / weights.sum(axis=0))


def weighted_moments(weights: Array, values: Array, axis: int = 0) -> Pair:
    """By the corrected two-pass algorithm (Chan, Golub and LeVeque 1983), since the mean is rounded."""
    mean = weighted_sum(weights, values, axis)
    offsets = values - np.expand_dims(mean, axis)
    squares = np.where(weights == 0, 0.0, weights * offsets * offsets).sum(axis=axis)
    corrected = np.maximum(squares - np.square(weighted_sum(weights, offsets, axis)), 0)
    return mean, np.where(np.isfinite(squares), corrected, squares)


def unless_cancelled(mean: Array, variance: Array, size: Array, log_probability: Array) -> Pair:
    """NaN where the variance is a small difference of terms of this size, and so has lost digits."""
    lost = variance * 2e4 < size * (10 + np.abs(log_probability))
    return np.where(lost, np.nan, mean), np.where(lost, np.nan, variance)
