"""Results arranged as grids of cells, for text and HTML alike."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from ppl.record import Record
from ppl.render.grouping import Table, grouped
from ppl.render.spelling import (
    Path,
    abridged,
    at,
    brief,
    most,
    number,
    paths,
    printable,
    shortened,
    standard_error,
    subscript,
)

EXACT_METHODS = ("enumeration", "conjugate")
_LAST_DIGIT = 1e-6  # beside a value that is shown to six digits
_MOST_ROWS = 24
_MOST_COLUMNS, _WIDEST_GRID = 12, 84  # of a joint table that prints as a grid
_MOST_CROSSED = 250_000
_INLINE_WIDTH = 60
_WIDEST_NOTE = 200
_SUMMARY = ("mean", "sd", "median", "95% interval")


class Row(NamedTuple):
    """A label and its numbers. `status` says how far they can be trusted."""

    label: str
    cells: tuple[str, ...] = ()
    status: str = ""
    reliable: bool = True
    note: str = ""
    bar: float | None = None  # a probability
    density: Record | None = None  # the result to sketch

    @property
    def verdict(self) -> str:
        return self.status if self.reliable else f"{self.status} UNRELIABLE"

    @property
    def short_note(self) -> str:
        return self.note if len(self.note) <= most(_WIDEST_NOTE) else self.note[:_WIDEST_NOTE] + "..."


class Grid(NamedTuple):
    """Rows that share their columns. A table has a title, and a footer if its values are numbers."""

    headings: tuple[str, ...]
    rows: list[Row]
    title: str = ""
    note: str = ""
    footer: str = ""
    standalone: bool = False  # is not shared with a neighbour


class Event(NamedTuple):
    """That an element of an array has a value."""

    element: Path
    value: object
    probability: float
    error: float | None

    @property
    def label(self) -> str:
        return subscript(self.element) + ("" if self.value is True else f" {brief(self.value)}")


class CrossTable(NamedTuple):
    """The joint table of a pair. `rows` has each cell's place in the result's own table, if it is there."""

    firsts: list[Any]
    seconds: list[Any]
    chances: list[list[float]]
    rows: list[list[int | None]]


def cross_table(result: Record) -> CrossTable | None:
    table = result.table or []
    if not table or not all(_is_pair(outcome) for outcome, _ in table):
        return None
    places = {outcome: row for row, (outcome, _) in enumerate(table)}
    firsts, seconds = (sorted(set(values), key=lambda x: (isinstance(x, str), x)) for values in zip(*places))
    if len(firsts) * len(seconds) > _MOST_CROSSED:
        return None
    rows = [[places.get((first, second)) for second in seconds] for first in firsts]
    chances = [[0.0 if row is None else table[row][1] for row in own] for own in rows]
    return CrossTable(firsts, seconds, chances, rows)


def _is_pair(outcome: object) -> bool:
    return (
        isinstance(outcome, tuple)
        and len(outcome) == 2
        and all(isinstance(x, str | int | float) for x in outcome)
    )


def _cross_grid(result: Record, table: CrossTable) -> Grid | None:
    """The first value down the side and the second along the top, with their margins, if they fit."""
    if not (1 < len(table.firsts) <= _MOST_ROWS and 1 < len(table.seconds) <= _MOST_COLUMNS):
        return None
    entries = result.table or []
    errors, fractions = result._details.table_errors, result._details.table_fractions
    margins = ([row for row in own if row is not None] for own in (*table.rows, *zip(*table.rows)))
    error = max(math.hypot(*(errors[row] for row in own)) for own in margins) if errors else None

    def total(rows: Iterable[int | None]) -> str:
        own = [row for row in rows if row is not None]
        if fractions:
            return str(sum(Fraction(fractions[row]) for row in own))
        return number(math.fsum(entries[row][1] for row in own), error)

    down, across = (f"{printable(name)} = " if name else "" for name in result._details.pair_names)
    rows = [
        _row(result, f"  {down}{brief(first)}", (*(total([row]) for row in own), total(own)), error)
        for first, own in zip(table.firsts, table.rows)
    ]
    rows.append(_row(result, "  total", (*map(total, zip(*table.rows)), "1"), error))
    headings = (across + brief(table.seconds[0]), *map(brief, table.seconds[1:]), "total")
    width = sum(2 + max(map(len, column)) for column in zip(headings, *(row.cells for row in rows)))
    return Grid(headings, rows, printable(result.query), standalone=True) if width <= _WIDEST_GRID else None


def arrange(results: Iterable[Record]) -> list[Grid]:
    """Keep the order, and let neighbours of a kind share a grid."""
    grids: list[Grid] = []
    for grid in map(_grid, results):
        if grids and not (grid.standalone or grids[-1].standalone) and grids[-1].headings == grid.headings:
            grids[-1].rows.extend(grid.rows)
        else:
            grids.append(grid)
    return grids


def _has_lost_digits(result: Record) -> bool:
    """Whether the error of an integrated value reaches the digits that are shown, as a difference's may."""
    pairs = ((at(result.value, path), at(result.mcse, path)) for path in paths(result.value))
    return any(
        value is not None and isinstance(error, float) and error > _LAST_DIGIT * abs(value)
        for value, error in pairs
    )


