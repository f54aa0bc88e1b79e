"""Takes apart an array whose rows are pools, as a loop that runs all its rounds at once makes them."""

from collections.abc import Mapping, Sequence

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node, RandomSource, apply
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Term
from ppl.graph.traverse import Substitution, ancestors


def row_by_row(source: Node, roots: Sequence[Node]) -> Substitution:
    """Computes separately for each row of the source whatever keeps its rows apart."""
    count = source.shape[0]
    rows = {source: [_row(source, place) for place in range(count)]}
    for node in ancestors(roots, {source}):
        follows = any(arg in rows for arg in node.args) and not isinstance(node.op, RandomSource | Term)
        if follows and node.shape[:1] == (count,) and (own := _rows_of(node, rows)):
            rows[node] = own
    del rows[source]
    if all(node.op.moves for node in rows):
        raise DeclinedError
    return Substitution({node: build.stack(own) for node, own in rows.items()})


def one_row(node: Node, place: int, depth: int = 4) -> Node:
    """It is taken before the last few element-wise steps, so that `(d - m) ^ 2` is seen to read one die."""
    if not (depth and node.sources and isinstance(node.op, elementwise.Elementwise)):
        return _row(node, place)
    return apply(node.op, *(one_row(a, place, depth - 1) if a.ndim == node.ndim else a for a in node.args))


def _row(node: Node, place: int) -> Node:
    return build.take(node, build.positions(node.shape)[place if node.shape[0] > 1 else 0])


def _rows_of(node: Node, rows: Mapping[Node, list[Node]]) -> list[Node]:
    """Empty if the node mixes rows."""
    op, args, count = node.op, node.args, node.shape[0]
    if op.moves and len(args) == 1:
        origins, places = np.divmod(op.value(build.positions(args[0].shape)), args[0].size // count)
        if np.any(np.arange(count) != origins.reshape(count, -1).T):
            return []
        return [
            apply(structural.Take(row.shape, np.asarray(own)), row) for row, own in zip(rows[args[0]], places)
        ]
    loops = [arg.ndim - rank for arg, rank in zip(args, op.ranks or [0] * len(args))]
    has_rows = [0 < loop == max(loops) for loop in loops]
    if any(arg in rows and not own for arg, own in zip(args, has_rows)):
        return []

    def part(arg: Node, place: int) -> Node:
        return rows[arg][place] if arg in rows else _row(arg, place)

    return [
        apply(op, *(part(arg, place) if own else arg for arg, own in zip(args, has_rows)))
        for place in range(count)
    ]
