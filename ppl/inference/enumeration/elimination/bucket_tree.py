"""Variable elimination: one pass up for the evidence, and one down for marginals or draws.

Tables are laid out [states..., particles, rows]. The rows are those of a plate: identical
independent parts, eliminated together.
"""

from __future__ import annotations

import math
from collections.abc import Container, Mapping, Sequence
from functools import partial, reduce

import numpy as np

from ppl.clock import tick
from ppl.graph.operation import Array
from ppl.inference.enumeration.arithmetic import sum_by
from ppl.inference.enumeration.elimination.order import Scope
from ppl.inference.enumeration.elimination.schedule import MAXIMISED, PLATED, Bucket, Schedule
from ppl.inference.enumeration.elimination.semirings import LogSemiring, sum_axes

_KEPT_CELLS = 2**14  # for each particle: a product this small is kept for the downward pass


class Clique:
    """Moves tables onto and off a bucket's free axes."""

    def __init__(self, tree: BucketTree, bucket: Bucket) -> None:
        self.sizes, self.free = tree.sizes, bucket.free
        self.shape = tuple([tree.sizes[variable] for variable in bucket.free])
        self.rows = tree.rows.get(bucket.eliminated[0], 1)
        self.derived: dict[int, Array] = {}
        for number in bucket.definitions:
            *parents, output = tree.scopes[number]
            self.derived[output] = self.spread(tree.indices[number], tuple(parents))

    def states(self, variable: int) -> Array:
        if variable in self.derived:
            return self.derived[variable]
        trailing = len(self.free) - self.free.index(variable) + 1
        return np.arange(self.sizes[variable]).reshape((-1,) + (1,) * trailing)

    def flat(self, scope: Scope) -> Array:
        """For each cell, its place in a flattened table over the scope."""
        if len(scope) == 1 and scope[0] in self.derived:
            return self.derived[scope[0]]
        offsets, stride = [np.zeros((1,) * (len(self.free) + 2), np.intp)], 1
        for variable in reversed(scope):
            offsets.append(self.states(variable) * np.intp(stride))
            stride *= self.sizes[variable]
        return reduce(partial(np.add, order="C"), sorted(offsets, key=np.size))

    def is_direct(self, scope: Scope) -> bool:
        return not self.derived or self.derived.keys().isdisjoint(scope)

    def spread(self, table: Array, scope: Scope) -> Array:
        if scope == self.free:
            return table
        if self.is_direct(scope):
            places = [self.free.index(variable) for variable in scope]
            shape = [1] * len(self.free)
            for place in places:
                shape[place] = self.shape[place]
            if len(places) > 1:
                table = table.transpose(*sorted(range(len(places)), key=places.__getitem__), -2, -1)
            return table.reshape(*shape, *table.shape[-2:])
        flat, cells = self.flat(scope), table.reshape(-1, *table.shape[-2:])
        if flat.shape[-1] == 1:
            return cells.take(flat[..., 0, 0], axis=0)
        return cells[flat, np.arange(cells.shape[1])[:, None], np.arange(cells.shape[2])]

    def targets(self, scope: Scope, like: Array) -> tuple[Array, tuple[int, ...]]:
        shape = (*[self.sizes[variable] for variable in scope], *like.shape[-2:])
        flat, width = self.flat(scope), like.shape[-2] * like.shape[-1]
        if width > 1:
            flat = flat * width + np.arange(width).reshape(like.shape[-2:])
        flat = flat if flat.shape == like.shape else np.broadcast_to(flat, like.shape)
        return flat.astype(np.intp, order="C", copy=False).ravel(), shape

    def marginal(self, belief: Array, scope: Scope) -> Array:
        if not self.is_direct(scope):
            targets, shape = self.targets(scope, belief)
            return sum_by(belief.ravel(), targets, math.prod(shape)).reshape(shape)
        kept = [variable for variable in self.free if variable in scope]
        if len(kept) < len(self.free):
            belief = sum_axes(belief, [variable not in scope for variable in self.free])
        return (
            belief
            if len(scope) < 2
            else belief.transpose(*[kept.index(variable) for variable in scope], -2, -1)
        )


