"""Closed forms of the Kullback-Leibler divergence between two members of one family."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from ppl.distributions.family import Family
from ppl.distributions.numerics.arrays import floats
from ppl.distributions.numerics.matrices import log_diagonal, solve_lower
from ppl.distributions.numerics.special import (
    lgamma,
    log_less_digamma,
    log_ratio,
    softplus,
    stirling_error,
    times,
)
from ppl.distributions.numerics.types import Array, Real


def _deviance(p: Array, q: Array, gap: Array) -> Array:
    """p log(p / q) + q - p, given gap = q - p. It is never negative, so sums of it do not cancel."""
    u = gap / p
    series = gap * u * np.polyval([-1 / 5, 1 / 4, -1 / 3, 1 / 2], u)
    direct = np.where(p == 0, gap, gap - p * np.where(np.abs(u) < 0.5, np.log1p(u), log_ratio(q, p)))
    return np.where(np.abs(u) < 1e-3, series, direct)


def _bernoulli(p: Array, q: Array) -> Array:
    return _poisson(p, q) + _deviance(1 - p, 1 - q, p - q)


def _logit(logit_p: Array, logit_q: Array) -> Array:
    sides = ((softplus(sign * logit_p), softplus(sign * logit_q)) for sign in (1, -1))
    return cast(Array, sum(times(np.exp(-own), other) - times(np.exp(-own), own) for own, other in sides))


def _poisson(p: Array, q: Array) -> Array:
    return _deviance(p, q, q - p)


def _exponential(p: Array, q: Array) -> Array:
    return _poisson(p, q) / p


def _categorical(p: Array, q: Array) -> Array:
    return cast(Array, _poisson(p, q).sum(axis=-1))


def _gamma_of_one_mean(p: Array, q: Array) -> Array:
    """From the two shapes, with the large terms of Stirling's formula cancelled by hand."""
    derivative = 0.5 / p - log_less_digamma(p)
    return _exponential(p, q) / 2 + (stirling_error(q) - stirling_error(p) - (q - p) * derivative)


def _negative_binomial_by_mean(r_p: Array, mean_p: Array, r_q: Array, mean_q: Array) -> Array | None:
    if np.any(r_p != r_q):
        return None
    total_p, total_q = r_p + mean_p, r_p + mean_q
    gap = (mean_q - mean_p) / total_p * (r_p / total_q)
    return total_p * (
        _deviance(mean_p / total_p, mean_q / total_q, gap) + _deviance(r_p / total_p, r_p / total_q, -gap)
    )


def _normal(mean_p: Real, sd_p: Array, mean_q: Real, sd_q: Array) -> Array:
    spread = _exponential(sd_q, sd_p) + np.square((sd_p - sd_q) / sd_q) / 2
    return spread + np.square((mean_p - mean_q) / sd_q) / 2


def _multivariate_normal(mean_p: Array, factor_p: Array, mean_q: Array, factor_q: Array) -> Array:
    spread = np.square(solve_lower(factor_q[..., None, :, :], factor_p.mT)).sum(axis=(-2, -1))
    shift = np.square(solve_lower(factor_q, mean_p - mean_q)).sum(axis=-1)
    value: Array = log_diagonal(factor_q) - log_diagonal(factor_p) + (spread - mean_p.shape[-1] + shift) / 2
    return value


def _gamma(shape_p: Array, rate_p: Array, shape_q: Array, rate_q: Array) -> Array:
    return _gamma_of_one_mean(shape_p, shape_q) + _poisson(shape_q, shape_p * (rate_q / rate_p))


def _beta(a_p: Array, b_p: Array, a_q: Array, b_q: Array) -> Array:
    a_p, b_p, a_q, b_q = np.broadcast_arrays(a_p, b_p, a_q, b_q)
    return _dirichlet(np.stack([a_p, b_p], axis=-1), np.stack([a_q, b_q], axis=-1))


def _dirichlet(p: Array, q: Array) -> Array:
    total_p, total_q = p.sum(axis=-1), q.sum(axis=-1)
    shapes = _gamma_of_one_mean(p, q).sum(axis=-1) - _gamma_of_one_mean(total_p, total_q)
    return cast(Array, shapes + _categorical(q, p * (total_q / total_p)[..., None]))


