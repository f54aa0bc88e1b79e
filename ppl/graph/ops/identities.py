"""Identities that undo or see through increasing functions, whose floats saturate, underflow or overflow.

They hold wherever the original is defined. Its domain is checked on its arguments, so no check is lost.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Kind, Operand, Operation
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.elementwise import (
    ADD,
    EXP,
    LOG,
    LOG1P,
    MULTIPLY,
    NEGATE,
    POWER,
    SIGMOID,
    SOFTPLUS,
    SUBTRACT,
)

_DEPTH = 5  # enough for an index of a maximum of a sort; chains of choices are not followed to their start
_LOGARITHMS = (LOG, elementwise.LOG2, elementwise.LOG10)
_EXTREMES = (elementwise.MINIMUM, elementwise.MAXIMUM, structural.LEAST, structural.GREATEST)


class Call(NamedTuple):
    """An expression that is yet to be built."""

    op: Operation
    args: Sequence[Expression]


Expression = Call | Operand | float


class _Peeled(NamedTuple):
    """A value as an increasing function of another. A power's function is told by its base."""

    function: Hashable
    inner: Expression


def _call(op: Operation, *args: Expression) -> Call:
    return Call(op, args)


def _number(x: Operand) -> float | None:
    return x.bounds[0] if x.value is not None and not x.shape else None


def same(a: Operand, b: Operand, depth: int = 8) -> bool:
    """Whether two values are plainly the same, as `x[0]` is when it is written twice."""
    if a is b:
        return True
    if a.shape != b.shape or a.op.source or not depth:
        return False
    if a.value is not None or b.value is not None:
        return a.value is not None and b.value is not None and np.array_equal(a.value, b.value)
    return a.op.key == b.op.key and all(same(x, y, depth - 1) for x, y in zip(a.args, b.args))


def chosen_from(x: Operand) -> Sequence[int]:
    """The arguments whose elements it only selects, so that an increasing function commutes with it."""
    if x.op.moves or isinstance(x.op, structural.Sort):
        return [0]
    if x.op is elementwise.SELECT:
        return [1, 2]
    return range(len(x.args)) if x.op in _EXTREMES or isinstance(x.op, structural.Join) else []


def _is_normaliser(x: Operand) -> bool:
    """The one number that a softmax takes from all of its exponents."""
    while x.op.moves and math.prod(x.args[0].shape) == 1:
        x = x.args[0]
    return x.op is structural.LOG_SUM_EXP and not x.shape


def _peeled(x: Operand, depth: int = _DEPTH) -> _Peeled | None:
    if x.op.inverse is not None:
        return _Peeled(x.op, x.args[0])
    if x.op is POWER and (base := _number(x.args[0])) is not None and 1 < base < math.inf:
        return _Peeled(base, x.args[1])
    if x.op is SUBTRACT and x.shape == x.args[0].shape and _is_normaliser(x.args[1]):
        return _Peeled(id(x.args[1]), x.args[0])
    function, args = None, dict[int, Expression]()
    for position in chosen_from(x) if depth else ():
        own = _peeled(x.args[position], depth - 1)
        if own is None or function not in (None, own.function):
            return None
        function, args[position] = own
    if function is None:
        return None
    return _Peeled(function, Call(x.op, [args.get(position, arg) for position, arg in enumerate(x.args)]))


def _argument_of(function: Operation, x: Operand) -> Expression | None:
    peeled = _peeled(x)
    return peeled.inner if peeled is not None and peeled.function is function else None


def _affine_step(x: Operand) -> tuple[Hashable, Operand, bool] | None:
    """For a shift or a scaling by a number: which it is, its argument, and whether it keeps the order."""
    if x.op is NEGATE:
        return x.op, x.args[0], False
    if x.op not in (ADD, SUBTRACT, MULTIPLY, elementwise.DIVIDE):
        return None
    position = 0 if x.args[0].value is None else 1
    number = _number(x.args[1 - position])
    if not number or not math.isfinite(number) or not x.op.linear_group([position]):
        return None
    rises = x.op.signs[position] > 0 if x.op.signs else number > 0
    return (x.op, number, rises), x.args[position], rises


def _without_common_steps(a: Operand, b: Operand) -> tuple[Operand, Operand]:
    """Two values that compare as these do."""
    for _ in range(_DEPTH):
        first = _affine_step(a)
        second = first and _affine_step(b)
        if first is None or second is None or first[0] != second[0]:
            break
        a, b = (first[1], second[1]) if first[2] else (second[1], first[1])
    return a, b


