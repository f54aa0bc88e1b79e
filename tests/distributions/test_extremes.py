"""Every family and named alternative at extreme parameters, against mpmath and in relative terms.

An answer may be off by as much as the rounding of its argument explains, and no more.
"""

from functools import cache, cached_property
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from distributions.precise import NODES, TRUTHS, WEIGHTS, exp, inf, log, log_share, mp, psi
from scipy import stats

from ppl.distributions.registry import FAMILIES, VARIANTS, Censored, Mixture, Truncated

EVERY = {**FAMILIES, **VARIANTS}
NUMBERS = SimpleNamespace(normalise=lambda weights: weights / weights.sum())
TINY, HUGE, NUDGE = np.finfo(float).tiny, np.finfo(float).max, mp.mpf(2) ** -50
LEVELS = np.array([1e-250, 1e-12, 0.3, 1 - 1e-12])
LOCATED = [(0, 1e-200), (1e10, 1e-2), (-1e200, 1e200)]
EXTREMES = {
    "Normal": LOCATED,
    "Normal-var": [(0, 1e-300), (0, 1e300)],
    "Normal-precision": [(0, 1e-300), (0, 1e300)],
    "StudentT": [(1e-3, 0, 1), (1e-12, 0, 1), (0.5, 0, 1e-200), (3, 0, 1e200), (1e7, 0, 1), (1e18, 1, 2)],
    "StudentT-precision": [(4, 0, 1e300)],
    "Cauchy": LOCATED,
    "Laplace": LOCATED,
    "Logistic": LOCATED,
    "Gamma": [(1e-3, 1e-3), (1e-18, 1), (0.5, 1e-200), (3, 1e200), (1e4, 1e200), (1e9, 3), (1e16, 1e16)],
    "Gamma-scale": [(2, 1e-200), (1e-3, 1e3)],
    "Exponential": [(1e-200,), (1e200,)],
    "Exponential-scale": [(1e-200,), (1e200,)],
    "ChiSquared": [(1e-12,), (1e14,)],
    "InverseGamma": [(1e-3, 1e-3), (1e-18, 1), (3, 1e-200), (3, 1e200), (1e14, 1e14)],
    "Beta": [
        (1e-3, 1e-3),
        (1e-18, 1e-15),
        (1e-12, 5),
        (2, 1e16),
        (1e12, 0.5),
        (1e14, 3e14),
        (500, 1e15),
        (1e5, 1e18),
    ],
    "BetaPrime": [(1e-3, 1e-3, 1), (2, 1e16, 1e16), (1e14, 3, 1e-14), (1e12, 1e13, 2), (2, 5, 1e-200)],
    "Lomax": [(1e-3, 1e-3), (1e16, 1e16), (3, 1e-200), (3, 1e200)],
    "LogNormal": [(0, 1e-9), (-600, 26), (-1000, 30), (600, 1), (0, 300)],
    "HalfNormal": [(1e-200,), (1e200,)],
    "HalfCauchy": [(1e-200,), (1e200,)],
    "Weibull": [(1e-3, 1), (0.005, 1e-300), (1e9, 3), (1e5, 1e200), (2, 1e-200)],
    "Pareto": [(1e-3, 1e-200), (1e12, 3), (1e9, 1e200), (3, 1e-200)],
    "Uniform": [(-1e308, 1.5e308), (1e308, 1.7e308), (0, 1e-200), (-1, 1e-20), (1e10, 1e10 + 1)],
    "DiscreteUniform": [(0, 1e15), (-1e18, 1e18), (1e15, 1e15 + 3)],
    "Bernoulli": [(1e-300,), (1e-18,), (1 - 1e-15,)],
    "Bernoulli-logit": [(-800,), (-40,), (40,), (800,)],
    "Binomial": [
        (1e17, 3e-17),
        (1e15, 0.3),
        (1e18, 1e-30),
        (20, 1e-300),
        (5e4, 1e-18),
        (1e12, 1 - 1e-12),
        (9e4, 0.5),
    ],
    "Binomial-logit": [(20, -800), (20, 800), (20, 25), (20, 40), (1e15, -33), (1e14, 0.5), (1e12, 27)],
    "Poisson": [(1e-300,), (1e-18,), (1e5,), (1e11,), (1e15,)],
    "Poisson-log_rate": [(-800,), (-40,), (13,), (30,)],
    "Geometric": [(1e-25,), (1e-12,), (1 - 1e-15,)],
    "NegativeBinomial": [
        (1e-18, 0.5),
        (1e-3, 1e-12),
        (1e15, 1 - 1e-15),
        (1e14, 0.5),
        (3, 1e-14),
        (1e4, 1 - 1e-15),
    ],
    "NegativeBinomial-mean": [
        (1e16, 8),
        (1e30, 8),
        (1, 1e-18),
        (1e-18, 1),
        (2, 1e14),
        (1e14, 1e12),
        (1e16, 1e-300),
        (1e9, 50),
    ],
    "BetaBinomial": [
        (20, 1e-18, 1),
        (20, 1e-15, 1e-18),
        (20, 1e16, 3e16),
        (20, 1, 1e18),
        (1e5, 2, 1e5),
        (20, 1e18, 2),
    ],
    "BetaNegativeBinomial": [(3, 1e16, 2e16), (1e-15, 40, 2), (3, 1e18, 2), (2, 0.5, 1), (1e9, 1e9, 3)],
    "Hypergeometric": [
        (1e15, 20, 30),
        (1e15, 5e14, 30),
        (1e15, 1e15 - 20, 1e15 - 30),
        (1e12, 1e6, 1e6),
        (1e4, 1, 1),
    ],
    "Categorical": [([1, 1e-30, 1e-40],)],
    "Categorical-weights": [([1e-18, 1, 1e-20],), ([1e-310, 3e-310],)],
}


