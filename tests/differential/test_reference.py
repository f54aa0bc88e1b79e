"""The reference against answers worked by hand, and the judge against answers that are wrong."""

from dataclasses import replace

import pytest
from differential.judging import judge
from differential.kinds import TOPICS
from differential.laws import InvalidError
from differential.reference import answers
from scipy import stats

import ppl

DICE = "a ~ DiscreteUniform(1, 6); b ~ DiscreteUniform(1, 6)\n"
COIN = "p ~ Beta(2, 2); observe [1, 0, 1] ~ Bernoulli(p)\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DICE + "query P(a == 6 | a + b > 9)", 1 / 2),
        (DICE + "query Cov(a, a + b)", 35 / 12),
        (DICE + "def f(x) { if x > 2 { return 0 }; observe b == 1; return 1 }\nquery E(f(a))", 1 / 13),
        ("n = 1; while sample(Bernoulli(0.2)) { n += 1 }\nquery E(n)", 1 / 0.8),
        (COIN + "query Var(p)", stats.beta(4, 3).var()),
        (COIN + "query P(p > 0.5)", stats.beta(4, 3).sf(0.5)),
        ("x ~ Normal(0, 3); observe 2 ~ Normal(x, 4)\nquery LogEvidence()", stats.norm(0, 5).logpdf(2)),
    ],
)
def test_known_answers(text, expected):
    value, error = answers(text)[0].estimate()
    assert error < 0.01
    assert value == pytest.approx(expected, abs=4 * error + 1e-12)


@pytest.mark.parametrize("line", ["observe a + b > 12", "c = 1 / (a - b)", "c = [1, 2][a]"])
def test_invalid_programs(line):
    with pytest.raises(InvalidError):
        answers(DICE + line)


@pytest.mark.parametrize(
    ("text", "slip"),
    [
        (DICE + "query E(a | a > b)", 1e-5),
        (DICE + "query Quantile(a + b, 0.31)", 1),
        (COIN + "query E(p)", 0.02),
        (COIN + "query Quantile(p, 0.31)", -0.03),
    ],
)
def test_the_judge_notices_a_slip(text, slip):
    (result,), expected = ppl.infer(text).results, answers(text)
    assert judge(text, "auto", [result], expected) is None
    assert judge(text, "auto", [replace(result, value=result.value + slip)], expected)


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (
            "while",
            "x = 1; while 0 < x < 3 { x += 1 if sample(Bernoulli(0.4)) else -1 }; query P(x == 3)",
            4 / 19,
        ),
        (
            "recursion",
            "def f() { return (f() + f()) % 2 if sample(Bernoulli(0.1)) else 1 }; query E(f())",
            (1.36**0.5 - 0.8) / 0.4,
        ),
        (
            "infer",
            "def f(k) { x ~ DiscreteUniform(0, 2); observe x >= k; return x }; "
            "k ~ Bernoulli(0.5); query E(sample(Infer(f(k))))",
            1.25,
        ),
        ("masses", "k ~ Bernoulli(0.5); observe 0 ~ (Poisson(9) if k else Normal(0, 1)); query P(k)", 1),
        ("tails", "n = 1; while sample(Bernoulli(0.1)) { n += 1 }; query P(n > 30)", 1e-30),
    ],
)
def test_known_answers_by_the_rules_of_a_kind(kind, text, expected):
    (answer,) = answers(text, rules=TOPICS[kind][2])
    assert answer.estimate()[0] == pytest.approx(expected, rel=1e-9, abs=0)
