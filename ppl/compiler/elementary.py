"""Elementary functions of a vector, without branches or calls to a library. Each is good to a few ulps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from operator import mul

from ppl.compiler.vector import Call, Function, Vector, as_vector, on_bits, where

# log 2 in two parts, the first so short that its product with any exponent is exact (Cody and Waite, 1980).
_LOG_TWO_HIGH, _LOG_TWO_LOW = 355 / 512, -2.1219444005469058277e-4
_FRACTION_BITS, _BIAS = 52, 1023
_ROUNDER = 1.5 * 2**52 + _BIAS  # adding it leaves a rounded, biased exponent in the low bits
_ONE_BITS, _ROOT_HALF_BITS = 0x3FF0000000000000, 0x3FE6A09E667F3BCD
_TWO_TO_52_BITS = 0x4330000000000000
_EXPM1_SERIES = [1 / math.factorial(k) for k in range(1, 14)]  # enough within log(2) / 2 of zero
_ATANH_SERIES = [2 / (2 * k + 1) for k in range(10)]  # enough within 0.172 of zero
_STIRLING_SERIES = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]
_STIRLING_FROM = 8  # where that series has converged


def _outlined(function: Function) -> Function:
    return partial(Call, function)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """By Horner's rule for the even and the odd powers apart, so that the processor overlaps the two."""
    square = x * x
    even, odd = (
        reduce(lambda total, each: total * square + each, own[-2::-1], as_vector(own[-1]))
        for own in (coefficients[::2], coefficients[1::2])
    )
    return even + x * odd


@_outlined
def exp(x: Vector) -> Vector:
    # Arithmetic that underflows is many times slower, and sums of log weights are full of -inf.
    vanishes = x < -746.0
    x = where(vanishes, 0.0, x)
    x = where(x > 710.0, 710.0, x)
    exponent = (x * math.log2(math.e) + _ROUNDER) - _ROUNDER
    rest = x - exponent * _LOG_TWO_HIGH - exponent * _LOG_TWO_LOW
    # The power of two comes in two halves, as it may itself be too large or too small for a float.
    half = exponent * 0.5 + _ROUNDER
    other_half = exponent - (half - _ROUNDER) + _ROUNDER
    first, second = on_bits(half, ("shl", _FRACTION_BITS)), on_bits(other_half, ("shl", _FRACTION_BITS))
    return where(vanishes, 0.0, first * (rest * _polynomial(rest, _EXPM1_SERIES) + 1.0) * second)


def expm1(x: Vector) -> Vector:
    return where(abs(x) < math.log(2) / 2, x * _polynomial(x, _EXPM1_SERIES), exp(x) - 1.0)


def _twice_atanh(x: Vector) -> Vector:
    return x * _polynomial(x * x, _ATANH_SERIES)


@_outlined
def log(x: Vector) -> Vector:
    subnormal = x < 2.0**-1022
    shifted = on_bits(where(subnormal, x * 2.0**54, x), ("add", _ONE_BITS - _ROOT_HALF_BITS))
    biased = on_bits(shifted, ("lshr", _FRACTION_BITS), ("or", _TWO_TO_52_BITS))
    exponent = biased - where(subnormal, 2.0**52 + _BIAS + 54, 2.0**52 + _BIAS)
    mantissa = on_bits(shifted, ("and", 2**_FRACTION_BITS - 1), ("add", _ROOT_HALF_BITS))
    value = _twice_atanh((mantissa - 1.0) / (mantissa + 1.0)) + exponent * math.log(2)
    return where(x > 0.0, where(x < math.inf, value, x), where(x.equals(0.0), -math.inf, math.nan))


def log1p(x: Vector) -> Vector:
    total = 1.0 + x
    lost = (x - (total - 1.0)) / total
    return log(total) + where(lost.is_nan(), 0.0, lost)


@_outlined
def log1p_of_fraction(x: Vector) -> Vector:
    """For x from 0 to 1, which needs no look at its bits."""
    large = x > math.sqrt(2) - 1
    ratio = (x - where(large, 1.0, 0.0)) / (x + where(large, 3.0, 2.0))
    return _twice_atanh(ratio) + where(large, math.log(2), 0.0)


def softplus(x: Vector) -> Vector:
    return where(x > 0.0, x, 0.0) + log1p_of_fraction(exp(-abs(x)))


def sigmoid(x: Vector) -> Vector:
    small = exp(-abs(x))
    return where(x > 0.0, 1.0, small) / (1.0 + small)


def tanh(x: Vector) -> Vector:
    fall = expm1(-2.0 * abs(x))
    return where(x > 0.0, -fall, fall) / (fall + 2.0)


@_outlined
def stirling_error(x: Vector) -> Vector:
    """What Stirling's formula leaves of lgamma(x), for positive x. A small x is first stepped upwards."""
    small = x < _STIRLING_FROM
    far = where(small, x + _STIRLING_FROM, x)
    series = _polynomial(1.0 / (far * far), _STIRLING_SERIES) / far
    steps = reduce(mul, [x + step for step in range(1, _STIRLING_FROM)])
    return series + where(
        small, (far - 0.5) * log(far) - (x + 0.5) * log(x) - log(steps) - _STIRLING_FROM, 0.0
    )


@_outlined
def stirling_error_derivative(x: Vector) -> Vector:
    small = x < _STIRLING_FROM
    far = where(small, x + _STIRLING_FROM, x)
    inverse_square = 1.0 / (far * far)
    series = _polynomial(inverse_square, [-(2 * k + 1) * c for k, c in enumerate(_STIRLING_SERIES)])
    steps = reduce(Vector.__add__, [1.0 / (x + step) for step in range(1, _STIRLING_FROM)])
    return series * inverse_square + where(small, log(far) - log(x) - 0.5 / far - 0.5 / x - steps, 0.0)
