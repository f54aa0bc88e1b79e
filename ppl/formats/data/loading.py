"""Data from files and from `NAME=VALUE` settings."""

import csv
import json
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from ppl.errors import PplError, Source, Span, Warn, did_you_mean
from ppl.formats.data.cells import MISSING, column, composed, named_by, number
from ppl.formats.data.objects import convert_data, convert_value
from ppl.formats.files import SYSTEM_ERRORS, FilePath, cannot, within_memory
from ppl.formats.suffixes import check_data_format


def load_data(data: object, warn: Warn, labels: Collection[str] = ()) -> dict[str, object]:
    """The data values of a path, or of anything that `convert_data` takes."""
    if data is None:
        return {}
    return (
        read_data(data, warn, labels) if isinstance(data, str | os.PathLike) else convert_data(data, labels)
    )


def gather_data(
    files: Iterable[str],
    settings: Iterable[str],
    warn: Warn,
    labels: Collection[str] = (),
    objects: Iterable[object] = (),
) -> dict[str, object]:
    """The data of `--data` and `--set`, and then of Python objects, with `--labels` read as labels.

    A setting overrides a file, but no file overrides another.
    """
    labels = [composed(name.strip("`")) for name in labels]
    data: dict[str, object] = {}
    origins: dict[str, str] = {}
    for file in dict.fromkeys(files):
        for name, value in read_data(file, warn, labels).items():
            clash = PplError(f"`{name}` is in both {origins.get(name)} and {file}", hint="rename one of them")
            data[name], origins[name] = clash if name in data else value, file
    data |= dict(parse_setting(setting, labels) for setting in settings)
    for each in objects:
        data |= convert_data(each, labels)
    for name in labels:
        if not named_by([name], data):
            raise PplError(
                f"--labels names `{name}`, which is not in the data", hint=did_you_mean(name, data)
            )
    return data


def read_data(
    path: FilePath, warn: Warn, labels: Collection[str] = (), as_cases: bool = False
) -> dict[str, object]:
    """The columns of a CSV, TSV or Parquet file, or the keys of a JSON file.

    Read `as_cases`, a text file keeps its rows of empty cells, and its labels such as `None`.
    """
    with within_memory(path):
        return _read_file(os.fspath(path), warn, labels, as_cases)


def _read_file(file: str, warn: Warn, labels: Collection[str], as_cases: bool) -> dict[str, object]:
    try:
        content = Path(file).read_bytes()
    except SYSTEM_ERRORS as error:
        hint = "only local files are read, so download it first" if "://" in file else None
        raise cannot("read", file, error, hint) from None
    suffix = Path(file).suffix.lower()
    check_data_format(file)
    if suffix == ".parquet":
        from ppl.formats.data.parquet import read_parquet

        return read_parquet(content, file, warn, labels)
    text = _decode(content, file, warn)
    if suffix == ".json":
        return convert_data(_json(text, file), labels)
    from ppl.formats.data.tables import read_delimited

    return read_delimited(text, file, warn, labels, as_cases)


def _decode(content: bytes, file: str, warn: Warn) -> str:
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8, -16 or -32, with or without a mark
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="backslashreplace")
        warn(
            f"{file} is not UTF-8, so it is read as Windows-1252; if its labels look wrong, save it as UTF-8"
        )
    if "\0" in text:
        raise PplError(f"{file} is not plain text: it holds a NUL byte", hint="save it as CSV, TSV or JSON")
    return composed(text.replace("\r\n", "\n").replace("\r", "\n"))


def _json(text: str, name: str) -> object:
    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        entries: dict[str, object] = {}
        for key, value in pairs:
            entries[key] = PplError(f"{name} has the key `{key}` twice") if key in entries else value
        return entries

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        span = Span(Source(name, text), error.pos, error.pos + 1)
        raise PplError(f"this is not valid JSON: {error.msg.lower()}", span) from None
    except (RecursionError, ValueError):
        raise PplError(f"{name} is nested too deeply, or has a number with too many digits") from None


def parse_setting(setting: str, labels: Collection[str] = ()) -> tuple[str, object]:
    """The name and value of `NAME=VALUE`, whose value is JSON, a comma-separated list or a bare word."""
    name, _, text = (part.strip() for part in composed(setting).partition("="))
    if not name or not text:
        raise PplError(f"expected NAME=VALUE, not {setting!r}", hint="for instance y=1,0,1")
    name = name.strip("`")
    where = f"`{name}`"
    as_labels = bool(named_by(labels, [name]))
    if text[0] in "[{":
        return name, convert_value(_json(text, f"<value of {name}>"), where, as_labels=as_labels)
    for spelling in () if as_labels else (text, f"[{text}]"):
        try:
            return name, convert_value(_json(spelling, where), where)
        except PplError:
            continue
    return name, _bare_value(text, where, as_labels)


def _bare_value(text: str, where: str, as_labels: bool) -> object:
    """One cell, or a list of them if there is a comma."""
    try:
        [row] = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    except csv.Error as error:
        raise PplError(f"cannot read the value of {where}: {error}") from None
    cells = [cell.strip() for cell in row]
    is_list = len(cells) > 1
    listed = cells if cells[-1] else cells[:-1]
    if as_labels:
        texts = [None if cell in MISSING else cell for cell in cells]
        return convert_value(texts[: len(listed)] if is_list else texts[0], where)
    if any(" " in cell and all(number(word) is not None for word in cell.split()) for cell in cells):
        raise PplError(f"the numbers of {where} are separated by spaces", hint="use commas, as in y=1,0,1")
    values = column(listed or cells, where)
    return values if is_list or isinstance(values, PplError) else convert_value(values[0], where)
