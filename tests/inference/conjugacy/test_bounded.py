"""Conjugate priors with bounds, against quadrature."""

import math

import pytest
from scipy import stats
from truth import close, exact, integral

import ppl


def flips(p):
    return stats.binom(10, p).pmf(7)


def counts(rate):
    return stats.poisson(2 * rate).pmf([3, 5]).prod()


def ends(theta):
    return theta**-3.0


def truncated(whole, lower, upper):
    return lambda x: whole.pdf(x) / (whole.cdf(upper) - whole.cdf(lower))


FLIPS, COUNTS, ENDS = "7 ~ Binomial(10, x)", "[3, 5] ~ Poisson(2 * x)", "[1, 3, 2] ~ Uniform(0, x)"


@pytest.mark.parametrize(
    ("prior", "data", "density", "likelihood", "lower", "upper"),
    [
        ("Uniform(0.2, 0.6)", FLIPS, lambda x: 2.5, flips, 0.2, 0.6),
        ("Uniform(0.2, 0.6)", "3 ~ Binomial(10, 1 - x)", lambda x: 2.5, flips, 0.2, 0.6),
        ("Truncated(Beta(2, 3), lower=0.5)", FLIPS, truncated(stats.beta(2, 3), 0.5, 1), flips, 0.5, 1),
        ("Uniform(1, 4)", COUNTS, lambda x: 1 / 3, counts, 1, 4),
        ("Uniform(0, 1)", COUNTS, lambda x: 1, counts, 0, 1),
        ("Truncated(Gamma(2, 1), upper=2)", COUNTS, truncated(stats.gamma(2), 0, 2), counts, 0, 2),
        ("Truncated(Exponential(1), 1, 3)", COUNTS, truncated(stats.expon(), 1, 3), counts, 1, 3),
        (
            "Uniform(1, 4)",
            "[1, -2, 3] ~ Normal(0, x)",
            lambda x: 1 / 3,
            lambda x: stats.norm(0, x).pdf([1, -2, 3]).prod(),
            1,
            4,
        ),
        (
            "Uniform(1, 4)",
            "[1, 2] ~ Exponential(scale=x)",
            lambda x: 1 / 3,
            lambda x: math.exp(-3 / x) / x**2,
            1,
            4,
        ),
        ("Pareto(2, 1)", ENDS, stats.pareto(2).pdf, ends, 3, math.inf),
        ("Pareto(2, 5)", ENDS, stats.pareto(2, scale=5).pdf, ends, 5, math.inf),
        ("Uniform(0, 10)", ENDS, lambda x: 0.1, ends, 3, 10),
        ("Flat(lower=0)", ENDS, lambda x: 1, ends, 3, math.inf),
    ],
)
def test_a_posterior_and_its_evidence(prior, data, density, likelihood, lower, upper):
    posterior = ppl.infer(f"x ~ {prior}; observe {data}")
    evidence, first = (
        integral(lambda x, k=k: x**k * density(x) * likelihood(x), lower, upper) for k in (0, 1)
    )
    if not prior.startswith("Flat"):
        assert exact(posterior, "LogEvidence()") == close(math.log(evidence))
    median = exact(posterior, "Median(x)")
    assert integral(lambda x: density(x) * likelihood(x), lower, median) == close(evidence / 2)
    assert posterior.query("E(x)").value == close(first / evidence)


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (f"x ~ Uniform(0.2, 0.6); observe {FLIPS}", "Truncated(Beta(8, 4), lower=0.2, upper=0.6)"),
        (f"x ~ Uniform(1, 4); observe {COUNTS}", "Truncated(Gamma(9, 4), lower=1, upper=4)"),
        (f"x ~ Pareto(2, 1); observe {ENDS}", "Pareto(5, 3)"),
        ("x ~ Pareto(2, 1); for v in [1, 3, 2] { observe v ~ Uniform(0, x) }", "Pareto(5, 3)"),
        ("x ~ Pareto(2, 1); y ~ Uniform(0, x); observe y == 3", "Pareto(3, 3)"),
        ("t ~ Pareto(2, 1, size=2); observe [4, 3, 2] ~ Uniform(0, t[[0, 1, 1]]); x = t[1]", "Pareto(4, 3)"),
    ],
)
def test_it_shows_as_a_closed_form(model, text):
    assert ppl.infer(model).query("x").closed_form == text


def test_a_choice_between_bounded_priors():
    model = "k ~ Bernoulli(0.5); x ~ Uniform(0.5 * k, 0.5 + 0.5 * k); observe 7 ~ Binomial(10, x)"
    assert exact(ppl.infer(model), "P(k)") == close(stats.beta(8, 4).sf(0.5))


@pytest.mark.parametrize("model", ["x ~ Uniform(0, 2)", "x ~ Pareto(2, 1); observe -1 ~ Uniform(0, x)"])
def test_data_that_no_end_allows(model):
    with pytest.raises(ppl.PplError, match=r"impossible|probability zero"):
        ppl.infer(f"{model}; observe {ENDS}").query("E(x)")
