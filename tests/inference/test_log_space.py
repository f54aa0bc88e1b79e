"""Draws with small shapes keep their digits."""

import math

import pytest
from scipy import special, stats

import ppl

GAMMAS = "a ~ Gamma(0.001, 2); b ~ Gamma(0.003, 2)"
BETAS = "a ~ Beta(1, 0.001); b ~ Beta(1, 0.003)"  # -log(1 - x) is Exponential
SHARES = "p ~ Dirichlet([0.001, 0.002, 0.005])"
SMALL = "g ~ Gamma([0.0001, 0.0002, 0.0005], 1)"  # -log(x) is Exponential, to within 1e-6
RATIO, psi = stats.beta(0.001, 0.003), special.digamma


@pytest.mark.parametrize(
    ("model", "query", "wanted"),
    [
        (GAMMAS, "P(a > b)", RATIO.sf(0.5)),
        (GAMMAS, "P(a - b > 0)", RATIO.sf(0.5)),
        (GAMMAS, "P(a > 3 * b)", RATIO.sf(0.75)),
        (GAMMAS, "P(sqrt(a / b) > 2)", RATIO.sf(0.8)),
        (GAMMAS, "E(a / (a + b))", 0.25),
        (GAMMAS, "E(logit(a / (a + b)))", psi(0.001) - psi(0.003)),
        ("x ~ Gamma(0.001, 1)", "E(log(x))", psi(0.001)),
        (GAMMAS, "E(log(a + b))", psi(0.004) - math.log(2)),
        (GAMMAS, "E(log10(5 * a))", (psi(0.001) + math.log(2.5)) / math.log(10)),
        (GAMMAS, "P(max(a, b) == a)", RATIO.sf(0.5)),
        (GAMMAS + "; k ~ Poisson(a)", "P(k == 0 and a > b)", RATIO.sf(0.5)),
        ("a ~ InverseGamma(0.001, 1); b ~ InverseGamma(0.003, 1)", "P(a < b)", RATIO.sf(0.5)),
        (GAMMAS, "P(floor(a + 3) == 3)", stats.gamma(0.001, scale=0.5).cdf(1)),
        (BETAS, "P(floor(3 * a) == 2)", (1 / 3) ** 0.001),
        (BETAS, "P(a > b)", 0.75),
        (BETAS, "P(100 * a > 100 * b)", 0.75),
        (BETAS, "E(log1p(-a))", -1000),
        (BETAS, "E(log(1 - b))", -1000 / 3),
        (BETAS, "E(log(a / (1 - a)))", psi(1) - psi(0.001)),
        (SHARES, "E(logit(p[2]))", psi(0.005) - psi(0.003)),
        (SHARES, "P(argmax(p) == 1)", 0.25),
        (SMALL, "P(argmax(g) == 1)", 0.25),
        (SMALL, "P(argsort(-g)[0] == 1)", 0.25),
        (SMALL, "E((g / sum(g))[1])", 0.25),
    ],
)
def test_against_closed_forms(model, query, wanted):
    (result,) = ppl.infer(f"{model}; query {query}").results
    assert result.reliable
    assert result.value == pytest.approx(wanted, rel=1e-9, abs=4 * (result.mcse or 0))
