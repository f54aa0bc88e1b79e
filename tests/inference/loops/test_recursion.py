"""Recursion by least fixed points, against generating functions and plain Python."""

import math
from functools import cache

import pytest
from scipy import optimize, stats

import ppl

TREE = "def size() {{ if sample(Bernoulli({})) {{ return 1 + size() + size() }}; return 1 }}\n"


def exact(text, **options):
    results = ppl.infer(text, method="exact", **options).results
    assert all(each.reliable for each in results)
    return [each.value for each in results]


def close(truth):
    return pytest.approx(truth, rel=1e-9, abs=0)


def chance_of_splits(k, p):
    return math.comb(2 * k, k) / (k + 1) * p**k * (1 - p) ** (k + 1)


def test_total_progeny():
    text = TREE.format(0.3) + "n = size(); query E(n); query Var(n); query P(n == 7); query P(n > 301)"
    tail = sum(chance_of_splits(k, 0.3) for k in range(151, 500))
    assert exact(text) == close([2.5, 4 * 0.21 / 0.4**3, chance_of_splits(3, 0.3), tail])


def test_a_critical_process_ends_but_has_no_mean():
    found = exact(TREE.format(0.5) + "query P(size() > 0); query P(size() == 5); query E(size())")
    assert found == close([1, chance_of_splits(2, 0.5), math.inf])


def test_a_supercritical_process_may_never_end():
    with pytest.warns(ppl.PplWarning, match="never ends with probability 0.333333"):
        found = exact(TREE.format(0.6) + "query P(size() == 3); query P(size() > 1)")
    assert found == close([chance_of_splits(1, 0.6), 2 / 3 - 0.4])
    assert exact(TREE.format(0.6) + "n = size(); query E(n | true)") == close([5])


def test_a_loop_inside_a_recursion():
    text = "def size() {{ n = 1; for child in 1..sample(Poisson({})) {{ n += size() }}; return n }}\n"
    found = exact(text.format(0.5) + "query E(size()); query Var(size()); query P(size() == 4)")
    assert found == close([2, 4, stats.poisson.pmf(3, 2) / 4])
    extinction = optimize.brentq(lambda q: math.exp(1.5 * (q - 1)) - q, 0, 0.9, xtol=1e-14)
    with pytest.warns(ppl.PplWarning, match="never ends"):
        assert exact(text.format(1.5) + "query P(size() >= 1)") == close([extinction])


def test_mutual_recursion_that_reads_an_outer_draw():
    text = """p ~ Empirical([0.25, 0.5])
    def mine() { return "me" if sample(Bernoulli(p)) else yours() }
    def yours() { if sample(Bernoulli(0.5)) { return "you" }
        return yours() if sample(Bernoulli(0.5)) else mine() }
    query P(mine() == "me"); query P(p == 0.5 | mine() == "me")"""
    wins = [p / (1 - (1 - p) / 3) for p in (0.25, 0.5)]
    assert exact(text) == close([sum(wins) / 2, wins[1] / sum(wins)])


def test_many_arguments():
    quicksort = """def cost(n) { if n <= 1 { return 0 }; k ~ DiscreteUniform(0, n - 1)
        return n - 1 + cost(k) + cost(n - 1 - k) }
    query E(cost(60)); query P(cost(8) == 28)"""
    harmonic = sum(1 / k for k in range(1, 61))
    assert exact(quicksort) == close([122 * harmonic - 240, 2**7 / math.factorial(8)])
    ruin = """def wins(x, top) { if x == 0 or x == top { return x == top }
        return wins(x + 1 if sample(Bernoulli(0.4)) else x - 1, top) }
    query P(wins(3, 60))"""
    assert exact(ruin) == close([(1.5**3 - 1) / (1.5**60 - 1)])


def test_results_that_do_not_add_up():
    @cache
    def at_most(height):
        return 0.7 + 0.3 * at_most(height - 1) ** 2 if height else 0.7

    text = "def h() { return 1 + max(h(), h()) if sample(Bernoulli(0.3)) else 0 }\nquery E(h())\n"
    assert exact(text) == close([sum(1 - at_most(k) for k in range(70))])
    twice = "def f() { if sample(Bernoulli(0.9)) { return 1 }; a = f(); return a + a }\nquery P(f() == 4)"
    assert exact(twice) == close([0.009])


def test_observations_inside():
    text = """def rolls() { d ~ DiscreteUniform(1, 6); observe d % 2 == 0
        return 1 if d == 6 else 1 + rolls() }
    n = rolls(); query E(n); query LogEvidence()"""
    assert exact(text) == close([1.5, math.log(0.25)])


