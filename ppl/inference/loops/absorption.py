"""Where an absorbing Markov chain ends from each start, and what its counters have added up by then."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.enumeration.arithmetic import ratio, sum_by
from ppl.inference.loops.fundamental import Edges, Fundamental
from ppl.inference.loops.law import RewardLaw, is_count, spread

_DENSE = 1500  # states up to which a fundamental matrix that is used at every step is written out
_MOST_PAST = 2**24  # cells of the series that are remembered


class Absorption:
    """The `ends` are states with no edges out of them. `table` has a row for each start.

    It works back from the ends or on from the starts, whichever are fewer.
    """

    def __init__(
        self, edges: Edges, size: int, starts: Array, ends: Array, spend: Callable[[float], None]
    ) -> None:
        self._edges, self._size, self._spend = edges, size, spend
        self._leaks = np.zeros(size, edges.masses.dtype)
        self._leaks[ends] = 1
        self._fundamental = Fundamental(edges, self._leaks, spend)
        self._forward = len(starts) < len(ends)
        self._seeds, self._read = (starts, ends) if self._forward else (ends, starts)
        spend(len(self._seeds) * size)
        self._reach = self._fundamental.solve(self._units(), self._forward)
        self.table = self._by_start(self._reach)

    def _units(self) -> Array:
        units = np.zeros((self._size, len(self._seeds)), self._leaks.dtype)
        units[self._seeds, np.arange(len(self._seeds))] = 1
        return units

    def _by_start(self, columns: Array) -> Array:
        return columns[self._read].T if self._forward else columns[self._read]

    def _given_the_end(self, columns: Array) -> Array:
        return ratio(self._by_start(columns), self.table).ravel()

    def _directed(self, edges: Edges) -> tuple[Array, Array]:
        """Each edge's end that is read, and the end that is added to."""
        return (edges.sources, edges.targets) if self._forward else (edges.targets, edges.sources)

    def reward(self, increments: Array) -> RewardLaw:
        """Of a counter that each edge adds to, by first-step analysis."""
        edges = self._edges.only(increments != 0)
        read, written = self._directed(edges)
        steps, width = increments[increments != 0, None], len(self._seeds)
        self._spend(4 * len(steps) * width)

        def accumulated(values: Array) -> Array:
            totals = sum_by(edges.masses[:, None] * steps * values, written, self._size)
            return self._fundamental.solve(totals, self._forward)

        first = accumulated(self._reach[read])
        second = self._given_the_end(accumulated(steps * self._reach[read] + 2 * first[read]))
        mean = self._given_the_end(first)
        fits = is_count(increments) and steps.max(initial=0) * self._size * width < _MOST_PAST
        series = partial(self._series, increments.astype(int)) if fits else None
        solving = (self._size if self._size <= _DENSE else 2000) * self._size / 50
        work = width * (len(steps) / 3 + (solving if np.any(increments == 0) else 0))  # of each total
        return RewardLaw(mean, spread(mean, second), series, lambda _: work)

    def _series(self, increments: Array) -> Iterator[tuple[Array, Array]]:
        """The chance of each total, and of any greater one, follow one recurrence from different pasts."""
        moving, width = self._edges.only(increments > 0), len(self._seeds)
        read, written = self._directed(moving)
        lags, solve = increments[increments > 0], self._between_increments(increments)
        period, order = int(lags.max(initial=1)), np.argsort(written, kind="stable")
        places, masses = ((period - lags) * self._size + read)[order], moving.masses[order]
        targets, firsts = np.unique(written[order], return_index=True)
        # The past is kept twice over, so that its last `period` steps always lie together.
        past = np.tile(np.vstack([0 * self._reach.T, self._reach.T]), 2 * period).reshape(
            2 * width, -1, self._size
        )
        for total in count():
            at, arrivals = total % period, np.zeros((self._size, 2 * width), past.dtype)
            if len(places):
                window = past[:, at : at + period].reshape(2 * width, -1)
                arrivals[targets] = np.add.reduceat(window.take(places, axis=1) * masses, firsts, axis=1).T
            if not total:
                arrivals[:, :width] += self._units()
            now = solve(arrivals)
            past[:, at] = past[:, at + period] = now.T
            yield self._given_the_end(now[:, :width]), self._given_the_end(now[:, width:])

    def _between_increments(self, increments: Array) -> Callable[[Array], Array]:
        """Solves for the steps that add nothing."""
        still, moving = self._edges.only(increments == 0), self._edges.only(increments > 0)
        if not len(still.masses):
            return lambda columns: columns
        leaks = self._leaks + sum_by(moving.masses, moving.sources, self._size)
        solve = partial(Fundamental(still, leaks, lambda _: None).solve, transposed=self._forward)
        return solve if self._size > _DENSE or leaks.dtype == object else solve(np.eye(self._size)).__matmul__
