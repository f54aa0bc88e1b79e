"""Prints pyAgrum's posteriors for each case as JSON: rows.py NETWORK CASES TARGETS."""

import csv
import json
import sys
from pathlib import Path

import pyagrum


def posteriors(path, cases, targets):
    pyagrum.setNumberOfThreads(1)
    network = pyagrum.loadBN(path)
    engine = pyagrum.LazyPropagation(network)
    engine.setTargets(set(targets))
    keys = {name: [f'{name}["{state}"]' for state in network.variable(name).labels()] for name in targets}
    for case in cases:
        engine.setEvidence({name: state for name, state in case.items() if state})
        engine.makeInference()
        yield {key: p for name in targets for key, p in zip(keys[name], engine.posterior(name).tolist())}


if __name__ == "__main__":
    path, cases, targets = sys.argv[1:]
    rows = csv.DictReader(Path(cases).read_text().splitlines())
    print(json.dumps(list(posteriors(path, rows, json.loads(targets)))))
