"""Pools that are too large to list, against the formulas for order statistics and for coincidences."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats
from truth import assert_within_errors, close, exact

import ppl

D20 = "d ~ DiscreteUniform(1, 20, size=30); s = sort(d)"


def rank_law(place, dice, cdf):
    """The chance of each face at a place of the sorted pool."""
    return np.diff(stats.binom.sf(place, dice, cdf), prepend=0)


def test_every_rank_has_its_mean():
    faces = np.arange(1, 21)
    means = [faces @ rank_law(place, 30, faces / 20) for place in range(30)]
    posterior = ppl.infer(D20)
    assert exact(posterior, "E(s)") == close(means)
    assert exact(posterior, "E(sum(s[25:]))") == close(sum(means[25:]))
    assert exact(posterior, "E(median(d))") == close(10.5)


def test_a_tiny_probability_keeps_its_digits():
    assert exact(ppl.infer(D20), "P(s[1] == 20)") == pytest.approx((1 + 30 * 19) / 20**30, rel=1e-11, abs=0)


@pytest.mark.parametrize("people", [23, 60])
def test_distinct_birthdays(people):
    model = f"b ~ DiscreteUniform(1, 365, size={people}); s = sort(b); n = 1 + sum(s[1:] != s[:len(s) - 1])"
    assert exact(ppl.infer(model), f"P(n == {people})") == close(math.perm(365, people) / 365**people)


def test_distinct_birthdays_of_a_random_number_of_people():
    posterior = ppl.infer("n ~ DiscreteUniform(22, 23); b ~ DiscreteUniform(1, 365, size=n)")
    expected = np.mean([math.perm(365, n) / 365**n for n in (22, 23)])
    assert exact(posterior, "P(len(unique(b)) == n)") == close(expected)


def test_fractions_are_exact():
    posterior = ppl.infer(
        "d ~ DiscreteUniform(1, 6, size=12); c = [sum(d == f) for f in 1..6]", fractions=True
    )
    result = posterior.query("P(max(c) == 2)")
    assert Fraction(result.fraction) == Fraction(math.factorial(12), 2**6 * 6**12)


@pytest.mark.parametrize("pool", ["[f() for i in 1..7]", "[f(), f(), f(), f(), f(), f(), f()]"])
def test_draws_of_a_function_with_an_infinite_support(pool):
    posterior = ppl.infer(f"def f() {{ return 1 + sample(Poisson(3)) }}; s = sort({pool})")
    k = np.arange(80)
    assert exact(posterior, "E(sum(s[4:]))") == close(
        sum((1 + k) @ rank_law(place, 7, stats.poisson.cdf(k, 3)) for place in (4, 5, 6))
    )
    far = stats.binom.sf(1, 7, stats.poisson.sf(29, 3))
    assert exact(posterior, "P(s[5] > 30)") == pytest.approx(far, rel=1e-8, abs=0)


def test_dice_of_a_random_size_and_number():
    model = "m ~ DiscreteUniform(10, 14); n ~ DiscreteUniform(8, 12); d ~ DiscreteUniform(1, m, size=12)"
    means = [
        np.arange(1, m + 1) @ rank_law(5, n, np.arange(1, m + 1) / m)
        for m in range(10, 15)
        for n in range(8, 13)
    ]
    assert exact(ppl.infer(model), "E(sort(where(range(12) < n, d, inf))[5])") == close(np.mean(means))


def test_a_pool_of_two_kinds():
    model = "a ~ DiscreteUniform(1, 12, size=9); b ~ DiscreteUniform(1, 20, size=8); s = sort(concat(a, b))"
    above = np.convolve(stats.binom.pmf(range(10), 9, 2 / 12), stats.binom.pmf(range(9), 8, 10 / 20))
    assert exact(ppl.infer(model), "P(s[12] > 10)") == close(above[5:].sum())


def test_pools_that_one_loop_makes():
    model = "def f() { d ~ DiscreteUniform(1, 20, size=11); return median(d) }; x = [f() for i in 1..6]"
    assert exact(ppl.infer(model), "P(max(x) <= 12)") == close(stats.binom.sf(5, 11, 0.6) ** 6)


def test_one_die_beside_its_pool():
    expected = sum(stats.binom.cdf(15, 29, (face - 1) / 20) / 20 for face in range(1, 21))
    assert exact(ppl.infer(D20), "P(d[7] <= s[15])") == close(expected)
    assert exact(ppl.infer(D20), "E([d[0], s[0] + s[29]])") == close([10.5, 21])


def test_a_pool_whose_order_matters_is_listed():
    result = exact(ppl.infer("d ~ DiscreteUniform(1, 6, size=6)"), "E(sum(sort(d) == d))")
    rolls = np.indices([6] * 6).reshape(6, -1).T
    assert result == close((np.sort(rolls) == rolls).sum(axis=1).mean())


def test_evidence_about_a_pool_weighs_the_size_of_its_dice():
    posterior = ppl.infer(
        "m ~ DiscreteUniform(4, 20); d ~ DiscreteUniform(1, m, size=21); observe median(d) == 4"
    )
    sizes = np.arange(4, 21)
    weights = np.array([rank_law(10, 21, np.arange(1, m + 1) / m)[3] for m in sizes])
    assert exact(posterior, "E(m)") == close(np.average(sizes, weights=weights))
    assert exact(posterior, "MAP(m)") == sizes[weights.argmax()]
    assert exact(posterior, "LogEvidence()") == close(math.log(weights.mean()))


def test_each_die_has_a_variance_under_evidence_about_the_pool():
    faces = np.arange(1, 7)
    weights = np.where(faces > 3, stats.binom.sf(4, 11, 0.5), stats.binom.sf(5, 11, 0.5))
    variance = np.cov(faces, aweights=weights, ddof=0)
    posterior = ppl.infer("d ~ DiscreteUniform(1, 6, size=12); observe sort(d)[6] > 3")
    assert exact(posterior, "Var(d)") == close(np.full(12, variance))


def test_evidence_that_is_too_unlikely_for_a_float():
    posterior = ppl.infer("d ~ Categorical([0.5, 0.49999, 0.00001], size=80); observe sort(d)[1] == 2")
    assert exact(posterior, "LogEvidence()") == close(79 * math.log(1e-5) + math.log(1e-5 + 80 * 0.99999))
    assert exact(posterior, "P(min(d) == 2)") == close(1e-5 / (1e-5 + 80 * 0.99999))


def test_dice_are_sampled_where_their_order_matters_under_evidence_about_the_pool():
    result = ppl.infer(f"{D20}; observe s[15] > 12", ess=1000).query("P(all(d[:3] > 12))")
    assert result.method == "importance"
    assert_within_errors(result, 0.4**3 * stats.binom.sf(11, 27, 0.4) / stats.binom.sf(14, 30, 0.4))
