"""Checks that the sampler's standard errors cover the truth, and that its posteriors are calibrated.

    python benchmarks/calibration.py --seeds 200

Two standard errors should cover 92 to 98% of the time. In simulation-based calibration, each p-value
tests that the true value's rank in the posterior is uniform.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from inference.sampling import calibration

LEAST_P_VALUE = 0.001


def covers(name, seeds, ess):
    scores, flagged = calibration.errors_in_standard_errors(name, seeds, ess=ess)
    covered = np.abs(scores) < 2
    each = ", ".join(
        f"{quantity} {share:.1%}" for quantity, share in zip(calibration.QUANTITIES, covered.mean(0))
    )
    print(
        f"{name}: covered {covered.mean():.1%} ({each}); worst {np.abs(scores).max():.1f}; {flagged} flagged",
        flush=True,
    )
    return 0.92 <= covered.mean() <= 0.98


def is_calibrated(name, seeds, ess):
    p_values = calibration.uniformity(calibration.ranks(name, seeds, ess=ess))
    print(f"{name}: " + ", ".join(f"{quantity} p = {p:.3f}" for quantity, p in p_values.items()), flush=True)
    return min(p_values.values()) > LEAST_P_VALUE


def main():
    checks = dict.fromkeys(calibration.KNOWN, covers) | dict.fromkeys(calibration.SIMULATED, is_calibrated)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--ess", type=int, default=4000)
    parser.add_argument("--model", action="append", choices=checks, help="only this model; may be repeated")
    arguments = parser.parse_args()
    verdicts = [
        checks[name](name, range(arguments.seeds), arguments.ess) for name in arguments.model or checks
    ]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
