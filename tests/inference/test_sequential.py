"""Posteriors that are updated from earlier ones equal those that are planned from all of the evidence."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import ppl
from ppl.inference import engine

STICKY = "T = [[0.9, 0.1], [0.2, 0.8]]; z[0] ~ Categorical([0.5, 0.5])"
# An opening, the statements that a step chooses from, and queries. A step is t, and s is an earlier one.
LINEAR = {
    "beta": ("p ~ Beta(2, 3)", ["observe {b} ~ Bernoulli(p)"], ["E(p)", "P(p < 0.4)", "E(p | p > 0.3)"]),
    "normal": ("m ~ Normal(1, 10)", ["observe {x} ~ Normal(2 * m + 1, 2)"], ["E(m)", "SD(m)"]),
    "gamma": ("r ~ Gamma(2, 1)", ["observe {k} ~ Poisson(r * {t})"], ["E(r)", "Var(r)"]),
    "dirichlet": ("p ~ Dirichlet([1, 2, 3])", ["observe {k} ~ Categorical(p)"], ["E(p)"]),
    "hypothesis": (
        "h ~ Categorical([0.2, 0.3, 0.5]); mu = [0, 1, 3]",
        ["observe {x} ~ Normal(mu[h], 1)"],
        ["P(h == 2)", "E(mu[h] | h > 0)"],
    ),
    "independent": ("", ["a[{t}] ~ Beta(1, 1); observe {b} ~ Bernoulli(a[{t}])"], ["E(a[{t}])"]),
    "hidden Markov": (
        STICKY,
        ["z[{t}] ~ Categorical(T[z[{t} - 1]]); observe {x} ~ Normal(z[{t}], 1)"],
        ["E(z[{t}])", "P(z[{t}] == z[{t} - 1])", "E(z[0])"],
    ),
    "Kalman": (
        "x[0] ~ Normal(0, 10); drift ~ Normal(0, 1)",
        ["x[{t}] ~ Normal(x[{t} - 1] + drift, 1); observe {x} ~ Normal(x[{t}], 2)"],
        ["E(x[{t}])", "Cov(x[{t}], drift)", "SD(x[0])"],
    ),
}
OTHERS = {
    "smoothing": (*LINEAR["hidden Markov"][:2], ["E(z[{s}])", "E(z[{t}] | z[{s}] == 1)", "E(sum(z))"]),
    "late data": (
        STICKY,
        [f"z[{{t}}] ~ Categorical(T[z[{{t}} - 1]]); observe {{x}} ~ Normal(z[{{{at}}}], 1)" for at in "tts"],
        ["E(z[{t}])"],
    ),
    "running sum": (
        "x = 0",
        ["x = x + sample(Normal(0, 1)); observe {x} ~ Normal(x, 1)"],
        ["E(x)", "Var(x)"],
    ),
    "parity": (
        "x = false",
        ["x = x != sample(Bernoulli(0.2)); observe {b} ~ Bernoulli(0.2 + 0.7 * x)"],
        ["P(x)"],
    ),
    "several": (
        "p ~ Uniform(0, 1); r ~ Exponential(2); w ~ Normal(0, 3, size=3); d ~ DiscreteUniform(1, 6, size=2)",
        [
            "observe {b} ~ Bernoulli(1 - p)",
            "observe {k} ~ Poisson(r)",
            "observe {x} ~ Normal(w[{k}] - w[0] * {b}, 1)",
            "observe {k} ~ Binomial(sum(d), 0.2)",
            "observe d[{b}] != {k}",
        ],
        ["E(p * r)", "E(w)", "Cov(w[0], w[1])", "E(d)", "E(r + d[0])"],
    ),
    "branches": (
        "h ~ Bernoulli(0.5); p ~ Beta(1, 1)",
        ["if h {{ observe {b} ~ Bernoulli(p) }} else {{ observe {b} ~ Bernoulli(0.5) }}"],
        ["P(h)", "E(p)"],
    ),
    "noisy labels": (
        "h ~ Bernoulli(0.5)",
        ["q[{t}] ~ Beta(1 + h, 2); observe {b} ~ Bernoulli(q[{t}])"],
        ["P(h)", "E(q[{t}])"],
    ),
    "unknown variance": (
        "v ~ InverseGamma(3, 2); m ~ Normal(0, sqrt(v))",
        ["observe {x} ~ Normal(m, sqrt(v))"],
        ["E(m)", "E(v)"],
    ),
    "regression with an unknown variance": (
        "v ~ InverseGamma(3, 2); b ~ Normal(0, sqrt(v), size=2)",
        [
            "observe [{x}, {k}] ~ Normal(b[0] + b[1] * [{t}, 0.5], sqrt(v))",
            "observe {x} ~ Normal(b[1], sqrt(v))",
        ],
        ["E(b)", "E(v)"],
    ),
    "unbounded count": (
        "n ~ Poisson(8)",
        [
            "observe {k} ~ Binomial(n, 1 / ({t} + 1))",
            "if n > {k} {{ observe {b} ~ Bernoulli([0.2, 0.6][n % 2]) }}",
        ],
        ["E(n)", "E(n | n > 4)"],
    ),
    "bounded prior": ("p ~ Uniform(0.2, 0.9)", ["observe {b} ~ Bernoulli(1 - p)"], ["E(p)", "P(p < 0.5)"]),
}


def steps(model, count, seed=0):
    opening, statements, queries = model
    random = np.random.default_rng(seed)
    yield opening or "unused = 0"
    for t in range(1, count + 1):
        values = {"t": t, "s": random.integers(1, t + 1), "b": random.integers(2), "k": random.integers(3)}
        values["x"] = round(random.normal(), 2)
        yield random.choice(statements).format(**values)
        yield f"query {random.choice([*queries, 'LogEvidence()']).format(**values)}"


def assert_same(found, wanted):
    assert len(found) == len(wanted)
    for a, b in zip(found, wanted):
        assert (a.method, a.reliable) == (b.method, b.reliable), a.query
        np.testing.assert_allclose(a.value, b.value, rtol=1e-9, atol=1e-13, err_msg=a.query)


@pytest.mark.parametrize("name", [*LINEAR, *OTHERS])
def test_answers_equal_those_from_scratch(name, monkeypatch, seed=0):
    lines = list(steps((LINEAR | OTHERS)[name], 14, seed))
    monkeypatch.setattr(engine, "_FIRST_UPDATE", math.inf)
    wanted = ppl.infer("\n".join(lines)).results
    monkeypatch.setattr(engine, "_FIRST_UPDATE", 1)
    assert_same(ppl.infer("\n".join(lines)).results, wanted)
    session = ppl.Session()
    assert_same([result for line in lines for result in session.run(line)], wanted)


@pytest.mark.parametrize("name", LINEAR)
def test_late_steps_plan_no_old_evidence(name, monkeypatch):
    session, lines, planned = ppl.Session(), list(steps(LINEAR[name], 40)), []
    for line in lines[:-20]:
        session.run(line)
    monkeypatch.setattr(engine, "plan", lambda terms, *_: planned.append(terms))
    assert all(result.reliable for line in lines[-20:] for result in session.run(line))
    assert not planned


@pytest.mark.parametrize("name", ["unknown variance", "branches"])
def test_without_a_message_the_old_evidence_is_stacked(name, monkeypatch):
    session, lines, sizes, plan = ppl.Session(), list(steps(OTHERS[name], 40)), [], engine.plan
    for line in lines[:-10]:
        session.run(line)
    monkeypatch.setattr(engine, "plan", lambda terms, *rest: sizes.append(len(terms)) or plan(terms, *rest))
    assert all(result.reliable for line in lines[-10:] for result in session.run(line))
    assert 0 < max(sizes) <= 2


def test_stacked_evidence_keeps_fractions_and_blames_the_right_line():
    session = ppl.Session(fractions=True)
    session.run("n ~ DiscreteUniform(1, 2)")
    for _ in range(20):
        (result,) = session.run("observe 1 ~ Binomial(n, 0.25); query P(n == 1)")
    assert Fraction(result.fraction) == Fraction(2**20, 2**20 + 3**20)
    with pytest.raises(ppl.PplError, match="impossible") as error:
        session.run("observe 3 ~ Binomial(n, 0.25)\nobserve 1 ~ Binomial(n, 0.25)\nquery P(n == 1)")
    assert error.value.line == 1


def test_a_hypothesis_is_revived_after_its_probability_has_underflowed():
    y = [30.0] * 16 + [-30.0] * 16
    text = "h ~ Bernoulli(0.25); for v in y { observe v ~ Normal(2 * h - 1, 0.5); query P(h) }"
    results = ppl.infer(text, {"y": y}).results
    assert results[15].value == pytest.approx(1)
    assert results[-1].value == pytest.approx(0.25, rel=1e-8)


def test_late_evidence_can_move_a_count_far_into_its_tail():
    text = "n ~ Poisson(2)\n" + "observe 2 ~ Normal(n, 5); query E(n)\n" * 16
    *_, tail, mean = ppl.infer(text + "query P(n > 40); observe 60 ~ Normal(n, 0.5); query E(n)").results
    n = np.arange(200)
    logs = stats.poisson.logpmf(n, 2) + 16 * stats.norm.logpdf(2, n, 5)
    assert tail.reliable and mean.reliable
    assert tail.value == pytest.approx(softmax(logs)[41:].sum(), rel=1e-7, abs=0)
    assert mean.value == pytest.approx(softmax(logs + stats.norm.logpdf(60, n, 0.5)) @ n)


def test_unbounded_counts_are_summed_out_step_by_step(monkeypatch):
    sizes, plan = [], engine.plan
    monkeypatch.setattr(engine, "plan", lambda terms, *rest: sizes.append(len(terms)) or plan(terms, *rest))
    step = "n ~ Poisson(2 if z else 1); observe 1 ~ Binomial(n, 0.5); query P(z)\n"
    last = ppl.infer("z ~ Bernoulli(0.5)\n" + step * 24).results[-1]
    assert last.reliable
    assert last.value == pytest.approx(softmax(24 * stats.poisson.logpmf(1, [0.5, 1]))[1])
    assert max(sizes) <= 13


def coin(flips):
    session = ppl.Session()
    session.run("p ~ Beta(1, 1); q ~ Beta(1, 1); observe 1 ~ Bernoulli(q)")
    for _ in range(flips):
        session.run("observe 1 ~ Bernoulli(p); query E(p)")
    return session


def test_undo_and_failed_steps_leave_the_earlier_posterior():
    session = coin(20)
    with pytest.raises(ppl.PplError, match="impossible"):
        session.run("observe 0 ~ Bernoulli(p); observe 3 ~ Binomial(2, p)")
    assert session.run("E(p)")[0].value == pytest.approx(21 / 22)
    assert session.undo()
    assert session.run("observe 0 ~ Bernoulli(p); E(p)")[0].value == pytest.approx(20 / 22)


def test_draws_cover_what_was_summed_out():
    draws = coin(20).draws(2000)
    assert stats.kstest(draws["q"], stats.beta(2, 1).cdf).pvalue > 1e-3
    assert stats.kstest(draws["p"], stats.beta(21, 1).cdf).pvalue > 1e-3


def test_the_explanation_starts_from_the_earlier_posterior():
    text = coin(20).explain()
    assert "p: the posterior after the first 20 observations is the prior for the rest" in text
    assert "Beta(20, 1) with 1 success in 1 Bernoulli trial gives Beta(21, 1)" in text


def test_an_early_operation_is_still_checked_when_the_posterior_drifts_out_of_its_domain():
    text = "m ~ Normal(100, 1); s = sqrt(m); for v in y { observe v ~ Normal(m, 1); query E(m) }"
    with pytest.raises(ppl.PplError, match="sqrt"):
        _ = ppl.infer(text, {"y": [100.0] * 20 + [-5000.0]}).results
