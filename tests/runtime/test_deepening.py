"""Answers from models that were cut off are right in relative terms, or flagged."""

import pytest
from scipy import stats

import ppl
from ppl.runtime import deepening


def results(text, **options):
    return ppl.infer(text, **options).results


@pytest.mark.parametrize(
    ("query", "truth"),
    [
        ("P(a + b > 100)", stats.poisson(5).sf(100)),
        ("P(a + b == 150) * 1e100", stats.poisson(5).pmf(150) * 1e100),
        ("P(a + b > 70 | a + b > 60)", stats.poisson(5).sf(70) / stats.poisson(5).sf(60)),
        ("E(max(a + b - 80, 0))", stats.poisson(5).sf(range(80, 200)).sum()),
        ("E(min(60 - a - b, 0))", -stats.poisson(5).sf(range(60, 200)).sum()),
        ("E(1 - (a + b <= 40))", stats.poisson(5).sf(40)),
        ("P(a + b > [1, 120])", stats.poisson(5).sf([1, 120])),
        ("1 - P(a + b <= 40)", stats.poisson(5).sf(40)),
    ],
)
def test_a_far_tail_keeps_its_digits(query, truth):
    (result,) = results(f"a ~ Poisson(2); b ~ Poisson(3); query {query}")
    assert result.reliable
    assert result.value == pytest.approx(truth, rel=1e-8, abs=0)


def test_the_complement_of_a_closed_form_keeps_its_digits():
    (result,) = results("z ~ Normal(0, 1); query 1 - P(z < 9)")
    assert result.value == pytest.approx(stats.norm.sf(9), rel=1e-9, abs=0)


def test_an_infinite_mean_does_not_spoil_its_neighbour():
    with pytest.warns(ppl.PplWarning, match=r"`E\(2\^n\)` cannot be trusted"):
        infinite, finite = results("n ~ Geometric(0.5); query E(2^n); query E(log2(2^n))")
    assert not infinite.reliable
    assert finite.reliable
    assert finite.value == pytest.approx(2)


def test_a_loop_that_was_cut_off_has_no_fraction():
    text = "n = 0; while sample(Bernoulli(0.5)) { n += 1 }; query P(n % 2 == 0)"
    (result,) = results(text, fractions=True)
    assert result.value == pytest.approx(2 / 3, rel=1e-9)
    assert result.fraction in (None, "2/3")


@pytest.mark.parametrize(
    ("loss", "truth"),
    [
        ("1 - up", 1e-24),
        ("100 * up - 100", -1e-22),
        ("4 - sum(not failed)", 4e-6),
        ("1 - [up, not up]", [1e-24, 1]),
    ],
)
def test_the_mean_shortfall_from_a_nearly_sure_event_keeps_its_digits(loss, truth):
    (result,) = results(f"failed ~ Bernoulli(1e-6, size=4); up = not all(failed); query E({loss})")
    assert result.value == pytest.approx(truth, rel=1e-9, abs=0)


def test_a_sampled_query_that_is_short_of_time_does_not_flag_the_exact_one_beside_it(monkeypatch):
    monkeypatch.setattr(deepening, "_is_short_of_time", lambda started: True)
    program = "n ~ Geometric(0.9); t = 0; for i in 1..n { t += sample(Exponential(1)) }"
    with pytest.warns(ppl.PplWarning, match="has not settled"):
        exact, sampled = results(f"{program}; query E(t); query E(sin(t))", seed=1, ess=100)
    assert exact.reliable and exact.value == pytest.approx(1 / 0.9, rel=1e-9)
    assert not sampled.reliable
