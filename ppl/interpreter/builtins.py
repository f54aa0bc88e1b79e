"""The built-in functions. Each takes the context, then the arguments as they are written."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ppl.errors import PplError
from ppl.graph import build, elementwise, linear_algebra, structural
from ppl.graph.node import MAX_ELEMENTS, TooManyElementsError, apply, constant
from ppl.graph.operation import Kind, Operation
from ppl.graph.stochastic import FamilyMethod
from ppl.interpreter import arithmetic, selection
from ppl.interpreter.arithmetic import divide, keyed, truth, unwrapped
from ppl.interpreter.arrays import (
    array_of,
    concatenated,
    elements,
    known,
    length,
    lifted,
    maybe_tensor,
    members,
    numbers,
    recoded,
    shape_from,
    values_of,
    whole_number,
)
from ppl.interpreter.constructors import as_law, numerical
from ppl.interpreter.context import Context
from ppl.interpreter.drawing import sample as draw_from
from ppl.interpreter.observing import density_at
from ppl.interpreter.values import Map, Tensor, Value, as_key, described, shown_shape, simplified

Builtin = Callable[..., Value]
BUILTINS: dict[str, Builtin] = {}
F = TypeVar("F", bound=Builtin)


def builtin(function: F) -> F:
    BUILTINS[function.__name__.rstrip("_")] = function
    return function


def _register(name: str, doc: str, function: Builtin) -> None:
    function.__doc__ = doc
    BUILTINS[name] = function


def _elementwise(
    name: str, op: Operation, doc: str, lower: float = -math.inf, upper: float = math.inf
) -> None:
    def compute(context: Context, x: Tensor) -> Tensor:
        if x.node.bounds[0] < lower or x.node.bounds[1] > upper:
            inside = build.both(build.at_most(lower, x.node), build.at_most(x.node, upper))
            limits = (
                f"between {lower} and {upper}"
                if upper < math.inf
                else "zero or more, never negative"
                if lower == 0
                else f"at least {lower}"
            )
            context.require(x.like(inside), f"the argument of {name} must be {limits}", of=x)
        return context.compute(op, x)

    _register(name, doc, lambda context, x: keyed(lambda tensor: compute(context, tensor), name, x))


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
    return keyed(lambda tensor: context.compute(elementwise.ROUND, tensor), "round", x)


@builtin
def choose(context: Context, n: Value, k: Value) -> Value:
    """The number of ways to choose k of n."""

    def compute(top: Tensor, bottom: Tensor) -> Tensor:
        context.require(top.like(build.at_most(0, top.node)), "choose's n must be zero or more", of=top)
        if (
            top.node.bounds[1] > 10**5
            and min(bottom.node.bounds[1], top.node.bounds[1] - bottom.node.bounds[0]) > 10**4
            and not (top.node.sources or bottom.node.sources)
        ):
            raise PplError("this number is too large", hint="lgamma gives its logarithm")
        if (
            top.node.kind < Kind.REAL
            and 40 < top.node.bounds[1]
            and not top.node.sources
            and top.node.size < 10**5
        ):
            top = top.like(
                constant(
                    np.asarray(np.frompyfunc(int, 1, 1)(top.node.value), object), Kind.INT, top.node.missing
                )
            )
        return context.compute(elementwise.CHOOSE, top, bottom)

    return keyed(compute, "choose", n, k)


def _along(x: Tensor, axis: Value, name: str) -> Tensor:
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
    return unwrapped(context, reduction, x)


def _reduction(name: str, reduction: structural.Reduce, doc: str) -> None:
    def reduce(context: Context, x: Value, axis: Value = None) -> Value:
        tensor = truth(context, x) if reduction in (structural.ANY, structural.ALL) else numbers(x, name)
        return simplified(_reduced(context, reduction, _along(tensor, axis, name)))

    _register(name, doc, reduce)


_reduction("sum", structural.SUM, "The sum of the elements.")
_reduction("prod", structural.PRODUCT, "The product of the elements.")
_reduction("any", structural.ANY, "Whether some element is true.")
_reduction("all", structural.ALL, "Whether every element is true.")
_reduction("logsumexp", structural.LOG_SUM_EXP, "log(sum(exp(x))), without overflow.")


def _filled(x: Value, axis: Value, name: str, least: int = 1) -> Tensor:
    tensor = _along(numbers(x, name), axis, name)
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
        if type(x) is Map and not x.is_array and numbers(x, name).ndim == 1:
            return selection.gather(array_of(x.key_list()), index)
        return simplified(index)

    _register(name, f"The {doc} element, or the {doc} of several values element by element.", extreme)
    _register(f"arg{name}", f"The first index, or a map's key, of the {doc} element.", position)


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
    along = _along(tensor, axis, name)
    result = function(along) if along.node.size else along
    return (
        result if axis is None else result.like(build.move_axis(result.node, -1, _axis(tensor, axis, name)))
    )


@builtin
def cumsum(context: Context, x: Value, axis: Value = None) -> Value:
    """The running sums."""
    return _keeping_shape(x, axis, "cumsum", lambda t: unwrapped(context, structural.CumulativeSum(), t))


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


@builtin
def sort(context: Context, x: Value, axis: Value = -1) -> Value:
    """The elements in rising order."""
    ranked = _ranked(x, "sort")
    codes = Tensor(ranked.node, ranked.depth)
    return ranked.like(
        _keeping_shape(codes, axis, "sort", lambda t: context.compute(structural.Sort(), t)).node
    )


@builtin
def argsort(context: Context, x: Value, axis: Value = -1) -> Value:
    """The indices that would sort the elements."""
    ranked = _ranked(x, "argsort")
    return _keeping_shape(
        Tensor(ranked.node, ranked.depth), axis, "argsort", lambda t: context.compute(structural.ArgSort(), t)
    )


@builtin
def unique(context: Context, x: Value) -> Value:
    """The different elements, sorted."""
    if type(x) is list and all(as_key(item) is not None for item in x):
        return sorted(set(x), key=repr if len({type(item) for item in x}) > 1 else None)
    ranked = _ranked(x, "unique")
    node = ranked.node
    present = (
        Tensor(constant(node.value[~node.missing], node.kind))
        if node.value is not None and node.missing is not None
        else ranked
    )
    ordered = np.unique(known(present, "the argument of unique").node.value)
    if len(ordered) > 1:
        repeated = build.equal(constant(ordered[1:], node.kind), constant(ordered[:-1], node.kind)).value
        ordered = ordered[np.concatenate([[True], repeated == 0])]
    return Tensor(constant(ordered, node.kind), 0, ranked.labels)


@builtin
def len_(context: Context, x: Value) -> Value:
    """The number of elements, rows or keys."""
    return len(x) if type(x) is str else length(x)


@builtin
def last(context: Context, x: Value) -> Value:
    """The last element, or the member of a family that was bound last."""
    count = length(x)
    if not count:
        raise PplError("this is empty, so it has no last element")
    if type(x) is Map:
        return values_of(x, [count - 1 if x.is_array else x.key_list()[-1]])[0]
    return simplified(x.rows(count - 1)) if isinstance(x, Tensor) else x[-1]


@builtin
def range_(context: Context, start: Value, stop: Value = None, step: Value = 1) -> Value:
    """The whole numbers from start up to, but not including, stop; range(n) starts at 0."""
    stride = whole_number(step, "a range's step")
    if not stride:
        raise PplError("a range's step cannot be 0")
    return arithmetic.integer_range(context, *((0, start) if stop is None else (start, stop)), stride)


@builtin
def zip_(context: Context, first: Value, *others: Value) -> Value:
    """An array of tuples, from arrays of one length."""
    lengths = [length(each) for each in (first, *others)]
    if len(set(lengths)) > 1:
        raise PplError(f"zip needs arrays of one length, but these have {', '.join(map(str, lengths))}")
    return list(zip(*[elements(each) for each in (first, *others)]))


@builtin
def values(context: Context, family: Value) -> Value:
    """The values of a map or family as an array, in order of first binding."""
    if type(family) is Map:
        return members(family) or values_of(family)
    length(family)
    return family


@builtin
def reverse(context: Context, x: Value) -> Value:
    """The elements in the opposite order."""
    count = length(x)
    return x.rows(np.arange(count)[::-1]) if isinstance(x, Tensor) else array_of(elements(x)[::-1])


@builtin
def concat(context: Context, first: Value, *others: Value) -> Value:
    """The arguments joined into one array; a single value counts as an array of one."""
    parts = [part for part in (first, *others) if not (isinstance(part, Tensor) and part.shape == (0,))] or [
        first
    ]
    tensors = [None if type(part) is tuple else maybe_tensor(part) for part in parts]
    blocks = [t if t.shape else t.reshaped((1,)) for t in tensors if t is not None]
    joined = concatenated(blocks) if len(blocks) == len(parts) else None
    if joined is not None:
        return joined
    several = (list, Tensor, Map)
    return [
        item
        for p in parts
        for item in (elements(p) if isinstance(p, several) and getattr(p, "shape", 1) else [p])
    ]


def _sized(*sizes: Value) -> tuple[int, ...]:
    shape = shape_from(sizes[0] if len(sizes) == 1 else tuple(sizes), "an array's size")
    if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise TooManyElementsError(math.prod(size or 1 for size in shape))
    return shape


@builtin
def zeros(context: Context, size: Value, *more: Value) -> Value:
    """An array of zeros."""
    return simplified(Tensor(build.zeros(_sized(size, *more))))


@builtin
def ones(context: Context, size: Value, *more: Value) -> Value:
    """An array of ones."""
    return simplified(Tensor(constant(np.broadcast_to(1.0, _sized(size, *more)), Kind.INT)))


@builtin
def eye(context: Context, n: Value) -> Value:
    """The identity matrix."""
    return Tensor(constant(np.eye(_sized(n, n)[0]), Kind.INT))


@builtin
def diag(context: Context, x: Value) -> Value:
    """The diagonal of a matrix, or the matrix with a vector on its diagonal."""
    tensor = numbers(x, "diag")
    if tensor.ndim == 1:
        identity = eye(context, tensor.shape[0])
        return selection.where(truth(context, identity), tensor, Tensor(constant(0)))
    if tensor.ndim != 2:
        raise PplError(f"diag needs a vector or a matrix, but this has {shown_shape(tensor.shape)}")
    return tensor.like(build.diagonal(tensor.node))


@builtin
def transpose(context: Context, x: Value) -> Value:
    """The array with its axes reversed."""
    tensor = maybe_tensor(x) or numbers(x, "transpose")
    axes = [*range(tensor.depth), *range(tensor.node.ndim - 1, tensor.depth - 1, -1)]
    return simplified(tensor.like(build.transpose(tensor.node, axes)))


@builtin
def outer(context: Context, a: Value, b: Value) -> Value:
    """The matrix of the products a[i] * b[j]."""
    left, right = (_along(numbers(each, "outer"), None, "outer") for each in (a, b))
    return arithmetic.arithmetic(context, "*", left.reshaped((*left.shape, 1)), right)


def _square(x: Value, name: str) -> Tensor:
    matrix = numbers(x, name)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2] or not matrix.shape[-1]:
        raise PplError(f"{name} needs a square matrix, but this is {shown_shape(matrix.shape)}")
    return matrix


def _all_elements(node: Any) -> Any:
    return build.reduce(structural.ALL, node, 2)


@builtin
def inv(context: Context, matrix: Value) -> Value:
    """The inverse of a matrix."""
    square = _square(matrix, "inv")
    result = context.compute(linear_algebra.Inverse(), square)
    if not square.node.smooth:
        sizes = [apply(elementwise.ABSOLUTE, each.node) for each in (square, result)]
        conditioned = _all_elements(build.less(build.matmul(*sizes), 1e15))
        context.require(square.like(conditioned), "this matrix is singular, so it has no inverse")
    return result


@builtin
def solve(context: Context, matrix: Value, b: Value) -> Value:
    """The x for which matrix @ x is b."""
    return arithmetic.matrix_product(context, inv(context, matrix), b)


@builtin
def det(context: Context, matrix: Value) -> Value:
    """The determinant of a matrix."""
    return simplified(context.compute(linear_algebra.Determinant(), _square(matrix, "det")))


@builtin
def cholesky(context: Context, matrix: Value) -> Value:
    """The lower triangular L for which L @ transpose(L) is the matrix."""
    square = _square(matrix, "cholesky")
    lower = context.compute(linear_algebra.Cholesky(), square)
    scale = build.unsqueeze(build.unsqueeze(build.total(apply(elementwise.ABSOLUTE, square.node), 2)))
    error = apply(
        elementwise.ABSOLUTE, build.matmul(lower.node, build.move_axis(lower.node, -1, -2)) - square.node
    )
    holds = square.like(_all_elements(apply(elementwise.AT_MOST, error, 1e-6 * scale)))
    context.require(
        holds,
        "cholesky's matrix must be symmetric and positive definite",
        of=square if square.node.sources else None,
    )
    return lower


@builtin
def where(context: Context, condition: Value, a: Value, b: Value) -> Value:
    """a where the condition holds and b elsewhere, element by element."""
    test, then, otherwise = truth(context, condition), maybe_tensor(a), maybe_tensor(b)
    if then is None or otherwise is None or tuple in (type(a), type(b)):
        if test.shape:
            raise PplError(f"an array condition cannot choose {described(b if then else a)}")
        return selection.select(test, a, b)
    return simplified(selection.where(test, then, otherwise))


@builtin
def sample(context: Context, distribution: Value) -> Value:
    """A draw from a distribution, inside an expression."""
    return draw_from(context, as_law(distribution, "sample"))


@builtin
def pdf(context: Context, distribution: Value, x: Value) -> Value:
    """A distribution's density at x, or its mass if it is discrete."""
    return simplified(density_at(context, as_law(distribution, "pdf"), x, log=False))


