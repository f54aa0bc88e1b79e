"""The coordinate over which a draw is integrated.

Its support is mapped to the whole line, where its quartiles give a centre and a scale, and the distance
from the centre is sinh(t). So a few panels in t reach from the bulk to the far tails and singular ends.
"""

from collections.abc import Sequence

import numpy as np

from ppl.distributions.family import Family
from ppl.distributions.numerics import special
from ppl.distributions.registry import FAMILIES
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.operation import TINY, Array, Bounds

_QUARTILES = np.array([[0.25], [0.5], [0.75]])
_FARTHEST = 1e40  # in scales from the centre, on the whole line
_FAR_SHARES = np.array([0.5, 0.6, 0.7])  # of the reach; further on, a distance from an end loses its digits
_LOG_REACH = 300.0  # the square of exp(300) is still a float


class Axis:
    """Each parameter has a row for each integral, or one row for all."""

    def __init__(self, family: Family, parameters: Sequence[Array], quartiles: Array | None = None) -> None:
        self.family, self.parameters = family, parameters
        lower, upper = (np.atleast_1d(end) for end in family.support(*parameters))
        self._lower, self._upper = lower, upper
        self._bounded = bool(np.isfinite(lower).any()), bool(np.isfinite(upper).any())
        if any(bounded and np.isinf(end).any() for bounded, end in zip(self._bounded, (lower, upper))):
            raise DeclinedError
        self._centre, self._scale = np.zeros(len(lower)), np.ones(len(lower))
        if quartiles is None and family.proper:
            quartiles = family.quantile(_QUARTILES, *parameters)
        if quartiles is not None:
            first, self._centre, third = self._unconstrained(quartiles)
            self._scale = (third - first) / 2
            if any(self._bounded):  # a quartile may round to an end
                self._centre = np.clip(
                    self._centre,
                    -_LOG_REACH / 10,
                    _LOG_REACH / 10,
                    where=~np.isfinite(self._centre),
                    out=self._centre,
                )
                self._scale = np.where(self._scale < 10, self._scale, 10.0)
        ends = [np.arcsinh((end - self._centre) / self._scale) for end in self._reach()]
        self.valid = (self._scale > 0) & (ends[0] < ends[1]) & np.isfinite(ends[1] - ends[0])
        self.first, self.last = np.where(self.valid, ends[0], -1.0), np.where(self.valid, ends[1], 1.0)
        self._centre = np.where(self.valid, self._centre, np.nan)

    def _unconstrained(self, x: Array) -> Array:
        if not any(self._bounded):
            return x
        above = np.log(x - self._lower) if self._bounded[0] else 0.0
        return np.asarray(above - (np.log(self._upper - x) if self._bounded[1] else 0.0))

    def _reach(self) -> tuple[Array, Array]:
        """As near to each end as floats can tell apart from it."""
        if not any(self._bounded):
            return self._centre - _FARTHEST * self._scale, self._centre + _FARTHEST * self._scale
        far = np.full(len(self._centre), _LOG_REACH)
        if self.family.name == "Beta":  # its density is computed from the log odds
            return -far, far
        width = self._upper - self._lower if all(self._bounded) else 1.0
        down, up = (np.log(width / np.spacing(np.abs(end)) / 2) for end in (self._lower, self._upper))
        return -np.fmin(far, down), np.fmin(far, up)

    def _of(self, values: Array, rows: Array) -> Array:
        return values if len(values) == 1 else values[rows]

    def ends(self, count: int) -> tuple[Array, Array]:
        return np.broadcast_to(self.first, count), np.broadcast_to(self.last, count)

    def far_places(self) -> list[tuple[Array, Array]]:
        """Towards each end: three places t for each row, and the log slopes there of the log distance.

        They are evenly spaced in that log distance, so that a power of the draw is linear in them.
        """
        if not any(self._bounded):
            return [(end[:, None] * _FAR_SHARES, np.zeros(1)) for end in (self.first, self.last)]
        lines = (end[:, None] * _FAR_SHARES for end in self._reach())
        places = [np.arcsinh((u - self._centre[:, None]) / self._scale[:, None]) for u in lines]
        return [(t, np.log(np.cosh(t))) for t in places]

    def _line(self, rows: Array, t: Array) -> Array:
        return np.asarray(self._of(self._centre, rows) + self._of(self._scale, rows) * np.sinh(t))

    def _constrained(self, rows: Array, u: Array) -> tuple[Array, Array | float]:
        """The values, and their log derivatives by u."""
        if not any(self._bounded):
            return u, 0.0
        lower, upper = self._of(self._lower, rows), self._of(self._upper, rows)
        if not all(self._bounded):
            return (lower + np.exp(u), u) if self._bounded[0] else (upper - np.exp(-u), -u)
        odds = np.exp(-np.abs(u))
        gap = (upper - lower) * odds / (1 + odds)
        x = np.where(
            u < 0, lower + gap, np.minimum(upper - gap, np.nextafter(self._of(self._upper, rows), -np.inf))
        )
        return x, np.log(gap / (1 + odds))

    def value(self, rows: Array, t: Array) -> Array:
        return self._constrained(rows, self._line(rows, t))[0]

    def place(self, x: Array) -> Array:
        """The coordinates of values, on an axis with one row."""
        u = self._unconstrained(np.clip(x, self._lower, self._upper))
        return np.asarray(np.clip(np.arcsinh((u - self._centre) / self._scale), self.first, self.last))

    def log_density(self, rows: Array, x: Array) -> Array:
        return self.family.log_density(x, *(self._of(each, rows) for each in self.parameters))

    def value_and_log_weight(self, rows: Array, t: Array) -> tuple[Array, Array]:
        """The weight is the density of t."""
        u = self._line(rows, t)
        x, log_slope = self._constrained(rows, u)
        log_weight = self.log_density(rows, x) + log_slope
        if self.family.name == "Beta":  # by symmetry, since 1 - x loses its digits beside 1
            high = np.flatnonzero(u > 10)
            rest = special.sigmoid(-u[high])
            mirrored = (self._of(each, rows[high]) for each in self.parameters[::-1])
            log_weight[high] = self.family.log_density(rest, *mirrored) + np.log(rest * (1 - rest))
        return x, log_weight + np.log(self._of(self._scale, rows) * np.cosh(t))

    def log_weight(self, rows: Array, t: Array) -> Array:
        return self.value_and_log_weight(rows, t)[1]

    def log_masses(self, rows: Array, lower: Array, upper: Array) -> Array:
        """Between places t. The first and last of a row stand for the ends of the support."""
        start = np.where(lower > self._of(self.first, rows), self.value(rows, lower), -np.inf)
        stop = np.where(upper < self._of(self.last, rows), self.value(rows, upper), np.inf)
        return self.family.log_between(start, stop, *(self._of(each, rows) for each in self.parameters))

    def log_round_off(self, rows: Array, t: Array) -> Array:
        """How much of the draw's mass may be on the wrong side of a root at t."""
        x, log_weight = self.value_and_log_weight(rows, t)
        in_x = self.log_density(rows, x) + np.log(np.spacing(np.abs(x)))
        return np.asarray(np.logaddexp(in_x, log_weight + np.log(4e-15 * (1 + np.abs(t)))))


class ValueAxis(Axis):
    """One row, for any value with these bounds and roughly these quartiles."""

    def __init__(self, bounds: Bounds, quartiles: Array) -> None:
        self.support = lower, upper = 0.0 if bounds[0] == TINY else bounds[0], bounds[1]
        middle = quartiles[1]
        inside = np.clip(quartiles, middle - (middle - lower) * 0.9, middle + (upper - middle) * 0.9)
        self.spread = float(inside[2] - inside[0])
        super().__init__(FAMILIES["Flat"], [np.array([lower]), np.array([upper])], inside[:, None])
        if not self.valid.all():
            raise DeclinedError

    def value_and_log_slope(self, t: Array) -> tuple[Array, Array]:
        x, log_slope = self._constrained(t, self._line(t, t))
        return x, log_slope + np.log(self._scale * np.cosh(t))
