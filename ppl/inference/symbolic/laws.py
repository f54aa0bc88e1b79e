"""The distribution of each element of a node, as guarded transforms of standard families."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, elements_at
from ppl.graph.analysis.comparisons import Interval
from ppl.graph.analysis.piecewise import Piece, Piecewise, assembled, snapped, without_zero_scales
from ppl.graph.node import ONE, ZERO, Node, apply
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Draw, FamilyMethod, Origin, draw, family_of, log_density, parameters_at
from ppl.graph.traverse import ancestors, dependence, draws_under
from ppl.inference.conjugacy.gaussian.networks import common_scale
from ppl.inference.conjugacy.gaussian.sufficient import NORMAL
from ppl.inference.conjugacy.predicting import Predictions
from ppl.inference.conjugacy.priors import LOG_BETA
from ppl.inference.conjugacy.rewriting import is_a, is_normal
from ppl.inference.symbolic.innovations import Innovations

_FEW_ELEMENTS = 64


class Component(NamedTuple):
    """A piece, with the distribution of its source. Without a family it is a point mass."""

    route: Piece
    family: Family | None = None
    parameters: tuple[Node, ...] = ()

    def method(self, name: str, *at: Node) -> Node:
        assert self.family is not None
        return apply(FamilyMethod(self.family, name, len(at)), *at, *self.parameters)

    def power_mean(self, power: float) -> Node:
        name, parameters = self.family and self.family.name, self.parameters
        if power == 1:
            return self.method("mean")
        if isinstance(self.family, Truncated):
            return self._truncated_power_mean(self.family.base, power)
        if name == "Exponential":
            name, parameters = "Gamma", (ONE, *parameters)
        if name == "InverseGamma":
            name, power = "Gamma", -power
        if name == "LogNormal":
            return build.exp(power * parameters[0] + (power * parameters[1]) ** 2 / 2)
        if name not in ("Gamma", "Beta"):
            raise DeclinedError
        a, b = parameters
        if power in (-2, -1, 2):
            value = _rising(a, power) / (b**power if name == "Gamma" else _rising(a + b, power))
        elif name == "Beta":
            value = build.exp(apply(LOG_BETA, a + power, b) - apply(LOG_BETA, a, b))
        else:  # a ratio of gamma functions, in the form that keeps its digits for a large shape
            size = ONE * abs(power)
            ratio = math.lgamma(abs(power)) - apply(LOG_BETA, a + min(power, 0), size)
            value = build.exp(math.copysign(1, power) * ratio - power * build.log(b))
        return build.where(build.less(0, a + power), value, math.inf)

    def _truncated_power_mean(self, base: Family, power: float) -> Node:
        """Weighing by the power gives the same family, with another shape."""
        shape, *rest, lower, upper = self.parameters
        tilted = shape + (-power if base.name == "InverseGamma" else power)
        if base.name not in ("Gamma", "InverseGamma", "Beta") or tilted.bounds[0] <= 0:
            raise DeclinedError
        whole, weighed = (Component(self.route, base, (each, *rest)) for each in (shape, tilted))
        masses = [each.method("log_between", lower, upper) for each in (weighed, whole)]
        return whole.power_mean(power) * build.exp(masses[0] - masses[1])

    def mean(self) -> Node:
        piece = self.route
        return piece.shift + piece.scale * self.power_mean(piece.power) if self.family else piece.shift

    def variance(self) -> Node:
        if self.family is None:
            return ZERO
        scale, power = self.route.scale, self.route.power
        if power == 1:
            return scale**2 * self.method("variance")
        second = self.power_mean(2 * power)
        spread = second - self.power_mean(power) ** 2
        return scale**2 * build.where(build.less(second, math.inf), spread, second)

    def probability(self, interval: Interval, lower: Node, upper: Node) -> Node:
        if self.family is None:
            return interval.holds(self.route.shift, lower, upper)
        if not self.family.discrete:
            ends = self.route.preimage(lower, build.maximum(lower, upper))
            return build.exp(self.method("log_between", *ends))
        shift = self.route.shift
        if not (self.route._replace(shift=ZERO).is_plain and self.family.whole and shift.kind < Kind.REAL):
            raise DeclinedError
        lower, upper = snapped(lower) - shift, snapped(upper) - shift
        below, top = (
            apply(elementwise.CEIL, end) - 1 if steps_down else apply(elementwise.FLOOR, end)
            for end, steps_down in ((lower, interval.closed[0]), (upper, not interval.closed[1]))
        )
        return build.exp(self.method("log_between", below, build.maximum(below, top)))

    def density(self, at: Node) -> Node:
        """Of the continuous part."""
        if self.family is None or self.family.discrete:
            return ZERO
        piece = self.route
        powered = (at - piece.shift) / piece.scale
        x = powered ** (1 / piece.power)
        density = build.exp(log_density(self.family, x, self.parameters)) / build.absolute(piece.scale)
        if piece.power == 1:
            return density
        return build.where(build.less(0, powered), density * x / powered / abs(piece.power), 0.0)


def _rising(a: Node, count: float) -> Node:
    """Gamma(a + count) / Gamma(a)."""
    return a * (a + 1) if count == 2 else 1 / (a - 1) if count == -1 else 1 / ((a - 1) * (a - 2))


class Laws:
    """`is_integrable` picks the draws to integrate. No other draw may rest on one of them."""

    def __init__(self, is_integrable: Callable[[Node], bool]) -> None:
        self._standing_in = set[Node]()  # not tied to the other draws, so they cannot be enumerated
        self.depends = dependence(
            lambda node: isinstance(node.op, Draw) and (node in self._standing_in or is_integrable(node))
        )
        self.innovations = Innovations(self.depends)
        self.plain_pieces = Piecewise(self.depends)
        self._pieces = Piecewise(self.depends, self._stand_in)

    def is_standard(self, node: Node | None) -> bool:
        if node is None or not isinstance(node.op, Draw) or any(map(self.depends, node.args)):
            return False
        return node.op.family.proper and not node.op.family.event_rank

    def are_independent(self, first: Node, *others: Node) -> bool:
        """Whether the first is independent of the others, given the draws that are not integrated."""
        own = {each for each in draws_under([first]) if self.depends(each)}
        if own.isdisjoint(draws_under(others)):
            return True
        mine, theirs = self._draw_elements([first]), self._draw_elements(others)
        return mine is not None and theirs is not None and mine.isdisjoint(theirs)

    def are_mutually_independent(self, nodes: Sequence[Node]) -> bool:
        return all(self.are_independent(nodes[last], *nodes[:last]) for last in range(1, len(nodes)))

    def _draw_elements(self, nodes: Sequence[Node]) -> set[tuple[Node, int]] | None:
        """The independent elements of draws that small nodes come from."""
        if any(node.size > _FEW_ELEMENTS for node in nodes):
            return None
        pieces = [piece for node in nodes for piece in self.plain_pieces.of(node)]
        if not all(piece.source is None or self.is_standard(piece.source) for piece in pieces):
            return None
        return {(piece.source, place) for piece in pieces if piece.source for place in piece.places.tolist()}

    def of(self, node: Node) -> list[Component]:
        components = []
        for piece in without_zero_scales(self._pieces.of(node)):
            source = piece.source
            if source is None:
                components.append(Component(piece))
                continue
            if not self.is_standard(source):
                raise DeclinedError
            own = parameters_at(family_of(source), source.args, source.shape, piece.places)
            components.append(Component(piece, family_of(source), tuple(own)))
        return components

    def each(self, node: Node, function: Callable[[Component], Node]) -> Node:
        components = self.of(node)
        return assembled([c.route for c in components], [function(c) for c in components], node.shape)

    def _stand_in(self, node: Node) -> Node | None:
        """A simpler node whose elements have the same distributions."""
        if self.is_standard(node):
            return None
        try:
            simpler = self._simplified(node)
        except DeclinedError:
            return None
        self._standing_in.update(ancestors([simpler], self.depends.known))
        return simpler

    def _simplified(self, node: Node) -> Node:
        if node.op is elementwise.EXP:
            return self._exponentiated(node.args[0])
        if not isinstance(node.op, Draw):
            return self._gaussian(node)
        family = node.op.family
        if family.gaussian and (family.event_rank or self.depends(node.args[0])):
            return self._gaussian(node)
        if family.log_family:
            return self._exponentiated(draw(family.log_family, node.args, node.shape, Origin()))
        if not any(map(self.depends, node.args)):
            return self._elements(node)
        if node.op.family.event_rank:
            raise DeclinedError
        return Predictions(self.depends).marginal(node)

    def _elements(self, vector: Node) -> Node:
        if is_a(vector, "Multinomial"):
            n, p = vector.args
            return draw(FAMILIES["Binomial"], [build.unsqueeze(n), p], vector.shape, Origin())
        if not is_a(vector, "Dirichlet", "DirichletMultinomial") or vector.shape[-1] < 2:
            raise DeclinedError
        *counts, alpha = vector.args
        parameters = [*map(build.unsqueeze, counts), alpha, build.unsqueeze(build.total(alpha, 1)) - alpha]
        return draw(FAMILIES["BetaBinomial" if counts else "Beta"], parameters, vector.shape, Origin())

    def _exponentiated(self, exponent: Node) -> Node:
        values, components = [], self.of(exponent)
        for piece, family, parameters in components:
            if family is None:
                values.append(build.exp(piece.shift))
                continue
            if family is not NORMAL:
                raise DeclinedError
            mean, sd = piece.shift + piece.scale * parameters[0], piece.scale * parameters[1]
            values.append(draw(FAMILIES["LogNormal"], [mean, build.absolute(sd)], piece.at.shape, Origin()))
        return assembled([each.route for each in components], values, exponent.shape)

    def _gaussian(self, node: Node) -> Node:
        innovations = self.innovations
        offset, (rows, columns, weights) = innovations.of(node)
        leaves = list(innovations.leaves_of(columns))
        if not leaves:
            return offset
        if not all(map(innovations.is_gaussian, leaves)):
            standard = all(self.is_standard(leaf) and not is_normal(leaf) for leaf in leaves)
            if not (standard and np.array_equal(rows, np.arange(node.size))):
                raise DeclinedError
            terms = weights * innovations.by_column(columns, lambda leaf: leaf)
            return offset + build.reshape(terms, node.shape)
        sds, noise = self._scales(leaves, node.shape)
        variances = (weights * innovations.by_column(columns, sds.__getitem__)) ** 2
        spread = build.reshape(build.sqrt(build.scatter(variances, rows, node.size)), node.shape)
        return offset + spread * noise

    def _scales(self, leaves: list[Node], shape: tuple[int, ...]) -> tuple[dict[Node, Node], Node]:
        """Each leaf's sd, and standard noise: Normal, or Student's t if they share a Gamma precision."""
        if not any(self.depends(leaf.args[1]) for leaf in leaves):
            return {leaf: leaf.args[1] for leaf in leaves}, draw(NORMAL, [ZERO, ONE], shape, Origin())
        found = {leaf: common_scale(leaf.args[1], self.plain_pieces) for leaf in leaves}
        factored = {leaf: each for leaf, each in found.items() if each is not None}
        if len(factored) < len(leaves) or len({scale for _, scale in factored.values()}) > 1:
            raise DeclinedError
        sd = next(iter(factored.values()))[1].node
        noise = Predictions(self.depends).marginal(draw(NORMAL, [ZERO, sd], shape, Origin()))
        return {leaf: rest for leaf, (rest, _) in factored.items()}, noise

    def probability(self, interval: Interval, shape: tuple[int, ...]) -> Node:
        def of(component: Component) -> Node:
            ends = (elements_at(end, shape, component.route.at) for end in (interval.lower, interval.upper))
            return component.probability(interval, *ends)

        return self.each(build.broadcast(interval.x, shape), of)
