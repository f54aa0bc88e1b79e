"""Weighing the worlds by a distribution's mass or density at a value."""

from __future__ import annotations

import math

import numpy as np

from ppl.distributions.family import Family
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import FALSE, TRUE, Node, apply, as_floats, constant
from ppl.graph.operation import Kind, Shape
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import (
    Draw,
    ExactWeight,
    Observe,
    Origin,
    log_density,
    not_rational,
    observation,
    parameter_ranks,
)
from ppl.interpreter.arithmetic import equality, is_whole
from ppl.interpreter.context import ALWAYS, Context, Observation, first_true, shown_place
from ppl.interpreter.distributions.constructors import copies, fits, numerical
from ppl.interpreter.distributions.drawing import parameter_nodes, sample, selector_of
from ppl.interpreter.indexing import Keys
from ppl.interpreter.transaction import Frame
from ppl.interpreter.values.arrays import elements, expanded, lifted, maybe_tensor, numbers
from ppl.interpreter.values.distributions import Certain, DistributionValue, Mixed, Shuffled, Simple
from ppl.interpreter.values.types import (
    Map,
    Tensor,
    UnrollNeededError,
    Value,
    as_key,
    plain,
    shown,
    shown_list,
    shown_shape,
)


def _outcome_keys(law: DistributionValue) -> Keys | None:
    if not isinstance(law, Simple | Shuffled) or law.outcomes is None:
        return None
    keys = [as_key(outcome) for outcome in elements(law.outcomes)]
    return None if any(key is None for key in keys) else Keys(keys)


def _encoded(context: Context, law: DistributionValue, value: Value) -> tuple[Family, list[Tensor], Tensor]:
    """A numerical family with its parameters, and the value as that family knows it."""
    keys = _outcome_keys(law)
    if isinstance(law, Simple) and keys is not None:
        return law.family, law.parameters, keys.find(value)
    if isinstance(law, Shuffled) and keys is not None:
        codes = Shuffled(Tensor(constant(np.arange(len(keys.keys)))), law.classes, law.count)
        return *numerical(context, codes), keys.find(list(value) if type(value) is tuple else value)
    family, parameters = numerical(context, law)
    if isinstance(law, Simple) and law.keys is not None and type(value) is Map:
        if set(value.key_list()) != set(law.keys):
            raise PplError(f"this map must have the distribution's keys: {shown_list(law.keys)}")
        value = [value[key] for key in law.keys]
    elif type(value) is Map and not value.is_array and any(p.shape for p in parameters):
        raise PplError(
            "a map cannot be matched with an array of parameters", hint="values(...) gives its array"
        )
    return family, parameters, numbers(value, f"a value of {family.name}")


def density_at(context: Context, law: DistributionValue, value: Value, log: bool) -> Tensor:
    family, parameters, x = _encoded(context, law, value)
    _loop_shape(family, parameters, x)
    ranks = (family.event_rank, *parameter_ranks(family))
    if context.fractions:
        if log:
            raise not_rational("a logarithm")
        return context.compute(ExactWeight(Observe(family, context.origin())), ALWAYS, x, *parameters)
    density = lifted(lambda at, *nodes: log_density(family, at, nodes), x, *parameters, ranks=ranks)
    return density if log else density.like(build.exp(density.node))


def _loop_shape(family: Family, parameters: list[Tensor], value: Tensor) -> Shape:
    event = family.event_shape(*(p.shape[p.ndim - r :] for p, r in zip(parameters, parameter_ranks(family))))
    if value.shape[max(0, value.ndim - len(event)) :] != event:
        raise PplError(
            f"a value of this {family.name} has {shown_shape(event)}, but this has {shown_shape(value.shape)}"
        )
    return value.shape[: value.ndim - len(event)]


def _check_fit(law: DistributionValue, shape: Shape) -> None:
    own = copies(law)
    if not fits(own, shape):
        column = len(own) == 2 and own[1] == 1
        raise PplError(
            f"the distribution has {shown_shape(own)}, "
            f"which does not match the observed {shown_shape(shape)}",
            hint="X[:, 0] makes a column flat"
            if column
            else "parameters broadcast to the data's shape, and never enlarge it",
        )


def _check_support(
    context: Context, family: Family, nodes: list[Node], value: Node, guard: Node, written: Value
) -> None:
    """Data that no parameters could produce deserve a better message than a probability of zero."""
    if value.value is None or guard.value is None or not value.size:
        return
    lower, upper = Draw(family, (), Origin()).bounds(nodes)
    values = as_floats(value.value)
    outside = (values < (0 if lower == 5e-324 else lower)) | (
        values > (1 if 1 - 1e-15 < upper < 1 else upper)
    )
    if family.whole and value.kind == Kind.REAL:
        outside = outside | (is_whole(Tensor(value)).node.value == 0)
    outside = outside & (guard.value != 0).reshape(guard.shape + (1,) * family.event_rank)
    if not outside.any():
        return
    if context.rounds:
        raise UnrollNeededError
    index, tensor = first_true(outside), maybe_tensor(written)
    what = "this value"
    if tensor is not None and tensor.node.shape == outside.shape:
        what = shown(plain(np.asarray(tensor.node.value[index]), tensor.node.kind, tensor.labels))
    labelled = tensor is None or tensor.labels is not None
    place = f" in {shown_place(index)}" if index else ""
    raise PplError(
        f"this observation is impossible: {what}{place} is outside the support of {family.name}",
        hint=None if labelled else f"its values are {family.support_text}",
    )


