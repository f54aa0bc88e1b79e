"""Hard evidence: the bounds that it puts on draws, and how far it is missed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.family import Family, Position
from ppl.graph import build
from ppl.graph.analysis.comparisons import inequality
from ppl.graph.analysis.linear import like_terms
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, Draw, Observe
from ppl.graph.traverse import Fold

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


def _supported(term: Node) -> list[tuple[Node, Node]]:
    """The inequalities, smaller side first, that keep an observed value in its support."""
    if not isinstance(term.op, Observe) or term.op.family.event_rank:
        return []
    value, (lower, upper) = term.args[1], ends(term.op.family, term.args[2:])
    return [(a, b) for a, b in ((lower, value), (value, upper)) if a.bounds[1] > b.bounds[0]]


def _inequalities(terms: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    for term in terms:
        if isinstance(term.op, Condition | Observe) and term.args[0].always(1):
            sides = inequality(term.args[1]) if isinstance(term.op, Condition) else None
            yield from [sides[:2]] if sides else _supported(term)


def limits(terms: Sequence[Node]) -> dict[Node, Limits]:
    """The bounds that the evidence puts on continuous draws. Each inequality bounds its latest draw."""

    def latest_draw(node: Node) -> int:
        if isinstance(node.op, Draw):
            return node.serial
        return max((latest.known[arg] for arg in node.args), default=-1)

    def holds_draw(serial: int, node: Node) -> bool:
        return latest(node) == serial

    latest = Fold(latest_draw)
    found: dict[Node, Limits] = defaultdict(lambda: Limits([], []))
    for small, large in _inequalities(terms):
        gap = large - small
        offset, own = like_terms(gap, partial(holds_draw, latest(gap)))
        if not own or len(own) > 2:
            continue
        (inner, weight), *others = own.items()
        draw, places = elements(inner)
        if not (isinstance(draw.op, Draw) and draw.smooth) or draw.op.family.event_rank:
            continue
        if weight.bounds[0] <= 0 <= weight.bounds[1]:
            continue
        side, places = int(weight.bounds[0] < 0), np.broadcast_to(places, gap.shape).ravel()
        if not others:
            by = offset / -weight if side else -offset / weight
            found[draw].by_earlier_draws.append(Limit(places, side, build.broadcast(by, gap.shape)))
        elif offset.always(0) and (weight + others[0][1]).always(0) and draw.size <= _LONGEST_ORDERING:
            partner, theirs = elements(others[0][0])
            pairs = zip(places.tolist(), np.broadcast_to(theirs, gap.shape).ravel().tolist())
            found[draw].ordered.extend((a, b) if side else (b, a) for a, b in pairs if partner is draw)
    return dict(found)


def tightest(side: int, given: Sequence[Limit], size: int) -> Node:
    """For each element of a flattened draw, the closest of its limits on one side."""
    free = constant((-math.inf, math.inf)[side])
    given = [limit for limit in given if limit.side == side]
    if not given:
        return free
    places = np.concatenate([limit.places for limit in given])
    candidates = build.grouped(build.join([limit.by for limit in given]), places, size, free)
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
    if sides := inequality(truth):
        small, large, strict = sides
        whole = max(small.kind, large.kind) < Kind.REAL
        return build.where(truth, 0, small - large + int(strict and whole))
    if op in EQUALITIES:
        return build.where(truth, 0, build.absolute(truth.args[0] - truth.args[1]))
    if depth and op in (elementwise.AND, elementwise.OR):
        a, b = (_distance(arg, depth - 1) for arg in truth.args)
        return a + b if op is elementwise.AND else build.where(truth, 0, build.minimum(a, b))
    if depth and op in (structural.ALL, structural.ANY):
        reduction = structural.SUM if op is structural.ALL else structural.LEAST
        return build.where(truth, 0, build.reduce(reduction, _distance(truth.args[0], depth - 1)))
    return build.negation(truth)
