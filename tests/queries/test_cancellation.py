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
