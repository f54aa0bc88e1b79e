"""What families of single numbers derive from their densities and tails.

Beyond the common interface they answer questions about a closed interval (`log_within`,
`interval_moments`, `quadrature_rule`, ...), which is all that truncating, censoring and mixing need.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, cast

import numpy as np

from ppl.distributions.checked import CheckedFamily, Hook, PairHook
from ppl.distributions.numerics.arrays import floats, in_chunks, leading, patch, select
from ppl.distributions.numerics.calculus import differentiate, first_real, first_whole
from ppl.distributions.numerics.moments import softmax, weighted_moments, weighted_sum
from ppl.distributions.numerics.special import EPSILON, TINY, log1mexp, logsumexp
from ppl.distributions.numerics.types import UNKNOWN, Array, Mask, Pair, Real

ROUND_OFF = 1e-12  # a CDF this close to a level, in proportion, has reached it
_SUMMED_ROUND_OFF = 1e-10  # the same, for masses that come from differences of log gammas
_AT_ENDS = ((-np.inf, 0.0), (0.0, -np.inf))  # each tail, below the support and above it
_LEVELS = np.array([1e-9, 1e-6, 1e-3, 0.03, 0.5, 0.97, 1 - 1e-3, 1 - 1e-6, 1 - 1e-9])


class Univariate(CheckedFamily):
    _log_tails: PairHook  # for x from the lower end of the support up to, but not at, the upper end

    def snap(self, x: Array, *parameters: Array) -> Array:
        """Move the values that miss an atom by round-off onto it."""
        return x

    def just_below(self, x: Array) -> Array:
        """A point with P(X <= point) = P(X < x)."""
        if not (self.discrete or self.mixed):
            return x
        value: Array = np.minimum(x - np.clip(np.abs(x) * 16 * EPSILON, TINY, 1), np.nextafter(x, -np.inf))
        return value

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        lower, upper = self._ends(*parameters)
        return ~((x < lower) | (x > upper) | np.isinf(x))

    def _least_value(self, *parameters: Array) -> Array:
        """The mode of a density that never rises."""
        return self.support(*parameters)[0]

    def _tails_anywhere(self, x: Array, *parameters: Array) -> Pair:
        x = self.snap(x, *parameters)
        lower, upper = self._ends(*parameters)
        between = (x >= lower) & (x < upper)
        if between.all():
            return self._log_tails(x, *parameters)
        ends = [np.where(x >= upper, high, np.where(x < lower, low, np.nan)) for low, high in _AT_ENDS]
        if not between.any():
            return ends[0], ends[1]
        below, above = self._log_tails(np.where(between, x, lower), *parameters)
        return np.where(between, below, ends[0]), np.where(between, above, ends[1])

    def log_tails(self, x: Array, *parameters: Array) -> Pair:
        """`log_cdf` and `log_sf` together."""
        return self._guarded(self._tails_anywhere, (x,), parameters)

    def log_cdf(self, x: Array, *parameters: Array) -> Array:
        return self.log_tails(x, *parameters)[0]

    def log_sf(self, x: Array, *parameters: Array) -> Array:
        return self.log_tails(x, *parameters)[1]

    def _difference_of_tails(self, lower: Array, upper: Array, *parameters: Array) -> Pair:
        """The log probability, and the log of its share of the tail from which it was taken."""
        below_lower, above_lower = self._tails_anywhere(lower, *parameters)
        below_upper, above_upper = self._tails_anywhere(upper, *parameters)
        tail = np.minimum(below_upper, above_lower)
        excess = np.where(below_upper < above_lower, below_lower, above_upper)
        share = log1mexp(np.minimum(excess - tail, 0))
        return np.where((tail == -np.inf) | (upper <= lower), -np.inf, tail + share), share

    def _between_by_tails(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        return self._difference_of_tails(lower, upper, *parameters)[0]

    _log_between: Hook = _between_by_tails

    def log_between(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        return self._guarded(self._log_between, (lower, upper), parameters)

    def log_within(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        """log P(lower <= X <= upper)."""
        return self.log_between(self.just_below(lower), upper, *parameters)

    def log_mass_within(
        self, rough: Array, x: Array, lower: Array, upper: Array, *parameters: Array
    ) -> Array:
        """log P(X = x), given the interval. `rough` is that as a difference of two logs, which may cancel."""
        return rough

    def within_gradient(self, position: int, lower: Array, upper: Array, *parameters: Array) -> Array:
        """The derivative of `log_within` by parameter `position - 1`."""
        _, domain, _, rank, *_ = self.parameters[position - 1]
        if domain.whole:
            return np.zeros(())
        arguments = floats(lower, upper, *parameters)
        return differentiate(self.log_within, arguments, position + 1, domain.lower, domain.upper, rank)

    def exact_within(self, lower: Any, upper: Any, *parameters: Any) -> Fraction | None:
        """P(lower <= X <= upper) from Fractions, as `exact_mass`. A bound may be an infinite float."""
        return None

    def exact_mass(self, x: Any, *parameters: Any) -> Fraction | None:
        return self.exact_within(x, x, *parameters)

    def _first(self, holds: Callable[[Array], Mask], *parameters: Array) -> Array:
        search = first_whole if self.whole else first_real
        return self.snap(search(holds, *floats(*self._ends(*parameters))), *parameters)

    def _quantile_by_search(self, q: Array, *parameters: Array) -> Array:
        slack = _SUMMED_ROUND_OFF if self.whole else ROUND_OFF if self.discrete or self.mixed else 0.0
        least_below = np.maximum(np.log(q) - slack, -1e308)
        most_above = np.log(1 - q + (EPSILON / 2 if slack else 0)) + slack

        def reached(x: Array) -> Mask:
            below, above = self._tails_anywhere(x, *parameters)
            return np.where(q <= 0.5, below >= least_below, above <= most_above)

        x = self._first(reached, *parameters)
        lower, upper = self._ends(*parameters)
        if (q == 1).any():
            exhausted = self._tails_anywhere(x, *parameters)[1] == -np.inf if slack else np.False_
            x = np.where((q == 1) & ~exhausted, upper, x)
        return x if self.discrete else np.where(q == 0, lower, x)

    _quantile: Hook = _quantile_by_search

    def quantile(self, q: Array, *parameters: Array) -> Array:
        (q,) = floats(q)
        proper = (q >= 0) & (q <= 1)
        return np.where(
            proper, self._guarded(self._quantile, (np.where(proper, q, 0.5),), parameters), np.nan
        )

    def interval_quantile(self, q: Array, lower: Array, upper: Array, *parameters: Array) -> Array:
        """The quantile given lower <= X <= upper, for a family without atoms or of whole numbers."""
        total, start = self.log_within(lower, upper, *parameters), self.just_below(lower)
        below, share = np.exp(self.log_cdf(start, *parameters)), np.exp(total)
        level = below + q * share
        x = np.clip(self.quantile(np.minimum(level, 1), *parameters), lower, upper)

        def search(q: Array, total: Array, lower: Array, upper: Array, *parameters: Array) -> Array:
            def reached(x: Array) -> Mask:
                early = q <= 0.5
                ends = np.where(early, self.just_below(lower), x), np.where(early, x, upper)
                share = self.log_between(*ends, *parameters) - total
                return np.where(early, share >= np.log(q), share <= np.log1p(-q))

            found = (first_whole if self.whole else first_real)(reached, lower, upper)
            return np.where(q == 0, lower, np.where(q == 1, upper, found))

        lost_digits = np.minimum(q, 1 - q) * share <= np.maximum(1e-5 * level, 1e-290)
        return patch(x, lost_digits, search, q, total, lower, upper, *parameters, ranks=(0,) * 4 + self.ranks)

    def tail_end(self, log_tail: float, *parameters: Array) -> Array:
        def search(*parameters: Array) -> Array:
            return self._first(lambda x: self._tails_anywhere(x, *parameters)[1] <= log_tail, *parameters)

        return self._guarded(search, (), parameters)

    def clip_to_support(self, lower: Array, upper: Array, *parameters: Array) -> Pair:
        """The part of an interval that is in the support. If there is none, the ends cross."""
        least, greatest = self._ends(*parameters)
        if self.whole:
            lower, upper = np.ceil(self.snap(lower, *parameters)), np.floor(self.snap(upper, *parameters))
        return np.maximum(lower, least), np.minimum(upper, greatest)

    def breakpoints(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        """Points [point, copy] between which the density on an interval is smooth and has no narrow peak."""
        lower, upper = self.clip_to_support(lower, upper, *parameters)
        upper = np.maximum(lower, upper)
        quantiles = self.interval_quantile(leading(_LEVELS, lower), lower, upper, *parameters)
        points = np.stack(np.broadcast_arrays(lower, upper, self._mode(*parameters), *quantiles))
        return cast(Array, np.fmin(np.fmax(points, lower), upper))

    def quadrature_rule(self, lower: Array, upper: Array, breaks: Array | None, *parameters: Array) -> Pair:
        """Points and log weights, both [point, copy], whose sums are expectations over an interval.

        The arguments have one axis of copies. `breaks` replaces the family's own `breakpoints`.
        """
        raise NotImplementedError

    def _normalised_rule(self, lower: Array, upper: Array, *parameters: Array) -> Pair:
        """Points and weights given the interval. They are NaN if the points missed some of its mass."""
        points, log_weights = self.quadrature_rule(lower, upper, None, *parameters)
        total, expected = logsumexp(log_weights, axis=0), self.log_within(lower, upper, *parameters)
        complete = np.abs(total - expected) < 1e-7 + 1e-13 * np.abs(expected)
        return points, np.where(complete, softmax(log_weights), np.nan)

    def smooth_log_density(self, x: Array, *parameters: Array) -> Array:
        """At quadrature points, which fall between whole numbers where there are too many to sum."""
        return self.log_density(x, *parameters)

    def _over_copies(self, function: Hook, *parameters: Array) -> Array:
        """Apply a function of (lower, upper, *parameters) on the whole line, to one axis of copies."""
        everywhere = np.ones(self.copies(*parameters), dtype=bool)
        flat = select(everywhere, (-np.inf, np.inf, *parameters), (0, 0, *self.ranks))
        return in_chunks(function, flat).reshape(everywhere.shape)

    def _numerical_entropy(self, *parameters: Array) -> Array:
        def entropy(lower: Array, upper: Array, *parameters: Array) -> Array:
            points, weights = self._normalised_rule(lower, upper, *parameters)
            value = -weighted_sum(weights, self.smooth_log_density(points, *parameters))
            return np.where(np.isfinite(value), value, np.nan)

        return self._over_copies(entropy, *parameters)

    _entropy: Hook = _numerical_entropy

    def _every_moment(self, *parameters: Array) -> Real:
        return np.inf

    def _no_closed_moments(self, lower: Array, upper: Array, *parameters: Array) -> Pair:
        return UNKNOWN, UNKNOWN

    # Moments of this order and above diverge on an unbounded side.
    _tail_index: Callable[..., Real] = _every_moment
    _closed_moments: PairHook = _no_closed_moments  # on an interval; NaN leaves them to the `quadrature_rule`

    def tail_index(self, *parameters: Array) -> Real:
        return self._tail_index(*parameters)

    def _moments_by_rule(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        points, weights = self._normalised_rule(lower, upper, *parameters)
        return np.stack(weighted_moments(weights, points))

    def _closed_or_numerical_moments(self, lower: Array, upper: Array, *parameters: Array) -> Pair:
        least, greatest = self._ends(*parameters)
        lower, upper = self.clip_to_support(lower, upper, *parameters)
        shape = np.broadcast_shapes(np.shape(lower), np.shape(upper), self.copies(*parameters))
        order = np.where(np.isinf(lower) | np.isinf(upper), self._tail_index(*parameters), np.inf)
        entire, empty = (lower == least) & (upper == greatest), ~(lower <= upper)
        closed = zip(self._moments(*parameters), self._closed_moments(lower, upper, *parameters))
        mean, variance = (np.broadcast_to(np.where(entire, *choices), shape).copy() for choices in closed)
        unknown = np.isnan(np.where(order > 2, variance, mean)) & (order > 1) & ~empty & ~entire
        if unknown.any():
            flat = select(unknown, (lower, upper, *parameters), (0, 0, *self.ranks))
            mean[unknown], variance[unknown] = in_chunks(self._moments_by_rule, flat)
        mean = np.where(empty, np.nan, np.where(order > 1, mean, lower + upper))
        return mean, np.where(np.isnan(mean), np.nan, np.where(order > 2, variance, np.inf))

    _interval_moments: PairHook = _closed_or_numerical_moments

    def interval_moments(self, lower: Array, upper: Array, *parameters: Array) -> Pair:
        """The mean and variance given lower <= X <= upper."""
        return self._guarded(self._interval_moments, (lower, upper), parameters)
