"""All marginals of Bayesian networks under evidence, beside pyAgrum and pgmpy."""

import gzip
import json
import statistics
import tempfile
from pathlib import Path

from measure import HERE, PPL, heading, row, script, timed

IN_THE_MEAN = ("water", "pathfinder", "munin", "barley", "mildew", "diabetes")
GIGABYTES, SECONDS = 6, 45


def difference(ours, theirs):
    if ours.output is None or theirs.output is None:
        return ""
    tables = {result["query"]: dict(result["table"]) for result in ours.output["results"]}
    gaps = (
        abs(tables[name].get(state, 0) - p)
        for name, table in theirs.output.items()
        for state, p in table.items()
    )
    return f"{max(gaps):.0e}"


def compare(data):
    heading("Bayesian networks", "network", "ppl", "pyAgrum", "ratio", "largest difference", "pgmpy")
    ratios = []
    for name, evidence in json.loads((HERE / "evidence.json").read_text()).items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{name}.bif"
            path.write_bytes(gzip.decompress((data / "networks" / f"{name}.bif.gz").read_bytes()))
            observations = "; ".join(
                f'observe `{variable}` == "{state}"' for variable, state in evidence.items()
            )
            ours = timed([*PPL, path, "-e", observations, "--method", "exact"], SECONDS, GIGABYTES)
            agrum, pgmpy = (
                timed(script("peers/marginals.py", peer, path, json.dumps(evidence)), SECONDS, GIGABYTES)
                for peer in ("pyagrum", "pgmpy")
            )
        both = ours.output is not None and agrum.output is not None
        ratios += [ours.seconds / agrum.seconds] if both and name in IN_THE_MEAN else []
        row(
            name,
            ours,
            agrum,
            f"{ours.seconds / agrum.seconds:.2f}" if both else "",
            difference(ours, agrum),
            pgmpy,
        )
    print(
        f"\nGeometric mean of the ratio over {len(ratios)} networks: {statistics.geometric_mean(ratios):.2f}"
    )
