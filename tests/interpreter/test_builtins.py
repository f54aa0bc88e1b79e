"""Every built-in function and operator against NumPy: on constants, on random values, and in a loop."""

import numpy as np
import pytest
from interpreter.harness import interpret, simulate
from scipy import special, stats

import ppl
from ppl.interpreter.builtins import BUILTINS

# x is a number in (0, 1), v a vector of four and m a 3 x 3 matrix.
CASES = {
    "is_missing(concat(v, missing))": lambda v, **_: np.arange(5) == 4,
    **{
        f"{name}(v)": lambda v, name=name, **_: getattr(np, name)(v)
        for name in [
            "sqrt",
            "exp",
            "log",
            "log2",
            "log10",
            "log1p",
            "expm1",
            "sin",
            "cos",
            "tan",
            "tanh",
            "sum",
            "prod",
            "mean",
            "median",
            "cumsum",
        ]
    },
    **{
        f"{name}(v)": lambda v, name=name, **_: getattr(np, name)(v)
        for name in ["min", "max", "argmin", "argmax", "sort", "argsort", "diag"]
    },
    **{
        f"{name}(m, axis={axis})": lambda m, name=name, axis=axis, **_: getattr(np, name)(m, axis=axis)
        for name in [
            "sum",
            "prod",
            "mean",
            "median",
            "cumsum",
            "min",
            "max",
            "argmin",
            "argmax",
            "sort",
            "argsort",
        ]
        for axis in (0, -1)
    },
    "abs(v - x)": lambda v, x, **_: abs(v - x),
    "floor(9 * v)": lambda v, **_: np.floor(9 * v),
    "ceil(9 * x)": lambda x, **_: np.ceil(9 * x),
    "round(9 * v)": lambda v, **_: np.round(9 * v),
    "round(v, 2)": lambda v, **_: np.round(v, 2),
    "logit(v)": lambda v, **_: special.logit(v),
    "sigmoid(m)": lambda m, **_: special.expit(m),
    "softmax(m)": lambda m, **_: special.softmax(m, axis=-1),
    "softmax(m, axis=0)": lambda m, **_: special.softmax(m, axis=0),
    "logsumexp(m)": lambda m, **_: special.logsumexp(m),
    "softplus(9 * v - 4)": lambda v, **_: np.log1p(np.exp(9 * v - 4)),
    "factorial(floor(9 * v))": lambda v, **_: special.factorial(np.floor(9 * v)),
    "reshape(v, 2, -1)": lambda v, **_: v.reshape(2, 2),
    "reshape(m, (9, 1))": lambda m, **_: m.reshape(9, 1),
    "repeat(m, 2)": lambda m, **_: np.repeat(m, 2),
    "repeat(x, 3)": lambda x, **_: np.repeat(x, 3),
    "repeat(m, [2, 0, 1], axis=1)": lambda m, **_: np.repeat(m, [2, 0, 1], axis=1),
    "diff(v, 2)": lambda v, **_: np.diff(v, 2),
    "diff(m, axis=0)": lambda m, **_: np.diff(m, axis=0),
    "matrix_power(m, 5)": lambda m, **_: np.linalg.matrix_power(m, 5),
    "matrix_power(m, -2) + matrix_power(m, 0)": lambda m, **_: np.linalg.matrix_power(m, -2) + np.eye(3),
    "quantile(Normal(interval=[x, 2], mass=v), (1 - v) / 2)": lambda x, **_: np.full(4, x),
    "sf(LogNormal(interval=[x, 2]), 2)": lambda **_: 0.05,
    "lgamma(v)": lambda v, **_: special.gammaln(v),
    "erf(v)": lambda v, **_: special.erf(v),
    "choose(floor(9 * v), 2)": lambda v, **_: special.comb(np.floor(9 * v), 2),
    "min(v, x, 0.7)": lambda v, x, **_: np.minimum(v, min(x, 0.7)),
    "max(x, m)": lambda m, x, **_: np.maximum(m, x),
    "var(v)": lambda v, **_: v.var(ddof=1),
    "var(m, axis=0, ddof=0)": lambda m, **_: m.var(axis=0),
    "sd(m)": lambda m, **_: m.std(ddof=1),
    "any(m > 0.8, axis=1)": lambda m, **_: (m > 0.8).any(axis=1),
    "all(v > x / 3)": lambda v, x, **_: (v > x / 3).all(),
    "len(m) + x": lambda x, **_: 3 + x,
    "last(m)": lambda m, **_: m[-1],
    "range(7, 0, -2) * v": lambda v, **_: np.arange(7, 0, -2) * v,
    "[a * b for (a, b) in zip(v, 1..4)]": lambda v, **_: v * [1, 2, 3, 4],
    "unique([3, 1, 3, 2]) * x": lambda x, **_: np.array([1, 2, 3]) * x,
    'values({"b": x, "a": 2})': lambda x, **_: [x, 2],
    "reverse(m)": lambda m, **_: m[::-1],
    "concat(v, x, m[0], [1])": lambda v, x, m: [*v, x, *m[0], 1],
    "concat(m, [v[1:]])": lambda v, m, **_: np.vstack([m, v[1:]]),
    "zeros(2, 4) + v": lambda v, **_: np.zeros((2, 4)) + v,
    "ones(3) * x": lambda x, **_: np.ones(3) * x,
    "eye(3) * m": lambda m, **_: np.eye(3) * m,
    "diag(m)": lambda m, **_: np.diag(m),
    "transpose(m[1:])": lambda m, **_: m[1:].T,
    "outer(v, m[0])": lambda v, m, **_: np.outer(v, m[0]),
    "inv(m)": lambda m, **_: np.linalg.inv(m),
    "solve(m, v[:3])": lambda v, m, **_: np.linalg.solve(m, v[:3]),
    "det(m)": lambda m, **_: np.linalg.det(m),
    "cholesky(m @ transpose(m))": lambda m, **_: np.linalg.cholesky(m @ m.T),
    "where(v > x, v, 0)": lambda v, x, **_: np.where(v > x, v, 0),
    "where(v > 0.5, log(v - 0.5), x)": lambda v, x, **_: np.where(v > 0.5, np.log(abs(v - 0.5)), x),
    "sample(Dirac(v))": lambda v, **_: v,
    "pdf(Normal(x, 2), v)": lambda v, x, **_: stats.norm(x, 2).pdf(v),
    "pdf(Binomial(3, v), 2)": lambda v, **_: stats.binom(3, v).pmf(2),
    "logpdf(Dirichlet(v), [0.1, 0.2, 0.3, 0.4])": lambda v, **_: stats.dirichlet(v).logpdf(
        [0.1, 0.2, 0.3, 0.4]
    ),
    "logpdf(MultivariateNormal(m[0], x * eye(3)), m)": lambda m, x, **_: stats.multivariate_normal(
        m[0], x
    ).logpdf(m),
    "cdf(Gamma(2, scale=x), v)": lambda v, x, **_: stats.gamma(2, scale=x).cdf(v),
    "logcdf(Poisson(v), 1)": lambda v, **_: stats.poisson(v).logcdf(1),
    "sf(Exponential(x), m)": lambda m, x, **_: np.exp(-m * x),
    "logsf(Normal(v, var=4), x)": lambda v, x, **_: stats.norm(v, 2).logsf(x),
    "quantile(Beta(2, 3), v)": lambda v, **_: stats.beta(2, 3).ppf(v),
    "-v ^ x + 2 ^ -x": lambda v, x, **_: -(v**x) + 2**-x,
    "(9 * v - 4) // x + (9 * v - 4) % x": lambda v, x, **_: (9 * v - 4) // x + (9 * v - 4) % x,
    "m @ m[0] + m[1] @ m + v @ v": lambda v, m, **_: m @ m[0] + m[1] @ m + v @ v,
    "m[1:] @ m": lambda m, **_: m[1:] @ m,
    "v[:, None] / m[:, 1]": lambda v, m, **_: v[:, None] / m[:, 1],
    "m[[2, 0], [[1], [0]]]": lambda m, **_: m[[2, 0], [[1], [0]]],
    "m[:, argsort(v[1:])]": lambda v, m, **_: m[:, np.argsort(v[1:])],
    "m[argmax(m[0]), ::2]": lambda m, **_: m[np.argmax(m[0]), ::2],
    "v[[true, false, true, true]]": lambda v, **_: v[[0, 2, 3]],
    "0.2 < v <= x or not v > 0.1": lambda v, x, **_: ((v > 0.2) & (v <= x)) | (v <= 0.1),
    "floor(5 * v) in [0, 3]": lambda v, **_: np.isin(np.floor(5 * v), [0, 3]),
    "v if x > 0.5 else -v": lambda v, x, **_: v if x > 0.5 else -v,
    "[[v[j] * k for j in range(4)] for k in 1..5]": lambda v, **_: np.outer(range(1, 6), v),
    '{"lo": v, "hi": 2 * v}["hi" if x > 0.5 else "lo"]': lambda v, x, **_: v * (1 + (x > 0.5)),
}
ROUNDS = 5
_generator = np.random.default_rng(0)
DATA = {
    name: _generator.random((ROUNDS, *shape)) for name, shape in {"xs": (), "vs": (4,), "ms": (3, 3)}.items()
}
DRAWS = "x ~ Uniform(0, 1); v ~ Uniform(0, 1, size=4); m ~ Uniform(0, 1, size=(3, 3))"


