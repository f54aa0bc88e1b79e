"""Nodes as piecewise functions, in which each element comes from a single element of another node."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import Affine, Affines, DeclinedError, elements_at, linear_positions, origins
from ppl.graph.analysis.expansions import picked_row
from ppl.graph.analysis.linear import Test, carried, representative
from ppl.graph.node import ONE, TRUE, ZERO, Node, apply, as_floats
from ppl.graph.operation import Array, Shape
from ppl.graph.ops import elementwise, structural

_POWERS = (elementwise.POWER, elementwise.SQRT)
_MOST_PIECES = 128
_ROUND_OFF, _MOST_COMPARED = 1e-14, 10**6
_MOST_TERMS = 3  # in each element of a partial sum, of which all but one may yet cancel


class Piece(NamedTuple):
    """Where the guard holds, the elements `at` are `shift + scale * source[places] ^ power`.

    Without a source they are just `shift`. Each node is a single value, or has one for each element.
    """

    at: Array
    guard: Node
    shift: Node
    source: Node | None = None
    places: Array = np.zeros(0, np.intp)
    scale: Node = ONE
    power: float = 1.0

    @property
    def is_plain(self) -> bool:
        return self.shift.always(0) and self.scale.always(1) and self.power == 1

    def only(self, picks: Array) -> Piece:
        nodes = self.guard, self.shift, self.scale
        guard, shift, scale = (build.take(node, picks) if node.shape else node for node in nodes)
        places = self.places if self.source is None else self.places[picks]
        return Piece(self.at[picks], guard, shift, self.source, places, scale, self.power)

    def where(self, condition: Node) -> list[Piece]:
        piece = self._replace(guard=build.both(self.guard, condition))
        if piece.guard.always(0):
            return []
        if piece.guard.value is not None and piece.guard.shape:
            return [piece._replace(guard=TRUE).only(np.flatnonzero(piece.guard.value))]
        return [piece]

    def preimage(self, lower: Node, upper: Node) -> tuple[Node, Node]:
        """The interval of the source that is taken to this one. The scale must not be zero."""
        first, second = (lower - self.shift) / self.scale, (upper - self.shift) / self.scale
        first, second = build.minimum(first, second), build.maximum(first, second)
        if self.power == 1:
            return first, second
        first, second = (build.maximum(end, 0.0) ** (1 / self.power) for end in (first, second))
        return (first, second) if self.power > 0 else (second, first)


def without_zero_scales(pieces: Sequence[Piece]) -> list[Piece]:
    """Where a scale is zero, the source plays no part."""
    found = []
    for piece in pieces:
        lower, upper = piece.scale.bounds
        if piece.source is None or lower > 0 or upper < 0:
            found.append(piece)
            continue
        zero = apply(elementwise.EQUAL, piece.scale, ZERO)
        found += Piece(piece.at, piece.guard, piece.shift).where(zero)
        found += piece._replace(scale=build.where(zero, 1, piece.scale)).where(build.negation(zero))
    return found


def assembled(pieces: Sequence[Piece], values: Sequence[Node], shape: tuple[int, ...]) -> Node:
    """The array that has each piece's values where that piece is taken."""
    size = math.prod(shape)
    if size == 1 and len(pieces) == 1:
        return build.reshape(values[0], shape)
    if sum(len(piece.at) for piece in pieces) == size:
        parts = [build.broadcast(value, piece.at.shape) for piece, value in zip(pieces, values)]
        order = np.argsort(np.concatenate([piece.at for piece in pieces] or [np.zeros(0)]))
        return build.take(build.join(parts), order.reshape(shape))
    whole = build.placed(values[0], pieces[0].at, size)
    for piece, value in zip(pieces[1:], values[1:]):
        taken = build.placed(piece.guard, piece.at, size)
        whole = build.where(taken, build.placed(value, piece.at, size), whole)
    return build.reshape(whole, shape)


def snapped(x: Node) -> Node:
    """A number that only round-off parts from a whole number is that number."""
    whole = apply(elementwise.ROUND, x)
    return x if x.smooth else build.where(build.equal(x, whole), whole, x)


class _ShortSums(Affines):
    """A sum of many different terms is a leaf, so that a long one takes linear time."""

    def _opaque(self, node: Node) -> Affine:
        first = representative(node, self.leaves)
        return self.leaf(node) if first is node else self.of(first)

    def _linear(self, node: Node, positions: list[int]) -> Affine:
        if isinstance(node.op, structural.Pick):  # its pieces keep the rows apart
            return self._opaque(node)
        with suppress(DeclinedError):
            form = super()._linear(node, positions)
            if len(form.entries.rows) <= _MOST_TERMS * node.size:
                return form
        return self.leaf(node)


def shared_by_rows(values: Node, rows: Array) -> Node:
    """For a vector with sorted rows: each row's one value. Declines unless its elements plainly agree."""
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    offset, entries = _ShortSums(lambda node: bool(node.sources)).of(values)
    width = int(entries.columns.max(initial=-1)) + 1
    if width > _MOST_TERMS * len(firsts) or width * values.size > _MOST_COMPARED:
        raise DeclinedError
    dense = entries.dense(values.size, width)
    for numbers in (as_floats(offset.value), as_floats(dense.value)):
        if not np.allclose(numbers, numbers[firsts[rows]], rtol=_ROUND_OFF, atol=0):
            raise DeclinedError
    return build.take(values, firsts)


