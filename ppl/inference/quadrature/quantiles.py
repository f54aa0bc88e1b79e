"""Quantiles of a continuous value, by inverse quadratic interpolation on its integrated tails."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ppl.distributions.numerics import special
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node, constant
from ppl.graph.operation import TINY, Array
from ppl.inference.prior_sampling import prior_draws

Mean = Callable[[Node], Array]
Tails = Callable[[Node, Array], Callable[[Array], Array]]
Pair = tuple[Array, Array]
_MOST_STEPS = 30
# In Gaussian scores. A secant's error is about the product of the gaps at its two points.
_CLOSE, _NEAR = 1e-7, 1e-3
_SETTLED = 1e-8  # in spreads: a quadratic term this small leaves a cubic one that is far smaller
_STEEPEST = 1e3  # a CDF that is this many times steeper than a Gaussian's is taken to jump
_PILOT_DRAWS = 1000


def quantiles(node: Node, levels: Array, mean: Mean, tails_of: Tails, moments: Pair | None = None) -> Array:
    """Of a vector, for levels [count, size]. It declines at an atom, and where the CDF is flat.

    A tail is read as a Gaussian score, which is nearly linear in the value, or its log if it is positive.
    """
    if not np.all((levels > 0) & (levels < 1)):
        raise DeclinedError
    least, greatest = 0.0 if node.bounds[0] == TINY else node.bounds[0], node.bounds[1]
    in_logs = node.bounds[0] == TINY
    sign = np.where(levels > 0.5, -1.0, 1.0)
    target = sign * special.ndtri(np.minimum(levels, 1 - levels))

    tails = tails_of(node, sign)

    def value(u: Array) -> Array:
        return np.asarray(np.exp(u) if in_logs else u)

    def excess(u: Array) -> Array:
        """The score at u, less the target."""
        return np.asarray(sign * special.ndtri(tails(value(u))) - target)

    centre, spread = _centre_and_spread(node, mean, in_logs, moments)
    floor, ceiling = (-np.inf, np.log(greatest)) if in_logs else (least, greatest)
    lower, upper = np.full(levels.shape, -np.inf), np.full(levels.shape, np.inf)
    u, step = np.clip(centre + spread * target, floor, ceiling), np.broadcast_to(spread, levels.shape)
    found, before, earlier = np.full(levels.shape, np.nan), u * np.nan, u * np.nan
    first_slope, oldest = u * np.nan, u * np.nan
    for _ in range(_MOST_STEPS):
        gap = excess(u)
        lower, upper = np.where(gap < 0, u, lower), np.where(gap < 0, upper, u)
        slope = (u - before) / (gap - earlier)
        secant, bend = u - gap * slope, gap * earlier * (slope - first_slope) / (gap - oldest)
        is_settled = (
            (np.abs(bend) < _SETTLED * spread) & (np.abs(gap) < _NEAR**1.5) & (np.abs(slope) < 100 * spread)
        )
        secant = np.where(np.abs(bend) < np.abs(secant - u) / 2, secant + bend, secant)
        found = np.where(np.isnan(found) & is_settled, secant, found)
        close = (np.abs(gap) < _CLOSE) & (np.abs(earlier) < _NEAR)
        found = np.where(
            np.isnan(found) & close & (np.abs(secant - u) < 100 * _CLOSE * spread), secant, found
        )
        found = np.where(((upper == floor) | (lower == ceiling)) & np.isnan(found), u, found)
        if not np.isnan(found).any():
            return value(found)
        if np.any(np.isnan(found) & (np.minimum(np.abs(gap), 1) > _STEEPEST * (upper - lower) / spread)):
            break
        stride = np.where(np.isfinite(gap) & np.isnan(before), -gap * spread, -np.sign(gap) * step)
        usable = (
            np.isfinite(earlier) & (secant >= lower) & (secant <= upper) & (np.abs(secant - u) < 8 * step)
        )
        bracketed = np.isfinite(upper - lower)
        proposal = np.where(usable, secant, np.where(bracketed, (lower + upper) / 2, u + stride))
        # A lucky hit needs a second point near it, to show that the CDF has a slope there.
        proposal = np.where((np.abs(gap) < _CLOSE) & ~close, u + _CLOSE * spread / 2, proposal)
        step = np.where(bracketed, step, 2 * step)
        before, earlier, oldest, first_slope = u, gap, earlier, slope
        u = np.where(np.isnan(found), np.clip(proposal, floor, ceiling), found)
    raise DeclinedError


def mean_and_variance(node: Node, mean: Mean) -> Pair:
    centre = mean(node)
    return centre, mean((node - constant(centre)) ** 2)


def rough_quartiles(node: Node, mean: Mean) -> Array:
    """Of a vector with one element, as if it or its log were Gaussian."""
    in_logs = node.bounds[0] == TINY and node.bounds[1] == np.inf
    centre, spread = _centre_and_spread(node, mean, in_logs, None)
    quartiles = centre + spread * special.ndtri(np.array([0.25, 0.5, 0.75]))
    return np.asarray(np.exp(quartiles) if in_logs else quartiles)


def _centre_and_spread(node: Node, mean: Mean, in_logs: bool, moments: Pair | None) -> Pair:
    """From the moments, or where they do not exist from the prior."""
    with suppress(DeclinedError):
        centre, variance = moments or mean_and_variance(node, mean)
        if not in_logs:
            return centre, np.sqrt(variance)
        log_variance = np.log1p(variance / centre**2)
        return np.log(centre) - log_variance / 2, np.sqrt(log_variance)
    (draws,) = prior_draws([node], _PILOT_DRAWS, np.random.default_rng(0))
    first, centre, third = np.quantile(np.log(draws) if in_logs else draws, [0.16, 0.5, 0.84], axis=0)
    return centre, (third - first) / 2
