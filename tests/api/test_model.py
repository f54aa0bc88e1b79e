import math
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import ppl

COIN = "x ~ Beta(2, 2); observe y ~ Bernoulli(x)"
FLIPS = {"y": [1, 0, 1]}
LOGIT_COIN = "t ~ Normal(0, 2); observe y ~ Bernoulli(logit=t)"


def test_the_coin():
    posterior = ppl.infer(COIN, FLIPS)
    x, truth = posterior["x"], stats.beta(4, 3)
    assert (x.closed_form, x.method) == ("Beta(4, 3)", "conjugate")
    assert (x.mean, x.sd, x.to_scipy().cdf(0.3)) == pytest.approx((truth.mean(), truth.std(), truth.cdf(0.3)))
    assert float(posterior.query("P(x > 0.5)")) == pytest.approx(truth.sf(0.5))
    assert "Beta(4, 3)" in posterior.explain()
    assert [result.query for result in posterior.results] == list(posterior) == ["x"]
    assert "Beta(4, 3)" in repr(posterior.summary()) and "Beta(4, 3)" in posterior._repr_html_()


def test_results_are_the_programs_own_queries(tmp_path):
    (tmp_path / "coin.ppl").write_text(f"{COIN}\nquery heads = E(x)")
    (tmp_path / "flips.csv").write_text("Y\n1\n0\n1\n")
    [result] = ppl.load(tmp_path / "coin.ppl").infer(tmp_path / "flips.csv").results
    assert (result.query, result.value) == ("heads", pytest.approx(4 / 7))


@pytest.mark.parametrize(
    "data",
    [
        {"y": (1, 0, 1)},
        {"y": np.array([True, False, True])},
        pd.DataFrame(FLIPS),
        pl.DataFrame(FLIPS),
        pd.Series([1, 0, 1], name="y"),
        {"y": pl.Series([1, 0, 1]), "unused": object()},
    ],
)
def test_kinds_of_data(data):
    assert ppl.infer(COIN, data)["x"].closed_form == "Beta(4, 3)"


def test_a_name_that_needs_quoting():
    assert ppl.infer("`body mass` ~ Normal(3, 1)")["body mass"].mean == 3


def test_an_element_by_name():
    assert ppl.infer("v ~ Normal([3, 4], 1)")["v[1]"].closed_form == "Normal(4, 1)"


def test_warnings_point_at_the_caller():
    with pytest.warns(ppl.PplWarning, match="missing") as caught:
        assert ppl.infer(COIN, {"y": [1, None, 0, 1]})["x"].closed_form == "Beta(4, 3)"
    assert [warning.filename for warning in caught] == [__file__]


def test_errors():
    with pytest.raises(ppl.PplError) as caught:
        ppl.infer("x ~ Beta(2, 2)\nquery E(z)")
    assert (caught.value.line, caught.value.column) == (2, 9)
    with pytest.raises(ppl.PplError, match="load"):
        ppl.Model("coin.ppl")
    with pytest.raises(ppl.PplError, match="row 2"):
        ppl.infer(COIN, {"y": [1, "o", 1]})
    with pytest.raises(ppl.PplError, match="did you mean `seed`"):
        ppl.infer(COIN, FLIPS, sead=1)
    with pytest.raises(ppl.PplError, match="whole number"):
        ppl.infer(COIN, FLIPS).draws(0)


def test_advice_about_data_is_in_python():
    with pytest.warns(ppl.PplWarning, match=r'data={"y"'):
        ppl.infer(COIN)
    with pytest.raises(ppl.PplError, match=r'data={"n"'):
        ppl.infer("data n")


def test_arrays_of_events_are_plotted_as_probabilities():
    program = 'b ~ Bernoulli(0.25, size=6); w ~ Categorical({"a": 0.1, "b": 0.9}, size=5); observe b[0]'
    truths, labels = ppl.infer(program).plot().axes
    assert [bar.get_width() for bar in truths.containers[-1]] == pytest.approx([1] + [0.25] * 5)
    assert [bar.get_width() for bar in labels.containers[-1]] == pytest.approx([0.1, 0.9] * 5)


