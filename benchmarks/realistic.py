"""The least effective sample size for each CPU second, of whole processes, beside a peer's.

    python benchmarks/realistic.py CASES DATA --peer "python numpyro_realistic.py"

CASES is a folder of programs whose `# args:` line names a file under DATA. The peer is run with a case's name
and that file, and prints the least effective sample size of the queried quantities. That of ppl is the least
bulk or tail size of all its coordinates, which can only be lower. No thread pool is limited from outside.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
from pathlib import Path
from statistics import geometric_mean

from measure import PPL, heading, row


def measured(command):
    """What it printed, its CPU seconds and its megabytes."""
    unpinned = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=unpinned
    ) as process:
        printed = process.stdout.read()
        _, process.returncode, usage = os.wait4(process.pid, 0)
    return json.loads(printed or "null"), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", type=Path)
    parser.add_argument("data")
    parser.add_argument("--peer", type=shlex.split, help="the command that runs the peer")
    parser.add_argument("--model", action="append", help="only this model; may be repeated")
    parser.add_argument("--seed", default="0")
    arguments = parser.parse_args()
    heading("Realistic models", "model", "ppl", "MB", "peer", "ratio of ESS per second")
    ratios = []
    for name in arguments.model or sorted(path.stem for path in arguments.cases.glob("*.ppl")):
        case = arguments.cases / f"{name}.ppl"
        data = re.search(r"# args: --data (\S+)", case.read_text())[1].replace("{data}", arguments.data)
        output, seconds, megabytes = measured([*PPL, case, "--data", data, "--seed", arguments.seed])
        results = output["results"] if output else [{"reliable": False}]
        size = min(each.get("ess", 0) if each["reliable"] else 0 for each in results)
        cells = [
            f"{size:,.0f} in {seconds:.1f} s" if size else f"flagged after {seconds:.0f} s",
            round(megabytes),
        ]
        if arguments.peer:
            peer_size, peer_seconds, _ = measured([*arguments.peer, name, data])
            ratios.append(size / seconds / (peer_size / peer_seconds))
            cells += [f"{peer_size:,} in {peer_seconds:.1f} s", f"{ratios[-1]:.1f}"]
        row(name, *cells)
    if ratios:
        print(f"\nGeometric mean: {geometric_mean(ratios) if all(ratios) else 0:.1f}")


if __name__ == "__main__":
    main()
