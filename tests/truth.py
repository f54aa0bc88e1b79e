"""Helpers for holding answers to independent computations."""

import numpy as np
import pytest
from scipy import integrate

import ppl


def exact(posterior, query):
    result = posterior.query(query)
    assert result.method in ("enumeration", "conjugate"), f"{query} was answered by {result.method}"
    assert result.reliable
    return result.value


def close(expected, rel=1e-8):
    return pytest.approx(np.asarray(expected, float), rel=rel, abs=1e-11)


def assert_within_errors(result, expected):
    assert result.reliable
    assert np.all(np.abs(np.subtract(result.value, expected)) <= 4.5 * np.array(result.mcse or 0) + 1e-8)


def integral(function, lower, upper):
    return integrate.quad(function, lower, upper, epsabs=0, epsrel=1e-11, limit=200)[0]


def error_of(text, **options):
    with pytest.raises(ppl.PplError) as caught:
        _ = ppl.infer(text, **options).results
    return caught.value


def flagged(text, match, **options):
    with pytest.warns(ppl.PplWarning, match=match):
        result = ppl.infer(text, **options).results[-1]
    assert not result.reliable
    return result
