"""Exact observations of monotone functions, sums and extremes weigh by the density of that expression."""

import math

import pytest
from scipy import special, stats
from truth import assert_within_errors, close, exact, integral

import ppl

G, Z = stats.gamma(3), stats.norm()


@pytest.mark.parametrize(
    ("expression", "function", "at"),
    [
        ("3 * x - 1", lambda x: 3 * x - 1, 2),
        ("exp(x)", math.exp, 0.7),
        ("2 - log(3 * x + 1)", lambda x: 2 - math.log(3 * x + 1), 2),
        ("x^2", lambda x: x * x, 1.5),
        ("(x - 2)^3", lambda x: (x - 2) ** 3, 1.5),
        ("5 / sqrt(x)", lambda x: 5 / math.sqrt(x), 4),
        ("x / (1 + x)", lambda x: x / (1 + x), 3),
        ("1 / (1 + exp(-x))", special.expit, 1),
        ("0.5^x", lambda x: 0.5**x, 3),
    ],
)
def test_a_monotone_function(expression, function, at):
    posterior = ppl.infer(f"x ~ Gamma(3, 1); observe {expression} == {float(function(at))!r}")
    slope = abs(function(at + 1e-5) - function(at - 1e-5)) / 2e-5
    assert exact(posterior, "[E(x), LogEvidence()]") == close([at, math.log(G.pdf(at) / slope)])


def test_the_jacobian_weighs_between_branches():
    truth = stats.lognorm(1).pdf(2) / (stats.lognorm(1).pdf(2) + Z.pdf(2))
    for evidence in (
        "observe (exp(x) if k else x) == 2",
        "if k { observe exp(x) == 2 } else { observe x == 2 }",
    ):
        assert exact(ppl.infer(f"k ~ Bernoulli(0.5); x ~ Normal(0, 1); {evidence}"), "P(k)") == close(truth)


def test_an_array_of_readings():
    posterior = ppl.infer("m ~ Normal(0, 1); x ~ Normal(m, 1, size=2); observe exp(x) == [2, 3]")
    assert exact(posterior, "E(m)") == close(math.log(6) / 3)


def test_a_total_of_gammas():
    posterior = ppl.infer("r ~ Gamma(2, 1); t ~ Exponential(r, size=5); observe sum(t) - t[4] == 3")
    assert posterior.query("r").closed_form == "Gamma(6, 4)"
    assert posterior.query("t[0] / 3").closed_form == "Beta(1, 3)"
    assert exact(posterior, "[E(t[4]), LogEvidence()]") == close([0.8, stats.betaprime(4, 2).logpdf(3)])


def test_a_sum_of_unlike_draws():
    posterior = ppl.infer("x ~ Exponential(1); y ~ Exponential(3); observe x + 2 * y == 2")
    evidence, first = (integral(lambda x, k=k: x**k * 1.5 * math.exp(x / 2 - 3), 0, 2) for k in (0, 1))
    assert_within_errors(posterior.query("E(x)"), first / evidence)
    assert_within_errors(posterior.query("LogEvidence()"), math.log(evidence))


@pytest.mark.parametrize(
    "evidence",
    [
        "min(a, b) == 0.5",
        "min([a, b]) == 0.5",
        "min(exp(a), exp(b)) == exp(0.5)",
        "max(exp(-[a, b])) == exp(-0.5)",
        "exp(-min(b, a)) == exp(-0.5)",
    ],
)
def test_the_first_of_two_failures(evidence):
    posterior = ppl.infer(f"a ~ Exponential(1); b ~ Exponential(2); observe {evidence}")
    assert posterior.query("[P(a > 0.5), E(a)]").value == close([2 / 3, 0.5 + 2 / 3])


def test_the_greatest_of_alike_draws():
    posterior = ppl.infer("x ~ Normal(0, 1, size=4); observe max(x) == 1")
    truth = [0.25 - 0.75 * Z.pdf(1) / Z.cdf(1), math.log(4 * Z.pdf(1) * Z.cdf(1) ** 3), 1]
    assert exact(posterior, "[E(x[2]), LogEvidence(), P(x[0] <= 1)]") == close(truth)


def test_the_first_failure_keeps_a_rate_conjugate():
    posterior = ppl.infer("r ~ Gamma(2, 1); t ~ Exponential(r, size=6); observe min(t) == 0.5")
    assert posterior.query("r").closed_form == "Gamma(3, 4)"
    assert exact(posterior, "LogEvidence()") == close(math.log(6 * 2 / 4**3))


def test_both_extremes():
    posterior = ppl.infer("u ~ Uniform(0, 1, size=4); observe max(u) == 0.9; observe min(u) == 0.2")
    assert exact(posterior, "[E(u[0]), LogEvidence()]") == close([0.55, math.log(12 * 0.7**2)])


@pytest.mark.parametrize(
    "evidence",
    [
        "x * y == 1",
        "x / y == 1",
        "exp(x * y) == 2",
        "exp(max(x, 0)) == 1",
        "max(x, 2 * x) == 1",
    ],
)
def test_what_stays_refused(evidence):
    with pytest.raises(ppl.PplError, match="no density"):
        ppl.infer(f"x ~ Normal(0, 1); y ~ Normal(0, 1); observe {evidence}").query("E(x)")


@pytest.mark.parametrize(
    "evidence", ["sigmoid(x) + y * 0 == 2", "1 / (1 + x) == 2", "x + y == -1", "max(x, y) == -1"]
)
def test_a_value_out_of_reach(evidence):
    with pytest.raises(ppl.PplError, match=r"impossible|probability zero"):
        ppl.infer(f"x ~ Exponential(1); y ~ Exponential(1); observe {evidence}").query("E(x)")
