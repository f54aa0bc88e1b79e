import re

import pytest

import ppl


def test_wear_that_sets_in_far_out_ends_every_run():
    text = """
    age = 0; alive = true
    while alive { age += 1; alive ~ Bernoulli(1 - 0.01 * exp(-age / 5) - 0.9 * sigmoid((age - 5000) / 10)) }
    """
    result = ppl.infer(text).query("P(not alive)")
    assert result.reliable
    assert result.value == pytest.approx(1)


def test_infer_refuses_a_model_that_may_not_end():
    text = """
    def f() { s ~ Bernoulli(0.5); a ~ Bernoulli(0.5); while s and a { z ~ Bernoulli(0.5) }; return a }
    r ~ Infer(f())
    """
    with pytest.raises(ppl.PplError, match="an inner model that ends"):
        ppl.infer(text).query("P(r)")


def test_a_far_cap_on_a_rising_walk_ends_every_run():
    text = "x = 1; while x > 0 { x = min(x + (1 if sample(Bernoulli(0.52)) else -1), 5000) }"
    result = ppl.infer(text).query("P(x == 0)")
    assert result.reliable
    assert result.value == pytest.approx(1)


def test_a_condition_says_that_it_counts_only_runs_that_end():
    text = "x = 1; while x > 0 { x += 1 if sample(Bernoulli(0.7)) else -1 }"
    with pytest.warns(ppl.PplWarning, match="counts only the runs that end"):
        result = ppl.infer(text).query("P(x == 0 | true)")
    assert result.value == pytest.approx(1)


def test_the_warnings_give_each_loop_its_share_of_all_runs():
    text = """
    a ~ Bernoulli(0.2); while a { u ~ Bernoulli(0.5) }
    observe 1 ~ Bernoulli(0.5)
    b ~ Bernoulli(0.25); while b { v ~ Bernoulli(0.5) }
    """
    with pytest.warns(ppl.PplWarning) as caught:
        result = ppl.infer(text).query("P(not b)")
    shares = [float(re.search(r"with probability ([\d.]+);", str(each.message))[1]) for each in caught]
    assert [*shares, result.value] == pytest.approx([0.2 / 0.6, 0.1 / 0.6, 0.3 / 0.6], rel=1e-5)


def test_the_error_for_a_mean_gives_the_chance_of_never_ending():
    text = "x = 1; n = 0; while x > 0 { x += 1 if sample(Bernoulli(0.8)) else -1; n += 1 }"
    with pytest.raises(ppl.PplError, match=r"never ends with probability 0\.75,"):
        ppl.infer(text).query("E(n)")


def test_a_loop_inside_infer_is_solved_under_the_sampler_too():
    text = "def f() { x = 0; while sample(Bernoulli(0.5)) { x = 1 - x }; return x }; y = f(); r ~ Infer(f())"
    result = ppl.infer(text, method="importance").query("E(r + y)")
    assert result.value == pytest.approx(2 / 3, abs=5 * result.mcse)
