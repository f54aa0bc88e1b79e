"""Interval arithmetic. It proves most parameters valid, so that they need no check."""

import math
from collections.abc import Callable

from ppl.graph.operation import ALMOST_ONE, TINY, UNBOUNDED, Bounds

EITHER: Bounds = (0.0, 1.0)


def add(a: Bounds, b: Bounds) -> Bounds:
    lower, upper = a[0] + b[0], a[1] + b[1]
    return (-math.inf if math.isnan(lower) else lower), (math.inf if math.isnan(upper) else upper)


def negate(a: Bounds) -> Bounds:
    return -a[1], -a[0]


def subtract(a: Bounds, b: Bounds) -> Bounds:
    return add(a, negate(b))


def multiply(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0.0 for x in a for y in b]
    lower = min(corners)
    return (max(lower, TINY) if a[0] > 0 and b[0] > 0 else lower), max(corners)


def divide(a: Bounds, b: Bounds) -> Bounds:
    if b[0] > 0:
        return multiply(a, (max(1 / b[1], TINY), 1 / b[0]))
    return negate(divide(a, negate(b))) if b[1] < 0 else UNBOUNDED


def absolute(a: Bounds) -> Bounds:
    return max(a[0], -a[1], 0.0), max(-a[0], a[1])


def power(a: Bounds, b: Bounds) -> Bounds:
    if b[0] == b[1] and b[0] % 2 == 0:
        a = absolute(a)
    if a[0] < 0:
        return UNBOUNDED
    corners = [_at(math.pow, x, y, otherwise=math.inf) for x in a for y in b]
    return max(min(corners), TINY if a[0] > 0 else 0.0), max(corners)


def _at(function: Callable[..., float], *args: float, otherwise: float) -> float:
    try:
        return function(*args)
    except (OverflowError, ValueError, ZeroDivisionError):
        return otherwise


def increasing(function: Callable[[float], float], within: Bounds = UNBOUNDED) -> Callable[[Bounds], Bounds]:
    def bounds(a: Bounds) -> Bounds:
        lower, upper = (_at(function, x, otherwise=end) for x, end in zip(a, within))
        return min(max(lower, within[0]), within[1]), max(min(upper, within[1]), within[0])

    return bounds


sigmoid = increasing(lambda x: 1 / (1 + math.exp(-x)), (TINY, ALMOST_ONE))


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
