"""Where the table is in a text file: its separator and its header.

DuckDB's sniffer is not asked, because it takes the rows above a ragged one for a title and drops them.
"""

import csv
import re
from itertools import zip_longest
from typing import NamedTuple

from ppl.errors import PplError, Warn
from ppl.formats.data.cells import MISSING, is_number

_SEPARATORS = "\t;|,"  # in a tie the comma loses, since it may be a decimal mark
_HEAD_LINES = 500
_HEAD_CHARACTERS = 2**17  # the csv module's limit on one cell
QUOTED = r'"(?:[^"]++|"")*+"'
_TAB_AS_PADDING = re.compile(r"(?<=[,;|]) *\t+|\t+ *(?=[,;|])|^ *\t+(?=.*[,;|])")
_QUOTED_NAMES = re.compile(r'\s*"[^"]*"( +"[^"]*")+\s*')
_SPACED_CELL = re.compile(r'"(?:[^"\\]++|\\.|"")*+"(?!\S)|\S+')


class Dialect(NamedTuple):
    separator: str
    names: list[str]  # empty for a column that has none
    header_end: int  # the number of lines before the data


def may_be_one_column(text: str, file: str) -> bool:
    """Whether spaces seem to separate cells, but may as well be part of labels such as `Room 1`."""
    filled = _filled(text)
    if not filled or _QUOTED_NAMES.fullmatch(filled[0]) or any(each in filled[0] for each in _SEPARATORS):
        return False
    return _is_spaced(filled, file) and not all(map(is_number, filled[-1].split()))


def sniff_dialect(text: str, file: str, warn: Warn, by_spaces: bool = True) -> tuple[str, Dialect]:
    """The text and its dialect. Spaces that separate cells are changed to tabs."""
    filled = _filled(text)
    if not filled:
        raise PplError(f"{file} is empty")
    unpadded = [_TAB_AS_PADDING.sub("", line) for line in filled]
    share = {
        separator: sum(separator in line for line in unpadded) / len(filled) for separator in _SEPARATORS
    }
    likely = sorted((each for each in _SEPARATORS if share[each] >= 0.5), key=lambda each: -share[each])
    if _QUOTED_NAMES.fullmatch(filled[0]) or (by_spaces and not likely and _is_spaced(filled, file)):
        text, likely = "\n".join(map(_with_tabs, text.split("\n"))), ["\t"]
    lines = [line if line.strip(" \t,;") else "" for line in _head(text)]
    # A table of one column has no separator, even if it is full of decimal commas.
    for separator in [*likely, min(share, key=share.__getitem__)]:
        padded = lines if separator == "\t" else (line.replace('\t"', ' "') for line in lines)
        reader = csv.reader(padded, delimiter=separator, skipinitialspace=True)
        try:
            rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
        except csv.Error as error:
            raise PplError(f"cannot read {file}: {error}") from None
        cells = [row for row, _ in rows]
        if _has_row_names(cells, lines, separator):
            if not lines[1].startswith('"'):
                warn(f"the header of {file} is one name short, so its first column is taken to be row names")
            return text, Dialect(separator, ["", *cells[0]], 1)
        header = _header_row(cells)
        if header is not None and not all(is_number(name) for name in cells[header] if name):
            if any(map(any, cells[:header])):
                line = rows[header - 1][1] + 1
                warn(f"the header of {file} is taken to be line {line}; what is above it is left out")
            return text, Dialect(separator, *rows[header])
    raise PplError(f"{file} has no header", hint="add a first line that names the columns")


def _head(text: str) -> list[str]:
    whole_lines = text[: text.find("\n", _HEAD_CHARACTERS // 2) + 1 or None]
    return whole_lines.split("\n", _HEAD_LINES)[:_HEAD_LINES]


def _filled(text: str) -> list[str]:
    return [line for line in _head(text) if line.strip(" \t,;")]


def _is_spaced(lines: list[str], file: str) -> bool:
    """Whether spaces separate cells, and are not just part of the cells of a single column."""
    header, *rows = (
        _SPACED_CELL.findall(line) for line in lines if not line.startswith("#") or line is lines[-1]
    )
    if not rows or len(rows[0]) < 2 or len(rows[0]) - len(header) not in (0, 1):
        return False
    if header[0].startswith('"') and rows[0][0].startswith('"'):
        return True
    if len(header) == 1 or file.lower().endswith((".csv", ".tsv")) or all(map(is_number, lines[1:])):
        return False
    return 2 * sum(len(row) == len(rows[0]) and any(map(is_number, row)) for row in rows) > len(rows)


def _with_tabs(line: str) -> str:
    """R puts a backslash before a quote within quotes."""
    return "\t".join(_SPACED_CELL.findall(line)).replace('\\"', '""')


def _has_row_names(rows: list[list[str]], lines: list[str], separator: str) -> bool:
    """Whether every row begins with a name of its own that has no heading, as R's `write.table` has it."""
    header, body = rows[0], [row for row in rows[1:] if any(row)]
    if not (body and header and all(header)) or any(len(row) != len(header) + 1 for row in body):
        return False
    # Unquoted, the extra cell may as well come from a decimal comma, or the first line be a title.
    if not (lines[1].startswith('"') or separator == "\t") or not any(rows[1]):
        return False
    if not lines[0].startswith('"') and not _is_data(body[0], body[1:]):
        return False
    return len({row[0] for row in body}) == len(body) and any(row[-1] for row in body)


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    columns = (
        [cell for cell in column if cell not in MISSING] for column in zip_longest(*rows, fillvalue="")
    )
    return [at for at, cells in enumerate(columns) if cells and all(map(is_number, cells))]


def _is_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row is like those below it: it has numbers where they do, or else shares a label."""
    if numeric := _numeric_columns(below):
        return all(is_number(row[at]) or row[at] in MISSING for at in numeric if at < len(row))
    return any(cell and cell == lower for other in below for cell, lower in zip(row, other))


def _partial_header(rows: list[list[str]], full: int) -> int | None:
    """A header that leaves some columns unnamed, above a first full row that is already data."""
    below = [row for row in rows[full + 1 :] if any(row)]
    above = (index for index in range(full, -1, -1) if any(rows[index]))
    index = next((index for index in above if not _is_data(rows[index], below)), full)
    named = [at for at, cell in enumerate(rows[index]) if cell]
    if index == full or any(is_number(rows[index][at]) for at in named):
        return None
    # A shorter row is a title, unless nothing else can be the header; the rows are then refused as ragged.
    if len(rows[index]) != len(rows[full]):
        return index if len(named) > 1 and all(map(is_number, rows[full])) else None
    # A single word may be a title, above a header of years.
    return index if len(named) > 1 or named[0] in _numeric_columns(below) else None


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
    if first is None:
        return None
    if used:
        partial = _partial_header(rows, first) if first else None
        return first if partial is None else partial
    # Above a single column of numbers, a title shows only by a gap or by being a comment.
    data = next((index for index in filled if is_number(rows[index][0])), 0)
    words = [index for index in filled if index < data]
    after_title = [
        later
        for earlier, later in zip(words, words[1:])  # noqa: RUF007
        if later > earlier + 1 or rows[earlier][0].startswith(("#", "sep="))
    ]
    return max(after_title, default=first)
