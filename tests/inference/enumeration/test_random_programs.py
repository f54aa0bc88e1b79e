import math

import pytest
from inference.enumeration.random_programs import Writer, weights_of_q
from inference.enumeration.worlds import enumerator, marginals
from interpreter.harness import interpret, node_of


def agrees_with_its_paths(seed):
    """False if the program has too many paths to list."""
    text, python = Writer(seed).program()
    table = weights_of_q(python, 1500)
    if table is None:
        return False
    fractions, total = seed % 10 == 0, sum(table.values())
    run = interpret(text, fractions=fractions)
    exact = enumerator(run, fractions)
    assert math.exp(exact.log_evidence) == pytest.approx(total, rel=1e-9, abs=0), text
    if total:
        assert all(each.keys() == {0} for check in run.checks for each in marginals(exact, check.violated)), (
            text
        )
        (found,) = marginals(exact, node_of(run, "q"))
        assert found == pytest.approx({value: weight / total for value, weight in table.items()}), text
    return True


def test_random_programs_agree_with_a_list_of_their_paths():
    assert sum(map(agrees_with_its_paths, range(50))) > 25
