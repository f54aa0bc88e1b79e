import math

import numpy as np
import pytest
from scipy import stats
from truth import assert_within_errors, close, error_of, exact

import ppl

SPIKE = "observe 0 ~ Gamma(0.5 if n == 0 else 1, 1 + n)"  # infinite at 0, and 1 + n elsewhere


@pytest.mark.parametrize("top", [4, 3000], ids=["logarithms", "rescaled"])
@pytest.mark.parametrize("evidence", [f"observe n >= 1; {SPIKE}", f"{SPIKE}; observe n >= 1"])
def test_an_infinite_density_in_an_excluded_world_is_harmless(top, evidence):
    posterior, n = ppl.infer(f"n ~ DiscreteUniform(0, {top}); {evidence}"), np.arange(1, top + 1)
    assert exact(posterior, "E(n)") == close(np.average(n, weights=1 + n))
    assert exact(posterior, "LogEvidence()") == close(math.log((1 + n).sum() / (top + 1)))
    assert exact(posterior, "MAP(n)") == top


def test_an_infinite_weight_in_a_possible_world_is_refused():
    assert "infinite weight" in str(error_of(f"n ~ DiscreteUniform(0, 3000); {SPIKE}; query E(n)"))


@pytest.mark.parametrize("x", ["1 / n", "log(n) / n", "sqrt(n - 1)", "n * log(n) - log(n)", "-log(n)"])
def test_a_value_that_is_undefined_in_an_excluded_world_has_moments(x):
    posterior = ppl.infer(f"n ~ DiscreteUniform(0, 4); observe n >= 1; factor -log(n); x = {x}")
    n = np.arange(1, 5)
    values = eval(x, {"n": n, "log": np.log, "sqrt": np.sqrt})
    mean = np.average(values, weights=1 / n)
    assert exact(posterior, "E(x)") == close(mean)
    assert exact(posterior, "Var(x)") == close(np.average((values - mean) ** 2, weights=1 / n))
    assert exact(posterior, "E(sample(Normal(x, 1)))") == close(mean)


def test_the_sum_under_the_sampler_ignores_excluded_worlds_too():
    model = "n ~ DiscreteUniform(0, 2); observe n >= 1; factor -log(n); m ~ Normal(0, 1)\n"
    result = ppl.infer(model + "observe 1.5 ~ Cauchy(m * n, 1)", ess=400).query("P(n == 1)")
    one, two = (stats.norm.expect(lambda m, n=n: stats.cauchy.pdf(1.5, m * n)) / n for n in (1, 2))
    assert_within_errors(result, one / (one + two))
