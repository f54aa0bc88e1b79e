"""Every family, by name. A family that is listed here is tested against SciPy with the rest."""

from ppl.distributions.checked import instance
from ppl.distributions.combinators.bounded import Censored, Truncated
from ppl.distributions.combinators.mixture import Mixture
from ppl.distributions.continuous.gammas import BetaPrime, ChiSquared, Exponential, Gamma, InverseGamma, Lomax
from ppl.distributions.continuous.intervals import Beta, Flat, Uniform
from ppl.distributions.continuous.positive import HalfCauchy, HalfNormal, LogNormal, Pareto, Weibull
from ppl.distributions.continuous.real_line import Cauchy, Laplace, Logistic, Normal, StudentT
from ppl.distributions.continuous.vectors import Dirichlet, MultivariateNormal
from ppl.distributions.discrete.bounded_counts import BetaBinomial, DiscreteUniform, Hypergeometric
from ppl.distributions.discrete.tables import Categorical, Dirac, Empirical
from ppl.distributions.discrete.trials import Bernoulli, BernoulliLogit, Binomial, BinomialLogit
from ppl.distributions.discrete.unbounded_counts import (
    BetaNegativeBinomial,
    Geometric,
    NegativeBinomial,
    NegativeBinomialMean,
    Poisson,
    PoissonLog,
)
from ppl.distributions.discrete.vectors import DirichletMultinomial, Multinomial, Shuffle
from ppl.distributions.family import Family


def _by_name(*kinds: type[Family]) -> dict[str, Family]:
    return {kind.name: instance(kind) for kind in kinds}


FAMILIES: dict[str, Family] = {
    **_by_name(Bernoulli, Binomial, Categorical, DiscreteUniform, Poisson, Geometric, NegativeBinomial),
    **_by_name(BetaBinomial, Hypergeometric, Multinomial, DirichletMultinomial, Empirical, Dirac, Shuffle),
    **_by_name(Normal, Uniform, Beta, Gamma, InverseGamma, Exponential, ChiSquared, StudentT, Cauchy),
    **_by_name(Laplace, Logistic, LogNormal, HalfNormal, HalfCauchy, Weibull, Pareto),
    **_by_name(Dirichlet, MultivariateNormal, Flat),
    # These stand for their kinds in help; a program builds its own on the families that it names.
    "Mixture": Mixture((instance(Normal), instance(Normal))),
    "Truncated": Truncated(instance(Normal)),
    "Censored": Censored(instance(Normal)),
}

# Families that a program cannot name: named alternatives, and the predictions of conjugate pairs.
VARIANTS: dict[str, Family] = _by_name(
    BernoulliLogit, BinomialLogit, PoissonLog, NegativeBinomialMean, Lomax, BetaPrime, BetaNegativeBinomial
)
