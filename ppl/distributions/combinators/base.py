"""What the families that are built on other families share."""

from collections.abc import Iterable

import numpy as np

from ppl.distributions.family import Domain, Family, Parameter
from ppl.distributions.numerics.calculus import first_real
from ppl.distributions.numerics.moments import softmax, weighted_moments, weighted_sum
from ppl.distributions.numerics.types import INFINITY, UNKNOWN, Array, Mask, Pair, Real
from ppl.distributions.univariate import ROUND_OFF, Univariate

DISTRIBUTION = Domain("a distribution")


def inner_parameters(label: str, family: Family) -> tuple[Parameter, ...]:
    """A part's parameters, renamed so that they cannot clash with the compound's own."""
    return tuple(one._replace(name=f"{label}.{one.name}", default=None) for one in family.parameters)


def pooled_moments(pieces: Iterable[tuple[Array, Array, Real]]) -> Pair:
    """The mean and variance of a mixture, from each piece's log weight, mean and variance."""
    columns = np.stack(np.broadcast_arrays(*(number for piece in pieces for number in piece)))
    log_weights, means, variances = columns[0::3], columns[1::3], columns[2::3]
    weights = softmax(log_weights)
    mean, between = weighted_moments(weights, means)
    return mean, np.where(np.isinf(mean), np.inf, between + weighted_sum(weights, variances))


class Combinator(Univariate):
    _parameters: tuple[Parameter, ...]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._parameters

    def _moments(self, *parameters: Array) -> Pair:
        return self._interval_moments(-INFINITY, INFINITY, *parameters)

    def _entropy(self, *parameters: Array) -> Array:
        """NaN for atoms and a density together, which have neither kind of entropy."""
        return UNKNOWN if self.mixed or self.event_rank else self._numerical_entropy(*parameters)

    def _mode(self, *parameters: Array) -> Array:
        return UNKNOWN if self.event_rank else self._over_copies(self._search_mode, *parameters)

    def _search_mode(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        def falling(x: Array) -> Mask:
            if self.discrete:
                k = np.floor(x)
                return self.log_density(k + 1, *parameters) <= self.log_density(k, *parameters)
            return self.gradient(0, x, *parameters) <= 0

        marks = np.sort(self.breakpoints(lower, upper, *parameters), axis=0)
        points = np.concatenate([marks, first_real(falling, marks[:-1], marks[1:])])
        if self.discrete or self.mixed:
            listed, _ = self.quadrature_rule(lower, upper, None, *parameters)
            atoms = np.concatenate([np.floor(points), listed])
            masses = np.fmax(self.log_mass(atoms, *parameters), -np.inf)
            heaviest = np.where(masses >= masses.max(axis=0) - ROUND_OFF, atoms, np.inf).min(axis=0)
            heaviest = self.snap(heaviest, *parameters)
            if self.discrete:
                return heaviest
        log_densities = np.fmax(self.log_density(points, *parameters), -np.inf)
        best = np.take_along_axis(points, log_densities.argmax(axis=0)[None], axis=0)[0]
        # A point as high as the best is a rival unless it is merely the same peak, found again.
        spread = self._quantile(np.array(0.75), *parameters) - self._quantile(np.array(0.25), *parameters)
        as_high = log_densities >= log_densities.max(axis=0) - ROUND_OFF
        rivals = as_high & ~(np.abs(points - best) <= 1e-4 * spread)
        peak = np.where(rivals.any(axis=0), np.nan, best)
        return np.where(masses.max(axis=0) > -np.inf, heaviest, peak) if self.mixed else peak
