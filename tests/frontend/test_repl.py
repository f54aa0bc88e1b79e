import io
import os
import sys

import pexpect
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

import ppl
from ppl.distributions.registry import FAMILIES
from ppl.frontend.editor import Highlighter, NameCompleter
from ppl.frontend.reference import describe, vocabulary
from ppl.frontend.repl import Repl

ENDLESS = "t ~ Normal(0, 2, size=5); observe [1, 0, 1] ~ Bernoulli(logit=sum(t)); query E(t[0])"


@pytest.fixture
def piped(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*lines, files=()):
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(lines)))
        return Repl({}).main(files), *capsys.readouterr()

    return run


@pytest.fixture
def spawn(tmp_path):
    children = []

    def start(*words, **variables):
        usual = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        settings = {
            "TERM": "xterm",
            "PROMPT_TOOLKIT_NO_CPR": "1",
            "PYTHONUTF8": "1",
            "XDG_STATE_HOME": str(tmp_path),
        }
        child = pexpect.spawn(
            sys.executable, ["-m", "ppl", *words], env=usual | settings | variables, encoding="utf-8"
        )
        child.timeout, child.delaybeforesend = 40, None
        children.append(child)
        return child

    yield start
    for child in children:
        child.close(force=True)


def enter(child, keys, *expected):
    """Type at the next prompt, which begins by turning bracketed paste on."""
    child.expect_exact("\x1b[?2004h")
    child.send(keys)
    child.expect_exact("\x1b[?2004l")
    for text in expected:
        child.expect_exact(text)


def test_piped_blocks_and_commands(piped):
    lines = [
        "c ~ Bernoulli(0.25)",
        "if c {",
        "  n = 4",
        "}",
        "",
        "else { n = 0 }",
        "E(n +",
        " 1)",
        ":quit",
        "nope",
    ]
    assert piped(*lines) == (0, "E(n + 1)  2  exact\n", "")


def test_piped_input_goes_on_after_an_error_and_fails_at_the_end(piped):
    status, out, err = piped("c ~ Bernoulli(0.25)", "observe c == 2", ":modle", ":load", "P(c)")
    assert (status, out) == (1, "P(c)  0.25  exact\n")
    assert err.count("error:") == 3 and "`:model`" in err


def test_data_undo_model_save_load_reset(piped, tmp_path):
    (tmp_path / "my flips.csv").write_text("y\n1\n0\n1\n")
    status, out, err = piped(
        ":data my flips.csv",
        "x ~ Beta(2, 2)",
        "observe y ~ Bernoulli(x)",
        ":set y=0,0",
        "E(x)",
        ":undo",
        "x",
        ":explain",
        ":model",
        ":save coin.ppl",
        ":plot x",
        ":plot x coin.png",
        ":reset",
        ":load coin.ppl",
    )
    assert (status, err) == (0, "")
    assert "y  3 values: [1, 0, 1]" in out and "E(x)  0.333333" in out and "query x" in out and "█" in out
    assert "Beta(4, 3)" in out.partition("The model is empty.")[2]
    assert "Beta(4, 3)" in piped(files=["coin.ppl"])[1]
    assert (tmp_path / "coin.png").exists()
    assert "already exists" in piped("z ~ Normal(0, 1)", ":save coin.ppl")[2]
    assert piped("z ~ Normal(0, 1)", ":save! coin.ppl")[0] == 0


def test_a_fault_in_ppl_does_not_lose_the_model(piped, monkeypatch):
    monkeypatch.setattr(ppl.Session, "explain", lambda session: 1 / 0)
    status, out, err = piped("c ~ Bernoulli(0.25)", ":explain", "P(c)")
    assert (status, out) == (1, "P(c)  0.25  exact\n") and "ZeroDivisionError" in err


def test_help(piped):
    out = piped(":help", ":help Gamma", ":help operators", ":help sqrt", ":help undo")[1]
    assert "Gamma(shape, rate; scale)" in out and "support" in out and "LogEvidence" in out
    assert "`Normal`" in piped(":help normal")[2]
    assert all(vocabulary().values())
    assert piped(":help Infer", ":help over", ":help given", ":help break")[0] == 0


def test_the_list_of_data_shows_a_gap_as_missing(piped):
    assert "[1.5, missing]" in piped(":set y=1.5,NA", ":data")[1]


@pytest.mark.parametrize("name", FAMILIES)
def test_every_example_in_the_help_runs(name):
    session = ppl.Session()
    session.run(describe(name).rpartition("example")[2])
    assert list(session) == ["x"]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("x ~ Bern", ["Bernoulli"]),
        ("x ~ Gamma(f(2), sca", ["scale="]),
        ("E(Bod", ["`Body Mass`"]),
        ("E(`Body M", ["`Body Mass`"]),
        (":he", [":help"]),
        (":help Weib", ["Weibull"]),
    ],
)
def test_completion(typed, offered):
    completer = NameCompleter(lambda: ["Body Mass"], {":help": ""})
    assert [each.text for each in completer.get_completions(Document(typed), CompleteEvent())] == offered


def test_highlighting_keeps_the_text():
    line = 'observe `if` ~ Normal(1.5, "#")  # note'
    pieces = Highlighter().lex_document(Document(line))(0)
    assert "".join(text for _, text in pieces) == line
    assert [text for style, text in pieces if style] == ["observe", "~", "Normal", "1.5", '"#"', "# note"]


