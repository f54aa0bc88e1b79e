"""What an explanation is made of: lines and tables, as text or as HTML."""

import math
from collections.abc import Sequence
from fractions import Fraction
from html import escape
from typing import Any, NamedTuple

from ppl.render.html import cell, verbatim
from ppl.render.spelling import clipped, number, printable
from ppl.render.text import width_of

MOST_ROWS = 20  # of a sheet
_LONGEST_FRACTION = 10**9  # a larger denominator is shown as a decimal
_LONGEST_QUOTATION = 70


class Sheet(NamedTuple):
    """A table whose first `labels` columns name its rows. `total` is a last row, under a rule."""

    headings: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    labels: int = 1
    total: tuple[str, ...] = ()


Passage = tuple[str | Sheet, ...]  # a line that begins with spaces is a formula or a detail


class Section(NamedTuple):
    title: str
    passages: Sequence[Passage]


def figure(x: float | Fraction) -> str:
    if isinstance(x, Fraction) and x.denominator <= _LONGEST_FRACTION:
        return str(x)
    return number(float(x))


def from_log(log: float) -> str:
    """A weight, even one that is too small for a float."""
    if not math.isfinite(log) or abs(log) < 690:
        return figure(math.exp(log))
    exponent, rest = divmod(log / math.log(10), 1)
    return f"{10**rest:.6g}e{int(exponent):+d}"


def quotation(text: str) -> str:
    """Some of the program's text, on one short line."""
    return clipped(" ".join(printable(text).split()), _LONGEST_QUOTATION)


class Explanation(str):
    """Text that a notebook shows as HTML."""

    _html = ""

    def _repr_html_(self) -> str:
        return self._html

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))


def explanation_of(sections: Sequence[Section]) -> Explanation:
    is_long = any(len(passage) > 1 for section in sections for passage in section.passages)
    made = Explanation(("\n\n" if is_long else "\n").join(map(_text, sections)))
    made._html = verbatim("".join(map(_html, sections)))
    return made


def _text(section: Section) -> str:
    lines = []
    for item in (item for passage in section.passages for item in passage):
        lines += [item] if isinstance(item, str) else [f"  {line}" for line in _aligned(item)]
    return "\n  ".join(map(printable, [section.title, *lines]))


def _aligned(sheet: Sheet) -> list[str]:
    rows = [sheet.headings, *sheet.rows, *([sheet.total] if sheet.total else [])]
    widths = [max(map(width_of, column)) for column in zip(*rows)]

    def line(row: Sequence[str]) -> str:
        gaps = (" " * (width - width_of(text)) for text, width in zip(row, widths))
        cells = (
            text + gap if at < sheet.labels else gap + text for at, (text, gap) in enumerate(zip(row, gaps))
        )
        return "  ".join(cells).rstrip()

    lines = list(map(line, rows))
    if sheet.total:
        lines.insert(-1, "-" * (sum(widths) + 2 * len(widths) - 2))
    return lines


def _html(section: Section) -> str:
    body = "".join(_item_html(item) for passage in section.passages for item in passage)
    return f'<p><b>{escape(section.title)}</b></p><div style="margin-left:1.5em">{body}</div>'


def _item_html(item: str | Sheet) -> str:
    if isinstance(item, str):
        is_formula = item.startswith(" ")
        style = (
            "margin-left:1.5em;font-family:monospace;white-space:pre-wrap" if is_formula else "margin:0.4em 0"
        )
        return f'<div style="{style}">{escape(item.removeprefix("  "))}</div>'

    def row(cells: Sequence[str], tag: str) -> str:
        sides = ("left" if at < item.labels else "right" for at in range(len(cells)))
        return f"<tr>{''.join(cell(text, tag, side) for text, side in zip(cells, sides))}</tr>"

    body = "".join(row(each, "td") for each in item.rows)
    foot = f"<tfoot>{row(item.total, 'th')}</tfoot>" if item.total else ""
    return f"<table><thead>{row(item.headings, 'th')}</thead><tbody>{body}</tbody>{foot}</table>"
