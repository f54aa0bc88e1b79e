"""Loops solved as Markov chains, against formulas and dense linear algebra."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.inference.budget import Budget, Cost
from ppl.inference.errors import IntractableError
from ppl.inference.loops import chains, fundamental
from ppl.inference.loops.solver import LoopSolver
from ppl.options import Options

FLIPS = "n = 1; while sample(Bernoulli(0.5)) { n += 1 }\n"


def ruin(start, top, p):
    return f"x = {start}; n = 0\nwhile 0 < x < {top} {{ x += 1 if sample(Bernoulli({p})) else -1; n += 1 }}\n"


def exact(text, **options):
    results = ppl.infer(text, method="exact", **options).results
    assert all(each.reliable for each in results)
    return [each.value for each in results]


def close(truth):
    return pytest.approx(truth, rel=1e-9, abs=0)


def test_a_fair_ruin_has_its_textbook_moments():
    found = exact(ruin(30, 100, 0.5) + "query P(x == 100); query E(n); query Var(n); query E(n | x == 100)")
    assert found == close([0.3, 2100, 2100 * (30**2 + 70**2 - 2) / 3, (100**2 - 30**2) / 3])


def test_a_tiny_probability_keeps_its_digits():
    assert exact(ruin(1, 150, 0.1) + "query P(x == 150)") == close([8 / (9**150 - 1)])


def test_a_long_chain():
    assert exact(ruin(5000, 10_000, 0.5) + "query E(n)") == close([25e6])


def test_the_table_of_a_counter():
    step = np.diag(np.full(8, 0.4), 1) + np.diag(np.full(8, 0.6), -1)
    running = [np.linalg.matrix_power(step, k)[2].sum() for k in range(400)]
    text = ruin(3, 10, 0.4) + "query P(n > 300); query P(n == 7); query P(x == 0 and n <= 3); query Median(n)"
    median = next(k for k, p in enumerate(running) if p <= 0.5)
    assert exact(text) == close([running[300], running[6] - running[7], 0.6**3, median])
    table = dict(ppl.infer(ruin(3, 10, 0.4) + "query n").results[0].table)
    assert [table[k] for k in (3, 5, 41)] == close([running[k - 1] - running[k] for k in (3, 5, 41)])


def test_a_counter_that_does_not_move_in_every_round():
    text = "sixes = 0; d = 0\nwhile d != 1 { d ~ DiscreteUniform(1, 6); if d == 6 { sixes += 1 } }\n"
    assert exact(text + "query E(sixes); query Var(sixes); query P(sixes >= 80)") == close([1, 2, 0.5**80])


def test_counters_that_fall_or_are_not_whole():
    text = (
        "x = 0; cost = 0\nwhile sample(Bernoulli(0.5)) { x += 1 if sample(Bernoulli(0.5)) "
        "else -1; cost += 2.5 }\n"
    )
    returns = sum(stats.geom.pmf(2 * k + 1, 0.5) * stats.binom.pmf(k, 2 * k, 0.5) for k in range(200))
    found = exact(text + "query Var(x); query E(cost); query P(x == 0); query P(cost > 6)")
    assert found == close([1, 2.5, returns, 0.5**3])


def test_two_counters_are_not_taken_for_independent():
    text = "n = 0; h = 0\nwhile sample(Bernoulli(0.5)) { n += 1; h += sample(Bernoulli(0.3)) }\n"
    found = exact(
        text + "query Cov(n, h); query E(h | n == 4); query E(n + h); query P(h > n); query Var(n - h)"
    )
    assert found == pytest.approx([0.6, 1.2, 1.3, 0, 0.21 + 0.49 * 2], rel=1e-8)


def test_fractions():
    text = ruin(3, 5, 0.4) + "query P(x == 5); query E(n); query P(n == 2); query P(n > 3)"
    win = Fraction(76, 211)
    truths = [win, (3 - 5 * win) * 5, Fraction(4, 25), 1 - Fraction(4, 25) - Fraction(27, 125)]
    assert [Fraction(each.fraction) for each in ppl.infer(text, fractions=True).results] == truths
    results = ppl.infer(FLIPS + "query P(n == 1); query Var(n); query P(n % 2 == 0)", fractions=True).results
    assert [each.fraction for each in results] == ["1/2", "2", None]
    assert results[2].value == close(1 / 3)


@pytest.mark.parametrize("step", ["n += 1", "n += -1"])
def test_fractions_of_many_questions_beside_a_counter_that_none_asks_about(step):
    text = ruin(2, 4, 0.5).replace("n += 1", step)
    text += "d ~ DiscreteUniform(1, 6, size=4); observe d[0] > 1\n"
    text += "query E(sum(sort(d)[1:])); query E(max(d)); query E(x)"
    assert ppl.infer(text, fractions=True).results[-1].fraction == "2"


def test_under_an_outer_choice_and_before_an_observation():
    grid = np.array([0.4, 0.5, 0.6])
    odds = (1 - grid) / grid
    wins = np.where(grid == 0.5, 0.3, (1 - odds**3) / (1 - odds**10 + (grid == 0.5)))
    text = "p ~ Empirical([0.4, 0.5, 0.6])\n" + ruin(3, 10, "p") + "observe x == 10; query E(p)"
    assert exact(text) == close([grid @ wins / wins.sum()])


def test_a_start_with_an_infinite_support():
    text = (
        "k ~ Poisson(3); n = 0\nwhile k > 0 { k -= sample(Bernoulli(0.25)); n += 1 }\nquery "
        "E(n); query Var(n)"
    )
    assert exact(text) == close([12, 3 * 12 + 16 * 3])


def test_observations_inside():
    text = (
        "n = 0\nwhile sample(Bernoulli(0.8)) { n += 1; observe 0.1 ~ Normal(0, 0.35) "
        "}\nquery E(n); query LogEvidence()"
    )
    rate = 0.8 * stats.norm.pdf(0.1, 0, 0.35)
    assert exact(text) == close([rate / (1 - rate), math.log(0.2 / (1 - rate))])
    text = "n = 0; d = 0\nwhile d != 6 { d ~ DiscreteUniform(1, 6); observe d % 2 == 0; n += 1 }\nquery E(n)"
    assert exact(text) == close([1.5])
    assert ppl.infer(text, fractions=True).results[0].fraction == "3/2"


def test_a_continuous_draw_that_is_only_compared():
    text = "i = 1; n = 0\nwhile i < 5 { n += 1; u ~ Uniform(0, 1); if u <= 1 - i / 5 { i += 1 } }\nquery E(n)"
    assert exact(text) == close([sum(1 / (1 - i / 5) for i in range(1, 5))])


def test_the_last_rounds_draw_can_still_be_read():
    text = "t = 0\nwhile t < 3 { d ~ DiscreteUniform(0, 2); t += d }\n"
    assert exact(text + "query P(d == 2); query E(t)") == close([0.625, 3.375])
    assert exact(text + "e = d + 1; query P(e == 3)") == close([0.625])
    posterior = ppl.infer(text)
    assert [each.query for each in posterior.results] == ["d"]
    assert set(posterior.draws(200)["d"]) == {1, 2}


def test_loops_inside_loops_and_functions():
    text = """
    def wait() { k = 0; while true { k += 1; if sample(Bernoulli(0.25)) { return k } } }
    total = 0
    while sample(Bernoulli(0.5)) { total += wait(); for j in 1..sample(Poisson(2)) { total += j } }
    query E(total); query E(wait() + wait())"""
    assert exact(text) == close([4 + (6 + 2) / 2, 8])


def test_state_of_every_form():
    text = """
    at = ("home", 0); score = {"a": 0, "b": 0}
    while max(values(score)) < 2 {
        won ~ Bernoulli(0.6)
        score = {"b": score["b"] + (not won), "a": score["a"] + won}
        at = ("away" if won else "home", at[1] + 1)
    }
    query P(score["a"] == 2); query P(at == ("away", 2))"""
    assert exact(text) == close([0.36 + 2 * 0.36 * 0.4, 0.36])


def test_a_wide_chain_agrees_between_the_two_factorisations(monkeypatch):
    text = """x = 8; y = 5; n = 0
    while 0 < x < 20 and 0 < y < 20 { k ~ DiscreteUniform(0, 3); x += [1, -1, 0, 0][k]
        y += [0, 0, 1, -1][k]; n += 1 }
    query E(n); query E(x * x + y * y)"""
    steps, squares = exact(text)
    assert squares - steps == close(89)  # a martingale
    monkeypatch.setattr(fundamental, "_PATIENCE", 0)
    assert exact(text) == close([steps, squares])


def test_an_error_counts_only_if_it_can_be_reached():
    walk = "a = [1, 1, 2]; i = 0\nwhile i < {} {{ i += a[i] * sample(Bernoulli(0.5)) }}\nquery E(i)"
    assert exact(walk.format(3)) == [4]
    with pytest.raises(ppl.PplError, match="out of range") as error:
        exact(walk.format(5))
    assert error.value.line == 2
    assert exact("k ~ Bernoulli(0.5); observe not k\n" + walk.format("3 + 2 * k")) == close([4])


def test_a_run_that_never_ends():
    text = "s = 0\nwhile s != 1 { if s == 0 { s ~ Categorical([0.6, 0.3, 0.1]) } }\nc ~ Bernoulli(0.5)\n"
    with pytest.warns(ppl.PplWarning, match="never ends with probability 0.25"):
        assert exact(text + "query P(s == 1); query P(s != 1); query P(c)") == close([0.75, 0, 0.375])
    with pytest.warns(ppl.PplWarning, match="never ends with probability 0.4"):
        assert exact(text + "observe c; query P(s == 1); query LogEvidence()") == close(
            [0.6, math.log(0.625)]
        )
    assert exact(text + "query E(c | s == 1)") == close([0.5])
    with pytest.raises(ppl.PplError, match="no mean or table"):
        exact(text + "query E(s)")


def test_a_distant_wall_is_not_taken_for_running_for_ever():
    assert exact(ruin(1, 20_000, 2 / 3) + "query P(x == 20000)") == close([0.5])


def test_infinitely_many_states():
    walk = "x = 1; n = 0\nwhile x > 0 {{ x += 1 if sample(Bernoulli({})) else -1; n += 1 }}\n"
    assert exact(walk.format(0.45) + "query E(n); query Var(n)") == close([10, 0.99 / 0.1**3])
    with pytest.warns(ppl.PplWarning, match="cannot be trusted"):
        results = ppl.infer(
            walk.format(0.5) + "query E(n); query P(n > 11); query P(n == 3)", method="exact"
        ).results
    assert [each.reliable for each in results] == [False, False, True]
    assert results[2].value == close(1 / 8)


def test_a_long_loop_of_fixed_length():
    text = (
        "wet = false; days = 0\nfor day in 1..20000 { wet ~ Bernoulli(0.7 if wet else 0.1); days += wet }\n"
    )
    posterior = ppl.infer(text + "query P(wet); query E(days)")
    assert [each.value for each in posterior.results] == close([0.25, 5000 - 0.25 * 0.6 / 0.4])
    assert "Markov chain" in posterior.explain()


def test_an_intervention():
    text = (
        "p ~ Empirical([0.2, 0.8]); q = 0.5\n"
        + ruin(1, 3, "p")
        + "query P(x == 3 | do(p = 0.5)); query E(x | do(x = 7))"
    )
    assert exact(text) == pytest.approx([1 / 3, 7])


def test_a_session_goes_on_from_a_loop():
    session = ppl.Session()
    session.run(ruin(2, 4, 0.5))
    session.run("observe n > 2")
    assert session.run("E(n)")[0].value == close(6)
    session.undo()
    assert session.run("E(n)")[0].value == close(4)


def test_a_mean_that_is_infinite_over_the_states_is_flagged():
    text = "n = 0; while sample(Bernoulli(0.5)) { n = abs(n) + 1 }; query E(2^n)"
    with pytest.warns(ppl.PplWarning, match="may be infinite"):
        assert not ppl.infer(text).results[0].reliable


def test_a_doubling_stake_outgrows_floats_too_rarely_to_matter():
    text = "bet = 1; lost = 0; while sample(Bernoulli(20 / 38)) { lost += bet; bet *= 2 }\n"
    assert exact(text + "query E(bet - lost); query P(lost > 100)") == close([1, (20 / 38) ** 7])
    with pytest.warns(ppl.PplWarning, match="may be infinite"):
        assert not ppl.infer(text + "query E(bet)").results[0].reliable


@pytest.mark.parametrize(
    "text",
    [
        "x = 1; while x > 0 { x *= 1e-20 if sample(Bernoulli(0.5)) else 1e-25 }",
        "def f(x) { return x if x == 0 or sample(Bernoulli(0.5)) else f(x * 1e-20) }; x = f(1)",
        "def f() { return 1 if sample(Bernoulli(0.5)) else f() * 1e-20 }; x = f()",
    ],
)
def test_a_value_that_underflows_is_not_solved_as_zero(text, monkeypatch):
    solve = LoopSolver.summary

    def only_solved(*arguments):
        try:
            return solve(*arguments)
        except IntractableError as error:
            raise AssertionError(str(error)) from None

    monkeypatch.setattr(LoopSolver, "summary", only_solved)
    with pytest.raises(AssertionError, match="what floats can tell apart"):
        exact(text + "; query P(x == 0)")


def test_a_wide_chain_with_a_clock_is_stepped(monkeypatch):
    monkeypatch.setattr(chains, "_FIRST_STATES", 16)
    monkeypatch.setattr(chains, "_NARROW", 4)
    text = """
    x = 1; n = 0; ups = 0
    while x > 0 and n < 41 { up ~ Bernoulli(0.7); x += 2 * up - 1; n += 1; ups += up }
    query P(x == 0); query E(ups | x == 0); query Var(ups | x == 0)
    """
    ups = np.arange(21)
    chances = np.array([math.comb(2 * k, k) / (k + 1) * 0.7**k * 0.3 ** (k + 1) for k in range(21)])
    mean = ups @ chances / chances.sum()
    assert exact(text) == close([chances.sum(), mean, (ups - mean) ** 2 @ chances / chances.sum()])


def test_two_counters_that_may_tie():
    text = "h = 0; t = 0; while sample(Bernoulli(0.6)) { c ~ Bernoulli(0.5); h += c; t += 1 - c }\n"
    assert exact(text + "query P(h == t)") == close([0.4 / math.sqrt(1 - 0.6**2)])


def test_a_break_in_a_loop_inside_one_of_unbounded_length():
    text = "for i in 1..m { for j in 1..3 { if sample(Bernoulli(0.5)) { break }; t += j } }"
    assert exact(f"m ~ Poisson(2); t = 0; {text}; query E(t)") == close([2 * (1 / 2 + 2 / 4 + 3 / 8)])


def test_a_fixed_for_is_a_chain_only_while_that_is_cheaper_than_unrolling():
    narrow = ppl.infer("s = 0; for i in 1..150 { s ~ Bernoulli(0.99 if s else 0.01) }; query E(s)")
    assert narrow.results[0].value == close((1 - 0.98**150) / 2)
    assert "Markov chain" in narrow.explain()
    wide = ppl.infer(
        "s = zeros(100); for i in 1..100 { s[i - 1] = sample(Bernoulli(0.5)) * s[max(i - 2, 0)] + 1 }"
    )
    assert wide.query("E(s[2])").value == close(1.75)
    assert "Markov chain" not in wide.explain()


@pytest.mark.parametrize(
    ("more", "flipped"),
    [
        ("0", "y = x; while sample(Bernoulli(0.5)) { y = -y }"),
        ("sample(Geometric(0.9)) / 7", "y = x; while sample(Bernoulli(0.5)) { y = -y }"),
        ("0", "def flip(v) { return v if sample(Bernoulli(0.5)) else -v }\ny ~ Infer(flip(x))"),
    ],
)
def test_a_real_start_is_recognised_in_draws_whatever_its_round_off(more, flipped):
    start = f"d ~ Bernoulli(0.5, size=9); x = sum(d * [1, 2, 3, 4, 5, 6, 7, 8, 9] / 7) + {more}"
    draws = ppl.infer(f"{start}\n{flipped}").draws(500, names=["x", "y"])
    assert np.abs(draws["y"]) == pytest.approx(draws["x"])


@pytest.mark.parametrize("has_cycles", [False, True])
def test_compiled_elimination_against_the_inverse(has_cycles):
    random = np.random.default_rng(0)
    order, moves = random.permutation(30), random.random((30, 30)) / 30
    moves = (np.triu(moves, 1) + has_cycles * np.tril(moves, -1))[order][:, order]
    edges = fundamental.Edges(*np.nonzero(moves), moves[moves > 0])
    solve, inverse = (
        fundamental._sparse_lu(edges, 1 - moves.sum(axis=1), float),
        np.linalg.inv(np.eye(30) - moves),
    )
    np.testing.assert_allclose([solve(np.eye(30), "N"), solve(np.eye(30), "T").T], [inverse] * 2, atol=1e-14)


def test_a_large_chain_that_mixes_fast_is_declined_before_it_is_factorised():
    size = 30_000
    sources = np.repeat(np.arange(size), 4)
    edges = fundamental.Edges(
        sources, np.random.default_rng(0).integers(size, size=4 * size), np.full(4 * size, 0.2)
    )
    budget = Budget.of(Options())
    with pytest.raises(IntractableError), budget.attempt():
        fundamental.Fundamental(edges, np.full(size, 0.2), lambda work: budget.require(Cost(work)))
