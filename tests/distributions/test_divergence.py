import numpy as np
import pytest
from scipy import stats

from ppl.distributions.divergence import kl
from ppl.distributions.numerics.calculus import integrate
from ppl.distributions.registry import FAMILIES, VARIANTS


def two_members(family):
    p = [np.array(one.example, dtype=float) for one in family.parameters]
    q = []
    for one, value in zip(family.parameters, p):
        if one.domain.whole or one.name == "r":
            q.append(value)
        else:
            q.append(
                np.roll(value, 1) if one.rank == 1 else value * (0.8 if family.name == "Pareto" else 1.2)
            )
    return p, q


KNOWN = [
    family
    for family in {**FAMILIES, **VARIANTS}.values()
    if kl(family, two_members(family)[0], family, two_members(family)[1]) is not None
]


@pytest.mark.parametrize("family", KNOWN, ids=repr)
def test_closed_form_is_the_expected_log_ratio(family):
    p, q = two_members(family)

    def log_ratio(x):
        return family.log_density(x, *p) - family.log_density(x, *q)

    def term(x):
        return np.exp(family.log_density(x, *p)) * log_ratio(x)

    tolerance = 1e-10
    if family.discrete:
        expected = term(family.outcomes(999, *p) if family.finite else np.arange(family.lower_end, 500)).sum()
    elif family.event_rank:
        ratios = log_ratio(family.sample(np.random.default_rng(0), (50_000,), *p))
        expected, tolerance = ratios.mean(), 4 * stats.sem(ratios)
    else:
        breakpoints = family.quantile([0, 0.1, 0.5, 0.9, 1], *p)
        expected, _ = integrate(term, [*breakpoints, max(family.quantile(0.5, *q), breakpoints[0])])
    assert kl(family, p, family, q) == pytest.approx(expected, abs=tolerance)
    assert kl(family, p, family, p) == pytest.approx(0, abs=1e-14)


def test_the_conjugate_families_are_known():
    needed = "Normal MultivariateNormal Beta Gamma InverseGamma Exponential Dirichlet Poisson LogNormal"
    assert {FAMILIES[name] for name in needed.split()} <= set(KNOWN)


def test_what_has_no_closed_form():
    assert kl(FAMILIES["Normal"], (0, 1), FAMILIES["Cauchy"], (0, 1)) is None
    assert kl(FAMILIES["Binomial"], (3, 0.5), FAMILIES["Binomial"], (4, 0.5)) is None


def test_values_that_q_cannot_take():
    assert kl(FAMILIES["Uniform"], (0, 2), FAMILIES["Uniform"], (0, 1)) == np.inf
    assert kl(FAMILIES["Bernoulli"], (0.5,), FAMILIES["Bernoulli"], (0,)) == np.inf
    assert kl(FAMILIES["Bernoulli"], (0,), FAMILIES["Bernoulli"], (0.5,)) == pytest.approx(np.log(2))
