"""Weighing the worlds by a distribution's mass or density at a value."""

import math

import numpy as np

from ppl.distributions.family import Family
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import TRUE, Node, apply, as_floats, constant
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
)
from ppl.interpreter.arithmetic import is_whole
from ppl.interpreter.context import ALWAYS, Context, Observation, first_true, in_row
from ppl.interpreter.distributions.drawing import parameter_nodes, sample, selector_of
from ppl.interpreter.distributions.forms import (
    batch_shape,
    broadcasts_to,
    keys_last,
    keys_of,
    numeric_form,
)
from ppl.interpreter.distributions.imputing import drawn_for_gaps, with_unknowns
from ppl.interpreter.distributions.labelled import rows_observed
from ppl.interpreter.equality import equality
from ppl.interpreter.padding import is_same, without_gaps
from ppl.interpreter.pairing import has_keys, reordered, warn_if_by_position, warn_of_order, with_keys
from ppl.interpreter.transaction import Frame
from ppl.interpreter.values import selection
from ppl.interpreter.values.arrays import (
    elements,
    expanded,
    lifted,
    maybe_tensor,
    numbers,
    tensor_of,
    values_of,
)
from ppl.interpreter.values.distributions import (
    DiracValue,
    LabelledValue,
    MixtureValue,
    PaddedValue,
    ParametricValue,
    ShuffleValue,
)
from ppl.interpreter.values.keys import KeyIndex
from ppl.interpreter.values.padded import (
    as_padded,
    first_rows,
    has_random_length,
    kept_elements,
    packed,
    resized,
)
from ppl.interpreter.values.tables import holds_maps, rows_in, table_of
from ppl.interpreter.values.types import (
    DistributionValue,
    Map,
    Tensor,
    UnrollNeededError,
    Value,
    as_keys,
    is_keyed,
    plain,
    shown,
    shown_list,
    shown_shape,
)


def _outcome_keys(dist: DistributionValue) -> KeyIndex | None:
    if not isinstance(dist, ParametricValue | ShuffleValue) or dist.outcomes is None:
        return None
    keys = as_keys(elements(dist.outcomes))
    return None if keys is None else KeyIndex(keys)


def _in_order_of(dist: DistributionValue, value: Value) -> Value:
    keys = keys_of(dist)
    if keys is None or type(value) is not Map:
        return value
    if not has_keys(value, keys):
        raise PplError(f"this map must have the distribution's keys: {shown_list(keys)}")
    return Map(dict(zip(keys, values_of(value, keys))))


def _encoded(context: Context, dist: DistributionValue, value: Value) -> tuple[Family, list[Tensor], Tensor]:
    """A numerical family with its parameters, and the value as that family knows it."""
    keys = _outcome_keys(dist)
    if isinstance(dist, ParametricValue) and keys is not None:
        if batch_shape(dist):
            warn_if_by_position(context, f"this {dist.family.written_name}", value)
        return dist.family, dist.parameters, keys.find(value)
    if isinstance(dist, ShuffleValue) and keys is not None:
        codes = ShuffleValue(Tensor(constant(np.arange(len(keys.keys)))), dist.classes, dist.count)
        return *numeric_form(context, codes), keys.find(list(value) if type(value) is tuple else value)
    family, parameters = numeric_form(context, dist)
    if keys_of(dist) is not None and type(value) is Map:
        return family, parameters, keys_last(_in_order_of(dist, value), f"a value of {family.written_name}")
    if (labels := keys_of(dist)) is not None:
        warn_of_order(context, f"this {family.written_name}", labels)
    elif is_keyed(value) and any(p.shape for p in parameters):
        raise PplError(
            "a map cannot be matched with an array of parameters", hint="values(...) gives its array"
        )
    x = numbers(value, f"a value of {family.written_name}")
    return family, parameters, _wrapped(x) if family.circular else x


def _wrapped(angle: Tensor) -> Tensor:
    """The same direction, from -pi to pi."""
    if -math.pi <= angle.node.bounds[0] and angle.node.bounds[1] <= math.pi:
        return angle
    within = angle.node - math.tau * apply(elementwise.ROUND, angle.node / math.tau)
    return angle.like(build.minimum(build.maximum(within, -math.pi), math.pi))


def density_at(context: Context, dist: DistributionValue, value: Value, log: bool) -> Tensor:
    dist, value = _for_base(dist, value)
    family, parameters, x = _encoded(context, dist, value)
    _loop_shape(family, parameters, x)
    if family.event_rank:
        context.note_spread(f"the density of {family.written_name}", x)
    ranks = (family.event_rank, *family.ranks)
    if context.fractions:
        if log:
            raise not_rational("a logarithm")
        return context.compute(ExactWeight(Observe(family, context.origin())), ALWAYS, x, *parameters)
    density = lifted(lambda at, *nodes: log_density(family, at, nodes), x, *parameters, ranks=ranks)
    return density if log else density.like(build.exp(density.node))


