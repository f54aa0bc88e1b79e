"""Pareto-smoothed importance sampling (PSIS) and its k-hat diagnostic (Vehtari et al., 2024)."""

import math

import numpy as np

from ppl.graph.operation import Array

_FEW_VALUES = 10
_ROUND_OFF = 1e-9


def khat_limit(count: int) -> float:
    """The greatest shape at which the average of this many draws is reliable."""
    return min(1 - 1 / math.log10(max(count, 10)), 0.7)


def khat(values: Array, efficiency: float = 1.0) -> float:
    """The Pareto shape of the largest of these non-negative numbers; -inf if they take few values.

    A Markov chain lingers in a tail, so the lower its `efficiency`, the more of its draws are fitted.
    """
    values = np.ravel(values)
    if not np.isfinite(values).all():
        return math.inf
    places, threshold = _tail(values, efficiency)
    return _fit(values[places] - threshold, threshold)[0]


def smoothed(weights: Array) -> tuple[Array, float]:
    """The weights with their largest replaced by the quantiles of the fitted tail, and its shape."""
    places, threshold = _tail(weights)
    shape, scale = _fit(weights[places] - threshold, threshold)
    if shape <= 0:
        return weights, shape
    log_beyond = np.log1p(-(np.arange(len(places)) + 0.5) / len(places))
    result = weights.copy()
    result[places] = np.minimum(threshold + scale * np.expm1(-shape * log_beyond) / shape, weights.max())
    return result, shape


def _tail(values: Array, efficiency: float = 1.0) -> tuple[Array, float]:
    """The places of the values above a threshold, in rising order."""
    length = int(min(len(values) / 5, 3 * math.sqrt(len(values) / efficiency)))
    if not length:
        return np.zeros(0, np.intp), 0.0
    places = np.argpartition(values, -length - 1)[-length - 1 :]
    places = places[np.argsort(values[places])]
    threshold = float(values[places[0]])
    return places[values[places] > threshold * (1 + _ROUND_OFF)], threshold


def _fit(excesses: Array, threshold: float) -> tuple[float, float]:
    """Shape and scale, by the posterior mean of Zhang and Stephens (2009), shrunk a little towards 1/2."""
    count = len(excesses)
    steps = np.count_nonzero(np.diff(excesses) > _ROUND_OFF * (threshold + excesses[1:]))
    if steps < _FEW_VALUES:
        return -math.inf, 0.0
    quartile = excesses[(count + 2) // 4 - 1]
    with np.errstate(all="ignore"):
        excesses = excesses / quartile
        points = 30 + math.isqrt(count)
        thetas = 1 / excesses[-1] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / 3
        shapes = np.log1p(-thetas[:, None] * excesses).mean(axis=1)
        profile = np.nan_to_num(count * (np.log(-thetas / shapes) - shapes - 1), nan=-np.inf)
        belief = np.exp(profile - profile.max())
        theta = thetas @ belief / belief.sum()
        shape = float(np.log1p(-theta * excesses).mean())
    if math.isnan(shape):
        return math.inf, math.inf
    return (count * shape + 5) / (count + 10), float(-shape / theta * quartile)
