"""Functions that work element by element."""

import math
from itertools import accumulate
from operator import mul

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import as_exact, constant
from ppl.graph.operation import Kind, Operation
from ppl.graph.ops import elementwise
from ppl.interpreter import arithmetic
from ppl.interpreter.arithmetic import keyed, truth
from ppl.interpreter.builtins.registry import builtin, register
from ppl.interpreter.context import Context
from ppl.interpreter.integers import require_nearly_always
from ppl.interpreter.pairing import paired, with_keys
from ppl.interpreter.values import selection
from ppl.interpreter.values.arrays import array_of, maybe_tensor, numbers, tensor_of, whole_number
from ppl.interpreter.values.padded import whole
from ppl.interpreter.values.types import Tensor, Value, described

_LARGEST_FACTORIAL = 5000  # all up to n are worked out, and they hold about n^2 digits between them


def _elementwise(
    name: str, op: Operation, doc: str, lower: float = -math.inf, upper: float = math.inf
) -> None:
    at_least = "zero or more, never negative" if lower == 0 else f"at least {lower}"
    limits = f"between {lower} and {upper}" if upper < math.inf else at_least

    def compute(context: Context, x: Tensor) -> Tensor:
        if x.node.bounds[0] < lower or x.node.bounds[1] > upper:
            inside = build.both(build.at_most(lower, x.node), build.at_most(x.node, upper))
            context.require(x.like(inside), f"the argument of {name} must be {limits}", of=x)
        return context.compute(op, x)

    register(
        name, doc, lambda context, x: keyed(lambda tensor: compute(context, tensor), name, x, context=context)
    )


_elementwise("abs", elementwise.ABSOLUTE, "The absolute value.")
_elementwise("sqrt", elementwise.SQRT, "The square root.", lower=0)
_elementwise("exp", elementwise.EXP, "e to the power x.")
_elementwise("log", elementwise.LOG, "The natural logarithm.", lower=0)
_elementwise("log2", elementwise.LOG2, "The logarithm to base 2.", lower=0)
_elementwise("log10", elementwise.LOG10, "The logarithm to base 10.", lower=0)
_elementwise("log1p", elementwise.LOG1P, "log(1 + x), accurate for small x.", lower=-1)
_elementwise("expm1", elementwise.EXPM1, "exp(x) - 1, accurate for small x.")
_elementwise("sin", elementwise.SIN, "The sine of an angle in radians.")
_elementwise("cos", elementwise.COS, "The cosine of an angle in radians.")
_elementwise("tan", elementwise.TAN, "The tangent of an angle in radians.")
_elementwise("tanh", elementwise.TANH, "The hyperbolic tangent.")
_elementwise("floor", elementwise.FLOOR, "The greatest whole number that is not above x.")
_elementwise("ceil", elementwise.CEIL, "The least whole number that is not below x.")
_elementwise("logit", elementwise.LOGIT, "The log odds of a probability.", lower=0, upper=1)
_elementwise("sigmoid", elementwise.SIGMOID, "The probability with log odds x.")
_elementwise("softplus", elementwise.SOFTPLUS, "log(1 + exp(x)), without overflow.")
_elementwise("lgamma", elementwise.LGAMMA, "The logarithm of the gamma function.")
_elementwise("erf", elementwise.ERF, "The error function.")


@builtin
def round_(context: Context, x: Value, digits: Value = 0) -> Value:
    """The nearest whole number, or number with that many decimals; a half goes to the even one."""
    places = whole_number(digits, "the number of digits")
    if places:
        scale = arithmetic.arithmetic(context, "^", 10, places)
        return arithmetic.arithmetic(
            context, "/", round_(context, arithmetic.arithmetic(context, "*", x, scale)), scale
        )
    return keyed(lambda tensor: context.compute(elementwise.ROUND, tensor), "round", x, context=context)


@builtin
def choose(context: Context, n: Value, k: Value) -> Value:
    """The number of ways to choose k of n."""

    def compute(top: Tensor, bottom: Tensor) -> Tensor:
        context.require(top.like(build.at_most(0, top.node)), "choose's n must be zero or more", of=top)
        most, (fewest_taken, most_taken) = top.node.bounds[1], bottom.node.bounds
        is_huge = most > 10**5 and min(most_taken, most - fewest_taken) > 10**4
        if is_huge and not (top.node.sources or bottom.node.sources):
            raise PplError("this number is too large", hint="lgamma gives its logarithm")
        if top.node.kind < Kind.REAL and most > 40 and not top.node.sources and top.node.size < 10**5:
            top = top.like(constant(as_exact(top.node.value), Kind.INT, top.node.missing))
        return context.compute(elementwise.CHOOSE, top, bottom)

    return keyed(compute, "choose", n, k, context=context)


@builtin
def factorial(context: Context, n: Value) -> Value:
    """The product of the whole numbers from 1 to n."""

    def compute(tensor: Tensor) -> Tensor:
        node, hint = tensor.node, "lgamma(n + 1) gives its logarithm"
        if node.smooth:
            raise PplError("factorial's n must be a whole number, but this is continuous", hint=hint)
        context.require(arithmetic.is_whole(tensor), "factorial's n must be a whole number", of=tensor)
        context.require(tensor.like(build.at_most(0, node)), "factorial's n must be zero or more", of=tensor)
        fits = tensor.like(build.at_most(node, _LARGEST_FACTORIAL))
        require_nearly_always(context, fits, f"factorial's n must be at most {_LARGEST_FACTORIAL:,}", hint)
        last = round(min(max(node.bounds[1], 1), _LARGEST_FACTORIAL)) if node.size else 1
        table = numbers([1, *accumulate(range(1, last + 1), mul)], "factorial")
        return selection.picked(table, tensor.like(build.minimum(build.maximum(whole(node), 0), last)))

    return keyed(compute, "factorial", n, context=context)


@builtin
def where(context: Context, condition: Value, a: Value, b: Value) -> Value:
    """a where the condition holds and b elsewhere, element by element."""
    then, otherwise = maybe_tensor(a), maybe_tensor(b)
    if then is None or otherwise is None or tuple in (type(a), type(b)):
        test = truth(context, condition)
        if test.shape:
            raise PplError(f"an array condition cannot choose {described(b if then else a)}")
        return selection.select(test, a, b)
    table, (test, then, otherwise) = paired("where", [condition, a, b], context, tensor_of)
    return with_keys(table, selection.where(truth(context, test), then, otherwise))


@builtin
def is_missing(context: Context, x: Value) -> Value:
    """Whether a value is missing from the data, or is computed from one that is, element by element."""
    if isinstance(x, tuple | list):
        flags = [is_missing(context, item) for item in x]
        return tuple(flags) if type(x) is tuple else array_of(flags)
    table, (tensor,) = paired("is_missing", [x], context, tensor_of)
    gaps = context.as_supplied(tensor).node.missing
    flags_node = constant(np.broadcast_to(False if gaps is None else gaps, tensor.node.shape))
    return with_keys(table, Tensor(flags_node, tensor.depth))
