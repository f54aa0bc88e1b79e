"""A mixture of Student ts, adapted to weighted draws as in population Monte Carlo (Cappé et al., 2008)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ppl.distributions.numerics.special import logsumexp
from ppl.graph.operation import Array
from ppl.inference.estimators.weights import effective_size

_LEAST_SHARE = 0.1  # of an equal share: a light mode must still be visited
_WIDE_SHARE, _WIDE_DF, _WIDE_SCALE = 0.15, 2, 2.5
_WIDE_UP_TO = 8  # dimensions


class _Radial(NamedTuple):
    """A standard t. In few dimensions some draws come from a far wider one, to find long thin tails."""

    size: int

    @property
    def _wide_share(self) -> float:
        return _WIDE_SHARE * (self.size <= _WIDE_UP_TO)

    @property
    def _df(self) -> int:
        return max(6, self.size)

    def scales(self, count: int, generator: np.random.Generator) -> Array:
        """What turns standard normal vectors into draws."""
        wide = generator.random(count) < self._wide_share
        df = np.where(wide, _WIDE_DF, self._df)
        return np.where(wide, _WIDE_SCALE, 1.0) * np.sqrt(df / generator.chisquare(df))

    def log_density(self, squares: Array) -> Array:
        usual = self._log_t(squares, self._df) + math.log1p(-self._wide_share)
        if not self._wide_share:
            return usual
        wide = self._log_t(squares / _WIDE_SCALE**2, _WIDE_DF) - self.size * math.log(_WIDE_SCALE)
        return np.logaddexp(usual, wide + math.log(self._wide_share))

    def _log_t(self, squares: Array, df: int) -> Array:
        power = (df + self.size) / 2
        constant = math.lgamma(power) - math.lgamma(df / 2) - self.size / 2 * math.log(df * math.pi)
        return constant - power * np.log1p(squares / df)


class Proposal(NamedTuple):
    """In many dimensions a t must be nearly normal, so a few `heavy` coordinates have one of their own."""

    shares: Array
    centres: Array
    factors: Array  # square roots of the scale matrices; the heavy coordinates use only the first columns
    heavy: Array

    @staticmethod
    def single(centre: Array, factor: Array) -> Proposal:
        return Proposal(np.ones(1), centre[None], factor[None], np.zeros(len(centre), bool))

    def _blocks(self) -> list[tuple[slice, _Radial]]:
        """The columns of each independent t."""
        cut, dimension = int(self.heavy.sum()), len(self.heavy)
        ends = (0, cut), (cut, dimension)
        return [(slice(start, stop), _Radial(stop - start)) for start, stop in ends if stop > start]

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        points: Array = generator.standard_normal((count, len(self.heavy)))
        for columns, radial in self._blocks():
            points[:, columns] *= radial.scales(count, generator)[:, None]
        parts = generator.choice(len(self.shares), count, p=self.shares)
        for part, (centre, factor) in enumerate(zip(self.centres, self.factors)):
            points[parts == part] = centre + points[parts == part] @ factor.T
        return points

    def _whitened(self, part: int, points: Array) -> Array:
        return np.asarray((points - self.centres[part]) @ np.linalg.inv(self.factors[part]).T)

    def _log_parts(self, points: Array) -> Array:
        scales = np.log(self.shares) - np.linalg.slogdet(self.factors)[1]
        result = np.repeat(scales[:, None], len(points), axis=1)
        for part, row in enumerate(result):
            squares = np.square(self._whitened(part, points))
            for columns, radial in self._blocks():
                row += radial.log_density(squares[:, columns].sum(axis=1))
        return result

    def log_density(self, points: Array) -> Array:
        return np.asarray(logsumexp(self._log_parts(points), 0))

    def adapted(self, points: Array, weights: Array) -> Proposal:
        """Each part moved to the moments of its share of the draws, as far as they are more than noise."""
        log_parts = self._log_parts(points)
        owned = np.exp(log_parts - logsumexp(log_parts, 0)) * weights
        centres, factors = self.centres.copy(), self.factors.copy()
        for part, own in enumerate(owned):
            if (size := effective_size(own)) > 10:
                shift, root = _shrunk_moments(self._whitened(part, points), own / own.sum(), size)
                centres[part], factors[part] = centres[part] + factors[part] @ shift, factors[part] @ root
        return mixture(owned.sum(axis=1), centres, factors, self.heavy)


def mixture(masses: Array, centres: Array, factors: Array, heavy: Array) -> Proposal:
    shares = np.maximum(masses / masses.sum(), _LEAST_SHARE / len(masses))
    rotations, _ = np.linalg.qr(factors[:, np.argsort(~heavy)].mT)
    return Proposal(shares / shares.sum(), centres, factors @ rotations, heavy)


def _shrunk_moments(points: Array, weights: Array, size: float) -> tuple[Array, Array]:
    """A mean and a square root of a covariance, shrunk towards the standard ones."""
    mean = weights @ points
    centred = points - mean
    variances, axes = np.linalg.eigh((centred.T * weights) @ centred)
    logs = np.log(np.maximum(variances, 1e-4))
    # Noise alone spreads the log variances by about sqrt(dimension / size).
    kept = np.maximum(1 - 4 * len(mean) / size / np.maximum(logs**2, 1e-12), 0)
    kept = np.maximum(kept, 1 - (len(mean) + 1) / size / max(float(np.mean(logs**2)), 1e-12))
    return mean, axes * np.exp(kept * logs / 2)
