import numpy as np
import pytest
from scipy import stats

from ppl.inference.estimators.pareto import khat, khat_limit, smoothed


@pytest.mark.parametrize("shape", [-0.5, 0.0, 0.4, 1.0])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_shape_of_a_known_tail(shape, scale):
    values = scale * stats.genpareto.rvs(shape, size=100_000, random_state=1)
    assert khat(values) == pytest.approx(shape, abs=4 * (1 + abs(shape)) / np.sqrt(3 * np.sqrt(len(values))))


@pytest.mark.parametrize(
    "values", [[], [1.0], np.zeros(999), np.arange(4000) % 5, 1 + 1e-15 * np.arange(999)]
)
def test_few_distinct_values_have_no_tail(values):
    assert khat(np.array(values, float)) == -np.inf


def test_an_infinite_value_is_the_heaviest_tail():
    assert khat(np.append(np.ones(99), np.inf)) == np.inf


def test_the_limit_rises_with_the_count():
    assert [khat_limit(100), khat_limit(10**6)] == [0.5, 0.7]


def test_smoothing_tames_only_the_tail():
    weights = np.append(np.sort(stats.genpareto.rvs(0.3, size=3999, random_state=2)), 1e4)
    result, _ = smoothed(weights)
    assert np.array_equal(result[:3800], weights[:3800])
    assert result[-1] < 200


def test_draws_that_repeat_are_fitted_over_a_longer_tail():
    runs = np.random.default_rng(0).pareto(2, (60, 1000)).repeat(10, axis=1)
    short, long = (np.array([khat(each, efficiency) for each in runs]) for efficiency in (1, 0.1))
    assert long.mean() == pytest.approx(0.5, abs=0.08)
    assert np.square(long - 0.5).mean() < np.square(short - 0.5).mean() / 2
