"""Random whole numbers beyond 2^53, against Python's own integers."""

import itertools
import math
import statistics

import pytest
from scipy import stats

import ppl

DRAWS = "a ~ DiscreteUniform(1, 22); b ~ DiscreteUniform(1, 5)\n"
EXPRESSIONS = [
    "a^22 % 23",
    "(a^22 + b) % 2",
    "(-a)^21 % 10",
    "a^22 % -7",
    "(a^30 - b^40) % (b + 1)",
    "b^(a * 100) % 1000003",
    "(a * 6364136223846793005 + 1442695040888963407) % 2^31",
    "(a^10 * b^20) % (10^15 + 37) % 10",
    "(a^22 if b > 2 else a^21 + 1) % 9",
    "prod([a^9, a^9 + 1, b]) % 11",
    "sum([a^20, b^30, 1]) % 11",
    "[a^20, a^21, 3, a^22, b^30][b - 1] % 7",
    "sum([a^22 % m for m in [3, 5, 7, 11, 13]])",
    "a^22 // a^21",
    "a^22 // b^20 % 2",
    "a^22 // 1000 % 10",
    "(-a)^21 // (b - 6) // 7 % 5",
    "(a^22 - 1) // a^21",
    "(a^14 - 1) // 10^14",
    "a^22 + 1 == a^22",
    "a^11 * a^11 == a^22",
    "a^22 == 21^22",
    "a^22 in [21^22 + 1, 19^22]",
    "a^22 + b - a^22 == 3",
    "a^22 + 1 > a^22",
    "a^7 * a^7 * a^8 >= 21^22",
    "a^22 + 1 - a^22 > 0",
    "a^22 + b - a^22",
    "sum([a^22, b, -a^22])",
    "sum([a^22, b, -a^22]) == 3",
    "choose(9 * a, a + b) % 7",
    "(2^200 + a) % (b + 6)",
    "(a - 3^90) % (b + 6)",
    "-(a^14) + (a^14 + b^19)",
    "abs(a^15 * (a + 1) - a^16 - a^15)",
    "a^22 - 21^22 + 1 > 0",
    "a^22 - b^40",
    "2^(a * 4) + 1 - 2^(b * 16) > 0",
    "abs((-a)^21 + b) % 7",
    "a^22 >= max(a^22, 10)",
    "min(b, (-a)^21) % 10",
    "a^22 > 1000",
    "a^22",
]


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_against_python(text):
    code = compile(text.replace("^", "**"), "expression", "eval")
    worlds = itertools.product(range(1, 23), range(1, 6))
    values = [eval(code, {"a": a, "b": b, "prod": math.prod, "choose": math.comb}) for a, b in worlds]
    result = ppl.infer(f"{DRAWS}query E({text})").results[0]
    assert (result.value, result.method) == (
        pytest.approx(sum(values) / len(values), rel=1e-12),
        "enumeration",
    )


@pytest.mark.parametrize(
    "text",
    [
        "E([a^22, 5, a^22] @ [1, 1, -1])",
        "[2^30, 5, 2^30] @ [2^30, 1, -2^30]",
        "sum([2^52 + 1, 2^52 + 2, 2^52 + 2, -2^52, -2^52, -2^52])",
    ],
)
def test_huge_terms_that_cancel_in_a_sum(text):
    assert ppl.infer(f"{DRAWS}query {text}").results[0].value == pytest.approx(5, rel=1e-12)


def test_an_unbounded_exponent():
    wanted = sum(stats.poisson(60).pmf(n) for n in range(400) if 2**n % 3 == 1)
    results = ppl.infer("n ~ Poisson(60); query P(2^n % 3 == 1); query P(2^n == 2^60); query P(2^n > 1e18)")
    wanted = [wanted, stats.poisson(60).pmf(60), stats.poisson(60).sf(59)]
    assert [each.value for each in results.results] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("text", "prior", "holds"),
    [
        ("n ~ Geometric(0.2); query P(2.0^n % 3 == 1)", stats.geom(0.2), lambda n: 2**n % 3 == 1),
        ("n ~ Poisson(40); query P((3.0^n - 1) % 4.0 == 0)", stats.poisson(40), lambda n: 3**n % 4 == 1),
        ("n ~ Geometric(0.5); query P(1.5^n % 2 < 1)", stats.geom(0.5), lambda n: 3**n // 2**n % 2 == 0),
        (
            "n ~ Poisson(3); query P(choose(2 * n, n) % 4 == 2)",
            stats.poisson(3),
            lambda n: n.bit_count() == 1,
        ),
    ],
)
def test_whole_reals_and_negligible_tails(text, prior, holds):
    wanted = sum(prior.pmf(n) for n in range(300) if holds(n))
    assert ppl.infer(text).results[0].value == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "n ~ Geometric(0.05); query P(1.5^n % 2 < 1)",
        "n ~ Geometric(0.5); x = 1.5^n % 2; query P(x < 1 | n > 100)",
        "n ~ Bernoulli(1e-12); x = 1.5^(99 * n) % 2; observe 50 ~ Normal(50 * n, 1); query E(x)",
        "n ~ DiscreteUniform(1, 70); query E(max([3^n, 0]) + 1 - max([3^n, 0]))",
        "n ~ DiscreteUniform(1, 70); query E(3^n + 2^60 - 3^n)",
        "n ~ DiscreteUniform(1, 70); query E(cumsum([3^n, 1, -3^n])[2])",
    ],
)
def test_a_tail_that_matters_is_refused(text):
    with pytest.raises(ppl.PplError, match="last digits"):
        ppl.infer(text)


