"""Draws that a float cannot tell from the end of their support."""

from collections.abc import Sequence

from ppl.graph import build
from ppl.graph.node import Node
from ppl.graph.ops import elementwise, structural
from ppl.graph.traverse import ancestors

_LOGARITHMS = (elementwise.LOG, elementwise.LOG2, elementwise.LOG10)
TOLERATED = 1e-3  # the share of draws that may be saturated
PROBLEM = "it takes the logarithm of draws that are too small for a float; use a less vague prior"


def saturated(nodes: Sequence[Node]) -> Node:
    """Whether the argument of a logarithm is too close to zero to have kept its digits."""
    logged = [each.args[0] for each in ancestors(nodes) if each.op in _LOGARITHMS and each.smooth]
    small = [build.both(build.less(0, x), build.less(x, 1e-300)) for x in logged if x.bounds[0] < 1e-300]
    return build.reduce(structural.ANY, build.join(small))
