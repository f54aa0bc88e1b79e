"""Loops of independent trials, against SciPy and formulas."""

import math

import pytest
from scipy import stats

import ppl
from ppl.runtime.drawing import draws_of


def unsampled(text):
    results = ppl.infer(text).results
    assert all(each.reliable and each.method != "importance" for each in results)
    return pytest.approx([each.value for each in results], rel=1e-7, abs=1e-9)


def test_rejection_gives_the_truncated_law_and_a_geometric_count():
    text = """
    x ~ Normal(0, 1); first = x; tries = 1
    while x < 0.5 { x ~ Normal(0, 1); tries += 1 }
    query E(x); query E(tries); query P(first < 0); query LogEvidence()
    """
    assert unsampled(text) == [stats.truncnorm(0.5, math.inf).mean(), 1 / stats.norm.sf(0.5), 0.5, 0]


def test_a_point_in_a_disc():
    text = """
    def radius() {
        while true { x ~ Uniform(-1, 1); y ~ Uniform(-1, 1); if x^2 + y^2 < 1 { return x^2 + y^2 } }
    }
    query E(radius())
    """
    assert unsampled(text) == [0.5]


def test_a_coin_of_unknown_bias_tossed_until_heads():
    text = """
    p ~ Beta(3, 2); n = 0
    while true { n += 1; if sample(Bernoulli(p)) { break } }
    query E(n); query E(p | n == 5)
    """
    assert unsampled(text) == [2, 0.4]


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("t = 0; x = 0; while x < 0.5 { x ~ Uniform(0, 1); t += x }", 1.0),
        ("least ~ Uniform(0, 0.5); t = -1; while t < least { t ~ Uniform(0, 1) }", 0.625),
    ],
)
def test_trials_that_add_up_or_share_a_threshold_are_still_right(text, truth):
    result = ppl.infer(text).query("E(t)")
    assert result.reliable
    assert result.value == pytest.approx(truth, abs=5 * (result.mcse or 1e-7))


def test_draws_from_the_prior_are_still_accepted_ones():
    posterior = ppl.infer("x = 0; while x < 1 { x ~ Normal(0, 1) }; observe 9 ~ Normal(x, 0.1)")
    with posterior._working() as workspace:  # as `to_arviz` does, whose import takes seconds
        x = draws_of(workspace, 400, prior=True)["x"]
    assert x.min() >= 1
    assert x.mean() == pytest.approx(stats.truncnorm(1, math.inf).mean(), abs=5 * x.std() / 20)


def test_earlier_queries_do_not_use_up_the_loops_that_are_solved():
    text = "def f() { x = 0; while x < 1 { x ~ Exponential(1) }; return x }" + "; query E(f())" * 10
    assert unsampled(text) == [2] * 10


def test_a_loop_in_a_comprehension_is_solved_for_each_element():
    text = """
    def f() { x = 0; while x < 1 { x ~ Exponential(1) }; return x }
    total = sum([f() for i in 1..5])
    query E(total); query Var(total)
    """
    assert unsampled(text) == [10, 5]
