"""New rows, put below those that a model was fitted to."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import PplError, did_you_mean
from ppl.formats.data.cells import Column, is_column, is_gap, named_by


class Appended(NamedTuple):
    values: dict[str, object]  # of the names that changed
    given: list[str]  # the columns that the new rows have values in
    absent: list[str]  # and those that they lack, which are missing there


class _Growth(NamedTuple):
    first_column: str
    rows: int


def _cells(value: object) -> Column:
    """Rows that differ in shape are a cell each."""
    if isinstance(value, np.ndarray):
        return value
    try:
        return np.array(value, object)
    except ValueError:
        assert isinstance(value, Iterable)
        return np.fromiter(value, object)


def label_columns(data: Mapping[str, object]) -> list[str]:
    """A few new rows may not show that a column holds labels."""
    return [name for name, value in data.items() if is_column(value) and _has_labels(_cells(value))]


def _has_labels(cells: Column) -> bool:
    return cells.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in cells.flat)


def appended(old: Mapping[str, Any], new: Mapping[str, Any]) -> Appended:
    """Columns of one length are one table. A value that is no column is replaced."""
    values: dict[str, object] = {}
    given: list[str] = []
    added: dict[int, _Growth] = {}  # by the length of the old table
    for heading, value in new.items():
        for name in sorted(named_by([heading], old)):
            if not is_column(old[name]) or isinstance(value, PplError):
                values[name] = value
                continue
            above, below = _cells(old[name]), _cells(value)
            below = below[None] if below.ndim == above.ndim - 1 else below
            values[name] = _stacked(name, above, below)
            if not all(map(is_gap, below.flat)):
                given.append(name)
            other, rows = added.setdefault(len(above), _Growth(name, len(below)))
            if rows != len(below):
                raise PplError(
                    f"the new `{other}` has {rows:,} rows, but the new `{name}` has {len(below):,}"
                )
    unusable = [value for value in values.values() if isinstance(value, PplError)]
    if unusable and not added:
        raise unusable[0]
    if not any(growth.rows for growth in added.values()):
        hint = next(filter(None, (did_you_mean(name, old) for name in new if name not in old)), None)
        raise PplError("there are no new rows for any column of the fitted data", hint=hint)
    absent = [
        name for name, value in old.items() if name not in values and is_column(value) and len(value) in added
    ]
    for name in absent:
        above = _cells(old[name])
        values[name] = _stacked(name, above, np.full((added[len(above)].rows, *above.shape[1:]), None))
    return Appended(values, given, absent)


def _stacked(name: str, above: Column, below: Column) -> object:
    if not below.ndim or above.shape[1:] != below.shape[1:]:
        raise PplError(f"a row of `{name}` has shape {above.shape[1:]}, but a new one has {below.shape[1:]}")
    if _has_labels(below) and not _has_labels(above):
        return PplError(f"`{name}` held numbers in the fit, but has labels in the new rows")
    if above.dtype.kind in "biuf" and below.dtype.kind in "biuf":
        if above.dtype.kind == "f" or not np.isnan(below).any():
            return np.concatenate([above, below])
    elif above.dtype.kind == "f":
        with suppress(TypeError, ValueError, OverflowError):  # a map, an array or a huge whole number
            return np.concatenate([above, below.astype(float)])
    return np.concatenate([above.astype(object), below.astype(object)])
