"""Means by linearity, and the digits that they lose when their terms cancel."""

import math
from collections.abc import Sequence

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import linear_positions
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import MatrixVector
from ppl.graph.traverse import ancestors, rebuilt

_CANCELLED = 1e-6  # a sum this small beside its terms has under ten good digits


def _is_linear(node: Node) -> bool:
    op = node.op
    if isinstance(op, structural.Take) and node.size < node.args[0].size:
        return False  # the elements that are not taken would only cost
    if op is elementwise.MULTIPLY or isinstance(op, MatrixVector):
        infinite = any(arg.value is not None and math.inf in map(abs, arg.bounds) for arg in node.args)
        if infinite:
            return False
    return linear_positions(node, lambda arg: bool(arg.sources)) is not None


def linear_steps(node: Node) -> tuple[list[Node], list[Node]]:
    """The random terms of which a node is a linear function, and that function's steps in order."""
    terms, steps, pending, seen = list[Node](), set[Node](), [node], {node}
    while pending:
        each = pending.pop()
        if _is_linear(each):
            steps.add(each)
            pending += [arg for arg in dict.fromkeys(each.args) if arg.sources and arg not in seen]
            seen.update(each.args)
        else:
            terms.append(each)
    return terms, [each for each in ancestors([node], set(terms)) if each in steps] if steps else []


def has_cancelled(node: Node, mean: Array, terms: Sequence[Array]) -> bool:
    """Whether a sum of one sign, such as `1 - event`, has lost digits that its own table would keep."""
    if not node.op.signs or node.bounds[0] < 0 < node.bounds[1]:
        return False
    return bool(np.any(np.abs(mean) < _CANCELLED * np.abs(terms[0])))


def without_cancelling(node: Node) -> Node:
    """The same linear function, of the sizes of its terms. Round-off is in proportion to it."""
    sizes: dict[Node, Node] = {}

    def size(each: Node) -> Node:
        return sizes.get(each, each if each.bounds[0] >= 0 else build.absolute(each))

    for step in linear_steps(node)[1]:
        parts = list(map(size, step.args))
        sizes[step] = build.add_all(parts) if step.op.signs else rebuilt(step, parts)
    return size(node)
