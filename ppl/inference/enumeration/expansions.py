"""Wide operations written as reductions, which enumeration can take one element at a time."""

from __future__ import annotations

import math
from itertools import accumulate

import numpy as np

from ppl.graph import build, structural
from ppl.graph.linear_algebra import MatrixVector
from ppl.graph.node import Node, constant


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
