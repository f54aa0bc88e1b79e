"""Effective draws for each CPU second, of whole processes: beside a peer's, and at ten times the rows.

    python benchmarks/realistic.py CASES DATA --peer "python numpyro_realistic.py"
    python benchmarks/realistic.py

CASES is a folder of programs whose `# args:` line names a file under DATA. The peer is run with a case's name
and that file, and prints the least effective sample size of the queried quantities. That of ppl is the least
bulk or tail size of all its coordinates, which can only be lower. No thread pool is limited from outside.
The table of growth needs no folder, as its data is simulated.
"""

import argparse
import json
import re
import shlex
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from measure import PPL, heading, once, row

LIMIT = 1800  # seconds, for one process
ROWS, GROUPS = 2000, 50
GROWING = {
    "logistic regression with group effects": """
        b ~ Normal(0, 2, size=3); s ~ HalfNormal(1); effect ~ Normal(0, s, size=groups)
        observe success ~ Bernoulli(logit=X @ b + effect[group])
        query E(b); query E(s)""",
    "Student t regression with group effects": """
        b ~ Normal(0, 2, size=3); s ~ HalfNormal(1); effect ~ Normal(0, s, size=groups); noise ~ HalfNormal(2)
        observe y ~ StudentT(4, X @ b + effect[group], noise)
        query E(b); query E(s)""",
}


def effective_size(run):
    """0 if the run failed or was flagged."""
    results = run.output["results"] if run.output else []
    return min((each.get("ess", 0) * each["reliable"] for each in results), default=0)


def described(size, run):
    return f"{size:,.0f} in {run.cpu_seconds:.1f} s" if size else f"none after {run.cpu_seconds:.0f} s"


def beside_peer(cases, data_folder, peer, options):
    heading("Least ESS, and CPU time", "model", "ppl", "MB", "peer", "MB", "ratio of ESS per second")
    ratios = []
    for case in cases:
        data = re.search(r"# args: --data (\S+)", case.read_text())[1].replace("{data}", str(data_folder))
        ours = once([*PPL, case, "--data", data, *options], LIMIT, None)
        size, theirs = effective_size(ours), peer and once([*peer, case.stem, data], LIMIT, None)
        cells = [described(size, ours), f"{ours.megabytes:.0f}"]
        if theirs:
            cells += [described(theirs.output, theirs), f"{theirs.megabytes:.0f}"]
        if theirs and theirs.output:
            ratios.append(size / ours.cpu_seconds / (theirs.output / theirs.cpu_seconds))
            cells.append(f"{ratios[-1]:.1f}")
        row(case.stem, *cells)
    if ratios:
        mean = geometric_mean(ratios) if all(ratios) else 0
        print(f"\nOf {len(ratios)} ratios, the geometric mean is {mean:.1f} and the least {min(ratios):.1f}.")


def simulated(rows):
    generator = np.random.default_rng(0)
    effects, group = generator.normal(0, 0.7, GROUPS), generator.integers(GROUPS, size=rows)
    X = np.c_[np.ones(rows), generator.normal(size=(rows, 2))]
    mean = X @ [0.5, -1, 0.3] + effects[group]
    success, y = generator.logistic(size=rows) < mean, mean + generator.standard_t(4, rows)
    return {"groups": GROUPS, "group": group, "X": X, "success": success, "y": y}


def growth(options):
    heading("Ten times the rows", "model", f"{ROWS:,} rows", f"{10 * ROWS:,} rows", "MB", "cost of a draw")
    with tempfile.TemporaryDirectory() as folder:
        program, data = Path(folder, "model.ppl"), Path(folder, "data.json")
        for name, text in GROWING.items():
            program.write_text(text)
            runs = []
            for rows in (ROWS, 10 * ROWS):
                data.write_text(json.dumps(simulated(rows), default=np.ndarray.tolist))
                runs.append(once([*PPL, program, "--data", data, *options], LIMIT, None))
            sizes = list(map(effective_size, runs))
            few, many = (size / run.cpu_seconds for size, run in zip(sizes, runs))
            ratio = f"x{few / many:.1f}" if all(sizes) else ""
            row(name, *map(described, sizes, runs), f"{runs[-1].megabytes:.0f}", ratio)


def absolute(command):
    """Each process runs in a folder of its own."""
    return [Path(word).absolute() if Path(word).is_file() else word for word in shlex.split(command)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", type=Path, nargs="?")
    parser.add_argument("data", type=Path, nargs="?", default=Path())
    parser.add_argument("--peer", type=absolute, help="the command that runs the peer")
    parser.add_argument("--model", action="append", help="only this case, and no growth; may be repeated")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--max-time", help="for ppl, on a busy machine")
    arguments = parser.parse_args()
    options = ["--seed", arguments.seed, *(["--max-time", arguments.max_time] if arguments.max_time else [])]
    if arguments.cases:
        cases = sorted(arguments.cases.absolute().glob("*.ppl"))
        chosen = [case for case in cases if not arguments.model or case.stem in arguments.model]
        beside_peer(chosen, arguments.data.absolute(), arguments.peer, options)
    if not arguments.model:
        growth(options)


if __name__ == "__main__":
    main()