def _weigh(context: Context, law: DistributionValue, value: Value, where: Tensor, name: str) -> None:
    family, parameters, x = _encoded(context, law, value)
    if family.discrete and x.node.smooth:
        raise PplError(
            f"a continuous value cannot be observed under {family.name}, which is discrete",
            hint="round it first",
        )
    shape = _loop_shape(family, parameters, x)
    _check_fit(law, shape)
    full = context.rounds + shape
    guard = lifted(build.both, context.guard, where)
    guard_node = expanded(guard, context.rounds, shape) if guard.node.shape else guard.node
    with Frame(context):
        context.mask = where
        parameters = [
            _complete_rows(context, p, rank, family) for p, rank in zip(parameters, parameter_ranks(family))
        ]
    nodes = [expanded(x, context.rounds, x.shape), *parameter_nodes(context, family, parameters, shape)]
    _check_support(context, family, nodes[1:], nodes[0], guard_node, value)
    if (
        family.whole
        and nodes[0].kind == Kind.REAL
        and nodes[0].value is not None
        and is_whole(x).node.always(1)
    ):
        nodes[0] = apply(elementwise.ROUND, nodes[0])
    if guard_node.value is not None and not guard_node.always(1):
        kept = np.flatnonzero(np.broadcast_to(guard_node.value, full))
        if not len(kept):
            return
        nodes = [
            build.spread_rows(n, r, full, kept)
            for n, r in zip(nodes, (family.event_rank, *parameter_ranks(family)))
        ]
    context.weigh(
        observation(
            family,
            nodes[0],
            nodes[1:],
            context.origin(name),
            TRUE if guard_node.value is not None else guard_node,
        )
    )


def _complete_rows(context: Context, parameter: Tensor, rank: int, family: Family) -> Tensor:
    if parameter.node.missing is None:
        return parameter
    gaps = parameter.node.missing.any(axis=tuple(range(-rank, 0)))
    context.complete(Tensor(constant(gaps, missing=gaps), parameter.depth), f"a parameter of {family.name}")
    return context.present(parameter)[0]


def _is_discrete(context: Context, law: DistributionValue) -> bool:
    if isinstance(law, Mixed):
        return all(_is_discrete(context, part) for part in law.parts)
    return (
        isinstance(law, Certain | Shuffled)
        or (law.family if isinstance(law, Simple) else numerical(context, law)[0]).discrete
    )


def _event_rank(law: DistributionValue) -> int:
    if isinstance(law, Mixed):
        return max(map(_event_rank, law.parts))
    if isinstance(law, Simple) and isinstance(law.outcomes, Tensor):
        return law.outcomes.ndim - 1
    return law.family.event_rank if isinstance(law, Simple) else int(isinstance(law, Shuffled))


def _copies_in(law: DistributionValue, value: Value) -> Shape:
    if type(value) is tuple and _outcome_keys(law) is not None:
        return ()
    tensor = maybe_tensor(value)
    return (
        (len(value),)
        if tensor is None and type(value) is list
        else tensor.shape[: tensor.ndim - _event_rank(law)]
        if tensor
        else ()
    )


def _weigh_parts(context: Context, law: Mixed, value: Value, where: Tensor, name: str) -> None:
    shape = _copies_in(law, value)
    _check_fit(law, shape)
    selector = selector_of(context, law, shape, name)
    discrete = [_is_discrete(context, part) for part in law.parts]
    has_mass = Tensor(FALSE)
    for position, part in enumerate(law.parts):
        if discrete[position] and not all(discrete):
            mass = density_at(context, part, value, log=True)
            possible = mass.like(build.less(-math.inf, mass.node))
            if law.weights is not None:
                weight = law.weights.taken(build.positions(law.weights.shape)[..., position])
                if weight.node.bounds[0] <= 0:
                    possible = lifted(lambda a, w: build.both(a, build.less(0, w)), possible, weight)
            has_mass = lifted(build.either, has_mass, possible)
    for position, part in enumerate(law.parts):
        taken = lifted(build.both, where, selector.like(build.equal(selector.node, position)))
        if not discrete[position] and any(discrete):
            # Where the value has positive mass, a density counts for nothing beside it.
            no_mass = has_mass.like(build.negation(has_mass.node))
            context.condition(no_mass, taken)
            taken = lifted(build.both, taken, no_mass)
        _observe(context, part, value, taken, name)


def _observe(context: Context, law: DistributionValue, value: Value, where: Tensor, name: str) -> None:
    if isinstance(law, Mixed):
        _weigh_parts(context, law, value, where, name)
    elif isinstance(law, Certain) or (
        getattr(law, "outcomes", None) is not None and _outcome_keys(law) is None
    ):
        shape = _copies_in(law, value)
        _check_fit(law, shape)
        same = equality(context, sample(context, law, name, shape), value)
        context.condition(
            same.like(build.reduce(structural.ALL, same.node, max(0, same.ndim - len(shape)))), where
        )
    else:
        _weigh(context, law, value, where, name)


def observe(context: Context, law: DistributionValue, value: Value, name: str) -> None:
    """`observe value ~ law`, leaving out what is missing."""
    tensor, kept = maybe_tensor(value), ALWAYS
    if tensor is not None and tensor.node.missing is not None:
        value, kept = context.present(tensor)
        context.count_left_out(kept)
        if _event_rank(law):
            # The rest of a vector still counts: its gaps are integrated out.
            shape = _copies_in(law, value)
            _check_fit(law, shape)
            context.condition(equality(context, sample(context, law, name, shape), value), kept)
            return
    _observe(context, law, value, kept, name)
    if tensor is not None and tensor.node.value is not None:
        context.observed.append(
            Observation(name, law, value, lifted(build.both, context.guard, kept), context.rounds)
        )
