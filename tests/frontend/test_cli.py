import io
import json
import os
import re
import subprocess
import sys

import pytest

from ppl import clock
from ppl.formats.data.loading import read_data
from ppl.frontend import terminal
from ppl.frontend.cli import main
from ppl.runtime.workspace import Workspace

COIN = "x ~ Beta(2, 2); observe y ~ Bernoulli(x)"
LOGIT_COIN = "t ~ Normal(0, 2); observe [1, 0, 1] ~ Bernoulli(logit=t); query E(t)"
COMMAND = [sys.executable, "-m", "ppl"]


@pytest.fixture
def ppl(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "coin.ppl").write_bytes(b"\xef\xbb\xbf" + COIN.replace("; ", "\r\n").encode())
    (tmp_path / "flips.csv").write_text("Y ;note\r\n1;a\r\n0;b\r\n1;c\r\n")
    digits = sys.get_int_max_str_digits()

    def run(*words):
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    yield run
    sys.set_int_max_str_digits(digits)


def test_a_program_without_queries_is_summarised(ppl):
    status, out, err = ppl("run", "-e", COIN, "--set", "y=1,0,1")
    assert (status, err) == (0, "")
    assert out.splitlines()[1] == "x  0.5714  0.175  0.5786  [0.2228, 0.8819]  exact  Beta(4, 3)"
    assert ppl("coin.ppl", "--data", "flips.csv") == (status, out, err)


def test_files_then_statements_then_queries(ppl, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"query first = E(x)")))
    words = ["-q", "E(x)", "coin.ppl", "-e", "observe 0 ~ Bernoulli(x)", "-", "--set", "y=1,0,1", "--json"]
    assert json.loads(ppl("run", *words)[1]) == {
        "results": [
            {"query": "first", "method": "conjugate", "reliable": True, "value": pytest.approx(4 / 7)},
            {"query": "E(x)", "method": "conjugate", "reliable": True, "value": pytest.approx(1 / 2)},
        ],
        "warnings": [],
    }


def test_warnings_go_to_stderr_and_into_json(ppl):
    status, out, err = ppl("-e", "data trials = 2; query trials", "--set", "trails=3", "--json")
    [warning] = json.loads(out)["warnings"]
    assert warning == "--set trails is never read by the program; did you mean `trials`?"
    assert (status, err) == (0, f"warning: {warning}\n")


def test_fractions_and_explain(ppl):
    assert "1/3 = 0.333333" in ppl("-e", "d ~ DiscreteUniform(1, 6)", "-q", "P(d > 4)", "--fractions")[1]
    assert ppl("coin.ppl", "--set", "y=1,0,1", "--explain")[1].count("Beta(4, 3)") >= 2
    _, out, err = ppl("coin.ppl", "--set", "y=1,0,1", "--explain", "--json")
    assert json.loads(out)["results"] and "Beta(4, 3)" in err


@pytest.mark.usefixtures("without_quadrature")
def test_a_seed_repeats_a_sampled_answer(ppl):
    first, again, other = (ppl("-e", LOGIT_COIN, "--seed", seed)[1] for seed in "112")
    assert re.fullmatch(r"E\(t\)  0\.\d+  ± 0\.0\d+\n", first)
    assert first == again != other


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["-e", "x ~ Beta(2, 2)\nquery E(z)"], 1, "<-e>:2:9: error"),
        (["absent.ppl"], 1, "absent.ppl"),
        (["."], 1, "folder"),
        (["rnu", "coin.ppl"], 1, "did you mean `run`"),
        (["coin.ppl", "--data", "absent.csv"], 1, "absent.csv"),
        (["coin.ppl", "--set", "y=1,o,1"], 1, "row 2"),
        (["coin.ppl", "--plot", "out.doc"], 1, ".png"),
        (["coin.ppl", "--draws", "absent/draws.csv"], 1, "folder"),
        (["coin.ppl", "--data", "flips.csv", "--draws", "flips.csv"], 1, "not overwritten"),
        (["run"], 2, "give a FILE"),
        (["coin.ppl", "--ess", "0"], 2, "at least 1"),
        (["coin.ppl", "--set", "y"], 2, "NAME=VALUE"),
        (["coin.ppl", "--jsn"], 2, "--jsn"),
    ],
)
def test_mistakes(ppl, words, status, message):
    result = ppl(*words)
    assert result[:2] == (status, "") and message in result[2]


