"""Special functions. SciPy takes longer to import than a small model takes to solve, so it comes last."""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any, cast

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ppl.distributions.numerics.arrays import floats, patch
from ppl.distributions.numerics.types import Array, Mask, Pair, Real, Shape

EPSILON = float(np.finfo(np.float64).eps)
TINY = float(np.finfo(np.float64).tiny)
HUGE = float(np.finfo(np.float64).max)
LOG_HUGE = 700  # a little short of the log of the greatest float, and of one over the least
UNDERFLOW = 1e-290  # a smaller number may have lost digits, so its log is taken from its factors
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
LOG_TWO = math.log(2)
LARGE = 2e4  # above this, differences of log gammas lose the tenth decimal
_STIRLING_HOLDS = 16  # from here on, its series is good to round-off
_FEW = 2048  # up to this many elements go one by one through the standard library


def scipy_special() -> Any:
    import scipy.special

    return scipy.special


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)[()]


def _scalar_lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def lgamma(x: ArrayLike) -> Array:
    (x,) = floats(x)
    return _each(_scalar_lgamma, x) if x.size <= _FEW else scipy_special().gammaln(x)


def digamma(x: Array) -> Array:
    return cast(Array, scipy_special().digamma(x))


def erf(x: Array) -> Array:
    (x,) = floats(x)
    return _each(math.erf, x) if x.size <= _FEW else scipy_special().erf(x)


def ndtr(x: Array) -> Array:
    """The standard normal CDF."""
    (x,) = floats(x)
    return 0.5 * _each(math.erfc, -x / math.sqrt(2)) if x.size <= _FEW else scipy_special().ndtr(x)


def normal_log_sf(z: Array) -> Array:
    """log P(Z > z) for z >= 0."""

    def asymptotic(z: Array) -> Array:
        series = np.polyval([10395, -945, 105, -15, 3, -1, 0], 1 / (z * z))
        return cast(Array, np.log1p(series) - 0.5 * z * z - np.log(z) - HALF_LOG_TWO_PI)

    return patch(np.log(ndtr(-z)), z > 35, asymptotic, z)


def ndtri(q: Array) -> Array:
    """The standard normal quantile."""
    (q,) = floats(q)
    if q.size > _FEW:
        return cast(Array, scipy_special().ndtri(q))
    from statistics import NormalDist

    inverse, ends = NormalDist().inv_cdf, {0.0: -math.inf, 1.0: math.inf}
    return _each(lambda level: inverse(level) if 0 < level < 1 else ends.get(level, math.nan), q)


def times(x: Array, factor: Array) -> Array:
    """The product, in which 0 times infinity is 0."""
    product, infinite = x * factor, np.isinf(factor)
    return np.where(infinite & (x == 0), 0.0, product) if infinite.any() else product


def xlogy(x: Array, y: Array) -> Array:
    return times(x, np.log(y))


def ratio(x: Array, y: Array) -> Array:
    """The quotient, in which 0 / 0 is 0."""
    return x / y if np.all(y) else np.where(x == 0, 0.0, x / y)


def _difference_of_logs(x: Array, y: Array) -> Array:
    return cast(Array, np.log(x) - np.log(y))


def log_ratio(x: Array, y: Array) -> Array:
    """log(x / y), also where the quotient is beyond the range of floats."""
    value = np.log(x / y)
    return patch(value, np.abs(value) > LOG_HUGE, _difference_of_logs, x, y)


def log1p_ratio(x: Array, y: Array) -> Array:
    """log(1 + x / y), also where the quotient overflows."""
    value = np.log1p(x / y)
    return patch(value, value == np.inf, _difference_of_logs, x, y)


def log_share(p: Array, q: Array) -> Array:
    """log p, from whichever of p and q = 1 - p has all its digits."""
    return np.where(p < q, np.log(p), np.log1p(-q))


