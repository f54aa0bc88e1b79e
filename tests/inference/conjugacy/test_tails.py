"""Closed forms are right in relative terms, and give NaN only for a mean that does not exist."""

import math

import pytest
from scipy import stats
from truth import exact

import ppl

Q = stats.norm.sf(9)
MODEL = "z ~ Normal(0, 1, size=10); a ~ Normal(0, 1); b ~ Normal(0, 1); c ~ Normal(0, 1); n ~ Poisson(1)"
TAILS = {
    "P(any(z > 9))": 10 * Q,
    "P(not all(z < 9))": 10 * Q,
    "P(not any(z < 9))": Q**10,
    "P(any(abs(z) > 9))": 20 * Q,
    "P(any(z > 9 or z < -9))": 20 * Q,
    "P(any([a > 9, b > 9]))": 2 * Q,
    "P(any([a, b, c] > 9))": 3 * Q,
    "P(any(z > 9) or a > 9)": 11 * Q,
    "P((z > 9)[3])": Q,
    "P(a > 9 or b > 9 or c > 9)": 3 * Q,
    "P(a > 9 or a > 10)": Q,
    "P(not (a < 9 and b < 9 and c < 9))": 3 * Q,
    "P(not (a > -9 and a < 9))": 2 * Q,
    "P(not (abs(a) < 9))": 2 * Q,
    "P((a > 9 and b > 0) or (c > 9 and b < 1))": Q * (0.5 + stats.norm.cdf(1)),
    "P(a > 9 if b < 9 else true)": 2 * Q,
    "P(max(z) > 9)": 10 * Q,
    "P(min(z) <= -9)": 10 * Q,
    "P(min(z) > 9)": Q**10,
    "P(max(a, b, c) > 9)": 3 * Q,
    "P(max(abs(z)) > 9)": 20 * Q,
    "P(max([a, b]) > 9)": 2 * Q,
    "P(tanh(a / 100) > tanh(0.09))": Q,
    "E(1 - (a < 9))": Q,
    "E(10 - sum(z < 9))": 10 * Q,
    "E(1 - mean(z < 9))": Q,
    "E(0 if a < 9 else 2)": 2 * Q,
    "Var(any(z > 9))": 10 * Q,
    "P(n > 30 or a > 12)": stats.poisson(1).sf(30) + stats.norm.sf(12),
}


@pytest.fixture(scope="module")
def prior():
    return ppl.infer(MODEL + "; query 1")


@pytest.mark.parametrize("query", TAILS)
def test_a_tail_keeps_its_digits(prior, query):
    assert exact(prior, query) == pytest.approx(TAILS[query], rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("query", "truth"),
    [
        ("P(any(z > a))", 10 / 11),
        ("P(any(z[[0, 0, 1]] > 0))", 3 / 4),
        ("P(any(z[[0, 1]] > 0 and z[[1, 2]] > 0))", 3 / 8),
        ("P(any(z[[0, 1]] > 0 and a > 0))", 3 / 8),
        ("P(a > 0 or a + b > 0)", 5 / 8),
        ("P(max(a, b) > c)", 2 / 3),
    ],
)
def test_dependent_events_are_not_multiplied(prior, query, truth):
    result = prior.query(query)
    assert result.value == pytest.approx(truth, abs=5 * (result.mcse or 0) + 1e-12)


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        ("x ~ Pareto(0.8, 1); y ~ Uniform(x, x + 1); d = y - x", 0.5),
        ("x ~ Cauchy(0, 1); y ~ Normal(x + 2, 1); d = sum([y, -x])", 2),
        ("x ~ Cauchy(0, 1); y ~ Normal(x, 1, size=3); d = mean(y) - x", 0),
        ("x ~ Cauchy(0, 1); u ~ Exponential(2); d = (x + u) - x", 0.5),
        ("k ~ Bernoulli(0.5); x ~ Pareto(0.8 + k, 1); y ~ Uniform(x, x + 1); d = y - x", 0.5),
        ("x ~ Cauchy(0, 1); y ~ Cauchy(0, 1); d = y - x", math.nan),
        ("x ~ Pareto(0.8, 1, size=2); d = x[0] - x[1]", math.nan),
        ("x ~ Cauchy(0, 1, size=3); d = sum(x)", math.nan),
        ("x ~ Pareto(0.8, 1); y ~ Uniform(x, x + 1); d = 2 * y - x", math.inf),
    ],
)
def test_terms_without_a_mean_may_cancel(model, truth):
    assert exact(ppl.infer(model + "; query 1"), "E(d)") == pytest.approx(truth, abs=1e-12, nan_ok=True)
