"""The least fixed point of x = f(x), for polynomials with no negative coefficient, and the rewards along it.

Newton's method from zero rises to it (Etessami and Yannakakis, 2009; Esparza, Kiefer and Luttenberger, 2010).
"""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import count

import numpy as np

from ppl.graph.node import as_floats
from ppl.graph.operation import Array
from ppl.inference.enumeration.arithmetic import ratio, sum_by
from ppl.inference.errors import IntractableError
from ppl.inference.loops.fundamental import Edges, Fundamental, SingularError
from ppl.inference.loops.law import RewardLaw, is_count

_ROUND_OFF = 4e-16
_MOST_STEPS = 200
_LARGEST_DENOMINATOR, _GRID = 10**20, 2**256  # of a root that is recognised as rational, and of its iterates
_CRITICAL = 1e-13  # a pivot that cancels to this is 0: the mean is infinite


class IrrationalRootError(IntractableError):
    """The solution is not one of fractions."""


class System:
    """A row for each monomial: the unknown that it adds to, its coefficient, its factors and its reward.

    A factor of -1 stands for 1.
    """

    def __init__(
        self,
        size: int,
        targets: Array,
        coefficients: Array,
        factors: Array,
        rewards: Array,
        spend: Callable[[float], None],
    ) -> None:
        self.size, self.targets, self.coefficients, self.factors = size, targets, coefficients, factors
        self.rewards, self._spend = rewards, spend

    def _only(self, kept: Array) -> "System":
        coefficients, factors, rewards = self.coefficients[kept], self.factors[kept], self.rewards[kept]
        return System(self.size, self.targets[kept], coefficients, factors, rewards, self._spend)

    def _factors_of(self, x: Array, one: int = 1) -> Array:
        return np.append(x, one)[self.factors]

    def _monomials(self, x: Array) -> Array:
        self._spend(1000 + self.factors.size)
        return np.asarray(self.coefficients * self._factors_of(x).prod(axis=1))

    def _residual(self, x: Array) -> Array:
        return np.asarray(sum_by(self._monomials(x), self.targets, self.size) - x)

    def _edges(self, masses: Array) -> Edges:
        """From a mass for each factor of each monomial."""
        rows, columns = np.nonzero((self.factors >= 0) & (masses != 0))
        return Edges(self.targets[rows], self.factors[rows, columns], masses[rows, columns])

    def _linearised(self, before: Array, after: Array) -> Fundamental:
        """With the factors before the varying one at one point, and those after it at another."""
        ones = np.ones((len(self.factors), 1), before.dtype)
        left = np.cumprod(np.hstack([ones, self._factors_of(before)]), axis=1)[:, :-1]
        right = np.cumprod(np.hstack([ones, self._factors_of(after)[:, ::-1]]), axis=1)[:, -2::-1]
        edges = self._edges(self.coefficients[:, None] * left * right)
        return Fundamental(edges, 1 - sum_by(edges.masses, edges.sources, self.size), self._spend)

    def least_fixed_point(self) -> tuple[Array, float]:
        """And the factor by which round-off is magnified in it."""
        if self.coefficients.dtype == object and self.factors.shape[1] > 1 and self._has_nonlinear_cycle():
            return self._rational_root(), 1.0
        x, magnification = np.zeros(self.size, self.coefficients.dtype), 1.0
        for _ in range(_MOST_STEPS + self.size):
            residual = self._residual(x)
            if np.all(
                np.abs(residual) <= (0 if x.dtype == object else _ROUND_OFF * len(self.factors[0]) * x)
            ):
                return x, magnification
            try:
                step, visits = self._linearised(x, x).solve(np.stack([residual, x + residual], axis=1)).T
            except SingularError:
                return x, 1 / _ROUND_OFF**0.5  # a double root, reached as closely as floats can
            x = x + step
            if x.dtype == object:
                continue
            magnification = float(np.max(ratio(visits, x)))
            if np.all(np.abs(step) <= 8 * _ROUND_OFF * magnification * x):
                return x, magnification
        raise IntractableError("the equations of a recursion did not converge")

    def _has_nonlinear_cycle(self) -> bool:
        """Without one, Newton's method reaches the solution exactly."""
        from scipy.sparse import coo_array, csgraph

        edges = self._edges(np.ones(self.factors.shape))
        graph = coo_array((edges.masses, (edges.sources, edges.targets)), (self.size, self.size))
        parts = np.append(csgraph.connected_components(graph, connection="strong")[1], -1)
        return bool(np.any((parts[self.factors] == parts[self.targets, None]).sum(axis=1) > 1))

    def _rational_root(self) -> Array:
        """Newton's method only nears it, and would double its digits at every step if they were kept."""
        x = np.zeros(self.size, object)
        for _ in range(_MOST_STEPS + self.size):
            step = self._linearised(x, x).solve(self._residual(x)[:, None])[:, 0]
            x = np.array([Fraction(math.floor(each * _GRID), _GRID) for each in x + step], object)
            if np.all(np.abs(as_floats(step)) < _LARGEST_DENOMINATOR**-2 / 1000):
                break
        guess = np.array([each.limit_denominator(_LARGEST_DENOMINATOR) for each in x], object)
        if np.any(self._residual(guess) != 0):
            raise IrrationalRootError("the probabilities of this recursion are irrational")
        return guess

    def in_floats(self) -> "System":
        coefficients, rewards = as_floats(self.coefficients), as_floats(self.rewards)
        return System(self.size, self.targets, coefficients, self.factors, rewards, self._spend)

    def reward(self, x: Array, cells: Array) -> RewardLaw:
        """For the cells of a table, each an unknown or -1.

        A monomial adds its own reward to those of its factors.
        """
        monomials = self._monomials(x)
        shares = ratio(monomials, sum_by(monomials, self.targets, self.size)[self.targets])
        degrees = (self.factors >= 0).sum(axis=1)
        leaks = sum_by(shares * (1 - degrees), self.targets, self.size) + (x == 0)
        edges = self._edges(np.broadcast_to(shares[:, None], self.factors.shape))
        try:
            fundamental = Fundamental(edges, leaks, self._spend, _CRITICAL if degrees.max() > 1 else 0.0)
        except SingularError:
            if self.size > 1 or np.any(self.rewards < 0) or not np.any(self.rewards > 0):
                raise IntractableError("a recursion is critical, so some of its means are infinite") from None
            mean = variance = np.full(1, np.inf)
        else:
            mean = fundamental.solve(sum_by(shares * self.rewards, self.targets, self.size)[:, None])[:, 0]
            gaps = self.rewards + self._factors_of(mean, 0).sum(axis=1) - mean[self.targets]
            variance = fundamental.solve(sum_by(shares * gaps * gaps, self.targets, self.size)[:, None])[:, 0]
        series = partial(self._series, x, cells) if is_count(self.rewards) else None
        mean, variance = (np.append(each, 0)[cells] for each in (mean, variance))
        return RewardLaw(mean, variance, series, lambda total: self.factors.size * (total + 10) / 4 + 6000)

    def _series(self, x: Array, cells: Array) -> Iterator[tuple[Array, Array]]:
        """Each coefficient of the generating functions is linear in itself, given the earlier ones."""
        still = self._only(self.rewards == 0)
        try:
            at_zero = still.least_fixed_point()[0] if len(still.targets) else 0 * x
        except IrrationalRootError:  # the chance of a total of 0 may be, though that of ending is not
            yield from self.in_floats()._series(as_floats(x), cells)
            return
        solvers = still._linearised(at_zero, at_zero), still._linearised(at_zero, x)
        products = _Products(self, x)
        for total in count():
            if total:
                products.extend(0 * x, 0 * x)
                mass = solvers[0].solve(products.sums()[0][:, None])[:, 0]
            else:
                products.extend(mass := at_zero, 0 * x)
            products.replace(mass, 0 * x)
            tail = solvers[1].solve(products.sums()[1][:, None])[:, 0]
            products.replace(mass, tail)
            yield np.append(ratio(mass, x), int(not total))[cells], np.append(ratio(tail, x), 0)[cells]


