"""One model, written many ways, has one exact answer."""

import math

import pytest
from scipy import stats
from truth import close, exact

import ppl

TWICE = [
    "rate = 2 * r",
    "rate = r + r",
    "rate = (r + 2 * r) / 1.5",
    "rate = r * 0.5 + 1.5 * r",
    "rate = 3 * r - r",
    "rate = 2 * (r - 0)",
    "rate = -(-r - r)",
    "rate = (r + 1) + (r - 1)",
    "rate = sum(r * [0.5, 0.25, 1.25])",
    "rate = [0.5, 1.5] @ [r, r]",
    "rate = cumsum([r, r, r])[1]",
    "rate = 1 / (0.25 / r + 0.25 / r)",
    "rate = (sqrt(r) + sqrt(r))^2 / 2",
    "s ~ Gamma(3, 1); rate = (r + s) + (r - s)",
    "rate = 0; for i in 1..20 { rate += r / 10 }",
    "rate = r / 2^40; for i in 1..41 { rate = rate + rate }",
]


@pytest.mark.parametrize("spelling", TWICE)
def test_a_poisson_rate(spelling):
    posterior = ppl.infer(f"r ~ Gamma(2, 1); {spelling}; observe 3 ~ Poisson(rate)")
    assert exact(posterior, "[E(r), LogEvidence()]") == close([5 / 3, stats.nbinom(2, 1 / 3).logpmf(3)])


@pytest.mark.parametrize(
    "chance",
    ["1 - (1 - p)", "p / 2 + p / 2", "(p + 2 * p) / 3", "sum([p / 10 for i in 1..10])", "mean([p, p, p])"],
)
def test_a_coin(chance):
    posterior = ppl.infer(f"p ~ Beta(2, 3); observe [1, 1, 0] ~ Bernoulli({chance})")
    assert exact(posterior, "E(p)") == close(4 / 8)


def test_like_terms_are_collected_element_by_element():
    model = "r ~ Gamma(2, 1, size=2); g = [0, 1, 1]; observe [3, 0, 4] ~ Poisson(r[g] * [1, 2, 3] + r[g] / 2)"
    assert exact(ppl.infer(model), "E(r)") == close([5 / 2.5, 6 / 7])


@pytest.mark.usefixtures("without_quadrature")
def test_unlike_terms_stay_apart():
    with pytest.raises(ppl.PplError, match="no exact answer"):
        ppl.infer(
            "r ~ Gamma(2, 1, size=2); observe 3 ~ Poisson(r[0] + r[1]); query E(r)", method="exact"
        ).query("E(r)")


@pytest.mark.parametrize(
    "exponent", ["-sum(w * c)", "-2 * sum(w * c / 2)", "-sum(w * c) / 2 - sum(w * c) / 2"]
)
def test_a_noisy_or(exponent):
    model = f"c ~ Bernoulli(0.1, size=40); w = [i / 50 for i in 1..40]; y ~ Bernoulli(1 - exp({exponent}))"
    silent = math.prod(0.9 + 0.1 * math.exp(-i / 50) for i in range(1, 41))
    assert exact(ppl.infer(model), "P(y)") == close(1 - silent)