def _compared(op: Operation, a: Operand, b: Operand) -> Expression | None:
    if a.op is SUBTRACT and _number(b) == 0:
        a, b = a.args
    elif b.op is SUBTRACT and _number(a) == 0:
        b, a = b.args
    if a.value is not None or b.value is not None:
        return None
    a, b = _without_common_steps(a, b)
    first = _peeled(a)
    second = first and _peeled(b)
    if first is None or second is None or first.function != second.function:
        return None
    is_dense = op is elementwise.EQUAL and a.kind == Kind.REAL
    return _call(elementwise.TIE if is_dense else op, first.inner, second.inner)


def _log_one_plus(x: Operand, sign: int = 1) -> Expression | None:
    if x.op is NEGATE:
        return _log_one_plus(x.args[0], -sign)
    inner = _argument_of(EXP if sign > 0 else SIGMOID, x)
    if inner is None:
        return None
    return _call(SOFTPLUS, inner) if sign > 0 else _call(NEGATE, _call(SOFTPLUS, inner))


def _log(x: Operand) -> Expression | None:
    if (peeled := _peeled(x)) is not None:
        if peeled.function is SIGMOID:
            return _call(NEGATE, _call(SOFTPLUS, _call(NEGATE, peeled.inner)))
        return peeled.inner if peeled.function is EXP else None
    if x.op is structural.SUM and (inner := _argument_of(EXP, x.args[0])) is not None:
        return _call(structural.LOG_SUM_EXP, inner)
    if x.op not in (ADD, SUBTRACT):
        return None
    a, b = x.args
    if _number(a) == 1:
        return _log_one_plus(b, x.op.signs[1])
    if x.op is ADD and _number(b) == 1:
        return _log_one_plus(a)
    first, second = _argument_of(EXP, a), _argument_of(EXP, b)
    if x.op is SUBTRACT or first is None or second is None:
        return None
    return _call(elementwise.LOG_ADD_EXP, first, second)


def _logarithm(op: Operation, x: Operand) -> Expression | None:
    peeled = _peeled(x)
    if peeled is not None and isinstance(peeled.function, float):
        return _call(MULTIPLY, peeled.inner, _call(op, peeled.function))
    natural = _log(x)
    return natural if natural is None or op is LOG else _call(MULTIPLY, natural, _call(op, math.e))


def _logistic(numerator: Operand, denominator: Operand) -> Expression | None:
    """`1 / (1 + exp(-x))` or `exp(x) / (1 + exp(x))`."""
    if denominator.op is not ADD or 1 not in map(_number, denominator.args):
        return None
    power = denominator.args[_number(denominator.args[0]) == 1]
    if power.op is not EXP or power.value is not None:
        return None
    if _number(numerator) == 1:
        return _call(SIGMOID, _call(NEGATE, power.args[0]))
    return _call(SIGMOID, power.args[0]) if same(numerator, power) else None


def _complement(p: Operand) -> Expression | None:
    """`1 - p`, which would round to 0 long before it is."""
    if p.op is SUBTRACT and _number(p.args[0]) == 1 and p.args[1].kind == Kind.REAL == p.kind:
        return p.args[1]
    if p.op is SIGMOID:
        return _call(SIGMOID, _call(NEGATE, p.args[0]))
    other = p.args[0].op.other_tail() if p.op is EXP else None
    return None if other is None else _call(EXP, Call(other, p.args[0].args))


def simpler(op: Operation, args: Sequence[Operand]) -> Expression | None:
    """The same value, computed without a step that would lose it; None if there is no such step."""
    if op in elementwise.COMPARISONS:
        return _compared(op, *args)
    if isinstance(op, structural.ArgSort):
        peeled = _peeled(args[0])
        return peeled and _call(op, peeled.inner)
    if op is elementwise.DIVIDE:
        return _logistic(*args)
    if op is SUBTRACT:
        return _complement(args[1]) if _number(args[0]) == 1 else None
    if op.inverse is None:
        return None
    if (inner := _argument_of(op.inverse, args[0])) is not None:
        return inner
    if op in _LOGARITHMS:
        return _logarithm(op, args[0])
    return _log_one_plus(args[0]) if op is LOG1P else None
