"""The operators of the language on numbers, strings and tuples."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from operator import add, floordiv, ge, gt, le, lt, mod, mul, sub, truediv
from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import EXACT_INTEGERS, Node, apply, as_exact, as_floats, check_size, constant
from ppl.graph.operation import Kind, Operation
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import not_rational
from ppl.interpreter import integers
from ppl.interpreter.context import Context
from ppl.interpreter.equality import equal_values, is_among
from ppl.interpreter.padding import blocks_of, over_elements
from ppl.interpreter.pairing import aligned_by_key, member_by_member, paired, warn_if_by_position, with_keys
from ppl.interpreter.values.arrays import lifted, numbers, whole_number
from ppl.interpreter.values.keys import as_date
from ppl.interpreter.values.padded import filled, has_random_length, with_block
from ppl.interpreter.values.tables import holds_maps
from ppl.interpreter.values.types import (
    NUMBERS,
    RandomRange,
    Tensor,
    UnrollNeededError,
    Value,
    is_keyed,
    shown_shape,
    simplified,
)

_MAX_BITS, _FLOAT_BITS = 2**20, 53
_NEARLY_SURE = 1e-5
_MOST_REAL_BITS = 2**12  # outside --fractions, a longer fraction is rounded: it is slow to compute with
_MAX_EXACT_ELEMENTS = 10**6
_ON_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {"+": add, "-": sub, "*": mul}
_INTEGER_OPERATORS: dict[str, Callable[[int, int], int]] = _ON_NUMBERS | {"//": floordiv, "%": mod}
_REAL_OPERATORS: dict[str, Callable[[float, float], float]] = _ON_NUMBERS | {"/": truediv}
_REAL_PAIRS = {(float, float), (float, int), (int, float)}
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {"<": lt, "<=": le, ">": gt, ">=": ge}
_ZERO = Tensor(constant(0))


def _too_large() -> PplError:
    return PplError(
        "this number is too large: the limit is about 300,000 digits", hint="work with its logarithm"
    )


def keyed(
    function: Callable[..., Tensor], purpose: str, *values: Value, context: Context | None = None
) -> Value:
    """Apply an element-wise function. A map of numbers gives a map, and several maps meet key by key.

    A function that leaves checks needs the context, whose mask may be a map too. So does one that takes
    arrays of random length.
    """
    if context is not None and has_random_length(*values):
        return over_elements(context, purpose, values, lambda *blocks: keyed(function, purpose, *blocks))
    if any(map(holds_maps, values)):
        return member_by_member(
            purpose, values, lambda *parts: keyed(function, purpose, *parts, context=context)
        )
    table, tensors = paired(purpose, values, context)
    result = function(*tensors)
    if table is not None and result.shape[:1] != (len(table),):
        raise PplError(f"{purpose} cannot combine a map with an array of another shape")
    return with_keys(table, result)


def compute_exactly(context: Context, op: Operation, *tensors: Tensor) -> Tensor:
    """Compute, again in Python's integers if constant whole numbers have outgrown floats."""
    accumulates = op is structural.SUM or isinstance(op, structural.CumulativeSum)
    if accumulates and tensors[0].node.sources:
        return integers.accumulated(context, op.name, partial(context.compute, op), *tensors)
    result = context.compute(op, *tensors)
    node = result.node
    if node.kind != Kind.INT or node.value is None or node.value.dtype == object or not op.rational:
        return result
    on_the_way = max(map(abs, tensors[0].node.bounds)) * tensors[0].shape[-1] if accumulates else 0
    if max(on_the_way, *map(abs, node.bounds)) < EXACT_INTEGERS or node.size > _MAX_EXACT_ELEMENTS:
        return result
    if op is structural.PRODUCT and np.log2(np.abs(as_floats(tensors[0].node.value))).sum() > _MAX_BITS:
        raise _too_large()
    return context.compute(op, *map(_in_integers, tensors))


def _in_integers(t: Tensor) -> Tensor:
    return t.like(constant(as_exact(t.node.value), t.node.kind, t.node.missing))


def _bits(tensor: Tensor) -> float:
    """How many bits the largest numerator or denominator of a constant has, less one."""
    values = tensor.node.value
    if values.dtype != object:
        return math.log2(max(1.0, *map(abs, tensor.node.bounds)))
    exact = (number for number in values.flat if not isinstance(number, float))
    return max((math.log2(max(abs(number.numerator), number.denominator)) for number in exact), default=0.0)


