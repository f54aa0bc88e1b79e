"""The manual's examples run and give what it says, and its tables and links are true.

Run as a script, this rewrites the generated part of docs/distributions.md.
"""

import io
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.distributions.registry import FAMILIES
from ppl.frontend.cli import main
from ppl.frontend.reference import requirement, signature
from ppl.interpreter.builtins import BUILTINS
from ppl.queries.registry import OPERATORS
from ppl.render.spelling import brief

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DISTRIBUTIONS = ROOT / "docs" / "distributions.md"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
GENERATED = re.compile(r"(?<= -->\n).*(?=<!-- End)", re.DOTALL)
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?")


def read(page):
    return page.read_text(encoding="utf-8")


def assert_same_output(printed, shown):
    """Sampled numbers may differ between machines by their error, which is larger for a quantile."""
    assert NUMBER.sub("0", printed).split() == NUMBER.sub("0", shown).split(), printed
    for got, wanted in zip(printed.splitlines(), shown.splitlines(), strict=True):
        error = re.search(r"± (\S+)", wanted)
        numbers = [[float(each) for each in NUMBER.findall(line)] for line in (got, wanted)]
        assert numbers[0] == pytest.approx(numbers[1], abs=20 * float(error[1]) if error else 0), printed


def run_program(text):
    """A query's comment `# => X` is its value or its closed form."""
    results = ppl.infer(text).results
    if promised := re.findall(r"# => (.*)", text):
        assert [result.closed_form or brief(result.value) for result in results] == promised


def run_console(text, capsys, monkeypatch):
    """`$ cat FILE` makes the file. `$ ppl ...` and `ppl> ...` must print what follows them."""
    steps = (
        [] if text.startswith("ppl> ") else re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
    )
    if text.startswith("ppl> "):
        typed = re.compile(r"^(?:ppl>| \.\.\.) (.*\n)", re.MULTILINE)
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(typed.findall(text))))
        steps = [("ppl repl", typed.sub("", text))]
    for command, shown in steps:
        program, *words = shlex.split(command)
        if program == "cat":
            Path(words[0]).write_text(shown, encoding="utf-8")
        elif program == "ppl":
            capsys.readouterr()
            assert main(words) == ("error:" in shown), command
            assert_same_output("".join(capsys.readouterr()), shown)


@pytest.mark.filterwarnings("error::ppl.PplWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(ppl|console|python)", read(page))],
    ids=lambda page: page.name,
)
def test_examples(page, capsys, monkeypatch, tmp_path):
    (tmp_path / "programs").symlink_to(ROOT / "programs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "set_int_max_str_digits", lambda digits: None)
    names = {}
    for language, text in BLOCK.findall(read(page)):
        if language == "python":
            exec(text, names)
        elif language == "ppl":
            run_program(text)
        elif language == "console":
            run_console(text, capsys, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", read(page))):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_language_page_names_every_function_and_operator():
    code = " ".join(re.findall(r"^\|.*", read(ROOT / "docs" / "language.md"), re.MULTILINE))
    assert {*BUILTINS, *OPERATORS} <= set(re.findall(r"\w+", code))


def table_of_families():
    rows = ["", "| distribution | parameters | values |", "|---|---|---|"]
    for family in FAMILIES.values():
        needs = "<br>".join(f"`{each.name}`: {requirement(each)}" for each in family.signature)
        rows.append(f"| `{signature(family)}` | {needs} | {family.support_text} |")
    return "\n".join([*rows, "", ""])


def test_the_table_of_families_is_in_step_with_the_registry():
    assert GENERATED.search(read(DISTRIBUTIONS))[0] == table_of_families(), "run python tests/test_docs.py"


@pytest.mark.parametrize(
    ("ours", "theirs"),
    re.findall(r"^\| `([^`]*)` (?:\|[^|]*){3}\| `([^`]*)` \|$", read(DISTRIBUTIONS), re.MULTILINE),
)
def test_the_scipy_column(ours, theirs):
    values = {each.name: each.example for each in FAMILIES[ours.partition("(")[0]].signature}
    frozen = eval(f"stats.{theirs}", {"stats": stats, "exp": np.exp}, values)
    x = ppl.infer(f"x ~ {ours}", values).draws(1)["x"][0]
    log_density = frozen.logpmf if hasattr(frozen, "logpmf") else frozen.logpdf
    [result] = ppl.infer(f"query logpdf({ours}, x)", values | {"x": x}).results
    assert result.value == pytest.approx(log_density(x * 1))


if __name__ == "__main__":
    DISTRIBUTIONS.write_text(GENERATED.sub(table_of_families(), read(DISTRIBUTIONS)), encoding="utf-8")
