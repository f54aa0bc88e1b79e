"""Comparisons, logarithms and ratios of values that underflowed, overflowed or rounded to a limit.

A cheap test finds the suspects: ties, and extreme arguments. Only if there are any is each value traced
back, to tell lost digits from a true atom such as that of `max(x, 0)`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce

import numpy as np

from ppl.graph import build
from ppl.graph.node import FALSE, Node, apply
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, Draw, Observe
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution, ancestors, dependence, draws_under
from ppl.inference.estimators.weights import resampled
from ppl.inference.lost_digits import (
    LARGEST,
    ROUND_OFF,
    ROUNDED,
    RUINED,
    SMALLEST,
    SameFloat,
    Tracer,
    is_outside,
    is_within,
    same_float,
)
from ppl.inference.prior_sampling import log_weight, prior_draws

_TOLERATED = 1e-3  # the share of the posterior that may be saturated
_DRAWS = 4000  # enough to see that share
_GLANCE = 10**6  # elements that every sampled posterior spends on seeking suspects in its evidence
_MOST_ELEMENTS = 2 * 10**7  # a large model is traced in fewer draws
_EXTREME = 1e-12  # what is left of a difference that cancelled, with room for a scale
_LOGARITHMS = (elementwise.LOG, elementwise.LOG2, elementwise.LOG10, elementwise.LOG1P, elementwise.LOGIT)
_ADVICE = "use a less vague prior, or work with logarithms or log odds"
_TIES = f"it compares draws that tie only because a float cannot tell them apart; {_ADVICE}"
_LOSSES = f"it takes a logarithm or ratio of draws too small for a float, too large or too near 1; {_ADVICE}"
PROBLEMS = frozenset([_TIES, _LOSSES])  # of a question, as against its evidence
_TIED_EVIDENCE = (
    f"the evidence compares draws that tie only because a float cannot tell them apart; {_ADVICE}"
)
_LOST_IN_EVIDENCE = (
    f"the evidence takes a logarithm, ratio or probability that has lost its digits to rounding; {_ADVICE}"
)


def _any(event: Node) -> Node:
    return build.reduce(structural.ANY, event, event.ndim)


def _extreme_of(x: Node, other: Node) -> bool:
    """Whether the other is the least or greatest element of x, as in an argmax."""
    while isinstance(other.op, structural.Reshape):
        other = other.args[0]
    return other.op in (structural.LEAST, structural.GREATEST) and other.args[0] is x


class _Indistinct(SameFloat):
    """Equal, or both held just off zero, where their order means nothing."""

    name = "indistinct"

    def value(self, *args: Array) -> Array:
        a, b = args
        tied, near = a == b, np.abs(a - b) <= SMALLEST
        if near.any():
            tied = tied | (near & (a != 0) & (b != 0))
        return np.asarray(tied, float)


def _indistinct(a: Node, b: Node) -> Node:
    return apply(_Indistinct(), a, b) if a.smooth and b.smooth else same_float(a, b)


def _ties(node: Node) -> Node:
    """Of the same shape as the comparison or the ranking."""
    if isinstance(node.op, structural.ArgSort):
        ordered, places = apply(structural.Sort(), node.args[0]), build.positions(node.shape)
        pairs = _indistinct(build.take(ordered, places[..., 1:]), build.take(ordered, places[..., :-1]))
        return build.unsqueeze(build.reduce(structural.ANY, pairs))
    a, b = node.args
    tied = _indistinct(a, b)
    if _extreme_of(a, b) or _extreme_of(b, a):
        return build.both(tied, build.unsqueeze(build.less(1, build.total(tied, 1))))
    return tied


def _is_extreme(node: Node) -> Node:
    """Whether the arguments of a logarithm or a ratio are."""
    x = node.args[0]
    if node.op is elementwise.DIVIDE:
        return build.both(*(is_outside(arg, _EXTREME, LARGEST) for arg in node.args))
    if node.op is elementwise.LOGIT:
        return build.either(is_within(x, SMALLEST), is_within(1 - x, ROUND_OFF))
    if node.op is elementwise.LOG1P:
        return is_outside(1 + x, ROUND_OFF, LARGEST)
    return is_outside(x, _EXTREME, 1 / _EXTREME)


def _spoilt_ties(tracer: Tracer, node: Node) -> Node:
    worst = reduce(build.maximum, map(tracer.state, node.args))
    return build.both(_ties(node), build.at_most(ROUNDED, worst))


def _spoilt_arguments(tracer: Tracer, node: Node) -> Node:
    states = [tracer.state(arg) for arg in node.args]
    least = ROUNDED if node.op in (elementwise.LOGIT, elementwise.LOG1P) else RUINED
    return build.both(_is_extreme(node), build.at_most(least, reduce(build.minimum, states)))


def _orders(node: Node) -> bool:
    is_order = node.op in elementwise.COMPARISONS or isinstance(node.op, structural.ArgSort)
    return is_order and any(map(_may_saturate, node.args))


def _magnifies(node: Node) -> bool:
    return (node.op in _LOGARITHMS or node.op is elementwise.DIVIDE) and all(map(_may_saturate, node.args))


def _may_saturate(node: Node) -> bool:
    """A draw that has the whole line, at a fixed place and scale, never does."""
    while node.op.moves:
        node = node.args[0]
    is_plain = isinstance(node.op, Draw) and node.op.family.gaussian and not any(a.sources for a in node.args)
    return node.smooth and not is_plain


def _anywhere(events: Sequence[Node]) -> Node:
    return _any(build.join([_any(each) for each in events])) if events else FALSE


class Watch:
    """For nodes that are evaluated on draws. `suspect` is to be evaluated beside them."""

    def __init__(self, nodes: Sequence[Node], known: Collection[Node]) -> None:
        steps = ancestors(nodes, known)
        self._orders, self._magnifiers = list(filter(_orders, steps)), list(filter(_magnifies, steps))
        self.suspect = _anywhere([*map(_ties, self._orders), *map(_is_extreme, self._magnifiers)])

    def _spoilt(self) -> list[Node]:
        """Whether some tie is, and whether some logarithm or ratio is."""
        tracer = Tracer()
        ties = _anywhere([_spoilt_ties(tracer, each) for each in self._orders])
        return [ties, _anywhere([_spoilt_arguments(tracer, each) for each in self._magnifiers])]

    def fires_under(self, terms: Sequence[Node], generator: np.random.Generator) -> bool:
        """Where the posterior has no draws, those of the prior stand in, weighed by the terms.

        They do not show a posterior that lies beyond all of them.
        """
        evidence = _EvidenceWatch(terms)
        suspect = build.either(self.suspect, evidence.suspect)
        if not suspect.sources or not prior_draws([suspect], _DRAWS, generator)[0].any():
            return False
        logs, *found = prior_draws([log_weight(terms), *self._spoilt(), evidence.spoilt()], _DRAWS, generator)
        logs = np.where(logs < np.inf, logs, -np.inf)
        weights = np.exp(logs - logs.max()) if logs.max() > -np.inf else None
        return any(np.average(hits, weights=weights) > _TOLERATED for hits in found)

    def problems(
        self, suspect: Array, weights: Array, known: Mapping[Node, Array], generator: np.random.Generator
    ) -> list[str]:
        """The weights sum to 1."""
        if weights @ suspect <= _TOLERATED:
            return []
        tape = Tape(self._spoilt(), list(known))
        rows = resampled(weights, max(_DRAWS // 40, min(_DRAWS, _MOST_ELEMENTS // tape.elements)), generator)
        found = tape.run(len(rows), [x[rows] for x in known.values()], generator)
        return [problem for problem, hits in zip((_TIES, _LOSSES), found) if hits.mean() > _TOLERATED]


def evidence_problems(
    terms: Sequence[Node], log_evidence: float, generator: np.random.Generator
) -> list[str]:
    """The posterior's own draws may lack the ties, which a strict comparison rules out.

    So ties are sought in the prior, with the weight that they would have if they fell the better way.
    """
    orders = list(filter(_orders, ancestors(terms)))
    if not orders or not prior_draws([_anywhere(list(map(_ties, orders)))], _DRAWS // 4, generator)[0].any():
        return []
    tracer, compares = Tracer(), dependence(set(orders).__contains__)
    soft = [each for each in terms if not (isinstance(each.op, Condition) and compares(each))]
    opposite = {elementwise.LESS: elementwise.AT_MOST, elementwise.AT_MOST: elementwise.LESS}
    flipped = Substitution(
        {each: apply(opposite[each.op], *each.args) for each in orders if each.op in opposite}
    )
    weight = build.maximum(log_weight(soft), log_weight(list(map(flipped, soft))))
    spoilt = _anywhere([_spoilt_ties(tracer, each) for each in orders])
    ties, logs = prior_draws([spoilt, weight], _DRAWS, generator)
    share = np.exp(logs[(ties != 0) & ~np.isnan(logs)] - log_evidence).sum() / len(ties)
    return [_TIED_EVIDENCE] if share > _TOLERATED else []


def _chances_in(term: Node) -> list[Node]:
    if not (isinstance(term.op, Observe) and term.op.family.discrete):
        return []
    return [
        arg
        for arg, parameter in zip(term.args[2:], term.op.family.parameters)
        if not parameter.rank and parameter.domain.upper == 1 and arg.smooth and not isinstance(arg.op, Draw)
    ]


def _defies(term: Node, gap: Node) -> Node:
    """Whether a chance is within round-off of 0 or 1, and yet the other outcome is observed."""
    return build.both(is_within(gap, ROUND_OFF), build.less(term, np.log(_EXTREME)))


class _EvidenceWatch:
    """A posterior that reaches where its evidence has no digits left would have gone on beyond.

    The logarithm of a bare draw is safe, since that is the coordinate in which it is sampled.
    """

    def __init__(self, terms: Sequence[Node]) -> None:
        magnifiers = filter(_magnifies, ancestors(terms))
        self._magnifiers = [each for each in magnifiers if not isinstance(each.args[0].op, Draw)]
        chances = {term: _chances_in(term) for term in terms}
        # A term with two chances has that of failure too, so neither is subtracted from 1.
        self._near_one = [_defies(term, 1 - own[0]) for term, own in chances.items() if len(own) == 1]
        self._near_zero = [(p, _defies(term, p)) for term, own in chances.items() for p in own]
        suspects = [*map(_is_extreme, self._magnifiers), *self._near_one]
        self.suspect = _anywhere([*suspects, *(event for _, event in self._near_zero)])

    def spoilt(self) -> Node:
        tracer = Tracer()
        lost = [build.both(event, build.at_most(RUINED, tracer.state(p))) for p, event in self._near_zero]
        magnified = [_spoilt_arguments(tracer, each) for each in self._magnifiers]
        return _anywhere([*magnified, *self._near_one, *lost])


def losses_in_evidence(
    terms: Sequence[Node],
    draws: Callable[[list[Node], int], Mapping[Node, Array]],
    generator: np.random.Generator,
) -> list[str]:
    """`draws` gives so many values from the posterior."""

    def is_common(event: Node, elements: int) -> bool:
        count = max(_DRAWS // 40, min(_DRAWS, elements // Tape([event]).elements))
        known = draws(draws_under([event]), count)
        (hits,) = Tape([event], list(known)).run(count, list(known.values()), generator)
        return bool(hits.mean() > _TOLERATED)

    watch = _EvidenceWatch(terms)
    is_lost = watch.suspect.sources and is_common(watch.suspect, _GLANCE)
    return [_LOST_IN_EVIDENCE] if is_lost and is_common(watch.spoilt(), _MOST_ELEMENTS) else []
