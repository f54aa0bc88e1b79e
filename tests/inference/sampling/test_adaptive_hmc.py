"""The few-chain sampler, against posteriors that are known by quadrature or in closed form."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from inference.sampling.sampled import assert_evidence, assert_mean, sampled, terms_of, used, values_of
from scipy import stats
from scipy.special import logsumexp
from threadpoolctl import threadpool_info, threadpool_limits

import ppl
from ppl.compiler import jit
from ppl.graph.traverse import draws_under
from ppl.inference.density.reparameterisation import rewritten
from ppl.inference.density.space import Space
from ppl.inference.density.target import Objective
from ppl.inference.enumeration.marginalisation import Marginalisation, particle_lowering
from ppl.inference.jobs import Job
from ppl.inference.sampling.adaptive_hmc import driver
from ppl.inference.sampling.adaptive_hmc.density import Density
from ppl.inference.sampling.adaptive_hmc.recentring import recentred
from ppl.inference.threads import one_blas_thread
from ppl.options import Options

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")

GROUP = np.arange(60) % 20
Y = 3 + np.random.default_rng(0).normal(0, 0.6, 20)[GROUP] + np.random.default_rng(1).normal(0, 0.5, 60)
DATA = {"y": Y, "g": GROUP}
HIERARCHY = """
m ~ Normal(0, 10)
s ~ HalfNormal(1)
a ~ Normal(0, s, size=20)
observe y ~ Normal(m + a[g], 0.5)
"""


def hierarchy_by_quadrature():
    """The mean of s, and the log evidence."""
    grid, shared = np.linspace(0.005, 3, 300), GROUP[:, None] == GROUP
    logs = [stats.multivariate_normal.logpdf(Y, cov=100 + s * s * shared + np.eye(60) / 4) for s in grid]
    logs += stats.halfnorm.logpdf(grid) + np.log(grid[1] - grid[0])
    return grid @ np.exp(logs - logsumexp(logs)), logsumexp(logs)


def space_of(terms):
    terms, _ = rewritten(terms)
    return Space.feasible(terms, draws_under(terms))


def by_hmc(text, **options):
    with np.errstate(all="ignore"), Job(Options(ess=500, **options)) as job:
        return driver.by_hmc(job, space_of(terms_of(text))), job.steps


def test_a_hierarchy_and_its_evidence():
    found, (mean, log_evidence) = sampled(HIERARCHY, DATA), hierarchy_by_quadrature()
    assert found.algorithm == "HMC"
    assert used(found, "R-hat")
    assert_mean(found, values_of(found, "s"), mean)
    assert_evidence(found.with_evidence(), log_evidence)


def test_an_executor_gives_the_same_draws():
    with ThreadPoolExecutor(2) as executor:
        alone, shared = (sampled(HIERARCHY, DATA, ess=400, executor=each) for each in (None, executor))
    np.testing.assert_array_equal(values_of(alone, "a"), values_of(shared, "a"))


def test_without_llvmlite_the_other_samplers_answer(monkeypatch):
    monkeypatch.setattr(jit, "is_available", lambda: False)
    found = sampled(HIERARCHY, DATA, ess=400)
    assert found.algorithm != "HMC"
    assert_mean(found, values_of(found, "s"), hierarchy_by_quadrature()[0])


def test_separate_modes_are_declined():
    found, steps = by_hmc("x ~ Normal(0, 3, size=40)\nobserve 4 ~ Normal(x[7]^2, 0.1)")
    assert found is None
    assert steps[-1].startswith("Markov chains")


def test_a_wall_through_the_posterior_is_declined_for_its_divergences():
    found, steps = by_hmc("x ~ Normal(0, 1, size=3)\nobserve sum(x^2) < 6")
    assert found is None
    assert "diverging" in steps[-1] or "short steps" in steps[-1]


def test_a_plateau_far_out_along_a_flat_prior_is_declined():
    found, steps = by_hmc("x ~ Flat()\nz ~ Normal(0, 1)\nfactor log(exp(-(x - z)^2) + 1e-9 * (abs(x) > 1e3))")
    assert found is None
    assert "flat prior" in steps[-1]


HIERARCHIES = {
    "crossed": HIERARCHY + "t ~ HalfNormal(1)\nb ~ Normal(0, t, size=3)\n"
    "observe y ~ Normal(m + a[g] + b[g % 3], 1)",
    "walk": "s ~ HalfNormal(1)\nm ~ Normal(0, 5)\nh[0] ~ Normal(0, s)\n"
    "for t in 1..5 { h[t] ~ Normal(h[t - 1], s) }\nobserve [3, 5, 4, 9, 12, 8] ~ Poisson(exp(m + h))",
    "vector": "s ~ HalfNormal(1)\nz ~ Normal(0, 1, size=2)\n"
    "observe [30, 5] ~ Poisson(exp(cholesky([[1, 0.5], [0.5, 1]] * (1 + s)) @ z))",
    "vectors": "s ~ HalfNormal(1)\nv ~ MultivariateNormal([0, 1], [[1, 0.5], [0.5, 1]] * (1 + s), size=2)\n"
    "observe [[30, 5], [2, 9]] ~ Poisson(exp(v))",
}


@pytest.mark.parametrize("name", HIERARCHIES)
def test_recentring_is_a_change_of_variables(name):
    plain = Density(space_of(terms_of(HIERARCHIES[name], **DATA)))
    size = plain.space.position.size
    rows = np.random.default_rng(0).normal(0, 0.5, (40, size))
    with np.errstate(all="ignore"):
        density, positions, _ = recentred(plain.space, plain.evaluator, rows, rows[:3])
    np.testing.assert_allclose(density.in_space(positions), rows[:3], atol=1e-9)
    steps = 1e-5 * np.eye(size)
    jacobians = [(density.in_space(x + steps) - density.in_space(x - steps)) / 2e-5 for x in positions]
    expected = Objective(plain.space.posterior).log_density(rows[:3]) + np.linalg.slogdet(jacobians)[1]
    np.testing.assert_allclose(density.evaluator.log_density_and_gradient(positions)[0], expected, atol=1e-5)


@pytest.mark.parametrize(("family", "inflation"), [("Normal(", 1), ("StudentT(10,", 10 / 8)])
def test_short_vectors_keep_their_law_when_unpacked(family, inflation):
    text = f"""
    s ~ Uniform(1, 2)
    v ~ Multivariate{family} [0, 1, 2], [[2, 1, -1], [1, 2, 0.5], [-1, 0.5, 3]] * s, size=2)
    observe 0 ~ Normal(sum(v) * 1e-6, 1)
    """
    found = sampled(text, ess=20_000)
    v = values_of(found, "v")[:, 1] - np.arange(3)
    for i, j, covariance in ((0, 0, 2), (0, 1, 1), (0, 2, -1), (1, 2, 0.5), (2, 2, 3)):
        assert_mean(found, v[:, i] * v[:, j], 1.5 * inflation * covariance)


SUMS = {
    "plate": "p ~ Beta(2, 2)\nm ~ Normal(0, 1)\nz ~ Bernoulli(p, size=60)\nobserve y ~ Normal(m + 3 * z, 1)",
    "chain": "p ~ Beta(2, 2)\nm ~ Normal(0, 1)\nz[0] ~ Bernoulli(0.5)\n"
    "for t in 1..9 { z[t] ~ Bernoulli(p if z[t - 1] else 0.2) }\nobserve y[:10] ~ Normal(m + 3 * z, 1)",
    "total": "p ~ Beta(2, 2)\nm ~ Normal(0, 1)\nz ~ Binomial(2, p, size=4)\n"
    "observe 3 ~ Poisson(exp(m) * sum(z))",
}


@pytest.mark.parametrize("name", SUMS)
def test_a_compiled_sum_over_discrete_draws_matches_the_tape(name):
    terms = terms_of(SUMS[name], **DATA)
    with np.errstate(all="ignore"):
        density = Density(space_of(Marginalisation(particle_lowering(), terms).in_place_of(terms)))
    points = np.random.default_rng(0).normal(0, 3, (8, 2))
    expected = Objective(density.space.posterior).log_density_and_gradient(points)
    assert not density.evaluator.program.has_foreign_calls
    for found, wanted in zip(density.evaluator.log_density_and_gradient(points), expected):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)


COUNTS = "s ~ HalfNormal(1)\na ~ Normal(0, s, size=20)\nobserve 9 * ones(20) ~ Poisson(exp(a))"


def test_a_run_that_never_arrived_gives_no_number(monkeypatch):
    monkeypatch.setattr(driver, "by_hmc", lambda job, space, _: driver._never_arrived(job, space))
    with pytest.warns(UserWarning, match="had not reached the posterior"):
        means, summary = map(ppl.infer(COUNTS).query, ("E(a[:2])", "s"))
    assert np.isnan(means.value).tolist() == [True, True]
    assert np.isnan([summary.mean, summary.sd, *summary.interval]).all()
    assert (summary.reliable, summary.algorithm) == (False, "HMC")


def test_only_a_size_that_the_user_gave_is_held_to():
    assert (Options().ess, Options().least_ess, Options(ess=4000).least_ess) == (4000, 400, 4000)


def test_blas_has_one_thread_while_sampling_and_its_own_afterwards():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}

    with threadpool_limits(2):
        before = counts()
        with one_blas_thread(), one_blas_thread():
            assert counts() <= {1}
        assert counts() == before


def test_a_small_model_is_sampled_without_the_compiler():
    script = (
        "import json, sys, ppl\n"
        "found = ppl.infer('x ~ Cauchy(0, 1)\\nobserve 9 ~ Normal(x, 0.1)', method='importance')\n"
        "found = found.query('E(x)')\n"
        "print(json.dumps([found.algorithm, 'llvmlite' in sys.modules]))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert json.loads(printed) == ["importance sampling", False]
