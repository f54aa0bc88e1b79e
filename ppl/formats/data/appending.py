"""New rows, put below those that a model was fitted to."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.errors import PplError, did_you_mean
from ppl.formats.data.cells import named_by


class Appended(NamedTuple):
    values: dict[str, object]  # of the names that changed
    given: list[str]  # the columns that the new rows have values in
    absent: list[str]  # and those that they lack, which are missing there


def _is_column(value: object) -> bool:
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _cells(value: object) -> NDArray[Any]:
    return value if isinstance(value, np.ndarray) else np.array(value, object)


def label_columns(data: Mapping[str, object]) -> list[str]:
    """A few new rows may not show that a column holds labels."""
    return [name for name, value in data.items() if _is_column(value) and _has_labels(_cells(value))]


def _has_labels(cells: NDArray[Any]) -> bool:
    return cells.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in cells.flat)


def appended(old: Mapping[str, Any], new: Mapping[str, Any]) -> Appended:
    """Columns of one length are one table. A value that is no column is replaced."""
    values, given, added = dict[str, object](), list[str](), dict[int, tuple[str, int]]()
    for heading, value in new.items():
        for name in sorted(named_by([heading], old)):
            if not _is_column(old[name]) or isinstance(value, PplError):
                values[name] = value
            else:
                above, below = _cells(old[name]), _cells(value)
                below = below[None] if below.ndim == above.ndim - 1 else below
                values[name] = _stacked(name, above, below)
                given += [name] if any(cell is not None and cell == cell for cell in below.flat) else []
                other, count = added.setdefault(len(above), (name, len(below)))
                if count != len(below):
                    raise PplError(
                        f"the new `{other}` has {count:,} rows, but the new `{name}` has {len(below):,}"
                    )
    for value in values.values() if not added else ():
        if isinstance(value, PplError):
            raise value
    if not any(count for _, count in added.values()):
        hint = next(filter(None, (did_you_mean(name, old) for name in new if name not in old)), None)
        raise PplError("there are no new rows for any column of the fitted data", hint=hint)
    absent = [
        name
        for name, value in old.items()
        if name not in values and _is_column(value) and len(value) in added
    ]
    for name in absent:
        above = _cells(old[name])
        values[name] = _stacked(name, above, np.full((added[len(above)][1], *above.shape[1:]), None))
    return Appended(values, given, absent)


def _stacked(name: str, above: NDArray[Any], below: NDArray[Any]) -> object:
    if above.shape[1:] != below.shape[1:]:
        raise PplError(f"a row of `{name}` has shape {above.shape[1:]}, but a new one has {below.shape[1:]}")
    if _has_labels(below) and not _has_labels(above):
        return PplError(f"`{name}` held numbers in the fit, but has labels in the new rows")
    if above.dtype.kind in "biuf" and below.dtype.kind in "biuf":
        if above.dtype.kind == "f" or not np.isnan(below).any():
            return np.concatenate([above, below])
    elif above.dtype.kind == "f":
        return np.concatenate([above, below.astype(float)])
    return np.concatenate([above.astype(object), below.astype(object)])
