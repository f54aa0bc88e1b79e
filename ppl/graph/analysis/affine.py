"""Nodes as sparse affine functions of their leaves. The weights are nodes, so they may be random."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.expansions import expansion
from ppl.graph.analysis.linear import Test, carried
from ppl.graph.node import Node, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.ops import structural
from ppl.graph.ops.linear_algebra import MatrixVector
from ppl.graph.traverse import rebuilt

MAX_ENTRIES = 6 * 10**7  # of one matrix: about 1.5 GB, with its rows and columns
_CANCELLED = 1e-13  # a sum this small beside its terms is round-off


class DeclinedError(Exception):
    """There is no closed form here, or it would be too large."""


class Entries(NamedTuple):
    """A sparse matrix, in order of row and then column."""

    rows: Array
    columns: Array
    weights: Node

    def only(self, picks: Array) -> Entries:
        return Entries(self.rows[picks], self.columns[picks], build.take(self.weights, picks))

    def times(self, vector: Node, height: int) -> Node:
        return build.scatter(self.weights * build.take(vector, self.columns), self.rows, height)

    def dense(self, height: int, width: int) -> Node:
        if height * width > MAX_ENTRIES:
            raise DeclinedError
        flat = build.scatter(self.weights, self.rows * width + self.columns, height * width)
        return build.reshape(flat, (height, width))


class Affine(NamedTuple):
    """`offset` is shaped like the node. Row r of `entries` belongs to its r-th element."""

    offset: Node
    entries: Entries


NO_ENTRIES = Entries(np.zeros(0, np.intp), np.zeros(0, np.intp), constant(np.zeros(0)))


def is_distinct(indices: Array) -> bool:
    return len(np.unique(indices)) == len(indices)


def matches(keys: Array, wanted: Array, size: int) -> tuple[Array, Array]:
    """Every pair (i, j) with wanted[i] == keys[j], for sorted keys below `size`."""
    counts = np.bincount(keys, minlength=size)
    each = counts[wanted]
    askers = np.repeat(np.arange(len(wanted)), each)
    if len(askers) > MAX_ENTRIES:
        raise DeclinedError
    starts = (np.cumsum(counts) - counts)[wanted] - (np.cumsum(each) - each)
    return askers, np.arange(len(askers)) + np.repeat(starts, each)


def merged(parts: Sequence[Entries], cancel: bool = True) -> Entries:
    """The sum of sparse matrices, without the constant weights that are zero or cancel to round-off."""
    rows, columns = (np.concatenate([part[field] for part in parts]) for field in (0, 1))
    if not len(rows):
        return NO_ENTRIES
    whole = Entries(rows, columns, build.join([part.weights for part in parts]))
    keys = rows * (int(columns.max()) + 1) + columns
    if len(keys) > 1 and not (keys[1:] > keys[:-1]).all():
        order = np.argsort(keys, kind="stable")
        starts = np.concatenate([[True], np.diff(keys[order]) > 0])
        if starts.all():
            whole = whole.only(order)
        else:
            places = np.empty(len(keys), np.intp)
            places[order] = np.cumsum(starts) - 1
            weights = build.scatter(whole.weights, places, int(starts.sum()))
            if cancel and weights.value is not None:
                sizes = np.bincount(places, np.abs(as_floats(whole.weights.value)))
                weights = constant(np.where(np.abs(weights.value) <= _CANCELLED * sizes, 0.0, weights.value))
            whole = Entries(rows[order[starts]], columns[order[starts]], weights)
    values = whole.weights.value
    return whole if values is None or values.all() else whole.only(np.flatnonzero(values))


def linear_positions(node: Node, depends: Test) -> list[int] | None:
    """The arguments that pass the test, if the node is affine in those together."""
    varying = [position for position, arg in enumerate(node.args) if depends(arg)]
    return varying if node.op.linear_group(varying) else None


class Affines:
    """Whatever passes the test but is not affine becomes a leaf, with a column for each element."""

    def __init__(self, depends: Test) -> None:
        self.depends = depends
        self.leaves: list[Node] = []
        self.starts = [0]
        self._known: dict[Node, Affine] = {}
        self._spent = 0

    def leaf(self, node: Node) -> Affine:
        rows = np.arange(node.size)
        entries = Entries(rows, self.starts[-1] + rows, constant(np.ones(node.size)))
        self.leaves.append(node)
        self.starts.append(self.starts[-1] + node.size)
        return Affine(build.zeros(node.shape), entries)

    def owners(self, columns: Array) -> list[int]:
        """The numbers of the leaves that these columns belong to."""
        return [int(number) for number in np.unique(np.searchsorted(self.starts, columns, "right") - 1)]

    def leaves_of(self, columns: Array) -> dict[Node, int]:
        """The leaves that these columns belong to, each with its first column."""
        return {self.leaves[number]: self.starts[number] for number in self.owners(columns)}

    def by_column(self, columns: Array, of_leaf: Callable[[Node], Node]) -> Node:
        """For each column, its element of an array that is shaped like its leaf."""
        leaves = self.leaves_of(columns)
        firsts = np.array(list(leaves.values()), np.intp)
        packed = np.cumsum([0, *(leaf.size for leaf in leaves)])[:-1]
        owner = np.searchsorted(firsts, columns, "right") - 1
        whole = build.join([build.broadcast(of_leaf(leaf), leaf.shape) for leaf in leaves])
        return build.take(whole, columns - firsts[owner] + packed[owner])

    def of(self, node: Node) -> Affine:
        if not self.depends(node):
            return Affine(node, NO_ENTRIES)
        if node not in self._known:
            positions = linear_positions(node, self.depends)
            form = self._opaque(node) if positions is None else self._linear(node, positions)
            self._spent += len(form.entries.rows)
            if self._spent > 2 * MAX_ENTRIES:
                raise DeclinedError
            self._known[node] = form
        return self._known[node]

    def _opaque(self, node: Node) -> Affine:
        return self.leaf(node)

    def _linear(self, node: Node, positions: list[int]) -> Affine:
        op, args = node.op, node.args
        if isinstance(op, MatrixVector) and positions == [1] and (args[0].ndim, args[1].ndim) == (2, 1):
            return self._product(args[0], self.of(args[1]))
        if isinstance(op, MatrixVector | structural.Pick | structural.CumulativeSum):
            width = args[0].size if isinstance(op, structural.Pick) else args[-1].shape[-1]
            expanded = expansion(node) if node.size * width <= MAX_ENTRIES // 4 else None
            if expanded is None:
                raise DeclinedError
            return self.of(expanded)
        forms = {position: self.of(args[position]) for position in positions}
        parts = [self._moved(node, position, form.entries) for position, form in forms.items()]
        scaled = len(op.linear_group(positions)) == 1 and forms[positions[0]].offset.always(0)
        offsets = [forms[place].offset if place in forms else arg for place, arg in enumerate(args)]
        offset = None if scaled else rebuilt(node, offsets)
        if offset is None or (offset.value is None and offset.always(0)):
            offset = build.zeros(node.shape)
        return Affine(offset, merged(parts))

    def _product(self, matrix: Node, vector: Affine) -> Affine:
        height, width = matrix.shape
        rows, columns, weights = vector.entries
        used, places = np.unique(columns, return_inverse=True)
        if height * len(used) > MAX_ENTRIES:
            raise DeclinedError
        if len(used) == len(rows) and is_distinct(rows):
            order = np.argsort(columns)
            reordered = build.take(matrix, build.positions(matrix.shape)[:, rows[order]])
            product = reordered * build.take(weights, order)
        else:
            product = build.matmul(matrix, Entries(rows, places, weights).dense(width, len(used)))
        entries = Entries(np.arange(height).repeat(len(used)), np.tile(used, height), build.flatten(product))
        offset = build.zeros((height,)) if vector.offset.always(0) else build.matvec(matrix, vector.offset)
        return Affine(offset, merged([entries]))

    def _moved(self, node: Node, position: int, entries: Entries) -> Entries:
        """One argument's entries, as the node's."""
        op, arg = node.op, node.args[position]
        if isinstance(op, structural.Join):
            return entries._replace(rows=entries.rows + op.ends[position])
        if op is structural.SUM:
            return entries._replace(rows=entries.rows // arg.shape[-1])
        if isinstance(op, structural.Scatter):
            outer, inner = np.divmod(entries.rows, arg.shape[-1])
            return entries._replace(rows=outer * op.targets.size + op.targets.index[inner])
        if (op.moves and not isinstance(op, structural.Reshape)) or arg.size != node.size:
            rows, picks = matches(entries.rows, origins(node, arg), arg.size)
            entries = entries.only(picks)._replace(rows=rows)
        if op.moves:
            return entries
        weights = carried(node, position, entries.weights, lambda x: elements_at(x, node.shape, entries.rows))
        return entries._replace(weights=weights)


def origins(node: Node, arg: Node) -> Array:
    """For each element of a node that moves or broadcasts its argument, the position that it comes from."""
    if arg.size == 1:
        return np.zeros(node.size, np.intp)
    places = build.positions(arg.shape)
    return (node.op.value(places) if node.op.moves else np.broadcast_to(places, node.shape)).reshape(-1)


def elements_at(x: Node, shape: tuple[int, ...], at: Array) -> Node:
    """Flat positions of what x broadcasts to. A single value stays single."""
    return build.reshape(x, ()) if x.size == 1 else build.spread(x, shape, at)
