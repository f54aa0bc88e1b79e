"""A prediction must agree with fitting again, with the new rows' outcomes written out as variables."""

import numpy as np
import pytest
from scipy import stats

import ppl

pytestmark = pytest.mark.filterwarnings("error::ppl.PplWarning")

X, Y = [0.5, 1.5, 2.0, 3.5, 4.0, 6.0], [1.1, 2.3, 2.2, 4.1, 4.4, 6.9]
CITY = ["Oslo", "Lima", "Oslo", "Lima", "Rome", "Oslo"]
DATA, NEW = {"x": X, "y": Y, "city": CITY}, {"x": [7.0, -1.0, 2.0], "city": ["Bern", "Oslo", "Bern"]}
LINE = "a ~ Normal(0, 3); b ~ Normal(0, 2)\n"


def assert_agree(found, truth):
    error = np.hypot(*(np.asarray(each.mcse or 0.0, float) for each in (found, truth)))
    assert found.reliable
    assert truth.reliable
    assert np.all(np.abs(np.subtract(found.value, truth.value)) <= 4.5 * error + 1e-7), (found, truth)


def assert_same_moments(prediction, truth, name="y"):
    assert_agree(prediction.query(f"E({name})"), truth.query("E(fresh)"))
    assert_agree(prediction.query(f"Cov({name})"), truth.query("Cov(fresh)"))


@pytest.mark.parametrize(
    "observation",
    [
        "observe y ~ Normal(a + b * x, 0.5)",
        "for i in range(len(y)) { observe y[i] ~ Normal(a + b * x[i], 0.5) }",
        "for u, v in zip(x, y) { observe v ~ Normal(a + b * u, 0.5) }",
        "for u, v in zip(x, y) { if u < -9 { break }; observe v ~ Normal(a + b * u, 0.5) }",
        "def see(seen, at) { observe seen ~ Normal(a + b * at, 0.5) }\nsee(y, x)",
        "observe y ~ Normal(a + b * x + sample(Normal(0, 0.3, size=len(x))), 0.4)",
        "for c in unique(city) { observe y[city == c] ~ Normal(a + b * x[city == c], 0.5) }",
        "observe y - b * x ~ Normal(a, 0.5)",
        "for u, v in zip(x, y) { if not is_missing(v) { observe v ~ Normal(a + b * u, 0.5) } }",
        "known = not is_missing(y); observe y[known] ~ Normal(a + b * x[known], 0.5)",
        "observe x - y ~ Normal(x - a - b * x, 0.5)",
        "e = [sample(Normal(0, 0.3)) for v in 1 / (x + 3)]; observe y ~ Normal(a + b * x + e, 0.4)",
        "for c in unique(city) { i = 0; for v in y[city == c] {\n"
        "e ~ Normal(0, 0.3); observe v ~ Normal(a + b * x[city == c][i] + e, 0.4); i += 1 } }",
        "observe y / 2 ~ Normal((a + b * x) / 2, 0.25)",
        "for low in [true, false] { k = (x < 3) == low; observe y[k] ~ Normal(a + b * x[k], 0.5) }",
    ],
)
def test_a_line_however_it_is_written(observation):
    prediction = ppl.infer(LINE + observation, DATA).predict(NEW)
    design, fresh = np.c_[np.ones(6), X], np.c_[np.ones(3), NEW["x"]]
    covariance = np.linalg.inv(design.T @ design / 0.25 + np.diag([1 / 9, 1 / 4]))
    assert prediction.query("E(y)").value == pytest.approx(fresh @ covariance @ design.T @ Y / 0.25)
    assert np.allclose(prediction.query("Cov(y)").value, fresh @ covariance @ fresh.T + 0.25 * np.eye(3))
    assert [each.query for each in prediction.results] == ["y"]


