"""Comparisons as intervals."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from ppl.graph import build
from ppl.graph.node import DISCRETE, ZERO, Node, apply, constant
from ppl.graph.operation import Operation
from ppl.graph.ops import elementwise

LOWEST, HIGHEST = constant(-math.inf), constant(math.inf)
_STRICT = (elementwise.LESS, elementwise.LESS_OUTCOME)
_WEAK = (elementwise.AT_MOST, elementwise.AT_MOST_OUTCOME)
_INVERSES: dict[Operation, Callable[[Node], Node]] = {
    elementwise.EXP: lambda y: build.log(build.maximum(y, 0.0)),
    elementwise.LOG: build.exp,
    elementwise.SIGMOID: lambda y: apply(elementwise.LOGIT, build.minimum(build.maximum(y, 0.0), 1.0)),
    elementwise.LOGIT: lambda y: apply(elementwise.SIGMOID, y),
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


def _compared(condition: Node, varies: Callable[[Node], bool]) -> Interval | None:
    negated = condition.op is elementwise.NOT
    comparison = condition.args[0] if negated else condition
    equality = comparison.op is elementwise.EQUAL and not negated
    if comparison.op not in _STRICT + _WEAK and not equality:
        return None
    low, high = comparison.args[:: -1 if negated else 1]
    closed = (comparison.op in _STRICT) == negated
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


def interval_of(condition: Node, varies: Callable[[Node], bool]) -> Interval | None:
    """On the innermost value that varies, through rising functions of a draw and absolute values."""
    found = _compared(condition, varies)
    if found is None or found.lower is found.upper:
        return found
    x, lower, upper, closed = found
    radius = _radius(x, upper) if lower is LOWEST else None
    if radius is not None:
        return Interval(x.args[0], -radius, radius, (closed[1], closed[1]))
    # A point mass at the very end could be lost to round-off, so only plain draws are unwrapped.
    if x.op in _INVERSES and x.smooth and not x.sources & DISCRETE:
        ends = [end if end in (LOWEST, HIGHEST) else _INVERSES[x.op](end) for end in (lower, upper)]
        return Interval(x.args[0], ends[0], ends[1], closed)
    return found


def two_tails(condition: Node, varies: Callable[[Node], bool]) -> list[Interval] | None:
    """For a lower bound on an absolute value or a square."""
    found = _compared(condition, varies)
    radius = _radius(found.x, found.lower) if found and found.upper is HIGHEST else None
    if found is None or radius is None:
        return None
    x, closed = found.x.args[0], found.closed[0]
    return [Interval(x, upper=-radius, closed=(True, closed)), Interval(x, radius, closed=(closed, True))]
