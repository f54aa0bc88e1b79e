"""What built-in functions do with arrays of random length. Those that are not here refuse them."""

import math
from collections.abc import Callable
from functools import partial, reduce, wraps

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import EXACT_INTEGERS, Node
from ppl.graph.operation import Kind
from ppl.interpreter.arithmetic import arithmetic, truth
from ppl.interpreter.builtins import elementwise, reductions
from ppl.interpreter.builtins.registry import BUILTINS, Builtin, F
from ppl.interpreter.context import Context
from ppl.interpreter.integers import has_coarse_mean
from ppl.interpreter.padding import over_elements, require_elements, without_gaps
from ppl.interpreter.pairing import warn_if_by_position
from ppl.interpreter.slicing import reversed_rows
from ppl.interpreter.values.arrays import concatenated, lifted, numbers, tensor_of, whole_number
from ppl.interpreter.values.padded import (
    as_padded,
    filled,
    first_rows,
    has_random_length,
    packed,
    rows_at,
    rows_where,
    with_block,
)
from ppl.interpreter.values.selection import select
from ppl.interpreter.values.types import PaddedArray, Tensor, Value, simplified

_PADDED_FORMS: dict[str, Builtin] = {}


def extend_builtins() -> None:
    """Let each function's padded form take over where an argument has a random length."""
    BUILTINS.update({name: _dispatcher(BUILTINS[name], form) for name, form in _PADDED_FORMS.items()})


def _dispatcher(plain: Builtin, padded: Builtin) -> Builtin:
    @wraps(plain)
    def either(context: Context, *arguments: Value, **keywords: Value) -> Value:
        chosen = padded if has_random_length(*arguments, *keywords.values()) else plain
        return chosen(context, *arguments, **keywords)

    return either


def _extends(name: str) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        _PADDED_FORMS[name] = function
        return function

    return decorate


def _array(x: Value, name: str) -> PaddedArray:
    if not has_random_length(x):
        raise PplError(f"only the first argument of {name} may have a random length")
    return as_padded(x, name)


def _vector(x: Value, axis: Value, name: str) -> PaddedArray:
    array = _array(x, name)
    if array.block.ndim > 1:
        raise PplError(f"{name} takes an array of random length only if it has one axis")
    reductions.along_axis(array.block, axis, name)  # which refuses any other axis
    return array


def _numeric(array: PaddedArray, name: str) -> PaddedArray:
    return with_block(array, numbers(array.block, name))


def _beyond(array: PaddedArray, above: bool) -> Tensor:
    """Padded with a number that no element passes. A finite one keeps the bounds of the result."""
    bound = array.block.node.bounds[above]
    if abs(bound) < EXACT_INTEGERS:
        return filled(array, math.ceil(bound) if above else math.floor(bound))
    return filled(array, math.inf if above else -math.inf)


def _is_within_rows(array: PaddedArray, axis: Value) -> bool:
    return axis is not None and whole_number(axis, "an axis") not in (0, -array.block.ndim)


def _fold(name: str, fill: Callable[[PaddedArray], Tensor]) -> None:
    plain, is_extreme = BUILTINS[name], name in ("min", "max")

    def fold(context: Context, x: Value, axis: Value = None, skip_missing: Value = False) -> Value:
        array = _numeric(_array(x, name), name)
        result = plain(context, fill(array), axis=axis, skip_missing=skip_missing)
        if _is_within_rows(array, axis):
            return with_block(array, numbers(result, name))
        if is_extreme:
            require_elements(context, array, name)
        return result

    def fold_or_compare(context: Context, x: Value, *others: Value, **options: Value) -> Value:
        return plain(context, x, *others, **options) if others else fold(context, x, **options)

    _PADDED_FORMS[name] = fold_or_compare if is_extreme else fold


_fold("sum", lambda array: filled(array, 0))
_fold("prod", lambda array: filled(array, 1))
_fold("any", lambda array: filled(array, 0))
_fold("all", lambda array: filled(array, 1))
_fold("logsumexp", lambda array: filled(array, -math.inf))
_fold("min", lambda array: _beyond(array, above=True))
_fold("max", lambda array: _beyond(array, above=False))


def _position(
    name: str, context: Context, x: Value, axis: Value = None, skip_missing: Value = False
) -> Value:
    array = packed(_numeric(_vector(x, axis, name), name))
    require_elements(context, array, name)
    return BUILTINS[name](context, _beyond(array, above=name == "argmin"), skip_missing=skip_missing)


_PADDED_FORMS["argmin"] = partial(_position, "argmin")
_PADDED_FORMS["argmax"] = partial(_position, "argmax")


def _per_element(context: Context, total: Value, count: Tensor) -> Value:
    """A count below 1 has been made an error where it matters."""
    return arithmetic(context, "/", total, count.like(build.maximum(count.node, 1)))


@_extends("mean")
def _mean(context: Context, x: Value, axis: Value = None, skip_missing: Value = False) -> Value:
    array = _numeric(_array(x, "mean"), "mean")
    if _is_within_rows(array, axis):
        return with_block(array, numbers(reductions.mean(context, array.block, axis), "mean"))
    require_elements(context, array, "mean")
    in_each_row = math.prod(array.block.shape[1:]) if axis is None else 1
    total = BUILTINS["sum"](context, array, axis, skip_missing)
    return _per_element(context, total, array.count.like(array.count.node * in_each_row))


