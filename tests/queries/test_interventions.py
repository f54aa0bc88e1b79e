"""`do(x = e)` with a random e, against the program in which x is written as e."""

import pytest

import ppl

MODEL = """
severe ~ Bernoulli(0.3)
def coin(p) { return sample(Bernoulli(p)) }
early = coin(0.4)
LATER
treated = TREATED
dose = DOSE
well ~ Bernoulli([[0.7, 0.9], [0.2, 0.6]][severe][treated] - dose / 10)
observe 1 ~ Bernoulli(0.2 + 0.5 * well * early + 0.2 * severe)
"""
LATER = "lottery = coin(0.3 + 0.5 * severe); for i in 0..2 { z[i] ~ Bernoulli(0.2 + i / 5) }"
NATURAL = {"TREATED": "coin(0.9 if severe else 0.2)", "DOSE": "coin(0.5) * treated"}


def answer(program, query):
    [result] = ppl.infer(f"{program}\nquery {query}").results
    return result.value


def written(later, **bindings):
    text = MODEL.replace("LATER", later)
    for name, value in (NATURAL | bindings).items():
        text = text.replace(name, value)
    return text


@pytest.mark.parametrize(
    "settings",
    [
        {"treated": "severe"},
        {"treated": "lottery"},
        {"treated": "early and not z[2]"},
        {"treated": "coin(0.6)"},
        {"treated": "1", "dose": "treated * lottery"},
        {"dose": "1 - treated * z[0]", "treated": "lottery"},
    ],
    ids=str,
)
def test_it_is_as_if_the_program_said_so(settings):
    action = ", ".join(f"{name} = {value}" for name, value in settings.items())
    event = "well and (lottery or z[2]) and treated"
    expected = answer(
        written(LATER, **{name.upper(): value for name, value in settings.items()}), f"P({event})"
    )
    assert answer(written("") + LATER, f"P({event} | do({action}))") == pytest.approx(expected, rel=1e-12)


def test_a_continuous_value_and_a_local_constant():
    program = "u ~ Normal(0, 1); x ~ Normal(u, 1); y ~ Normal(x + u, 1); w ~ Normal(u, 2)"
    assert answer(program, "[Var(y | do(x = k * w)) for k in [1, 2]]") == pytest.approx([9, 26])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("treated = not treated", "depends on it"),
        ("treated = well", "depends on it"),
        ("treated = dose > 0, dose = 0 + treated", "depends on it"),
        ("treated = Bernoulli(0.5)", "is a distribution"),
        ("treated = n > 1", "cannot follow"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(ppl.PplError, match=message):
        answer(
            written("n = 0; while coin(0.5) { n = 1 - n + 2 * coin(0.5) * (n == 0); n = n % 3 }"),
            f"P(well | do({action}))",
        )
