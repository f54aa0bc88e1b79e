"""Results as one long table, with a row for each element and its label."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from ppl.errors import PplError
from ppl.record import Record
from ppl.render.layout import element_probabilities, interval
from ppl.render.spelling import Path, at, bare, keys_of, literal, paths, subscript

_ALWAYS = ("query", "element", "label", "method", "reliable")
_COLUMNS = (
    *_ALWAYS[:3],
    *("value", "outcome", "probability", "mean", "sd", "median", "lower", "upper", "mcse"),
    *_ALWAYS[3:],
)
Cells = dict[str, Any]


def table_of(results: Iterable[Record]) -> dict[str, list[Any]]:
    """By column. One that no row fills is left out, and None stands in the other gaps."""
    rows = [
        {"query": each.query, "method": each.method, "reliable": each.reliable} | cells
        for each in results
        for cells in _rows(each)
    ]
    if not rows:
        raise PplError("there are no results to put in a table")
    columns = {name: [row.get(name) for row in rows] for name in _COLUMNS}
    return {name: own for name, own in columns.items() if name in _ALWAYS or any(x is not None for x in own)}


def _named(result: Record, path: Path) -> Cells:
    name = result.query
    if result._details.names and path:
        name, path = result._details.names[path[0]], path[1:]
    keys = keys_of(path)
    label = keys[0] if len(keys) == 1 else ", ".join(map(bare, keys))
    return {"element": name + subscript(path, literal), "label": label if keys else None}


def _rows(result: Record) -> Iterator[Cells]:
    table = result.table
    if result.value is not None:
        for path in paths(result.value):
            yield _named(result, path) | {"value": at(result.value, path), "mcse": at(result.mcse, path)}
        for action, loss in (result.losses or {}).items():
            error = (result._details.loss_errors or {}).get(action)
            yield _named(result, (action,)) | {"mean": loss, "mcse": error}
    elif table and not isinstance(table[0][0], list | dict):
        for (outcome, chance), error in zip_longest(table, result._details.table_errors or ()):
            written = literal(outcome) if isinstance(outcome, tuple) else outcome
            summary = {} if isinstance(outcome, tuple) else _summary(result, ())
            yield _named(result, ()) | summary | {"outcome": written, "probability": chance, "mcse": error}
    elif result.sd is None:
        for each in element_probabilities(result):
            cells = {"outcome": each.value, "probability": each.probability, "mcse": each.error}
            yield _named(result, each.element) | cells
    else:
        for path in paths(result.mean):
            yield _named(result, path) | _summary(result, path)


def _summary(result: Record, path: Path) -> Cells:
    cells = {name: at(getattr(result, name), path) for name in ("mean", "sd", "median", "mcse")}
    return cells | dict(zip(("lower", "upper"), interval(result, path)))
