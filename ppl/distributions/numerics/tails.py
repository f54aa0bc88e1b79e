"""Both tails of a distribution in log space, as (log P(X <= x), log P(X > x)), far past underflow."""

from collections.abc import Callable
from typing import cast

import numpy as np

from ppl.clock import tick
from ppl.distributions.numerics.arrays import leading, patch
from ppl.distributions.numerics.gamma_steps import log_rising
from ppl.distributions.numerics.special import (
    UNDERFLOW,
    log1mexp,
    log_beta_kernel,
    log_poisson,
    log_ratio,
    logsumexp,
    scipy_special,
    shares_by_odds,
)
from ppl.distributions.numerics.types import EVERYWHERE, Array, Mask, Pair, Real
from ppl.errors import PplError

MOST_TERMS = 10**7
_TOO_MANY = "this cumulative probability is a sum of too many terms: the limit is 10^7"
_NEAR_UNDERFLOW = 1e-200


def both_tails(log_tail: Array, is_lower: Mask | bool) -> Pair:
    """From one tail, best the smaller."""
    log_tail = np.minimum(log_tail, 0)
    other = log1mexp(log_tail)
    return np.where(is_lower, log_tail, other), np.where(is_lower, other, log_tail)


def from_smaller_tail(below: Array, above: Array) -> Pair:
    """Of two tails that were found apart, only the smaller has all its digits."""
    return both_tails(np.minimum(below, above), below < above)


def where_underflowed(
    tails: Pair, x: Array, log_tail: Callable[..., Array], *arrays: Array, lower: bool = True
) -> Pair:
    """Where a scaled argument x is too small for floats, take both tails from the leading term of one."""
    if not (lost := x < UNDERFLOW).any():
        return tails
    below, above = both_tails(patch(tails[0], lost, log_tail, *arrays), lower)
    return np.where(lost, below, tails[0]), np.where(lost, above, tails[1])


def log_gamma_near_zero(a: Array, log_x: Array) -> Array:
    """The lower tail of Gamma(a, 1), to first order in x."""
    return a * log_x - log_rising(np.ones(()), a)


def log_beta_near_zero(a: Array, b: Array, log_x: Array) -> Array:
    """The lower tail of Beta(a, b), to first order in x."""
    return log_gamma_near_zero(a, log_x) + log_rising(b, a)


def _log_continued_fraction(first: Array, term: Callable[[int], tuple[Array, Real]]) -> Array:
    """The log of first + a1 / (b1 + a2 / (b2 + ...)), by Lentz's recurrence; NaN if it does not settle."""
    value = ahead = first
    behind, settled, quiet = np.zeros(()), ~EVERYWHERE, ~EVERYWHERE
    for step in range(1, 20_000):
        tick()
        a, b = term(step)
        behind, ahead = 1 / (b + a * behind), b + a / ahead
        change = ahead * behind
        value = np.where(settled, value, value * change)
        # Odd and even terms can differ greatly in size, so one quiet step proves nothing.
        was_quiet, quiet = quiet, ~(np.abs(change - 1) > 1e-15)
        settled = settled | (quiet & was_quiet)
        if settled.all():
            break
    return np.where(settled, np.log(value), np.nan)


def _lower_gamma(a: Array, x: Array) -> Array:
    def term(step: int) -> tuple[Array, Real]:
        half = step // 2
        return (-(a + half) if step % 2 else half) / (a + (step - 1)) * (x / (a + step)), 1.0

    return log_poisson(a, x) - _log_continued_fraction(np.ones_like(x), term)


def _upper_gamma(a: Array, x: Array) -> Array:
    fraction = _log_continued_fraction(x - a + 1, lambda step: (step * (a - step), x - a + 2 * step + 1))
    return np.log(a) + log_poisson(a, x) - fraction


def gamma_tails(a: Array, x: Array) -> Pair:
    """Of Gamma(a, 1)."""
    special = scipy_special()
    lower = special.gammainc(a, x)
    is_lower = lower < 0.5
    tail = patch(lower, ~is_lower, special.gammaincc, a, x)
    # For large shapes SciPy cuts its series short a few standard deviations from the mean.
    far = (tail < np.where(a > 1e4, 1e-4, _NEAR_UNDERFLOW)) & (x > 0) & (x < np.inf)
    log_tail = patch(np.log(tail), far & is_lower, _lower_gamma, a, x)
    return both_tails(patch(log_tail, far & (x > a + 1), _upper_gamma, a, x), is_lower)


