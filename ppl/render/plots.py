"""Pictures of posteriors against their priors, by Matplotlib."""

from __future__ import annotations

import io
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.errors import PplError
from ppl.formats.writing import write_files
from ppl.graph.operation import Array
from ppl.record import Record
from ppl.render.density import density, kernel_smooth
from ppl.render.draws import columns
from ppl.render.extras import require
from ppl.render.grouping import Table, most_probable
from ppl.render.layout import Event, closed_form, element_probabilities, interval, is_shown_by_element
from ppl.render.spelling import at, brief, clipped, number, paths, printable, subscript
from ppl.runtime.workspace import Workspace

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")
_MOST_PANELS = 24
_MOST_BARS = 20
_PRIOR_DRAWS = 100_000
_PRIOR_ELEMENTS = 4_000_000
_POSTERIOR, _PRIOR = "#1f62b8", "#8c8c8c"
_INTERVAL: dict[str, Any] = {"color": _POSTERIOR, "linewidth": 0, "label": "95% interval"}


def check_destination(path: str | os.PathLike[str]) -> None:
    """Fail now, and not after a long run, if no picture could be written."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise PplError(f"cannot save a picture as {os.fspath(path)}", hint=f"end it in {', '.join(SUFFIXES)}")
    require("matplotlib", "plot")


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    check_destination(path)
    picture = io.BytesIO()
    figure.savefig(picture, format=Path(path).suffix[1:].lower(), dpi=130)
    write_files({Path(path): [picture.getvalue()]})


def is_distribution(result: Record) -> bool:
    return result.value is None and (result.table is not None or result.mean is not None)


def plot(workspace: Workspace, results: Sequence[Record], warn: Callable[[str], None]) -> Figure:
    """A panel for each distribution. The figure is not pyplot's, so it needs no screen and no closing."""
    figures = require("matplotlib.figure", "plot")
    results = [result for result in results if is_distribution(result)]
    if not results:
        raise PplError(
            "there is no distribution to plot", hint="name a random variable, not a number about it"
        )
    if len(results) > _MOST_PANELS:
        warn(
            f"only the first {_MOST_PANELS} of {len(results)} distributions are plotted; name those you want"
        )
        results = results[:_MOST_PANELS]
    priors = _priors(workspace, results, warn)
    across = 2 if len(results) == 4 else min(len(results), 3)
    down = math.ceil(len(results) / across)
    figure: Figure = figures.Figure(figsize=(max(4.2 * across, 5.6), 3.1 * down + 0.4), layout="constrained")
    legend: dict[str, Artist] = {}
    for place, result in enumerate(results, start=1):
        axes = figure.add_subplot(down, across, place)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(_title(result), fontsize=11, color="black" if result.reliable else "#c00")
        name = result.query.strip("`")
        if result.table is not None and not is_shown_by_element(result):
            _table(axes, result, result.table, priors.get(name))
        elif found := density(result, 200):
            _density(axes, result, *found, priors.get(name))
        elif events := element_probabilities(result):
            _events(axes, events, name, priors)
        else:
            _intervals(axes, result, name, priors)
        handles, labels = axes.get_legend_handles_labels()
        legend = dict(zip(labels, handles)) | legend
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _text(text: str, limit: int) -> str:
    """Matplotlib reads mathematics between dollar signs."""
    return clipped(printable(text), limit).replace("$", r"\$")


def _title(result: Record) -> str:
    form = closed_form(result)
    title = f"{result.query} ~ {form}" if form and len(form) < 30 else result.query
    return _text(title, 44) + ("" if result.reliable else " (unreliable)")


