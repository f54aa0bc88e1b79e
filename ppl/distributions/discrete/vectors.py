"""Families of vectors with finitely many values."""

import math
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import CheckedFamily, Hook, instance
from ppl.distributions.discrete.base import multichoose
from ppl.distributions.discrete.bounded_counts import BetaBinomial, Hypergeometric
from ppl.distributions.discrete.tables import distinct
from ppl.distributions.discrete.trials import Binomial
from ppl.distributions.domains import COUNT, EXTENDED, POSITIVE, SHARE, SUMS_TO_ONE
from ppl.distributions.family import Family, Parameter, Position, literal
from ppl.distributions.numerics.arrays import (
    floats,
    leading,
    patch,
    sums_after,
    sums_of_others,
    vector_length,
)
from ppl.distributions.numerics.gamma_steps import digamma_step
from ppl.distributions.numerics.matrices import share_covariance
from ppl.distributions.numerics.moments import weighted_moments, weighted_sum
from ppl.distributions.numerics.special import (
    LARGE,
    log1p_ratio,
    log_factorial,
    log_multichoose,
    log_poisson,
    nearly_equal,
    ratio,
    snap_to_whole,
    xlogy,
)
from ppl.distributions.numerics.types import Array, Mask, Pair, Shape


def _average(term: Hook, most: Array, family: Family, *parameters: Array) -> Array:
    """The expectation of a function of a count that is at most `most`."""
    total, stop = np.zeros(()), int(np.max(most, initial=0)) + 1
    block = max(2**18 // max(np.broadcast(*parameters).size, 1), 1)
    for start in range(0, stop, block):
        counts = leading(np.arange(start, min(start + block, stop), dtype=np.float64), *parameters)
        total = total + weighted_sum(np.exp(family.log_density(counts, *parameters)), term(counts))
    return total


def _large_log_multinomial(x: Array, n: Array, p: Array) -> Array:
    """As independent Poisson counts given their sum, in which form no term is large."""
    return cast(Array, log_poisson(x, n[..., None] * p).sum(axis=-1) - log_poisson(n, n))


def _compositions(total: int, length: int) -> Array:
    """Every way to write the total as a sum of `length` counts, in lexicographic order."""
    rows, left = np.empty((1, 0)), np.array([total])
    for _ in range(length - 1):
        parent = np.repeat(np.arange(len(left)), left + 1)
        taken = np.arange(len(parent)) - np.searchsorted(parent, parent)
        rows, left = np.column_stack([rows[parent], taken]), left[parent] - taken
    return np.column_stack([rows, left])


def _apportion(n: Array, weights: Array) -> Array:
    """The multinomial mode: each count in turn goes where it raises the mass most, the last on a tie."""
    counts = np.floor(n[..., None] * weights / weights.sum(axis=-1, keepdims=True) * (1 - 1e-12))
    places = np.arange(weights.shape[-1])
    while (short := counts.sum(axis=-1) < np.minimum(n, 2.0**53)).any():
        gain = weights / (counts + 1)
        best = np.where(gain >= gain.max(axis=-1, keepdims=True) * (1 - 1e-14), places, 0).max(axis=-1)
        counts = counts + (short[..., None] & (places == best[..., None]))
    return cast(Array, counts)


class CountVector(CheckedFamily):
    """n trials, counted by outcome. The parameters are n and a weight for each outcome."""

    support_text = "vectors of counts that sum to n"
    discrete = True
    whole = True
    finite = True
    event_rank = 1
    lower_end = 0.0
    upper_end = Position(0)
    _marginal: Callable[..., tuple[Family, tuple[Array, ...]]]  # one count, from (n, its weight, the others')
    _exact_mass: Callable[..., Fraction]

    def event_shape(self, *shapes: Shape) -> Shape:
        return (vector_length(self.parameters[1].name, shapes[1]),)

    def log_density(self, x: Array, *parameters: Array) -> Array:
        return super().log_density(snap_to_whole(floats(x)[0]), *parameters)

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        return cast(
            Mask, ~(((x < 0) | (np.floor(x) < x)).any(axis=-1) | (np.abs(x.sum(axis=-1) - parameters[0]) > 0))
        )

    def _sample(self, generator: Generator, shape: Shape, n: Array, weights: Array) -> Array:
        later, left, counts = sums_after(weights), np.broadcast_to(n, shape), []
        for at in range(weights.shape[-1] - 1):
            family, parameters = self._marginal(left, weights[..., at], later[..., at])
            counts.append(family.sample(generator, shape, *parameters))
            left = left - counts[-1]
        return np.stack([*counts, left], axis=-1)

    def outcomes(self, limit: int, *parameters: Array) -> Array | None:
        n, weights = floats(*parameters)
        totals, length = [int(total) for total in np.unique(n[COUNT.contains(n)])], weights.shape[-1]
        if sum(math.comb(total + length - 1, length - 1) for total in totals) > limit:
            return None
        return np.concatenate([np.empty((0, length)), *(_compositions(total, length) for total in totals)])

    def exact_mass(self, x: Any, *parameters: Any) -> Fraction:
        n, weights = parameters
        if sum(x) != n or any(count < 0 or count % 1 for count in x):
            return Fraction(0)
        return self._exact_mass([int(count) for count in x], int(n), weights)

    def _each_count(self, n: Array, weights: Array) -> tuple[Family, tuple[Array, ...]]:
        return self._marginal(n[..., None], weights, sums_of_others(weights))


class Multinomial(CountVector):
    """How often each outcome occurs in n trials with probabilities p."""

    name = "Multinomial"
    scipy_name = "multinomial"
    signature = (Parameter("n", COUNT, 6), Parameter("p", SHARE, [0.2, 0.5, 0.3], rank=1))
    requirements = (SUMS_TO_ONE,)

    def _marginal(self, n: Array, own: Array, others: Array) -> tuple[Family, tuple[Array, ...]]:
        return instance(Binomial), (n, ratio(own, own + others))

    def _log_density(self, x: Array, n: Array, p: Array) -> Array:
        value = xlogy(x, p).sum(axis=-1) + (log_factorial(n) - log_factorial(x).sum(axis=-1))
        return patch(value, n > LARGE, _large_log_multinomial, x, n, p, ranks=(1, 0, 1))

    def _gradient(self, position: int, x: Array, n: Array, p: Array) -> Array:
        return ratio(x, p)

    def _exact_mass(self, x: list[int], n: int, p: Any) -> Fraction:
        terms = (Fraction(share) ** count / math.factorial(count) for count, share in zip(x, p))
        return math.prod(terms, start=Fraction(math.factorial(n)))

    def _moments(self, n: Array, p: Array) -> Pair:
        return n[..., None] * p, n[..., None] * p * sums_of_others(p)

    def _covariance(self, n: Array, p: Array) -> Array:
        return n[..., None, None] * share_covariance(p)

    def _mode(self, n: Array, p: Array) -> Array:
        return _apportion(n, p)

    def _entropy(self, n: Array, p: Array) -> Array:
        # The counts are independent Poissons given their sum; in that form no term is large.
        family, given = self._each_count(n, p)
        terms = _average(lambda count: log_poisson(count, n[..., None] * p), n, family, *given)
        return cast(Array, log_poisson(n, n) - terms.sum(axis=-1))


class DirichletMultinomial(CountVector):
    """How often each outcome occurs in n trials that share probabilities drawn from Dirichlet(alpha)."""

    name = "DirichletMultinomial"
    signature = (Parameter("n", COUNT, 6), Parameter("alpha", POSITIVE, [2, 3.5, 1.5], rank=1))

    def _marginal(self, n: Array, own: Array, others: Array) -> tuple[Family, tuple[Array, ...]]:
        if not others.any():  # the only outcome
            return instance(Binomial), (n, np.ones_like(own))
        return instance(BetaBinomial), (n, own, others)

    def _log_density(self, x: Array, n: Array, alpha: Array) -> Array:
        def large(x: Array, n: Array, alpha: Array) -> Array:
            # Bayes' rule at the posterior mean: likelihood times prior over posterior.
            total = alpha.sum(axis=-1)
            p = (alpha + x) / (total + n)[..., None]
            prior = _large_log_multinomial(alpha, total, p)
            posterior = _large_log_multinomial(alpha + x, total + n, p)
            value = _large_log_multinomial(x, n, p) + prior - posterior + np.log1p(n / total)
            return cast(Array, value - log1p_ratio(x, alpha).sum(axis=-1))

        total = alpha.sum(axis=-1)
        value = log_multichoose(alpha, x).sum(axis=-1) - log_multichoose(total, n)
        return patch(value, np.minimum(n, total) > LARGE, large, x, n, alpha, ranks=(1, 0, 1))

    def _gradient(self, position: int, x: Array, n: Array, alpha: Array) -> Array:
        total = alpha.sum(axis=-1, keepdims=True)
        return digamma_step(alpha, x) - digamma_step(total, n[..., None])

    def _exact_mass(self, x: list[int], n: int, alpha: Any) -> Fraction:
        return math.prod(map(multichoose, alpha, x), start=1 / multichoose(sum(alpha), n))

    def _moments(self, n: Array, alpha: Array) -> Pair:
        return instance(BetaBinomial)._moments(n[..., None], alpha, sums_of_others(alpha))

    def _covariance(self, n: Array, alpha: Array) -> Array:
        total = alpha.sum(axis=-1)
        return cast(
            Array,
            (n * (total + n) / (total + 1))[..., None, None] * share_covariance(alpha / total[..., None]),
        )

    def _mode(self, n: Array, alpha: Array) -> Array:
        # With no alpha above 1, the mass is greatest when one outcome takes every trial.
        places, top = np.arange(alpha.shape[-1]), alpha.max(axis=-1, keepdims=True)
        winner = places == np.where(alpha == top, places, 0).max(axis=-1, keepdims=True)
        return _apportion(n, np.where(top > 1, np.maximum(alpha - 1, 0), winner))

    def _entropy(self, n: Array, alpha: Array) -> Array:
        family, given = self._each_count(n, alpha)
        terms = _average(lambda count: log_multichoose(alpha, count), n, family, *given)
        return cast(Array, log_multichoose(alpha.sum(axis=-1), n) - terms.sum(axis=-1))

    def _to_scipy(self, stats: ModuleType, n: Array, alpha: Array) -> object:
        return stats.dirichlet_multinomial(alpha, n.astype(np.int64))


def _matches(x: Array, values: Array) -> Mask:
    return nearly_equal(x[..., None], values[..., None, :])


class Shuffle(CheckedFamily):
    """k of the values (all, by default) in random order, without replacement."""

    name = "Shuffle"
    signature = (
        Parameter("values", EXTENDED, [2.5, -1, 4, 2.5], rank=1),
        Parameter("k", COUNT, 2, default=math.inf),
    )
    support_text = "arrangements of k of the values"
    discrete = True
    finite = True
    event_rank = 1
    lower_end = None
    upper_end = None

    def __init__(self, k: int | None = None) -> None:
        self.k = k
        self.built_on = () if k is None else (k,)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.signature[:1]

    def _length(self, available: int) -> int:
        return available if self.k is None else self.k

    def event_shape(self, *shapes: Shape) -> Shape:
        available = vector_length("values", shapes[0])
        if not 0 <= self._length(available) <= available:
            raise ValueError(f"k must be between 0 and the number of values, {available}, but is {self.k}")
        return (self._length(available),)

    def _ends(self, values: Array) -> Pair:
        return values.min(axis=-1), values.max(axis=-1)

    def _log_density(self, x: Array, values: Array) -> Array:
        left = _matches(x, values).sum(axis=-1) - np.tril(_matches(x, x), -1).sum(axis=-1)
        logs = np.log(np.maximum(left, 0) / (values.shape[-1] - np.arange(x.shape[-1])))
        return cast(Array, np.where(np.isnan(x), np.nan, logs).sum(axis=-1))

    def _gradient(self, position: int, x: Array, values: Array) -> Array:
        return np.zeros(values.shape[-1])

    def exact_mass(self, x: Any, *parameters: Any) -> Fraction:
        (values,) = parameters
        stock = Counter(values)
        ways = math.prod(math.perm(stock[value], count) for value, count in Counter(x).items())
        return Fraction(ways, math.perm(len(values), len(x)))

    def _sample(self, generator: Generator, shape: Shape, values: Array) -> Array:
        shuffled = generator.permuted(np.broadcast_to(values, (*shape, values.shape[-1])), axis=-1)
        return shuffled[..., : self.k]

    def outcomes(self, limit: int, *parameters: Array) -> Array | None:
        (values,) = floats(*parameters)
        kinds, length = distinct(values), self._length(values.shape[-1])
        found = np.empty((0, length))
        for stock in np.unique(_matches(kinds, values).sum(axis=-1).reshape(-1, len(kinds)), axis=0):
            rows, left = np.empty((1, 0)), stock[None]
            for _ in range(length):
                if np.count_nonzero(left) > limit:
                    return None
                parent, kind = np.nonzero(left)
                rows, left = np.column_stack([rows[parent], kinds[kind]]), left[parent]
                left[np.arange(len(kind)), kind] -= 1
            found = np.unique(np.concatenate([found, rows]), axis=0) if len(found) else rows
            if len(found) > limit:
                return None
        return found

    def _moments(self, values: Array) -> Pair:
        ones = np.ones(self._length(values.shape[-1]))
        mean, variance = weighted_moments(np.array(1 / values.shape[-1]), values, axis=-1)
        return mean[..., None] * ones, variance[..., None] * ones

    def _covariance(self, values: Array) -> Array:
        available = values.shape[-1]
        correlation = np.where(np.eye(self._length(available)), 1, -1 / max(available - 1, 1))
        return self._moments(values)[1][..., None] * correlation

    def _mode(self, values: Array) -> Array:
        values = np.sort(values, axis=-1)
        ways = np.triu(_matches(values, values)).sum(axis=-1)
        best = np.argsort(-ways, axis=-1, kind="stable")[..., : self.k]
        return np.sort(np.take_along_axis(values, best, axis=-1), axis=-1)

    def _entropy(self, values: Array) -> Array:
        available, length = floats(values.shape[-1], self._length(values.shape[-1]))
        (stock,) = floats(_matches(values, values).sum(axis=-1))

        def log_ways(taken: Array) -> Array:
            return log_factorial(stock) - log_factorial(stock - taken)

        repeats = _average(log_ways, stock, instance(Hypergeometric), available, stock, length) / stock
        value: Array = log_factorial(available) - log_factorial(available - length) - repeats.sum(axis=-1)
        return value

    def text(self, *parameters: Array) -> str:
        return f"Shuffle({literal(parameters[0])}{'' if self.k is None else f', {self.k}'})"
