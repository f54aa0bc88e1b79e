"""Every family, by name. A family that is listed here is tested against SciPy with the rest."""

from ppl.distributions.checked import instance
from ppl.distributions.combinators.bounded import Censored, Truncated
from ppl.distributions.combinators.mixture import Mixture
from ppl.distributions.combinators.ordered import Ordered
from ppl.distributions.continuous.circular import VonMises
from ppl.distributions.continuous.extreme_values import Gumbel
from ppl.distributions.continuous.gammas import BetaPrime, ChiSquared, Exponential, Gamma, InverseGamma, Lomax
from ppl.distributions.continuous.intervals import Beta, Flat, Uniform
from ppl.distributions.continuous.matrices import LKJ, InverseWishart, Wishart
from ppl.distributions.continuous.positive import (
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    LogNormal,
    Pareto,
    Weibull,
)
from ppl.distributions.continuous.real_line import Cauchy, Laplace, Logistic, Normal, StudentT
from ppl.distributions.continuous.three_point import PERT, Triangular
from ppl.distributions.continuous.vectors import Dirichlet, MultivariateNormal, MultivariateStudentT
from ppl.distributions.discrete.bounded_counts import BetaBinomial, DiscreteUniform, Hypergeometric
from ppl.distributions.discrete.ordinal import OrderedLogistic
from ppl.distributions.discrete.tables import Categorical, CategoricalLogit, Dirac, Empirical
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
    **_by_name(OrderedLogistic),
    **_by_name(Normal, Uniform, Beta, Gamma, InverseGamma, Exponential, ChiSquared, StudentT, Cauchy),
    **_by_name(Laplace, Logistic, LogNormal, HalfNormal, HalfCauchy, HalfStudentT, Weibull, Pareto),
    **_by_name(Gumbel, VonMises, Triangular, PERT),
    **_by_name(Dirichlet, MultivariateNormal, MultivariateStudentT, Wishart, InverseWishart, Flat),
    # These stand for their kinds in help; a program builds its own on the families that it names.
    "LKJ": LKJ(3),
    "Mixture": Mixture((instance(Normal), instance(Normal))),
    "Truncated": Truncated(instance(Normal)),
    "Censored": Censored(instance(Normal)),
    "Ordered": Ordered(instance(Normal), 3),
}

# Families that a program cannot name: named alternatives, and the predictions of conjugate pairs.
VARIANTS: dict[str, Family] = {
    **_by_name(BernoulliLogit, BinomialLogit, CategoricalLogit, PoissonLog, NegativeBinomialMean),
    **_by_name(Lomax, BetaPrime, BetaNegativeBinomial),
}
