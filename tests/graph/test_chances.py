"""A chance that rounds to 1 still gives failure its true probability."""

import math

import numpy as np
import pytest
from scipy import stats

import ppl

NORMAL = stats.norm


def answer(text):
    (result,) = ppl.infer(text, seed=1).results
    assert result.reliable
    return result.value


@pytest.mark.parametrize(
    ("chance", "log_failure"),
    [
        ("cdf(Normal(0, 1), x)", NORMAL.logsf),
        ("1 - sf(Normal(0, 1), x)", NORMAL.logsf),
        ("0.5 * (1 + erf(x / sqrt(2)))", NORMAL.logsf),
        ("1 - exp(-exp(x / 4))", lambda x: -np.exp(x / 4)),
        ("(1 + tanh(2 * x)) / 2", lambda x: -np.logaddexp(0, 4 * x)),
        ("exp(3 * x) / (1 + exp(3 * x))", lambda x: -np.logaddexp(0, 3 * x)),
    ],
)
@pytest.mark.parametrize(
    "observation", ["0 ~ Bernoulli({})", "2 ~ Binomial(3, {})", "1 ~ Bernoulli(1 - ({}))"]
)
def test_a_far_outlier_moves_the_posterior(chance, log_failure, observation):
    grid = np.linspace(0, 30, 3001)
    weights = np.exp(NORMAL.logpdf(grid, 20) + log_failure(grid))
    text = f"x ~ Normal(20, 1); observe {observation.format(chance)}; query E(x)"
    assert answer(text) == pytest.approx(np.average(grid, weights=weights), rel=1e-6)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("n ~ Poisson(150); observe 0 ~ Bernoulli(1 - 0.5^n); query E(n)", 75),
        ("n ~ Poisson(120); seen ~ Bernoulli(1 - 0.6^n); query P(not seen)", math.exp(-48)),
        ("n ~ Poisson(120); k ~ Binomial(3, 1 - 0.6^n); query E(n | k == 2)", 72),
        ("n ~ Poisson([150, 2]); p = 1 - 0.5^n; observe 0 ~ Bernoulli(p[0]); query E(n[0])", 75),
        (
            "n ~ DiscreteUniform(60, 61); c ~ Bernoulli(0.5)\n"
            "d ~ Bernoulli(1 - 0.5^n if c else 1); query P(not d)",
            0.375 * 0.5**60,
        ),
        ("r ~ Gamma(100, 1); observe 0 ~ Bernoulli(1 - exp(-r)); query E(r)", 50),
        ("query 1 - cdf(Poisson(1), 25)", stats.poisson.sf(25, 1)),
        ("query 1 - cdf(Normal(0, 1), 9)^1000000", 1e6 * NORMAL.sf(9)),
        ("x ~ Normal(0, 1); query P(x < 5)^1000000", math.exp(1e6 * NORMAL.logcdf(5))),
        ("t = 1; for i in 1..300 { t *= cdf(Normal(0, 1), 5) }; query t", NORMAL.cdf(5) ** 300),
    ],
)
def test_a_rare_failure_is_right_in_relative_terms(text, truth):
    assert answer(text) == pytest.approx(truth, rel=1e-7, abs=0)


@pytest.mark.parametrize(
    "text",
    [
        "x ~ Normal(-13, 1); observe 1 ~ Bernoulli(abs(1 + tanh(2 * x)) / 2); query E(x)",
        "x ~ Normal(-95, 1); observe 1 ~ Bernoulli(cdf(Normal(0, 1), x / 2)); query E(x)",
    ],
)
def test_a_chance_that_has_lost_its_digits_near_zero_is_flagged(text):
    with pytest.warns(ppl.PplWarning, match="cannot be trusted"):
        (result,) = ppl.infer(text, seed=1, ess=200, max_time=2).results
    assert not result.reliable
