"""The elements of an array or a family: as a forest plot, or against a column."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.record import Record
from ppl.render.layout import interval
from ppl.render.plotting.style import (
    DATA,
    INTERVAL,
    MOST_LABELLED,
    POSTERIOR,
    PRIOR,
    height_of_rows,
    plain_text,
    tick_labels,
)
from ppl.render.spelling import Path, are_numbers, at, brief, paths, subscript

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_IN_ORDER = 24  # a longer family is sorted by its means, and a longer array lies along the x axis
_MOST_MARKED = 200  # elements of an array that each get a point and a bar


class Column(NamedTuple):
    name: str
    values: Array


def _summary(result: Record) -> tuple[list[Path], Array, Array, Array]:
    """Each element's place, its mean or else its median, and the ends of its interval."""
    elements = list(paths(result.mean))
    centres = result.mean if _has_means(result) else result.median
    ends = [interval(result, path) or (np.nan, np.nan) for path in elements]
    lows, highs = np.array(ends, dtype=float).reshape(-1, 2).T
    return elements, np.array([at(centres, path) for path in elements], dtype=float), lows, highs


def _has_means(result: Record) -> bool:
    means = np.array([at(result.mean, path) for path in paths(result.mean)], dtype=float)
    return result.median is None or bool(np.isfinite(means).all())


def _centre(result: Record) -> str:
    return "mean" if _has_means(result) else "median"


def is_forest(result: Record) -> bool:
    return not isinstance(result.mean, list) or len(list(paths(result.mean))) <= _MOST_IN_ORDER


def forest_height(result: Record) -> float:
    """The inches that its labels need."""
    rows = len(list(paths(result.mean)))
    return height_of_rows(rows if rows <= MOST_LABELLED else MOST_LABELLED / 3)


def _label(path: Path) -> str:
    return path[0] if len(path) == 1 and isinstance(path[0], str) else subscript(path)


def draw_forest(axes: Axes, result: Record, name: str, priors: Mapping[str, Array]) -> None:
    elements, centres, lows, highs = _summary(result)
    count = len(elements)
    is_long = count > _MOST_IN_ORDER
    order, places = np.argsort(-centres, kind="stable") if is_long else np.arange(count), np.arange(count)
    axes.hlines(
        places, lows[order], highs[order], POSTERIOR, linewidth=1 if is_long else 2, label="posterior"
    )
    axes.plot(centres[order], places, "o", color=POSTERIOR, markersize=3 if is_long else 6)
    low, high = axes.get_xlim()
    for place, path in enumerate(() if is_long else elements):
        if (prior := priors.get(name + subscript(path))) is not None:
            start, end = np.nanquantile(prior.astype(float), [0.025, 0.975], method="nearest")
            axes.hlines(place + 0.2, start, end, color=PRIOR, linestyle="--", linewidth=1, label="prior")
    # A vague prior runs off the panel, so that the posterior stays visible.
    wide_low, wide_high = axes.get_xlim()
    axes.set_xlim(max(wide_low, low - (high - low) / 2), min(wide_high, high + (high - low) / 2))
    labelled = places if count <= MOST_LABELLED else np.linspace(0, count - 1, MOST_LABELLED // 3).astype(int)
    axes.set_yticks(
        labelled, tick_labels(_label(elements[each]) for each in order[labelled]), size=8 if is_long else 10
    )
    note = f" ({len(labelled)} of {count:,} labelled)" if len(labelled) < count else ""
    axes.set(ylim=(count - 0.4, -0.6), xlabel=f"{_centre(result)} and 95% interval{note}")


def draw_by_position(axes: Axes, result: Record) -> None:
    """Neighbours in an array need not be alike, so no line joins them."""
    elements, centres, lows, highs = _summary(result)
    places, is_few = np.arange(len(elements)), len(elements) <= _MOST_MARKED
    axes.vlines(places, lows, highs, POSTERIOR, alpha=0.3, linewidth=1, label="95% interval")
    axes.plot(places, centres, "o", color=POSTERIOR, markersize=2.5 if is_few else 1, label="posterior")
    axes.set(xlabel="element", ylabel=_centre(result))


def _is_curve(places: Array, centres: Array, widths: Array) -> bool:
    """Whether elements at one place agree, up to sampling noise. They do not if another column matters."""
    tied = np.diff(places) == 0
    return not np.any((np.abs(np.diff(centres)) + np.abs(np.diff(widths)) > widths[1:] / 4)[tied])


def draw_band(axes: Axes, result: Record, against: Column) -> None:
    _, centres, lows, highs = _summary(result)
    order = np.argsort(against.values, kind="stable")
    places, label = against.values[order], f"posterior {_centre(result)}"
    if _is_curve(places, centres[order], highs[order] - lows[order]):
        axes.fill_between(places, lows[order], highs[order], alpha=0.2, **INTERVAL)
        axes.plot(places, centres[order], color=POSTERIOR, label=label)
    else:
        axes.vlines(places, lows[order], highs[order], POSTERIOR, alpha=0.3, label="95% interval")
        axes.plot(places, centres[order], "_", color=POSTERIOR, label=label)
    axes.set_xlabel(plain_text(against.name, 40))


def draw_points(axes: Axes, places: Array, data: Column) -> None:
    size = 4 if len(places) <= _MOST_MARKED else 1.5
    axes.plot(places, data.values, "o", color=DATA, markersize=size, alpha=0.7, label="data")
    axes.set_ylabel(plain_text(data.name, 40))


def draw_numbers(axes: Axes, result: Record, against: Column | None, key_name: str) -> None:
    """A map or an array of answers: a curve where its keys are numbers, and otherwise bars."""
    keys = list(result.value) if isinstance(result.value, dict) else list(range(len(result.value)))
    heights = np.array([result.value[key] for key in keys], float)
    errors = None
    if result.method == "importance" and result.mcse is not None:
        errors = 2 * np.array([at(result.mcse, (key,)) for key in keys], float)
    bars: dict[str, Any] = {"ecolor": DATA, "fmt": "none", "label": "2 Monte Carlo errors"}
    if against is None and not are_numbers(keys):
        axes.barh(range(len(keys)), heights, color=POSTERIOR)
        axes.set_yticks(range(len(keys)), tick_labels(map(brief, keys)))
        axes.invert_yaxis()
        axes.set_ylabel(plain_text(key_name, 40))
        if errors is not None:
            axes.errorbar(heights, range(len(keys)), xerr=errors, **bars)
        return
    places = np.array(keys, float) if against is None else against.values
    order = np.argsort(places, kind="stable")
    marker = "o" if len(keys) <= 2 * _MOST_IN_ORDER else ""
    axes.plot(places[order], heights[order], color=POSTERIOR, marker=marker, markersize=3.5)
    if errors is not None:
        axes.errorbar(places, heights, yerr=errors, **bars)
    axes.locator_params("x", integer=bool(np.all(places % 1 == 0)))
    axes.set_xlabel(plain_text(against.name if against else key_name, 40))
    axes.grid(alpha=0.3)
