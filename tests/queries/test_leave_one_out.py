import numpy as np
import pytest
from scipy import stats

import ppl

pytestmark = pytest.mark.filterwarnings("error::ppl.PplWarning")

X = np.linspace(-1, 1, 20)
Y = 1 + 0.8 * X + np.random.default_rng(1).normal(0, 0.5, 20)
LINE = "a ~ Normal(0, 2); b ~ Normal(0, 2); observe y ~ Normal(a + b * x, 0.5)"
LEVEL = "a ~ Normal(0, 2); for i in range(len(y)) { observe y[i] ~ Normal(a, 0.5) }"


def by_refits(design):
    scores = []
    for row in range(len(Y)):
        rest, y = np.delete(design, row, 0), np.delete(Y, row)
        covariance = np.linalg.inv(rest.T @ rest / 0.25 + np.eye(design.shape[1]) / 4)
        mean, variance = design[row] @ covariance @ rest.T @ y / 0.25, design[row] @ covariance @ design[row]
        scores.append(stats.norm(mean, np.sqrt(variance + 0.25)).logpdf(Y[row]))
    return np.array(scores)


def test_against_refits():
    found = ppl.infer(LINE, {"x": X, "y": Y}).query("LOO()")
    assert found.value == pytest.approx(by_refits(np.c_[np.ones(20), X]).sum(), abs=4.5 * found.mcse)
    assert 0 < found.mcse < 0.05


def test_against_arviz():
    import arviz

    fit = ppl.infer(LINE.replace("Normal(a + b * x,", "StudentT(4, a + b * x,"), {"x": X, "y": Y})
    theirs = arviz.loo(fit.to_arviz())
    assert fit.query("LOO()").value == pytest.approx(
        getattr(theirs, "elpd", None) or theirs.elpd_loo, abs=0.15
    )


def test_an_outlier_is_flagged_by_its_row():
    with pytest.warns(ppl.PplWarning) as caught:
        found = ppl.infer("a ~ Normal(0, 9); observe [0, missing, 0.3, 9] ~ Normal(a, 1)").query("LOO()")
    assert not found.reliable
    assert any("4 is left out" in str(each.message) for each in caught)


@pytest.mark.parametrize(
    "model",
    [
        "top ~ Exponential(0.1); observe [1, 2, 3, 2.5, 0.2] ~ Uniform(0, top)",
        "two_headed ~ Bernoulli(0.5); observe [1, 1, 0] ~ Bernoulli(1 if two_headed else 0.5)",
    ],
)
def test_a_row_that_rules_values_out_is_flagged(model):
    with pytest.warns(ppl.PplWarning, match="can rule some values"):
        assert not ppl.infer(model).query("LOO()").reliable


APART = [0.1, -0.5, 9.8, 10.4, 0.2, 10.9]
PARTS = "a ~ Normal(0, 1); b ~ Normal(10, 1)\n"


@pytest.mark.parametrize(
    "model",
    [
        PARTS + "z ~ Bernoulli(0.3, size=6); observe y ~ Normal(a + (b - a) * z, 1)",
        PARTS + "for v in y { z ~ Bernoulli(0.3)\n"
        "if z { observe v ~ Normal(b, 1) } else { observe v ~ Normal(a, 1) } }",
        "z[0] ~ Bernoulli(0.5); for t in 1..5 { z[t] ~ Bernoulli(0.7 if z[t - 1] else 0.2) }\n"
        "for t in 0..5 { observe y[t] ~ Normal(10 * z[t], 1) }",
        "z ~ Poisson(1, size=6); observe y ~ Normal(10 * z, 1)",
        "u ~ Uniform(0, 1, size=6); observe y ~ Normal(10 * (u > 0.5), 1)",
        "u ~ Uniform(0, 1); observe y ~ Normal([0, 0, 10, 10, 0, 10 * (u > 0.5)], 1)",
        "c ~ DiscreteUniform(0, 5); observe y ~ Normal(10 * (range(6) >= c), 2)",
        "c ~ Bernoulli(0.5); if c { observe y ~ Normal(4, 5) }\n"
        "else { for i in 0..5 { observe y[i] ~ Normal(6, 7) } }",
    ],
)
def test_discrete_variables_that_a_row_fixes_are_freed_without_it(model):
    def evidence(y):
        return ppl.infer(model, {"y": y}).query("LogEvidence()").value

    with pytest.warns(ppl.PplWarning, match="left out of this observation"):
        truth = 6 * evidence(APART) - sum(evidence([*APART[:i], None, *APART[i + 1 :]]) for i in range(6))
    found = ppl.infer(model, {"y": APART}).query("LOO()")
    assert found.value == pytest.approx(truth, abs=4.5 * (found.mcse or 0) + 1e-3)


