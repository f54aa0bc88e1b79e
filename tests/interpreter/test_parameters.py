"""Parameters as a program writes them."""

import re

import pytest

import ppl


@pytest.mark.parametrize(
    "draw",
    [
        "Categorical(weights=[1.5e308, 0.5e308])",
        "Categorical(weights=[1.5e308, 0.5e308] * sample(Uniform(0.95, 1)))",
        "Categorical(weights=[1.5e308, 0.5e308] if sample(Bernoulli(0.5)) else [3, 1])",
        "Empirical([0, 1], weights=[1.5e308, 0.5e308])",
        "Mixture([1.5e308, 0.5e308], [Dirac(0), Dirac(1)])",
    ],
)
def test_weights_whose_sum_overflows(draw):
    [result] = ppl.infer(f"x ~ {draw}; query P(x == 1)").results
    assert result.value == pytest.approx(0.25, abs=1e-12 + 5 * (result.mcse or 0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("observe -1 ~ NegativeBinomial(mean=2, r=3)", "support of NegativeBinomial$"),
        ("observe 2 ~ Bernoulli(logit=0)", "support of Bernoulli$"),
        ("x ~ Poisson(log_rate=missing)", "parameter of Poisson "),
    ],
)
def test_errors_name_the_family_as_it_is_written(text, message):
    with pytest.raises(ppl.PplError) as refusal:
        ppl.infer(text)
    assert re.search(message, refusal.value.message)
