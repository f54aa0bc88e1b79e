"""Draws that favour no value. They stand in for the variables over which a likelihood is maximised."""

import math

import numpy as np

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.combinators.ordered import Ordered
from ppl.distributions.continuous.matrices import LKJ, WishartForm
from ppl.distributions.family import Position
from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.piecewise import Piecewise
from ppl.graph.node import Node, constant
from ppl.graph.operation import TINY, Bounds
from ppl.graph.stochastic import Draw, draw, family_of, origin_of
from ppl.graph.traverse import direct_draws
from ppl.inference.wording import title

_WIDEST = 10**5  # values over which a count with no upper bound is searched


def flat_like(node: Node) -> Node:
    """A draw over the same values that favours none."""
    assert isinstance(node.op, Draw)
    family, origin = node.op.family, node.op.origin
    if family.simplex:
        return draw(family, [constant(np.ones(node.shape[-1]))], node.op.copies, origin)
    if isinstance(family, LKJ):
        return draw(family, [constant(1.0)], node.op.copies, origin)
    if isinstance(family, WishartForm):  # no matrix is flat, but a maximum reads only a draw's support
        size = node.shape[-1]
        return draw(family, [constant(size + 1.0), constant(np.eye(size))], node.op.copies, origin)
    if isinstance(family, Ordered):
        unsorted = flat_like(draw(family.base, node.args, node.shape, origin))
        ends = [each if each.shape else build.unsqueeze(each) for each in unsorted.args]
        return draw(Ordered(family_of(unsorted), family.count), ends, node.op.copies, origin)
    lower, upper = node.bounds
    if family.discrete:
        if family.event_rank or not family.whole or lower == -math.inf:
            raise PplError(f"the likelihood cannot be maximised over {title(node)}")
        ends = [constant(int(lower)), constant(int(min(upper, lower + _WIDEST)))]
        return draw(FAMILIES["DiscreteUniform"], ends, node.shape, origin)
    ends = [
        node.args[end.at] if isinstance(end, Position) else constant(end if end is not None else bound)
        for end, bound in zip((family.lower_end, family.upper_end), _closed_bounds(node))
    ]
    if isinstance(family, Truncated):
        ends = [build.maximum(ends[0], node.args[-2]), build.minimum(ends[1], node.args[-1])]
    return draw(FAMILIES["Flat"], ends, node.shape, origin)


def is_chosen(node: Node) -> bool:
    """Whether it is one of several draws, as under a Mixture prior."""
    routes = Piecewise(lambda each: each.smooth).of(node)
    return all(
        route.guard.sources and route.is_plain and route.source and isinstance(route.source.op, Draw)
        for route in routes
    )


def flat_within_bounds(node: Node) -> Node:
    ends = [constant(end) for end in _closed_bounds(node)]
    return draw(FAMILIES["Flat"], ends, node.shape, origin_of(direct_draws([node])[-1]))


def _closed_bounds(node: Node) -> Bounds:
    lower, upper = node.bounds
    return 0.0 if lower == TINY else lower, upper
