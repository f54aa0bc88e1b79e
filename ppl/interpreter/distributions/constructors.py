"""Making distribution values from calls such as `Normal(0, 1)`."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from ppl.distributions.combinators.ordered import MOST_UNLIKE, Ordered
from ppl.distributions.continuous.matrices import LKJ
from ppl.distributions.discrete.tables import Categorical
from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import apply, constant
from ppl.graph.operation import Kind, Shape
from ppl.graph.stochastic import FamilyMethod
from ppl.interpreter.context import Context
from ppl.interpreter.distributions import labelled
from ppl.interpreter.distributions.forms import (
    CATEGORICAL,
    as_distribution,
    batch_shape,
    broadcasts_to,
    keys_last,
    numeric_form,
)
from ppl.interpreter.distributions.intervals import BY_INTERVAL, from_interval
from ppl.interpreter.distributions.padded import plain_arguments
from ppl.interpreter.distributions.parameters import Arguments, by_name, canonical, signature_of, usage
from ppl.interpreter.padding import is_same
from ppl.interpreter.pairing import aligned_by_key, has_keys, reordered, warn_if_by_position
from ppl.interpreter.slicing import random_size
from ppl.interpreter.values.arrays import (
    array_of,
    elements,
    length,
    lifted,
    maybe_tensor,
    numbers,
    shape_from,
    values_of,
    whole_number,
)
from ppl.interpreter.values.distributions import (
    BoundedValue,
    DiracValue,
    MixtureValue,
    PaddedValue,
    ParametricValue,
    ShuffleValue,
)
from ppl.interpreter.values.padded import has_random_length
from ppl.interpreter.values.selection import where
from ppl.interpreter.values.types import (
    DistributionValue,
    Key,
    Map,
    Partial,
    Tensor,
    Value,
    as_keys,
    is_keyed,
    shown_shape,
)

_LARGEST_LKJ = 100  # its transform has a constant matrix of about dimension^4 / 4 cells


def _required(name: str, written: Arguments, parameter: str) -> Value:
    if parameter not in written:
        raise PplError(f"{name} needs its `{parameter}`", hint=usage(name, FAMILIES[name].signature))
    return written[parameter]


def _zero_where_absent(table: Map) -> Map:
    """Rows of a probability table may list different outcomes."""
    absent = {
        key: entry for key, entry in table.entries.items() if isinstance(entry, Partial) and not entry.reason
    }
    if not absent or table.family:
        return table
    zero = Tensor(constant(0))
    return table.updated(
        {k: where(numbers(e.present, ""), numbers(e.value, "a probability"), zero) for k, e in absent.items()}
    )


@lru_cache(maxsize=256, typed=True)
def _outcomes(*keys: Value) -> Value:
    return array_of(keys)


def _parametric(context: Context, name: str, written: Arguments) -> ParametricValue:
    family, keys, tensors = FAMILIES[name], None, {}
    if sum(map(is_keyed, written.values())) > 1:
        written = dict(zip(written, aligned_by_key(name, *written.values())))
    for each, value in written.items():
        if is_keyed(value):
            if signature_of(family)[each].rank != 1:
                raise PplError(f"{name}'s `{each}` cannot be this map", hint="values(...) gives its array")
            value = _zero_where_absent(value)
            keys = value.key_list()
        tensors[each] = keys_last(value, f"{name}'s `{each}`")
    family, parameters = canonical(context, family, tensors)
    if isinstance(family, Categorical) and keys is not None:
        outcomes = array_of(keys) if tuple in map(type, keys) else _outcomes(*keys)
        return ParametricValue(family, parameters, outcomes=outcomes)
    return ParametricValue(family, parameters, keys=keys if family.event_rank else None)


def _distinct(values: Value) -> tuple[Value, list[int]]:
    """The different values of an array, and which of them each element is. Random ones all differ."""
    if isinstance(values, Tensor) and values.node.ndim == values.ndim == 1:
        node = values.node
        if node.value is not None and node.missing is None and node.size and node.kind < Kind.REAL:
            distinct, codes = np.unique(node.value, return_inverse=True)
            return values.like(constant(distinct, node.kind)), codes.tolist()
    items = elements(values)
    keys = as_keys(items)
    if not items:
        raise PplError("there are no values to draw from")
    if keys is None:
        return array_of(items), list(range(len(items)))
    places: dict[Key, int] = {}
    classes = [places.setdefault(key, len(places)) for key in keys]
    return array_of(list(dict(zip(keys, items)).values())), classes


def _empirical(context: Context, name: str, written: Arguments) -> DistributionValue:
    values = _required(name, written, "values")
    tensor = maybe_tensor(values)
    if tensor is not None:
        context.complete(tensor, "Empirical's `values`")
    outcomes, classes = _distinct(values)
    given = written.get("weights", Tensor(constant(np.ones(len(classes), int))))
    if is_keyed(given):
        keys = as_keys(elements(values))
        if keys is not None and len(set(keys)) == len(keys) and has_keys(given, keys):
            given = reordered(given, keys)
        else:
            given = aligned_by_key(name, values, given)[1]
            warn_if_by_position(context, name, given)
    weights = numbers(given, "Empirical's `weights`")
    if weights.shape != (len(classes),):
        raise PplError(
            f"Empirical has {len(classes)} values, but its weights have {shown_shape(weights.shape)}"
        )
    context.require(
        weights.like(build.at_most(0, weights.node)), "Empirical's `weights` must not be negative", of=weights
    )
    count = length(outcomes)
    index = np.add.outer(build.positions(weights.rounds) * count, classes)
    merged = build.scatter(weights.node, index, math.prod(weights.rounds) * count)
    family, parameters = canonical(
        context, CATEGORICAL, {"weights": weights.like(build.reshape(merged, (*weights.rounds, count)))}
    )
    return ParametricValue(family, parameters, outcomes=outcomes)


def _shuffle(context: Context, name: str, written: Arguments) -> DistributionValue:
    outcomes, classes = _distinct(_required(name, written, "values"))
    count = whole_number(written.get("k", len(classes)), "Shuffle's `k`")
    if not 0 <= count <= len(classes):
        raise PplError(f"Shuffle cannot take {count} of {len(classes)} values")
    return ShuffleValue(outcomes, classes, count)


def _dirac(context: Context, name: str, written: Arguments) -> DistributionValue:
    return DiracValue(_required(name, written, "value"))


def _mixture(context: Context, name: str, written: Arguments) -> DistributionValue:
    first, second = (parameter.name for parameter in FAMILIES[name].signature[:2])
    given, listed = aligned_by_key(name, _required(name, written, first), _required(name, written, second))
    if is_keyed(given) != is_keyed(listed):
        warn_if_by_position(context, name, given if is_keyed(given) else listed)
    weights = keys_last(given, "Mixture's weights")
    components = values_of(listed) if is_keyed(listed) else elements(listed)
    parts = [as_distribution(part, "each part of a Mixture") for part in components]
    if weights.shape[-1:] != (len(parts),):
        raise PplError(f"Mixture has {len(parts)} parts, but its weights have {shown_shape(weights.shape)}")
    return MixtureValue(parts, canonical(context, CATEGORICAL, {"weights": weights})[1][0], None)


def _bounded(context: Context, name: str, written: Arguments) -> DistributionValue:
    base = as_distribution(_required(name, written, FAMILIES[name].signature[0].name), name)
    ends = aligned_by_key(name, written.get("lower", -math.inf), written.get("upper", math.inf))
    warn_if_by_position(context, name, next(filter(is_keyed, ends), None))
    lower, upper = numbers(ends[0], f"{name}'s `lower`"), numbers(ends[1], f"{name}'s `upper`")
    if isinstance(base, ParametricValue) and not base.family.proper and name == "Truncated":
        lower = lifted(build.maximum, base.parameters[0], lower)
        upper = lifted(build.minimum, base.parameters[1], upper)
        return ParametricValue(*canonical(context, base.family, {"lower": lower, "upper": upper}), base.size)
    family, parameters = numeric_form(context, base)
    if family.event_rank or not family.proper:
        raise PplError(f"{name} needs a proper distribution of single numbers, not {family.written_name}")
    order = build.at_most if family.discrete else build.less
    context.require(lifted(order, lower, upper), f"{name}'s `lower` must be below its `upper`", of=lower)
    dist = BoundedValue(base, lower, upper, name == "Censored", base.size)
    if not dist.censored and (family.discrete or not any(t.node.smooth for t in (*parameters, lower, upper))):
        op = FamilyMethod(family, "log_between", 2)
        below = lower.like(lower.node - 1e-9 * (family.discrete or family.mixed))
        mass = lifted(lambda *nodes: apply(op, *nodes), below, upper, *parameters, ranks=op.ranks)
        context.require(
            mass.like(build.less(-math.inf, mass.node)), "Truncated keeps no probability between its bounds"
        )
    return dist


def _lkj(context: Context, name: str, written: Arguments) -> DistributionValue:
    dimension = whole_number(_required(name, written, "dimension"), "LKJ's `dimension`")
    if not 2 <= dimension <= _LARGEST_LKJ:
        raise PplError(f"LKJ's `dimension` must be from 2 to {_LARGEST_LKJ}, but it is {dimension}")
    eta = numbers(_required(name, written, "eta"), "LKJ's `eta`")
    return ParametricValue(*canonical(context, LKJ(dimension), {"eta": eta}))


def _ordered(context: Context, name: str, written: Arguments) -> DistributionValue:
    base = as_distribution(_required(name, written, "D"), name)
    shape, (family, parameters) = batch_shape(base), numeric_form(context, base)
    if family.event_rank or family.mixed:
        raise PplError(
            f"Ordered needs single numbers with either masses or a density, not {family.written_name}"
        )
    if not shape or not shape[-1]:
        raise PplError("Ordered needs an array of draws to sort", hint="write Ordered(Normal(0, 1, size=3))")
    ordered = Ordered(family, shape[-1])
    parameters = [
        each if each.ndim > rank else each.reshaped((1, *each.shape))
        for each, rank in zip(parameters, family.ranks)
    ]
    if shape[-1] > MOST_UNLIKE and not ordered.are_alike(*(each.shape for each in parameters)):
        raise PplError(
            f"Ordered takes at most {MOST_UNLIKE} draws whose parameters differ",
            hint="give them all the same parameters, or add up positive gaps with cumsum",
        )
    return ParametricValue(ordered, parameters, shape[:-1] or None)


_CONSTRUCTORS: dict[str, Callable[[Context, str, Arguments], DistributionValue]] = {
    "Empirical": _empirical,
    "Shuffle": _shuffle,
    "Dirac": _dirac,
    "LKJ": _lkj,
    "Ordered": _ordered,
    "Mixture": _mixture,
    "Truncated": _bounded,
    "Censored": _bounded,
}


def construct(context: Context, name: str, arguments: list[Value], keywords: Arguments) -> DistributionValue:
    over, reference = keywords.pop("over", None), keywords.pop("reference", None)
    if reference is not None and over is None:
        raise PplError("reference= names one of the labels in over=, which is not given")
    count, size = None, None
    if "size" in keywords:
        count, greatest = random_size(context, keywords.pop("size"), "size")
        size = shape_from(greatest, "size")
    if "interval" in keywords and name in BY_INTERVAL:
        arguments, keywords = from_interval(context, name, arguments, keywords), {}
    written = by_name(name, FAMILIES[name].signature, arguments, keywords)
    parameters = {} if name in _CONSTRUCTORS else signature_of(FAMILIES[name])
    call = labelled.Call(name, written, parameters, partial(_sized, context, name))
    if over is not None or call.by_label():
        if count is not None:
            raise PplError("the members of a labelled family cannot have a random length")
        return labelled.one_for_each(context, call, size, over, reference)
    return _sized(context, name, written, size, count)


def _sized(
    context: Context, name: str, written: Arguments, size: Shape | None, count: Tensor | None = None
) -> DistributionValue:
    if has_random_length(*written.values()):
        written, own_count = plain_arguments(context, name, written)
        if own_count is not None:
            if size is not None and (
                count is None or FAMILIES[name].event_rank or not is_same(count, own_count)
            ):
                raise PplError(f"{name}'s parameters have a random length, which does not match its size")
            count = own_count
    dist = _CONSTRUCTORS.get(name, _parametric)(context, name, written)
    if size is not None:
        own = batch_shape(dist)
        if not broadcasts_to(own, size):
            raise PplError(
                f"{name}'s parameters have {shown_shape(own)}, "
                f"which does not match its size, {shown_shape(size)}"
            )
        dist.size = size
    if count is None:
        return dist
    if isinstance(dist, ParametricValue) and (not dist.family.proper or dist.keys is not None):
        raise PplError(f"the draws of this {name} cannot have a random length", hint="draw each in a loop")
    return PaddedValue(dist, count)