def precisely(value):
    return [mp.mpf(one) for one in value] if np.ndim(value) else mp.mpf(float(value))


class Case:
    def __init__(self, spelling, values):
        name, _, alternative = spelling.partition("-")
        signature = {one.name: one for one in EVERY[name].signature}
        replaced = signature[alternative].replaces if alternative else None
        names = [alternative if one.name == replaced else one.name for one in EVERY[name].parameters]
        written = {name: np.array(value, dtype=float) for name, value in zip(names, values)}
        self.family, self.parameters = EVERY[name].canonical(written, NUMBERS)
        self.truth = TRUTHS[spelling](*map(precisely, values))
        self.truth = self.truth._replace(log_density=cache(self.truth.log_density))
        self.tails = cache(lambda x: self._tails(mp.mpf(x)))
        # A converted alternative is differentiated by the parameter that it became.
        self.spelling = name if self.family is EVERY[name] else spelling

    def ask(self, method, *arguments):
        return getattr(self.family, method)(*arguments, *self.parameters)

    def _tails(self, x):
        lower, upper = self.truth.ends
        if x >= upper or x < lower or (x == lower and not self.family.discrete):
            return (1, 0) if x >= upper else (0, 1)
        return self.truth.tails(x)

    @cached_property
    def quantiles(self):
        return self.ask("quantile", LEVELS)

    @cached_property
    def points(self):
        """Some quantiles, and values far beyond them."""
        lower, upper = map(float, self.truth.ends)
        x = self.quantiles
        if self.family.discrete:
            x = np.array([*x, lower, lower + 1, upper - 1, upper, 3 * x[-1] + 7])
            return np.unique(x[(x >= lower) & (x <= upper) & (x < 1e30)])
        x = np.array([*x, 30 * x[-1], 1e-290, 1e290])
        return np.unique(x[(x > lower) & (x < upper) & (np.abs(x) > TINY)])

    def rounding(self, function, x):
        """How far rounding a product with x, or with a parameter that grows like it, moves a function."""
        moved = mp.mpf(x) * (1 - NUDGE)
        if self.family.discrete:
            return (
                0
                if x < 1e6 or x == self.truth.ends[0]
                else abs(function(x - 1) - function(x)) * x * NUDGE
                if x < 2**53
                else 0
            )
        return abs(function(moved) - function(x)) if self.truth.ends[0] < moved < self.truth.ends[1] else 0


@cache
def case_of(spelling, index):
    return Case(spelling, EXTREMES[spelling][index])


@pytest.fixture(
    params=[
        pytest.param((spelling, index), id=f"{spelling}{values}")
        for spelling, listed in EXTREMES.items()
        for index, values in enumerate(listed)
    ]
)
def case(request):
    return case_of(*request.param)


def check(found, expected, slack=0, rtol=1e-9, at=None):
    found = float(found)
    if not np.isfinite(float(expected)):
        assert found == pytest.approx(float(expected), nan_ok=True), at
    else:
        assert abs(found - expected) <= rtol * abs(expected) + slack + TINY, (at, found, float(expected))