def test_branches_pair_equal_values_by_their_row_and_pass_over_gaps():
    model = (
        "for v in y { if sample(Bernoulli(0.3)) { observe v ~ Poisson(1) } else { observe v ~ Poisson(4) } }"
    )
    with pytest.warns(ppl.PplWarning, match="left out of this observation"):
        fit = ppl.infer(model, {"y": [0, 0, 3, None, 3, 0]})
    chances = 0.3 * stats.poisson(1).pmf([0, 0, 3, 3, 0]) + 0.7 * stats.poisson(4).pmf([0, 0, 3, 3, 0])
    found = fit.query("LOO()")
    assert found.value == pytest.approx(np.log(chances).sum(), abs=4.5 * found.mcse)


def test_a_row_that_fixes_two_discrete_variables_is_flagged():
    model = "z ~ Bernoulli(0.5, size=6); w ~ Bernoulli(0.5, size=6); observe y ~ Normal(10 * z + 20 * w, 1)"
    with pytest.warns(ppl.PplWarning, match="several discrete variables"):
        assert not ppl.infer(model, {"y": APART}).query("LOO()").reliable


def test_a_row_that_fixes_a_comparison_that_cannot_be_summed_out_is_flagged():
    model = "u ~ Dirichlet([1, 1]); observe 0.1 ~ Normal(10 * (u[0] > 0.5), 1)"
    with pytest.warns(ppl.PplWarning, match="fixes a comparison"):
        assert not ppl.infer(model).query("LOO()").reliable


@pytest.mark.parametrize(
    "model",
    [
        "z ~ Bernoulli(0.5, size=6); w ~ Bernoulli(0.5, size=6); observe z == w; a = 0",
        "w ~ Bernoulli(0.5, size=6); z ~ Bernoulli(0.99999 * w + 0.000005); a ~ Normal(0, 1)",
        "u ~ Uniform(0, 1, size=6); z ~ Bernoulli(0.99999 * (u > 0.5) + 0.000005); a = 0",
    ],
)
def test_states_that_change_only_together_are_flagged(model):
    with pytest.warns(ppl.PplWarning, match="only together"):
        fit = ppl.infer(model + "; observe y ~ Normal(a + 10 * z, 0.2)", {"y": APART})
        assert not fit.query("LOO()").reliable


def test_an_observed_random_value_is_said_to_have_no_rows():
    model = "a ~ Normal(0, 1); b ~ Normal(0, 1); observe y - b * x ~ Normal(a, 1); observe 1 ~ Normal(a, 1)"
    with pytest.warns(ppl.PplWarning, match="counts as part of the prior"):
        ppl.infer(model, {"x": X, "y": Y}).query("LOO()")


def test_there_must_be_rows():
    with pytest.raises(ppl.PplError, match="no data is observed"):
        ppl.infer("a ~ Normal(0, 1); observe a > 0").query("LOO()")
    with pytest.raises(ppl.PplError, match="under a random condition"):
        ppl.infer("c ~ Bernoulli(0.5); if c { observe 1 ~ Poisson(2) }").query("LOO()")


def test_a_comparison():
    data = {"x": X, "y": Y}
    flat = LINE.replace("a ~ Normal(0, 2)", "a ~ Flat()")
    fits = {name: ppl.infer(text, data) for name, text in (("level", LEVEL), ("line", LINE), ("flat", flat))}
    comparison = ppl.compare({name: fits[name] for name in ("level", "line")})
    gaps, level = by_refits(np.ones((20, 1))) - by_refits(np.c_[np.ones(20), X]), comparison["level"]
    assert list(comparison) == list(comparison.to_pandas().index) == ["line", "level"]
    assert (level.difference, level.difference_se) == pytest.approx(
        (gaps.sum(), stats.sem(gaps) * 20), abs=0.15
    )
    assert level.log_evidence == pytest.approx(stats.multivariate_normal(cov=4 + np.eye(20) / 4).logpdf(Y))
    assert ppl.compare(fits)["flat"].log_evidence is None
    assert "&lt;b&gt;" in ppl.compare({"<b>": fits["line"]})._repr_html_()
    with pytest.raises(ppl.PplError, match="do not observe the same values"):
        ppl.compare({"y": fits["line"], "twice": ppl.infer(LINE, {"x": X, "y": 2 * Y})})


def test_a_clamp_that_is_never_reached_hides_nothing():
    counts = "w ~ Dirichlet([2, 2, 2]); observe [1, 0, 1, 1] ~ Bernoulli(w[0] if w[0] > 0.001 else 0.001)"
    (result,) = ppl.infer(f"{counts}; query LOO()", ess=1000).results
    assert result.reliable
    assert result.value == pytest.approx(4 * np.log(4 / 9), abs=0.15)
