import numpy as np
import pytest
from inference.optimisation.test_optimiser import fitted, flat

from ppl.inference.optimisation import multistart

TIMES = 1.7 * np.arange(30) + 3 * np.sin(np.arange(30) ** 2)
SINUSOID = (
    "w ~ Uniform(0, 100); a ~ Flat(size=2); observe y ~ Normal(a[0] * sin(w * t) + a[1] * cos(w * t), 0.3)"
)


def test_the_frequency_of_a_sinusoid():
    y = np.sin(61.3 * TIMES + 1) + np.random.default_rng(0).normal(0, 0.2, len(TIMES))
    grid = np.arange(0.01, 100, 0.002)
    waves = np.stack([wave(np.outer(grid, TIMES)) for wave in (np.sin, np.cos)], axis=1)
    explained = np.vecdot(waves @ y, np.linalg.solve(waves @ waves.mT, (waves @ y)[..., None])[..., 0])
    fit = fitted(SINUSOID, t=TIMES, y=y)
    assert not fit.problems
    assert flat(fit.values)[0] == pytest.approx(grid[explained.argmax()], abs=0.002)


def test_a_best_that_is_not_found_again_is_flagged(monkeypatch):
    monkeypatch.setattr(multistart, "_ROUNDS", 1)
    monkeypatch.setattr(multistart, "_MOST_STARTS", 16)
    (problem,) = fitted(SINUSOID, t=100 * TIMES, y=np.random.default_rng(0).normal(size=len(TIMES))).problems
    assert "only a local maximum" in problem
