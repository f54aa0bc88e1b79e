"""The gaps in observed data as unknowns, each drawn from the distribution that its row is observed under."""

from dataclasses import replace

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array, Shape
from ppl.interpreter.context import Context
from ppl.interpreter.distributions.drawing import sample
from ppl.interpreter.values.arrays import concatenated, maybe_tensor
from ppl.interpreter.values.distributions import (
    BoundedValue,
    DiracValue,
    MixtureValue,
    ParametricValue,
)
from ppl.interpreter.values.types import DistributionValue, Tensor, Value


def _at_rows(dist: DistributionValue, shape: Shape, rows: Array) -> DistributionValue:
    """The distribution of the copies at some flat positions."""

    def chosen(tensor: Tensor, rank: int = 0) -> Tensor:
        return tensor.like(build.spread_rows(tensor.node, rank, shape, rows))

    if isinstance(dist, ParametricValue):
        return replace(dist, parameters=list(map(chosen, dist.parameters, dist.family.ranks)), size=None)
    if isinstance(dist, BoundedValue):
        base = _at_rows(dist.base, shape, rows)
        return replace(dist, base=base, lower=chosen(dist.lower), upper=chosen(dist.upper), size=None)
    if isinstance(dist, MixtureValue):
        parts = [_at_rows(part, shape, rows) for part in dist.parts]
        weights, selector = dist.weights and chosen(dist.weights, 1), dist.selector and chosen(dist.selector)
        return MixtureValue(parts, weights, selector)
    if isinstance(dist, DiracValue) and isinstance(dist.value, Tensor):
        return DiracValue(chosen(dist.value))
    return dist


def _incomplete(dist: DistributionValue, shape: Shape) -> Array:
    """Which copies have a parameter that is itself missing."""
    if isinstance(dist, ParametricValue):
        tensors, parts = list(zip(dist.parameters, dist.family.ranks)), []
    elif isinstance(dist, BoundedValue):
        tensors, parts = [(dist.lower, 0), (dist.upper, 0)], [dist.base]
    elif isinstance(dist, MixtureValue):
        tensors = [(each, rank) for each, rank in ((dist.weights, 1), (dist.selector, 0)) if each]
        parts = dist.parts
    else:
        tensors, parts = [], []
    masks = [
        tensor.node.missing.any(axis=tuple(range(-rank, 0)))
        for tensor, rank in tensors
        if tensor.node.missing is not None
    ]
    masks += [_incomplete(part, shape) for part in parts]
    return np.asarray(np.any(np.broadcast_arrays(np.zeros(shape, bool), *masks), axis=0))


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
    rows = np.flatnonzero(data.node.missing & ~_incomplete(dist, data.shape))
    if not len(rows):
        return data
    own, copies = _at_rows(dist, data.shape, rows), rows.shape if data.shape else ()
    drawn = maybe_tensor(drawn_for_gaps(context, own, name, copies))
    others = np.setdiff1d(np.arange(data.node.size), rows)
    joined = drawn and drawn.reshaped(rows.shape)
    if joined is not None and len(others):
        joined = concatenated([data.taken(others), joined])
    if joined is None:
        return data
    return joined.taken(np.argsort(np.concatenate([others, rows])).reshape(data.shape))
