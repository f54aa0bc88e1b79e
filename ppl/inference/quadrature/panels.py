"""Adaptive Gauss-Lobatto quadrature in one variable, for many integrals at once.

Each integral is a row, and has several columns that share one weight. The rule is closed, so a jump or a
kink cannot hide between a panel's end and its first node. Weights are logarithms, so a narrow peak shows
from far away as a local maximum among the nodes, and is followed until it is resolved.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from ppl.graph.operation import Array

NODES = 21
UNKNOWN = 1e300  # the error of a value that overflowed
BEYOND = 100.0  # the width over which an integrand is taken to go on past an end of its range
_POINTS = np.concatenate([[-1.0], legendre.Legendre.basis(NODES - 1).deriv().roots().real, [1.0]])
_WEIGHTS = 2 / (NODES * (NODES - 1) * legendre.Legendre.basis(NODES - 1)(_POINTS) ** 2)
_SHARES = np.clip((1 + _POINTS) / 2, 1e-12, 1 - 1e-12)  # the ends stay on their own side of a jump
_BASIS = chebyshev.chebvander(_POINTS, NODES - 1)
_TO_SERIES = np.linalg.inv(_BASIS)
_MIDDLE_AND_LAST = _TO_SERIES[[*range(NODES - 11, NODES - 7), *range(NODES - 4, NODES)]]
# Fourth differences of what a low degree leaves are large only beside a kink or a jump.
_ROUGHNESS = np.diff(np.pad(_BASIS[:, 5:] @ _TO_SERIES[5:], ((2, 2), (0, 0)), "reflect"), 4, axis=0)

_FAST_DECAY = 0.03  # a kink's series falls by a factor of three at most between those two stretches
_DISCOUNT = 0.1  # the rule has twice the degree of the series, so a smooth function's error is far less
_MINOR = 1e-2  # a row below this share of the greatest is allowed the error of one at that share
_RESOLVED = 3.0  # nats, from a peak's node to its neighbours
_HOPELESS = 60.0  # nats below the greatest row
_REMOTE = 30.0  # nats of prior density
_GROWTH, _NEAR = 6.0, 0.1  # the nodes of a panel this many times its distance are at most 1.3 times apart
_NARROWEST, _MOST_ROUNDS = 1e-13, 40


class Averages(NamedTuple):
    """For each row: the log of its total weight, and its columns' means under that weight.

    Column 0 is the constant 1, so its error is the relative error of the weight. NaN stands for unknown.
    `probes` are the greatest values of functions whose peaks must be resolved, as the weight's are.
    """

    log_mass: Array
    means: Array
    magnitudes: Array
    errors: Array
    probes: Array


class _Panels(NamedTuple):
    """Integrals are in units of exp(shift). No refinement can mend the `inherited` error."""

    rows: Array
    lower: Array
    upper: Array
    shift: Array
    sums: Array
    magnitudes: Array
    errors: Array
    inherited: Array
    probes: Array
    hope: Array  # the most that the log weight may reach at an unresolved peak
    cuts: Array  # where to split, as shares of the width

    def only(self, picks: Array) -> "_Panels":
        return _Panels(*(each[picks] for each in self))


class Line(NamedTuple):
    """`integrand` maps rows and points to averages. It is given about `batch` points at a time.

    `greatest` holds the log magnitude of each column in the greatest row so far, and is updated.
    """

    integrand: Callable[[Array, Array], Averages]
    log_prior: Callable[[Array, Array], Array]
    greatest: Array
    tolerance: float
    batch: int
    most_panels: int


def integrate(line: Line, rows: Array, lower: Array, upper: Array) -> tuple[Averages, Array]:
    """Over panels sorted by row and then by place, at least one a row. Also the final upper ends."""
    panels = _measured(line, rows, lower, upper)
    for rounds in range(_MOST_ROUNDS + 1):
        starts = np.flatnonzero(np.diff(panels.rows, prepend=-1))
        shift = np.maximum.reduceat(panels.shift, starts)
        scale = relative(panels.shift, shift[panels.rows])[:, None]
        magnitudes = np.add.reduceat(scale * panels.magnitudes, starts)
        np.fmax(line.greatest, np.fmax.reduce(np.log(magnitudes) + shift[:, None]), out=line.greatest)
        allowed = line.tolerance * np.fmax(magnitudes, _MINOR * np.exp(line.greatest - shift[:, None]))
        _dismiss_remote_peaks(line, panels, shift)
        split = _to_split(line, panels, starts, scale * panels.errors, allowed)
        if rounds == _MOST_ROUNDS or not split.any():
            break
        panels = _merged(panels.only(~split), _measured(line, *_parts(panels.only(split))))
    unresolved = panels.hope > line.greatest[0] - _HOPELESS
    errors = panels.errors + panels.inherited + unresolved[:, None] * panels.magnitudes
    sums, errors = (np.add.reduceat(scale * each, starts) for each in (panels.sums, errors))
    mass = np.where(sums[:, :1] > 0, sums[:, :1], np.inf)
    log_mass = np.where(np.logical_and.reduceat(np.isnan(panels.hope), starts), np.nan, np.log(sums[:, 0]))
    probes = np.maximum.reduceat(panels.probes, starts)
    errors = np.fmin(errors / mass, UNKNOWN)
    return Averages(log_mass + shift, sums / mass, magnitudes / mass, errors, probes), panels.upper


def at_points(log_mass: Array, values: Array, probes: Array, log_prior: Array) -> Averages:
    """A row for each point, at which nothing is left to integrate."""
    errors = np.zeros(values.shape)
    if not (finite := np.isfinite(values)).all():
        values, errors = np.where(finite, values, np.nan), np.where(finite, 0.0, UNKNOWN)
    probes = np.fmax(np.minimum(probes, 50.0) + log_prior[:, None], -np.inf)
    return Averages(log_mass, values, np.abs(values), errors, probes)


def summed(parts: Averages, rows: Array, count: int) -> Averages:
    """The parts that belong to each row, together. A row with an unknown part is unknown."""
    shift = np.full(count, -np.inf)
    np.maximum.at(shift, rows, parts.log_mass)
    weights = relative(parts.log_mass, shift[rows])
    mass = np.bincount(rows, weights, count)
    shares = (weights / mass[rows])[:, None]
    totals = [np.zeros((count, parts.means.shape[1])) for _ in range(3)]
    for total, own in zip(totals, parts[1:4]):
        np.add.at(total, rows, np.where(shares > 0, shares * own, 0.0))
    probes = np.full((count, parts.probes.shape[1]), -np.inf)
    np.maximum.at(probes, rows, parts.probes)
    return Averages(np.log(mass) + shift, totals[0], totals[1], totals[2], probes)


def add_errors(averages: Averages, rows: Array, errors: Array) -> None:
    np.add.at(averages.errors, rows, np.where(errors > 0, np.minimum(errors, UNKNOWN), 0.0))


def nodes_of(lower: Array, upper: Array) -> Array:
    """The first node of every panel, then the second, and so on."""
    return np.asarray(lower + (upper - lower) * _SHARES[:, None]).ravel()


def sums_and_errors(values: Array, lower: Array, upper: Array) -> Array:
    """The rule once over each panel, for values at their nodes."""
    values = values.reshape(NODES, -1)
    return np.asarray(np.array([_WEIGHTS @ values, _errors(values)]) * (upper - lower) / 2)


def _errors(values: Array) -> Array:
    """Of a panel of width 2, from the last terms of its Chebyshev series."""
    series = np.abs(np.tensordot(_MIDDLE_AND_LAST, values, 1))
    middle, last = series[:4].sum(axis=0), series[4:].sum(axis=0)
    return np.asarray(last * np.where(last < _FAST_DECAY * middle, _DISCOUNT, 1.0))


def relative(log_weights: Array, greatest: Array) -> Array:
    return np.asarray(np.exp(log_weights - np.where(greatest > -np.inf, greatest, 0.0)))


def _dismiss_remote_peaks(line: Line, panels: _Panels, shift: Array) -> None:
    """Where the prior has next to no mass, a lesser peak is round-off, as under a scale of 1e-20."""
    lesser = np.flatnonzero((panels.hope > -np.inf) & (panels.shift < shift[panels.rows] - _RESOLVED))
    if len(lesser):
        own = panels.only(lesser)
        places = own.lower + (own.upper - own.lower) * own.cuts[:, 1]
        panels.hope[lesser[line.log_prior(own.rows, places) < -_REMOTE]] = -np.inf


def _to_split(line: Line, panels: _Panels, starts: Array, errors: Array, allowed: Array) -> Array:
    counts = np.diff(starts, append=len(errors))
    short = np.add.reduceat(errors, starts) > allowed
    noise = panels.inherited + 1e-15 * np.abs(panels.shift)[:, None] * panels.magnitudes
    culpable = (errors > (allowed / counts[:, None])[panels.rows]) & (panels.errors > noise)
    wanted = (short[panels.rows] & culpable).any(axis=1) | (panels.hope > line.greatest[0] - _HOPELESS)
    wanted |= _beside_a_peak(line, panels, starts)
    wide = panels.upper - panels.lower > _NARROWEST * (1 + np.abs(panels.lower))
    return np.asarray(wanted & wide & (counts < line.most_panels)[panels.rows])


def _beside_a_peak(line: Line, panels: _Panels, starts: Array) -> Array:
    """Panels that are too long for their distance from their row's narrow peak to show a twin of it.

    Their cuts are moved towards the peak, so that panels grow from it by no more than a fixed factor.
    """
    rows, widths = panels.rows, panels.upper - panels.lower
    masses = panels.shift + np.log(panels.magnitudes[:, 0])
    heaviest = np.maximum.reduceat(masses, starts)
    best = np.maximum.reduceat(np.where(masses == heaviest[rows], np.arange(len(rows)), -1), starts)[rows]
    centre = (panels.lower + widths / 2)[best]
    distance = np.maximum(np.maximum(panels.lower - centre, centre - panels.upper), widths[best])
    settled = panels.errors[best, 0] < 1e-3 * panels.magnitudes[best, 0]
    matters = masses[best] > line.greatest[0] - _HOPELESS / 3
    long = settled & matters & (widths > _GROWTH * distance) & (distance < _NEAR) & ~(panels.hope > -np.inf)
    reach = np.minimum((distance / widths)[long, None] * (_GROWTH * 0.9) ** np.arange(1, 4), 1)
    panels.cuts[long] = np.where((panels.lower > centre)[long, None], reach, 1 - reach[:, ::-1])
    return np.asarray(long)


def _parts(panels: _Panels) -> tuple[Array, Array, Array]:
    lower, upper = panels.lower[:, None], panels.upper[:, None]
    inner = np.where(panels.cuts < 1, lower + (upper - lower) * panels.cuts, upper)
    return panels_between(panels.rows, np.hstack([lower, inner, upper]))


def panels_between(rows: Array, edges: Array) -> tuple[Array, Array, Array]:
    """The panels that have some width, from a sorted line of edges for each row."""
    kept = edges[:, 1:] > edges[:, :-1]
    return rows[np.nonzero(kept)[0]], edges[:, :-1][kept], edges[:, 1:][kept]


def _merged(*parts: _Panels) -> _Panels:
    panels = _Panels(*map(np.concatenate, zip(*parts)))
    return panels.only(np.lexsort((panels.lower, panels.rows)))


def _measured(line: Line, rows: Array, lower: Array, upper: Array) -> _Panels:
    """A row's panels are measured together, and each batch has rows from all over."""
    batches = min(-(-len(rows) * NODES // line.batch), rows[-1] + 1)
    picks = (rows % batches == number for number in range(batches))
    parts = [_measure(line, rows[each], lower[each], upper[each]) for each in picks if each.any()]
    return parts[0] if len(parts) == 1 else _merged(*parts)


def _measure(line: Line, rows: Array, lower: Array, upper: Array) -> _Panels:
    """Arrays here are [node, panel, column]."""
    width = upper - lower
    found = line.integrand(np.tile(rows, NODES), nodes_of(lower, upper))
    log_mass, means, magnitudes, errors, probes = (
        each.reshape(NODES, len(rows), *each.shape[1:]) for each in found
    )
    unknown = ~(log_mass < np.inf)
    log_mass = np.where(unknown, -np.inf, log_mass)
    shift = log_mass.max(axis=0)
    weights, half = relative(log_mass, shift)[..., None], width[:, None] / 2
    gaps = unknown[..., None] | ~(magnitudes < UNKNOWN)
    has_gaps = gaps.any()
    values, sizes = weights * means, weights * magnitudes
    if has_gaps:
        values[gaps] = sizes[gaps] = 0.0
        errors = np.where(unknown[..., None], 0.0, np.where(gaps, UNKNOWN, errors))

    own = half * _errors(values)
    if has_gaps:  # what is unknown may be as large as what is beside it, and may go on
        own += ((sizes[1:] + sizes[:-1]) * (gaps[1:] != gaps[:-1])).sum(axis=0)
    sums, sizes, inherited = (half * np.tensordot(_WEIGHTS, x, 1) for x in (values, sizes, weights * errors))

    worst = np.argmax(own / (sizes + 1e-300), axis=1)
    cuts = _around_roughness(values[:, np.arange(len(rows)), worst])
    touching = (rows[1:] == rows[:-1]) & (lower[1:] == upper[:-1])
    hope = _unresolved_peaks(log_mass, touching, cuts)
    for probe in np.moveaxis(probes, -1, 0):
        hidden = _unresolved_peaks(probe, touching, cuts) > -_HOPELESS
        hope = np.where(hidden, np.fmax(hope, np.fmax(shift + _HOPELESS, 2 * shift - log_mass.min(0))), hope)
    hope[unknown.all(axis=0)] = np.nan
    return _Panels(rows, lower, upper, shift, sums, sizes, own, inherited, probes.max(axis=0), hope, cuts)


def _around_roughness(values: Array) -> Array:
    """Cuts on both sides of a kink or a jump, or in the middle where there is none."""
    roughness = np.abs(_ROUGHNESS @ values)
    place = roughness.argmax(axis=0)
    near = np.abs(np.arange(NODES)[:, None] - place) <= 2
    local = (roughness * near).sum(axis=0) > 0.7 * roughness.sum(axis=0)
    shares = np.concatenate([[0, 0], _SHARES[1:-1], [1, 1]])
    # A steep but smooth decay is roughest at an end too, so such a panel is also halved.
    third = np.where((place < 4) | (place >= NODES - 4), 0.5, 1.0)
    beside = np.sort(np.stack([shares[place], shares[place + 2], third], axis=1))
    return np.where(local[:, None], beside, 0.5)


def _unresolved_peaks(heights: Array, touching: Array, cuts: Array) -> Array:
    """How high each panel may reach between its nodes; -inf if no local maximum is steep on a side.

    Such a panel is to be cut at the nodes beside the peak or, once a parabola through them can be
    trusted, at its vertex and seven standard deviations to each side.
    """
    before, after = np.full_like(heights, np.inf), np.full_like(heights, np.inf)
    before[1:], after[:-1] = heights[:-1], heights[1:]
    drops = np.maximum(heights[-1, :-1] - heights[-2, :-1], heights[0, 1:] - heights[1, 1:])
    touching = touching & (np.abs(heights[-1, :-1] - heights[0, 1:]) < 0.01 * drops)  # and there is no jump
    before[0, 1:] = np.where(touching, heights[-2, :-1], np.inf)
    after[-1, :-1] = np.where(touching, heights[1, 1:], np.inf)
    nodes, panels = np.nonzero((heights >= before) & (heights > after))
    top, left, right = (each[nodes, panels] for each in (heights, before, after))
    rise, fall = (np.where(side > -np.inf, top - side, 0.0) for side in (left, right))
    drop = np.maximum(rise, fall)
    steep = (drop > _RESOLVED + 1e-12 * np.abs(top)) & (np.minimum(rise, fall) < np.inf)
    hope = np.full(heights.shape[1], -np.inf)
    if not steep.any():
        return hope
    nodes, panels, top, rise, fall, drop = (each[steep] for each in (nodes, panels, top, rise, fall, drop))
    np.maximum.at(hope, panels, top + 4 * drop)
    shares = np.concatenate([[-_SHARES[1]], _SHARES, [1 + _SHARES[1]]])
    back, forth = _SHARES[nodes] - shares[nodes], shares[nodes + 2] - _SHARES[nodes]
    curvature = (rise / back + fall / forth) / (back + forth)
    vertex = _SHARES[nodes] - back / 2 + rise / back / (2 * curvature)
    reach = 7 / np.sqrt(2 * curvature)
    around = vertex[:, None] + reach[:, None] * [-1, 0, 1]
    beside = shares[nodes[:, None] + np.arange(3)]
    cuts[panels] = np.clip(np.where((reach > (back + forth) / 8)[:, None], around, beside), 0, 1)
    return hope
