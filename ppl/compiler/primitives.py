"""The operations on single numbers that rules are written in: as NumPy, as code, and their derivatives."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ppl.compiler import elementary
from ppl.compiler.vector import Vector, intrinsic, where
from ppl.distributions.numerics import special
from ppl.graph.operation import Array

Code = Callable[..., Vector]


class Primitive(NamedTuple):
    """Each argument's vector-Jacobian product takes (cotangent, result, *arguments). Truths are 0 or 1."""

    fold: Callable[..., Array]  # for constants
    code: Code
    vjps: Sequence[Code | None] = ()
    cost: int = 1  # about how many additions it is worth
    selects: bool = False  # it may ignore an argument, whose NaN must then stay out of the gradient


def _same(cotangent: Vector, *_: Vector) -> Vector:
    return cotangent


def _opposite(cotangent: Vector, *_: Vector) -> Vector:
    return -cotangent


def _smooth(fold: Callable[..., Array], code: Code, derivative: Code, cost: int = 20) -> Primitive:
    return Primitive(fold, code, [lambda cotangent, y, x: cotangent * derivative(y, x)], cost)


def _test(fold: Callable[..., Array], code: Code) -> Primitive:
    return Primitive(fold, lambda *args: where(code(*args), 1.0, 0.0))


def _extreme(fold: Callable[..., Array], keeps_first: Code) -> Primitive:
    return Primitive(
        fold,
        lambda a, b: where(a.is_nan(), a, where(keeps_first(a, b), a, b)),
        [
            lambda cotangent, _, a, b: where(keeps_first(a, b), cotangent, 0.0),
            lambda cotangent, _, a, b: where(keeps_first(a, b), 0.0, cotangent),
        ],
        selects=True,
    )


def _gap(a: Vector, b: Vector) -> Vector:
    return where(a.equals(b), 0.0, a - b)  # also between equal infinities


def _log_add_exp(a: Vector, b: Vector) -> Vector:
    return where(a > b, a, b) + elementary.log1p_of_fraction(elementary.exp(-abs(_gap(a, b))))


def _share(gap: Vector, first: bool) -> Vector:
    """Of one of two weights in their sum. Both shares come from one exponential and one division."""
    small = elementary.exp(-abs(gap))
    return where(gap > 0.0 if first else gap < 0.0, 1.0, small) * (1.0 / (1.0 + small))


def _stirling_error(x: Array) -> Array:
    series = (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    return np.where(x > 50, series, special.lgamma(x) - (x - 0.5) * np.log(x) + x - special.HALF_LOG_TWO_PI)


_power, _sin, _cos = (partial(intrinsic, name) for name in ("pow", "sin", "cos"))

PRIMITIVES: dict[str, Primitive] = {
    "add": Primitive(np.add, operator.add, [_same, _same]),
    "subtract": Primitive(np.subtract, operator.sub, [_same, _opposite]),
    "negate": Primitive(np.negative, operator.neg, [_opposite]),
    "multiply": Primitive(
        np.multiply,
        operator.mul,
        [lambda cotangent, _, a, b: cotangent * b, lambda cotangent, _, a, b: cotangent * a],
    ),
    "divide": Primitive(
        np.divide,
        operator.truediv,
        [lambda cotangent, _, a, b: cotangent / b, lambda cotangent, y, a, b: -(cotangent / b) * y],
        cost=5,
    ),
    # A product that is zero where its first factor is, whatever the second.
    "times": Primitive(
        lambda a, b: np.where(a == 0, 0.0, a * b),
        lambda a, b: where(a.equals(0.0), 0.0, a * b),
        [lambda cotangent, _, a, b: cotangent * b, lambda cotangent, _, a, b: cotangent * a],
        selects=True,
    ),
    "power": Primitive(
        np.power,
        _power,
        [
            lambda cotangent, _, a, b: cotangent * b * _power(a, b - 1.0),
            lambda cotangent, y, a, b: cotangent * y * elementary.log(where(a.equals(0.0), 1.0, a)),
        ],
        cost=300,
    ),
    "abs": _smooth(np.abs, abs, lambda y, x: where(x > 0.0, 1.0, where(x < 0.0, -1.0, 0.0)), cost=1),
    "minimum": _extreme(np.minimum, operator.le),
    "maximum": _extreme(np.maximum, operator.ge),
    "select": Primitive(
        lambda truth, a, b: np.asarray(np.where(truth != 0, a, b)),
        lambda truth, a, b: where(truth.equals(0.0), b, a),
        [
            None,
            lambda cotangent, _, truth, a, b: where(truth.equals(0.0), 0.0, cotangent),
            lambda cotangent, _, truth, a, b: where(truth.equals(0.0), cotangent, 0.0),
        ],
        selects=True,
    ),
    # These two give -inf and NaN where a truth fails. No gradient counts there, so gradients skip the test.
    "provided": Primitive(
        lambda x, truth: np.where(truth != 0, x, -np.inf),
        lambda x, truth: where(truth.equals(0.0), -math.inf, x),
        [_same, None],
    ),
    "defined": Primitive(
        lambda x, truth: np.where(truth != 0, x, np.nan),
        lambda x, truth: where(truth.equals(0.0), math.nan, x),
        [_same, None],
    ),
    "without nan": Primitive(partial(np.fmax, -np.inf), lambda x: where(x.is_nan(), -math.inf, x), [_same]),
    "less": _test(np.less, operator.lt),
    "at most": _test(np.less_equal, operator.le),
    "equal": _test(np.equal, Vector.equals),
    "floor": Primitive(np.floor, partial(intrinsic, "floor")),
    "ceil": Primitive(np.ceil, partial(intrinsic, "ceil")),
    "round": Primitive(np.rint, partial(intrinsic, "rint")),
    "sqrt": _smooth(np.sqrt, partial(intrinsic, "sqrt"), lambda y, x: 0.5 / y, cost=8),
    "exp": _smooth(np.exp, elementary.exp, lambda y, x: y),
    "expm1": _smooth(np.expm1, elementary.expm1, lambda y, x: y + 1.0),
    "log": _smooth(np.log, elementary.log, lambda y, x: 1.0 / x),
    "log1p": _smooth(np.log1p, elementary.log1p, lambda y, x: 1.0 / (1.0 + x)),
    "sin": _smooth(np.sin, _sin, lambda y, x: _cos(x), cost=200),
    "cos": _smooth(np.cos, _cos, lambda y, x: -_sin(x), cost=200),
    "tanh": _smooth(np.tanh, elementary.tanh, lambda y, x: 1.0 - y * y),
    "sigmoid": _smooth(special.sigmoid, elementary.sigmoid, lambda y, x: y * (1.0 - y)),
    "softplus": _smooth(special.softplus, elementary.softplus, lambda y, x: elementary.sigmoid(x)),
    "stirling error": _smooth(
        _stirling_error, elementary.stirling_error, lambda y, x: elementary.stirling_error_derivative(x), 100
    ),
    "logaddexp": Primitive(
        np.logaddexp,
        _log_add_exp,
        [
            lambda cotangent, _, a, b: cotangent * _share(_gap(a, b), True),
            lambda cotangent, _, a, b: cotangent * _share(_gap(a, b), False),
        ],
        cost=40,
        selects=True,
    ),
}
