"""A gap is tested by `is_missing`, skipped on request, and drops only its own row."""

import numpy as np
import pytest
from scipy import special

import ppl

NAN = np.nan
TABLE = np.array([[3, NAN, 1, 7], [2, 5, 4, 6], [NAN, 9, NAN, 8], [1, 2, NAN, 0.5]])
SKIPPING = {
    **{
        name: getattr(np, f"nan{name}")
        for name in ["sum", "prod", "mean", "median", "min", "max", "argmin", "argmax"]
    },
    "var": lambda x, axis: np.nanvar(x, axis, ddof=1),
    "sd": lambda x, axis: np.nanstd(x, axis, ddof=1),
    "logsumexp": lambda x, axis: special.logsumexp(np.nan_to_num(x, nan=-np.inf), axis),
}
MODEL = "y = [1, 2, missing, 4, 3]; n = len(y); mu ~ Normal(0, 1)\n"
LONG = "y = concat([1, 2, missing], ones(40)); "


def value_of(text, **options):
    return ppl.infer(text, **options).results[-1].value


@pytest.mark.parametrize("name", SKIPPING)
def test_skip_missing(name):
    text = f"""query {name}(x, skip_missing=true); query {name}(x, axis=0, skip_missing=true)
    query {name}(x, axis=1, skip_missing=true); for i in range(4) {{ r[i] = {name}(x[i], skip_missing=true) }}
    query r"""
    for result, axis in zip(ppl.infer(text, data={"x": TABLE}).results, (None, 0, 1, 1), strict=True):
        np.testing.assert_allclose(result.value, SKIPPING[name](TABLE, axis))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("is_missing(y)", [False, False, True, False, False]),
        ("is_missing(mu * y[2])", True),
        ('is_missing(["a", missing])', [False, True]),
        ('is_missing({"a": 1, "b": missing})', {"a": False, "b": True}),
        ("y[not is_missing(y)]", [1, 2, 4, 3]),
        ("[v for v in y if not is_missing(v)]", [1, 2, 4, 3]),
        ("where(is_missing(y), 0, y)", [1, 2, 0, 4, 3]),
        ("sum(not is_missing(y) and y > 1)", 3),
        ("all(y > 0, skip_missing=true)", True),
        ("any(y == 5, skip_missing=true)", False),
        ("min(y, 3, skip_missing=true)", [1, 2, 3, 3, 3]),
        ("mean([[1, 3], [missing, missing]], axis=1, skip_missing=true)", [2, None]),
        ("Var(sum(mu * y, skip_missing=true))", pytest.approx(100)),
        ("y[2] == 1", None),
    ],
)
def test_values(text, wanted):
    assert value_of(f"{MODEL}query {text}") == wanted


