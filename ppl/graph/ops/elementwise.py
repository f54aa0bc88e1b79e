"""The table of element-wise operations: value, derivatives, bounds, exact form and algebra."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ppl.distributions.numerics import special
from ppl.distributions.numerics.arrays import patch
from ppl.errors import PplError
from ppl.graph import intervals
from ppl.graph.operation import TINY, UNBOUNDED, Array, Bounds, Kind, Operand, Operation

Function = Callable[..., Array]
Enclosure = Callable[..., Bounds] | Bounds  # from the arguments' bounds, or whatever they are
_NEAREST = 32  # steps searched for an infinity, so that a long recurrence takes linear time
_MULTIPLIED_OUT = 2.0**54  # a `choose` below this takes under 30 factors, and no product overflows an int64
_POSITIVE, _SIGNED_UNIT = (0.0, math.inf), (-1.0, 1.0)
ELEMENTWISE: dict[str, Elementwise] = {}


@dataclass(eq=False, repr=False)
class Elementwise(Operation):
    """Each partial derivative takes (result, *arguments). Without a kind, whole numbers stay whole."""

    name: str
    function: Function
    partials: Sequence[Function] = ()
    enclosure: Enclosure = UNBOUNDED
    result_kind: Kind | Callable[[Sequence[Operand]], Kind] | None = Kind.REAL
    on_fractions: Function | None = None
    linear_in: Sequence[Sequence[int]] = ()

    def __post_init__(self) -> None:
        self.rational = self.on_fractions is not None
        ELEMENTWISE[self.name] = self

    def __reduce__(self) -> tuple[Callable[[str], Elementwise], tuple[str]]:
        return _named, (self.name,)

    def kind(self, args: Sequence[Operand]) -> Kind:
        if self.result_kind is None:
            return max(Kind.INT, *[arg.kind for arg in args])
        return self.result_kind if isinstance(self.result_kind, Kind) else self.result_kind(args)

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        if self is MULTIPLY and args[0] is args[1]:
            return intervals.power(args[0].bounds, (2.0, 2.0))
        if not callable(self.enclosure):
            return self.enclosure
        ends = self.enclosure(*[arg.bounds for arg in args])
        # A quotient or a power that only approaches 0 reaches it where an argument is infinite.
        nears_zero = (self is DIVIDE or self is POWER) and (ends[0] == TINY or ends[1] == -TINY)
        return intervals.closure(ends) if nears_zero and any(map(_may_be_infinite, args)) else ends

    def value(self, *args: Array) -> Array:
        return self.function(*args)

    def exact(self, *args: Array) -> Array:
        assert self.on_fractions is not None
        return self.on_fractions(*args)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array | None:
        return cotangent * self.partials[position](result, *args) if self.partials else None


class _SignedSum(Elementwise):
    def __init__(self, name: str, function: Function, signs: tuple[int, ...], enclosure: Enclosure) -> None:
        super().__init__(name, function, (), enclosure, None, function, [range(len(signs))])
        self.signs = signs

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return cotangent if self.signs[position] > 0 else -cotangent


class _Select(Elementwise):
    """Its bounds heed the condition, so that `while k > 0 { k -= 1 }` is seen to end."""

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array | None:
        return np.where((args[0] != 0) == (position == 1), cotangent, 0.0) if position else None

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        condition, then, otherwise = args
        if condition.op is NOT:
            condition, then, otherwise = condition.args[0], otherwise, then
        first, second = _narrowed(then, condition, True), _narrowed(otherwise, condition, False)
        return min(first[0], second[0]), max(first[1], second[1])


class _Increasing(Elementwise):
    """A strictly increasing function of one number. It meets the ends of its image only at infinity."""

    def __init__(
        self, name: str, function: Function, derivative: Function, image: Bounds = UNBOUNDED
    ) -> None:
        super().__init__(name, function, [derivative])
        self.image = image

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        assert self.inverse is not None
        domain, (lower, upper) = self.inverse.image, args[0].bounds
        closed = intervals.closure((lower, upper))
        with np.errstate(all="ignore"):
            ends = self.function(np.array([min(max(end, domain[0]), domain[1]) for end in closed])).tolist()
        if _may_be_infinite(args[0]):
            return ends[0], ends[1]
        is_open = lower > domain[0] or domain[0] == -math.inf, upper < domain[1] or domain[1] == math.inf
        inside = intervals.interior(self.image)
        least, most = (inside[side] if is_open[side] else self.image[side] for side in (0, 1))
        least = max(least, TINY) if lower > closed[0] and ends[0] == 0 else least
        most = min(most, -TINY) if upper < closed[1] and ends[1] == 0 else most
        return min(max(ends[0], least), most), max(min(ends[1], most), least)


def _may_be_infinite(x: Operand) -> bool:
    """Whether infinity is among its values, as for a log density, rather than only approached."""
    pending = [x]
    for _ in range(_NEAREST):
        if not pending:
            break
        each = pending.pop()
        if math.isfinite(each.bounds[0] + each.bounds[1]) or each.op.name == "draw":
            continue
        if each.value is not None or each.op.singular:
            return True
        if each.op.inverse is not None:
            domain, (lower, upper) = each.op.inverse.image, each.args[0].bounds
            if -math.inf < domain[0] >= lower or upper >= domain[1] < math.inf:
                return True
        pending += each.args
    return False


def _inverses(forward: _Increasing, backward: _Increasing) -> tuple[Elementwise, Elementwise]:
    forward.inverse, backward.inverse = backward, forward
    return forward, backward


def _narrowed(x: Operand, condition: Operand, holds: bool) -> Bounds:
    lower, upper = x.bounds
    if condition.op in (LESS, AT_MOST) and x in condition.args:
        small, large = condition.args if holds else condition.args[::-1]
        strict = (condition.op is LESS) == holds and max(small.kind, large.kind) < Kind.REAL
        if x is small:
            return lower, max(lower, min(upper, large.bounds[1] - strict))
        return min(upper, max(lower, small.bounds[0] + strict)), upper
    return lower, upper


class ExternalFunction(Operation):
    """An element-wise NumPy function that the user lent to the model."""

    singular = True

    def __init__(self, name: str, function: Function) -> None:
        self.name, self.function = name, function

    def value(self, *args: Array) -> Array:
        shape = np.broadcast_shapes(*map(np.shape, args))
        try:
            return np.broadcast_to(np.asarray(self.function(*args), dtype=float), shape)
        except Exception as failure:
            raise PplError(
                f"the lent function `{self.name}` failed: {failure}",
                hint="it must take and give NumPy arrays, element by element",
            ) from failure

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return self.numerical_gradient(position, cotangent, args)


def _named(name: str) -> Elementwise:
    return ELEMENTWISE[name]


def _each(function: Callable[..., Any], arity: int = 2) -> Function:
    """Exact numbers have no NaN, so an invalid operation gives 0; a check reports it if it can occur."""

    def total(*args: Any) -> Any:
        try:
            return function(*args)
        except (ZeroDivisionError, OverflowError, ValueError):
            return 0

    each: Function = np.frompyfunc(total, arity, 1)
    return each


def _test(
    name: str, test: Function, bounds: Enclosure = intervals.EITHER, exact: Function | None = None
) -> Elementwise:
    return Elementwise(name, lambda *args: test(*args).astype(float), (), bounds, Kind.BOOL, exact or test)


def _snapped(total: Array, a: Array, b: Array) -> Array:
    """What is left of cancelling reals is round-off: 0.1 + 0.2 - 0.3 is 0."""
    return np.where(special.nearly_equal(a, b) & np.isfinite(total), 0.0, total)


def _widest(args: Sequence[Operand]) -> Kind:
    return max([arg.kind for arg in args])


def _power_kind(args: Sequence[Operand]) -> Kind:
    return Kind.INT if _widest(args) <= Kind.INT and args[1].bounds[0] >= 0 else Kind.REAL


def _power(base: Array, exponent: Array) -> Array:
    return base ** (float(exponent) if np.ndim(exponent) == 0 else exponent)


def _exact_power(base: Any, exponent: Any) -> Any:
    return base ** int(exponent) if exponent >= 0 else Fraction(base) ** int(exponent)


def _choose(n: Array, k: Array) -> Array:
    """Logarithms lose the last digits, so a count is multiplied out: in integers, if floats can hold it."""
    fewer = np.minimum(k, n - k)
    value = np.where(fewer < 0, 0.0, np.exp(special.log_choose(n, fewer)))
    is_count, is_small = (n % 1 == 0) & (k % 1 == 0) & (fewer >= 0), value < _MULTIPLIED_OUT
    value = patch(value, is_count & ~is_small & (value < math.inf), _rounded_count, n, fewer)
    return patch(value, is_count & is_small, _multiplied_out, n, fewer)


def _rounded_count(n: Array, k: Array) -> Array:
    """In order of k, so that each step touches only those that still lack a factor."""
    order, ways = np.argsort(k), np.ones(len(n))
    tops = n[order]
    for taken, first in enumerate(np.searchsorted(k[order], np.arange(k.max()), "right")):
        ways[first:] *= (tops[first:] - taken) / (taken + 1)
    return ways[np.argsort(order)]


def _multiplied_out(n: Array, k: Array) -> Array:
    ways, top = np.ones(len(n), np.int64), np.minimum(n, _MULTIPLIED_OUT).astype(np.int64)
    for taken in range(int(k.max())):
        ways = np.where(taken < k, ways * (top - taken) // (taken + 1), ways)
    return ways.astype(float)


def _erfinv(x: Array) -> Array:
    from scipy.special import erfinv

    return np.asarray(erfinv(x))


def _select(condition: Array, then: Array, otherwise: Array) -> Array:
    return np.where(condition != 0, then, otherwise)


ADD = _SignedSum("add", np.add, (1, 1), intervals.add)
SUBTRACT = _SignedSum("subtract", np.subtract, (1, -1), intervals.subtract)
NEGATE = _SignedSum("negate", np.negative, (-1,), intervals.negate)
ADD_OUTCOMES = _SignedSum("add outcomes", lambda a, b: _snapped(a + b, a, -b), (1, 1), intervals.add)
ADD_OUTCOMES.on_fractions = np.add
MULTIPLY = Elementwise(
    "multiply",
    np.multiply,
    [lambda y, a, b: b, lambda y, a, b: a],
    intervals.multiply,
    None,
    np.multiply,
    linear_in=[[0], [1]],
)
DIVIDE = Elementwise(
    "divide",
    np.divide,
    [lambda y, a, b: 1 / b, lambda y, a, b: -y / b],
    intervals.divide,
    on_fractions=_each(lambda a, b: Fraction(a) / b),
    linear_in=[[0]],
)
POWER = Elementwise(
    "power",
    _power,
    [lambda y, a, b: b * _power(a, b - 1), lambda y, a, b: y * np.log(np.where(a == 0, 1.0, a))],
    intervals.power,
    _power_kind,
    _each(_exact_power),
)
REMAINDER = Elementwise(
    "remainder",
    lambda a, b: a - b * np.floor(a / b),
    [lambda y, a, b: np.ones(()), lambda y, a, b: -np.floor(a / b)],
    intervals.remainder,
    None,
    _each(operator.mod),
)
ABSOLUTE = Elementwise("abs", np.abs, [lambda y, x: np.sign(x)], intervals.absolute, None, np.abs)
_FIRST_OR_SECOND = [lambda y, a, b: y == a, lambda y, a, b: y != a]
MINIMUM = Elementwise("minimum", np.minimum, _FIRST_OR_SECOND, intervals.least, _widest, np.minimum)
MAXIMUM = Elementwise("maximum", np.maximum, _FIRST_OR_SECOND, intervals.greatest, _widest, np.maximum)
SELECT = _Select("select", _select, (), UNBOUNDED, lambda args: _widest(args[1:]), _select, [[1, 2]])

FLOOR = Elementwise("floor", np.floor, (), intervals.increasing(math.floor), Kind.INT, _each(math.floor, 1))
CEIL = Elementwise("ceil", np.ceil, (), intervals.increasing(math.ceil), Kind.INT, _each(math.ceil, 1))
ROUND = Elementwise("round", np.rint, (), intervals.increasing(round), Kind.INT, _each(round, 1))
CHOOSE = Elementwise(
    "choose",
    _choose,
    [
        lambda y, n, k: y * (special.digamma(n + 1) - special.digamma(n - k + 1)),
        lambda y, n, k: y * (special.digamma(n - k + 1) - special.digamma(k + 1)),
    ],
    _POSITIVE,
    None,
    _each(lambda n, k: math.comb(int(n), int(k))),
)

LESS = _test("less", np.less, intervals.less)
AT_MOST = _test("at most", np.less_equal, intervals.at_most)
EQUAL = _test("equal", np.equal, intervals.equal)
# Reals that are listed rather than continuous are one outcome if only round-off parts them.
LESS_OUTCOME = _test("less outcome", lambda a, b: (a < b) & ~special.nearly_equal(a, b), exact=np.less)
AT_MOST_OUTCOME = _test(
    "at most outcome", lambda a, b: (a < b) | special.nearly_equal(a, b), exact=np.less_equal
)
SAME_OUTCOME = _test("same outcome", special.nearly_equal, exact=np.equal)
# Of arguments, in place of their images under one function. As evidence it has no density of its own.
TIE = _test("tie", np.equal, intervals.equal)
COMPARISONS = (LESS, AT_MOST, EQUAL, TIE, LESS_OUTCOME, AT_MOST_OUTCOME, SAME_OUTCOME)
NOT = _test("not", lambda a: np.equal(a, 0), lambda a: (1 - a[1], 1 - a[0]))
AND = Elementwise("and", np.minimum, (), intervals.least, Kind.BOOL, np.minimum)
OR = Elementwise("or", np.maximum, (), intervals.greatest, Kind.BOOL, np.maximum)

_LOG_2, _LOG_10, _ERF_SCALE = math.log(2), math.log(10), 2 / math.sqrt(math.pi)
EXP, LOG = _inverses(
    _Increasing("exp", np.exp, lambda y, x: y, _POSITIVE), _Increasing("log", np.log, lambda y, x: 1 / x)
)
EXP2, LOG2 = _inverses(
    _Increasing("exp2", np.exp2, lambda y, x: y * _LOG_2, _POSITIVE),
    _Increasing("log2", np.log2, lambda y, x: 1 / (x * _LOG_2)),
)
EXP10, LOG10 = _inverses(
    _Increasing("exp10", lambda x: 10.0**x, lambda y, x: y * _LOG_10, _POSITIVE),
    _Increasing("log10", np.log10, lambda y, x: 1 / (x * _LOG_10)),
)
EXPM1, LOG1P = _inverses(
    _Increasing("expm1", np.expm1, lambda y, x: y + 1, (-1.0, math.inf)),
    _Increasing("log1p", np.log1p, lambda y, x: 1 / (1 + x)),
)
SQRT, SQUARE_OF_POSITIVE = _inverses(
    _Increasing("sqrt", np.sqrt, lambda y, x: 0.5 / y, _POSITIVE),
    _Increasing("square", lambda x: np.where(x < 0, np.nan, x * x), lambda y, x: 2 * x, _POSITIVE),
)
TANH, ARCTANH = _inverses(
    _Increasing("tanh", np.tanh, lambda y, x: 1 - y * y, _SIGNED_UNIT),
    _Increasing("arctanh", np.arctanh, lambda y, x: 1 / (1 - x * x)),
)
SIGMOID, LOGIT = _inverses(
    _Increasing("sigmoid", special.sigmoid, lambda y, x: y * (1 - y), (0.0, 1.0)),
    _Increasing("logit", lambda x: np.log(x) - np.log1p(-x), lambda y, x: 1 / (x * (1 - x))),
)
SOFTPLUS, LOG_EXPM1 = _inverses(
    _Increasing("softplus", special.softplus, lambda y, x: special.sigmoid(x), _POSITIVE),
    _Increasing("log expm1", lambda x: x + np.log(-np.expm1(-x)), lambda y, x: -1 / np.expm1(-x)),
)
ERF, ERFINV = _inverses(
    _Increasing("erf", special.erf, lambda y, x: _ERF_SCALE * np.exp(-x * x), _SIGNED_UNIT),
    _Increasing("erfinv", _erfinv, lambda y, x: np.exp(y * y) / _ERF_SCALE),
)
SIN = Elementwise("sin", np.sin, [lambda y, x: np.cos(x)], _SIGNED_UNIT)
COS = Elementwise("cos", np.cos, [lambda y, x: -np.sin(x)], _SIGNED_UNIT)
TAN = Elementwise("tan", np.tan, [lambda y, x: 1 + y * y])
LGAMMA = Elementwise("lgamma", special.lgamma, [lambda y, x: special.digamma(x)])
LGAMMA.singular = True
LOG_ADD_EXP = Elementwise(
    "logaddexp", np.logaddexp, [lambda y, a, b: np.exp(a - y), lambda y, a, b: np.exp(b - y)]
)
