"""Means, variances and covariances, by linearity, independence and the tower rule."""

import math
from contextlib import suppress

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, linear_positions
from ppl.graph.analysis.expansions import expansion
from ppl.graph.analysis.linear import like_terms
from ppl.graph.node import ZERO, Node, apply, as_floats, constant
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import Inverse, MatrixVector
from ppl.graph.stochastic import Draw, FamilyMethod
from ppl.graph.traverse import dependence, rebuilt
from ppl.inference.conjugacy import wishart
from ppl.inference.conjugacy.rewriting import is_a, is_normal
from ppl.inference.symbolic.components import Component
from ppl.inference.symbolic.events import Events
from ppl.inference.symbolic.innovations import GIVEN_PARAMETERS, given_parameters, own_moment
from ppl.inference.symbolic.laws import Laws

_FEW_STEPS = 8  # enough for `n - 2 * sum(events)`; a running total is not worth opening


class Moments:
    """Each answer is a node that rests on no integrable draw. Where there is no closed form, it declines."""

    def __init__(self, laws: Laws) -> None:
        self.laws, self.depends = laws, laws.depends
        self._means: dict[Node, Node | None] = {}
        self._may_diverge = dependence(_is_mean_of_heavy_tail, through_draws=False)
        self._events = Events(laws, self.mean)

    def mean(self, node: Node) -> Node:
        if node.sources and node.kind == Kind.BOOL and node.bounds[0] == node.bounds[1]:
            return build.broadcast(constant(node.bounds[0]), node.shape)
        if not self.depends(node):
            return node
        if node not in self._means:
            self._means[node] = None
            try:
                found = self._mean(node)
            except DeclinedError:
                found = self.laws.each(node, Component.mean)
            if _is_unbounded(found):
                with suppress(DeclinedError):  # terms that have no mean may cancel
                    found = self.laws.each(node, Component.mean)
            self._means[node] = build.broadcast(found, node.shape)
        known = self._means[node]
        if known is None:
            raise DeclinedError
        return known

    def _mean(self, node: Node) -> Node:
        op, args = node.op, node.args
        if isinstance(op, Draw):
            return self._of_draw(node)
        if (
            isinstance(op, Inverse)
            and wishart.is_wishart(args[0])
            and not any(map(self.depends, args[0].args))
        ):
            return own_moment(wishart.inverted(args[0]), "mean")
        positions = linear_positions(node, self.depends)
        if positions is not None:
            if op.signs and (recounted := self._by_complements(node)) is not None:
                return recounted
            means = [self.mean(arg) for arg in args]
            if op is elementwise.MULTIPLY:
                return _weighted(args[1 - positions[0]], means[positions[0]])
            if not isinstance(op, MatrixVector) or not _is_unbounded(means[positions[0]]):
                return self._unless_cancelling(node, means)
        if node.kind == Kind.BOOL:
            return self._events.probability(node)
        if op is elementwise.SELECT and self.laws.are_independent(args[0], *args[1:]):
            then, otherwise = self.mean(args[0]), self.mean(build.negation(args[0]))
            return _weighted(then, self.mean(args[1])) + _weighted(otherwise, self.mean(args[2]))
        if op is elementwise.MULTIPLY:
            product = self.mean(args[0]) * self.mean(args[1])
            if self.laws.are_independent(*args):
                return product
            if _is_undefined(product := product + self.covariance(*args)):
                raise DeclinedError  # the product may have a mean though its factors have none
            return product
        if op is elementwise.DIVIDE and self.depends(args[0]) and self.laws.are_independent(*args):
            return self.mean(args[0]) * self.mean(1 / args[1])
        if isinstance(op, MatrixVector) and (expanded := expansion(node)) is not None:
            return self.mean(expanded)
        if op is not elementwise.POWER or not args[1].always(2):
            raise DeclinedError
        with suppress(DeclinedError):
            return self.laws.each(node, Component.mean)
        spread = self.variance(args[0])
        return build.where(build.less(spread, math.inf), self.mean(args[0]) ** 2 + spread, math.inf)

    def _by_complements(self, node: Node) -> Node | None:
        """The mean of `1 - event` or `n - sum(events)` from the events that fail, so that nothing cancels."""
        if all(map(self.depends, node.args)):
            return None
        offset, terms = like_terms(node, self.depends, _FEW_STEPS)
        if len(terms) != 1:
            return None
        term, weight = terms.popitem()
        events, rank = (term.args[0], 1) if term.op is structural.SUM else (term, 0)
        if events.kind != Kind.BOOL or offset.sources or weight.sources:
            return None
        most = weight * (events.shape[-1] if rank else 1)
        if not build.equal(offset, -most).always(1):
            return None
        fails = self.mean(build.negation(events))
        return -weight * (build.total(fails, 1) if rank else fails)

    def _unless_cancelling(self, node: Node, means: list[Node]) -> Node:
        """The mean of a linear node. Terms that have no mean may cancel, unless they are independent."""
        mean = rebuilt(node, means)
        adds = node.op.ranks is not None and not (node.op.moves or isinstance(node.op, structural.Join))
        if node.op.signs and len(means) == 2 and all(_is_unbounded(m) or self._may_diverge(m) for m in means):
            adds = not self.laws.are_independent(*node.args)
        return (
            self._by_innovations(node) if adds and (_is_undefined(mean) or self._may_diverge(mean)) else mean
        )

    def _by_innovations(self, node: Node) -> Node:
        """As a sum of independent draws, and of innovations whose mean is zero."""

        def mean_of(leaf: Node) -> Node:
            if not (is_normal(leaf) or any(map(self.depends, leaf.args))):
                return own_moment(leaf, "mean")
            variance = self._of_innovation(leaf)
            if variance.sources or _is_unbounded(variance):
                raise DeclinedError
            return ZERO

        innovations = self.laws.innovations
        offset, (rows, columns, weights) = innovations.of(node)
        terms = _weighted(weights, innovations.by_column(columns, mean_of))
        return offset + build.reshape(build.scatter(terms, rows, node.size), node.shape)

    def _of_draw(self, node: Node) -> Node:
        assert isinstance(node.op, Draw)
        if not node.op.family.proper:
            raise DeclinedError
        if not any(map(self.depends, node.args)):
            return own_moment(node, "mean")
        if node.op.family.gaussian or is_a(node, "Laplace"):
            mean, spread = self.mean(node.args[0]), node.args[1]
            if not self.depends(spread):
                return mean
            if node.op.family.event_rank:
                spread = build.diagonal(spread)
            return build.where(build.less(self.mean(spread), math.inf), mean, math.nan)
        if is_a(node, "Multinomial"):
            return self.mean(build.unsqueeze(node.args[0]) * node.args[1])
        return self.mean(given_parameters(node)[0])

    def variance(self, node: Node) -> Node:
        if not self.depends(node):
            return build.zeros(node.shape)
        if node.kind == Kind.BOOL:
            return self.mean(node) * self.mean(build.negation(node))
        with suppress(DeclinedError):
            return self.laws.each(node, Component.variance)
        is_product = node.op is elementwise.MULTIPLY and all(map(self.depends, node.args))
        if is_product and self.laws.are_independent(*node.args):
            (a, b), (u, v) = map(self.mean, node.args), map(self.variance, node.args)
            return u * v + u * b**2 + v * a**2
        return self.covariance(node, node)

    def _of_innovation(self, leaf: Node) -> Node:
        if any(map(self.depends, leaf.args)):
            return self.mean(given_parameters(leaf)[1])
        return own_moment(leaf, "variance")

    def covariance(self, a: Node, b: Node) -> Node:
        """Element by element."""
        shape = np.broadcast_shapes(a.shape, b.shape)
        if not (self.depends(a) and self.depends(b)) or self.laws.are_independent(a, b):
            undefined = [0.0 * mean for mean in map(self.mean, (a, b)) if _is_unbounded(mean)]
            return build.add_all([build.zeros(shape), *undefined])
        innovations = self.laws.innovations
        rows, columns, products = innovations.shared(build.broadcast(a, shape), build.broadcast(b, shape))
        variances = innovations.by_column(columns, self._of_innovation)
        return build.reshape(build.scatter(_weighted(products, variances), rows, math.prod(shape)), shape)

    def covariance_matrix(self, vector: Node) -> Node:
        entries = self.laws.innovations.of(vector).entries
        used, places = np.unique(entries.columns, return_inverse=True)
        if not len(used):
            return build.zeros(vector.shape * 2)
        variances = self.laws.innovations.by_column(used, self._of_innovation)
        if _is_unbounded(variances):
            return self.covariance(build.unsqueeze(vector), vector)
        weights = entries._replace(columns=places).dense(vector.size, len(used))
        return build.matmul(weights * variances, build.transpose(weights, (1, 0)))


def _is_unbounded(moment: Node) -> bool:
    return moment.value is not None and not np.isfinite(as_floats(moment.value)).all()


def _is_mean_of_heavy_tail(node: Node) -> bool:
    """Whether it is a family's mean that may exist for only some values of its parameters."""
    if not isinstance(node.op, FamilyMethod) or node.op.name != "mean":
        return False
    family = node.op.family
    return not (family.name in GIVEN_PARAMETERS or family.gaussian or family.finite or family.upper_end == 1)


def _is_undefined(moment: Node) -> bool:
    return moment.value is not None and bool(np.isnan(as_floats(moment.value)).any())


def _weighted(weight: Node, moment: Node) -> Node:
    """A moment that does not exist counts for nothing where its weight is zero."""
    product = weight * moment
    lower, upper = weight.bounds
    if lower > 0 or upper < 0 or (moment.value is not None and not _is_unbounded(moment)):
        return product
    return build.where(apply(elementwise.EQUAL, weight, ZERO), 0.0, product)
