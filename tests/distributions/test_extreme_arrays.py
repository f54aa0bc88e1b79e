"""Families of vectors, matrices and listed values at extreme parameters, against mpmath."""

import itertools
from collections import Counter

import numpy as np
import pytest
from distributions.extremes import check
from distributions.precise import exp, lgamma, log, log_share, mp, pi, psi
from scipy import stats

import ppl
from ppl.distributions.registry import FAMILIES, LKJ, Ordered, Shuffle

FACTORS = {
    "tiny": [[1e-200, 0], [3e-201, 2e-200]],
    "huge": [[1e200, 0], [3e199, 2e200]],
    "unequal": [[1e-100, 0], [1e100, 2e100]],
    "nearly singular": [[1, 0], [1, 1e-7]],
}
factors = pytest.mark.parametrize("factor", list(map(np.array, FACTORS.values())), ids=list(FACTORS))


def matrix(x):
    return mp.matrix(np.asarray(x, float).tolist())


def log_det(a):
    return log(a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0])


def inverse(a):
    return mp.matrix([[a[1, 1], -a[0, 1]], [-a[1, 0], a[0, 0]]]) / exp(log_det(a))


def squared_distance(x, factor):
    return sum(each**2 for each in inverse(matrix(factor)) * matrix(x))


@factors
def test_multivariate_normal(factor):
    family, mean, lower = FAMILIES["MultivariateNormal"], np.zeros(2), matrix(factor)
    precision = inverse(lower).T * inverse(lower)
    for z in ([0.3, -2.0], [1e-30, 0], [1e9, 3e9]):
        x = factor @ z
        expected = -squared_distance(x, factor) / 2 - log(2 * pi) - log_det(lower)
        check(family.log_density(x, mean, factor), expected, at=z)
    x = factor @ [0.3, -2.0]
    for found, wanted in zip(family.gradient(1, x, mean, factor), precision * matrix(x)):
        check(found, wanted, rtol=1e-8)
    check(family.entropy(mean, factor), log(2 * pi * mp.e) + log_det(lower))
    for at, variance in enumerate(family.variance(mean, factor)):
        check(variance, (lower * lower.T)[at, at])
    x = family.sample(np.random.default_rng(1), (500,), mean, factor)
    assert stats.kstest([float(squared_distance(row, factor)) for row in x], "chi2", (2,)).pvalue > 1e-4


@pytest.mark.parametrize("spelling", ["cov", "precision"])
@pytest.mark.parametrize(
    "given", [[[1e-300, 5e-301], [5e-301, 2e-300]], [[1e-200, 0.5], [0.5, 1e200]], [[1e300, 0], [0, 1e305]]]
)
def test_a_covariance_or_precision_of_any_scale(spelling, given):
    covariance = matrix(given) if spelling == "cov" else inverse(matrix(given))
    x = [float(mp.sqrt(covariance[at, at])) for at in (0, 1)]
    program = f"query logpdf(MultivariateNormal([0, 0], {spelling}=given), x)"
    [result] = ppl.infer(program, {"given": given, "x": x}).results
    square = (matrix(x).T * inverse(covariance) * matrix(x))[0]
    check(result.value, -square / 2 - log(2 * pi) - log_det(covariance) / 2, 1e-9)


@factors
@pytest.mark.parametrize("df", [1e-12, 3.0, 1e18])
def test_multivariate_student_t(factor, df):
    family, given = FAMILIES["MultivariateStudentT"], (df, np.zeros(2), factor)
    df = mp.mpf(df)
    peak = lgamma(df / 2 + 1) - lgamma(df / 2) - log(pi * df) - log_det(matrix(factor))
    for x in (factor @ [0.3, -2.0], factor @ [1e100, 3e100]):
        check(family.log_density(x, *given), peak - (df / 2 + 1) * mp.log1p(squared_distance(x, factor) / df))
    check(family.entropy(*given), (df / 2 + 1) * (psi(df / 2 + 1) - psi(df / 2)) - peak)


@pytest.mark.parametrize("name", ["Wishart", "InverseWishart"])
@pytest.mark.parametrize(("df", "size"), [(1 + 1e-12, 1), (3, 1e-140), (3, 1e140), (1e12, 1)])
def test_wisharts(name, df, size):
    family, factor = FAMILIES[name], size * np.array([[1.5, 0], [0.5, 1]])
    x = size * size * np.array([[2.25, 0.75], [0.75, 1.25 + df**-0.5]]) * df**family.power
    scale, value, half = matrix(factor) * matrix(factor).T, matrix(x), mp.mpf(df) / 2
    product = inverse(scale) * value if family.power > 0 else scale * inverse(value)
    expected = half * log_det(product) - 1.5 * log_det(value) - (product[0, 0] + product[1, 1]) / 2
    expected -= 2 * half * log(2) + log(pi) / 2 + lgamma(half) + lgamma(half - 0.5)
    check(family.log_density(x, df, factor), expected, 1e-14 * df**0.5, 1e-10)


