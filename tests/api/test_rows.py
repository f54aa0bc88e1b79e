"""Answers for each row of a table, against one run for each row."""

import csv
import io
import itertools
import json
import warnings

import numpy as np
import pytest

import ppl
from ppl.api import rows
from ppl.frontend.cli import main
from ppl.render.rows import to_csv

STATES = {"a": ["yes", "no"], "b": ["None", "=1", "2"], "c": ["TRUE", "FALSE"], "d": ["lo", "hi"]}
NETWORK = "network n { }\n" + "".join(
    f"variable {name} {{ type discrete [ {len(own)} ] {{ {', '.join(own)} }}; }}\n"
    for name, own in STATES.items()
)
NETWORK += """probability ( a ) { table 0.3, 0.7; }
probability ( b | a ) { (yes) 0.2, 0.8, 0.0; (no) 0.5, 0.1, 0.4; }
probability ( c | a ) { (yes) 0.9, 0.1; (no) 0.25, 0.75; }
probability ( d | b, c ) { (None, TRUE) 0.1, 0.9; (=1, TRUE) 0.6, 0.4; (2, TRUE) 1.0, 0.0;
  (None, FALSE) 0.3, 0.7; (=1, FALSE) 0.45, 0.55; (2, FALSE) 1.0, 0.0; }
"""
TEST = "ill ~ Bernoulli(0.2 if old else 0.01); observe positives ~ Binomial(3, 0.9 if ill else 0.1)"


@pytest.fixture
def network(tmp_path):
    (tmp_path / "n.bif").write_text(NETWORK)
    return tmp_path / "n.bif"


@pytest.fixture
def together(monkeypatch):
    monkeypatch.setattr(rows, "_with_evidence", lambda *_: pytest.fail("a row was run by itself"))


def test_every_case_of_a_network_agrees_with_its_own_run(network, together):
    cases = list(itertools.product(*([None, *STATES[name]] for name in "abd")))
    with pytest.warns(ppl.PplWarning, match="impossible"):
        found = ppl.load(network).each_row(dict(zip("abd", map(list, zip(*cases)))), "b", 'P(c == "TRUE")')
    posterior = ppl.load(network).infer()
    for row, case in enumerate(cases):
        given = ", ".join(f'{name} == "{state}"' for name, state in zip("abd", case) if state) or "true"
        if case[1] == "2" and (case[0] == "yes" or case[2] == "hi"):
            assert "impossible" in found["problem"][row] and np.isnan(found['b["2"]'][row])
            continue
        table = dict(posterior.query(f"b | {given}").table)
        assert {state: found[f'b["{state}"]'][row] for state in STATES["b"]} == pytest.approx(
            dict.fromkeys(STATES["b"], 0) | table
        )
        assert found['P(c == "TRUE")'][row] == pytest.approx(
            posterior.query(f'P(c == "TRUE" | {given})').value
        )


def test_a_program_sees_a_row_as_scalars(together):
    table, queries = (
        {"old": [True, False, True], "positives": [0, 2, 3]},
        ["P(ill)", "MAP(ill)", "E(3 * ill)"],
    )
    found = ppl.Model(TEST).each_row(table, *queries)
    for row, cells in enumerate(zip(*table.values())):
        posterior = ppl.infer(TEST, dict(zip(table, cells)))
        assert [found[query][row] for query in queries] == pytest.approx(
            [posterior.query(query).value for query in queries]
        )


def test_a_gap_leaves_its_observation_out():
    with pytest.warns(ppl.PplWarning, match="row 2.*left out"):
        found = ppl.Model(TEST).each_row({"old": [True, True], "positives": [3, None]}, "P(ill)")
    assert found["P(ill)"] == pytest.approx([0.2 * 0.729 / (0.2 * 0.729 + 0.8 * 0.001), 0.2])


def test_a_continuous_model_is_run_for_each_row_and_a_bad_row_spoils_no_other():
    model = ppl.Model("p ~ Beta(1, 1); observe k ~ Binomial(n, p); query p")
    with pytest.warns(ppl.PplWarning, match="row 2"):
        found = model.each_row({"k": [1, 1, 3], "n": [2, -1, 3]})
    np.testing.assert_allclose(found["p.mean"], [0.5, np.nan, 0.8])
    assert [bool(problem) for problem in found["problem"]] == [False, True, False]


