"""A family beside its mpmath truth, and a comparison in relative terms."""

from functools import cache, cached_property
from types import SimpleNamespace

import numpy as np
import pytest
from distributions.precise import TRUTHS, mp

from ppl.distributions.registry import FAMILIES, VARIANTS

EVERY = {**FAMILIES, **VARIANTS}
NUMBERS = SimpleNamespace(normalise=lambda weights: weights / weights.sum())
TINY, HUGE, NUDGE = np.finfo(float).tiny, np.finfo(float).max, mp.mpf(2) ** -50
LEVELS = np.array([1e-250, 1e-12, 0.3, 1 - 1e-12])


def precisely(value):
    return [mp.mpf(one) for one in value] if np.ndim(value) else mp.mpf(float(value))


class Case:
    def __init__(self, spelling, values):
        name, _, alternative = spelling.partition("-")
        signature = {one.name: one for one in EVERY[name].signature}
        replaced = signature[alternative].replaces if alternative else None
        names = [alternative if one.name == replaced else one.name for one in EVERY[name].parameters]
        written = {name: np.array(value, dtype=float) for name, value in zip(names, values)}
        self.family, self.parameters = EVERY[name].canonical(written, NUMBERS)
        self.truth = TRUTHS[spelling](*map(precisely, values))
        self.truth = self.truth._replace(log_density=cache(self.truth.log_density))
        self.tails = cache(lambda x: self._tails(mp.mpf(x)))
        # A converted alternative is differentiated by the parameter that it became.
        self.spelling = name if self.family is EVERY[name] else spelling

    def ask(self, method, *arguments):
        return getattr(self.family, method)(*arguments, *self.parameters)

    def _tails(self, x):
        lower, upper = self.truth.ends
        if x >= upper or x < lower or (x == lower and not self.family.discrete):
            return (1, 0) if x >= upper else (0, 1)
        return self.truth.tails(x)

    @cached_property
    def quantiles(self):
        return self.ask("quantile", LEVELS)

    @cached_property
    def points(self):
        """Some quantiles, and values far beyond them."""
        lower, upper = map(float, self.truth.ends)
        x = self.quantiles
        if self.family.discrete:
            x = np.array([*x, lower, lower + 1, upper - 1, upper, 3 * x[-1] + 7])
            return np.unique(x[(x >= lower) & (x <= upper) & (x < 1e30)])
        x = np.array([*x, 30 * x[-1], 1e-290, 1e290])
        return np.unique(x[(x > lower) & (x < upper) & (np.abs(x) > TINY)])

    def rounding(self, function, x):
        """How far rounding a product with x, or with a parameter that grows like it, moves a function."""
        moved = mp.mpf(x) * (1 - NUDGE)
        if self.family.discrete:
            return (
                0
                if x < 1e6 or x == self.truth.ends[0]
                else abs(function(x - 1) - function(x)) * x * NUDGE
                if x < 2**53
                else 0
            )
        return abs(function(moved) - function(x)) if self.truth.ends[0] < moved < self.truth.ends[1] else 0


def check(found, expected, slack=0, rtol=1e-9, at=None):
    found = float(found)
    if not np.isfinite(float(expected)):
        assert found == pytest.approx(float(expected), nan_ok=True), at
    else:
        assert abs(found - expected) <= rtol * abs(expected) + slack + TINY, (at, found, float(expected))
