"""The stretch of a continuous distribution that is worth drawing, and its density there."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.record import Record
from ppl.render.layout import EXACT_METHODS, interval

Histogram = Callable[[Array], Array]  # from edges to the probabilities between them
_MARGIN, _STEPS = 0.35, 64
_FEWEST_BINS, _MOST_BINS, _BINS_IN_THE_MIDDLE = 200, 4000, 30
# Silverman's rule: for a window of about seven standard deviations, and for the interquartile range.
_OF_WINDOW, _OF_MIDDLE_HALF = 0.13, 0.9 / 1.34
_USUAL_DRAWS = 4000
_ZOOMS, _LEAST_MASS, _LEAST_DRAWS = 5, 0.01, 20  # with fewer draws, a point mass may be a chain that stuck


class PointMass(NamedTuple):
    """It lies between `low` and `high`, which are too close to be told apart in a picture."""

    low: float
    high: float
    mass: float


def _is_a_stretch(ends: tuple[float, ...]) -> bool:
    return bool(ends and np.isfinite(ends).all() and ends[0] < ends[1])


def point_masses(result: Record) -> list[PointMass]:
    """Those in or near the 95% interval: bins whose mass does not fall as they are narrowed."""
    ends, histogram = interval(result), result._details.histogram
    if histogram is None or not _is_a_stretch(ends):
        return []
    least = max(_LEAST_MASS, _LEAST_DRAWS / result.ess if result.ess else 0)
    margin = _MARGIN * (ends[1] - ends[0])
    edges = np.linspace(ends[0] - margin, ends[1] + margin, _FEWEST_BINS + 1)
    masses = np.asarray(histogram(edges))
    around = np.pad(masses, 1)
    spikes = np.flatnonzero(masses - (around[:-2] + around[2:]) / 2 > least / 2)
    found = (_narrowed(histogram, PointMass(edges[at], edges[at + 1], masses[at])) for at in spikes)
    return [each for each in found if each and each.mass >= least]


def _narrowed(histogram: Histogram, span: PointMass) -> PointMass | None:
    before = span
    for _ in range(_ZOOMS):
        edges = np.linspace(span.low, span.high, _STEPS + 1)
        at = int(np.argmax(masses := np.asarray(histogram(edges))))
        before, span = span, PointMass(float(edges[at]), float(edges[at + 1]), float(masses[at]))
        if span.mass < _LEAST_MASS:
            return None
    return span if span.mass > 0.99 * before.mass else None


def _without(points: Sequence[PointMass], histogram: Histogram) -> Histogram:
    def rest(edges: Array) -> Array:
        edges = np.array(edges)
        for each in points:  # so that it is clear on which side of an edge it lies
            edges[(each.low <= edges) & (edges <= each.high)] = each.low - (each.high - each.low)
        masses = np.array(histogram(edges), float)
        for each in points:
            masses[(edges[:-1] < each.low) & (each.high < edges[1:])] -= each.mass
        return np.where(masses > 1e-12, masses, 0.0)

    return rest if points else histogram


def _plot_range(ends: tuple[float, ...], histogram: Histogram) -> tuple[float, float]:
    """The 95% interval and a margin, without any part of the margin that is outside the support."""
    steps = np.linspace(0, _MARGIN * (ends[1] - ends[0]), _STEPS + 1)
    below, above = ends[0] - steps[::-1], ends[1] + steps
    # The outermost step that has any mass may hold the end of the support, so it is left out too.
    low = below[1:][np.asarray(histogram(below)) > 0].min(initial=ends[0])
    high = above[:-1][np.asarray(histogram(above)) > 0].max(initial=ends[1])
    return float(low), float(high)


def density(result: Record, bins: int, points: Sequence[PointMass] = ()) -> tuple[Array, Array] | None:
    """Evenly spaced edges, and the mean density between them, apart from these point masses."""
    ends, histogram = interval(result), result._details.histogram
    if histogram is None or not _is_a_stretch(ends):
        return None
    low, high = _plot_range(ends, histogram)
    edges = np.linspace(low, high, bins + 1)
    heights = np.asarray(_without(points, histogram)(edges)) * bins / (high - low)
    if not np.isfinite(heights).all() or heights.max() <= 0:
        return None
    if result.method in (*EXACT_METHODS, "quadrature"):
        return edges, heights
    return edges, kernel_smooth(heights, result.ess or _USUAL_DRAWS)


def fine_density(result: Record, points: Sequence[PointMass] = ()) -> tuple[Array, Array] | None:
    """With enough bins to resolve a peak that heavy tails leave only a sliver of the range."""
    if (found := density(result, _FEWEST_BINS, points)) is None:
        return None
    needed = _FEWEST_BINS * _BINS_IN_THE_MIDDLE / _middle_half(found[1])
    return found if needed <= _FEWEST_BINS else density(result, int(min(needed, _MOST_BINS)), points)


def _middle_half(heights: Array) -> float:
    """The interquartile range, in bins."""
    below = np.concatenate([[0], np.cumsum(heights)])
    first, third = np.interp(below[-1] * np.array([0.25, 0.75]), below, np.arange(len(below)))
    return max(float(third - first), 0.5)


def kernel_smooth(heights: Array, draws: float) -> Array:
    """A histogram of this many draws without its noise. Mirroring keeps its ends from sagging.

    A kernel flattens peaks, so what it took away is smoothed and put back: Tukey's twicing.
    """
    spread = min(_OF_WINDOW * len(heights), _OF_MIDDLE_HALF * _middle_half(heights))
    bandwidth = spread * max(draws, 1) ** -0.2
    radius = math.ceil(3 * bandwidth)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / bandwidth) ** 2)

    def smoothed(values: Array) -> Array:
        return np.convolve(np.pad(values, radius, mode="symmetric"), kernel / kernel.sum(), mode="valid")

    once = smoothed(heights)
    return np.asarray(np.maximum(once + smoothed(heights - once), 0.0))
