import math

import numpy as np
import pytest
from inference.enumeration.worlds import marginals
from interpreter.harness import interpret, node_of
from scipy import stats
from truth import close, exact

import ppl
from ppl.inference.enumeration.enumerator import Enumerator
from ppl.inference.enumeration.lowering.lower import Lowering

BRANCHING = "z = 1; for g in 1..8 { z ~ Poisson(1.1 * z) }"


def generations(count, mean, states=1500):
    k, law = np.arange(states), np.eye(states)[1]
    step = stats.poisson.pmf(k, mean * k[:, None])
    return [law := law @ step for _ in range(count)]


def test_a_cut_loses_little_of_the_marginal_mass_and_keeps_few_states():
    run, tail = interpret(BRANCHING), 23.0
    (found,) = marginals(Enumerator(Lowering(10**7, tail), [], list), node_of(run, "z"))
    truth = generations(8, 1.1)[-1]
    assert truth[len(found) :].sum() < 8 * math.exp(-tail)
    assert len(found) < 300
    assert list(found.values()) == pytest.approx(truth[: len(found)], abs=8 * math.exp(-tail))


def test_like_draws_are_cut_by_their_own_parents():
    text = "a ~ Binomial(100, 0.001); b ~ Binomial(100, 0.99); x ~ Poisson(20 * a); y ~ Poisson(20 * b)"
    run, solver = interpret(text), Enumerator(Lowering(10**7, 46.0), [], list)
    (x,), (y,) = (marginals(solver, node_of(run, name)) for name in "xy")
    assert max(x) < 500
    assert sum(value * chance for value, chance in y.items()) == close(1980)


def test_evidence_for_unlikely_parents_deepens_the_cut():
    model = "a ~ Binomial(40, 0.01); x ~ Poisson(30 * a); observe a == 40"
    assert exact(ppl.infer(model), "P(x % 1000 < 200)") == close(
        sum(stats.poisson.pmf(k, 1200) for k in range(3000) if k % 1000 < 200)
    )


def test_parents_that_are_sums_and_arrays():
    model = "a ~ Poisson(3, size=2); b ~ Poisson(4 * sum(a)); c ~ Poisson(b * [1, 3]); observe c[1] > 0"
    k = np.arange(1500)
    b = stats.poisson.pmf(k[:80], 6) @ stats.poisson.pmf(k, 4 * k[:80, None])
    expected = b @ stats.poisson.sf(300, 3 * k) / (b @ stats.poisson.sf(0, 3 * k))
    assert exact(ppl.infer(model), "P(c[1] > 300)") == close(expected)
