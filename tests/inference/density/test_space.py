"""Every change of variables keeps the mass, starts from its reference, and has the right gradient."""

import numpy as np
import pytest
from inference.sampling.sampled import terms_of
from scipy import stats

from ppl.distributions.family import literal
from ppl.distributions.registry import FAMILIES
from ppl.graph.tape import Tape
from ppl.graph.traverse import draws_under
from ppl.inference.density.reparameterisation import rewritten
from ppl.inference.density.space import Space, grand_total
from ppl.inference.density.target import POSTERIOR, REFERENCE, Objective
from ppl.inference.jobs import Deadline
from ppl.inference.optimisation.modes import find_modes
from ppl.inference.sampling import preconditioning


def arguments(family):
    takes_its_own = {p.name for p in family.parameters} <= {p.name for p in family.signature}
    written = family.parameters if takes_its_own else family.signature
    return ", ".join(f"{p.name}={literal(p.example)}" for p in written)


SIMPLE = [
    f"x ~ {name}({arguments(family)})"
    for name, family in FAMILIES.items()
    if family.proper and not family.discrete and not family.built_on
]
BOUNDED = [
    "x ~ Normal(0, 1, size=3); observe x[1] > 0.5",
    "x ~ Normal(0, 1, size=3); observe x[:2] < x[1:]",
    "x ~ Gamma(2, 1, size=3); observe x[2] < x[0]; observe not (x[1] > 2)",
    "a ~ Normal(0, 1); x ~ Normal(a, 1); observe a - 2 * x > 1",
    "a ~ Beta(2, 2); x ~ Uniform(a, 2); observe -3 * x + a > -4",
    "x ~ Gamma(2, 1); observe [0.5, 1.2] ~ Uniform(0, x)",
]
NESTED = [
    "a ~ Normal(0, 1); x ~ Truncated(Gamma(2, 1), lower=a)",
    "x ~ Truncated(Normal(0, 1), lower=[0, -inf, -1, -inf], upper=[inf, 1, 2, inf])",
    "a ~ Gamma(5, 5); x ~ Pareto(3, a)",
    "a ~ Gamma(9, 3); x ~ Dirichlet(a * [[1, 2, 3], [2, 2, 1]])",
    "a ~ Gamma(5, 5); x ~ HalfNormal(a, size=2)",
]
HIERARCHIES = [
    "m ~ Normal(0, 1); s ~ Gamma(5, 5); x ~ Normal(m, s, size=2)",
    "s ~ Gamma(5, 5); x ~ StudentT(5, 1, s)",
    "s ~ Gamma(5, 5); x ~ LogNormal(0, s)",
    "z ~ Normal(0, 1, size=2); s ~ Gamma(5, 5); x = s * z",
    "s ~ Gamma(5, 5); x ~ MultivariateNormal([s, 0], [[1 + s, 0.5], [0.5, 1]])",
    "z ~ Normal(0, 1, size=2); s ~ Gamma(5, 5); x = [[s, 0], [1, s], [s, 1]] @ z",
]
COUNT = 20_000


def weighted_moments(log_weights, values):
    """Unnormalised, with their variances. The values are squashed so that all have moments."""
    values = np.nan_to_num(np.arctan(np.hstack([value.reshape(COUNT, -1) for value in values])))
    weighted = np.exp(log_weights)[:, None] * np.column_stack([np.ones(COUNT), values, values**2])
    return weighted.mean(axis=0), weighted.var(axis=0) / COUNT


@pytest.mark.parametrize("model", SIMPLE + BOUNDED + NESTED + HIERARCHIES)
@np.errstate(all="ignore")
def test_a_space_is_the_same_posterior(model):
    generator = np.random.default_rng(0)
    terms = terms_of(f"{model}; observe 0.7 + 0 * x ~ Logistic(x, 0.5)")
    easier, substitution = rewritten(terms)
    space = Space.feasible(easier, draws_under(easier))
    assert bool(space.layout.limits) == (model in BOUNDED)
    if model in HIERARCHIES:
        space = preconditioning.partly_centred(space, find_modes(space, generator, Deadline()), Deadline())
    points, outcomes = space.reference.run(COUNT, generator=generator)

    objective, steps = Objective(space.posterior), 1e-6 * np.eye(space.position.size)
    differences = objective.log_density(points[:5, None] + steps) - objective.log_density(
        points[:5, None] - steps
    )
    np.testing.assert_allclose(objective.gradient(points[:5]), differences / 2e-6, rtol=1e-5, atol=1e-6)

    parts = space.tempered.parts(points, outcomes)
    np.testing.assert_allclose(POSTERIOR.log_density(parts), objective.log_density(points), atol=1e-8)
    # A proposal that knows nothing of the reference tests the density itself.
    wide = stats.multivariate_t(np.median(points, axis=0), np.cov(np.clip(points, -9, 9).T), df=3, seed=1)
    others = wide.rvs(COUNT).reshape(points.shape)
    originals = Tape([substitution(each) for each in draws_under(terms)], space.draws)
    truth, *values = Tape([grand_total(terms), *draws_under(terms)]).run(COUNT, generator=generator)
    expected, variance = weighted_moments(truth, values)
    for at, log_proposal in ((points, parts[:, REFERENCE]), (others, wide.logpdf(others))):
        values = originals.run(COUNT, space.values.run(COUNT, [at, outcomes]))
        found, own_variance = weighted_moments(objective.log_density(at) - log_proposal, values)
        assert np.all(np.abs(found - expected) < 4.5 * np.sqrt(variance + own_variance))
