"""Pictures of results, by Matplotlib."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ppl.errors import PplError, Warn
from ppl.formats.files import FilePath
from ppl.formats.writing import write_files
from ppl.record import Record
from ppl.render.extras import require
from ppl.render.spelling import Item, are_numbers
from ppl.runtime.workspace import Workspace

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure

    from ppl.render.plotting.panels import Panel

SUFFIXES = (".png", ".svg", ".pdf")
_NEEDS = {
    "cdf": "the distribution of one number",
    **dict.fromkeys(("scatter", "contour", "heat"), "a pair, such as (a, b)"),
}
KINDS = (*_NEEDS, "check")
_MOST_PANELS = 24


def check_destination(path: FilePath) -> None:
    """Fail now, and not after a long run, if no picture could be written."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise PplError(f"cannot save a picture as {os.fspath(path)}", hint=f"end it in {', '.join(SUFFIXES)}")
    require("matplotlib", "plot")


def save(figure: Figure, path: FilePath) -> None:
    check_destination(path)
    picture = io.BytesIO()
    figure.savefig(picture, format=Path(path).suffix[1:].lower(), dpi=130)
    write_files({Path(path): [picture.getvalue()]})


def is_distribution(result: Record) -> bool:
    return result.value is None and (result.table is not None or result.mean is not None)


def is_drawable(result: Record) -> bool:
    """A distribution, or a map of numbers."""
    return is_distribution(result) or (isinstance(result.value, dict) and _has_numbers(result))


def _has_numbers(result: Record) -> bool:
    items = list(result.value.values()) if isinstance(result.value, dict) else result.value
    return isinstance(items, list) and len(items) > 1 and are_numbers(items)


def plot(
    workspace: Workspace,
    results: Sequence[Record],
    warn: Warn,
    kind: str | None = None,
    against: str | None = None,
    points: str | None = None,
) -> Figure:
    """A panel for each result that can be drawn. With the kind "check", one for each observed name."""
    require("matplotlib.figure", "plot")
    from ppl.render.plotting.panels import Chooser, check_panels

    if kind is not None and kind not in KINDS:
        raise PplError(f"the kind of a plot must be one of {', '.join(KINDS)}, not {kind!r}")
    if not all(isinstance(each, str | None) for each in (against, points)):
        raise PplError(
            "against= and points= take the name of a column", hint='write against="x", with x in the data'
        )
    if kind is not None and (against or points):
        raise PplError(f"a plot of the kind {kind} cannot be drawn against a column, or with points")
    if kind == "check":
        checks = check_panels(workspace)
        named = [each for each in checks if each.title in {result.query.strip("`") for result in results}]
        return _figure(_first(named or checks, warn))
    chooser = Chooser(workspace, warn, kind, against, points)
    drawable = [each for each in results if is_drawable(each) or (against and _has_numbers(each))]
    drawable = drawable or list(filter(_has_numbers, results))
    if not drawable:
        raise PplError(
            "there is no distribution to plot", hint="name a random variable, not a number about it"
        )
    if not (suited := list(filter(chooser.suits, drawable))):
        needed = _NEEDS[kind] if kind else f"an array with an element for each of `{against}`"
        raise PplError(f"this plot needs {needed}, and no query gives one")
    return _figure([chooser.panel(result) for result in _first(suited, warn)])


def _first(items: list[Item], warn: Warn) -> list[Item]:
    if len(items) > _MOST_PANELS:
        warn(f"only the first {_MOST_PANELS} of {len(items)} distributions are plotted; name those you want")
    return items[:_MOST_PANELS]


def _figure(panels: Sequence[Panel]) -> Figure:
    """The figure is not pyplot's, so it needs no screen and no closing."""
    from matplotlib.figure import Figure

    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = math.ceil(len(panels) / across)
    heights = [max(each.height for each in panels[row * across :][:across]) for row in range(down)]
    figure = Figure(figsize=(max(4.2 * across, 5.6), sum(heights) + 0.4), layout="constrained")
    grid = figure.add_gridspec(down, across, height_ratios=heights)
    legend: dict[str, Artist] = {}
    for place, panel in enumerate(panels):
        axes = figure.add_subplot(grid[place])
        axes.spines[["top", "right"]].set_visible(False)
        title = panel.title + ("" if panel.reliable else " (unreliable)")
        axes.set_title(title, fontsize=11, color="black" if panel.reliable else "#c00")
        panel.draw(axes)
        handles, labels = axes.get_legend_handles_labels()
        legend = dict(zip(labels, handles)) | legend
    if legend:
        figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=4, frameon=False)
    return figure