@pytest.mark.parametrize(
    "effects",
    [
        "for c in unique(city) { u[c] ~ Normal(m, tau) }",
        "for c in unique(city) { z ~ Normal(0, 1); u[c] = m + tau * z }",
        "u ~ Normal(m, tau, over=city)",
        "u ~ Normal(m, tau, over=unique(city))",
        "v ~ Normal(m, 1, over=city); u ~ Normal(v, tau)",
        "u = {c: sample(Normal(m, tau)) for c in unique(city)}",
    ],
)
def test_a_new_label_gets_a_fresh_effect_from_its_hierarchy(effects):
    # A fourth label comes first among the others, and makes the loop long enough to be run at once.
    model = f"m ~ Normal(0, 3); tau = 1.5\n{effects}\nobserve y ~ Normal(u[city], 1)"
    refit = model.replace("u[city]", "u[city[:6]]") + "\nfresh ~ Normal(u[city[6:]], 1)"
    truth = ppl.infer(refit, {"y": Y, "city": CITY + NEW["city"]})
    assert_same_moments(ppl.infer(model, DATA).predict({"city": NEW["city"]}), truth)


def test_new_labels_in_crossed_columns():
    model = "m ~ Normal(0, 3); u ~ Normal(m, 1, over=(city, arm)); mu = u[city, arm]\n"
    arm, more = ["a", "a", "b", "b", "a", "a"], ["b", "c", "a"]
    whole = {"y": Y, "city": CITY + NEW["city"], "arm": arm + more}
    truth = ppl.infer(model + "observe y ~ Normal(mu[:6], 1); fresh ~ Normal(mu[6:], 1)", whole)
    fit = ppl.infer(model + "observe y ~ Normal(mu, 1)", DATA | {"arm": arm})
    assert_same_moments(fit.predict(NEW | {"arm": more}), truth)


def test_only_the_extremes_that_must_grow_do():
    model = LINE + "u ~ Normal(0, 1, size=max(g) + 1); observe y ~ Normal(u[g] + b * t / max(t), 1)\n"
    data = {"y": Y, "g": [0, 1] * 3, "t": [1, 2, 3, 4, 5, 6]}
    truth = ppl.infer(model + "fresh ~ Normal([u[1], sample(Normal(0, 1))] + b * [7, 8] / 6, 1)", data)
    assert_same_moments(ppl.infer(model, data).predict({"g": [1, 2], "t": [7, 8]}), truth)


def test_an_observed_column_lists_the_labels_of_its_data():
    model = ppl.Model("""p ~ Dirichlet({c: 1 for c in unique(city)}); observe city ~ Categorical(p)
    u ~ Normal(0, 1, over=city); observe y ~ Normal(u[city], 1); kinds = len(unique(city))""")
    means = np.array([(1.1 + 2.2 + 6.9) / 4, (2.3 + 4.1) / 3, 4.4 / 2])
    found = model.infer(DATA).predict({"x": [1]}).query("E(y[0])")
    assert found.value == pytest.approx(means @ [4, 3, 2] / 9, abs=4.5 * (found.mcse or 0) + 1e-7)
    prior = model.prior({"city": ["Oslo", "Lima"], "y": [1, 2]})
    assert prior.query("P(kinds == 1)").value == pytest.approx(2 / 3)


def test_a_sampled_fit_is_not_sampled_again(monkeypatch):
    model = """m ~ Normal(0, 1); tau ~ HalfNormal(1); b ~ Normal(0, 1)
    u ~ Normal(m, tau, size=max(g) + 1)
    observe y ~ Bernoulli(logit=u[g] + b * (x - mean(x)) / sd(x))"""
    data = {"g": [0, 1, 2, 0, 1, 2], "x": X, "y": [0, 0, 1, 0, 1, 1]}
    fresh = "fresh ~ Bernoulli(logit=[u[0], sample(Normal(m, tau))] + b * ([7, 1] - mean(x)) / sd(x))"
    truth, fit = ppl.infer(f"{model}\n{fresh}", data).query("E(fresh)"), ppl.infer(model, data)
    fit.summary()
    monkeypatch.delattr("ppl.inference.sampling.sampler.sample")
    assert_agree(fit.predict({"g": [0, 3], "x": [7, 1]}).query("E(y)"), truth)


