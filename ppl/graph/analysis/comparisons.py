"""Comparisons as intervals."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ppl.graph import build
from ppl.graph.analysis.exclusion import are_exclusive
from ppl.graph.analysis.linear import Test, like_terms
from ppl.graph.node import DISCRETE, FALSE, TRUE, ZERO, Node, apply, constant
from ppl.graph.operation import Kind, Operation
from ppl.graph.ops import elementwise

LOWEST, HIGHEST = constant(-math.inf), constant(math.inf)
# How far below a whole number its step begins.
STEPS: dict[Operation, float] = {elementwise.FLOOR: 0.0, elementwise.ROUND: 0.5, elementwise.CEIL: 1.0}
_MOST_SUMMANDS = 32  # a longer sum is not opened
_IS_STRICT: dict[Operation, bool] = {
    elementwise.LESS: True,
    elementwise.LESS_OUTCOME: True,
    elementwise.AT_MOST: False,
    elementwise.AT_MOST_OUTCOME: False,
}
_CONNECTIVES: dict[Operation, Callable[..., Node]] = {
    elementwise.NOT: build.negation,
    elementwise.AND: build.both,
    elementwise.OR: build.either,
}


class Interval(NamedTuple):
    """The event that x lies between two ends, each with whether it is included."""

    x: Node
    lower: Node = LOWEST
    upper: Node = HIGHEST
    closed: tuple[bool, bool] = (True, True)

    def holds(self, value: Node, lower: Node, upper: Node) -> Node:
        above, below = (build.at_most if closed else build.less for closed in self.closed)
        return build.both(above(lower, value), below(value, upper))


def inequality(condition: Node) -> tuple[Node, Node, bool] | None:
    """Its smaller side, its larger side, and whether it is strict."""
    if condition.op in _IS_STRICT:
        return condition.args[0], condition.args[1], _IS_STRICT[condition.op]
    if condition.op is elementwise.NOT and (inner := condition.args[0]).op in _IS_STRICT:
        return inner.args[1], inner.args[0], not _IS_STRICT[inner.op]
    return None


def on_step(a: Node, b: Node, *, exact_at_ends: bool = False) -> tuple[Node, Node] | None:
    """The two bounds that make a rounded continuous value equal to a whole number.

    `round` gives a tie to the even number. Without `exact_at_ends` that is ignored, for plain inequalities.
    """
    for whole, rounded in ((a, b), (b, a)):
        if rounded.op in STEPS and rounded.args[0].smooth and not whole.smooth and whole.kind < Kind.REAL:
            x, start = rounded.args[0], whole - STEPS[rounded.op]
            has_start, has_end = (FALSE, TRUE) if rounded.op is elementwise.CEIL else (TRUE, FALSE)
            if rounded.op is elementwise.ROUND and exact_at_ends:
                has_start = has_end = build.equal(apply(elementwise.REMAINDER, whole, constant(2)), 0)
            return _ordered(start, x, has_start), _ordered(x, start + 1, has_end)
    return None


def _ordered(low: Node, high: Node, may_tie: Node) -> Node:
    return build.where(may_tie, build.at_most(low, high), build.less(low, high))


def indexed_inwards(event: Node, depth: int = 6) -> Node:
    """The same event, with `(a < b)[i]` written `a[i] < b[i]`, and likewise through the connectives."""
    op = event.op
    if depth and op in _CONNECTIVES:
        return _CONNECTIVES[op](*(indexed_inwards(arg, depth - 1) for arg in event.args))
    if not (depth and op.moves and len(event.args) == 1):
        return event
    inner = indexed_inwards(event.args[0], depth - 1)
    if inner.op not in _CONNECTIVES and inner.op not in elementwise.COMPARISONS:
        return event
    moved = apply(inner.op, *(apply(op, build.broadcast(arg, inner.shape)) for arg in inner.args))
    return indexed_inwards(moved, depth - 1)


def is_impossible(event: Node, depth: int = 4) -> bool:
    """Whether the supports rule it out once like terms have cancelled, as in `x > x + 1`."""
    if event.op is elementwise.OR and depth:
        return all(is_impossible(arg, depth - 1) for arg in event.args)
    if event.op is elementwise.AND and depth:
        return are_exclusive(*event.args) or any(is_impossible(arg, depth - 1) for arg in event.args)
    if (sides := inequality(event)) is None:
        return event.always(0)
    small, large, is_strict = sides
    offset, terms = like_terms(large - small, lambda node: bool(node.sources), _MOST_SUMMANDS)
    most = build.add_all([offset, *(weight * each for each, weight in terms.items())]).bounds[1]
    return most < 0 or (is_strict and most == 0)


def preimage(op: Operation, y: Node) -> Node:
    """Where an increasing function reaches y; infinite beyond its image."""
    assert op.inverse is not None
    lower, upper = op.image
    inverted = apply(op.inverse, build.minimum(build.maximum(y, lower), upper))
    return build.where(build.less(y, lower), LOWEST, inverted)


def _compared(condition: Node, varies: Test) -> Interval | None:
    equality = condition.op is elementwise.EQUAL
    sides = (condition.args[0], condition.args[1], False) if equality else inequality(condition)
    if sides is None:
        return None
    low, high, is_strict = sides
    closed = not is_strict
    if varies(low) and varies(high):
        low, high = low - high, ZERO
    if equality:
        return Interval(low, high, high) if varies(low) else Interval(high, low, low)
    if varies(low):
        return Interval(low, upper=high, closed=(True, closed))
    return Interval(high, low, closed=(closed, True))


def _radius(x: Node, bound: Node) -> Node | None:
    """What a positive bound on an absolute value or a square says of its argument."""
    if bound.bounds[0] <= 0 or not x.args or x.args[0].bounds[0] >= 0:
        return None
    if x.op is elementwise.POWER and x.args[1].always(2):
        return build.sqrt(bound)
    return bound if x.op is elementwise.ABSOLUTE else None


def interval_of(condition: Node, varies: Test) -> Interval | None:
    """On the innermost value that varies, through increasing functions of a draw and absolute values."""
    found = _compared(condition, varies)
    if found is None or found.lower is found.upper:
        return found
    x, lower, upper, closed = found
    radius = _radius(x, upper) if lower is LOWEST else None
    if radius is not None:
        return Interval(x.args[0], -radius, radius, (closed[1], closed[1]))
    # A point mass at the very end could be lost to round-off, so only plain draws are unwrapped.
    if x.op.inverse and x.smooth and not x.sources & DISCRETE:
        ends = [end if end in (LOWEST, HIGHEST) else preimage(x.op, end) for end in (lower, upper)]
        return Interval(x.args[0], ends[0], ends[1], closed)
    return found


def two_tails(condition: Node, varies: Test) -> list[Interval] | None:
    """For a lower bound on an absolute value or a square."""
    found = _compared(condition, varies)
    radius = _radius(found.x, found.lower) if found and found.upper is HIGHEST else None
    if found is None or radius is None:
        return None
    x, closed = found.x.args[0], found.closed[0]
    return [Interval(x, upper=-radius, closed=(True, closed)), Interval(x, radius, closed=(closed, True))]
