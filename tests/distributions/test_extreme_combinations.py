"""Combinators, vectors, logs and divergences at extreme parameters, against mpmath."""

from itertools import pairwise

import numpy as np
import pytest
from distributions.extremes import EVERY, Case, check, precisely
from distributions.precise import NODES, WEIGHTS, exp, log, log_beta, log_share, mp, psi
from scipy import stats

from ppl.distributions.divergence import kl
from ppl.distributions.registry import FAMILIES, VARIANTS, Censored, Mixture, Truncated


@pytest.mark.parametrize(
    ("spelling", "values", "lower", "upper"),
    [
        ("Normal", (0, 1), 1e3, np.inf),
        ("Normal", (0, 1), 30, 30 + 1e-9),
        ("Normal", (0, 1e12), -1, 2),
        ("Cauchy", (0, 1), 1e100, 1e101),
        ("Gamma", (1e-3, 1e-3), 1e-30, 1e-28),
        ("Gamma", (1e-18, 1), 1, 3),
        ("Gamma-scale", (1e5, 1), 1e3, 1e3 + 0.1),
        ("LogNormal", (0, 300), 1, 5),
        ("Exponential", (1e-200,), 0, 2),
        ("Poisson", (1e-30,), 0, np.inf),
        ("Poisson", (1e-30,), 1, 1000),
        ("Poisson-log_rate", (-800,), 1, np.inf),
        ("Binomial-logit", (20, 800), 0, 17),
        ("Geometric", (1e-18,), 5, 9),
        ("Poisson", (1e6,), 0, 10),
        ("NegativeBinomial", (1e-3, 1e-12), 1, 12),
        ("NegativeBinomial-mean", (1e16, 8), 100, np.inf),
        ("NegativeBinomial-mean", (1, 1e-18), 1, np.inf),
    ],
)
def test_truncated_and_censored(spelling, values, lower, upper):
    case = Case(spelling, values)
    family, given, log_density = (
        Truncated(case.family),
        (*case.parameters, lower, upper),
        case.truth.log_density,
    )
    start = mp.mpf(lower)
    if family.discrete:
        x, widths = [start + k for k in range(int(min(upper - lower, 30)) + 1)], [1] * 31
    else:  # a Normal tail is negligible beyond this stop
        stop = lower + 40 / lower if upper == np.inf else upper
        cuts = map(
            mp.mpf, np.geomspace(lower, stop, 7) if 0 < 3 * lower < stop else np.linspace(lower, stop, 7)
        )
        x, widths = zip(
            *(
                ((a + b + (b - a) * t) / 2, (b - a) / 2 * w)
                for a, b in pairwise(cuts)
                for t, w in zip(NODES, WEIGHTS)
            )
        )
    masses = [width * exp(log_density(at)) for at, width in zip(x, widths)]
    total = sum(masses)
    mean = mp.fdot(masses, x) / total
    # A value is itself rounded, and a log density carries its own round-off into a ratio of two.
    rtol = 1e-8 + (0 if family.discrete else 1e-15 * abs(mean) / (x[-1] - x[0])) + 1e-15 * abs(log(total))
    found_mean, variance = family.interval_moments(-np.inf, np.inf, *given)
    check(found_mean, mean, rtol=rtol, at="mean")
    check(variance, mp.fdot(masses, [(at - mean) ** 2 for at in x]) / total, rtol=10 * rtol, at="variance")
    entropy = -sum(mass / total * (log_density(at) - log(total)) for at, mass in zip(x, masses))
    check(family.entropy(*given), entropy, rtol, at="entropy")
    at = float(x[1])
    check(family.log_density(at, *given), log_density(mp.mpf(at)) - log(total), rtol, at="log density")
    split = 1 if family.discrete else len(NODES)
    edge = float(x[0] if family.discrete else (x[split - 1] + x[split]) / 2)
    if family.discrete:
        check(family.log_sf(edge, *given), log(sum(masses[1:]) / total), rtol, at="upper tail")
    else:
        check(family.quantile(np.exp(family.log_cdf(edge, *given)), *given), edge, rtol=1e-7, at="quantile")
    draws = family.sample(np.random.default_rng(1), (100,), *given)
    assert ((draws >= lower) & (draws <= upper)).all()
    assert abs(draws.mean() - mean) <= 0.5 * np.sqrt(variance) + 1e-15 * abs(mean)
    if lower > case.truth.ends[0]:
        below = log_share(*case.tails(lower))
        check(
            Censored(case.family).log_density(lower, *given),
            below,
            rtol=1e-9 + 1e-15 * lower**2 * (lower < 1e4),
            at="censored",
        )