@pytest.mark.parametrize(
    "observation",
    [
        "observe y[1:] ~ Normal(a + 0.9 * y[:len(y) - 1], 1)",
        "for t in 1..len(y) - 1 { observe y[t] ~ Normal(a + 0.9 * y[t - 1], 1) }",
        "level = a + 0.9 * y[:len(y) - 1]\nobserve y[1:] ~ Normal(level, 1)",
        "observe diff(y) ~ Normal(a - 0.1 * y[:len(y) - 1], 1)",
        "observe y[1:] - y[:len(y) - 1] ~ Normal(a - 0.1 * y[:len(y) - 1], 1)",
    ],
)
def test_an_autoregression_goes_on(observation):
    fresh = "\nf ~ Normal(a + 0.9 * y[5], 1); g ~ Normal(a + 0.9 * f, 1); h ~ Normal(a + 0.9 * g, 1)"
    truth = ppl.infer(f"{LINE}{observation}{fresh}\nfresh = [f, g, h]", {"y": Y})
    assert_same_moments(ppl.infer(LINE + observation, {"y": Y}).predict({"y": [None] * 3}), truth)


@pytest.mark.parametrize(
    "states",
    [
        "s = cumsum(sample(Normal(0, 1, size=len(x))))",
        "s[0] ~ Normal(0, 1)\nfor t in 1..len(x) - 1 { s[t] ~ Normal(s[t - 1], 1) }",
        "s ~ MultivariateNormal(zeros(len(x)), exp(-abs(x[:, None] - x[None, :] + 0) / 3) + eye(len(x)) / 9)",
    ],
)
def test_a_latent_process_goes_on(states):
    refit = f"{states}\nobserve y ~ Normal(s[range(6)], 1)\nfresh ~ Normal(s[6..8], 1)"
    truth = ppl.infer(refit, {"y": Y, "x": X + NEW["x"]})
    assert_same_moments(ppl.infer(f"{states}\nobserve y ~ Normal(s, 1)", DATA).predict(NEW), truth)


def test_a_series_goes_on_from_a_gap():
    model = LINE + "for t in 1..len(y) - 1 { observe y[t] ~ Normal(a + 0.9 * y[t - 1], 1) }"
    fresh = "\nf ~ Normal(a + 0.9 * y[5], 1); g ~ Normal(a + 0.9 * f, 1); fresh = [f, g]"
    with pytest.warns(ppl.PplWarning, match="are unknowns"):
        fit, truth = (ppl.infer(model + rest, {"y": [1, 2, None, 4, 4, None]}) for rest in ("", fresh))
    assert_same_moments(fit.predict({"y": [None] * 2}), truth)


def test_outcomes_in_the_new_rows_are_not_seen():
    fit = ppl.infer(LINE + "observe y ~ Normal(a + b * x, 0.5)", DATA)
    assert fit.predict(NEW | {"y": [50, 60, 70]})["y"] == fit.predict(NEW)["y"]


def test_statistics_keep_their_fitted_values():
    model = LINE + "z = (y - mean(y)) / sd(y)\nobserve z ~ Normal(a + b * x / max(x), 1)"
    truth = ppl.infer(model + "\nfresh ~ Normal(a + b * [7, -1, 2] / 6, 1)", DATA)
    prediction = ppl.infer(model, DATA).predict(NEW)
    assert_same_moments(prediction, truth, "z")
    assert prediction.query("mean(x)").value == pytest.approx(np.mean(X))


def test_a_function_that_standardises_keeps_each_columns_statistics():
    scale = "def z(v) { return (v - mean(v)) / sd(v) }\n"
    model = LINE + scale + "observe y ~ Normal(a * z(x) + b * z(x^2), 1)"
    fresh = "n = [7, -1, 2]; fresh ~ Normal(a * (n - mean(x)) / sd(x) + b * (n^2 - mean(x^2)) / sd(x^2), 1)"
    assert_same_moments(ppl.infer(model, DATA).predict(NEW), ppl.infer(f"{model}\n{fresh}", DATA))


