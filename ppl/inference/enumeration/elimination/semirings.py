"""The number systems of elimination: logarithms, rescaled floats and exact fractions."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.enumeration.arithmetic import exact_ratio, sum_by

_SMALL = 256  # below this, the number of NumPy calls matters more than their speed
_INFINITE = 1e290  # stands for an infinite log weight; any number of them still have a finite sum


def absorbable(log_weights: Array) -> Array:
    """Log weights that give zero when multiplied by zero, so that other evidence can exclude any world.

    Invalid parameters occur only in worlds that checks have shown to be impossible.
    """
    weights = np.fmax(log_weights, -np.inf)
    return np.minimum(weights, _INFINITE, out=weights)


def with_infinities(log_totals: Array) -> Array:
    """Totals of `absorbable` weights, infinite again where no evidence has excluded an infinite weight."""
    return np.where(log_totals > _INFINITE / 2, np.inf, log_totals)


def sum_axes(x: Array, summed: Sequence[bool]) -> Array:
    """Sum the marked leading axes away. Matrix products do that far faster than sums over short axes."""
    if x.size < 8 * _SMALL or x.dtype == object:
        return np.asarray(np.add.reduce(x, tuple([axis for axis, goes in enumerate(summed) if goes])))
    marks = [*summed, *[False] * (x.ndim - len(summed))]
    kept, before, after = [size for size, goes in zip(x.shape, marks) if not goes], 1, x.size
    for goes, run in groupby(zip(marks, x.shape), key=lambda each: each[0]):
        size = math.prod(each[1] for each in run)
        after //= size
        if not goes:
            before *= size
        elif after == 1:
            x = x.reshape(before, size) @ np.ones(size)
        elif size * after <= 64:
            x = x.reshape(before, size * after) @ np.tile(np.eye(after), (size, 1))
        else:
            x = np.ones(size) @ x.reshape(before, size, after)
    return x.reshape(kept)


class LogSemiring:
    """Never underflows, and can maximise as well as sum."""

    one: Array = np.zeros(())
    zero = -math.inf
    times: np.ufunc = np.add

    def prepare(self, table: Array) -> tuple[Array, float]:
        return table, 0.0

    def rescale(self, message: Array) -> tuple[Array, float]:
        return message, 0.0

    def fold(self, x: Array, maximise: bool) -> Array:
        """Over the first axis."""
        if maximise:
            return np.asarray(x.max(axis=0))
        if x.size < _SMALL:
            return np.asarray(np.logaddexp.reduce(x, axis=0))
        top = np.maximum(x.max(axis=0), -1e300)
        shifted = x - top
        return np.asarray(np.log(np.exp(shifted, out=shifted).sum(axis=0)) + top)

    def fold_at(self, values: Array, targets: Array, size: int, maximise: bool) -> Array:
        top = np.full(size, -np.inf if maximise else -1e300)
        np.maximum.at(top, targets, values)
        if maximise:
            return top
        shifted = top.take(targets)
        np.subtract(values, shifted, out=shifted)
        return np.asarray(np.log(np.bincount(targets, np.exp(shifted, out=shifted), size)) + top)

    def ratio(self, marginal: Array, message: Array) -> Array:
        return np.asarray(np.fmax(np.log(marginal) - message, -np.inf))

    def probabilities(self, x: Array) -> Array:
        return np.exp(x)


class RationalSemiring(LogSemiring):
    one = np.ones((), object)
    zero = 0
    times = np.multiply

    def fold(self, x: Array, maximise: bool) -> Array:
        return x.max(axis=0) if maximise else sum_axes(x, [True])

    def fold_at(self, values: Array, targets: Array, size: int, maximise: bool) -> Array:
        if not maximise:
            return sum_by(values, targets, size)
        top = np.zeros(size, values.dtype)
        np.maximum.at(top, targets, values)
        return top

    def ratio(self, marginal: Array, message: Array) -> Array:
        return exact_ratio(marginal, message)

    def probabilities(self, x: Array) -> Array:
        return x


class ScaledSemiring(RationalSemiring):
    """Several times faster than logarithms on large tables, but an underflow must be caught."""

    one = np.ones(())

    def prepare(self, table: Array) -> tuple[Array, float]:
        top = max(float(table.max()), -1e300)
        if top == _INFINITE:
            raise FloatingPointError("beside an infinite weight, all others underflow")
        return np.exp(table - top), top

    def rescale(self, message: Array) -> tuple[Array, float]:
        top = float(message.max())
        if top == 0 or 1e-20 < top < 1e20:
            return message, 0.0
        return message / top, math.log(top)

    def ratio(self, marginal: Array, message: Array) -> Array:
        return np.divide(marginal, message, out=np.zeros(message.shape), where=message > 0)