@pytest.mark.parametrize(("rate", "lower", "upper"), [(1e14, -np.inf, 10), (1e15, 8, 10.5), (1e9, 0, 4e8)])
def test_a_poisson_that_is_cut_far_below_its_rate(rate, lower, upper):
    values = [int(upper) - back for back in range(60) if upper - back >= max(lower, 0)]
    logs = [k * log(rate) - mp.loggamma(k + 1) for k in values]
    for k, own in zip(values[:3], logs):
        found = Truncated(FAMILIES["Poisson"]).log_density(k, rate, lower, upper)
        check(found, own - log(sum(map(exp, logs))), 1e-15)


def test_a_mixture_keeps_a_part_of_tiny_weight():
    family = Mixture((FAMILIES["Normal"], VARIANTS["PoissonLog"], FAMILIES["Normal"]))
    given = [np.array(value, dtype=float) for value in ([1e30, 1e-300, 1], 0, 1e-30, -800, 1e10, 1)]
    check(family.log_density(1.0, *given), -330 * log(10) - 800)
    check(family.log_sf(1.0, *given), -30 * log(10))
    check(family.mean(*given), 1e-20)
    check(family.variance(*given), 1e-10)
    check(family.quantile(1e-250, *given), 1e-30 * stats.norm.ppf(1e-250))


@pytest.mark.parametrize(
    "alpha", [[1e-18, 1e-3, 2], [1e14, 2e14, 1e14], [1e15, 2, 0.5], [1e-12, 1e-12, 1e-15]]
)
def test_dirichlet_and_its_counts(alpha):
    family, counted, precise = FAMILIES["Dirichlet"], FAMILIES["DirichletMultinomial"], precisely(alpha)
    alpha, total, lgamma = np.array(alpha), sum(precise), mp.loggamma
    x = np.array([1 - 2.0**-48, 2.0**-49, 2.0**-49] if alpha[0] == 1e15 else [0.25, 0.5, 0.25])
    constant = lgamma(total) - sum(map(lgamma, precise))
    check(family.log_density(x, alpha), constant + sum((a - 1) * log(at) for a, at in zip(precise, x)))
    check(
        family.entropy(alpha), -constant - sum((a - 1) * (mp.digamma(a) - mp.digamma(total)) for a in precise)
    )
    for k, a in enumerate(precise):
        check(family.covariance(alpha)[k, k], a * (total - a) / total**2 / (total + 1))
    for counts in ([3, 0, 1], [1e12, 2e12, 1e12]):
        n, k = sum(counts), precisely(counts)
        terms = sum(lgamma(a + each) - lgamma(a) - lgamma(each + 1) for a, each in zip(precise, k))
        check(
            counted.log_density(counts, n, alpha), terms + lgamma(n + 1) + lgamma(total) - lgamma(total + n)
        )
        expected = lgamma(n + 1) + sum(each * log(p) - lgamma(each + 1) for each, p in zip(k, x))
        check(FAMILIES["Multinomial"].log_density(counts, n, x), expected)


