"""Sparse QR of rows that each say: this affine function of the unknowns is standard Normal noise.

Each round orthogonalises against unknowns that share no row, all at once, so a chain takes a
logarithmic number of rounds. What is left is factorised densely. All of it is built as graph, so it
runs once for constants, or per world and per particle.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.clock import tick
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, Entries, matches, merged
from ppl.graph.node import Node, apply, constant
from ppl.graph.operation import Array
from ppl.graph.ops import structural
from ppl.graph.ops.linear_algebra import Inverse, Triangle

Noise = Callable[[int], Node]
_FEW = 3  # so few unknowns are not worth a dense factorisation


class SingularError(Exception):
    """The rows do not determine all the unknowns."""


class _Round(NamedTuple):
    """These unknowns are `solve(noise)` less `links` times the unknowns of later rounds."""

    unknowns: Array
    pivots: Node
    solve: Callable[[Node], Node]
    links: Entries | None = None


class SparseQR:
    """Of the rows `entries @ unknowns + offsets`. A pivot below `tolerance` times its column is zero.

    It declines to leave more than `most_dense` unknowns to the dense factorisation.
    """

    def __init__(
        self, entries: Entries, offsets: Node, width: int, tolerance: float, most_dense: float = math.inf
    ) -> None:
        self._width, self._rounds = width, list[_Round]()
        self._entries, self._offsets = entries, offsets
        self._least = tolerance * build.sqrt(build.scatter(entries.weights**2, entries.columns, width))
        left = np.ones(width, bool)
        self.squares = [offsets**2]
        while left.any():
            tick()
            if len(np.unique(self._entries.columns)) < left.sum():
                raise SingularError
            chosen = self._independent_set(left)
            dense = left.sum() > _FEW and (len(chosen) == 1 or 32 * len(chosen) < left.sum())
            if dense and left.sum() > most_dense:
                raise DeclinedError
            done = self._dense(np.flatnonzero(left)) if dense else self._sparse(chosen)
            known = not (self._least.sources or done.pivots.sources)
            if known and np.any(done.pivots.value <= self._least.value[done.unknowns]):
                raise SingularError
            self._rounds.append(done)
            left[done.unknowns] = False

    @property
    def pivots(self) -> list[Node]:
        return [each.pivots for each in self._rounds]

    def is_regular(self) -> Node:
        """For weights that differ between worlds: whether no pivot is zero."""
        least = build.take(self._least, np.concatenate([each.unknowns for each in self._rounds]))
        return build.reduce(structural.ALL, build.less(least, build.join(self.pivots)))

    def _independent_set(self, left: Array) -> Array:
        """The unknowns that would cause less fill than any that they share a row with."""
        rows, columns, _ = self._entries
        height = self._offsets.size
        fill = np.bincount(columns, np.bincount(rows, minlength=height)[rows], self._width)
        ranks = np.empty(self._width, np.intp)
        shuffled = np.random.default_rng(len(self._rounds)).random(self._width)
        ranks[np.argsort(np.ceil(np.log2(1 + fill) / 2) + shuffled)] = np.arange(self._width)
        best = np.full(height, self._width)
        np.minimum.at(best, rows, ranks[columns])
        return np.flatnonzero(left & (np.bincount(columns, best[rows] != ranks[columns], self._width) == 0))

    def _sparse(self, chosen: Array) -> _Round:
        entries, offsets, count = self._entries, self._offsets, len(chosen)
        numbers = np.full(self._width, -1)
        numbers[chosen] = np.arange(count)
        goes = numbers[entries.columns] >= 0
        own, rest = entries.only(np.flatnonzero(goes)), entries.only(np.flatnonzero(~goes))
        owners = numbers[own.columns]
        squares = build.scatter(own.weights**2, owners, count)
        unit = own.weights / build.take(squares, owners)
        centre = build.scatter(unit * build.take(offsets, own.rows), owners, count)
        self._offsets = offsets - own._replace(columns=owners).times(centre, offsets.size)
        self.squares = [self._offsets**2]
        mine, theirs = matches(rest.rows, own.rows, offsets.size)
        products = build.take(unit, mine) * build.take(rest.weights, theirs)
        links = merged([Entries(owners[mine], rest.columns[theirs], products)])
        mine, theirs = matches(links.rows, owners, count)
        products = build.take(own.weights, mine) * build.take(links.weights, theirs)
        fill = Entries(own.rows[mine], links.columns[theirs], -products)
        self._entries = merged([rest, fill], cancel=False)
        pivots = build.sqrt(squares)
        return _Round(chosen, pivots, lambda noise: noise / pivots - centre, links)

    def _dense(self, chosen: Array) -> _Round:
        rows, columns, weights = self._entries
        used, count = np.unique(rows), len(chosen)
        offsets = self._offsets
        if weights.value is not None:  # Householder reflections need the heaviest rows first
            used = used[np.argsort(-np.bincount(rows, weights.value**2)[used], kind="stable")]
        places = np.zeros(offsets.size, np.intp)
        places[used] = np.arange(len(used))
        # A spare row keeps the factor invertible, which its gradient needs.
        spare, height = float(weights.smooth or offsets.smooth), max(len(used), count) + 1
        matrix = Entries(
            np.concatenate([places[rows], np.arange(len(used)), [height - 1]]),
            np.concatenate([np.searchsorted(chosen, columns), np.full(len(used) + 1, count)]),
            build.join([weights, build.take(offsets, used), constant(spare)]),
        ).dense(height, count + 1)
        upper = apply(Triangle(), matrix)
        at = build.positions(upper.shape)
        square, centre = build.take(upper, at[:count, :count]), build.take(upper, at[:count, count])
        untouched = build.take(offsets, np.setdiff1d(np.arange(offsets.size), used))
        self.squares = [untouched**2, build.take(upper, at[count, count]) ** 2 - spare]
        inverse = apply(Inverse(), square)
        return _Round(chosen, build.diagonal(square), lambda noise: build.matvec(inverse, noise - centre))

    def unknowns(self, noise: Noise) -> Node:
        """All the unknowns, as an affine function of the noise."""
        solved: list[Node] = []
        places, count = np.zeros(self._width, np.intp), 0
        for unknowns, _, solve, links in reversed(self._rounds):
            values = solve(noise(len(unknowns)))
            if links is not None and len(links.rows):
                later = links._replace(columns=places[links.columns])
                values = values - later.times(build.join(solved), len(unknowns))
            places[unknowns] = count + np.arange(len(unknowns))
            count += len(unknowns)
            solved.append(values)
        return build.take(build.join(solved), places)