def _beta_tail(a: Array, b: Array, x: Array, y: Array, is_lower: Mask) -> Array:
    """The fraction of DiDonato and Morris (1992), whose terms do not cancel when x is near 1."""
    a, b = np.where(is_lower, a, b), np.where(is_lower, b, a)
    x, y = np.where(is_lower, x, y), np.where(is_lower, y, x)
    gap = a * y - b * x + 1

    def term(m: int) -> tuple[Array, Real]:
        odd = a + (2 * m - 1)
        middle = m * (b - m) * x / odd
        top = (a + (m - 1)) / odd * (a + b + (m - 1)) * x * middle
        return top, m + middle + (a + m) / (odd + 2) * (gap + m * (1 + y))

    return log_beta_kernel(a, b, x, y) - _log_continued_fraction(a / (a + 1) * gap, term)


def moderate_beta_tails(a: Array, b: Array, x: Array, y: Array) -> Pair:
    """Of Beta(a, b) at x = 1 - y, without SciPy. It takes about sqrt(a + b) steps."""
    is_lower = x * (a + b + 2) < a + 1
    return both_tails(_beta_tail(a, b, x, y, is_lower), is_lower)


def beta_tails(a: Array, b: Array, x: Array, y: Array) -> Pair:
    """Of Beta(a, b) at x = 1 - y. Both are given because only the smaller has all its digits."""
    special, mirrored = scipy_special(), x > y
    arguments = np.where(mirrored, b, a), np.where(mirrored, a, b), np.minimum(x, y)
    near = special.betainc(*arguments)
    tail = patch(near, near > 0.99, special.betaincc, *arguments)
    is_lower = mirrored == (near > 0.99)
    far = (tail < _NEAR_UNDERFLOW) & (arguments[2] > 0)
    return both_tails(patch(np.log(tail), far, _beta_tail, a, b, x, y, is_lower), is_lower)


class TooManyTermsError(PplError):
    """A tail that has no formula is too long to sum."""


def log_partial_sums(log_term: Callable[[Array], Array], counts: Array, *parameters: Array) -> Array:
    """The log of term(0) + ... + term(count - 1). Counts that share parameters share the work."""
    counts = np.broadcast_arrays(counts, *parameters)[0]
    most, block = int(np.max(counts, initial=0)), max(2**18 // max(np.broadcast(*parameters).size, 1), 1)
    if most > MOST_TERMS:
        raise TooManyTermsError(_TOO_MANY)
    result, carried = np.full(counts.shape, -np.inf), -np.inf
    for start in range(0, most, block):
        steps = leading(np.arange(start, min(start + block, most), dtype=np.float64), counts)
        sums = np.logaddexp(carried, np.logaddexp.accumulate(log_term(steps), axis=0))
        index = np.clip(counts - 1 - start, 0, len(sums) - 1).astype(np.intp)
        result = np.where(counts > start, np.take_along_axis(sums, index[None], axis=0)[0], result)
        carried = sums[-1]
    return result


def beta_tails_by_odds(a: Array, b: Array, top: Array, bottom: Array) -> Pair:
    """Of Beta(a, b) at the x whose odds are top / bottom, a ratio that may be beyond the range of floats."""

    def near_zero(a: Array, b: Array, top: Array, bottom: Array) -> Array:
        return log_beta_near_zero(a, b, log_ratio(top, bottom))

    x, y = shares_by_odds(top, bottom)
    tails = where_underflowed(beta_tails(a, b, x, y), x, near_zero, a, b, top, bottom)
    return where_underflowed(tails, y, near_zero, b, a, bottom, top, lower=False)


def log_falling_sum(log_term: Callable[[Array], Array], *arrays: Array) -> Array:
    """The log of term(0) + term(1) + ..., for terms that end up falling fast. It broadcasts as the arrays."""
    total, start, count = np.array(-np.inf), 0, 32
    while start < MOST_TERMS:
        tick()
        terms = log_term(leading(np.arange(start, start + count, dtype=np.float64), *arrays))
        total = np.logaddexp(total, logsumexp(terms, axis=0))
        if not ((terms[-1] > total - 45) | (terms[-1] > terms[-2])).any():
            return cast(Array, total)
        start, count = start + count, min(2 * count, max(2**20 // np.size(total), 2))
    raise TooManyTermsError(_TOO_MANY)
