"""What a name that ppl does not know probably meant, to someone who comes from another system."""

import re
from collections.abc import Iterable

from ppl.distributions.registry import FAMILIES
from ppl.errors import did_you_mean

_DISTRIBUTIONS = {
    "Normal": "norm gaussian gauss n",
    "Binomial": "binom bin binomiallogit",
    "Bernoulli": "bern flip bernoullilogit coin",
    "Poisson": "pois poissonlog",
    "Exponential": "exp expon",
    "Uniform": "unif u",
    "Categorical": "cat choice discrete",
    "StudentT": "t student",
    "ChiSquared": "chisq chisqr chi2 chisquare",
    "LogNormal": "lnorm lognorm",
    "InverseGamma": "invgamma",
    "MultivariateNormal": "mvnormal multinormal mnorm mvnorm mvn",
    "NegativeBinomial": "nbinom negbin negbinomial negbinomial2",
    "Geometric": "geom",
    "Dirichlet": "dirch",
    "Multinomial": "multi multinom",
    "DiscreteUniform": "randint randominteger",
    "Laplace": "doubleexponential",
}
_ALIASES = {alias: name for name, aliases in _DISTRIBUTIONS.items() for alias in aliases.split()}
_ALIASES.update({name.lower(): name for name in FAMILIES})
_CAVEATS = {"Normal": "; BUGS's second parameter is written precision="}
_FUNCTIONS = {
    "print": "ask with `query x`",
    "c": "write an array in brackets: [1, 2, 3]",
    "array": "write an array in brackets: [1, 2, 3]",
    "pow": "write a power as a ^ b",
    "dot": "write a matrix product as a @ b",
    "seq": "write a range as 1..n",
    "enumerate": "write `for i in range(len(x))`",
    "condition": "write `observe c`",
    "do": "do(...) is a condition of a query: P(y | do(x = 1))",
}
_SYNONYMS = {"length": "len", "size": "len", "ln": "log", "std": "sd", "ifelse": "where", "Pr": "P"}
_SYNONYMS |= dict.fromkeys(["inv_logit", "invlogit", "ilogit", "expit", "plogis"], "sigmoid")
_FUNCTIONS |= {name: f"did you mean `{ours}`?" for name, ours in _SYNONYMS.items()}
_NAMES = {"TRUE": "true", "FALSE": "false", "NA": "missing", "nan": "missing", "Inf": "inf", "e": "exp(1)"}


def for_function(name: str, known: Iterable[str]) -> str | None:
    if name in _FUNCTIONS:
        return _FUNCTIONS[name]
    bare = re.sub(r"_(lpdf|lpmf|rng)$|_", "", name).lower()
    family = _ALIASES.get(bare) or (_ALIASES.get(bare[1:]) if bare[0:1] in ("d", "r") else None)
    if family:
        written = ", ".join(p.name for p in FAMILIES[family].signature if p.replaces is None)
        return f"did you mean `{family}({written})`?" + (_CAVEATS.get(family, "") if name == "dnorm" else "")
    return did_you_mean(name, known)


def for_name(name: str, known: Iterable[str]) -> str | None:
    if name in FAMILIES:
        return f"give the distribution its parameters, as in {name}(...)"
    return did_you_mean(name, known) or (f"did you mean `{_NAMES[name]}`?" if name in _NAMES else None)
