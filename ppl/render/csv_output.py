"""Tables as CSV."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from ppl.formats.files import FilePath
from ppl.formats.writing import write_files
from ppl.render.spelling import literal


def cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None or value != value else literal(value)
    # A spreadsheet would run such a label as a formula.
    return f"'{value}" if len(value) > 1 and value[0] in "=+-@\t\r" else value


def lines(headings: Iterable[str], columns: Iterable[Iterable[str]]) -> Iterator[str]:
    """The columns hold cells that are spelt already."""
    # Only the line-end characters in use get quotes, so rows are made with both, and then end in a line feed.
    writer = csv.writer(_Lines(), lineterminator="\r\n")
    return map(writer.writerow, chain([map(cell, headings)], zip(*columns)))


class _Lines:
    """A file for `csv.writer`, whose `writerow` returns what `write` does."""

    def write(self, line: str) -> str:
        return line.removesuffix("\r\n") + "\n"


def write_table(table: Mapping[str, Sequence[object]], path: FilePath) -> None:
    text = lines(table, (map(cell, column) for column in table.values()))
    write_files({Path(path): map(str.encode, text)})
