"""Shapes of graph that say more than their parts' bounds do."""

import numpy as np

from ppl.distributions.family import Support
from ppl.graph import build
from ppl.graph.analysis.linear import like_terms
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Draw, FamilyMethod
from ppl.graph.traverse import ancestors


def second_of_pair(vector: Node) -> Node | None:
    """For two probabilities that are seen to sum to one, as `[1 - p, p]` are: the second."""
    if vector.shape[-1:] != (2,) or not vector.smooth:
        return None
    places = build.positions(vector.shape)
    first, second = build.take(vector, places[..., 0]), build.take(vector, places[..., 1])
    total, terms = like_terms(first + second, lambda node: bool(node.sources))
    paired = total.always(1) and not terms
    return second if paired and min(first.bounds[0], second.bounds[0]) >= 0 else None


def is_on_simplex(node: Node, depth: int = 6) -> bool:
    """Whether the last axis is seen to hold probabilities that sum to one."""
    op = node.op
    if node.value is not None:
        values, slack = node.value, 0 if node.value.dtype == object else 1e-15
        complete = node.ndim > 0 and node.missing is None and node.bounds[0] >= 0
        return complete and bool(np.all(abs(values.sum(axis=-1) - 1) <= slack))
    if isinstance(op, Draw):
        return op.family.simplex
    if not depth:
        return False
    if op is elementwise.SELECT and node.args[0].shape[-1:] in ((), (1,)) and node.missing is None:
        return all(
            arm.shape[-1:] == node.shape[-1:] and is_on_simplex(arm, depth - 1) for arm in node.args[1:]
        )
    if isinstance(op, structural.Pick):
        return op.count < op.rank and node.missing is None and is_on_simplex(node.args[0], depth - 1)
    if isinstance(op, structural.Take) and node.shape[-1:] == node.args[0].shape[-1:]:
        width = node.shape[-1]
        return has_whole_rows(op.index, width) and is_on_simplex(node.args[0], depth - 1)
    if isinstance(op, structural.Join) and all(part.shape[-1:] == node.shape[-1:] for part in node.args):
        return all(is_on_simplex(part, depth - 1) for part in node.args)
    return second_of_pair(node) is not None


def has_whole_rows(index: Array, width: int) -> bool:
    """Whether flat positions keep the rows of that width together, in any order within each."""
    if index.shape[-1:] != (width,):
        return False
    return np.array_equal(np.sort(index, axis=-1), index[..., :1] // width * width + np.arange(width))


def support_of(node: Node) -> Support | None:
    """If the node is some of a draw's vectors or matrices, each whole and in its own order: their support."""
    op = node.op
    if isinstance(op, Draw):
        return op.family.support_kind if op.family.event_rank else None
    source = node.args[0] if isinstance(op, structural.Take | structural.Pick) else None
    if source is None or not isinstance(source.op, Draw) or not (rank := source.op.family.event_rank):
        return None
    if isinstance(op, structural.Take):
        event = build.positions(source.shape[-rank:])
        if op.index.shape[-rank:] != event.shape:
            return None
        starts = op.index.min(axis=tuple(range(-rank, 0)), keepdims=True)
        is_whole = np.array_equal(op.index, starts - starts % event.size + event)
    else:
        is_whole = isinstance(op, structural.Pick) and op.count <= op.rank - rank
    return support_of(source) if is_whole else None


def tells_zero_apart(node: Node) -> bool:
    """Whether it treats 0 quite unlike the smallest floats, so that an underflow beneath it matters."""
    compares = node.op in elementwise.COMPARISONS and any(arg.always(0) for arg in node.args)
    return compares or node.op is elementwise.LOG


def zeros_of(node: Node) -> Array:
    """Which elements are seen to be 0 in every world. Bounds tell that only of a whole array."""
    zeros: dict[Node, Array] = {}
    for each in ancestors([node], through_draws=False):
        op, args = each.op, [zeros.get(arg, np.False_) for arg in each.args]
        found: Array | np.bool_
        if each.value is not None:
            found = each.value == 0
        elif isinstance(op, structural.Join) or (op.moves and len(args) == 1):
            found = op.value(*(arg.astype(float) for arg in args)) != 0
        elif op is elementwise.MULTIPLY:
            found = args[0] | args[1]
        elif op in (elementwise.ADD, elementwise.SUBTRACT, elementwise.SELECT):
            found = args[-2] & args[-1]
        elif isinstance(op, FamilyMethod) and op.name == "mean" and op.family.gaussian:
            found = args[0]
        else:
            found = np.bool_(each.bounds == (0, 0))
        zeros[each] = np.broadcast_to(found, each.shape)
    return zeros[node]
