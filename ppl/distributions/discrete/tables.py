"""Families that list their values, each with its probability."""

from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import PairHook, instance
from ppl.distributions.domains import EXTENDED, LOGARITHM, NON_NEGATIVE, SHARE, SOME_WEIGHT, SUMS_TO_ONE
from ppl.distributions.family import Algebra, Family, Parameter, Position, Requirement, literal
from ppl.distributions.numerics.arrays import floats, gather, vector_length
from ppl.distributions.numerics.moments import weighted_moments, weighted_sum
from ppl.distributions.numerics.special import (
    EPSILON,
    TINY,
    log_ratio,
    log_softmax,
    logsumexp,
    nearly_equal,
    ratio,
    snap_to_whole,
)
from ppl.distributions.numerics.tails import both_tails, from_smaller_tail
from ppl.distributions.numerics.types import EVERYWHERE, Array, Indices, Mask, Pair, Real, Shape
from ppl.distributions.univariate import ROUND_OFF, Univariate

LOGITS = Parameter("logit", LOGARITHM, [-0.4, 0.9, 0.2], rank=1)
SOME_LOGIT = Requirement("logit must not all be -inf", ("logit",), lambda z: np.max(z, axis=-1) > -np.inf)


def distinct(values: Array) -> Array:
    """The sorted values, with one for each run of nearly equal ones, and no NaN."""
    values = np.unique(values[~np.isnan(values)])
    return np.concatenate([values[:1], values[1:][~nearly_equal(values[1:], values[:-1])]])


def _count_below(ordered: Array, x: Array, inclusive: bool = False) -> Indices:
    if ordered.size == ordered.shape[-1]:
        return np.searchsorted(ordered.ravel(), x, side="right" if inclusive else "left")
    return cast(Indices, (ordered <= x[..., None] if inclusive else ordered < x[..., None]).sum(axis=-1))


def _running_total(weights: Array) -> Array:
    return np.concatenate([np.zeros_like(weights[..., :1]), np.cumsum(weights, axis=-1)], axis=-1)


def choose(u: Array, weights: Array) -> Indices:
    """The first index, of positive weight, at which the running share of the weights reaches u."""
    totals = np.cumsum(weights, axis=-1)
    return _count_below(totals / totals[..., -1:], np.maximum(u, TINY))


def nearest_index(x: Array, count: int) -> Indices:
    return cast(Indices, np.rint(np.fmin(np.fmax(x, 0), count - 1)).astype(np.intp))


def on_indices(x: Array, index: Indices, log_mass: Array) -> Array:
    """The log mass of the nearest index, where x is that index."""
    if (index == x).all():
        return log_mass
    return np.where(index == snap_to_whole(x), log_mass, np.where(np.isnan(x), np.nan, -np.inf))


