"""Subset simulation (Au and Beck, 2001): a small probability as a product of larger conditional ones.

The chains move by preconditioned Crank-Nicolson steps (Cotter, Roberts, Stuart and White, 2013), which do not
slow down in many dimensions. A pilot chooses the levels and the steps. The runs then hold them fixed, so
each run is unbiased and independent of the others, and their spread is an honest error.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl import clock
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array
from ppl.graph.ops import structural
from ppl.graph.tape import Tape
from ppl.inference.estimators.weights import GROUPS, resampled
from ppl.inference.rare_events.regions import distances
from ppl.inference.rare_events.standard_space import StandardSpace

_KEPT_SHARE = 0.1  # of one level's states, that reach the next
_MOVES = 16  # of each chain at each level; every state counts
_PILOT_CHAINS = 400
_MOST_LEVELS = 40
_ACCEPTANCE = 0.35
_CHAINS, _BATCH_ELEMENTS = (48, 192), 200_000  # of a run: as many as keep a batch in the processor's cache


class Level(NamedTuple):
    """Chains stay within `distance` of the region, and move each coordinate by its `steps`."""

    distance: float
    steps: Array


class _States(NamedTuple):
    positions: Array
    distances: Array
    log_ratios: Array
    shares: Array  # 1 over the number of regions that hold a state, so that overlaps count once

    def only(self, rows: Array) -> "_States":
        return _States(*(each[rows] for each in self))


def _pooled(parts: Sequence[_States]) -> _States:
    return _States(*map(np.concatenate, zip(*parts)))


class SubsetSimulation:
    """For one region of an event. It declines if the pilot cannot reach the region in time."""

    def __init__(
        self, space: StandardSpace, region: Node, share: Node, generator: np.random.Generator, reserve: float
    ) -> None:
        """`reserve` is the time, in seconds, that must be left for other work."""
        self._space, self._generator, self._reserve = space, generator, reserve
        outputs = [self._distance(space.substituted(distances(region))), space.log_ratio, share]
        self._tape = Tape(outputs, [space.position])
        self._chains = int(np.clip(_BATCH_ELEMENTS // (GROUPS * space.size), *_CHAINS))
        self._is_elsewhere: Callable[[Array], Array] | None = None
        self.levels = self._pilot()
        self.estimates = np.zeros((0, GROUPS))  # a row for each batch of runs

    def _distance(self, each: Node) -> Node:
        """To the nearest element, with each measured in the length of its own tail."""
        if each.size == 1:
            return build.reshape(each, ())
        positions = self._space.draw(1, 10 * _PILOT_CHAINS, self._generator)[0]
        (drawn,) = Tape([each], [self._space.position]).run(len(positions), [positions])
        near, usual = np.quantile(drawn, [0.005, 0.5], axis=0)
        lengths = np.where((usual > near) & np.isfinite(usual), usual - near, 1.0)
        return build.reduce(structural.LEAST, each / constant(lengths), each.ndim)

    def _at(self, positions: Array) -> _States:
        if clock.remaining() < self._reserve:
            raise DeclinedError
        distance, log_ratio, share = (
            np.array(each, float) for each in self._tape.run(len(positions), [positions])
        )
        return _States(positions, np.where(np.isnan(distance), np.inf, distance), log_ratio, share)

    def _move(self, states: _States, level: Level) -> float:
        """In place. Gives the share of the moves that were accepted."""
        proposed = self._generator.standard_normal(states.positions.shape)
        proposed *= level.steps
        proposed += np.sqrt(1 - level.steps**2) * states.positions
        new = self._at(proposed)
        accepted = new.distances <= level.distance
        if self._space.weighed_size:
            accepted &= (
                -self._generator.standard_exponential(len(accepted)) < new.log_ratios - states.log_ratios
            )
        rows = np.flatnonzero(accepted)
        for old, fresh in zip(states, new):
            old[rows] = fresh[rows]
        return len(rows) / len(accepted)

    def _pilot(self) -> list[Level]:
        levels: list[Level] = []
        states = self._at(self._space.draw(1, _PILOT_CHAINS, self._generator)[0])
        distance, scale = math.inf, 1.0
        while distance > 0:
            if len(levels) == _MOST_LEVELS:
                raise DeclinedError
            spreads, visited = np.clip(states.positions.std(axis=0), 1e-3, 1.0), []
            for move in range(_MOVES):
                level = Level(distance, np.minimum(scale * spreads, 1.0))
                rate = self._move(states, level)
                scale = min(
                    scale * math.exp(2 * (rate - _ACCEPTANCE) / math.sqrt(1 + move)), 1 / spreads.min()
                )
                visited.append(states.only(np.arange(_PILOT_CHAINS)))
            levels.append(level)
            seen = _pooled(visited)
            distance = _next_distance(seen.distances, distance)
            states = seen.only(
                self._generator.choice(np.flatnonzero(seen.distances <= distance), _PILOT_CHAINS)
            )
        self.arrivals = states.positions  # where the pilot, and then the latest batch, found the region
        return levels

    def add_batch(self) -> None:
        """One more run for each group. A run that reaches no state of some level estimates 0."""
        chains, estimates = self._chains, np.ones(GROUPS)
        states = self._at(self._space.draw(GROUPS, chains, self._generator).reshape(GROUPS * chains, -1))
        for level, following in zip(self.levels, [*(each.distance for each in self.levels[1:]), 0.0]):
            rows, parts = zip(*self._passing(states, level, following))
            runs, passed = np.concatenate(rows) // chains, _pooled(parts)
            counts = np.bincount(runs, None if following else self._counted(passed), GROUPS)
            estimates *= counts / (chains * _MOVES)
            if not following and counts.any() and estimates.any():
                weights = self._counted(passed) * (estimates / np.maximum(counts, 1e-300))[runs]
                self.arrivals = passed.positions[resampled(weights, _PILOT_CHAINS, self._generator)]
            if not following or not len(runs):
                break
            # Systematic resampling within each run. A dead run borrows states, which count for nothing.
            offsets = (np.arange(chains) + self._generator.random((GROUPS, 1))) / chains * counts[:, None]
            places = (np.cumsum(counts) - counts)[:, None] + offsets.astype(int)
            order = np.lexsort((np.concatenate(rows), runs))
            states = passed.only(order[np.minimum(places.ravel(), len(runs) - 1)])
        self.estimates = np.vstack([self.estimates, estimates])

    def leave_out(self, is_elsewhere: Callable[[Array], Array]) -> None:
        """Starts afresh, without the positions whose probability is found in another way."""
        self._is_elsewhere, self.estimates = is_elsewhere, self.estimates[:0]
        self.arrivals = self.arrivals[~is_elsewhere(self.arrivals)]

    def _counted(self, states: _States) -> Array:
        return (
            states.shares
            if self._is_elsewhere is None
            else states.shares * ~self._is_elsewhere(states.positions)
        )

    def is_saturated(self) -> bool:
        return bool(self._space.is_saturated(self.arrivals).sum() > 0.01 * _PILOT_CHAINS)

    def _passing(self, states: _States, level: Level, following: float) -> Iterator[tuple[Array, _States]]:
        """After each move, the chains that are within the next level, and their states."""
        for _ in range(_MOVES):
            self._move(states, level)
            rows = np.flatnonzero(states.distances <= following)
            yield rows, states.only(rows)


def _next_distance(seen: Array, current: float) -> float:
    """Where the distance takes few values, the next level is at least one of them nearer."""
    nearer = seen[seen < min(current, seen.max())] if seen.max() > 0 else seen
    if not len(nearer):
        raise DeclinedError
    if np.mean(seen == 0) >= _KEPT_SHARE / 2:
        return 0.0
    return float(min(np.quantile(seen, _KEPT_SHARE, method="lower"), nearer.max()))
