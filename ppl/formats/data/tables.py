"""CSV, TSV and Parquet tables, read by DuckDB."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from ppl.errors import PplError
from ppl.formats.data.cells import EXACT_INTEGERS, MISSING, Column, coded_column, decimal_marks, numbers
from ppl.formats.data.dialect import Dialect, sniff_dialect
from ppl.formats.data.objects import convert_value, repeated_column

_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_MISSING_SQL = ", ".join(f"'{word}'" for word in sorted(MISSING))
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


@contextmanager
def _temporary_copy(content: bytes, file: str) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
    """A connection and a copy of the file, since DuckDB takes a user's path for a URL or a pattern."""
    with TemporaryDirectory(prefix="ppl") as folder, duckdb.connect(config=_OFFLINE) as connection:
        copy = Path(folder, "table")
        copy.write_bytes(content)
        connection.execute("set enable_progress_bar = false")
        try:
            yield connection, str(copy)
        except duckdb.Error as error:
            raise _translate_error(str(error).replace(str(copy), file), file) from None


def _translate_error(message: str, file: str) -> PplError:
    line = re.search(r"CSV Error on Line: (\d+)", message)
    widths = re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message)
    if line and widths:
        amount = "more" if int(widths[2]) > int(widths[1]) else "fewer"
        return PplError(
            f"line {line[1]} of {file} has {amount} cells than the {widths[1]} of its header",
            hint="put quotes round a cell that holds the separator, and remove any notes below the table",
        )
    if line and "unterminated quote" in message:
        return PplError(f"line {line[1]} of {file} has a quote that does not close at the end of its cell")
    return PplError(f"cannot read {file}: {message.splitlines()[0]}")


def read_parquet(content: bytes, file: str) -> dict[str, object]:
    with _temporary_copy(content, file) as (connection, copy):
        table = connection.read_parquet(copy, hive_partitioning=False)
        # Dates become their ISO text, which needs no time zone library.
        selected = [
            f"#{at}::varchar" if re.match("DATE|TIME|INTERVAL|UUID", str(kind)) else f"#{at}"
            for at, kind in enumerate(table.types, start=1)
        ]
        arrays = table.project(", ".join(f"{each} as c{at}" for at, each in enumerate(selected))).fetchnumpy()
        return {
            name: convert_value(array, f"column `{name}` in {file}")
            for name, array in zip(table.columns, arrays.values())
        }


def read_delimited(text: str, file: str, warn: Callable[[str], None]) -> dict[str, object]:
    """Each named column of a table whose lines end in a line feed."""
    text = re.sub(r"\n[ \t,;]+(?=\n|\Z)", "\n", text)
    dialect = sniff_dialect(text, file)
    if dialect.title_lines:
        warn(
            f"the header of {file} is taken to be line {dialect.title_lines + 1}; "
            "what is above it is left out"
        )
    *above, body = text.split("\n", dialect.header_end)
    # Blank lines stand in for the header, so that DuckDB counts lines as the user's editor does.
    content = "\n" * dialect.header_end + (
        body.rstrip("\n") + "\n" if len(above) == dialect.header_end else ""
    )
    with _temporary_copy(content.encode(), file) as (connection, copy):
        _load_cells(connection, copy, dialect)
        rows = _check_rows(connection, file)
        if len(dialect.names) == 1 and (empty := content.count("\n") - dialect.header_end - rows) > 0:
            warn(
                f"{empty} empty line(s) in {file} are left out; write NA to keep the place of a missing value"
            )
        samples = [_punctuated(connection, f"c{at}") for at in range(len(dialect.names))]
        marks = decimal_marks(samples, dialect.separator)
        data: dict[str, object] = {}
        for at, name in enumerate(dialect.names):
            if name in data:
                data[name] = repeated_column(name, file)
            elif name:
                data[name] = _column(connection, f"c{at}", f"column `{name}` in {file}", marks[at])
        return data


def _load_cells(connection: duckdb.DuckDBPyConnection, copy: str, dialect: Dialect) -> None:
    names = [f"c{at}" for at in range(len(dialect.names))]
    types = ", ".join(f"{name}: 'varchar'" for name in names)
    path = copy.replace("'", "''")
    # The values are written into the statement because DuckDB imports pandas to bind a parameter.
    connection.execute(f"""
        create table cells as
        select {", ".join(f"coalesce(trim({name}), '') as {name}" for name in names)}
        from read_csv('{path}', auto_detect = false, header = false, columns = {{{types}}},
                      delim = '{dialect.separator}', quote = '"', escape = '"', hive_partitioning = false)
        where {" or ".join(f"trim({name}) <> ''" for name in names)}""")


def _check_rows(connection: duckdb.DuckDBPyConnection, file: str) -> int:
    """Count the rows, and refuse a table that has none or that ends in its totals."""
    [(rows,)] = connection.execute("select count(*) from cells").fetchall()
    if not rows:
        raise PplError(f"{file} has a header but no rows")
    [last] = connection.execute(f"from cells where rowid = {rows - 1}").fetchall()
    for at, cell in enumerate(last):
        same = f"select count(*) from cells where c{at} = '{cell}'"
        if _TOTAL.fullmatch(cell) and connection.execute(same).fetchall() == [(1,)]:
            raise PplError(
                f"the last row of {file} is labelled {cell!r}, so it seems to be a total and not data",
                hint="delete the row, or give it another label",
            )
    return int(rows)


def _punctuated(connection: duckdb.DuckDBPyConnection, name: str) -> list[str]:
    query = f"select {name} from cells where contains({name}, '.') or contains({name}, ',') limit 200"
    return [cell for (cell,) in connection.execute(query).fetchall()]


def _column(
    connection: duckdb.DuckDBPyConnection, name: str, where: str, mark: str | None
) -> Column | PplError:
    """Plain numbers are cast by DuckDB, for speed; `coded_column` decides everything else."""
    spelling = f"replace({name}, ',', '.')" if mark == "," else name
    foreign = f"contains({name}, '_')" + ("" if mark == "." else f" or contains({name}, '.')")
    value = f"case when not ({foreign}) then try_cast({spelling} as double) end"
    missing = f"case when {name} in ({_MISSING_SQL}) then 'nan'::double end"
    plain = f"coalesce({value}, {missing})"
    head = f"(select {name} from cells limit 100)"
    if mark and not connection.execute(f"from {head} where {plain} is null").fetchall():
        values = connection.execute(f"select {plain} as x from cells").fetchnumpy()["x"]
        if not np.ma.is_masked(values) and not (np.abs(values) >= EXACT_INTEGERS).any():
            return numbers(np.asarray(values))
    connection.execute(f"create type {name}_cell as enum (select distinct {name} from cells)")
    [(cells,)] = connection.execute(f"select enum_range(null::{name}_cell)").fetchall()
    codes = connection.execute(f"select enum_code({name}::{name}_cell) as x from cells").fetchnumpy()["x"]
    return coded_column(cells, codes, where, mark)
