"""`==` and `in`, on numbers, labels, tuples and maps."""

from collections.abc import Sequence
from functools import partial

from ppl.errors import PplError, did_you_mean
from ppl.graph import build
from ppl.graph.node import constant
from ppl.graph.ops import structural
from ppl.interpreter import integers
from ppl.interpreter.context import Context
from ppl.interpreter.padding import over_elements
from ppl.interpreter.pairing import paired, with_keys
from ppl.interpreter.values.arrays import elements, lifted, maybe_tensor, numbers, with_common_labels
from ppl.interpreter.values.keys import KeyIndex, as_date, spelt
from ppl.interpreter.values.padded import has_random_length
from ppl.interpreter.values.selection import picked
from ppl.interpreter.values.types import (
    Key,
    PaddedArray,
    Tensor,
    Value,
    described,
    is_keyed,
    shown,
    shown_list,
    simplified,
)


def every(tensor: Tensor) -> Tensor:
    return tensor.like(build.reduce(structural.ALL, tensor.node, tensor.ndim))


def _warn_if_never_equal(context: Context, variable: Value, string: Value) -> None:
    if type(string) is not str or not isinstance(variable, Tensor) or variable.labels is None:
        return
    if string not in variable.labels and as_date(string) not in map(as_date, variable.labels):
        hint = did_you_mean(string, [label for label in variable.labels if isinstance(label, str)])
        listed = f"this can never equal {shown(string)}: its values are {shown_list(variable.labels)}"
        context.warn(f"{listed}; {hint}" if hint else listed)


def _label_is_number(context: Context, labelled: Tensor, number: Tensor) -> Tensor:
    """A label equals the truth value that it spells. A variable's also equals the number that it spells."""
    labels = labelled.labels or ()
    readings = [spelt(label) if type(label) is str else label for label in labels]
    if labelled.node.sources and number.node.value is not None:
        place = KeyIndex(labels).find(number)
        possible = place.node.bounds[1] >= 0 or number.node.missing is not None
        equal = lifted(build.equal, Tensor(labelled.node, labelled.depth), place)
    else:
        readable = [
            reading is not None and (bool(labelled.node.sources) or type(reading) is bool or reading is label)
            for reading, label in zip(readings, labels)
        ]
        possible = any(readable)
        table = numbers([reading if known else 0 for reading, known in zip(readings, readable)], "`==`")
        same = lifted(build.equal, picked(table, labelled), number)
        equal = lifted(build.both, same, picked(Tensor(constant(readable)), labelled))
    # A loop may well compare single constants of both sorts.
    are_constants = not any(side.node.shape or side.node.sources for side in (labelled, number))
    is_meant = are_constants and all(reading is None for reading in readings)
    if not (possible or is_meant) and labelled.node.size and number.node.size:
        if len(labels) == 1:
            context.warn(f"this is a number, so it can never equal the string {shown(labels[0])}")
        else:
            context.warn(
                f"these can never be equal: one is a number, and the other among {shown_list(labels)}"
            )
    return equal


def _comparable(value: Value, _: str) -> Tensor:
    tensor = maybe_tensor(value)
    if tensor is None:
        raise PplError(f"{described(value)} cannot be compared")
    return tensor


def _has_midnight(labels: Sequence[Key]) -> bool:
    return any(type(label) is str and "00" in label and as_date(label) != label for label in labels)


def _equal_tensors(context: Context, a: Tensor, b: Tensor) -> Tensor:
    if a.labels is None and b.labels is None:
        return integers.equal(context, a, b)
    if a.labels is None or b.labels is None:
        return _label_is_number(context, *((b, a) if a.labels is None else (a, b)))
    if _has_midnight(a.labels) or _has_midnight(b.labels):
        dates = KeyIndex(list(dict.fromkeys(map(as_date, (*a.labels, *b.labels)))))
        return lifted(build.equal, dates.find(a), dates.find(b))
    several = min(len(a.labels), len(b.labels)) > 1 and (a.node.sources or b.node.sources)
    if several and set(a.labels).isdisjoint(b.labels):
        one, other = shown_list(a.labels), shown_list(b.labels)
        context.warn(f"these can never be equal: one is among {one}, and the other among {other}")
    return lifted(build.equal, *with_common_labels([a, b]) or ())


def equality(context: Context, left: Value, right: Value) -> Tensor:
    """Element by element, or key by key in the order of the first map. Tuples are compared whole."""
    return numbers(equal_values(context, left, right), "`==`")


def equal_values(context: Context, left: Value, right: Value) -> Value:
    if type(left) is tuple or type(right) is tuple:
        return simplified(_tuples_equal(context, left, right))
    if has_random_length(left, right):
        return over_elements(context, "`==`", [left, right], partial(equal_values, context))
    table, (a, b) = paired("`==`", [left, right], context, _comparable)
    _warn_if_never_equal(context, left, right)
    _warn_if_never_equal(context, right, left)
    return with_keys(table, _equal_tensors(context, a, b))


def _tuples_equal(context: Context, left: Value, right: Value) -> Tensor:
    if type(left) is list or type(right) is list:
        items, other = (left, right) if type(left) is list else (right, left)
        return numbers([simplified(equality(context, item, other)) for item in elements(items)], "`==`")
    lefts, rights = elements(left), elements(right)
    if len(lefts) != len(rights):
        raise PplError(f"a tuple of {len(lefts)} cannot be compared with one of {len(rights)}")
    result = Tensor(constant(True))
    for a, b in zip(lefts, rights):
        result = lifted(build.both, result, every(equality(context, a, b)))
    return result


def is_among(context: Context, item: Value, collection: Value) -> Tensor:
    if isinstance(collection, PaddedArray):
        return _is_among_kept(context, item, collection)
    if is_keyed(collection):
        collection = elements(collection)
    options, x = maybe_tensor(collection), maybe_tensor(item)
    if type(item) is tuple or x is None or options is None or options.ndim != 1:
        found = Tensor(constant(False))
        for option in elements(collection):
            found = lifted(build.either, found, every(equality(context, item, option)))
        return found
    context.note_spread("`in`", options)
    if options.node.value is not None and x.node.value is None:
        for label in options.labels or ():
            _warn_if_never_equal(context, item, label)
    matches = equality(context, x.reshaped((*x.shape, 1)), options)
    return matches.like(build.reduce(structural.ANY, matches.node))


def _is_among_kept(context: Context, item: Value, array: PaddedArray) -> Tensor:
    if type(item) is tuple or array.block.ndim > 1:
        raise PplError("`in` takes an array of random length only if its elements are single values")
    x = _comparable(item, "`in`")
    matches = lifted(build.both, array.kept, equality(context, x.reshaped((*x.shape, 1)), array.block))
    return matches.like(build.reduce(structural.ANY, matches.node))