def _loop_shape(family: Family, parameters: list[Tensor], value: Tensor) -> Shape:
    event = family.event_shape(*(p.shape[p.ndim - r :] for p, r in zip(parameters, family.ranks)))
    if value.shape[max(0, value.ndim - len(event)) :] != event:
        raise PplError(
            f"a value of this {family.written_name} has {shown_shape(event)}, "
            f"but this has {shown_shape(value.shape)}"
        )
    return value.shape[: value.ndim - len(event)]


def _check_fit(dist: DistributionValue, shape: Shape) -> None:
    own = batch_shape(dist)
    if not broadcasts_to(own, shape):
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
    raise PplError(
        f"this observation is impossible: {what}{in_row(index)} is outside the support "
        f"of {family.written_name}",
        hint=None if labelled else f"its values are {family.support_text}",
    )


def _score(context: Context, dist: DistributionValue, value: Value, where: Tensor, name: str) -> None:
    family, parameters, x = _encoded(context, dist, value)
    if family.discrete and x.node.smooth:
        raise PplError(
            f"a continuous value cannot be observed under {family.written_name}, which is discrete",
            hint="round it first",
        )
    shape = _loop_shape(family, parameters, x)
    _check_fit(dist, shape)
    full = context.rounds + shape
    guard = lifted(build.both, context.guard, where)
    guard_node = expanded(guard, context.rounds, shape) if guard.node.shape else guard.node
    with Frame(context):
        context.mask = where
        parameters = [_complete_rows(context, p, rank, family) for p, rank in zip(parameters, family.ranks)]
    nodes = [expanded(x, context.rounds, x.shape), *parameter_nodes(context, family, parameters, shape)]
    _check_support(context, family, nodes[1:], nodes[0], guard_node, value)
    if family.whole and x.node.kind == Kind.REAL and x.node.value is not None and is_whole(x).node.always(1):
        nodes[0] = apply(elementwise.ROUND, nodes[0])
    if guard_node.value is not None and not guard_node.always(1):
        kept = np.flatnonzero(np.broadcast_to(guard_node.value, full))
        if not len(kept):
            return
        nodes = [
            build.spread_rows(n, r, full, kept) for n, r in zip(nodes, (family.event_rank, *family.ranks))
        ]
    guard_node = TRUE if guard_node.value is not None else guard_node
    context.add_term(observation(family, nodes[0], nodes[1:], context.origin(name), guard_node))


def _complete_rows(context: Context, parameter: Tensor, rank: int, family: Family) -> Tensor:
    if parameter.node.missing is None:
        return parameter
    gaps = np.asarray(parameter.node.missing.any(axis=tuple(range(-rank, 0))))
    context.complete(
        Tensor(constant(gaps, missing=gaps), parameter.depth), f"a parameter of {family.written_name}"
    )
    return context.present(parameter)[0]


def _event_rank(dist: DistributionValue) -> int:
    if isinstance(dist, MixtureValue):
        return max(map(_event_rank, dist.parts))
    if isinstance(dist, ParametricValue) and isinstance(dist.outcomes, Tensor):
        return dist.outcomes.ndim - 1
    return (
        dist.family.event_rank if isinstance(dist, ParametricValue) else int(isinstance(dist, ShuffleValue))
    )


def _batch_shape_of(dist: DistributionValue, value: Value) -> Shape:
    if type(value) is tuple and _outcome_keys(dist) is not None:
        return ()
    tensor = maybe_tensor(value)
    if tensor is None:
        return (len(value),) if type(value) is list else ()
    if keys_of(dist) is not None and type(value) is Map:
        return tensor.shape[1:]
    return tensor.shape[: tensor.ndim - _event_rank(dist)]


def _score_mixture(context: Context, dist: MixtureValue, value: Value, where: Tensor, name: str) -> None:
    shape = _batch_shape_of(dist, value)
    _check_fit(dist, shape)
    selector = selector_of(context, dist, shape, name)
    for position, part in enumerate(dist.parts):
        taken = lifted(build.both, where, selector.like(build.equal(selector.node, position)))
        _observe(context, part, value, taken, name)


def _may_rival_a_density(context: Context, dist: DiracValue, value: Value, where: Tensor) -> bool:
    """Such a point mass stays an observation, so that inference can weigh it against other branches."""
    sides = [maybe_tensor(each) for each in (dist.value, value) if type(each) is not tuple]
    listed = [side for side in sides if side is not None and side.labels is None and not side.node.smooth]
    return len(listed) == 2 and bool(context.guard.node.sources or where.node.sources)


