"""Maps meet key by key, and labels are never taken for positions."""

from datetime import datetime

import numpy as np
import pytest
from scipy import stats

import ppl

MAPS = """
m = {"a": 1, "b": 2, "c": 4}
n = {"c": 100, "a": 0, "b": 10}
rows = {"b": [1, 2], "a": [3, 5]}
two = {"a": 10, "b": 1}
for k in ["a", "b"] { u[k] = two[k] * [1, 2] }
group = ["a", "b", "a"]
"""
VALUES = {
    "m @ n": 420,
    "two @ rows": [31, 52],
    "rows * two": {"b": [1, 2], "a": [30, 50]},
    "{1: 10, 0: 20} @ [1, 0]": 20,
    "({1: 10, 0: 20} * [1, 2])[1]": 20,
    "diag(outer(m, n))": [0, 20, 400],
    "solve(rows, two)": np.linalg.solve([[1, 2], [3, 5]], [1, 10]).tolist(),
    "where(m > 1, n, m)": {"a": 1, "b": 10, "c": 100},
    "where(m > 1, log10(n), 0)": {"a": 0, "b": 1, "c": 2},
    "100 / n if m > 1 else -1": {"a": -1, "b": 10, "c": 1},
    "sum(m > 1 and 100 / n > 5)": 1,
    "sum(m[a] * n[b] for a, b in zip(m, n))": 420,
    'all({"a": "x", "b": "y"} == {"b": "y", "a": "x"})': True,
    '(two, 1) == ({"b": 1, "a": 10}, 1)': True,
    'two in [{"b": 1, "a": 10}]': True,
    'two in [{"b": 10, "a": 1}]': False,
    "(m in [1, 2]) @ n": 10,
    "sum({0: 5, 1: 6}[{1: true, 0: false}])": 6,
    "m[n > 5]": {"b": 2, "c": 4},
    "u[group, 1]": [20, 2, 20],
    "u[group, [0, 1, 1]]": [10, 2, 20],
    "u[group, 1:]": [[20], [2], [20]],
    "[u[g, 1] for g in concat(group, group)]": [20, 2, 20] * 2,
    '{"a": m, "b": n}[group, "c"]': [4, 100, 4],
    '{"a": m, "b": n}[group, ["a", "b", "c"]]': [1, 10, 4],
    "[[1, 2, 3], [4, 5]][[1, 0, 1], 1]": [5, 2, 5],
    'E(Mixture(two / 11, {"b": Dirac(0), "a": Dirac(11)}))': 10,
    'P(sample(Empirical(["b", "a"], weights=two)) == "a")': 10 / 11,
    'pdf(Dirichlet(two), {"b": 0.2, "a": 0.8})': stats.beta(10, 1).pdf(0.8),
    'pdf(Dirichlet(two), {"b": [0.2, 0.4], "a": [0.8, 0.6]})': stats.beta(10, 1).pdf([0.8, 0.6]).tolist(),
}


def value_of(text, **options):
    return ppl.infer(text, **options).results[-1].value


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", VALUES)
def test_by_key(text):
    got, wanted = value_of(f"{MAPS}query {text}"), VALUES[text]
    if isinstance(wanted, dict):
        assert got.keys() == wanted.keys()
        got, wanted = [got[key] for key in wanted], list(wanted.values())
    np.testing.assert_allclose(got, wanted, rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("m @ two", "same keys"),
        ("where(m > 1, two, 0)", "same keys"),
        ("solve(rows, m)", "same keys"),
        ("two * [[1, 2], [3, 4]]", "another shape"),
        ("where(m < 2, log(n - 1), 0)", "never negative"),
    ],
)
def test_refused(text, reason):
    with pytest.raises(ppl.PplError, match=reason):
        value_of(f"{MAPS}query {text}")


@pytest.mark.parametrize(
    "text",
    [
        "m @ [1, 2, 3]",
        "sum(rows, axis=1) * two",
        "cumsum(m) < n",
        "concat(m, n)",
        "pdf(Dirichlet(two), [0.8, 0.2])",
    ],
)
def test_a_map_beside_an_array_is_warned_of(text):
    with pytest.warns(ppl.PplWarning, match="by position"):
        value_of(f"{MAPS}query {text}")