def test_every_spelling_of_a_family_of_single_numbers_is_listed():
    spellings = {
        f"{name}-{one.name}" if one.replaces else name
        for name, family in FAMILIES.items()
        for one in family.signature
        if not family.event_rank
    }
    assert spellings - set(EXTREMES) == {"Dirac", "Empirical", "Flat", "Mixture", "Truncated", "Censored"}


def test_log_density(case):
    for x in case.points:
        slack = case.rounding(lambda x: case.truth.log_density(mp.mpf(x)), x) + (
            1e-16 * case.family.categorical if case.family.discrete else 1e-9
        )
        check(case.ask("log_density", x), case.truth.log_density(mp.mpf(x)), slack, at=x)


def test_tails(case):
    for x in case.points:
        if (tails := case.tails(x)) is None:
            continue
        small, hazard = min(tails), 0
        if small:
            hazard = exp(min(case.truth.log_density(mp.mpf(x)) - log(small), 700))
        rtol = 1e-9 + min(abs(x) * NUDGE * hazard, 1e-3)
        for found, own, other in zip(case.ask("log_tails", x), tails, tails[::-1]):
            expected = log_share(own, other)
            check(
                found,
                expected,
                rtol * min(abs(expected), 1),
                1e-9 * (1 if own < other else 1 + abs(log(small or 1))),
                at=x,
            )


def test_quantiles(case):
    for q, x in zip(LEVELS, case.quantiles):
        assert not np.isnan(x), q
        x = np.clip(x, -HUGE, HUGE)
        reach = 1e-11 * abs(x) + TINY
        ends = (
            (x - max(1, np.floor(reach)), x + np.floor(reach))
            if case.family.discrete
            else (x - reach, x + reach)
        )
        if None in (tails := [case.tails(end) for end in ends]):
            continue
        low, high = (below / q if q < 0.5 else (1 - q) / above if above else inf for below, above in tails)
        slack = 2e-4 if case.family.discrete and q > 0.5 else 1e-9  # a level is itself rounded
        assert low <= 1 + slack and high >= 1 - slack, (q, x, float(low), float(high))


def test_moments(case):
    check(case.ask("mean"), case.truth.mean, at="mean")
    check(case.ask("variance"), case.truth.variance, at="variance")


def test_entropy(case):
    truth = case.truth
    if truth.entropy is not None:
        return check(case.ask("entropy"), truth.entropy, 1e-9)
    first, last = case.ask("quantile", np.array([1e-15, 1 - 1e-15]))
    if last - first < 150 and truth.variance < 1e3:
        values = np.arange(max(first - 30, float(truth.ends[0])), min(last + 60, float(truth.ends[1])) + 1)
        logs = [truth.log_density(mp.mpf(k)) for k in values]
        return check(case.ask("entropy"), -sum(exp(each) * each for each in logs), rtol=1e-8)
    if last - first > 1e6 and abs(last + first - 2 * truth.mean) < 1e-3 * mp.sqrt(truth.variance):
        return check(case.ask("entropy"), log(2 * mp.pi * mp.e * truth.variance) / 2, rtol=1e-8)
    assert 0 < case.ask("entropy") <= log(2 * mp.pi * mp.e * (truth.variance + 1 / 12)) / 2 + 1e-8


def test_gradient(case):
    family = case.family
    if family.categorical:
        return
    points = case.points
    if family.scale_at is not None:  # leave out values whose standardised form is beyond the range of floats
        z = (
            np.abs(points - (case.parameters[family.location_at] if family.symmetric else 0))
            / case.parameters[family.scale_at]
        )
        points = points[(z > 1e-40) & (z < np.inf)]
    for position, parameter in enumerate([None, *family.parameters]):
        if parameter.domain.whole if position else family.discrete:
            continue

        @cache
        def moved(sign, position=position):
            given = [None, *map(precisely, case.parameters)]
            unit = abs(given[position]) or given[-1]
            given[position] += sign * unit / 10**35
            return TRUTHS[case.spelling](*given[1:]).log_density, unit

        def derivative(x, position=position):
            x = mp.mpf(x)
            if position == 0:
                step = abs(x - (case.parameters[family.location_at] if family.symmetric else 0)) / 10**35
                return (case.truth.log_density(x + step) - case.truth.log_density(x - step)) / (2 * step)
            return (moved(1)[0](x) - moved(-1)[0](x)) * 10**35 / (2 * moved(1)[1])

        for x in points[np.abs(case.ask("log_density", points)) < 1e30]:
            unit = moved(1)[1] if position else max(abs(x), abs(case.parameters[-1]) * family.symmetric)
            slack = 4 * case.rounding(derivative, x) + 1e-9 / mp.mpf(unit)
            check(case.ask("gradient", position, x), derivative(x), slack, 1e-7, at=(position, x))


