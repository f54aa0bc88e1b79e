import math
from collections import Counter
from numbers import Rational

import numpy as np
import pytest
from inference.enumeration.random_pools import program, program_of_rows
from inference.enumeration.worlds import brute_force, distribution
from interpreter.harness import interpret, node_of

from ppl.inference.budget import Budget
from ppl.inference.enumeration.pools import detection
from ppl.inference.enumeration.solver import DiscreteSolver


def joint(rows, weights):
    table = Counter()
    for row, weight in zip(np.round(rows.astype(float), 9).tolist(), weights):
        table[tuple(row)] += float(weight)
    return table


def agrees_with_its_worlds(seed):
    """Whether a pool was swept."""
    text, fractions = (program if seed % 4 else program_of_rows)(seed), seed % 5 == 0
    truth, run = interpret(text), interpret(text, fractions=fractions)
    weights, (values,) = brute_force(truth, [node_of(truth, "q")])
    solver, q = DiscreteSolver(run.evidence.terms(), 46.0, fractions, list, Budget()), node_of(run, "q")
    assert math.exp(solver.log_evidence) == pytest.approx(weights.sum(), rel=1e-9, abs=0), text
    if not len(weights):
        return False
    weights /= weights.sum()
    table = joint(values, weights)
    assert joint(*solver.joint(q)) == pytest.approx(table, rel=1e-9, abs=0), text
    means = solver.mean(q)
    assert means.astype(float) == pytest.approx(weights @ values), text
    assert not fractions or all(isinstance(mean, Rational) for mean in means), text
    chances, (columns,) = solver.rows([q], [0], 2)
    for place in range(2):
        found = distribution(columns[:, place], chances[:, place])
        assert found == pytest.approx(distribution(values[:, place], weights)), text
    (mode,) = solver.most_probable([q])
    assert table[tuple(np.round(mode.astype(float), 9))] == pytest.approx(max(table.values())), text
    return bool(solver._pooled)


def test_random_pools_agree_with_a_list_of_their_worlds(monkeypatch):
    monkeypatch.setattr(detection, "_FEW_WORLDS", 0)
    monkeypatch.setattr("ppl.inference.enumeration.solver._JOINT_BITS", 9)
    assert sum(map(agrees_with_its_worlds, range(20))) > 8
