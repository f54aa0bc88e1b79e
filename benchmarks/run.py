"""Runs the benchmarks against the installed ppl, and prints them as Markdown."""

import argparse
from pathlib import Path

import chains
import correlated
import fits
import integrals
import networks
import pools
import posteriors
import rows
import scaling

SECTIONS = {
    "startup": scaling.startup,
    "structure": scaling.structure,
    "growth": scaling.growth,
    "loops": scaling.loops,
    "cores": scaling.cores,
    "chains": chains.measure,
    "pools": pools.compare,
    "networks": networks.compare,
    "rows": rows.compare,
    "integrals": integrals.compare,
    "samplers": posteriors.compare,
    "correlated": correlated.measure,
    "fits": fits.compare,
    "posteriordb": posteriors.reference_posteriors,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds networks/ and posteriordb/")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    arguments = parser.parse_args()
    for name in arguments.only:
        SECTIONS[name](arguments.data.resolve())