def test_draws(case):
    count = 1000
    x = case.ask("sample", np.random.default_rng(1), (count,))
    assert np.isfinite(x).all() and (case.ask("log_density", x) > -np.inf).all()
    edges = np.unique(case.ask("quantile", np.arange(1, 10) / 10))
    # Draws that floats cannot hold are put just inside the support.
    edges = edges[
        (np.abs(edges) < 1e300)
        & (case.family.discrete | (np.abs(edges) > 1e-300) & (np.abs(edges - 1) > 1e-14))
    ]
    for edge, below in zip(edges, np.exp(case.ask("log_cdf", edges))):
        seen = (x <= edge).sum()
        assert min(stats.binom.cdf(seen, count, below), stats.binom.sf(seen - 1, count, below)) > 1e-5, edge


@pytest.mark.parametrize(
    ("spelling", "values", "lower", "upper"),
    [
        ("Normal", (0, 1), 1e3, np.inf),
        ("Normal", (0, 1), 30, 30 + 1e-9),
        ("Normal", (0, 1e12), -1, 2),
        ("StudentT", (3, 0, 1), 1e100, 1e101),
        ("Gamma", (1e-3, 1e-3), 1e-30, 1e-28),
        ("Gamma", (1e-18, 1), 1, 3),
        ("Gamma-scale", (1e9, 1), 1e3, 1e3 + 1e-5),
        ("Beta", (2, 1e16), 1e-13, 1),
        ("LogNormal", (0, 300), 1, 5),
        ("Exponential", (1e-200,), 0, 2),
        ("Poisson", (1e-30,), 0, np.inf),
        ("Poisson", (1e-30,), 1, 1000),
        ("Poisson-log_rate", (-800,), 1, np.inf),
        ("Binomial-logit", (20, 800), 0, 17),
        ("Geometric", (1e-18,), 5, 9),
        ("Poisson", (1e12,), 0, 10),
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
    else:  # far enough that the rest is negligible
        stop = {1e3: 1e3 + 0.04, 1e-13: 1.04e-13}[lower] if upper in (1, np.inf) else upper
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
    check(family.mean(*given), mean, rtol=rtol, at="mean")
    check(
        family.variance(*given),
        mp.fdot(masses, [(at - mean) ** 2 for at in x]) / total,
        rtol=10 * rtol,
        at="variance",
    )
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
    assert abs(draws.mean() - mean) <= 0.5 * np.sqrt(family.variance(*given)) + 1e-15 * abs(mean)
    if lower > case.truth.ends[0]:
        below = log_share(*case.tails(lower))
        check(
            Censored(case.family).log_density(lower, *given),
            below,
            rtol=1e-9 + 1e-15 * lower**2 * (lower < 1e4),
            at="censored",
        )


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
        check(family.log_moments(alpha)[0][k], mp.digamma(a) - mp.digamma(total))
        check(family.log_moments(alpha)[1][k], mp.psi(1, a) - mp.psi(1, total))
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
    for found, expected in zip(family.log_moments(*values), (mean, variance)):
        check(found, expected, rtol=1e-12)
    logs = family.sample_log(np.random.default_rng(1), (4000,), *values)
    squares = (logs - float(mean)) ** 2
    assert abs(logs.mean() - mean) < 4 * stats.sem(logs)
    assert abs(squares.mean() - variance) < 4 * stats.sem(squares)


@pytest.mark.parametrize("alpha", [[1e-3, 1e-4, 2e-3], [1e20, 1, 2]])
def test_logs_of_dirichlet_draws(alpha):
    logs = FAMILIES["Dirichlet"].sample_log(np.random.default_rng(1), (4000,), alpha)
    assert np.allclose(np.exp(logs).sum(axis=-1), 1)
    assert (
        np.abs(logs.mean(axis=0) - FAMILIES["Dirichlet"].log_moments(alpha)[0]) < 4 * stats.sem(logs)
    ).all()