def _variance(
    name: str, context: Context, x: Value, axis: Value = None, ddof: Value = 1, skip_missing: Value = False
) -> Value:
    array, lost = _numeric(_vector(x, axis, name), name), whole_number(ddof, "ddof")
    require_elements(context, array, name, max(lost, 0) + 1)
    if has_coarse_mean(context, array.block):
        array = packed(array)
        array = with_block(array, reductions.near_zero(context, array.block))
    deviations = arithmetic(context, "-", array, _mean(context, array, None, skip_missing))
    squares = BUILTINS["sum"](context, arithmetic(context, "^", deviations, 2))
    variance = _per_element(context, squares, array.count.like(array.count.node - lost))
    return variance if name == "var" else BUILTINS["sqrt"](context, variance)


_PADDED_FORMS["var"] = partial(_variance, "var")
_PADDED_FORMS["sd"] = partial(_variance, "sd")


@_extends("sort")
def _sort(context: Context, x: Value, axis: Value = -1) -> PaddedArray:
    """The padding is infinite while it is sorted to the end, and then comes back within the bounds."""
    array = _vector(x, axis, "sort")
    ranked = reductions.ranked(array.block, "sort")
    codes = with_block(array, Tensor(ranked.node, ranked.depth))
    upper = ranked.node.bounds[1]
    if ranked.node.kind == Kind.BOOL:
        return _in_front(array, tensor_of(reductions.sort(context, filled(codes, 1)), "sort"))
    ordered = tensor_of(reductions.sort(context, filled(codes, math.inf)), "sort")
    if abs(upper) < EXACT_INTEGERS:
        node = build.minimum(ordered.node, math.ceil(upper))
        return _in_front(array, Tensor(node, ordered.depth, ranked.labels))
    return _in_front(array, filled(_in_front(array, ordered), 0))


def _in_front(array: PaddedArray, block: Tensor) -> PaddedArray:
    return with_block(array, block) if array.is_packed else first_rows(block, array.count)


@_extends("argsort")
def _argsort(context: Context, x: Value, axis: Value = -1) -> Value:
    array = packed(_vector(x, axis, "argsort"))
    ranked = reductions.ranked(array.block, "argsort")
    codes = _beyond(with_block(array, Tensor(ranked.node, ranked.depth)), above=True)
    return with_block(array, numbers(reductions.argsort(context, codes), "argsort"))


@_extends("median")
def _median(context: Context, x: Value, axis: Value = None, skip_missing: Value = False) -> Value:
    array = _sort(context, _numeric(_vector(x, axis, "median"), "median"))
    require_elements(context, array, "median")
    places = (arithmetic(context, "//", arithmetic(context, "-", array.count, less), 2) for less in (1, 0))
    below, above = (rows_at(array.block, numbers(place, "median")) for place in places)
    return arithmetic(context, "/", arithmetic(context, "+", below, above), 2)


@_extends("unique")
def _unique(context: Context, x: Value) -> Value:
    array = _sort(context, _vector(x, None, "unique"))
    return rows_where(
        array.block, lifted(build.both, array.kept, reductions.run_starts(context, array.block))
    )


@_extends("cumsum")
def _cumsum(context: Context, x: Value, axis: Value = None) -> Value:
    array = _numeric(_vector(x, axis, "cumsum"), "cumsum")
    return with_block(array, numbers(reductions.cumsum(context, filled(array, 0)), "cumsum"))


@_extends("softmax")
def _softmax(context: Context, x: Value, axis: Value = -1) -> Value:
    array = _numeric(_vector(x, axis, "softmax"), "softmax")
    total = numbers(BUILTINS["logsumexp"](context, array), "softmax")
    exponents = with_block(array, lifted(Node.__sub__, array.block, total))
    return BUILTINS["exp"](context, with_block(array, filled(exponents, 0)))


@_extends("len")
def _len(context: Context, x: Value) -> Value:
    return simplified(as_padded(x, "len").count)


@_extends("last")
def _last(context: Context, x: Value) -> Value:
    array = packed(as_padded(x, "last"))
    require_elements(context, array, "last")
    return simplified(rows_at(array.block, array.count.like(array.count.node - 1)))


_PADDED_FORMS["values"] = lambda context, family: as_padded(family, "values")
_PADDED_FORMS["reverse"] = lambda context, x: reversed_rows(as_padded(x, "reverse"))


@_extends("concat")
def _concat(context: Context, first: Value, *others: Value) -> Value:
    def as_array(part: Value) -> PaddedArray:
        if has_random_length(part):
            return as_padded(part, "concat")
        warn_if_by_position(context, "concat", part)
        tensor = without_gaps(context, tensor_of(part, "concat"))
        return as_padded(tensor if tensor.shape else tensor.reshaped((1,)), "concat")

    given = [as_array(part) for part in (first, *others)]
    arrays = [array for array in given if not array.count.node.always(0)] or given
    block, kept = concatenated([each.block for each in arrays]), concatenated([each.kept for each in arrays])
    if block is None or kept is None or tuple in map(type, (first, *others)):
        raise PplError("concat needs parts of one kind and shape if one has a random length")
    count = reduce(partial(lifted, Node.__add__), [each.count for each in arrays])
    is_packed = arrays[-1].is_packed and all(each.kept.node.always(1) for each in arrays[:-1])
    return PaddedArray(block, kept, count, is_packed)


@_extends("where")
def _where(context: Context, condition: Value, a: Value, b: Value) -> Value:
    are_arrays = all(has_random_length(side) or tensor_of(side, "where").shape for side in (a, b))
    if are_arrays and not has_random_length(condition) and not numbers(condition, "a condition").shape:
        return select(truth(context, condition), a, b)
    return over_elements(context, "where", [condition, a, b], partial(elementwise.where, context))
