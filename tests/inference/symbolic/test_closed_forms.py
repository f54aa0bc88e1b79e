"""Sums, products, maps and order statistics of draws, against SciPy."""

import math

import numpy as np
import pytest
from scipy import special, stats
from truth import close, exact, integral

import ppl

DRAWS = """
a ~ Exponential(2); b ~ Exponential(2); c ~ Exponential(3); g ~ Gamma(2.5, 2); t ~ Exponential(2, size=4)
z ~ Normal(0, 1); y ~ Normal(1, 2); zs ~ Normal(0, 1, size=5); u ~ Uniform(0, 1); us ~ Uniform(0, 1, size=5)
l ~ LogNormal(1, 0.3); m ~ LogNormal(-1, 0.4); ls ~ LogNormal(0.1, 0.2, size=4); p ~ Beta(2, 3)
k ~ ChiSquared(3); h ~ Cauchy(1, 2); hs ~ Cauchy(0, 1, size=3); w ~ Weibull(2, 3, size=4); r ~ Pareto(3, 2)
n ~ Poisson(2); ns ~ Poisson([1, 2, 3.5]); f ~ NegativeBinomial(2, 0.4, size=2); gs ~ Geometric(0.25, size=3)
"""


@pytest.fixture(scope="module")
def prior():
    return ppl.infer(DRAWS)


def lognormal(mu, sigma):
    return stats.lognorm(sigma, scale=math.exp(mu))


def relatively(expected):
    return pytest.approx(np.asarray(expected, float), rel=1e-9, abs=0)


NAMED = [
    ("a + b", "Gamma(2, 2)", stats.gamma(2, scale=0.5)),
    ("a + 1.5 * c + g", "Gamma(4.5, 2)", stats.gamma(4.5, scale=0.5)),
    ("sum(t)", "Gamma(4, 2)", stats.gamma(4, scale=0.5)),
    ("t[0] + t[1] + t[2] + t[3]", "Gamma(4, 2)", stats.gamma(4, scale=0.5)),
    ("sum(t) - t[0]", "Gamma(3, 2)", stats.gamma(3, scale=0.5)),
    ("cumsum(t)[2]", "Gamma(3, 2)", stats.gamma(3, scale=0.5)),
    ("mean(t)", "Gamma(4, 8)", stats.gamma(4, scale=1 / 8)),
    ("1 / sum(t)", "InverseGamma(4, 2)", stats.invgamma(4, scale=2)),
    ("-sum(log(us))", "Gamma(5, 1)", stats.gamma(5)),
    ("z^2", "ChiSquared(1)", stats.chi2(1)),
    ("z * z", "ChiSquared(1)", stats.chi2(1)),
    ("(y - 1)^2", "Gamma(0.5, 0.125)", stats.chi2(1, scale=4)),
    ("sum(zs^2) + k", "ChiSquared(8)", stats.chi2(8)),
    ("abs(z)", "HalfNormal(1)", stats.halfnorm()),
    ("h - 2 * hs[0]", "Cauchy(1, 4)", stats.cauchy(1, 4)),
    ("mean(hs)", "Cauchy(0, 1)", stats.cauchy()),
    ("z / zs[0]", "Cauchy(0, 1)", stats.cauchy()),
    ("l * m", "LogNormal(0, 0.5)", lognormal(0, 0.5)),
    ("l / m", "LogNormal(2, 0.5)", lognormal(2, 0.5)),
    ("l * m * l / l", "LogNormal(0, 0.5)", lognormal(0, 0.5)),
    ("l * l", "LogNormal(2, 0.6)", lognormal(2, 0.6)),
    ("l^-2", "LogNormal(-2, 0.6)", lognormal(-2, 0.6)),
    ("sqrt(l * m)", "LogNormal(0, 0.25)", lognormal(0, 0.25)),
    ("prod(ls)", "LogNormal(0.4, 0.4)", lognormal(0.4, 0.4)),
    ("exp(z) * exp(y - z)", "LogNormal(1, 2)", lognormal(1, 2)),
    ("log(l * m)", "Normal(0, 0.5)", stats.norm(0, 0.5)),
    ("-log(u)", "Exponential(1)", stats.expon()),
    ("-log(1 - u) / 4", "Exponential(4)", stats.expon(scale=0.25)),
    ("log(r / 2)", "Exponential(3)", stats.expon(scale=1 / 3)),
    ("exp(a)", "Pareto(2, 1)", stats.pareto(2)),
    ("1 - exp(-a)", "Beta(1, 2)", stats.beta(1, 2)),
    ("u^2", "Beta(0.5, 1)", stats.beta(0.5, 1)),
    ("1 / u", "Pareto(1, 1)", stats.pareto(1)),
    ("1 / g", "InverseGamma(2.5, 2)", stats.invgamma(2.5, scale=2)),
    ("sqrt(2 * a)", "Weibull(2, 1)", stats.weibull_min(2)),
    ("logit(u)", "Logistic(0, 1)", stats.logistic()),
    ("min(a, c)", "Exponential(5)", stats.expon(scale=0.2)),
    ("min([a, b, c])", "Exponential(7)", stats.expon(scale=1 / 7)),
    ("min(min(t), 2 * a)", "Exponential(9)", stats.expon(scale=1 / 9)),
    ("min(w)", "Weibull(2, 1.5)", stats.weibull_min(2, scale=1.5)),
    ("max(us)", "Beta(5, 1)", stats.beta(5, 1)),
    ("sort(us)[1]", "Beta(2, 4)", stats.beta(2, 4)),
    ("median(us)", "Beta(3, 3)", stats.beta(3, 3)),
    ("max(u, us[0], 1 - us[1])", "Beta(3, 1)", stats.beta(3, 1)),
]