def test_a_long_product():
    text = "x = 1; for i in 1..80 { x *= 3 if sample(Bernoulli(0.3)) else 1 }; query P(x % 7 == 1)"
    wanted = sum(stats.binom(80, 0.3).pmf(k) for k in range(81) if 3**k % 7 == 1)
    assert ppl.infer(text).results[0].value == pytest.approx(wanted)


def test_sampled_residues():
    text = "a ~ DiscreteUniform(1, 22); query P(a^11 % 23 == 1)"
    result = ppl.infer(text, method="importance").results[0]
    assert result.value == pytest.approx(0.5, abs=5 * result.mcse)  # Euler's criterion: half are squares


@pytest.mark.parametrize(
    "text", ["a^22 // b^30 % 2", "max([a^22, 0]) % 2", "max([a^22, 0]) == max([a^22 + 1, 0])"]
)
def test_a_rounded_number_may_not_decide(text):
    with pytest.raises(ppl.PplError, match="last digits") as refusal:
        ppl.infer(f"{DRAWS}query E({text})")
    assert refusal.value.line == 2


def test_numbers_that_only_seem_large_are_answered():
    def collatz(x):
        for _ in range(40):
            x = 3 * x + 1 if x % 2 else x // 2
        return x

    text = (
        "x ~ DiscreteUniform(1, 30); for i in 1..40 { x = 3 * x + 1 if x % 2 == 1 else x // 2 }; query E(x)"
    )
    assert ppl.infer(text).results[0].value == pytest.approx(sum(map(collatz, range(1, 31))) / 30)


def test_a_mean_is_flagged_where_huge_values_cancel():
    draws = "n ~ DiscreteUniform(0, 70); m ~ DiscreteUniform(0, 70)"
    posterior = ppl.infer(draws)
    with pytest.warns(ppl.PplWarning, match="cancel in this mean"):
        assert not posterior.query("E(2^n + 5 - 2^m)").reliable
    lopsided = posterior.query("E(2^n - m)")
    assert lopsided.reliable
    assert lopsided.value == pytest.approx((2**71 - 1) / 71 - 35)
    assert ppl.infer(draws, fractions=True).query("E(2^n + 5 - 2^m)").value == 5


def test_a_huge_waiting_time_has_no_last_digit():
    with pytest.raises(ppl.PplError, match="last digits"):
        ppl.infer("x ~ Geometric(1e-18); query P(x % 2 == 1)")


def leibniz(rows):
    def sign(order):
        return (-1) ** sum(i > j for i, j in itertools.combinations(order, 2))

    orders = itertools.permutations(range(len(rows)))
    return sum(sign(order) * math.prod(row[j] for row, j in zip(rows, order)) for order in orders)


OF_ARRAYS = {
    "argmax": lambda x: x.index(max(x)),
    "argmin": lambda x: x.index(min(x)),
    "argsort": lambda x: sorted(range(len(x)), key=x.__getitem__),
    "var": statistics.variance,
    "det": leibniz,
}


