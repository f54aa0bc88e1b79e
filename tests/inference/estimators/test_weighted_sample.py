import numpy as np
import pytest
from scipy import stats

from ppl.inference.estimators.weighted_sample import WeightedSample
from ppl.inference.estimators.weights import GROUPS, standard_error
from ppl.inference.report import Report

COUNT = 4000


def equally_weighted(x):
    return WeightedSample([x], np.ones(len(x)), np.arange(len(x)) % GROUPS)


@pytest.mark.parametrize("law", [stats.t(3), stats.t(5), stats.lognorm(1), stats.norm()])
def test_two_errors_cover_an_unflagged_sd(law):
    covered = []
    for x in law.rvs((200, COUNT), random_state=1):
        sample, squares, report = equally_weighted(x), (x - x.mean()) ** 2, Report()
        sample.check_tail(squares, report)
        rows = np.sqrt(sample.mean(squares))
        if not report.problems:
            covered.append(abs(rows[0] - law.std()) < 2 * standard_error(rows))
    assert len(covered) > 50
    assert np.mean(covered) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(covered))


def test_only_a_heavy_tail_widens_its_error():
    x = np.column_stack([law.rvs(COUNT, random_state=0) for law in (stats.norm(), stats.pareto(1.5))])
    plain = x.reshape(-1, GROUPS, 2).mean(axis=0).std(axis=0, ddof=1) / np.sqrt(GROUPS)
    rows = equally_weighted(x).mean(x)
    np.testing.assert_allclose(rows[0], x.mean(axis=0))
    assert standard_error(rows)[0] == pytest.approx(plain[0])
    assert standard_error(rows)[1] > 1.3 * plain[1]