@pytest.mark.parametrize(("eta", "r"), [(1e-12, 0.3), (1e-3, 1 - 2**-40), (1e16, 1e-8), (1e300, 1e-150)])
def test_lkj(eta, r):
    family, precise = LKJ(2), mp.mpf(eta)
    with mp.workdps(400):
        normaliser = lgamma(precise) + log(pi) / 2 - lgamma(precise + 0.5)
        expected = (precise - 1) * mp.log1p(-(mp.mpf(r) ** 2)) - normaliser
        entropy = normaliser - (precise - 1) * (psi(precise) - psi(precise + 0.5))
    check(family.log_density([[1, r], [r, 1]], eta), expected)
    check(family.entropy(eta), entropy)
    check(family.variance(eta)[0, 1], 1 / (2 * precise + 1))


@pytest.mark.parametrize(("means", "sd"), [([0, 0, 0], 1e-200), ([3e3, 0, -1e3], 1), ([1, 0, 2], 1e200)])
def test_ordered(means, sd):
    x = np.array([-1.0, 0.5, 40.0]) * sd
    squares = (
        sum(((mp.mpf(a) - b) / sd) ** 2 for a, b in zip(x, each)) for each in itertools.permutations(means)
    )
    expected = log(sum(exp(-each / 2) for each in squares)) - 3 * log(sd * mp.sqrt(2 * pi))
    check(Ordered(FAMILIES["Normal"], 3).log_density(x, means, [sd]), expected)


LISTS = {
    "close": ([1e15, 1e15 + 64, 1e15 + 128, 1e15 + 128], [1, 1, 2, 3]),
    "tiny": ([1e-200, 3e-200, 0, 1e-200], [1, 2, 3, 4]),
    "huge": ([1e308, 1.5e308, 1.7e308, 1e308], [1, 1, 1, 1]),
    "wide": ([-1e150, 1, 3e150, 2], [1, 1, 1, 1]),
    "rare": ([0, 1e200, 1, 2], [1, 1e-300, 1e-18, 1e-30]),
}
lists = pytest.mark.parametrize(("values", "weights"), list(LISTS.values()), ids=list(LISTS))


def moments(masses):
    mean = sum(mass * value for value, mass in masses.items())
    return mean, sum(mass * (value - mean) ** 2 for value, mass in masses.items())


@lists
def test_empirical(values, weights):
    family, given, masses = FAMILIES["Empirical"], (values, np.divide(weights, sum(weights))), Counter()
    with mp.workdps(700):
        for value, weight in zip(values, weights):
            masses[mp.mpf(value)] += weight / mp.fsum(weights)
        mean, variance = moments(masses)
        entropy = -sum(mass * log(mass) for mass in masses.values())
        logs = {value: log(mass) for value, mass in masses.items()}
    for x in masses:
        check(family.log_density(float(x), *given), logs[x], 1e-16, at=x)
        below, above = (
            sum(mass for at, mass in masses.items() if (at > x) == side) for side in (False, True)
        )
        check(family.log_cdf(float(x), *given), log_share(below, above), at=x)
        check(family.log_sf(float(x), *given), log_share(above, below), at=x)
    check(family.mean(*given), mean, at="mean")
    check(family.variance(*given), variance, at="variance")
    check(family.entropy(*given), entropy, at="entropy")


@lists
def test_shuffle(values, weights):
    family, hands = Shuffle(2), Counter(itertools.permutations(values, 2))
    for hand, count in hands.items():
        check(family.log_density(np.array(hand), values), log(mp.mpf(count) / 12), at=hand)
    with mp.workdps(700):
        mean, variance = moments({mp.mpf(value): mp.mpf(n) / 4 for value, n in Counter(values).items()})
    check(family.mean(values)[0], mean, at="mean")
    check(family.variance(values)[0], variance, at="variance")
    check(family.covariance(values)[0, 1], -variance / 3, at="covariance")
    check(family.entropy(values), stats.entropy(list(hands.values())), at="entropy")


def test_a_shuffle_of_nearly_all_alike():
    count = 500
    values = np.arange(count) == 0
    check(Shuffle(1).log_density([0.0], values), mp.log1p(-mp.mpf(1) / count))
    check(Shuffle().log_density(values, values), -log(count))
    check(Shuffle().entropy(values), log(count))
