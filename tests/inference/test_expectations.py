"""What too few draws can and cannot show."""

import warnings

import pytest
from scipy import stats

import ppl


def sampled(query):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ppl.PplWarning)
        return ppl.infer(f"x ~ Normal(0, 1); query {query}", method="importance").results[0]


@pytest.mark.parametrize("edge", [4, 8])
def test_a_probability_near_one_is_no_cause_for_alarm(edge):
    result = sampled(f"P(x < {edge})")
    assert result.reliable
    assert 0 < result.mcse < 1e-3
    assert abs(result.value - stats.norm.cdf(edge)) < 4 * result.mcse


@pytest.mark.parametrize(
    "query", ["P(x > 30)", "P(x > [0, 30])", "Cov([x > 0, x > 8])", "E([x, x * (x > 8)])"]
)
def test_a_zero_that_no_draw_could_contradict_is_flagged(query):
    assert not sampled(query).reliable


def test_no_element_of_a_mean_has_an_error_of_zero_unless_it_is_constant():
    result = sampled("E([x > 0, x > 8, false])")
    assert result.reliable
    assert result.mcse[1] > stats.norm.sf(8)
    assert result.mcse[2] == 0


@pytest.mark.parametrize("query", ["E(E(x | y))", "MutualInfo(x > 0, y | y)", "Entropy(x > 0 | y)"])
def test_a_bar_that_a_textbook_would_read_otherwise_gets_a_warning(query):
    model = "y ~ Bernoulli(0.5); x ~ Bernoulli(0.2 + y / 2); query "
    with pytest.warns(ppl.PplWarning, match="given=y"):
        ppl.infer(model + query)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ppl.infer(model + query.replace("| y", "| y == true"))


def test_an_improper_posterior_that_ends_only_at_underflow_is_flagged():
    text = """
    log_tau ~ Flat(); mu ~ Flat()
    theta ~ Normal(mu, exp(log_tau), size=8)
    observe [28, 8, -3, 7, -1, 1, 18, 12] ~ Normal(theta, [15, 10, 16, 11, 9, 11, 10, 18])
    query Median(log_tau)"""
    with pytest.warns(ppl.PplWarning, match="improper"):
        assert not ppl.infer(text).results[0].reliable


@pytest.mark.parametrize("event", ["x[0] > x[0] + 1", "x[0] + x[1] < x[0]", "x[0] > 1 and x[0] < 0.5"])
def test_an_event_that_cancelling_rules_out_is_not_flagged(event):
    text = f"x ~ Gamma(2, 1, size=3); observe 2 ~ Cauchy(sum(x), 1); query P({event})"
    (result,) = ppl.infer(text, method="importance", ess=200).results
    assert result.value == 0
    assert result.reliable


@pytest.mark.filterwarnings("ignore::ppl.PplWarning")
@pytest.mark.parametrize(
    ("draw", "query", "exists"),
    [
        ("Pareto(1.9, 1", "max(x) - min(x)", False),
        ("StudentT(2, 0, 1", "mean(x)", False),
        ("StudentT(4, 0, 1", "var(x)", False),
        ("StudentT(5, 0, 1", "sd(x)", True),
        ("Pareto(1.5, 1", "log(sum(x))", True),
        ("Pareto(1.5, 1", "sum(x) / max(x)", True),
    ],
)
def test_a_summary_of_a_power_law_is_trusted_only_if_its_variance_exists(draw, query, exists):
    (result,) = ppl.infer(f"x ~ {draw}, size=6); query {query}", method="importance", ess=1000).results
    assert result.reliable == exists


def test_the_mode_of_an_event_on_a_sampled_answer_is_a_truth_value():
    assert sampled("MAP(x > 1 + E(x))").value is False
