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


@dataclass
class MultivariateNormal:
    mean: list
    cov: list

    def density(self, x):
        offsets = np.stack(np.broadcast_arrays(*(a - b for a, b in zip(x, self.mean, strict=True))), -1)
        return stats.multivariate_normal.pdf(offsets, cov=self.cov)

    def draw(self, path):
        noise = stats.multivariate_normal.rvs(cov=self.cov, size=path.particles, random_state=path.generator)
        return [mean + column for mean, column in zip(self.mean, noise.T)]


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
    "Binomial": lambda n, p: Scalar(stats.binom, (n, p)),
    "Censored": Censored,
    "ChiSquared": lambda df: Scalar(stats.chi2, (df,)),
    "Dirac": lambda value: Table([(value, 1)]),
    "DiscreteUniform": lambda lower, upper: Scalar(stats.randint, (lower, upper + 1)),
    "Exponential": lambda rate=None, scale=None: gamma(1, rate, scale),
    "Gamma": gamma,
    "Geometric": lambda p: Scalar(stats.geom, (p,)),
    "HalfNormal": lambda scale: Scalar(stats.halfnorm, (0, scale)),
    "Hypergeometric": lambda total, good, draws: Scalar(stats.hypergeom, (total, good, draws)),
    "InverseGamma": lambda shape, scale: Scalar(stats.invgamma, (shape, 0, scale)),
    "Laplace": lambda loc, scale: Scalar(stats.laplace, (loc, scale)),
    "LogNormal": lambda mu, sigma: Scalar(stats.lognorm, (sigma, 0, np.exp(mu))),
    "NegativeBinomial": lambda r, p: Scalar(stats.nbinom, (r, p)),
    "Normal": normal,
    "Poisson": poisson,
    "Truncated": Truncated,
    "Uniform": lambda lower, upper: Scalar(stats.uniform, (lower, upper - lower)),
}
WHOLE = {
    "Categorical": categorical,
    "Dirichlet": Dirichlet,
    "Empirical": evenly,
    "Mixture": Mixture,
    "Multinomial": Multinomial,
    "MultivariateNormal": MultivariateNormal,
    "Shuffle": lambda values, k=None: evenly([list(order) for order in itertools.permutations(values, k)]),
}
