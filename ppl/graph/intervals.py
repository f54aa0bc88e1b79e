"""Interval arithmetic. It proves most parameters valid, so that they need no check."""

import math
from collections.abc import Callable

from ppl.graph.operation import ALMOST_ONE, TINY, UNBOUNDED, Bounds

EITHER: Bounds = (0.0, 1.0)


# These ends stand for open ones. They are no real limits, so no arithmetic may magnify their margins.
_CLOSED = {TINY: 0.0, -TINY: 0.0, ALMOST_ONE: 1.0, -ALMOST_ONE: -1.0}


def closure(a: Bounds) -> Bounds:
    return a if a[0] == a[1] else (_CLOSED.get(a[0], a[0]), _CLOSED.get(a[1], a[1]))


def interior(a: Bounds) -> Bounds:
    """Without an end at 0 or at 1 in size."""
    return {0.0: TINY, -1.0: -ALMOST_ONE}.get(a[0], a[0]), {0.0: -TINY, 1.0: ALMOST_ONE}.get(a[1], a[1])


def add(a: Bounds, b: Bounds) -> Bounds:
    lower, upper = a[0] + b[0], a[1] + b[1]
    if a[0] in _CLOSED or a[1] in _CLOSED or b[0] in _CLOSED or b[1] in _CLOSED:
        (x, y), (u, v) = closure(a), closure(b)
        inside = interior((x + u, y + v))
        lower = inside[0] if x < a[0] or u < b[0] else x + u
        upper = inside[1] if y > a[1] or v > b[1] else y + v
    return (-math.inf if math.isnan(lower) else lower), (math.inf if math.isnan(upper) else upper)


def negate(a: Bounds) -> Bounds:
    return -a[1], -a[0]


def subtract(a: Bounds, b: Bounds) -> Bounds:
    return add(a, negate(b))


def multiply(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0.0 for x in closure(a) for y in closure(b)]
    lower, upper = min(corners), max(corners)
    if upper == 1 and min(a[0], b[0]) >= 0 and ALMOST_ONE in (a[1], b[1]):
        upper = ALMOST_ONE
    return (max(lower, TINY) if a[0] > 0 and b[0] > 0 else lower), upper


def divide(a: Bounds, b: Bounds) -> Bounds:
    if b[0] > 0:
        return multiply(a, (max(1 / closure(b)[1], TINY), 1 / b[0]))
    return negate(divide(a, negate(b))) if b[1] < 0 else UNBOUNDED


def absolute(a: Bounds) -> Bounds:
    return max(a[0], -a[1], 0.0), max(-a[0], a[1])


def power(a: Bounds, b: Bounds) -> Bounds:
    if b[0] == b[1] and b[0] % 2 == 0:
        a = absolute(a)
    if a[0] < 0:
        return UNBOUNDED
    corners = [_at(math.pow, x, y, otherwise=math.inf) for x in closure(a) for y in closure(b)]
    below_one = a[1] == ALMOST_ONE and b[0] > 0
    return max(min(corners), TINY if a[0] > 0 else 0.0), ALMOST_ONE if below_one else max(corners)


def _at(function: Callable[..., float], *args: float, otherwise: float) -> float:
    try:
        return function(*args)
    except (OverflowError, ValueError, ZeroDivisionError):
        return otherwise


def increasing(function: Callable[[float], float]) -> Callable[[Bounds], Bounds]:
    return lambda a: (_at(function, a[0], otherwise=-math.inf), _at(function, a[1], otherwise=math.inf))


def less(a: Bounds, b: Bounds) -> Bounds:
    return float(a[1] < b[0]), float(a[0] < b[1])


def at_most(a: Bounds, b: Bounds) -> Bounds:
    return float(a[1] <= b[0]), float(a[0] <= b[1])


def equal(a: Bounds, b: Bounds) -> Bounds:
    return (0.0, 0.0) if a[1] < b[0] or b[1] < a[0] else EITHER


def least(a: Bounds, b: Bounds) -> Bounds:
    return min(a[0], b[0]), min(a[1], b[1])


def greatest(a: Bounds, b: Bounds) -> Bounds:
    return max(a[0], b[0]), max(a[1], b[1])


def remainder(_: Bounds, b: Bounds) -> Bounds:
    return min(b[0], 0.0), max(b[1], 0.0)
