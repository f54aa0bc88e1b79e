"""Parquet tables, read by DuckDB."""

import base64
from collections.abc import Collection, Iterator
from typing import Any

import duckdb
import nanoarrow
import numpy as np

from ppl.errors import PplError, Warn
from ppl.formats.data.cells import EXACT_INTEGERS
from ppl.formats.data.database import Connection, identifier, quoted, temporary_copy
from ppl.formats.data.objects import convert_columns, without_midnight

_TICKS_PER_SECOND = {"SECOND": 1, "MILLI": 10**3, "MICRO": 10**6, "NANO": 10**9}


def read_parquet(content: bytes, file: str, warn: Warn, labels: Collection[str]) -> dict[str, object]:
    with temporary_copy(content, file) as (connection, copy):
        connection.execute("set TimeZone = 'UTC'")
        table = connection.read_parquet(copy, hive_partitioning=False)
        ticks = _duration_ticks(connection, copy, file, warn) or [None] * len(table.columns)
        if len(ticks) != len(table.columns):
            raise PplError(f"cannot read {file}: its Arrow schema does not match its columns")
        columns = [_column(table, at, each, file) for at, each in enumerate(ticks)]
        return convert_columns(list(zip(_names(connection, copy), columns)), labels, file)


def _names(connection: Connection, copy: str) -> Iterator[str]:
    """As the file has them: DuckDB renames one of two that differ only in case."""
    _, *fields = connection.execute(
        f"select name, num_children from parquet_schema({quoted(copy)})"
    ).fetchall()
    nested = 0
    for name, children in fields:
        if nested:
            nested -= 1
        else:
            yield name
        nested += children or 0


def _duration_ticks(connection: Connection, copy: str, file: str, warn: Warn) -> list[int | None]:
    """Parquet has no durations. pandas and Polars store integers, with the unit in an Arrow schema."""
    query = f"select value from parquet_kv_metadata({quoted(copy)}) where key = 'ARROW:schema'"
    if not (found := connection.execute(query).fetchall()):
        return []
    try:
        with nanoarrow.ArrayStream.from_readable(base64.b64decode(found[0][0])) as stream:
            return list(map(_ticks_per_second, stream.schema.fields))
    except (ValueError, RuntimeError):
        warn(f"the Arrow schema of {file} cannot be read, so any durations are in the unit that it stores")
        return []


def _ticks_per_second(field: Any) -> int | None:
    """None if it holds no durations, and 0 if they are inside a struct or a map."""
    kind = field.type.name
    if kind == "DURATION":
        return _TICKS_PER_SECOND[field.unit.name]
    parts = [field.value_type] if kind == "DICTIONARY" else field.fields
    inner = [ticks for part in parts if (ticks := _ticks_per_second(part)) is not None]
    return None if not inner else 0 if kind in ("STRUCT", "MAP") else inner[0]


def _column(table: duckdb.DuckDBPyRelation, at: int, ticks: int | None, file: str) -> object:
    kind, column = table.types[at], f"#{at + 1}"
    if ticks == 0:
        return PplError(
            f"column `{table.columns[at]}` in {file} has durations inside a struct or a map",
            hint="give them a column of their own",
        )
    if ticks and "INTERVAL" not in str(kind):
        column = _in_seconds(column, str(kind).count("["), ticks)
    else:
        column = f"{column}::{_with_times_as_text(kind)}"
    values = table.project(f"{column} as x").fetchnumpy()["x"]
    if kind.id.startswith("timestamp"):
        return without_midnight(values.tolist())
    if kind.id == "decimal" and (np.abs(values) >= EXACT_INTEGERS).any():  # such as long identifiers
        return [value for (value,) in table.project(column).fetchall()]
    return values


def _in_seconds(column: str, depth: int, ticks: int) -> str:
    if not depth:
        return f"{column} / {ticks}"
    return f"list_transform({column}, lambda item: {_in_seconds('item', depth - 1, ticks)})"


def _with_times_as_text(kind: Any) -> str:
    """The type to cast to, so that dates become ISO text with no need of a time zone library."""
    if kind.id in ("list", "array"):
        return f"{_with_times_as_text(kind.children[0][1])}[]"
    if kind.id == "map":
        return f"map({', '.join(_with_times_as_text(child) for _, child in kind.children)})"
    if kind.id == "struct":
        fields = (f"{identifier(name)} {_with_times_as_text(child)}" for name, child in kind.children)
        return f"struct({', '.join(fields)})"
    return "varchar" if kind.id.startswith(("date", "time", "uuid")) else str(kind)
