"""What a Gaussian network with sampled parameters is predicted to cost a run, in elements of a tape.

An element takes about a nanosecond. The counts of evaluations are typical of the default --ess.
"""

from collections.abc import Sequence

from ppl.graph.node import Node
from ppl.graph.ops.linear_algebra import Triangle
from ppl.graph.traverse import ancestors

NEGLIGIBLE = 2e9  # a closed form that costs less is taken, whatever the others cost
_NODES = 600  # of quadrature over one parameter; over two it affords only networks of negligible cost
_QUERY_DRAWS = 25_000  # the particles, times the queries that each solve the network again
_FLOPS_PER_ELEMENT = 8
_WARM_UP, _GRADIENTS, _ELEMENTS_PER_ENTRY = 3e9, 4e5, 5  # of compiled HMC


def _evaluations(parameters: int) -> float:
    """Of the density: weighing draws takes more of them in each dimension, and so does a gradient."""
    return 10_000 + 1500 * parameters**2


def of_factorising(terms: Sequence[Node], parameters: int) -> float:
    """By the sparse QR that the terms hold, which gives every query a closed form."""
    nodes = [node for node in ancestors(terms) if node.sources]
    flops = sum(2 * node.args[0].size * node.shape[-1] for node in nodes if isinstance(node.op, Triangle))
    each = sum(node.size for node in nodes) + flops / _FLOPS_PER_ELEMENT
    if parameters <= 1:
        return each * _NODES
    return each * (min(_evaluations(parameters), _GRADIENTS) + _QUERY_DRAWS)


def of_filtering(one_solution: float, parameters: int) -> float:
    return one_solution * _evaluations(parameters)


def of_sampling(entries: int, unknowns: int) -> float:
    """By HMC over the unknowns too."""
    return _WARM_UP + _GRADIENTS * _ELEMENTS_PER_ENTRY * (entries + unknowns)
