"""Samples that are read only through statistics, or only seen to lie in intervals."""

import math

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import log_ndtr, ndtr

import ppl


def integral(function, lower, upper):
    return integrate.quad(function, lower, upper, epsabs=0, epsrel=1e-11)[0]


def normal_range_exceeds(width, count):
    def at_least(x):
        some_beyond = -math.expm1((count - 1) * math.log1p(-ndtr(-x - width) / ndtr(-x)))
        return count * stats.norm.pdf(x) * ndtr(-x) ** (count - 1) * some_beyond

    return integral(at_least, -14, 2)


@pytest.mark.parametrize(
    ("program", "truth"),
    [
        ("x ~ Normal(0, 1, size=5); query P(max(x) - min(x) > 12)", normal_range_exceeds(12, 5)),
        ("x ~ Exponential(2, size=10); s = sort(x); query P(s[5] - s[4] > 0.1)", math.exp(-1)),
        ("x ~ Uniform(2, 4, size=9); query P(max(x) - min(x) > 1.9999)", stats.beta(8, 2).sf(0.99995)),
        ("t ~ DiscreteUniform(1, 2); x ~ Normal(t, 1, size=5); query E(sort(x)[2])", 1.5),
        ("x ~ Uniform(0, 1, size=5); query P(x[0] == max(x))", 0.2),
        (
            "x ~ Normal(0, 1, size=6); y ~ Normal(3, 1, size=9); query P(var(x) / var(y) > 2)",
            stats.f(5, 8).sf(2),
        ),
        (
            "m ~ Normal(0, 3); x ~ Normal(m, 2, size=10); query P(abs(mean(x) - m) < 2 * sd(x) / sqrt(10))",
            2 * stats.t(9).cdf(2) - 1,
        ),
        ("x ~ Exponential(1, size=6); observe min(x) > 2; query E(sum(x))", 18),
        ("x ~ Exponential(1, size=4); observe floor(x) == [0, 1, 2, 0]; query E(x[2])", 3 - 1 / (math.e - 1)),
        ("x ~ Exponential(1, size=4); observe ceil(x) == [1, 1, 3, 1]; query E(x[2])", 3 - 1 / (math.e - 1)),
        ("x ~ Normal(0, 1); query P(round(max(x, 0.5)) == 0)", ndtr(0.5)),
        ("x ~ Normal(0, 1); query P(round(max(x, 0.5)) == 1)", ndtr(1.5) - ndtr(0.5)),
        ("x ~ Normal(0, 1); query P(x > 2 | round(min(x, 2.5)) == 2)", ndtr(-2) / ndtr(-1.5)),
        (
            "t ~ Uniform(1, 5); x ~ Uniform(0, t, size=6); observe max(x) < 2; query LogEvidence()",
            math.log((1 + integral(lambda t: (2 / t) ** 6, 2, 5)) / 4),
        ),
        (
            "n ~ DiscreteUniform(0, 6); x ~ Exponential(2, size=n); query P(sum(x) > 1)",
            stats.gamma.sf(1, range(1, 7), scale=0.5).sum() / 7,
        ),
        (
            "n ~ DiscreteUniform(0, 6); x ~ Exponential(2, size=n); query P(sum(-3 * x) < -3)",
            stats.gamma.sf(1, range(1, 7), scale=0.5).sum() / 7,
        ),
        ("n ~ DiscreteUniform(0, 6); x ~ Exponential(2, size=n); query P(sum(x) <= 0)", 1 / 7),
        (
            "n ~ DiscreteUniform(1, 6); x ~ Exponential(1); t = 0; for i in 1..n { t += x }; query P(t > 2)",
            np.exp(-2 / np.arange(1, 7)).mean(),
        ),
    ],
)
def test_it_is_exact(program, truth):
    (result,) = ppl.infer(program, method="exact").results
    assert result.value == pytest.approx(truth, rel=1e-7, abs=0)


def test_a_sample_that_is_also_read_otherwise_keeps_its_draws():
    (result,) = ppl.infer("x ~ Uniform(0, 1, size=5); query Cov(max(x), sum(x))", seed=1).results
    assert result.value == pytest.approx(5 / 84, abs=5 * result.mcse)


def test_latent_scores_are_integrated_out_under_the_sampler():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(40, 5))
    sign = np.sign(x[:, 0] + generator.normal(size=40))
    program = "b ~ Normal(0, 0.5, size=5); z ~ Normal(x @ b, 1); observe sign * z > 0; query E(b[0])"
    (result,) = ppl.infer(program, {"x": x, "sign": sign}, seed=1).results
    b = generator.normal(0, 0.5, (100_000, 5))
    weights = np.exp(log_ndtr(sign * (b @ x.T)).sum(axis=1))
    weights /= weights.sum()
    truth = weights @ b[:, 0]
    error = np.linalg.norm(weights * (b[:, 0] - truth))
    assert result.reliable
    assert result.value == pytest.approx(truth, abs=5 * math.hypot(error, result.mcse))


@pytest.mark.parametrize(
    ("program", "truth"),
    [
        ("x ~ Gamma(1e13, 1); query Var(sqrt(x))", 0.25),
        ("x ~ LogNormal(0, 1e-8); query Var(x ^ 2)", math.expm1(4e-16)),
    ],
)
def test_the_variance_of_a_power_of_a_narrow_draw_keeps_its_digits(program, truth):
    (result,) = ppl.infer(program).results
    assert result.value == pytest.approx(truth, rel=1e-7, abs=0)


def test_a_mean_that_diverges_in_the_far_tail_of_a_large_samples_maximum_is_flagged():
    with pytest.warns(ppl.PplWarning, match="does not exist"):
        ppl.infer("x ~ LogNormal(0, 1, size=6); query E(exp(max(x) / 100))", seed=1, ess=100)


def test_the_sampler_takes_a_sum_over_terms_that_bounds_have_made_constant():
    program = """x ~ LogNormal(0, 0.5, size=1); c ~ Bernoulli(0.6); observe 1 ~ Normal(x[0], 1)
    if c { observe x[0] > 0.25; observe x[0] < 1.25 }; query P(c)"""
    (result,) = ppl.infer(program, method="importance", ess=200, seed=0).results

    def weight(x):
        return math.exp(-2 * math.log(x) ** 2 - (x - 1) ** 2 / 2) / x

    inside, whole = 0.6 * integral(weight, 0.25, 1.25), 0.4 * integral(weight, 0, 20)
    assert result.value == pytest.approx(inside / (inside + whole), abs=5 * result.mcse)
