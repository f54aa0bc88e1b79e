"""Every family and named alternative against scipy.stats."""

import itertools
import pickle
import subprocess
import sys
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from ppl.distributions.family import Family
from ppl.distributions.numerics.matrices import cholesky
from ppl.distributions.registry import FAMILIES, VARIANTS

NUMBERS = SimpleNamespace(normalise=lambda w: w / w.sum(), cholesky=cholesky, inverse=np.linalg.inv)
EVERY = {**FAMILIES, **VARIANTS}
TESTED_APART = {"Flat", "Shuffle", "Mixture", "Truncated", "Censored", "Ordered"}  # SciPy has none of them
LEVELS = np.array([1e-6, 0.013, 0.21, 0.487, 0.83, 0.991, 1 - 1e-6])


class HalfT(stats.rv_continuous):
    def _pdf(self, x, df):
        return 2 * stats.t.pdf(x, df)

    def _cdf(self, x, df):
        return stats.f.cdf(x * x, 1, df)

    def _sf(self, x, df):
        return 2 * stats.t.sf(x, df)

    def _ppf(self, q, df):
        return np.sqrt(stats.f.ppf(q, 1, df))


class Angle(stats.rv_continuous):
    """SciPy's own von Mises lies within pi of its mean."""

    def _argcheck(self, mean, kappa):
        return kappa >= 0

    def _pdf(self, x, mean, kappa):
        return stats.vonmises.pdf(x, kappa, mean)

    def _cdf(self, x, mean, kappa):
        """By the density's Fourier series."""
        n = np.arange(1, 40).reshape(-1, *[1] * np.ndim(x))
        waves = special.iv(n, kappa) / n * (np.sin(n * (x - mean)) + np.sin(n * (np.pi + mean)))
        return (x + np.pi + 2 * waves.sum(axis=0) / special.i0(kappa)) / (2 * np.pi)

    def _munp(self, n, mean, kappa):
        return integrate.quad(lambda x: x**n * self._pdf(x, mean, kappa).item(), -np.pi, np.pi)[0]


def table(masses):
    return stats.rv_discrete(values=(np.arange(len(masses)), masses))()


def lkj(eta):
    """Of dimension 3, where the normaliser is a triple integral that Lewandowski et al. give."""
    log_volume = (
        (6 * eta - 1) * np.log(2) + special.betaln(eta, eta) + 2 * special.betaln(eta + 0.5, eta + 0.5)
    )
    return SimpleNamespace(logpdf=lambda x: (eta - 1) * np.linalg.slogdet(x.T)[1] - log_volume)