def test_fractions():
    (mean, three) = ppl.infer(
        TREE.format(0.4) + "query E(size()); query P(size() == 3)", fractions=True
    ).results
    assert (mean.fraction, three.fraction) == ("5", "18/125")


def test_an_error_deep_inside():
    with pytest.raises(ppl.PplError, match="out of range"):
        exact("def f(i) { return [1, 2, 3][i] if sample(Bernoulli(0.5)) else f(i + 1) }\nquery E(f(0))")


class TestInfer:
    def test_it_is_normalised_for_each_argument(self):
        text = """def at_least(k) { d ~ DiscreteUniform(1, 3); observe d >= k; return d }
        k ~ DiscreteUniform(1, 3); x ~ Infer(at_least(k))
        query P(k == 3); query P(k == 3 | x == 3); query pdf(Infer(at_least(2)), 3); query LogEvidence()"""
        assert exact(text) == pytest.approx([1 / 3, 1 / (1 / 3 + 1 / 2 + 1), 0.5, 0])
        assert ppl.infer(text, fractions=True).results[1].fraction == "6/11"

    def test_it_may_have_a_closed_form(self):
        text = """def bias(heads) { p ~ Beta(1, 1); observe heads ~ Binomial(4, p); return p }
        h ~ Empirical([0, 4]); p ~ Infer(bias(h)); query E(p | h == 4); query E(Infer(bias(1)))"""
        assert exact(text) == close([5 / 6, 2 / 6])

    def test_an_impossible_inner_model_is_an_error_only_if_it_is_reached(self):
        text = (
            "def f(k) {{ d ~ Bernoulli(0.5); observe d == k; return d }}\nk ~ DiscreteUniform(0, "
            "2); {}\nquery E(Infer(f(k)))"
        )
        assert exact(text.format("observe k < 2")) == close([0.5])
        with pytest.raises(ppl.PplError, match="impossible"):
            exact(text.format(""))

    @pytest.mark.parametrize(
        "model", ["x ~ Normal(0, 1); observe 1 ~ Cauchy(x, 1); return x", "return u > 0"]
    )
    def test_what_cannot_be_solved_is_refused(self, model):
        with pytest.raises(ppl.PplError, match="exact"):
            ppl.infer(f"u ~ Normal(0, 1); def f() {{ {model} }}; query E(Infer(f()))")


def test_an_accumulator():
    text = "def f(n) { if sample(Bernoulli(0.5)) { return n }; return f(n + 1) }\nquery E(f(0))"
    (result,) = ppl.infer(text).results
    assert result.method == "enumeration"
    assert result.reliable
    assert result.value == pytest.approx(1, rel=1e-9)


def test_the_height_of_a_tree():
    text = "def h() { return 1 + max(h(), h()) if sample(Bernoulli(0.2)) else 0 }; query E(h())"
    within, mean = 0.0, 0.0
    for _ in range(60):
        within = 0.8 + 0.2 * within**2
        mean += 1 - within
    assert exact(text) == close([mean])


def test_an_irrational_chance_under_fractions_is_a_decimal():
    text = "def f() { return 1 - f() * f() if sample(Bernoulli(1 / 4)) else 0 }; query E(f())"
    (result,) = ppl.infer(text, fractions=True).results
    assert (result.fraction, result.reliable, result.value) == (None, True, close(math.sqrt(5) - 2))


def test_an_irrational_table_of_a_total_is_in_decimals_and_leaves_its_mean_a_fraction():
    """The chance of a total of 0 solves z = z^2 / 4 + 3 / 8."""
    text = "def f() { return f() + f() if sample(Bernoulli(1 / 4)) else sample(Bernoulli(1 / 2)) + 0 }"
    queries = "query P(r == 0); query r > 0; query E(r)"
    chance, event, mean = ppl.infer(f"{text}; r = f(); {queries}", fractions=True).results
    assert (chance.fraction, chance.reliable, chance.value) == (None, True, close(2 - math.sqrt(2.5)))
    assert "/" not in str(event) and mean.fraction == "3/4"


@pytest.mark.parametrize(("step", "method"), [("k", "importance"), ("sample(Normal(k, 1))", "auto")])
def test_a_countdown_from_a_random_number_that_is_not_solved(step, method):
    text = f"def f(k) {{ return 0 if k == 0 else {step} + f(k - 1) }}; n ~ DiscreteUniform(0, 3)"
    result = ppl.infer(text, method=method).query("E(f(n))")
    assert result.reliable
    assert result.value == pytest.approx(2.5, abs=5 * (result.mcse or 1e-9))
