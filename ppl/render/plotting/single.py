"""One distribution: its density, its table or its CDF, beside its prior."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ppl.graph.operation import Array
from ppl.record import Record
from ppl.render.density import PointMass, kernel_smooth
from ppl.render.grouping import TAIL, Table, most_probable
from ppl.render.layout import Event, interval
from ppl.render.plotting.style import (
    INTERVAL,
    MOST_BARS,
    MOST_LABELLED,
    POSTERIOR,
    PRIOR,
    plain_text,
    tick_labels,
)
from ppl.render.spelling import brief, number, subscript

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_PRIOR_POINTS = 1000
_MOST_PLACES = 100  # on an axis of whole numbers; with more, bars are too thin to see
_WORTH_SAYING = 0.015  # of the probability, outside the picture; an Exponential has less


def draw_density(
    axes: Axes, result: Record, edges: Array, heights: Array, points: Sequence[PointMass], prior: Array | None
) -> None:
    middles = (edges[1:] + edges[:-1]) / 2
    if prior is not None:
        spread = prior
        for each in points:
            spread = spread[(spread < each.low) | (spread > each.high)]
        counts, _ = np.histogram(spread, edges)
        levels = kernel_smooth(counts / len(prior) / np.diff(edges), counts.sum())
        axes.plot(middles, levels, color=PRIOR, linestyle="--", label="prior")
    axes.plot(middles, heights, color=POSTERIOR, label="posterior")
    low, high = interval(result)
    shaded = np.concatenate([[low], middles[(middles > low) & (middles < high)], [high]])
    axes.fill_between(shaded, np.interp(shaded, middles, heights), alpha=0.2, **INTERVAL)
    ends = ", ".join(number(end, digits=3, scale=high - low) for end in (low, high))
    outside = 1 - heights @ np.diff(edges) - sum(each.mass for each in points)
    note = f"; {outside:.0%} is outside the picture" if outside > _WORTH_SAYING else ""
    axes.set(xlim=(edges[0], edges[-1]), ylabel="density", xlabel=f"95% interval [{ends}]{note}")
    axes.set_ylim(bottom=0)
    # A pole would flatten everything else.
    if heights.max() > 2 * (ceiling := 2 * np.quantile(heights[heights > 0], 0.95)):
        axes.set(ylim=(0, ceiling), ylabel="density (peak cut off)")
    _draw_point_masses(axes, points, edges[0], edges[-1])


def _draw_point_masses(axes: Axes, points: Sequence[PointMass], low: float, high: float) -> None:
    """They have no density, so each is a line with its probability written beside it."""
    if not points:
        return
    margin = (high - low) / 30
    axes.set_ylim(top=1.1 * axes.get_ylim()[1])
    axes.set_xlim(min(low, points[0].low - margin), max(high, points[-1].high + margin))
    for each in points:
        axes.axvline(each.low, color=POSTERIOR, linewidth=3, label="point mass")
        is_left = each.low < (low + high) / 2
        place = (each.low + (margin if is_left else -margin) / 2, 0.98)
        text, side = f"probability {number(each.mass, digits=2)}", "left" if is_left else "right"
        axes.text(*place, text, ha=side, va="top", transform=axes.get_xaxis_transform())


def _bars(draw: Callable[..., object], places: Array, posterior: list[float], prior: list[float]) -> None:
    shift = 0.2 if prior else 0
    if prior:
        draw(places - shift, prior, 0.4, color=PRIOR, alpha=0.6, label="prior")
    draw(places + shift, posterior, 0.8 - 2 * shift, color=POSTERIOR, label="posterior")


def draw_table(axes: Axes, result: Record, table: Table, prior: Array | None) -> None:
    floor = max(probability for _, probability in table) / 1000
    rows = [row for row in table if row[1] >= floor]
    whole = all(type(value) is int for value, _ in table)
    whole = whole and (len(rows) > MOST_BARS or rows[-1][0] - rows[0][0] <= _MOST_PLACES)
    rows = rows if whole else [table[i] for i in most_probable(table, MOST_BARS)]
    heights = {(tuple(value) if isinstance(value, list) else value): chance for value, chance in rows}
    counts: Counter[object] = Counter()
    if prior is not None and prior.ndim <= 2:
        counts.update(prior.tolist() if prior.ndim == 1 else map(tuple, prior.tolist()))
        if len(counts.keys() | heights.keys()) <= MOST_BARS:  # show what the evidence ruled out
            heights |= {value: 0 for value in counts if value not in heights}
    places = np.array(list(heights), dtype=float) if whole else np.arange(len(heights))
    shares = [counts[value] / counts.total() for value in heights] if counts else []
    if whole and np.ptp(places) > _MOST_PLACES:
        axes.vlines(places, 0, list(heights.values()), POSTERIOR, label="posterior")
        if shares:
            axes.plot(places, shares, ".", color=PRIOR, markersize=3, label="prior")
        axes.set_ylim(bottom=0)
    else:
        _bars(axes.bar if whole else axes.barh, places, list(heights.values()), shares)
    if whole:
        axes.set_ylabel("probability")
        axes.locator_params("x", integer=True)
        if ends := interval(result):
            axes.axvspan(ends[0] - 0.5, ends[1] + 0.5, zorder=0, alpha=0.12, **INTERVAL)
    else:
        axes.set_yticks(places, tick_labels(map(brief, heights)))
        axes.invert_yaxis()
        omitted = f" (the likeliest {len(rows)} of {len(table)} values)" if len(rows) < len(table) else ""
        axes.set_xlabel("probability" + omitted)


def labelled_events(events: list[Event]) -> int:
    """How many bars there are. Those of a long array become lines instead, but a family keeps its labels."""
    is_family = any(isinstance(key, str) for key in events[0].element)
    return len(events) if len(events) <= (MOST_LABELLED if is_family else MOST_BARS) else 0


def draw_events(axes: Axes, events: list[Event], name: str, priors: Mapping[str, Array]) -> None:
    """Each element's probability of being true, or of having each label."""
    places = np.arange(len(events))
    if not labelled_events(events):
        elements = {element: at for at, element in enumerate(dict.fromkeys(each.element for each in events))}
        series: dict[object, Array] = defaultdict(lambda: np.zeros(len(elements)))
        for event in events:  # a label that an element cannot have may have no event
            series[event.value][elements[event.element]] = event.probability
        for value, probabilities in series.items():
            axes.plot(probabilities, drawstyle="steps-mid", label=plain_text(brief(value)))
        axes.set(xlabel="element", ylabel="probability", ylim=(-0.02, 1.02))
        return
    draws = [priors.get(name + subscript(event.element)) for event in events]
    shares = [np.mean(each == event.value) for each, event in zip(draws, events) if each is not None]
    heights = [event.probability for event in events]
    _bars(axes.barh, places, heights, shares if len(shares) == len(events) else [])
    axes.set_yticks(places, tick_labels(event.label for event in events))
    axes.set(xlabel="probability", ylim=(len(events) - 0.4, -0.6))