@pytest.mark.filterwarnings("error")
def test_rising_numbers_are_in_their_own_order():
    assert value_of("for i in 1..3 { x[i] = i }; query x @ [1, 10, 100]") == 321


def test_a_family_of_truth_values_is_a_mask():
    assert value_of("for i in range(3) { keep[i] = i != 1 }; query [5, 6, 7][keep]") == [5, 7]


def test_a_map_is_observed_by_key_under_a_dirac():
    assert value_of('c ~ Bernoulli(0.5); observe {"b": 2, "a": 1} ~ Dirac({"a": c, "b": 2}); query P(c)') == 1


def test_an_observed_map_with_a_gap_keeps_its_keys():
    text = """c ~ Bernoulli(0.5)
    p = {"a": 0.7, "b": 0.2, "c": 0.1} if c else {"a": 0.1, "b": 0.2, "c": 0.7}
    observe {"c": missing, "b": missing, "a": 2} ~ Multinomial(2, p)
    query P(c)"""
    with pytest.warns(ppl.PplWarning, match="left out"):
        assert value_of(text) == pytest.approx(0.49 / 0.5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("yes", "no", "seen"),
    [("TRUE", "FALSE", [True, False]), ("True", "False", [True, False]), ("2", "0", [2, 0])],
)
@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("query P(x == seen[0])", 0.05),
        ("query P(seen != x)", [0.95, 0.05]),
        ("query P(x in seen[:1])", 0.05),
        ("query seen[1] in p", True),
        ("query p[seen]", [0.05, 0.95]),
        ("query {(k, 1): p[k] for k in p}[seen[0], 1]", 0.05),
        ("observe seen ~ Categorical(p); query exp(LogEvidence())", 0.05 * 0.95),
        ("y ~ Empirical(seen, weights=[1, 3]); query P(x == y)", 0.05 * 0.25 + 0.95 * 0.75),
        ("query E({seen[0]: 100, seen[1]: 0}[x])", 5),
    ],
)
def test_data_finds_the_label_that_spells_it(yes, no, seen, text, wanted):
    model = f'p = {{"{yes}": 0.05, "{no}": 0.95}}; x ~ Categorical(p)\n{text}'
    if yes == "2" and text.endswith(" in p"):
        with pytest.warns(ppl.PplWarning, match="never be equal"):
            value_of(model, data={"seen": seen})
    else:
        assert value_of(model, data={"seen": seen}) == pytest.approx(wanted)


def test_a_column_of_truth_values_equals_their_spelling():
    assert value_of('query sum(seen == "TRUE")', data={"seen": [True, False, True]}) == 2


@pytest.mark.parametrize(
    "text",
    ['x ~ Categorical({"yes": 0.5, "no": 0.5}); query P(x == true)', 'x ~ Poisson(1); query P(x == "1")'],
)
def test_what_can_never_be_equal_is_warned_of(text):
    with pytest.warns(ppl.PplWarning, match="never"):
        assert value_of(text) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("time", ["", " 00:00:00", "T00:00:00.000000000"])
@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("sum(day == FIRST)", 2),
        ("sum(day != FIRST)", 1),
        ("sum([1 if each == FIRST else 0 for each in day])", 2),
        ("FIRST in day", True),
        ('sum(day in ["never", FIRST])', 2),
        ("{FIRST: 7}[day[0]]", 7),
        ("{each: 7 for each in unique(day)}[FIRST]", 7),
        ("P(sample(Empirical(day)) == FIRST)", 2 / 3),
        ("day[0] == FIRST", True),
    ],
)
def test_a_date_equals_its_midnight(time, query, wanted):
    days = [datetime(2024, 1, 31), datetime(2024, 2, 1), datetime(2024, 1, 31)]
    text = "query " + query.replace("FIRST", f'"2024-01-31{time}"')
    assert value_of(text, data={"day": days}) == pytest.approx(wanted)
