"""A counter of a solved loop or recursion, as a draw with known moments, whose table is made on demand."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ppl.clock import tick
from ppl.distributions.domains import COUNT, EXTENDED
from ppl.distributions.family import Family, Parameter
from ppl.distributions.numerics.special import snap_to_whole
from ppl.graph.loop_summary import LoopMethod, LoopMethodError
from ppl.graph.node import as_floats
from ppl.graph.operation import Array, Shape
from ppl.inference.errors import IntractableError
from ppl.inference.loops.law import RewardLaw

_MOST_WORK, _MOST_CELLS = 2e8, 2**25  # for the table: a few seconds, and half a gigabyte
_STEP_OVERHEAD = 1200


class Reward(Family):
    """Its law is that of one cell of a table. Its moments are given too, so that they stay exact."""

    name = "counter"
    signature = (
        Parameter("mean", EXTENDED, 1),
        Parameter("variance", EXTENDED, 1),
        Parameter("cell", COUNT, 0),
    )
    discrete = True

    def __init__(self, law: RewardLaw, whole: bool) -> None:
        self._law, self.whole = law, whole
        self.lower_end = 0.0 if law.series else -math.inf
        self._series: Iterator[tuple[Array, Array]] | None = None
        self._terms: list[tuple[Array, Array]] = []
        self._work, self._tables = 0.0, np.zeros((3, 0, len(law.mean)))

    def __reduce__(self) -> str:
        raise TypeError("a solved loop stays in its process")

    def terms_until(self, enough: Callable[[int, Array], bool]) -> list[tuple[Array, Array]]:
        """P(k) and P(more than k) in every cell, up to the first k that is `enough` given the latter."""
        if self._law.series is None or not self.whole:
            raise LoopMethodError(LoopMethod.STATES)
        terms = self._terms
        if self._series is None:
            self._series = self._law.series()
        while not terms or not enough(len(terms) - 1, terms[-1][1]):
            tick()
            self._work += _STEP_OVERHEAD + self._law.work(len(terms))
            if self._work > _MOST_WORK or len(terms) * len(self._law.mean) > _MOST_CELLS:
                raise LoopMethodError(LoopMethod.STATES)
            try:
                terms.append(next(self._series))
            except (IntractableError, StopIteration) as error:  # a series that has failed gives no more
                raise LoopMethodError(LoopMethod.STATES) from error
        return terms

    def _until(self, enough: Callable[[int, Array], bool]) -> Array:
        """The masses, and the lower and upper tails: [3, totals, cells]."""
        terms = self.terms_until(lambda total, tails: enough(total, tails) or not tails.any())
        if self._tables.shape[1] < len(terms):
            masses, tails = (as_floats(np.array(each)) for each in zip(*terms))
            masses[0] += masses[0] + tails[0] == 0  # a cell that cannot occur
            self._tables = np.array([masses, np.cumsum(masses, axis=0), tails])
        return self._tables

    def _at(self, x: Array, cell: Array) -> Array:
        """The same at each x, rounded down."""
        x, cell = np.broadcast_arrays(np.floor(snap_to_whole(np.asarray(x, float))), cell)
        last = np.max(x, initial=0, where=np.isfinite(x))
        tables = self._until(lambda total, _: total >= last)
        found = tables[:, np.clip(np.nan_to_num(x), 0, tables.shape[1] - 1).astype(int), cell.astype(int)]
        outside = np.array([0 * cell, x > 0, x < 0])
        return np.where((x < 0) | (x >= tables.shape[1]), outside, found)

    def valid(self, *parameters: Array) -> Array:
        return np.ones((), bool)

    def mean(self, *parameters: Array) -> Array:
        return parameters[0]

    def variance(self, *parameters: Array) -> Array:
        return parameters[1]

    def mode(self, *parameters: Array) -> Array:
        """The table is followed until all that is left of it weighs less than a total already seen."""
        cell = np.asarray(parameters[2]).astype(int)
        seen = self._until(lambda _, tails: bool(np.all(tails[cell] <= 0.5)))[0].max(axis=0)
        masses = self._until(lambda _, tails: bool(np.all(tails[cell] <= seen[cell])))[0]
        return np.asarray(np.argmax(masses >= masses.max(axis=0) * (1 - 1e-12), axis=0)[cell], float)

    def entropy(self, *parameters: Array) -> Array:
        return np.full((), np.nan)  # it is found from the table

    def log_density(self, x: Array, *parameters: Array) -> Array:
        return np.log(
            np.where(snap_to_whole(np.asarray(x, float)) % 1 == 0, self._at(x, parameters[2])[0], 0.0)
        )

    def log_cdf(self, x: Array, *parameters: Array) -> Array:
        return np.asarray(np.log(self._at(x, parameters[2])[1]))

    def log_sf(self, x: Array, *parameters: Array) -> Array:
        return np.asarray(np.log(self._at(x, parameters[2])[2]))

    def log_between(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        (_, below, beyond), (_, within, above) = (self._at(end, parameters[2]) for end in (lower, upper))
        return np.asarray(np.log(np.maximum(np.where(below < beyond, within - below, beyond - above), 0.0)))

    def _first_with_tail(self, tail: Array, cell: Array) -> Array:
        """The least total above which at most this much remains."""
        tail, cell = np.broadcast_arrays(tail, np.asarray(cell).astype(int))
        needed = np.ones(len(self._law.mean))
        np.minimum.at(needed, cell[tail > 0], tail[tail > 0])
        tails, found = self._until(lambda _, own: bool(np.all(own <= needed)))[2], np.zeros(tail.shape)
        order = np.argsort(cell, axis=None)  # a mask for each cell would cost the square of their number
        cells, starts = np.unique(cell.flat[order], return_index=True)
        for each, own in zip(cells, np.split(order, starts[1:])):
            found.flat[own] = np.searchsorted(-tails[:, each], -tail.flat[own])
        return np.where(found < len(tails), found, np.inf)

    def quantile(self, q: Array, *parameters: Array) -> Array:
        return self._first_with_tail(np.minimum((1 - q) * (1 + 1e-12), 1 - 1e-15), parameters[2])

    def tail_end(self, log_tail: float, *parameters: Array) -> Array:
        return self._first_with_tail(np.exp(np.float64(max(log_tail, -700.0))), parameters[2])

    def sample(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        return self._first_with_tail(1 - generator.random(shape), parameters[2])
