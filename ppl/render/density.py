"""The stretch of a continuous distribution that is worth drawing, and its density there."""

import math
from collections.abc import Callable

import numpy as np

from ppl.graph.operation import Array
from ppl.record import Record
from ppl.render.layout import EXACT_METHODS, interval

_MARGIN, _STEPS = 0.35, 64
_FEWEST_BINS, _MOST_BINS, _BINS_IN_THE_MIDDLE = 200, 4000, 30
# Silverman's rule: for a window of about seven standard deviations, and for the interquartile range.
_OF_WINDOW, _OF_MIDDLE_HALF = 0.13, 0.9 / 1.34
_USUAL_DRAWS = 4000


def _plot_range(ends: tuple[float, ...], histogram: Callable[[Array], Array]) -> tuple[float, float]:
    """The 95% interval and a margin, without any part of the margin that is outside the support."""
    steps = np.linspace(0, _MARGIN * (ends[1] - ends[0]), _STEPS + 1)
    below, above = ends[0] - steps[::-1], ends[1] + steps
    # The outermost step that has any mass may hold the end of the support, so it is left out too.
    low = below[1:][np.asarray(histogram(below)) > 0].min(initial=ends[0])
    high = above[:-1][np.asarray(histogram(above)) > 0].max(initial=ends[1])
    return float(low), float(high)


def density(result: Record, bins: int) -> tuple[Array, Array] | None:
    """Evenly spaced edges, and the mean density between them."""
    ends, histogram = interval(result), result._details.histogram
    if histogram is None or not ends or not np.isfinite(ends).all() or ends[0] >= ends[1]:
        return None
    low, high = _plot_range(ends, histogram)
    edges = np.linspace(low, high, bins + 1)
    heights = np.asarray(histogram(edges)) * bins / (high - low)
    if not np.isfinite(heights).all() or heights.max() <= 0:
        return None
    if result.method in (*EXACT_METHODS, "quadrature"):
        return edges, heights
    return edges, kernel_smooth(heights, result.ess or _USUAL_DRAWS)


def fine_density(result: Record) -> tuple[Array, Array] | None:
    """With enough bins to resolve a peak that heavy tails leave only a sliver of the range."""
    if (found := density(result, _FEWEST_BINS)) is None:
        return None
    needed = _FEWEST_BINS * _BINS_IN_THE_MIDDLE / _middle_half(found[1])
    return found if needed <= _FEWEST_BINS else density(result, int(min(needed, _MOST_BINS)))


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