def _uniform(lower_p: Array, upper_p: Array, lower_q: Array, upper_q: Array) -> Array:
    covered = (lower_q <= lower_p) & (upper_p <= upper_q)
    return np.where(covered, np.log((upper_q - lower_q) / (upper_p - lower_p)), np.inf)


def _laplace(loc_p: Array, scale_p: Array, loc_q: Array, scale_q: Array) -> Array:
    gap = np.abs(loc_p - loc_q)
    return np.log(scale_q / scale_p) + (gap + scale_p * np.exp(-gap / scale_p)) / scale_q - 1


def _cauchy(loc_p: Real, scale_p: Array, loc_q: Real, scale_q: Array) -> Array:
    return cast(
        Array, np.log1p((np.square(scale_p - scale_q) + np.square(loc_p - loc_q)) / (4 * scale_p * scale_q))
    )


def _weibull(shape_p: Array, scale_p: Array, shape_q: Array, scale_q: Array) -> Array:
    power, shift = shape_q / shape_p, shape_q * np.log(scale_p / scale_q)
    return cast(
        Array, np.exp(shift + lgamma(1 + power)) - np.log(power) - shift + (power - 1) * np.euler_gamma - 1
    )


def _pareto(shape_p: Array, scale_p: Array, shape_q: Array, scale_q: Array) -> Array:
    value = shape_q * np.log(scale_p / scale_q) + np.log(shape_p / shape_q) + shape_q / shape_p - 1
    return np.where(scale_p >= scale_q, value, np.inf)


def _same_count(per_unit: Callable[..., Array]) -> Callable[..., Array | None]:
    return lambda n, p, m, q: times(n, per_unit(p, q)) if np.all(n == m) else None


# Each takes the parameters of p and then those of q. A map applied to both, such as exp, changes nothing.
_FORMS: dict[str, Callable[..., Array | None]] = {
    "Bernoulli": _bernoulli,
    "BernoulliLogit": _logit,
    "Beta": _beta,
    "Binomial": _same_count(_bernoulli),
    "BinomialLogit": _same_count(_logit),
    "Categorical": _categorical,
    "Cauchy": _cauchy,
    "ChiSquared": lambda p, q: _gamma(p / 2, np.ones(()), q / 2, np.ones(())),
    "Dirichlet": _dirichlet,
    "Exponential": _exponential,
    "Gamma": _gamma,
    "Geometric": lambda p, q: _bernoulli(p, q) / p,
    "HalfCauchy": lambda p, q: _cauchy(0, p, 0, q),
    "HalfNormal": lambda p, q: _normal(0, p, 0, q),
    "InverseGamma": _gamma,
    "Laplace": _laplace,
    "LogNormal": _normal,
    "Multinomial": _same_count(_categorical),
    "MultivariateNormal": _multivariate_normal,
    "NegativeBinomial": _same_count(lambda p, q: _bernoulli(p, q) / p),
    "NegativeBinomialMean": _negative_binomial_by_mean,
    "Normal": _normal,
    "Pareto": _pareto,
    "Poisson": _poisson,
    "PoissonLog": lambda p, q: _poisson(np.exp(p), np.exp(q)),
    "Uniform": _uniform,
    "Weibull": _weibull,
}


def kl(
    family_p: Family, parameters_p: Sequence[Array], family_q: Family, parameters_q: Sequence[Array]
) -> Array | None:
    """KL(p from q) in nats, for each independent copy; None if no closed form is known."""
    if family_p.name != family_q.name or family_p.name not in _FORMS:
        return None
    p, q = floats(*parameters_p), floats(*parameters_q)
    if any(rank and own.shape[-1] != other.shape[-1] for rank, own, other in zip(family_p.ranks, p, q)):
        return None
    value = _FORMS[family_p.name](*p, *q)
    if value is None:
        return None
    return np.where(family_p.valid(*p) & family_q.valid(*q), np.maximum(value, 0), np.nan)
