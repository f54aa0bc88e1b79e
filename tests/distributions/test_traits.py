"""What a family states about itself is true of its density."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ppl.distributions.family import Support
from ppl.distributions.registry import FAMILIES, VARIANTS

EVERY = {**FAMILIES, **VARIANTS}


def those(holds):
    return pytest.mark.parametrize("family", [each for each in EVERY.values() if holds(each)], ids=repr)


def example(family):
    """Parameters, and some values of the support."""
    parameters = [np.array(parameter.example, dtype=float) for parameter in family.parameters]
    source = family if family.proper else FAMILIES["Uniform"]
    return parameters, source.sample(np.random.default_rng(1), (20,), *parameters)


@those(lambda family: not family.event_rank and (family.scale_at, family.rate_at) != (None, None))
def test_a_location_shifts_and_a_scale_stretches(family):
    parameters, x = example(family)
    standard = list(parameters)
    neutral = {family.location_at: 0.0, family.scale_at: 1.0, family.rate_at: 1.0}
    location, scale, rate = (
        default if at is None else parameters[at]
        for at, default in ((family.location_at, 0), (family.scale_at, 1), (family.rate_at, 1))
    )
    for at in neutral.keys() - {None}:
        standard[at] = neutral[at]
    expected = family.log_density((x - location) * rate / scale, *standard) + np.log(rate / scale)
    assert_allclose(family.log_density(x, *parameters), expected)


@those(lambda family: family.gaussian)
def test_a_gaussian_is_its_location_plus_its_scale_times_standard_noise(family):
    parameters, x = example(family)
    factor = np.atleast_2d(parameters[family.scale_at])
    expected = stats.multivariate_normal(parameters[family.location_at], factor @ factor.T).logpdf(x)
    assert_allclose(family.log_density(x, *parameters), expected)


@those(lambda family: family.symmetric)
def test_symmetry_is_about_the_location(family):
    parameters, x = example(family)
    mirrored = 2 * parameters[family.location_at] - x
    assert_allclose(family.log_density(mirrored, *parameters), family.log_density(x, *parameters))


@those(lambda family: family.log_family)
def test_the_log_follows_the_log_family(family):
    parameters, x = example(family)
    assert_allclose(family.log_cdf(x, *parameters), family.log_family.log_cdf(np.log(x), *parameters))


@those(lambda family: family.categorical)
def test_a_categorical_value_indexes_its_probabilities(family):
    (p,), x = example(family)
    assert_allclose(family.log_density(x, p), np.log(p[x.astype(int)]))


@those(lambda family: family.truncated)
def test_narrowing_the_bounds_only_rescales_the_density(family):
    parameters, _ = example(family)
    x = np.linspace(0.1, 0.9, 5)
    change = family.log_density(x, *parameters[:-2], 0, 1) - family.log_density(x, *parameters)
    assert_allclose(change, change[0])
    assert family.log_density(1.1, *parameters[:-2], 0, 1) == -np.inf


@those(lambda family: family.support_kind is not Support.INTERVAL and not family.discrete)
def test_the_kind_of_support(family):
    parameters, x = example(family)
    if family.support_kind is Support.SIMPLEX:
        assert_allclose(x.sum(axis=-1), 1)
    elif family.support_kind is Support.ORDERED:
        assert (np.diff(x) > 0).all()
        assert (family.log_density(x[:, ::-1], *parameters) == -np.inf).all()
    elif family.event_rank == 2:
        assert (x == x.mT).all() and (np.linalg.eigvalsh(x) > 0).all()
        assert (family.log_density(-x, *parameters) == -np.inf).all()
        is_scaled = np.isfinite(family.log_density(2 * x, *parameters))
        assert (is_scaled == (family.support_kind is Support.DEFINITE)).all()
    else:
        assert np.isfinite(family.log_density(-50 * x, *parameters)).all()


def test_a_variant_is_written_as_its_family():
    renamed = {name: family.written_name for name, family in EVERY.items() if family.written_name != name}
    assert renamed == {
        "BernoulliLogit": "Bernoulli",
        "BinomialLogit": "Binomial",
        "CategoricalLogit": "Categorical",
        "PoissonLog": "Poisson",
        "NegativeBinomialMean": "NegativeBinomial",
    }
