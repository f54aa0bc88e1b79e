"""Special functions and lookups that some families' densities need, in traced arithmetic."""

from __future__ import annotations

import math

import numpy as np

from ppl.compiler.arrays import exp, log, total, where
from ppl.compiler.trace import Traced

_CONCENTRATED = 50.0  # up to here 32 points give the Bessel function to round-off; from here a series does
_POINTS, _TERMS = 32, 12


def log_scaled_bessel(kappa: Traced) -> Traced:
    """log(I0(kappa)) - kappa."""
    falls = np.cos((np.arange(_POINTS) + 0.5) * math.pi / _POINTS) - 1
    by_midpoints = log(total(exp(kappa[..., None] * kappa.trace.constant(falls))) / _POINTS)
    is_large = kappa > _CONCENTRATED
    large, series = where(is_large, kappa, kappa.trace.constant(_CONCENTRATED)), kappa.trace.constant(1.0)
    for k in range(_TERMS, 0, -1):
        series = 1.0 + series * ((2 * k - 1) ** 2 / (8 * k)) / large
    return where(is_large, log(series) - 0.5 * log(math.tau * large), by_midpoints)


def at_index(vectors: Traced, index: np.ndarray) -> Traced:
    """From each vector, the element at a constant position. A gap, or one beyond, takes the nearest."""
    places = np.clip(np.nan_to_num(index), 0, vectors.shape[-1] - 1).astype(np.intp)
    shape = np.broadcast_shapes(vectors.shape[:-1], places.shape)
    elements = np.broadcast_to(vectors.elements, shape + vectors.shape[-1:])
    chosen = np.take_along_axis(elements, np.broadcast_to(places, shape)[..., None], -1)
    return vectors.trace.of_elements(chosen[..., 0])
