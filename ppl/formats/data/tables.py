"""Tables of delimited text, read by DuckDB."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from ppl.errors import PplError, Warn
from ppl.formats.data.cells import (
    EXACT_INTEGERS,
    MISSING,
    Column,
    coded_column,
    decimal_marks,
    label_column,
    named_by,
    numbers,
)
from ppl.formats.data.database import Connection, quoted, temporary_copy
from ppl.formats.data.dialect import QUOTED, Dialect, may_be_one_column, sniff_dialect
from ppl.formats.data.objects import repeated_column

_MISSING_SQL = ", ".join(map(quoted, sorted(MISSING)))
_SAMPLE = (
    200  # cells that suggest a column's decimal mark or its kind; every cell is then checked against that
)
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def read_delimited(
    text: str, file: str, warn: Warn, labels: Collection[str], as_cases: bool = False
) -> dict[str, object]:
    """Each named column of a table whose lines end in a line feed.

    A table that may be one column or several is read both ways, and the program's names choose.
    """
    spaced, dialect = sniff_dialect(text, file, warn)
    whole: dict[str, object] = {}
    if may_be_one_column(text, file):
        with suppress(PplError):
            unspaced = sniff_dialect(text, file, _ignore, by_spaces=False)
            whole = _read_columns(*unspaced, file, _ignore, labels, as_cases)
    try:
        return _read_columns(spaced, dialect, file, warn, labels, as_cases) | whole
    except PplError as error:
        if not whole:
            raise
        return dict.fromkeys(filter(None, dialect.names), error) | whole


def _ignore(_: str) -> None:
    """The other reading gives the warnings."""


def _read_columns(
    text: str,
    dialect: Dialect,
    file: str,
    warn: Warn,
    labels: Collection[str],
    as_cases: bool,
) -> dict[str, object]:
    body = "".join(text.split("\n", dialect.header_end)[dialect.header_end :])
    body = _with_gaps_spelt(body, dialect) if as_cases else body
    body = _without_padding(_without_empty_rows(body, dialect, file, warn), dialect.separator)
    # Blank lines stand in for the header, so that DuckDB counts lines as the user's editor does.
    content = "\n" * dialect.header_end + (body and body + "\n")
    with temporary_copy(content.encode(), file) as (connection, copy):
        _load_cells(connection, copy, dialect)
        _check_rows(connection, file)
        as_labels = named_by(labels, dialect.names)
        samples = [
            [] if name in as_labels else _punctuated(connection, f"c{at}")
            for at, name in enumerate(dialect.names)
        ]
        marks = decimal_marks(samples, dialect.separator)
        data: dict[str, object] = {}
        for at, name in enumerate(dialect.names):
            if name in data:
                data[name] = repeated_column(name, file)
            elif name in as_labels and as_cases:
                cells, codes = _coded_cells(connection, f"c{at}")
                data[name] = np.array(cells, dtype=object).take(codes)
            elif name in as_labels:
                data[name] = label_column(*_coded_cells(connection, f"c{at}"))
            elif name:
                data[name] = _column(connection, f"c{at}", f"column `{name}` in {file}", marks[at])
        return data


def _with_gaps_spelt(body: str, dialect: Dialect) -> str:
    """A case about which nothing is known keeps its place. Only in one column is a blank line such a case.

    Empty rows at the end are a spreadsheet's padding.
    """
    cell = r'(?: *+(?:"")? *+)'
    empty_row = "^" + re.escape(dialect.separator).join([cell] * len(dialect.names)) + "$"
    spelt = dialect.separator.join(["#N/A"] * len(dialect.names))
    rows = body.split("\n")
    while rows and (not rows[-1].strip() or re.match(empty_row, rows[-1])):
        rows.pop()
    return re.sub(empty_row, spelt, "\n".join(rows), flags=re.MULTILINE) if rows else ""


def _without_empty_rows(body: str, dialect: Dialect, file: str, warn: Warn) -> str:
    """The rows, with the empty ones blank. One with separators may be a row of missing values."""
    gaps = []

    def blank(row: re.Match[str]) -> str:
        if len(dialect.names) == 1 or dialect.separator in row[0]:
            gaps.append(row.start())
        return row[0] if '"' in row[0] else "\n"  # quotes may be within a cell, so DuckDB judges those

    body = "\n" + body
    empty_row = rf'\n(?:[ \t,;{dialect.separator}]|"")*+(?=\n|\Z)'
    kept = re.sub(empty_row, blank, body)[1:].rstrip("\n")
    last_row = len(body.rstrip(' \t,;|"\n'))
    if gaps := [start for start in gaps if start < last_row]:
        line = dialect.header_end + 1 + body.count("\n", 0, gaps[0])
        warn(
            f"{len(gaps)} empty line(s) in {file} are left out, from line {line}; "
            "write NA to keep the place of a missing value"
        )
    return kept


def _without_padding(body: str, separator: str) -> str:
    """DuckDB takes a quote after more than one space for part of the cell, and trims spaces but not tabs."""
    if not ('  "' in body or ("\t" in body and separator != "\t")):
        return body
    padding, edge = "[ ]*+" if separator == "\t" else "[ \t]*+", re.escape(separator) + "\n"
    cell = rf"(?<![^{edge}]){padding}(?:({QUOTED}){padding}(?![^{edge}])|([^{edge}]*[^{edge} \t]){padding})"
    return re.sub(cell, lambda match: match[1] or match[2], body)


def _load_cells(connection: Connection, copy: str, dialect: Dialect) -> None:
    names = [f"c{at}" for at in range(len(dialect.names))]
    types = ", ".join(f"{name}: 'varchar'" for name in names)
    connection.execute(f"""
        create table cells as
        select {", ".join(f"coalesce(trim({name}), '') as {name}" for name in names)}
        from read_csv({quoted(copy)}, auto_detect = false, header = false, columns = {{{types}}},
                      delim = '{dialect.separator}', quote = '"', escape = '"', hive_partitioning = false)
        where {" or ".join(f"trim({name}) <> ''" for name in names)}""")


def _check_rows(connection: Connection, file: str) -> None:
    """Refuse a table that has no rows, or that ends in its totals."""
    [(rows,)] = connection.execute("select count(*) from cells").fetchall()
    if not rows:
        raise PplError(f"{file} has a header but no rows")
    [last] = connection.execute(f"from cells where rowid = {rows - 1}").fetchall()
    for at, cell in enumerate(last):
        same = f"select count(*) from cells where c{at} = {quoted(cell)}"
        if _TOTAL.fullmatch(cell) and connection.execute(same).fetchall() == [(1,)]:
            raise PplError(
                f"the last row of {file} is labelled {cell!r}, so it seems to be a total and not data",
                hint="delete the row, or give it another label",
            )


def _punctuated(connection: Connection, name: str) -> list[str]:
    query = f"select {name} from cells where contains({name}, '.') or contains({name}, ',') limit {_SAMPLE}"
    return [cell for (cell,) in connection.execute(query).fetchall()]


def _column(connection: Connection, name: str, where: str, mark: str | None) -> Column | PplError:
    """Plain numbers are cast by DuckDB, for speed; `coded_column` decides everything else."""
    spelling = f"replace({name}, ',', '.')" if mark == "," else name
    foreign = f"contains({name}, '_')" + ("" if mark == "." else f" or contains({name}, '.')")
    value = f"case when not ({foreign}) then try_cast({spelling} as double) end"
    missing = f"case when {name} in ({_MISSING_SQL}) then 'nan'::double end"
    plain = f"coalesce({value}, {missing})"
    head = f"(select {name} from cells limit {_SAMPLE})"
    if mark and not connection.execute(f"from {head} where {plain} is null").fetchall():
        values = connection.execute(f"select {plain} as x from cells").fetchnumpy()["x"]
        if not np.ma.is_masked(values) and not (np.abs(values) >= EXACT_INTEGERS).any():
            return numbers(np.asarray(values))
    return coded_column(*_coded_cells(connection, name), where, mark)


def _coded_cells(connection: Connection, name: str) -> tuple[list[str], Column]:
    """The column's distinct cells, and each row's position among them."""
    connection.execute(f"create type {name}_cell as enum (select distinct {name} from cells)")
    [(cells,)] = connection.execute(f"select enum_range(null::{name}_cell)").fetchall()
    codes = connection.execute(f"select enum_code({name}::{name}_cell) as x from cells").fetchnumpy()["x"]
    return cells, np.asarray(codes)
