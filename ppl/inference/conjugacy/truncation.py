"""Evidence that a draw lies in an interval: the draw is truncated, and the interval's mass is the weight."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ppl.distributions.registry import FAMILIES, Truncated
from ppl.graph import build, elementwise, structural
from ppl.graph.node import CONTINUOUS, DISCRETE, ONE, ZERO, Node, apply, constant
from ppl.graph.stochastic import Condition, Draw, FamilyMethod, draw, family_of, origin_of, term
from ppl.graph.traverse import Substitution
from ppl.inference.conjugacy.affine import Affines, DeclinedError, elements_at
from ppl.inference.conjugacy.rewriting import Rewriting, factor, is_a, on_line, title
from ppl.inference.conjugacy.routes import Routes, placed, without_zero_scales
from ppl.inference.conjugacy.sufficient import NORMAL

LOWEST, HIGHEST = constant(-math.inf), constant(math.inf)
_STRICT = (elementwise.LESS, elementwise.LESS_OUTCOME)
_WEAK = (elementwise.AT_MOST, elementwise.AT_MOST_OUTCOME)


class Interval(NamedTuple):
    """The event that x lies between two ends, each with whether it is included."""

    x: Node
    lower: Node = LOWEST
    upper: Node = HIGHEST
    closed: tuple[bool, bool] = (True, True)

    def holds(self, value: Node, lower: Node, upper: Node) -> Node:
        above, below = (build.at_most if closed else build.less for closed in self.closed)
        return build.both(above(lower, value), below(value, upper))


def interval_of(condition: Node, varies: Callable[[Node], bool]) -> Interval | None:
    negated = condition.op is elementwise.NOT
    comparison = condition.args[0] if negated else condition
    equality = comparison.op is elementwise.EQUAL and not negated
    if comparison.op not in _STRICT + _WEAK and not equality:
        return None
    low, high = comparison.args[:: -1 if negated else 1]
    closed = (comparison.op in _STRICT) == negated
    if varies(low) and varies(high):
        low, high = low - high, ZERO
    if equality:
        return Interval(low, high, high) if varies(low) else Interval(high, low, low)
    return (
        Interval(low, upper=high, closed=(True, closed))
        if varies(low)
        else Interval(high, low, closed=(closed, True))
    )


def _bound(each: Node) -> Interval | None:
    if not isinstance(each.op, Condition) or each.args[0].sources & CONTINUOUS:
        return None
    found = interval_of(each.args[1], lambda node: bool(node.sources & CONTINUOUS))
    return found if found is not None and found.x.smooth else None


def truncate(state: Rewriting) -> Rewriting:
    if not any(map(_bound, state.terms)):
        return state
    plain = _truncated(state)
    if any(each.sources & CONTINUOUS for each in plain.terms) and not state.kept:
        with suppress(DeclinedError):
            turned = _truncated(_along_one_direction(state))
            if not any(each.sources & CONTINUOUS for each in turned.terms):
                return turned
    return plain


def _truncated(state: Rewriting) -> Rewriting:
    replaceable, finder = set(state.replaceable()), Routes(lambda node: node.smooth)
    ends: dict[Node, list[tuple[Node, Node, Node]]] = defaultdict(list)
    terms = []
    for each in state.terms:
        interval = None if state.uncoupled and each.sources & DISCRETE else _bound(each)
        routes = without_zero_scales(finder.of(build.broadcast(interval.x, each.shape))) if interval else []
        sources = [route for route in routes if route.source is not None]
        if (
            interval is None
            or not all(
                route.source in replaceable
                and route.source is not None
                and not family_of(route.source).event_rank
                and (route.source.size == 1 or len(np.unique(route.places)) == len(route.places))
                and not any(
                    n.sources & CONTINUOUS
                    for n in (*route.source.args, route.guard, route.shift, route.scale)
                )
                for route in sources
            )
            or any(route.shift.sources & CONTINUOUS for route in routes)
        ):
            terms.append(each)
            continue
        for route in routes:
            guard, lower, upper = (
                elements_at(n, each.shape, route.at) for n in (each.args[0], *interval[1:3])
            )
            guard = build.both(guard, route.guard)
            if route.source is None:
                terms.append(
                    term(Condition(origin_of(each)), guard, interval.holds(route.shift, lower, upper))
                )
                continue
            lower, upper = route.preimage(lower, upper)
            lower, upper = build.where(guard, lower, LOWEST), build.where(guard, upper, HIGHEST)
            if route.source.size == 1:
                lower = build.reduce(structural.GREATEST, lower, lower.ndim)
                upper = build.reduce(structural.LEAST, upper, upper.ndim)
            else:
                lower, upper = (
                    build.reshape(placed(end, route.places, route.source.size, default), route.source.shape)
                    for end, default in ((lower, -math.inf), (upper, math.inf))
                )
            ends[route.source].append((lower, upper, each))
    replacements, steps = {}, []
    for source, bounds in ends.items():
        lower, upper, last = bounds[-1]
        for other_lower, other_upper, _ in bounds[:-1]:
            lower, upper = build.maximum(lower, other_lower), build.minimum(upper, other_upper)
        replacements[source], weight = _within(source, lower, build.maximum(lower, upper))
        terms.append(factor(build.broadcast(weight, source.shape), last))
        steps.append(f"{title(source)}: truncated to the interval observed{on_line(origin_of(last))}")
    return state.then(replacements, terms, steps)


def _within(source: Node, lower: Node, upper: Node) -> tuple[Node, Node]:
    family, parameters = family_of(source), list(source.args)
    weight = apply(FamilyMethod(family, "log_between", 2), lower, upper, *parameters)
    if family.name in ("Truncated", "Uniform", "Flat"):
        parameters[-2:] = build.maximum(parameters[-2], lower), build.minimum(parameters[-1], upper)
    else:
        family, parameters = Truncated(family), [*parameters, lower, upper]
    if not family.proper:
        if parameters[0].bounds[0] > -math.inf and parameters[1].bounds[1] < math.inf:
            family = FAMILIES["Uniform"]
        else:
            weight = build.where(build.less(*parameters), 0.0, LOWEST)
    return draw(family, parameters, source.shape, origin_of(source)), weight


def standardised(node: Node) -> Node:
    """A Gaussian draw as its mean plus scaled standard noise."""
    assert isinstance(node.op, Draw)
    mean, spread = node.args
    noise = draw(NORMAL, [ZERO, ONE], node.shape, node.op.origin)
    return mean + (build.matvec(spread, noise) if node.op.family.event_rank else spread * noise)


def _along_one_direction(state: Rewriting) -> Rewriting:
    """Make the bounded combination of Gaussians a draw of its own, and draw them given it."""
    gaussians = [each for each in state.replaceable() if is_a(each, "Normal", "MultivariateNormal")]
    state = state.then({each: standardised(each) for each in gaussians}, state.terms)
    bounds = {each: _bound(each) for each in state.terms if each.sources & CONTINUOUS}
    first = next(iter(bounds.values()))
    if first is None or not all(bound and bound.x.size == 1 for bound in bounds.values()):
        raise DeclinedError
    affines = Affines(lambda node: node.smooth)
    _, (_, columns, weights) = affines.of(first.x)
    numbers = affines.owners(columns)
    if weights.value is None or not numbers or not all(is_a(affines.leaves[n], "Normal") for n in numbers):
        raise DeclinedError
    unit = weights / float(np.linalg.norm(weights.value))
    fresh = {leaf: draw(NORMAL, [ZERO, ONE], leaf.shape, origin_of(leaf)) for leaf in affines.leaves}
    origin = origin_of(affines.leaves[numbers[-1]])._replace(name="the bounded combination")
    along = draw(NORMAL, [ZERO, ONE], (), origin)
    change = along - build.total(unit * affines.by_column(columns, fresh.__getitem__))
    direction, replacements = placed(unit, columns, affines.starts[-1]), {}
    for number in numbers:
        leaf = affines.leaves[number]
        share = build.take(direction, affines.starts[number] + build.positions(leaf.shape))
        replacements[leaf] = fresh[leaf] + share * change
    turned, after, terms = Substitution(replacements), Affines(lambda node: node.smooth), []
    for each in state.terms:
        bound = bounds.get(each)
        if bound is None:
            terms.append(each)
            continue
        offset, (_, columns, weights) = after.of(turned(bound.x))
        if [after.leaves[number] for number in after.owners(columns)] != [along]:
            raise DeclinedError
        x = offset + build.reshape(weights, ()) * along
        for low, high in ((bound.lower, x), (x, bound.upper)):
            terms.append(
                term(Condition(origin_of(each)), each.args[0], apply(elementwise.AT_MOST, low, high))
            )
    return state.then(replacements, terms)
