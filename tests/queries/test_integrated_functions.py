"""A continuous given=, Mode, HDI and plots, where they need an integral for each value."""

import math

import numpy as np
import pytest
from scipy import optimize, stats
from truth import assert_within_errors, error_of, flagged, integral

import ppl

SIGNAL = "t ~ Gamma(3, 1); y ~ Normal(t, 1);"
TWO_STAGES = "a ~ Exponential(1); b ~ Exponential(2);"


def integrated(program):
    result = ppl.infer(program).results[-1]
    assert (result.method, result.reliable) == ("quadrature", True)
    return result.value


def test_the_value_of_a_continuous_signal():
    def gain(y):
        second, third = (
            integral(lambda t, k=k: t**k * math.exp(-t - (y - t) ** 2 / 2), 0, y + 12) for k in (2, 3)
        )
        return third - 3 * second

    truth = integral(gain, optimize.brentq(gain, 0, 9), 45) / 2 / math.sqrt(math.tau)
    assert integrated(SIGNAL + "query E(max(E(t - 3, given=y), 0))") == pytest.approx(truth, rel=1e-8)


@pytest.mark.parametrize(
    ("program", "truth"),
    [
        (SIGNAL + "query Var(E(t, given=y)) + E(Var(t, given=y))", 3),
        (SIGNAL + "query P(t < Quantile(t, 0.9, given=y))", 0.9),
        (TWO_STAGES + "query E(E(a, given=a + b) * (a + b))", 2.5),
    ],
)
def test_the_tower_rule(program, truth):
    assert integrated(program) == pytest.approx(truth, rel=1e-8)


def test_several_given_values_are_integrated_at_each_draw():
    model = "t ~ Gamma(3, 1); y ~ Logistic(t, 1, size=2); query E(E(t, given=y) * y[0])"
    assert_within_errors(ppl.infer(model, ess=500).results[0], 12)


def test_an_inner_mean_that_does_not_exist_is_refused():
    model = "t ~ Cauchy(0, 1); y ~ Logistic(tanh(t), 1); query P(E(t, given=y) > 0)"
    assert "given=" in str(error_of(model, ess=100))


@pytest.mark.parametrize(
    ("program", "truth"),
    [
        (TWO_STAGES + "query Mode(a + b)", math.log(2)),
        ("m ~ Laplace(0, 1); observe 3 ~ Normal(m, 1); query Mode(exp(m))", math.e),
        ("m ~ Laplace(0.2, 1); observe 0.5 ~ Normal(m, 1); query Mode(m)", 0.2),
        ("p ~ Uniform(0, 1); observe 10 ~ Binomial(10, 0.1 + 0.8 * p); query Mode(p)", 1),
        ("t ~ LogNormal(0, 1); observe [1, 2.5] ~ Uniform(0, t); query Mode(t)", 2.5),
        ("u ~ Uniform(0, 1); v ~ Uniform(0, 1); query Mode(u * v)", 0),
    ],
)
def test_modes(program, truth):
    assert integrated(program) == pytest.approx(truth, rel=1e-7, abs=0)


def test_modes_that_cannot_be_told():
    flagged("z ~ Normal(0, 1); observe 4 ~ Normal(z^2, 0.5); query Mode(z)", "no single maximum")
    spike = "Mixture([0.01, 1], [Normal(z, 1e-5), Normal(z, 3)])"
    flagged(f"z ~ Logistic(0, 1); observe 2.37 ~ {spike}; query Mode(z)", "narrow spike")


def test_a_shortest_interval():
    below = np.exp(-np.array(integrated(TWO_STAGES + "query HDI(a + b)")))
    assert np.ptp((1 - below) ** 2) == pytest.approx(0.95, rel=1e-8)
    assert np.ptp(below - below**2) < 1e-8


def test_a_plot_follows_a_peak_that_is_narrow_beside_the_interval():
    (result,) = ppl.infer("t ~ Cauchy(0, 1); observe 1 ~ Normal(t, 100); query t").results
    edges = np.linspace(-18, 18, 601)
    middles = (edges[1:] + edges[:-1]) / 2
    ratios = result._details.histogram(edges) / stats.cauchy.pdf(middles) / stats.norm.pdf(1, middles, 100)
    assert ratios == pytest.approx(ratios.mean(), rel=1e-3)