def test_at_a_terminal(spawn):
    child = spawn("repl", "--ess", "1000000000", "--max-time", "600")
    enter(child, "x ~ Beta(2, 2)\r")
    enter(child, "for y in [1, 0, 1] {\robserve y ~ Bernoulli(x)\r}\r")
    enter(child, "observe 0 ~ Bernoulli(x)\x03")
    enter(child, "observe x > 2\r", "error:")
    enter(child, ENDLESS + "\r", "%")
    child.sendintr()
    child.expect_exact("interrupted")
    enter(child, "t\r", "error:")
    child.expect_exact("\x1b[?2004h")
    child.send("E(x) + LogEvid\t")
    child.expect_exact("ence")
    child.send("\x15x\r")
    child.expect_exact("Beta(4, 3)")
    child.expect_exact("█")
    enter(child, "6 * 7\r", "42")
    enter(child, "\x04")
    assert child.expect(pexpect.EOF) == child.wait() == 0

    child = spawn(NO_COLOR="1")
    child.expect_exact("ppl>")
    child.send("\x1b[A")
    child.expect_exact("*")
    child.send("\r")
    child.expect_exact("6 * 7  42  exact")
    enter(child, ":quit\r")
    assert child.expect(pexpect.EOF) == child.wait() == 0


def test_every_command_at_a_narrow_terminal(spawn, tmp_path):
    (tmp_path / "flips.csv").write_text("y\n1\n0\n1\n")
    child = spawn(NO_COLOR="1", COLUMNS="60")
    for keys, *expected in [
        (":help", ":quit"),
        (":help var", "var(x, axis=..., ddof=1, skip_missing=false)"),
        ("x ~ Beta(2, 2); observe y ~ Bernoulli(x)", "warning:", "\r\n  ", ":data FILE"),
        (f":data {tmp_path}/flips.csv", "3 values"),
        (":set y=0,0",),
        ("x", "Beta(2, 4)"),
        (":undo", "Undone"),
        (":plot x", "Beta(4, 3)", "█"),
        (":explain", "2 successes"),
        ("x",),
        (":model", "query x"),
        (f":save {tmp_path}/coin.ppl", "Saved"),
        (":reset", "empty"),
        (f":load {tmp_path}/coin.ppl", "Beta(4, 3)"),
    ]:
        enter(child, keys + "\r", *expected)
    enter(child, ":quit\r")
    assert child.expect(pexpect.EOF) == child.wait() == 0


def test_ctrl_c_ends_a_run_cleanly(spawn):
    child = spawn("run", "-e", ENDLESS, "--ess", "1000000000", "--max-time", "600")
    child.expect_exact("%")
    child.sendintr()
    rest = child.read()
    assert child.wait() == 130 and "interrupted" in rest and "Traceback" not in rest


DIE = "d ~ DiscreteUniform(1, 6)"


@pytest.mark.parametrize("command", [":set", ":option"])
def test_an_option_changes_the_model_so_far_and_can_be_undone(piped, command):
    status, out, err = piped(DIE, f"{command} fractions=true", "P(d > 4)", ":data", ":undo", "P(d > 4)")
    assert (status, err) == (0, "")
    assert out.splitlines() == [
        "Option fractions = true.",
        "P(d > 4)  1/3 = 0.333333  exact",
        "There is no data.",
        "Undone.",
        "P(d > 4)  0.333333  exact",
    ]


def test_changed_options_are_saved(piped, tmp_path):
    piped(":set max-time=5", ":set seed=2", DIE, ":save m.ppl")
    assert (tmp_path / "m.ppl").read_text().startswith("# ppl run m.ppl --max-time 5 --seed 2\n")


@pytest.mark.parametrize(
    "lines",
    [
        [":set workers=40", "shifts = 2 * workers"],
        [":set workers=3", ":set workers=40", "shifts = 2 * Workers"],
        ["data workers = 1; shifts = 2 * workers", ":set workers=40"],
    ],
)
def test_a_program_may_read_data_named_like_an_option(piped, lines):
    status, out, err = piped(*lines, "shifts", ":option")
    assert status == 0 and "shifts  80  exact" in out and out.endswith("workers = 1\n") and "data" in err


def test_a_value_that_the_option_cannot_take(piped):
    status, out, err = piped(":set method=bus", "method")
    assert status == 0 and '"bus"' in out and "as data, and not as the option" in err
    for setting in ("method=bus", "fractions=2", "ess=true", "ess=1,2", "method=a,b", "sead=1", "seed"):
        status, out, err = piped(f":option {setting}", ":option")
        assert status == 1 and "bug" not in err and out == piped(":option")[1]


def test_an_option_that_the_model_cannot_meet_changes_nothing(piped):
    status, out, _ = piped("x ~ Normal(0, 1); query m = E(x)", ":set fractions=true", ":option", "m + 1")
    assert status == 1 and "fractions = false" in out and "m + 1  1" in out


def test_data_with_labels(piped, tmp_path):
    (tmp_path / "my d.csv").write_text("n\n1\n3+\n")
    assert '["1", "3+"]' in piped(":data my d.csv --labels n")[1]


def test_the_graph_is_shown_or_saved(piped, tmp_path):
    status, out, err = piped("a ~ Bernoulli(0.3)", "b = not a", ":graph", ":graph m.dot", ":graph m.ppl")
    assert "b = not a      <- a" in out and "n0 -> n1;" in (tmp_path / "m.dot").read_text()
    assert status == 1 and "end it in .dot" in err and not (tmp_path / "m.ppl").exists()
