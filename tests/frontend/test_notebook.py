import pandas as pd
import polars as pl
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import ppl


@pytest.fixture
def shell(tmp_path):
    shell = InteractiveShell.instance(
        config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path)
    )
    shell.run_line_magic("load_ext", "ppl")
    yield shell
    InteractiveShell.clear_instance()


def test_a_cell_is_a_program_with_python_data(shell):
    shell.user_ns.update(frame=pd.DataFrame({"y": [1, 0, 1]}), a=2)
    for _ in range(2):
        results = shell.run_cell("%%ppl frame a --into coin\nx ~ Beta(a, 2)\nobserve y ~ Bernoulli(x)").result
        shown, _ = shell.display_formatter.format(results)
        assert "Beta(4, 3)" in shown["text/html"] and "exact  Beta(4, 3)" in shown["text/plain"]
    assert shell.user_ns["coin"].query("E(x)").value == pytest.approx(4 / 7)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%ppl\nquery nowhere", ":1:7: error"),
        ("%%ppl absent\n1", "no Python variable"),
        ("%%ppl --no\n1", "--no"),
    ],
)
def test_an_error_fails_the_cell_without_a_traceback(shell, capsys, cell, message):
    assert isinstance(shell.run_cell(cell).error_in_exec, ppl.PplError)
    out = capsys.readouterr().out
    assert message in out and "Traceback" not in out


@pytest.mark.parametrize("path", [r"C:\new\d.csv", r'"\\host\my d.csv"', "~/d.csv", r"my\ d.csv"])
def test_paths(shell, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (r"C:\new\d.csv", r"\\host\my d.csv", "d.csv", "my d.csv"):
        (tmp_path / name).write_text("y\n1\n3+\n")
    assert shell.run_cell(f"%%ppl --data {path} --labels y\ny[1]").result[0].value == "3+"


def test_a_lazy_frame_with_labels(shell):
    shell.user_ns["frame"] = pl.LazyFrame({"y": [1, 2]})
    assert shell.run_cell("%%ppl frame --labels y\ny[1]").result[0].value == "2"
