"""Making distribution values from calls such as `Normal(0, 1)`, and their purely numerical form."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ppl.distributions.combinators.bounded import Censored, Truncated
from ppl.distributions.combinators.mixture import Mixture
from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import apply, constant
from ppl.graph.operation import Kind, Shape
from ppl.graph.stochastic import FamilyMethod, parameter_ranks
from ppl.interpreter.context import Context
from ppl.interpreter.distributions.parameters import by_name, canonical, signature_of, usage
from ppl.interpreter.values.arrays import (
    array_of,
    common_shape,
    elements,
    length,
    lifted,
    maybe_tensor,
    numbers,
    shape_from,
    whole_number,
)
from ppl.interpreter.values.distributions import Bounded, Certain, DistributionValue, Mixed, Shuffled, Simple
from ppl.interpreter.values.selection import where
from ppl.interpreter.values.types import Map, Partial, Tensor, Value, as_key, described, shown_shape

CATEGORICAL = FAMILIES["Categorical"]
Written = dict[str, Value]


def _required(name: str, written: Written, parameter: str) -> Value:
    if parameter not in written:
        raise PplError(f"{name} needs its `{parameter}`", hint=usage(name, FAMILIES[name].signature))
    return written[parameter]


def as_law(value: Value, purpose: str) -> DistributionValue:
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
    return array_of(list(keys))


def _plain(context: Context, name: str, written: Written) -> Simple:
    family, keys, tensors = FAMILIES[name], None, {}
    for each, value in written.items():
        if type(value) is Map and not value.is_array:
            if signature_of(family)[each].rank != 1:
                raise PplError(f"{name}'s `{each}` cannot be a map", hint="values(...) gives its array")
            value = _zero_where_absent(value)
            keys, tensor = value.key_list(), numbers(value, f"{name}'s `{each}`")
            tensors[each] = tensor.like(build.move_axis(tensor.node, tensor.depth, -1))
        else:
            tensors[each] = numbers(value, f"{name}'s `{each}`")
    family, parameters = canonical(context, family, tensors)
    if family is CATEGORICAL and keys is not None:
        return Simple(
            family, parameters, outcomes=array_of(keys) if tuple in map(type, keys) else _outcomes(*keys)
        )
    return Simple(family, parameters, keys=keys)


def _distinct(values: Value) -> tuple[Value, list[int]]:
    """The different values of an array, and which of them each element is. Random ones all differ."""
    node = values.node if isinstance(values, Tensor) else None
    is_listed = node and node.value is not None and node.missing is None and node.ndim == values.ndim == 1
    if node and is_listed and node.size and node.kind < Kind.REAL:
        distinct, codes = np.unique(node.value, return_inverse=True)
        return values.like(constant(distinct, node.kind)), codes.tolist()
    items = elements(values)
    keys = [as_key(item) for item in items]
    if not items:
        raise PplError("there are no values to draw from")
    if any(key is None for key in keys):
        return array_of(items), list(range(len(items)))
    places: dict[Value, int] = {}
    classes = [places.setdefault(key, len(places)) for key in keys]
    return array_of(list(dict(zip(keys, items)).values())), classes


def _empirical(context: Context, name: str, written: Written) -> DistributionValue:
    values = _required(name, written, "values")
    tensor = maybe_tensor(values)
    if tensor is not None:
        context.complete(tensor, "Empirical's `values`")
    outcomes, classes = _distinct(values)
    weights = numbers(
        written.get("weights", Tensor(constant(np.ones(len(classes), int)))), "Empirical's `weights`"
    )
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
    return Simple(family, parameters, outcomes=outcomes)


def _shuffle(context: Context, name: str, written: Written) -> DistributionValue:
    outcomes, classes = _distinct(_required(name, written, "values"))
    count = whole_number(written.get("k", len(classes)), "Shuffle's `k`")
    if not 0 <= count <= len(classes):
        raise PplError(f"Shuffle cannot take {count} of {len(classes)} values")
    return Shuffled(outcomes, classes, count)


def _dirac(context: Context, name: str, written: Written) -> DistributionValue:
    return Certain(_required(name, written, "value"))


def _mixture(context: Context, name: str, written: Written) -> DistributionValue:
    first, second = (parameter.name for parameter in FAMILIES[name].signature[:2])
    weights = numbers(_required(name, written, first), "Mixture's weights")
    parts = [as_law(part, "each part of a Mixture") for part in elements(_required(name, written, second))]
    if weights.shape[-1:] != (len(parts),):
        raise PplError(f"Mixture has {len(parts)} parts, but its weights have {shown_shape(weights.shape)}")
    return Mixed(parts, canonical(context, CATEGORICAL, {"weights": weights})[1][0], None)


def _bounded(context: Context, name: str, written: Written) -> DistributionValue:
    base = as_law(_required(name, written, FAMILIES[name].signature[0].name), name)
    lower, upper = (
        numbers(written.get(end, default), f"{name}'s `{end}`")
        for end, default in (("lower", -math.inf), ("upper", math.inf))
    )
    if isinstance(base, Simple) and not base.family.proper and name == "Truncated":
        ends = [
            lifted(build.maximum, base.parameters[0], lower),
            lifted(build.minimum, base.parameters[1], upper),
        ]
        return Simple(*canonical(context, base.family, dict(zip(("lower", "upper"), ends))), base.size)
    family, parameters = numerical(context, base)
    if family.event_rank or not family.proper:
        raise PplError(f"{name} needs a proper distribution of single numbers, not {family.name}")
    order = build.at_most if family.discrete else build.less
    context.require(lifted(order, lower, upper), f"{name}'s `lower` must be below its `upper`", of=lower)
    law = Bounded(base, lower, upper, name == "Censored", base.size)
    if not law.censored and (family.discrete or not any(t.node.smooth for t in (*parameters, lower, upper))):
        op = FamilyMethod(family, "log_between", 2)
        below = lower.like(lower.node - 1e-9 * (family.discrete or family.mixed))
        mass = lifted(lambda *nodes: apply(op, *nodes), below, upper, *parameters, ranks=op.ranks)
        context.require(
            mass.like(build.less(-math.inf, mass.node)), "Truncated keeps no probability between its bounds"
        )
    return law


_CONSTRUCTORS: dict[str, Callable[[Context, str, Written], DistributionValue]] = {
    "Empirical": _empirical,
    "Shuffle": _shuffle,
    "Dirac": _dirac,
    "Mixture": _mixture,
    "Truncated": _bounded,
    "Censored": _bounded,
}


def construct(context: Context, name: str, arguments: list[Value], keywords: Written) -> DistributionValue:
    size = shape_from(keywords.pop("size"), "size") if "size" in keywords else None
    written = by_name(name, FAMILIES[name].signature, arguments, keywords)
    law = _CONSTRUCTORS.get(name, _plain)(context, name, written)
    if size is not None:
        own = copies(law)
        if not fits(own, size):
            raise PplError(
                f"{name}'s parameters have {shown_shape(own)}, "
                f"which does not match its size, {shown_shape(size)}"
            )
        law.size = size
    return law


def fits(small: Shape, large: Shape) -> bool:
    """Whether one shape broadcasts to another without enlarging it."""
    return len(small) <= len(large) and all(a in (1, b) for a, b in zip(small[::-1], large[::-1]))


def copies(law: DistributionValue) -> Shape:
    """The shape of the array of independent draws that a distribution stands for."""
    if law.size is not None:
        return law.size
    if isinstance(law, Simple):
        return common_shape(
            [p.shape[: p.ndim - r] for p, r in zip(law.parameters, parameter_ranks(law.family))]
        )
    if isinstance(law, Bounded):
        return common_shape([copies(law.base), law.lower.shape, law.upper.shape])
    if isinstance(law, Mixed):
        own = law.weights.shape[:-1] if law.weights else law.selector.shape if law.selector else ()
        return common_shape([own, *map(copies, law.parts)])
    return law.value.shape if isinstance(law, Certain) and isinstance(law.value, Tensor) else ()


def numerical(context: Context, law: DistributionValue) -> tuple[Family, list[Tensor]]:
    """One family with all its parameters, for a distribution of numbers."""
    purpose = "this use of a distribution"
    if isinstance(law, Simple):
        if law.outcomes is None:
            return law.family, law.parameters
        outcomes = numbers(law.outcomes, purpose)
        if outcomes.ndim != 1:
            raise PplError(f"{purpose} needs its values to be single numbers")
        return FAMILIES["Empirical"], [outcomes, *law.parameters]
    if isinstance(law, Certain):
        return FAMILIES["Dirac"], [numbers(law.value, purpose)]
    if isinstance(law, Bounded):
        family, parameters = numerical(context, law.base)
        wrapper = Censored if law.censored else Truncated
        return wrapper(family), [*parameters, law.lower, law.upper]
    if isinstance(law, Shuffled):
        return type(FAMILIES["Shuffle"])(law.count), [numbers(law.outcomes, purpose).rows(law.classes)]  # type: ignore[call-arg]
    assert isinstance(law, Mixed)
    parts = [numerical(context, part) for part in law.parts]
    weights = law.weights
    if weights is None:
        assert law.selector is not None
        weights = law.selector.like(
            build.equal(build.unsqueeze(law.selector.node), constant(np.arange(len(parts))))
        )
    return Mixture(tuple(family for family, _ in parts)), [weights, *(p for _, own in parts for p in own)]
