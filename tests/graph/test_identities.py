"""Increasing functions are undone and seen through, where their floats would saturate."""

import math

import numpy as np
import pytest
from truth import error_of, exact

import ppl
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.exclusion import are_exclusive
from ppl.graph.node import constant
from ppl.graph.ops.elementwise import ELEMENTWISE
from ppl.graph.stochastic import Origin, draw

WIDE = "a ~ Normal(0, 1000); b ~ Normal(0, 1000); z ~ Normal(0, 1000, size=3); query 1"


def mean_softplus(sd):
    """Of a wide Normal about zero: the mean of its positive part, and of the bump that softplus adds."""
    return (sd + math.pi**2 / 6 / sd) / math.sqrt(math.tau)


@pytest.mark.parametrize("name", [name for name, op in ELEMENTWISE.items() if op.inverse])
def test_an_inverse_undoes_an_increasing_function(name):
    op, x = ELEMENTWISE[name], np.linspace(0.05, 0.95, 10)
    assert np.all(np.diff(op.value(x)) > 0)
    assert op.inverse.value(op.value(x)) == pytest.approx(x)


@pytest.mark.parametrize(
    ("query", "truth"),
    [
        ("P(sigmoid(a) > sigmoid(b))", 0.5),
        ("P(tanh(a) - tanh(b) >= 0)", 0.5),
        ("P(exp(a) == exp(b))", 0),
        ("P(2^a < 2^b)", 0.5),
        ("P(sigmoid(z)[0] > sigmoid(z)[1])", 0.5),
        ("P(max(erf(a), erf(b)) > erf(z[0]))", 2 / 3),
        ("P(argmax(sigmoid(z)) == 0)", 1 / 3),
        ("P(argmin(softmax(z)) == 0)", 1 / 3),
        ("P(argsort([exp(a), exp(b)])[0] == 0)", 0.5),
        ("P(sort(tanh(z))[2] > sort(tanh(z))[1])", 1),
        ("P(exp(a) > 0 and sigmoid(b) < 1 and tanh(b) > -1)", 1),
        ("E(log(exp(a)))", 0),
        ("SD(logit(sigmoid(a)))", 1000),
        ("SD(log10(exp(a)))", 1000 / math.log(10)),
        ("E(log(sigmoid(a)))", -mean_softplus(1000)),
        ("E(log(1 - sigmoid(a)))", -mean_softplus(1000)),
        ("E(log(1 + exp(a)))", mean_softplus(1000)),
        ("E(log(exp(a) + exp(b)))", mean_softplus(1000 * math.sqrt(2))),
        # The greatest, and the bump that the second adds: their gap has density 1.5 / (sd sqrt(pi)) at 0.
        ("E(log(sum(exp(z))))", 1.5 * (1000 + math.pi**2 / 12 / 1000) / math.sqrt(math.pi)),
        ("E(log(max(exp(z))))", 1500 / math.sqrt(math.pi)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*probability 0", "ignore:.*too few draws")
def test_saturation_changes_no_answer(query, truth):
    result = ppl.infer(WIDE, max_time=20).query(query)  # so that less work goes into quadrature
    assert result.value == pytest.approx(truth, abs=5 * (result.mcse or 0) + 1e-9)


@pytest.mark.parametrize("query", ["E(exp(log(a)))", "P(log(a) < log(b))", "E(sigmoid(logit(a)))"])
def test_the_domain_is_still_checked(query):
    assert "the argument of" in str(error_of(f"{WIDE}; query {query}"))


def test_a_function_of_an_infinity_reaches_its_bound():
    assert exact(ppl.infer("k ~ Bernoulli(0.3)"), "P(exp(log(k) * 2) > 0)") == pytest.approx(0.3)
    result = ppl.infer("x ~ Uniform(0, 4)").query("P(pdf(Uniform(0, 1), x) > 0)")
    assert result.value == pytest.approx(0.25, abs=5 * result.mcse)


@pytest.mark.parametrize("event", ["1 / t > 0", "1 / -t < 0", "t^-1 > 0", "0.9^t > 0"])
def test_a_quotient_or_a_power_of_an_infinity_is_zero(event):
    posterior = ppl.infer("x ~ Exponential(1); t = inf if x > 1 else 2")
    assert exact(posterior, f"P({event})") == pytest.approx(1 - math.exp(-1))


def test_a_random_choose_has_all_its_digits():
    pairs = [(n, k) for n in range(70) for k in range(n + 2)] + [(10**6, 2), (10**8, 10**8 - 2), (10**30, 0)]
    pairs = [pair for pair in pairs if math.comb(*pair) <= 2**53]
    with np.errstate(all="ignore"):
        found = ELEMENTWISE["choose"].value(*np.array(pairs, float).T)
    assert found.tolist() == [math.comb(*pair) for pair in pairs]
    odd = sum(math.comb(50, k) % 2 for k in range(51))
    assert exact(ppl.infer("k ~ DiscreteUniform(0, 50)"), "P(choose(50, k) % 2 == 1)") == pytest.approx(
        odd / 51
    )


@pytest.mark.parametrize("low", [1.0, 1e18])
def test_two_bounds_on_one_side_do_not_exclude_each_other(low):
    x = draw(FAMILIES["Normal"], [constant(0), constant(1)], (), Origin())
    assert not are_exclusive(build.less(low, x), build.less(2 * low, x))
    assert not are_exclusive(build.less(x, -low), build.less(x, -2 * low))
    assert are_exclusive(build.less(x, low), build.less(2 * low, x))


def test_an_open_end_proves_nothing_beyond_itself():
    p = draw(FAMILIES["Beta"], [constant(0.001), constant(0.001)], (), Origin())
    for x, limit in [(p**0.001, 0.4), (p * 1e300, 1e-30), (build.log(p), -800), (1 - p, 1e-20)]:
        assert build.less(x, limit).bounds == (0, 1)
    for x in (p**0.001, p * 1e300, 1 - p, build.sqrt(p), -build.log(p), 1 - p * p):
        assert build.less(0, x).always(1)


@pytest.mark.parametrize("method", ["auto", "importance"])
def test_what_the_supports_prove_is_not_in_doubt(method):
    posterior = ppl.infer("x ~ Gamma(2, 1); n ~ Poisson(x); observe 1 ~ Cauchy(x + n, 1)", method=method)
    for query, truth in [
        ("P(x < 0)", 0),
        ("P(n >= 0)", 1),
        ("P((x - 1)^2 < 0)", 0),
        ("P(sigmoid(x) > 1 or x + n < 0)", 0),
    ]:
        result = posterior.query(query)
        assert result.reliable and result.value == truth


def test_a_logarithm_undoes_a_power_that_overflows():
    assert exact(ppl.infer("n ~ Geometric(0.001)"), "E(log2(2^n))") == pytest.approx(1000)
