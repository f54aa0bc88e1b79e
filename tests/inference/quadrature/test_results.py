"""How integrated answers are reported, summarised and drawn."""

import math

import numpy as np
import pytest
from scipy import stats
from truth import close, error_of, exact

import ppl
from ppl.render.density import density

PRODUCT = "u ~ Uniform(0, 1); v ~ Uniform(0, 1); w = u * v"
ROMEO = "t ~ Uniform(0, 1); observe 0.5 ~ Uniform(0, t)"


def test_an_answer_carries_its_error_and_no_sampling_diagnostics():
    result = ppl.infer(ROMEO, method="exact").query("E(t)")
    assert (result.method, result.ess, result.khat) == ("quadrature", None, None)
    assert abs(result.value - 0.5 / math.log(2)) <= result.mcse < 1e-8
    assert repr(result) == "E(t)  0.721348  numerical"


def test_the_other_methods_keep_their_meaning():
    assert ppl.infer(ROMEO, method="importance").query("E(t)").method == "importance"
    assert "fractions" in error_of(f"{PRODUCT}; query P(w < u^2)", fractions=True).message


def test_a_summary_and_its_plot():
    result = ppl.infer(ROMEO)["t"]
    assert [result.median, *result.interval] == close([2 ** (level - 1) for level in (0.5, 0.025, 0.975)])
    assert result.sd == close(math.sqrt(0.375 / math.log(2) - result.mean**2))
    edges, heights = density(result, 20)
    assert edges[0] >= 0.5
    assert heights == close(np.diff(np.log2(edges)) / np.diff(edges), rel=1e-4)


def test_a_quantile_at_an_atom_or_in_a_gap_is_right():
    posterior = ppl.infer("z ~ Normal(0, 1); u ~ Uniform(0, 1)")
    assert posterior.query("Quantile(max(z * u, 0), 0.2)").value == 0
    assert posterior.query("Quantile(max(z * u, 0) + (z > 0), 0.2)").value == 0
    assert posterior.query("Median(z if abs(z) > 1 else 0.25)").value == 0.25


def test_a_table():
    result = ppl.infer(PRODUCT).query("(u < v) + (u + v < 0.5)")
    assert result.method == "quadrature"
    assert np.array(result.table) == close([[0, 7 / 16], [1, 8 / 16], [2, 1 / 16]])
    assert (result.median, result.interval) == (1, [0, 2])


def test_a_median_on_a_step_is_the_lower_value():
    result = ppl.infer(PRODUCT).query("(u > v) + (u > 2 * v)")
    assert (result.method, result.median) == ("quadrature", 0)


def test_a_table_of_payoffs():
    result = ppl.infer(PRODUCT).query("100 if u^2 > v else -2.5")
    assert result.method == "quadrature"
    assert np.array(result.table) == close([[-2.5, 2 / 3], [100, 1 / 3]])
    assert [result.mean, result.sd, result.median] == close([95 / 3, 102.5 * math.sqrt(2) / 3, -2.5])


def test_draws_follow_the_integrated_posterior():
    draws = ppl.infer(ROMEO).draws(1000)["t"]
    assert stats.kstest(1 + np.log2(draws), "uniform").pvalue > 1e-3


def test_draws_that_are_only_compared_are_enumerated():
    posterior = ppl.infer("x ~ Normal(0, 1, size=30); observe sum(x > 1) == 3")
    assert exact(posterior, "P(x[0] > 2)") == close(0.1 * stats.norm.sf(2) / stats.norm.sf(1))
    assert exact(posterior, "E(x[0])") == close(
        0.1 * stats.truncnorm.mean(1, np.inf) + 0.9 * stats.truncnorm.mean(-np.inf, 1)
    )
    assert exact(posterior, "LogEvidence()") == close(stats.binom.logpmf(3, 30, stats.norm.sf(1)))
    assert np.all((posterior.draws(50)["x"] > 1).sum(axis=1) == 3)


def test_a_threshold_may_be_discrete_and_a_draw_cut_twice():
    posterior = ppl.infer("k ~ DiscreteUniform(0, 3); x ~ Exponential(1); y ~ Normal(x > k, 1)")
    above = np.exp(-np.maximum(np.arange(4), 2)).mean()
    wanted = above * stats.norm.sf(-1) + (math.exp(-2) - above) / 2
    assert exact(posterior, "P(x > 2 and y > 0)") == pytest.approx(wanted, rel=1e-10)
