"""The law of a call for each of some arguments, and the numbering of rows that finding it needs."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array, Kind
from ppl.graph.procedure import ENDED
from ppl.inference.enumeration.lowering.outcomes import distinct_rows
from ppl.inference.errors import IntractableError
from ppl.inference.working import Equations, Transitions

Row = tuple[float, ...]
_FEW_ROWS = 64  # so few whole numbers are numbered sooner one by one than by sorting
FLOAT_BITS = 53  # of the whole numbers that floats tell apart
_HALVINGS_PER_BIT = 18  # so 2^-954, which is near to underflow, counts as much as 2^53
NEARLY_UNDERFLOWED = 1e-250  # below it, products have begun to underflow
_CANCELLED = 1e-13  # of the mean square


class RewardLaw(NamedTuple):
    """A counter's law given each cell of a table. `series` yields P(k) and P(more than k) for k = 0, 1, ...

    Each step of the series costs `work`. There is none for a counter that can fall or is not whole.
    """

    mean: Array
    variance: Array
    series: Callable[[], Iterator[tuple[Array, Array]]] | None
    work: Callable[[int], float]


class Law(NamedTuple):
    """`table` has a row for each argument and a column for each result, which is a status and the outputs.

    The outputs that are `rewards` are 0 in the results.
    """

    results: Array
    table: Array
    rewards: Mapping[int, RewardLaw]
    size: int  # how many states or equations it took
    transitions: Transitions | None = None  # of a chain that is small enough to be shown
    equations: Equations | None = None  # of such a recursion

    def chance_of(self, status: int) -> Array:
        return np.asarray(self.table[:, self.results[:, 0] == status].sum(axis=1), float)

    def underflows(self) -> bool:
        """Whether a result's chance is nearly too small for a float, or is 0 though it was reached."""
        table = self.table[:, self.results[:, 0] == ENDED]
        is_tiny = (table < NEARLY_UNDERFLOWED) & ((table > 0) | ~table.any(axis=0))
        return bool(is_tiny.any())

    def without(self, status: int) -> "Law":
        return self._replace(table=np.where(self.results[:, 0] == status, 0, self.table))


def distinct(rows: Array) -> tuple[Array, Array]:
    """The different rows, and which of them each is. Round-off does not part them."""
    if len(rows) < _FEW_ROWS and (rows.dtype == object or np.all(rows == np.floor(rows))):
        numbers: dict[Row, int] = {}
        codes = [numbers.setdefault(row, len(numbers)) for row in map(tuple, rows.tolist())]
        return np.array(list(numbers), rows.dtype).reshape(len(numbers), rows.shape[1]), np.array(codes, int)
    return distinct_rows(rows, Kind.REAL)


class Numbering:
    """Gives rows numbers in the order in which they are first seen."""

    def __init__(self) -> None:
        self.numbers: dict[Row, int] = {}
        self.rows: list[Row] = []

    def __len__(self) -> int:
        return len(self.rows)

    def number(self, row: Row) -> int:
        number = self.numbers.setdefault(row, len(self.rows))
        if number == len(self.rows):
            self.rows.append(row)
        return number

    def of(self, rows: Array) -> Array:
        different, codes = distinct(rows)
        return np.array([self.number(tuple(row)) for row in different.tolist()], int)[codes]


def is_count(increments: Array) -> bool:
    return bool(np.all((increments >= 0) & (increments % 1 == 0)))


def spread(mean: Array, mean_square: Array) -> Array:
    """The variance, which is 0 if only round-off is left of it."""
    variance = mean_square - mean * mean
    return (
        variance if variance.dtype == object else np.where(variance > _CANCELLED * mean_square, variance, 0.0)
    )


def bits_needed(rows: Array) -> Array:
    """How far each row's numbers are from 1, either way. From FLOAT_BITS on, floats may confuse two rows."""
    if rows.dtype == object:
        return np.zeros(len(rows))
    exponents = np.where(np.isfinite(rows), np.frexp(rows)[1] - 1, FLOAT_BITS)
    return np.asarray(np.maximum(exponents, -exponents / _HALVINGS_PER_BIT).max(axis=1, initial=0))


def out_of_range() -> IntractableError:
    return IntractableError("the values in a loop or recursion outgrow what floats can tell apart")


def require_floats_suffice(bits: Array) -> None:
    if np.any(bits >= FLOAT_BITS):
        raise out_of_range()
