import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special as reference

from ppl.distributions.numerics import special
from ppl.distributions.numerics.calculus import differentiate, first_whole, integrate

INF = np.inf


@pytest.mark.parametrize(
    ("function", "breakpoints", "expected"),
    [
        (np.sin, [0, math.pi], 2),
        (np.abs, [-1, 0, 0, 2], 2.5),
        (np.log, [0, 1], -1),
        (lambda x: x**-0.9, [0, 1], 10),
        (lambda x: 1 / (1 + x * x), [-INF, INF], math.pi),
        (lambda x: x**-1.2, [1, INF], 5),
        (lambda x: np.exp(x) * np.exp(-x * x / 2), [-INF, 0, INF], math.sqrt(2 * math.pi * math.e)),
        (lambda x: np.exp(-np.square(x * 1e9)), [-INF, -1e-9, 1e-9, INF], math.sqrt(math.pi) * 1e-9),
        (lambda x: 1.0, [2, 5], 3),
        (np.exp, [1, 1], 0),
    ],
)
def test_integrate(function, breakpoints, expected):
    value, error = integrate(function, breakpoints)
    assert value == pytest.approx(expected, rel=1e-12, abs=0)
    assert error <= 1e-11 * abs(expected)


def test_integrate_owns_up_to_what_it_misses():
    for function, breakpoints in [(lambda x: 1 / x, [0, 1]), (lambda x: 1 / x, [1, INF]), (np.exp, [0, INF])]:
        value, error = integrate(function, breakpoints)
        assert not error < 0.01 * value
    value, error = integrate(lambda x: (1 - x) ** -0.5, [0, 1])
    assert abs(value - 2) < error < 1e-5
    assert math.isnan(integrate(lambda x: np.sqrt(x * x - 1), [-2, 2])[0])


def test_first_whole():
    targets = np.array([-5, 0, 1, 12345, 2.0**52 + 1, 1e200, INF])
    assert_array_equal(first_whole(lambda x: x >= targets, -2.0, INF), np.maximum(targets, -2))


def test_differences_stay_inside_the_domain():
    p = np.array([1e-200, 0.4, 1 - 1e-9])
    assert_allclose(differentiate(reference.logit, [p], 0, 0, 1), 1 / (p * (1 - p)), rtol=1e-6)
    assert differentiate(lambda p: np.sqrt(p) ** 2, [np.array(0.0)], 0, 0, 1) == pytest.approx(1)


@pytest.mark.parametrize("size", [40, 3000])
def test_special_functions(size):
    x, positive = np.linspace(-36, 36, size), np.geomspace(1e-9, 1e9, size)
    counts, levels = np.floor(positive), np.linspace(0, 1, size)
    for found, expected in [
        (special.lgamma(positive), reference.gammaln(positive)),
        (special.log_factorial(counts), reference.gammaln(counts + 1)),
        (special.log_factorial(counts % 500), reference.gammaln(counts % 500 + 1)),
        (special.log_beta(positive, 2), -np.log(positive) - np.log1p(positive)),
        (special.erf(x), reference.erf(x)),
        (special.ndtr(x), reference.ndtr(x)),
        (special.ndtri(levels), reference.ndtri(levels)),
        (special.normal_log_sf(positive), reference.log_ndtr(-positive)),
        (special.sigmoid(30 * x), reference.expit(30 * x)),
        (special.softplus(x), np.logaddexp(0, x)),
        (special.softplus(30 * x), np.logaddexp(0, 30 * x)),
        (special.xlogy(levels, levels), reference.xlogy(levels, levels)),
    ]:
        assert_allclose(found, expected, rtol=1e-11, atol=1e-300)


def test_logsumexp():
    x = np.array([[1000, 1001], [-INF, -INF], [INF, 0], [np.nan, 0]])
    assert_allclose(special.logsumexp(x, 1), [np.logaddexp(1000, 1001), -INF, INF, np.nan])


def test_nearly_equal():
    same = [(0.1 + 0.2, 0.3), (INF, INF), (np.nextafter(3, 4), 3), (0, -0.0)]
    different = [(1e15, 1e15 + 1), (0, 1e-300), (INF, 0.5), (INF, -INF), (np.nan, np.nan), (0.3, 0.3 + 1e-14)]
    assert special.nearly_equal(*np.transpose(same)).all()
    assert not special.nearly_equal(*np.transpose(different)).any()