# What the written parameters mean, wherever that is not SciPy's own order.
MEANINGS = {
    "Bernoulli-logit": lambda logit: stats.bernoulli(special.expit(logit)),
    "Binomial-logit": lambda n, logit: stats.binom(n, special.expit(logit)),
    "Categorical-weights": lambda weights: stats.rv_discrete(values=([0, 1, 2], weights / weights.sum()))(),
    "Categorical-logit": lambda logit: table(special.softmax(logit)),
    "CategoricalLogit": lambda logit: table(special.softmax(logit)),
    "OrderedLogistic": lambda eta, cuts: table(np.diff([0, *special.expit(cuts - eta), 1])),
    "HalfStudentT": lambda df, scale: HalfT(a=0)(df, scale=scale),
    "VonMises": lambda mean, kappa: Angle(a=-np.pi, b=np.pi)(mean, kappa),
    "Triangular": lambda lower, mode, upper: stats.triang(
        (mode - lower) / (upper - lower), lower, upper - lower
    ),
    "PERT": lambda lower, mode, upper: stats.beta(
        (4 * mode + upper - 5 * lower) / (upper - lower),
        (5 * upper - lower - 4 * mode) / (upper - lower),
        lower,
        upper - lower,
    ),
    "LKJ": lambda dimension, eta: lkj(eta),
    "Wishart": lambda df, scale: stats.wishart(float(df), scale),
    "InverseWishart": lambda df, scale: stats.invwishart(float(df), scale),
    "MultivariateStudentT": lambda df, loc, scale: stats.multivariate_t(loc, scale, df),
    "DiscreteUniform": lambda lower, upper: stats.randint(lower, upper + 1),
    "Poisson-log_rate": lambda log_rate: stats.poisson(np.exp(log_rate)),
    "NegativeBinomial-mean": lambda r, mean: stats.nbinom(r, 1 / (1 + mean / r)),
    "Empirical": lambda values, weights: stats.rv_discrete(values=([-1, 2.5, 4], [0.25, 0.375, 0.375]))(),
    "Normal-var": lambda mean, var: stats.norm(mean, np.sqrt(var)),
    "Normal-precision": lambda mean, precision: stats.norm(mean, 1 / np.sqrt(precision)),
    "Uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
    "Gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "Gamma-scale": lambda shape, scale: stats.gamma(shape, scale=scale),
    "InverseGamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "Exponential": lambda rate: stats.expon(scale=1 / rate),
    "Exponential-scale": lambda scale: stats.expon(scale=scale),
    "StudentT-precision": lambda df, loc, precision: stats.t(df, loc, 1 / np.sqrt(precision)),
    "LogNormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "MultivariateNormal": lambda mean, cov: stats.multivariate_normal(mean, cov),
    "MultivariateNormal-precision": lambda mean, precision: stats.multivariate_normal(
        mean, np.linalg.inv(precision)
    ),
    "MultivariateNormal-cholesky": lambda mean, cholesky: stats.multivariate_normal(
        mean, cholesky @ cholesky.T
    ),
}
# Beside each family's example: parameters of another regime.
FURTHER = [
    ("Bernoulli", 0.9),
    ("Binomial", 400, 0.97),
    ("Binomial", 300_000, 1e-5),
    ("Poisson", 0.02),
    ("Poisson", 700),
    ("NegativeBinomial", 0.4, 0.1),
    ("BetaBinomial", 30, 0.6, 0.3),
    ("Hypergeometric", 900, 40, 300),
    ("Beta", 0.7, 3),
    ("Beta", 300, 20),
    ("Gamma", 0.6, 20),
    ("Gamma", 900, 3),
    ("StudentT", 400, -3, 0.1),
    ("Weibull", 0.8, 0.1),
    ("Multinomial", 9, [0.9, 0.1]),
    ("DirichletMultinomial", 5, [0.3, 0.8, 0.5]),
]


def build_cases():
    for name, family in EVERY.items():
        if name in TESTED_APART:
            continue
        usual = [one for one in family.signature if one.replaces is None]
        for other in [None, *(one for one in family.signature if one.replaces)]:
            chosen = [other if other and one.name == other.replaces else one for one in usual]
            written = {one.name: np.array(one.example, dtype=float) for one in chosen}
            label = f"{name}-{other.name}" if other else name
            yield label, *family.canonical(written, NUMBERS), written
    for name, *values in FURTHER:
        yield f"{name}{tuple(values)}", EVERY[name], tuple(np.array(v, dtype=float) for v in values), None


def cases(wanted=lambda family: True):
    chosen = [pytest.param(case, id=case[0]) for case in build_cases() if wanted(case[1])]
    return pytest.mark.parametrize("case", chosen)


def unpack(case):
    label, family, parameters, written = case
    oracle = MEANINGS[label](**written) if label in MEANINGS else family.to_scipy(*parameters)
    return family, parameters, oracle


def draws(family, parameters, count):
    return family.sample(np.random.default_rng(1), (count,), *parameters)


def reference_log_density(family, oracle, x):
    if family.simplex or family.event_rank == 2:
        return oracle.logpdf(x.T)
    if family.discrete and not family.whole:
        return np.log(oracle.dist.pmf(x))
    return oracle.logpmf(x.astype(int) if family.event_rank else x) if family.discrete else oracle.logpdf(x)


def atoms(family, parameters):
    """Every value of a discrete family, or as many as leave out 1e-30."""
    if family.finite and (values := family.outcomes(1000, *parameters)) is not None:
        return values
    return np.arange(family.support(*parameters)[0], min(family.tail_end(-69, *parameters), 2e4) + 1)