@pytest.mark.parametrize(("value", "text", "truth"), NAMED, ids=[each[0] for each in NAMED])
def test_a_named_family(prior, value, text, truth):
    result, points = prior.query(value), truth.ppf([1e-9, 0.3]).tolist()
    assert (result.closed_form, result.method) == (text, "conjugate")
    assert result.to_scipy().cdf(points) == relatively(truth.cdf(points))
    assert exact(prior, f"P({value} < {points[0]!r})") == pytest.approx(truth.cdf(points[0]), rel=1e-6)
    assert exact(prior, f"Density({value}, {points[1]!r})") == relatively(truth.pdf(points[1]))


@pytest.mark.parametrize(
    ("value", "text", "truth"),
    [
        ("n + sum(ns)", "Poisson(8.5)", stats.poisson(8.5)),
        ("f[0] + f[1]", "NegativeBinomial(4, 0.4)", stats.nbinom(4, 0.4)),
        ("sum(gs) - 3", "NegativeBinomial(3, 0.25)", stats.nbinom(3, 0.25)),
    ],
)
def test_a_sum_of_counts(prior, value, text, truth):
    assert prior.query(value).closed_form == text
    found = exact(prior, f"[P({value} == 4), P({value} <= 4), P({value} > 150)]")
    assert found == relatively([truth.pmf(4), truth.cdf(4), truth.sf(150)])


def test_a_sum_of_binomials():
    prior = ppl.infer("a ~ Binomial(3, 0.3); b ~ Bernoulli(0.3, size=4)")
    assert prior.query("a + sum(b)").closed_form == "Binomial(7, 0.3)"
    prior = ppl.infer("a ~ Binomial(20000, 0.3); b ~ Binomial(30000, 0.3)")
    assert prior.query("a + b").closed_form == "Binomial(50000, 0.3)"


Z, Y, A, C, G = (
    stats.norm(),
    stats.norm(1, 2),
    stats.expon(scale=0.5),
    stats.expon(scale=1 / 3),
    stats.gamma(2.5, scale=0.5),
)
P = stats.beta(2, 3)
UNNAMED = [
    ("sigmoid(y)", lambda x: Y.cdf(special.logit(x)), 1e-12, 0.6),
    ("1 / (1 + exp(-y))", lambda x: Y.cdf(special.logit(x)), 1e-12, 0.6),
    ("3 * log(g) + 1", lambda x: G.cdf(np.exp((x - 1) / 3)), -40, 1.5),
    ("1 / (1 + g)", lambda x: G.sf(1 / x - 1), 0.02, 0.4),
    ("(1 + g)^-2", lambda x: G.sf(x**-0.5 - 1), 0.001, 0.4),
    ("p / (1 - p)", lambda x: P.cdf(x / (1 + x)), 1e-13, 2),
    ("log((1 - p) / p)", lambda x: P.sf(special.expit(-x)), -9, 1),
    ("0.5^g", lambda x: G.sf(-np.log2(x)), 1e-9, 0.3),
    ("y^3", lambda x: Y.cdf(np.cbrt(x)), -8000, 2),
    ("y^2", lambda x: Y.cdf(x**0.5) - Y.cdf(-(x**0.5)), 1e-6, 2),
    ("abs(g - 1)", lambda x: G.cdf(1 + x) - G.cdf(1 - x), 1e-3, 1.5),
    ("a / c", lambda x: 2 * x / (2 * x + 3), 1e-12, 2),
    ("max(zs)", lambda x: Z.cdf(x) ** 5, -6, 1),
    ("median(zs)", lambda x: stats.binom(5, Z.cdf(x)).sf(2), -7, 0.3),
    ("-min(exp(zs))", lambda x: Z.sf(np.log(-x)) ** 5, -100, -0.5),
    ("max(a, c)", lambda x: A.cdf(x) * C.cdf(x), 1e-9, 0.7),
    ("max(a + b, c)", lambda x: stats.gamma(2, scale=0.5).cdf(x) * C.cdf(x), 1e-9, 0.7),
    ("max(min(a, b), c)", lambda x: A.cdf(2 * x) * C.cdf(x), 1e-9, 0.7),
    ("median([a, b, c])", lambda x: A.cdf(x) * (A.cdf(x) + 2 * A.sf(x) * C.cdf(x)), 1e-9, 0.7),
    ("sum(us)", lambda x: (x**5 - 5 * max(x - 1, 0) ** 5) / 120, 1e-4, 1.7),
    ("u - us[0]", lambda x: (1 + x) ** 2 / 2, -0.999, -0.2),
]


