import numpy as np
import pytest
from scipy import stats
from truth import assert_within_errors

import ppl

SEEN = np.array([1, 2, 2, 2, 3, 2, 2, 1])


@pytest.mark.parametrize("evidence", ["round(x) == y", "10 * round(x) == 10 * y"], ids=["bounds", "counts"])
def test_rounded_readings_with_an_unknown_mean_and_scale(evidence, tmp_path):
    mean, scale = np.linspace(-1, 5, 200)[:, None], np.linspace(0.01, 4, 200)
    above, below = (stats.norm.cdf(SEEN[:, None, None] + half, mean, scale) for half in (0.5, -0.5))
    weights = stats.norm.pdf(mean, 0, 5) * stats.halfnorm.pdf(scale, scale=2) * (above - below).prod(axis=0)
    model = f"m ~ Normal(0, 5); s ~ HalfNormal(2); x ~ Normal(m, s, size=8); observe {evidence}"
    fit = ppl.infer(model, {"y": SEEN}, ess=1000, max_time=600)
    fit.save(tmp_path / "rounded.fit")
    for posterior in fit, ppl.load_posterior(tmp_path / "rounded.fit"):
        result = posterior.query("E(s)")
        truth = weights.sum(axis=0) @ scale / weights.sum()
        if result.method == "quadrature":
            assert result.value == pytest.approx(truth, rel=1e-4)
        else:
            assert result.algorithm == "importance sampling"
            assert_within_errors(result, truth)
        assert (posterior.draws(100, names=["x"])["x"].round() == SEEN).all()
