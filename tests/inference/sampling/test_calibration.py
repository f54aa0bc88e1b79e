"""Quick slices of benchmarks/calibration.py."""

import numpy as np
import pytest
from inference.sampling import calibration
from scipy import stats


@pytest.mark.parametrize(("name", "seeds"), [("logit coin", 30), ("skewed rate", 20), ("two modes", 10)])
def test_standard_errors_are_as_large_as_the_errors(name, seeds):
    scores, flagged = calibration.errors_in_standard_errors(name, range(seeds), ess=1000)
    least, most = stats.f.ppf([1e-4, 1 - 1e-4], seeds, 31 * seeds) * 31 / 29
    assert not flagged
    assert np.all((least < np.square(scores).mean(axis=0)) & (np.square(scores).mean(axis=0) < most))


def test_true_values_rank_uniformly_in_the_posterior():
    found = calibration.ranks("logistic regression", range(15), ess=200)
    assert min(calibration.uniformity(found).values()) > 0.001


def test_a_sampler_that_returns_the_prior_is_caught(monkeypatch):
    real = calibration.sampled
    blind = "b ~ Normal(0, 1.5, size=3); factor 1e-9 * b"
    monkeypatch.setattr(calibration, "sampled", lambda _, data, **options: real(blind, **options))
    p_values = calibration.uniformity(calibration.ranks("logistic regression", range(25), ess=200))
    assert p_values["log likelihood"] < 0.001 < p_values["b"]
