"""Distributions as values of the language."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ppl.distributions.family import Family
from ppl.graph.operation import Shape
from ppl.interpreter.values.arrays import maybe_tensor
from ppl.interpreter.values.types import (
    DistributionValue,
    Entry,
    Key,
    Map,
    Member,
    PaddedArray,
    Partial,
    RandomRange,
    Tensor,
    Value,
)


@dataclass(eq=False)
class ParametricValue(DistributionValue):
    """A family with its canonical parameters."""

    family: Family
    parameters: list[Tensor]
    size: Shape | None = None
    outcomes: Value = None  # if given, a draw is an index into this array
    keys: list[Key] | None = None  # if given, a draw is a map with these


@dataclass(eq=False)
class DiracValue(DistributionValue):
    value: Value


@dataclass(eq=False)
class ShuffleValue(DistributionValue):
    """`count` elements without replacement, where `classes` gives each element's place in `outcomes`."""

    outcomes: Value
    classes: list[int]
    count: int


@dataclass(eq=False)
class MixtureValue(DistributionValue):
    """One of several parts: each element draws its own by `weights`, or all follow `selector`."""

    parts: list[DistributionValue]
    weights: Tensor | None
    selector: Tensor | None


@dataclass(eq=False)
class BoundedValue(DistributionValue):
    """Truncated or censored."""

    base: DistributionValue
    lower: Tensor
    upper: Tensor
    censored: bool
    size: Shape | None


@dataclass(eq=False)
class PaddedValue(DistributionValue):
    """Its draw is an array of random length: the first `count` rows of a draw from `base`."""

    base: DistributionValue
    count: Tensor


@dataclass(eq=False)
class LabelledValue(DistributionValue):
    """Its draw is a family: `base` has a first axis of copies with one for each label."""

    base: DistributionValue
    labels: list[Key]
    reference: "Key | None" = None  # one more label, whose member is 0
    is_sorted: bool = False  # whether the family lists its labels in rising order


def map_parameters(dist: DistributionValue, function: Callable[[Tensor, int], Tensor]) -> DistributionValue:
    """Without its size, and with the function applied to each parameter and the number of its own axes."""
    if isinstance(dist, ParametricValue):
        return replace(dist, parameters=list(map(function, dist.parameters, dist.family.ranks)), size=None)
    if isinstance(dist, BoundedValue):
        lower, upper = function(dist.lower, 0), function(dist.upper, 0)
        return replace(dist, base=map_parameters(dist.base, function), lower=lower, upper=upper, size=None)
    if isinstance(dist, MixtureValue):
        parts = [map_parameters(part, function) for part in dist.parts]
        weights = dist.weights and function(dist.weights, 1)
        return MixtureValue(parts, weights, dist.selector and function(dist.selector, 0))
    if isinstance(dist, DiracValue) and isinstance(dist.value, Tensor):
        return DiracValue(function(dist.value, 0))
    return dist


def map_tensors(value: Entry, function: Callable[[Tensor], Value]) -> Value:
    """The same structure, with the function applied to every tensor in it."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, Member):
        return function(value.block.rows(value.row))
    if isinstance(value, tuple | list):
        return type(value)([map_tensors(item, function) for item in value])
    if isinstance(value, Map):
        entries = list(value.entries.items())
        return Map({key: map_tensors(entry, function) for key, entry in entries}, value.family, value.closed)
    if isinstance(value, DistributionValue | Partial | RandomRange | PaddedArray):
        copy = object.__new__(type(value))
        # A distribution's parameters stay tensors even when they turn out to be constant scalars.
        parametric = isinstance(
            value, ParametricValue | MixtureValue | BoundedValue | PaddedValue | PaddedArray
        )
        inner = (lambda tensor: maybe_tensor(function(tensor))) if parametric else function
        vars(copy).update({name: map_tensors(field, inner) for name, field in vars(value).items()})
        return copy
    return value
