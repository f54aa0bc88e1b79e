import pytest

import ppl

FAR = "m ~ Cauchy(0, 1); observe 1e5 ~ Normal(m, 0.01);"


@pytest.mark.parametrize(
    "queries", ["query E(m^2) - E(m)^2", "query a = E(m); query b = E(m^2) - a^2; query (b, 1)[0]"]
)
def test_a_difference_carries_the_errors_of_its_integrals(queries):
    result = ppl.infer(FAR + queries).results[-1]
    assert result.method == "quadrature"
    assert abs(result.value - 1e-4) < result.mcse


def test_a_product_loses_no_digits():
    result = ppl.infer(FAR + "query 2 * E(m) * Var(m)").results[-1]
    assert result.value == pytest.approx(20, rel=1e-8)
    assert 0 < result.mcse < 1e-8 * result.value


def test_exact_answers_that_cancel_are_flagged():
    with pytest.warns(ppl.PplWarning, match="large answers cancel"):
        assert not ppl.infer("x ~ Normal(1e9, 1)").query("E(x^2) - E(x)^2").reliable


@pytest.mark.parametrize(
    ("query", "truth"),
    [
        ("E(w^2) - E(w)^2", 1e4),
        ("E(w * v) - E(w) * E(v)", 0),
        ("floor(E(w))", 50_000),
        ("Var(d + 10^17)", 35 / 12),
        ("Var(1.7e18 + d + d)", 35 / 3),
        ("SD(1e17 - w)", 100),
        ("Corr(d + 10^17, -d)", -1),
        ("Cov([d, 2 * d] + 1e17)[0, 1]", 35 / 6),
    ],
)
def test_large_values_that_keep_their_digits_are_not(query, truth):
    result = ppl.infer("w ~ Normal(5e4, 100); v ~ Normal(7e4, 9); d ~ DiscreteUniform(1, 6)").query(query)
    assert result.reliable
    assert result.value == pytest.approx(truth, abs=1e-5)