def _priors(workspace: Workspace, results: Sequence[Record], warn: Callable[[str], None]) -> dict[str, Array]:
    if not {result.query.strip("`").partition("[")[0] for result in results} & set(workspace.variables()):
        return {}
    try:
        elements = sum(array[:1].size for array in workspace.draws(2, prior=True).values())
        draws = workspace.draws(min(max(_PRIOR_ELEMENTS // max(elements, 1), 200), _PRIOR_DRAWS), prior=True)
    except PplError as error:
        warn(f"the prior is not plotted: {error.message}")
        return {}
    return draws and draws | columns(draws)


def _density(axes: Axes, result: Record, edges: Array, heights: Array, prior: Array | None) -> None:
    middles = (edges[1:] + edges[:-1]) / 2
    if prior is not None:
        counts, _ = np.histogram(prior, edges)
        levels = kernel_smooth(counts / len(prior) / np.diff(edges), counts.sum())
        axes.plot(middles, levels, color=_PRIOR, linestyle="--", label="prior")
    axes.plot(middles, heights, color=_POSTERIOR, label="posterior")
    low, high = interval(result)
    shaded = np.concatenate([[low], middles[(middles > low) & (middles < high)], [high]])
    axes.fill_between(shaded, np.interp(shaded, middles, heights), alpha=0.2, **_INTERVAL)
    ends = ", ".join(number(end, digits=3, scale=high - low) for end in (low, high))
    axes.set(xlim=(edges[0], edges[-1]), ylabel="density", xlabel=f"95% interval [{ends}]")
    axes.set_ylim(bottom=0)
    # A point mass or a pole would flatten everything else.
    if heights.max() > 2 * (ceiling := 2 * np.quantile(heights[heights > 0], 0.95)):
        axes.set(ylim=(0, ceiling), ylabel="density (peak cut off)")


def _bars(draw: Callable[..., object], places: Array, posterior: list[float], prior: list[float]) -> None:
    shift = 0.2 if prior else 0
    if prior:
        draw(places - shift, prior, 0.4, color=_PRIOR, alpha=0.6, label="prior")
    draw(places + shift, posterior, 0.8 - 2 * shift, color=_POSTERIOR, label="posterior")


def _table(axes: Axes, result: Record, table: Table, prior: Array | None) -> None:
    whole = all(type(value) is int for value, _ in table)
    floor = max(probability for _, probability in table) / 1000
    rows = (
        [row for row in table if row[1] >= floor]
        if whole
        else [table[i] for i in most_probable(table, _MOST_BARS)]
    )
    heights = {(tuple(value) if isinstance(value, list) else value): chance for value, chance in rows}
    counts: Counter[object] = Counter()
    if prior is not None and prior.ndim <= 2:
        counts.update(prior.tolist() if prior.ndim == 1 else map(tuple, prior.tolist()))
        if len(counts.keys() | heights.keys()) <= _MOST_BARS:  # show what the evidence ruled out
            heights |= {value: 0 for value in counts if value not in heights}
    places = np.array(list(heights), dtype=float) if whole else np.arange(len(heights))
    shares = [counts[value] / counts.total() for value in heights] if counts else []
    _bars(axes.bar if whole else axes.barh, places, list(heights.values()), shares)
    if whole:
        axes.set_ylabel("probability")
        axes.locator_params("x", integer=True)
        if ends := interval(result):
            axes.axvspan(ends[0] - 0.5, ends[1] + 0.5, zorder=0, alpha=0.12, **_INTERVAL)
    else:
        axes.set_yticks(places, [_text(brief(value), 24) for value in heights])
        axes.invert_yaxis()
        omitted = f" (the likeliest {len(rows)} of {len(table)} values)" if len(rows) < len(table) else ""
        axes.set_xlabel("probability" + omitted)


def _events(axes: Axes, events: list[Event], name: str, priors: dict[str, Array]) -> None:
    """Each element's probability of being true, or of having each label."""
    places = np.arange(len(events))
    if len(events) > _MOST_BARS:
        series: dict[object, list[float]] = {}
        for event in events:
            series.setdefault(event.value, []).append(event.probability)
        for value, probabilities in series.items():
            axes.plot(probabilities, drawstyle="steps-mid", label=_text(brief(value), 24))
        axes.set(xlabel="element", ylabel="probability", ylim=(-0.02, 1.02))
        return
    draws = [priors.get(name + subscript(event.element)) for event in events]
    shares = [np.mean(each == event.value) for each, event in zip(draws, events) if each is not None]
    heights = [event.probability for event in events]
    _bars(axes.barh, places, heights, shares if len(shares) == len(events) else [])
    axes.set_yticks(places, [_text(event.label, 24) for event in events])
    axes.set(xlabel="probability", ylim=(len(events) - 0.4, -0.6))


def _intervals(axes: Axes, result: Record, name: str, priors: dict[str, Array]) -> None:
    """Each element's mean and interval: as rows, or as a band when there are many."""
    elements = list(paths(result.mean))
    places = np.arange(len(elements))
    means = np.array([at(result.mean, path) for path in elements], dtype=float)
    ends = [interval(result, path) or (np.nan, np.nan) for path in elements]
    lows, highs = np.array(ends, dtype=float).reshape(-1, 2).T
    if len(elements) > _MOST_BARS:
        axes.fill_between(places, lows, highs, alpha=0.2, **_INTERVAL)
        axes.plot(places, means, color=_POSTERIOR, label="posterior")
        axes.set(xlabel="element", ylabel="mean")
        return
    axes.hlines(places, lows, highs, color=_POSTERIOR, linewidth=2, label="posterior")
    axes.plot(means, places, "o", color=_POSTERIOR)
    low, high = axes.get_xlim()
    for place, path in enumerate(elements):
        if (prior := priors.get(name + subscript(path))) is not None:
            start, end = np.nanquantile(prior.astype(float), [0.025, 0.975], method="nearest")
            axes.hlines(place + 0.2, start, end, color=_PRIOR, linestyle="--", linewidth=1, label="prior")
    # A vague prior runs off the panel, so that the posterior stays visible.
    wide_low, wide_high = axes.get_xlim()
    axes.set_xlim(max(wide_low, low - (high - low) / 2), min(wide_high, high + (high - low) / 2))
    axes.set_yticks(places, [_text(subscript(path), 24) for path in elements])
    axes.set(ylim=(len(elements) - 0.4, -0.6), xlabel="mean and 95% interval")
