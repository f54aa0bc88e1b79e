import math
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats
from truth import assert_within_errors, close, exact, integral

import ppl
from ppl.inference.conjugacy.rules import RULES

PRIORS = {
    "Beta(2.5, 3)": stats.beta(2.5, 3),
    "Uniform(0, 1)": stats.uniform(),
    "Gamma(3, 2)": stats.gamma(3, scale=0.5),
    "Gamma(3, scale=2)": stats.gamma(3, scale=2),
    "Exponential(1.5)": stats.expon(scale=1 / 1.5),
    "ChiSquared(5)": stats.chi2(5),
    "InverseGamma(4, 3)": stats.invgamma(4, scale=3),
}
BETAS, GAMMAS, INVERSE = list(PRIORS)[:2], list(PRIORS)[2:6], list(PRIORS)[6:]
COUNTS, REALS = [2, 1, 3], [0.7, 1.9, 0.4]


class Pair(NamedTuple):
    rule: str
    priors: list
    likelihood: str
    truth: object
    data: list


PAIRS = [
    Pair("Bernoulli", BETAS, "Bernoulli(t)", stats.bernoulli, [1, 0, 1]),
    Pair("Bernoulli", BETAS, "Bernoulli(1 - t)", lambda t: stats.bernoulli(1 - t), [1, 0, 1]),
    Pair("Bernoulli", BETAS, "Categorical([t, 1 - t])", lambda t: stats.bernoulli(1 - t), [1, 0, 1]),
    Pair("Binomial", BETAS, "Binomial(4, 1 - t)", lambda t: stats.binom(4, 1 - t), COUNTS),
    Pair("NegativeBinomial", BETAS, "Geometric(t)", stats.geom, COUNTS),
    Pair(
        "NegativeBinomial", BETAS, "NegativeBinomial(2.5, 1 - t)", lambda t: stats.nbinom(2.5, 1 - t), COUNTS
    ),
    Pair("Poisson", GAMMAS, "Poisson(t * 3 / 2)", lambda t: stats.poisson(1.5 * t), COUNTS),
    Pair("Poisson", INVERSE, "Poisson(2 / t)", lambda t: stats.poisson(2 / t), COUNTS),
    Pair("Exponential", GAMMAS, "Exponential(2 * t)", lambda t: stats.expon(scale=0.5 / t), REALS),
    Pair("Exponential", INVERSE, "Exponential(scale=t)", lambda t: stats.expon(scale=t), REALS),
    Pair("Gamma", GAMMAS, "Gamma(2.5, t / 2)", lambda t: stats.gamma(2.5, scale=2 / t), REALS),
    Pair("InverseGamma", GAMMAS, "InverseGamma(3, 2 * t)", lambda t: stats.invgamma(3, scale=2 * t), REALS),
    Pair("Normal", GAMMAS, "Normal(1, precision=4 * t)", lambda t: stats.norm(1, 0.5 / t**0.5), REALS),
    Pair("Normal", INVERSE, "Normal(1, 2 * sqrt(t))", lambda t: stats.norm(1, 2 * t**0.5), REALS),
    Pair("Normal", INVERSE, "Normal(1, var=t)", lambda t: stats.norm(1, t**0.5), REALS),
    Pair("Residuals", INVERSE, "Normal(1, var=t)", lambda t: stats.norm(1, t**0.5), REALS * 20),
]


def density(law, x):
    return law.pmf(x) if hasattr(law, "pmf") else law.pdf(x)


def by_quadrature(prior, truth, data):
    """Gives the log evidence, and posterior expectations of functions of t."""
    t, weights = np.polynomial.legendre.leggauss(600)
    t = (t + 1) / 2
    if prior.support()[1] > 1:
        weights, t = weights * 2 * t / (1 - t) ** 3, (t / (1 - t)) ** 2
    else:
        weights, t = weights * math.pi / 2 * np.sin(math.pi * t), np.sin(math.pi * t / 2) ** 2
    weights = weights / 2 * prior.pdf(t) * density(truth(t), np.array(data)[:, None]).prod(axis=0)
    return math.log(weights.sum()), lambda function: weights @ function(t) / weights.sum()


def test_every_rule_is_held_to_the_truth():
    assert {pair.rule for pair in PAIRS} | {"Categorical", "Multinomial"} == set(RULES)


