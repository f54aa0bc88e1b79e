"""Evidence that a draw lies in an interval: the draw is truncated, and the interval's mass is the weight."""

import math
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, elements_at, is_distinct
from ppl.graph.analysis.comparisons import HIGHEST, LOWEST, Interval, interval_of, on_step
from ppl.graph.analysis.components import sources_of
from ppl.graph.analysis.piecewise import Piece, Piecewise, without_zero_scales
from ppl.graph.node import CONTINUOUS, DISCRETE, Node, apply
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, FamilyMethod, condition_like, draw, family_of, origin_of
from ppl.graph.traverse import draws_under
from ppl.inference.conjugacy.conditioning.isolating import isolated
from ppl.inference.conjugacy.rewriting import Rewriting, factor
from ppl.inference.wording import on_line, title


def _bound(each: Node) -> Interval | None:
    if not isinstance(each.op, Condition) or each.args[0].sources & CONTINUOUS:
        return None
    found = interval_of(each.args[1], lambda node: bool(node.sources & CONTINUOUS))
    return found if found is not None and found.x.smooth else None


def _spelt_out(each: Node) -> list[Node]:
    """A rounded value, a cap on a maximum or a floor under a minimum, as bounds on each element."""
    if not isinstance(each.op, Condition) or not each.sources & CONTINUOUS:
        return [each]
    guard, event = each.args
    if event.op is elementwise.EQUAL and (ends := on_step(*event.args)) is not None:
        return [condition_like(each, guard, end) for end in ends]
    found = _bound(each)
    if found is not None and found.x.op is structural.GREATEST and found.lower is LOWEST:
        holds = build.at_most(found.x.args[0], build.unsqueeze(found.upper))
    elif found is not None and found.x.op is structural.LEAST and found.upper is HIGHEST:
        holds = build.at_most(build.unsqueeze(found.lower), found.x.args[0])
    else:
        return [each]
    return [condition_like(each, build.unsqueeze(guard), holds)]


def _is_bound(each: Node) -> bool:
    return all(map(_bound, _spelt_out(each)))


def censor(state: Rewriting) -> Rewriting:
    """Integrate out the draws that are only seen to lie in intervals, though their parameters are unknown."""
    others = [each for each in state.terms if not _is_bound(each)]
    if len(others) == len(state.terms):
        return state
    draws = draws_under(state.terms)
    read = set(draws_under([*others, *(arg for each in draws for arg in each.args)]))
    return _truncated(state, {each for each in draws if each not in read and _has_plain_tails(each)})


def _has_plain_tails(source: Node) -> bool:
    family = family_of(source)
    return family.proper and not (family.mixed or family.implicit)


def truncate(state: Rewriting) -> Rewriting:
    """Bounds on draws with known parameters. Unlike `censor`, it takes draws that other evidence reads too.

    A bound on a combination of many draws, which would otherwise be sampled, is first turned onto one.
    """
    if not any(map(_is_bound, state.terms)):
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


def _can_truncate(piece: Piece, replaceable: set[Node], censored: Container[Node], condition: Node) -> bool:
    source, inputs = piece.source, [piece.guard, piece.shift, piece.scale]
    if source is not None:
        if source not in replaceable or family_of(source).event_rank:
            return False
        if source.size > 1 and not is_distinct(piece.places):
            return False
        if not family_of(source).proper and condition.sources & DISCRETE:
            return False
        inputs += () if source in censored else source.args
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


def _truncated(state: Rewriting, censored: Container[Node] = ()) -> Rewriting:
    """Only the `censored` draws may have continuous parameters."""
    replaceable, finder = set(state.replaceable()), Piecewise(lambda node: node.smooth)

    def bounded_pieces(each: Node, written: Node) -> list[tuple[Node, Interval, Piece]]:
        interval = None if state.uncoupled and each.sources & DISCRETE else _bound(each)
        if interval is None:
            raise DeclinedError
        pieces = without_zero_scales(finder.of(build.broadcast(interval.x, each.shape)))
        if not all(_can_truncate(piece, replaceable, censored, each) for piece in pieces):
            raise DeclinedError
        if each is not written and not all(p.source and _has_plain_tails(p.source) for p in pieces):
            raise DeclinedError  # spelling out is careless of a point mass at an end
        return [(each, interval, piece) for piece in pieces]

    ends: dict[Node, list[tuple[Node, Node, Node]]] = defaultdict(list)
    terms = []
    for written in state.terms:
        try:
            found = [bound for each in _spelt_out(written) for bound in bounded_pieces(each, written)]
        except DeclinedError:
            terms.append(written)
            continue
        for each, interval, piece in found:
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
    weight = apply(FamilyMethod(family_of(source), "log_between", 2), lower, upper, *source.args)
    family, parameters = truncated_family(source, lower, upper)
    if not family.proper:
        if parameters[0].bounds[0] > -math.inf and parameters[1].bounds[1] < math.inf:
            family = FAMILIES["Uniform"]
        else:
            weight = build.where(build.less(*parameters), 0.0, LOWEST)
    return draw(family, parameters, source.shape, origin_of(source)), weight


def truncated_family(source: Node, lower: Node, upper: Node) -> tuple[Family, list[Node]]:
    """And its parameters. A draw that has ends already keeps its family."""
    family, args = family_of(source), source.args
    if family.truncated:
        return family, [*args[:-2], build.maximum(args[-2], lower), build.minimum(args[-1], upper)]
    return Truncated(family), [*args, lower, upper]