@pytest.mark.parametrize(("value", "cdf", "far", "near"), UNNAMED, ids=[each[0] for each in UNNAMED])
def test_a_distribution_with_no_name(prior, value, cdf, far, near):
    slope = (cdf(near + 1e-5) - cdf(near - 1e-5)) / 2e-5
    assert exact(prior, f"[P({value} < {far}), P({value} > {near})]") == relatively([cdf(far), 1 - cdf(near)])
    assert exact(prior, f"Density({value}, {near})") == close(slope, 1e-7)
    assert exact(prior, f"Quantile({value}, {float(cdf(near))!r})") == close(near)


def test_moments_of_order_statistics(prior):
    mean, square = (integral(lambda x, k=k: x**k * 5 * Z.pdf(x) * Z.cdf(x) ** 4, -9, 9) for k in (1, 2))
    assert exact(prior, "[E(max(zs)), Var(max(zs)), E(median(zs))]") == close([mean, square - mean**2, 0])
    assert exact(prior, "E(sort(t))") == close(np.cumsum(0.5 / np.arange(4, 0, -1)))
    assert exact(prior, "[E(max(a, c)), Var(sum(us))]") == close([1 / 2 + 1 / 3 - 1 / 5, 5 / 12])


def test_a_narrow_draw_among_wide_ones():
    prior = ppl.infer("x ~ Normal(0, 1); y ~ Normal(0.3, 1e-6)")
    assert exact(prior, "E(max(x, y))") == close(0.3 * Z.cdf(0.3) + Z.pdf(0.3))


def test_rows_are_summed_and_ranked_apart():
    prior = ppl.infer("x ~ Exponential([[1, 1], [2, 2], [4, 4]])")
    rates = np.array([1, 2, 4])
    assert exact(prior, "Median(sum(x, axis=1))") == close(stats.gamma(2).median() / rates)
    assert exact(prior, "Median(min(x, axis=0))") == close([math.log(2) / 7] * 2)
    assert exact(prior, "Median(max(x, axis=1))") == close(-math.log(1 - 0.5**0.5) / rates)


def test_a_rate_that_rests_on_a_discrete_draw():
    prior = ppl.infer("k ~ DiscreteUniform(1, 2); a ~ Exponential(k); b ~ Exponential(k)")
    assert prior.query("a + b").closed_form == "Mixture([0.5, 0.5], [Gamma(2, 1), Gamma(2, 2)])"


@pytest.mark.parametrize(
    ("model", "event"),
    [
        ("a ~ Exponential(1); b ~ Exponential(2)", "a + b > 1"),
        ("a ~ Exponential(1); b ~ Exponential(1)", "a - b > 1"),
        ("t ~ Exponential(1, size=3)", "sum(t) + t[0] > 3"),
        ("t ~ Exponential(1, size=3)", "min(t) * 3 + t[0] > 2"),
        ("t ~ Exponential(1, size=3)", "median([t[0], t[0], t[1]]) > 2"),
        ("t ~ Exponential(1, size=3)", "median(cumsum(t)) > 2"),
        ("t ~ Exponential(1, size=2)", "t[0] / sum(t) > 0.3"),
        ("r ~ Gamma(2, 1); t ~ Exponential(r, size=3)", "sum(t) > 2"),
        ("r ~ Gamma(2, 1); t ~ Exponential(r, size=3)", "median(t) > 2"),
        ("m ~ Normal(0, 1); x ~ Normal(m, 1, size=3)", "median(x) > 1"),
        ("x ~ MultivariateNormal([0, 0], [[1, 0.9], [0.9, 1]])", "sum(x^2) > 3"),
        ("x ~ Dirichlet([1, 1, 1])", "median(x) > 0.3"),
        ("z ~ Normal(0, 1); y ~ Normal(0, 1)", "z^2 + ((z + y) / sqrt(2))^2 > 4"),
        ("l ~ LogNormal(0, 1)", "l + log(l) > 2"),
        ("l ~ LogNormal(0, 1); m ~ LogNormal(log(l), 1)", "l * m > 4"),
        ("l ~ LogNormal(0, 1); m ~ LogNormal(0, 1)", "(l + 1) * m > 4"),
        ("a ~ Exponential(1); b ~ Exponential(1); observe a > b", "a + 2 * b > 3"),
        ("a ~ Exponential(1); b ~ Exponential(1); observe 1 ~ Normal(a, 1)", "a + b > 2"),
        ("a ~ Poisson(2); b ~ Poisson(2); observe a > 2", "a + b > 5"),
    ],
)
def test_shared_and_weighed_draws_are_not_taken_as_independent(model, event):
    found = ppl.infer(model, max_time=20).query(f"P({event})")  # so that less work goes into quadrature
    sampled = ppl.infer(model, method="importance", seed=5).query(f"P({event})")
    assert abs(found.value - sampled.value) < 4.5 * math.hypot(found.mcse or 0, sampled.mcse)