@pytest.mark.parametrize(("pair", "prior"), [(pair, prior) for pair in PAIRS for prior in pair.priors])
def test_posterior_evidence_and_prediction(pair, prior):
    model = f"t ~ {prior}; observe y ~ {pair.likelihood}; next ~ {pair.likelihood}"
    posterior = ppl.infer(model, {"y": pair.data})
    log_evidence, mean = by_quadrature(PRIORS[prior], pair.truth, pair.data)
    assert exact(posterior, "LogEvidence()") == close(log_evidence)
    assert exact(posterior, "E(t)") == close(mean(lambda t: t))
    assert exact(posterior, "Var(t)") == close(mean(lambda t: t * t) - mean(lambda t: t) ** 2, 1e-6)
    at_one = mean(lambda t: density(pair.truth(t), 1))
    assert exact(posterior, "Density(next, 1)") == close(at_one)
    assert exact(posterior, "P(next <= 0.5 + 1)") == close(mean(lambda t: pair.truth(t).cdf(1.5)))
    assert exact(posterior, "E(t | next == 1)") == close(
        mean(lambda t: t * density(pair.truth(t), 1)) / at_one
    )


@pytest.mark.parametrize("likelihood", ["[0, 2, 2, 1, 2] ~ Categorical(p)", "[1, 1, 3] ~ Multinomial(5, p)"])
def test_dirichlet(likelihood):
    posterior = ppl.infer(f"p ~ Dirichlet([1, 2, 0.5]); observe {likelihood}; k ~ Multinomial(2, p)")
    p = np.random.default_rng(0).dirichlet([1, 2, 0.5], 200_000)
    weights = (p ** [1, 1, 3]).prod(axis=1) * (20 if "Multi" in likelihood else 1)
    for query, values in [("E(p[2])", p[:, 2]), ("P(all(k == [1, 0, 1]))", 2 * p[:, 0] * p[:, 2])]:
        estimate = weights @ values / weights.sum()
        error = np.linalg.norm(weights * (values - estimate)) / weights.sum()
        assert exact(posterior, query) == pytest.approx(estimate, abs=4 * error)
    evidence = math.exp(exact(posterior, "LogEvidence()"))
    assert evidence == pytest.approx(weights.mean(), abs=4 * stats.sem(weights))


NEAR_MISSES = [
    ("Beta(2.5, 3)", "Bernoulli(t / 2)", lambda t: stats.bernoulli(t / 2), [1, 0, 0]),
    ("Beta(2.5, 3)", "Binomial(4, t^2)", lambda t: stats.binom(4, t * t), COUNTS),
    ("Beta(2.5, 3)", "Geometric(0.1 + 0.9 * t)", lambda t: stats.geom(0.1 + 0.9 * t), COUNTS),
    ("Beta(2.5, 3)", "Poisson(t)", stats.poisson, COUNTS),
    ("Beta(2.5, 3)", "Categorical([t / 2, 1 - t / 2])", lambda t: stats.bernoulli(1 - t / 2), [1, 0, 1]),
    ("Gamma(3, 2)", "Poisson(t + 1)", lambda t: stats.poisson(t + 1), COUNTS),
    ("Gamma(3, 2)", "NegativeBinomial(t, 0.5)", lambda t: stats.nbinom(t, 0.5), COUNTS),
    ("Gamma(3, 2)", "Exponential(scale=t)", lambda t: stats.expon(scale=t), REALS),
    ("Gamma(3, 2)", "Gamma(t, t)", lambda t: stats.gamma(t, scale=1 / t), REALS),
    ("Gamma(3, 2)", "InverseGamma(3, sqrt(t))", lambda t: stats.invgamma(3, scale=t**0.5), REALS),
    ("Gamma(3, 2)", "Normal(1, t)", lambda t: stats.norm(1, t), REALS),
    ("Gamma(3, 2)", "Normal(t, precision=t)", lambda t: stats.norm(t, t**-0.5), REALS * 20),
    ("InverseGamma(4, 3)", "Normal(1, t)", lambda t: stats.norm(1, t), REALS),
    (
        "Gamma(3, 2)",
        "Truncated(Exponential(t), upper=2)",
        lambda t: stats.truncexpon(2 * t, scale=1 / t),
        REALS,
    ),
]


