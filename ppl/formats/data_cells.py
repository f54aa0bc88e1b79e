"""What a cell of text means: a number, a truth value, a label or nothing."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ppl.errors import PplError

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"})
TRUTH = {"true": True, "false": False}
EXACT_INTEGERS = 2**53

_GROUPING = {".": ", '’", ",": ". '’"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(((\d+|[1-9]\d\d?([{grouping}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)",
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


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves to be decimal: `1,5` proves the comma, but `1,500` does not."""
    readings = ([mark for mark in ".," if number(cell, mark) is not None] for cell in set(cells))
    return {marks[0] for marks in readings if len(marks) == 1}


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