@pytest.mark.parametrize("text", ["y == missing", "missing != y[0]", "y[0] == None", "y in [0, missing]"])
def test_a_comparison_with_missing_is_refused(text):
    with pytest.raises(ppl.PplError, match="is_missing"):
        value_of(f"{MODEL}query {text}")


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"observe {name}(y) ~ Normal(mu, 1)"
            for name in ["sum", "mean", "sd", "max", "cumsum", "sort", "median"]
        ),
        "observe all(y > mu)",
        "observe 2 in y",
        "observe y @ ones(n) ~ Normal(mu, 1)",
        "observe eye(n) @ y ~ Normal(mu, 1)",
        "z = (y - mean(y)) / sd(y); w = 2 * z; observe w[1:] ~ Normal(mu, 1)",
        "m = mean(y); for i in range(n) { z[i] = y[i] - m }; observe z ~ Normal(mu, 1)",
        "m = mean(y); for i in range(n) { z[i] = y[i] - m; observe z[i] ~ Normal(mu, 1) }",
        "for v in cumsum(y) { observe v ~ Normal(mu, 1) }",
        "observe [v - mean(y) for v in y] ~ Normal(mu, 1)",
        "observe [v - y[2] for v in y] ~ Normal(mu, 1)",
        "t = zeros(2); for r in transpose([y, ones(n)]) { t += r }; observe t ~ Normal(mu, 1)",
        "observe y - y[2] ~ Normal(mu, 1)",
        "for i in range(n) { observe y[i] - y[2] ~ Normal(mu, 1) }",
        "t = 0; for v in y { t += v }; observe t ~ Normal(mu, 1)",
        "t = 0; for i in range(n) { s = t + y[i]; t = s }; observe t ~ Normal(mu, 1)",
        "t = 0; i = 0; while i < n { t += y[i]; i += 1 }; observe t ~ Normal(mu, 1)",
        "s[0] = 0; for i in range(n) { s[i + 1] = s[i] + y[i] }; observe s ~ Normal(mu, 1)",
        "s[0] = y[0]; for i in 1..n - 1 { s[i] = s[i - 1] + y[i] }; observe s ~ Normal(mu, 1)",
        LONG + "t = 0; for v in y { t += v; observe t ~ Normal(mu, 1) }",
        "def total(x) { s = sum(x); return s }; observe total(y) ~ Normal(mu, 1)",
        "def see(x) { observe x ~ Normal(mu, 1) }; see(sum(y))",
        "def f(i) { return 0 if i == n else y[i] + f(i + 1) }; observe f(0) ~ Normal(mu, 1)",
        "t = 0; if sample(Bernoulli(0.5)) { t = sum(y) }; observe t ~ Normal(mu, 1)",
        "k ~ DiscreteUniform(0, 1); observe y[k] ~ Normal(mu, 1)",
        "observe ones(n) ~ Normal(mu * (y - mean(y)), 1)",
    ],
)
def test_a_gap_from_another_row_is_named(text):
    with pytest.raises(ppl.PplError, match="row 3") as refusal:
        value_of(f"{MODEL}{text}\nquery E(mu)")
    assert refusal.value.line == 2


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("t = sum(y); observe y ~ Normal(mu, 1)", [1, 2, 4, 3]),
        ("z = cumsum(y); z = y; observe z ~ Normal(mu, 1)", [1, 2, 4, 3]),
        ("observe y - mean(y, skip_missing=true) + 1 ~ Normal(mu, 1)", [-0.5, 0.5, 2.5, 1.5]),
        ("observe y[1:] - y[:n - 1] ~ Normal(mu, 1)", [1, -1]),
        ("last = 0; for v in y { observe v - last ~ Normal(mu, 1); last = v }", [1, 1, -1]),
        ("for i in range(n) { y[i] = y[i] + 1 }; observe y ~ Normal(mu, 1)", [2, 3, 5, 4]),
        ("t = 0; for v in y { t += v; r = v; r += 1; observe r ~ Normal(mu, 1) }", [2, 3, 5, 4]),
        ("for v in y { r = v; for k in 1..2 { r -= k }; observe r ~ Normal(mu, 1) }", [-2, -1, 1, 0]),
        ("r = y; for k in 1..2 { r -= k }; observe r ~ Normal(mu, 1)", [-2, -1, 1, 0]),
        ("for k in [1] { observe [v - k for v in y] ~ Normal(mu, 1) }", [0, 1, 3, 2]),
        ("observe transpose([y, y]) @ [1, 1] ~ Normal(mu, 1)", [2, 4, 8, 6]),
        ("def f(x) { t = sum(x); return 2 * x }; observe f(y) ~ Normal(mu, 1)", [2, 4, 8, 6]),
    ],
)
def test_a_gap_drops_its_own_row(text, kept):
    with pytest.warns(ppl.PplWarning, match="left out"):
        assert value_of(f"{MODEL}{text}\nquery E(mu)") == pytest.approx(sum(kept) / (len(kept) + 1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("for v in y { if not is_missing(v) { observe v ~ Normal(mu, 1) } }", 2),
        ("t = 0; for v in y { if not is_missing(v) { t += v } }; observe t ~ Normal(mu, 1)", 5),
    ],
)
def test_a_gap_that_is_tested_for_is_not_mentioned(text, wanted):
    assert value_of(f"{MODEL}{text}\nquery E(mu)") == pytest.approx(wanted)


@pytest.mark.parametrize("total", ["y[0] + y[1] + y[2]", "(y[2] + 2 * y[3]) / 3"])
def test_a_total_written_by_hand_is_not_left_out(total):
    with pytest.raises(ppl.PplError, match="missing value in row 3"):
        ppl.infer(f"{MODEL}observe {total} ~ Normal(mu, 1); query E(mu)")


@pytest.mark.parametrize(
    ("statement", "wanted"),
    [
        ("observe y[2] - y[1] ~ Normal(mu, 1); observe y[1] - y[0] ~ Normal(mu, 1)", 1 / 2),
        ("for t in 1..4 { observe y[t] + y[t - 1] ~ Normal(mu, 1) }", 10 / 3),
    ],
)
def test_a_difference_or_a_moving_sum_drops_its_own_row(statement, wanted):
    with pytest.warns(ppl.PplWarning, match="missing"):
        assert value_of(f"{MODEL}{statement}; query E(mu)") == pytest.approx(wanted)
