"""Where the table is in a text file: its separator and its header.

DuckDB's sniffer is not asked, because it takes the rows above a ragged one for a title and drops them.
"""

import csv
from typing import NamedTuple

from ppl.errors import PplError
from ppl.formats.data.cells import is_number

_SEPARATORS = "\t;|,"  # in a tie the comma loses, since it may be a decimal mark
_HEAD_LINES = 500
_HEAD_CHARACTERS = 2**17  # the csv module's limit on one cell


class Dialect(NamedTuple):
    separator: str
    names: list[str]
    title_lines: int
    header_end: int  # the number of lines before the data


def sniff_dialect(text: str, file: str) -> Dialect:
    whole_lines = text[: text.find("\n", _HEAD_CHARACTERS // 2) + 1 or None]
    lines = whole_lines.split("\n", _HEAD_LINES)[:_HEAD_LINES]
    filled = [line for line in lines if line.strip()]
    if not filled:
        raise PplError(f"{file} is empty")
    share = {separator: sum(separator in line for line in filled) / len(filled) for separator in _SEPARATORS}
    likely = sorted((each for each in _SEPARATORS if share[each] >= 0.5), key=lambda each: -share[each])
    # A table of one column has no separator, even if it is full of decimal commas.
    for separator in [*likely, min(share, key=share.__getitem__)]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
        except csv.Error as error:
            raise PplError(f"cannot read {file}: {error}") from None
        cells = [row for row, _ in rows]
        header = _header_row(cells)
        if header is not None and not all(is_number(name) for name in cells[header] if name):
            names, header_end = rows[header]
            title_lines = rows[header - 1][1] if any(map(any, cells[:header])) else 0
            return Dialect(separator, names, title_lines, header_end)
    raise PplError(f"{file} has no header", hint="add a first line that names the columns")


def _header_row(rows: list[list[str]]) -> int | None:
    """The first row that fills the columns in use, apart from a first column of row labels."""
    filled = {
        index: {at for at, cell in enumerate(row) if cell} for index, row in enumerate(rows) if any(row)
    }
    used = {
        at
        for at in range(1, max(map(len, rows)))
        if 2 * sum(at in places for places in filled.values()) >= len(filled)
    }
    first = next((index for index, places in filled.items() if used <= places), None)
    if used or first is None:
        return first
    # Above a single column of numbers, a title shows only by a gap or by being a comment.
    data = next((index for index in filled if is_number(rows[index][0])), 0)
    words = [index for index in filled if index < data]
    after_title = [
        later
        for earlier, later in zip(words, words[1:])  # noqa: RUF007
        if later > earlier + 1 or rows[earlier][0].startswith(("#", "sep="))
    ]
    return max(after_title, default=first)
