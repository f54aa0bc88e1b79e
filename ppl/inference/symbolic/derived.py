"""The distributions of functions of draws that stay in no named family, through their CDFs.

They only answer questions: nothing observes them.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from ppl.distributions.combinators.base import Combinator, inner_parameters
from ppl.distributions.continuous.base import Continuous
from ppl.distributions.domains import POSITIVE, REAL
from ppl.distributions.family import Parameter
from ppl.distributions.numerics import calculus
from ppl.distributions.numerics.arrays import leading
from ppl.distributions.numerics.special import log_beta, logsumexp, times
from ppl.distributions.numerics.tails import beta_tails, both_tails
from ppl.distributions.numerics.types import UNKNOWN, Array, Mask, Pair, Real, Shape
from ppl.distributions.registry import FAMILIES
from ppl.distributions.univariate import Univariate
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.monotone import Monotone, Power

_LEVELS = np.array([0, 1e-15, 1e-9, 1e-6, 1e-3, 0.03, 0.25, 0.5, 0.75, 0.97, 1 - 1e-3, 1 - 1e-6, 1 - 1e-9, 1])
_KEEPS_DIGITS = 1e-3  # 1 - q is accurate enough for a level above this
_ACCURACY = 1e-11  # of a moment, in units of the spread
_DEEPEST = 6  # families within each other; the work of a quantile grows with each
_RANK, _COUNT = Parameter("rank", POSITIVE, 1), Parameter("count", POSITIVE, 2)


class Derived(Continuous, Combinator):
    """Its parameters are those of its bases, and then its own."""

    closed_moments = False
    lower_end: float | None = None
    upper_end: float | None = None

    def __init__(self, bases: Sequence[Univariate], *own: Parameter) -> None:
        self.bases = bases
        self.depth: int = 1 + max((base.depth for base in bases if isinstance(base, Derived)), default=0)
        if self.depth > _DEEPEST:
            raise DeclinedError
        inner = (inner_parameters(f"D{number}", base) for number, base in enumerate(bases))
        self._parameters = (*(parameter for each in inner for parameter in each), *own)

    def _each(self, parameters: Sequence[Array]) -> Iterator[tuple[Univariate, Sequence[Array]]]:
        for base in self.bases:
            count = len(base.parameters)
            yield base, parameters[:count]
            parameters = parameters[count:]

    def valid(self, *parameters: Array) -> Mask:
        return reduce(
            np.logical_and, (base.valid(*own) for base, own in self._each(parameters)), np.ones((), bool)
        )

    def breakpoints(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        return np.clip(self.quantile(leading(_LEVELS, lower, *parameters), *parameters), lower, upper)

    def _moments(self, *parameters: Array) -> Pair:
        return UNKNOWN, UNKNOWN

    def _tail_index(self, *parameters: Array) -> Real:
        """0 where it is not known which moments exist."""
        return 0.0

    def _kinks(self, *parameters: Array) -> list[Array]:
        return []

    def integrated_moment(self, order: int, *parameters: Array) -> float:
        """The mean (1) or the variance (2) of one copy. NaN unless it surely exists, and converges."""
        bounded = np.isfinite(self.support(*parameters)).all()
        if not (bounded or self._tail_index(*parameters) > order):
            return math.nan
        quantiles = self.quantile(_LEVELS, *parameters)
        points, centre = np.append(quantiles, self._kinks(*parameters)), float(quantiles[_LEVELS == 0.5][0])
        points = np.clip(points, quantiles[0], quantiles[-1])

        def beyond(power: int, upper: bool) -> tuple[float, float]:
            """The mean power of the distance from the centre on one side, as an integral of that tail."""

            def integrand(x: Array) -> Array:
                tail = np.exp(self.log_tails(x, *parameters)[upper])
                return np.where(tail == 0, 0.0, power * np.abs(x - centre) ** (power - 1) * tail)

            return calculus.integrate(integrand, (np.maximum if upper else np.minimum)(points, centre))

        sides = np.array([[beyond(power, upper) for upper in (False, True)] for power in range(1, order + 1)])
        sizes, errors = sides.sum(axis=1).T
        if not np.all(errors <= _ACCURACY * sizes):
            return math.nan
        shift = sides[0, 1, 0] - sides[0, 0, 0]
        if order == 2:
            return float(sizes[1] - shift * shift)
        return float(centre + shift) if abs(centre + shift) > 1e-14 * sizes[0] else 0.0


class Scaled(Derived):
    """shift + scale * X."""

    name = "Scaled"

    def __init__(self, base: Univariate) -> None:
        super().__init__([base], Parameter("shift", REAL, 0), Parameter("scale", REAL, 1))
        self.base, self.built_on = base, (base,)

    def _ends(self, *parameters: Array) -> Pair:
        *inner, shift, scale = parameters
        first, second = (shift + scale * end for end in self.base.support(*inner))
        return np.minimum(first, second), np.maximum(first, second)

    def _log_density(self, x: Array, *parameters: Array) -> Array:
        *inner, shift, scale = parameters
        return np.asarray(self.base.log_density((x - shift) / scale, *inner) - np.log(np.abs(scale)))

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        *inner, shift, scale = parameters
        below, above = self.base.log_tails((x - shift) / scale, *inner)
        return np.where(scale > 0, below, above), np.where(scale > 0, above, below)

    def _quantile(self, q: Array, *parameters: Array) -> Array:
        *inner, shift, scale = parameters
        if np.any((scale < 0) & (q > 0) & (q < _KEEPS_DIGITS)):
            return self._quantile_by_search(q, *parameters)
        return np.asarray(shift + scale * self.base.quantile(np.where(scale > 0, q, 1 - q), *inner))

    def _tail_index(self, *parameters: Array) -> Real:
        return self.base._tail_index(*parameters[:-2])


class Mapped(Derived):
    """A strictly monotone function of X, by the change of variables."""

    name = "Mapped"

    def __init__(self, base: Univariate, function: Monotone) -> None:
        super().__init__([base])
        self.base, self.function, self.built_on = base, function, (base, function)

    def _ends(self, *parameters: Array) -> Pair:
        first, second = map(self.function.forward, self.base.support(*parameters))
        return (first, second) if self.function.rises else (second, first)

    def _log_density(self, x: Array, *parameters: Array) -> Array:
        density = self.base.log_density(self.function.inverse(x), *parameters)
        return np.where(density == -np.inf, density, density + self.function.log_jacobian(x))

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        below, above = self.base.log_tails(self.function.inverse(x), *parameters)
        below, above = (below, above) if self.function.rises else (above, below)
        at_start = x <= self._ends(*parameters)[0]  # where the inverse may have a pole
        return np.where(at_start, -np.inf, below), np.where(at_start, 0.0, above)

    def _quantile(self, q: Array, *parameters: Array) -> Array:
        if not self.function.rises and np.any((q > 0) & (q < _KEEPS_DIGITS)):
            return self._quantile_by_search(q, *parameters)
        return self.function.forward(self.base.quantile(q if self.function.rises else 1 - q, *parameters))

    def _tail_index(self, *parameters: Array) -> Real:
        if isinstance(self.function, Power) and self.function.rises:
            return self.base._tail_index(*parameters) / self.function.exponent
        return 0.0


class Folded(Derived):
    """The absolute value of X."""

    name = "Folded"
    lower_end = 0.0

    def __init__(self, base: Univariate) -> None:
        super().__init__([base])
        self.base, self.built_on = base, (base,)

    def _ends(self, *parameters: Array) -> Pair:
        lower, upper = self.base.support(*parameters)
        return np.maximum(np.maximum(lower, -upper), 0.0), np.maximum(-lower, upper)

    def _log_density(self, x: Array, *parameters: Array) -> Array:
        return np.asarray(np.logaddexp(*(self.base.log_density(at, *parameters) for at in (x, -x))))

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        inside = self.base.log_between(-x, x, *parameters)
        outside = np.logaddexp(self.base.log_cdf(-x, *parameters), self.base.log_sf(x, *parameters))
        return both_tails(np.minimum(inside, outside), inside < outside)

    def _tail_index(self, *parameters: Array) -> Real:
        return self.base._tail_index(*parameters)

    def _kinks(self, *parameters: Array) -> list[Array]:
        return [np.abs(end) for end in self.base.support(*parameters)]


class OrderStatistic(Derived):
    """The draw of some rank, from 1 for the least, among a count of independent copies of X."""

    name = "OrderStatistic"

    def __init__(self, base: Univariate) -> None:
        super().__init__([base], _RANK, _COUNT)
        self.base, self.built_on = base, (base,)

    def _ends(self, *parameters: Array) -> Pair:
        return self.base.support(*parameters[:-2])

    def _log_density(self, x: Array, *parameters: Array) -> Array:
        *inner, rank, count = parameters
        below, above = self.base.log_tails(x, *inner)
        others = times(rank - 1, below) + times(count - rank, above) - log_beta(rank, count + 1 - rank)
        return np.asarray(self.base.log_density(x, *inner) + others)

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        *inner, rank, count = parameters
        below, above = self.base.log_tails(x, *inner)
        return beta_tails(rank, count + 1 - rank, np.exp(below), np.exp(above))

    def _quantile(self, q: Array, *parameters: Array) -> Array:
        *inner, rank, count = parameters
        level = FAMILIES["Beta"].quantile(q, rank, count + 1 - rank)
        if np.any((q < 1) & (1 - level < _KEEPS_DIGITS)):
            return self._quantile_by_search(q, *parameters)
        return self.base.quantile(level, *inner)

    def _sample(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        *inner, rank, count = parameters
        return self.base.quantile(generator.beta(rank, count + 1 - rank, shape), *inner)

    def _tail_index(self, *parameters: Array) -> Real:
        *inner, rank, count = parameters
        lower, upper = self.base.support(*inner)
        needed = np.minimum(
            np.where(lower == -np.inf, rank, count), np.where(upper == np.inf, count + 1 - rank, count)
        )
        return np.asarray(self.base._tail_index(*inner) * needed)


class UnlikeOrderStatistic(Derived):
    """The draw of some rank among one of each base. How many lie below a point is Poisson-binomial."""

    name = "UnlikeOrderStatistic"

    def __init__(self, *bases: Univariate) -> None:
        super().__init__(bases, _RANK)
        self.built_on = bases

    def _ends(self, *parameters: Array) -> Pair:
        supports = [base.support(*own) for base, own in self._each(parameters)]
        lower, upper = (self._ranked(ends, parameters[-1]) for ends in zip(*supports))
        return lower, upper

    @staticmethod
    def _ranked(values: Sequence[Array], rank: Array) -> Array:
        rank, *spread = np.broadcast_arrays(rank, *values)
        return np.asarray(np.take_along_axis(np.sort(spread, axis=0), rank[None].astype(np.intp) - 1, 0)[0])

    def _counts(self, x: Array, parameters: Sequence[Array], densities: bool) -> Pair:
        """For each m, as logs: the chance that m lie below x, or the density of one at x and m below."""
        numbers = leading(np.arange(len(self.bases) + 1.0), x, *parameters)
        chances, at_x = np.where(numbers == 0, 0.0, -np.inf), numbers - np.inf
        for base, own in self._each(parameters):
            below, above = base.log_tails(x, *own)
            if densities:
                at_x = np.logaddexp(_one_more(at_x, below, above), chances + base.log_density(x, *own))
            chances = _one_more(chances, below, above)
        return numbers, at_x if densities else chances

    def _log_density(self, x: Array, *parameters: Array) -> Array:
        numbers, at_x = self._counts(x, parameters, densities=True)
        return np.asarray(np.where(numbers == parameters[-1] - 1, at_x, -np.inf).max(axis=0))

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        numbers, chances = self._counts(x, parameters, densities=False)
        reached = numbers >= parameters[-1]
        below, above = (logsumexp(np.where(side, chances, -np.inf), 0) for side in (reached, ~reached))
        return both_tails(np.minimum(below, above), below < above)

    def _tail_index(self, *parameters: Array) -> Real:
        return min(float(base._tail_index(*own)) for base, own in self._each(parameters))

    def _kinks(self, *parameters: Array) -> list[Array]:
        levels = np.array([0, 1e-9, 0.5, 1 - 1e-9, 1])  # a narrow base is a step in the CDF
        return [each for base, own in self._each(parameters) for each in base.quantile(levels, *own)]


def _one_more(counts: Array, below: Array, above: Array) -> Array:
    return np.asarray(np.logaddexp(counts + above, np.roll(counts, 1, axis=0) + below))


class IrwinHall(Derived):
    """The sum of a count of draws from Uniform(0, 1), by the recurrence of B-splines, which only adds."""

    name = "IrwinHall"

    def __init__(self, count: int) -> None:
        super().__init__([])
        self.count, self.built_on = count, (count,)
        self.lower_end, self.upper_end = 0.0, float(count)

    def _spline(self, x: Array, cumulative: bool) -> Array:
        """The log of the density or the CDF, at x or at its mirror image, whichever is less."""
        x = np.clip(np.minimum(x, self.count - x), 0, None)
        z = x - leading(np.arange(self.count + 1.0), x)
        logs = np.where((z >= 0) & (cumulative | (z < 1)), 0.0, -np.inf)
        for n in range(1 if cumulative else 2, self.count + 1):
            z = z[:-1]
            rising, falling = (np.log(np.clip(share, 0, n)) for share in (z, n - z))
            logs = np.logaddexp(rising + logs[:-1], falling + logs[1:]) - math.log(n if cumulative else n - 1)
        return np.asarray(logs[0])

    def _log_density(self, x: Array) -> Array:
        return self._spline(x, cumulative=False)

    def _log_tails(self, x: Array) -> Pair:
        return both_tails(self._spline(x, cumulative=True), x < self.count / 2)

    def _tail_index(self, *parameters: Array) -> Real:
        return np.inf

    def integrated_moment(self, order: int, *parameters: Array) -> float:
        return self.count / (2 if order == 1 else 12)
