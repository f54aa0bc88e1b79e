"""Probabilities of events as sums of disjoint products. Nothing is subtracted, so a tail keeps its digits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, is_distinct
from ppl.graph.analysis.comparisons import (
    HIGHEST,
    LOWEST,
    Interval,
    indexed_inwards,
    inequality,
    interval_of,
    two_tails,
)
from ppl.graph.node import ONE, TRUE, ZERO, Node, apply
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Draw
from ppl.graph.traverse import same
from ppl.inference.symbolic.laws import Laws

Literal = Node | Interval
_MOST_PRODUCTS = 64  # each adds its own CDFs to the graph
_MOST_STEPS = 2000  # of an expansion, which is exponential in a graph whose events share their parts
_PAIRS, _FOLDS = (elementwise.MINIMUM, elementwise.MAXIMUM), (structural.LEAST, structural.GREATEST)


class Events:
    """`mean` serves the events that are not made of comparisons."""

    def __init__(self, laws: Laws, mean: Callable[[Node], Node]) -> None:
        self._laws, self._depends, self._mean = laws, laws.depends, mean

    def probability(self, event: Node) -> Node:
        chances: list[Node] = []
        for literals in self._products(event):
            if len(chances) == _MOST_PRODUCTS:
                raise DeclinedError
            chances.append(self._of_product(literals, event.shape))
        return build.add_all(chances)

    def _products(self, event: Node) -> Iterator[list[Literal]]:
        """Conjunctions that exclude each other, and together make up the event."""
        pending: list[tuple[list[Literal], list[Literal]]] = [([], [event])]
        for _ in range(_MOST_STEPS):
            if not pending:
                return
            done, left = pending.pop()
            if not left:
                yield done
                continue
            *left, last = left
            cases = self._cases(last) if isinstance(last, Node) and self._depends(last) else None
            pending += [([*done, last], left)] if cases is None else [(done, left + case) for case in cases]
        raise DeclinedError

    def _cases(self, event: Node) -> list[list[Literal]] | None:
        """One step of `_products`; None if the event cannot be taken apart."""
        negated = event.op is elementwise.NOT
        node, signed = (event.args[0], build.negation) if negated else (event, lambda each: each)
        if (plainer := self._rephrased(node)) is not None:
            return [[signed(plainer)]]
        if node.op in (elementwise.AND, elementwise.OR):
            a, b = map(signed, node.args)
            return [[a, b]] if (node.op is elementwise.AND) != negated else [[b], [build.negation(b), a]]
        if node.op is elementwise.SELECT:
            condition, then, otherwise = node.args
            return [[condition, signed(then)], [build.negation(condition), signed(otherwise)]]
        if (tails := two_tails(event, self._depends)) is not None:
            return [[tail] for tail in tails]
        if (interval := interval_of(event, self._depends)) is not None:
            return [[interval]]
        if (point := interval_of(node, self._depends)) is not None:
            below = Interval(point.x, upper=point.lower, closed=(True, False))
            return [[below], [Interval(point.x, point.upper, closed=(False, True))]]
        return None

    def _rephrased(self, node: Node) -> Node | None:
        """With an index moved inwards, or a list or a bound on an extreme spelt out."""
        op, args = node.op, node.args
        if op.moves and (inwards := indexed_inwards(node)) is not node:
            return inwards
        if (
            op in (structural.ALL, structural.ANY)
            and isinstance(args[0].op, structural.Join)
            and not node.shape
        ):
            parts = [build.reduce(op, part, part.ndim) for part in args[0].args]
            return reduce(build.both if op is structural.ALL else build.either, parts)
        sides = inequality(node)
        return sides and self._on_contenders(*sides)

    def _on_contenders(self, low: Node, high: Node, is_strict: bool) -> Node | None:
        """A bound on a minimum or a maximum, as bounds on all or any of its contenders."""
        order = build.less if is_strict else build.at_most
        for side, (extreme, bound) in enumerate(((low, high), (high, low))):
            if extreme.op not in _PAIRS + _FOLDS or not self._depends(extreme):
                continue
            bound = build.unsqueeze(bound) if extreme.op in _FOLDS else bound
            each = [order(bound, x) if side else order(x, bound) for x in extreme.args]
            one_suffices = extreme.op in (_PAIRS[side], _FOLDS[side])
            if extreme.op in _FOLDS:
                return build.reduce(structural.ANY if one_suffices else structural.ALL, each[0])
            return (build.either if one_suffices else build.both)(*each)
        return None

    def _of_product(self, literals: list[Literal], shape: tuple[int, ...]) -> Node:
        """Bounds on one value are intersected. What then remains must be independent."""
        given, intervals, others = TRUE, list[Interval](), list[Node]()
        for literal in literals:
            if isinstance(literal, Interval):
                place = next((n for n, each in enumerate(intervals) if same(each.x, literal.x)), None)
                if place is None:
                    intervals.append(literal)
                else:
                    intervals[place] = _intersection(intervals[place], literal)
            elif self._depends(literal):
                others.append(literal)
            else:
                given = build.both(given, literal)
        if not self._laws.are_mutually_independent([*(each.x for each in intervals), *others]):
            raise DeclinedError
        chances = [*(self._laws.probability(each, shape) for each in intervals), *map(self._of_whole, others)]
        return reduce(Node.__mul__, chances, ONE if given is TRUE else given)

    def _of_whole(self, event: Node) -> Node:
        negated = event.op is elementwise.NOT
        node = event.args[0] if negated else event
        op, args = node.op, node.args
        if op in (structural.ALL, structural.ANY):
            self._require_independent_elements(args[0])
            agrees = args[0] if op is structural.ALL else build.negation(args[0])
            if (op is structural.ALL) != negated:
                return build.reduce(structural.PRODUCT, self._mean(agrees))
            fails = build.minimum(self._mean(build.negation(agrees)), 1.0)
            return ZERO - apply(elementwise.EXPM1, build.total(apply(elementwise.LOG1P, -fails), 1))
        if not negated:
            return self._mean(node)
        if isinstance(op, Draw):
            try:
                return self._laws.probability(Interval(node, upper=ZERO), node.shape)
            except DeclinedError:
                return self._mean(1 - args[0]) if op.family.name == "Bernoulli" else 1 - self._mean(node)
        moved = op.linear_group([0])
        if not moved or node.kind != Kind.BOOL:
            raise DeclinedError
        return self._mean(apply(op, *(build.negation(x) if p in moved else x for p, x in enumerate(args))))

    def _require_independent_elements(self, events: Node) -> None:
        """Each element of a draw may serve just one element of the events."""
        users: dict[Node, list[np.ndarray]] = {}
        for count, literals in enumerate(self._products(events)):
            for literal in literals:
                x = literal.x if isinstance(literal, Interval) else literal
                x = x.args[0] if x.op is elementwise.NOT else x
                for piece in self._laws.plain_pieces.of(build.broadcast(x, events.shape)):
                    if piece.source is None:
                        continue
                    if count == _MOST_PRODUCTS or not self._laws.is_standard(piece.source):
                        raise DeclinedError
                    users.setdefault(piece.source, []).append(piece.places * events.size + piece.at)
        if not all(is_distinct(np.unique(np.concatenate(each)) // events.size) for each in users.values()):
            raise DeclinedError


def _intersection(a: Interval, b: Interval) -> Interval:
    lower, closed_lower = _tighter(a.lower, b.lower, a.closed[0], b.closed[0], LOWEST)
    upper, closed_upper = _tighter(a.upper, b.upper, a.closed[1], b.closed[1], HIGHEST)
    return Interval(a.x, lower, upper, (closed_lower, closed_upper))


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
