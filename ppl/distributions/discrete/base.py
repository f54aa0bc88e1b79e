"""What families of whole numbers share."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, cast

import numpy as np

from ppl.distributions.checked import PairHook
from ppl.distributions.family import Position
from ppl.distributions.numerics.arrays import floats, patch
from ppl.distributions.numerics.calculus import first_whole, panel_nodes
from ppl.distributions.numerics.gamma_steps import log_gamma_cross
from ppl.distributions.numerics.special import log_beta_kernel, shares_by_odds, snap_to_whole
from ppl.distributions.numerics.tails import both_tails, log_falling_sum, log_partial_sums
from ppl.distributions.numerics.types import Array, Mask, Pair, Real
from ppl.distributions.univariate import Univariate

_SUMMED = 2**15  # terms from each end of a range; a sum over any between them is taken as an integral
_NEGLIGIBLE = -50.0


def rising(start: Any, count: int) -> Fraction:
    return math.prod((start + step for step in range(count)), start=Fraction(1))


def multichoose(start: Any, count: int) -> Fraction:
    return rising(start, count) / math.factorial(count)


def least_mode(threshold: Array, lower: Real = 0, upper: Real = np.inf) -> Array:
    """The mode of a mass that rises from k to k + 1 exactly while k < threshold."""
    return cast(Array, np.clip(np.ceil(threshold - 1e-14 * (1 + np.abs(threshold))), lower, upper) + 0.0)


def unless_nearly_certain(
    log_mass: Array, cross: Callable[..., tuple[Array, Array, Array]], *arrays: Array
) -> Array:
    """Restore the digits of a log mass near 0, where it is minus `log_gamma_cross` of `cross(*arrays)`."""
    return patch(log_mass, log_mass > -1e-2, lambda *given: -log_gamma_cross(*cross(*given)), *arrays)


def log_beta_evidence(a: Array, b: Array, successes: Array, failures: Array) -> tuple[Array, Array, Array]:
    """The prior density over the posterior one, in logs, at the posterior mean p; then p and 1 - p.

    By Bayes' rule, adding the log likelihood at p gives the log marginal one, and no term is large.
    """
    p, q = shares_by_odds(a + successes, b + failures)
    return log_beta_kernel(a, b, p, q) - log_beta_kernel(a + successes, b + failures, p, q), p, q


class IntegerValued(Univariate):
    """`_log_density` must be smooth between large whole numbers. `_whole_tails` takes whole numbers."""

    discrete = True
    whole = True
    lower_end: float | Position | None = 0.0
    _exact_mass: Callable[..., Fraction | None]  # at an int in the support

    def snap(self, x: Array, *parameters: Array) -> Array:
        return snap_to_whole(x)

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        return super()._inside(x, *parameters) & ~(np.floor(x) < x)

    def log_density(self, x: Array, *parameters: Array) -> Array:
        return super().log_density(snap_to_whole(floats(x)[0]), *parameters)

    def smooth_log_density(self, x: Array, *parameters: Array) -> Array:
        return self._log_density(x, *parameters)

    def _summed_tails(self, x: Array, *parameters: Array) -> Pair:
        lower, upper = self._ends(*parameters)
        below = log_partial_sums(
            lambda k: self.log_density(lower + k, *parameters), x - lower + 1, *parameters
        )
        from_below = below < -0.01
        counts = np.where(from_below, 0, upper - x)
        above = log_partial_sums(lambda k: self.log_density(upper - k, *parameters), counts, *parameters)
        return both_tails(np.where(from_below, below, above), from_below)

    def _outward_tails(self, x: Array, *parameters: Array) -> Pair:
        """For a mass with one peak and light tails: the sum from x away from the mode."""
        from_below = x < self._mode(*parameters)
        start, step = np.where(from_below, x, x + 1), np.where(from_below, -1.0, 1.0)
        tail = log_falling_sum(lambda k: self.log_density(start + step * k, *parameters), start)
        return both_tails(tail, from_below)

    _whole_tails: PairHook = _summed_tails

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        return self._whole_tails(np.floor(x), *parameters)

    def _bulk(self, lower: Array, upper: Array, *parameters: Array) -> Pair:
        """The part of an interval outside which the mass is negligible, even beside that off the mode."""
        if np.max(upper - lower, initial=0) < 512:
            return lower, upper
        peak = np.clip(self._mode(*parameters), lower, upper)
        below, above = (
            self.log_within(*side, *parameters) for side in ((lower, peak - 1), (peak + 1, upper))
        )
        cut = np.logaddexp(below, above) + _NEGLIGIBLE
        first = first_whole(lambda x: self.log_cdf(x, *parameters) >= cut, lower, upper)
        if np.isfinite(self._tail_index(*parameters)).any():
            return first, upper
        return first, first_whole(lambda x: self.log_sf(x, *parameters) <= cut, first, upper)

    def quadrature_rule(self, lower: Array, upper: Array, breaks: Array | None, *parameters: Array) -> Pair:
        lower, upper = self._bulk(*self.clip_to_support(lower, upper, *parameters), *parameters)
        wide = upper - lower >= 2 * _SUMMED
        steps = np.arange(min(np.max(upper - lower, initial=0) + 1, 2 * _SUMMED))[:, None]
        points = np.where(wide & (steps >= _SUMMED), upper - steps[::-1], lower + steps)
        weights = np.where((points <= upper) & np.isfinite(points), 1.0, 0.0)
        if wide.any():
            # The Euler-Maclaurin correction, where the sums meet the integral.
            weights[_SUMMED - 2 : _SUMMED + 2] *= np.where(wide, np.array([[23], [1], [1], [23]]) / 24, 1)
            start = lower + _SUMMED - 1.5
            stop = np.where(wide, upper - _SUMMED + 1.5, start)
            marks = np.sort(np.clip(self.breakpoints(lower, upper, *parameters), start, stop), axis=0)
            between, widths = (part.reshape(-1, len(lower)) for part in panel_nodes(marks))
            points, weights = np.concatenate([points, between]), np.concatenate([weights, widths])
        return points, np.where(
            weights > 0, np.log(weights) + self._log_density(points, *parameters), -np.inf
        )

    def outcomes(self, limit: int, *parameters: Array) -> Array | None:
        lower, upper = self.support(*parameters)
        valid = np.broadcast_to(self.valid(*parameters), lower.shape)
        least, greatest = np.min(lower[valid], initial=np.inf), np.max(upper[valid], initial=-np.inf)
        if not valid.any():
            return np.empty(0)
        return np.arange(least, greatest + 1) if greatest - least < limit else None

    def exact_within(self, lower: Any, upper: Any, *parameters: Any) -> Fraction | None:
        least, greatest = map(float, self._ends(*floats(*parameters)))
        lower, upper = max(lower, least), min(upper, greatest)
        if lower > upper or lower == math.inf:
            return Fraction(0)
        if upper == math.inf:
            below = self.exact_within(least, math.ceil(lower) - 1, *parameters)
            return None if below is None else 1 - below
        total = Fraction(0)
        for x in range(math.ceil(lower), math.floor(upper) + 1):
            if (mass := self._exact_mass(x, *parameters)) is None:
                return None
            total += mass
        return total