def scalar(family):
    return family.event_rank == 0


@cases()
def test_log_density(case):
    family, parameters, oracle = unpack(case)
    x = draws(family, parameters, 50)
    expected = reference_log_density(family, oracle, x)
    if np.max(parameters[0]) > 1e5:  # SciPy's log mass cancels for so many trials; its mass does not
        expected = np.log(oracle.pmf(x))
    assert_allclose(family.log_density(x, *parameters), expected, rtol=1e-10, atol=1e-10)
    if family.name not in ("HalfStudentT", "VonMises", "LKJ"):  # which SciPy lacks
        assert_allclose(reference_log_density(family, family.to_scipy(*parameters), x), expected, atol=1e-8)


@cases(scalar)
def test_values_outside_the_support(case):
    family, parameters, oracle = unpack(case)
    lower, upper = family.support(*parameters)
    assert_allclose([lower, upper], oracle.support())
    outside = [lower - 1, upper + 1, -np.inf, np.inf, *([lower + 0.25] if family.discrete else [])]
    assert_array_equal(family.log_density(np.array(outside), *parameters), -np.inf)
    x = np.array([-np.inf, lower - 1, upper, np.inf, np.nan])
    assert_array_equal(family.log_cdf(x, *parameters), [-np.inf, -np.inf, 0, 0, np.nan])
    assert_array_equal(family.log_sf(x, *parameters), [0, 0, -np.inf, -np.inf, np.nan])
    assert np.isnan(family.log_density(np.nan, *parameters))
    assert_array_equal(family.quantile([0, 1, 1.5], *parameters)[::2], [lower, np.nan])
    assert family.quantile(1.0, *parameters) == pytest.approx(upper)


@cases(scalar)
def test_tails_and_quantiles(case):
    family, parameters, oracle = unpack(case)
    x = oracle.ppf(LEVELS)
    assert_allclose(family.quantile(LEVELS, *parameters), x, rtol=1e-8)
    for at in (x, x + 0.4):
        whole = np.floor(at) if family.whole else at
        assert_allclose(np.exp(family.log_cdf(at, *parameters)), oracle.cdf(whole), rtol=1e-9)
        assert_allclose(np.exp(family.log_sf(at, *parameters)), oracle.sf(whole), rtol=1e-9, atol=1e-14)
    between = np.exp(family.log_between(x[:-1], x[1:], *parameters))
    assert_allclose(between, np.diff(oracle.cdf(x)), rtol=1e-9, atol=1e-14)
    if family.discrete:  # a level that the CDF meets exactly belongs to that value
        assert_array_equal(family.quantile(oracle.cdf(x[:-1]), *parameters), x[:-1])


@cases(lambda family: family.discrete)
def test_summaries_of_masses(case):
    family, parameters, oracle = unpack(case)
    x = atoms(family, parameters)
    mass = np.exp(reference_log_density(family, oracle, x))
    mass = mass if (scalar(family) and np.max(parameters[0]) < 1e5) or family.event_rank else oracle.pmf(x)
    assert mass.sum() == pytest.approx(1, abs=1e-9)
    mean = mass @ x
    assert_allclose(family.mean(*parameters), mean, rtol=1e-9)
    assert_allclose(family.variance(*parameters), mass @ (x - mean) ** 2, rtol=1e-9)
    assert_allclose(family.entropy(*parameters), special.entr(mass).sum(), rtol=1e-9)
    assert_array_equal(family.mode(*parameters), x[np.argmax(mass >= mass.max() * (1 - 1e-10))])
    if family.event_rank:
        assert_allclose(family.covariance(*parameters), ((x - mean).T * mass) @ (x - mean), rtol=1e-9)


