"""Distributions, events and operators that are built from others, against SciPy or a sum by hand."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from truth import assert_within_errors, close, integral

import ppl

NORMAL = stats.norm()
PAIR = "Mixture([0.3, 0.7], [Normal(0, 1), Normal(2, 1)])"
CHOICE = "c ~ Bernoulli(0.3); d = Normal(0, 1) if c else Exponential(1)"
TABLE = "Categorical({5: 0.2, 1: 0.5, 3: 0.3})"
CHILD = "x ~ Normal(0, 1); y ~ Normal(x, 1)"
THREE = "x ~ Normal(0, 1, size=3); b = x > 1; k ~ DiscreteUniform(0, 2)"
SIGN = "x ~ Normal(0, 1); w ~ Normal(0, 2); y ~ Normal(0, 1)"
LOG_NORMAL = "m ~ Normal(0, 1); observe [1, 2, 5] ~ LogNormal(m, 1)"


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        (f"query cdf({TABLE}, 3)", 0.8),
        (f"x ~ Truncated({TABLE}, lower=2); query E(x)", 3.8),
        (f"query cdf({PAIR}, 1)", 0.3 * NORMAL.cdf(1) + 0.7 * NORMAL.cdf(-1)),
        (
            f"x ~ Truncated({PAIR}, lower=1); query P(x > 2)",
            (0.3 * NORMAL.sf(2) + 0.35) / (0.3 * NORMAL.sf(1) + 0.7 * NORMAL.sf(-1)),
        ),
        (f"{CHOICE}; x ~ Truncated(d, lower=1); query E(x)", 0.3 * NORMAL.pdf(1) / NORMAL.sf(1) + 0.7 * 2),
        ("query pdf(Shuffle([1, 2, 2, 3]), [2, 1, 2, 3])", 1 / 12),
        (f"{LOG_NORMAL}; query E(m)", np.log(10) / 4),
        (
            f"{LOG_NORMAL}; query LogEvidence()",
            stats.multivariate_normal.logpdf(np.log([1, 2, 5]), cov=np.eye(3) + 1) - np.log(10),
        ),
        (f"{CHILD}; query Var(P(x > 0, given=y))", 1 / 12),  # that chance is uniform
        (f"{CHILD}; query E(SD(x, given=y))", np.sqrt(0.5)),
        (f"{THREE}; query P(not b[k])", NORMAL.cdf(1)),
        (f"{THREE}; query P(not b[0] or not b[2])", 1 - NORMAL.sf(1) ** 2),
        (
            f"{SIGN}; observe (x if y > 0 else w) == 1; query P(y > 0)",
            NORMAL.pdf(1) / (NORMAL.pdf(1) + stats.norm.pdf(1, 0, 2)),
        ),
        ("p ~ Dirichlet([1, 2, 3], size=2); c ~ Categorical(p[0]); query P(c == 2)", 0.5),
    ],
)
def test_answers_without_draws(text, truth):
    (result,) = ppl.infer(text).results
    assert result.reliable
    assert result.method != "importance"
    assert result.value == close(truth)


def test_quadrature_finds_the_narrow_part_of_a_mixture():
    def density(m):
        return np.exp(-m * m / 2) * np.exp(-abs(1 - m) / 2) / 4

    # The Normal part is conjugate, and the Laplace part is integrated on each side of its kink.
    spike, sides = 0.3 * np.sqrt(2 * np.pi) * stats.norm.pdf(1, 0, np.hypot(1, 0.01)), ((-12, 1), (1, 12))
    mass = spike + 0.7 * sum(integral(density, *each) for each in sides)
    moment = spike / 1.0001 + 0.7 * sum(integral(lambda m: m * density(m), *each) for each in sides)
    mixture = "Mixture([0.3, 0.7], [Normal(m, 0.01), Laplace(m, 2)])"
    (result,) = ppl.infer(f"m ~ Normal(0, 1); factor logpdf({mixture}, 1); query E(m)").results
    assert (result.method, result.value) == ("quadrature", close(moment / mass))


def test_a_maximum_over_the_parameters_of_a_beta_that_is_integrated_out():
    y = [3, 5, 2, 7] * 8
    text = "a ~ Gamma(2, 1, size=2); p ~ Beta(a[0], a[1], size=32); observe y ~ Binomial(10, p)"
    counts = np.array(y)

    def loss(a):
        likelihood = special.betaln(a[0] + counts, a[1] + 10 - counts) - special.betaln(*a)
        return -likelihood.sum() - np.sum(np.log(a) - a)

    best = optimize.minimize(loss, [2, 2], bounds=[(0.1, 50)] * 2).x
    assert ppl.infer(text, {"y": y}).query("MAP(a)").value == close(best, 1e-4)


def test_a_maximum_of_trials_that_keep_both_chances():
    text = "m ~ Normal(0, 1); observe 9 ~ Binomial(10, 1 - exp(-exp(m))); query MAP(m)"
    best = optimize.minimize_scalar(lambda m: m * m / 2 - 9 * np.log(-np.expm1(-np.exp(m))) + np.exp(m)).x
    assert ppl.infer(text).results[0].value == close(best, 1e-5)


def test_the_summary_of_an_array_of_events():
    (result,) = ppl.infer("m ~ Normal(0, 1, size=30); query m > 1").results
    assert result.mean == close([NORMAL.sf(1)] * 30)
    assert result.sd == close([np.sqrt(NORMAL.sf(1) * NORMAL.cdf(1))] * 30)


def test_draws_of_a_solved_loop_s_counter():
    """The walk ends in each round with a chance of a half, so the counter is geometric."""
    text = """n = 0; s = 1
    while 0 < s < 3 { s += 1 if sample(Bernoulli(0.5)) else -1; n += 1 }
    x ~ Uniform(0, n, size=5); query E(max(x) * prod(x / n))"""
    assert_within_errors(ppl.infer(text, ess=1000).results[0], 2 * (10 / 11) / 2**5)


@pytest.mark.parametrize(
    ("law", "text"),
    [
        ("Bernoulli(logit=0)", "Bernoulli(0.5)"),
        ("Categorical(logit=[0, 1])", "Categorical(logit=[0, 1])"),
        ("MultivariateStudentT(4, [0, 0], [[2, 1], [1, 2]])",) * 2,
    ],
)
def test_closed_forms_are_written_as_programs_write_them(law, text):
    assert text in str(ppl.infer(f"x ~ {law}").results[0])


def test_a_truncated_normal_for_scipy():
    frozen = ppl.infer("x ~ Truncated(Normal(1, 2), 0, 3)").results[0].to_scipy()
    below, at, above = stats.norm.cdf([0, 2, 3], 1, 2)
    assert frozen.cdf(2) == close((at - below) / (above - below))
