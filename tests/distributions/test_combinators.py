"""Truncated, Censored and Mixture against sums and quadrature over SciPy's densities."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from ppl.distributions.combinators.bounded import Censored, Truncated
from ppl.distributions.combinators.mixture import Mixture
from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES, VARIANTS

INF = np.inf
# Every bound and kink below is a multiple of 1/4, so Gauss-Legendre on these panels is exact to round-off.
POINTS, WEIGHTS = special.roots_legendre(12)
GRID = (np.arange(-240, 240)[:, None] + (POINTS + 1) / 2).ravel() / 4
WIDTHS = np.tile(WEIGHTS / 8, 480)
ATOMS = np.arange(-240, 800) / 4


def case(family, parameters, mass, density):
    """A distribution beside the truth: its mass at each of ATOMS, and its density on the GRID."""
    parameters = [np.array(value, dtype=float) for value in parameters]
    return SimpleNamespace(family=family, parameters=parameters, mass=mass, density=density)


def plain(name, *parameters):
    family = FAMILIES[name]
    oracle = family.to_scipy(*parameters)
    if not family.discrete:
        return case(family, parameters, 0 * ATOMS, oracle.pdf(GRID))
    return case(family, parameters, (oracle if family.whole else oracle.dist).pmf(ATOMS), 0 * GRID)


def within(base, lower, upper):
    return base.mass * ((lower <= ATOMS) & (upper >= ATOMS)), base.density * ((lower < GRID) & (upper > GRID))


def total(mass, density):
    return mass.sum() + density @ WIDTHS


def truncated(base, lower, upper):
    mass, density = within(base, lower, upper)
    kept = total(mass, density)
    return case(Truncated(base.family), [*base.parameters, lower, upper], mass / kept, density / kept)


def censored(base, lower, upper):
    mass, density = within(base, lower, upper)
    mass[lower == ATOMS], mass[upper == ATOMS] = (
        total(*within(base, -INF, lower)),
        total(*within(base, upper, INF)),
    )
    return case(Censored(base.family), [*base.parameters, lower, upper], mass, density)


def mixture(weights, *parts):
    shares = np.array(weights) / sum(weights)
    parameters = [weights, *(value for part in parts for value in part.parameters)]
    mass, density = shares @ [part.mass for part in parts], shares @ [part.density for part in parts]
    return case(Mixture(tuple(part.family for part in parts)), parameters, mass, density)


NORMAL, POISSON, GAMMA = plain("Normal", 0.5, 1.5), plain("Poisson", 3.5), plain("Gamma", 3, 2)
TABLE = plain("Empirical", [2.5, -1, 4, 0.25], [0.1, 0.2, 0.3, 0.4])
BIMODAL = mixture([3, 7], plain("Normal", -2, 1), plain("Laplace", 2, 0.5))
SPIKED = mixture([0.3, 0.7], plain("Dirac", 1), NORMAL)
CASES = [
    truncated(NORMAL, 0, INF),
    truncated(NORMAL, 9, 9.25),
    truncated(GAMMA, -1, 0.75),
    truncated(plain("Cauchy", 1, 2), -3, 40),
    truncated(plain("StudentT", 1.5, 0, 1), -1, 5),
    truncated(plain("Logistic", 0, 1), -INF, -1),
    truncated(plain("Beta", 3, 2), 0.75, INF),
    truncated(POISSON, 1, INF),
    truncated(POISSON, 30.5, 40),
    truncated(plain("Categorical", [0.2, 0.5, 0.1, 0.2]), 1, 2),
    truncated(TABLE, 0.25, 3),
    truncated(truncated(NORMAL, -1, 3), 1, INF),
    truncated(BIMODAL, -3, 1),
    truncated(SPIKED, 1, 4),
    truncated(censored(NORMAL, 0, 2), 0, 1),
    censored(NORMAL, -1, 2),
    censored(GAMMA, 0, 3),
    censored(POISSON, 2, 6),
    censored(TABLE, 0, 2.5),
    censored(truncated(NORMAL, 0, INF), -INF, 2),
    censored(BIMODAL, -2.5, INF),
    BIMODAL,
    SPIKED,
    mixture([1, 1, 2], plain("Uniform", 0, 1), plain("Beta", 3, 2), GAMMA),
    mixture([0.2, 0.8], plain("Dirac", 0), POISSON),
    mixture([0.5, 0.5], plain("Binomial", 20, 0.9), plain("Geometric", 0.4)),
    mixture([0.4, 0.6], SPIKED, censored(GAMMA, 1, INF)),
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.family.text(*case.parameters))


def cdf(case, x):
    return np.array([total(*within(case, -INF, at)) for at in x])


@every_case
def test_densities_and_tails(case):
    family, given = case.family, case.parameters
    assert family.event_shape(*(value.shape for value in given)) == ()
    assert family.discrete == (not case.density.any())
    assert family.mixed == (case.mass.any() and case.density.any())
    assert_allclose(np.exp(family.log_density(GRID, *given)), case.density, rtol=1e-9, atol=1e-300)
    assert_allclose(np.exp(family.log_mass(ATOMS, *given)), case.mass, rtol=1e-9, atol=1e-300)
    assert_allclose(np.exp(family.log_density(ATOMS[case.mass > 0], *given)), case.mass[case.mass > 0])
    x = np.array([-INF, *np.arange(-16, 40) / 4, 31, 32.5, INF])
    assert_allclose(np.exp(family.log_cdf(x, *given)), cdf(case, x), atol=1e-11)
    assert_allclose(np.exp(family.log_sf(x, *given)), 1 - cdf(case, x), atol=1e-11)
    assert_allclose(np.exp(family.log_between(x[:-1], x[1:], *given)), np.diff(cdf(case, x)), atol=1e-11)
    lower, upper = family.support(*given)
    assert total(*within(case, lower, upper)) == pytest.approx(1)


@every_case
def test_summaries(case):
    family, given = case.family, case.parameters
    x, weights = np.concatenate([ATOMS, GRID]), np.concatenate([case.mass, case.density * WIDTHS])
    mean = weights @ x
    assert_allclose(
        [family.mean(*given), family.variance(*given)], [mean, weights @ (x - mean) ** 2], rtol=1e-10
    )
    entropy = special.entr(case.mass).sum() + special.entr(case.density) @ WIDTHS
    rough = 1e-4 if "Beta" in repr(family) or "Gamma" in repr(family) else 1e-10  # the grid's, at f log f = 0
    assert_allclose(family.entropy(*given), np.nan if family.mixed else entropy, atol=rough)
    mode = family.mode(*given)
    if case.mass.any():
        assert mode == ATOMS[np.argmax(case.mass >= case.mass.max() * (1 - 1e-12))]  # a tie gives the least
    else:
        assert mode == pytest.approx(GRID[case.density.argmax()], abs=0.03)
        assert np.exp(family.log_density(mode, *given)) >= case.density.max()


@every_case
def test_quantiles_and_draws(case):
    family, given = case.family, case.parameters
    levels = np.array([1e-7, 0.11, 0.37, 0.52, 0.93, 1 - 1e-7])
    x = family.quantile(levels, *given)
    reached, mass = np.exp(family.log_cdf(x, *given)), np.exp(family.log_mass(x, *given))
    assert (reached >= levels - 1e-10).all() and (reached - mass <= levels + 1e-10).all()
    draws = family.sample(np.random.default_rng(0), (4000,), *given)
    assert np.isfinite(family.log_density(draws, *given)).all()
    error = (draws[:, None] <= x).mean(axis=0) - reached
    assert (np.abs(error) <= 4 * np.sqrt(reached * (1 - reached) / 4000) + 1e-12).all()


@every_case
def test_gradients(case):
    family, given = case.family, case.parameters
    x = family.sample(np.random.default_rng(0), (30,), *given)
    for position in range(len(given) + 1):
        name = family.parameters[position - 1].name if position else "x"
        is_place = name.endswith(("x", "value", "values", "lower", "upper"))
        if (is_place and family.discrete) or name.endswith(("value", "values")):
            continue
        if is_place and "Truncated" in repr(family) and family.mixed and name != "x":
            continue  # moving a bound off an atom is a jump
        at = x[family.log_mass(x, *given) == -INF] if is_place else x
        found, expected = family.gradient(position, at, *given), Family.gradient(family, position, at, *given)
        assert_allclose(*np.broadcast_arrays(found, expected), rtol=1e-5, atol=1e-5, err_msg=name)


def test_a_censored_value_moves_with_its_bound():
    family = Censored(FAMILIES["Normal"])
    assert family.gradient(3, -1, 0, 1, -1, 2) == pytest.approx(stats.norm.pdf(-1) / stats.norm.cdf(-1))
    assert family.gradient(4, 2, 0, 1, -1, 2) == pytest.approx(-stats.norm.pdf(2) / stats.norm.sf(2))


@every_case
def test_copies_broadcast(case):
    family, given = case.family, case.parameters
    x = family.sample(np.random.default_rng(0), (3,), *given)
    copies = [np.stack([given[0], np.nan * given[0]])[:, None], *given[1:]]
    for method, *first in [("log_density", x), ("log_sf", x), ("quantile", 0.3), ("variance",), ("entropy",)]:
        good, invalid = getattr(family, method)(*first, *copies)
        assert_allclose(*np.broadcast_arrays(good, getattr(family, method)(*first, *given)), rtol=1e-11)
        assert np.isnan(invalid).all()
    good, invalid = family.sample(np.random.default_rng(0), (2, 3), *copies)
    assert np.isfinite(good).all() and np.isnan(invalid).all()


@pytest.mark.parametrize("lower", [40, 1000])
def test_truncated_far_in_a_tail(lower):
    family, given = Truncated(FAMILIES["Normal"]), (0, 1, lower, INF)
    excess = np.abs(GRID) / lower
    weights = WIDTHS * np.exp(-lower * excess - excess**2 / 2)
    mean = np.average(excess, weights=weights)
    assert family.mean(*given) - lower == pytest.approx(mean, rel=1e-9)
    assert family.variance(*given) == pytest.approx(
        np.average((excess - mean) ** 2, weights=weights), rel=1e-9
    )
    oracle = stats.truncnorm(lower, INF)
    assert family.log_density(lower + 0.01, *given) == pytest.approx(oracle.logpdf(lower + 0.01), abs=1e-9)
    assert stats.kstest(family.sample(np.random.default_rng(0), (300,), *given), oracle.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("name", "parameters", "moments"),
    [
        ("Cauchy", (0, 1, 0, INF), (INF, INF)),
        ("Cauchy", (0, 1, -INF, 0), (-INF, INF)),
        ("Cauchy", (0, 1, -INF, INF), (np.nan, np.nan)),
        ("StudentT", (2, 0, 1, 0, INF), (np.sqrt(2), INF)),
        ("Pareto", (2.01, 1, 3, INF), stats.pareto(2.01, scale=3).stats()),
        ("Lomax", (2.01, 1, 3, INF), stats.lomax(2.01, 3, 4).stats()),
        ("Geometric", (1e-7, 1e6 + 1, INF), stats.geom(1e-7, loc=1e6).stats()),
        ("Beta", (2, 0.1, 1 - 2.0**-40, INF), (1 - 2.0**-40 / 11, 2.0**-80 * (1 / 21 - 1 / 121))),
        ("Flat", (-INF, INF, 1, 4), (2.5, 0.75)),
        ("Normal", (0, 1, 1, 1 + 2.0**-20), (1 + 2.0**-21, 2.0**-40 / 12)),
    ],
)
def test_truncated_moments_that_quadrature_finds_hard(name, parameters, moments):
    family = Truncated({**FAMILIES, **VARIANTS}[name])
    assert_allclose([family.mean(*parameters), family.variance(*parameters)], moments, rtol=1e-9)


def test_bounds_that_leave_nothing_are_invalid():
    for name, parameters in [("Poisson", (3, 1.2, 1.8)), ("Gamma", (2, 1, -3, -1)), ("Normal", (0, 1, 2, 1))]:
        family = Truncated(FAMILIES[name])
        assert not family.valid(*parameters) and not family.requirements[-1].holds(*parameters)
        assert np.isnan(family.log_density(1.5, *parameters))
    assert not Censored(FAMILIES["Poisson"]).valid(3, 0, 2.5)


def test_truncated_flat_is_normalised_only_between_finite_bounds():
    family, given = Truncated(FAMILIES["Flat"]), (-INF, INF, 1, np.array([5, INF]))
    assert not family.proper
    assert_allclose(family.log_density(2, *given), [-np.log(4), 0])
    assert_allclose(family.gradient(3, 2, *given), [0.25, 0])
    assert_allclose(family.quantile(0.25, *given), [2, np.nan])


def test_equal_peaks_have_no_mode():
    family = FAMILIES["Mixture"]
    assert np.isnan(family.mode([0.5, 0.5], -3, 1, 3, 1))
    assert family.mode([0.5, 0.5], -0.5, 1, 0.5, 1) == pytest.approx(0, abs=1e-12)
    assert np.isnan(Truncated(FAMILIES["Uniform"]).mode(0, 1, 0.2, 0.6))


def test_exact_masses():
    half, geometric = Fraction(1, 2), FAMILIES["Geometric"]
    x = [Fraction(k) for k in range(5)]
    assert [Truncated(geometric).exact_mass(k, half, 3, INF) * 4 for k in x] == [0, 0, 0, 2, 1]
    assert [Truncated(geometric).exact_mass(k, half, -INF, 2) * 3 for k in x] == [0, 2, 1, 0, 0]
    assert [Censored(geometric).exact_mass(k, half, 2, 3) * 4 for k in x] == [0, 0, 3, 1, 0]
    inflated = Mixture((FAMILIES["Dirac"], geometric))
    assert [inflated.exact_mass(k, [1, 3], 1, half) * 64 for k in x] == [0, 40, 12, 6, 3]
    assert Truncated(inflated).exact_mass(x[1], [1, 3], 1, half, 1, 2) == Fraction(10, 13)


def test_outcomes():
    assert_array_equal(Truncated(FAMILIES["Poisson"]).outcomes(9, 3, 1.5, 4), [2, 3, 4])
    assert Truncated(FAMILIES["Poisson"]).outcomes(9, 3, 1, INF) is None
    assert_array_equal(Censored(TABLE.family).outcomes(9, *TABLE.parameters, 0, 3), [0, 0.25, 2.5, 3])
    pair = Mixture((FAMILIES["Dirac"], FAMILIES["Bernoulli"]))
    assert_array_equal(pair.outcomes(9, [1, 1], 0.5, 0.3), [0, 0.5, 1])


def test_mixture_of_vectors():
    family = Mixture((FAMILIES["MultivariateNormal"],) * 2)
    given = [np.array(v, float) for v in ([0.3, 0.7], [0, 1], [[1, 0], [0.5, 1]], [3, -1], [[2, 0], [0, 1]])]
    first, second = (stats.multivariate_normal(given[at], given[at + 1] @ given[at + 1].T) for at in (1, 3))
    x = family.sample(np.random.default_rng(0), (4000,), *given)
    assert_allclose(np.exp(family.log_density(x, *given)), 0.3 * first.pdf(x) + 0.7 * second.pdf(x))
    centred = x - family.mean(*given)
    products = centred[:, :, None] * centred[:, None, :]
    assert (np.abs(products.mean(0) - family.covariance(*given)) < 4 * stats.sem(products)).all()
    for position in range(6):
        expected = Family.gradient(family, position, x[:9], *given)
        assert_allclose(family.gradient(position, x[:9], *given), expected, atol=1e-6)
    within, between = 0.3 * np.diag(first.cov) + 0.7 * np.diag(second.cov), (first.mean - second.mean) ** 2
    assert_allclose(family.variance(*given), within + 0.3 * 0.7 * between)
    assert_allclose(np.diag(family.covariance(*given)), family.variance(*given))


def test_shapes_that_clash():
    with pytest.raises(ValueError, match="single numbers"):
        Truncated(FAMILIES["Dirichlet"]).event_shape((3,), (), ())
    with pytest.raises(ValueError, match="there are 2 distributions"):
        FAMILIES["Mixture"].event_shape((3,), (), (), (), ())
    with pytest.raises(ValueError, match="same shape"):
        Mixture((FAMILIES["Dirichlet"], FAMILIES["Poisson"])).event_shape((2,), (3,), ())


def test_text():
    nested = mixture([1, 3], truncated(NORMAL, 0, INF), censored(POISSON, 1, 4))
    expected = (
        "Mixture([1, 3], [Truncated(Normal(0.5, 1.5), lower=0), Censored(Poisson(3.5), lower=1, upper=4)])"
    )
    assert nested.family.text(*nested.parameters) == expected
