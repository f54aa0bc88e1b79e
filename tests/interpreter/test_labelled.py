"""Draws by label, families of maps and vectors, and gaps that an observation makes unknowns."""

import numpy as np
import pytest
from scipy import stats

import ppl

TABLE = 'p ~ Dirichlet({"u": 1, "v": 3}, over=["b", "a", "b"])\n'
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
