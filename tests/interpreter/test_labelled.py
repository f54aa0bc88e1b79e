"""Draws by label, families of maps and vectors, and gaps that an observation makes unknowns."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import ppl

TABLE = 'p ~ Dirichlet({"u": 1, "v": 3}, over=["b", "a", "b"])\n'
COUNTS = 'n = {"a": {"u": 1, "v": 3}, "b": {"v": 1, "u": 4}}\n'
GAPS = "x = [1, missing, 3]; observe x ~ Normal([0, 2, 0], 1)\n"


def answers(program):
    return [each.value for each in ppl.infer(program).results]


def assert_close(got, wanted):
    if isinstance(wanted, dict):
        assert list(got) == list(wanted)
        for key in wanted:
            assert_close(got[key], wanted[key])
    else:
        np.testing.assert_allclose(np.asarray(got, float), wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("b ~ Poisson(2, over=[3, missing, 1, 3]); query E(b)", {1: 2, 3: 2}),
        ("b ~ Poisson(2, over=[1, 0], size=2); query E(b[:, 1])", [2, 2]),
        ('b ~ Normal({"x": 1, "y": 2, "z": 3}, 1, over=["z", "x"]); query E(b)', {"x": 1, "z": 3}),
        ('b ~ Normal({"y": 1, "x": 2}, {"x": 3, "y": 4}); query SD(b)', {"y": 4, "x": 3}),
        ('b ~ Normal({"x": 1, "y": 2}, [1, 2], over=["y", "x"]); query E(b)', {"x": [1, 1], "y": [2, 2]}),
        ('b ~ Normal(5, [1, 2], over=["y", "x"], reference="y"); query SD(b)', {"x": [1, 2], "y": [0, 0]}),
        ("b ~ Normal(5, 1, over=[1, 0], reference=0); query E(b)", [0, 5]),
        ('b ~ Truncated(Normal(0, 1), 0, over=["x"]); query E(b)', {"x": stats.halfnorm.mean()}),
        (
            'm = {"x": [1, 2], "y": [3, 4]}; query E(MultivariateNormal(m, eye(2), over=m))',
            {"x": [1, 2], "y": [3, 4]},
        ),
        (
            'm ~ Normal(0, 1, over=["x", "y"]); observe {"y": 2, "x": 4} ~ Normal(m, 1); query E(m)',
            {"x": 2, "y": 1},
        ),
        (f"{TABLE}query E(2 * p - p)", {"a": {"u": 0.25, "v": 0.75}, "b": {"u": 0.25, "v": 0.75}}),
        (f'{TABLE}observe ["u", "u", missing] ~ Categorical(p[["b", "b", "a"]]); query E(p["b"]["u"])', 0.5),
        (
            f'{TABLE}observe {{"b": {{"v": 0, "u": 2}}, "a": {{"u": 0, "v": 2}}}} ~ Multinomial(2, p)\n'
            'query E(p["b"]["u"])',
            0.5,
        ),
        (f'{TABLE}observe [{{"v": 0, "u": 2}}] ~ Multinomial(2, p[["a"]]); query E(p["a"]["u"])', 0.5),
        (
            'p = {"a": {"u": 0.1, "v": 0.9}, "b": {"v": 0.3, "u": 0.7}}\n'
            'z ~ Categorical(p[["b", "a"]]); query P(z == "u")',
            [0.7, 0.1],
        ),
        (
            'g = ["a", "b"]; h = [1, 2]; p ~ Dirichlet({"u": 1, "v": 1}, over=(g, h))\n'
            'observe ["u", "v"] ~ Categorical(p[g, h]); query E([p["b", 2]["u"], p["b", 1]["u"]])',
            [1 / 3, 0.5],
        ),
        (f"{GAPS}b ~ Poisson(2, over=x); query E(b * x[1])", {1: 4, 3: 4}),
        (f"{GAPS}observe [0, 4, 0] ~ Normal(x, 1); query E(x)", [1, 3, 3]),
        (f"{GAPS}query E(sum(x)) + sum(2 * x, skip_missing=true) + sum(is_missing(x + 1))", 15),
        (
            "y = [2, missing, 4, missing]; for t in 1..3 { observe y[t] ~ Normal(y[t - 1], 1) }; query E(y)",
            [2, 3, 4, 4],
        ),
        ("x = [0, missing]; observe x ~ Mixture([1, 3], [Dirac(0), Poisson(2)]); query E(x)", [0, 1.5]),
        (
            "x = [1, missing]; observe x ~ Truncated(Normal(0, [1, 2]), 0); query E(x[1])",
            stats.halfnorm(0, 2).mean(),
        ),
        (
            "x = [2, missing]; observe x ~ MultivariateNormal([0, 0], [[1, 0.5], [0.5, 1]]); query E(x)",
            [2, 1],
        ),
        ('x = {"a": missing, "b": 1}; observe x ~ Normal({"b": 0, "a": 7}, 1); query E(x)', {"a": 7, "b": 1}),
        (f"{GAPS}z ~ Normal(0, 1); w ~ Normal(z + x[1], 1); query E(w | do(z = 3))", 5),
        (
            "X = [[1, missing], [0, 1], [missing, 1]]\n"
            "for j in 0..1 { observe X[:, j] ~ Bernoulli(0.3 + 0.3 * j) }\n"
            "observe [1, 0, 1] ~ Bernoulli(0.1 + 0.4 * sum(X, axis=1)); query E(X[2, 0])",
            0.27 / (0.27 + 0.35),
        ),
        (
            "x = [missing, 1, missing, missing]; k = [3, 1]; first = [true, false, false, false]\n"
            "observe x[k] ~ Normal([5, 0], 1); observe x[first] ~ Normal(7, 1)\n"
            "observe x[2:3] ~ Normal(9, 1); query E(x)",
            [7, 1, 9, 5],
        ),
        (
            'x = ["u", missing]; observe x[1:] ~ Categorical({"w": 0.3, "u": 0.7}); query P(x == "w")',
            [0, 0.3],
        ),
        (
            f'{TABLE}observe [{{"v": 3, "u": 1}}, {{"u": 2, "v": 0}}] ~ Multinomial([4, 2], p[["a", "b"]])\n'
            'query E(p[["a", "b"], "u"])',
            [0.25, 0.5],
        ),
        (
            'm = {"x": [1, 2], "y": [3, 4]}; S = {"y": eye(2), "x": eye(2)}\n'
            "query E(MultivariateNormal(m, S))",
            {"y": [3, 4], "x": [1, 2]},
        ),
        (
            'b ~ Normal(interval={"y": [0, 2], "x": [10, 14]}, mass={"x": 0.5, "y": 0.9}); query SD(b)',
            {"y": 1 / stats.norm.ppf(0.95), "x": 2 / stats.norm.ppf(0.75)},
        ),
        ("def f(x) { observe x ~ Bernoulli(0.3); return x[1] }; query E(Infer(f([1, missing])))", 0.3),
        (f"{TABLE}query E(sum(p))", 2),
        (f"{TABLE}query E(mean(p, 0))", {"u": 0.25, "v": 0.75}),
        (f"{COUNTS}query n / sum(n, axis=1)", {"a": {"u": 0.25, "v": 0.75}, "b": {"v": 0.2, "u": 0.8}}),
        (f'{COUNTS}query max(n[["b", "a"]], axis=-1)', [4, 3]),
        (f'{COUNTS}query [argmax(n, axis=1)["b"] == "u", argmin(n, axis=0)["v"] == "b"]', [1, 1]),
        ("R ~ LKJ(3, 2); query Mode(R)", np.eye(3)),
    ],
)
def test_answers(program, expected):
    assert_close(*answers(program), expected)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ('b ~ Normal(0, 1, over=["control"], reference="contrl")', "not among the labels"),
        ('b ~ Normal(0, 1, over=["a"], reference="a")', "nothing to draw"),
        ('b ~ Normal(0, 1, reference="a")', "which is not given"),
        ("k ~ Poisson(1, size=2); b ~ Normal(0, 1, over=k)", "cannot be random"),
        ("b ~ Normal(0, 1, over=3)", "expected an array"),
        ('b ~ Normal({"a": 1}, 1, over=["a", "b"])', "absent"),
        ('b ~ Dirichlet({"u": 1, "v": 1}, over=["a", "b"], reference="a")', "must be numbers"),
        ('b ~ Truncated(Normal(0, 1, over=["a"]), 0)', "only be drawn from or observed"),
        ('m = {"a": 1, "b": 2}; observe [1, 2] ~ Normal(m, 1)', "needs those keys"),
        ('z ~ Categorical([{"u": 1}, {"v": 1}])', "the same keys"),
        (f"{GAPS}w = [missing, 1, 2]; observe [1, 2, 3] ~ Normal(x + w, 1)", "missing value in row 1"),
        (f"{GAPS}observe [1, 2, 3] ~ Normal(0, x)", "must be positive"),
        (
            "x = [1, missing]; observe [1, 2] ~ Normal(x, 1); observe x ~ Normal(0, 1)",
            "missing value in row 2",
        ),
        ("x = [1, missing]; observe x[[1, 1]] ~ Bernoulli(0.3); query E(x)", "missing value"),
        ("t ~ Bernoulli(0.5, size=2); k ~ Bernoulli(0.5); query E(t | do(t[k] = 1))", "index is random"),
        (f"{COUNTS}query argmax(n)", "needs an axis"),
        ("query E(Normal(0, interval=[1, 2]))", "takes the place"),
        ("query E(LogNormal(interval=[0, 2]))", "must be positive"),
        ("query E(Normal(interval=[2, 1]))", "lower end first"),
        ("x ~ Ordered(Normal(0, 1))", "array of draws"),
        ("x ~ OrderedLogistic(0, [1, 0])", "rising order"),
        ("x ~ LKJ(1, 2)", "from 2"),
        ("x ~ Wishart(1, eye(3))", "df must be greater"),
        ("query reshape(1..5, 2, -1)", "cannot give 5 elements"),
        ("query repeat(1..3, [1, 2])", "3 elements, but 2 counts"),
        ("query factorial(1.5)", "whole number"),
    ],
)
def test_refusals(program, message):
    with pytest.raises(ppl.PplError, match=message):
        answers(program)


def test_a_later_step_makes_an_earlier_gap_an_unknown():
    session = ppl.Session()
    session.run(GAPS)
    session.run("observe 4 ~ Normal(x[1], 1)")
    [result] = session.run("query E(x[1])")
    assert result.value == pytest.approx(3)


@pytest.mark.parametrize(
    ("program", "message", "expected"),
    [
        (
            f"{GAPS}observe x > 0; query E(x[1])",
            "bears on the unknowns",
            stats.truncnorm(-2, np.inf, 2).mean(),
        ),
        (f"{GAPS}observe x ~ Normal(0, 1); query E(x[1])", "bears on the unknowns", 1),
        ("b ~ Normal([5, 7], 1, over=[1, 0]); query E(b)", "members is an array too", [[5, 7], [5, 7]]),
    ],
)
def test_warnings(program, message, expected):
    with pytest.warns(ppl.PplWarning) as caught:
        assert_close(*answers(program), expected)
    assert any(message in str(each.message) for each in caught)


def test_a_divergence_is_integrated_across_a_kink():
    p, q = stats.triang(1 / 3, 0, 3), stats.beta(7 / 3, 11 / 3, 0, 3)
    [result] = ppl.infer("query KL(Triangular(0, 1, 3), PERT(0, 1, 3))").results
    expected, _ = integrate.quad(lambda x: special.rel_entr(p.pdf(x), q.pdf(x)), 0, 3, points=[1])
    assert result.reliable
    assert result.value == pytest.approx(expected, rel=1e-7)
