"""Diagnoses for 10,000 cases of the `alarm` network, by `--each-row` and by pyAgrum."""

import csv
import gzip
import json
import random
import tempfile
from pathlib import Path

from measure import PPL, heading, once, row, script, timed

CASES, SHARE_OF_GAPS = 10_000, 0.2
FINDINGS = ["CVP", "PCWP", "HISTORY", "TPR", "BP", "CO", "HRBP", "HREKG", "HRSAT", "PAP", "SAO2", "FIO2"]
FINDINGS += ["PRESS", "EXPCO2", "MINVOL", "MINVOLSET"]
DIAGNOSES = ["HYPOVOLEMIA", "LVFAILURE", "ANAPHYLAXIS", "INSUFFANESTH", "PULMEMBOLUS", "INTUBATION"]
DIAGNOSES += ["KINKEDTUBE", "DISCONNECT"]


def write_cases(network, path):
    """The findings of patients drawn from the network, some of them left blank."""
    once([*PPL, network, "--ess", CASES, "--draws", path], 60, None)
    patients, generator = list(csv.DictReader(path.read_text().splitlines())), random.Random(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(FINDINGS)
        for patient in patients:
            writer.writerow(patient[name] if generator.random() > SHARE_OF_GAPS else "" for name in FINDINGS)


def difference(ours, theirs):
    if ours.output is None or theirs.output is None:
        return ""
    pairs = zip(ours.output["rows"], theirs.output, strict=True)
    return f"{max(abs(own[key] - p) for own, other in pairs for key, p in other.items()):.0e}"


def compare(data):
    heading("Each row", "network", "cases", "ppl", "pyAgrum", "CPU seconds", "largest difference")
    with tempfile.TemporaryDirectory() as folder:
        network, cases = Path(folder, "alarm.bif"), Path(folder, "cases.csv")
        network.write_bytes(gzip.decompress((data / "networks" / "alarm.bif.gz").read_bytes()))
        write_cases(network, cases)
        queries = [f"-q{name}" for name in DIAGNOSES]
        ours = timed([*PPL, network, "--data", cases, "--each-row", *queries])
        theirs = timed(script("peers/rows.py", network, cases, json.dumps(DIAGNOSES)), 600)
    seconds = f"{ours.cpu_seconds:.2f} and {theirs.cpu_seconds:.2f}"
    row("alarm", f"{CASES:,}", ours, theirs, seconds, difference(ours, theirs))
