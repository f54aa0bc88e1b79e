import math

import numpy as np
import pytest
from scipy import stats
from truth import assert_within_errors, close, error_of, exact, integral

import ppl


def mixture(x):
    return 0.7 * stats.norm.pdf(x) + 0.3 * stats.norm.pdf(x, 3)


def test_tables():
    posterior = ppl.infer("a ~ Categorical([0.2, 0.5, 0.3]); b ~ Bernoulli([0.1, 0.5, 0.8][a])")
    joint = np.array([[0.18, 0.02], [0.25, 0.25], [0.06, 0.24]])
    whole, first, second = (stats.entropy(p) for p in (joint.ravel(), joint.sum(1), joint.sum(0)))
    assert exact(posterior, "Entropy(a, b, base=2)") == close(whole / math.log(2))
    assert exact(posterior, "CondEntropy(a, b)") == close(whole - second)
    assert exact(posterior, "MutualInfo(a, b)") == close(first + second - whole)
    assert exact(posterior, "KL(a, DiscreteUniform(0, 3))") == close(math.log(4) - first)
    assert exact(posterior, "KL(a, b)") == math.inf


def test_a_class_and_its_feature():
    posterior = ppl.infer("z ~ Bernoulli(0.3); x ~ Normal(3 * z, 1)")
    entropy = integral(lambda x: -mixture(x) * np.log(mixture(x)), -12, 15)
    assert exact(posterior, "Entropy(x)") == close(entropy)
    assert exact(posterior, "MutualInfo(z, x)") == close(entropy - stats.norm.entropy())
    cross = integral(lambda x: -mixture(x) * stats.norm.logpdf(x, 0, 2), -12, 15)
    assert exact(posterior, "KL(x, Normal(0, 2))") == close(cross - entropy)


def test_joint_gaussians():
    posterior = ppl.infer("x ~ Normal(0, 1); y ~ Normal(x, 2)")
    assert exact(posterior, "Entropy(x, y)") == close(
        stats.multivariate_normal(cov=[[1, 1], [1, 5]]).entropy()
    )
    assert exact(posterior, "MutualInfo(x, y)") == close(-math.log(1 - 1 / 5) / 2)
    assert exact(posterior, "KL([x, y], Normal(0, 1, size=2))") == close((6 - 2 - math.log(4)) / 2)


def test_draws_give_an_estimate_or_a_refusal():
    assert_within_errors(
        ppl.infer("u ~ Uniform(0, 1)").query("Entropy(floor(4 * u * u))"),
        stats.entropy(np.diff(np.sqrt(range(5)))),
    )
    assert "cannot be estimated" in error_of("x ~ Normal(0, 1); query Entropy(sin(x))").message


def test_a_bare_condition_offers_conditional_entropy():
    with pytest.warns(ppl.PplWarning, match="CondEntropy"):
        ppl.infer("a ~ Bernoulli(0.5); b ~ Bernoulli(0.5); query Entropy(a | b)")


def test_many_narrow_peaks():
    posterior = ppl.infer("k ~ DiscreteUniform(1, 40); x ~ Normal(k, 0.01)")
    assert exact(posterior, "Entropy(x)") == close(math.log(40) + stats.norm(0, 0.01).entropy())


def test_maps_meet_by_key():
    posterior = ppl.infer(
        "a ~ Normal(0, 1); b ~ Normal(5, 2); c ~ Bernoulli(0.2); d ~ Bernoulli(0.7); "
        'p = {"a": a, "b": b}; q = {"b": b, "a": a}'
    )
    assert exact(posterior, "KL(p, q)") == close(0)
    assert exact(posterior, 'KL({"in": p}, {"in": q})') == close(0)
    assert exact(posterior, 'KL(Dirichlet({"a": 1, "b": 4}), Dirichlet({"b": 4, "a": 1}))') == close(0)
    assert exact(posterior, "Cov(p, q)") == pytest.approx({"a": 1, "b": 4})
    assert exact(posterior, "Corr(p, q)") == pytest.approx({"a": 1, "b": 1})
    peak = 1 / math.sqrt(math.tau)
    assert exact(posterior, 'Density(p, {"b": 5, "a": 0})') == pytest.approx({"a": peak, "b": peak / 2})
    masses = exact(posterior, 'Density({"c": c, "d": d}, {"d": 1, "c": 0})')
    assert masses == pytest.approx({"c": 0.8, "d": 0.7})
    with pytest.raises(ppl.PplError, match="same keys"):
        posterior.query('KL(p, {"a": a, "z": b})')


@pytest.mark.parametrize("query", ["CondEntropy(k, c)", "Entropy(k, given=c)", "KL(k, j)"])
def test_a_sampled_measure_allows_for_an_outcome_that_no_draw_had(query):
    model = "k = 1 + 2 * sample(Bernoulli(1e-6)); j = 1 + 2 * sample(Bernoulli(1e-7)); c ~ Bernoulli(0.5)"
    result = ppl.infer(f"{model}; query 1", method="importance").query(query)
    truth = stats.entropy([1e-6, 1 - 1e-6], [1e-7, 1 - 1e-7] if "KL" in query else None)
    assert abs(result.value - truth) < result.mcse < 0.01
