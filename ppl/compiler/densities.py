"""The families' log densities, in traced arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import islice

import numpy as np

from ppl.compiler import arrays, truncation
from ppl.compiler.arrays import (
    defined,
    exp,
    lgamma,
    log,
    log1p,
    log_beta,
    log_rising,
    provided,
    softplus,
    square,
    times,
    total,
)
from ppl.compiler.special import at_index, log_scaled_bessel
from ppl.compiler.trace import Traced
from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.combinators.mixture import Mixture
from ppl.distributions.continuous.three_point import PERT, PERT_WEIGHT, Triangular
from ppl.distributions.domains import EXTENDED, REAL, SUMS_TO_ONE
from ppl.distributions.family import Family, Position
from ppl.distributions.numerics.special import HALF_LOG_TWO_PI

_LONGEST_SOLVED = 64  # a longer Gaussian vector is quicker with LAPACK
_LARGEST_COUNT = 1e7  # beyond it these formulas lose the digits that the families' own keep


def _normal(x: Traced, mean: Traced, sd: Traced) -> Traced:
    return (-HALF_LOG_TWO_PI - log(sd)) - 0.5 * square((x - mean) / sd)


def _log1p_square(x: Traced) -> Traced:
    """Also where the square would overflow."""
    tame = abs(x).apply("minimum", 1e150)
    return log1p(square(tame)) + 2.0 * log(abs(x).apply("maximum", 1e150) / 1e150)


def _student_t(x: Traced, df: Traced, location: Traced, scale: Traced) -> Traced:
    width = scale * df.apply("sqrt")
    normaliser = log_rising(0.5 * df, x.trace.constant(0.5)) - log(width) - math.log(math.pi) / 2
    return normaliser - 0.5 * (df + 1.0) * _log1p_square((x - location) / width)


def _logistic(x: Traced, location: Traced, scale: Traced) -> Traced:
    z = (x - location) / scale
    return z - 2.0 * softplus(z) - log(scale)


def _gamma(x: Traced, shape: Traced, rate: Traced) -> Traced:
    return times(shape - 1.0, log(x)) - rate * x + (shape * log(rate) - lgamma(shape))


def _weibull(x: Traced, shape: Traced, scale: Traced) -> Traced:
    logs = log(x) - log(scale)
    return times(shape - 1.0, logs) - exp(shape * logs) + log(shape / scale)


def _log_choose(n: Traced, x: Traced) -> Traced:
    return log_rising(n - x + 1.0, x) - lgamma(x + 1.0)


def _log_multichoose(a: Traced, x: Traced) -> Traced:
    return log_rising(a, x) - lgamma(x + 1.0)


def _binomial(x: Traced, n: Traced, p: Traced) -> Traced:
    return times(x, log(p)) + times(n - x, log1p(-p)) + _log_choose(n, x)


def _binomial_logit(x: Traced, n: Traced, logit: Traced) -> Traced:
    return x * logit - n * softplus(logit) + _log_choose(n, x)


def _categorical(x: Traced, p: Traced) -> Traced:
    return total(times(x[..., None].apply("equal", x.trace.constant(np.arange(p.shape[-1]))), log(p)))


def _log_determinant(factor: Traced) -> Traced:
    diagonal = np.arange(factor.shape[-1])
    return total(log(factor[..., diagonal, diagonal]))


def _multivariate_normal(x: Traced, mean: Traced, factor: Traced) -> Traced:
    log_determinant, size = _log_determinant(factor), factor.shape[-1]
    distance = total(square(arrays.solve_lower(factor, x - mean)))
    return -0.5 * distance - (log_determinant + size * HALF_LOG_TWO_PI)


def _multivariate_student_t(x: Traced, df: Traced, location: Traced, factor: Traced) -> Traced:
    log_determinant, size = _log_determinant(factor), factor.shape[-1]
    normaliser = log_rising(0.5 * df, x.trace.constant(size / 2)) - size / 2 * log(math.pi * df)
    distance = total(square(arrays.solve_lower(factor, x - location)))
    return (normaliser - log_determinant) - 0.5 * (df + float(size)) * log1p(distance / df)


def _gumbel(x: Traced, location: Traced, scale: Traced) -> Traced:
    z = (location - x) / scale
    return z - exp(z) - log(scale)


def _von_mises(x: Traced, mean: Traced, kappa: Traced) -> Traced:
    normaliser = log_scaled_bessel(kappa) + math.log(math.tau)
    return -2.0 * kappa * square((0.5 * (x - mean)).apply("sin")) - normaliser


def _triangular(x: Traced, lower: Traced, mode: Traced, upper: Traced) -> Traced:
    rising = (x < mode).apply("maximum", mode >= upper)
    distance, length = (arrays.where(rising, each - lower, upper - each) for each in (x, mode))
    return log(distance / length) - log(0.5 * (upper - lower))


def _pert(x: Traced, lower: Traced, mode: Traced, upper: Traced) -> Traced:
    width = upper - lower
    left, right = PERT_WEIGHT * (mode - lower) / width, PERT_WEIGHT * (upper - mode) / width
    kernel = times(left, log((x - lower) / width)) + times(right, log((upper - x) / width))
    return kernel - (log_beta(1.0 + left, 1.0 + right) + log(width))


def _categorical_logit(x: Traced, logits: Traced) -> Traced:
    return provided(at_index(logits, x.array) - arrays.fold("logaddexp", logits), x < logits.shape[-1])


def _ordered_logistic(x: Traced, eta: Traced, cuts: Traced) -> Traced:
    count, zero = cuts.shape[-1], x.trace.constant(0.0)
    below = arrays.where(x > 0.0, softplus(at_index(cuts, x.array - 1) - eta), zero)
    above = arrays.where(x < count, softplus(eta - at_index(cuts, x.array)), zero)
    density = provided(-below - above, x <= count)
    if count == 1:
        return density
    falls = cuts[..., :-1] - cuts[..., 1:]
    is_inner = x.trace.constant((x.array > 0) & (x.array < count))
    between = arrays.where(is_inner, at_index(log(-falls.apply("expm1")), x.array - 1), zero)
    return defined(density + between, _everywhere(falls <= 0.0, 1))


def _sums_to_one(p: Traced) -> Traced:
    return abs(total(p) - 1.0) <= 1.000001e-6


FORMULAS: dict[str, Callable[..., Traced]] = {
    "Normal": _normal,
    "StudentT": _student_t,
    "Cauchy": lambda x, location, scale: -log(math.pi * scale) - _log1p_square((x - location) / scale),
    "Laplace": lambda x, location, scale: -log(2.0 * scale) - abs(x - location) / scale,
    "Logistic": _logistic,
    "LogNormal": lambda x, mu, sigma: _normal(log(x), mu, sigma) - log(x),
    "HalfNormal": lambda x, scale: (math.log(2) - HALF_LOG_TWO_PI - log(scale)) - 0.5 * square(x / scale),
    "HalfCauchy": lambda x, scale: -log(math.pi / 2 * scale) - _log1p_square(x / scale),
    "HalfStudentT": lambda x, df, scale: math.log(2) + _student_t(x, df, x.trace.constant(0.0), scale),
    "Gumbel": _gumbel,
    "VonMises": _von_mises,
    "Triangular": _triangular,
    "PERT": _pert,
    "Exponential": lambda x, rate: log(rate) - rate * x,
    "Gamma": _gamma,
    "ChiSquared": lambda x, df: _gamma(x, 0.5 * df, x.trace.constant(0.5)),
    "InverseGamma": lambda x, a, scale: (a * log(scale) - lgamma(a)) - (a + 1.0) * log(x) - scale / x,
    "Lomax": lambda x, shape, scale: log(shape / scale) - (shape + 1.0) * log1p(x / scale),
    "Weibull": _weibull,
    "Pareto": lambda x, shape, scale: log(shape / scale) - (shape + 1.0) * (log(x) - log(scale)),
    "Uniform": lambda x, lower, upper: defined(-log(upper - lower), lower < upper),
    "Flat": lambda x, lower, upper: defined(x.trace.constant(0.0), lower < upper),
    "Beta": lambda x, a, b: times(a - 1.0, log(x)) + times(b - 1.0, log1p(-x)) - log_beta(a, b),
    "Dirichlet": lambda x, alpha: provided(
        total(times(alpha - 1.0, log(x))) + (lgamma(total(alpha)) - total(lgamma(alpha))), _sums_to_one(x)
    ),
    "MultivariateNormal": _multivariate_normal,
    "MultivariateStudentT": _multivariate_student_t,
    "Bernoulli": lambda x, p: log((2.0 * x - 1.0) * p + (1.0 - x)),
    "BernoulliLogit": lambda x, logit: -softplus((1.0 - 2.0 * x) * logit),
    "Binomial": _binomial,
    "BinomialLogit": _binomial_logit,
    "TwoSidedBernoulli": lambda x, p, q: log(x * p + (1.0 - x) * q),
    "TwoSidedBinomial": lambda x, n, p, q: times(x, log(p)) + times(n - x, log(q)) + _log_choose(n, x),
    "BetaBinomial": lambda x, n, a, b: (
        _log_multichoose(a, x) + _log_multichoose(b, n - x) - _log_multichoose(a + b, n)
    ),
    "Poisson": lambda x, rate: times(x, log(rate)) - rate - lgamma(x + 1.0),
    "PoissonLog": lambda x, log_rate: times(x, log_rate) - exp(log_rate) - lgamma(x + 1.0),
    "Geometric": lambda x, p: times(x - 1.0, log1p(-p)) + log(p),
    "NegativeBinomial": lambda x, r, p: _log_multichoose(r, x) + times(x, log1p(-p)) + r * log(p),
    "Categorical": lambda x, p: provided(_categorical(x, p), x < p.shape[-1]),
    "CategoricalLogit": _categorical_logit,
    "OrderedLogistic": _ordered_logistic,
    "Multinomial": lambda x, n, p: provided(
        total(times(x, log(p))) + (lgamma(n + 1.0) - total(lgamma(x + 1.0))), total(x).apply("equal", n)
    ),
}


def log_density(family: Family, x: Traced, parameters: Sequence[Traced]) -> Traced | None:
    """None if there is no rule for this family with these arguments."""
    if isinstance(family, Truncated):
        return _truncated(family, x, parameters)
    if isinstance(family, Mixture):
        return _mixture(family, x, parameters)
    formula = FORMULAS.get(type(family).__name__)
    if formula is None or (2 in family.ranks and x.shape[-1] > _LONGEST_SOLVED):
        return None
    if family.discrete and not _are_plain_counts(x):
        return None
    density = provided(formula(x, *parameters), *_in_support(family, x, parameters))
    return defined(density, *_valid(family, parameters))


def _are_plain_counts(x: Traced) -> bool:
    """Or missing, and so NaN."""
    return x.constant is not None and not ((x.array % 1 > 0) | (np.abs(x.array) > _LARGEST_COUNT)).any()


def _everywhere(truth: Traced, rank: int) -> Traced:
    for _ in range(rank):
        truth = arrays.fold("minimum", truth)
    return truth


def _in_support(family: Family, x: Traced, parameters: Sequence[Traced]) -> Iterator[Traced]:
    for end, holds in ((family.lower_end, x.__ge__), (family.upper_end, x.__le__)):
        if isinstance(end, Position):
            yield _everywhere(
                holds(parameters[end.at][(..., *[None] * family.event_rank)]), family.event_rank
            )
        elif end is not None and math.isfinite(end):
            yield _everywhere(holds(end), family.event_rank)


def _valid(family: Family, parameters: Sequence[Traced]) -> Iterator[Traced]:
    if isinstance(family, Triangular | PERT):
        lower, mode, upper = parameters
        yield from (lower < upper, lower <= mode, mode <= upper)
    for (name, domain, _, rank, *_), value in zip(family.parameters, parameters):
        if domain in (REAL, EXTENDED):
            continue
        if value.constant is not None:
            yield _everywhere(value.trace.constant(domain.contains(value.array)), rank)
        else:
            yield _everywhere(value > domain.lower if domain.open_lower else value >= domain.lower, rank)
            yield _everywhere(value < domain.upper if domain.open_upper else value <= domain.upper, rank)
            if domain.whole:
                yield value.apply("equal", value.apply("floor"))
        if SUMS_TO_ONE in family.requirements and name in SUMS_TO_ONE.names:
            yield _sums_to_one(value)


def _truncated(family: Truncated, x: Traced, parameters: Sequence[Traced]) -> Traced | None:
    *inner, lower, upper = parameters
    name, is_fixed = type(family.base).__name__, all(each.constant is not None for each in parameters)
    if family.mixed or not (is_fixed or name in truncation.TAILS):
        return None
    if (density := log_density(family.base, x, inner)) is None:
        return None
    if is_fixed:
        log_mass = family.base.log_within(lower.array, upper.array, *[each.array for each in inner])
        normaliser = x.trace.constant(np.where(log_mass == np.inf, 0.0, log_mass))
    else:
        normaliser = truncation.log_mass_between(name, lower, upper, inner)
    return defined(provided(density - normaliser, x >= lower, x <= upper), normaliser > -math.inf)


def _mixture(family: Mixture, x: Traced, parameters: Sequence[Traced]) -> Traced | None:
    if family.mixed:
        return None
    weights, rest, terms = parameters[0], iter(parameters[1:]), []
    for number, part in enumerate(family.parts):
        if (density := log_density(part, x, list(islice(rest, len(part.parameters))))) is None:
            return None
        terms.append(log(weights[..., number] / total(weights)) + density)
    return defined(reduce(lambda a, b: a.apply("logaddexp", b), terms), _everywhere(weights >= 0.0, 1))
