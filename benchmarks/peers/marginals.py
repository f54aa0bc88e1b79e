"""Prints every marginal of a network as JSON: marginals.py pyagrum|pgmpy FILE EVIDENCE."""

import json
import sys


def by_pyagrum(path, evidence):
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    network = pyagrum.loadBN(path)
    engine = pyagrum.LazyPropagation(network)
    engine.setEvidence(evidence)
    engine.makeInference()
    return {
        name: dict(zip(network.variable(name).labels(), engine.posterior(name).tolist()))
        for name in network.names()
    }


def by_pgmpy(path, evidence):
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    network = BIFReader(path).get_model()
    engine = VariableElimination(network)
    tables = {
        name: engine.query([name], evidence, show_progress=False) for name in network if name not in evidence
    }
    return {name: dict(zip(table.state_names[name], table.values.tolist())) for name, table in tables.items()}


if __name__ == "__main__":
    peer, path, evidence = sys.argv[1:]
    print(json.dumps({"pyagrum": by_pyagrum, "pgmpy": by_pgmpy}[peer](path, json.loads(evidence))))
