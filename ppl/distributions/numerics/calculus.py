"""Integration, inversion and differentiation of vectorised functions."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ppl.distributions.numerics.arrays import floats, leading
from ppl.distributions.numerics.types import Array, Mask, Pair, Real

_REACH = 6  # of the double exponential rules: to 1e-275 of a finite end, and 1e137 towards an infinite one


def panel_nodes(breakpoints: Array, per_unit: int = 16) -> Pair:
    """Double exponential points and weights, [node, panel, ...], between sorted breakpoints [point, ...].

    Every panel needs one finite end. No point falls on an end, so a function may be singular there.
    """
    lower, upper = breakpoints[:-1], breakpoints[1:]
    t = leading(np.arange(-_REACH * per_unit, _REACH * per_unit + 1) / per_unit, lower)
    stretched, derivative = np.pi / 2 * np.sinh(t), np.pi / 2 * np.cosh(t) / per_unit
    share = 1 / (1 + np.exp(2 * np.abs(stretched)))
    width = upper - lower
    points = np.where(t < 0, lower + width * share, upper - width * share)
    weights = width * (2 * derivative * share * (1 - share))
    if np.isinf(width).any():
        span = np.where(np.isfinite(width), width, 0).sum(axis=0)
        distance = np.where(span > 0, span, 1.0) * np.exp(stretched)
        points = np.where(
            upper == np.inf, lower + distance, np.where(lower == -np.inf, upper - distance, points)
        )
        weights = np.where(np.isinf(width), distance * derivative, weights)
    points = np.clip(points, np.nextafter(lower, upper), np.nextafter(upper, lower))
    return points, np.where(upper > lower, weights, 0.0)


def _panel_sums(function: Callable[[Array], Array], breakpoints: Array, per_unit: int) -> Pair:
    """Each panel's integral, and an estimate of what lies beyond the points that could be used."""
    points, weights = panel_nodes(breakpoints, per_unit)
    values = np.broadcast_to(function(points.ravel()), points.size).reshape(points.shape)
    terms = np.where(weights > 0, values * weights, 0.0)
    # Overflow towards an end, as in exp(x) times a density of 0, ends the panel early.
    finite = np.isfinite(terms)
    first, last = finite.argmax(axis=0), len(terms) - 1 - finite[::-1].argmax(axis=0)
    node, panel = np.arange(len(terms))[:, None], np.arange(terms.shape[1])
    ends = np.stack([first, last]), panel
    beyond = np.abs(terms[ends]) * per_unit + 8 * np.abs(values[ends] * np.spacing(points[ends]))
    return np.where((node >= first) & (node <= last), terms, 0.0).sum(axis=0), beyond.sum(axis=0)


def integrate(function: Callable[[Array], Array], breakpoints: Array) -> tuple[float, float]:
    """The integral from the first breakpoint to the last, and an estimate of its absolute error.

    The function maps a vector to a vector. It may be singular or have a kink at a breakpoint, and the
    ends may be infinite. Put breakpoints around any narrow peak. A divergent integral has a large error.
    """
    breakpoints = np.unique(floats(breakpoints)[0])
    if len(breakpoints) < 2:
        return 0.0, 0.0
    if np.isinf(breakpoints).all():
        breakpoints = np.array([-np.inf, 0.0, np.inf])
    with np.errstate(all="ignore"):
        sums, _ = _panel_sums(function, breakpoints, 8)
        for per_unit in (16, 32, 64, 128, 256):
            previous, (sums, beyond) = sums, _panel_sums(function, breakpoints, per_unit)
            change = np.abs(sums - previous).sum()
            if not change > 1e-13 * np.abs(sums).sum():
                break
    return float(sums.sum()), float(change + beyond.sum())


def _ordered(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Swaps the bits of floats with integers that sort as the floats do."""
    return bits ^ ((bits >> 63) & np.int64(2**63 - 1))


def first_real(holds: Callable[[Array], Mask], lower: Array, upper: Array) -> Array:
    """The least float in [lower, upper] from which on a condition holds; `upper` if there is none."""
    low, high = (_ordered(end.view(np.int64)) for end in floats(lower, upper))
    low = low - 1
    # Halving the count of floats between the ends needs no bracket, and at most 64 steps.
    while (unsettled := low + 1 < high).any():
        middle = np.where(unsettled, (low >> 1) + (high >> 1) + (low & high & 1), high)
        reached = holds(np.asarray(_ordered(middle)).view(np.float64))
        low, high = np.where(reached | ~unsettled, low, middle), np.where(reached, middle, high)
    return np.asarray(_ordered(high)).view(np.float64) + 0.0


def first_whole(holds: Callable[[Array], Mask], lower: Array, upper: Array) -> Array:
    """`first_real` among whole numbers, from a finite `lower`. It tries the values near `lower` first."""
    ceiling = 1e300
    low, high = floats(0, np.minimum(upper - lower + 1, ceiling))
    while True:
        gallop = np.minimum(np.maximum(8, low * low), np.sqrt(np.maximum(low, 1)) * np.sqrt(high))
        middle = np.floor(np.where(high > 4 * low + 4, gallop, (low + high) / 2))
        unsettled = (low < middle) & (middle < high)
        if not unsettled.any():
            return np.where(high == ceiling, upper, lower + (high - 1))
        reached = holds(lower + np.where(unsettled, middle - 1, 0))
        low, high = np.where(unsettled & ~reached, middle, low), np.where(unsettled & reached, middle, high)


def differentiate(
    function: Callable[..., Array],
    arguments: Sequence[Array],
    position: int,
    lower: Real = -np.inf,
    upper: Real = np.inf,
    rank: int = 0,
) -> Array:
    """Central differences by one argument, which stays in [lower, upper]. Its own axes come last."""
    value = arguments[position]
    room = np.minimum(value - lower, upper - value)
    scale = np.minimum(np.maximum(np.abs(value), 1), np.where(room > 0, room, 1e-3))
    step = np.maximum(4e-6 * scale, np.spacing(np.abs(value)))
    down, up = np.maximum(value - step, lower), np.minimum(value + step, upper)

    def at(moved: Array) -> Array:
        return function(*arguments[:position], moved, *arguments[position + 1 :])

    own_shape = value.shape[value.ndim - rank :]
    derivatives = []
    for index in np.ndindex(own_shape):
        chosen = np.zeros(own_shape, dtype=bool)
        chosen[index] = True
        rise = at(np.where(chosen, up, value)) - at(np.where(chosen, down, value))
        derivatives.append(np.where(np.isinf(value[(..., *index)]), 0.0, rise / (up - down)[(..., *index)]))
    return np.stack(derivatives, axis=-1).reshape(derivatives[0].shape + own_shape)
