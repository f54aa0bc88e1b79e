"""The conjugate pairs. To add one, register the kernel of its likelihood."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.distributions.checked import instance
from ppl.distributions.discrete.unbounded_counts import NegativeBinomialMean
from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES, VARIANTS
from ppl.graph import build
from ppl.graph.analysis.patterns import second_of_pair
from ppl.graph.node import ONE, ZERO, Node, constant
from ppl.graph.operation import Array, Kind, broadcast_shapes
from ppl.graph.stochastic import log_density
from ppl.inference.conjugacy.priors import times_log

HALF_LOG_TAU = math.log(math.tau) / 2


class Kernel(NamedTuple):
    """A likelihood as a function of one parameter t, to be multiplied by exp(`base`).

    With statistics (a, b), it is t^a (1 - t)^b for a Beta prior, and u^a exp(-b u) for a Gamma,
    where u is t to the rule's exponent. For a Dirichlet it is the product of t^a, or of `selected`.
    """

    base: Node
    statistics: tuple[Node, ...]
    selected: Node | None = None


Predictive = Callable[..., tuple[Family, list[Node]]]


class Rule(NamedTuple):
    """`kernel` takes the value and the parameters.

    `predictive` takes the parameter's own Beta, Gamma or Dirichlet parameters, and then the others.
    A likelihood that is `linear` in the parameter predicts with the parameter's mean.
    """

    prior: str
    position: int
    kernel: Callable[..., Kernel]
    predictive: Predictive | None = None
    exponent: float = 1.0
    linear: bool = False


def _only_if(possible: Node, log_weight: Node) -> Node:
    return build.where(possible, log_weight, -math.inf)


def _trials(name: str, counts: Callable[..., tuple[Node, Node]]) -> Callable[..., Kernel]:
    def kernel(x: Node, *parameters: Node) -> Kernel:
        others = parameters[:-1]
        successes, failures = (c if c.bounds[0] >= 0 else build.maximum(c, 0) for c in counts(x, *others))
        at_half = log_density(FAMILIES[name], x, [*others, constant(0.5)])
        return Kernel(at_half + (successes + failures) * math.log(2), (successes, failures))

    return kernel


def _bernoulli(x: Node, p: Node) -> Kernel:
    if x.kind < Kind.REAL and x.bounds[0] >= 0 and x.bounds[1] <= 1:
        return Kernel(ZERO, (x, 1 - x))
    return _trials("Bernoulli", lambda x: (x, 1 - x))(x, p)


def _categorical(x: Node, p: Node) -> Kernel:
    width = p.shape[-1]
    base = _only_if(build.both(build.at_most(0, x), build.less(x, width)), ZERO)
    if x.value is None:
        return Kernel(base, (build.equal(build.unsqueeze(x), constant(np.arange(width))),))
    rows = np.broadcast_to(build.positions(p.shape[:-1]), broadcast_shapes([x.shape, p.shape[:-1]]))
    return Kernel(base, (ONE,), build.take(p, (rows * width + np.clip(x.value, 0, width - 1))[..., None]))


def _multinomial(x: Node, n: Node, p: Node) -> Kernel:
    width = p.shape[-1]
    uniform = log_density(FAMILIES["Multinomial"], x, [n, constant(np.full(width, 1 / width))])
    return Kernel(uniform + n * math.log(width), (x,))


def _poisson(x: Node, rate: Node) -> Kernel:
    count = x if x.bounds[0] >= 0 else build.maximum(x, 0)
    return Kernel(log_density(FAMILIES["Poisson"], x, [ONE]) + 1, (count, ONE))


def _gamma(x: Node, shape: Node, rate: Node) -> Kernel:
    size = build.maximum(x, 0)
    powers = ZERO if shape.always(1) else times_log(shape - 1, size) - build.lgamma(shape)
    return Kernel(_only_if(build.at_most(0, x), powers), (shape, size))


def _inverse_gamma(x: Node, shape: Node, scale: Node) -> Kernel:
    size = build.where(build.less(0, x), x, 1)
    powers = -(shape + 1) * build.log(size) - build.lgamma(shape)
    return Kernel(_only_if(build.less(0, x), powers), (shape, 1 / size))


def _normal(x: Node, mean: Node, sd: Node) -> Kernel:
    return Kernel(constant(-HALF_LOG_TAU), (constant(0.5), (x - mean) ** 2 / 2))


class _GammaPoisson(NegativeBinomialMean):
    """Computed by its mean, but written with p, as textbooks do, while p holds a few digits of that."""

    @property
    def written_name(self) -> str:
        return "NegativeBinomial"

    def text(self, *parameters: Array) -> str:
        r, mean = parameters
        by_mean = np.any(mean < 1e-9 * r)
        return super().text(r, mean) if by_mean else FAMILIES["NegativeBinomial"].text(r, r / (r + mean))


_BETA_BINOMIAL, _WAITING = FAMILIES["BetaBinomial"], VARIANTS["BetaNegativeBinomial"]

RULES: dict[str, Rule] = {
    "Bernoulli": Rule("Beta", 0, _bernoulli, linear=True),
    "Binomial": Rule(
        "Beta", 1, _trials("Binomial", lambda x, n: (x, n - x)), lambda a, b, n: (_BETA_BINOMIAL, [n, a, b])
    ),
    "NegativeBinomial": Rule(
        "Beta", 1, _trials("NegativeBinomial", lambda x, r: (r, x)), lambda a, b, r: (_WAITING, [r, a, b])
    ),
    "Categorical": Rule("Dirichlet", 0, _categorical, linear=True),
    "Multinomial": Rule(
        "Dirichlet", 1, _multinomial, lambda alpha, n: (FAMILIES["DirichletMultinomial"], [n, alpha])
    ),
    "Poisson": Rule("Gamma", 0, _poisson, lambda a, b: (instance(_GammaPoisson), [a, a / b])),
    "Exponential": Rule(
        "Gamma", 0, lambda x, rate: _gamma(x, ONE, rate), lambda a, b: (VARIANTS["Lomax"], [a, b])
    ),
    "Gamma": Rule("Gamma", 1, _gamma, lambda a, b, shape: (VARIANTS["BetaPrime"], [shape, a, b])),
    "InverseGamma": Rule(
        "Gamma", 1, _inverse_gamma, lambda a, b, shape: (VARIANTS["BetaPrime"], [a, shape, 1 / b])
    ),
    "Normal": Rule(
        "Gamma", 1, _normal, lambda a, b, mean: (FAMILIES["StudentT"], [2 * a, mean, (b / a) ** 0.5]), -2.0
    ),
    "Residuals": Rule(
        "Gamma", 1, lambda squares, count, sd: Kernel(ZERO, (count / 2, squares / 2)), None, -2.0
    ),
}


def standard_form(family: Family, parameters: list[Node]) -> tuple[Family, list[Node], int]:
    """The family that the rules know, its parameters, and what is added to its values to give these."""
    if family.name == "Geometric":
        return FAMILIES["NegativeBinomial"], [ONE, *parameters], 1
    second = second_of_pair(parameters[0]) if family.categorical else None
    return (family, parameters, 0) if second is None else (FAMILIES["Bernoulli"], [second], 0)
