import itertools
import math

import numpy as np
import pytest
from scipy import stats
from truth import assert_within_errors, close, error_of, exact, integral

import ppl


def conditioned(mean, covariance, design, noise, y):
    marginal = design @ covariance @ design.T + np.diag(noise**2)
    gain = covariance @ design.T @ np.linalg.inv(marginal)
    evidence = stats.multivariate_normal(design @ mean, marginal).logpdf(y)
    return mean + gain @ (y - design @ mean), covariance - gain @ design @ covariance, evidence


def assert_posterior(posterior, mean, covariance, evidence):
    assert exact(posterior, "E(x)") == close(mean)
    assert exact(posterior, "Cov(x)") == close(covariance, 1e-7)
    assert exact(posterior, "Var(x)") == close(np.diag(covariance))
    assert exact(posterior, "LogEvidence()") == close(evidence)


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_agree_with_dense_algebra(seed):
    random = np.random.default_rng(seed)
    size, rows = random.integers(2, 25, 2)
    links = np.tril(random.normal(size=(size, size)) * (random.random((size, size)) < 0.2), -1).round(2)
    design = (random.normal(size=(rows, size)) * (random.random((rows, size)) < 0.3)).round(2)
    shifts, sds, noise = random.normal(size=size), random.uniform(0.5, 2, size), random.uniform(0.5, 2, rows)
    y = random.normal(size=rows)
    parents = ["".join(f" + {w} * x[{j}]" for j, w in enumerate(row) if w) for row in links]
    lines = [f"x[{i}] ~ Normal(shifts[{i}]{each}, sds[{i}])" for i, each in enumerate(parents)]
    data = {"shifts": shifts, "sds": sds, "A": design, "noise": noise, "y": y}
    posterior = ppl.infer("\n".join([*lines, "observe y ~ Normal(A @ x, noise)"]), data)
    spread = np.linalg.inv(np.eye(size) - links)
    assert_posterior(posterior, *conditioned(spread @ shifts, spread * sds**2 @ spread.T, design, noise, y))


def test_a_smoother():
    y = np.random.default_rng(1).normal(size=120).cumsum()
    model = "x[0] ~ Normal(0, 1); for t in 1..119 { x[t] ~ Normal(x[t - 1], 1) }; observe y ~ Normal(x, 2)"
    walk = np.minimum.outer(np.arange(1.0, 121), np.arange(1, 121))
    assert_posterior(
        ppl.infer(model, {"y": y}), *conditioned(np.zeros(120), walk, np.eye(120), np.full(120, 2.0), y)
    )


@pytest.mark.parametrize("groups", [3, 40])
def test_sufficient_statistics_of_groups_with_slopes(groups):
    random = np.random.default_rng(2)
    g, u, y = (
        random.integers(0, groups, 400),
        random.normal(size=400) * (random.random(400) < 0.9),
        random.normal(size=400),
    )
    model = f"x ~ Normal(1, 2, size={groups + 1}); observe y ~ Normal(x[g] + x[{groups}] * u + 3, 0.5)"
    design = np.column_stack([np.eye(groups)[g], u])
    truth = conditioned(np.ones(groups + 1), 4 * np.eye(groups + 1), design, np.full(400, 0.5), y - 3)
    assert_posterior(ppl.infer(model, {"g": g, "u": u, "y": y}), *truth)


@pytest.mark.parametrize("rows", [8, 200])
def test_flat_priors_give_least_squares(rows):
    random = np.random.default_rng(3)
    u = random.normal(size=rows)
    y = 1 + 2 * u + random.normal(size=rows)
    model = "b ~ Flat(size=2); v ~ InverseGamma(1e-12, 1e-12); observe y ~ Normal(b[0] + b[1] * u, sqrt(v))"
    fit = stats.linregress(u, y)
    expected = stats.t(rows - 2, fit.slope, fit.stderr).interval(0.95)
    assert exact(ppl.infer(model, {"u": u, "y": y}), "Interval(b[1])") == close(expected)


