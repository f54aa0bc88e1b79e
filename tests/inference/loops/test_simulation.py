"""Loops that cannot be solved are sampled by running them."""

import math

import pytest
from scipy import stats

import ppl
from ppl.inference.loops import chains
from ppl.runtime import deepening
from ppl.runtime.execution import Depth

RUIN = "x = 20; n = 0\nwhile 0 < x < 40 { x += 1 if sample(Bernoulli(0.5)) else -1; n += 1 }\n"


def assert_near(text, *truths, **options):
    results = ppl.infer(text, **options).results
    assert [(each.method, each.reliable) for each in results] == [("importance", True)] * len(truths)
    for result, truth in zip(results, truths):
        assert abs(result.value - truth) < 4 * result.mcse


def test_continuous_state():
    assert_near(
        "s = 0; n = 0\nwhile s < 1 { s += sample(Uniform(0, 1)); n += 1 }\nquery E(n); query E(s)",
        math.e,
        math.e / 2,
    )
    text = (
        "t = 0; n = -1\nwhile t < 300 { t += sample(Exponential(1)); n += 1 }\nquery E(n); query P(n > 310)"
    )
    assert_near(text, 300, stats.poisson.sf(310, 300))


def test_the_importance_method_runs_a_long_loop():
    assert_near(RUIN + "query E(n)", 400, method="importance", ess=500)


def test_a_recursion():
    text = (
        "def mass() { return sample(Exponential(1)) if sample(Bernoulli(0.7)) else mass() + "
        "mass() }\nquery E(mass())"
    )
    assert_near(text, 0.7 / 0.4)


def test_observations_inside_and_afterwards():
    text = "t = 0; n = -1\nwhile t < 200 { t += sample(Exponential(1)); n += 1; factor log(1.01) }\n"
    assert_near(text + "query E(n)", 202)
    assert_near(
        text + "observe n > 202; query P(n > 215)", stats.poisson.sf(215, 202) / stats.poisson.sf(202, 202)
    )


def test_evidence_that_no_simulation_fits_is_left_to_the_sampler():
    text = "t = 0; n = 0\nwhile t < 1 { t += sample(Uniform(0.5, 2)); n += 1 }\nm ~ Normal(0, 1)\n"
    posterior = ppl.infer(text + "observe 5 ~ Cauchy(m + t / 1e9, 0.001); query E(n + 0 * m)", ess=300)
    assert "simulat" not in posterior.explain()
    (result,) = posterior.results
    assert abs(result.value - 4 / 3) < 4 * result.mcse


def test_a_posterior_is_carried_through_a_simulated_loop():
    text = """r ~ Gamma(20, 1); observe [18, 25] ~ Poisson(r); t = 0; n = -1
    while t < 5 { t += sample(Exponential(r)); n += 1 }; query E(n)"""
    assert_near(text, 5 * 63 / 3)


def test_a_chain_past_the_limit(monkeypatch):
    monkeypatch.setattr(chains, "_MOST_STATES", 10)
    monkeypatch.setattr(deepening, "_DEEPEST", Depth(32, 46.0))
    walk = RUIN
    assert_near(walk + "query E(n)", 400, ess=500)
    with pytest.raises(ppl.PplError, match="Markov chain of more than"):
        ppl.infer(walk + "query E(n)", method="exact")


def test_runs_that_do_not_end_are_flagged(monkeypatch):
    monkeypatch.setattr("ppl.graph.procedure._MOST_WORK", 3e7)
    with pytest.warns(ppl.PplWarning, match="did not end"):
        (result,) = ppl.infer("x = 1.0\nwhile x > 0 { x += sample(Normal(0.5, 1)) }\nquery P(x < 0)").results
    assert not result.reliable


def test_an_error_inside_is_found():
    with pytest.raises(ppl.PplError, match="log") as error:
        ppl.infer("x = 50.0; t = 0\nwhile x > -5 {\n x -= sample(Exponential(1))\n t += log(x) }\nquery E(t)")
    assert error.value.line == 4