@pytest.mark.parametrize(
    ("name", "values", "mean", "variance"),
    [
        ("Gamma", (1e-3, 1e-3), lambda a, r: psi(a) - log(r), lambda a, r: mp.psi(1, a)),
        ("Gamma", (1e9, 1e-200), lambda a, r: psi(a) - log(r), lambda a, r: mp.psi(1, a)),
        ("Exponential", (1e300,), lambda r: -mp.euler - log(r), lambda r: mp.pi**2 / 6),
        ("ChiSquared", (1e-9,), lambda n: psi(n / 2) + log(2), lambda n: mp.psi(1, n / 2)),
        ("InverseGamma", (1e-3, 5), lambda a, s: log(s) - psi(a), lambda a, s: mp.psi(1, a)),
        (
            "Lomax",
            (0.01, 5),
            lambda a, s: log(s) - mp.euler - psi(a),
            lambda a, s: mp.psi(1, a) + mp.psi(1, 1),
        ),
        (
            "BetaPrime",
            (0.01, 3, 5),
            lambda a, b, s: log(s) + psi(a) - psi(b),
            lambda a, b, s: mp.psi(1, a) + mp.psi(1, b),
        ),
        *(
            ("Beta", values, lambda a, b: psi(a) - psi(a + b), lambda a, b: mp.psi(1, a) - mp.psi(1, a + b))
            for values in [(1e-3, 1e-3), (1e20, 2), (2, 3)]
        ),
    ],
)
def test_logs_of_draws(name, values, mean, variance):
    family = EVERY[name]
    mean, variance = mean(*precisely(values)), variance(*precisely(values))
    assert family.log_space
    logs = family.sample_log(np.random.default_rng(1), (4000,), *values)
    squares = (logs - float(mean)) ** 2
    assert abs(logs.mean() - mean) < 4 * stats.sem(logs)
    assert abs(squares.mean() - variance) < 4 * stats.sem(squares)


@pytest.mark.parametrize("alpha", [[1e-3, 1e-4, 2e-3], [1e20, 1, 2]])
def test_logs_of_dirichlet_draws(alpha):
    logs = FAMILIES["Dirichlet"].sample_log(np.random.default_rng(1), (4000,), alpha)
    assert np.allclose(np.exp(logs).sum(axis=-1), 1)
    precise = precisely(alpha)
    means = [float(psi(a) - psi(sum(precise))) for a in precise]
    assert (np.abs(logs.mean(axis=0) - means) < 4 * stats.sem(logs)).all()


@pytest.mark.parametrize(
    ("name", "values", "lower", "upper", "rate"),
    [
        ("Normal", (0, 1), 1e8, np.inf, 1e8),
        ("Normal", (1e6, 1), -np.inf, 0, -1e6),
        ("Normal", (-1e6, 1), 0, 1e-8, 1e6),
        ("Gamma", (2, 1), 1e14, np.inf, 1),
    ],
)
def test_moments_so_far_out_that_the_tail_is_exponential(name, values, lower, upper, rate):
    family, span = Truncated(FAMILIES[name]), min(abs(rate) * (upper - lower), 1e3)
    total, first, second = (mp.gammainc(power, 0, span) for power in (1, 2, 3))
    check(family.mean(*values, lower, upper), (lower if rate > 0 else upper) + first / total / rate)
    check(family.variance(*values, lower, upper), (second / total - (first / total) ** 2) / rate**2)


def kl_gamma(a, r, b, s):
    return (a - b) * psi(a) - mp.loggamma(a) + mp.loggamma(b) + b * log(r / s) + a * (s - r) / r


def kl_beta(a, b, c, d):
    return (
        log_beta(c, d) - log_beta(a, b) + (a - c) * psi(a) + (b - d) * psi(b) + (c - a + d - b) * psi(a + b)
    )


@pytest.mark.parametrize(
    ("name", "p", "q", "formula"),
    [
        ("Normal", (0, 1), (0, 1 + 1e-8), lambda m, s, n, t: log(t / s) + (s * s / t / t - 1) / 2),
        ("Bernoulli", (0.3,), (0.3 + 1e-9,), lambda p, q: p * log(p / q) + (1 - p) * log((1 - p) / (1 - q))),
        ("Poisson", (1e15,), (1e15 + 1e3,), lambda p, q: p * log(p / q) + q - p),
        ("NegativeBinomialMean", (1e30, 8), (1e30, 9), lambda r, p, s, q: p * log(p / q) + q - p),
        ("Gamma", (1e12, 1), (1e12 + 1e6, 1), kl_gamma),
        ("Gamma", (1e-3, 1e-3), (1e9, 1e7), kl_gamma),
        ("Beta", (1e12, 3e12), (1e12 + 1e6, 3e12), kl_beta),
        ("Beta", (1e12, 2), (1, 1), kl_beta),
    ],
)
def test_divergences(name, p, q, formula):
    check(kl(EVERY[name], p, EVERY[name], q), formula(*precisely(p), *precisely(q)))
