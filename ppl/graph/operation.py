"""What every operation of the graph provides."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ppl.distributions.numerics.calculus import differentiate

Array = NDArray[Any]  # floats, or indices, masks or exact objects
Shape = tuple[int, ...]
Bounds = tuple[float, float]

UNBOUNDED: Bounds = (-math.inf, math.inf)
TINY = 5e-324  # as a lower bound: positive, however small
ALMOST_ONE = 1 - 2**-53


class Kind(IntEnum):
    """What the numbers of a node mean. All are stored as floats, or as exact objects."""

    BOOL = 0
    INT = 1
    REAL = 2


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    result: Shape = ()
    for shape in shapes:
        if shape and shape != result:
            result = _broadcast_pair(result, shape) if result else shape
    return result


def _broadcast_pair(a: Shape, b: Shape) -> Shape:
    a, b = (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b
    if any(m != n and m != 1 and n != 1 for m, n in zip(a, b)):
        raise ValueError(f"the shapes {a} and {b} do not broadcast")
    return tuple([n if m == 1 else m for m, n in zip(a, b)])


class Operand(Protocol):
    """What an operation sees of an argument before it has a value."""

    op: Operation
    shape: Shape
    kind: Kind
    value: Array | Any

    @property
    def args(self) -> Sequence[Operand]: ...

    @property
    def bounds(self) -> Bounds: ...


class Operation:
    """A function of arrays that acts on their last axes and broadcasts over all others.

    That one convention lets the same code serve particles, the rounds of a vectorised loop and the
    states of enumerated variables, since each is just a leading axis.
    """

    name: str
    ranks: tuple[int, ...] | None = None  # how many last axes of each argument; None if element-wise
    moves = False  # only moves or copies the elements of its first argument
    rational = False  # `exact` works on arrays of Python integers and fractions
    settings: Hashable | None = None  # with the name, what fixes the function; None if only identity does

    linear_in: Sequence[Sequence[int]] = ()  # groups of arguments, in each of which it is jointly linear
    signs: tuple[int, ...] = ()  # of its arguments, if it is their signed sum
    inverse: Operation | None = None  # if it is a strictly increasing function of one number
    image: Bounds = UNBOUNDED  # of such a function, and so the domain of its inverse

    source = 0  # what kind of random value it makes, if its arguments do not determine it
    singular = False  # may give an infinity from finite arguments, other than by overflow

    @property
    def key(self) -> Hashable:
        """Equal for operations that compute the same function."""
        return self if self.settings is None else (self.name, self.settings)

    def other_tail(self) -> Operation | None:
        """If it gives the logarithm of a tail's probability: what gives that of the rest."""
        return None

    def linear_group(self, positions: Sequence[int]) -> Sequence[int]:
        """The group of `linear_in` that holds all these positions; empty if there is none."""
        for group in [[0]] if self.moves else self.linear_in:
            if all(position in group for position in positions):
                return group
        return ()

    def core_shape(self, *cores: Shape) -> Shape:
        return ()

    def shape(self, shapes: Sequence[Shape]) -> Shape:
        if self.ranks is None:
            return broadcast_shapes(shapes)
        loops, cores = [], []
        for shape, rank in zip(shapes, self.ranks):
            cut = len(shape) - rank
            cores.append(shape[cut:])
            if cut:
                loops.append(shape[:cut])
        return broadcast_shapes(loops) + self.core_shape(*cores)

    def kind(self, args: Sequence[Operand]) -> Kind:
        return args[0].kind if self.moves else Kind.REAL

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        """An interval that holds every valid value."""
        return args[0].bounds if self.moves else UNBOUNDED

    def value(self, *args: Array) -> Array:
        raise NotImplementedError

    def exact(self, *args: Array) -> Array:
        return self.value(*args)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array | None:
        """The cotangent pulled back to one argument, before summing over broadcast axes; None if zero."""
        return None

    def gradients(
        self, positions: Sequence[int], cotangent: Array, result: Array, *args: Array
    ) -> Sequence[Array | None]:
        return [self.gradient(position, cotangent, result, *args) for position in positions]

    def numerical_gradient(
        self, position: int, cotangent: Array, args: Sequence[Array], domain: Bounds = UNBOUNDED
    ) -> Array:
        """By finite differences that stay in the domain and on one side of zero, where many functions end."""
        at, rank = args[position], self.ranks[position] if self.ranks else 0
        lower = np.where(at > 0, max(domain[0], 0.0), domain[0])
        upper = np.where(at < 0, min(domain[1], 0.0), domain[1])
        derivative = differentiate(self.value, args, position, lower, upper, rank)
        return np.where(np.isfinite(derivative), cotangent[..., *[None] * rank] * derivative, 0.0)
