import csv
import io
import json
import sys
from pathlib import Path

import pytest

from ppl.frontend.cli import main


@pytest.fixture
def ppl(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "set_int_max_str_digits", lambda digits: None)
    Path("m.ppl").write_text("p ~ Beta(1, 1, over=arm)\nobserve won ~ Bernoulli(p[arm])\n")
    Path("pooled.ppl").write_text("p ~ Beta(1, 1)\nobserve won ~ Bernoulli(p)\nquery E(p)")
    Path("d.csv").write_text("arm,won\n" + "=a,1\n=a,1\n=a,0\n007,0\n007,0\nb,1\n" * 3)
    Path("new.csv").write_text("arm\n007\n8\n")

    def run(command, *more, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        try:
            status = main([*command.split(), *more])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def results(outcome):
    assert outcome[0] == 0, outcome
    return {each["query"]: each.get("value", each.get("mean")) for each in json.loads(outcome[1])["results"]}


def rows(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


def test_a_fit_is_saved_without_the_questions_and_predicts(ppl):
    assert ppl("run m.ppl --data d.csv --save m.fit -e odds=p/(1-p) -q E(odds['007'])")[0] == 0
    Path("d.csv").unlink()
    assert list(results(ppl("m.fit --json"))) == ["p"]
    assert results(ppl("run m.fit --json -q E(odds['007'])")) == {"E(odds['007'])": pytest.approx(1 / 6)}
    assert results(ppl("run m.fit --json --predict new.csv")) == {"won": pytest.approx([1 / 8, 1 / 2])}


def test_a_fit_answers_its_own_queries_unless_it_is_asked_others(ppl):
    ppl("run pooled.ppl --data d.csv --save m.fit")
    assert results(ppl("m.fit --json")) == {"E(p)": pytest.approx(0.5)}
    assert list(results(ppl("m.fit --json -q SD(p)"))) == ["SD(p)"]


def test_prediction_and_the_prior_from_a_program(ppl):
    asked = "run m.ppl --data d.csv --json -q P(won[0])"
    assert results(ppl(f"{asked} --predict new.csv")) == {"P(won[0])": pytest.approx(1 / 8)}
    assert list(results(ppl(f"{asked} --predict new.csv", "-e", "query E(won)"))) == ["E(won)", "P(won[0])"]
    assert results(ppl(f"{asked} --prior")) == {"P(won[0])": pytest.approx(1 / 2)}


def test_a_comparison(ppl):
    models = json.loads(ppl("compare pooled.ppl m.ppl --data d.csv --json")[1])["models"]
    assert [each["model"] for each in models] == ["m.ppl", "pooled.ppl"]
    assert models[1]["loo"] == pytest.approx(18 * -0.747214, abs=4.5 * models[1]["mcse"])  # log(9 / 19)


def test_a_table_and_draws_of_what_is_queried(ppl):
    asked = "-e x=p['b'];query(2*x);x=0 -q p -q E(p['b'])"
    ppl(f"run m.ppl --data d.csv --table t.csv --draws draws.csv --ess 9 {asked}")
    assert [row["label"] for row in rows("t.csv")] == ["", "007", "'=a", "b", ""]
    draws = rows("draws.csv")
    assert list(draws[0]) == ['p["007"]', 'p["=a"]', 'p["b"]', "(2*x)"]
    assert all(float(row["(2*x)"]) == 2 * float(row['p["b"]']) for row in draws)


def test_all_shortens_nothing(ppl):
    command = "run -e x~Normal(0,1,size=40);d~DiscreteUniform(1,50)"
    assert "x[20]" not in ppl(command)[1]
    assert len([line for line in ppl(command, "--all")[1].splitlines() if "exact" in line]) == 90


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("run m.ppl --data d.csv --save m.ppl", 1, "is an input of this run"),
        ("run m.ppl --data d.csv --save m.zip", 1, "ends in .fit"),
        ("run m.ppl --data d.csv --predict new.csv --table new.csv", 1, "is an input of this run"),
        ("run m.ppl --data d.csv --table t.csv --draws t.csv", 1, "the same file"),
        ("run m.ppl --data d.csv --prior --save m.fit", 2, "fits nothing"),
        ("run m.ppl m.fit", 1, "named as a saved fit"),
        ("run absent.fit", 1, "no file called absent.fit"),
        ("compare m.ppl", 2, "two or more"),
    ],
)
def test_mistakes(ppl, command, status, message):
    found = ppl(command)
    assert found[0] == status
    assert message in found[2]


def test_the_repl(ppl):
    assert ppl("repl m.ppl --data d.csv", typed=":save m.fit\n:save m.fit")[0] == 0
    typed = ":predict new.csv P(won[0])\n:table t.csv\n:prior P(won[0])\n:compare pooled.ppl\n:load m.fit"
    _, out, err = ppl("repl m.fit", typed=typed)
    assert float(rows("t.csv")[0]["value"]) == pytest.approx(1 / 8)
    assert "P(won[0])  0.5  exact" in out
    assert out.index("this model") < out.index("pooled.ppl")
    assert "only be loaded into an empty model" in err


def test_a_saved_fit_has_a_graph_but_no_rows(ppl):
    ppl("run pooled.ppl --data d.csv --save m.fit")
    assert ppl("graph m.fit") == ppl("graph pooled.ppl --data d.csv")
    status, _, err = ppl("run m.fit --each-row --data d.csv")
    assert status == 1 and "takes no saved fit" in err and "--predict" in err


def test_the_repl_plots_other_kinds(ppl):
    status, _, err = ppl(
        "repl pooled.ppl --data d.csv", typed=":plot p p.svg --kind cdf\n:plot p --kind cdf\n"
    )
    assert "probability of at most this" in Path("p.svg").read_text()
    assert status == 1 and "--kind must follow" in err
