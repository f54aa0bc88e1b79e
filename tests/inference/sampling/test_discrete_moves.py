"""Each move, made again and again on draws from the prior, must leave them so, and must move them."""

import numpy as np
from inference.sampling.sampled import terms_of
from scipy import stats

from ppl.graph.traverse import draws_under
from ppl.inference.density.space import Layout, Space
from ppl.inference.sampling import jumps, smc
from ppl.inference.sampling.population import Kernels

COUNT = 4000


def at_the_prior(text):
    terms = terms_of(text)
    kernels = Kernels.of(Space(terms, draws_under(terms), Layout(non_centre=False)), None)
    return kernels, smc.initial_population(kernels, COUNT, np.random.default_rng(0))


def test_moves_of_a_partition_keep_the_law_of_the_number_of_clusters():
    kernels, population = at_the_prior("""
        mu ~ Normal([0, 1, 2, 3, 4], 3)
        sizes = zeros(5)
        k = 0
        for i in 0..4 {
            z ~ Categorical(weights=[sizes[j] + (j == k) for j in 0..4])
            k += z == k
            sizes = [sizes[j] + (j == z) for j in 0..4]
            observe 0 ~ Cauchy(mu[z], 1)
        }
    """)
    before = population.outcomes.max(axis=1)
    for item in [*range(5)] * 6:
        moved = kernels.partition.moved(item, population.position, population.outcomes, population.generator)
        population._jump(kernels, *moved, 0.0)
    after = population.outcomes.max(axis=1).astype(int)
    stirling = np.array([24, 50, 35, 10, 1])
    assert stats.chisquare(np.bincount(after), COUNT * stirling / 120).pvalue > 1e-4
    assert np.abs(population.position.mean(axis=0) - np.arange(5)).max() < 4.5 * 3 / np.sqrt(COUNT)
    assert abs(np.corrcoef(before, after)[0, 1]) < 0.2


def test_an_indicator_flips_with_its_coefficient():
    kernels, population = at_the_prior("""
        on ~ Bernoulli(0.3, size=2)
        w ~ Normal(0, where(on, 1, 0.001))
        observe 0 ~ Cauchy(sum(w), 1)
    """)
    before = population.outcomes
    found = jumps.partners(kernels.sites, population.position, before, [])
    assert [(each.indicator, each.coordinate) for each in found] == [(0, 0), (1, 1)]
    for partner in found:
        population._jump(kernels, *partner.flipped(population.position, population.outcomes))
    assert abs(population.outcomes.mean() - 0.3) < 4.5 * np.sqrt(0.21 / 2 / COUNT)
    assert (population.outcomes != before).mean() > 0.5
