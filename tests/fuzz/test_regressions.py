"""Mutants that once crashed or hung."""

import pytest
from fuzz.running import outcome


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x ~ Truncated(Poisson([]), 1, 4)", "answered"),
        ("y = [4.9, 10^400]; query y[0]", "answered"),
        ("rate ~ Gamma(2, 1); observe 10^400 ~ Exponential(rate)", "refused"),
        ("n ~ Binomial(2, 0.5); t = 0; for i in -2^70..n { d ~ Bernoulli(0.5); t += d }", "refused"),
        ("query Median(range(0))", "answered"),
        ("x ~ Poisson(1e308)", "answered"),
        ('pair ~ Mixture([0.5, 0.5], [Dirac({"a": [1, 2]}), Dirac(1)], size=2)', "refused"),
        ("t = []; d ~ DiscreteUniform(1, 2); t += d; query t", "answered"),
    ],
)
def test_outcome(text, expected):
    assert outcome(text) == expected


def test_a_fraction_of_thousands_of_digits():
    text = "h ~ Bernoulli(0.5); observe [1 for i in range(3000)] ~ Bernoulli([0.39, 0.41][h]); query P(h)"
    assert outcome(text, fractions=True) == "answered"
