"""The joint distribution of two values: as a scatter, as contours or as a heat map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.graph.operation import Array
from ppl.render.layout import CrossTable
from ppl.render.plotting.style import DATA, POSTERIOR, tick_labels
from ppl.render.spelling import brief, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 2000
_BINS = 80
_MASSES = (0.95, 0.8, 0.5)
_FAINTEST = 1e-3
_AS_GOOD = 0.05  # a kernel that fits this much worse is preferred if it is wider, since noise makes islands
_MOST_TICKS, _MOST_WRITTEN = 16, 64


def _visible(heights: Array) -> slice:
    """A long axis loses the tails that are too faint to see."""
    seen = np.flatnonzero(heights >= _FAINTEST * heights.max())
    return slice(seen[0], seen[-1] + 1) if len(heights) > _MOST_TICKS else slice(None)


def draw_cross_table(axes: Axes, table: CrossTable) -> None:
    """The first value lies along the x axis, as in a scatter."""
    chances = np.array(table.chances)
    across, up = (_visible(chances.max(axis=axis)) for axis in (1, 0))
    chances = chances[across, up].T
    image = axes.imshow(chances, cmap="Blues", vmin=0, origin="lower", aspect="auto")
    for axis, values in ((axes.xaxis, table.firsts[across]), (axes.yaxis, table.seconds[up])):
        places = range(0, len(values), -(-len(values) // _MOST_TICKS))
        axis.set_ticks(places, tick_labels((brief(values[place]) for place in places), 12))
    if chances.size > _MOST_WRITTEN:
        axes.figure.colorbar(image, ax=axes, label="probability")
        return
    for (row, column), chance in np.ndenumerate(chances):
        colour = "white" if chance > 0.6 * chances.max() else DATA
        text = number(float(chance), digits=2)
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8)


def _window(values: Array) -> tuple[float, float]:
    """Without the few far draws that would squeeze all the rest into a dot."""
    low, near_low, near_high, high = np.quantile(values, [0.001, 0.025, 0.975, 0.999])
    reach = (near_high - near_low) / 2 or 0.5
    return max(low, near_low - reach) - reach / 10, min(high, near_high + reach) + reach / 10


def _places(axis: Any, values: Array, generator: np.random.Generator) -> Array:
    """Labels and whole numbers are jittered, so that their points do not hide each other."""
    if values.dtype.kind == "f":
        return values
    if values.dtype.kind not in "iu":
        labels, values = np.unique([brief(each) for each in values.tolist()], return_inverse=True)
        axis.set_ticks(range(len(labels)), tick_labels(map(str, labels), 12))
    return values + generator.uniform(-0.25, 0.25, len(values))


def _blurred(counts: Array, covariance: Array) -> Array:
    from scipy.signal import fftconvolve

    offsets = np.moveaxis(np.indices((_BINS + 1, _BINS + 1)) - _BINS // 2, 0, -1)
    kernel = np.exp(-np.vecdot(offsets @ np.linalg.inv(covariance + np.eye(2) / 12), offsets) / 2)
    return np.asarray(fftconvolve(counts, kernel / kernel.sum(), "same").clip(0))


def _smoothed(x: Array, y: Array, edges: Sequence[Array]) -> Array:
    """The share of the draws in each cell, by the Gaussian kernel with which half of them best fit the rest.

    The draws' own covariance (Scott's rule) would smear separate modes towards each other.
    """
    is_held = np.unique(x, return_inverse=True)[1] % 2 == 0  # a repeated draw stays in one half
    held, rest = (np.histogram2d(x[half], y[half], list(edges))[0] for half in (is_held, ~is_held))
    counts = held + rest
    scott = np.cov(np.indices(counts.shape).reshape(2, -1), aweights=counts.ravel()) * len(x) ** (-1 / 3)

    def squared_error(covariance: Array) -> float:
        """Up to a constant: least-squares cross-validation (Rudemo 1982)."""
        fitted = _blurred(rest, covariance) / max(rest.sum(), 1)
        return float(np.sum(fitted * (fitted - 2 * held / max(held.sum(), 1))))

    kernels = [shape / 4**step for step in range(4) for shape in (scott, np.diag(np.diag(scott)))]
    errors = np.array(list(map(squared_error, kernels)))
    widest = np.argmax(errors <= errors.min() + _AS_GOOD * abs(errors.min()))
    return _blurred(counts, kernels[widest]) / len(x)


def _level(heights: Array, shares: Array, mass: float) -> float:
    """The height whose contour holds this much of the draws themselves, however they were smoothed.

    It is 0 if the window holds less (Hyndman 1996).
    """
    order = np.argsort(-heights, axis=None)
    place = np.searchsorted(np.cumsum(shares.ravel()[order]), mass)
    return float(heights.ravel()[order[place]]) if place < len(order) else 0.0


def draw_pair(axes: Axes, draws: Sequence[Array], kind: str | None) -> None:
    """By default, contours lie over a scatter. Each encloses a stated share of the probability."""
    generator = np.random.default_rng(0)
    x, y = (_places(axis, each, generator) for axis, each in zip((axes.xaxis, axes.yaxis), draws))
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    edges = [np.linspace(*_window(each), _BINS + 1) for each in (x, y)]
    axes.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    if kind in (None, "scatter"):
        axes.scatter(
            x[:_MOST_POINTS], y[:_MOST_POINTS], 5, POSTERIOR, alpha=0.25, linewidths=0, label="draws"
        )
    if kind == "scatter" or (kind is None and any(each.dtype.kind != "f" for each in draws)):
        return
    shares = _smoothed(x, y, edges)
    if kind == "heat":
        area = np.diff(edges[0])[0] * np.diff(edges[1])[0]
        image = axes.pcolormesh(edges[0], edges[1], shares.T / area, cmap="Blues", rasterized=True)
        axes.figure.colorbar(image, ax=axes, label="density")
        return
    levels = {
        _level(shares, np.histogram2d(x, y, edges)[0] / len(x), mass): f"{mass:.0%}" for mass in _MASSES
    }
    levels.pop(0.0, None)
    middles = [(each[1:] + each[:-1]) / 2 for each in edges]
    lines = axes.contour(*middles, shares.T, sorted(levels), colors=DATA, linewidths=0.9)
    axes.clabel(lines, fmt=levels, fontsize=8)