@cases(lambda family: not family.discrete)
def test_summaries_of_densities(case):
    family, parameters, oracle = unpack(case)
    if family.name == "MultivariateNormal":
        mean, variance = oracle.mean, np.diag(oracle.cov)
    elif family.name == "MultivariateStudentT":
        mean, variance = oracle.loc, np.diag(oracle.shape) * oracle.df / (oracle.df - 2)
    elif family.name == "LKJ":
        mean, variance = np.eye(3), (1 - np.eye(3)) * stats.beta(*[parameters[0] + 0.5] * 2, -1, 2).var()
    else:
        mean, variance = oracle.mean(), oracle.var()
    assert_allclose(family.mean(*parameters), mean, rtol=1e-10)
    assert_allclose(family.variance(*parameters), variance, rtol=1e-10)
    if family.simplex or (family.gaussian and family.event_rank):
        assert_allclose(family.covariance(*parameters), oracle.cov() if family.simplex else oracle.cov)
    mode, heights = family.mode(*parameters), family.log_density(draws(family, parameters, 5000), *parameters)
    if family.name in ("LKJ", "InverseWishart"):  # SciPy's entropy of the latter is not that of its density
        assert family.entropy(*parameters) == pytest.approx(-heights.mean(), abs=4 * stats.sem(heights))
    else:
        assert_allclose(family.entropy(*parameters), oracle.entropy(), rtol=1e-8)
    if np.ptp(heights) == 0:
        assert np.isnan(mode)
    else:
        assert family.log_density(mode, *parameters) >= heights.max()


@cases(scalar)
def test_moments_on_an_interval(case):
    family, parameters, oracle = unpack(case)
    for lower, upper in oracle.ppf([[0.1, 0.8], [0.6, 0.61], [0.99, 0.99999]]):
        if family.discrete:
            x = atoms(family, parameters)
            x = x[(x >= lower) & (x <= upper)]
            weights = np.exp(reference_log_density(family, oracle, x))
        else:
            marks = [*oracle.ppf([0.5, 0.999, 0.9999]), np.nan_to_num(family.mode(*parameters))]
            cuts = np.sort([*np.linspace(lower, upper, 3), *marks]).clip(lower, upper)
            points, weights = special.roots_legendre(60)
            x = (cuts[:-1, None] + np.diff(cuts)[:, None] * (points + 1) / 2).ravel()
            weights = (np.diff(cuts)[:, None] * weights).ravel() * oracle.pdf(x)
        mean = np.average(x, weights=weights)
        expected = mean, np.average((x - mean) ** 2, weights=weights)
        assert_allclose(family.interval_moments(lower, upper, *parameters), expected, rtol=2e-9, atol=1e-20)


@cases(lambda family: scalar(family) and not family.discrete)
def test_moments_above_a_bound(case):
    family, parameters, oracle = unpack(case)
    lower, upper = oracle.ppf(0.7), oracle.support()[1]
    found = family.interval_moments(lower, np.inf, *parameters)
    if not np.isfinite(oracle.mean()):
        assert found == (np.inf, np.inf)
        return
    first, second = (
        integrate.tanhsinh(lambda x, k: (x - lower) ** k * oracle.pdf(x), lower, upper, args=(k,)).integral
        / 0.3
        for k in (1, 2)
    )
    assert_allclose(found, [lower + first, second - first**2], rtol=1e-9)


def assert_fits(x, family, parameters):
    """A chi-squared test on bins of about equal probability."""
    edges = np.unique([-np.inf, *family.quantile(np.arange(1, 12) / 12, *parameters), np.inf])
    expected = np.diff(np.exp(family.log_cdf(edges, *parameters))) * len(x)
    counts = np.bincount(np.searchsorted(edges, x) - 1, minlength=len(expected))
    assert not counts[expected == 0].any()
    if (expected > 0).sum() > 1:
        assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-4


def elements_of(family, parameters):
    """The textbook's marginal family of a vector, with parameters for each element."""
    *first, last = parameters
    if family.name in ("MultivariateNormal", "MultivariateStudentT"):
        return FAMILIES[family.name.removeprefix("Multivariate")], (*first, np.linalg.norm(last, axis=-1))
    if family.name == "Multinomial":
        return FAMILIES["Binomial"], parameters
    name = {"Dirichlet": "Beta", "DirichletMultinomial": "BetaBinomial"}[family.name]
    return FAMILIES[name], (*parameters, last.sum() - last)


