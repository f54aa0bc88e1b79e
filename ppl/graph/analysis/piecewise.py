"""The paths by which the elements of a node come from single elements of others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import SUMS, Test, elements_at, origins
from ppl.graph.node import ONE, TRUE, ZERO, Node, apply, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise, structural

_MOST_ROUTES = 128


class Piece(NamedTuple):
    """Where the guard holds, the elements `at` are `shift + scale * source[index] ^ power`.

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
        guard, shift, scale = (
            build.take(node, picks) if node.shape else node for node in (self.guard, self.shift, self.scale)
        )
        places = self.places if self.source is None else self.places[picks]
        return Piece(self.at[picks], guard, shift, self.source, places, scale, self.power)

    def where(self, condition: Node) -> list[Piece]:
        route = self._replace(guard=build.both(self.guard, condition))
        if route.guard.always(0):
            return []
        if route.guard.value is not None and route.guard.shape:
            return [route._replace(guard=TRUE).only(np.flatnonzero(route.guard.value))]
        return [route]

    def preimage(self, lower: Node, upper: Node) -> tuple[Node, Node]:
        """The interval of the source that is taken to this one. The scale must not be zero."""
        first, second = (lower - self.shift) / self.scale, (upper - self.shift) / self.scale
        first, second = build.minimum(first, second), build.maximum(first, second)
        if self.power == 1:
            return first, second
        first, second = (build.maximum(end, 0.0) ** (1 / self.power) for end in (first, second))
        return (first, second) if self.power > 0 else (second, first)


def without_zero_scales(routes: Sequence[Piece]) -> list[Piece]:
    """Where a scale is zero, the source plays no part."""
    found = []
    for route in routes:
        lower, upper = route.scale.bounds
        if route.source is None or lower > 0 or upper < 0:
            found.append(route)
            continue
        zero = apply(elementwise.EQUAL, route.scale, ZERO)
        found += Piece(route.at, route.guard, route.shift).where(zero)
        found += route._replace(scale=build.where(zero, 1, route.scale)).where(build.negation(zero))
    return found


def placed(values: Node, at: Array, size: int, elsewhere: float = 0.0) -> Node:
    """A vector with the values at distinct positions."""
    values = build.broadcast(values, (len(at),))
    places = np.full(size, len(at))
    places[at] = np.arange(len(at))
    filler = ZERO if elsewhere == 0 else constant(elsewhere)
    return build.take(values if len(at) == size else build.join([values, filler]), places)


def assembled(routes: Sequence[Piece], values: Sequence[Node], shape: tuple[int, ...]) -> Node:
    """The array that has each route's values where that route is taken."""
    size = math.prod(shape)
    if sum(len(route.at) for route in routes) == size:
        parts = [build.broadcast(value, route.at.shape) for route, value in zip(routes, values)]
        order = np.argsort(np.concatenate([route.at for route in routes] or [np.zeros(0)]))
        return build.take(build.join(parts), order.reshape(shape))
    whole = placed(values[0], routes[0].at, size)
    for route, value in zip(routes[1:], values[1:]):
        whole = build.where(placed(route.guard, route.at, size), placed(value, route.at, size), whole)
    return build.reshape(whole, shape)


