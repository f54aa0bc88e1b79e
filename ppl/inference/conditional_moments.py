"""Moments and quantiles given the values of some nodes, as closed forms in those nodes."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.components import connected_components
from ppl.graph.analysis.piecewise import Piecewise, without_zero_scales
from ppl.graph.node import DISCRETE, TRUE, Node, apply, constant
from ppl.graph.operation import Kind, Operand, Shape
from ppl.graph.ops import structural
from ppl.graph.stochastic import (
    Condition,
    Draw,
    Input,
    Observe,
    Origin,
    family_of,
    log_density,
    observation,
    origin_of,
    term,
)
from ppl.graph.traverse import Substitution, draws_under
from ppl.inference.conjugacy.conditioning.equalities import resolve_equalities
from ppl.inference.conjugacy.conditioning.equations import as_choice
from ppl.inference.conjugacy.passes import integrate
from ppl.inference.conjugacy.rewriting import Rewriting
from ppl.inference.symbolic.laws import Laws
from ppl.inference.symbolic.moments import Moments

_MOST_WORLDS = 128  # of the discrete draws that are left, each of which gets a copy of the formula


class _Placeholder(Input):
    """The value of a node, whatever it is. The conjugate rules carry it along as they do a discrete draw."""

    def __init__(self, of: Node) -> None:
        super().__init__(of.shape, DISCRETE)
        self._kind, self._bounds = of.kind, of.bounds

    def kind(self, args: Sequence[Operand]) -> Kind:
        return self._kind

    def bounds(self, args: Sequence[Operand]) -> tuple[float, float]:
        return self._bounds


def _undecidable(_: Sequence[Node]) -> bool:
    """What is possible may depend on the placeholders."""
    raise DeclinedError


class ConditionalMoments:
    """Observes that each given node equals a placeholder, and integrates the rest. Or else it declines."""

    def __init__(self, terms: Sequence[Node], given: Mapping[Node, Node]) -> None:
        """`given` maps each node to the one that stands for it in the answers."""
        pieces = Piecewise(lambda node: node.smooth, as_choice)
        if any(
            piece.source is None
            for each in given
            if each.smooth
            for piece in without_zero_scales(pieces.of(each))
        ):
            raise DeclinedError  # it has point masses, where a density is the wrong weight
        self._placeholders = placeholders = {each: apply(_Placeholder(each)) for each in given}
        self._restored = Substitution({own: given[each] for each, own in placeholders.items()})
        drawn = {each: own for each, own in placeholders.items() if isinstance(each.op, Draw)}
        seen = [observation(family_of(each), each, each.args, origin_of(each)) for each in drawn]
        state = Rewriting([]).then(drawn, [*terms, *seen])
        equalities = [
            term(Condition(Origin()), TRUE, build.equal(state.substitute(each), own))
            for each, own in placeholders.items()
            if each not in drawn
        ]
        try:
            self._state = integrate(
                resolve_equalities(state.then({}, [*state.terms, *equalities]), _undecidable)
            )
        except PplError:
            raise DeclinedError from None
        self._weighed = set(draws_under(self._state.terms))

    def ruled_out(self) -> Node:
        """The event that the given values break a condition by themselves."""
        alone = [
            each for each in self._state.terms if isinstance(each.op, Condition) and not draws_under([each])
        ]
        return self._restored(
            build.less(
                0,
                build.add_all([constant(0), *(build.total(build.less(*each.args[::-1])) for each in alone)]),
            )
        )

    def mean(self, node: Node) -> Node:
        return _mixed(*self._by_world(node, Moments.mean))

    def variance(self, node: Node) -> Node:
        def parts(moments: Moments, x: Node) -> Node:
            return build.stack(
                [build.broadcast(each(x), x.shape) for each in (moments.mean, moments.variance)]
            )

        weights, worlds = self._by_world(node, parts)
        means, variances = ([_row(each, row) for each in worlds] for row in (0, 1))
        if len(worlds) == 1:
            return variances[0]
        mean = _mixed(weights, means)
        return _mixed(weights, [within + (own - mean) ** 2 for own, within in zip(means, variances)])

    def quantile(self, node: Node, level: Node, shape: Shape) -> Node:
        """Of a value whose distribution is of one family."""

        def of_one_family(moments: Moments, x: Node) -> Node:
            component, *others = moments.laws.of(build.broadcast(x, shape))
            piece = component.route
            if others or not np.array_equal(piece.at, np.arange(math.prod(shape))):
                raise DeclinedError
            value = piece.shift
            if component.family is not None:
                rises = build.less(0, piece.scale * piece.power)
                if component.family.discrete and not rises.always(1):
                    raise DeclinedError
                levels = build.flatten(build.broadcast(level, shape))
                own = component.method("quantile", build.where(rises, levels, 1 - levels))
                value += piece.scale * own**piece.power
            return build.reshape(build.broadcast(value, piece.at.shape), shape)

        _, (only, *others) = self._by_world(node, of_one_family)
        if others:
            raise DeclinedError
        return only

    def _by_world(
        self, node: Node, formula: Callable[[Moments, Node], Node]
    ) -> tuple[list[Node], list[Node]]:
        """The probability of each joint value of the discrete draws that are left, and the formula there."""
        x = self._state.substitute(node)
        found = self._integrated(x, formula)
        own = set(draws_under([found]))
        parts = connected_components([each for each in self._state.terms if draws_under([each])])
        terms = [each for part in parts if own.intersection(draws_under(part)) for each in part]
        draws = draws_under([found, *terms])
        priors = [log_density(family_of(each), each, each.args) for each in draws]
        log_weight = build.add_all(
            [constant(0.0), *(build.total(each) for each in (*map(_as_value, terms), *priors))]
        )
        worlds = [Substitution(each) for each in _worlds(draws)]
        values = [self._restored(world(found)) for world in worlds]
        if len(worlds) == 1:
            return [constant(1)], values
        log_weights = build.stack([self._restored(world(log_weight)) for world in worlds])
        weights = build.exp(log_weights - build.reduce(structural.GREATEST, log_weights))
        weights = weights / build.total(weights)
        return [build.take(weights, place) for place in range(len(worlds))], values

    def _integrated(self, x: Node, formula: Callable[[Moments, Node], Node]) -> Node:
        """Over all free draws, or failing that over those that cannot be listed."""
        with suppress(DeclinedError):
            return formula(Moments(Laws(lambda each: each not in self._weighed)), x)
        listed = {each for each in draws_under([x]) if all(map(_is_listable, draws_under([each])))}
        return formula(Moments(Laws(lambda each: each not in self._weighed and each not in listed)), x)


def _row(node: Node, row: int) -> Node:
    return build.take(node, build.positions(node.shape)[row])


def _mixed(weights: Sequence[Node], values: Sequence[Node]) -> Node:
    """A world that cannot happen counts for nothing, even if the value is undefined there."""
    if len(values) == 1:
        return values[0]
    return build.add_all([build.where(build.less(0, w), w * value, 0.0) for w, value in zip(weights, values)])


def _as_value(evidence: Node) -> Node:
    """A term's log weight as ordinary arithmetic."""
    op, args = evidence.op, evidence.args
    if isinstance(op, Condition):
        return build.where(build.at_most(*args), 0.0, -math.inf)
    return log_density(op.family, args[1], args[2:], args[0]) if isinstance(op, Observe) else args[0]


def _is_listable(draw: Node) -> bool:
    family = family_of(draw)
    whole = family.discrete and family.whole and not family.event_rank
    return whole and draw.bounds[1] - draw.bounds[0] < _MOST_WORLDS


def _worlds(draws: Sequence[Node]) -> list[dict[Node, Node]]:
    if not all(map(_is_listable, draws)):
        raise DeclinedError
    ranges = [np.arange(each.bounds[0], each.bounds[1] + 1) for each in draws]
    if sum(each.size * math.log(len(own)) for each, own in zip(draws, ranges)) > math.log(_MOST_WORLDS + 0.5):
        raise DeclinedError
    values = [
        [
            constant(np.reshape(value, each.shape), each.kind)
            for value in itertools.product(own, repeat=each.size)
        ]
        for each, own in zip(draws, ranges)
    ]
    return [dict(zip(draws, world)) for world in itertools.product(*values)]
