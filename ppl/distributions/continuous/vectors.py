"""Families of real vectors."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import CheckedFamily, instance
from ppl.distributions.continuous.base import interior
from ppl.distributions.continuous.intervals import Beta
from ppl.distributions.continuous.real_line import StudentT, log1p_square
from ppl.distributions.domains import POSITIVE, REAL
from ppl.distributions.family import Algebra, Family, Parameter, Requirement, Support
from ppl.distributions.numerics import matrices
from ppl.distributions.numerics.arrays import floats, patch, sums_of_others, vector_length
from ppl.distributions.numerics.gamma_steps import digamma_step, fine_digamma_step, log_rising
from ppl.distributions.numerics.special import (
    HALF_LOG_TWO_PI,
    LARGE,
    digamma,
    draw_log_gamma,
    gamma_entropy,
    lgamma,
    log_poisson,
    log_ratio,
    ratio,
    xlogy,
)
from ppl.distributions.numerics.types import EVERYWHERE, Array, Mask, Pair, Shape

_MEAN = Parameter("mean", REAL, [0.5, -1, 2], rank=1)
CHOLESKY = Parameter("cholesky", REAL, [[1.5, 0, 0], [0.5, 1, 0], [-0.3, 0.4, 0.8]], rank=2)
_DEFINITE = [[2, 0.6, -0.4], [0.6, 1, 0.2], [-0.4, 0.2, 1.5]]
SCALE_MATRIX = Parameter("scale", REAL, _DEFINITE, rank=2)
_DEFINITE_DRAWS = Support.DEFINITE, Support.CORRELATION
DEFINITE_SCALE = Requirement(
    "scale must be symmetric and positive definite", ("scale",), matrices.is_definite, _DEFINITE_DRAWS
)


def _vector_and_matrix(name: str, vector: Shape, matrix: Shape) -> Shape:
    length = vector_length(name, vector)
    if matrix != (length, length):
        found = " by ".join(map(str, matrix)) or "one number"
        raise ValueError(
            f"{name} has length {length}, so the matrix must be {length} by {length}, not {found}"
        )
    return (length,)


def _is_finite(x: Array) -> Mask:
    infinite = np.isinf(x)
    return cast(Mask, ~infinite.any(axis=-1) if infinite.any() else EVERYWHERE)


def _by_factor(pull: Array, z: Array, factor: Array) -> Array:
    """The derivative of an elliptical log density by its factor. `pull` is that by its centre."""
    derivative, diagonal = np.tril(pull[..., None] * z[..., None, :]), np.arange(z.shape[-1])
    derivative[..., diagonal, diagonal] -= 1 / factor[..., diagonal, diagonal]
    return derivative


class Dirichlet(CheckedFamily):
    """Probabilities that sum to 1, as if after alpha - 1 counts of each outcome."""

    name = "Dirichlet"
    log_space = True
    signature = (Parameter("alpha", POSITIVE, [2, 3.5, 1.5], rank=1),)
    support_text = "positive vectors that sum to 1"
    support_kind = Support.SIMPLEX
    event_rank = 1
    lower_end = 0.0
    upper_end = 1.0

    def event_shape(self, *shapes: Shape) -> Shape:
        if vector_length("alpha", shapes[0]) < 2:
            raise ValueError("alpha must have at least two elements")
        return shapes[0]

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        return cast(Mask, ~((x < 0).any(axis=-1) | (np.abs(x.sum(axis=-1) - 1) > 1e-6)))

    def _log_density(self, x: Array, alpha: Array) -> Array:
        def concentrated(x: Array, alpha: Array) -> Array:
            total = alpha.sum(axis=-1)
            terms = log_poisson(alpha, total[..., None] * x) + log_ratio(alpha, x)
            return cast(Array, terms.sum(axis=-1) - log_poisson(total, total) - np.log(total))

        total = alpha.sum(axis=-1)
        value = xlogy(alpha - 1, x).sum(axis=-1) + (lgamma(total) - lgamma(alpha).sum(axis=-1))
        if not (large := total > LARGE).any():
            return cast(Array, value)
        return patch(value, large & (x > 0).all(axis=-1), concentrated, x, alpha, ranks=(1, 1))

    def _gradient(self, position: int, x: Array, alpha: Array) -> Array:
        if position == 0:
            return ratio(alpha - 1, x)
        total = alpha.sum(axis=-1, keepdims=True)
        if (total > LARGE).any():
            return np.log(x) + fine_digamma_step(alpha, sums_of_others(alpha))
        return np.log(x) + (digamma(total) - digamma(alpha))

    def _sample(self, generator: Generator, shape: Shape, alpha: Array) -> Array:
        logs = draw_log_gamma(generator, (*shape, alpha.shape[-1]), alpha)
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return interior(weights / weights.sum(axis=-1, keepdims=True), 0.0, 1.0)

    def _sample_log(self, generator: Generator, shape: Shape, alpha: Array) -> Array:
        logs = draw_log_gamma(generator, (*shape, alpha.shape[-1]), alpha)
        logs -= logs.max(axis=-1, keepdims=True)
        others = sums_of_others(np.exp(logs)).min(axis=-1, keepdims=True)  # beside the greatest, which is 1
        return cast(Array, logs - np.log1p(others))

    def _moments(self, alpha: Array) -> Pair:
        return instance(Beta)._moments(alpha, sums_of_others(alpha))

    def _covariance(self, alpha: Array) -> Array:
        total = alpha.sum(axis=-1, keepdims=True)
        return cast(Array, matrices.share_covariance(alpha / total) / (total[..., None] + 1))

    def _mode(self, alpha: Array) -> Array:
        if alpha.shape[-1] == 2:
            return instance(Beta)._mode(alpha, alpha[..., ::-1])
        excess = np.where(alpha >= 1, alpha - 1, np.nan)
        return cast(Array, excess / excess.sum(axis=-1, keepdims=True))

    def _entropy(self, alpha: Array) -> Array:
        total = alpha.sum(axis=-1)
        return cast(
            Array,
            gamma_entropy(alpha).sum(axis=-1) - gamma_entropy(total) - (alpha.shape[-1] - 1) * digamma(total),
        )

    def _to_scipy(self, stats: ModuleType, alpha: Array) -> object:
        return stats.dirichlet(alpha) if alpha.ndim == 1 else None


class MultivariateNormal(CheckedFamily):
    """A Gaussian vector with this mean and covariance matrix."""

    name = "MultivariateNormal"
    location_at, scale_at = 0, 1
    gaussian = True
    symmetric = True
    signature = (
        _MEAN,
        Parameter("cov", REAL, _DEFINITE, rank=2),
        Parameter("precision", REAL, _DEFINITE, rank=2, replaces="cov"),
        CHOLESKY._replace(replaces="cov"),
    )
    requirements = (
        Requirement(
            "cov must be symmetric and positive semi-definite",
            ("cov",),
            matrices.is_semi_definite,
            _DEFINITE_DRAWS,
        ),
        Requirement(
            "precision must be symmetric and positive definite",
            ("precision",),
            matrices.is_definite,
            _DEFINITE_DRAWS,
        ),
        Requirement(
            "cholesky must be lower triangular, with no negative number on its diagonal",
            ("cholesky",),
            matrices.is_lower_factor,
        ),
    )
    support_text = "real vectors"
    event_rank = 1

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return _MEAN, CHOLESKY

    def canonical(self, written: Mapping[str, Any], algebra: Algebra) -> tuple[Family, tuple[Any, ...]]:
        if "cholesky" in written:
            return self, (written["mean"], written["cholesky"])
        cov = algebra.inverse(written["precision"]) if "precision" in written else written["cov"]
        return self, (written["mean"], algebra.cholesky(cov))

    def event_shape(self, *shapes: Shape) -> Shape:
        return _vector_and_matrix("mean", *shapes)

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        return _is_finite(x)

    def _log_density(self, x: Array, mean: Array, factor: Array) -> Array:
        """NaN if the covariance is singular, for then there is no density."""
        z = matrices.solve_lower(factor, x - mean)
        constant = matrices.log_diagonal(factor) + z.shape[-1] * HALF_LOG_TWO_PI
        return cast(Array, -0.5 * np.einsum("...i,...i->...", z, z) - constant)

    def _gradient(self, position: int, x: Array, mean: Array, factor: Array) -> Array:
        z = matrices.solve_lower(factor, x - mean)
        minus_score = matrices.solve_transposed(factor, z)
        if position < 2:
            return minus_score if position else -minus_score
        return _by_factor(minus_score, z, factor)

    def _sample(self, generator: Generator, shape: Shape, mean: Array, factor: Array) -> Array:
        z = generator.standard_normal((*shape, mean.shape[-1]))
        return mean + (z @ factor.T if factor.ndim == 2 else np.einsum("...ij,...j->...i", factor, z))

    def _moments(self, mean: Array, factor: Array) -> Pair:
        return mean, np.square(factor).sum(axis=-1)

    def _covariance(self, mean: Array, factor: Array) -> Array:
        return factor @ factor.mT

    def _mode(self, mean: Array, factor: Array) -> Array:
        return mean

    def _entropy(self, mean: Array, factor: Array) -> Array:
        return cast(Array, matrices.log_diagonal(factor) + mean.shape[-1] * (0.5 + HALF_LOG_TWO_PI))

    def text(self, *parameters: Array) -> str:
        return super().text(parameters[0], self._covariance(*floats(*parameters)))

    def _to_scipy(self, stats: ModuleType, mean: Array, factor: Array) -> object:
        if self.copies(mean, factor):
            return None
        singular = not matrices.log_diagonal(factor) > -np.inf
        cov = self._covariance(mean, factor) if singular else stats.Covariance.from_cholesky(factor)
        return stats.multivariate_normal(mean, cov, allow_singular=singular)


class MultivariateStudentT(CheckedFamily):
    """A Gaussian vector with covariance `scale`, divided by the root of one ChiSquared(df) / df."""

    name = "MultivariateStudentT"
    signature = (Parameter("df", POSITIVE, 6.5), _MEAN._replace(name="loc"), SCALE_MATRIX)
    requirements = (DEFINITE_SCALE,)
    support_text = "real vectors"
    event_rank = 1

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *self.signature[:2], CHOLESKY

    def canonical(self, written: Mapping[str, Any], algebra: Algebra) -> tuple[Family, tuple[Any, ...]]:
        return self, (written["df"], written["loc"], algebra.cholesky(written["scale"]))

    def event_shape(self, *shapes: Shape) -> Shape:
        return _vector_and_matrix("loc", *shapes[1:])

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        return _is_finite(x)

    def _log_peak(self, df: Array, factor: Array) -> Array:
        half: Array = np.array(factor.shape[-1] / 2)
        return log_rising(df / 2, half) - half * np.log(np.pi * df) - matrices.log_diagonal(factor)

    def _log_density(self, x: Array, df: Array, loc: Array, factor: Array) -> Array:
        distance: Array = np.hypot.reduce(np.abs(matrices.solve_lower(factor, x - loc)), axis=-1)
        power: Array = (df + loc.shape[-1]) / 2
        return self._log_peak(df, factor) - power * log1p_square(distance, np.sqrt(df))

    def _gradient(self, position: int, x: Array, df: Array, loc: Array, factor: Array) -> Array:
        z, size = matrices.solve_lower(factor, x - loc), loc.shape[-1]
        square = np.square(z).sum(axis=-1)
        weight = (df + size) / (df + square)
        if position == 1:
            constant = digamma_step(df / 2, np.array(size / 2)) - size / df
            return cast(Array, 0.5 * (constant - np.log1p(square / df) + weight * square / df))
        pull = weight[..., None] * matrices.solve_transposed(factor, z)
        return _by_factor(pull, z, factor) if position == 3 else pull if position else -pull

    def _sample(self, generator: Generator, shape: Shape, df: Array, loc: Array, factor: Array) -> Array:
        log_precision = draw_log_gamma(generator, shape, df / 2) - np.log(df / 2)
        noise = instance(MultivariateNormal)._sample(generator, shape, np.zeros(loc.shape[-1]), factor)
        return interior(loc + noise * np.exp(-log_precision / 2)[..., None], -np.inf, np.inf)

    def _moments(self, df: Array, loc: Array, factor: Array) -> Pair:
        return instance(StudentT)._moments(df[..., None], loc, np.hypot.reduce(np.abs(factor), axis=-1))

    def _covariance(self, df: Array, loc: Array, factor: Array) -> Array:
        df, scale = df[..., None, None], factor @ factor.mT
        unbounded = np.where((df > 1) & np.eye(loc.shape[-1], dtype=bool), np.inf, np.nan)
        return np.where(df > 2, df / (df - 2) * scale, unbounded)

    def _mode(self, df: Array, loc: Array, factor: Array) -> Array:
        return loc

    def _entropy(self, df: Array, loc: Array, factor: Array) -> Array:
        half: Array = np.array(loc.shape[-1] / 2)
        return (df / 2 + half) * fine_digamma_step(df / 2, half) - self._log_peak(df, factor)

    def text(self, *parameters: Array) -> str:
        df, loc, factor = floats(*parameters)
        return super().text(df, loc, factor @ factor.mT)

    def _to_scipy(self, stats: ModuleType, df: Array, loc: Array, factor: Array) -> object:
        return None if self.copies(df, loc, factor) else stats.multivariate_t(loc, factor @ factor.T, df)
