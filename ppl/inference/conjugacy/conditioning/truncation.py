"""Evidence that a draw lies in an interval: the draw is truncated, and the interval's mass is the weight."""

import math
from collections import defaultdict
from contextlib import suppress

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, elements_at, is_distinct
from ppl.graph.analysis.comparisons import HIGHEST, LOWEST, Interval, interval_of
from ppl.graph.analysis.components import sources_of
from ppl.graph.analysis.piecewise import Piece, Piecewise, without_zero_scales
from ppl.graph.node import CONTINUOUS, DISCRETE, Node, apply
from ppl.graph.ops import structural
from ppl.graph.stochastic import Condition, FamilyMethod, condition_like, draw, family_of, origin_of
from ppl.inference.conjugacy.conditioning.isolating import isolated
from ppl.inference.conjugacy.rewriting import Rewriting, factor, on_line, title


def _bound(each: Node) -> Interval | None:
    if not isinstance(each.op, Condition) or each.args[0].sources & CONTINUOUS:
        return None
    found = interval_of(each.args[1], lambda node: bool(node.sources & CONTINUOUS))
    return found if found is not None and found.x.smooth else None


def truncate(state: Rewriting) -> Rewriting:
    if not any(map(_bound, state.terms)):
        return state
    plain = _truncated(state)
    continuous = [each for each in state.terms if each.sources & CONTINUOUS]
    bounds = {each: bound for each in continuous if (bound := _bound(each)) and each.size == 1}
    if sources_of(plain.terms) & CONTINUOUS and len(bounds) == len(continuous) and not state.kept:
        with suppress(DeclinedError):
            turned = _truncated(isolated(state, bounds))
            if not sources_of(turned.terms) & CONTINUOUS:
                return turned
    return plain


def _can_truncate(piece: Piece, replaceable: set[Node], condition: Node) -> bool:
    source, inputs = piece.source, [piece.guard, piece.shift, piece.scale]
    if source is not None:
        if source not in replaceable or family_of(source).event_rank:
            return False
        if source.size > 1 and not is_distinct(piece.places):
            return False
        if not family_of(source).proper and condition.sources & DISCRETE:
            return False
        inputs += source.args
    return not sources_of(inputs) & CONTINUOUS


def _ends(piece: Piece, source: Node, guard: Node, lower: Node, upper: Node) -> tuple[Node, Node]:
    """The bounds that one piece puts on each element of its source."""
    lower, upper = piece.preimage(lower, upper)
    lower, upper = build.where(guard, lower, LOWEST), build.where(guard, upper, HIGHEST)
    if source.size == 1:
        lower = build.reduce(structural.GREATEST, lower, lower.ndim)
        return lower, build.reduce(structural.LEAST, upper, upper.ndim)
    return (
        build.reshape(build.placed(lower, piece.places, source.size, -math.inf), source.shape),
        build.reshape(build.placed(upper, piece.places, source.size, math.inf), source.shape),
    )


def _truncated(state: Rewriting) -> Rewriting:
    replaceable, finder = set(state.replaceable()), Piecewise(lambda node: node.smooth)
    ends: dict[Node, list[tuple[Node, Node, Node]]] = defaultdict(list)
    terms = []
    for each in state.terms:
        interval = None if state.uncoupled and each.sources & DISCRETE else _bound(each)
        pieces = without_zero_scales(finder.of(build.broadcast(interval.x, each.shape))) if interval else []
        if interval is None or not all(_can_truncate(piece, replaceable, each) for piece in pieces):
            terms.append(each)
            continue
        for piece in pieces:
            lower, upper = (elements_at(end, each.shape, piece.at) for end in interval[1:3])
            guard = build.both(elements_at(each.args[0], each.shape, piece.at), piece.guard)
            if piece.source is None:
                terms.append(condition_like(each, guard, interval.holds(piece.shift, lower, upper)))
            else:
                ends[piece.source].append((*_ends(piece, piece.source, guard, lower, upper), each))
    replacements, steps = {}, []
    for source, bounds in ends.items():
        lower, upper, last = bounds[-1]
        for other_lower, other_upper, _ in bounds[:-1]:
            lower, upper = build.maximum(lower, other_lower), build.minimum(upper, other_upper)
        replacements[source], weight = within(source, lower, build.maximum(lower, upper))
        terms.append(factor(build.broadcast(weight, source.shape), last))
        steps.append(f"{title(source)}: truncated to the interval observed{on_line(origin_of(last))}")
    return state.then(replacements, terms, steps)


def within(source: Node, lower: Node, upper: Node) -> tuple[Node, Node]:
    """The draw given that it lies in an interval, and the log probability of that."""
    family, parameters = family_of(source), list(source.args)
    weight = apply(FamilyMethod(family, "log_between", 2), lower, upper, *parameters)
    if family.truncated:
        parameters[-2:] = build.maximum(parameters[-2], lower), build.minimum(parameters[-1], upper)
    else:
        family, parameters = Truncated(family), [*parameters, lower, upper]
    if not family.proper:
        if parameters[0].bounds[0] > -math.inf and parameters[1].bounds[1] < math.inf:
            family = FAMILIES["Uniform"]
        else:
            weight = build.where(build.less(*parameters), 0.0, LOWEST)
    return draw(family, parameters, source.shape, origin_of(source)), weight
