"""Ways to a rare event by a few extreme draws, which ever rarer levels can pass by.

The levels follow the likeliest way to come near the event, and miss a sudden one, such as two rare switches
or one term of many with a heavy tail. Such ways are found by inflating all the draws and paring the hits
down to design points. Their share is then sampled round those points (Au, Papadimitriou and Beck 1999).
"""

import numpy as np

from ppl.distributions.numerics.special import logsumexp
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.tape import Tape
from ppl.inference.estimators.weights import GROUPS
from ppl.inference.rare_events.standard_space import StandardSpace

_INFLATION, _REACH = 4.0, 10.0  # in standard deviations; the tail beyond the second is 1e-23
_ELEMENTS = 400_000  # coordinates in a batch of positions
_MOST_SCANNED = 2000  # coordinates that are each tried alone
_DELETIONS, _SHRINKINGS = 70, 70
_EXTREME = 2.5  # a lesser coordinate of a design point is as well left to chance
_MARGIN = 1.0  # a route's half-space begins this far short of its design point
_LEAST_RATIO = 1e-4  # of a route's chance to the likeliest one's
_MOST_ROUTES = 2000


class Routes:
    """The part of an event that lies in the half-spaces of some design points, by importance sampling."""

    def __init__(self, space: StandardSpace, event: Node, generator: np.random.Generator) -> None:
        self._space, self._tape, self._generator = space, Tape([event], [space.position]), generator
        self._count = int(np.clip(_ELEMENTS // space.size, 400, 4000))
        self.points, is_single = self._design_points()
        self.is_lone = is_single & (self.holding(self.points).sum(axis=1) == 1)  # and is part of no other
        self.estimates = np.zeros((0, GROUPS))  # a row for each batch

    def keep(self, picks: Array) -> None:
        self.points, self.is_lone, self.estimates = (
            self.points[picks],
            self.is_lone[picks],
            self.estimates[:0],
        )

    def holding(self, positions: Array) -> Array:
        """[position, route]"""
        lengths = np.linalg.norm(self.points, axis=1)
        return np.asarray(positions @ self.points.T > lengths * (lengths - _MARGIN))

    def add_batch(self) -> Array:
        """Gives each route's own probability; they may overlap."""
        log_chances = -(self.points**2).sum(axis=1) / 2
        shares = (np.exp(log_chances - logsumexp(log_chances, 0)) + 1 / len(self.points)) / 2
        positions = self._space.draw(GROUPS, self._count // 8, self._generator).reshape(-1, self._space.size)
        positions += self.points[self._generator.choice(len(shares), len(positions), p=shares)]
        ratios = np.exp(-logsumexp(positions @ self.points.T + log_chances + np.log(shares), 1))
        weights = (ratios * self._hits(positions))[:, None] * self.holding(positions)
        self.estimates = np.vstack([self.estimates, weights.max(axis=1).reshape(GROUPS, -1).mean(axis=1)])
        return np.asarray(weights.mean(axis=0))

    def _hits(self, positions: Array) -> Array:
        return np.asarray(self._tape.run(len(positions), [positions])[0] != 0)

    def _design_points(self) -> tuple[Array, Array]:
        """The nearest for each set of coordinates and signs, and whether chance found it just once."""
        size, first = self._space.size, self._space.weighed_size
        inflated = np.clip(
            _INFLATION * self._generator.standard_normal((8 * self._count, size)), -_REACH, _REACH
        )
        inflated[:, :first] = 0.0
        alone = _REACH * np.eye(size)[first:] if size <= _MOST_SCANNED else inflated[:0]
        alone = np.vstack([alone, -alone])
        scanned = alone[self._hits(alone)]
        points = self._shrunk(
            np.vstack([scanned, self._pared(inflated[self._hits(inflated)][: self._count // 2])])
        )
        by_chance = np.tile(np.arange(len(points)) >= len(scanned), 2)
        trimmed = np.where(np.abs(points) > _EXTREME, points, 0.0)
        is_usable = np.tile(trimmed.any(axis=1) & ~self._space.is_saturated(points), 2)
        is_usable[len(points) :] &= (trimmed != points).any(axis=1)
        points, by_chance = np.vstack([points, trimmed])[is_usable], by_chance[is_usable]
        squares = (points**2).sum(axis=1)
        order = np.argsort(squares)[
            : np.sum(squares < squares.min(initial=np.inf) - 2 * np.log(_LEAST_RATIO))
        ]
        # A random projection tells the patterns of signs apart.
        patterns = np.sign(points[order]).astype(int) @ self._generator.integers(2**40, size=size)
        _, firsts, counts = np.unique(patterns, return_index=True, return_counts=True)
        chosen = np.argsort(firsts)[:_MOST_ROUTES]
        return points[order[firsts[chosen]]], (by_chance[order[firsts]] & (counts == 1))[chosen]

    def _pared(self, points: Array) -> Array:
        """With random sets of coordinates put to zero, wherever the event still holds."""
        for step in range(_DELETIONS if len(points) else 0):
            kept = self._generator.random(points.shape, np.float32) > (0.4 if step % 2 else 0.2)
            hits = self._hits(points * kept)
            points[hits] *= kept[hits]
        return points

    def _shrunk(self, points: Array) -> Array:
        """A random search for nearer points of the event, in ever smaller steps."""
        rows, columns = np.nonzero(points)
        for step in np.geomspace(0.3, 0.02, _SHRINKINGS if len(points) else 0):
            tried = points.copy()
            tried[rows, columns] *= np.exp(step * (self._generator.standard_normal(len(rows)) - 0.3))
            better = self._hits(tried) & (
                np.einsum("ij,ij->i", tried, tried) < np.einsum("ij,ij->i", points, points)
            )
            points[better] = tried[better]
        return points
