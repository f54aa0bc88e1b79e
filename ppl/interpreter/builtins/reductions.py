"""Functions that fold, accumulate or order an axis."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import constant
from ppl.graph.operation import Operation
from ppl.graph.ops import structural
from ppl.interpreter.arithmetic import compute_exactly, divide, keyed, truth
from ppl.interpreter.builtins.registry import BUILTINS, builtin, register
from ppl.interpreter.context import Context
from ppl.interpreter.values import selection
from ppl.interpreter.values.arrays import (
    array_of,
    known,
    lifted,
    maybe_tensor,
    numbers,
    recoded,
    whole_number,
)
from ppl.interpreter.values.types import Tensor, Value, as_keys, is_keyed, shown_shape, simplified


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


def _reduction(name: str, reduction: structural.Reduce, doc: str) -> None:
    def reduce(context: Context, x: Value, axis: Value = None) -> Value:
        tensor = truth(context, x) if reduction in (structural.ANY, structural.ALL) else numbers(x, name)
        return simplified(_reduced(context, reduction, along_axis(tensor, axis, name)))

    register(name, doc, reduce)


_reduction("sum", structural.SUM, "The sum of the elements.")
_reduction("prod", structural.PRODUCT, "The product of the elements.")
_reduction("any", structural.ANY, "Whether some element is true.")
_reduction("all", structural.ALL, "Whether every element is true.")
_reduction("logsumexp", structural.LOG_SUM_EXP, "log(sum(exp(x))), without overflow.")


def _filled(x: Value, axis: Value, name: str, least: int = 1) -> Tensor:
    tensor = along_axis(numbers(x, name), axis, name)
    if tensor.shape[-1] < least:
        raise PplError(
            f"{name} needs at least {least} element{'s' * (least > 1)}, but has {tensor.shape[-1]}"
        )
    return tensor


def _extreme(name: str, reduction: structural.Reduce, doc: str) -> None:
    def extreme(context: Context, x: Value, *others: Value, axis: Value = None) -> Value:
        if not others:
            return simplified(_reduced(context, reduction, _filled(x, axis, name)))
        if axis is not None:
            raise PplError(f"{name} takes either several values or an axis")
        for other in others:
            x = keyed(lambda a, b: context.compute(reduction.pair, a, b), name, x, other)
        return x

    def position(context: Context, x: Value, axis: Value = None) -> Value:
        tensor = _filled(x, axis, f"arg{name}")
        best = build.unsqueeze(build.reduce(reduction, tensor.node))
        last = tensor.shape[-1] - 1
        candidates = build.where(build.equal(tensor.node, best), constant(np.arange(last + 1)), last)
        index = tensor.like(build.reduce(structural.LEAST, candidates))
        if is_keyed(x) and numbers(x, name).ndim == 1:
            return selection.gather(array_of(x.key_list()), index)
        return simplified(index)

    register(name, f"The {doc} element, or the {doc} of several values element by element.", extreme)
    register(f"arg{name}", f"The first index, or a map's key, of the {doc} element.", position)


_extreme("min", structural.LEAST, "least")
_extreme("max", structural.GREATEST, "greatest")


def _average(context: Context, x: Tensor, count: int) -> Tensor:
    return divide(context, _reduced(context, structural.SUM, x), Tensor(constant(count)))


@builtin
def mean(context: Context, x: Value, axis: Value = None) -> Value:
    """The average of the elements."""
    tensor = _filled(x, axis, "mean")
    return simplified(_average(context, tensor, tensor.shape[-1]))


@builtin
def var(context: Context, x: Value, axis: Value = None, ddof: Value = 1) -> Value:
    """The variance of the elements, dividing by n - ddof."""
    lost = whole_number(ddof, "ddof")
    tensor = _filled(x, axis, "var", max(lost, 0) + 1)
    centre = _average(context, tensor, tensor.shape[-1])
    gaps = lifted(lambda a, b: (a - build.unsqueeze(b)) ** 2, tensor, centre, ranks=(1, 0))
    return simplified(_average(context, gaps, tensor.shape[-1] - lost))


@builtin
def sd(context: Context, x: Value, axis: Value = None, ddof: Value = 1) -> Value:
    """The standard deviation of the elements, dividing by n - ddof."""
    return BUILTINS["sqrt"](context, var(context, x, axis, ddof))


@builtin
def median(context: Context, x: Value, axis: Value = None) -> Value:
    """The middle element, or the average of the middle two."""
    ordered = context.compute(structural.Sort(), _filled(x, axis, "median"))
    count = ordered.shape[-1]
    middle = ordered.taken(build.positions(ordered.shape)[..., (count - 1) // 2 : count // 2 + 1])
    return simplified(middle.reshaped(middle.shape[:-1]) if count % 2 else _average(context, middle, 2))


def _keeping_shape(x: Value, axis: Value, name: str, function: Callable[[Tensor], Tensor]) -> Tensor:
    tensor = numbers(x, name)
    along = along_axis(tensor, axis, name)
    result = function(along) if along.node.size else along
    if axis is not None:
        result = result.like(build.move_axis(result.node, -1, _axis(tensor, axis, name)))
    return result


@builtin
def cumsum(context: Context, x: Value, axis: Value = None) -> Value:
    """The running sums."""
    return _keeping_shape(
        x, axis, "cumsum", lambda t: compute_exactly(context, structural.CumulativeSum(), t)
    )


@builtin
def softmax(context: Context, x: Value, axis: Value = -1) -> Value:
    """exp(x), scaled to sum to 1."""

    def scaled(t: Tensor) -> Tensor:
        return t.like(build.exp(t.node - build.unsqueeze(context.compute(structural.LOG_SUM_EXP, t).node)))

    return keyed(lambda tensor: _keeping_shape(tensor, axis, "softmax", scaled), "softmax", x)


def _ranked(x: Value, name: str) -> Tensor:
    """Numbers that sort as the values do: strings are coded in alphabetical order."""
    tensor = maybe_tensor(x)
    if tensor is None or tensor.labels is None:
        return numbers(x, name)
    return recoded(tensor, tuple(sorted(tensor.labels, key=lambda label: (isinstance(label, str), label))))


def _ordered(context: Context, op: Operation, x: Tensor, axis: Value, name: str) -> Tensor:
    return _keeping_shape(Tensor(x.node, x.depth), axis, name, lambda t: context.compute(op, t))


@builtin
def sort(context: Context, x: Value, axis: Value = -1) -> Value:
    """The elements in rising order."""
    ranked = _ranked(x, "sort")
    return ranked.like(_ordered(context, structural.Sort(), ranked, axis, "sort").node)


@builtin
def argsort(context: Context, x: Value, axis: Value = -1) -> Value:
    """The indices that would sort the elements."""
    return _ordered(context, structural.ArgSort(), _ranked(x, "argsort"), axis, "argsort")


@builtin
def unique(context: Context, x: Value) -> Value:
    """The different elements, sorted."""
    if type(x) is list and as_keys(x) is not None:
        distinct: set[Any] = set(x)
        return sorted(distinct, key=repr if len(set(map(type, x))) > 1 else None)
    ranked = _ranked(x, "unique")
    node = ranked.node
    if node.value is not None and node.missing is not None:
        ranked = Tensor(constant(node.value[~node.missing], node.kind), 0, ranked.labels)
    ordered = np.unique(known(ranked, "the argument of unique").node.value)
    if len(ordered) > 1:
        repeated = build.equal(constant(ordered[1:], node.kind), constant(ordered[:-1], node.kind)).value
        ordered = ordered[np.concatenate([[True], repeated == 0])]
    return Tensor(constant(ordered, node.kind), 0, ranked.labels)
