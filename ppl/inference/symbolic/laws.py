"""The distribution of each element of a node, as guarded transforms of standard families."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, elements_at
from ppl.graph.analysis.comparisons import Interval
from ppl.graph.analysis.piecewise import Piece, Piecewise, assembled, without_zero_scales
from ppl.graph.node import ONE, ZERO, Node, apply
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Draw, Origin, draw, family_of, parameters_at
from ppl.graph.traverse import ancestors, dependence, direct_draws, draws_under
from ppl.inference.conjugacy import wishart
from ppl.inference.conjugacy.gaussian.networks import common_scale
from ppl.inference.conjugacy.gaussian.sufficient import NORMAL
from ppl.inference.conjugacy.predicting import Predictions
from ppl.inference.conjugacy.rewriting import is_normal
from ppl.inference.conjugacy.rules import RULES
from ppl.inference.symbolic.components import Component
from ppl.inference.symbolic.elements import elementwise_draw
from ppl.inference.symbolic.innovations import PRODUCTS, Innovations

if TYPE_CHECKING:
    from ppl.inference.symbolic.functions import Functions

_FEW_ELEMENTS = 64  # of nodes whose independence is judged element by element, in Python sets
_DEEPEST = 8  # stand-ins within each other, so that a long recurrence is soon given up


def _without_subtracting(node: Node) -> Node | None:
    """`1 - exp(x)` or `exp(x) - 1`, in a form that keeps its digits near zero."""
    if node.op is not elementwise.SUBTRACT or not node.smooth:
        return None
    first, second = node.args
    if first.always(1) and second.op is elementwise.EXP:
        return -apply(elementwise.EXPM1, second.args[0])
    if second.always(1) and first.op is elementwise.EXP:
        return apply(elementwise.EXPM1, first.args[0])
    return None


def _adds_under_guard(node: Node) -> bool:
    """Whether it is a number after `if c { total += x }`."""
    if node.op is not elementwise.SELECT or node.shape:
        return False
    _, added, unchanged = node.args
    return added.op is elementwise.ADD and added.args[0] is unchanged


class _Rephrasing(Piecewise):
    """It keeps differences from cancelling, and a running total from having a piece for each round."""

    def __init__(
        self,
        depends: Callable[[Node], bool],
        stand_in: Callable[[Node], Node | None],
        random_sum: Callable[[Node], Node],
    ) -> None:
        super().__init__(depends, stand_in)
        self._random_sum = random_sum

    def _through(self, node: Node, varying: list[bool]) -> list[Piece] | None:
        if _adds_under_guard(node) and _adds_under_guard(node.args[2]) and varying == [False, True, True]:
            with suppress(DeclinedError):
                return self.of(self._random_sum(node))
        if (better := _without_subtracting(node)) is not None:
            pieces = self.of(build.broadcast(better, node.shape))
            if all(piece.source is None or isinstance(piece.source.op, Draw) for piece in pieces):
                return pieces
        return super()._through(node, varying)


class Laws:
    """`is_integrable` picks the draws to integrate. No other draw may rest on one of them."""

    def __init__(self, is_integrable: Callable[[Node], bool]) -> None:
        self._standing_in = set[Node]()  # not tied to the other draws, so they cannot be enumerated
        self.depends = dependence(
            lambda node: isinstance(node.op, Draw) and (node in self._standing_in or is_integrable(node))
        )
        self.innovations = Innovations(self.depends)
        self.plain_pieces = Piecewise(self.depends)
        self._pieces = _Rephrasing(self.depends, self._stand_in, self._random_sum)
        self._depth = 0

    @cached_property
    def _functions(self) -> "Functions":
        from ppl.inference.symbolic.functions import Functions

        return Functions(self.depends, self.of)

    def _random_sum(self, node: Node) -> Node:
        return self._marked(self._functions.random_sum(node))

    def _marked(self, stand_in: Node) -> Node:
        self._standing_in.update(ancestors([stand_in], self.depends.known))
        return stand_in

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
        self._depth += 1
        try:
            simpler = self._simplified(node)
        except DeclinedError:
            return None
        finally:
            self._depth -= 1
        return self._marked(simpler)

    def _simplified(self, node: Node) -> Node:
        if not isinstance(node.op, Draw):
            return self._of_function(node)
        family = node.op.family
        if family.gaussian and family.event_rank and self.depends(node.args[1]):
            with suppress(DeclinedError):
                df, loc, scale = wishart.marginal_of_gaussian(node, self.depends)
                return draw(
                    FAMILIES["StudentT"], [df, loc, build.sqrt(build.diagonal(scale))], node.shape, Origin()
                )
        if family.gaussian and (family.event_rank or self.depends(node.args[0])):
            return self._gaussian(node)
        if family.log_family:
            return self._exponentiated(draw(family.log_family, node.args, node.shape, Origin()))
        if not any(map(self.depends, node.args)):
            return elementwise_draw(node)
        if node.op.family.event_rank:
            raise DeclinedError
        return Predictions(self.depends).marginal(node)

    def _of_function(self, node: Node) -> Node:
        with suppress(DeclinedError):
            if node.op is elementwise.EXP:
                return self._exponentiated(node.args[0])
            return self._gaussian(node)
        with suppress(DeclinedError):
            if node.op in PRODUCTS:
                return self._exponentiated(self._gaussian_once(self.innovations.logarithm(node)))
        if self._depth > _DEEPEST:
            raise DeclinedError
        with suppress(DeclinedError):
            return self._functions.stand_in(node)
        return self._given_parents(node)

    def _given_parents(self, node: Node) -> Node:
        """A sum or a minimum of draws that share a parameter may be one draw with a conjugate parameter."""
        if self._depth > 1 or not (node.op.linear_in or node.op in (elementwise.MINIMUM, structural.LEAST)):
            raise DeclinedError
        nearest = direct_draws([node])
        parents = set(filter(self.depends, draws_under(arg for each in nearest for arg in each.args)))
        if not parents or not parents.isdisjoint(nearest):
            raise DeclinedError
        (piece, family, parameters), *others = Laws(lambda x: x not in parents and self.depends(x)).of(node)
        if others or family is None or family.name not in RULES:
            raise DeclinedError
        one = draw(family, parameters, piece.at.shape, Origin())
        return assembled([piece], [piece.shift + piece.scale * one**piece.power], node.shape)

    def _gaussian_once(self, node: Node) -> Node:
        """The stand-in for an affine function of Gaussians, with no other rule tried."""
        return self._marked(self._gaussian(node))

    def _exponentiated(self, exponent: Node) -> Node:
        values, components = [], self.of(exponent)
        for piece, family, parameters in components:
            if family is None:
                values.append(build.exp(piece.shift))
                continue
            if family is not NORMAL or piece.power != 1:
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
