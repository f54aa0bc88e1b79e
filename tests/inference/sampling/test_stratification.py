"""A region that the prior seldom reaches, and the likelihood favours, gets its due share."""

import numpy as np
import pytest
from inference.sampling.sampled import assert_evidence, assert_mean, sampled, used, values_of
from scipy import integrate, special, stats

from ppl.inference.sampling import stratification

tail = stats.norm.sf
X, XY = "x ~ Normal(0, 1)", "x ~ Normal(0, 1, size=2)"
ALARM = "observe 1 ~ Bernoulli(0.9 if {} else LOW)"
NESTED = "p = LOW\nif x[0] > 2.8 { if x[1] > 2.8 { p = 0.9 } }\nobserve 1 ~ Bernoulli(p)"


def with_a_quarter_in(model, chance):
    return model.replace("LOW", str(3 * 0.9 * chance / (1 - chance)))


@pytest.mark.parametrize(
    ("draws", "evidence", "holds", "chance"),
    [
        (X, ALARM.format("x < -6"), lambda x: x < -6, tail(6)),
        (XY, ALARM.format("x[0] + x[1] > 8"), lambda x: x.sum(axis=1) > 8, tail(8 / 2**0.5)),
        (X, ALARM.format("x > 5 or x < -5"), lambda x: np.abs(x) > 5, 2 * tail(5)),
        (XY, NESTED, lambda x: x.min(axis=1) > 2.8, tail(2.8) ** 2),
        ("x ~ Bernoulli(1e-8)", ALARM.format("x"), lambda x: x, 1e-8),
        ("x ~ Categorical([1 - 1e-8, 1e-8])", "observe 1 ~ Bernoulli([LOW, 0.9][x])", lambda x: x, 1e-8),
    ],
)
def test_a_rare_branch_holds_a_quarter(draws, evidence, holds, chance):
    found = sampled(with_a_quarter_in(f"{draws}\n{evidence}", chance))
    assert_mean(found, holds(values_of(found, "x")), 0.25)
    assert_evidence(found, np.log(4 * 0.9 * chance))


def test_a_branch_that_other_evidence_makes_rare():
    model = "x ~ Flat(); observe 0 ~ Logistic(x, 0.1); " + ALARM.format("x > 1.5")
    found = sampled(with_a_quarter_in(model, stats.logistic.sf(15)))
    assert_mean(found, values_of(found, "x") > 1.5, 0.25)


def test_a_smooth_step_far_in_the_tail():
    def density(x):
        return stats.norm.pdf(x) * (3e-9 + 0.9 * special.expit(20 * (x - 6)))

    below, above = (integrate.quad(density, *ends, epsabs=0)[0] for ends in ((-9, 3), (3, 9)))
    found = sampled(f"{X}; observe 1 ~ Bernoulli(3e-9 + 0.9 * sigmoid(20 * (x - 6)))")
    assert_mean(found, values_of(found, "x") > 3, above / (below + above))


def test_a_rare_branch_of_no_weight_is_left_alone():
    found = sampled(f"{X}; observe 1 ~ Bernoulli(0.9 if x > 5 else 0.3); observe 0 ~ Normal(x, 1)")
    assert not used(found, "strata")
    assert_mean(found, values_of(found, "x") ** 2, 0.5)


def test_too_many_strata_are_flagged(monkeypatch):
    monkeypatch.setattr(stratification, "_MOST_STRATA", 2)
    (problem,) = sampled(f"{XY}; observe [1, 1] ~ Bernoulli(1e-6 + 0.9 * (x > 5))").problems
    assert "not all could be sampled" in problem