@cases()
def test_draws_fit(case):
    family, parameters, _ = unpack(case)
    x = draws(family, parameters, 4000)
    assert x.dtype == np.float64
    assert x.shape == (4000, *family.event_shape(*(value.shape for value in parameters)))
    assert np.isfinite(family.log_density(x, *parameters)).all()
    if scalar(family):
        assert_fits(x, family, parameters)
        return
    if family.event_rank == 1:
        element, given = elements_of(family, parameters)
        for at, column in enumerate(x.T):
            assert_fits(column, element, [np.broadcast_to(value, x.shape[1])[at] for value in given])
    centred = (x - family.mean(*parameters)).reshape(len(x), -1)
    products = centred[:, :, None] * centred[:, None, :]
    error = products.mean(axis=0) - family.covariance(*parameters)
    assert (np.abs(error) <= 4.5 * products.std(axis=0) / np.sqrt(len(x))).all()


@cases(lambda family: family.name != "Dirac")
def test_gradients(case):
    family, parameters, _ = unpack(case)
    x = draws(family, parameters, 20)
    for position in range(len(parameters) + 1):
        if (family.name, position) in {("Empirical", 1), ("Dirichlet", 0)} or (
            family.event_rank,
            position,
        ) == (2, 0):
            continue  # a step in one element leaves the support
        found, expected = (kind.gradient(family, position, x, *parameters) for kind in (type(family), Family))
        assert_allclose(*np.broadcast_arrays(found, expected), rtol=2e-5, atol=2e-6)


def test_dirichlet_gradient_along_the_simplex():
    alpha, x, step = np.array([2, 0.5, 4]), np.array([0.2, 0.3, 0.5]), np.array([1, -3, 2]) * 1e-7
    rise = stats.dirichlet(alpha).logpdf(x + step) - stats.dirichlet(alpha).logpdf(x - step)
    assert FAMILIES["Dirichlet"].gradient(0, x, alpha) @ step == pytest.approx(rise / 2, rel=1e-6)


@cases(lambda family: family.event_rank == 2)
def test_gradient_along_symmetric_matrices(case):
    family, parameters, _ = unpack(case)
    x, step = draws(family, parameters, 5), 1e-7 * np.array([[0, 1, -3], [1, 0, 2], [-3, 2, 0]])
    step += 1e-7 * np.diag([2, -1, 1]) * (family.name != "LKJ")
    rise = family.log_density(x + step, *parameters) - family.log_density(x - step, *parameters)
    assert_allclose((family.gradient(0, x, *parameters) * step).sum(axis=(1, 2)), rise / 2, rtol=1e-5)


def rational(value):
    return [rational(one) for one in value] if np.ndim(value) else Fraction(str(value))


@cases(lambda family: family.discrete)
def test_exact_mass(case):
    family, parameters, _ = unpack(case)
    if np.max(parameters[0]) > 1e5:
        parameters = (np.array(300.0), *parameters[1:])
    for x in draws(family, parameters, 5):
        mass = family.exact_mass(rational(x), *map(rational, parameters))
        if family.name.endswith(("Poisson", "Log", "Logit", "Logistic")) or "0.4" in case[0]:
            assert mass is None
        else:
            assert isinstance(mass, Fraction)
            assert float(mass) == pytest.approx(np.exp(family.log_density(x, *parameters)), rel=1e-10)
        assert family.exact_mass(rational(x + 0.25), *map(rational, parameters)) in (0, mass and 0)


def queries(family, x):
    yield lambda *given: family.log_density(x, *given)
    yield from (family.mean, family.variance, family.mode, family.entropy)
    if scalar(family):
        yield lambda *given: family.quantile(np.full(x.shape, 0.3), *given)
        yield lambda *given: family.log_sf(x, *given)
        yield lambda *given: family.log_between(x - 1, x + 1, *given)
        yield lambda *given: family.interval_moments(x - 1, x + 1, *given)[0]


