import numpy as np
import pytest
from scipy import stats
from truth import assert_within_errors

import ppl
from ppl.inference import sampled_component

COUNTS = np.array([[5, 7, 4], [9, 8, 11], [2, 4, 3]])
MODEL = """
lam ~ LogNormal(2.5, 0.4)
p ~ Beta(4, 4)
for i in 0..2 {
    n[i] ~ Poisson(lam)
    observe y[i] ~ Binomial(n[i], p)
}
"""


def truths():
    """The means of p and n[0], and the log evidence, on a grid."""
    n, p, lam = np.arange(200), (np.arange(100) + 0.5) / 100, (np.arange(500) + 0.5) / 5
    priors = stats.poisson.pmf(n, lam[:, None])
    seen = stats.binom.pmf(COUNTS[:, :, None, None], n[:, None], p).prod(axis=1)
    rest = np.outer(stats.lognorm.pdf(lam, 0.4, scale=np.exp(2.5)), stats.beta.pdf(p, 4, 4)) / 500
    rest *= (priors @ seen[1]) * (priors @ seen[2])
    joint = rest * (priors @ seen[0])
    evidence = joint.sum()
    return (
        joint.sum(axis=0) @ p / evidence,
        (rest * (priors * n @ seen[0])).sum() / evidence,
        np.log(evidence),
    )


@pytest.fixture
def narrow_windows(monkeypatch):
    pilot = sampled_component.pilot_values

    def too_sure(*args):
        return {each: values.min(axis=0, keepdims=True) for each, values in pilot(*args).items()}

    monkeypatch.setattr(sampled_component, "pilot_values", too_sure)


def test_windows_that_start_too_narrow_are_widened(narrow_windows):
    posterior = ppl.infer(MODEL, {"y": COUNTS}, ess=1000, max_time=600)
    for query, truth in zip(["E(p)", "E(n[0])", "LogEvidence()"], truths()):
        assert_within_errors(posterior.query(query), truth)


def test_a_pressed_window_is_flagged_when_no_time_is_left(narrow_windows, monkeypatch):
    monkeypatch.setattr(sampled_component, "_LEAST_TIME_TO_WIDEN", 2.0)
    with pytest.warns(ppl.PplWarning, match="reaches the end of the values"):
        assert not ppl.infer(MODEL, {"y": COUNTS}, ess=400, max_time=600).query("E(p)").reliable


def test_counts_far_away_behind_a_rare_switch_are_found(narrow_windows):
    """Either way a count is thinned to Poisson(rate / 2), so the switch keeps its prior."""
    model = """
    rate ~ Gamma(8, 1)
    boom ~ Bernoulli(0.05, size=3)
    n ~ Poisson(rate * where(boom, 20, 1))
    observe [3, 4, 2] ~ Binomial(n, where(boom, 0.025, 0.5))
    """
    result = ppl.infer(model, ess=2000, max_time=600).query("E(n[0])")
    assert_within_errors(result, 3 + (8 + 9) / (1 + 1.5) * (0.95 * 0.5 + 0.05 * 19.5))
