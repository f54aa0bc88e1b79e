import numpy as np
import pytest

import ppl

MODEL = """for c in unique(city) { u[c] ~ Normal(0, 1) }
observe y / 2 ~ Normal(u[city], 1)
gap = u["a/b"] - u["=c"]
query double = 2 * gap"""


@pytest.fixture(scope="module")
def fit():
    return ppl.infer(MODEL, {"city": ["a/b", "=c", "a/b"], "y": [4, -2, 8]})


def test_a_row_for_each_element_with_its_label(fit):
    table = fit["u"].to_pandas()
    assert table["label"].tolist() == ["=c", "a/b"]
    assert table["element"].tolist() == ['u["=c"]', 'u["a/b"]']
    assert table["mean"].tolist() == pytest.approx([-0.5, 2])
    assert table["upper"].tolist() == pytest.approx([-0.5 + 1.959964 / 2**0.5, 2 + 1.959964 / 3**0.5])
    assert fit.query("E(u)").to_pandas()["value"].tolist() == pytest.approx([-0.5, 2])


def test_a_row_for_each_outcome():
    fit = ppl.infer(
        'd ~ Bernoulli(0.25); w ~ Categorical({"a": 0.5, "b": 0.5}, size=30); m ~ Normal(0, 1, size=(2, 2))'
    )
    table = fit.summary().to_pandas()
    assert table[table["query"] == "d"][["outcome", "probability"]].values.tolist() == [
        [False, 0.75],
        [True, 0.25],
    ]
    assert table[table["query"] == "w"]["probability"].tolist() == pytest.approx([0.5] * 60)
    assert table[table["query"] == "m"]["label"].tolist() == ["0, 0", "0, 1", "1, 0", "1, 1"]


def test_draws_of_chosen_names_are_joint(fit):
    draws = fit.draws(50, names=["double", "gap", "u", 'exp(u["=c"])'])
    assert list(draws) == ["double", "gap", 'u["=c"]', 'u["a/b"]', 'exp(u["=c"])']
    assert np.allclose(draws["double"], 2 * (draws['u["a/b"]'] - np.log(draws['exp(u["=c"])'])))
    assert list(fit.to_pandas(5, names="gap")) == ["gap"]
    for names, message in (
        (["gaps"], "unknown name"),
        (["gap | gap > 0"], "conditions"),
        ([], "must be a list"),
    ):
        with pytest.raises(ppl.PplError, match=message):
            fit.draws(names=names)


def test_arviz_takes_any_label_or_expression(fit):
    import arviz

    data = fit.to_arviz(400)
    assert list(data["posterior"].data_vars) == list(data["prior"].data_vars) == ['u["=c"]', 'u["a_b"]']
    assert data["posterior"]['u["a_b"]'].attrs["written"] == 'u["a/b"]'
    assert len(arviz.summary(data)) == 2
    assert data["log_likelihood"]["y _ 2"].shape == (4, 100, 3)
    named = fit.to_arviz(names=["u", "gap / 2"])
    assert float(named["posterior"]["u"].sel(u_dim_0="a/b").mean()) == pytest.approx(2, abs=0.05)
    assert float(named["prior"]["u"].sel(u_dim_0="a/b").std()) == pytest.approx(1, abs=0.05)
