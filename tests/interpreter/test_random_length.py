"""Arrays of random length, against Python's lists in every world."""

import itertools
import math
import statistics
from fractions import Fraction

import numpy as np
import pytest
from scipy import special

import ppl

MODEL = """n ~ DiscreteUniform(1, 3); k ~ DiscreteUniform(0, 2)
d ~ DiscreteUniform(0, 2, size=n); x ~ DiscreteUniform(0, 1, size=3); y = [5, 3, 8]
def code(v) { total = 0; for each in v { total = 10 * total + each + 1 }; return total }
"""
WORLDS = [
    (
        Fraction(1, 9 * 3**n * 8),
        {"n": n, "k": k, "d": np.array(d), "x": np.array(x), "y": np.array([5, 3, 8])},
    )
    for n, k, x in itertools.product((1, 2, 3), range(3), itertools.product(range(2), repeat=3))
    for d in itertools.product(range(3), repeat=n)
]
FUNCTIONS = {
    **{name: getattr(np, name) for name in ["sort", "unique", "cumsum", "argmin", "argmax", "prod", "where"]},
    **{name: getattr(np, name) for name in ["ones", "zeros", "log", "sum", "mean", "median"]},
    "code": lambda v: sum((each + 1) * 10**place for place, each in enumerate(list(v)[::-1])),
    "reverse": lambda v: v[::-1],
    "last": lambda v: v[-1],
    "concat": lambda *parts: np.hstack(parts),
    "argsort": lambda v: np.argsort(v, kind="stable"),
    "var": lambda v, ddof=1: np.var(v, ddof=ddof),
    "sd": lambda v: statistics.stdev(v.tolist()),
    "softmax": special.softmax,
    "logsumexp": special.logsumexp,
    "sqrt": np.sqrt,
}
# Each is Python too, or is followed by its Python.
RATIONAL = [
    "code(d)",
    "len(d) * sum(d)",
    "prod(d + 1)",
    "min(d) + 10 * max(d)",
    "max(-d - 1)",
    "any(d == 2) + 2 * all(d > 0)",
    "mean(d)",
    "median(d)",
    "var(d, ddof=0)",
    "argmin(d) + 10 * argmax(d)",
    "code(sort(d))",
    "code(sort(d > 0))",
    "code(sort(d / 2))",
    "code(argsort(d))",
    "code(reverse(d))",
    "code(cumsum(d))",
    "code(unique(d))",
    "code(unique(x))",
    "code(reverse(unique(d))[:2])",
    "last(d) + d[0] + d[n - 1]",
    "d[k] if k < n else -1",
    "code(d[1:])",
    "code(d[k:])",
    "code(d[::2])",
    "code(d[::-1])",
    "code(y[:k])",
    "code(y[k:n])",
    "code(y[k::2])",
    "code(x[: n + k])",
    "code(d[d > 0])",
    "code(y[x == 1])",
    "code(x[x > 0])",
    "code(y[:n][d != 1])",
    "code(cumsum(y[x == 1]))",
    "code(sort(y[x == 1]))",
    "code(y[d])",
    "code(d[argsort(d)])",
    "code(d * y[:n] - k)",
    "code(y[x == 1] + ones(sum(x)))",
    "sum(6 / d[d > 0])",
    "d @ y[:n]",
    "code(concat(d, 7, y[:k]))",
    "code(concat(y, d)[2:])",
    "code(d if k > 0 else y)",
    "code(where(d > 0, d, 7))",
    "sum(ones(k)) + len(zeros(n))",
    "(k in d) + 2 * (1 not in y[:k] - 4)",
    "code([v * v for v in d if v != k])",
    "code([y[i] for i in range(n + k) if i < 3])",
    "sum([i * j for i in range(n) for j in range(k, 3)])",
    "code([6 // v for v in x if v > 0])",
    "code(range(n, k - 1, -2))",
    ("code((k..n) * 2)", "code(np.arange(k, n + 1) * 2)"),
    ("code(where(d > 0, 6 // d, 9))", "code([6 // v if v else 9 for v in d])"),
    ("code(d > 0 and 2 // d == 1)", "code(d == 2)"),
    ("code(not 0 < d < 2)", "code(d != 1)"),
    ("code(d in [0, 2])", "code(d != 1)"),
    ("code(max(d, 1))", "code(np.maximum(d, 1))"),
    ("code(sum(ones(n, 2) * [1, k], axis=1))", "code([1 + k] * n)"),
    ("code(sum(ones(n, 2) * [1, k], axis=0))", "code([n, k * n])"),
    ("code([[1, 2], [3, 4], [5, 6]][:k, 1])", "code([2, 4][:k])"),
    ('len(unique(["b", "a", "b"][d]))', "len(set(d % 2))"),
    ('sort(["b", "a", "c"][d])[0] == "b"', "0 in d and 1 not in d"),
]
IRRATIONAL = [
    "logsumexp(d)",
    "softmax(d)[0]",
    "sd(concat(d, 4))",
    "sum(log(d[d > 0]))",
    "sum(sqrt(sort(d)))",
]


