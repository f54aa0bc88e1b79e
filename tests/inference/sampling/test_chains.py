"""Where chains cannot cross between modes, whole runs are weighed, and the errors are those between runs."""

import numpy as np
from inference.sampling.sampled import assert_mean, mean_and_error, terms_of, used
from scipy import special

from ppl.graph.traverse import draws_under
from ppl.inference.density.space import Space
from ppl.inference.jobs import Job
from ppl.inference.sampling import chains
from ppl.inference.sampling.population import Population
from ppl.options import Options


@np.errstate(all="ignore")
def annealed(text, ess):
    terms = terms_of(text)
    with Job(Options(ess=ess, max_time=120)) as job:
        return chains.annealed(job, Space.feasible(terms, draws_under(terms)), None)._replace(steps=job.steps)


TWO_MODES = "x ~ Normal(0.2, 1); observe 4 ~ Normal(x^2, 0.2)"
UPPER_SHARE = special.expit(0.4 * 1.9945)


def test_chains_leap_between_modes():
    found = annealed(TWO_MODES, 1000)
    assert used(found, "chains of")
    assert_mean(found, found.values[0] > 0, UPPER_SHARE)


def test_stuck_chains_give_way_to_more_runs(monkeypatch):
    monkeypatch.setattr(Population, "_differential_evolution", lambda *_: ())
    monkeypatch.setattr(chains, "_STUCK_MOVES", 10)
    found = annealed(TWO_MODES, 200)
    assert used(found, "weighed by their evidence") and found.ess >= 200
    assert_mean(found, found.values[0] > 0, UPPER_SHARE)
    independent = np.sqrt(UPPER_SHARE * (1 - UPPER_SHARE) / len(found.weights))
    assert mean_and_error(found, found.values[0] > 0)[1] > independent
