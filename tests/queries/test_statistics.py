import math

import numpy as np
import pytest
from scipy import optimize, stats
from truth import assert_within_errors, close, error_of, exact, flagged, integral

import ppl

MIXTURE = "z ~ Bernoulli(0.3); x ~ Normal(3 * z, 1 + z)"


def mixture_cdf(x):
    return 0.7 * stats.norm.cdf(x) + 0.3 * stats.norm.cdf(x, 3, 2)


def test_quantiles_of_a_mixture():
    levels = [1e-9, 0.5, 0.99]
    expected = [optimize.brentq(lambda x, q=q: mixture_cdf(x) - q, -30, 30, xtol=1e-14) for q in levels]
    assert exact(ppl.infer(MIXTURE), f"Quantile(x, {levels})") == close(expected)


def test_a_discrete_quantile_is_the_least_value_that_reaches_the_level():
    assert exact(ppl.infer("d ~ DiscreteUniform(1, 10)"), "Quantile(d, [0, 0.3, 0.31, 1])") == [1, 3, 4, 10]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("E(a * b)", 0.4 * 1.5),
        ("Var(a * b)", 0.2 * 3 - 0.36),
        ("E(a / b)", 0.4),
        ("Var(2 * a - b)", 4 * 0.04 + 0.75),
        ("E(exp(g))", math.exp(3)),
        ("E(g^2)", 5),
        ("E(10 if g > 1 else b)", 5.75),
        ("P(a > 0.5, g < 1)", stats.beta(2, 3).sf(0.5) / 2),
        ("P(g < -1 or g > 3)", 2 * stats.norm.sf(1)),
        ("Density(1 / b, 0.5)", stats.invgamma(3, scale=2).pdf(0.5)),
        ("Cov(b, sample(Poisson(2 * b)))", 1.5),
    ],
)
def test_closed_forms(query, expected):
    assert exact(ppl.infer("a ~ Beta(2, 3); b ~ Gamma(3, 2); g ~ Normal(1, 2)"), query) == close(expected)


@pytest.mark.usefixtures("without_quadrature")
def test_errors_are_carried_through_arithmetic():
    model = ppl.Model("a ~ Beta(2, 3); b ~ Beta(3, 2)")
    chance = integral(lambda x: stats.beta(2, 3).pdf(x) * stats.beta(3, 2).cdf(x), 0, 1)
    results = [model.infer(seed=seed, ess=200).query("P(a > b) / P(a < b)") for seed in range(100)]
    scores = np.array([(each.value - chance / (1 - chance)) / each.mcse for each in results])
    assert abs(scores.mean()) < 0.4
    assert 0.72 < scores.std() < 1.3
    assert model.infer().query("P(a > b) + P(a <= b)").mcse < 1e-12


@pytest.mark.usefixtures("without_quadrature")
def test_a_sampled_answer_inside_an_operator():
    result = ppl.infer("u ~ Uniform(0, 1)").query("E(u * E(sqrt(u * u * (sin(u)^2 + cos(u)^2))))")
    assert result.mcse > 0
    assert_within_errors(result, 0.25)


@pytest.mark.usefixtures("without_quadrature")
def test_a_sampled_density_and_quantile():
    posterior = ppl.infer("x ~ Normal(0, 1); y ~ Normal(0 * sin(x), 1)")
    assert_within_errors(posterior.query("Density(max(x, y), 0)"), stats.norm.pdf(0))
    assert_within_errors(posterior.query("Quantile(max(x, y), 0.25)"), 0)


@pytest.mark.usefixtures("without_quadrature")
def test_rare_events_get_more_draws_or_a_flag():
    model = "x ~ Normal(0, 1); y ~ Normal(0 * sin(x), 1)"
    assert_within_errors(ppl.infer(model).query("P(x^2 + y^2 > 14)"), math.exp(-7))
    assert_within_errors(ppl.infer(model).query("1e13 * P(x^2 + y^2 > 60)"), 1e13 * math.exp(-30))
    flagged(f"{model}; query P(x^2 + y^2 > 600)", "too few draws")


