"""Successes in independent trials, by their probability or its log odds."""

import math
from collections.abc import Mapping
from fractions import Fraction
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import instance
from ppl.distributions.discrete.base import IntegerValued, least_mode
from ppl.distributions.discrete.unbounded_counts import draw_poisson
from ppl.distributions.domains import COUNT, EXTENDED, PROBABILITY
from ppl.distributions.family import Algebra, Family, Parameter, Position
from ppl.distributions.numerics.arrays import patch
from ppl.distributions.numerics.special import (
    LARGE,
    log_binomial,
    log_choose,
    log_share,
    ratio,
    sigmoid,
    softplus,
    times,
    xlogy,
)
from ppl.distributions.numerics.tails import (
    beta_tails,
    log_beta_near_zero,
    moderate_beta_tails,
    where_underflowed,
)
from ppl.distributions.numerics.types import Array, Pair, Shape

_SURE_LOGIT = 10  # above this, formulas in p alone lose the tenth digit of 1 - p


def draw_binomial(generator: Generator, shape: Shape, n: Array, p: Array, q: Array) -> Array:
    """Given both p and q = 1 - p, it counts the rarer outcome."""

    def by_limit(n: Array, rare: Array) -> Array:
        normal = np.rint(generator.normal(n * rare, np.sqrt(n * rare * (1 - rare))))
        return np.where(rare < 1e-9, draw_poisson(generator, n.shape, n * rare), normal)

    # Where NumPy's sampler loses digits, the count is as good as Poisson or Normal.
    rare = np.minimum(p, q)
    huge = (n > 2.0**62) | (n * rare > 1e12) | ((n > 1e9) & (rare < 1e-9))
    counts = generator.binomial(np.where(huge, 0, n).astype(np.int64), rare, shape).astype(np.float64)
    counts = patch(counts, huge, by_limit, n, rare)
    return np.where(p <= q, counts, n - counts)


class Bernoulli(IntegerValued):
    """One trial: true with probability p."""

    name = "Bernoulli"
    signature: tuple[Parameter, ...] = (
        Parameter("p", PROBABILITY, 0.3),
        Parameter("logit", EXTENDED, -0.8, replaces="p"),
    )
    support_text = "false (0) or true (1)"
    boolean = True
    finite = True
    upper_end = 1.0

    def canonical(self, written: Mapping[str, Any], algebra: Algebra) -> tuple[Family, tuple[Any, ...]]:
        if "logit" in written:
            return instance(BernoulliLogit), (written["logit"],)
        return self, (written["p"],)

    def _p_and_q(self, p: Array, /) -> Pair:
        return p, 1 - p

    def _log_density(self, x: Array, p: Array, /) -> Array:
        if p.size < 64 or p.size < np.broadcast(x, p).size:
            return np.where(x == 1, np.log(p), np.log1p(-p)) + 0 * x
        return np.log(np.abs(p - (1 - x)))

    def _gradient(self, position: int, x: Array, p: Array, /) -> Array:
        return 1 / (p - (1 - x))

    def _sample(self, generator: Generator, shape: Shape, chance: Array) -> Array:
        return (generator.random(shape) < self._p_and_q(chance)[0]).astype(np.float64)

    def _whole_tails(self, x: Array, chance: Array) -> Pair:
        return self._log_density(0 * x, chance), self._log_density(0 * x + 1, chance)

    def _exact_mass(self, x: int, p: Any, /) -> Fraction | None:
        return Fraction(p if x else 1 - p)

    def _moments(self, chance: Array) -> Pair:
        p, q = self._p_and_q(chance)
        return p, p * q

    def _mode(self, chance: Array) -> Array:
        return np.where(self._p_and_q(chance)[0] > 0.5, 1.0, 0.0)

    def _entropy(self, chance: Array) -> Array:
        p, q = self._p_and_q(chance)
        return 0 - times(p, log_share(p, q)) - times(q, log_share(q, p))

    def _to_scipy(self, stats: ModuleType, chance: Array) -> object:
        return stats.bernoulli(self._p_and_q(chance)[0])


class BernoulliLogit(Bernoulli):
    """Bernoulli, by its log odds."""

    name = "BernoulliLogit"
    signature = (Parameter("logit", EXTENDED, -0.8),)

    def _p_and_q(self, logit: Array, /) -> Pair:
        return sigmoid(logit), sigmoid(-logit)

    def _log_density(self, x: Array, logit: Array, /) -> Array:
        return -softplus((1 - 2 * x) * logit)

    def _gradient(self, position: int, x: Array, logit: Array, /) -> Array:
        sign = 2 * x - 1
        return cast(Array, sign / (1 + np.exp(sign * logit)))

    def _exact_mass(self, x: int, logit: Any, /) -> Fraction | None:
        return super()._exact_mass(x, Fraction(1, 2)) if logit == 0 else None

    def text(self, *parameters: Array) -> str:
        return instance(Bernoulli).text(sigmoid(parameters[0]))


