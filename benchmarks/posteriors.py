"""Continuous models from posteriordb, held to its reference posteriors, beside NumPyro and JAGS."""

import json
import re
import statistics
import tempfile
from pathlib import Path

import numpy as np
from measure import HERE, PPL, heading, row, script, timed

COMPARED = {"eight_schools": "eight_schools-eight_schools_centered", "kidiq": "kidiq-kidscore_momhsiq"}


def references(path):
    """Each query's reference value, and a tenth of the reference sd."""
    found = re.findall(r"^query (.+?) +#=> (.+) \+- (.+)$", path.read_text(), re.M)
    return {query: (json.loads(value), json.loads(tenth)) for query, value, tenth in found}


def worst_error(path, values):
    """In posterior sds."""
    return max(
        np.max(np.abs(np.subtract(values[q], value)) / tenth) / 10
        for q, (value, tenth) in references(path).items()
    )


def by_ppl(path, data, *arguments, repeats=3):
    file = re.search(r"--data \{data\}/(\S+)", path.read_text())[1]
    run = timed([*PPL, path.resolve(), "--data", data / file, *arguments], limit=150, repeats=repeats)
    results = run.output["results"]
    ess = min((each["ess"] for each in results if "ess" in each), default=None)
    error = worst_error(path, {each["query"]: each["value"] for each in results})
    return run, "exact" if ess is None else f"{ess:,.0f}", error, all(each["reliable"] for each in results)


def by_peer(peer, name, path, data):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "draws.npz"
        run = timed(script("peers/chains.py", peer, name, data / "posteriordb" / f"{name}.json", output), 120)
        chains = dict(np.load(output))
        # A process inherits its parent's peak memory, so this one must not import NumPyro.
        ess = timed(script("peers/effective_size.py", output), repeats=1).output
    values = {f"E({key})": each.mean(axis=(0, 1)) for key, each in chains.items()}
    values |= {f"SD({key})": each.std(axis=(0, 1)) for key, each in chains.items()}
    return run, f"{ess:,.0f}", worst_error(path, values)


def compare(data):
    heading(
        "Samplers",
        "model",
        "system",
        "whole process",
        "least ESS",
        "worst error, in sds",
        "ppl's share of the time",
    )
    for name, stem in COMPARED.items():
        path = HERE / "posteriordb" / f"{stem}.ppl"
        ours, ess, error, _ = by_ppl(path, data)
        row(name, "ppl", ours, ess, f"{error:.3f}", "")
        for peer, title in (("numpyro", "NumPyro"), ("jags", "JAGS")):
            run, ess, error = by_peer(peer, name, path, data)
            row(name, title, run, ess, f"{error:.3f}", f"{ours.seconds / run.seconds:.2f}")


def reference_posteriors(data):
    heading("posteriordb", "posterior", "whole process", "ESS", "worst error, in sds")
    seconds = []
    for path in sorted((HERE / "posteriordb").glob("*.ppl")):
        run, ess, error, reliable = by_ppl(path, data, repeats=1)
        seconds.append(run.seconds)
        row(path.stem, run, ess + ("" if reliable else ", flagged"), f"{error:.3f}")
    print(f"\nMedian: {statistics.median(seconds):.2f} s")
