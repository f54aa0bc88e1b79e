"""The gaps in observed data as unknowns, each drawn from the distribution that its row is observed under."""

from functools import partial

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array, Shape
from ppl.interpreter.context import Context
from ppl.interpreter.distributions.drawing import sample
from ppl.interpreter.values.arrays import maybe_tensor, with_cells
from ppl.interpreter.values.distributions import map_parameters
from ppl.interpreter.values.types import DistributionValue, Tensor, Value


def at_rows(shape: Shape, rows: Array, tensor: Tensor, rank: int) -> Tensor:
    """A parameter of the copies at some flat positions. Any rounds are the first axes of their shape."""
    node = build.spread_rows(tensor.padded(len(shape) + rank), rank, shape, rows)
    return Tensor(node, 0, tensor.labels)


def gaps_by_row(node: Node, rank: int, shape: Shape) -> Array:
    """Flat: which of the rows that a node is broadcast to rest on a missing value."""
    gaps = False if node.missing is None else node.missing.any(axis=tuple(range(-rank, 0)))
    return np.broadcast_to(gaps, shape).ravel()


def incomplete(dist: DistributionValue, shape: Shape) -> Array:
    """Flat: which copies have a parameter that is itself missing."""
    masks = [np.zeros(shape, bool).ravel()]

    def noted(tensor: Tensor, rank: int) -> Tensor:
        masks.append(gaps_by_row(tensor.padded(len(shape) + rank), rank, shape))
        return tensor

    map_parameters(dist, noted)
    return np.asarray(np.any(masks, axis=0))


def _gap_for(draw: Node) -> Node:
    harmless = np.broadcast_to(np.clip(1.0, *draw.bounds), draw.shape)
    return constant(harmless, draw.kind, np.ones(draw.shape, bool))


def drawn_for_gaps(context: Context, dist: DistributionValue, name: str, shape: Shape) -> Value:
    before = len(context.draws)
    value = sample(context, dist, name, shape)
    context.imputed |= {draw: _gap_for(draw) for draw in context.draws[before:]}
    return value


def with_unknowns(context: Context, dist: DistributionValue, data: Tensor, name: str) -> Tensor:
    """Single numbers or labels. A gap stays if a parameter of its own distribution is missing."""
    rows = np.flatnonzero(data.node.missing.ravel() & ~incomplete(dist, data.shape))
    if not len(rows):
        return data
    own, copies = map_parameters(dist, partial(at_rows, data.shape, rows)), rows.shape if data.shape else ()
    drawn = maybe_tensor(drawn_for_gaps(context, own, name, copies))
    return (drawn and with_cells(data, rows, drawn.reshaped(rows.shape))) or data
