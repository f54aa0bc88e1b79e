"""Sampled quantiles and densities where the distribution has a gap or an edge."""

import pytest

import ppl

GAP = "u ~ Uniform(0, 2); x = u if u < 1 else u + 4; query 1"


@pytest.mark.parametrize("seed", range(6))
def test_the_error_of_a_median_in_a_gap_spans_it(seed):
    result = ppl.infer(GAP, method="importance", seed=seed).query("Median(x)")
    assert abs(result.value - 1) < 2 * result.mcse


def test_a_gap_elsewhere_widens_no_error():
    result = ppl.infer(GAP, method="importance", seed=1).query("Quantile(x, 0.4)")
    assert abs(result.value - 0.8) < 4 * result.mcse < 0.1


@pytest.mark.filterwarnings("ignore:.*near an edge")
def test_a_density_beyond_an_edge_is_not_negative():
    """The kernel's negative lobe lies over the draws for some of these points."""
    model = "u ~ Uniform(0, 1, size=2); x = sin(u[0]) * cos(u[1]); query 1"
    points = [-step / 100 for step in range(1, 20)]
    assert min(ppl.infer(model, method="importance", seed=1).query(f"Density(x, {points})").value) == 0


def test_a_map_and_a_decision_allow_for_the_error_of_an_answer_in_their_arguments():
    model = "x ~ Normal(0, 1); y ~ Normal(0, 1, size=9); query shift = E(sin(prod(y)))"
    fit = ppl.infer(model, seed=1)
    errors = fit.query('E({"a": x, "b": 2 * x} + shift)').mcse
    assert errors == pytest.approx(dict.fromkeys("ab", fit.results[0].mcse))
    with pytest.warns(ppl.PplWarning, match="changes within the Monte Carlo error"):
        assert not fit.query(f'Decide({{"a": x + shift, "b": x + {fit.results[0].value}}})').reliable


def test_a_summary_of_an_excess_that_no_draw_had_is_flagged():
    with pytest.warns(ppl.PplWarning, match="same in nearly every draw"):
        (result,) = ppl.infer("x ~ Normal(0, 1); query max(x - 6, 0)", method="importance").results
    assert not result.reliable


def test_a_sampled_table_of_one_outcome_has_an_error():
    (result,) = ppl.infer("b ~ Bernoulli(1e-6); query 1 + 2 * b", method="importance").results
    assert result.table == [[1, pytest.approx(1)]]
    assert "± 0\n" not in f"{result}\n"


@pytest.mark.parametrize("query", ["b * x | not b", "(x if b else 0) | not b", "k * x | k == 0"])
def test_a_summary_of_a_value_that_conditions_fix_is_not_flagged(query):
    text = f"b ~ Bernoulli(0.3); k ~ Poisson(1); x ~ Normal(0, 1); query {query}"
    (result,) = ppl.infer(text, method="importance").results
    assert result.reliable
    assert result.mean == 0
