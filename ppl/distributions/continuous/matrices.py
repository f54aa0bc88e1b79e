"""Families of positive definite matrices. A density is by the elements on and below the diagonal."""

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.checked import CheckedFamily
from ppl.distributions.continuous.vectors import CHOLESKY, DEFINITE_SCALE, SCALE_MATRIX
from ppl.distributions.domains import POSITIVE
from ppl.distributions.family import Algebra, Domain, Family, Parameter, Requirement, Support, literal
from ppl.distributions.numerics import matrices
from ppl.distributions.numerics.arrays import append_axes, floats
from ppl.distributions.numerics.gamma_steps import fine_digamma_step
from ppl.distributions.numerics.special import (
    HALF_LOG_TWO_PI,
    LOG_TWO,
    TINY,
    digamma,
    draw_log_gamma,
    gamma_entropy,
    log_beta,
    log_poisson,
)
from ppl.distributions.numerics.types import Array, Mask, Pair, Shape

_HALF = np.array(0.5)
_UNIT_ROUND_OFF = 1e-8  # how far from 1 the diagonal of a correlation matrix may be


def _diagonal(matrix: Array) -> Array:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def _gram(factor: Array) -> Array:
    """factor @ transpose(factor), symmetric to the last digit."""
    product = factor @ factor.mT
    return np.tril(product) + np.tril(product, -1).mT


def _pairings(matrix: Array) -> Pair:
    """M[i, j] M[k, l], and M[i, k] M[j, l] + M[i, l] M[j, k], in row (i, j) and column (k, l)."""
    shape = (*matrix.shape[:-2], *[matrix.shape[-1] ** 2] * 2)
    crossed = np.einsum("...ik,...jl->...ijkl", matrix, matrix)
    straight = np.einsum("...ij,...kl->...ijkl", matrix, matrix)
    return straight.reshape(shape), (crossed + crossed.mT).reshape(shape)


def _random_triangle(generator: Generator, copies: Shape, shapes: Array) -> Array:
    """Standard Normal draws below the diagonal, and on it the roots of twice Gamma draws of these shapes."""
    size = shapes.shape[-1]
    pivots = np.exp((draw_log_gamma(generator, (*copies, size), shapes) + LOG_TWO) / 2)
    triangle = np.tril(generator.standard_normal((*copies, size, size)), -1)
    triangle += np.maximum(pivots, math.sqrt(TINY))[..., None] * np.eye(size)
    return triangle


class _DefiniteMatrix(CheckedFamily):
    event_rank = 2

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        definite = (_diagonal(matrices.cholesky(x)) > 0).all(axis=-1) & np.isfinite(x).all(axis=(-2, -1))
        return (definite & matrices.is_symmetric(x)) | np.isnan(x).any(axis=(-2, -1))


