"""Joint closed forms: independent standard draws, and Gaussians."""

import math
from typing import NamedTuple

import numpy as np

from ppl.distributions.family import Family
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.piecewise import Piecewise
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array
from ppl.graph.stochastic import Draw
from ppl.graph.traverse import draws_under
from ppl.inference.symbolic.moments import Moments
from ppl.inference.symbolic.text import standard
from ppl.queries.context import QueryContext

_LARGEST_GAUSSIAN = 3000


class IidBlock(NamedTuple):
    """The elements `at` are independent copies of a family, each vector's elements together."""

    at: Array
    family: Family
    parameters: list[Array]

    def spread(self, per_copy: Array) -> Array:
        cores = (each.shape[each.ndim - rank :] for each, rank in zip(self.parameters, self.family.ranks))
        width = math.prod(self.family.event_shape(*cores)) if self.family.event_rank else 1
        return np.broadcast_to(per_copy, (len(self.at) // width,))


def independent_blocks(query: QueryContext, node: Node) -> list[IidBlock] | None:
    if query.posterior.options.method == "importance":
        return None
    blocks, seen = [], set[tuple[Node, int]]()
    for route in Piecewise(lambda each: bool(each.sources)).of(build.flatten(query.substituted(node))):
        source = route.source
        if source is None or not isinstance(source.op, Draw) or not query.posterior.is_free(source):
            return None
        family, places = source.op.family, route.places
        if not (family.proper and family.closed_moments) or any(arg.sources for arg in source.args):
            return None
        seen.update((source, place) for place in places.tolist())
        if family.name == "Dirichlet" and source.ndim == 1 and route.is_plain and len(places) == source.size:
            # In any order, as when a map's keys have been aligned with another's.
            alphas = as_floats(source.args[0].value)[places[np.argsort(route.at)]]
            blocks.append(IidBlock(np.sort(route.at), family, [alphas]))
            continue
        if family.event_rank:
            if not (route.is_plain and np.array_equal(places, np.arange(source.size))):
                return None
            places = np.arange(math.prod(source.op.copies))
        own = [
            as_floats(build.spread_rows(a, r, source.op.copies, places).value)
            for a, r in zip(source.args, family.ranks)
        ]
        form = standard(family, own, as_floats(route.shift.value), as_floats(route.scale.value), route.power)
        if form is None:
            return None
        blocks.append(IidBlock(route.at, form[0], list(form[1])))
    return blocks if len(seen) == node.size else None


def gaussian(query: QueryContext, node: Node, any_scale: bool = False) -> tuple[Array, Array] | None:
    """The mean and covariance. With `any_scale`, the centre alone of a Gaussian or a Student t."""

    def moments_of(moments: Moments, nodes: list[Node]) -> tuple[Array, Array]:
        innovations = moments.laws.innovations
        offset, (_, columns, weights) = innovations.of(nodes[0])
        leaves = [innovations.leaves[number] for number in innovations.owners(columns)]
        if offset.sources or weights.sources or not leaves or not all(map(innovations.is_gaussian, leaves)):
            raise DeclinedError
        if any_scale:
            if not set(leaves).isdisjoint(draws_under(leaf.args[1] for leaf in leaves)):
                raise DeclinedError
            return as_floats(offset.value), np.empty((0, 0))
        if node.size > _LARGEST_GAUSSIAN or any(leaf.args[1].sources for leaf in leaves):
            raise DeclinedError
        return as_floats(offset.value), moments.covariance_matrix(nodes[0]).value

    return query.posterior.try_closed_form([build.flatten(query.substituted(node))], moments_of, query.report)
