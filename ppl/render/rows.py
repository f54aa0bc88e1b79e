"""The answers for each row of a table, as columns, and those as CSV or JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.graph.operation import Array
from ppl.record import Record
from ppl.render import csv_output
from ppl.render.json_output import json_value
from ppl.render.spelling import at, literal, paths, subscript
from ppl.runtime.batch import Law

_PROBLEM = "problem"


class RowAnswers:
    """Gathers the columns, query by query. A row that has no answer has a gap in each."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._queries: dict[str, dict[str, Array]] = {}  # the columns of each, by the ending of their names
        self._chances: dict[str, set[str]] = {}  # the endings that are probabilities, and so 0 if absent
        self._tabled: dict[str, Array] = {}  # the rows that have those
        self._values: list[tuple[str, Sequence[int], Record]] = []
        self._distributions: set[str] = set()  # the queries that have given one
        self.problems: dict[int, str] = {}

    @property
    def is_empty(self) -> bool:
        return not self._queries

    def _put(self, query: str, ending: str, rows: Sequence[int] | Array, values: Any) -> None:
        columns = self._queries.setdefault(query, {})
        if ending not in columns:
            columns[ending] = np.full(self._count, None, object)
        columns[ending][rows] = values

    def _put_chance(self, query: str, value: object, rows: Sequence[int] | Array, chances: Any) -> None:
        self._put(query, ending := subscript((value,), literal), rows, chances)
        self._chances.setdefault(query, set()).add(ending)
        self._tabled.setdefault(query, np.zeros(self._count, bool))[rows] = True

    def add_laws(self, rows: Array, kept: Array, laws: Sequence[Law]) -> None:
        """Of these rows, the ones that are `kept`."""
        for query, (_, operator, values, every) in zip(_unique(law.query for law in laws), laws):
            own, chances = rows[kept], every[kept]
            self._distributions.update([] if operator else [query])
            if operator == "MAP":
                self._put(query, "", own, np.array(values, object)[chances.argmax(axis=1)])
            elif not operator and _are_labels(values):
                for value, column in zip(values, chances.T):
                    self._put_chance(query, value, own, column)
            else:
                numbers = np.array(values, float)
                mean = chances @ numbers
                self._put(query, "" if operator else ".mean", own, mean.clip(numbers.min(), numbers.max()))
                if not operator:
                    self._put(query, ".sd", own, np.sqrt(np.vecdot(chances, (numbers - mean[:, None]) ** 2)))

    def add_records(self, rows: Sequence[int], results: Sequence[Record]) -> None:
        """The same answers, for rows that are alike."""
        for query, result in zip(_unique(each.query for each in results), results):
            self._queries.setdefault(query, {})
            if result.value is not None:
                self._values.append((query, rows, result))
                continue
            self._distributions.add(query)
            if result.table and _are_labels([value for value, _ in result.table]):
                for value, chance in result.table:
                    self._put_chance(query, value, rows, chance)
                self._put_parts(query, rows, {".mcse": max(result._details.table_errors or (), default=None)})
            else:
                self._put_parts(
                    query, rows, {".mean": result.mean, ".sd": result.sd, ".mcse": _errors(result)}
                )

    def _put_parts(self, query: str, rows: Sequence[int], parts: Mapping[str, object]) -> None:
        for ending, part in parts.items():
            for path in paths(part) if part is not None else ():
                self._put(query, subscript(path, literal) + ending, rows, at(part, path))

    def _put_value(self, query: str, rows: Sequence[int], result: Record) -> None:
        """What is certain in some rows and random in others is a distribution in all."""
        if query not in self._distributions:
            self._put_parts(query, rows, {"": result.fraction or result.value, ".mcse": _errors(result)})
        elif query in self._chances:
            self._put_chance(query, result.value, rows, 1.0)
        else:
            for path in paths(result.value):
                value, element = at(result.value, path), subscript(path, literal)
                self._put(query, f"{element}.mean", rows, float(value) if isinstance(value, int) else value)
                self._put(query, f"{element}.sd", rows, 0.0)

    def columns(self) -> dict[str, Array]:
        """Numbers as floats, with NaN for a gap, and all else as objects, with None."""
        for query, rows, result in self._values:
            self._put_value(query, rows, result)
        found = {}
        for query, columns in self._queries.items():
            chances = self._chances.get(query, set())
            for ending in [*sorted(chances), *(each for each in columns if each not in chances)]:
                column = columns[ending]
                if ending in chances:
                    column[self._tabled[query] & np.equal(column, np.array(None))] = 0.0
                is_real = set(map(type, column)) <= {float, type(None)}
                found[query + ending] = column.astype(float) if is_real else column
        if self.problems:
            name = _PROBLEM
            while name in found:
                name += "_"
            found[name] = np.array([self.problems.get(row) for row in range(self._count)], object)
        return found


def _errors(result: Record) -> object:
    return result.mcse if result.method == "importance" else None


def _are_labels(values: Sequence[object]) -> bool:
    return all(isinstance(value, str | bool | tuple) for value in values)


def _unique(names: Iterable[str]) -> Iterator[str]:
    """A query that is asked again, as in a loop, is numbered."""
    seen = Counter[str]()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} ({seen[name]})"


def _cells(column: Array) -> Iterable[str]:
    """Fifteen digits hide the round-off of 0.6999999999999998, and are much quicker to write than all."""
    if column.dtype == object:
        return map(csv_output.cell, column.tolist())
    return [f"{value:.15g}" if value == value else "" for value in column.tolist()]


def to_csv(columns: Mapping[str, Array]) -> str:
    return "".join(csv_output.lines(columns, map(_cells, columns.values())))


def to_json(columns: Mapping[str, Array], warnings: list[str]) -> str:
    cells = ([None if cell != cell else cell for cell in column.tolist()] for column in columns.values())
    rows = [dict(zip(columns, row)) for row in zip(*cells)]
    return json.dumps({"rows": json_value(rows), "warnings": warnings}, allow_nan=False)
