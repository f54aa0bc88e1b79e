"""What a cell of text means: a number, a truth value, a label or nothing."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.errors import PplError

Column = NDArray[Any]

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"})
_TRUTH = {"true": True, "false": False}
EXACT_INTEGERS = 2**53
_LONGEST_INTEGER = 300  # digits; a longer one might not convert to a float

_GROUPING = {".": ", '’", ",": ". '’"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(((\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, grouping in _GROUPING.items()
}
_PLAIN = {mark: str.maketrans(mark, ".", grouping) for mark, grouping in _GROUPING.items()}
# A cell with a percentage, a currency, a bound or the other decimal mark is still meant as a number.
_NEARLY_A_NUMBER = re.compile(r"[(<>≤≥~$€£¥]\s*[+-]?[\d.,]+\)?|[+-]?([\d.,]+\s*[%$€£¥]|\d*[.,]\d+)")


def is_column(value: object) -> bool:
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_gap(cell: object) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell)


def composed(text: str) -> str:
    """With its accents composed, as in programs, so that labels that look alike are equal."""
    return unicodedata.normalize("NFC", text)


def loosely(name: str) -> str:
    """Without its case and its spaces."""
    return "".join(composed(name).split()).casefold()


def named_by(wanted: Iterable[str], names: Collection[str]) -> set[str]:
    """The columns that these names find: exactly, or else loosely."""
    return {
        name
        for each in wanted
        for name in names
        if name == each or (each not in names and loosely(name) == loosely(each))
    }


def number(cell: str, mark: str = ".") -> int | float | None:
    """The number that a cell spells with this decimal mark, if it spells one."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if not _NUMBER[mark].fullmatch(cell):
        return None
    cell = cell.translate(_PLAIN[mark])
    return int(cell) if cell.lstrip("+-").isdigit() and len(cell) < _LONGEST_INTEGER else float(cell)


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


def numbers(values: NDArray[np.float64]) -> Column:
    """Floats as integers, if all are whole."""
    whole = (np.abs(values) < EXACT_INTEGERS).all() and (values == np.rint(values)).all()
    return values.astype(np.int64) if whole else values


def column(cells: Sequence[str], where: str) -> Column | PplError:
    """An array of the cells' values, or the error to raise if the program reads them."""
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    return coded_column(list(codes), np.array([codes[cell] for cell in cells], dtype=np.intp), where, ".")


def coded_column(
    cells: list[str], codes: NDArray[np.integer[Any]], where: str, mark: str | None
) -> Column | PplError:
    """`column` for the distinct cells, and each row's position among them."""
    if mark is None:
        row = int(np.array([is_ambiguous(cell) for cell in cells])[codes].argmax())
        cell = cells[codes[row]]
        return PplError(
            f"row {row + 1} of {where} is {cell!r}, which could mean {number(cell)} or {number(cell, ',')}",
            hint="save the numbers with a decimal point and without thousands separators",
        )
    filled = np.array([cell not in MISSING for cell in cells], dtype=bool)
    values = [number(cell, mark) for cell in cells]
    words = filled & np.array([value is None for value in values], dtype=bool)
    if not words.any():
        if any(type(value) is int and abs(value) >= EXACT_INTEGERS for value in values):
            return np.array(values, dtype=object).take(codes)
        return numbers(np.array(values, dtype=float)).take(codes)
    truths = [_TRUTH.get(cell.lower()) for cell in cells]
    if truths.count(None) == np.sum(~filled):
        return np.array(truths, dtype=bool if filled.all() else object).take(codes)
    numeric = filled & ~words
    numeric[words] = [bool(_NEARLY_A_NUMBER.fullmatch(cell)) for cell in compress(cells, words)]
    if 2 * numeric[codes].sum() >= filled[codes].sum():
        row = int(words[codes].argmax())
        return stray_word(cells[codes[row]], row, where)
    return label_column(cells, codes)


def label_column(cells: list[str], codes: NDArray[np.integer[Any]]) -> Column:
    return np.array([None if cell in MISSING else cell for cell in cells], dtype=object).take(codes)


def stray_word(word: str, index: int, where: str) -> PplError:
    shown = word if len(word) < 40 else word[:40] + "..."
    return PplError(
        f"row {index + 1} of {where} is {shown!r}, which is not a number",
        hint="correct it, or write NA for a missing value; if the column holds labels, name it with --labels",
    )
