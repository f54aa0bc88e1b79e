import pytest

from ppl.graph.analysis.isomorphism import matching_draws
from ppl.graph.node import CONTINUOUS, apply
from ppl.graph.stochastic import Input


def in_a_circle(label):
    """An operation that its own parts refer back to, as a loop's do."""
    op = Input((), CONTINUOUS)
    op.parts = [op, label, op]
    return apply(op)


@pytest.mark.parametrize(("label", "expected"), [("same", {}), ("other", None)])
def test_operations_may_refer_to_themselves(label, expected):
    assert matching_draws([in_a_circle("same")], [in_a_circle(label)]) == expected
