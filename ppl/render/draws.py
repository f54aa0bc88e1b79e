"""Draws as a CSV file, a pandas frame or ArviZ's data."""

import csv
import os
import re
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.formats.writing import write_files
from ppl.graph.operation import Array
from ppl.queries.draws import Observed
from ppl.render.extras import require
from ppl.render.spelling import Item, literal, subscript


def _nonempty(draws: Mapping[str, Array]) -> Mapping[str, Array]:
    if not draws:
        raise PplError("there is nothing to draw: the model has no variable at top level")
    return draws


def columns(draws: Mapping[str, Array]) -> dict[str, Array]:
    """One column for each element, named like `beta[0]`."""
    return {
        name + subscript(index): array[(slice(None), *index)]
        for name, array in _nonempty(draws).items()
        for index in np.ndindex(array.shape[1:])
    }


def write_csv(draws: Mapping[str, Array], path: str | os.PathLike[str]) -> None:
    table = columns(draws)
    rows = zip(*(map(_cell, column.tolist()) for column in table.values()))
    # Only the line-end characters in use get quotes, so rows are made with both, and then end in a line feed.
    writer = csv.writer(_Utf8Lines(), lineterminator="\r\n")
    write_files({Path(path): map(writer.writerow, chain([map(_cell, table)], rows))})


class _Utf8Lines:
    """A file for `csv.writer`, whose `writerow` returns what `write` does."""

    def write(self, line: str) -> bytes:
        return line.removesuffix("\r\n").encode() + b"\n"


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None or value != value else literal(value)
    # A spreadsheet would run such a label as a formula.
    return f"'{value}" if len(value) > 1 and value[0] in "=+-@\t\r" else value


def to_pandas(draws: Mapping[str, Array]) -> Any:
    return require("pandas", "pandas").DataFrame(columns(draws)).rename_axis("draw")


def to_arviz(draws: Mapping[str, Array], observed: Mapping[str, Observed], chains: int) -> Any:
    """ArviZ computes only with numbers, so labels become codes, and an attribute `labels` lists them."""
    arviz = require("arviz", "arviz")
    draws, observed = _renamed(_nonempty(draws)), _renamed(observed)
    labels: dict[str, list[object]] = {}
    for name, array in [*draws.items(), *((name, each.replicated) for name, each in observed.items())]:
        if array is not None and array.dtype.kind in "OUT":
            seen = np.ravel(observed[name].data).tolist() if name in observed else []
            labels[name] = sorted({*array.ravel().tolist(), *seen} - {None}, key=literal)

    def coded(name: str, array: Array) -> Array:
        array = np.asarray(array)
        if name not in labels:
            return array.astype(np.int64) if array.dtype == bool else array
        codes = {label: code for code, label in enumerate(labels[name])}
        return np.reshape([codes.get(label, np.nan) for label in array.ravel().tolist()], array.shape)

    def split(array: Array) -> Array:
        return array.reshape(chains, len(array) // chains, *array.shape[1:])

    groups = {
        "posterior": {name: split(coded(name, array)) for name, array in draws.items()},
        "observed_data": {name: np.atleast_1d(coded(name, each.data)) for name, each in observed.items()},
        "log_likelihood": {name: split(_pointwise(each.log_likelihood)) for name, each in observed.items()},
        "posterior_predictive": {
            name: split(_pointwise(coded(name, each.replicated)))
            for name, each in observed.items()
            if each.replicated is not None
        },
    }
    groups = {name: group for name, group in groups.items() if group}
    # From version 1, ArviZ takes the groups as one mapping.
    data = arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)
    for group in groups.keys() - {"log_likelihood"}:
        for name in labels.keys() & groups[group].keys():
            data[group][name].attrs["labels"] = [
                x if isinstance(x, str) else literal(x) for x in labels[name]
            ]
    return data


def _renamed(named: Mapping[str, Item]) -> dict[str, Item]:
    """ArviZ would take a variable called `chain` or `draw` for its own axis, and lose it."""
    return {re.sub(r"^(chain|draw)_*$", r"\g<0>_", name): value for name, value in named.items()}


def _pointwise(array: Array) -> Array:
    """ArviZ gives even a single observation an axis."""
    return array[:, None] if array.ndim == 1 else array