@pytest.mark.usefixtures("without_quadrature")
@pytest.mark.parametrize(("prior", "likelihood", "truth", "data"), NEAR_MISSES)
def test_a_near_miss_is_sampled(prior, likelihood, truth, data):
    posterior = ppl.infer(f"t ~ {prior}; observe y ~ {likelihood}", {"y": data})
    log_evidence, mean = by_quadrature(PRIORS[prior], truth, data)
    assert posterior.query("E(t)").method == "importance"
    assert_within_errors(posterior.query("E(t)"), mean(lambda t: t))
    assert_within_errors(posterior.query("LogEvidence()"), log_evidence)


@pytest.mark.usefixtures("without_quadrature")
@pytest.mark.parametrize(
    "likelihood", ["0 ~ Categorical(weights=p^2)", "[1, 0] ~ Multinomial(1, p^2 / sum(p^2))"]
)
def test_a_near_miss_of_dirichlet_is_sampled(likelihood):
    result = ppl.infer(f"p ~ Dirichlet([1, 1]); observe {likelihood}").query("E(p[0])")
    assert result.method == "importance"
    assert_within_errors(result, 2 * integral(lambda t: t**3 / (t * t + (1 - t) ** 2), 0, 1))


@pytest.mark.parametrize(
    "model",
    [
        "p ~ Beta(1, 1); observe [1, 0, 1, 1, 1] ~ Bernoulli(p)",
        "p ~ Uniform(0, 1); for y in [1, 0, 1, 1, 1] { observe y ~ Bernoulli(p) }",
        "p ~ Beta(1, 1); observe 4 ~ Binomial(5, p)",
        "p ~ Beta(1, 1); observe 1 ~ Binomial(5, 1 - p)",
        "q ~ Beta(1, 1); p = 1 - q; observe 5 ~ Geometric(q)",
        "p ~ Beta(1, 1); observe 1 ~ NegativeBinomial(4, p)",
        "p ~ Beta(1, 1); y ~ Bernoulli(p, size=5); observe y == [1, 0, 1, 1, 1]",
        "p ~ Beta(1, 1); y ~ Bernoulli(p, size=5); observe sum(y) == 4",
        "p ~ Beta(1, 1); def flip() { return sample(Bernoulli(p)) }; observe not flip()\n"
        "for i in 1..4 { observe flip() }",
        "w ~ Dirichlet([1, 1]); p = w[1]; observe [1, 0, 1, 1, 1] ~ Categorical(w)",
        "p ~ Flat(0, 1); observe [1, 0, 1, missing, 1, 1] ~ Bernoulli(p)",
        'for k in ["a", "b"] { r[k] ~ Beta(1, 1) }; p = r["b"]\nobserve [4, 0] ~ Binomial(5, r[["b", "a"]])',
    ],
)
@pytest.mark.filterwarnings("ignore:.*missing value")
def test_one_model_written_many_ways(model):
    result = ppl.infer(model)["p"]
    assert (result.method, result.closed_form) == ("conjugate", "Beta(5, 2)")


@pytest.mark.usefixtures("without_quadrature")
def test_a_hierarchy_samples_only_its_hyperparameters():
    posterior = ppl.infer("a ~ Gamma(2, 1); p ~ Beta(a, 2, size=3); observe [1, 4, 2] ~ Binomial(5, p)")
    _, mean = by_quadrature(stats.gamma(2), lambda a: stats.betabinom(5, a, 2), [1, 4, 2])
    assert_within_errors(posterior.query("E(p[1])"), mean(lambda a: (a + 4) / (a + 7)))
    assert "so a must be sampled" in posterior.explain()


def test_predictions_that_share_a_parameter_are_dependent():
    posterior = ppl.infer(
        "p ~ Beta(2, 3); y ~ Bernoulli(p, size=12); k ~ Multinomial(4, sample(Dirichlet([1, 3])))"
    )
    assert exact(posterior, "P(sum(y) >= 9)") == close(stats.betabinom(12, 2, 3).sf(8))
    assert exact(posterior, "Var(sum(y))") == close(stats.betabinom(12, 2, 3).var())
    assert exact(posterior, "Var(k)") == close([stats.betabinom(4, 1, 3).var()] * 2)