def test_what_is_certain_in_one_row_is_still_a_distribution():
    text = "r ~ Beta(1, 1); query high = t and r > 0.75; query x = r if t else 2; if t { query r > 0.5 }"
    found = ppl.Model(text).each_row({"t": [False, True]})
    expected = {"high[false]": [1, 0.75], "high[true]": [0, 0.25], "x.mean": [2, 0.5], "x.sd": [0, 12**-0.5]}
    expected |= {"r > 0.5[false]": [np.nan, 0.5], "r > 0.5[true]": [np.nan, 0.5]}
    assert list(found) == list(expected)
    np.testing.assert_allclose(list(found.values()), list(expected.values()))


def test_a_nested_model_is_run_for_each_row():
    text = "def f(k) { z ~ DiscreteUniform(0, 3); observe z >= k; return z }; x ~ Infer(f(n))"
    assert ppl.Model(text).each_row({"n": [0, 2]}, "E(x)")["E(x)"] == pytest.approx([1.5, 2.5])


def test_a_fault_of_the_program_is_an_error():
    with pytest.raises(ppl.PplError, match="positives"):
        ppl.Model(TEST).each_row({"old": [True], "positive": [1]}, "P(ill)")


def run(network, capsys, cases, *words):
    network.with_name("cases.csv").write_text(cases)
    status = main([str(network), "--data", str(network.with_name("cases.csv")), "--each-row", *words])
    return status, *capsys.readouterr()


def test_the_command_keeps_every_row_in_its_place(network, capsys):
    status, out, err = run(
        network, capsys, "B,c,e\nNone,,1\n,,\n=1,true,2\nmaybe,,3\n", "-q", "MAP(b)", "-qa"
    )
    found = list(csv.DictReader(out.splitlines()))
    assert status == 0 and [each["MAP(b)"] for each in found] == ["None", "None", "'=1", ""]
    assert [float(each['a["yes"]']) for each in found[:3]] == pytest.approx([6 / 41, 0.3, 216 / 233.5])
    assert (
        'no state "maybe"' in found[3]["problem"] and "row 4" in err and "no use for the column(s) e" in err
    )


def test_a_label_with_a_carriage_return_stays_in_its_cell():
    text = to_csv({"a": np.array(["x\ry", None], object), "b": np.array([0.5, np.nan])})
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["a", "b"], ["x\ry", "0.5"], ["", ""]]


def test_the_command_in_json(network, capsys):
    _, out, _ = run(network, capsys, "a\nyes\n", "-q", 'P(c == "TRUE")', "--json")
    assert json.loads(out) == {"rows": [{'P(c == "TRUE")': pytest.approx(0.9)}], "warnings": []}


def test_the_command_has_one_output(network, capsys):
    status, out, err = run(network, capsys, "a\nyes\n", "--explain")
    assert (status, out) == (1, "") and "cannot be used with --explain" in err


def test_empty_rows_at_the_end_are_no_cases(network, capsys):
    _, out, _ = run(network, capsys, "a,d\nyes,\n,\nNA,\n,\n\n,\n", "-q", 'P(a == "yes")')
    assert out.split()[-3:] == ["1", "0.3", "0.3"] and len(out.splitlines()) == 4


@pytest.mark.parametrize(
    ("evidence", "first"),
    [
        ("observe y ~ (Dirac(0) if x else Normal(0, 1)); query P(x)", 1),
        ("observe y ~ Censored(Normal(0, 1), lower=0 if x else -1); query P(x)", 1),
        ("observe y ~ Beta(0.5 if x else 2, 1); query P(x)", np.nan),
        ("query P(x); observe x and y > 0", np.nan),
    ],
)
def test_what_the_shared_plan_cannot_weigh_is_as_in_a_single_run(evidence, first):
    text = f"x ~ Bernoulli(0.5); {evidence}"
    with warnings.catch_warnings(action="ignore"):
        found = ppl.Model(text).each_row({"y": [0.0, 0.2]})["P(x)"]
    second = ppl.infer(text, {"y": 0.2}).results[0].value
    assert found == pytest.approx([first, second], nan_ok=True)


def test_a_column_does_not_stand_in_for_a_named_query():
    model = ppl.Model("x ~ Bernoulli(0.5); query risk = P(x); query P(x and risk > 0.3)")
    with pytest.raises(ppl.PplError, match="cannot name a query"):
        model.each_row({"risk": [0.0, 1.0]})


def test_without_a_query_each_row_gets_the_variables():
    model = ppl.Model("a ~ Bernoulli(0.3); observe y ~ Bernoulli(0.9 if a else 0.2)")
    assert model.each_row({"y": [1, 0]})["a[true]"] == pytest.approx([27 / 41, 3 / 59])
    with pytest.raises(ppl.PplError, match="nothing to answer"):
        ppl.Model("a = y").each_row({"y": [1, 0]})
