import itertools

import numpy as np
import pytest
from scipy import optimize, stats
from truth import close, error_of, exact, flagged

import ppl


def test_viterbi_agrees_with_every_path():
    y, moves = np.array([0.1, 1.3, 0.4, 2.2, 0.9, -0.3]), np.array([[0.8, 0.2], [0.3, 0.7]])
    model = """z[0] ~ Categorical([0.5, 0.5])
    for t in 1..5 { z[t] ~ Categorical(moves[z[t - 1]]) }
    observe y ~ Normal(1.5 * z, 0.7)"""

    def score(path):
        return (
            np.log(moves[path[:-1], path[1:]]).sum() + stats.norm.logpdf(y, 1.5 * np.array(path), 0.7).sum()
        )

    best = max(itertools.product((0, 1), repeat=6), key=score)
    assert exact(ppl.infer(model, {"y": y, "moves": moves}), "MAP(z)") == list(best)


def test_the_marginal_mode_is_not_the_joint_one():
    posterior = ppl.infer("(a, b) ~ Categorical({(0, 0): 0.4, (1, 0): 0.3, (1, 1): 0.3})")
    assert exact(posterior, "MAP(a, b)") == [0, 0]
    assert exact(posterior, "MAP(a)") == 1


def test_a_mode_has_no_jacobian():
    assert exact(ppl.infer("x ~ Gamma(3, 2)"), "MAP(log(x))") == close(0)


def test_others_are_integrated_out_or_must_be_named():
    y = np.array([4.9, 5.6, 5.1, 4.4, 5.3])
    model = "m ~ Flat(); s ~ HalfCauchy(1); observe y ~ Normal(m, s)"
    posterior = ppl.infer(model, {"y": y})
    assert posterior.query("MLE(m, s)").value == close([y.mean(), y.std()], 1e-5)
    assert posterior.query("MLE(s)").value == close(y.std(ddof=1), 1e-5)
    assert "name it too" in str(error_of(f"{model}; observe 5 ~ Cauchy(m, s); query MAP(m)", data={"y": y}))


def test_standard_errors_come_from_the_curvature():
    result = ppl.infer("p ~ Beta(5, 5); observe 30 ~ Binomial(100, p)").query("MLE(p)")
    assert result.value == close(0.3, 1e-5)
    assert result._details.standard_errors == close((0.3 * 0.7 / 100) ** 0.5, 1e-3)
    assert result._details.log_density == close(stats.binom(100, 0.3).logpmf(30), 1e-6)


def test_labels_are_summed_out_of_a_fit():
    y = np.array([-2.1, -1.7, 1.9, 2.2, 2.5, 0.3])
    model = "w ~ Beta(3, 3); observe y ~ Mixture([w, 1 - w], [Normal(-2, 1), Normal(2, 1)])"
    best = optimize.minimize_scalar(
        lambda w: -np.log(w * stats.norm.pdf(y, -2) + (1 - w) * stats.norm.pdf(y, 2)).sum(), bounds=(0, 1)
    )
    assert ppl.infer(model, {"y": y}).query("MLE(w)").value == close(best.x, 1e-4)


def test_a_discrete_likelihood_ignores_the_prior():
    sizes = np.arange(9, 200)
    best = sizes[(stats.binom.pmf(7, sizes, 0.3) * stats.binom.pmf(9, sizes, 0.3)).argmax()]
    assert exact(ppl.infer("n ~ Poisson(12); observe [7, 9] ~ Binomial(n, 0.3)"), "MLE(n)") == best


def test_a_discrete_and_a_continuous_variable_together():
    result = ppl.infer("z ~ Bernoulli(0.3); x ~ Normal(3 * z, 0.1 if z else 1)").query("MAP(z, x)")
    assert result.value == pytest.approx([1, 3], abs=1e-4)


def test_no_maximum_is_flagged():
    flagged("b ~ Normal(0, 1); observe [0, 1] ~ Bernoulli(logit=b * [-1, 1]); query MLE(b)", "maximum")
    flagged("p ~ Beta(1, 1); query MAP(p)", "maximum")


def test_a_likelihood_does_not_count_the_ways_to_a_value():
    model = "a ~ DiscreteUniform(1, 6); b ~ DiscreteUniform(1, 6); s = a + b; observe 11 ~ Normal(s, 3)"
    assert exact(ppl.infer(model), "MLE(s)") == 11
    assert "name all" in str(
        error_of("z ~ Bernoulli([0.5, 0.9]); observe 1 ~ Normal(sum(z), 1); query MLE(z[0])")
    )


def test_a_scale_that_rests_on_the_mean_moves_the_mode():
    assert ppl.infer("m ~ Normal(0, 1); x ~ Normal(m, exp(m))").query("MAP(m, x)").value == close(
        [-1, -1], 1e-5
    )


def test_the_mode_of_a_mixture():
    peak = optimize.brentq(
        lambda x: 0.7 * x * stats.norm.pdf(x) + 0.3 * (x - 3) * stats.norm.pdf(x, 3), -1, 1
    )
    assert exact(ppl.infer("z ~ Bernoulli(0.3); x ~ Normal(3 * z, 1)"), "MAP(x)") == pytest.approx(
        peak, abs=1e-8
    )


def test_a_likelihood_ignores_a_mixture_prior():
    model = "m ~ Mixture([0.5, 0.5], [Normal(0, 1), Normal(5, 1)]); observe [2, 3] ~ Normal(m, 1)"
    assert ppl.infer(model).query("MLE(m)").value == close(2.5, 1e-5)
