"""A table whose rows are separate cases."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.errors import PplError, Warn
from ppl.formats.data.cells import MISSING, is_column, is_gap, named_by, number
from ppl.formats.data.loading import read_data
from ppl.formats.data.objects import convert_data


def read_cases(
    data: object, warn: Warn, variables: Collection[str], labels: Collection[str] = ()
) -> dict[str, object]:
    """From a path or a Python table. Columns named like `variables` stay as written, for `as_states`."""
    if not isinstance(data, str | os.PathLike):
        return convert_data(data, [*variables, *labels])
    table = read_data(data, warn, [*variables, *labels], as_cases=True)
    for name in named_by(labels, table) - named_by(variables, table):
        if isinstance(column := table[name], np.ndarray):
            table[name] = np.array([None if cell in MISSING else cell for cell in column.tolist()], object)
    return table


def count_rows(table: Mapping[str, Any]) -> int:
    lengths = {len(value): name for name, value in table.items() if is_column(value)}
    if len(lengths) > 1:
        sizes = " and ".join(f"`{name}` has {length:,}" for length, name in list(lengths.items())[:2])
        raise PplError(f"the columns must have as many rows each, but {sizes}")
    if not any(lengths):
        unusable = (value for value in table.values() if isinstance(value, PplError))
        raise next(unusable, PplError("the data has no rows", hint="give a table with a row for each case"))
    return next(iter(lengths))


def cells_of(column: Any) -> list[Any]:
    """As Python's own values, with None for a gap."""
    cells = column.tolist() if isinstance(column, np.ndarray) else column
    cells = [None if is_gap(cell) else cell for cell in cells]
    present = [cell for cell in cells if cell is not None]
    if len(present) < len(cells) and all(type(cell) is float and cell.is_integer() for cell in present):
        return [None if cell is None else int(cell) for cell in cells]  # only their gaps made them reals
    return cells


def as_states(cells: Sequence[Any], states: Sequence[str]) -> list[str | None]:
    """The state that each cell names, None for a gap, and otherwise the cell's own text.

    A state called `None` is that state. Spreadsheets and frames respell `TRUE` and `1`, so a cell may differ
    from its state in case, or in how it writes a number, if only one state fits.
    """

    def state_of(cell: str) -> str | None:
        if cell in states:
            return cell
        if cell in MISSING:
            return None
        alike = [each for each in states if each.casefold() == cell.casefold()]
        if not alike and (value := number(cell)) is not None:
            alike = [each for each in states if number(each) == value]
        return alike[0] if len(alike) == 1 else cell

    texts = ["" if cell is None else str(cell) for cell in cells]
    found = {text: state_of(text) for text in set(texts)}
    return [found[text] for text in texts]
