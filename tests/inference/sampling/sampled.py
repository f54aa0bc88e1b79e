"""Runs the sampler on a program's raw evidence, and compares its estimates with the truth."""

import numpy as np
from interpreter.harness import interpret

from ppl.graph.stochastic import origin_of
from ppl.inference.estimators.weights import GROUPS, standard_error
from ppl.inference.sampling.sampler import sample
from ppl.options import Options


def terms_of(text, **data):
    return interpret(text, data).evidence.terms()


def sampled(text, data=None, **options):
    return sample(terms_of(text, **data or {}), Options(**{"ess": 1000, "max_time": 120, **options}))


def values_of(particles, name):
    return next(v for each, v in zip(particles.draws, particles.values) if origin_of(each).name == name)


def mean_and_error(particles, x):
    kept = (particles.groups != np.arange(-1, GROUPS)[:, None]) * particles.weights
    estimates = kept @ x / kept.sum(axis=1)
    return estimates[0], standard_error(estimates)


def assert_mean(particles, x, truth):
    mean, error = mean_and_error(particles, x)
    assert not particles.problems
    assert abs(mean - truth) < 4.5 * error
    assert error < 0.1 * np.sqrt(mean_and_error(particles, (x - mean) ** 2)[0])


def assert_evidence(particles, truth):
    error = standard_error(particles.log_evidence)
    assert abs(particles.log_evidence[0] - truth) < 4.5 * error + 1e-9
    assert error < 0.1


def used(particles, words):
    return any(words in step for step in particles.steps)
