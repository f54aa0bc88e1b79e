"""Closed forms of the Kullback-Leibler divergence between two members of one family."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from ppl.distributions.family import Family
from ppl.distributions.numerics.arrays import floats
from ppl.distributions.numerics.matrices import log_diagonal, solve_lower
from ppl.distributions.numerics.special import digamma, lgamma, log_beta, softplus, times, xlogy
from ppl.distributions.numerics.types import Array, Real


def _relative(p: Array, q: Array) -> Array:
    return xlogy(p, p) - xlogy(p, q)


def _bernoulli(p: Array, q: Array) -> Array:
    return _relative(p, q) + times(1 - p, np.log1p(-p)) - times(1 - p, np.log1p(-q))


def _logit(logit_p: Array, logit_q: Array) -> Array:
    sides = ((softplus(sign * logit_p), softplus(sign * logit_q)) for sign in (1, -1))
    return cast(Array, sum(times(np.exp(-own), other) - times(np.exp(-own), own) for own, other in sides))


def _poisson(p: Array, q: Array) -> Array:
    return _relative(p, q) + q - p


def _negative_binomial_by_mean(r_p: Array, mean_p: Array, r_q: Array, mean_q: Array) -> Array | None:
    if np.any(r_p != r_q):
        return None
    return _relative(mean_p, mean_q) + (r_p + mean_p) * np.log1p((mean_q - mean_p) / (r_p + mean_p))


def _normal(mean_p: Real, sd_p: Array, mean_q: Real, sd_q: Array) -> Array:
    return cast(
        Array, np.log(sd_q / sd_p) + (np.square(sd_p / sd_q) - 1 + np.square((mean_p - mean_q) / sd_q)) / 2
    )


def _multivariate_normal(mean_p: Array, factor_p: Array, mean_q: Array, factor_q: Array) -> Array:
    spread = np.square(solve_lower(factor_q[..., None, :, :], factor_p.mT)).sum(axis=(-2, -1))
    shift = np.square(solve_lower(factor_q, mean_p - mean_q)).sum(axis=-1)
    value: Array = log_diagonal(factor_q) - log_diagonal(factor_p) + (spread - mean_p.shape[-1] + shift) / 2
    return value


def _gamma(shape_p: Array, rate_p: Array, shape_q: Array, rate_q: Array) -> Array:
    shapes = (shape_p - shape_q) * digamma(shape_p) - lgamma(shape_p) + lgamma(shape_q)
    return shapes + shape_q * np.log(rate_p / rate_q) + shape_p * (rate_q - rate_p) / rate_p


def _beta(a_p: Array, b_p: Array, a_q: Array, b_q: Array) -> Array:
    total = digamma(a_p + b_p)
    logs = (a_p - a_q) * (digamma(a_p) - total) + (b_p - b_q) * (digamma(b_p) - total)
    return logs + log_beta(a_q, b_q) - log_beta(a_p, b_p)


def _dirichlet(p: Array, q: Array) -> Array:
    total = p.sum(axis=-1, keepdims=True)
    terms = (p - q) * (digamma(p) - digamma(total)) + lgamma(q) - lgamma(p)
    return cast(Array, terms.sum(axis=-1) + lgamma(total[..., 0]) - lgamma(q.sum(axis=-1)))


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
    "Categorical": lambda p, q: _relative(p, q).sum(axis=-1),
    "Cauchy": _cauchy,
    "ChiSquared": lambda p, q: _gamma(p / 2, np.ones(()), q / 2, np.ones(())),
    "Dirichlet": _dirichlet,
    "Exponential": lambda p, q: np.log(p / q) + q / p - 1,
    "Gamma": _gamma,
    "Geometric": lambda p, q: _bernoulli(p, q) / p,
    "HalfCauchy": lambda p, q: _cauchy(0, p, 0, q),
    "HalfNormal": lambda p, q: _normal(0, p, 0, q),
    "InverseGamma": _gamma,
    "Laplace": _laplace,
    "LogNormal": _normal,
    "Multinomial": _same_count(lambda p, q: _relative(p, q).sum(axis=-1)),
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
