"""Sums and ratios of arrays that hold either floats or exact fractions."""

from fractions import Fraction

import numpy as np

from ppl.graph.operation import Array


def sum_by(values: Array, targets: Array, size: int) -> Array:
    """The rows of `values` added up by their targets."""
    if values.dtype != object and values.ndim == 1:
        return np.bincount(targets, values, size).astype(float, copy=False)
    if values.dtype != object:
        width = values.shape[1]
        cells = (targets[:, None] * width + np.arange(width)).ravel()
        return sum_by(values.ravel(), cells, size * width).reshape(size, width)
    totals = np.zeros((size, *values.shape[1:]), object)
    np.add.at(totals, targets, values)
    return totals


def ratio(numerator: Array, denominator: Array) -> Array:
    """0 where the denominator is, and exact for fractions."""
    if numerator.dtype != object:
        return np.where(denominator == 0, 0.0, numerator / np.where(denominator == 0, 1.0, denominator))
    return exact_ratio(numerator, denominator)


def exact_ratio(numerator: Array, denominator: Array) -> Array:
    return np.asarray(np.frompyfunc(lambda a, b: Fraction(a) / b if b else 0, 2, 1)(numerator, denominator))
