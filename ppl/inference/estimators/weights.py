"""Arithmetic on importance weights: effective sample sizes, resampling and the grouped jackknife."""

import math

import numpy as np

from ppl.graph.operation import Array

GROUPS = 32  # standard errors come from leaving out each of this many groups of draws in turn


def without_overflow(log_weights: Array) -> Array:
    """Overflow in a far-out draw gives it no weight."""
    return np.where(log_weights < np.inf, log_weights, -np.inf)


def relative(log_weights: Array) -> Array:
    """Weights of which the greatest is 1, unless all are 0."""
    peak = log_weights.max()
    return np.exp(log_weights - peak) if peak > -np.inf else np.zeros(len(log_weights))


def effective_size(weights: Array) -> float:
    """Kish's (1965)."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0


def power_for(log_weights: Array, size: float, most: float) -> float:
    """The greatest power of the weights, up to `most`, that keeps this effective sample size."""
    gaps = log_weights[log_weights > -np.inf] - log_weights.max()
    if effective_size(np.exp(most * gaps)) >= size:
        return most
    low, high = -700.0, math.log(most)
    for _ in range(18):
        middle = (low + high) / 2
        enough = effective_size(np.exp(math.exp(middle) * gaps)) >= size
        low, high = (middle, high) if enough else (low, middle)
    return math.exp(low)


def resampled(weights: Array, count: int, generator: np.random.Generator) -> Array:
    """The rows that systematic resampling keeps."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals / totals[-1], (np.arange(count) + generator.random()) / count, side="right")


def jackknife_means(sums: Array, totals: Array) -> Array:
    """From each group's weighted sum and total weight: the mean, and then the mean without each group."""
    kept = 1 - np.eye(GROUPS + 1, GROUPS, -1)
    return np.asarray(np.tensordot(kept, sums, 1).T / (kept @ totals)).T


def log_jackknife_means(values: Array, groups: Array) -> Array:
    return np.log(jackknife_means(np.bincount(groups, values, GROUPS), np.bincount(groups, None, GROUPS)))


def standard_error(rows: Array) -> Array:
    """Of the first row, by the jackknife, from the rows that each leave out a group."""
    others = rows[1:] - rows[:1]
    return np.asarray(np.sqrt((len(others) - 1) * others.var(axis=0)))


def with_least_error(rows: Array, error: Array | float) -> Array:
    """The same estimate, with a standard error of at least this much."""
    short = np.sqrt(np.maximum(np.square(error) - standard_error(rows) ** 2, 0) / (GROUPS - 1))
    signs = np.concatenate([[0], (-1) ** np.arange(GROUPS)])
    return np.asarray(rows + np.multiply.outer(signs, short))