def brute_force(python, weight="1"):
    code, weighing = compile(python, "value", "eval"), compile(weight, "weight", "eval")
    names = [(p, {"np": np, **FUNCTIONS, **world}) for p, world in WORLDS]
    weighted = [(p * Fraction(float(eval(weighing, world))), world) for p, world in names]
    total = sum(w * float(eval(code, world)) for w, world in weighted if w)
    return total / sum(w for w, _ in weighted)


def sides(case):
    return (case, case) if isinstance(case, str) else case


@pytest.mark.parametrize("case", RATIONAL + IRRATIONAL, ids=lambda case: sides(case)[0])
def test_exactly(case):
    text, python = sides(case)
    [result] = ppl.infer(f"{MODEL}query E({text})", method="exact").results
    assert result.value == pytest.approx(brute_force(python), rel=1e-10)


@pytest.mark.parametrize("options", [{"fractions": True}, {"method": "importance"}], ids=str)
def test_by_other_methods(options):
    texts, pythons = zip(*map(sides, RATIONAL))
    results = ppl.infer(MODEL + "\n".join(f"query E({text})" for text in texts), **options).results
    for result, python in zip(results, pythons, strict=True):
        assert result.value == pytest.approx(brute_force(python), abs=1e-9 + 5 * (result.mcse or 0)), python