def _is_exact(context: Context, *tensors: Tensor) -> bool:
    return all(t.node.value is not None and (context.fractions or t.node.kind < Kind.REAL) for t in tensors)


def _add(context: Context, a: Tensor, b: Tensor) -> Tensor:
    listed = not (a.node.smooth or b.node.smooth) and Kind.REAL in (a.node.kind, b.node.kind)
    total = compute_exactly(context, elementwise.ADD_OUTCOMES if listed else elementwise.ADD, a, b)
    may_cancel = total.node.sources and min(a.node.bounds[0], b.node.bounds[0]) < 0
    return integers.signed_sum(context, "+", a, b, total) if may_cancel else total


def _subtract(context: Context, a: Tensor, b: Tensor) -> Tensor:
    if a.node is b.node and a.depth == b.depth and a.node.smooth:
        return Tensor(build.zeros(a.node.shape), a.depth)
    if not (a.node.smooth or b.node.smooth) and Kind.REAL in (a.node.kind, b.node.kind):
        return _add(context, a, context.compute(elementwise.NEGATE, b))
    return integers.signed_sum(context, "-", a, b, compute_exactly(context, elementwise.SUBTRACT, a, b))


def _multiply(context: Context, a: Tensor, b: Tensor) -> Tensor:
    if _is_exact(context, a, b) and _bits(a) + _bits(b) > _MAX_BITS:
        raise _too_large()
    product = compute_exactly(context, elementwise.MULTIPLY, a, b)
    is_long = _is_fraction(product) and _bits(product) > _MOST_REAL_BITS
    return _as_reals(context, product) if is_long else product


def _is_fraction(tensor: Tensor) -> bool:
    node = tensor.node
    return node.value is not None and node.value.dtype == object and node.kind == Kind.REAL


def from_logarithm(log: Node) -> Node:
    """A single known probability near 1 is a fraction, which leaves its complement all of its digits."""
    if log.value is None or log.shape or log.missing is not None or not -_NEARLY_SURE < log.bounds[0] < 0:
        return build.exp(log)
    return constant(np.array(1 + Fraction(math.expm1(log.bounds[0])), object), Kind.REAL)


def _nonzero(context: Context, divisor: Tensor) -> None:
    holds = lifted(lambda node: build.negation(apply(elementwise.EQUAL, node, constant(0))), divisor)
    context.require(holds, "division by zero: the divisor must be nonzero", of=divisor)


def divide(context: Context, a: Tensor, b: Tensor) -> Tensor:
    _nonzero(context, b)
    return _as_reals(context, context.compute(elementwise.DIVIDE, a, b))


def _as_reals(context: Context, tensor: Tensor) -> Tensor:
    """Outside --fractions, only whole numbers are kept exactly."""
    if context.fractions or not _is_fraction(tensor):
        return tensor
    return tensor.like(apply(elementwise.ADD, tensor.node, constant(0.0)))


def _floor_divide(context: Context, a: Tensor, b: Tensor) -> Tensor:
    _nonzero(context, b)
    return integers.quotient(context, a, b)


def _remainder(context: Context, a: Tensor, b: Tensor) -> Tensor:
    _nonzero(context, b)
    return integers.remainder(context, a, b)


def is_whole(tensor: Tensor) -> Tensor:
    if tensor.node.kind < Kind.REAL:
        return Tensor(constant(True))
    return lifted(lambda node: build.equal(node, apply(elementwise.ROUND, node)), tensor)


def _power(context: Context, base: Tensor, exponent: Tensor) -> Tensor:
    whole = is_whole(exponent)
    if context.fractions and not whole.node.always(1):
        raise not_rational("a power that is not whole")
    if _is_fraction(base) and not context.fractions:
        if base.node.bounds[0] > 0.5 and exponent.node.value is not None:
            return lifted(lambda b, e: from_logarithm(e * apply(elementwise.LOG1P, b - 1)), base, exponent)
        base = _as_reals(context, base)
    if _is_exact(context, base, exponent) and _bits(base) * max(map(abs, exponent.node.bounds)) > _MAX_BITS:
        if context.fractions or exponent.node.bounds[0] >= 0:
            raise _too_large()
        base = Tensor(apply(elementwise.ADD, base.node, constant(0.0)), base.depth)
    if base.node.bounds[0] < 0:
        holds = lifted(build.either, whole, lifted(build.at_most, _ZERO, base))
        context.require(holds, "the base of a fractional power must not be negative", of=base)
    if exponent.node.bounds[0] < 0 and base.node.bounds[0] <= 0:
        nonzero = lifted(
            lambda b, e: build.negation(build.both(build.equal(b, 0), build.less(e, 0))), base, exponent
        )
        context.require(nonzero, "division by zero: the base of a negative power must be nonzero", of=base)
    return _as_reals(context, compute_exactly(context, elementwise.POWER, base, exponent))