class BucketTree:
    """`indices` holds each definition's index map. A factor without a table only ties its scope together."""

    def __init__(
        self,
        schedule: Schedule,
        scopes: Sequence[Scope],
        indices: Mapping[int, Array],
        sizes: Mapping[int, int],
        rows: Mapping[int, int],
    ) -> None:
        self.buckets, self.indices, self.sizes, self.rows = schedule.buckets, indices, sizes, rows
        self.factors = len(scopes)
        self.scopes = [*scopes, *(bucket.separator for bucket in self.buckets)]

    def buckets_above(self, factors: Container[int], variables: Container[int]) -> dict[int, None]:
        """In order, the buckets that hold these factors or eliminate these variables, and all above."""
        found: dict[int, None] = {}
        for number, bucket in enumerate(self.buckets):
            fed = any(each in factors or each - self.factors in found for each in bucket.inputs)
            if fed or any(v in variables or v in self.rows for v in bucket.eliminated):
                found[number] = None
        return found


class UpwardPass:
    """The messages of one upward pass.

    `total` is the evidence in the arithmetic's own terms, less `log_scale`.
    """

    def __init__(self, tree: BucketTree, tables: Sequence[Array | None], semiring: LogSemiring) -> None:
        self.tree, self.semiring = tree, semiring
        self.tables: list[Array | None] = []
        self.log_scale = 0.0
        self._messages: list[Array] = []  # as they left their buckets: by row, and not rescaled
        self._small: dict[int, tuple[Clique, Array]] = {}
        for table in tables:
            prepared, scale = (None, 0.0) if table is None else semiring.prepare(table)
            self.tables.append(prepared)
            self.log_scale += scale
        for number, bucket in enumerate(tree.buckets):
            clique, product = self._product(number)
            if product.size <= _KEPT_CELLS * product.shape[-2]:
                self._small[number] = clique, product
            message = self._eliminate(bucket, clique, product)
            self._messages.append(message)
            if bucket.tier == PLATED and not any(variable in tree.rows for variable in bucket.separator):
                message = semiring.times.reduce(message, axis=-1, keepdims=True)
            message, scale = semiring.rescale(message)
            self.tables.append(message)
            self.log_scale += scale
        self.total = semiring.one.reshape(1)
        for table, scope in zip(self.tables, tree.scopes):
            if table is not None and not scope:
                self.total, scale = semiring.rescale(semiring.times(self.total, table[:, 0]))
                self.log_scale += scale

    def _product(self, number: int) -> tuple[Clique, Array]:
        tick()
        if number in self._small:
            return self._small[number]
        bucket = self.tree.buckets[number]
        clique = Clique(self.tree, bucket)
        parts = [
            clique.spread(table, self.tree.scopes[n])
            for n in bucket.inputs
            if (table := self.tables[n]) is not None
        ]
        parts.sort(key=lambda part: part.size)
        product = parts[0] if parts else self.semiring.one.reshape(1, 1)
        for part in parts[1:]:
            product = self.semiring.times(product, part, order="C")
        shape = (*clique.shape, product.shape[-2], clique.rows)
        return clique, product if product.shape == shape else np.broadcast_to(product, shape)

    def _eliminate(self, bucket: Bucket, clique: Clique, product: Array) -> Array:
        maximise = bucket.tier == MAXIMISED
        if clique.is_direct(bucket.separator):
            kept = product.shape[len(bucket.free) - len(bucket.separator) :]
            return self.semiring.fold(product.reshape(-1, *kept), maximise)
        targets, shape = clique.targets(bucket.separator, product)
        return self.semiring.fold_at(product.ravel(), targets, math.prod(shape), maximise).reshape(shape)

    def _weighted(self, number: int, marginal: Array) -> tuple[Clique, Array]:
        """A bucket's distribution given its separator, times a marginal of the separator."""
        clique, product = self._product(number)
        ratio = self.semiring.ratio(marginal, self._messages[number])
        spread = clique.spread(ratio, self.tree.buckets[number].separator)
        return clique, self.semiring.probabilities(self.semiring.times(product, spread, order="C"))

    def marginals(
        self, factors: Container[int], variables: bool, only: Container[int] | None = None
    ) -> tuple[dict[int, Array], dict[int, Array]]:
        """The probabilities over the given factors' scopes, and if asked those of every variable.

        With `only`, the pass goes no further down than those variables and the factors need.
        """
        tree = self.tree
        certain = self.semiring.probabilities(self.semiring.one).reshape(1, 1)
        of_factor = {n: certain for n, scope in enumerate(tree.scopes) if not scope}
        of_variable = {}
        needed = range(len(tree.buckets)) if only is None else tree.buckets_above(factors, only)
        for number in reversed(needed):
            bucket = tree.buckets[number]
            clique, belief = self._weighted(number, of_factor.pop(tree.factors + number))
            if bucket.tier == MAXIMISED:
                belief = self._only_best(number, clique, belief)
            for each in bucket.inputs:
                if each - tree.factors in needed or each in factors:
                    of_factor[each] = clique.marginal(belief, tree.scopes[each])
            if variables:
                if not clique.derived and belief.size > 2**12:
                    gone = len(bucket.eliminated)
                    belief = sum_axes(belief, [axis >= gone for axis in range(len(bucket.free))])
                    clique = Clique(tree, bucket._replace(free=bucket.free[:gone]))
                for variable in bucket.eliminated:
                    of_variable[variable] = clique.marginal(belief, (variable,))
        return of_factor, of_variable

    def _only_best(self, number: int, clique: Clique, belief: Array) -> Array:
        """Under a maximum, the cells that attain it share all the weight."""
        separator = self.tree.buckets[number].separator
        best = self._product(number)[1] == clique.spread(self._messages[number], separator)
        return np.asarray(
            belief * best / np.maximum(clique.spread(clique.marginal(best * 1.0, separator), separator), 1)
        )

    def assignments(
        self, count: int, generator: np.random.Generator | None, only: Container[int] | None = None
    ) -> dict[int, Array]:
        """States [count, rows] drawn backwards; without a generator, the maximised variables' best.

        With `only`, the pass goes no further down than those variables need.
        """
        states: dict[int, Array] = {}
        needed = range(len(self.tree.buckets)) if only is None else self.tree.buckets_above((), only)
        for number in reversed(needed):
            bucket = self.tree.buckets[number]
            if generator is None and bucket.tier != MAXIMISED:
                break
            if generator is None:
                clique, weights = self._product(number)
            else:
                clique, weights = self._weighted(number, np.ones((1, 1)))
                weights = weights.astype(float, copy=False)
            wanted = np.zeros((count, 1), np.intp)
            for variable in bucket.separator:
                wanted = wanted * self.tree.sizes[variable] + states[variable]
            flat = np.broadcast_to(clique.flat(bucket.separator), (*clique.shape, 1, clique.rows)).reshape(
                -1, 1, clique.rows
            )
            weights = weights.reshape(-1, *weights.shape[-2:])
            if generator is None:
                cells = np.where(flat == wanted, weights, self.semiring.zero).argmax(axis=0)
            else:
                cells = _drawn_cells(weights, flat, wanted, generator.random((count, clique.rows)))
            for variable in bucket.eliminated:
                own = np.broadcast_to(clique.states(variable), (*clique.shape, 1, clique.rows)).reshape(
                    -1, clique.rows
                )
                states[variable] = np.take_along_axis(own, cells, axis=0)
        return states


def _drawn_cells(conditional: Array, separator_of: Array, wanted: Array, uniforms: Array) -> Array:
    """For each draw and row, a cell among those with the wanted separator."""
    cells, particles, rows = conditional.shape
    # With the cells in order of particle, row and separator, one search of a running sum serves all draws.
    order = np.argsort(separator_of[:, 0, :].T, axis=1, kind="stable")
    width = int(max(separator_of.max(), wanted.max())) + 1
    keys = (
        np.take_along_axis(separator_of[:, 0, :].T, order, axis=1) + width * np.arange(rows)[:, None]
    ).ravel()
    ordered = np.take_along_axis(conditional.transpose(1, 2, 0), order[None], axis=2)
    running = np.concatenate([[0.0], np.cumsum(np.nan_to_num(ordered))])
    offset = np.arange(particles)[:, None] * (rows * cells)
    sought = wanted + width * np.arange(rows)
    start, end = (np.searchsorted(keys, sought, side) + offset for side in ("left", "right"))
    found = np.searchsorted(running, running[start] + uniforms * (running[end] - running[start]), "right") - 1
    return np.asarray(order.ravel()[np.clip(found, start, np.maximum(end - 1, start)) % (rows * cells)])