class LKJ(_DefiniteMatrix):
    """A correlation matrix: any is as likely if eta is 1, and a greater eta favours weak correlations."""

    # By the vine method of Lewandowski, Kurowicka and Joe (2009): the partial correlations are independent.
    name = "LKJ"
    signature = (
        Parameter("dimension", Domain("a whole number, at least 2", 2.0, open_lower=False, whole=True), 3),
        Parameter("eta", POSITIVE, 2.5),
    )
    support_text = "correlation matrices"
    support_kind = Support.CORRELATION
    lower_end, upper_end = -1.0, 1.0

    def __init__(self, dimension: int) -> None:
        self.dimension, self.built_on = dimension, (dimension,)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.signature[1:]

    def event_shape(self, *shapes: Shape) -> Shape:
        return self.dimension, self.dimension

    @property
    def excesses(self) -> Array:
        """A partial correlation is 2 Beta(b, b) - 1, with b = eta + this. They go row by row."""
        return (self.dimension - 2 - np.tril_indices(self.dimension, -1)[1]) / 2

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        return super()._inside(x) & ~(np.abs(_diagonal(x) - 1) > _UNIT_ROUND_OFF).any(axis=-1)

    def _log_normaliser(self, eta: Array) -> Array:
        return cast(Array, log_beta(eta[..., None] + self.excesses, 0.5).sum(axis=-1))

    def _log_determinant(self, x: Array) -> Array:
        """Near the identity, a pivot has its digits only in the rest of its row."""
        factor = matrices.cholesky(x)
        rest = np.square(np.tril(factor, -1)).sum(axis=-1)
        return cast(Array, np.where(rest < 0.5, np.log1p(-rest), 2 * np.log(_diagonal(factor))).sum(axis=-1))

    def _log_density(self, x: Array, eta: Array) -> Array:
        return (eta - 1) * self._log_determinant(x) - self._log_normaliser(eta)

    def _mean_log_determinant(self, eta: Array) -> Array:
        return cast(Array, -fine_digamma_step(eta[..., None] + self.excesses, _HALF).sum(axis=-1))

    def _gradient(self, position: int, x: Array, eta: Array) -> Array:
        if position:
            return self._log_determinant(x) - self._mean_log_determinant(eta)
        return append_axes(eta - 1, 2) * _gram(matrices.inverse_of_lower(matrices.cholesky(x)).mT)

    def _sample(self, generator: Generator, shape: Shape, eta: Array) -> Array:
        """The onion method: the factor's row i points as i Normal draws and the root of a Gamma do."""
        size = self.dimension
        shapes = eta[..., None] + (size - 1 - np.arange(size)) / 2
        rows = _random_triangle(generator, shape, shapes)
        correlations = _gram(rows / np.linalg.norm(rows, axis=-1, keepdims=True))
        return np.where(np.eye(size), 1.0, np.clip(correlations, -1, 1))

    def _moments(self, eta: Array) -> Pair:
        identity, eta = np.eye(self.dimension), append_axes(eta, 2)
        return identity + 0 * eta, (1 - identity) / (2 * eta + (self.dimension - 1))

    def _covariance(self, eta: Array) -> Array:
        variances = self._moments(eta)[1].reshape(*eta.shape, -1, 1)
        return variances * _pairings(np.eye(self.dimension))[1]

    def _mode(self, eta: Array) -> Array:
        return np.where(append_axes(eta, 2) > 1, np.eye(self.dimension), np.nan)

    def _entropy(self, eta: Array) -> Array:
        return self._log_normaliser(eta) - (eta - 1) * self._mean_log_determinant(eta)

    def text(self, *parameters: Array) -> str:
        return f"LKJ({self.dimension}, {literal(parameters[0])})"


class WishartForm(_DefiniteMatrix):
    """With S the factor of the scale, a draw is S Z transpose(S), for a draw Z whose scale is the identity.

    Z, or its inverse, is made of a triangle of independent numbers (Bartlett's decomposition): standard
    Normal draws below the diagonal, and on it the roots of ChiSquared draws.
    """

    signature = (Parameter("df", POSITIVE, 9.5), SCALE_MATRIX)
    requirements = (
        DEFINITE_SCALE,
        Requirement(
            "df must be greater than the number of the scale's rows, less 1",
            ("df", "scale"),
            lambda df, scale: df > scale.shape[-1] - 1,
        ),
    )
    support_text = "symmetric, positive definite matrices"
    support_kind = Support.DEFINITE
    power: int  # of the triangle, in the factor of Z

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.signature[0], CHOLESKY

    def canonical(self, written: Mapping[str, Any], algebra: Algebra) -> tuple[Family, tuple[Any, ...]]:
        return self, (written["df"], algebra.cholesky(written["scale"]))

    def event_shape(self, *shapes: Shape) -> Shape:
        if len(shapes[1]) != 2 or shapes[1][0] != shapes[1][1]:
            raise ValueError("scale must be a square matrix")
        return shapes[1]

    def valid(self, *parameters: Array) -> Mask:
        df, factor = floats(*parameters)
        return cast(Mask, super().valid(df, factor) & (df > factor.shape[-1] - 1))

    def lost_degrees(self, size: int) -> Array:
        """How many fewer than df degrees of freedom each ChiSquared draw has."""
        return np.arange(float(size))[:: self.power]

    def _shapes(self, df: Array, size: int) -> Array:
        """The same draws are twice Gamma draws of these shapes."""
        halves = (df[..., None] - self.lost_degrees(size)) / 2
        return np.where(halves > 0, halves, np.nan)

    def _triangle(self, own: Array, factor: Array) -> Array:
        """Bartlett's, from the factor of a value."""
        return matrices.solve_columns(*(np.tril(factor), own)[:: self.power])

    def _log_density(self, x: Array, df: Array, factor: Array) -> Array:
        """The triangle's own density and the Jacobian, so that nothing cancels however large df is."""
        own, size = matrices.cholesky(x), x.shape[-1]
        triangle, shapes = self._triangle(own, factor), self._shapes(df, size)
        pivots = _diagonal(triangle)
        of_pivots = log_poisson(shapes, np.square(pivots) / 2) + np.log(shapes)
        of_jacobian = self.lost_degrees(size) * np.log(pivots / math.sqrt(2))
        of_pivots += of_jacobian - (size + 1) * np.log(_diagonal(own))
        of_rest = np.square(np.tril(triangle, -1)).sum(axis=(-2, -1)) / 2
        return cast(Array, of_pivots.sum(axis=-1) - of_rest - size * (size - 1) / 4 * math.log(math.pi))

    def _gradient(self, position: int, x: Array, df: Array, factor: Array) -> Array:
        own, size = matrices.cholesky(x), x.shape[-1]
        triangle = self._triangle(own, factor)
        if position == 1:
            logs = np.log(np.square(_diagonal(triangle)) / 2) - digamma(self._shapes(df, size))
            return cast(Array, logs.sum(axis=-1) / 2)
        # In a factor's frame, the derivative is a multiple of the identity less a square of the triangle.
        square = _gram(triangle.mT if (position == 0) == (self.power > 0) else triangle)
        excess = self.power * (append_axes(df, 2) * np.eye(size) - square)
        if position == 2:
            return -np.tril(matrices.inverse_of_lower(factor).mT @ excess)
        unwound = matrices.inverse_of_lower(own)
        return cast(Array, unwound.mT @ (excess - (size + 1) * np.eye(size)) @ unwound / 2)

    def _sample(self, generator: Generator, shape: Shape, df: Array, factor: Array) -> Array:
        triangle = _random_triangle(generator, shape, self._shapes(df, factor.shape[-1]))
        return _gram(np.tril(factor) @ (triangle if self.power > 0 else matrices.inverse_of_lower(triangle)))

    def _entropy(self, df: Array, factor: Array) -> Array:
        size = factor.shape[-1]
        shapes = self._shapes(df, size)
        powers = self.power * (size + 1) - 2 - self.lost_degrees(size)  # of each pivot, in the Jacobian
        of_pivots = gamma_entropy(shapes) + LOG_TWO + powers * (digamma(shapes) + LOG_TWO) / 2
        of_rest = size * (size - 1) / 2 * (0.5 + HALF_LOG_TWO_PI)
        return cast(Array, of_pivots.sum(axis=-1) + of_rest + (size + 1) * matrices.log_diagonal(factor))

    def text(self, *parameters: Array) -> str:
        return super().text(parameters[0], _gram(*floats(parameters[1])))

    def _to_scipy(self, stats: ModuleType, df: Array, factor: Array) -> object:
        named = stats.wishart if self.power > 0 else stats.invwishart
        return None if self.copies(df, factor) else named(float(df), _gram(factor))


