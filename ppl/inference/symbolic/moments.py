"""Means, variances and covariances, by linearity, independence and the tower rule."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, linear_positions
from ppl.graph.analysis.comparisons import HIGHEST, LOWEST, Interval, interval_of, two_tails
from ppl.graph.analysis.expansions import expansion
from ppl.graph.node import ZERO, Node, apply, as_floats
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import MatrixVector
from ppl.graph.stochastic import Draw
from ppl.graph.traverse import draws_under, rebuilt, same
from ppl.inference.conjugacy.rewriting import is_a
from ppl.inference.symbolic.innovations import given_parameters, own_moment
from ppl.inference.symbolic.laws import Component, Laws

_FEW_ELEMENTS = 64


class Moments:
    """Each answer is a node that rests on no integrable draw. Where there is no closed form, it declines."""

    def __init__(self, laws: Laws) -> None:
        self.laws, self.depends = laws, laws.depends
        self._means: dict[Node, Node | None] = {}

    def mean(self, node: Node) -> Node:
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
        positions = linear_positions(node, self.depends)
        if positions is not None:
            means = [self.mean(arg) for arg in args]
            if op is elementwise.MULTIPLY:
                return _weighted(args[1 - positions[0]], means[positions[0]])
            if not isinstance(op, MatrixVector) or not _is_unbounded(means[positions[0]]):
                return rebuilt(node, means)
        if node.kind == Kind.BOOL and op is not elementwise.SELECT:
            return self._probability(node)
        if op is elementwise.SELECT and self._independent(args[0], *args[1:]):
            chance = self.mean(args[0])
            return _weighted(chance, self.mean(args[1])) + _weighted(1 - chance, self.mean(args[2]))
        if op is elementwise.MULTIPLY:
            product = self.mean(args[0]) * self.mean(args[1])
            return product if self._independent(*args) else product + self.covariance(*args)
        if op is elementwise.DIVIDE and self.depends(args[0]) and self._independent(*args):
            return self.mean(args[0]) * self.mean(1 / args[1])
        if isinstance(op, MatrixVector) and (expanded := expansion(node)) is not None:
            return self.mean(expanded)
        if op is not elementwise.POWER or not args[1].always(2):
            raise DeclinedError
        with suppress(DeclinedError):
            return self.laws.each(node, Component.mean)
        spread = self.variance(args[0])
        return build.where(build.less(spread, math.inf), self.mean(args[0]) ** 2 + spread, math.inf)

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

    def _independent(self, first: Node, *others: Node) -> bool:
        own = {each for each in draws_under([first]) if self.depends(each)}
        if own.isdisjoint(draws_under(others)):
            return True
        mine, theirs = self._elements([first]), self._elements(others)
        return mine is not None and theirs is not None and mine.isdisjoint(theirs)

    def _elements(self, nodes: Sequence[Node]) -> set[tuple[Node, int]] | None:
        """The independent elements of draws that small nodes come from."""
        if any(node.size > _FEW_ELEMENTS for node in nodes):
            return None
        pieces = [piece for node in nodes for piece in self.laws.plain_pieces.of(node)]
        if not all(piece.source is None or self.laws.is_standard(piece.source) for piece in pieces):
            return None
        return {(piece.source, place) for piece in pieces if piece.source for place in piece.places.tolist()}

    def _probability(self, event: Node) -> Node:
        op, args = event.op, event.args
        if op is elementwise.OR:
            return self.mean(args[0]) + self.mean(args[1]) - self.mean(build.both(*args))
        if op is structural.ALL or op is structural.ANY:
            return (
                self._of_all(args[0]) if op is structural.ALL else 1 - self._of_all(build.negation(args[0]))
            )
        if (tails := two_tails(event, self.depends)) is not None:
            return build.add_all([self.laws.probability(tail, event.shape) for tail in tails])
        if op is elementwise.NOT and args[0].op is elementwise.AND:  # two tails keep their digits
            with suppress(DeclinedError):
                return self.mean(build.either(*map(build.negation, args[0].args)))
        if op is elementwise.NOT and interval_of(event, self.depends) is None:
            return 1 - self.mean(args[0])
        groups = self._intervals(event)
        if not all(
            self._independent(g[0].x, *(other[0].x for other in groups[:n])) for n, g in enumerate(groups)
        ):
            raise DeclinedError
        chance = self._given(event)
        for group in groups:
            chance = chance * self.laws.probability(_intersection(group), event.shape)
        return chance

    def _given(self, event: Node) -> Node:
        """The conjuncts that rest on no integrable draw."""
        if event.op is elementwise.AND and self.depends(event):
            return build.both(self._given(event.args[0]), self._given(event.args[1]))
        return build.negation(ZERO) if self.depends(event) else event

    def _intervals(self, event: Node) -> list[list[Interval]]:
        """The other conjuncts, gathered by what they bound."""
        groups: list[list[Interval]] = []
        pending = [event]
        while pending:
            node = pending.pop()
            if not self.depends(node):
                continue
            if node.op is elementwise.AND:
                pending += node.args
                continue
            interval = interval_of(node, self.depends)
            if interval is None:
                if not isinstance(node.op, Draw):
                    raise DeclinedError
                interval = Interval(node, ZERO, closed=(False, True))
            group = next((each for each in groups if same(each[0].x, interval.x)), None)
            if group is None:
                groups.append([interval])
            else:
                group.append(interval)
        return groups

    def _of_all(self, events: Node) -> Node:
        """Of conditions on different elements of one draw."""
        groups = self._intervals(events)
        pieces = self.laws.plain_pieces.of(build.broadcast(groups[0][0].x, events.shape))
        if len(groups) > 1 or len(pieces) > 1 or not self.laws.is_standard(pieces[0].source):
            raise DeclinedError
        if len(np.unique(pieces[0].places)) < events.size:
            raise DeclinedError
        return build.reduce(structural.PRODUCT, self.mean(events))

    def variance(self, node: Node) -> Node:
        if not self.depends(node):
            return build.zeros(node.shape)
        if node.kind == Kind.BOOL:
            return self.mean(node) * self.mean(build.negation(node))
        with suppress(DeclinedError):
            return self.laws.each(node, Component.variance)
        is_product = node.op is elementwise.MULTIPLY and all(map(self.depends, node.args))
        if is_product and self._independent(*node.args):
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
        if not (self.depends(a) and self.depends(b)) or self._independent(a, b):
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


def _weighted(weight: Node, moment: Node) -> Node:
    """A moment that does not exist counts for nothing where its weight is zero."""
    product = weight * moment
    lower, upper = weight.bounds
    if lower > 0 or upper < 0 or (moment.value is not None and not _is_unbounded(moment)):
        return product
    return build.where(apply(elementwise.EQUAL, weight, ZERO), 0.0, product)


def _intersection(group: list[Interval]) -> Interval:
    whole = group[0]
    for other in group[1:]:
        mine, theirs = whole.closed, other.closed
        lower, closed_lower = _tighter(whole.lower, other.lower, mine[0], theirs[0], LOWEST)
        upper, closed_upper = _tighter(whole.upper, other.upper, mine[1], theirs[1], HIGHEST)
        whole = Interval(whole.x, lower, upper, (closed_lower, closed_upper))
    return whole


def _tighter(a: Node, b: Node, a_closed: bool, b_closed: bool, free: Node) -> tuple[Node, bool]:
    if a is free or b is free:
        return (b, b_closed) if a is free else (a, a_closed)
    if a_closed == b_closed:
        return (build.maximum if free is LOWEST else build.minimum)(a, b), a_closed
    if a.value is None or b.value is None or a.size > 1 or b.size > 1:
        raise DeclinedError
    if a.bounds == b.bounds:
        return a, False
    return (a, a_closed) if (a.bounds > b.bounds) == (free is LOWEST) else (b, b_closed)
