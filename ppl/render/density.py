"""The stretch of a continuous distribution that is worth drawing, and its density there."""

import math
from collections.abc import Callable

import numpy as np

from ppl.graph.operation import Array
from ppl.record import Record
from ppl.render.layout import EXACT_METHODS, interval

_MARGIN, _STEPS = 0.35, 64
_BANDWIDTH = 0.13  # Silverman's rule, for a window of about seven standard deviations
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
    return edges, heights if result.method in (*EXACT_METHODS, "quadrature") else kernel_smooth(
        heights, result.ess or _USUAL_DRAWS
    )


def kernel_smooth(heights: Array, draws: float) -> Array:
    """A histogram of this many draws without its noise. Mirroring keeps its ends from sagging."""
    bandwidth = _BANDWIDTH * len(heights) * max(draws, 1) ** -0.2
    radius = math.ceil(3 * bandwidth)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / bandwidth) ** 2)
    return np.convolve(np.pad(heights, radius, mode="symmetric"), kernel / kernel.sum(), mode="valid")
