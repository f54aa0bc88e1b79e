"""Whether a chain that has run beyond the states explored could meet anything new further out."""

import math

import numpy as np

from ppl.graph.node import Node, apply
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import elementwise, structural
from ppl.graph.procedure import Placeholder, Procedure, Type
from ppl.graph.stochastic import Draw
from ppl.graph.traverse import Substitution, ancestors

_STRAIGHT = (
    elementwise.NEGATE,
    elementwise.ADD,
    elementwise.SUBTRACT,
    elementwise.MULTIPLY,
    elementwise.SELECT,
)


def has_no_wall(procedure: Procedure, inner: Array, outer: Array) -> bool:
    """Whether no comparison, bound or curve in the body takes effect beyond the inner box of states."""
    starts = np.cumsum([0, *(each.size for each in procedure.inputs)])
    for node, start, end in zip(procedure.inputs, starts, starts[1:]):
        for side, grew in enumerate(np.any(inner[:, start:end] != outer[:, start:end], axis=1)):
            if not grew:
                continue
            edge = float(inner[side, start])
            beyond = (edge, math.inf) if side else (-math.inf, edge)
            if node.shape or not _is_decided(procedure, node, Type((), node.kind, beyond, False)):
                return False
    return True


def _is_decided(procedure: Procedure, node: Node, beyond: Type) -> bool:
    substitution = Substitution({node: apply(Placeholder(beyond))})
    substitution.known.update({each: each for each in procedure.inputs if each is not node})
    for each in ancestors(procedure.roots, set(procedure.inputs)):
        after = substitution(each)
        compares = (
            each.kind == Kind.BOOL
            and not isinstance(each.op, Draw)
            and any(arg.kind > Kind.BOOL and substitution(arg) is not arg for arg in each.args)
        )
        if (compares or (after is not each and _bends(after))) and after.bounds[0] != after.bounds[1]:
            return False
    return all(substitution(call.args[1]) is call.args[1] for call in procedure.calls)


def _bends(node: Node) -> bool:
    """Whether a number may stop following its arguments somewhere, as a `min` or a `sigmoid` does."""
    if node.op in (elementwise.MINIMUM, elementwise.MAXIMUM):
        (low, high), (other_low, other_high) = (arg.bounds for arg in node.args)
        return low < other_high and other_low < high
    if node.op in (structural.LEAST, structural.GREATEST):
        return True
    return node.kind > Kind.BOOL and isinstance(node.op, elementwise.Elementwise) and node.op not in _STRAIGHT
