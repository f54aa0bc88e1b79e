"""What a cell of text means: a number, a truth value, a label or nothing."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.errors import PplError

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"})
TRUTH = {"true": True, "false": False}
EXACT_INTEGERS = 2**53

_GROUPING = {".": ", '’", ",": ". '’"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(((\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, grouping in _GROUPING.items()
}
_PLAIN = {mark: str.maketrans(mark, ".", grouping) for mark, grouping in _GROUPING.items()}
# Most cells with a unit, a currency or a bound ("<0.5") are still meant as numbers.
_DECORATED = re.compile(r"[(<>≤≥~$€£¥]\s*[+-]?[\d.,]+\)?|[+-]?[\d.,]+\s*[%$€£¥]")


def number(cell: str, mark: str = ".") -> int | float | None:
    """The number that a cell spells with this decimal mark, if it spells one."""
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if not _NUMBER[mark].fullmatch(cell):
        return None
    cell = cell.translate(_PLAIN[mark])
    return int(cell) if cell.lstrip("+-").isdigit() and len(cell) < 300 else float(cell)


def is_number(cell: str) -> bool:
    return number(cell) is not None or number(cell, ",") is not None


def is_ambiguous(cell: str) -> bool:
    """Whether the cell, like `1,500`, is one number with a decimal point and another with a decimal comma."""
    readings = {number(cell), number(cell, ",")}
    return len(readings) == 2 and None not in readings


def decimal_marks(columns: Sequence[Sequence[str]], separator: str) -> list[str | None]:
    """Each column's mark, from some of its cells that hold a point or a comma. None if that is in doubt."""
    proven = [
        {mark for cell in cells if not is_ambiguous(cell) for mark in ".," if number(cell, mark) is not None}
        for cells in columns
    ]
    in_file = set().union(*proven)
    marks: list[str | None] = []
    for cells, own in zip(columns, proven):
        doubtful = "".join(filter(is_ambiguous, cells))
        if own:
            marks.append("." if "." in own else ",")
        elif "," not in doubtful:
            marks.append(None if doubtful and in_file == {","} else ".")
        elif "." in doubtful:
            marks.append(None)
        elif separator == ";":  # which is chosen so that commas can be decimal
            marks.append(None if in_file == {"."} else ",")
        else:
            marks.append(min(in_file) if len(in_file) == 1 else None)
    return marks


def numbers(values: Any) -> Any:
    """Floats as integers, if all are whole."""
    whole = (np.abs(values) < EXACT_INTEGERS).all() and (values == np.rint(values)).all()
    return values.astype(np.int64) if whole else values


def column(cells: Sequence[str], where: str, mark: str = ".") -> Any:
    """An array of the cells' values, or the error to raise if the program reads them."""
    counts = Counter(cells)
    filled = [cell for cell in counts if cell not in MISSING]
    parsed: dict[str, Any] = {cell: value for cell in filled if (value := number(cell, mark)) is not None}
    if len(parsed) == len(filled):
        if any(type(value) is int and abs(value) >= EXACT_INTEGERS for value in parsed.values()):
            return np.array([parsed.get(cell) for cell in cells], dtype=object)
        return numbers(np.array([parsed.get(cell, math.nan) for cell in cells], dtype=float))
    truths = {cell: TRUTH[cell.lower()] for cell in filled if cell.lower() in TRUTH}
    if len(truths) == len(filled):
        return np.array(
            [truths.get(cell) for cell in cells], dtype=object if MISSING & counts.keys() else bool
        )
    numeric = [cell for cell in filled if cell in parsed or is_number(cell) or _DECORATED.fullmatch(cell)]
    if 2 * sum(counts[cell] for cell in numeric) >= sum(counts[cell] for cell in filled):
        row = next(row for row, cell in enumerate(cells) if cell not in parsed and cell not in MISSING)
        return stray_word(cells[row], row, where)
    labels = {cell: cell for cell in filled}
    return np.array([labels.get(cell) for cell in cells], dtype=object)


def stray_word(word: str, index: int, where: str) -> PplError:
    shown = word if len(word) < 40 else word[:40] + "..."
    return PplError(
        f"row {index + 1} of {where} is {shown!r}, which is not a number",
        hint="correct it, or write NA for a missing value; labels that look like numbers can be JSON strings",
    )
