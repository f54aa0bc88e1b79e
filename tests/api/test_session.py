import numpy as np
import pytest

import ppl

NETWORK = """network lawn {}
variable rain { type discrete [2] { yes, no }; }
variable wet { type discrete [2] { yes, no }; }
probability (rain) { table 0.2, 0.8; }
probability (wet | rain) { (yes) 0.9, 0.1; (no) 0.1, 0.9; }
"""


@pytest.fixture
def coin():
    session = ppl.Session()
    assert session.run("x ~ Beta(2, 2)") == []
    session.run("observe [1, 0, 1] ~ Bernoulli(x)")
    return session


def test_a_bare_expression_is_a_query(coin):
    assert [result.query for result in coin.run("x; E(x); x | x > 0.5")] == ["x", "E(x)", "x | x > 0.5"]


@pytest.mark.parametrize("text", ["observe 1 ~ Bernoulli(x); z = nowhere", "observe x > 2", "x ~ ~"])
def test_a_failed_step_changes_nothing(coin, text):
    before = coin.text()
    with pytest.raises(ppl.PplError):
        coin.run(text)
    assert (coin["x"].closed_form, coin.text()) == ("Beta(4, 3)", before)


def test_undo_passes_over_queries(coin):
    coin.run("x")
    assert coin.undo()
    assert coin["x"].closed_form == "Beta(2, 2)"
    assert coin.undo() and not coin.undo()


def test_a_query_that_reads_deeper_sees_every_earlier_step():
    session = ppl.Session()
    session.run("k ~ Poisson(3)")
    session.run("observe 0 ~ Binomial(k, 0.5)")
    assert session.query("E(k^3)").value == pytest.approx(1.5**3 + 3 * 1.5**2 + 1.5)


def test_data_reaches_earlier_statements():
    session = ppl.Session({"y": [1]})
    session.run("x ~ Beta(2, 2); observe y ~ Bernoulli(x)")
    session.supply({"y": [0, 0]})
    assert session["x"].closed_form == "Beta(2, 4)"
    session.undo()
    assert session["x"].closed_form == "Beta(3, 2)"
    session.reset()
    assert (session.text(), dict(session.data), list(session)) == ("", {}, [])


@pytest.mark.filterwarnings("ignore::ppl.PplWarning")
def test_a_saved_session_gives_the_same_answers(tmp_path):
    (tmp_path / "lawn.bif").write_text(NETWORK)
    session = ppl.Session({"Coin Flips": [1, None, 1], "n": 5, "labels": ['a"b', "c"], "unused": [1]})
    session.load(tmp_path / "lawn.bif")
    steps = [
        "data n = 10; x ~ Beta(n, 2)",
        "observe coinflips ~ Bernoulli(x)",
        "def see(v) {\n  observe v ~ Bernoulli(x)\n}\ndef twice(v) { return 2 * v }",
        "see(0)",
        "E(x); (x) | x > 0.5  # a comment",
        'P(rain == "yes" | wet == "yes")',
        "query half = P(x < 0.5)",
        "1 - half; labels; (n + 1) * 2",
        "twice(n)",
    ]
    answers = [result for step in steps for result in session.run(step)]
    assert session.save(tmp_path / "saved.ppl") == [tmp_path / "saved.ppl"]
    (tmp_path / "lawn.bif").unlink()
    replayed = ppl.load(tmp_path / "saved.ppl").infer().results
    assert [result.query for result in replayed] == [result.query for result in answers]
    for again, first in zip(replayed, answers):
        assert (again.value, again.mean) == (pytest.approx(first.value), pytest.approx(first.mean))
    assert answers[0].value == pytest.approx(7 / 10)
    assert "unused" not in (tmp_path / "saved.ppl").read_text()


def test_a_saved_call_keeps_both_its_observation_and_its_answer(coin, tmp_path):
    coin.run("def see(v) { observe v ~ Bernoulli(x) }; def check(v) { see(v); return x }")
    answers = coin.run("check(1)") + coin.run("x")
    coin.save(tmp_path / "saved.ppl")
    replayed = ppl.load(tmp_path / "saved.ppl").infer().results
    assert [result.closed_form for result in answers + replayed] == ["Beta(5, 3)"] * 4


def test_large_data_is_saved_beside_the_program(tmp_path):
    session = ppl.Session({"y": np.arange(20_000) % 2}, seed=3)
    session.run("x ~ Beta(1, 1); observe y ~ Bernoulli(x)")
    program, data = session.save(tmp_path / "big.ppl")
    assert program.read_text().startswith("# ppl run big.ppl --data big.data.json --seed 3\n")
    assert ppl.load(program).infer(data)["x"].closed_form == "Beta(10001, 10001)"
    with pytest.raises(ppl.PplError, match="`y`"):
        ppl.load(program).infer()


def test_saving_replaces_only_its_own_work(coin, tmp_path):
    path = tmp_path / "coin.ppl"
    coin.save(path)
    coin.run("E(x)")
    coin.save(path)
    path.write_text("# edited")
    with pytest.raises(ppl.PplError, match="already exists"):
        coin.save(path)
    assert path.read_text() == "# edited"
    coin.save(path, overwrite=True)
    assert "query E(x)" in path.read_text()
