"""Prior particles stay joint draws as they are extended, dropped and made again."""

import numpy as np
import pytest

from ppl.distributions.registry import FAMILIES
from ppl.graph.node import ONE, ZERO
from ppl.graph.stochastic import Origin, draw
from ppl.inference.prior_sampling import PriorParticles


def test_a_random_walk_keeps_its_variances():
    count, walk = 2000, [ZERO]
    particles = PriorParticles(count, np.random.default_rng(0))
    for _ in range(30):
        walk.append(draw(FAMILIES["Normal"], [walk[-1], ONE], (50,), Origin()))
        latest = particles.values(walk[-1])
    error = 4 * np.sqrt(2 / (50 * count))
    assert latest.var() == pytest.approx(30, rel=error)
    assert np.array_equal(particles.values(walk[-1]), latest)
    assert particles.values(walk[-1] - walk[1]).var() == pytest.approx(29, rel=error)
