"""The textbook formulas of every family in mpmath, with digits enough that nothing cancels."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 90
exp, log, sqrt, lgamma, psi, inf, pi = mp.exp, mp.log, mp.sqrt, mp.loggamma, mp.digamma, mp.inf, mp.pi
ONE = mp.mpf(1)
NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)


class Truth(NamedTuple):
    log_density: Callable
    tails: Callable | None  # P(X <= x) and P(X > x)
    mean: object
    variance: object
    entropy: object = None
    ends: tuple = (-inf, inf)


def xlog(x, y):
    return x * log(y) if x else 0


@cache
def log_beta(a, b):
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def log_choose(n, k):
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def integral(function, cuts):
    """Gauss-Legendre on each panel."""
    panels = pairwise(cuts)
    return sum(
        (b - a) / 2 * w * function((a + b + (b - a) * t) / 2)
        for a, b in panels
        for t, w in zip(NODES, WEIGHTS)
    )


def bell_tails(log_density, x, mode, sd):
    """Of a nearly Gaussian density, by quadrature away from its mode."""
    step = min(sd, 1 / abs((log_density(x * (1 + ONE / 10**30)) - log_density(x)) * 10**30 / x))
    step = step if x > mode else -step
    tail = abs(integral(lambda t: exp(log_density(t)), [x + k * step for k in (0, 4, 12, 36)]))
    return (1 - tail, tail) if x > mode else (tail, 1 - tail)


def gamma_tails(a, x):
    if a > 1e4 and a / 2 < x < 2 * a:
        constant = lgamma(a)
        return bell_tails(lambda t: (a - 1) * log(t) - t - constant, x, a, sqrt(a))
    if x < a + 100:
        below = exp(a * log(x) - x - lgamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**5)
        return below, 1 - below
    above = exp(a * log(x) - x - lgamma(a)) / fraction(x - a + 1, lambda k: (k * (a - k), x - a + 2 * k + 1))
    return 1 - above, above


def fraction(first, term):
    value, ahead, behind, quiet = first, first, 0, 0
    for step in range(1, 10**5):
        a, b = term(step)
        behind, ahead = 1 / (b + a * behind), b + a / ahead
        value *= ahead * behind
        quiet = quiet + 1 if abs(ahead * behind - 1) < 1e-45 else 0
        if quiet == 2:
            return value
    raise ArithmeticError


def beta_tails(a, b, x, y):
    """At x = 1 - y."""
    if min(a, b) > 1e4 and abs(x - a / (a + b)) < min(a, b) / (a + b) / 2:
        mean = a / (a + b)
        sd = sqrt(mean * (1 - mean) / (a + b))
        return bell_tails(beta(a, b).log_density, x, mean, sd)
    if x * (a + b + 2) > a + 1:
        return beta_tails(b, a, y, x)[::-1]

    def term(step):
        m = step // 2
        return (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) * x / ((a + step - 1) * (a + step)), 1

    below = exp(a * log(x) + b * log(y) - log_beta(a, b)) / a / fraction(ONE, term)
    return below, 1 - below


def from_hazard(hazard):
    return (-mp.expm1(-hazard) if hazard > 1e-90 else hazard), exp(-hazard)


def symmetric(loc, scale, log_density, tail, variance, entropy, has_mean=True):
    def tails(x):
        small = tail(abs(x - loc) / scale)
        return (small, 1 - small) if x < loc else (1 - small, small)

    mean, variance = (loc, variance * scale**2) if has_mean else (mp.nan, mp.nan)
    return Truth(
        lambda x: log_density((x - loc) / scale) - log(scale), tails, mean, variance, entropy + log(scale)
    )


def normal(mean, sd):
    def tail(z):
        return mp.erfc(z / sqrt(2)) / 2 if z < 1e20 else exp(-z * z / 2) / z / sqrt(2 * pi)

    return symmetric(mean, sd, lambda z: -(z * z + log(2 * pi)) / 2, tail, 1, log(2 * pi * mp.e) / 2)


def student(df, loc, scale):
    constant, half = log_beta(df / 2, ONE / 2) + log(df) / 2, (df + 1) / 2
    return symmetric(
        loc,
        scale,
        lambda z: -half * mp.log1p(z * z / df) - constant,
        lambda z: (
            beta_tails(df / 2, ONE / 2, df / (df + z * z), z * z / (df + z * z))[0] / 2 if z else ONE / 2
        ),
        df / (df - 2) if df > 2 else inf,
        half * (psi(half) - psi(df / 2)) + constant,
        df > 1,
    )


def laplace(loc, scale):
    return symmetric(loc, scale, lambda z: -abs(z) - log(2), lambda z: exp(-z) / 2, 2, 1 + log(2))


def logistic(loc, scale):
    return symmetric(
        loc, scale, lambda z: -z - 2 * log(1 + exp(-z)), lambda z: 1 / (1 + exp(z)), pi**2 / 3, 2
    )


def positive(*fields):
    return Truth(*fields, ends=(0, inf))


def gamma(a, rate):
    constant = a * log(rate) - lgamma(a)
    return positive(
        lambda x: xlog(a - 1, x) - rate * x + constant,
        lambda x: gamma_tails(a, rate * x),
        a / rate,
        a / rate**2,
        a - log(rate) + lgamma(a) + (1 - a) * psi(a),
    )


def inverse_gamma(a, scale):
    inverse = gamma(a, scale)
    return positive(
        lambda x: inverse.log_density(1 / x) - 2 * log(x),
        lambda x: inverse.tails(1 / x)[::-1],
        scale / (a - 1) if a > 1 else inf,
        scale**2 / (a - 1) ** 2 / (a - 2) if a > 2 else inf,
        a + log(scale) + lgamma(a) - (1 + a) * psi(a),
    )


def beta(a, b):
    return Truth(
        lambda x: xlog(a - 1, x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
        lambda x: beta_tails(a, b, x, 1 - x),
        a / (a + b),
        a * b / (a + b) ** 2 / (a + b + 1),
        log_beta(a, b) - (a - 1) * psi(a) - (b - 1) * psi(b) + (a + b - 2) * psi(a + b),
        (0, 1),
    )


def beta_prime(a, b, scale):
    return positive(
        lambda x: xlog(a - 1, x / scale) - (a + b) * mp.log1p(x / scale) - log_beta(a, b) - log(scale),
        lambda x: beta_tails(a, b, x / (x + scale), scale / (x + scale)),
        scale * a / (b - 1) if b > 1 else inf,
        scale**2 * a * (a + b - 1) / (b - 2) / (b - 1) ** 2 if b > 2 else inf,
        log_beta(a, b) - (a - 1) * psi(a) - (b + 1) * psi(b) + (a + b) * psi(a + b) + log(scale),
    )


def log_normal(mu, sigma):
    inner, mean = normal(mu, sigma), exp(mu + sigma**2 / 2)
    return positive(
        lambda x: inner.log_density(log(x)) - log(x),
        lambda x: inner.tails(log(x)),
        mean,
        mean**2 * mp.expm1(sigma**2),
        inner.entropy + mu,
    )


def folded(whole, below, mean, variance):
    return positive(
        lambda x: whole.log_density(x) + log(2),
        lambda x: (below(x) if whole.tails(x)[1] > 0.1 else 1 - 2 * whole.tails(x)[1], 2 * whole.tails(x)[1]),
        mean,
        variance,
        whole.entropy - log(2),
    )


def weibull(k, scale):
    mean = scale * mp.gamma(1 + 1 / k)
    return positive(
        lambda x: log(k / scale) + (k - 1) * log(x / scale) - (x / scale) ** k,
        lambda x: from_hazard((x / scale) ** k) if k * log(x / scale) < 60 else None,
        mean,
        scale**2 * mp.gamma(1 + 2 / k) - mean**2,
        mp.euler * (1 - 1 / k) + log(scale / k) + 1,
    )


def pareto(a, scale):
    return Truth(
        lambda x: log(a / x) - a * log(x / scale),
        lambda x: from_hazard(a * log(x / scale)),
        a * scale / (a - 1) if a > 1 else inf,
        a * scale**2 / (a - 1) ** 2 / (a - 2) if a > 2 else inf,
        log(scale / a) + 1 + 1 / a,
        (scale, inf),
    )


def uniform(a, b, count=0):
    """With a count of 1, of whole numbers."""
    n = b - a + count
    return Truth(
        lambda x: -log(n),
        lambda x: ((x - a + count) / n, (b - x) / n),
        (a + b) / 2,
        (n * n - count) / 12,
        log(n),
        (a, b),
    )


def log_share(p, q):
    return log(p) if p < q else mp.log1p(-q)


def binomial(n, p, q):
    return Truth(
        lambda k: (log_choose(n, k) if 0 < k < n else 0) + k * log_share(p, q) + (n - k) * log_share(q, p),
        lambda k: beta_tails(k + 1, n - k, p, q)[::-1],
        n * p,
        n * p * q,
        ends=(0, n),
    )


def poisson(rate):
    return positive(
        lambda k: k * log(rate) - rate - lgamma(k + 1), lambda k: gamma_tails(k + 1, rate)[::-1], rate, rate
    )


def negative_binomial(r, p, q, start=0):
    def log_mass(x):
        k = x - start
        return (log_choose(k + r - 1, k) if k else 0) + r * log_share(p, q) + k * log_share(q, p)

    return Truth(
        log_mass,
        lambda x: beta_tails(r, x - start + 1, p, q),
        start + r * q / p,
        r * q / p**2,
        ends=(start, inf),
    )


def summed(log_mass, mean, variance, lower, upper):
    """Its tails are known only within a few terms of an end."""
    log_mass = cache(log_mass)

    def tails(x):
        if upper - x < 60:
            above = sum(exp(log_mass(x + k + 1)) for k in range(int(upper - x)))
        if x - lower >= 60:
            return (1 - above, above) if upper - x < 60 and above < 1 - ONE / 10**50 else None
        below = sum(exp(log_mass(x - k)) for k in range(int(x - lower) + 1))
        if upper - x < 60:
            return below, above
        return (below, 1 - below) if below < 1 - ONE / 10**50 else None

    return Truth(log_mass, tails, mean, variance, ends=(lower, upper))


def beta_binomial(n, a, b):
    return summed(
        lambda k: log_choose(n, k) + log_beta(a + k, b + n - k) - log_beta(a, b),
        n * a / (a + b),
        n * a * b * (a + b + n) / (a + b) ** 2 / (a + b + 1),
        0,
        n,
    )


def beta_negative_binomial(r, a, b):
    return summed(
        lambda k: log_choose(k + r - 1, k) + log_beta(a + r, b + k) - log_beta(a, b),
        r * b / (a - 1) if a > 1 else inf,
        r * b * (r + a - 1) * (b + a - 1) / (a - 2) / (a - 1) ** 2 if a > 2 else inf,
        0,
        inf,
    )


def hypergeometric(total, good, draws):
    mean = draws * good / total
    return summed(
        lambda k: log_choose(good, k) + log_choose(total - good, draws - k) - log_choose(total, draws),
        mean,
        mean * (total - good) * (total - draws) / total / (total - 1),
        max(0, draws + good - total),
        min(good, draws),
    )


def categorical(weights):
    p = [weight / sum(weights) for weight in weights]
    mean = sum(k * share for k, share in enumerate(p))
    variance = sum((k - mean) ** 2 * share for k, share in enumerate(p))
    return summed(lambda k: log(p[int(k)]), mean, variance, 0, len(p) - 1)


def ordered_logistic(eta, cuts):
    def mass(below, above):
        return (1 - exp(below - above)) / (1 + exp(below - eta)) / (1 + exp(eta - above))

    return categorical([mass(*edges) for edges in pairwise([-inf, *cuts, inf])])


def half_student(df, scale):
    whole = student(df, 0, scale)
    mean = 2 * scale * sqrt(df) * exp(-log_beta(df / 2, ONE / 2)) / (df - 1) if df > 1 else inf

    def below(x):
        square = (x / scale) ** 2
        return beta_tails(ONE / 2, df / 2, square / (df + square), df / (df + square))[0]

    return folded(whole, below, mean, whole.variance - mean**2 if df > 2 else inf)


def gumbel(loc, scale):
    return Truth(
        lambda x: (loc - x) / scale - exp(min((loc - x) / scale, 1000)) - log(scale),
        lambda x: from_hazard(exp((loc - x) / scale))[::-1] if (loc - x) / scale < 60 else None,
        loc + mp.euler * scale,
        (pi * scale) ** 2 / 6,
        log(scale) + mp.euler + 1,
    )


def triangular(a, m, b):
    def tails(x):
        if x < m:
            below = (x - a) ** 2 / (b - a) / (m - a)
            return below, ((b - m) + (m - x) * (m + x - 2 * a) / (m - a)) / (b - a)
        above = (b - x) ** 2 / (b - a) / (b - m)
        return ((m - a) + (x - m) * (2 * b - m - x) / (b - m)) / (b - a), above

    return Truth(
        lambda x: log(2 / (b - a) * ((x - a) / (m - a) if x < m or m == b else (b - x) / (b - m))),
        tails,
        (a + m + b) / 3,
        (a * a + m * m + b * b - a * m - a * b - m * b) / 18,
        ONE / 2 + log((b - a) / 2),
        (a, b),
    )


def pert(a, m, b):
    width = b - a
    first, second = 1 + 4 * (m - a) / width, 1 + 4 * (b - m) / width
    unit, constant = beta(first, second), log_beta(first, second) + log(width)
    return Truth(
        lambda x: xlog(first - 1, (x - a) / width) + xlog(second - 1, (b - x) / width) - constant,
        lambda x: beta_tails(first, second, (x - a) / width, (b - x) / width),
        a + width * unit.mean,
        width**2 * unit.variance,
        unit.entropy + log(width),
        (a, b),
    )


def von_mises(mean, kappa):
    """By panels that double in width away from the peak and from the ends of the arc."""
    end, constant = mp.mpf(np.pi), log(2 * pi * mp.besseli(0, kappa)) - kappa
    peak = mean - 2 * pi * mp.nint(mean / 2 / pi)

    def log_density(x):
        return -2 * kappa * mp.sin((x - mean) / 2) ** 2 - constant

    def over(lower, upper, function=lambda x: 1):
        cuts = {lower, upper, *(lower + (upper - lower) * k / 4 for k in (1, 2, 3))}
        for centre in (lower, upper, peak):
            step = 1 / (1 + sqrt(kappa) + kappa * abs(mp.sin(centre - mean)))
            cuts |= {centre + k * step for k in (-64, -32, -12, -4, 0, 4, 12, 32, 64)}
        return integral(
            lambda x: function(x) * exp(log_density(x)), sorted(x for x in cuts if lower <= x <= upper)
        )

    centre = peak + over(-end, end, lambda x: x - peak) if peak else 0
    return Truth(
        log_density,
        lambda x: (over(-end, x), over(x, end)),
        centre,
        over(-end, end, lambda x: (x - centre) ** 2),
        constant + kappa * (1 - mp.besseli(1, kappa) / mp.besseli(0, kappa)),
        (-end, end),
    )


def from_logit(logit):
    return 1 / (1 + exp(-logit)), 1 / (1 + exp(logit))


# By spelling: a family's name, and after a hyphen the named alternative that is written.
TRUTHS = {
    "Normal": normal,
    "Normal-var": lambda mean, var: normal(mean, sqrt(var)),
    "Normal-precision": lambda mean, precision: normal(mean, 1 / sqrt(precision)),
    "StudentT": student,
    "StudentT-precision": lambda df, loc, precision: student(df, loc, 1 / sqrt(precision)),
    "Cauchy": lambda loc, scale: student(ONE, loc, scale),
    "Laplace": laplace,
    "Logistic": logistic,
    "Gamma": gamma,
    "Gamma-scale": lambda a, scale: gamma(a, 1 / scale),
    "Exponential": lambda rate: gamma(ONE, rate),
    "Exponential-scale": lambda scale: gamma(ONE, 1 / scale),
    "ChiSquared": lambda df: gamma(df / 2, ONE / 2),
    "InverseGamma": inverse_gamma,
    "Beta": beta,
    "BetaPrime": beta_prime,
    "Lomax": lambda a, scale: beta_prime(ONE, a, scale),
    "LogNormal": log_normal,
    "HalfNormal": lambda s: folded(
        normal(0, s), lambda x: mp.erf(x / s / sqrt(2)), s * sqrt(2 / pi), s * s * (1 - 2 / pi)
    ),
    "HalfCauchy": lambda s: folded(student(ONE, 0, s), lambda x: 2 / pi * mp.atan(x / s), inf, inf),
    "Weibull": weibull,
    "Pareto": pareto,
    "Uniform": uniform,
    "DiscreteUniform": lambda a, b: uniform(a, b, 1),
    "Bernoulli": lambda p: binomial(ONE, p, 1 - p),
    "Bernoulli-logit": lambda logit: binomial(ONE, *from_logit(logit)),
    "Binomial": lambda n, p: binomial(n, p, 1 - p),
    "Binomial-logit": lambda n, logit: binomial(n, *from_logit(logit)),
    "Poisson": poisson,
    "Poisson-log_rate": lambda log_rate: poisson(exp(log_rate)),
    "Geometric": lambda p: negative_binomial(ONE, p, 1 - p, 1),
    "NegativeBinomial": lambda r, p: negative_binomial(r, p, 1 - p),
    "NegativeBinomial-mean": lambda r, mean: negative_binomial(r, r / (r + mean), mean / (r + mean)),
    "BetaBinomial": beta_binomial,
    "BetaNegativeBinomial": beta_negative_binomial,
    "Hypergeometric": hypergeometric,
    "Categorical": categorical,
    "Categorical-logit": lambda logits: categorical([exp(each) for each in logits]),
    "OrderedLogistic": ordered_logistic,
    "HalfStudentT": half_student,
    "Gumbel": gumbel,
    "Triangular": triangular,
    "PERT": pert,
    "VonMises": von_mises,
    "Categorical-weights": categorical,
}
