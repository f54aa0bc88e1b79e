"""A small graph, rewritten so that each draw is a single number.

An element then rests only on the draws that it needs, and a comparison with a maximum or a minimum
becomes one comparison with each of its arguments.
"""

import math
from functools import reduce

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.comparisons import on_step
from ppl.graph.node import FALSE, ONE, TRUE, Node, apply, constant
from ppl.graph.operation import Operation
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import Inverse, Triangle
from ppl.graph.stochastic import Draw, Input, Term, draw, family_of, origin_of
from ppl.graph.traverse import ancestors, rebuilt
from ppl.inference.conjugacy.conditioning.isolating import standardised
from ppl.inference.prior_sampling import prior_draws

FEW = 12  # elements, which are worth a node each
_EXTREMES = (elementwise.MINIMUM, elementwise.MAXIMUM)
_BRANCHING = (*_EXTREMES, elementwise.ABSOLUTE, elementwise.REMAINDER)
_PRODUCTS = (elementwise.POWER, elementwise.MULTIPLY, elementwise.DIVIDE)
_ANALYTIC = (elementwise.Elementwise, Draw, Inverse, Triangle)


class Scalars:
    """It remembers, so an element of a draw is the same new draw every time."""

    def __init__(self) -> None:
        self._wholes: dict[Node, Node] = {}
        self._elements: dict[tuple[Node, int], Node] = {}
        self._vectors: dict[Node, Node] = {}
        self._winners: dict[Node, list[Node]] = {}
        self._never: dict[Node, bool] = {}

    def whole(self, node: Node) -> Node:
        if not node.sources:
            return node
        if node not in self._wholes:
            few = node.size <= FEW and (node.size == 1 or isinstance(node.op, structural.Take | Draw))
            if few and not isinstance(node.op, Term):
                self._wholes[node] = build.join([self.element(node, n) for n in range(node.size)], node.shape)
            else:
                self._wholes[node] = self._rebuilt(node)
        return self._wholes[node]

    def _rebuilt(self, node: Node) -> Node:
        if isinstance(node.op, Draw):
            raise DeclinedError
        args = [self.whole(arg) for arg in node.args]
        if node.op is elementwise.EQUAL and _never_equal(*args):
            return constant(np.zeros(node.shape, bool))
        return build.where(*args) if node.op is elementwise.SELECT else rebuilt(node, args)

    def element(self, node: Node, place: int) -> Node:
        if not node.sources or isinstance(node.op, Input):
            return build.take(node, np.asarray(place))
        if (node, place) not in self._elements:
            self._elements[node, place] = self._element(node, place)
        return self._elements[node, place]

    def _spread(self, arg: Node, node: Node, place: int) -> Node:
        return self.element(arg, int(np.broadcast_to(build.positions(arg.shape), node.shape).flat[place]))

    def _element(self, node: Node, place: int) -> Node:
        op, args = node.op, node.args
        if isinstance(op, Draw):
            return self._of_draw(node, op, place)
        if op is elementwise.EQUAL and node.size > 1 and self._is_never(node):
            return FALSE
        if not any(op.ranks or ()) and not isinstance(op, structural.Join) and not op.moves:
            own = [self._spread(arg, node, place) for arg in args]
            if op is elementwise.EQUAL and (winner := self._winner(*own)) is not None:
                return winner
            return _combined(op, *own) if isinstance(op, elementwise.Elementwise) else apply(op, *own)
        if op.moves and not any(arg.sources for arg in args[1:]):
            origins = op.value(build.positions(args[0].shape), *(arg.value for arg in args[1:]))
            return self.element(args[0], int(np.broadcast_to(origins, node.shape).flat[place]))
        if isinstance(op, structural.Join) and node.shape == op.after:
            part = int(np.searchsorted(op.ends, place, side="right")) - 1
            return self.element(args[part], place - op.ends[part])
        if isinstance(op, structural.Reduce) and (count := args[0].shape[-1]) <= FEW:
            parts = [self.element(args[0], place * count + n) for n in range(count)]
            folded = reduce(lambda a, b: _combined(op.pair, a, b), parts)
            if op is structural.LEAST and (tests := self._tests_of_extreme(args[0])):
                self._winners[folded] = tests
            return folded
        if node not in self._vectors:
            self._vectors[node] = self._rebuilt(node)
        return build.take(self._vectors[node], np.asarray(place))

    def _is_never(self, equality: Node) -> bool:
        """One test for all its elements."""
        if equality not in self._never:
            self._never[equality] = _never_equal(*equality.args)
        return self._never[equality]

    def _tests_of_extreme(self, candidates: Node) -> list[Node]:
        """An argmax is the least position that holds the maximum. Only one does, among continuous draws."""
        if candidates.op is not elementwise.SELECT or candidates.ndim != 1:
            return []
        test, positions, last = candidates.args
        if (
            test.op is not elementwise.EQUAL
            or not last.always(candidates.size - 1)
            or test.shape != candidates.shape
        ):
            return []
        if not np.array_equal(positions.value, np.arange(candidates.size)) or test.args[1].size != 1:
            return []
        rivals = [self.element(test.args[0], place) for place in range(test.size)]
        best = self.element(test.args[1], 0)
        is_extreme = best.op in _EXTREMES and _contenders(best, best.op) == rivals
        untied = all(isinstance(x.op, Draw) and x.smooth and not x.op.family.mixed for x in rivals)
        if not (is_extreme and untied and len(set(rivals)) == len(rivals)):
            return []
        return [self.element(test, place) for place in range(test.size)]

    def _winner(self, *sides: Node) -> Node | None:
        """The event that an argmax or argmin has a given value."""
        for position, value in (sides, sides[::-1]):
            for place, test in enumerate(self._winners.get(position, ())):
                if value.always(place):
                    return test
        return None

    def _of_draw(self, node: Node, op: Draw, place: int) -> Node:
        if op.family.event_rank:
            if node not in self._vectors:
                self._vectors[node] = standardised(node) if op.family.gaussian else _stick_breaking(node)
            return self.element(self._vectors[node], place)
        parameters = [
            self.whole(build.spread_rows(arg, rank, op.copies, np.asarray(place)))
            if rank
            else self._spread(arg, node, place)
            for arg, rank in zip(node.args, op.ranks)
        ]
        scalar = draw(op.family, parameters, (), op.origin)
        self._elements[scalar, 0] = scalar  # what is built on it may be rewritten in turn
        return scalar


