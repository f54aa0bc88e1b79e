"""Each limit is refused at its line, before the memory is taken."""

import re
import tracemalloc

import pytest

import ppl
from ppl.interpreter import interpreter
from ppl.interpreter.execution import endless, functions
from ppl.interpreter.values import types

ELEMENTS, ROUNDS, DIGITS = r"10\^8", r"10\^6", "number is too large"
REFUSED = {
    "y = zeros(10^8 + 1)": ELEMENTS,
    "y = range(10^12)": ELEMENTS,
    "y ~ Normal(0, 1, size=(10^5, 10^5))": ELEMENTS,
    "y = x[:, None] * x": ELEMENTS,
    "y = outer(x, x)": ELEMENTS,
    "y = x[:, None] @ x[None, :]": ELEMENTS,
    "y = diag(x)": ELEMENTS,
    "y = x in x": ELEMENTS,
    "y ~ Normal(0, 1, size=(2, 10^5)); z = y[0 * x]": ELEMENTS,
    "y = [i * j for i in x for j in x]": ROUNDS,
    "y = [[i * j for i in x] for j in x]": ROUNDS,
    "t = 0; for i in range(10^6 + 1) { t += i }": ROUNDS,
    "t = 0; for i in x { for j in x { t += 1 } }": ROUNDS,
    "for i in x { for j in x { y[i, j] ~ Normal(0, 1) } }": ROUNDS,
    "n ~ Bernoulli(0.5); for i in -2^70..n { }": ROUNDS,
    "while true { }": "never ends",
    "i = 0; while i < 5 { y ~ Normal(0, 1) }": "never ends",
    "d = 0; n = 0; while d != 7 { d ~ DiscreteUniform(1, 6); n += 1 }": "never ends",
    "y = 9^9^9": DIGITS,
    "y = 2; for i in 1..100 { y = y * y }": DIGITS,
    "y = x ^ (10^5)": DIGITS,
    "y = prod(x)": DIGITS,
    "y = choose(10^7, 5 * 10^6)": DIGITS,
    'y = "a"; for i in 1..40 { y = y + y }': "too long",
    "y = [(1, 2)]; for i in 1..40 { y = concat(y, y) }": "too large",
    "y ~ Shuffle(x)": "too large",
    "y = {(i, j): 0 for i in range(2000) for j in range(2000)}": "2,000,000",
}


def assert_refused(text, reason):
    with pytest.raises(ppl.PplError) as refusal:
        ppl.infer(f"x = 1..10^5\n{text}\nquery 1")
    assert refusal.value.line == 2
    assert re.search(reason, refusal.value.message)


@pytest.mark.parametrize("text", REFUSED)
def test_refused_in_little_memory(text):
    tracemalloc.start()
    try:
        assert_refused(text, REFUSED[text])
        assert tracemalloc.get_traced_memory()[1] < 10**8
    finally:
        tracemalloc.stop()


def test_endless_recursion_is_refused():
    assert_refused("def f(n) { return f(n + 1) }; y = f(0)", "2,000 calls deep")


@pytest.mark.parametrize(
    ("module", "limit", "text", "reason"),
    [
        (endless, "MAX_WHILE_ROUNDS", "i = 0; while i != 5 { i += 2; y ~ Normal(0, 1) }", "may never end"),
        (
            interpreter,
            "_MAX_WHILE_ROUNDS_IN_ALL",
            "for i in 1..3 { j = 0; while j < 400 { j += 1 } }",
            "too long",
        ),
        (
            functions,
            "MAX_RECURSIVE_CALLS",
            "def f(n) { return 1 if n == 0 else f(n - 1) + f(n - 1) }; y = f(99)",
            "too many",
        ),
        (types, "MAX_ITEMS", "y = (1, 1); for i in 1..60 { y = (y, y) }", "too large"),
    ],
)
def test_a_lowered_limit_on_work(module, limit, text, reason, monkeypatch):
    monkeypatch.setattr(module, limit, 1000)
    assert_refused(text, reason)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("def f(n) { return 0 if n == 0 else 1 + f(n - 1) }; query f(1990)", 1990),
        ("i = 0; t = 0; while i < 700 { i += 1; t += i }; query t", 245350),
        ("for i in range(3 * 10^6) { x[i] = 2 * i }; query x[7]", 14),
        ("query len(zeros(10^4, 10^4)[1:])", 9999),
        ("query [4.9, 10^400][0]", 4.9),
    ],
)
def test_what_is_within_the_limits_is_answered(text, value):
    assert ppl.infer(text).results[0].value == value
