"""Python, NumPy, pandas and Polars objects as data values.

Frames are known by their attributes, so neither library is imported. Everything is copied, so that
a later change to the user's object cannot alter a model that has read it.
"""

import datetime
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.formats.data.cells import EXACT_INTEGERS, MISSING, column, number, stray_word


def convert_data(data: Any) -> dict[str, object]:
    """The names and values of a mapping, a frame, a named series, a record array or a list of records."""
    named: Mapping[object, object]
    if isinstance(data, Mapping):
        named = data
    elif hasattr(data, "columns"):
        names = list(data.columns)
        levels = getattr(getattr(data, "index", None), "names", ())
        named = {level: data.index.get_level_values(level) for level in levels if level is not None}
        named |= {name: data[name] if names.count(name) == 1 else repeated_column(name) for name in names}
    elif isinstance(data, np.ndarray) and data.dtype.names:
        named = {name: data[name] for name in data.dtype.names}
    elif hasattr(data, "to_numpy") and getattr(data, "name", None):
        named = {data.name: data}
    elif isinstance(data, list) and data and all(isinstance(record, Mapping) for record in data):
        keys = dict.fromkeys(key for record in data for key in record)
        named = {key: [record.get(key) for record in data] for key in keys}
    else:
        raise PplError(
            f"data must give each value a name, which a bare {type(data).__name__} does not",
            hint='write it as {"y": [1, 0, 1]}, or use a table with named columns',
        )
    return {str(name): convert_value(value, f"`{name}`") for name, value in named.items()}


def repeated_column(name: object, table: str = "the data") -> PplError:
    return PplError(f"{table} has more than one column named `{name}`", hint="rename one")


def convert_value(value: object, where: str) -> object:
    """A data value, or the error to raise if the program reads it."""
    try:
        return _value(value, where)
    except PplError as error:
        return error
    except RecursionError:
        return PplError(f"{where} is nested too deeply")


def _value(value: object, where: str) -> object:
    if isinstance(value, PplError):
        raise value
    if isinstance(value, np.generic):
        return _array(np.asarray(value), where)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float | Decimal):
        return None if math.isnan(value) else float(value)
    if isinstance(value, str | int | Fraction):
        return value
    if isinstance(value, datetime.date | datetime.time):
        return str(value)
    if isinstance(value, Mapping):
        return {_value(key, where): _value(item, where) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_value(item, where) for item in value)
    if isinstance(value, np.ndarray):
        return _array(value, where)
    if hasattr(value, "to_list") and hasattr(value, "to_numpy"):
        return _series(value, where)
    if hasattr(value, "__array__"):
        return _array(np.asarray(value), where)
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return _items(list(value), where)
    raise PplError(
        f"{where} holds a {type(value).__name__}, which cannot be data",
        hint="use numbers, truth values and strings, or lists, arrays and dicts of them",
    )


def _series(series: Any, where: str) -> object:
    kind = str(series.dtype).lower()
    if not kind.startswith("cat") and (array := np.asarray(series)).dtype.kind in "biuf":
        return _array(array, where)
    values = _items(series.to_list(), where)
    # One stray word makes a frame's reader keep a whole column of numbers as text.
    text = kind.startswith(("str", "object")) and all(
        item is None or isinstance(item, str) for item in values
    )
    if text and isinstance(error := column([(item or "").strip() for item in values], where), PplError):
        raise error
    return values


def _array(array: Any, where: str) -> object:
    kind = array.dtype.kind
    if kind == "M":
        array = np.ma.masked_array(array.astype(str), np.isnat(array))
    elif kind not in "biufUTO":
        raise PplError(f"{where} holds values of type {array.dtype}, which cannot be data")
    if np.ma.is_masked(array) and kind == "f":
        array = array.filled(np.nan)
    if np.ma.is_masked(array) or kind not in "biuf" or array.ndim == 0:
        return _value(array.tolist(), where)
    if kind == "u" and array.size and array.max() >= EXACT_INTEGERS:
        return array.tolist()
    return np.array(array, dtype={"b": bool, "f": np.float64}.get(kind, np.int64))


def _items(items: list[Any], where: str) -> Any:
    """An array if the items are all of a kind, or else a list."""
    if not set(map(type, items)) <= {bool, int, float, str}:
        items = [_value(item, where) for item in items]
    kinds = set(map(type, items))
    if str in kinds and kinds & {int, float}:
        items = _without_words(items, where)
        kinds = set(map(type, items))
    if not items or not kinds <= {bool, int, float, str, type(None)}:
        return items
    if kinds == {bool}:
        return np.array(items)
    if kinds & {bool, str} or any(type(item) is int and abs(item) >= EXACT_INTEGERS for item in items):
        return np.array([None if item != item else item for item in items], dtype=object)
    return np.array(items, dtype=np.int64 if kinds == {int} else np.float64)


def _without_words(items: list[Any], where: str) -> list[Any]:
    """Among numbers, text is a missing value, a number such as "inf", or a slip."""
    words = {item for item in items if isinstance(item, str) and item not in MISSING and number(item) is None}
    strays = [index for index, item in enumerate(items) if isinstance(item, str) and item in words]
    if strays and 2 * len(strays) >= sum(item is not None and item == item for item in items):
        return items
    if strays:
        raise stray_word(items[strays[0]], strays[0], where)
    return [number(item) if isinstance(item, str) else item for item in items]