def _observe(context: Context, dist: DistributionValue, value: Value, where: Tensor, name: str) -> None:
    if isinstance(dist, MixtureValue):
        _score_mixture(context, dist, value, where, name)
    elif isinstance(dist, DiracValue) and _may_rival_a_density(context, dist, value, where):
        _score(context, dist, value, where, name)
    elif isinstance(dist, DiracValue) or (
        getattr(dist, "outcomes", None) is not None and _outcome_keys(dist) is None
    ):
        shape = _batch_shape_of(dist, value)
        _check_fit(dist, shape)
        same = equality(context, value, sample(context, dist, name, shape))
        context.condition(
            same.like(build.reduce(structural.ALL, same.node, max(0, same.ndim - len(shape)))), where
        )
    else:
        _score(context, dist, value, where, name)


def _observe_padded(context: Context, dist: DistributionValue, value: Value, name: str) -> None:
    """If the distribution has a length of its own, that is observed too."""
    if is_keyed(value) or (isinstance(dist, DiracValue) and isinstance(dist.value, tuple | list | Map)):
        raise PplError("a map or tuple cannot be matched with an array of random length")
    if not has_random_length(value):
        value = without_gaps(context, tensor_of(value, "this observation"))
    array = as_padded(value, "this observation")
    base = dist.base if isinstance(dist, PaddedValue) else dist
    own, ndim = batch_shape(base), array.block.ndim - _event_rank(base)
    if ndim < 1 or (isinstance(dist, PaddedValue) and len(own) != ndim) or keys_of(base) is not None:
        raise PplError("only independent rows can be observed if their number is random")
    if isinstance(dist, PaddedValue) or (len(own) == ndim and (own[0] != 1 or base.size is not None)):
        count = dist.count if isinstance(dist, PaddedValue) else Tensor(constant(own[0]))
        if not is_same(count, array.count):
            context.condition(lifted(build.equal, count, array.count))
        array = first_rows(resized(packed(array).block, own[0]), array.count)
    kept = kept_elements(array, ndim)
    kept = kept.like(expanded(kept, kept.rounds, array.block.shape[:ndim]))
    _observe(context, base, array.block, kept, name)
    _record(context, base, array.block, kept, name)


def _record(context: Context, dist: DistributionValue, value: Value, kept: Tensor, name: str) -> None:
    tensor = maybe_tensor(value)
    if tensor is not None and tensor.node.value is not None:
        context.observed.append(
            Observation(name, dist, value, lifted(build.both, context.guard, kept), context.rounds)
        )


def _for_base(dist: DistributionValue, value: Value) -> tuple[DistributionValue, Value]:
    """Without the labels of a family, and with an array of maps as one map of arrays."""
    if isinstance(dist, LabelledValue):
        value, dist = rows_observed(dist, value), dist.base
    if keys_of(dist) is not None and holds_maps(value) and (table := table_of(rows_in(value))):
        value = table.by_column()
    return dist, _in_order_of(dist, value)


def _observe_present(context: Context, dist: DistributionValue, value: Value, name: str) -> Tensor:
    """Gives where the value has no gaps."""
    tensor, kept = maybe_tensor(value), ALWAYS
    if tensor is not None and tensor.node.missing is not None:
        filled, kept = context.present(tensor)
        value = with_keys(value, filled) if is_keyed(value) else filled
        if _event_rank(dist):
            _observe_elements(context, dist, value, kept, name)
            return kept
    _observe(context, dist, value, kept, name)
    _record(context, dist, value, kept, name)
    return kept


def _observe_elements(
    context: Context, dist: DistributionValue, value: Value, kept: Tensor, name: str
) -> Value:
    """The rest of a vector still counts: its gaps are integrated out. Gives the whole vectors."""
    shape = _batch_shape_of(dist, value)
    _check_fit(dist, shape)
    whole = (
        drawn_for_gaps(context, dist, name, shape) if context.imputes else sample(context, dist, name, shape)
    )
    context.condition(equality(context, value, whole), kept)
    return whole


def observe(context: Context, dist: DistributionValue, value: Value, name: str) -> None:
    """`observe value ~ dist`, leaving out what is missing."""
    if isinstance(dist, PaddedValue) or has_random_length(value):
        _observe_padded(context, dist, value, name)
    else:
        context.count_left_out(_observe_present(context, *_for_base(dist, value), name))


def observe_imputing(context: Context, dist: DistributionValue, value: Value, name: str) -> Value:
    """Observes a value that has gaps, and gives it back with unknowns in them."""
    if isinstance(dist, PaddedValue):
        observe(context, dist, value, name)
        return value
    base, rows = _for_base(dist, value)
    data = tensor_of(rows, "this observation")
    if _event_rank(base):
        filled, kept = context.present(data)
        whole = _observe_elements(
            context, base, with_keys(rows, filled) if is_keyed(rows) else filled, kept, name
        )
        complete = selection.where(kept, filled, tensor_of(whole, "this observation"))
    else:
        _observe_present(context, base, rows, name)
        complete = with_unknowns(context, base, data, name)
    if isinstance(dist, LabelledValue) and type(value) is Map:
        return reordered(Map.of_rows(dist.labels, complete, value.family), value.key_list())
    return with_keys(rows, complete) if is_keyed(rows) else complete
