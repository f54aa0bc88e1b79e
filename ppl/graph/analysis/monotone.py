"""Nodes that are strictly monotone functions of one other node, beyond the scalings and powers of a piece."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.linear import Test, like_terms
from ppl.graph.node import Node
from ppl.graph.operation import Array, Operation
from ppl.graph.ops import elementwise
from ppl.graph.traverse import same

_FEW_STEPS = 8  # enough for the top and the bottom of a ratio such as `3 * p / (1 - p)`


class Monotone:
    """A strictly monotone function of one number. Its inverse is NaN or infinite beyond its image."""

    @property
    def rises(self) -> bool:
        return True

    def forward(self, x: Array) -> Array:
        raise NotImplementedError

    def inverse(self, y: Array) -> Array:
        raise NotImplementedError

    def log_jacobian(self, y: Array) -> Array:
        """The log of the absolute derivative of the inverse."""
        raise NotImplementedError


@dataclass(frozen=True)
class Increasing(Monotone):
    """An operation that states its inverse."""

    op: Operation

    def forward(self, x: Array) -> Array:
        return self.op.value(x)

    def inverse(self, y: Array) -> Array:
        assert self.op.inverse is not None
        return self.op.inverse.value(y)

    def log_jacobian(self, y: Array) -> Array:
        assert self.op.inverse is not None
        slope = self.op.inverse.gradient(0, np.ones(()), self.inverse(y), y)
        assert slope is not None
        return np.asarray(np.log(slope))


@dataclass(frozen=True)
class Power(Monotone):
    """Of a positive number or, if it is `odd`, of any."""

    exponent: float
    odd: bool = False

    @property
    def rises(self) -> bool:
        return self.exponent > 0

    def forward(self, x: Array) -> Array:
        return np.asarray(x**self.exponent if self.odd else np.abs(x) ** self.exponent)

    def inverse(self, y: Array) -> Array:
        root = np.abs(y) ** (1 / self.exponent)
        return np.where(y < 0, -root if self.odd else np.nan, root)

    def log_jacobian(self, y: Array) -> Array:
        stretch = (1 / self.exponent - 1) * np.log(np.abs(y)) if self.exponent != 1 else np.zeros_like(y)
        return np.asarray(stretch - math.log(abs(self.exponent)))


@dataclass(frozen=True)
class Fractional(Monotone):
    """(a + b x) / (c + d x), on one side of its pole."""

    a: float
    b: float
    c: float
    d: float

    @property
    def rises(self) -> bool:
        return self.b * self.c > self.a * self.d

    def forward(self, x: Array) -> Array:
        return np.where(np.isinf(x), self.b / self.d, (self.a + self.b * x) / (self.c + self.d * x))

    def inverse(self, y: Array) -> Array:
        return np.asarray((self.a - self.c * y) / (self.d * y - self.b))

    def log_jacobian(self, y: Array) -> Array:
        determinant = abs(self.b * self.c - self.a * self.d)
        return np.asarray(math.log(determinant) - 2 * np.log(np.abs(self.d * y - self.b)))


def number(node: Node) -> float | None:
    """The one finite value of all its elements, if it is a constant that has one."""
    lower, upper = node.bounds
    return lower if node.value is not None and lower == upper and math.isfinite(lower) else None


def monotone(node: Node, varies: Test) -> tuple[Monotone, Node] | None:
    """The function, and its argument in the node's shape. The argument stays within the domain."""
    found = _monotone(node, varies)
    return found and (found[0], build.broadcast(found[1], node.shape))


def _monotone(node: Node, varies: Test) -> tuple[Monotone, Node] | None:
    op, args = node.op, node.args
    if op.inverse is not None:
        (least, most), (lower, upper) = op.inverse.image, args[0].bounds
        return (Increasing(op), args[0]) if least <= lower and upper <= most else None
    if op is elementwise.DIVIDE:
        return _ratio(args[0], args[1], varies)
    if op is not elementwise.POWER:
        return None
    base, exponent = args
    if not varies(base):
        is_positive = base.bounds[0] > 0
        return (Increasing(elementwise.EXP), exponent * build.log(base)) if is_positive else None
    if not (power := number(exponent)):
        return None
    if base.bounds[0] >= 0:
        return Power(power), base
    return (Power(power, odd=True), base) if power > 0 and power % 2 == 1 else None


def _ratio(top: Node, bottom: Node, varies: Test) -> tuple[Monotone, Node] | None:
    """Of two affine functions of one value."""
    (a, above), (c, below) = (like_terms(side, varies, _FEW_STEPS) for side in (top, bottom))
    if len(below) != 1 or len(above) > 1 or bottom.bounds[0] < 0:
        return None
    x, d = below.popitem()
    if not all(same(term, x) for term in above):
        return None
    known = [each for each in map(number, (a, build.add_all([*above.values()]), c, d)) if each is not None]
    if len(known) < 4 or math.isclose(known[1] * known[2], known[0] * known[3], rel_tol=1e-12):
        return None
    return Fractional(*known), x
