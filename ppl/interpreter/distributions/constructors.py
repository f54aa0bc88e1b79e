"""Making distribution values from calls such as `Normal(0, 1)`, and their purely numerical form."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from ppl.distributions.combinators.bounded import Censored, Truncated
from ppl.distributions.combinators.mixture import Mixture
from ppl.distributions.combinators.ordered import MOST_UNLIKE, Ordered
from ppl.distributions.continuous.matrices import LKJ
from ppl.distributions.discrete.tables import Categorical
from ppl.distributions.discrete.vectors import Shuffle
from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import apply, constant
from ppl.graph.operation import Kind, Shape
from ppl.graph.stochastic import FamilyMethod, parameter_ranks
from ppl.interpreter.context import Context
from ppl.interpreter.distributions import labelled
from ppl.interpreter.distributions.intervals import BY_INTERVAL, from_interval
from ppl.interpreter.distributions.padded import plain_arguments
from ppl.interpreter.distributions.parameters import by_name, canonical, signature_of, usage
from ppl.interpreter.indexing import subscript
from ppl.interpreter.padding import is_same
from ppl.interpreter.pairing import aligned_by_key, has_keys, reordered, warn_if_by_position
from ppl.interpreter.slicing import random_size
from ppl.interpreter.values.arrays import (
    array_of,
    common_shape,
    elements,
    length,
    lifted,
    maybe_array,
    maybe_tensor,
    numbers,
    shape_from,
    values_of,
    whole_number,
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
    described,
    is_keyed,
    shown_shape,
)

CATEGORICAL = FAMILIES["Categorical"]
_LARGEST_LKJ = 100  # its transform has a constant matrix of about dimension^4 / 4 cells
Arguments = dict[str, Value]


def _required(name: str, written: Arguments, parameter: str) -> Value:
    if parameter not in written:
        raise PplError(f"{name} needs its `{parameter}`", hint=usage(name, FAMILIES[name].signature))
    return written[parameter]


def as_distribution(value: Value, purpose: str) -> DistributionValue:
    if not isinstance(value, DistributionValue):
        raise PplError(
            f"{purpose} needs a distribution, but this is {described(value)}", hint="use = to name a value"
        )
    return value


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


def keys_last(value: Value, purpose: str) -> Tensor:
    """Numbers for a family, which takes a vector along the last axis, where a map has its keys first."""
    tensor = numbers(value, purpose)
    return tensor.like(build.move_axis(tensor.node, tensor.depth, -1)) if is_keyed(value) else tensor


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
    if over is not None or any(_tells_draws_apart(name, *each) for each in written.items()):
        if count is not None:
            raise PplError("the members of a labelled family cannot have a random length")
        return _labelled(context, name, written, size, over, reference)
    return _sized(context, name, written, size, count)


def _tells_draws_apart(name: str, parameter: str, value: Value, labels: Sequence[Key] = ()) -> bool:
    if type(value) not in (Map, list) or name in _CONSTRUCTORS:
        return False
    return labelled.has_member_for_each(signature_of(FAMILIES[name])[parameter], value, labels)


def _rows_in(name: str, parameter: str, value: Value) -> int | None:
    """The length of an array's first axis, if that runs over draws."""
    array = None if name in _CONSTRUCTORS else maybe_array(value)
    is_batch = array is not None and array.ndim > signature_of(FAMILIES[name])[parameter].rank
    return array.shape[0] if array is not None and is_batch else None


def _warn_if_one_for_each(context: Context, name: str, shared: Arguments, count: int) -> None:
    """A family over 0, 1, ... is an array, so it does not give each label its own value as a map would."""
    for each, value in shared.items():
        if count > 1 and _rows_in(name, each, value) == count:
            context.warn(
                f"`{each}` is an array, so each of the {count} members is an array too; leave out over= "
                "to give each label one element of it, or give size= if arrays are meant"
            )


def _labelled(
    context: Context, name: str, written: Arguments, size: Shape | None, over: Value, reference: Value
) -> DistributionValue:
    """`size`, and the axes of parameters that are arrays, give each member its own shape."""
    labels = [] if over is None else labelled.labels_in(context, over)
    own = [each for each, value in written.items() if _tells_draws_apart(name, each, value, labels)]
    is_array = over is None and not any(is_keyed(written[each]) for each in own)
    if over is None:
        labels = labelled.keys_in(written[own[0]])
        own = [
            each
            for each, value in written.items()
            if _tells_draws_apart(name, each, value, labels)
            or (is_array and size is None and _rows_in(name, each, value) == len(labels))
        ]
        aligned_by_key(name, *(written[each] for each in own))
    elif size is None and set(labels) == set(range(len(labels))):
        _warn_if_one_for_each(
            context, name, {each: written[each] for each in written if each not in own}, len(labels)
        )
    fixed = None if reference is None else labelled.reference_among(labels, reference)
    labels = [label for label in labels if fixed is None or label != fixed]
    if not labels:
        raise PplError("there is no label beside the reference, so there is nothing to draw")
    first = {each: subscript(context, written[each], [labels[0]]) for each in own}
    dist = _sized(context, name, written | first, size, None)
    shape = batch_shape(dist)
    if own:
        ranks = {each: signature_of(FAMILIES[name])[each].rank for each in own}
        rows = {
            each: labelled.by_label(context, written[each], labels, ranks[each], len(shape)) for each in own
        }
        dist = _sized(context, name, written | rows, None, None)
    dist.size = (len(labels), *shape)
    return (
        dist if is_array and keys_of(dist) is None else LabelledValue(dist, labels, fixed, over is not None)
    )


def _sized(
    context: Context, name: str, written: Arguments, size: Shape | None, count: Tensor | None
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
        return common_shape(
            [p.shape[: p.ndim - r] for p, r in zip(dist.parameters, parameter_ranks(dist.family))]
        )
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
