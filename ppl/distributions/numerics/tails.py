"""Both tails of a distribution in log space, as (log P(X <= x), log P(X > x)), far past underflow."""

from collections.abc import Callable

import numpy as np

from ppl.distributions.numerics.arrays import leading, patch
from ppl.distributions.numerics.special import log1mexp, log_binomial, log_poisson, scipy_special
from ppl.distributions.numerics.types import EVERYWHERE, Array, Mask, Pair, Real
from ppl.errors import PplError

MOST_TERMS = 10**7
_NEAR_UNDERFLOW = 1e-200


def both_tails(log_tail: Array, is_lower: Mask | bool) -> Pair:
    """From one tail, best the smaller."""
    log_tail = np.minimum(log_tail, 0)
    other = log1mexp(log_tail)
    return np.where(is_lower, log_tail, other), np.where(is_lower, other, log_tail)


def _log_continued_fraction(first: Array, term: Callable[[int], tuple[Array, Real]]) -> Array:
    """The log of first + a1 / (b1 + a2 / (b2 + ...)), by Lentz's recurrence; NaN if it does not settle."""
    value = ahead = first
    behind, settled, quiet = np.zeros(()), ~EVERYWHERE, ~EVERYWHERE
    for step in range(1, 20_000):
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
    a, b = np.where(is_lower, a, b), np.where(is_lower, b, a)
    x, y = np.where(is_lower, x, y), np.where(is_lower, y, x)

    def term(step: int) -> tuple[Array, Real]:
        half = step // 2
        top, bottom = (-(a + half), a + b + half) if step % 2 else (half, b - half)
        return top / (a + (step - 1)) * (bottom * x / (a + step)), 1.0

    return log_binomial(a, b, x, y) - np.log1p(a / b) - _log_continued_fraction(np.ones_like(x), term)


def moderate_beta_tails(a: Array, b: Array, x: Array, y: Array) -> Pair:
    """Of Beta(a, b) at x = 1 - y, without SciPy. Its relative error is about (a + b) epsilons."""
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
        raise TooManyTermsError("this cumulative probability is a sum of too many terms: the limit is 10^7")
    result, carried = np.full(counts.shape, -np.inf), -np.inf
    for start in range(0, most, block):
        steps = leading(np.arange(start, min(start + block, most), dtype=np.float64), counts)
        sums = np.logaddexp(carried, np.logaddexp.accumulate(log_term(steps), axis=0))
        index = np.clip(counts - 1 - start, 0, len(sums) - 1).astype(np.intp)
        result = np.where(counts > start, np.take_along_axis(sums, index[None], axis=0)[0], result)
        carried = sums[-1]
    return result
