"""Functions that fold, accumulate or order an axis."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import constant
from ppl.graph.ops import structural
from ppl.interpreter import integers
from ppl.interpreter.arithmetic import arithmetic, compute_exactly, divide, keyed, negation, truth
from ppl.interpreter.builtins.registry import BUILTINS, builtin, register
from ppl.interpreter.context import Context
from ppl.interpreter.equality import equality
from ppl.interpreter.padding import without_gaps
from ppl.interpreter.values import selection
from ppl.interpreter.values.arrays import (
    array_of,
    concatenated,
    known,
    lifted,
    maybe_tensor,
    numbers,
    recoded,
    whole_number,
)
from ppl.interpreter.values.inputs import MISSING
from ppl.interpreter.values.padded import rows_where
from ppl.interpreter.values.types import Tensor, Value, as_keys, is_keyed, shown_shape, simplified

_SWAMPS_A_LOGARITHM = 2.0**24  # added to more than this, the logarithm of a sum keeps under nine digits


def along_axis(x: Tensor, axis: Value, name: str) -> Tensor:
    """With the given axis last, or flattened if there is none."""
    if axis is None:
        return x.reshaped((math.prod(x.shape),))
    return x.like(build.move_axis(x.node, _axis(x, axis, name), -1))


def _axis(x: Tensor, axis: Value, name: str) -> int:
    number = whole_number(axis, "an axis")
    if not -x.ndim <= number < x.ndim:
        raise PplError(f"{name} has no axis {number} in {shown_shape(x.shape)}")
    return x.depth + number % x.ndim


def _reduced(context: Context, reduction: structural.Reduce, x: Tensor) -> Tensor:
    if x.shape[-1] < 2:
        return x.like(build.reduce(reduction, x.node))
    return compute_exactly(context, reduction, x)


def _skips(skip_missing: Value) -> bool:
    if not (isinstance(skip_missing, int) and skip_missing in (0, 1)):
        raise PplError("skip_missing must be true or false")
    return bool(skip_missing)


def _over_axis(
    context: Context,
    name: str,
    x: Tensor,
    axis: Value,
    skip_missing: Value,
    function: Callable[[Tensor], Tensor],
    least: int = 1,
    gives_positions: bool = False,
) -> Tensor:
    """Apply a function that folds the last axis, and needs at least `least` elements."""
    along = along_axis(context.as_supplied(x) if _skips(skip_missing) else x, axis, name)
    if along.shape[-1] < least:
        raise PplError(f"{name} needs at least {least} element{'s' * (least > 1)}, but has {along.shape[-1]}")
    if not _skips(skip_missing) or along.node.missing is None:
        context.note_spread(f"`{name}`", x)
        return function(along)
    return _over_present(along, function, least, gives_positions)


def _over_present(
    x: Tensor, function: Callable[[Tensor], Tensor], least: int, gives_positions: bool
) -> Tensor:
    """Rows with equally many elements present are folded together. A row with too few is missing."""
    width = x.shape[-1]
    present = ~x.node.missing.reshape(-1, width)
    counts, parts = present.sum(axis=1), []
    for count in np.unique(counts):
        rows = np.flatnonzero(counts == count)
        if count < least:
            parts.append(build.broadcast(MISSING.node, rows.shape))
            continue
        columns = np.nonzero(present[rows])[1].reshape(len(rows), count)
        folded = function(Tensor(build.take(x.node, rows[:, None] * width + columns))).node
        if gives_positions:
            folded = build.pick(constant(columns), constant(np.arange(len(rows))), folded)
        parts.append(folded)
    places = np.argsort(np.argsort(counts, kind="stable"))
    return x.like(build.take(build.join(parts), places.reshape(x.node.shape[:-1])))


def _reduction(name: str, reduction: structural.Reduce, doc: str) -> None:
    def reduce(context: Context, x: Value, axis: Value = None, skip_missing: Value = False) -> Value:
        tensor = truth(context, x) if reduction in (structural.ANY, structural.ALL) else numbers(x, name)
        fold = partial(_reduced, context, reduction)
        return simplified(_over_axis(context, name, tensor, axis, skip_missing, fold, least=0))

    register(name, doc, reduce)


_reduction("sum", structural.SUM, "The sum of the elements.")
_reduction("prod", structural.PRODUCT, "The product of the elements.")
_reduction("any", structural.ANY, "Whether some element is true.")
_reduction("all", structural.ALL, "Whether every element is true.")
_reduction("logsumexp", structural.LOG_SUM_EXP, "log(sum(exp(x))), without overflow.")


def _warn_if_not_keys(context: Context, name: str, x: Value) -> None:
    """Positions could pass for the keys of a map, if those are numbers."""
    if is_keyed(x) and x.key_list() != [*range(len(x))] and str not in map(type, x.key_list()):
        context.warn(f"{name} gives positions in values(...) here, which are not the map's keys")


def _or_else(a: Tensor, b: Tensor) -> Tensor:
    """a, with b in its gaps."""
    gaps = a.node.missing
    return a if gaps is None else selection.where(a.like(constant(gaps)), b, a)


def _extreme(name: str, reduction: structural.Reduce, doc: str) -> None:
    def extreme(
        context: Context, x: Value, *others: Value, axis: Value = None, skip_missing: Value = False
    ) -> Value:
        if not others:
            fold = partial(_reduced, context, reduction)
            return simplified(_over_axis(context, name, numbers(x, name), axis, skip_missing, fold))
        if axis is not None:
            raise PplError(f"{name} takes either several values or an axis")

        def of_pair(a: Tensor, b: Tensor) -> Tensor:
            if _skips(skip_missing):
                a, b = context.as_supplied(a), context.as_supplied(b)
                a, b = _or_else(a, b), _or_else(b, a)
            return context.compute(reduction.pair, a, b)

        for other in others:
            x = keyed(of_pair, name, x, other, context=context)
        return x

    def first_position(context: Context, values: Tensor) -> Tensor:
        x = integers.sort_keys(context, f"arg{name}", values)
        best = build.unsqueeze(build.reduce(reduction, x.node))
        last = x.shape[-1] - 1
        candidates = build.where(build.equal(x.node, best), constant(np.arange(last + 1)), last)
        return x.like(build.reduce(structural.LEAST, candidates))

    def position(context: Context, x: Value, axis: Value = None, skip_missing: Value = False) -> Value:
        tensor = numbers(x, f"arg{name}")
        fold = partial(first_position, context)
        index = _over_axis(context, f"arg{name}", tensor, axis, skip_missing, fold, gives_positions=True)
        if is_keyed(x) and tensor.ndim == 1:
            return selection.gather(array_of(x.key_list()), index)
        if axis is not None and _axis(tensor, axis, name) == tensor.depth:
            _warn_if_not_keys(context, f"arg{name}", x)
        return simplified(index)

    register(name, f"The {doc} element, or the {doc} of several values element by element.", extreme)
    register(f"arg{name}", f"The first index, or a map's key, of the {doc} element.", position)


_extreme("min", structural.LEAST, "least")
_extreme("max", structural.GREATEST, "greatest")


def _average(context: Context, x: Tensor, lost: int = 0) -> Tensor:
    return divide(context, _reduced(context, structural.SUM, x), Tensor(constant(x.shape[-1] - lost)))


@builtin
def mean(context: Context, x: Value, axis: Value = None, skip_missing: Value = False) -> Value:
    """The average of the elements."""
    fold = partial(_average, context)
    return simplified(_over_axis(context, "mean", numbers(x, "mean"), axis, skip_missing, fold))


def near_zero(context: Context, x: Tensor) -> Tensor:
    """With the same differences along the last axis. Large whole numbers lose their first, exactly."""
    if not integers.has_coarse_mean(context, x):
        return x
    places = build.positions(x.shape)
    rest = numbers(arithmetic(context, "-", x.taken(places[..., 1:]), x.taken(places[..., :1])), "")
    return rest.like(
        build.concatenate([build.zeros((*rest.node.shape[:-1], 1)), rest.node], rest.node.ndim - 1)
    )


def _variance(context: Context, name: str, x: Value, axis: Value, ddof: Value, skip_missing: Value) -> Value:
    lost = whole_number(ddof, "ddof")

    def fold(values: Tensor) -> Tensor:
        t = near_zero(context, values)
        squares = lifted(lambda a, b: (a - build.unsqueeze(b)) ** 2, t, _average(context, t), ranks=(1, 0))
        return _average(context, squares, lost)

    return simplified(_over_axis(context, name, numbers(x, name), axis, skip_missing, fold, max(lost, 0) + 1))


@builtin
def var(
    context: Context, x: Value, axis: Value = None, ddof: Value = 1, skip_missing: Value = False
) -> Value:
    """The variance of the elements, dividing by n - ddof."""
    return _variance(context, "var", x, axis, ddof, skip_missing)


@builtin
def sd(context: Context, x: Value, axis: Value = None, ddof: Value = 1, skip_missing: Value = False) -> Value:
    """The standard deviation of the elements, dividing by n - ddof."""
    return BUILTINS["sqrt"](context, _variance(context, "sd", x, axis, ddof, skip_missing))


@builtin
def median(context: Context, x: Value, axis: Value = None, skip_missing: Value = False) -> Value:
    """The middle element, or the average of the middle two."""

    def fold(t: Tensor) -> Tensor:
        ordered, count = context.compute(structural.Sort(), t), t.shape[-1]
        middle = ordered.taken(build.positions(t.shape)[..., (count - 1) // 2 : count // 2 + 1])
        return middle.reshaped(middle.shape[:-1]) if count % 2 else _average(context, middle)

    return simplified(_over_axis(context, "median", numbers(x, "median"), axis, skip_missing, fold))


def _keeping_shape(
    context: Context, x: Value, axis: Value, name: str, function: Callable[[Tensor], Tensor]
) -> Tensor:
    tensor = numbers(x, name)
    context.note_spread(f"`{name}`", tensor)
    along = along_axis(tensor, axis, name)
    result = function(along) if along.node.size else along
    if axis is not None:
        result = result.like(build.move_axis(result.node, -1, _axis(tensor, axis, name)))
    return result


@builtin
def cumsum(context: Context, x: Value, axis: Value = None) -> Value:
    """The running sums."""
    return _keeping_shape(
        context, x, axis, "cumsum", lambda t: compute_exactly(context, structural.CumulativeSum(), t)
    )


@builtin
def softmax(context: Context, x: Value, axis: Value = -1) -> Value:
    """exp(x), scaled to sum to 1."""

    def scaled(values: Tensor) -> Tensor:
        t = near_zero(context, values)
        if _SWAMPS_A_LOGARITHM < max(map(abs, t.node.bounds)) < math.inf:
            t = t.like(t.node - build.unsqueeze(build.reduce(structural.GREATEST, t.node)))
        return t.like(build.exp(t.node - build.unsqueeze(context.compute(structural.LOG_SUM_EXP, t).node)))

    return keyed(lambda tensor: _keeping_shape(context, tensor, axis, "softmax", scaled), "softmax", x)


def ranked(x: Value, name: str) -> Tensor:
    """Numbers that sort as the values do: strings are coded in alphabetical order."""
    tensor = maybe_tensor(x)
    if tensor is None or tensor.labels is None:
        return numbers(x, name)
    return recoded(tensor, tuple(sorted(tensor.labels, key=lambda label: (isinstance(label, str), label))))


def _sorted(context: Context, x: Tensor, axis: Value, name: str) -> Tensor:
    rising = partial(context.compute, structural.Sort())
    return x.like(_keeping_shape(context, Tensor(x.node, x.depth), axis, name, rising).node)


@builtin
def sort(context: Context, x: Value, axis: Value = -1) -> Value:
    """The elements in rising order."""
    return _sorted(context, ranked(x, "sort"), axis, "sort")


@builtin
def argsort(context: Context, x: Value, axis: Value = -1) -> Value:
    """The indices that would sort the elements."""
    _warn_if_not_keys(context, "argsort", x)
    codes = ranked(x, "argsort")

    def positions(t: Tensor) -> Tensor:
        return context.compute(structural.ArgSort(), integers.sort_keys(context, "argsort", t))

    return _keeping_shape(context, Tensor(codes.node, codes.depth), axis, "argsort", positions)


def run_starts(context: Context, rising: Tensor) -> Tensor:
    """Which elements of a sorted vector differ from the one before."""
    later, earlier = (rising.rows(np.arange(1, rising.shape[0]) - back) for back in (0, 1))
    starts = concatenated([Tensor(constant([True])), negation(equality(context, later, earlier))])
    assert starts is not None
    return starts


@builtin
def unique(context: Context, x: Value) -> Value:
    """The different elements, sorted."""
    if type(x) is list and as_keys(x) is not None:
        distinct: set[Any] = set(x)
        return sorted(distinct, key=repr if len(set(map(type, x))) > 1 else None)
    codes = context.as_supplied(ranked(x, "unique"))
    node = codes.node
    if node.sources:
        flat = along_axis(without_gaps(context, codes), None, "unique")
        rising = _sorted(context, flat, -1, "unique")
        return rows_where(rising, run_starts(context, rising))
    if node.value is not None and node.missing is not None:
        codes = Tensor(constant(node.value[~node.missing], node.kind), 0, codes.labels)
    ordered = np.unique(known(codes, "the argument of unique").node.value)
    if len(ordered) > 1:
        repeated = build.equal(constant(ordered[1:], node.kind), constant(ordered[:-1], node.kind)).value
        ordered = ordered[np.concatenate([[True], repeated == 0])]
    return Tensor(constant(ordered, node.kind), 0, codes.labels)