class Tabulated(Univariate):
    discrete = True
    finite = True
    _table: PairHook  # values and their probabilities, along the last axis
    _exact_table: Callable[..., Iterable[tuple[Any, Any]]]

    def _sorted(self, *parameters: Array) -> Pair:
        values, weights = self._table(*parameters)
        if values.ndim == 1:
            order = np.argsort(values)
            return values[order], weights[..., order]
        values, weights = np.broadcast_arrays(values, weights)
        order = np.argsort(values, axis=-1)
        return np.take_along_axis(values, order, axis=-1), np.take_along_axis(weights, order, axis=-1)

    def valid(self, *parameters: Array) -> Mask:
        return super().valid(*parameters) & SOME_WEIGHT.holds(self._table(*floats(*parameters))[1])

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        return EVERYWHERE

    def snap(self, x: Array, *parameters: Array) -> Array:
        values = np.sort(self._table(*parameters)[0], axis=-1)
        # The greatest of the nearly equal values, so that the CDF there includes them all.
        for reach in (0, 8 * EPSILON):
            count = _count_below(values, x + np.abs(x) * reach if reach else x, inclusive=True)
            nearest = gather(values, np.maximum(count - 1, 0))
            x = np.where(nearly_equal(x, nearest), nearest, x)
        return x

    def _mass(self, x: Array, values: Array, weights: Array) -> Array:
        length = values.shape[-1]
        if length <= 32 or values.size > length or weights.size > length:
            return cast(Array, (nearly_equal(x[..., None], values) * weights).sum(axis=-1))
        values, index = np.unique(values.ravel(), return_inverse=True)
        totals, start, mass = np.bincount(index, weights.ravel()), np.searchsorted(values, x), np.zeros(())
        for at, step in ((start, 1), (start - 1, -1)):
            while (
                hit := (at >= 0) & (at < len(values)) & nearly_equal(x, values.take(at, mode="clip"))
            ).any():
                mass, at = mass + hit * totals.take(at, mode="clip"), at + step
        return mass

    def _masses_by_search(self, x: Array, *parameters: Array) -> Array:
        values, weights = self._table(*parameters)
        unknown = np.isnan(x) | np.isnan(values).any(axis=-1)
        return np.where(unknown, np.nan, np.log(self._mass(x, values, weights)))

    _log_density: Callable[..., Array] = _masses_by_search

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        values, weights = self._sorted(*parameters)
        count = _count_below(values, x, inclusive=True)
        below = gather(_running_total(weights), count)
        above = gather(_running_total(weights[..., ::-1]), values.shape[-1] - count)
        return both_tails(log_ratio(np.minimum(below, above), below + above), below < above)

    def _log_between(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        values, weights = self._table(*parameters)
        lower, upper = (self.snap(end, *parameters)[..., None] for end in (lower, upper))
        total = (((values > lower) & (values <= upper)) * weights).sum(axis=-1)
        return np.where(np.isnan(lower[..., 0]) | np.isnan(upper[..., 0]), np.nan, np.log(total))

    def _quantile(self, q: Array, *parameters: Array) -> Array:
        values, weights = self._sorted(*parameters)
        greatest = np.where(weights > 0, values, -np.inf).max(axis=-1)
        return np.where(q == 1, greatest, gather(values, choose(q * (1 - ROUND_OFF), weights)))

    def _sample(self, generator: Generator, shape: Shape, *parameters: Array) -> Array:
        values, weights = self._table(*parameters)
        return gather(values, choose(generator.random(shape), weights))

    def _moments(self, *parameters: Array) -> Pair:
        values, weights = self._table(*parameters)
        return weighted_moments(weights, values, axis=-1)

    def _columns(self, *parameters: Array) -> list[Array]:
        """The values and their weights, each [value, copies...]."""
        return [np.moveaxis(part, -1, 0) for part in np.broadcast_arrays(*self._sorted(*parameters))]

    def quadrature_rule(self, lower: Array, upper: Array, breaks: Array | None, *parameters: Array) -> Pair:
        values, weights = self._columns(*parameters)
        lower, upper = self.snap(self.just_below(lower), *parameters), self.snap(upper, *parameters)
        return values, np.log(((values > lower) & (values <= upper)) * weights)

    def breakpoints(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        return np.clip(np.stack(self.support(*parameters)), lower, upper)

    def _mode(self, *parameters: Array) -> Array:
        values, _ = self._columns(*parameters)
        masses = self._log_density(values, *parameters)
        return cast(Array, np.where(masses >= masses.max(axis=0) - ROUND_OFF, values, np.inf).min(axis=0))

    def _entropy(self, *parameters: Array) -> Array:
        values, weights = self._columns(*parameters)
        logs = self._log_density(values, *parameters)
        # The log of a mass near 1 has its digits only in the other masses.
        common = logs > -1e-3
        rest = np.where(common, 0.0, weights).sum(axis=0)
        return 0 - weighted_sum(weights, np.where(common, np.log1p(-rest), logs))

    def outcomes(self, limit: int, *parameters: Array) -> Array | None:
        values = distinct(self._table(*floats(*parameters))[0])
        return values if len(values) <= limit else None

    def exact_within(self, lower: Any, upper: Any, *parameters: Any) -> Fraction | None:
        table = list(self._exact_table(*parameters))
        inside = sum(weight for value, weight in table if lower <= value <= upper)
        return Fraction(inside) / Fraction(sum(weight for _, weight in table))

    def _to_scipy(self, stats: ModuleType, *parameters: Array) -> object:
        if self.copies(*parameters):
            return None
        values, weights = self._table(*parameters)
        values, index = np.unique(values, return_inverse=True)
        return stats.rv_discrete(values=(values, np.bincount(index, weights) / weights.sum()))()


class Categorical(Tabulated):
    """One of the indices of an array of probabilities, or one of the keys of a map of them."""

    name = "Categorical"
    categorical = True
    signature: tuple[Parameter, ...] = (
        Parameter("p", SHARE, [0.2, 0.5, 0.3], rank=1),
        Parameter("weights", NON_NEGATIVE, [2, 5, 3], rank=1, replaces="p"),
        LOGITS._replace(replaces="p"),
    )
    requirements: tuple[Requirement, ...] = (SUMS_TO_ONE, SOME_WEIGHT, SOME_LOGIT)
    support_text = "0, 1, ..., K - 1, or the keys of a map"
    whole = True
    lower_end = 0.0
    upper_end = None

    def canonical(self, written: Mapping[str, Any], algebra: Algebra) -> tuple[Family, tuple[Any, ...]]:
        if "logit" in written:
            return instance(CategoricalLogit), (written["logit"],)
        return self, (algebra.normalise(written["weights"]) if "weights" in written else written["p"],)

    def event_shape(self, *shapes: Shape) -> Shape:
        vector_length("p", shapes[0])
        return ()

    def _ends(self, p: Array) -> tuple[Real, Real]:
        return 0.0, p.shape[-1] - 1.0

    def _table(self, p: Array) -> Pair:
        return np.arange(p.shape[-1], dtype=np.float64), p

    def _exact_table(self, p: Any) -> Iterable[tuple[Any, Any]]:
        return enumerate(p)

    def snap(self, x: Array, *parameters: Array) -> Array:
        return snap_to_whole(x)

    def _index(self, x: Array, p: Array) -> Indices:
        return nearest_index(x, p.shape[-1])

    def _log_density(self, x: Array, p: Array) -> Array:
        index = self._index(x, p)
        many_values = np.broadcast(x, p[..., 0]).size > p.size
        value = gather(np.log(p), index) if many_values else np.log(gather(p, index))
        return on_indices(x, index, value)

    def _gradient(self, position: int, x: Array, p: Array) -> Array:
        chosen = self._index(x, p)[..., None] == np.arange(p.shape[-1])
        return ratio(chosen.astype(np.float64), p)


class CategoricalLogit(Categorical):
    """A Categorical draw, by the logs of its weights."""

    name = "CategoricalLogit"
    categorical = False
    signature = (LOGITS,)
    requirements = (SOME_LOGIT,)

    def index_count(self, *shapes: Shape) -> int:
        return shapes[0][-1]

    def _table(self, p: Array) -> Pair:
        return super()._table(np.exp(log_softmax(p)))

    def _log_density(self, x: Array, p: Array) -> Array:
        index = self._index(x, p)
        return on_indices(x, index, gather(log_softmax(p), index))

    def _gradient(self, position: int, x: Array, p: Array) -> Array:
        logs = log_softmax(p)
        chosen = self._index(x, p)[..., None] == np.arange(p.shape[-1])
        return np.where(chosen, -np.expm1(logs), -np.exp(logs))

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        logs = log_softmax(parameters[0])
        is_below = np.arange(logs.shape[-1]) <= x[..., None]
        below, above = (logsumexp(np.where(side, logs, -np.inf), -1) for side in (is_below, ~is_below))
        return from_smaller_tail(below, above)

    def _log_between(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        return self._between_by_tails(lower, upper, *parameters)

    def exact_within(self, lower: Any, upper: Any, *parameters: Any) -> None:
        return None

    def text(self, *parameters: Array) -> str:
        return f"Categorical(logit={literal(parameters[0])})"


class Empirical(Tabulated):
    """One of the given values, all equally likely unless they are weighted."""

    name = "Empirical"
    signature = (
        Parameter("values", EXTENDED, [2.5, -1, 4, 2.5], rank=1),
        Parameter("weights", NON_NEGATIVE, [0.125, 0.25, 0.375, 0.25], rank=1, default=1.0),
    )
    requirements = (SOME_WEIGHT,)
    support_text = "the given values"
    lower_end = None
    upper_end = None

    def canonical(self, written: Mapping[str, Any], algebra: Algebra) -> tuple[Family, tuple[Any, ...]]:
        return self, (written["values"], algebra.normalise(written["weights"]))

    def event_shape(self, *shapes: Shape) -> Shape:
        values, weights = vector_length("values", shapes[0]), vector_length("weights", shapes[1])
        if values != weights:
            raise ValueError(f"values has length {values} but weights has length {weights}")
        return ()

    def _ends(self, values: Array, weights: Array) -> Pair:
        return values.min(axis=-1), values.max(axis=-1)

    def _table(self, values: Array, weights: Array) -> Pair:
        return values, weights

    def _exact_table(self, values: Any, weights: Any) -> Iterable[tuple[Any, Any]]:
        return zip(values, weights)

    def _gradient(self, position: int, x: Array, values: Array, weights: Array) -> Array:
        if position == 1:
            return np.zeros(values.shape[-1])
        return nearly_equal(x[..., None], values) / np.asarray(self._mass(x, values, weights))[..., None]


class Dirac(Tabulated):
    """Always the given value."""

    name = "Dirac"
    signature = (Parameter("value", EXTENDED, 1.5),)
    support_text = "the given value"
    lower_end = Position(0)
    upper_end = Position(0)

    def _table(self, value: Array) -> Pair:
        return np.asarray(value)[..., None], np.ones(1)

    def _exact_table(self, value: Any) -> Iterable[tuple[Any, Any]]:
        return [(value, 1)]

    def _log_density(self, x: Array, value: Array) -> Array:
        return np.where(np.isnan(x) | np.isnan(value), np.nan, np.where(nearly_equal(x, value), 0.0, -np.inf))

    def _gradient(self, position: int, x: Array, value: Array) -> Array:
        return np.zeros(())
