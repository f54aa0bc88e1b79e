"""Results as HTML, for notebooks."""

from collections.abc import Iterable
from html import escape

from ppl.record import Record
from ppl.render.density import density
from ppl.render.layout import Grid, Row, arrange

_BLUE = "#3b7dd8"


def to_html(results: Iterable[Record]) -> str:
    return grids_to_html(arrange(results))


def grids_to_html(grids: Iterable[Grid]) -> str:
    return verbatim("".join(map(_table, grids)))


def verbatim(html: str) -> str:
    """The classes keep notebooks from reading a user's dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def cell(text: str, tag: str = "td", align: str = "left", style: str = "") -> str:
    return f'<{tag} style="text-align:{align};white-space:pre-wrap;{style}">{escape(text)}</{tag}>'


def _table(grid: Grid) -> str:
    head = ""
    if grid.headings:
        headings = "".join(cell(heading, "th", "right") for heading in grid.headings)
        head = f"<thead><tr>{cell(grid.title, 'th')}{headings}<th></th>{cell(grid.note)}</tr></thead>"
    tallest = max((row.bar or 0 for row in grid.rows), default=0)
    body = "".join(_row(row, len(grid.headings) or 1, tallest) for row in grid.rows)
    caption = grid.footer and cell(grid.footer, "caption", style="caption-side:bottom")
    return f"<table>{caption}{head}<tbody>{body}</tbody></table>"


def _row(row: Row, width: int, tallest: float) -> str:
    cells = [cell(row.label, "td" if row.label.startswith(" ") else "th")]
    cells += [cell(text, align="right") for text in row.cells or [""] * width]
    cells.append(cell(row.verdict, style="opacity:0.7" if row.reliable else "color:#d33;font-weight:bold"))
    if row.bar is not None:
        length = 10 * row.bar / (tallest or 1)
        cells.append(f'<td><div style="background:{_BLUE};height:0.9em;width:{length:.2f}em"></div></td>')
    else:
        cells.append(cell(row.short_note))
    if row.density and (found := density(row.density, 40)):
        heights = found[1] / found[1].max()
        points = " ".join(f"{3 * index},{24 - 23 * height:.1f}" for index, height in enumerate(heights))
        shape = f'<polygon fill="{_BLUE}" points="0,24 {points} 117,24"/>'
        cells.append(f'<td><svg width="117" height="24" role="img" aria-label="density">{shape}</svg></td>')
    return f"<tr>{''.join(cells)}</tr>"