class _Products:
    """The power series of each monomial's leading factors: their coefficients, and their tails' sums."""

    def __init__(self, system: System, totals: Array) -> None:
        self._system, self._length = system, 0
        self._totals = np.append(totals, 1)[system.factors.T]  # [factor, monomial]
        self._factors = np.zeros((2, *self._totals.shape, 16), totals.dtype)  # masses, and then tails
        self._leading = self._factors.copy()

    def extend(self, mass: Array, tail: Array) -> None:
        if self._length == self._factors.shape[-1]:
            self._factors, self._leading = (
                np.concatenate([a, 0 * a], axis=-1) for a in (self._factors, self._leading)
            )
        self._length += 1
        self.replace(mass, tail)

    def replace(self, mass: Array, tail: Array) -> None:
        """Set the unknowns' latest coefficients."""
        k, factors, leading = self._length - 1, self._factors, self._leading
        factors[0, ..., k] = np.append(mass, int(not k))[self._system.factors.T]
        factors[1, ..., k] = np.append(tail, 0)[self._system.factors.T]
        leading[:, 0, :, k] = factors[:, 0, :, k]
        for place in range(1, len(self._totals)):
            convolved = (leading[0, place - 1, :, : k + 1] * factors[:, place, :, k::-1]).sum(axis=-1)
            convolved[1] += leading[1, place - 1, :, k] * self._totals[place]
            leading[:, place, :, k] = convolved

    def sums(self) -> tuple[Array, Array]:
        """What the monomials make of each unknown's latest coefficient and tail."""
        system = self._system
        places = self._length - 1 - system.rewards.astype(int)
        mass, tail = self._leading[:, -1, np.arange(len(places)), np.maximum(places, 0)]
        mass, tail = np.where(places < 0, 0, mass), np.where(places < 0, self._totals.prod(axis=0), tail)
        mass, tail = (sum_by(system.coefficients * own, system.targets, system.size) for own in (mass, tail))
        return mass, tail