_OPERATORS: dict[str, Callable[[Context, Tensor, Tensor], Tensor]] = {
    "+": _add,
    "-": _subtract,
    "*": _multiply,
    "/": divide,
    "//": _floor_divide,
    "%": _remainder,
    "^": _power,
}


def _of_reals(symbol: str, left: Any, right: Any) -> float | None:
    """Plain arithmetic, where nothing overflows, cancels or is invalid."""
    if (type(left), type(right)) not in _REAL_PAIRS or symbol not in _REAL_OPERATORS or not right:
        return None
    size = max(abs(left), abs(right))
    result = _REAL_OPERATORS[symbol](left, right) if size < EXACT_INTEGERS else math.nan
    return result if 1e-13 * min(size, EXACT_INTEGERS) < abs(result) < math.inf else None


def arithmetic(context: Context, symbol: str, left: Value, right: Value) -> Value:
    if type(left) is int and type(right) is int and symbol in (_INTEGER_OPERATORS if right else _ON_NUMBERS):
        if left.bit_length() + right.bit_length() > _MAX_BITS:
            raise _too_large()
        return _INTEGER_OPERATORS[symbol](left, right)
    if (real := _of_reals(symbol, left, right)) is not None:
        return real
    if symbol == "+" and type(left) is str and type(right) is str:
        if len(left) + len(right) > _MAX_BITS:
            raise PplError("this string is too long: the limit is a million characters")
        return left + right

    def checked(a: Tensor, b: Tensor) -> Tensor:
        result = _OPERATORS[symbol](context, a, b)
        node = result.node
        infinite = any(math.isinf(end) for t in (a, b) if t.node.kind == Kind.REAL for end in t.node.bounds)
        if infinite and not node.smooth:
            defined = Tensor(apply(elementwise.EQUAL, node, node), result.depth)
            context.require(defined, f"`{symbol}` has no value here, as with inf - inf or 0 * inf")
        return result

    return keyed(checked, f"`{symbol}`", left, right, context=context)


def negative(context: Context, value: Value) -> Value:
    if isinstance(value, NUMBERS):
        return -value
    return keyed(lambda tensor: context.compute(elementwise.NEGATE, tensor), "`-`", value, context=context)


def matrix_product(context: Context, left: Value, right: Value) -> Value:
    if has_random_length(left, right):
        layout, blocks = blocks_of(context, "`@`", [left, right])
        if any(block.shape != layout.kept.shape for block in blocks):
            raise PplError("`@` takes an array of random length only in a product of two vectors")
        left, right = (filled(with_block(layout, block), 0) for block in blocks)
    if is_keyed(left) and numbers(left, "`@`").ndim == 1:
        left, right = aligned_by_key("`@`", left, right)
        if not is_keyed(right):
            warn_if_by_position(context, "`@`", left)
    else:  # a map on the left names its rows, which are not summed over
        right = aligned_by_key("`@`", numbers(left, "`@`"), right)[1]
        warn_if_by_position(context, "`@`", right)
    a, b = context.exact(numbers(left, "`@`")), context.exact(numbers(right, "`@`"))
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise PplError(
            f"`@` cannot multiply {shown_shape(a.shape)} by {shown_shape(b.shape)}: the sizes do not match"
        )
    for operand in (b, a) if a.ndim == 1 else (b,):  # a matrix on the left keeps each gap in its row
        context.note_spread("`@`", operand)
    if _is_exact(context, a, b) and _bits(a) + _bits(b) + math.log2(a.shape[-1] or 1) >= _FLOAT_BITS:
        a, b = (_in_integers(each) for each in (a, b))
    product = integers.accumulated(context, "@", _matrix_product, a, b)
    return simplified(product) if a.ndim == b.ndim == 1 else product


