"""Python, NumPy, pandas, Polars and Arrow objects as data values.

Frames are known by their attributes, so no library of theirs is imported. Everything is copied, so that
a later change to the user's object cannot alter a model that has read it.
"""

import datetime
import math
import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.formats.data.cells import (
    EXACT_INTEGERS,
    MISSING,
    column,
    composed,
    is_gap,
    named_by,
    number,
    stray_word,
)

_MIDNIGHT = re.compile(r"\d{4}-\d\d-\d\d([ T]00(:00)*(\.0+)?)?")


def convert_data(data: Any, labels: Collection[str] = ()) -> dict[str, object]:
    """The names and values of a mapping, a frame, a named series, a record array or a list of records."""
    data = _computed(data)
    named: list[tuple[object, object]]
    if isinstance(data, Mapping):
        named = list(data.items())
    elif hasattr(type(data), "column_names"):
        named = list(zip(data.column_names, data.columns))
    elif hasattr(data, "columns"):
        names = list(data.columns)
        levels = getattr(getattr(data, "index", None), "names", ())
        named = [
            (level, data.index.get_level_values(level)) for level in levels if level not in (None, *names)
        ]
        named += [(name, data[name]) for name in names]
    elif isinstance(data, np.ndarray) and data.dtype.names:
        named = [(name, data[name]) for name in data.dtype.names]
    elif hasattr(data, "to_numpy") and getattr(data, "name", None):
        named = [(data.name, data)]
    elif isinstance(data, list) and data and all(isinstance(record, Mapping) for record in data):
        keys = dict.fromkeys(key for record in data for key in record)
        named = [(key, [record.get(key) for record in data]) for key in keys]
    else:
        raise PplError(
            f"data must give each value a name, which a bare {type(data).__name__} does not",
            hint='write it as {"y": [1, 0, 1]}, or use a table with named columns',
        )
    return convert_columns(named, labels)


def is_table(value: object) -> bool:
    """Whether the value names its own parts. Asking a lazy frame for its columns would set it to work."""
    return isinstance(value, dict) or any(
        hasattr(type(value), each) for each in ("columns", "read_all", "to_table")
    )


def _computed(value: Any) -> Any:
    """What a lazy table of Polars, Dask, Arrow or DuckDB stands for."""
    for method in ("collect", "compute", "read_all", "fetchnumpy", "to_table"):  # DuckDB has the last two
        if hasattr(type(value), method):
            return getattr(value, method)()
    return value


def convert_columns(
    named: Sequence[tuple[object, object]], labels: Collection[str], file: str | None = None
) -> dict[str, object]:
    names = [composed(str(name)) for name, _ in named]
    as_labels = named_by(labels, names)
    data: dict[str, object] = {}
    for name, (_, value) in zip(names, named):
        where = f"column `{name}` in {file}" if file else f"`{name}`"
        if name in data:
            data[name] = repeated_column(name, file or "the data")
        else:
            data[name] = convert_value(value, where, as_labels=name in as_labels)
    return data


def repeated_column(name: str, table: str) -> PplError:
    return PplError(f"{table} has more than one column named `{name}`", hint="rename one")


def convert_value(value: object, where: str, *, as_labels: bool = False) -> object:
    """A data value, or the error to raise if the program reads it."""
    try:
        return _value(_labels(value, where) if as_labels else value, where)
    except PplError as error:
        return error
    except RecursionError:
        return PplError(f"{where} is nested too deeply")


def _labels(value: object, where: str) -> object:
    """Each item as its text."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(value, method):
            value = getattr(value, method)()
            break
    if isinstance(value, list | tuple | range):
        return [_labels(item, where) for item in value]
    item = _value(value, where)
    if isinstance(item, bool):
        return str(item).lower()
    if isinstance(item, float) and item.is_integer():  # a gap makes a frame's integers reals
        return str(int(item))
    return str(item) if isinstance(item, int | float) else item


def without_midnight(times: list[str | None]) -> list[str | None]:
    """Times that are all midnight are dates, and are spelt as pandas writes them in a CSV file."""
    if all(time is None or _MIDNIGHT.fullmatch(time) for time in times):
        return [time and time[: len("2024-01-31")] for time in times]
    return times


def _value(value: object, where: str) -> object:
    if isinstance(value, PplError):
        raise value
    if isinstance(value, np.generic):
        return _array(np.asarray(value), where)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if (
        isinstance(value, Decimal)
        and value.is_finite()
        and abs(value) >= EXACT_INTEGERS
        and value == int(value)
    ):
        return int(value)
    if isinstance(value, float | Decimal):
        return None if math.isnan(value) else float(value)
    if isinstance(value, str):
        return composed(value)
    if isinstance(value, int | Fraction):
        return value
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(seconds=1)
    if isinstance(value, datetime.date | datetime.time):
        return without_midnight([str(value)])[0]
    if isinstance(value, Mapping):
        entries = {_value(key, where): _value(item, where) for key, item in value.items()}
        if len(entries) < len(value):
            raise PplError(f"{where} has two keys that read the same", hint="rename one")
        return entries
    if isinstance(value, tuple):
        return tuple(_value(item, where) for item in value)
    if isinstance(value, np.ndarray):
        return _array(value, where)
    value = _computed(value)
    if hasattr(value, "to_numpy") and (hasattr(value, "to_list") or hasattr(value, "to_pylist")):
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
    is_arrow = hasattr(type(series), "to_pylist")
    kind = str(series.type if is_arrow else series.dtype).lower().removeprefix("large_")
    if not kind.startswith(("cat", "dict")) and (array := np.asarray(series)).dtype.kind in "biufm":
        return _array(array, where)
    values = _items(series.to_pylist() if is_arrow else series.to_list(), where)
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
        times = np.ma.masked_array(array.astype(str), np.isnat(array)).ravel().tolist()
        array = np.array(without_midnight(times), dtype=object).reshape(array.shape)
    elif kind == "m" and np.datetime_data(array.dtype)[0] not in ("Y", "M", "generic"):
        array, kind = np.asanyarray(array / np.timedelta64(1, "s")), "f"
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
    kinds = set(map(type, items))
    if any(issubclass(kind, datetime.datetime | np.datetime64) for kind in kinds):
        items = list(_times(items, where))
    elif kinds == {str}:
        items = list(map(composed, items))
    elif not kinds <= {bool, int, float}:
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
        return np.array([None if is_gap(item) else item for item in items], dtype=object)
    return np.array(items, dtype=np.int64 if kinds == {int} else np.float64)


def _times(items: list[object], where: str) -> Sequence[object]:
    """Whether a time keeps its midnight depends on the others in its column."""
    values = [_value(item, where) for item in items]
    if not all(value is None or isinstance(value, str) for value in values):
        return values
    return without_midnight([None if value is None else str(item) for item, value in zip(items, values)])


def _without_words(items: list[Any], where: str) -> list[Any]:
    """Among numbers, text is a missing value, a number such as "inf", or a slip."""
    words = {item for item in items if isinstance(item, str) and item not in MISSING and number(item) is None}
    strays = [index for index, item in enumerate(items) if isinstance(item, str) and item in words]
    if strays and 2 * len(strays) >= len(items) - sum(map(is_gap, items)):
        return items
    if strays:
        raise stray_word(items[strays[0]], strays[0], where)
    return [number(item) if isinstance(item, str) else item for item in items]