@pytest.mark.parametrize(
    "text",
    [
        "argmax([a^22, a^22 + b - 2, b^40])",
        "argmin([a^22 + 3, a^22 + b, a^22 + 2, a^22 + 4][: 2 + b % 3])",
        "argmax([a^22, b^44])",
        "argsort([a^22 + 3, a^22 + b, a^22 + 2])[1]",
        "sum([argmax([a^22 + i, a^22 + b]) for i in range(5)])",
        "var([a^22, a^22 + b, a^22 + 3])",
        "var([a^11, a^11 + 1, a^11 + 3])",
        "var([a^22, a^22 + 2, a^22 + 7][: 2 + b % 2])",
        "var([10^20 + a, 10^20 + b])",
        "var([10^20, 10^20 + 2])",
        "det([[a^9, a^9 + b], [a^9 - b, a^9]])",
        "det([[0, 0, b], [a^9, a^9 + 1, 7], [a^9 - 1, a^9, 5]])",
        "det([[0, a^9, a^9 + 1], [b, 7, 5], [0, a^9 - 1, a^9]])",
        "det([[a^9, b * a^9], [3 * a^9, 3 * b * a^9]])",
        "det([[a^22, 1], [0, b]])",
        "det([[10^9, 10^9 + 1], [10^9 - 1, 10^9]])",
        "det([[10^20, 1], [2, 10^20]])",
    ],
)
def test_functions_of_arrays_see_the_last_digits(text):
    code = compile(text.replace("^", "**"), "expression", "eval")
    worlds = itertools.product(range(1, 23), range(1, 6))
    values = [eval(code, {"a": a, "b": b, **OF_ARRAYS}) for a, b in worlds]
    assert ppl.infer(f"{DRAWS}query E({text})").results[0].value == pytest.approx(
        sum(values) / len(values), rel=1e-9
    )


@pytest.mark.parametrize(
    "text", ["a^22 * b * c < a^22 * b * c + 1", "argmax([a^22 * b * c, a^22 * b * c + 1])"]
)
def test_close_numbers_that_share_several_draws(text):
    program = f"{DRAWS}c ~ DiscreteUniform(1, 2); query E({text})"
    assert ppl.infer(program).results[0].value == pytest.approx(1)


@pytest.mark.parametrize(
    "text",
    [
        "max([a^22, 0]) < max([a^22, 0]) + 1",
        "(max([a^22, 0]) + 1) // max([a^22 + 2, 0])",
        "argmax([max([a^22, 0]), max([a^22, 0]) + 1])",
        "var([max([a^22, 0]), max([a^22, 0]) + 1])",
        "det([[a^22, a^22 + 1], [a^22 - 1, a^22]])",
    ],
)
def test_an_order_or_a_spread_that_is_lost_is_refused(text):
    with pytest.raises(ppl.PplError, match="last digits"):
        ppl.infer(f"{DRAWS}query E({text})")


def test_the_variance_of_separate_large_draws_stays_cheap():
    program = "a ~ DiscreteUniform(1, 40); b ~ DiscreteUniform(1, 40); query P(var([2^a, 3^b, 2^a]) > 1)"
    wanted = sum(abs(2**a - 3**b) > 1 for a in range(1, 41) for b in range(1, 41)) / 1600
    result = ppl.infer(program).results[0]
    assert (result.value, result.method) == (pytest.approx(wanted), "enumeration")


@pytest.mark.parametrize(
    ("text", "gap"), [("[a^22, a^22 + 1]", 1), ("[0, 1e17, 1e17]", 0), ("[1e12 + 2, 1e12]", -2)]
)
def test_softmax_of_large_numbers(text, gap):
    result = ppl.infer(f"{DRAWS}query E(last(softmax({text})))").results[0]
    assert result.value == pytest.approx(stats.logistic.cdf(gap))


def test_a_small_determinant_is_zero_whenever_the_matrix_is_singular():
    singular = sum(a * d == b * c for a, b, c, d in itertools.product(range(1, 7), repeat=4))
    (result,) = ppl.infer("m ~ DiscreteUniform(1, 6, size=[2, 2]); query P(det(m) == 0)").results
    assert result.value == pytest.approx(singular / 6**4)


@pytest.mark.parametrize(
    ("event", "holds"),
    [
        ("choose(n, k) + choose(n, k - 1) < choose(n + 1, k)", lambda n, k: False),
        ("k * choose(n, k) > n * choose(n - 1, k - 1)", lambda n, k: False),
        ("choose(n, k) < choose(n, k + 1)", lambda n, k: math.comb(n, k) < math.comb(n, k + 1)),
        ("max(2^n, 3^k) > 2^n", lambda n, k: 3**k > 2**n),
    ],
)
def test_large_counts_that_tie_are_not_ordered_by_round_off(event, holds):
    (result,) = ppl.infer(
        f"n ~ DiscreteUniform(61, 100); k ~ DiscreteUniform(21, 50); query P({event})"
    ).results
    cases = itertools.product(range(61, 101), range(21, 51))
    assert result.value == pytest.approx(statistics.mean(holds(n, k) for n, k in cases))