def _matrix_product(a: Tensor, b: Tensor) -> Tensor:
    if a.ndim == 1 and b.ndim == 1:
        return lifted(lambda u, v: build.total(u * v, 1), a, b, ranks=(1, 1))
    if b.ndim == 1:
        return lifted(build.matvec, a, b, ranks=(2, 1))
    if a.ndim == 1:
        return lifted(lambda v, m: build.matvec(build.move_axis(m, -1, -2), v), a, b, ranks=(1, 2))
    return lifted(build.matmul, a, b, ranks=(2, 2))


def integer_range(context: Context, start: Value, stop: Value, step: int = 1) -> Value:
    ends = [end for end in (start, stop) if isinstance(end, Tensor) and not end.shape]
    if any(end.node.value is None for end in ends):
        for end in (start, stop):
            bound = context.complete(numbers(end, "a range"), "this range")
            if bound.shape:
                raise PplError("the bounds of a range must be single numbers")
            context.require(is_whole(bound), "the bound of a range must be a whole number", of=bound)
        return RandomRange(start, stop, step)
    first, last = whole_number(start, "the bound of a range"), whole_number(stop, "the bound of a range")
    count = max(0, -((first - last) // step))
    check_size(count)
    if max(abs(first), abs(last), abs(step)) > EXACT_INTEGERS:
        return Tensor(constant(np.array(range(first, last, step), object), Kind.INT))
    return Tensor(constant(np.arange(first, last, step, dtype=float), Kind.INT))


def truth(context: Context, value: Value) -> Tensor:
    """A condition as a tensor of truth values."""
    tensor = numbers(value, "a condition")
    node = tensor.node
    if node.kind == Kind.BOOL:
        return tensor
    hint = "compare it with something, as in `x > 0`"
    if node.smooth:
        raise PplError("a condition must be true or false, but this is a continuous number", hint=hint)
    if not (node.kind == Kind.INT and node.bounds[0] >= 0 and node.bounds[1] <= 1):
        binary = build.either(build.equal(node, 0), build.equal(node, 1))
        context.require(tensor.like(binary), "a condition must be true, false, 0 or 1", hint, of=tensor)
    return tensor.like(build.equal(node, 1))


def negation(tensor: Tensor) -> Tensor:
    return tensor.like(build.negation(tensor.node))


def _membership(context: Context, item: Value, collection: Value) -> Tensor:
    if isinstance(collection, RandomRange):
        if collection.step != 1:
            raise PplError("`in` needs a random range to have a step of 1")
        at, start, stop = (numbers(value, "`in`") for value in (item, collection.start, collection.stop))
        inside = lifted(lambda x, a, b: build.both(build.at_most(a, x), build.less(x, b)), at, start, stop)
        return lifted(build.both, inside, is_whole(at))
    return is_among(context, item, collection)


def compare(context: Context, symbol: str, left: Value, right: Value) -> Value:
    if type(left) is type(right) and type(left) in (int, str, bool) and "in" not in symbol:
        if type(left) is str and type(right) is str and symbol not in _ORDERS:
            left, right = as_date(left), as_date(right)
        return _ORDERS[symbol](left, right) if symbol in _ORDERS else (left == right) == (symbol == "==")
    if symbol in ("in", "not in"):
        if has_random_length(left):
            return over_elements(
                context, "`in`", [left], lambda block: compare(context, symbol, block, right)
            )
        found = _membership(context, left, right)
        table = left if is_keyed(left) and found.shape[:1] == (len(left),) else None
        return with_keys(table, found if symbol == "in" else negation(found))
    if symbol in _ORDERS:
        if tuple in (type(left), type(right)):
            raise PplError(f"`{symbol}` cannot order tuples")
        a, b = (left, right) if "<" in symbol else (right, left)
        order = build.at_most if "=" in symbol else build.less
        return keyed(
            lambda x, y: integers.ordered(context, symbol, order, x, y), f"`{symbol}`", a, b, context=context
        )
    equal = equal_values(context, left, right)
    return equal if symbol == "==" else keyed(negation, "`!=`", equal, context=context)


def constant_truth(tensor: Tensor) -> bool | None:
    """A single condition's value, if it is the same in every world and round."""
    if tensor.node.always(1) or tensor.node.always(0):
        return tensor.node.always(1)
    return None


def refuse_if_per_round(tensor: Tensor) -> None:
    if tensor.depth and tensor.node.value is not None:
        raise UnrollNeededError
