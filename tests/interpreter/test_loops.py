"""However a loop is run, it means what running it round by round means."""

import math

import numpy as np
import pytest
from inference.enumeration.worlds import enumerator, marginals
from interpreter.harness import interpret, node_of

from ppl.errors import PplError
from ppl.graph.stochastic import is_cut
from ppl.graph.traverse import ancestors
from ppl.interpreter.execution import deferral, loops

START = "a ~ Binomial(2, 0.4)\n"
AT_ONCE = [
    "for i in range(len(y)) { observe y[i] ~ Bernoulli((1 + a) / 4) }; q = a",
    "for (v, w) in zip(y, x) { observe v ~ Bernoulli(sigmoid(a * w)) }; q = a",
    "for (v, w) in zip(y, a * x) { observe v ~ Bernoulli(sigmoid(w)) }; q = w",
    "for i in range(len(y)) { q[i] ~ Bernoulli((1 + a) / 4); observe x[i] ~ Normal(q[i], 1) }",
    "q = zeros(len(y)); for i in range(len(y)) { q[i] = a * y[i] }",
    "q = zeros(len(y)); for i in 2..9 { q[i] = a * y[i] }",
    "for v in x { z ~ Bernoulli(0.3); if z { observe v ~ Normal(a, 1) } else { factor -v^2 } }; q = z",
    "for i in range(len(y)) { if y[i] { observe x[i] ~ Normal(a, 1) } }; q = a",
    "for i in 1..4 { for j in 1..4 { q[i, j] ~ Bernoulli((a + i + j) / 11) } }; observe q[1, 2] or q[4, 3]",
    "def f(v) { if v > a { return 1 }; observe v ~ Normal(a, 2); return 0 }; q = [f(v) for v in x]",
]
DEFERRED = [
    "q[0] = a; for t in 1..len(y) - 1 { q[t] ~ Binomial(2, (1 + q[t - 1]) / 4)\n"
    "observe x[t] ~ Normal(q[t], 1) }",
    "q = a; for v in y { observe v ~ Bernoulli((1 + q) / 4); q = (q + sample(Bernoulli(0.3))) % 3 }",
    'q = "u"; for v in x { q ~ Categorical({"u": 0.8, "d": 0.2} if q == "u" else {"u": 0.3, "d": 0.7})\n'
    'if q == "u" { observe v ~ Normal(a, 1) } else { factor -abs(v) } }',
]
ONE_BY_ONE = [
    "q = 1; for v in y { q ~ Binomial(2, 0.5 / q); observe q > 0 }",
    "q = a; def f(v) { return q * v }; for v in y { q = 2 - q; observe v ~ Normal(f(v), 1) }",
]


def data(rows):
    generator = np.random.default_rng(0)
    return {"y": generator.integers(0, 2, rows), "x": generator.normal(size=rows)}


def answers(run):
    exact = enumerator(run)
    return exact.log_evidence, marginals(exact, node_of(run, "q"))


@pytest.mark.parametrize("text", AT_ONCE + DEFERRED + ONE_BY_ONE)
def test_the_same_answers_as_round_by_round(text, monkeypatch):
    evidence, tables = answers(interpret(START + text, data(33)))
    monkeypatch.setattr(loops, "MIN_ROUNDS_AT_ONCE", math.inf)
    monkeypatch.setattr(deferral, "_FEWEST_ROUNDS", math.inf)
    expected_evidence, expected = answers(interpret(START + text, data(33)))
    assert evidence == pytest.approx(expected_evidence)
    assert tables == [pytest.approx(each) for each in expected]


@pytest.mark.parametrize("text", AT_ONCE)
def test_independent_rounds_add_no_nodes(text):
    runs = [interpret(START + text, data(rows)) for rows in (20, 200)]
    small, large = (len(ancestors([*run.evidence.terms(), node_of(run, "q")])) for run in runs)
    assert small == large


@pytest.mark.parametrize("text", DEFERRED)
def test_a_chains_observations_are_made_together(text):
    assert interpret(START + text, data(50)).evidence.count <= 2


def test_a_check_sees_the_observations_of_earlier_rounds():
    run = interpret(START + ONE_BY_ONE[0], data(40))
    assert run.checks[-1].evidence.count == 39


def test_an_inner_loop_runs_at_once_when_only_the_outer_cannot():
    text = "s = 0; for t in range(5) { for v in x { observe v ~ Normal(s, 1) }; s ~ Normal(s, 1) }"
    assert interpret(text, data(20)).evidence.count == 5


@pytest.mark.parametrize("carried", ["", "s = 1 - s; "])
def test_an_error_in_a_late_round_names_its_value(carried):
    with pytest.raises(PplError, match="but it is -1"):
        interpret(f"s = 0; for i in range(50) {{ {carried}observe 1 ~ Poisson(s + 40 - i) }}")


@pytest.mark.parametrize(
    "text",
    [
        "q = a; while q > 0 { q -= 1 }",
        "q = 0; while q < 6 { q += sample(DiscreteUniform(1, 3)) }",
        "q = 0; for i in range(a) { q += i }",
    ],
)
def test_a_loop_whose_bounds_show_its_end_is_not_cut(text):
    assert not any(map(is_cut, interpret(START + text).evidence.terms()))


def test_an_unbounded_loop_loses_only_the_worlds_that_outrun_it():
    evidence, (table,) = answers(interpret("q = 0; while sample(Bernoulli(0.5)) { q += 1 }", unroll_depth=5))
    assert math.exp(evidence) == pytest.approx(63 / 64)
    assert table == pytest.approx({count: 2 ** (5 - count) / 63 for count in range(6)})
