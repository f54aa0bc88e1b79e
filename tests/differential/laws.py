"""The distributions of the reference interpreter, taken from scipy.stats.

A parameter is a number, or a NumPy vector with an entry for each particle. `draw(path)` gives a value, and
`density(x)` the mass or density.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from scipy import special, stats


class InvalidError(Exception):
    """The program has no meaning: the product must refuse it too."""


def require(condition):
    if condition is not True and not np.all(condition):
        raise InvalidError


def density(family, x, *arguments):
    return (family.pmf if isinstance(family, stats.rv_discrete) else family.pdf)(x, *arguments)


constant_density = functools.cache(density)


@functools.cache
def outcomes(family, *arguments):
    lowest, highest = family.support(*arguments)
    require(not np.isnan(lowest))
    values = np.arange(int(lowest), int(min(highest, 100)) + 1)
    return list(zip(values.tolist(), family.pmf(values, *arguments).tolist()))


@dataclass
class Scalar:
    family: object
    arguments: tuple

    def density(self, x):
        if any(map(np.ndim, (x, *self.arguments))):
            return density(self.family, x, *self.arguments)
        return constant_density(self.family, float(x), *map(float, self.arguments))

    def cdf(self, x):
        return self.family.cdf(x, *self.arguments)

    def draw(self, path):
        if isinstance(self.family, stats.rv_discrete) and not any(map(np.ndim, self.arguments)):
            return path.choose(outcomes(self.family, *map(float, self.arguments)))
        return 1.0 * self.family.rvs(*self.arguments, size=path.particles, random_state=path.generator)


@dataclass
class Table:
    pairs: list

    def density(self, x):
        return sum(mass * (value == x) for value, mass in self.pairs)

    def draw(self, path):
        return path.choose(self.pairs)


@dataclass
class Mixture:
    weights: list
    parts: list

    def density(self, x):
        return sum(weight * part.density(x) for weight, part in zip(self.weights, self.parts))

    def draw(self, path):
        return path.choose(zip(self.parts, self.weights)).draw(path)


@dataclass
class Truncated:
    law: Scalar
    lower: float = -np.inf
    upper: float = np.inf

    def _kept(self, x):
        discrete = isinstance(self.law.family, stats.rv_discrete)
        mass = self.law.cdf(self.upper) - self.law.cdf(np.ceil(self.lower) - 1 if discrete else self.lower)
        return ((self.lower <= x) & (x <= self.upper)) / np.maximum(mass, 1e-300)

    def density(self, x):
        return self.law.density(x) * self._kept(x)

    def draw(self, path):
        x = self.law.draw(path)
        path.weigh(self._kept(x))
        return x


@dataclass
class Censored:
    """From above, and only as the law of a constant observation."""

    law: Scalar
    upper: float

    def density(self, x):
        return self.law.density(x) if x < self.upper else (x == self.upper) * (1 - self.law.cdf(x))


@dataclass
class Dirichlet:
    alpha: list

    def draw(self, path):
        if isinstance(self.alpha, dict):
            return dict(zip(self.alpha, Dirichlet(list(self.alpha.values())).draw(path)))
        parts = [Scalar(stats.gamma, (alpha,)).draw(path) for alpha in self.alpha]
        return [part / sum(parts) for part in parts]


@dataclass
class Multinomial:
    n: int
    p: list

    def density(self, x):
        mass = special.factorial(self.n) * (sum(x) == self.n)
        for count, p in zip(x, self.p, strict=True):
            mass = mass * p**count / special.factorial(count)
        return mass

    def draw(self, path):
        counts = itertools.product(range(self.n + 1), repeat=len(self.p))
        return path.choose((list(x), self.density(x)) for x in counts)


def as_vectors(x):
    return np.stack(np.broadcast_arrays(*x), -1)


def as_matrices(rows):
    return np.stack(np.broadcast_arrays(*map(as_vectors, rows)), -2)


class MultivariateNormal:
    def __init__(self, mean, cov=None, precision=None):
        self.mean, self.cov = mean, np.linalg.inv(as_matrices(precision)) if cov is None else as_matrices(cov)

    def density(self, x):
        offsets = as_vectors([a - b for a, b in zip(x, self.mean, strict=True)])
        square = np.einsum("...i,...ij,...j", offsets, np.linalg.inv(self.cov), offsets)
        return np.exp(-square / 2) / np.sqrt(np.linalg.det(2 * np.pi * self.cov))

    def draw(self, path):
        standard = path.generator.standard_normal((path.particles, len(self.mean), 1))
        noise = (np.linalg.cholesky(self.cov) @ standard)[..., 0]
        return [mean + column for mean, column in zip(self.mean, noise.T)]


@dataclass
class Frozen:
    """A vector or a matrix with constant parameters, only to be drawn from."""

    law: object

    def draw(self, path):
        values = np.moveaxis(self.law.rvs(size=path.particles, random_state=path.generator), 0, -1)
        return [row if row.ndim == 1 else list(row) for row in values]


@dataclass
class LKJ:
    dimension: int
    eta: float

    def draw(self, path):
        assert self.dimension == 2
        r = Scalar(stats.beta, (self.eta, self.eta, -1, 2)).draw(path)
        return [[1, r], [r, 1]]


@dataclass
class Ordered:
    laws: list

    def draw(self, path):
        return list(np.sort([law.draw(path) for law in self.laws], axis=0))


def bernoulli(p=None, logit=None):
    p = special.expit(logit) if p is None else p
    require((p >= 0) & (p <= 1))
    return Table([(0, 1 - p), (1, p)])


def categorical(p=None, weights=None):
    given = weights if p is None else p
    table = given if isinstance(given, dict) else dict(enumerate(given))
    total = sum(table.values())
    require(total > 0)
    require(p is None or abs(total - 1) < 1e-6)
    return Table([(key, weight / total) for key, weight in table.items()])


def ordered_logistic(eta, cuts):
    below = [0, *(special.expit(cut - eta) for cut in cuts), 1]
    return Table(list(enumerate(b - a for a, b in itertools.pairwise(below))))


def pert(lower, mode, upper):
    share = (mode - lower) / (upper - lower)
    return Scalar(stats.beta, (1 + 4 * share, 5 - 4 * share, lower, upper - lower))


def triangular(lower, mode, upper):
    return Scalar(stats.triang, ((mode - lower) / (upper - lower), lower, upper - lower))


class HalfStudentT(Scalar):
    def density(self, x):
        return 2 * super().density(x) * (x >= 0)

    def draw(self, path):
        return abs(super().draw(path))


def normal(mean, sd=None, var=None, precision=None):
    sd = sd if sd is not None else np.sqrt(var if var is not None else 1 / precision)
    return Scalar(stats.norm, (mean, sd))


def evenly(values):
    return Table([(value, 1 / len(values)) for value in values])


def gamma(shape, rate=None, scale=None):
    return Scalar(stats.gamma, (shape, 0, 1 / rate if scale is None else scale))


def poisson(rate=None, log_rate=None):
    return Scalar(stats.poisson, (np.exp(log_rate) if rate is None else rate,))


# Arrays of parameters give arrays of these.
ELEMENTWISE = {
    "Bernoulli": bernoulli,
    "Beta": lambda a, b: Scalar(stats.beta, (a, b)),
    "BetaBinomial": lambda n, a, b: Scalar(stats.betabinom, (n, a, b)),
    "Binomial": lambda n, p: Scalar(stats.binom, (np.asarray(n, int)[()], p)),
    "Censored": Censored,
    "ChiSquared": lambda df: Scalar(stats.chi2, (df,)),
    "Dirac": lambda value: Table([(value, 1)]),
    "DiscreteUniform": lambda lower, upper: Scalar(stats.randint, (lower, upper + 1)),
    "Exponential": lambda rate=None, scale=None: gamma(1, rate, scale),
    "Gamma": gamma,
    "Geometric": lambda p: Scalar(stats.geom, (p,)),
    "Gumbel": lambda loc, scale: Scalar(stats.gumbel_r, (loc, scale)),
    "HalfStudentT": lambda df, scale: HalfStudentT(stats.t, (df, 0, scale)),
    "HalfNormal": lambda scale: Scalar(stats.halfnorm, (0, scale)),
    "Hypergeometric": lambda total, good, draws: Scalar(stats.hypergeom, (total, good, draws)),
    "InverseGamma": lambda shape, scale: Scalar(stats.invgamma, (shape, 0, scale)),
    "Laplace": lambda loc, scale: Scalar(stats.laplace, (loc, scale)),
    "Logistic": lambda loc, scale: Scalar(stats.logistic, (loc, scale)),
    "LogNormal": lambda mu, sigma: Scalar(stats.lognorm, (sigma, 0, np.exp(mu))),
    "NegativeBinomial": lambda r, p: Scalar(stats.nbinom, (r, p)),
    "Normal": normal,
    "PERT": pert,
    "Poisson": poisson,
    "StudentT": lambda df, loc, scale: Scalar(stats.t, (df, loc, scale)),
    "Triangular": triangular,
    "Truncated": Truncated,
    "Uniform": lambda lower, upper: Scalar(stats.uniform, (lower, upper - lower)),
    "VonMises": lambda mean, kappa: Scalar(stats.vonmises, (kappa, mean)),
    "Weibull": lambda shape, scale: Scalar(stats.weibull_min, (shape, 0, scale)),
}
WHOLE = {
    "Categorical": categorical,
    "Dirichlet": Dirichlet,
    "Empirical": evenly,
    "InverseWishart": lambda df, scale: Frozen(stats.invwishart(df, scale)),
    "LKJ": LKJ,
    "Mixture": Mixture,
    "Multinomial": Multinomial,
    "MultivariateNormal": MultivariateNormal,
    "MultivariateStudentT": lambda df, loc, scale: Frozen(stats.multivariate_t(loc, scale, df)),
    "Ordered": Ordered,
    "OrderedLogistic": ordered_logistic,
    "Wishart": lambda df, scale: Frozen(stats.wishart(df, scale)),
    "Shuffle": lambda values, k=None: evenly([list(order) for order in itertools.permutations(values, k)]),
}
