"""The mass that a truncated family keeps, in traced arithmetic, for the families that are symmetric."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from ppl.compiler.arrays import exp, log, log1p, softplus, square, where
from ppl.compiler.trace import Traced
from ppl.graph.operation import Array

_FAR = 1e100  # scales; it stands for an infinite bound, and its square is still finite
_DEGREE, _MIDDLE = 24, 3.0  # these give the Gaussian tail to round-off


@cache
def _tail_series() -> Array:
    """Of log(P(Z > z) exp(z^2 / 2) / t), which is smooth in t = 1 / (1 + z / _MIDDLE) from 0 to 1."""
    from scipy.special import erfcx

    t = (np.polynomial.chebyshev.chebpts1(_DEGREE + 1) + 1) / 2
    values = np.log(erfcx(_MIDDLE * (1 / t - 1) / math.sqrt(2)) / (2 * t))
    return np.asarray(np.polynomial.chebyshev.chebfit(2 * t - 1, values, _DEGREE))


def _log_normal_tail(z: Traced) -> Traced:
    """log P(Z > z). The Chebyshev series is summed by the recurrence of Clenshaw (1955)."""
    size = where(z < 0.0, -z, z)
    t, (first, *rest) = 1.0 / (1.0 + size / _MIDDLE), _tail_series().tolist()
    doubled, last = 4.0 * t - 2.0, z.trace.constant(0.0)
    before = last
    for coefficient in reversed(rest):
        last, before = doubled * last - before + coefficient, last
    outer = (0.5 * doubled * last - before + first) + log(t) - 0.5 * square(size)
    return where(z < 0.0, log1p(-exp(outer)), outer)


# Each family's way to the scale on which it has a location, and the log of its standard upper tail there.
TAILS: dict[str, tuple[Callable[[Traced], Traced], Callable[[Traced], Traced]]] = {
    "Normal": (lambda x: x, _log_normal_tail),
    "LogNormal": (lambda x: log(x.apply("maximum", 0.0)), _log_normal_tail),
    "Logistic": (lambda x: x, lambda z: -softplus(z)),
}


def log_mass_between(name: str, lower: Traced, upper: Traced, parameters: Sequence[Traced]) -> Traced:
    (rescaled, log_tail), (location, scale) = TAILS[name], parameters
    start, stop = (
        ((rescaled(end) - location) / scale).apply("maximum", -_FAR).apply("minimum", _FAR)
        for end in (lower, upper)
    )
    if upper.always(math.inf):
        return log_tail(start)
    if lower.always(-math.inf):
        return log_tail(-stop)
    # A difference of two tails keeps its digits on the side where they are small.
    is_left = start + stop < 0.0
    near, far = log_tail(where(is_left, -stop, start)), log_tail(where(is_left, -start, stop))
    return near + log(-(far - near).apply("expm1"))