def test_a_flat_sd_is_a_power_of_a_gamma():
    y = np.array([4.9, 5.6, 5.1, 4.4, 5.3, 6.0])
    posterior = ppl.infer("m ~ Flat(); s ~ Flat(lower=0); observe y ~ Normal(m, s)", {"y": y})

    def mass(power, upper=np.inf):
        return integral(lambda s: s ** (power - 5) * np.exp(-3 * y.var() / s**2), 0.01, upper)

    assert exact(posterior, "E(s)") == close(mass(1) / mass(0))
    assert exact(posterior, "P(s < 0.5)") == close(mass(0, 0.5) / mass(0))


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-6), (0, 1e9), (2.0**30, 1), (2.0**30, 2.0**-8)])
def test_scales_and_offsets_lose_no_digits(offset, scale):
    model = "a ~ Normal(c, 3 * s); b ~ Normal(a, s); observe c + s * [0.5, 1.25] ~ Normal([a, b], 0.3 * s)"
    posterior = ppl.infer(model, {"c": offset, "s": scale})
    mean, covariance, evidence = conditioned(
        np.zeros(2), np.array([[9.0, 9], [9, 10]]), np.eye(2), np.full(2, 0.3), [0.5, 1.25]
    )
    assert exact(posterior, "Var([a, b]) / s^2") == close(np.diag(covariance))
    assert exact(posterior, "LogEvidence() + 2 * log(s)") == close(evidence)
    assert exact(posterior, "E(b)") == pytest.approx(
        offset + scale * mean[1], abs=1e-9 * scale + 1e-15 * offset
    )


@pytest.mark.usefixtures("without_quadrature")
def test_unknown_scales_alone_are_sampled():
    y, se = np.array([2.8, 0.8, -0.3, 0.7]), np.array([1.5, 1.0, 1.6, 1.1])
    model = "m ~ Normal(0, 5); tau ~ HalfNormal(2); x ~ Normal(m, tau, size=4); observe y ~ Normal(x, se)"
    posterior = ppl.infer(model, {"y": y, "se": se})

    def weighted(tau, which):
        mean, _, evidence = conditioned(np.zeros(4), 25 + tau**2 * np.eye(4), np.eye(4), se, y)
        return np.exp(evidence - tau**2 / 8) * (1, mean[0])[which]

    total, first = (integral(lambda tau, k=k: weighted(tau, k), 0, 20) for k in (0, 1))
    assert_within_errors(posterior.query("E(x[0])"), first / total)
    assert "so tau must be sampled" in posterior.explain()


@pytest.mark.usefixtures("without_quadrature")
@pytest.mark.parametrize(("mean", "function"), [("x^2", np.square), ("x * x", np.square), ("abs(x)", np.abs)])
def test_a_nonlinear_mean_is_declined(mean, function):
    result = ppl.infer(f"x ~ Normal(1, 1); observe 2 ~ Normal({mean}, 1)").query("E(x)")

    def moment(k):
        return integral(lambda x: x**k * stats.norm.pdf(x, 1) * stats.norm.pdf(2, function(x)), -9, 9)

    assert result.method == "importance"
    assert_within_errors(result, moment(1) / moment(0))


def test_collinear_flat_priors_are_refused():
    assert "improper" in error_of("b ~ Flat(size=2); observe [1, 2] ~ Normal(b[0] + b[1], 1)").message


def test_a_small_mixture_is_exact():
    y = np.sin(np.arange(1, 9))
    model = "m ~ Normal([-1, 1], 1); w ~ Beta(1, 1); z ~ Bernoulli(w, size=8); observe y ~ Normal(m[z], 0.5)"
    weights, means = [], []
    for labels in itertools.product((0, 1), repeat=8):
        mean, _, evidence = conditioned(
            np.array([-1, 1]), np.eye(2), np.eye(2)[list(labels)], np.full(8, 0.5), y
        )
        weights.append(np.exp(evidence) / math.comb(8, sum(labels)))
        means.append(mean)
    assert exact(ppl.infer(model, {"y": y}), "E(m)") == close(np.average(means, 0, weights))