class Piecewise:
    """Every element has pieces whose guards exclude each other and cover all worlds.

    A node that passes the test and cannot be seen through is a source, unless it has a `stand_in`.
    """

    def __init__(self, depends: Test, stand_in: Callable[[Node], Node | None] = lambda node: None) -> None:
        self._depends, self._stand_in = depends, stand_in
        self._known: dict[Node, list[Piece]] = {}
        self._sums = _ShortSums(depends)

    def of(self, node: Node) -> list[Piece]:
        if node not in self._known:
            self._known[node] = self._find(node)
        return self._known[node]

    def _find(self, node: Node) -> list[Piece]:
        everything = np.arange(node.size)
        if not self._depends(node):
            return [Piece(everything, TRUE, build.reshape(node, () if node.size == 1 else (node.size,)))]
        pieces = self._through(node, [self._depends(arg) for arg in node.args])
        if pieces is not None and len(pieces) <= _MOST_PIECES + node.size:
            return pieces
        other = self._stand_in(node)
        if other is not None:
            return self.of(other)
        return self._collected(node) or [Piece(everything, TRUE, ZERO, node, everything)]

    def _collected(self, node: Node) -> list[Piece]:
        """For a sum whose like terms leave at most one term in each element; otherwise nothing."""
        if linear_positions(node, self._depends) is None:
            return []
        offset, (rows, columns, weights) = self._sums.of(node)
        leaves = self._sums.leaves_of(columns)
        if node in leaves or np.any(np.diff(rows) == 0):
            return []
        bare = np.setdiff1d(np.arange(node.size), rows)
        found = [Piece(bare, TRUE, elements_at(offset, node.shape, bare))] if len(bare) else []
        for leaf, start in leaves.items():
            own = np.flatnonzero((columns >= start) & (columns < start + leaf.size))
            for piece in self._gathered(leaf, columns[own] - start):
                at, weight = rows[own[piece.at]], build.take(weights, own[piece.at])
                moved = ZERO if piece.shift.always(0) else weight * piece.shift
                shift = elements_at(offset, node.shape, at) + moved
                found.append(piece._replace(at=at, shift=shift, scale=snapped(weight * piece.scale)))
        return found

    def _gathered(self, arg: Node, taken: Array) -> list[Piece]:
        if len(taken) == arg.size and np.array_equal(taken, np.arange(arg.size)):
            return self.of(arg)
        found = []
        for piece in self.of(arg):
            picks = np.full(arg.size, -1)
            picks[piece.at] = np.arange(len(piece.at))
            picks = picks[taken]
            at = np.flatnonzero(picks >= 0)
            if len(at):
                found.append(piece.only(picks[at])._replace(at=at))
        return found

    def _chosen(self, node: Node, arg: Node, taken: Array, condition: Node) -> list[Piece]:
        pieces = self._gathered(arg, taken)
        return [
            each for piece in pieces for each in piece.where(elements_at(condition, node.shape, piece.at))
        ]

    def _through(self, node: Node, varying: list[bool]) -> list[Piece] | None:
        op, args = node.op, node.args
        if isinstance(op, structural.Join):
            parts = zip(map(self.of, args), op.ends)
            return [piece._replace(at=piece.at + start) for pieces, start in parts for piece in pieces]
        if op.moves and len(args) == 1:
            return self._gathered(args[0], origins(node, args[0]))
        if isinstance(op, structural.Pick) and not any(varying[1:]):
            return self._picked(node, args[0].shape[op.count :])
        if op is elementwise.SELECT and not varying[0]:
            then = self._chosen(node, args[1], origins(node, args[1]), args[0])
            return then + self._chosen(node, args[2], origins(node, args[2]), build.negation(args[0]))
        if sum(varying) != 1 or op.ranks or not (op.linear_in or op in _POWERS) or op is elementwise.SELECT:
            return None
        position = varying.index(True)
        inner = self._gathered(args[position], origins(node, args[position]))
        pieces = [_stepped(node, position, piece) for piece in inner]
        found = [piece for piece in pieces if piece is not None]
        return found if len(found) == len(pieces) else None

    def _picked(self, node: Node, rest: Shape) -> list[Piece] | None:
        row, rows = picked_row(node)
        if rows > _MOST_PIECES:
            return None
        within = np.broadcast_to(build.positions(rest), node.shape).reshape(-1)
        found, width = [], math.prod(rest)
        for number in range(rows):
            found += self._chosen(node, node.args[0], within + number * width, build.equal(row, number))
        return found


def _stepped(node: Node, position: int, piece: Piece) -> Piece | None:
    """A piece of one argument, carried through an arithmetic operation."""
    op = node.op
    args = [elements_at(arg, node.shape, piece.at) for p, arg in enumerate(node.args) if p != position]
    args.insert(position, piece.shift)
    if piece.source is None:
        return piece._replace(shift=apply(op, *args))
    if op.linear_group([position]):
        shift = ZERO if piece.shift.always(0) and not op.signs else apply(op, *args)
        scale = carried(node, position, piece.scale, lambda x: elements_at(x, node.shape, piece.at))
        return piece._replace(shift=shift, scale=scale)
    if not piece.shift.always(0) or piece.source.bounds[0] < 0 or piece.scale.bounds[0] < 0:
        return None
    if op is elementwise.POWER:
        exponent, greatest = args[1].bounds
        if position or exponent != greatest or not exponent:
            return None
    else:
        exponent = 0.5 if op is elementwise.SQRT else -1.0
    args[position] = piece.scale
    return piece._replace(scale=apply(op, *args), power=piece.power * exponent)
