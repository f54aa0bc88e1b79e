"""The mode and the shortest interval of weighted draws. Neither is a mean, so each needs its own error."""

import math

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.estimators.weighted_sample import WeightedSample
from ppl.inference.estimators.weights import GROUPS, standard_error, with_least_error

_BINS_PER_BANDWIDTH, _REACH = 16, 250  # the density is found this many bandwidths either side of its bulk
_QUARTER_WIDTH = 0.637  # of the central quarter of a standard Normal
_STRAY_GROUPS = 4  # no more may find another end by chance, if the whole sample's is clearly the right one


def shortest_interval(values: Array, weights: Array, mass: float) -> Array:
    """Among sorted values. Of several that are as short, the one that holds most."""
    firsts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    values, weights = values[firsts], np.add.reduceat(weights, firsts)
    above = np.cumsum(weights) / weights.sum()
    below = np.concatenate([[0.0], above[:-1]])
    ends = np.searchsorted(above, below + mass * (1 - 1e-12))
    starts = np.flatnonzero(ends < len(values))
    ends = np.maximum(ends[starts], starts)
    widths = np.nan_to_num(values[ends] - values[starts], nan=np.inf, posinf=np.inf)
    held = np.where(widths <= widths.min() * (1 + 1e-12), above[ends] - below[starts], -1.0)
    best = np.argmax(held >= held.max() - 1e-14)
    return values[[starts[best], ends[best]]]


def sampled_interval(sample: WeightedSample, x: Array, mass: float) -> Array:
    """Rows. Its error falls as the cube root of the sample size, so it is scaled down from each group's.

    But a jump between two rival ends does not shrink, and two errors span it.
    """
    order = np.argsort(x)
    values, weights, groups = x[order], sample.weights[order], sample.groups[order]
    whole = shortest_interval(values, weights, mass)
    members = [(groups == group) & (weights > 0) for group in range(GROUPS)]
    each = np.array(
        [shortest_interval(values[own], weights[own], mass) if own.any() else whole for own in members]
    )
    others = whole - (each - each.mean(axis=0)) / (math.sqrt(GROUPS - 1) * GROUPS ** (1 / 3))
    jumps = np.diff(np.sort(each, axis=0)[_STRAY_GROUPS:-_STRAY_GROUPS], axis=0).max(axis=0)
    rows = np.vstack([whole, others])
    return np.where(np.isfinite(rows).all(axis=0), with_least_error(rows, jumps / 2), rows)


def sampled_mode(sample: WeightedSample, x: Array) -> tuple[Array, bool]:
    """Rows for the peak of a kernel density estimate, and whether it stands clear of all other places.

    Its error includes how far the peak moves when the bandwidth is doubled, which bounds the bias.
    """
    order = np.argsort(x)
    lower, upper = shortest_interval(x[order], sample.weights[order], 0.25)
    bandwidth = 1.1 * (upper - lower) / _QUARTER_WIDTH * sample.ess ** (-1 / 7)
    if not 0 < bandwidth < math.inf:
        return np.full(GROUPS + 1, lower), bool(x.min() == x.max())
    step = bandwidth / _BINS_PER_BANDWIDTH
    first = max(x.min(), lower - _REACH * bandwidth) - bandwidth
    count = int((min(x.max(), upper + _REACH * bandwidth) + bandwidth - first) / step)
    bins = np.clip(np.nan_to_num(np.round((x - first) / step), nan=-1), -1, count).astype(int)
    masses = sample.frequencies(np.where(bins < 0, count, bins), count + 1)[:, :count]
    density = _smoothed(masses, _BINS_PER_BANDWIDTH)
    peaks, wider = _peaks(density), _peaks(_smoothed(masses[:1], 2 * _BINS_PER_BANDWIDTH))[0]
    noise = float(standard_error(peaks))
    error = math.hypot(noise, wider - peaks[0])
    far = np.abs(np.arange(count) - peaks[0]) > max(8 * noise, 3 * _BINS_PER_BANDWIDTH)
    leads = density[:, [density[0].argmax()]] - density[:, far]
    spikes = _smoothed(masses[:1], _BINS_PER_BANDWIDTH / 8)[0, far]
    is_clear = bool(np.all(leads[0] > 3 * standard_error(leads))) and not np.any(
        spikes > 1.25 * density[0].max()
    )
    signs = np.concatenate([[0], (-1) ** np.arange(GROUPS)])
    rows = (
        peaks[0] + (peaks - peaks[0]) * error / noise
        if noise
        else peaks + signs * error / math.sqrt(GROUPS - 1)
    )
    return first + step * rows, is_clear and masses[0].sum() > 0.95  # another peak may lie beyond the bins


def _smoothed(masses: Array, bins: float) -> Array:
    from scipy.ndimage import gaussian_filter1d

    return np.asarray(gaussian_filter1d(masses, bins, axis=1, mode="constant"))


def _peaks(density: Array) -> Array:
    """Of each row, in bins: the top of a parabola through the highest three."""
    best = np.clip(density.argmax(axis=1), 1, density.shape[1] - 2)
    left, middle, right = (density[np.arange(len(density)), best + shift] for shift in (-1, 0, 1))
    return np.asarray(best + (right - left) / (2 * np.maximum(2 * middle - left - right, 1e-300)))
