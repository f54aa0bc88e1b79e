"""Results arranged as grids of cells, for text and HTML alike."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ppl.render.spelling import Path, abridged, at, brief, number, paths, printable, standard_error, subscript
from ppl.result import Result

EXACT_METHODS = ("enumeration", "conjugate")
_MOST_ROWS = 24
_INLINE_WIDTH = 48
_SUMMARY = ("mean", "sd", "median", "95% interval")


class Row(NamedTuple):
    """A label and its numbers. `status` says how far they can be trusted."""

    label: str
    cells: tuple[str, ...] = ()
    status: str = ""
    reliable: bool = True
    note: str = ""
    bar: float | None = None  # a probability
    density: Result | None = None  # the result to sketch


class Grid(NamedTuple):
    """Rows that share their columns. A titled grid belongs to one result."""

    headings: tuple[str, ...]
    rows: list[Row]
    title: str = ""
    note: str = ""


def arrange(results: Iterable[Result]) -> list[Grid]:
    """Keep the order, and let neighbours of a kind share a grid."""
    grids: list[Grid] = []
    for grid in (grid for result in results for grid in _grids(result)):
        if grids and not (grid.title or grids[-1].title) and grids[-1].headings == grid.headings:
            grids[-1].rows.extend(grid.rows)
        else:
            grids.append(grid)
    return grids


def _grids(result: Result) -> Iterator[Grid]:
    name = printable(result.query)
    if result.value is not None or (result.table is None and result.mean is None and not result.closed_form):
        yield Grid((), [*_value_rows(result, name), *_loss_rows(result)])
        return
    # The mean of a truth value or a label adds nothing to its table.
    numeric = not result.table or type(result.table[0][0]) in (int, float)
    if result.mean is not None and (numeric or result.table is None):
        yield Grid(_SUMMARY, list(_summary_rows(result, name)))
    elif result.table is None:
        yield Grid((), [_row(result, name, (printable(result.closed_form or ""),), None)])
    if result.table is not None:
        note = "" if numeric and result.mean is not None else printable(result.closed_form or "")
        yield Grid(("probability",), list(_table_rows(result, result.table)), name, note)


def _row(result: Result, label: str, cells: tuple[str, ...], error: Any, **extras: Any) -> Row:
    if isinstance(error, int | float):
        status = standard_error(error)
    elif result.method in EXACT_METHODS:
        status = "exact" if result.reliable else "approximate"
    else:
        status = "optimised" if result.method == "optimization" else "sampled"
    return Row(label, cells, status, result.reliable, **extras)


def _element(name: str, path: Path) -> str:
    return (f"({name})" if path and " " in name and name[-1] not in ")]`" else name) + subscript(path)


def _gap(count: int) -> Row:
    return Row("  ...", note=f"{count:,} in all")


def _value_rows(result: Result, name: str) -> Iterator[Row]:
    value, details = result.value, result._details
    peak = "" if details.log_density is None else f"log density {number(details.log_density)}"
    if details.names:
        yield Row(name, note=peak)
    elements = list(paths(value))
    whole = brief(value, result.mcse)
    plain = result.mcse is None and details.standard_errors is None
    if not details.names and (not elements or (plain and len(whole) <= _INLINE_WIDTH)):
        yield _row(result, name, (_with_fraction(whole, result.fraction),), None, note=peak)
        return
    for path in abridged(elements, _MOST_ROWS):
        if path is None:
            yield _gap(len(elements))
            continue
        label = f"  {_element(printable(details.names[path[0]]), path[1:])}" if details.names else None
        error, curvature = at(result.mcse, path), at(details.standard_errors, path)
        notes = [] if curvature is None else [f"standard error {number(float(curvature), digits=3)}"]
        notes += [peak] if peak and not details.names and path == elements[0] else []
        cell = _with_fraction(brief(at(value, path), error), at(result.fraction, path))
        yield _row(result, label or _element(name, path), (cell,), error, note=", ".join(notes))


def _with_fraction(text: str, fraction: Any) -> str:
    if isinstance(fraction, list | tuple | dict):
        fraction = brief(fraction).replace('"', "")
    return text if fraction is None or fraction == text else f"{fraction} = {text}"


def _loss_rows(result: Result) -> Iterator[Row]:
    for action, loss in (result.losses or {}).items():
        error = (result._details.loss_errors or {}).get(action)
        yield _row(result, f"  E({brief(action)})", (brief(loss, error),), error)


def _summary_rows(result: Result, name: str) -> Iterator[Row]:
    elements = list(paths(result.mean))
    closed_form = printable(result.closed_form or "")
    if elements != [()] and (closed_form or not elements):
        yield Row(name, note=closed_form if elements else "empty")
    for path in abridged(elements, _MOST_ROWS):
        if path is None:
            yield _gap(len(elements))
            continue
        error, sd = at(result.mcse, path), at(result.sd, path)
        ends = interval(result, path)
        mean, median, *bounds = (
            "" if x is None else number(x, error, digits=4, scale=sd)
            for x in (at(result.mean, path), at(result.median, path), *ends)
        )
        spread = "" if sd is None else number(sd, error, digits=4)
        cells = (mean, spread, median, f"[{', '.join(bounds)}]" if bounds else "")
        sketch = result if result._details.histogram and not path else None
        yield _row(
            result, _element(name, path), cells, error, note="" if path else closed_form, density=sketch
        )


def interval(result: Result, path: Path = ()) -> tuple[float, ...]:
    """The ends of one element's interval, or nothing."""
    return tuple(at(result.interval, path) or ())


def likeliest(table: list[list[Any]], count: int) -> list[int]:
    """The positions of a table's most probable rows, in the table's order."""
    return sorted(heapq.nlargest(count, range(len(table)), key=lambda index: table[index][1]))


def _table_rows(result: Result, table: list[list[Any]]) -> Iterator[Row]:
    errors, fractions = result._details.table_errors, result._details.table_fractions
    kept = likeliest(table, _MOST_ROWS if len(table) <= _MOST_ROWS else _MOST_ROWS - 4)
    for index in kept:
        value, probability = table[index]
        error = errors[index] if errors else None
        cell = _with_fraction(number(probability, error), fractions[index] if fractions else None)
        yield _row(result, f"  {brief(value)}", (cell,), error, bar=probability)
    if len(kept) < len(table):
        rest = sum(row[1] for index, row in enumerate(table) if index not in kept)
        label = f"  {len(table) - len(kept):,} others"
        yield _row(result, label, (number(rest, digits=2 if errors else 6),), None)
