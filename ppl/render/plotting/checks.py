"""A posterior predictive check: the observed data beside data replicated from the fitted model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ppl.graph.operation import Array
from ppl.render.plotting.style import DATA, MOST_BARS, POSTERIOR, tick_labels
from ppl.render.spelling import brief

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVES = 50
_POINTS = 400
_BINS = 40
_LETTERS_ACROSS = 45


def draw_check(axes: Axes, data: Array, replicated: Array) -> None:
    """`replicated` has a row for each draw."""
    data, replicated = np.ravel(data), replicated.reshape(len(replicated), -1)
    has_labels = replicated.dtype.kind not in "iuf"
    if data.size == 1 and not has_labels:
        _one_value(axes, float(data[0]), replicated[:, 0])
        return
    if has_labels:
        values = sorted({*data.tolist(), *replicated.ravel().tolist()}, key=brief)
        commonest = sorted(values, key=lambda value: -np.sum(data == value))[:MOST_BARS]
        _counts(axes, data, replicated, [value for value in values if value in commonest])
        if len(commonest) < len(values):
            axes.set_xlabel(f"the commonest {len(commonest)} of {len(values):,} labels")
        return
    low, high = _window(data, replicated)
    if replicated.dtype.kind != "f" and high - low < MOST_BARS:
        _counts(axes, data, replicated, list(range(int(low), int(high) + 1)))
    else:
        _cumulative(axes, data, replicated, low, high)


def _window(data: Array, replicated: Array) -> tuple[float, float]:
    low, high = np.quantile(replicated, [0.005, 0.995], method="nearest")
    return float(min(low, data.min())), float(max(high, data.max()))


def _one_value(axes: Axes, seen: float, replicated: Array) -> None:
    low, high = _window(np.array([seen]), replicated)
    if replicated.dtype.kind == "f":
        edges = np.linspace(low, high if high > low else low + 1, _BINS + 1)
    else:
        width = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(low - 0.5, high + 0.5 + width, width)
    shares = np.histogram(replicated, edges)[0] / len(replicated)
    axes.stairs(shares, edges, fill=True, color=POSTERIOR, alpha=0.4, label="replicated")
    axes.axvline(seen, color=DATA, label="observed")
    axes.set(ylabel="probability", xlabel=f"{np.mean(replicated >= seen):.0%} of the replicates are as large")


def _counts(axes: Axes, data: Array, replicated: Array, values: list[object]) -> None:
    counts = np.stack([(replicated == value).sum(axis=1) for value in values], axis=1)
    low, high = np.quantile(counts, [0.025, 0.975], axis=0, method="nearest")
    places, seen = np.arange(len(values)), [np.sum(data == value) for value in values]
    axes.bar(places, seen, color=DATA, alpha=0.3, label="observed count")
    axes.vlines(places, low, high, POSTERIOR)
    axes.plot(places, counts.mean(axis=0), "o", color=POSTERIOR, label="replicated, with 95% interval")
    axes.set_xticks(places, tick_labels(map(brief, values), 12), size=8)
    if sum(len(brief(value)) for value in values) > _LETTERS_ACROSS:
        axes.tick_params("x", labelrotation=90)
    axes.set_ylabel("count")
    axes.locator_params("y", integer=True)


def _cumulative(axes: Axes, data: Array, replicated: Array, low: float, high: float) -> None:
    """Empirical CDFs need no bins and no bandwidth, so they hide neither tails nor gaps."""
    margin = (high - low) / 50
    places = np.linspace(low - margin, high + margin, _POINTS)

    def below(values: Array) -> Array:
        return np.searchsorted(np.sort(values), places, "right") / len(values)

    for row in replicated[np.linspace(0, len(replicated) - 1, _CURVES).astype(int)]:
        axes.plot(places, below(row), color=POSTERIOR, alpha=0.25, linewidth=0.7, label="replicated")
    axes.plot(places, below(data), color=DATA, linewidth=1.8, label="observed")
    axes.set_ylabel("share of the data at most this")