def test_draws_and_plot(ppl, tmp_path):
    assert ppl("coin.ppl", "--set", "y=1,0,1", "--draws", "d.csv", "--plot", "p.png", "--ess", "900")[0] == 0
    x = read_data("d.csv", pytest.fail)["x"]
    assert len(x) == 900 and x.mean() == pytest.approx(4 / 7, abs=4 * 0.175 / 30)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_answers_survive_a_file_that_cannot_be_written(ppl):
    status, out, err = ppl("coin.ppl", "--set", "y=1,0,1", "--draws", ".")
    assert status == 1 and "Beta(4, 3)" in out and "cannot write" in err


def test_graph_and_convert(ppl, tmp_path):
    assert ppl("graph", "coin.ppl", "--set", "y=1,0,1")[1].startswith("digraph")
    network = (
        "network n {}\nvariable a { type discrete [2] { on, off }; }\nprobability (a) { table 0.2, 0.8; }"
    )
    (tmp_path / "n.bif").write_text(network)
    (tmp_path / "n.ppl").write_text(ppl("convert", "n.bif")[1])
    assert ppl("n.ppl") == ppl("n.bif")
    assert re.search(r'"on" +0\.2 +exact', ppl("n.bif")[1])


def test_a_scheduler_gives_the_same_answer(ppl):
    from distributed import LocalCluster

    local = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        remote = ppl("-e", LOGIT_COIN, "--json", "--scheduler", cluster.scheduler_address)
    assert remote[:2] == ppl("-e", LOGIT_COIN, "--json")[:2]


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "-e", "query 1"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_plain_run_imports_nothing_heavy_and_needs_no_unicode():
    command = [sys.executable, "-X", "importtime", "-m", "ppl", "-e", COIN, "--set", "y=1,0,1"]
    words = ["-q", "x", "-q", r'"\u00e9"']
    done = subprocess.run(
        command + words, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert b"Beta(4, 3)" in done.stdout and rb"\xe9" in done.stdout
    assert not re.findall(rb"\| +(duckdb|pandas|matplotlib|prompt_toolkit|scipy\.stats)\n", done.stderr)


@pytest.mark.parametrize(
    ("is_terminal", "seconds", "shown"), [(True, 2, True), (True, 0, False), (False, 2, False)]
)
def test_progress_shows_on_a_terminal_after_a_second(monkeypatch, is_terminal, seconds, shown):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "monotonic", iter([0, seconds]).__next__)
    progress = terminal.ProgressBar()
    with progress:
        progress("[annealing]", 0.5)
    assert ("[annealing]" in screen.getvalue()) == shown


def test_progress_is_cleared_before_output_and_silent_between_commands(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(sys, "stdout", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0)
    with terminal.PROGRESS:
        terminal.PROGRESS("working", 0.5)
        terminal.show("answer")
    terminal.PROGRESS("completing a name", 0.5)
    assert "working" in screen.getvalue() and screen.getvalue().endswith("\x1b[2Kanswer\n")


def test_one_clock_covers_the_program_and_its_summary(ppl, monkeypatch):
    left = []
    for name in ("run", "summarise"):
        monkeypatch.setattr(Workspace, name, lambda *_: left.append(clock.remaining()) or [])
    ppl("-e", "x ~ Normal(0, 1)", "--max-time", "1000")
    assert 1000 >= left[0] >= left[1]
