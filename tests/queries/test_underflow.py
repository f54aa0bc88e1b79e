"""Values and chances that are too small for floats."""

import math

import pytest

import ppl

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be trusted")

SHRINKING = "x = 1; while sample(Bernoulli(0.9)) { x = x / 1e30 }\n"


def reliable(text):
    results = ppl.infer(text).results
    assert all(each.reliable for each in results)
    return pytest.approx([each.value for each in results], rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "model",
    [
        "n ~ Geometric(0.001); x = 0.5^n",
        "x = 1; for i in 1..20 { x *= 1e-30 if sample(Bernoulli(0.9)) else 1 }",
    ],
)
def test_a_value_that_underflows_is_still_positive(model):
    assert reliable(f"{model}; query P(x == 0); query P(x > 0); query P(-x >= 0)") == [0, 1, 0]


@pytest.mark.parametrize("query", ["P(x == 0)", "E(x | x > 0)"])
def test_an_underflow_in_a_chain_is_flagged_where_it_is_tested(query):
    assert not ppl.infer(SHRINKING).query(query).reliable


def test_an_underflow_that_is_not_tested_does_no_harm():
    assert reliable(SHRINKING + "query E(x); query P(x < 1e-40)") == [0.1, 0.81]


def test_a_true_zero_is_not_flagged():
    text = "x = 1; while sample(Bernoulli(0.5)) { x = x / 2 if x > 0.3 else 0 }; query P(x == 0)"
    assert reliable(text) == [0.125]


def test_evidence_on_the_rarest_outcome_of_a_long_for():
    text = """
    k ~ Bernoulli(0.5); ok = true
    for i in 1..120 { ok = ok and sample(Bernoulli(0.001 if k else 0.00099)) }
    observe ok
    query P(k); query LogEvidence()
    """
    odds = 0.99**120
    assert reliable(text) == [1 / (1 + odds), 120 * math.log(0.001) + math.log((1 + odds) / 2)]


def test_evidence_on_the_rarest_outcome_of_a_while_is_flagged():
    text = "n = 0; while n < 120 and sample(Bernoulli(0.001)) { n += 1 }; observe 1e4 ~ Normal(n, 1)"
    result = ppl.infer(text).query("E(n)")
    assert not result.reliable


COUNTDOWNS = [
    "x = n; while x > 0 { c ~ Bernoulli(1e-20); observe c; x -= c }",
    "def f(x) { if x == 0 { return 0 }; c ~ Bernoulli(1e-20); observe c; return f(x - c) }; f(n)",
]


@pytest.mark.parametrize("loop", COUNTDOWNS)
@pytest.mark.parametrize("order", ["{loop}; {other}", "{other}; {loop}"])
def test_evidence_for_a_start_whose_observations_underflow_is_flagged(loop, order):
    """The factor makes up for the 19 rounds that were spared, so P(b) is 0.3."""
    rest = order.format(loop=loop, other="if not b { factor 19 * log(1e-20) }")
    assert not ppl.infer(f"b ~ Bernoulli(0.3); n = 1 + 19 * b; {rest}").query("P(b)").reliable


def test_evidence_for_such_starts_alone_is_refused_with_a_way_out():
    text = f"n ~ DiscreteUniform(1, 20); {COUNTDOWNS[0]}; query E(n | n > 19)"
    with pytest.raises(ppl.PplError, match="--fractions keeps them"):
        ppl.infer(text)
    assert ppl.infer(text, fractions=True).results[0].fraction == "20"


@pytest.mark.parametrize("loop", COUNTDOWNS)
def test_such_a_start_does_no_harm_if_no_evidence_is_for_it(loop):
    text = f"n ~ Categorical({{1: 0.5, 2: 0.25, 20: 0.25}}); factor -1000; {loop}; query P(n == 2)"
    assert reliable(text) == [0.5e-20]


@pytest.mark.parametrize(
    ("step", "log_chance"),
    [("Binomial(2, 1e-200)", -400 * math.log(10)), ("Poisson(1e-30)", -60 * math.log(10) - math.log(2))],
)
def test_a_round_that_only_a_dropped_outcome_passes_is_not_ruled_out(step, log_chance):
    loop = f"x = 1; while x > 0 {{ c ~ {step}; observe c == 2; x -= sample(Bernoulli(0.9999)) }}"
    assert reliable(f"{loop}; query LogEvidence()") == [log_chance + math.log(0.9999)]


def test_runs_that_outgrow_floats_are_not_taken_for_impossible():
    text = "n = 1; k = 0; while k < 60 and sample(Bernoulli(0.5)) { n *= 2; k += 1 }"
    assert not ppl.infer(text).query("P(k == 60)").reliable


def test_an_underflow_beside_a_true_zero_is_flagged_in_an_unrolled_loop():
    text = "x = 1; for i in 1..15 { x = 0 if sample(Bernoulli(0.01)) else x / 1e30 }"
    assert not ppl.infer(text).query("P(x == 0)").reliable


DRAWS = "x ~ Normal(0, 1); k ~ Poisson(2); d ~ DiscreteUniform(1, 6); u ~ Uniform(0, 1)\n"


@pytest.mark.parametrize(
    "query",
    [
        "log(P(x > 40))",
        "log(P(x > 38.4))",
        "log(P(abs(x) > 40 and d == 1))",
        "log(1 - P(x < 40))",
        "P(x > [1, 40]) > 0",
        "P(x > 40) / P(x > 38)",
        "log(P(k == 300))",
        "log(Density(x, 40))",
        "log(E(exp(x - 800)))",
        "p = P(x > 40); query log(p)",
        "p = P(x > 40); query E(d * log(p))",
        "E(log(P(x > 40)))",
        "P(P(x > 40) > 0)",
        "u + log(1 - P(x < 40))",
        "log(Var(x > 40))",
        "log(SD(x < 40))",
        "log(Var(k == 300))",
    ],
)
def test_arithmetic_that_shows_an_answer_to_have_underflowed_is_flagged(query):
    assert not ppl.infer(f"{DRAWS}query {query}").results[-1].reliable


def test_a_true_or_harmless_zero_among_answers_is_not_flagged():
    queries = ["log(P(d == 2 and d == 3))", "P(x < 0 | x > 0)^0.5", "P(x > 40) + P(x < 0)", "E(x) > 0"]
    text = DRAWS + "; ".join(f"query {each}" for each in queries)
    assert reliable(text) == [-math.inf, 0, 0.5, False]


def test_a_true_or_harmless_zero_inside_an_operator_is_not_flagged():
    queries = ["E(log(P(d > 6)))", "E(d + P(x > 40))", "E(d * P(x < 40))", "E(u * P(x > 40))"]
    text = DRAWS + "; ".join(f"query {each}" for each in queries)
    assert reliable(text) == [-math.inf, 3.5, 3.5, 0]


def test_the_variance_of_a_certain_value_is_a_true_zero():
    assert reliable(f"{DRAWS}query log(Var(d / 10 | d == 3)); query Var(x - x) == 0") == [-math.inf, True]


@pytest.mark.parametrize(
    "subject", ["2 * k | k == 2", "(x if d > 3 else 0) | d == 1", "k * x | k == 0 and d > 1"]
)
def test_the_variance_of_a_value_that_conditions_fix_is_a_true_zero(subject):
    assert reliable(f"{DRAWS}query sqrt(Var({subject}))") == [0]


def test_a_zero_that_a_condition_makes_is_a_true_one_beyond_the_cut_too():
    assert reliable(f"{DRAWS}query P(k == 1 | k > 3) == 0; query P(k > 0 | k > 3) == 1") == [True, True]