def _stick_breaking(node: Node) -> Node:
    """A Dirichlet draw, from independent Betas."""
    if family_of(node).name != "Dirichlet" or node.ndim > 1 or node.size > FEW:
        raise DeclinedError
    parts, rest, alpha = [], ONE, node.args[0]
    for place in range(node.size - 1):
        others = build.total(build.take(alpha, np.arange(place + 1, node.size)))
        share = draw(FAMILIES["Beta"], [build.take(alpha, np.asarray(place)), others], (), origin_of(node))
        parts.append(rest * share)
        rest = rest * (1 - share)
    return build.join([*parts, rest])


def _contenders(node: Node, op: Operation) -> list[Node]:
    return [each for arg in node.args for each in _contenders(arg, op)] if node.op is op else [node]


def _has_branches(node: Node) -> bool:
    """A root has them where a factor of its argument touches zero, as in `sqrt(x^2)`."""
    is_root = node.op is elementwise.SQRT or (
        node.op is elementwise.POWER and (node.args[1].value is None or bool(np.any(node.args[1].value % 1)))
    )
    return node.op in _BRANCHING or (is_root and node.args[0].op in _PRODUCTS and node.args[0].bounds[0] <= 0)


def _never_equal(a: Node, b: Node) -> bool:
    """A function without branches is zero almost nowhere or everywhere, and a few draws tell which."""
    gap = a - b
    steps = [each for each in ancestors([gap]) if each.sources]
    if not gap.smooth or any(not each.smooth or _has_branches(each) for each in steps):
        return False
    if not all(isinstance(each.op, _ANALYTIC) or each.op.moves or each.op.linear_in for each in steps):
        return False
    if any(family_of(each).mixed for each in steps if isinstance(each.op, Draw)):
        return False
    return bool(np.all(prior_draws([gap], 16, np.random.default_rng(0))[0] != 0))


def _combined(op: Operation, *args: Node) -> Node:
    if op is elementwise.AND or op is elementwise.OR:
        return (build.both if op is elementwise.AND else build.either)(*args)
    if op is elementwise.EQUAL:
        if (ends := on_step(*args, exact_at_ends=True)) is not None:
            return build.both(*ends)
        if _never_equal(*args):
            return FALSE
        for one, best in (args, args[::-1]):
            if best.op in _EXTREMES and one in (rivals := _contenders(best, best.op)):
                order = 1 if best.op is elementwise.MAXIMUM else -1
                beaten = (build.at_most(*(each, one)[::order]) for each in rivals if each is not one)
                return reduce(build.both, beaten, TRUE)
    if op is elementwise.LESS or op is elementwise.AT_MOST:
        lows, highs = _contenders(args[0], elementwise.MAXIMUM), _contenders(args[1], elementwise.MINIMUM)
        if math.prod(map(len, (lows, highs))) <= FEW:
            compare = build.less if op is elementwise.LESS else build.at_most
            return reduce(build.both, (compare(low, high) for low in lows for high in highs))
    return build.simplified(op, *args)
