import numpy as np
import pytest
from scipy import stats
from truth import assert_within_errors

import ppl
from ppl.inference.conjugacy.gaussian import costs
from ppl.inference.conjugacy.gaussian.banded import BandedLeastSquares


def seasonal_design(size, random):
    """Sums of three neighbours, and then each unknown with two regressors. The columns are shuffled."""
    sums = np.hstack([sum(np.eye(size - 2, size, k) for k in range(3)), np.zeros((size - 2, 2))])
    seen = np.hstack([np.eye(size), random.normal(size=(size, 2))])
    return np.vstack([sums, seen])[:, random.permutation(size + 2)]


@pytest.mark.parametrize("stiffness", [1.0, 1e3, 1e7])
def test_the_band_agrees_with_dense_qr_however_stiff(stiffness):
    random = np.random.default_rng(0)
    design = seasonal_design(40, random)
    rows, columns = np.nonzero(design)
    solver = BandedLeastSquares(rows, columns, *design.shape)
    assert (solver.band, solver.border) == (2, 2)
    scales, offsets = np.where(np.arange(78) < 38, stiffness, 1.0), random.normal(size=78)
    (x,), (squares,), (log_determinant,) = solver.solve(
        design[rows, columns][None], scales[None], offsets[None]
    )
    upper = np.linalg.qr(np.column_stack([scales[:, None] * design, -offsets]), mode="r")
    assert x == pytest.approx(np.linalg.solve(upper[:-1, :-1], upper[:-1, -1]), abs=1e-6)
    assert squares == pytest.approx(upper[-1, -1] ** 2, rel=1e-6)
    assert log_determinant == pytest.approx(2 * np.log(np.abs(np.diag(upper)[:-1])).sum(), abs=1e-6)


AUTOREGRESSION = """
rho ~ Uniform(0, 1)
mu ~ Normal(1e6, 2)
x[0] ~ Normal(0, 1)
for t in 1..19 { x[t] ~ Normal(rho * x[t - 1], 1) }
observe y ~ Normal(mu + x, 0.5)
"""


def test_a_filtered_chain_agrees_with_an_integral(monkeypatch, without_quadrature):
    monkeypatch.setattr(costs, "of_factorising", lambda *_: np.inf)
    monkeypatch.setattr(costs, "of_sampling", lambda *_: np.inf)
    y, rhos = np.sin(np.arange(20) / 2) * 2, (np.arange(200) + 0.5) / 200
    likelihoods, means = [], []
    for rho in rhos:
        root = np.linalg.inv(np.eye(20) - rho * np.eye(20, k=-1))
        covariance = root @ root.T + 4 + 0.25 * np.eye(20)
        likelihoods.append(stats.multivariate_normal(cov=covariance).pdf(y))
        means.append((root @ root.T @ np.linalg.solve(covariance, y))[7])
    posterior = ppl.infer(AUTOREGRESSION, {"y": y + 1e6}, ess=1000)
    assert_within_errors(posterior.query("E(x[7])"), np.average(means, weights=likelihoods))
    assert_within_errors(posterior.query("E(rho)"), np.average(rhos, weights=likelihoods))
    assert_within_errors(posterior.query("LogEvidence()"), np.log(np.mean(likelihoods)))


def test_a_long_local_level_with_two_scales_is_filtered():
    random = np.random.default_rng(3)
    y = np.cumsum(0.2 * random.normal(size=250)) + random.normal(size=250)
    step, noise = np.meshgrid(np.linspace(0.01, 0.8, 80), np.linspace(0.6, 1.5, 60))
    mean, variance, log_weights = 0.0, 100.0, -(step**2 + noise**2) / 2
    for value in y:
        total = variance + noise**2
        log_weights += stats.norm.logpdf(value, mean, np.sqrt(total))
        mean, variance = mean + variance / total * (value - mean), variance * noise**2 / total + step**2
    model = """
    step ~ HalfNormal(1); noise ~ HalfNormal(1); x[0] ~ Normal(0, 10)
    for t in 1..249 { x[t] ~ Normal(x[t - 1], step) }
    observe y ~ Normal(x, noise)
    """
    posterior = ppl.infer(model, {"y": y}, ess=400, max_time=600)
    truth = np.average(mean, weights=np.exp(log_weights - log_weights.max()))
    assert_within_errors(posterior.query("E(x[249])"), truth)
    assert "it is filtered" in str(posterior.explain())
