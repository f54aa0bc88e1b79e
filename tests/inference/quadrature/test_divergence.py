"""Moments that do not exist because of a place that neither draws nor nodes would weigh."""

import math

import pytest
from truth import flagged

import ppl


@pytest.mark.parametrize(
    "program",
    [
        "x ~ LogNormal(0, 0.1); query E(exp(x))",
        "x ~ StudentT(30, 0, 0.1); query E(exp(x))",
        "z ~ Normal(0, 1); query E(exp(0.01 * z^3))",
        "x ~ Normal(10, 1); query E(1 / x)",
        "x ~ Normal(10, 1); y ~ Gamma(2, 1); query SD(y / x^2)",
        "x ~ Normal(10, 1); query 1 / x",
        "x ~ LogNormal(0, 0.1); query exp(x)",
        "x ~ LogNormal(0, 0.1); query E([x, exp(x) if x > 1 else 0])",
        "a ~ Gamma(100, 20); x ~ Pareto(a, 1); query E(x)",
    ],
)
def test_it_is_flagged(program):
    flagged(program, "does not exist")


@pytest.mark.parametrize(
    ("program", "truth"),
    [
        ("u ~ Uniform(0, 1); v ~ Uniform(0, 1); query E(1 / (u + v))", 2 * math.log(2)),
        ("u ~ Uniform(-1, 1); query E(sin(u) / u)", 0.946083070367183),
        ("s ~ HalfNormal(0.5); x ~ LogNormal(0, s); query E(x)", 1 / math.sqrt(0.75)),
        ("a ~ Uniform(1.5, 3); x ~ Pareto(a, 1); query E(x)", 1 + math.log(4) / 1.5),
    ],
)
def test_its_lookalikes_are_not(program, truth):
    (result,) = ppl.infer(program).results
    assert result.reliable
    assert result.value == pytest.approx(truth, rel=1e-8, abs=4 * result.mcse)
