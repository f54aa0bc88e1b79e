"""A long table of probabilities, in few enough rows to read."""

import heapq
import math
from itertools import accumulate, groupby
from typing import Any

from ppl.graph.node import EXACT_INTEGERS
from ppl.render.spelling import brief

Table = list[list[Any]]
Group = tuple[str, list[int]]  # a label, and the positions of the rows that it stands for

TAIL = 5e-4  # the probability, at each end of a table of numbers, whose rows are not worth showing


def grouped(table: Table, limit: int) -> list[Group]:
    """Every row, if they fit. Otherwise ranges of numbers, or the likeliest values and then the rest."""
    if len(table) <= limit:
        return [(brief(value), [row]) for row, (value, _) in enumerate(table)]
    kept = most_probable(table, limit - 4)
    if all(type(value) in (int, float) and abs(value) < EXACT_INTEGERS for value, _ in table):
        first, last = _body(table)
        # A few likely values that lie far apart would be lost in ranges.
        if last - first < limit - 2 or sum(table[row][1] for row in kept) < 0.99:
            return _ranges(table, first, last, limit - 2)
    rest = sorted(set(range(len(table))).difference(kept))
    return [*((brief(table[row][0]), [row]) for row in kept), (f"{len(rest):,} others", rest)]


def most_probable(table: Table, count: int) -> list[int]:
    """The positions of a table's most probable rows, in the table's order."""
    return sorted(heapq.nlargest(count, range(len(table)), key=lambda row: table[row][1]))


def _body(table: Table) -> tuple[int, int]:
    """The first and last row that are not far out in a tail."""
    below = list(accumulate(probability for _, probability in table))
    first = next(row for row, mass in enumerate(below) if mass > TAIL)
    return first, next(row for row, mass in enumerate(below) if mass >= below[-1] - TAIL)


def _ranges(table: Table, first: int, last: int, limit: int) -> list[Group]:
    values = [value for value, _ in table]
    if last - first < limit:
        keys = [min(max(row, first - 1), last + 1) for row in range(len(table))]
    else:
        least = (values[last] - values[first]) / (limit - 2)
        unit = 10.0 ** math.floor(math.log10(least))
        width = next(unit * step for step in (1, 2, 5, 10) if unit * step >= least)
        bins = [math.floor(value / width + 1e-9) for value in values]  # 0.3 / 0.1 is just under 3
        keys = [min(max(each, bins[first] - 1), bins[last] + 1) for each in bins]
    groups = []
    for key, members in groupby(range(len(table)), keys.__getitem__):
        rows = list(members)
        low, high = brief(values[rows[0]]), brief(values[rows[-1]])
        if len(rows) == 1:
            label = low
        elif key < keys[first]:
            label = f"{high} or less"
        else:
            label = f"{low} or more" if key > keys[last] else f"{low} to {high}"
        groups.append((label, rows))
    return groups