def shares_by_odds(top: Array, bottom: Array) -> Pair:
    """Each one's share of their sum."""
    return 1 / (1 + bottom / top), 1 / (1 + top / bottom)


def times_exp(scale: Array, power: Array) -> Array:
    """scale * exp(power), also where the second factor alone is beyond the range of floats."""
    value, is_beyond = scale * np.exp(power), np.abs(power) > LOG_HUGE
    return patch(value, is_beyond, lambda scale, power: np.exp(np.log(scale) + power), scale, power)


def sigmoid(x: Array) -> Array:
    value = np.exp(np.negative(x))
    value += 1
    return 1 / value


def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    if np.max(x, initial=0) < LOG_HUGE:
        return np.log1p(np.exp(x))
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def log1mexp(log_p: Array) -> Array:
    """log(1 - p) from log(p)."""
    return np.where(log_p > -LOG_TWO, np.log(-np.expm1(log_p)), np.log1p(-np.exp(log_p)))


def logsumexp(x: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    (x,) = floats(x)
    top = np.max(x, axis=axis, keepdims=True, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0.0)
    return cast(Array, np.log(np.exp(x - top).sum(axis=axis)) + np.squeeze(top, axis=axis))


def log_softmax(x: Array) -> Array:
    """Along the last axis. The log of a share near 1 keeps the digits of the others."""
    logs = x - x.max(axis=-1, keepdims=True)
    others = np.where(logs < 0, np.exp(logs), 0.0).sum(axis=-1, keepdims=True)
    return cast(Array, logs - np.log1p(others + ((logs == 0).sum(axis=-1, keepdims=True) - 1)))


def logaddexp_all(terms: Sequence[Array]) -> Array:
    """`logsumexp` over separate arrays that broadcast, without stacking them."""
    top = reduce(np.maximum, terms)
    if not np.isfinite(top).all():
        top = np.where(np.isfinite(top), top, 0.0)
    return np.log(reduce(np.add, (np.exp(term - top) for term in terms))) + top


def nearly_equal(a: Real, b: Real) -> Mask:
    """Whether two reals are one outcome: a few units in the last place apart, and not both whole."""
    a, b = floats(a, b)
    with np.errstate(invalid="ignore", over="ignore"):
        gap = np.abs(a - b)
    close = (gap <= 8 * EPSILON * np.maximum(np.abs(a), np.abs(b))) & (gap < np.inf)
    return cast(Mask, (a == b) | (close & ((a != np.floor(a)) | (b != np.floor(b)))))


def snap_to_whole(x: Array) -> Array:
    """Round the values that are whole but for round-off."""
    rounded = np.rint(x)
    return x if (rounded == x).all() else np.where(nearly_equal(x, rounded), rounded, x)


def _stirling(x: Array) -> Array:
    return (x + 0.5) * np.log(x) - x + HALF_LOG_TWO_PI


def _few_log_factorials(x: Array) -> Array:
    distinct, index = np.unique(x, return_inverse=True)
    return lgamma(distinct + 1)[index]


def _stirling_series(x: Array) -> Array:
    return np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], 1 / (x * x)) / x


def stirling_error(x: Array) -> Array:
    """log x! less Stirling's approximation to it."""
    return patch(_stirling_series(x), x < _STIRLING_HOLDS, lambda x: _few_log_factorials(x) - _stirling(x), x)


@cache
def _log_factorials() -> Array:
    return lgamma(np.arange(1, _FEW + 1))


def log_factorial(x: Array) -> Array:
    """lgamma(x + 1) for x >= 0, without SciPy for any number of whole values."""
    (x,) = floats(x)
    if x.size <= 64:
        return lgamma(x + 1)
    x = np.maximum(x, 0)
    if x.max() < _FEW and ((index := x.astype(np.intp)) == x).all():
        return _log_factorials().take(index)
    return patch(_stirling(x) + _stirling_series(x), x < _STIRLING_HOLDS, _few_log_factorials, x)


