"""Mutants that once crashed or hung."""

import io
import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from fuzz.commands import Command
from fuzz.running import outcome
from scipy import stats

import ppl


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x ~ Truncated(Poisson([]), 1, 4)", "answered"),
        ("y = [4.9, 10^400]; query y[0]", "answered"),
        ("rate ~ Gamma(2, 1); observe 10^400 ~ Exponential(rate)", "refused"),
        ("n ~ Binomial(2, 0.5); t = 0; for i in -2^70..n { d ~ Bernoulli(0.5); t += d }", "refused"),
        ("query Median(range(0))", "answered"),
        ("x ~ Poisson(1e308)", "answered"),
        ('pair ~ Mixture([0.5, 0.5], [Dirac({"a": [1, 2]}), Dirac(1)], size=2)', "refused"),
        ("t = []; d ~ DiscreteUniform(1, 2); t += d; query t", "answered"),
        ("query NegativeBinomial(2, mean=[1, 1])", "answered"),
        ("r ~ Gamma(2, 1); observe 1 ~ Censored(Exponential(r), upper=2); query E(r, given=r)", "refused"),
        (f"x ~ Poisson({'[' * 24}1{']' * 24}); query E(x + x)", "answered"),
        (f"x ~ Poisson({'[' * 33}1{']' * 33}); query x + x", "refused"),
        (f"query [1][{'None, ' * 70}0]", "refused"),
        ("n = zeros(0); while sample(Bernoulli(0.4)) { n += 1 }; query n", "answered"),
        ("def g() { return [] }; x ~ Infer(g())", "answered"),
    ],
)
def test_outcome(text, expected):
    assert outcome(text) == expected


def test_a_fraction_of_thousands_of_digits():
    text = "h ~ Bernoulli(0.5); observe [1 for i in range(3000)] ~ Bernoulli([0.39, 0.41][h]); query P(h)"
    assert outcome(text, fractions=True) == "answered"


def test_the_mode_of_a_counter():
    text = "k = 0; n = 0\nwhile k < 3 { k += sample(Bernoulli(0.3)); n += 1 }\nquery Mode(n)"
    assert ppl.infer(text).results[0].value == 3 + np.argmax(stats.nbinom(3, 0.3).pmf(range(50)))


@pytest.mark.parametrize(
    "cells", [[[1, 2], 3], [{"a": 1}, 2], [10**400, None], [[[1], [2]], [[1, 2], [3, 4]]]]
)
def test_new_rows_that_hold_no_numbers(cells):
    program = "-e=m ~ Normal(0, 1); observe y ~ Normal(m * x, 1)"
    words = ["run", program, "--set=x=1.5,2", "--set=y=1,2", "--predict=new.json"]
    assert Command(words, {"new.json": json.dumps({"x": cells}).encode()}).outcome() == "refused"


def test_a_network_may_have_more_parents_than_an_array_has_axes(tmp_path):
    names = [f"p{at}" for at in range(30)]
    roots = [
        f"variable {p} {{ type discrete [1] {{ on }}; }} probability ({p}) {{ table 1; }}" for p in names
    ]
    child = f"variable c {{ type discrete [2] {{ y, n }}; }} probability (c | {', '.join(names)}) "
    (tmp_path / "n.bif").write_text("\n".join([*roots, child + "{ default 0.25, 0.75; }"]))
    assert ppl.load(tmp_path / "n.bif").infer(fractions=True).query('P(c == "y")').fraction == "1/4"


def test_a_list_among_numbers_and_words():
    assert Command(["run", "-q=x[0]", '--set=x=[1.5, [1, 2], "a", "b"]'], {}).outcome() == "answered"


def test_a_setting_that_is_too_long_for_a_cell():
    assert Command(["run", "-q=x", "--set=x=" + "a" * 140_000], {}).outcome() == "refused"


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("arrays/2.npy", lambda array: npy(array).replace(b"}", b" ", 1), "damaged"),
        ("arrays/2.npy", lambda array: npy(np.full(array.shape, 1e308)), "not weights"),
        ("arrays/13.npy", lambda array: npy(array).replace(b"'<f8'", b"'<,8'", 1), "damaged"),
        ("arrays/14.npy", lambda array: npy(np.vstack([array[:-1], [[7]]])), "cannot take"),
        ("arrays/14.npy", lambda array: npy(np.vstack([array[:-1], [[np.nan]]])), "cannot take"),
    ],
)
def test_a_fit_with_a_damaged_array(tmp_path, member, change, message):
    with (
        ZipFile(Path(__file__).parents[1] / "api/version_1.fit") as old,
        ZipFile(tmp_path / "m.fit", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(np.load(old.open(name))) if name == member else old.read(name))
    with pytest.raises(ppl.PplError, match=message):
        ppl.load_posterior(tmp_path / "m.fit")
