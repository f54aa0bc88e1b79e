"""Assignment at a random index, against Python in every world."""

import itertools

import numpy as np
import pytest
from interpreter.harness import interpret

import ppl
from ppl.interpreter.values.types import Tensor

DRAWS = 'i ~ DiscreteUniform(0, 2); j ~ DiscreteUniform(0, 1); c = ["a", "b", "c"][i]\n'
# A program, what is asked, and the program in Python if that differs.
CASES = [
    ("x = [1, 2, 3]; x[i] = 7; x[j] *= 2", "x[0] * x[1] + x[2]", None),
    ("x = [1, 2, 3]; x[i] += 5; x[j] -= i", "x[0] * x[1] + x[2]", None),
    ("x = [1, 2, 3]; x[i] = x[j] + 1", "x[0] * x[1] + x[2]", None),
    ("x = [1, 2, 3]; x[0] = 4; x[i] = 9; x[1] = x[0]", "x[0] * x[1] + x[2]", None),
    ("x = [0.5, 2, 3]; x[i] += 0.25", "x[0] * x[1] + x[2]", None),
    ("x = [[1, 2], [3, 4], [5, 6]]; x[i][j] += 9; x[1][j] = 0", "x[0][1] * x[1][0] + x[2][1]", None),
    ("x = [[1, 2], [3, 4], [5, 6]]; x[i] = [j, 7]", "x[0][1] * x[1][0] + x[2][1]", None),
    ("x = [[1, 2], [3], [5, 6, 7]]; x[0][j] = 9", "x[0][1] + x[2][1]", None),
    ('x = ["u", "v", "w"]; x[i] = "z"', 'x[0] == "z" or x[1] != "v"', None),
    ("x = [(1, 2), (3, 4), (5, 6)]; x[i] = (j, 0)", "x[0][0] + x[2][1]", None),
    ('x = {"c": 1, "a": 2, "b": 3}; x[c] += 10; x["d"] = 4', 'x["a"] * x["b"] + x["c"] + x["d"]', None),
    ('x = {"c": [1, 2], "a": [3, 4], "b": [5, 6]}; x[c][j] = 0', 'x["a"][0] * x["b"][1]', None),
    ('x = {"c": [1, 2], "a": [3, 4], "b": [5, 6]}; x["a"][0] = j', 'x["a"][0] * x[c][1]', None),
    ('x = {"a": [1, 2, 3, 4]}; for t in 0..3 { x["a", t] = j }', 'x["a"][i]', 'x = {"a": [j] * 4}'),
    ('x = {"a": {0: 1, 1: 2}, "b": {0: 3, 1: 4}, "c": {0: 5, 1: 6}}; x[c][j] = 9', 'x["b"][1]', None),
    ("x = {(0, 0): 1, (0, 1): 2, (1, 0): 3, (1, 1): 4}; x[i % 2, j] = 9", "x[0, 1] * x[1, 1]", None),
    ("x[2] = 1; x[0] = 2; x[1] = 3; x[i] = 7; x[3] = 5", "x[0] * x[3] + x[2]", "x = [2, 3, 1, 5]; x[i] = 7"),
    ("x = [1, 2]; if i < 2 { x[i] = 5 }", "x[0] * x[1]", "x = [1, 2]\nif i < 2: x[i] = 5"),
    ("x = ones(i + 1); x[i] = 5; x[0] += j", "sum(x)", "x = [1] * (i + 1); x[i] = 5; x[0] += j"),
    (
        "x = zeros(3); for t in 1..6 { x[(i * t + j) % 3] += t }",
        "x[0] * x[1]",
        "x = [0] * 3\nfor t in range(1, 7): x[(i * t + j) % 3] += t",
    ),
    (
        "x = [1, 2, 3]; def f(t) { x[i] = t; return x[j] }; y = [f(t) for t in 1..5]",
        "sum(y) + x[0]",
        "x = [1, 2, 3]; y = [t if i == j else x[j] for t in range(1, 6)]",
    ),
]


@pytest.mark.parametrize(
    "options", [{"method": "exact"}, {"fractions": True}, {"method": "importance"}], ids=str
)
@pytest.mark.parametrize(("text", "asked", "python"), CASES)
def test_against_python(text, asked, python, options):
    values = []
    for i, j in itertools.product(range(3), range(2)):
        names = {"i": i, "j": j, "c": "abc"[i]}
        exec(python or text, names)
        values.append(eval(asked, names))
    [result] = ppl.infer(f"{DRAWS}{text.replace('][', ', ')}\nquery E({asked})", **options).results
    assert result.value == pytest.approx(np.mean(values), abs=1e-9 + 5 * (result.mcse or 0))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("x = [0, 10]; x[sample(Bernoulli(0.5))] += 1; query Var(sum(x))", 0),
        ("x = zeros(3); x[i] ~ Binomial(4, 0.5); query P(x[0] == 2)", 1 / 8),
        ("x = zeros(3); x[i] ~ Normal(3, 1); query E(x[0]^2)", 10 / 3),
        ("x = zeros(3); x[i] = 1; query E(sum(x) | do(x[0] = 5))", 5 + 2 / 3),
        (
            "x = zeros(6); for t in 1..4 { x[sample(DiscreteUniform(0, 5))] = 1 }; query P(sum(x) == 4)",
            5 / 18,
        ),
        ("x = zeros(6); for t in 1..9 { z ~ DiscreteUniform(0, 5); x[z] += 1 }; query Var(x[2])", 1.25),
    ],
)
def test_exact_answers(text, wanted):
    assert ppl.infer(DRAWS + text, method="exact").results[0].value == pytest.approx(wanted)


def test_an_array_stays_one_tensor():
    run = interpret(f"{DRAWS}x = zeros(3, 2); x[0, 0] = 1; x[i, j] = 2")
    assert type(run.top.names["x"]) is Tensor


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = [1, 2]; x[i] = 0", "out of range"),
        ("x = [1, 2, 3]; x[i - 1] = 0", "never negative"),
        ("x = zeros(3, 2); x[j, i] = 0", "out of range"),
        ("x = ones(i + 1); x[1] = 0", "out of range"),
        ("x = [1, 2, 3]; x[i / 2] = 0", "whole number"),
        ("x = [1, 2, 3]; x[sample(Uniform(0, 1))] = 0", "continuous"),
        ('x = {"a": 1, "b": 2}; x[c] = 0', "absent"),
        ("x[i] = 0", "none so far"),
        ("x = 1; x[i] = 0", "no elements"),
        ("x = [1, 2, 3]; x[i, j] = 0", "too many indices"),
        ("x = [1, 2, 3]; x[i] = [1, 2]", "single value"),
        ("x = [1, missing, 3]; x[i] = 0", "missing value"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ppl.PplError, match=message):
        ppl.infer(f"{DRAWS}{text}\nquery E(i)")
