"""Wide operations written as reductions, which enumeration can take one element at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ppl.graph import build
from ppl.graph.node import DISCRETE, ONE, Node, constant
from ppl.graph.operation import Array, Kind, Operand, Operation, Shape
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import MatrixVector

_ACCUMULATING = (
    elementwise.ADD,
    elementwise.ADD_OUTCOMES,
    elementwise.SUBTRACT,
    elementwise.MULTIPLY,
    elementwise.SELECT,
)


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
        if node.op in _ACCUMULATING and node.kind != Kind.BOOL:
            random = [arg for arg in node.args if arg.sources & DISCRETE]
            for arg in random:
                if arg in ahead and arg.kind != Kind.BOOL:
                    ahead[arg] = max(ahead[arg], ahead[node] + (len(set(random)) > 1))
    return ahead


def addends(weight: Node) -> list[Node]:
    """Arrays whose elements have the same total, with the sums in `a * sum(x) + b * sum(y)` opened."""
    while weight.op is structural.SUM:
        weight = weight.args[0]
    found, opened, pending = [], set[Node](), [(weight, ONE)]
    while pending:
        node, scale = pending.pop()
        parts = None if node.shape or node in opened or not node.sources & DISCRETE else _scaled_parts(node)
        opened.add(node)
        if parts is None:
            found.append((node, scale))
        else:
            pending += [(part, scale * own) for part, own in parts]
    # Infinite parts must stay together, as they may cancel.
    finite = all(math.isfinite(sum(node.bounds)) for node, _ in found if node.sources & DISCRETE)
    return [node * scale for node, scale in found] if finite and any(n.shape for n, _ in found) else [weight]


def _scaled_parts(node: Node) -> list[tuple[Node, Node]] | None:
    op, args = node.op, node.args
    if op in (elementwise.ADD, elementwise.ADD_OUTCOMES, structural.SUM):
        return [(arg, ONE) for arg in args]
    if op in (elementwise.SUBTRACT, elementwise.NEGATE):
        return [*((arg, ONE) for arg in args[:-1]), (args[-1], -ONE)]
    if op in (elementwise.MULTIPLY, elementwise.DIVIDE) and _is_plain_scale(args[1]):
        return [(args[0], args[1] if op is elementwise.MULTIPLY else 1 / args[1])]
    return [(args[1], args[0])] if op is elementwise.MULTIPLY and _is_plain_scale(args[0]) else None


def _is_plain_scale(node: Node) -> bool:
    return not node.sources & DISCRETE and (node.value is None or 0 < abs(node.bounds[0]) < math.inf)


def expansion(node: Node) -> Node | None:
    op, args = node.op, node.args
    if isinstance(op, MatrixVector):
        return build.total(args[0] * build.unsqueeze(args[1], -2), 1)
    if isinstance(op, structural.Scatter):
        return _scatter_as_sum(args[0], op.targets.index, op.targets.size)
    if isinstance(op, structural.Pick):
        return _pick_as_sum(node, op.count)
    if isinstance(op, structural.CumulativeSum):
        places = build.positions(node.shape)
        columns = (build.take(args[0], places[..., j]) for j in range(node.shape[-1]))
        return build.stack(list(accumulate(columns)), -1)
    return None


def _scatter_as_sum(x: Node, index: np.ndarray, size: int) -> Node:
    order = np.argsort(index, kind="stable")
    counts = np.bincount(index, minlength=size)
    origins = np.full((size, counts.max()), len(index))
    origins[index[order], np.arange(len(index)) - (np.cumsum(counts) - counts)[index[order]]] = order
    return build.total(build.take(build.join([x, build.zeros(())]), origins), 1)


def _pick_as_sum(node: Node, count: int) -> Node:
    source, *indices = node.args
    rest, row = source.shape[count:], build.zeros(())
    for index, size in zip(indices, source.shape):
        row = row * size + index
    rows = math.prod(source.shape[:count])
    candidates = build.move_axis(build.reshape(source, (rows, *rest)), 0, -1)
    chosen = build.equal(build.reshape(row, row.shape + (1,) * (len(rest) + 1)), constant(np.arange(rows)))
    return build.total(build.where(chosen, candidates, 0), 1)