def test_a_running_statistic_of_the_outcomes_is_not_kept():
    model = "t = 1\nwhile t < len(y) { observe y[t] ~ Normal(sum(y[:t]), 1); t += 1 }"
    assert ppl.infer(model, {"y": [1, 2, 3]}).predict({"y": [None] * 2})["y"].mean == pytest.approx([6, 12])
    assert ppl.Model(model).prior({"y": [1, 9, 9, 9]})["y"].mean == pytest.approx([1, 1, 2, 4])


def test_an_observed_logarithm_predicts_on_the_original_scale():
    prediction = ppl.infer("m ~ Normal(0, 1); observe log(y) ~ Normal(m, 1)", {"y": Y}).predict({"y": [None]})
    assert prediction.query("E(y[0])").value == pytest.approx(np.exp(np.log(Y).sum() / 7 + (1 + 1 / 7) / 2))


def test_labels_as_outcomes():
    model = 'p ~ Dirichlet({"Oslo": 1, "Lima": 1, "Rome": 1, "Bern": 1}); observe city ~ Categorical(p)'
    prediction = ppl.infer(model, DATA).predict({"x": [1, 2]})
    assert prediction.query('P(city[0] == "Oslo", city[1] == "Bern")').value == pytest.approx(4 / 10 / 11)


def test_rows_that_are_vectors():
    model = "m ~ Normal(0, 1, size=2); observe v ~ MultivariateNormal(m, eye(2))"
    prediction = ppl.infer(model, {"v": [[1, 2], [3, 4]], "id": [1, 2]}).predict({"id": [3]})
    assert np.allclose(prediction.query("E(v)").value, [[4 / 3, 2]])


def test_a_choice_between_observations():
    model = "c ~ Bernoulli(0.5)\nif c { observe y ~ Bernoulli(0.5) } else { observe y ~ Bernoulli(0.9) }"
    fair = 0.5**3 / (0.5**3 + 0.9 * 0.9 * 0.1)
    prediction = ppl.infer(model, {"y": [1, 1, 0]}).predict({"y": [None, None]})
    assert prediction.query("P(y[0], y[1])").value == pytest.approx(fair * 0.25 + (1 - fair) * 0.81)


def test_a_mean_that_is_exactly_zero_is_not_flagged():
    model = """tau ~ HalfNormal(1); u ~ Normal(0, tau, over=city)
    observe y ~ Mixture([0.9, 0.1], [Normal(u[city], 1), Normal(u[city], 5)])"""
    found = ppl.infer(model, DATA, ess=1000).predict(NEW).query("E(y)")
    assert (found.reliable, found.value[0]) == (True, 0)


def test_a_mixture():
    model = "m ~ Normal(0, 1); observe y ~ Mixture([0.3, 0.7], [Normal(m, 1), Normal(x, 1)])"
    fit = ppl.infer(model, DATA)
    assert fit.predict(NEW).query("E(y)").value == pytest.approx(
        0.3 * fit["m"].mean + 0.7 * np.array(NEW["x"])
    )


