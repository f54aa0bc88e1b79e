"""Traces a value back to its draws, to tell digits that rounding has lost from a true atom."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ppl.graph import build
from ppl.graph.node import ZERO, Node, apply, as_node, constant
from ppl.graph.operation import Array, Bounds, Kind, Operand, Operation
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Draw, Observe
from ppl.graph.traverse import Fold

_LONGEST_SORT = 50  # following each element through a sort takes quadratic work
SMALLEST, LARGEST, ROUND_OFF = 1e-300, 1e300, 5e-16  # just inside what a float can hold

# What an element is, from best to worst. A rounded value is right, but has lost its distance from a limit.
ATOM, SOUND, ROUNDED, RUINED = range(4)


def is_within(x: Node, distance: Node | float) -> Node:
    return apply(elementwise.AT_MOST, build.absolute(x), as_node(distance))


def is_outside(x: Node, least: float, most: float) -> Node:
    return build.either(is_within(x, least), build.negation(is_within(x, most)))


class SameFloat(Operation):
    """Equality that no identity or support may settle, since it asks what rounding has done."""

    name = "same float"

    def kind(self, args: Sequence[Operand]) -> Kind:
        return Kind.BOOL

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return 0.0, 1.0

    def value(self, *args: Array) -> Array:
        return np.asarray(args[0] == args[1], float)


def same_float(a: Node, b: Node) -> Node:
    return apply(SameFloat(), a, b)


class Tracer:
    """Gives, for a node, a node that says what each of its elements is."""

    def __init__(self) -> None:
        self.state = Fold(self._state)

    def _state(self, node: Node) -> Node:
        op = node.op
        if not node.smooth:
            return build.zeros(node.shape)
        if isinstance(op, Draw):
            own = self._at_limits(node, build.broadcast(constant(SOUND), node.shape))
            return build.where(same_float(node, ZERO), ATOM, own) if op.family.mixed else own
        states = [self.state.known[arg] for arg in node.args]
        if op is elementwise.SELECT:
            return build.where(node.args[0], states[1], states[2])
        if op.moves or isinstance(op, structural.Pick):
            return apply(op, states[0], *node.args[1:])
        if isinstance(op, structural.Join):
            return apply(op, *states)
        if op in (elementwise.MINIMUM, elementwise.MAXIMUM):
            return build.minimum(
                *(build.where(same_float(node, a), s, RUINED) for a, s in zip(node.args, states))
            )
        if op in (structural.LEAST, structural.GREATEST):
            chosen = same_float(node.args[0], build.unsqueeze(node))
            return build.reduce(structural.LEAST, build.where(chosen, states[0], RUINED))
        if isinstance(op, structural.Sort) and node.shape[-1] <= _LONGEST_SORT:
            chosen = same_float(build.unsqueeze(node), build.unsqueeze(node.args[0], -2))
            return build.reduce(structural.LEAST, build.where(chosen, build.unsqueeze(states[0], -2), RUINED))
        inherited = self._inherited(node, states)
        if isinstance(op, Observe):  # outside its support, a density is truly zero
            outside = build.both(same_float(node, constant(-np.inf)), build.at_most(inherited, SOUND))
            inherited = build.where(outside, ATOM, inherited)
        return self._at_limits(node, inherited)

    def _inherited(self, node: Node, states: list[Node]) -> Node:
        op, args = node.op, node.args
        if op in (structural.SUM, structural.LOG_SUM_EXP):
            return _of_sum(node, args[0], states[0])
        if op is elementwise.LOG_ADD_EXP:
            return _of_sum(node, build.stack(args, -1), build.stack(states, -1))
        if op.ranks and any(op.ranks):
            worst = _worst([build.reduce(structural.GREATEST, s, rank) for s, rank in zip(states, op.ranks)])
            if worst.shape != node.shape[: worst.ndim]:
                worst = build.reduce(structural.GREATEST, worst, worst.ndim)
            worst = build.reshape(worst, worst.shape + (1,) * (node.ndim - worst.ndim))
            return build.broadcast(build.minimum(worst, ROUNDED), node.shape)
        worst = build.broadcast(_worst(states), node.shape)
        if op in (elementwise.MULTIPLY, elementwise.DIVIDE):
            zeros = [build.both(same_float(arg, ZERO), same_float(s, ZERO)) for arg, s in zip(args, states)]
            return build.where(build.either(*zeros), ATOM, worst)
        if op not in (elementwise.ADD, elementwise.SUBTRACT):
            return worst
        a, b = args
        absorbed = [
            build.both(is_within(x, ROUND_OFF * build.absolute(other)), build.less(ATOM, state))
            for x, other, state in ((a, b, states[0]), (b, a, states[1]))
        ]
        cancelled = is_within(node, ROUND_OFF * build.absolute(a))
        was_rounded = build.at_most(ROUNDED, worst)
        kept = build.where(build.either(*absorbed), ROUNDED, worst)
        return build.where(cancelled, build.where(was_rounded, RUINED, ATOM), kept)

    def _at_limits(self, node: Node, inherited: Node) -> Node:
        """A continuous value is almost never 0, 1 or infinite, unless rounding has put it there."""
        at_one = is_within(build.absolute(node) - 1, ROUND_OFF)
        own = build.where(is_outside(node, SMALLEST, LARGEST), RUINED, build.where(at_one, ROUNDED, ATOM))
        return build.where(same_float(inherited, ZERO), ATOM, build.maximum(inherited, own))


def _of_sum(total: Node, parts: Node, states: Node) -> Node:
    """A total that equals one of its parts has absorbed the others."""
    is_all = same_float(parts, build.unsqueeze(total))
    lost = build.both(build.negation(is_all), build.less(ATOM, states))
    absorbed = build.both(build.reduce(structural.ANY, is_all), build.reduce(structural.ANY, lost))
    return build.where(absorbed, ROUNDED, build.minimum(build.reduce(structural.GREATEST, states), ROUNDED))


def _worst(states: Sequence[Node]) -> Node:
    return reduce(build.maximum, states)