def draw_cdf(axes: Axes, result: Record, edges: Array | None, prior: Array | None) -> None:
    """At the edges of a density, or else at the values of a table of numbers."""
    if edges is None:
        values, chances = np.array(result.table, float).T
        below = np.cumsum(chances)
        shown = (below > TAIL) & (below - chances < 1 - TAIL)
        margin = 0.05 * np.ptp(values[shown]) or 0.5
        edges = np.concatenate([[values[shown][0] - margin], values[shown], [values[shown][-1] + margin]])
        heights = np.concatenate([[0], below])[np.searchsorted(values, edges, "right")]
        axes.step(edges, heights, where="post", color=POSTERIOR, label="posterior")
    else:
        assert result._details.histogram is not None
        heights = np.cumsum(result._details.histogram(np.concatenate([[-np.inf], edges])))
        if result.method == "quadrature":  # whose histogram may leave out the far tail
            heights += max(0.5 - np.interp(result.median, edges, heights), 0)
        axes.plot(edges, heights, color=POSTERIOR, label="posterior")
    if prior is not None:
        places = np.linspace(edges[0], edges[-1], _PRIOR_POINTS)
        shares = np.searchsorted(np.sort(prior), places, "right") / len(prior)
        axes.plot(places, shares, color=PRIOR, linestyle="--", label="prior")
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, 1.02), ylabel="probability of at most this")
    axes.grid(alpha=0.3)