def test_lent_functions():
    model = ppl.Model("k ~ DiscreteUniform(1, 3); query E(cube(k))", functions={"cube": lambda k: k**3})
    assert float(model.infer().results[0]) == pytest.approx(12)


def test_threads_share_a_model_and_no_random_state():
    model = ppl.Model(LOGIT_COIN)
    before = np.random.get_state()[1].tolist(), random.getstate()

    def mean(heads):
        return model.infer({"y": [1] * heads + [0]}, seed=heads, ess=500)["t"].mean

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(mean, range(4))) == [mean(heads) for heads in range(4)]
    assert before == (np.random.get_state()[1].tolist(), random.getstate())


def test_draws_and_pandas():
    posterior = ppl.infer(f"{COIN}; v ~ Normal([0, 10], 1)", FLIPS)
    assert stats.kstest(posterior.draws(2000)["x"], stats.beta(4, 3).cdf).pvalue > 1e-3
    frame = posterior.to_pandas(400)
    assert list(frame.columns) == ["x", "v[0]", "v[1]"]
    assert frame["v[1]"].mean() == pytest.approx(10, abs=4 / math.sqrt(400))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_summary_loo_and_predictive_check():
    import arviz
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    old = arviz.__version__.startswith("0.")
    y = np.random.default_rng(1).normal(2, 1, 30)
    program = 'mu ~ Normal(0, 10); mood ~ Categorical({"up": 0.5, "down": 0.5}); observe y ~ Normal(mu, 1)'
    data = ppl.infer(program, {"y": y}).to_arviz(2000)
    precision = 0.01 + len(y)
    mean = arviz.summary(data, round_to="none").loc["mu", "mean"]
    assert mean == pytest.approx(y.sum() / precision, abs=4 / math.sqrt(2000 * precision))
    left_out = stats.norm((y.sum() - y) / (precision - 1), math.sqrt(1 + 1 / (precision - 1))).logpdf(y)
    # The log likelihood's standard deviation over draws is about 1, so its mean is good to about 0.03.
    assert float(arviz.loo(data, pointwise=True)["loo_i" if old else "elpd_i"].sum()) == pytest.approx(
        left_out.sum(), abs=0.2
    )
    assert data.posterior["mood"].attrs["labels"] == ["down", "up"]
    assert data.posterior_predictive["y"].shape == (4, 500, 30)
    if old:
        arviz.plot_ppc(data, num_pp_samples=3)
    else:
        arviz.plot_ppc_dist(data, num_samples=3)
    assert len(pyplot.gcf().axes[0].lines) > 2
    pyplot.close()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_keeps_a_variable_named_like_its_axes():
    data = ppl.infer("draw ~ Bernoulli(0.5); draw_ ~ Normal(0, 1)").to_arviz(40)
    assert list(data.posterior) == ["draw_", "draw__"]


def test_a_plot_shows_the_prior_and_the_posterior(tmp_path):
    program = (
        COIN + '; v ~ Normal(0, 1, size=3); k ~ Binomial(5, x); w ~ Categorical({"$a^$": 0.5, "b": 0.5})'
    )
    figure = ppl.infer(program, FLIPS).plot(file=tmp_path / "coin.svg")
    assert len(figure.axes) == 4 and (tmp_path / "coin.svg").read_text().count("<svg") == 1
    curves = {line.get_label(): line.get_data() for line in figure.axes[0].lines}
    np.testing.assert_allclose(
        curves["posterior"][1], stats.beta(4, 3).pdf(curves["posterior"][0]), atol=0.01
    )
    # The tallest bin, of density 1.5, holds 6,000 draws, so its standard error is 0.02.
    np.testing.assert_allclose(curves["prior"][1], stats.beta(2, 2).pdf(curves["prior"][0]), atol=0.1)


def test_import_is_light():
    code = "import sys, ppl; print({'numpy', 'lark', 'scipy'} & set(sys.modules), 'Model' in dir(ppl))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set() True\n"
