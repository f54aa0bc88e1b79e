"""Results as aligned text, with bars and sketches for a terminal."""

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

from ppl.record import Record
from ppl.render.density import density
from ppl.render.layout import Grid, Row, arrange
from ppl.render.spelling import number

_USUAL_WIDTH = 110  # of a screen that does not say
_WIDEST_LABEL = _WIDEST_CELL = 60
_BAR_CELLS = 30
_SPARKLINE_CELLS = 32
_CHART_ROWS = 8
_RISING = " ▁▂▃▄▅▆▇█"
_WIDENING = " ▏▎▍▌▋▊▉"
_BOLD, _DIM, _RED, _CYAN = "1", "2", "1;31", "36"


class Style(NamedTuple):
    """What the screen can show. Without a width there are no pictures."""

    width: int | None = None
    colour: bool = False

    def paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour and text else text


PLAIN = Style()


def to_text(results: Iterable[Record], style: Style = PLAIN) -> str:
    return grids_to_text(arrange(results), style)


def grids_to_text(grids: Iterable[Grid], style: Style = PLAIN) -> str:
    return "\n\n".join("\n".join(_lines(grid, style)) for grid in grids)


def width_of(text: str) -> int:
    if text.replace("±", "").isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _lines(grid: Grid, style: Style) -> list[str]:
    rows = grid.rows
    if grid.headings:
        # Beside a mean and an sd, a bare ± could be taken for the spread.
        unclear = len(grid.headings) > 1 and any(row.status.startswith("±") for row in rows)
        rows = [Row(grid.title, grid.headings, "MC error" * unclear, note=grid.note), *rows]
    status_width = max(len(row.verdict) for row in rows)
    filled = [row.cells for row in rows if row.cells]
    widths = [min(max(map(width_of, column)), _WIDEST_CELL) for column in zip(*filled)]
    numbers_width = sum(widths) + 2 * len(widths) + status_width + 2
    widest = max(min(_WIDEST_LABEL, style.width - numbers_width), 8) if style.width else _WIDEST_LABEL
    label_width = max((width for row in rows if (width := width_of(row.label)) <= widest), default=2)
    room = (style.width or _USUAL_WIDTH) - label_width - numbers_width - 2
    tallest = max((row.bar or 0 for row in rows), default=0)
    lines = []
    for row in rows:
        heading = bool(grid.headings) and row is rows[0]
        label = row.label if row.label.startswith(" ") else style.paint(row.label, _BOLD)
        if width_of(row.label) > label_width:
            lines.append(label)
            label, padding = "", label_width
        else:
            padding = label_width - width_of(row.label)
        parts = [label + " " * padding]
        for cell, width in zip(row.cells, widths):
            gap = " " * (width - width_of(cell))
            shown = style.paint(cell, _DIM) if heading else cell
            parts.append(gap + shown if len(widths) > 1 else shown + gap)
        if status := row.verdict:
            parts.append(
                style.paint(status, _DIM if row.reliable else _RED) + " " * (status_width - len(status))
            )
        note = row.short_note
        below = []
        if row.cells and width_of(note) > room:
            below.append(note)
        elif note:
            parts.append(note)
        if style.width and row.bar is not None and room >= 5:
            parts.append(style.paint(_bar(row.bar / (tallest or 1) * min(room, _BAR_CELLS)), _CYAN))
        if style.width and row.density:
            below.append(_sparkline(row.density, style, style.width - label_width - 2))
        lines.append("  ".join(parts).rstrip())
        lines += [" " * (label_width + 2) + line for line in below if line]
    if grid.footer:
        lines += textwrap.wrap(
            grid.footer, style.width or _USUAL_WIDTH, initial_indent="  ", subsequent_indent="  "
        )
    return [line for line in lines if line]


def _bar(cells: float) -> str:
    whole, eighths = divmod(round(8 * cells), 8)
    return ("█" * whole + _WIDENING[eighths]).rstrip()


def _levels(result: Record, bins: int, top: int) -> tuple[str, list[int], str] | None:
    """Whole heights up to `top`, between the labels of the two ends."""
    if (found := density(result, bins)) is None:
        return None
    edges, heights = found
    span = edges[-1] - edges[0]
    low, high = (
        number(0.0 if abs(x) < span / 200 else float(x), digits=2, scale=span) for x in edges[[0, -1]]
    )
    return low, [round(top * height) for height in (heights / heights.max()).tolist()], high


def _sparkline(result: Record, style: Style, room: int) -> str:
    bins = min(_SPARKLINE_CELLS, room - 18)
    if bins < 8 or (found := _levels(result, bins, 7)) is None:
        return ""
    low, levels, high = found
    shape = "".join(_RISING[level + 1] for level in levels)
    return f"{style.paint(low, _DIM)} {style.paint(shape, _CYAN)} {style.paint(high, _DIM)}"


def to_chart(result: Record, style: Style) -> str:
    """One result, with its density several lines tall."""
    width = style.width or 80
    bins = max(min(width - 4, 64), 8)
    if (found := _levels(result, bins, 8 * _CHART_ROWS)) is None:
        return to_text([result], style._replace(width=width))
    low, levels, high = found
    picture = [
        "  "
        + style.paint("".join(_RISING[min(max(level - floor, 0), 8)] for level in levels).rstrip(), _CYAN)
        for floor in range(8 * _CHART_ROWS - 8, -1, -8)
    ]
    axis = f"  {low} {high.rjust(bins - len(low) - 1)}"
    return "\n".join([to_text([result], style._replace(width=None)), *picture, axis])
