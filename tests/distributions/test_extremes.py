"""Every family and named alternative at extreme parameters, against mpmath and in relative terms.

An answer may be off by as much as the rounding of its argument explains, and no more.
"""

from functools import cache

import numpy as np
import pytest
from distributions.extremes import HUGE, LEVELS, NUDGE, TINY, Case, check, precisely
from distributions.precise import TRUTHS, exp, inf, log, log_share, mp
from scipy import stats

from ppl.distributions.registry import FAMILIES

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
    "Poisson": [(1e-300,), (1e-18,), (1e5,), (1e15,)],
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
        (1e9, 2, 1e9),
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
    "HalfStudentT": [(1e-3, 1), (0.5, 1e-200), (3, 1e200), (1e18, 2)],
    "Gumbel": LOCATED,
    "VonMises": [(-20, 1e-4), (0, 1e16), (3, 400)],
    "Triangular": [(0, 0, 1e-200), (-1e200, 0, 1), (1e10, 1e10 + 1, 1e10 + 1), (0, 1e-20, 1)],
    "PERT": [(0, 0, 1e-200), (-1e200, 0, 1), (1e10, 1e10 + 1, 1e10 + 1), (0, 1e-20, 1)],
    "OrderedLogistic": [(800, [-1, 2]), (-40, [0, 1e-12, 3]), (0, [-50, 60]), (1e10, [1e10 - 1, 1e10 + 1])],
    "Categorical-logit": [([0, -800, -40],), ([1e10, 1e10 + 1],), ([-900, -850],)],
    "Categorical": [([1, 1e-30, 1e-40],)],
    "Categorical-weights": [([1e-18, 1, 1e-20],), ([1e-310, 3e-310],)],
}


CASES = {f"{name}{values}": Case(name, values) for name, listed in EXTREMES.items() for values in listed}


def cases(wanted=lambda case: True):
    chosen = [pytest.param(case, id=label) for label, case in CASES.items() if wanted(case)]
    return pytest.mark.parametrize("case", chosen)


def test_every_spelling_of_a_family_of_single_numbers_is_listed():
    spellings = {
        f"{name}-{one.name}" if one.replaces else name
        for name, family in FAMILIES.items()
        for one in family.signature
        if not family.event_rank
    }
    assert spellings - set(EXTREMES) == {"Dirac", "Empirical", "Flat", "Mixture", "Truncated", "Censored"}


@cases()
def test_log_density(case):
    for x in case.points:
        slack = case.rounding(lambda x: case.truth.log_density(mp.mpf(x)), x) + (
            1e-16 * case.family.categorical if case.family.discrete else 1e-9
        )
        check(case.ask("log_density", x), case.truth.log_density(mp.mpf(x)), slack, at=x)


@cases()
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


@cases()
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


@cases()
def test_moments(case):
    check(case.ask("mean"), case.truth.mean, at="mean")
    check(case.ask("variance"), case.truth.variance, at="variance")


@pytest.mark.parametrize(
    ("spelling", "values"),
    [("Binomial-logit", (1e14, 0.5)), ("Poisson", (1e15,)), ("NegativeBinomial-mean", (1e14, 1e12))],
)
def test_a_huge_count_has_the_entropy_of_a_gaussian(spelling, values):
    case = Case(spelling, values)
    check(case.ask("entropy"), log(2 * mp.pi * mp.e * case.truth.variance) / 2, rtol=1e-8)


# A count without a formula for its entropy is summed, if it is narrow and has no power-law tail.
@cases(
    lambda case: (
        case.truth.entropy is not None
        or (case.truth.variance < 200 and case.spelling != "BetaNegativeBinomial")
    )
)
def test_entropy(case):
    truth = case.truth
    if (expected := truth.entropy) is None:
        first, last = max(mp.floor(truth.mean) - 130, truth.ends[0]), min(truth.mean + 130, truth.ends[1])
        logs = [truth.log_density(first + k) for k in range(int(last - first) + 1)]
        expected = -sum(exp(each) * each for each in logs)
    check(case.ask("entropy"), expected, 0 if truth.entropy is None else 1e-9, rtol=1e-8)


@cases(lambda case: not any(case.family.ranks))
def test_gradient(case):
    family = case.family
    points = case.points
    if family.scale_at is not None:  # leave out values whose standardised form is beyond the range of floats
        z = (
            np.abs(points - (case.parameters[family.location_at] if family.symmetric else 0))
            / case.parameters[family.scale_at]
        )
        points = points[(z > 1e-40) & (z < np.inf)]
    if family.name in ("Triangular", "PERT"):  # and those that the step of a parameter would pass
        points = points[np.abs(points) > 1e-15 * case.parameters[-1]]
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


@cases()
def test_draws(case):
    count = 200 if case.family.name == "Hypergeometric" else 2000  # a large population is drawn by inversion
    x = case.ask("sample", np.random.default_rng(1), (count,))
    assert np.isfinite(x).all() and (case.ask("log_density", x) > -np.inf).all()
    edges = np.unique(case.ask("quantile", np.array([0.1, 0.4, 0.6, 0.9])))
    # Draws that floats cannot hold are put just inside the support.
    edges = edges[
        (np.abs(edges) < 1e300)
        & (case.family.discrete | (np.abs(edges) > 1e-300) & (np.abs(edges - 1) > 1e-14))
    ]
    for edge, below in zip(edges, np.exp(case.ask("log_cdf", edges))):
        seen = (x <= edge).sum()
        assert min(stats.binom.cdf(seen, count, below), stats.binom.sf(seen - 1, count, below)) > 1e-5, edge
