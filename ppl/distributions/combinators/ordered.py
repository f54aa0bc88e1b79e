"""Independent draws, sorted."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import cast

import numpy as np

from ppl.distributions.checked import CheckedFamily
from ppl.distributions.combinators.base import DISTRIBUTION, inner_parameters
from ppl.distributions.family import Family, Parameter, Support
from ppl.distributions.numerics.arrays import floats
from ppl.distributions.numerics.special import lgamma, logsumexp
from ppl.distributions.numerics.types import Array, Indices, Mask, Pair, Shape

MOST_UNLIKE = 12  # draws whose parameters differ: the density is then a sum over all 2^12 subsets of them


@cache
def assignments(count: int) -> list[tuple[Indices, Indices]]:
    """The steps of a permanent. Step k lists the sets of k + 1 draws that may have given the least values.

    Each set has a row of its members, and a row of the places, in the step before, of itself without each.
    """
    steps, places = [], {tuple[int, ...](): 0}
    for size in range(1, count + 1):
        sets = list(combinations(range(count), size))
        earlier = [[places[each[:at] + each[at + 1 :]] for at in range(size)] for each in sets]
        steps.append((np.array(sets, np.intp), np.array(earlier, np.intp)))
        places = {each: place for place, each in enumerate(sets)}
    return steps


class Ordered(CheckedFamily):
    """The independent draws of D, sorted along their last axis."""

    # Each of the base's parameters has one more axis, before its own: of length 1 if the draws share it.
    name = "Ordered"
    signature = (Parameter("D", DISTRIBUTION, None),)
    support_text = "vectors in rising order"
    support_kind = Support.ORDERED
    event_rank = 1
    closed_moments = False

    def __init__(self, base: Family, count: int) -> None:
        self.base, self.count, self.built_on = base, count, (base, count)
        self.discrete, self.whole, self.finite = base.discrete, base.whole, base.finite
        self.proper = base.proper
        self.lower_end, self.upper_end = (
            end if isinstance(end, float) else None for end in (base.lower_end, base.upper_end)
        )
        self._parameters = tuple(
            one._replace(rank=one.rank + 1, example=[one.example]) for one in inner_parameters("D", base)
        )

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._parameters

    def event_shape(self, *shapes: Shape) -> Shape:
        return (self.count,)

    def are_alike(self, *shapes: Shape) -> bool:
        """Whether the draws share all their parameters, which have these shapes."""
        return all(shape[-rank] == 1 for shape, rank in zip(shapes, self.ranks))

    def valid(self, *parameters: Array) -> Mask:
        valid = np.broadcast_to(self.base.valid(*parameters), self.base.copies(*parameters))
        return cast(Mask, valid.all(axis=-1))

    def _ends(self, *parameters: Array) -> Pair:
        lower, upper = self.base.support(*parameters)
        return lower.min(axis=-1), upper.max(axis=-1)

    def _by_value(self, parameters: tuple[Array, ...]) -> Iterator[Array]:
        """With an axis for the values, before that of the draws."""
        return (np.expand_dims(each, -rank - 1) for each, rank in zip(parameters, self.ranks))

    def log_density(self, x: Array, *parameters: Array) -> Array:
        (x,), parameters = floats(x), floats(*parameters)
        if self.are_alike(*map(np.shape, parameters)):
            value = self.base.log_density(x, *parameters).sum(axis=-1) + lgamma(self.count + 1)
        else:
            table = self.base.log_density(x[..., None], *self._by_value(parameters))
            totals = np.zeros(1)
            for place, (members, earlier) in enumerate(assignments(self.count)):
                totals = logsumexp(totals[..., earlier] + table[..., place, :][..., members], axis=-1)
            value = totals[..., 0]
        if self.discrete:  # equal values can be arranged in only one way
            value = value - np.log(np.tril(x[..., None] == x[..., None, :]).sum(axis=-1)).sum(axis=-1)
        return np.where((np.diff(x) < 0).any(axis=-1) & ~np.isnan(value), -np.inf, value)

    def _gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        if not self.are_alike(*map(np.shape, parameters)):
            return Family.gradient(self, position, x, *parameters)
        own = np.shape(parameters[position - 1])[-self.ranks[position - 1] :][1:] if position else ()
        shape = np.broadcast_shapes(x.shape, self.base.copies(*parameters))
        each = np.broadcast_to(self.base.gradient(position, x, *parameters), shape + own)
        return each.sum(axis=len(shape) - 1, keepdims=True) if position else each

    def sample(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        draws = np.sort(self.base.sample(generator, (*shape, self.count), *parameters), axis=-1)
        return np.where(np.isnan(draws[..., -1:]), np.nan, draws)
