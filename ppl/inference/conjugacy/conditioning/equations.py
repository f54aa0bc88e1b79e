"""Conditions that are equalities, seen as vectors of equations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import elements_at
from ppl.graph.analysis.piecewise import Piece, Piecewise, without_zero_scales
from ppl.graph.node import CONTINUOUS, FALSE, TRUE, Node, apply, constant
from ppl.graph.operation import Operation
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, Draw, origin_of
from ppl.graph.traverse import operands, rebuilt
from ppl.inference.errors import MEASUREMENT_HINT
from ppl.inference.wording import on_line


class Equation(NamedTuple):
    """Where the guard holds, x equals the target. All three are vectors."""

    of: Node
    guard: Node
    x: Node
    target: Node

    @property
    def on_line(self) -> str:
        return on_line(origin_of(self.of))

    def condition(self, holds: Node, at: int | None = None) -> Node:
        guard = self.guard if at is None else build.take(self.guard, at)
        return rebuilt(self.of, [TRUE if guard.always(1) else guard, holds])

    def one_by_one(self) -> list[Node]:
        sides = ((build.take(self.x, at), build.take(self.target, at), at) for at in range(self.x.size))
        return [self.condition(apply(elementwise.EQUAL, x, target), at) for x, target, at in sides]

    def along(self, piece: Piece) -> Node:
        """The part of it that one piece takes, where a point mass is known not to count."""
        guard, target = (build.take(node, piece.at) for node in (self.guard, self.target))
        holds = FALSE
        if piece.source is not None:
            x = piece.shift + piece.scale * build.take(piece.source, piece.places) ** piece.power
            holds = apply(elementwise.EQUAL, x, target)
        return rebuilt(self.of, [build.both(guard, piece.guard), holds])

    def refusal(self) -> PplError:
        return PplError(
            "this equality on a continuous value has probability zero, and no density that ppl can weigh by",
            origin_of(self.of).span,
            MEASUREMENT_HINT,
        )


def _before_moves(node: Node) -> tuple[Node, list[Operation]]:
    """The node whose elements this one only rearranges, and the rearrangements in order."""
    moves = list[Operation]()
    while node.op.moves and len(node.args) == 1:
        node, moves = node.args[0], [node.op, *moves]
    return node, moves


def equation_of(each: Node) -> Equation | None:
    if not isinstance(each.op, Condition) or not each.args[1].sources & CONTINUOUS:
        return None
    guard, holds = each.args
    while holds.op is structural.ALL:
        guard, holds = build.unsqueeze(guard), holds.args[0]
    inner, moves = _before_moves(holds)
    if inner.op is elementwise.EQUAL:
        sides = sorted(inner.args, key=lambda side: (not side.smooth, not side.sources))
    else:
        sides = [inner.args[0], FALSE] if inner.op is elementwise.NOT else [inner, TRUE]
    sides = [build.broadcast(side, inner.shape) for side in sides]
    for move in moves:
        sides = [apply(move, side) for side in sides]
    if sides[1].smooth:
        sides = [sides[0] - sides[1], constant(0.0)]
    shape = np.broadcast_shapes(guard.shape, holds.shape)
    nodes = [build.flatten(build.broadcast(node, shape)) for node in (guard, *sides)]
    if guard.value is not None and not guard.always(0):
        nodes = [build.take(node, np.flatnonzero(nodes[0].value)) for node in nodes]
    return Equation(each, *nodes)


def as_choice(node: Node) -> Node | None:
    if node.op not in (elementwise.MINIMUM, elementwise.MAXIMUM):
        return None
    low, high = node.args if node.op is elementwise.MINIMUM else node.args[::-1]
    return build.where(build.less(*node.args), low, high)


def extreme_of(x: Node) -> tuple[Node, bool] | None:
    """For a `min` or `max` of several continuous values: a row of them for each element, and which it is."""
    x, moves = _before_moves(x)
    if x.op in (structural.LEAST, structural.GREATEST):
        values = x.args[0]
    elif x.op in (elementwise.MINIMUM, elementwise.MAXIMUM):
        if sum(each.smooth for each in operands(x)) < 2:
            return None
        values = build.stack(operands(x), -1)
    else:
        return None
    rows, count = build.positions(x.shape), values.shape[-1]
    for move in moves:
        rows = move.value(rows)
    least = x.op in (structural.LEAST, elementwise.MINIMUM)
    return build.take(values, np.add.outer(rows * count, np.arange(count))), least


def point_masses(pieces: Sequence[Piece], target: Node) -> list[Node]:
    """For each piece, whether it is a point mass at the target."""
    return [
        FALSE if piece.source else build.equal(piece.shift, elements_at(target, target.shape, piece.at))
        for piece in pieces
    ]


def continuous_and_fixed(condition: Node) -> tuple[Node, ...] | None:
    """The sides of an equality of which only one is continuous, with that one first."""
    if condition.op is not elementwise.EQUAL or condition.args[0].smooth == condition.args[1].smooth:
        return None
    return condition.args if condition.args[0].smooth else condition.args[::-1]


def has_no_mass(condition: Node) -> bool:
    op, args = condition.op, condition.args
    if op is elementwise.OR or op is structural.ANY or isinstance(op, structural.Join | structural.Reshape):
        return all(map(has_no_mass, args))
    if (sides := continuous_and_fixed(condition)) is None:
        return False
    pieces = Piecewise(lambda node: node.smooth).of(sides[0])
    return all(piece.source and isinstance(piece.source.op, Draw) for piece in without_zero_scales(pieces))
