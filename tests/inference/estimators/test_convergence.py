import numpy as np
import pytest
from scipy.signal import lfilter

from ppl.inference.estimators.convergence import convergence


def autoregressive(correlation, columns=1, times=1000):
    noise = np.random.default_rng(0).standard_normal((times + 200, 32, columns))
    return lfilter([1], [1, -correlation], noise, axis=0)[200:]


@pytest.mark.parametrize("correlation", [0.3, 0.9])
def test_the_bulk_size_of_an_autoregression_is_unmoved_by_a_heavy_tail(correlation):
    found = convergence(np.sinh(autoregressive(correlation)), 8)
    assert found.bulk == pytest.approx(32_000 * (1 - correlation) / (1 + correlation), rel=0.12)
    assert found.bulk < found.tail < 3 * found.bulk
    assert found.rhat < 1.01


def test_one_slow_column_among_many_is_found():
    draws = autoregressive(0.0, 300, 200)
    draws[..., 211] = autoregressive(0.8, 1, 200)[..., 0]
    assert convergence(draws, 8).bulk == pytest.approx(6400 / 9, rel=0.25)


@pytest.mark.parametrize(("shift", "scale"), [(2.0, 1.0), (0.0, 5.0)])
def test_a_lineage_with_another_place_or_spread_raises_rhat(shift, scale):
    draws = autoregressive(0.0, 1, 200)
    draws[:, 3::8] = shift + scale * draws[:, 3::8]
    found = convergence(draws, 8)
    assert found.rhat > 1.1
    assert found.within > 5000


def test_a_drift_that_all_chains_share_raises_rhat():
    assert convergence(autoregressive(0.0, 1, 200) + np.linspace(0, 2, 200)[:, None, None], 8).rhat > 1.1
