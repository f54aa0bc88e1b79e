"""Questions of a posterior with one draw, which start from the panels of its evidence."""

import math

import pytest
from scipy import optimize, stats
from truth import close, integral

import ppl

RATE = "r ~ LogNormal(0, 1); observe [3, 5, 2] ~ Poisson(r); wait ~ Exponential(r); query 1"


def weight(r):
    return r**9 * math.exp(-3 * r - math.log(r) ** 2 / 2)


def mean(function, lower=0, upper=60):
    return integral(lambda r: function(r) * weight(r), lower, upper) / integral(weight, 0, 60)


def numerical(query, model=RATE):
    result = ppl.infer(model).query(query)
    assert (result.method, result.reliable) == ("quadrature", True)
    return result.value


def test_the_draws_own_quantiles_hold_in_both_tails():
    low, middle, high = numerical("Quantile(r, [1e-9, 0.5, 1 - 2^-30])")
    tails = [mean(lambda _: 1, *ends) for ends in ((0, low), (0, middle), (high, 60))]
    assert tails == pytest.approx([1e-9, 0.5, 2**-30], rel=1e-7, abs=0)


def test_a_quantile_of_what_has_a_closed_form_given_the_draw():
    truth = optimize.brentq(lambda t: mean(lambda r: math.exp(-r * t)) - 0.01, 0, 9, xtol=1e-13)
    assert numerical("Quantile(wait, 0.99)") == close(truth)


def test_a_peak_that_is_narrower_than_the_panels():
    truth = mean(lambda r: stats.norm.pdf(r, 4.1, 1e-4), 4.099, 4.101) * 1e-4 * math.sqrt(math.tau)
    assert numerical("E(1 + exp(-((r - 4.1) / 1e-4)^2 / 2))") == close(1 + truth)


def test_a_mean_that_rests_on_a_far_tail():
    assert numerical("E(r^40)") == close(mean(lambda r: r**40))


def test_a_quantile_beside_a_jump_of_the_weight():
    median = numerical("Median(r | r > 3.3)")
    assert mean(lambda _: 1, 3.3, median) == close(mean(lambda _: 1, median))
