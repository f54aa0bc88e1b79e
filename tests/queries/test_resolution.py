"""Draws whose spread is below what a float can show at their size."""

import pytest
from scipy import stats

import ppl

PAIR = "x ~ Normal(1e17, 1); y ~ Normal(1e17, 1)"


@pytest.mark.parametrize(
    "program",
    [
        f"{PAIR}; query P(x > y + 1)",
        f"{PAIR}; query P(x - 1e17 > 1)",
        f"{PAIR}; c ~ Bernoulli(0.5); if c {{ observe x > y + 1 }}; query P(c)",
        "m ~ Normal(-1e17, 1e9); x ~ Normal(m, 1); query P(x > m + 1)",
        "x ~ Laplace(1e17, 1, size=2); query E(abs(x[0] - x[1]))",
    ],
)
def test_an_answer_that_needs_the_lost_digits_is_flagged(program):
    with pytest.warns(ppl.PplWarning, match="nearer origin"):
        (result,) = ppl.infer(program, seed=1, ess=100).results
    assert not result.reliable


@pytest.mark.parametrize(
    ("program", "truth"),
    [
        (f"{PAIR}; query Var(x + y)", 2),
        ("m ~ Normal(6e24, 1e22); g ~ Normal(m / 6e23, 0.01, size=2); query P(g[0] == max(g))", 0.5),
        ("x ~ Normal(5, 1e-15); y ~ Normal(4, 1); query P(x > y)", stats.norm.cdf(1)),
        ("m ~ Normal(0, 1e20); x ~ Normal(m, 1); query P(x > m + 1)", stats.norm.sf(1)),
        ("x ~ Normal(1e9, 1); y ~ Normal(1e9, 1); query P(x > y + 1)", stats.norm.sf(0.5**0.5)),
    ],
)
def test_an_answer_that_does_not_is_kept(program, truth):
    (result,) = ppl.infer(program).results
    assert result.reliable
    assert result.value == pytest.approx(truth, rel=1e-9)