def test_a_probability_of_equality_offers_density():
    with pytest.warns(ppl.PplWarning, match="Density"):
        assert ppl.infer("x ~ Normal(0, 1)").query("P(x == 1)").value == 0


def test_fractions():
    posterior = ppl.infer("a ~ DiscreteUniform(1, 6); b ~ DiscreteUniform(1, 6)", fractions=True)
    assert posterior.query("[E(a | a > b), Cov(a, a + b)]").fraction == ["14/3", "35/12"]
    assert posterior.query("SD(a)").fraction is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("query P(x = 1)", "=="),
        ("query Interval(x, 95)", "0.95"),
        ("query E()", "missing"),
        ("query Cov(x)", "vector"),
        ("y = E(x)", "only be used in a query"),
        ("query x = 1", "cannot name a query"),
        ("query m = E(x); y = m", "only another query"),
        ("if x > 0 { query x }", "random condition"),
        ("query E(x | x > 1, x < 0)", "probability zero"),
        ("f ~ Flat(); query f", "improper"),
        ("f ~ Flat(); observe 1 ~ Normal(f, 1); query LogEvidence()", "improper"),
    ],
)
def test_mistakes(text, words):
    error = error_of(f"x ~ Normal(0, 1)\n{text}")
    assert error.line == 2
    assert words in str(error)


@pytest.mark.usefixtures("without_quadrature")
def test_exact_refuses_rather_than_sample():
    assert "no exact answer" in error_of("x ~ Normal(0, 1); query E(sin(x))", method="exact").message
    assert "squared" in error_of("x ~ Normal(0, 1); observe 1 ~ Normal(x^2, 1)", method="exact").message


def test_summaries():
    posterior = ppl.infer(f'{MIXTURE}; w ~ Categorical({{"a": 0.2, "b": 0.8}}, size=12); k ~ Poisson(3)')
    assert posterior["x"].closed_form == "Mixture([0.7, 0.3], [Normal(0, 1), Normal(3, 2)])"
    assert posterior["w"].mean[11] == pytest.approx({"a": 0.2, "b": 0.8})
    assert posterior["k"].table[2] == [2, pytest.approx(stats.poisson(3).pmf(2))]
    assert posterior.query("(z, w[0])").table[0] == [(False, "a"), pytest.approx(0.14)]


def test_moments_that_do_not_exist_may_cancel_or_have_no_weight():
    posterior = ppl.infer("x ~ Cauchy(0, 1); y ~ Normal(x, 1); b ~ Bernoulli(0.5)")
    assert exact(posterior, "[E(y - x), E(0 * x), E(b * x | not b)]") == [0, 0, 0]


def test_a_bound_on_a_count_ignores_round_off():
    assert exact(ppl.infer("k ~ Poisson(7)"), "P(k >= 0.07 * 100)") == close(stats.poisson(7).sf(6))


@pytest.mark.usefixtures("without_quadrature")
def test_a_mean_that_the_draws_cannot_show_is_flagged():
    flagged("x ~ Gamma(0.001, 1); query E(log(tanh(x)))", "too small for a float")
    flagged("x ~ Laplace(0, 1); query E(1e9 if x * x * x > 1e4 else 0)", "too few draws")


def test_a_prediction_of_many_trials():
    result = ppl.infer("p ~ Beta(50, 950); k ~ Binomial(20000, p)")["k"]
    running = np.cumsum(stats.betabinom.pmf(np.arange(20001), 20000, 50, 950))
    assert [result.median, *result.interval] == np.searchsorted(running, [0.5, 0.025, 0.975]).tolist()
    assert sum(chance for _, chance in result.table) == close(1)


def test_a_quantile_of_mixed_counts_is_whole():
    result = ppl.infer("b ~ Bernoulli(0.15); r ~ Gamma(3, [1, 3][b]); k ~ Poisson(r)")["k"]
    running = 0.85 * stats.nbinom.cdf(range(50), 3, 0.5) + 0.15 * stats.nbinom.cdf(range(50), 3, 0.75)
    assert [result.median, *result.interval] == np.searchsorted(running, [0.5, 0.025, 0.975]).tolist()