def _grid(result: Record) -> Grid:
    if result.method == "quadrature" and not _has_lost_digits(result):
        result = replace(result, mcse=None)
    name, table = printable(result.query), result.table
    if result.value is not None or (table is None and result.mean is None and not result.closed_form):
        rows = [*_value_rows(result, name), *_loss_rows(result)]
        return Grid((), rows, standalone=len(rows) > 1)
    if (crossed := cross_table(result)) and (grid := _cross_grid(result, crossed)):
        return grid
    if table is not None and not is_shown_by_element(result):
        rows = list(_table_rows(result, table))
        return Grid(("probability",), rows, name, closed_form(result), _footer(result), standalone=True)
    if events := element_probabilities(result):
        return Grid(("probability",), list(_event_rows(result, events)), name, standalone=True)
    if result.mean is None:
        return Grid((), [_row(result, name, (closed_form(result),), None)])
    return Grid(_SUMMARY, list(_summary_rows(result, name)))


def is_shown_by_element(result: Record) -> bool:
    """The joint table of an array or a family says less than its elements do, once it is too long to show."""
    table = result.table or []
    return len(table) > _MOST_ROWS and isinstance(table[0][0], list | dict)


def closed_form(result: Record) -> str:
    spreads = (at(result.sd, path) for path in paths(result.sd))
    return shortened(result.closed_form or "", min(filter(None, spreads), default=None))


def _row(result: Record, label: str, cells: tuple[str, ...], error: object, **extras: Any) -> Row:
    if result.method == "quadrature" and error is None:
        status = "numerical"
    elif isinstance(error, int | float):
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


def _value_rows(result: Record, name: str) -> Iterator[Row]:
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
    return text if fraction is None or fraction.rstrip() == text else f"{fraction} = {text}"


def _loss_rows(result: Record) -> Iterator[Row]:
    for action, loss in (result.losses or {}).items():
        error = (result._details.loss_errors or {}).get(action)
        yield _row(result, f"  E({brief(action)})", (brief(loss, error),), error)


def element_probabilities(result: Record) -> list[Event]:
    """For an array of labels or of truth values, the probability of each label, or of `true`."""
    if result.mean is None:
        return _marginals(result.table or [])
    events = []
    for path in paths(result.mean):
        mean, sd, error = at(result.mean, path), at(result.sd, path), at(result.mcse, path)
        if sd is None and path and isinstance(path[-1], str):
            events.append(Event(path[:-1], path[-1], mean, error))
        # Of all whole-numbered variables, only those that are 0 or 1 have this variance.
        elif (
            path
            and type(at(result.median, path)) is int
            and sd is not None
            and abs(sd**2 - mean * (1 - mean)) < 1e-12
        ):
            events.append(Event(path, True, mean, error))
        else:
            return []
    return events


def _marginals(table: Table) -> list[Event]:
    totals: dict[Path, dict[object, float]] = defaultdict(lambda: defaultdict(float))
    for outcome, probability in table:
        for path in paths(outcome):
            totals[path][at(outcome, path)] += probability
    return [
        Event(path, value, own[value], None)
        for path, own in totals.items()
        for value in sorted(own, key=brief)
    ]


def _event_rows(result: Record, events: list[Event]) -> Iterator[Row]:
    for event in abridged(events, _MOST_ROWS):
        if event is None:
            yield _gap(len(events))
        else:
            cells = (number(event.probability, event.error),)
            yield _row(result, f"  {event.label}", cells, event.error, bar=event.probability)


def _summary_cells(result: Record, path: Path) -> tuple[str, ...]:
    error, sd = at(result.mcse, path), at(result.sd, path)
    mean, median, *bounds = (
        "" if x is None else number(x, error, digits=4, scale=sd)
        for x in (at(result.mean, path), at(result.median, path), *interval(result, path))
    )
    spread = "" if sd is None else number(sd, error, digits=4)
    return mean, spread, median, f"[{', '.join(bounds)}]" if bounds else ""


def _summary_rows(result: Record, name: str) -> Iterator[Row]:
    elements, form = list(paths(result.mean)), closed_form(result)
    if elements != [()] and (form or not elements):
        yield Row(name, note=form if elements else "empty")
    for path in abridged(elements, _MOST_ROWS):
        if path is None:
            yield _gap(len(elements))
            continue
        cells, error = _summary_cells(result, path), at(result.mcse, path)
        sketch = result if result._details.histogram and not path else None
        yield _row(result, _element(name, path), cells, error, note="" if path else form, density=sketch)


def _footer(result: Record) -> str:
    """The mean of a truth value, a label or a tuple adds nothing to its table."""
    if result.mean is None or not result.table or type(result.table[0][0]) not in (int, float):
        return ""
    mean, *rest = _summary_cells(result, ())
    mean += "" if result.mcse is None else f" {standard_error(result.mcse)}"
    return ", ".join(f"{name} {cell}" for name, cell in zip(_SUMMARY, (mean, *rest)) if cell)


def interval(result: Record, path: Path = ()) -> tuple[float, ...]:
    """The ends of one element's interval, or nothing."""
    return tuple(at(result.interval, path) or ())


def _table_rows(result: Record, table: Table) -> Iterator[Row]:
    errors, fractions = result._details.table_errors, result._details.table_fractions
    groups = grouped(table, most(_MOST_ROWS))
    exact = [str(sum(Fraction(fractions[row]) for row in rows)) for _, rows in groups] if fractions else []
    width = max(map(len, exact), default=0)
    for place, (label, rows) in enumerate(groups):
        probability = sum(table[row][1] for row in rows)
        error = math.hypot(*(errors[row] for row in rows)) if errors else None
        cell = _with_fraction(number(probability, error), exact[place].ljust(width) if exact else None)
        bar = None if label.endswith(" others") else probability
        yield _row(result, f"  {label}", (cell,), error, bar=bar)