@builtin
def logpdf(context: Context, distribution: Value, x: Value) -> Value:
    """The logarithm of a distribution's density or mass at x."""
    return simplified(density_at(context, as_law(distribution, "logpdf"), x, log=True))


def _of_distribution(name: str, method: str, doc: str) -> None:
    def compute(context: Context, distribution: Value, x: Value) -> Value:
        family, parameters = numerical(context, as_law(distribution, name))
        if family.event_rank or not family.proper:
            raise PplError(f"{name} needs a proper distribution of single numbers, not {family.name}")
        at = numbers(x, name)
        if name == "quantile":
            inside = build.both(build.at_most(0, at.node), build.at_most(at.node, 1))
            context.require(at.like(inside), "a quantile's probability must be between 0 and 1", of=at)
        result = context.compute(FamilyMethod(family, method, 1), at, *parameters)
        return simplified(result.like(build.exp(result.node)) if name in ("cdf", "sf") else result)

    _register(name, doc, compute)


_of_distribution("cdf", "log_cdf", "The probability that a draw is at most x.")
_of_distribution("logcdf", "log_cdf", "The logarithm of cdf, accurate in the lower tail.")
_of_distribution("sf", "log_sf", "The probability that a draw is above x.")
_of_distribution("logsf", "log_sf", "The logarithm of sf, accurate in the upper tail.")
_of_distribution("quantile", "quantile", "The least value whose cdf reaches the probability x.")