def _own_pairings(scale: Array) -> Pair:
    """The diagonals of `_pairings`, as matrices."""
    return scale * scale, scale * scale + _diagonal(scale)[..., None] * _diagonal(scale)[..., None, :]


class Wishart(WishartForm):
    """The summed outer products of df Gaussian vectors with covariance `scale`: a prior for a precision."""

    name = "Wishart"
    power = 1

    def _moments(self, df: Array, factor: Array) -> Pair:
        df, scale = append_axes(df, 2), _gram(factor)
        return df * scale, df * _own_pairings(scale)[1]

    def _covariance(self, df: Array, factor: Array) -> Array:
        return append_axes(df, 2) * _pairings(_gram(factor))[1]

    def _mode(self, df: Array, factor: Array) -> Array:
        excess = append_axes(df, 2) - (factor.shape[-1] + 1)
        return np.where(excess >= 0, excess, np.nan) * _gram(factor)


class InverseWishart(WishartForm):
    """The inverse of a draw from Wishart(df, inv(scale)): a prior for a covariance."""

    name = "InverseWishart"
    power = -1

    def _spread(self, excess: Array, pairings: Pair) -> Array:
        """Second moments, where df exceeds the size by this much; NaN if they do not exist."""
        straight, crossed = pairings
        value = (2 * straight / (excess - 1) + crossed) / excess / (excess - 1) / (excess - 3)
        return np.where(excess > 3, value, np.nan)

    def _moments(self, df: Array, factor: Array) -> Pair:
        excess, scale = append_axes(df, 2) - factor.shape[-1], _gram(factor)
        mean = np.where(excess > 1, scale / (excess - 1), np.where(np.eye(scale.shape[-1]), np.inf, np.nan))
        unbounded = np.where(np.isnan(mean), np.nan, np.inf)
        return mean, np.where(excess > 3, self._spread(excess, _own_pairings(scale)), unbounded)

    def _covariance(self, df: Array, factor: Array) -> Array:
        return self._spread(append_axes(df, 2) - factor.shape[-1], _pairings(_gram(factor)))

    def _mode(self, df: Array, factor: Array) -> Array:
        return cast(Array, _gram(factor) / (append_axes(df, 2) + (factor.shape[-1] + 1)))