class Binomial(IntegerValued):
    """The number of successes in n trials, each with probability p."""

    name = "Binomial"
    signature: tuple[Parameter, ...] = (Parameter("n", COUNT, 12), *Bernoulli.signature)
    support_text = "0, 1, ..., n"
    finite = True
    upper_end = Position(0)

    def canonical(self, written: Mapping[str, Any], algebra: Algebra) -> tuple[Family, tuple[Any, ...]]:
        if "logit" in written:
            return instance(BinomialLogit), (written["n"], written["logit"])
        return self, (written["n"], written["p"])

    def _p_and_q(self, p: Array, /) -> Pair:
        return p, 1 - p

    def _log_density(self, x: Array, n: Array, p: Array, /) -> Array:
        value = times(n - x, np.log1p(-p))
        value += xlogy(x, p)
        value += log_choose(n, x)
        return patch(value, n > LARGE, lambda x, n, p: log_binomial(x, n - x, p, 1 - p), x, n, p)

    def _gradient(self, position: int, x: Array, n: Array, p: Array, /) -> Array:
        return ratio(x, p) - ratio(n - x, 1 - p)

    def _sample(self, generator: Generator, shape: Shape, n: Array, chance: Array) -> Array:
        return draw_binomial(generator, shape, n, *self._p_and_q(chance))

    def _whole_tails(self, x: Array, n: Array, chance: Array, /) -> Pair:
        tails = moderate_beta_tails if np.max(n, initial=0) <= 1e5 else beta_tails
        above, below = tails(x + 1, np.maximum(n - x, 1), *self._p_and_q(chance))
        return below, above

    def _exact_mass(self, x: int, n: Any, p: Any, /) -> Fraction | None:
        return math.comb(int(n), x) * Fraction(p) ** x * Fraction(1 - p) ** (int(n) - x)

    def _moments(self, n: Array, chance: Array) -> Pair:
        p, q = self._p_and_q(chance)
        return n * p, n * p * q

    def _mode(self, n: Array, chance: Array) -> Array:
        return least_mode((n + 1) * self._p_and_q(chance)[0] - 1, 0, n)

    def _to_scipy(self, stats: ModuleType, n: Array, chance: Array) -> object:
        return stats.binom(n.astype(np.int64), self._p_and_q(chance)[0])


class BinomialLogit(Binomial):
    """Binomial, by its log odds."""

    name = "BinomialLogit"
    signature = (Parameter("n", COUNT, 12), *BernoulliLogit.signature)

    def _p_and_q(self, logit: Array, /) -> Pair:
        return sigmoid(logit), sigmoid(-logit)

    def _log_density(self, x: Array, n: Array, logit: Array, /) -> Array:
        def large(x: Array, n: Array, logit: Array) -> Array:
            return log_binomial(x, n - x, *self._p_and_q(logit))

        failure = softplus(logit)
        if np.max(failure, initial=0) < _SURE_LOGIT and np.min(logit, initial=0) > -np.inf:
            value = x * logit - n * failure + log_choose(n, x)
        else:
            value = log_choose(n, x) - times(x, softplus(-logit)) - times(n - x, failure)
        if not (many := n > LARGE).any():
            return value
        return patch(value, many & (np.abs(logit) < 600), large, x, n, logit)

    def _gradient(self, position: int, x: Array, n: Array, logit: Array, /) -> Array:
        def by_failures(x: Array, n: Array, logit: Array) -> Array:
            return n * sigmoid(-logit) - (n - x)

        return patch(x - n * sigmoid(logit), logit > _SURE_LOGIT, by_failures, x, n, logit)

    def _whole_tails(self, x: Array, n: Array, logit: Array, /) -> Pair:
        p, q = self._p_and_q(logit)
        tails, failures = super()._whole_tails(x, n, logit), np.maximum(n - x, 1)
        tails = where_underflowed(tails, p, log_beta_near_zero, x + 1, failures, logit, lower=False)
        return where_underflowed(tails, q, log_beta_near_zero, failures, x + 1, -logit)

    def _exact_mass(self, x: int, n: Any, logit: Any, /) -> Fraction | None:
        return super()._exact_mass(x, n, Fraction(1, 2)) if logit == 0 or n == 0 else None

    def text(self, *parameters: Array) -> str:
        return instance(Binomial).text(parameters[0], sigmoid(parameters[1]))
