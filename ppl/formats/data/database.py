"""A private DuckDB connection for reading one file, with its errors in ppl's words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from ppl.errors import PplError

Connection = duckdb.DuckDBPyConnection
_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@contextmanager
def temporary_copy(content: bytes, file: str) -> Iterator[tuple[Connection, str]]:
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


def quoted(text: str) -> str:
    """Values are written into statements, because DuckDB imports pandas to bind a parameter."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
