"""Boundary parameters, extreme ones, and tails beyond the reach of scipy.stats."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from ppl.distributions.discrete.vectors import Shuffle
from ppl.distributions.numerics.matrices import cholesky, is_definite, is_semi_definite
from ppl.distributions.registry import FAMILIES, VARIANTS

EVERY = {**FAMILIES, **VARIANTS}


@pytest.mark.parametrize(
    ("name", "parameters", "value"),
    [
        ("Bernoulli", (0,), 0),
        ("Bernoulli", (1,), 1),
        ("BernoulliLogit", (np.inf,), 1),
        ("Binomial", (0, 0.3), 0),
        ("Binomial", (4, 0), 0),
        ("Binomial", (4, 1), 4),
        ("Binomial", (1e6, 0), 0),
        ("BinomialLogit", (4, np.inf), 4),
        ("BinomialLogit", (4, -np.inf), 0),
        ("Poisson", (0,), 0),
        ("PoissonLog", (-np.inf,), 0),
        ("Geometric", (1,), 1),
        ("NegativeBinomial", (2.5, 1), 0),
        ("BetaBinomial", (0, 2, 3), 0),
        ("Hypergeometric", (0, 0, 0), 0),
        ("Hypergeometric", (1, 1, 1), 1),
        ("DiscreteUniform", (3, 3), 3),
        ("Categorical", ([0, 1, 0],), 1),
    ],
)
def test_boundary_parameters_give_one_value(name, parameters, value):
    family, x = EVERY[name], np.arange(-1.0, 6)
    assert_allclose(np.exp(family.log_density(x, *parameters)), x == value, atol=1e-15)
    assert_allclose(np.exp(family.log_cdf(x, *parameters)), x >= value, atol=1e-15)
    assert_array_equal(family.quantile([0, 0.3, 1], *parameters), value)
    assert_array_equal(family.sample(np.random.default_rng(0), (20,), *parameters), value)
    assert (family.mean(*parameters), family.mode(*parameters)) == (value, value)
    assert_allclose([family.variance(*parameters), family.entropy(*parameters)], 0, atol=1e-15)
    assert np.isfinite(family.gradient(len(parameters), value, *parameters)).all()


@pytest.mark.parametrize(
    ("name", "parameters", "x", "side"),
    [
        ("Poisson", (3,), 400, 1),
        ("Poisson", (2000,), 100, -1),
        ("Poisson", (1e7,), 1e7 + 20_000, 1),
        ("Poisson", (1e7,), 1e7 - 20_000, -1),
        ("Binomial", (3000, 0.3), 2500, 1),
        ("Binomial", (3000, 0.7), 500, -1),
        ("Binomial", (1e6, 0.5), 470_000, -1),
        ("Binomial", (1e12, 1e-12), 5, 1),
        ("NegativeBinomial", (2.5, 0.4), 3000, 1),
        ("BetaBinomial", (5000, 900, 900), 4900, 1),
        ("Hypergeometric", (8000, 4000, 4000), 500, -1),
        ("BetaNegativeBinomial", (2.5, 300, 40), 3000, 1),
        ("BetaNegativeBinomial", (2.5, 12, 4), 30, 1),
        ("BetaNegativeBinomial", (400, 20, 500), 10, -1),
    ],
)
def test_far_tails_against_sums(name, parameters, x, side):
    family = EVERY[name]
    terms = family.log_density(x + (side > 0) + side * np.arange(40_000.0), *parameters)
    found = (family.log_sf if side > 0 else family.log_cdf)(x, *parameters)
    assert found == pytest.approx(special.logsumexp(terms), abs=1e-9)


@pytest.mark.parametrize(
    ("name", "parameters", "x", "end"),
    [
        ("Normal", (0, 1), 36, 38),
        ("Normal", (0, 1), -300, -301),
        ("HalfNormal", (1,), 1e-200, 0),
        ("Gamma", (3.5, 2), 900, 930),
        ("Gamma", (400, 1), 2, 0),
        ("InverseGamma", (3, 2), 1e-3, 0.95e-3),
        ("Beta", (500, 30), 0.05, 0),
        ("Beta", (2.5, 800), 0.9, 1),
        ("StudentT", (5000, 0, 1), 60, 62),
        ("StudentT", (30, 0, 1), 1e160, 1e161),
        ("Weibull", (40, 1), 1e-10, 0),
    ],
)
def test_far_tails_against_quadrature(name, parameters, x, end):
    family = EVERY[name]
    top = family.log_density(x, *parameters)
    area, _ = integrate.quad(
        lambda t: np.exp(family.log_density(x + t * (end - x), *parameters) - top),
        0,
        1,
        epsabs=0,
        epsrel=1e-11,
    )
    found = (family.log_sf if end > x else family.log_cdf)(x, *parameters)
    assert found == pytest.approx(top + np.log(area * abs(end - x)), abs=1e-9)


@pytest.mark.parametrize("log_tail", [-3, -40, -750])
@pytest.mark.parametrize("name", [name for name, one in EVERY.items() if one.whole and not one.finite])
def test_tail_end(name, log_tail):
    family = EVERY[name]
    parameters = [one.example for one in family.parameters]
    end = family.tail_end(log_tail, *parameters)
    earlier = min(end - 1, end * (1 - 1e-9))
    assert family.log_sf(end, *parameters) <= log_tail < family.log_sf(earlier, *parameters)


def test_huge_parameters_keep_their_digits():
    x = np.arange(6.0)
    for name, parameters, limit in [
        ("Binomial", (1e15, 2e-15), stats.poisson(2)),
        ("BetaBinomial", (5, 3e15, 7e15), stats.binom(5, 0.3)),
        ("Hypergeometric", (1e15, 3e14, 5), stats.binom(5, 0.3)),
    ]:
        assert_allclose(EVERY[name].log_density(x, *parameters), limit.logpmf(x), atol=1e-11)
        mean = EVERY[name].sample(np.random.default_rng(0), (2000,), *parameters).mean()
        assert abs(mean - limit.mean()) < 4 * limit.std() / np.sqrt(2000)
    assert_allclose(EVERY["StudentT"].log_density(x, 1e16, 0, 1), stats.norm.logpdf(x), atol=1e-11)
    assert_allclose(EVERY["StudentT"].log_sf(x, 1e16, 0, 1), stats.norm.logsf(x), atol=1e-11)
    for name, parameters in [("Poisson", (1e14,)), ("Gamma", (1e14, 3)), ("Beta", (1e14, 1e14))]:
        family = EVERY[name]
        normal = stats.norm(family.mean(*parameters), np.sqrt(family.variance(*parameters)))
        assert family.log_density(normal.mean(), *parameters) == pytest.approx(normal.logpdf(normal.mean()))
        assert family.entropy(*parameters) == pytest.approx(normal.entropy(), abs=1e-8)


@pytest.mark.parametrize(("name", "parameters"), [("Poisson", (1e20,)), ("Binomial", (1e20, 0.3))])
def test_counts_beyond_machine_integers(name, parameters):
    family = EVERY[name]
    x = family.sample(np.random.default_rng(0), (2000,), *parameters)
    assert (
        stats.kstest((x - family.mean(*parameters)) / np.sqrt(family.variance(*parameters)), "norm")[1] > 1e-3
    )


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Gamma", (0.001, 0.001)),
        ("InverseGamma", (0.001, 0.001)),
        ("Beta", (0.01, 0.01)),
        ("Dirichlet", ([0.001] * 3,)),
    ],
)
def test_draws_do_not_underflow_onto_an_end(name, parameters):
    x = EVERY[name].sample(np.random.default_rng(0), (3000,), *parameters)
    assert np.isfinite(EVERY[name].log_density(x, *parameters)).all()


@pytest.mark.parametrize(
    ("name", "parameters", "moments"),
    [
        ("StudentT", (1, 0, 1), (np.nan, np.nan)),
        ("StudentT", (2, 3, 1), (3, np.inf)),
        ("InverseGamma", (0.5, 1), (np.inf, np.inf)),
        ("Pareto", (2, 1), (2, np.inf)),
        ("BetaNegativeBinomial", (1, 2, 3), (3, np.inf)),
    ],
)
def test_moments_that_do_not_exist(name, parameters, moments):
    assert_array_equal((EVERY[name].mean(*parameters), EVERY[name].variance(*parameters)), moments)


def test_a_narrow_interval_keeps_its_digits():
    found = EVERY["Normal"].log_between(0.5, 0.5 + 2.0**-40, 0, 1)
    assert found == pytest.approx(stats.norm.logpdf(0.5) - 40 * math.log(2), abs=1e-11)


@pytest.mark.parametrize("padding", [0, 50])
def test_values_that_differ_by_round_off_are_one_outcome(padding):
    values = np.array([0.1 + 0.2, 0.3, 1e15, 1e15 + 1, *range(1, padding + 1)])
    table, share = (values, np.full(len(values), 1 / len(values))), 1 / len(values)
    empirical, x = EVERY["Empirical"], np.array([0.3, 0.1 + 0.2, 0.3 + 1e-14, 1e15])
    assert_allclose(np.exp(empirical.log_density(x, *table)), np.array([2, 2, 0, 1]) * share)
    assert_allclose(np.exp(empirical.log_cdf(x[:2], *table)), 2 * share)
    assert len(empirical.outcomes(100, *table)) == len(values) - 1
    assert EVERY["Poisson"].log_density(np.nextafter(3, 0), 2) == EVERY["Poisson"].log_density(3, 2)


def test_categorical_with_a_table_for_each_particle():
    p = np.random.default_rng(0).dirichlet(np.ones(3), size=(4, 1))
    x = np.array([2.0, 0, 1, 1, 0])
    assert_allclose(EVERY["Categorical"].log_density(x, p), np.log(p[:, 0, x.astype(int)]))
    assert_allclose(EVERY["Categorical"].gradient(1, x, p), np.eye(3)[x.astype(int)] / p)


@pytest.mark.parametrize("k", [0, 1, 2, 3, 5, None])
def test_shuffle_against_all_permutations(k):
    values, shuffle = [2.5, -1, 4, 2.5, 4], Shuffle(k)
    counts = Counter(itertools.permutations(values, k))
    rows = sorted(counts)
    x, mass = np.array(rows), np.array([counts[row] for row in rows]) / counts.total()
    assert_array_equal(shuffle.outcomes(len(rows), values), x)
    assert shuffle.outcomes(len(rows) - 1, values) is None
    assert_allclose(np.exp(shuffle.log_density(x, values)), mass)
    assert [shuffle.exact_mass(row, values) for row in rows] == [
        Fraction(counts[row], counts.total()) for row in rows
    ]
    centred = x - mass @ x
    assert_allclose(shuffle.mean(values), mass @ x)
    assert_allclose(shuffle.variance(values), mass @ centred**2)
    assert_allclose(shuffle.covariance(values), (centred.T * mass) @ centred)
    assert shuffle.entropy(values) == pytest.approx(stats.entropy(mass), abs=1e-12)
    assert_array_equal(shuffle.mode(values), x[mass.argmax()])
    if k != 0:
        seen = Counter(map(tuple, shuffle.sample(np.random.default_rng(0), (3000,), values)))
        assert stats.chisquare([seen[row] for row in rows], 3000 * mass).pvalue > 1e-4


def test_shuffle_takes_no_value_more_often_than_it_is_there():
    assert Shuffle(2).log_density([1, 1], [1, 2, 3]) == -np.inf
    assert Shuffle(2).exact_mass([1, 1], [1, 2, 3]) == 0


@pytest.mark.parametrize(
    ("family", "shapes", "message"),
    [
        (Shuffle(4), [(3,)], "k must be between"),
        (EVERY["Empirical"], [(3,), (2,)], "weights has length 2"),
        (EVERY["Categorical"], [(0,)], "at least one"),
        (EVERY["MultivariateNormal"], [(2,), (3, 3)], "must be 2 by 2"),
    ],
)
def test_shapes_that_clash(family, shapes, message):
    with pytest.raises(ValueError, match=message):
        family.event_shape(*shapes)


def test_semi_definite_covariance():
    singular = np.outer([1e-6, 3, 1e6], [1e-6, 3, 1e6])
    matrices = np.array([np.eye(3), singular, np.diag([1e9, -1e-3, 1]), np.triu(np.ones((3, 3)))])
    assert_array_equal(is_semi_definite(matrices), [True, True, False, False])
    assert_array_equal(is_definite(matrices), [True, False, False, False])
    factors = cholesky(matrices)
    assert_allclose(factors[:2] @ factors[:2].mT, matrices[:2])
    assert np.isnan(factors[2:]).all()
