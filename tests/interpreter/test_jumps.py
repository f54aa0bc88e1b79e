"""`break` and `continue` against Python's own."""

import itertools

import pytest

import ppl


def python(flips):
    total = 0
    for i in range(4):
        if flips[i] and i % 2:
            continue
        for j in range(3):
            if j > i:
                break
            total += j
        if flips[i] and total > 0:
            break
        total += 10
    return total + 100 * i


def test_under_random_conditions_in_a_fixed_loop():
    text = """flips ~ Bernoulli(0.5, size=4); total = 0
    for i in 0..3 {
        if flips[i] and i % 2 == 1 { continue }
        for j in 0..2 { if j > i { break }; total += j }
        if flips[i] and total > 0 { break }
        total += 10
    }
    query total + 100 * i"""
    values = [python(flips) for flips in itertools.product((0, 1), repeat=4)]
    table = dict(ppl.infer(text).results[0].table)
    assert table == pytest.approx({value: values.count(value) / 16 for value in values})


@pytest.mark.parametrize(
    ("loop", "truth"),
    [
        ("while true { t += 1; if t == 5 { break } }", 5),
        ("for i in 1..1000000 { t += i; if i == 3 { break } }", 6),
        ("while t < 3 { t += 1; if sample(Bernoulli(0.5)) { continue }; t += 1 }", 3.375),
        ("for i in 1..sample(Geometric(0.5)) { if sample(Bernoulli(0.5)) { break }; t += 1 }", 2 / 3),
        ("for i in 1..sample(DiscreteUniform(1, 2)) { if sample(Bernoulli(0.5)) { break }; t += 1 }", 0.625),
    ],
)
def test_in_every_kind_of_loop(loop, truth):
    posterior = ppl.infer(f"t = 0; {loop}; query E(t)")
    assert posterior.results[0].value == pytest.approx(truth)


@pytest.mark.parametrize("text", ["break", "def f() { continue }; for i in 1..2 { f() }"])
def test_outside_a_loop(text):
    with pytest.raises(ppl.PplError, match="must be inside a loop"):
        ppl.infer(text)


def test_they_stay_usable_as_names():
    session = ppl.Session()
    session.run("break = 3; for i in 1..2 { continue = i }")
    assert [each.value for each in session.run("break; continue")] == [3, 2]
    assert session.names() == ["break", "i", "continue"]
