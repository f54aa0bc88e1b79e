"""Runs the programs in cases/, whose comments say what they must answer.

`#=> JSON` follows a query, with an optional `+- tolerance`. At the top, `# args:` adds arguments,
`# method:` lists the methods allowed, `# error: LINE PATTERN` and `# warns: PATTERN` ask for a message,
and `# may-flag` and `# may-refuse` accept a flag or a refusal in place of the value.
"""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from ppl.frontend.cli import main

CASES = sorted((Path(__file__).parent / "cases").glob("*/*.ppl"))
METHODS = {
    "exact": ["enumeration", "conjugate", "quadrature", "optimization"],
    "importance": ["importance", "quadrature"],
}


def assert_matches(got, wanted, tolerance, relative):
    if isinstance(wanted, list):
        assert len(got) == len(wanted)
        tolerances = tolerance if isinstance(tolerance, list) else [tolerance] * len(wanted)
        for each in zip(got, wanted, tolerances):
            assert_matches(*each, relative)
    elif isinstance(wanted, dict):
        assert got.keys() == wanted.keys()
        for key, each in wanted.items():
            assert_matches(got[key], each, tolerance, relative)
    elif isinstance(wanted, str):
        assert got == wanted
    else:
        assert float(got) == pytest.approx(wanted, rel=relative, abs=tolerance or (0 if wanted else 1e-9))


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(path, capfd, request):
    if "quadrature" in checked_methods(path, capfd) and path.parent.name not in ("integrals", "course"):
        request.getfixturevalue("without_quadrature")  # the case holds the sampler to the same answers
        checked_methods(path, capfd)


def checked_methods(path, capfd):
    text = path.read_text(encoding="utf-8")
    header = dict(re.findall(r"^# (args|method|error|warns): *(.*)$", text, re.M))
    status = main(["run", str(path), "--json", *shlex.split(header.get("args", ""))])
    out, err = capfd.readouterr()
    if "error" in header:
        line, _, pattern = header["error"].partition(" ")
        own_words = "\n".join(each for each in err.replace(str(path), "").splitlines() if " | " not in each)
        assert status == 1
        assert line == "0" or f"{path.name}:{line}:" in err
        assert re.search(pattern, own_words, re.I)
        return []
    if status and "# may-refuse" in text:
        assert f"{path.name}:" in err
        return []
    assert status == 0, err
    output = json.loads(out)
    assert re.search(header.get("warns", ""), " ".join(output["warnings"]), re.I)
    for result, expected in zip(output["results"], re.findall(r"#=> *(.+)$", text, re.M), strict=True):
        allowed_methods = header.get("method", result["method"]).split("|")
        assert any(result["method"] in METHODS.get(each, [each]) for each in allowed_methods)
        if not result["reliable"]:
            assert "# may-flag" in text
            assert output["warnings"]
            continue
        written, _, allowed = expected.partition("+-")
        wanted = json.loads(written)
        for key, value in (wanted if isinstance(wanted, dict) else {"value": wanted}).items():
            tolerance = json.loads(allowed or "null")
            if (
                tolerance is None
                and result["method"] == "importance"
                and "mcse" in result
                and key in ("value", "mean")
            ):
                tolerance = (5 * np.array(result["mcse"])).tolist()
            assert_matches(
                result[key], value, tolerance, 1e-4 if result["method"] == "optimization" else 1e-7
            )
    return [result["method"] for result in output["results"]]