@pytest.mark.parametrize("method", ["exact", "importance"])
@pytest.mark.parametrize(
    ("statement", "weight"),
    [
        ("observe d > 0", "all(d > 0)"),
        ("factor log(d + 1)", "prod(d + 1)"),
        ("observe d ~ Binomial(2, 0.25)", "prod(np.array([9, 6, 1])[d] / 16)"),
        ("observe y[:k] ~ DiscreteUniform(1, 5 + n)", "(5 + n) ** -k"),
        ("observe x[x == 1] ~ Bernoulli(n / 4)", "(n / 4) ** sum(x)"),
        ("observe [1, 0] ~ Bernoulli(0.25, size=n)", "n == 2"),
        ("observe [1, 0] ~ Bernoulli(d / 2)", "n == 2 and d[0] * (2 - d[1])"),
        ("observe x[:k] ~ Bernoulli(d / 2)", "n == k and prod(where(x[:k], d, 2 - d) / 2)"),
        ("observe x[:n] ~ Bernoulli(d / 2)", "prod(where(x[:n], d, 2 - d) / 2)"),
        ("observe x[:n] ~ Bernoulli([0.5, 0.25])", "n == 2 and 3 - 2 * x[1]"),
        ("observe 1 ~ Categorical(weights=d + 1)", "n > 1 and (d[1] + 1) / sum(d + 1)"),
        ("observe 2 ~ Empirical(d)", "mean(d == 2)"),
        ("observe sum(sample(DiscreteUniform(d, 2))) == 2 * n", "prod(1 / (3 - d))"),
        ("observe sample(Multinomial(2, ones(n) / n))[0] == 2", "n**-2"),
        ("for i in 1..5 { observe sum(sample(Bernoulli(i / 6, size=n))) == 0 }", "(120 / 6**5) ** n"),
        ("for v in d[d > 0] { observe 1 ~ Bernoulli(1 / v) }", "prod(1 / d[d > 0])"),
    ],
)
def test_evidence(statement, weight, method):
    asked = "n + 3 * k + sum(d) + x[0]"
    [result] = ppl.infer(f"{MODEL}{statement}\nquery E({asked})", method=method).results
    assert result.value == pytest.approx(brute_force(asked, weight), abs=1e-9 + 5 * (result.mcse or 0))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("z ~ Normal(1, 2, size=n); query E(sum(z)^2)", 8 + 14 / 3),
        ("z ~ Uniform(0, 1, size=n); query E(last(sort(z)))", (1 / 2 + 2 / 3 + 3 / 4) / 3),
        ("z ~ Exponential(1, size=n); query E(min(z))", (1 + 1 / 2 + 1 / 3) / 3),
        ("z ~ Normal(0, 1, size=4); query E(sum(z[z > 0]))", 4 / math.sqrt(2 * math.pi)),
        (
            "z ~ Poisson(2, size=n); query P(sort(z)[0] > 0)",
            np.mean((1 - np.exp(-2)) ** np.arange(1, 4)),
        ),
        ("w ~ Dirichlet(ones(n)); query E(w[0]^2)", (1 + 1 / 3 + 1 / 6) / 3),
        ("w ~ Dirichlet(ones(n) / 1000); query E(last(w))", (1 + 1 / 2 + 1 / 3) / 3),
        ("w ~ Dirichlet(1..n); z ~ Categorical(w); query E(y[:n][z])", (5 + 11 / 3 + 35 / 6) / 3),
        ("z ~ Normal(0, 1, size=n); query E(sum(z) | do(z = 3))", 6),
        ("m ~ Truncated(Poisson(2), upper=2); query E(sum(1..m))", (2 + 2 * 3) / 5),
    ],
)
def test_infinitely_many_values(text, wanted):
    [result] = ppl.infer(f"n ~ DiscreteUniform(1, 3); y = [5, 3, 8]; {text}").results
    assert result.reliable
    assert result.value == pytest.approx(wanted, abs=1e-9 + 5 * (result.mcse or 0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("query d", "random length"),
        ("query E(d)", "random length"),
        ("query P(d > 0)", "random length"),
        ("query Entropy(d)", "random length"),
        ("query sum(E(v) for v in d)", "random length"),
        ("query MAP(d)", "random length"),
        ("query E(n | d > 0)", "random length"),
        ("query E(d[1])", "out of range"),
        ("query E(d[k])", "out of range"),
        ("query E(max(y[:k]))", "at least 1 element"),
        ("query E(mean(y[:k]))", "at least 1 element"),
        ("query E(last(y[:k]))", "at least 1 element"),
        ("query E(var(d))", "at least 2 elements"),
        ("query E(sum(d + y))", "one length"),
        ("query E(sum(d + y[:k]))", "one length"),
        ("query E(sum(y[d > 0]))", "one length"),
        ("query E(sum(1 / d))", "division by zero"),
        ("query E(sum(ones(k - 1)))", "zero or more"),
        ("query E(sum(y[: k - 1]))", "zero or more"),
        ("query E(sum(ones(k / 2)))", "whole number"),
        ("query E(sum(ones(2, n)))", "cannot be random"),
        ("query E(sum(outer(d, d)))", "random length"),
        ("query E(sum(transpose(d)))", "random length"),
        ("query E(sum(pdf(Poisson(1), d)))", "random length"),
        ("query E(sum([1, missing, 2][:k]))", "missing value"),
        ("query E(len(zip(d, d)))", "random length"),
        ("(a, b) = d", "random length"),
        ("m = {i: 1 for i in 1..n}", "keys cannot be random"),
        ("m = {0: x[0], 1: x[1], 2: x[2]}; query E(sum(m[m > 0]))", "keys cannot be random"),
        ("observe d ~ Dirac((1, 2, 0))", "random length"),
        ("z ~ Shuffle(d)", "random length"),
        ("z ~ Flat(size=n)", "random length"),
        ("z ~ Truncated(Normal(0, 1, size=n), lower=0)", "random length"),
        ("z ~ Mixture([1, 1], [Normal(0, 1, size=n), Normal(1, 1, size=n)])", "random length"),
        ("z ~ Normal(d, 1, size=3)", "random length"),
        ("observe d / sum(d + 1) ~ Dirichlet(ones(n))", "independent rows"),
        ("m ~ Poisson(3); z ~ Normal(0, 1, size=m)", "no upper bound"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ppl.PplError, match=message):
        ppl.infer(MODEL + text)


def test_the_default_summary_leaves_out_a_random_length():
    assert [result.query for result in ppl.infer(MODEL).results] == ["n", "k", "x"]


def test_two_truth_values_choose_between_two_elements_unless_they_test_them():
    with pytest.warns(ppl.PplWarning, match="positions"):
        assert ppl.infer("z ~ Bernoulli(0.25, size=2); query E(sum([1, 5][z]))").results[0].value == 4
    [result] = ppl.infer("z ~ Binomial(2, 0.5, size=2); query E(sum(z[z > 1]))").results
    assert result.value == pytest.approx(1)