class Piecewise:
    """Every element has routes whose guards exclude each other and cover all worlds.

    A node that passes the test and cannot be seen through is a source, unless it has a `stand_in`.
    """

    def __init__(self, depends: Test, stand_in: Callable[[Node], Node | None] = lambda node: None) -> None:
        self._depends, self._stand_in = depends, stand_in
        self._known: dict[Node, list[Piece]] = {}

    def of(self, node: Node) -> list[Piece]:
        if node not in self._known:
            self._known[node] = self._find(node)
        return self._known[node]

    def _find(self, node: Node) -> list[Piece]:
        everything = np.arange(node.size)
        if not self._depends(node):
            return [Piece(everything, TRUE, build.reshape(node, () if node.size == 1 else (node.size,)))]
        routes = self._through(node, [self._depends(arg) for arg in node.args])
        if routes is not None and len(routes) <= _MOST_ROUTES + node.size:
            return routes
        other = self._stand_in(node)
        return [Piece(everything, TRUE, ZERO, node, everything)] if other is None else self.of(other)

    def _gathered(self, arg: Node, taken: Array) -> list[Piece]:
        if len(taken) == arg.size and np.array_equal(taken, np.arange(arg.size)):
            return self.of(arg)
        found = []
        for route in self.of(arg):
            picks = np.full(arg.size, -1)
            picks[route.at] = np.arange(len(route.at))
            picks = picks[taken]
            at = np.flatnonzero(picks >= 0)
            if len(at):
                found.append(route.only(picks[at])._replace(at=at))
        return found

    def _chosen(self, node: Node, arg: Node, taken: Array, condition: Node) -> list[Piece]:
        routes = self._gathered(arg, taken)
        return [
            each for route in routes for each in route.where(elements_at(condition, node.shape, route.at))
        ]

    def _through(self, node: Node, varying: list[bool]) -> list[Piece] | None:
        op, args = node.op, node.args
        if isinstance(op, structural.Join):
            return [r._replace(at=r.at + start) for arg, start in zip(args, op.ends) for r in self.of(arg)]
        if op.moves and len(args) == 1:
            return self._gathered(args[0], origins(node, args[0]))
        if isinstance(op, structural.Pick) and not any(varying[1:]):
            return self._picked(node, op.count)
        if op is elementwise.SELECT and not varying[0]:
            sides = zip(args[1:], (args[0], build.negation(args[0])))
            return [r for arg, taken in sides for r in self._chosen(node, arg, origins(node, arg), taken)]
        scalings = (elementwise.MULTIPLY, elementwise.DIVIDE, elementwise.POWER, elementwise.SQRT)
        if sum(varying) != 1 or not (op in SUMS or op in scalings):
            return None
        position = varying.index(True)
        routes = [
            _stepped(node, position, r) for r in self._gathered(args[position], origins(node, args[position]))
        ]
        found = [route for route in routes if route is not None]
        return found if len(found) == len(routes) else None

    def _picked(self, node: Node, count: int) -> list[Piece] | None:
        source, *indices = node.args
        rows, rest = math.prod(source.shape[:count]), source.shape[count:]
        if rows > _MOST_ROUTES:
            return None
        row = ZERO
        for index, size in zip(indices, source.shape):
            row = row * size + index
        row = build.reshape(row, row.shape + (1,) * len(rest))
        within = np.broadcast_to(build.positions(rest), node.shape).reshape(-1)
        return [
            route
            for number in range(rows)
            for route in self._chosen(
                node, source, within + number * math.prod(rest), build.equal(row, number)
            )
        ]


def _stepped(node: Node, position: int, route: Piece) -> Piece | None:
    """A route of one argument, carried through an arithmetic operation."""
    op = node.op
    args = [
        route.shift if p == position else elements_at(a, node.shape, route.at)
        for p, a in enumerate(node.args)
    ]
    if route.source is None:
        return route._replace(shift=apply(op, *args))
    if op in SUMS:
        flips = op is elementwise.NEGATE or (op is elementwise.SUBTRACT and position == 1)
        return route._replace(shift=apply(op, *args), scale=-route.scale if flips else route.scale)
    scaled = [route.scale if place == position else arg for place, arg in enumerate(args)]
    if op is elementwise.MULTIPLY or (op is elementwise.DIVIDE and position == 0):
        return route._replace(
            shift=ZERO if route.shift.always(0) else apply(op, *args), scale=apply(op, *scaled)
        )
    if not route.shift.always(0) or route.source.bounds[0] < 0 or route.scale.bounds[0] < 0:
        return None
    if op is elementwise.POWER:
        exponent, greatest = args[1].bounds
        if position or exponent != greatest or not exponent:
            return None
    else:
        exponent = 0.5 if op is elementwise.SQRT else -1.0
    return route._replace(scale=apply(op, *scaled), power=route.power * exponent)
