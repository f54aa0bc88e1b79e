"""Evidence that a monotone or even function has a value: its argument has the inverse, times the Jacobian."""

import math

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.comparisons import HIGHEST
from ppl.graph.analysis.monotone import Monotone, Power, monotone, number
from ppl.graph.analysis.piecewise import Piece, Piecewise, without_zero_scales
from ppl.graph.node import ONE, TRUE, Node, apply, as_floats, constant
from ppl.graph.operation import Array, Operation
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Draw, condition_like, draw, origin_of
from ppl.graph.traverse import same
from ppl.inference.conjugacy.conditioning.equations import Equation, extreme_of
from ppl.inference.conjugacy.rewriting import factor


class _Method(Operation):
    """A monotone function's `inverse` or `log_jacobian`."""

    singular = True

    def __init__(self, function: Monotone, name: str) -> None:
        self.name, self.settings = name, function

    def value(self, *args: Array) -> Array:
        return np.asarray(getattr(self.settings, self.name)(*args))


def _may_have_atoms(node: Node, finder: Piecewise) -> bool:
    for piece in without_zero_scales(finder.of(node)):
        source = piece.source
        if source is None or (isinstance(source.op, Draw) and source.op.family.mixed):
            return True
        parts = [] if isinstance(source.op, Draw) else [arg for arg in source.args if arg.smooth]
        if any(_may_have_atoms(part, finder) for part in parts):
            return True
    return False


def _even_power(node: Node) -> tuple[Monotone, Node] | None:
    """As a power of the absolute value of another node."""
    op, args = node.op, node.args
    if op is elementwise.ABSOLUTE:
        return Power(1.0), args[0]
    if op is elementwise.MULTIPLY and same(args[0], args[1]):
        return Power(2.0), args[0]
    power = number(args[1]) if op is elementwise.POWER else None
    return (Power(power), build.broadcast(args[0], node.shape)) if power and not power % 2 else None


def _is_at_pole(origin: Node, log_jacobian: Node, inner: Node) -> bool:
    """Where the function is flat, as a square is at zero, its value has an infinite density."""
    if origin.value is None or log_jacobian.value is None:
        return False
    places, (lower, upper) = as_floats(origin.value), inner.bounds
    is_possible = np.isfinite(places) & (places >= lower) & (places <= upper)
    return bool(np.any(is_possible & (as_floats(log_jacobian.value) == math.inf)))


def inverted(equation: Equation, piece: Piece, finder: Piecewise) -> list[Node]:
    """The terms that take an equation's place, with the outermost function of its one piece undone."""
    source = piece.source
    assert source is not None
    if _may_have_atoms(source, finder):
        raise DeclinedError
    guard, target = (build.take(node, piece.at) for node in (equation.guard, equation.target))
    target, weight = (target - piece.shift) / piece.scale, -build.log(build.absolute(piece.scale))
    function: Monotone
    sign = ONE
    if piece.power != 1:
        function, inner = Power(piece.power), source
    elif extreme_of(source) is not None:
        function, inner = Power(1.0, odd=True), source
    elif (found := monotone(source, lambda node: node.smooth)) is not None:
        function, inner = found
    elif (even := _even_power(source)) is not None:
        # Either sign gives the value, so a coin chooses one, and the weight makes up for the coin.
        coin = draw(FAMILIES["Bernoulli"], [constant(0.5)], piece.at.shape, origin_of(equation.of))
        (function, inner), sign, weight = even, build.where(coin, 1.0, -1.0), weight + math.log(2)
    else:
        raise DeclinedError
    origin, jacobian = (apply(_Method(function, name), target) for name in ("inverse", "log_jacobian"))
    if not guard.always(0) and _is_at_pole(origin, jacobian, inner):
        raise DeclinedError
    reached = build.both(
        *(apply(elementwise.LESS, build.absolute(each), HIGHEST) for each in (origin, jacobian))
    )
    weight = build.where(guard, build.where(reached, weight + jacobian, -math.inf), 0.0)
    holds = apply(
        elementwise.EQUAL, build.take(inner, piece.places), sign * build.where(reached, origin, 0.0)
    )
    guard = build.both(guard, reached)
    terms = [factor(build.broadcast(weight, piece.at.shape), equation.of)]
    return (
        terms
        if guard.always(0)
        else [condition_like(equation.of, TRUE if guard.always(1) else guard, holds), *terms]
    )