def assert_matches(text, found, xs, vs, ms):
    expected = np.array([CASES[text](x=x, v=v, m=m) for x, v, m in zip(xs, vs, ms)], float)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-12)


def test_every_function_has_a_case():
    assert [name for name in BUILTINS if not any(f"{name}(" in text for text in CASES)] == []


@pytest.mark.parametrize("text", CASES)
def test_on_constants(text):
    run = interpret(f"x = xs[0]; v = vs[0]; m = ms[0]; y = {text}", DATA)
    assert_matches(text, simulate(run, "y", count=1)[0], *(each[:1] for each in DATA.values()))


@pytest.mark.parametrize("text", CASES)
def test_on_random_values(text):
    assert_matches(text, *simulate(interpret(f"{DRAWS}; y = {text}"), "y", "x", "v", "m"))


@pytest.mark.parametrize("text", CASES)
@pytest.mark.parametrize(
    "inputs", ["x = xs[i]; v = vs[i]; m = ms[i]", DRAWS, "x ~ Uniform(0, 1); v = vs[0]; m = ms[i]"]
)
def test_in_a_loop_that_runs_at_once(text, inputs):
    run = interpret(
        f"for i in range({ROUNDS}) {{ {inputs}; y[i] = {text}; X[i] = x; V[i] = v; M[i] = m }}", DATA
    )
    assert not run.unrolled
    assert_matches(text, *(each[0] for each in simulate(run, "y", "X", "V", "M", count=1)))


@pytest.mark.parametrize(
    ("text", "fault"),
    [("inv([[a, b], [7, 3]])", "singular"), ("cholesky([[a, b], [b, 22]])", "positive definite")],
)
def test_a_matrix_that_fails_in_one_world_of_many(text, fault):
    draws = "a ~ DiscreteUniform(1, 22); b ~ DiscreteUniform(1, 5)"
    with pytest.raises(ppl.PplError, match=fault):
        ppl.infer(f"{draws}; query P({text}[1, 1] > 0)")
    result = ppl.infer(f"{draws}; observe a > 12; query P({text}[1, 1] > 0)").results[0]
    assert result.value == pytest.approx(1)
