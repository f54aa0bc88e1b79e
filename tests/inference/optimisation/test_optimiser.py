import numpy as np
import pytest
from inference.sampling.sampled import terms_of
from scipy import optimize, special, stats

from ppl.graph.stochastic import family_of, observation, origin_of
from ppl.graph.traverse import draws_under
from ppl.inference.optimisation.optimiser import maximise
from ppl.options import Options


def fitted(text, prior=False, **data):
    terms = terms_of(text, **data)
    draws = draws_under(terms)
    priors = [observation(family_of(each), each, each.args, origin_of(each)) for each in draws if prior]
    return maximise(terms + priors, draws, Options(max_time=120))


def flat(arrays):
    return np.concatenate([np.ravel(each) for each in arrays])


def test_a_logistic_regression_with_its_standard_errors():
    generator = np.random.default_rng(0)
    X = np.column_stack([np.ones(80), generator.normal(2000, 10, 80)])
    y = generator.binomial(1, special.expit((X[:, 1] - 2000) / 10))
    b = np.zeros(2)
    for _ in range(30):
        p = special.expit(X @ b)
        covariance = np.linalg.inv(X.T * p * (1 - p) @ X)
        b += covariance @ X.T @ (y - p)
    fit = fitted("b ~ Flat(size=2); observe y ~ Bernoulli(logit=X @ b)", X=X, y=y)
    assert not fit.problems
    np.testing.assert_allclose(fit.values[0], b, rtol=1e-7)
    np.testing.assert_allclose(fit.standard_errors[0], np.sqrt(np.diagonal(covariance)), rtol=1e-4)
    assert fit.log_density == pytest.approx(stats.bernoulli.logpmf(y, p).sum())


def test_a_prior_counts_without_a_jacobian():
    fit = fitted("rate ~ Gamma(3, 2); observe [4, 6] ~ Poisson(rate)", prior=True)
    assert flat(fit.values) == pytest.approx([12 / 4])
    assert flat(fit.standard_errors) == pytest.approx([np.sqrt(12) / 4], rel=1e-5)


def test_many_coefficients():
    generator = np.random.default_rng(1)
    X, y = generator.normal(size=(300, 30)), generator.poisson(2, 300)
    fit = fitted("b ~ Normal(0, 0.5, size=30); observe y ~ Poisson(exp(X @ b))", prior=True, X=X, y=y)
    best = optimize.root(lambda b: X.T @ (y - np.exp(X @ b)) - 4 * b, np.zeros(30), tol=1e-13).x
    assert not fit.problems
    np.testing.assert_allclose(fit.values[0], best, atol=1e-8)


@pytest.mark.parametrize(
    ("model", "best"),
    [
        ("p ~ Dirichlet(ones(4)); observe [0, 0, 1, 3] ~ Categorical(p)", [0.5, 0.25, 0, 0.25]),
        ("p ~ Dirichlet(ones(4)); observe [1, 0, 1] ~ Categorical(p)", [1 / 3, 2 / 3, 0, 0]),
        ("p ~ Beta(2, 2); observe [1, 1, 1] ~ Bernoulli(p)", [1]),
        ("a ~ Flat(); b ~ Flat(); observe [1, 3.5, 2] ~ Uniform(a, b)", [1, 3.5]),
        ("a ~ Flat(size=2); observe a[0] < a[1]; observe [2, 1] ~ Normal(a, 1)", [1.5, 1.5]),
        ("a ~ Normal(0, 1, size=2); observe sum(a^2) < 1; observe [3, 4] ~ Normal(a, 1)", [0.6, 0.8]),
        (
            "a ~ Flat(size=2); observe [1, 3.5, 2, 7, 9, 4, 11] ~ Laplace(a[0] + a[1] * (1..7), 1)",
            [-2 / 3, 5 / 3],
        ),
        ("m ~ Flat(); s ~ Flat(lower=0); observe [1e-12, 3e-12] ~ Normal(m, s)", [2e-12, 1e-12]),
        ("w ~ Uniform(0, 10); x = sqrt(1..8) * 3; observe sin(7.3 * x) ~ Normal(sin(w * x), 0.1)", [7.3]),
    ],
)
def test_a_maximum_on_an_edge_at_a_kink_or_among_many(model, best):
    fit = fitted(model)
    assert not fit.problems
    np.testing.assert_allclose(flat(fit.values), best, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("a ~ Flat(size=2); observe [0, 0, 1, 1] ~ Bernoulli(logit=a[0] + a[1] * [1, 2, 3, 4])", "no single"),
        ("a ~ Flat(size=2); observe [0, 1, 1, 1] ~ Bernoulli(logit=a[0] + a[1] * [0, 0, 1, 1])", "no single"),
        ("a ~ Flat(); b ~ Flat(); observe [1.3, 2] ~ Normal(a + b, 1)", "`a`, `b`"),
        ("a ~ Flat(); b ~ Flat(); observe [1.3, 2] ~ Normal(a * b, 1)", "`a`, `b`"),
        ("a ~ Flat(); observe [1, 2, 3, 4] ~ Laplace(a, 1)", "no single"),
        ("s ~ HalfNormal(1); observe 0 ~ Normal(0, s)", "without bound"),
        ("p ~ Beta(1, 1); observe p ~ Beta(1.5, 0.5)", "without bound"),
    ],
)
def test_the_lack_of_a_maximum_is_flagged(model, words):
    (problem,) = fitted(model).problems
    assert words in problem
