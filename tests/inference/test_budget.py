"""Which method is chosen depends on counted work alone, and the clock only ends a run."""

import itertools
import math

import numpy as np
import pytest

import ppl
from ppl import clock
from ppl.graph.node import constant
from ppl.inference.budget import Budget
from ppl.inference.enumeration.elimination.bucket_tree import UpwardPass
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.enumeration.lowering.tables import Slot, Table
from ppl.inference.errors import TooLargeError
from ppl.options import Options

EPIDEMIC = """
S = 199; I = 1
for t in 1..30 { n ~ Binomial(S, 1 - 0.998^I); r ~ Binomial(I, 0.2); S -= n; I += n - r }
query E(S)
"""
RUIN = "x = 5; while 0 < x < 10 { x += 1 if sample(Bernoulli(0.5)) else -1 }; query P(x == 10)"
DICE = "a ~ DiscreteUniform(1, 6); b ~ DiscreteUniform(1, 6); observe a + b > 9; query P(a == 6)"


@pytest.fixture
def stopped_clock(monkeypatch):
    monkeypatch.setattr(clock, "monotonic", lambda: 0.0)


@pytest.mark.usefixtures("stopped_clock")
def test_an_unaffordable_plan_is_sampled_and_says_why():
    generator, healthy, ill = np.random.default_rng(0), np.full(40_000, 199), np.full(40_000, 1)
    for _ in range(30):
        new, recovered = generator.binomial(healthy, 1 - 0.998**ill), generator.binomial(ill, 0.2)
        healthy, ill = healthy - new, ill + new - recovered
    posterior = ppl.infer(EPIDEMIC, max_time=2)
    (result,) = posterior.results
    assert (result.method, result.reliable) == ("importance", True)
    assert abs(result.value - healthy.mean()) < 4 * math.hypot(result.mcse, healthy.std() / 200)
    assert "more work than --max-time allows" in posterior.explain()


@pytest.mark.usefixtures("stopped_clock")
@pytest.mark.parametrize("seconds", [0.1, 2, 60])
def test_a_modest_exact_answer_needs_no_more_time(seconds):
    (result,) = ppl.infer(RUIN, max_time=seconds).results
    assert (result.method, result.reliable) == ("enumeration", True)
    assert result.value == pytest.approx(0.5, rel=1e-9)


@pytest.mark.parametrize("step", [(Lowering, "_combine"), (UpwardPass, "_eliminate")])
def test_running_out_of_memory_falls_back_to_sampling(step, monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    monkeypatch.setattr(*step, fail)
    posterior = ppl.infer(DICE)
    (result,) = posterior.results
    assert result.method == "importance"
    assert abs(result.value - 0.5) < 4 * result.mcse
    assert "ran out of memory" in posterior.explain()
    with pytest.raises(ppl.PplError, match=r"no exact answer.*memory"):
        ppl.infer(DICE, method="exact")


def test_the_clock_ends_a_run_at_its_line(monkeypatch):
    monkeypatch.setattr(clock, "monotonic", itertools.count(step=0.01).__next__)
    with pytest.raises(ppl.PplError, match="the time ran out") as error:
        ppl.infer("x = 0\nfor i in 1..100000 { x = (x + i) % 7 }", max_time=1)
    assert error.value.line == 2


def test_answers_are_kept_when_the_time_runs_out(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(clock, "monotonic", lambda: now[0])

    def slow(x):
        now[0] = 100.0
        return x

    text = "d ~ DiscreteUniform(1, 6); query E(d); query E(slow(2) * d * d); query Var(d)"
    with pytest.warns(ppl.PplWarning, match="the time ran out"):
        first, *others = ppl.infer(text, functions={"slow": slow}).results
    assert first.reliable and first.value == pytest.approx(3.5)
    assert [(each.reliable, math.isnan(each.value)) for each in others] == [(False, True)] * 2


def test_exact_work_reports_progress(monkeypatch):
    monkeypatch.setattr(clock, "monotonic", itertools.count(step=0.01).__next__)
    heard = []
    ppl.infer("x = 0; for i in 1..500 { x = (x + i) % 7 }", progress=lambda *given: heard.append(given))
    fractions = [fraction for _, fraction in heard]
    assert len(fractions) > 5
    assert fractions == sorted(fractions)


def test_time_is_kept_back_to_weigh_a_huge_sample():
    usual, huge = (clock.allotted(Options(max_time=4, ess=ess)).max_time for ess in (4000, 10**7))
    assert usual > 3.7
    assert 1.5 < huge <= 2


@pytest.mark.usefixtures("stopped_clock")
def test_no_more_independent_draws_are_made_than_there_is_time_to_summarise():
    text = "x ~ Normal(0, 1, size=8); query E(max(x))"
    with pytest.warns(ppl.PplWarning, match="fewer draws than --ess"):
        posterior = ppl.infer(text, method="importance", ess=10**8, max_time=0.5)
    assert posterior.results[0].ess < 10**6


def test_sorting_a_large_table_of_reals_counts_as_work():
    count = 2**20 + 2
    budget = Budget(2 * count)
    lowering = Lowering(2**26, 46.0, budget=budget)
    slots, values = (Slot(lowering.new_variable(count), count),), np.arange(count) % 5
    with budget.attempt():
        assert lowering.compressed(Table(slots, constant(values * 1.0))).cells == 5
        with pytest.raises(TooLargeError):
            lowering.compressed(Table(slots, constant(values / 7)))
