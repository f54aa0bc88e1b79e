"""Hard evidence: the bounds that it puts on draws, and how far it is missed."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.family import Family, Position
from ppl.graph import build
from ppl.graph.node import Node, apply, constant
from ppl.graph.operation import Array, Kind, broadcast_shapes
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, Draw, Observe
from ppl.graph.traverse import Fold

_STRICT = (elementwise.LESS, elementwise.LESS_OUTCOME)
_ORDERS = (*_STRICT, elementwise.AT_MOST, elementwise.AT_MOST_OUTCOME)
EQUALITIES = (elementwise.EQUAL, elementwise.SAME_OUTCOME)
MOVES = (structural.Take, structural.Reshape, structural.Broadcast, structural.Transpose)
_TIE = 1e-100  # how far a strict inequality is missed when its sides are equal
_LONGEST_ORDERING = 200


class Limit(NamedTuple):
    """The elements of a draw at `places` lie above (side 0) or below (side 1) those of `by`."""

    places: Array
    side: int
    by: Node


class Limits(NamedTuple):
    by_earlier_draws: list[Limit]
    ordered: list[tuple[int, int]]  # pairs of the draw's own elements, the smaller first


def ends(family: Family, parameters: Sequence[Node]) -> tuple[Node, Node]:
    """An interval that holds the support."""
    if isinstance(family, Truncated):
        lower, upper = ends(family.base, parameters[:-2])
        return tighter(0, lower, parameters[-2]), tighter(1, upper, parameters[-1])
    lower, upper = (
        parameters[end.at] if isinstance(end, Position) else constant(outermost if end is None else end)
        for end, outermost in ((family.lower_end, -math.inf), (family.upper_end, math.inf))
    )
    return lower, upper


def tighter(side: int, a: Node, b: Node) -> Node:
    if a.always((-math.inf, math.inf)[side]):
        return b
    return a if b.always((-math.inf, math.inf)[side]) else (build.maximum, build.minimum)[side](a, b)


def elements(node: Node) -> tuple[Node, Array]:
    """The array that a node's elements are merely taken from, and their flat places in it."""
    moves = []
    while isinstance(node.op, MOVES):
        moves.append(node.op)
        node = node.args[0]
    places = build.positions(node.shape)
    for move in reversed(moves):
        places = move.value(places)
    return node, places


def _sides(truth: Node) -> tuple[Node, Node, bool] | None:
    """For an inequality: its smaller side, its larger side, and whether it is strict."""
    if truth.op in _ORDERS:
        return truth.args[0], truth.args[1], truth.op in _STRICT
    if truth.op is elementwise.NOT and (inner := truth.args[0]).op in _ORDERS:
        return inner.args[1], inner.args[0], inner.op not in _STRICT
    return None


def _supported(term: Node) -> list[tuple[Node, Node]]:
    """The inequalities, smaller side first, that keep an observed value in its support."""
    if not isinstance(term.op, Observe) or term.op.family.event_rank:
        return []
    value, (lower, upper) = term.args[1], ends(term.op.family, term.args[2:])
    return [(a, b) for a, b in ((lower, value), (value, upper)) if a.bounds[1] > b.bounds[0]]


def _inequalities(terms: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    for term in terms:
        if isinstance(term.op, Condition | Observe) and term.args[0].always(1):
            sides = _sides(term.args[1]) if isinstance(term.op, Condition) else None
            yield from [sides[:2]] if sides else _supported(term)


def _isolated(inner: Node, side: int, by: Node, latest: Fold[int]) -> tuple[Node, int, Node]:
    """Move what is added to the latest draw, or scales it, to the other side of an inequality."""
    while inner.op in (elementwise.ADD, elementwise.SUBTRACT, elementwise.MULTIPLY):
        own = int(latest(inner.args[1]) > latest(inner.args[0]))
        other = inner.args[1 - own]
        if latest(other) == latest(inner):
            break
        if inner.op is elementwise.MULTIPLY:
            if other.bounds[0] <= 0 <= other.bounds[1]:
                break
            by, side = by / other, side if other.bounds[0] > 0 else 1 - side
        elif inner.op is elementwise.ADD:
            by = by - other
        else:
            by, side = (other - by, 1 - side) if own else (by + other, side)
        inner = inner.args[own]
    return inner, side, by


def limits(terms: Sequence[Node]) -> dict[Node, Limits]:
    """The bounds that the evidence puts on continuous draws. Each inequality bounds its latest draw."""

    def latest_draw(node: Node) -> int:
        if isinstance(node.op, Draw):
            return node.serial
        return max((latest.known[arg] for arg in node.args), default=-1)

    latest = Fold(latest_draw)
    found: dict[Node, Limits] = defaultdict(lambda: Limits([], []))
    for small, large in _inequalities(terms):
        later = (large, 0, small) if latest(large) >= latest(small) else (small, 1, large)
        inner, side, by = _isolated(*later, latest)
        draw, places = elements(inner)
        if not (isinstance(draw.op, Draw) and draw.smooth) or draw.op.family.event_rank:
            continue
        shape = broadcast_shapes([inner.shape, by.shape])
        places = np.broadcast_to(places, shape).ravel()
        if latest(by) < draw.serial:
            found[draw].by_earlier_draws.append(Limit(places, side, build.broadcast(by, shape)))
        elif (partner := elements(by))[0] is draw and draw.size <= _LONGEST_ORDERING:
            others = np.broadcast_to(partner[1], shape).ravel().tolist()
            found[draw].ordered.extend(zip(places.tolist(), others) if side else zip(others, places.tolist()))
    return dict(found)


def tightest(side: int, given: Sequence[Limit], size: int) -> Node:
    """For each element of a flattened draw, the closest of its limits on one side."""
    free = constant((-math.inf, math.inf)[side])
    given = [limit for limit in given if limit.side == side]
    if not given:
        return free
    places = np.concatenate([limit.places for limit in given])
    order, counts = np.argsort(places, kind="stable"), np.bincount(places, minlength=size)
    table = np.full((size, counts.max()), len(places))
    table[np.arange(counts.max()) < counts[:, None]] = order
    candidates = build.take(build.join([*(limit.by for limit in given), free]), table)
    return build.reduce((structural.GREATEST, structural.LEAST)[side], candidates)


def shortfalls(term: Node) -> list[Node]:
    """How far each element of a term is from being possible, so that annealing can close in on it."""
    if isinstance(term.op, Condition):
        guard, truth = term.args
        return [build.where(guard, _distance(truth) + _TIE * build.negation(truth), 0)]
    if not isinstance(term.op, Observe) or not term.op.family.whole:
        return []
    return [build.where(term.args[0], build.maximum(a - b, 0), 0) for a, b in _supported(term)]


def _distance(truth: Node, depth: int = 20) -> Node:
    op = truth.op
    if sides := _sides(truth):
        small, large, strict = sides
        whole = max(small.kind, large.kind) < Kind.REAL
        return build.where(truth, 0, small - large + int(strict and whole))
    if op in EQUALITIES:
        return build.where(truth, 0, apply(elementwise.ABSOLUTE, truth.args[0] - truth.args[1]))
    if depth and op in (elementwise.AND, elementwise.OR):
        a, b = (_distance(arg, depth - 1) for arg in truth.args)
        return a + b if op is elementwise.AND else build.where(truth, 0, build.minimum(a, b))
    if depth and op in (structural.ALL, structural.ANY):
        reduction = structural.SUM if op is structural.ALL else structural.LEAST
        return build.where(truth, 0, build.reduce(reduction, _distance(truth.args[0], depth - 1)))
    return build.negation(truth)