def test_a_lognormal_is_correlated_with_its_logarithm(prior):
    found = prior.query("Cov(l, log(l))")
    assert abs(found.value - 0.09 * math.exp(1.045)) < 4.5 * (found.mcse or 0) + 1e-9
    assert exact(prior, "Corr(log(l * m), log(m))") == close(0.8)


def test_a_prediction_from_a_huge_shape_keeps_its_digits():
    prior = ppl.infer("r ~ Gamma(3e14, 1e14); n ~ Poisson(r)")
    assert exact(prior, "P(n == 2)") == relatively(stats.poisson(3).pmf(2))
    assert (
        ppl.infer("r ~ Gamma(2, 1999); n ~ Poisson(r)").query("n").closed_form
        == "NegativeBinomial(2, 0.9995)"
    )


def test_moments_of_a_count_whose_mean_is_random():
    prior = ppl.infer("m ~ Gamma(3, 1); n ~ NegativeBinomial(2, mean=m)")
    assert exact(prior, "[E(n), Var(n)]") == close([3, 3 + 12 / 2 + 3])


@pytest.mark.parametrize(
    "event",
    [
        "2 * sigmoid(a) > 2 * sigmoid(b)",
        "exp(-a) + 3 < exp(-b) + 3",
        "1 - sigmoid(a) < 1 - sigmoid(b)",
        "sigmoid(a) / -3 + 1 < sigmoid(b) / -3 + 1",
    ],
)
def test_scaled_functions_compare_as_their_arguments(event):
    prior = ppl.infer("a ~ Normal(101, 1); b ~ Normal(100, 1)")
    assert exact(prior, f"P({event})") == close(Z.cdf(0.5**0.5))


@pytest.mark.parametrize(
    ("model", "query", "truth"),
    [
        ("r ~ Gamma(3, 1); t ~ Exponential(r, size=5)", "P(sum(t) > 2)", stats.betaprime(5, 3).sf(2)),
        ("r ~ Gamma(9, 3); n ~ Poisson(r, size=7)", "P(sum(n) > 30)", stats.nbinom(9, 0.3).sf(30)),
        ("r ~ Gamma(4, 8); t ~ Exponential(r, size=6)", "Median(min(t))", 8 / 6 * (2**0.25 - 1)),
        ("v = 100; for i in 1..20 { r ~ LogNormal(0.05, 0.2); v *= r }", "P(v < 100)", Z.cdf(-(0.8**-0.5))),
        ("v ~ Normal(0, 1, size=3)", "Median(sqrt(sum(v^2)))", stats.maxwell.median()),
        ("a ~ ChiSquared(5); b ~ ChiSquared(10)", "Quantile(2 * a / b, 0.95)", stats.f(5, 10).ppf(0.95)),
        ("y ~ Normal(40, 5)", "P(1 - sigmoid(y) < 1e-20)", Z.sf((20 * math.log(10) - 40) / 5)),
        ("a ~ Exponential(1)", "P(1 - exp(-a) < 1e-20)", 1e-20),
    ],
)
def test_a_course_problem(model, query, truth):
    assert exact(ppl.infer(model), query) == relatively(truth)


@pytest.mark.parametrize(
    ("model", "value"), [("x ~ Gamma(0.0005, 1)", "log(x)"), ("x ~ Normal(30, 1)", "log(1 - tanh(x))")]
)
@pytest.mark.filterwarnings("ignore:.*cannot be trusted")
def test_a_map_that_floats_cannot_follow_is_no_closed_form(model, value):
    assert ppl.infer(model).query(f"Median({value})").method != "conjugate"
