"""An event as a union of regions. One path of ever rarer levels can lose all but the nearest of them."""

from collections.abc import Sequence

from ppl.graph import build
from ppl.graph.analysis.comparisons import indexed_inwards, inequality
from ppl.graph.node import TRUE, Node
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, Origin, term
from ppl.inference.density.constraints import shortfalls

_MOST_REGIONS = 12  # each costs a pilot and a batch of runs
_DEEPEST = 40


def regions(event: Node) -> list[Node]:
    """Arrays of conditions. A region is where any element of its array holds."""
    parts = _alternatives(indexed_inwards(event), True, _DEEPEST)
    return [each for each in parts if not each.always(0)]


def distances(region: Node) -> Node:
    """How far each element is from holding: 0 where it holds, and positive elsewhere."""
    return build.broadcast(shortfalls(term(Condition(Origin()), TRUE, region))[0], region.shape)


def _alternatives(node: Node, holds: bool, depth: int) -> list[Node]:
    op, args = node.op, node.args
    whole = [node if holds else build.negation(node)]
    if not depth or node.shape or not node.sources:
        return whole
    if op is elementwise.NOT:
        return _alternatives(args[0], not holds, depth - 1)
    if op in (elementwise.AND, elementwise.OR):
        first, second = (_alternatives(arg, holds, depth - 1) for arg in args)
        return _union(first + second) if (op is elementwise.OR) == holds else _intersection(first, second)
    if op is (structural.ANY if holds else structural.ALL):
        return _each_element(args[0] if holds else build.negation(args[0]), depth - 1)
    if op in (structural.ANY, structural.ALL) and not holds:
        return [build.reduce(structural.ALL, build.negation(args[0]))]
    sides = inequality(whole[0])
    return (sides and _of_inequality(*sides, depth=depth - 1)) or whole


def _of_inequality(small: Node, large: Node, strict: bool, depth: int) -> list[Node]:
    """Of one that holds if any of several values passes the other side. Empty for any other."""
    compare = build.less if strict else build.at_most
    if large.op in (elementwise.MAXIMUM, structural.GREATEST):
        return _each_element(compare(small, build.join(large.args)), depth)
    if large.op is elementwise.ABSOLUTE:
        return _each_element(compare(small, build.join([large.args[0], -large.args[0]])), depth)
    if small.op in (elementwise.MINIMUM, structural.LEAST):
        return _each_element(compare(build.join(small.args), large), depth)
    return []


def _each_element(conditions: Node, depth: int) -> list[Node]:
    if conditions.size > _MOST_REGIONS:
        return [conditions]
    elements = (_element(conditions, place) for place in range(conditions.size))
    return _union([part for each in elements for part in _alternatives(each, True, depth)])


def _element(conditions: Node, place: int) -> Node:
    """An element of an array of inequalities is an inequality, whose distance can be measured."""
    sides = inequality(conditions)
    if not sides:
        return build.take(conditions, place)
    small, large = (build.take(build.broadcast(side, conditions.shape), place) for side in sides[:2])
    return (build.less if sides[2] else build.at_most)(small, large)


def _union(parts: Sequence[Node]) -> list[Node]:
    if len(parts) <= _MOST_REGIONS:
        return list(parts)
    # The distances are joined, since a join of conditions would hide their inequalities.
    return [build.at_most(build.join([distances(part) for part in parts]), 0)]


def _intersection(first: Sequence[Node], second: Sequence[Node]) -> list[Node]:
    if len(first) * len(second) > _MOST_REGIONS:
        first, second = (
            [build.at_most(build.join(list(map(distances, each))), 0)] for each in (first, second)
        )
    return [build.both(any_of(a), any_of(b)) for a in first for b in second]


def any_of(conditions: Node) -> Node:
    return build.reduce(structural.ANY, conditions, conditions.ndim) if conditions.shape else conditions
