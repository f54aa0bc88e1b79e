"""Distributions as values of the language."""

from __future__ import annotations

from collections.abc import Callable

from ppl.distributions.family import Family
from ppl.graph.operation import Shape
from ppl.interpreter.values.arrays import maybe_tensor
from ppl.interpreter.values.types import Map, Member, Partial, RandomRange, Tensor, Value


class DistributionValue:
    """A distribution. `size` is as written, or None."""

    size: Shape | None = None


class Simple(DistributionValue):
    """A family with its canonical parameters.

    With `outcomes`, a draw is an index into that array. With `keys`, it is a map with those keys.
    """

    def __init__(
        self,
        family: Family,
        parameters: list[Tensor],
        size: Shape | None = None,
        outcomes: Value = None,
        keys: list[Value] | None = None,
    ) -> None:
        self.family, self.parameters, self.size = family, parameters, size
        self.outcomes, self.keys = outcomes, keys


class Certain(DistributionValue):
    def __init__(self, value: Value, size: Shape | None = None) -> None:
        self.value, self.size = value, size


class Shuffled(DistributionValue):
    """`count` elements without replacement, where `classes` gives each element's place in `outcomes`."""

    def __init__(self, outcomes: Value, classes: list[int], count: int) -> None:
        self.outcomes, self.classes, self.count = outcomes, classes, count


class Mixed(DistributionValue):
    """One of several parts: each element draws its own by `weights`, or all follow `selector`."""

    def __init__(
        self,
        parts: list[DistributionValue],
        weights: Tensor | None,
        selector: Tensor | None,
        size: Shape | None = None,
    ) -> None:
        self.parts, self.weights, self.selector, self.size = parts, weights, selector, size


class Bounded(DistributionValue):
    """Truncated or censored."""

    def __init__(
        self, base: DistributionValue, lower: Tensor, upper: Tensor, censored: bool, size: Shape | None = None
    ) -> None:
        self.base, self.lower, self.upper, self.censored, self.size = base, lower, upper, censored, size


def map_tensors(value: Value, function: Callable[[Tensor], Value]) -> Value:
    """The same structure, with the function applied to every tensor in it."""
    if isinstance(value, Tensor):
        return function(value)
    if type(value) is Member:
        return function(value.block.rows(value.row))
    if type(value) in (tuple, list):
        return type(value)([map_tensors(item, function) for item in value])
    if isinstance(value, Map):
        entries = list(value.entries.items())
        return Map({key: map_tensors(entry, function) for key, entry in entries}, value.family, value.closed)
    if isinstance(value, DistributionValue | Partial | RandomRange):
        copy = object.__new__(type(value))
        # A law's parameters stay tensors even when they turn out to be constant scalars.
        inner = (lambda tensor: maybe_tensor(function(tensor))) if type(value) in _PARAMETRIC else function
        vars(copy).update({name: map_tensors(field, inner) for name, field in vars(value).items()})
        return copy
    return value


_PARAMETRIC = (Simple, Mixed, Bounded)