def test_data_that_the_program_declares():
    prediction = ppl.infer("data y = [1, 0, 1]; p ~ Beta(1, 1); observe y ~ Bernoulli(p)").predict(
        {"y": [None]}
    )
    assert prediction.query("P(y[0])").value == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("observation", "new", "message"),
    [
        ("observe y ~ Normal(a + b * x, len(x))", NEW, "without changing what was fitted"),
        (
            "c ~ Normal(0, len(unique(city))); observe y ~ Normal(c, 1)",
            NEW,
            "without changing what was fitted",
        ),
        (
            "c ~ Bernoulli(0.0001); observe y ~ Normal(a + c * b * (x - sum(x) / len(x)), 0.1)",
            NEW,
            "without changing what was fitted",
        ),
        (
            "t ~ Gamma(1e-5, 1e-5); observe y ~ Normal(a + b * (x - sum(x) / len(x)), 1 / sqrt(t))",
            NEW,
            "without changing what was fitted",
        ),
        ("observe y ~ Normal(a, 1); observe a < len(y) - 5", NEW, "without changing what was fitted"),
        ("observe y ~ Normal(a + b * x, 1)", {"city": ["Oslo"]}, "the new rows lack `x`"),
        ("observe y ~ Normal(a + b * x, 1)", {"x": [1, None]}, r"row 8 \(index 7\) cannot be drawn"),
        ("observe y ~ Normal(a + b * x, 1)", {"x": ["far"]}, "has labels in the new rows"),
        ("observe y ~ Normal(a + b * x, 1)", {"x": [1], "city": ["a", "b"]}, "has 2"),
        ("observe y ~ Normal(a + b * x, 1)", {"cty": [1]}, "no new rows"),
        ("observe y[:6] ~ Normal(a, 1)", NEW, "no observation covers it"),
        ("observe y ~ Normal(a, 1); observe y ~ Normal(b, 1)", NEW, "exactly once"),
        ("if a > 0 { observe y ~ Normal(b, 1) }", NEW, "exactly once"),
        ("observe [1, 2] ~ Normal(a, 1)", NEW, "nothing to predict"),
        ("observe y ~ MultivariateNormal(a * ones(len(y)), eye(len(y)))", NEW, "as one vector"),
    ],
)
def test_what_cannot_be_predicted_is_refused(observation, new, message):
    with pytest.raises(ppl.PplError, match=message):
        ppl.infer(LINE + observation, DATA).predict(new)


def test_the_prior_predictive():
    model = ppl.Model(LINE + "observe y ~ Normal(a + b * x, 0.5)\nquery Var(y[1])")
    for data in (DATA, {"x": X}):
        prior = model.prior(data)
        assert prior.results[0].value == pytest.approx(9 + 4 * 1.5**2 + 0.25)
        assert (list(prior), prior["a"].closed_form, len(prior["y"].mean)) == (
            ["a", "b", "y"],
            "Normal(0, 3)",
            6,
        )


def test_the_prior_predictive_of_a_series_starts_from_what_is_not_observed():
    prior = ppl.Model("observe y[1:] ~ Normal(y[:len(y) - 1], 1)").prior({"y": Y})
    assert prior.query("E(y)").value == pytest.approx([Y[0]] * 6)
    assert prior.query("Var(y)").value == pytest.approx(range(6))


def test_the_prior_predictive_of_a_single_value_and_of_unnamed_data():
    prior = ppl.Model(
        "data k = 3; p ~ Beta(2, 2); observe k ~ Binomial(4, p); observe 1 ~ Bernoulli(p)"
    ).prior()
    assert [chance for _, chance in prior["k"].table] == pytest.approx(stats.betabinom(4, 2, 2).pmf(range(5)))


def test_a_condition_holds_in_the_prior_and_says_so():
    with pytest.warns(ppl.PplWarning, match="still holds in the prior"):
        prior = ppl.Model("m ~ Normal(0, 1); observe m > 0; observe y ~ Normal(m, 1)").prior({"y": Y})
    assert prior.query("E(y[0])").value == pytest.approx(np.sqrt(2 / np.pi))


def test_in_the_prior_only_the_statistics_that_it_rests_on_keep_their_values():
    prior = ppl.Model("m ~ Normal(mean(y), 1); observe y ~ Normal(m, 1); total = sum(y)").prior({"y": Y})
    assert (prior["total"].mean, prior["total"].sd ** 2) == pytest.approx((sum(Y), 36 + 6))


def test_a_factor_weighs_a_prediction_once():
    text = "m ~ Normal(0, 1); factor -m^2 / 2; observe y ~ Normal(m * x, 1)"
    result = ppl.infer(text, {"x": [1, 1], "y": [1, 3]}).predict({"x": [2]}).query("E(y[0])")
    assert abs(result.value - 2) <= 4 * (result.mcse or 0) + 1e-8