@cases()
def test_copies_broadcast_and_an_invalid_one_is_nan(case):
    family, parameters, _ = unpack(case)
    x = draws(family, parameters, 3)
    for at, parameter in enumerate(family.parameters):
        bad = parameter.domain.lower - 1 if np.isfinite(parameter.domain.lower) else np.nan
        given = list(parameters)
        given[at] = np.stack([parameters[at], np.full_like(parameters[at], bad)])[:, None]
        assert_array_equal(np.ravel(family.valid(*given)), [True, False])
        for query in queries(family, x):
            good, invalid = query(*given)
            assert_allclose(*np.broadcast_arrays(good, query(*parameters)), rtol=1e-12)
            assert np.isnan(invalid).all()
        good, invalid = family.sample(np.random.default_rng(0), (2, 3), *given)
        assert np.isfinite(good).all() and np.isnan(invalid).all()
        assert family.support(*given)[0].shape == (2, 1)
        for position in range(len(parameters) + 1):
            given[at] = np.stack([parameters[at]] * 2)[:, None]
            slopes = family.gradient(position, x, *given), family.gradient(position, x, *parameters)
            assert_allclose(*np.broadcast_arrays(*slopes), rtol=1e-12)


@pytest.mark.parametrize("name", EVERY)
def test_description(name):
    family = EVERY[name]
    assert family.name == name and family.support_text
    assert len(type(family).__doc__.splitlines()) == 1
    copy = pickle.loads(pickle.dumps(family))
    assert copy == family and (copy is family or family.built_on)
    examples = {
        one.name: np.array(one.example, dtype=float) for one in (*family.signature, *family.parameters)
    }
    assert family.valid(*(examples[one.name] for one in family.parameters))
    assert all(holds(*(examples[one] for one in names)) for _, names, holds, _ in family.requirements)


@pytest.mark.parametrize(
    ("name", "parameters", "text"),
    [
        ("Beta", (4, 3), "Beta(4, 3)"),
        ("Normal", (-0.0, 1 / 3), "Normal(0, 0.333333333333)"),
        ("BinomialLogit", (3, 0), "Binomial(3, 0.5)"),
        ("LKJ", (2,), "LKJ(3, 2)"),
        ("Wishart", (4, [[2, 0], [1, 1]]), "Wishart(4, [[4, 2], [2, 2]])"),
        ("PoissonLog", (0,), "Poisson(1)"),
        ("Dirichlet", ([1, 2.5],), "Dirichlet([1, 2.5])"),
        ("MultivariateNormal", ([0, 1], [[2, 0], [1, 1]]), "MultivariateNormal([0, 1], [[4, 2], [2, 2]])"),
    ],
)
def test_text(name, parameters, text):
    assert EVERY[name].text(*parameters) == text


def test_the_simplest_families_do_not_import_scipy():
    names = (
        "Bernoulli Categorical DiscreteUniform Binomial Empirical Normal HalfNormal HalfCauchy Cauchy Uniform"
    )
    script = f"""
import sys, numpy as np
from ppl.distributions.registry import FAMILIES
np.seterr(all="ignore")
for family in map(FAMILIES.get, {names!r}.split()):
    given = [np.array(one.example, dtype=float) for one in family.parameters]
    x = family.sample(np.random.default_rng(0), (10_000,), *given)
    family.log_density(x, *given), family.gradient(len(given), x, *given), family.log_cdf(x[:9], *given)
    family.quantile(0.3, *given), family.mean(*given), family.mode(*given), family.entropy(*given)
FAMILIES["Flat"].log_density(x, 0.0, np.inf)
assert "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("ends", list(itertools.product([-np.inf, 0.0], [2.0, np.inf])))
def test_flat_has_density_one(ends):
    flat, x = FAMILIES["Flat"], np.array([-1.0, 1.0, 3.0])
    assert not flat.proper
    assert_array_equal(np.exp(flat.log_density(x, *ends)), (x >= ends[0]) & (x <= ends[1]))
    assert_array_equal(flat.mean(*ends), 1 if ends == (0, 2) else np.nan)
