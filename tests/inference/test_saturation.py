"""Ties and logarithms that rounding has spoilt are flagged. True atoms and ordinary models are not."""

import pytest

import ppl

WIDE = "x ~ Normal(0, 1000); y ~ Normal(0, 1000)"
NARROW = "x ~ Normal(0, 1); y ~ Normal(0, 1)"
VAGUE = "a ~ Gamma(0.001, 0.001); b ~ Gamma(0.001, 0.001)"
SAMPLED = "a ~ Beta(0.01, 0.01); b ~ Beta(0.01, 0.01); observe 0.9 ~ Normal(a * b, 0.5)"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"{WIDE}; query E(argmax([erf(x), tanh(y)]))", "it compares"),
        (f"{WIDE}; query E(argsort([erf(x), tanh(y)]))", "it compares"),
        (f"{WIDE}; query Var(argmax([erf(x), tanh(y)]))", "it compares"),
        (f"{WIDE}; query argmax([erf(x), tanh(y)])", "it compares"),
        (f"{WIDE}; observe 0 ~ Cauchy(x, 500); query E(argmax([erf(x), tanh(y)]))", "it compares"),
        (f"{WIDE}; query E(log(1 - tanh(x)))", "logarithm"),
        (f"{VAGUE}; query P(a + 3 > b + 3)", "it compares"),
        (f"{VAGUE}; query P(sum([a, 3]) > sum([b, 3]))", "it compares"),
        (f"{VAGUE}; query E(log(sin(a)^2))", "logarithm"),
        (f"{VAGUE}; observe a > b; query P(a > 1e-100)", "the evidence compares"),
        ("x ~ Normal(200, 10); factor log(1 - tanh(x / 10)); query E(x)", "the evidence takes"),
        (f"{SAMPLED}; query P(a > b)", "it compares"),
        (f"{SAMPLED}; query E(logit(a))", "logarithm"),
        (f"{SAMPLED}; query E(log(a / (1 - a)))", "logarithm"),
    ],
)
def test_lost_digits_are_flagged(text, problem):
    with pytest.warns(ppl.PplWarning) as caught:
        (result,) = ppl.infer(text, ess=500).results
    assert not result.reliable
    assert any(problem in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    "text",
    [
        f"{NARROW}; query P(max(x, 0) > max(y, 0))",
        f"{NARROW}; query P(min(exp(x), 1) >= min(y * y, 1))",
        f"{NARROW}; query P(x * (x > 0) > y * (y > 0))",
        f"{NARROW}; query E(argsort([max(x, 0), max(y, 0), 0]))",
        f"{NARROW}; query P(sort([max(x, 0), y])[0] >= max(y, 0))",
        f"{NARROW}; query P(pdf(Uniform(0, 1), x) > 0)",
        f"{NARROW}; query P(max(x, y) - x <= 0)",
        f"{NARROW}; query E(log(exp(-50 * x * x) + 1))",
        f"{NARROW}; observe max(x, 0) >= max(y, 0); query E(x)",
        f"{VAGUE}; observe [3, 5] ~ Poisson(a); observe [4, 4] ~ Poisson(b); query P(log(a) > log(b))",
        f"{VAGUE}; observe [3, 5] ~ Poisson(a); observe [4, 4] ~ Poisson(b); observe a > b; query E(a)",
        f"{VAGUE}; observe [5, 6] ~ Normal([a, b], 0.5); observe a > b; query E(a / b)",
    ],
)
def test_atoms_and_informed_draws_are_not(text):
    (result,) = ppl.infer(text, ess=500).results
    assert result.reliable


@pytest.mark.parametrize(
    "model", [NARROW, "x ~ Normal(0, 30); y ~ Normal(0, 1); observe [0, 0, 0] ~ Logistic(x, 0.5)"]
)
def test_quadrature_still_answers_where_the_posterior_keeps_its_digits(model):
    result = ppl.infer(model).query("E(argmax([erf(x), tanh(y)]))")
    assert result.value == pytest.approx(0.5, abs=1e-7)


def test_a_logistic_function_that_is_written_out_keeps_its_digits():
    """So far out the likelihood is exp(-x), which moves the mean by the variance."""
    result = ppl.infer("x ~ Normal(45, 1); observe 0 ~ Bernoulli(1 / (1 + exp(-x)))").query("E(x)")
    assert result.reliable
    assert result.value == pytest.approx(44)
