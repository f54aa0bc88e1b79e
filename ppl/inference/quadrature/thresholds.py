"""A continuous draw that is only compared with thresholds is as good as a discrete one.

Each comparison becomes a discrete draw, given the piece that the earlier comparisons have left. The
continuous draw is then made within its last piece, so that it can still be asked about.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, elements_at
from ppl.graph.analysis.comparisons import Interval, interval_of, two_tails
from ppl.graph.analysis.components import sources_of
from ppl.graph.analysis.piecewise import Piece, Piecewise, assembled, without_zero_scales
from ppl.graph.node import CONTINUOUS, FALSE, TRUE, Node, apply, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Draw, FamilyMethod, draw, family_of, origin_of, parameters_at
from ppl.graph.traverse import Substitution, ancestors, rebuilt

_INEQUALITIES = (elementwise.LESS, elementwise.AT_MOST)
_MOST_CUTS, _MOST_CUTS_OF_ONE = 2000, 60


def _varies(node: Node) -> bool:
    return bool(node.sources & CONTINUOUS)


class _Pieces:
    """The ends of the piece in which each element of a draw lies."""

    def __init__(self, source: Node) -> None:
        self.source, self.cuts = source, 0
        self.lower, self.upper = (constant(np.full(source.size, end)) for end in (-math.inf, math.inf))

    def is_below(self, places: Array, threshold: Node) -> Node:
        if threshold.always(math.inf) or threshold.always(-math.inf):
            return TRUE if threshold.always(math.inf) else FALSE
        threshold, answers, order = build.broadcast(threshold, places.shape), [], []
        left = np.arange(len(places))
        while len(left):  # an element that is compared twice is cut twice
            firsts = np.unique(places[left], return_index=True)[1]
            answers.append(self._cut(places[left[firsts]], build.take(threshold, left[firsts])))
            order.append(left[firsts])
            left = np.delete(left, firsts)
        return build.take(build.join(answers), np.argsort(np.concatenate(order)))

    def _cut(self, places: Array, threshold: Node) -> Node:
        self.cuts += 1
        if self.cuts > _MOST_CUTS_OF_ONE:
            raise DeclinedError
        family, size = family_of(self.source), self.source.size
        lower, upper = build.take(self.lower, places), build.take(self.upper, places)
        cut = build.minimum(build.maximum(threshold, lower), upper)
        cut = build.where(build.less(-math.inf, cut), cut, lower)  # NaN, in a world that does not use it
        parameters = parameters_at(family, self.source.args, self.source.shape, places)
        below, above = (
            apply(FamilyMethod(family, "log_between", 2), *ends, *parameters)
            for ends in ((lower, cut), (cut, upper))
        )
        possible = build.less(-math.inf, build.maximum(below, above))
        odds = build.where(possible, below - above, 0.0)
        chances = build.stack([apply(elementwise.SIGMOID, each) for each in (odds, -odds)], -1)
        side = draw(FAMILIES["Categorical"], [chances], places.shape, origin_of(self.source))
        is_below = build.equal(side, 0)
        self.lower = _updated(self.lower, places, build.where(is_below, lower, cut), size)
        self.upper = _updated(self.upper, places, build.where(is_below, cut, upper), size)
        return is_below

    def within(self) -> Node:
        source = self.source
        family, parameters = family_of(source), list(source.args)
        lower, upper = build.reshape(self.lower, source.shape), build.reshape(self.upper, source.shape)
        if family.truncated:
            parameters[-2:] = build.maximum(parameters[-2], lower), build.minimum(parameters[-1], upper)
            return draw(family, parameters, source.shape, origin_of(source))
        return draw(Truncated(family), [*parameters, lower, upper], source.shape, origin_of(source))


def _updated(whole: Node, places: Array, values: Node, size: int) -> Node:
    index = np.arange(size)
    index[places] = size + np.arange(len(places))
    return build.take(build.join([whole, values]), index)


class _Cutter:
    def __init__(self) -> None:
        self.free = set[Node]()
        self.pieces: dict[Node, _Pieces] = {}
        self._finder = Piecewise(lambda node: node.smooth)

    def event(self, comparison: Node) -> Node:
        tails = two_tails(comparison, _varies)
        if tails is not None:
            return build.either(*(self._within(tail, comparison.shape) for tail in tails))
        interval = interval_of(comparison, _varies)
        if interval is None:
            raise DeclinedError
        return self._within(interval, comparison.shape)

    def _within(self, interval: Interval, shape: tuple[int, ...]) -> Node:
        routes = without_zero_scales(self._finder.of(build.broadcast(interval.x, shape)))
        return build.less(
            0, assembled(routes, [self._along(each, interval, shape) for each in routes], shape)
        )

    def _along(self, route: Piece, interval: Interval, shape: tuple[int, ...]) -> Node:
        lower, upper = (elements_at(end, shape, route.at) for end in (interval.lower, interval.upper))
        if sources_of([route.guard, route.shift, route.scale]) & CONTINUOUS:
            raise DeclinedError
        source = route.source
        if source is None:
            return interval.holds(route.shift, lower, upper)
        if not isinstance(source.op, Draw) or source not in self.free or sources_of(source.args) & CONTINUOUS:
            raise DeclinedError
        family = source.op.family
        if family.event_rank or family.mixed or not family.proper or family.implicit:
            raise DeclinedError
        pieces = self.pieces.setdefault(source, _Pieces(source))
        start, stop = route.preimage(lower, build.maximum(lower, upper))
        short = pieces.is_below(route.places, start)
        return build.both(build.negation(short), pieces.is_below(route.places, stop))


def by_pieces(
    nodes: Sequence[Node], is_free: Callable[[Node], bool]
) -> tuple[Substitution, dict[Node, Node]]:
    """A substitution after which the nodes rest on discrete draws alone, and then each cut draw's stand-in.

    It declines unless every continuous draw is free, and is only compared with what is discrete.
    """
    graph = ancestors(nodes)
    comparisons = {node for node in graph if node.op in _INEQUALITIES and any(a.smooth for a in node.args)}
    if not 0 < len(comparisons) <= _MOST_CUTS:
        raise DeclinedError
    if any(
        not node.smooth and node not in comparisons and any(arg.smooth for arg in node.args) for node in graph
    ) or any(node.smooth for node in nodes):
        raise DeclinedError
    cutter, substitution = _Cutter(), Substitution({})
    for node in graph:
        new = rebuilt(node, [substitution.known[arg] for arg in node.args])
        if node.smooth and isinstance(node.op, Draw) and is_free(node):
            cutter.free.add(new)
        substitution.known[node] = cutter.event(new) if node in comparisons and _varies(new) else new
    if sources_of([substitution(node) for node in nodes]) & CONTINUOUS:
        raise DeclinedError
    return substitution, {source: pieces.within() for source, pieces in cutter.pieces.items()}
