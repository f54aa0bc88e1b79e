"""What a distribution value stands for: the shape and keys of its draws, and its purely numerical form."""

from itertools import chain

import numpy as np

from ppl.distributions.combinators.bounded import Censored, Truncated
from ppl.distributions.combinators.mixture import Mixture
from ppl.distributions.discrete.vectors import Shuffle
from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import constant
from ppl.graph.operation import Shape
from ppl.interpreter.context import Context
from ppl.interpreter.values.arrays import (
    common_shape,
    numbers,
)
from ppl.interpreter.values.distributions import (
    BoundedValue,
    DiracValue,
    LabelledValue,
    MixtureValue,
    PaddedValue,
    ParametricValue,
    ShuffleValue,
)
from ppl.interpreter.values.types import (
    DistributionValue,
    Key,
    Tensor,
    Value,
    described,
    is_keyed,
)

CATEGORICAL = FAMILIES["Categorical"]


def as_distribution(value: Value, purpose: str) -> DistributionValue:
    if not isinstance(value, DistributionValue):
        raise PplError(
            f"{purpose} needs a distribution, but this is {described(value)}", hint="use = to name a value"
        )
    return value


def keys_last(value: Value, purpose: str) -> Tensor:
    """Numbers for a family, which takes a vector along the last axis, where a map has its keys first."""
    tensor = numbers(value, purpose)
    return tensor.like(build.move_axis(tensor.node, tensor.depth, -1)) if is_keyed(value) else tensor


def _refuse_unless_plain(dist: DistributionValue) -> None:
    if isinstance(dist, LabelledValue):
        raise PplError(
            "a distribution with a draw for each label can only be drawn from or observed",
            hint="give over= to the outermost distribution, and index a parameter, as in mu[group]",
        )
    if isinstance(dist, PaddedValue):
        raise PplError(
            "a distribution of arrays of random length can only be drawn from or observed",
            hint="give size= to the outermost distribution",
        )


def broadcasts_to(small: Shape, large: Shape) -> bool:
    """Whether one shape broadcasts to another without enlarging it."""
    return len(small) <= len(large) and all(a in (1, b) for a, b in zip(small[::-1], large[::-1]))


def batch_shape(dist: DistributionValue) -> Shape:
    """The shape of the array of independent draws that a distribution stands for."""
    _refuse_unless_plain(dist)
    if dist.size is not None:
        return dist.size
    if isinstance(dist, ParametricValue):
        return common_shape([p.shape[: p.ndim - r] for p, r in zip(dist.parameters, dist.family.ranks)])
    if isinstance(dist, BoundedValue):
        return common_shape([batch_shape(dist.base), dist.lower.shape, dist.upper.shape])
    if isinstance(dist, MixtureValue):
        own = dist.weights.shape[:-1] if dist.weights else dist.selector.shape if dist.selector else ()
        return common_shape([own, *map(batch_shape, dist.parts)])
    return dist.value.shape if isinstance(dist, DiracValue) and isinstance(dist.value, Tensor) else ()


def keys_of(dist: DistributionValue) -> list[Key] | None:
    """Those of a draw, if it is a map."""
    if isinstance(dist, MixtureValue):
        return next(filter(None, map(keys_of, dist.parts)), None)
    return dist.keys if isinstance(dist, ParametricValue) else None


def numeric_form(context: Context, dist: DistributionValue) -> tuple[Family, list[Tensor]]:
    """One family with all its parameters, for a distribution of numbers."""
    purpose = "this use of a distribution"
    _refuse_unless_plain(dist)
    if isinstance(dist, ParametricValue):
        if dist.outcomes is None:
            return dist.family, dist.parameters
        outcomes = numbers(dist.outcomes, purpose)
        if outcomes.ndim != 1:
            raise PplError(f"{purpose} needs its values to be single numbers")
        return FAMILIES["Empirical"], [outcomes, *dist.parameters]
    if isinstance(dist, DiracValue):
        return FAMILIES["Dirac"], [numbers(dist.value, purpose)]
    if isinstance(dist, BoundedValue):
        family, parameters = numeric_form(context, dist.base)
        wrapper = Censored if dist.censored else Truncated
        return wrapper(family), [*parameters, dist.lower, dist.upper]
    if isinstance(dist, ShuffleValue):
        return Shuffle(dist.count), [numbers(dist.outcomes, purpose).rows(dist.classes)]
    assert isinstance(dist, MixtureValue)
    if len({tuple(keys) for part in dist.parts if (keys := keys_of(part))}) > 1:
        raise PplError(f"{purpose} needs its parts to list the same keys in the same order")
    parts = [numeric_form(context, part) for part in dist.parts]
    weights = dist.weights
    if weights is None:
        assert dist.selector is not None
        weights = dist.selector.like(
            build.equal(build.unsqueeze(dist.selector.node), constant(np.arange(len(parts))))
        )
    families, parameter_lists = zip(*parts)
    return Mixture(families), [weights, *chain(*parameter_lists)]
