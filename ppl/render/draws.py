"""Draws as a CSV file or a pandas frame."""

import csv
import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.formats.writing import write_files
from ppl.graph.operation import Array
from ppl.render.extras import require
from ppl.render.spelling import literal, subscript


def nonempty(draws: Mapping[str, Array]) -> Mapping[str, Array]:
    if not draws:
        raise PplError("there is nothing to draw: the model has no variable at top level")
    return draws


def columns(draws: Mapping[str, Array]) -> dict[str, Array]:
    """One column for each element, named like `beta[0]`."""
    return {
        name + subscript(index): array[(slice(None), *index)]
        for name, array in nonempty(draws).items()
        for index in np.ndindex(array.shape[1:])
    }


def write_csv(draws: Mapping[str, Array], path: str | os.PathLike[str]) -> None:
    write_table({name: column.tolist() for name, column in columns(draws).items()}, path)


def write_table(table: Mapping[str, Sequence[object]], path: str | os.PathLike[str]) -> None:
    rows = zip(*(map(_cell, column) for column in table.values()))
    # Only the line-end characters in use get quotes, so rows are made with both, and then end in a line feed.
    writer = csv.writer(_Utf8Lines(), lineterminator="\r\n")
    write_files({Path(path): map(writer.writerow, chain([map(_cell, table)], rows))})


class _Utf8Lines:
    """A file for `csv.writer`, whose `writerow` returns what `write` does."""

    def write(self, line: str) -> bytes:
        return line.removesuffix("\r\n").encode() + b"\n"


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None or value != value else literal(value)
    # A spreadsheet would run such a label as a formula.
    return f"'{value}" if len(value) > 1 and value[0] in "=+-@\t\r" else value


def to_pandas(draws: Mapping[str, Array]) -> Any:
    return require("pandas", "pandas").DataFrame(columns(draws)).rename_axis("draw")
