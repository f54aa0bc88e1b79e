"""A mixture of Student t distributions, and its adaptation to weighted draws."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ppl.distributions.special import logsumexp
from ppl.graph.operation import Array
from ppl.inference.sampling.weights import effective_size

_LEAST_SHARE = 0.1  # of an equal share: a light mode must still be visited


class Proposal(NamedTuple):
    shares: Array
    centres: Array
    factors: Array  # square roots of the scale matrices

    @property
    def df(self) -> int:
        return max(5, self.centres.shape[1])

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        points = generator.standard_normal((count, self.centres.shape[1]))
        points *= np.sqrt(self.df / generator.chisquare(self.df, (count, 1)))
        parts = generator.choice(len(self.shares), count, p=self.shares)
        for part, (centre, factor) in enumerate(zip(self.centres, self.factors)):
            points[parts == part] = centre + points[parts == part] @ factor.T
        return points

    def _whitened(self, part: int, points: Array) -> Array:
        return (points - self.centres[part]) @ np.linalg.inv(self.factors[part]).T

    def _log_parts(self, points: Array) -> Array:
        df, dimension = self.df, self.centres.shape[1]
        constant = (
            math.lgamma((df + dimension) / 2) - math.lgamma(df / 2) - dimension / 2 * math.log(df * math.pi)
        )
        squares = np.array(
            [np.square(self._whitened(part, points)).sum(axis=1) for part in range(len(self.shares))]
        )
        scales = np.log(self.shares) - np.linalg.slogdet(self.factors)[1] + constant
        return scales[:, None] - (df + dimension) / 2 * np.log1p(squares / df)

    def log_density(self, points: Array) -> Array:
        return logsumexp(self._log_parts(points), 0)

    def adapted(self, points: Array, weights: Array) -> Proposal:
        """Each part moved to the moments of its share of the draws, as far as they are more than noise."""
        log_parts = self._log_parts(points)
        owned = np.exp(log_parts - logsumexp(log_parts, 0)) * weights
        centres, factors = self.centres.copy(), self.factors.copy()
        for part, own in enumerate(owned):
            if (size := effective_size(own)) > 10:
                shift, root = _shrunk_moments(self._whitened(part, points), own / own.sum(), size)
                centres[part], factors[part] = centres[part] + factors[part] @ shift, factors[part] @ root
        return mixture(owned.sum(axis=1), centres, factors)


def mixture(masses: Array, centres: Array, factors: Array) -> Proposal:
    shares = np.maximum(masses / masses.sum(), _LEAST_SHARE / len(masses))
    return Proposal(shares / shares.sum(), centres, factors)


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
