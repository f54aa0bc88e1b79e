"""Wide operations written as reductions, which enumeration can take one element at a time."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.linear import like_terms
from ppl.graph.node import DISCRETE, ONE, ZERO, Node, constant
from ppl.graph.operation import Array, Kind, Operand, Operation, Shape
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import MatrixVector

_ACCUMULATING = (elementwise.MULTIPLY, elementwise.SELECT)


class Insert(Operation):
    """A sorted vector with one more element."""

    name = "insert"
    ranks = (1, 0)
    rational = True

    def core_shape(self, *cores: Shape) -> Shape:
        return (cores[0][0] + 1,)

    def kind(self, args: Sequence[Operand]) -> Kind:
        return args[0].kind

    def value(self, *args: Array) -> Array:
        ordered, new = args[0], args[1][..., None]
        lower, upper = np.minimum(ordered, new), np.maximum(ordered, new)
        middle = np.maximum(lower[..., 1:], ordered[..., :-1])
        return np.concatenate([lower[..., :1], middle, upper[..., -1:]], axis=-1)


def steps_ahead(nodes: Sequence[Node]) -> dict[Node, int]:
    """For each of these nodes, oldest first: how many more random terms a running total takes in."""
    ahead = dict.fromkeys(nodes, 0)
    for node in reversed(nodes):
        if (len(node.op.signs) > 1 or node.op in _ACCUMULATING) and node.kind != Kind.BOOL:
            random = [arg for arg in node.args if arg.sources & DISCRETE]
            for arg in random:
                if arg in ahead and arg.kind != Kind.BOOL:
                    ahead[arg] = max(ahead[arg], ahead[node] + (len(set(random)) > 1))
    return ahead


def addends(weight: Node) -> list[Node]:
    """Arrays whose elements have the same total, with the sums in `a * sum(x) + b * sum(y)` opened."""
    while weight.op is structural.SUM:
        weight = weight.args[0]
    if weight.shape:
        return [weight]
    offset, terms = like_terms(weight, lambda node: bool(node.sources & DISCRETE))
    found = [(node.args[0] if node.op is structural.SUM else node, scale) for node, scale in terms.items()]
    found += [] if offset.always(0) else [(offset, ONE)]
    # Infinite parts must stay together, as they may cancel.
    finite = all(math.isfinite(sum(node.bounds)) for node, _ in found if node.sources & DISCRETE)
    return [node * scale for node, scale in found] if finite and any(n.shape for n, _ in found) else [weight]


def expansion(node: Node) -> Node | None:
    op, args = node.op, node.args
    if isinstance(op, MatrixVector):
        return build.total(args[0] * build.unsqueeze(args[1], -2), 1)
    if isinstance(op, structural.Scatter):
        return build.total(build.grouped(args[0], op.targets.index, op.targets.size, ZERO), 1)
    if isinstance(op, structural.Pick):
        row, rows = picked_row(node)
        candidates = build.move_axis(build.reshape(args[0], (rows, *args[0].shape[op.count :])), 0, -1)
        chosen = build.equal(build.unsqueeze(row), constant(np.arange(rows)))
        return build.total(build.where(chosen, candidates, 0), 1)
    if isinstance(op, structural.CumulativeSum):
        places = build.positions(node.shape)
        columns = (build.take(args[0], places[..., j]) for j in range(node.shape[-1]))
        return build.stack(list(accumulate(columns)), -1)
    return None


def picked_row(pick: Node) -> tuple[Node, int]:
    """Which row a `Pick` takes, shaped to broadcast against its result, and how many rows there are."""
    source, *indices = pick.args
    row = ZERO
    for index, size in zip(indices, source.shape):
        row = row * size + index
    padding = (1,) * (source.ndim - len(indices))
    return build.reshape(row, row.shape + padding), math.prod(source.shape[: len(indices)])