def _large_log_beta(a: Array, b: Array) -> Array:
    small, large = np.minimum(a, b), np.maximum(a, b)
    total = a + b
    errors = stirling_error(a) + stirling_error(b) - stirling_error(total)
    powers = (small - 0.5) * (np.log(small) - np.log(total)) - (large - 0.5) * np.log1p(small / large)
    return cast(Array, powers - 0.5 * np.log(total) + HALF_LOG_TWO_PI + errors)


def log_beta(a: Real, b: Real) -> Array:
    a, b = floats(a, b)
    total = a + b
    return patch(lgamma(a) + lgamma(b) - lgamma(total), total > LARGE, _large_log_beta, a, b)


def log_choose(n: Array, k: Array) -> Array:
    """For 0 <= k <= n."""
    value = log_factorial(n) - log_factorial(k) - log_factorial(n - k)
    return patch(value, n > LARGE, lambda n, k: -np.log1p(n) - _large_log_beta(k + 1, n - k + 1), n, k)


def log_multichoose(a: Array, k: Array) -> Array:
    """The log of a (a + 1) ... (a + k - 1) / k!."""
    total = a + k
    value = lgamma(total) - lgamma(a) - log_factorial(k)
    return patch(value, total > LARGE, lambda a, k: -np.log(a + k) - _large_log_beta(a, k + 1), a, k)


def _large_log_poisson(x: Array, rate: Array) -> Array:
    gap = rate - x
    logs = np.where(np.abs(gap) < x / 2, np.log1p(gap / x), np.log(rate) - np.log(x))
    return x * logs - gap - 0.5 * np.log(x) - HALF_LOG_TWO_PI - stirling_error(x)


def log_poisson(x: Array, rate: Array) -> Array:
    """The log of rate^x exp(-rate) / x!, for any real x >= 0."""
    value = xlogy(x, rate)
    value -= rate
    value -= log_factorial(x)
    return patch(value, x > LARGE, _large_log_poisson, x, rate)


def log_chance(successes: Array, failures: Array, p: Array, q: Array) -> Array:
    """Of one sequence of trials, given both p and q = 1 - p."""
    return times(successes, log_share(p, q)) + times(failures, log_share(q, p))


def log_binomial(successes: Array, failures: Array, p: Array, q: Array) -> Array:
    """The binomial mass for real counts of any size, given both p and q = 1 - p.

    The saddle-point form of Loader (2000), "Fast and accurate computation of binomial probabilities".
    """
    n = successes + failures
    value = log_poisson(successes, n * p) + log_poisson(failures, n * q) - log_poisson(n, n)
    return patch(value, (successes == 0) | (failures == 0), log_chance, successes, failures, p, q)


def log_beta_kernel(a: Array, b: Array, p: Array, q: Array) -> Array:
    """The log of p^a q^b / B(a, b), for a and b of any size."""
    small, large = np.minimum(a, b), np.maximum(a, b)
    return log_binomial(a, b, p, q) + np.log(small) - np.log1p(small / large)


def log_less_digamma(x: Array) -> Array:
    series = np.polyval([1 / 252, 0, -1 / 120, 0, 1 / 12, 1 / 2, 0], 1 / x)
    return np.where(x > 100, series, np.log(x) - digamma(x))


def gamma_entropy(shape: Array) -> Array:
    """The entropy of Gamma(shape, 1), from which those of its relatives follow without cancellation."""
    return (
        0.5 * np.log(shape) + HALF_LOG_TWO_PI + stirling_error(shape) + (shape - 1) * log_less_digamma(shape)
    )


def draw_log_gamma(generator: Generator, size: Shape, shape: Array) -> Array:
    """The log of a Gamma(shape, 1) draw, which for a small shape would itself underflow."""
    return np.log(generator.standard_gamma(shape + 1, size)) - generator.standard_exponential(size) / shape
