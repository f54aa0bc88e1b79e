"""The transforms of matrices and ordered vectors, against their families' densities and draws."""

import numpy as np
import pytest
from compiler.comparison import assert_matches_tape
from numpy.testing import assert_allclose
from scipy import stats

from ppl.distributions.registry import FAMILIES, LKJ, Ordered, Truncated
from ppl.graph import build
from ppl.graph.node import apply, constant
from ppl.graph.stochastic import Input
from ppl.graph.tape import Tape
from ppl.inference.density.transforms import free_shape, unconstrained

FACTOR = [[1.5, 0, 0], [0.5, 1, 0], [-0.3, 0.4, 0.8]]
CASES = [
    (LKJ(2), [1.0]),
    (LKJ(4), [0.7]),
    (FAMILIES["Wishart"], [4.5, FACTOR]),
    (FAMILIES["InverseWishart"], [4.5, FACTOR]),
    (Ordered(FAMILIES["Normal"], 3), [[0.5], [2.0]]),
    (Ordered(FAMILIES["Normal"], 3), [[1.0, -1.0, 0.0], [2.0]]),
    (Ordered(FAMILIES["Gamma"], 3), [[2.0], [1.0]]),
    (Ordered(FAMILIES["Uniform"], 3), [[-1.0], [2.0]]),
    (Ordered(Truncated(FAMILIES["Normal"]), 2), [[0.0], [1.0], [-np.inf], [1.0]]),
]
pytestmark = pytest.mark.parametrize(("family", "parameters"), CASES, ids=lambda each: repr(each)[:30])


@pytest.fixture(autouse=True)
def quiet_floating_point():
    with np.errstate(all="ignore"):
        yield


def transformed(family, parameters):
    shape = family.event_shape(*map(np.shape, parameters))
    z = apply(Input(free_shape(family, shape)))
    return z, unconstrained(family, list(map(constant, parameters)), z, None)


def free_elements(family, x):
    if family.event_rank == 1:
        return x
    return x[(..., *np.tril_indices(x.shape[-1], -isinstance(family, LKJ)))]


def test_the_log_prior_is_the_density_times_the_jacobian(family, parameters):
    z, transform = transformed(family, parameters)
    point, steps = np.random.default_rng(0).normal(size=z.size) / 2, 1e-6 * np.eye(z.size)
    rows = np.vstack([point, point + steps, point - steps])
    values, log_priors = Tape([transform.value, transform.log_prior], [z]).run(len(rows), [rows])
    ahead, behind = np.split(free_elements(family, values)[1:], 2)
    log_jacobian = np.linalg.slogdet((ahead - behind) / 2e-6)[1]
    assert_allclose(log_priors[0], family.log_density(values[0], *parameters) + log_jacobian, atol=1e-7)


def test_the_start_is_a_draw_from_the_prior(family, parameters):
    z, transform = transformed(family, parameters)
    generator = np.random.default_rng(1)
    (starts,) = Tape([transform.start]).run(1500, generator=generator)
    (values,) = Tape([transform.value], [z]).run(len(starts), [starts])
    direct = family.sample(generator, (len(starts),), *parameters)
    assert stats.ks_2samp(*(free_elements(family, x) for x in (values, direct))).pvalue.min() > 1e-3


def test_the_compiled_transform_matches_the_tape(family, parameters):
    def function(z):
        transform = unconstrained(family, list(map(constant, parameters)), z, None)
        return transform.log_prior + build.total(transform.value**2) / 10

    size = transformed(family, parameters)[0].size
    assert_matches_tape(function, np.random.default_rng(2).normal(size=(4, size)))
