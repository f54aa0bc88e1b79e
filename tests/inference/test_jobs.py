"""The answer for a seed is the same wherever its runs are made."""

import multiprocessing.connection
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from inference.sampling.sampled import sampled, used

import ppl
from ppl.inference import jobs
from ppl.inference.sampling import chains

WEIGHED = "x ~ Normal(0, 1); observe 9 ~ Normal(x, 0.1)"
ANNEALED = "n ~ Poisson(3); observe 20 ~ Normal(n, 1.5)"
MODELS = [(WEIGHED, 60_000), (ANNEALED, 1000)]


def assert_same(a, b):
    for one, other in zip([a.weights, a.log_evidence, *a.values], [b.weights, b.log_evidence, *b.values]):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize(("model", "ess"), MODELS)
def test_threads_processes_and_pauses_change_nothing(model, ess, monkeypatch):
    alone = sampled(model, ess=ess, seed=3)
    monkeypatch.setattr(jobs, "_WORTH_A_POOL", 0)
    monkeypatch.setattr(chains, "_TASK_SECONDS", 0.005)
    with ThreadPoolExecutor(2) as executor:
        assert_same(alone, sampled(model, ess=ess, seed=3, executor=executor))
    others, children = set(multiprocessing.active_children()), set()
    pooled = sampled(
        model,
        ess=ess,
        seed=3,
        workers=2,
        progress=lambda *_: children.update(multiprocessing.active_children()),
    )
    assert_same(alone, pooled)
    assert len(children - others) == 2 and set(multiprocessing.active_children()) <= others


def test_a_deadline_abandons_its_block_only_at_an_interruption_point():
    reached = []
    with jobs.Deadline(0.0).enforced():
        reached.append("before")
        with jobs.Deadline().enforced():
            jobs.interruption_point()
            reached.append("inner")
        jobs.interruption_point()
        reached.append("after")
    jobs.interruption_point()
    assert reached == ["before", "inner"]


@pytest.mark.usefixtures("without_quadrature")
@pytest.mark.parametrize("query", ["E(s)", "Median(s)", "MAP(m, s)", "LogEvidence()"])
def test_with_no_time_at_all_an_answer_is_flagged(query, monkeypatch):
    monkeypatch.setattr(jobs.Deadline, "allows", lambda *_: False)
    model = ppl.Model(
        f"m ~ Cauchy(0, 99); s ~ HalfCauchy(99); observe [1, 2, 4] ~ Logistic(m, s); query {query}"
    )
    with pytest.warns(ppl.PplWarning, match="--max-time"):
        assert not model.infer().results[0].reliable


def test_another_seed_gives_other_draws():
    assert sampled(WEIGHED, seed=1).log_evidence[0] != sampled(WEIGHED, seed=2).log_evidence[0]


def test_a_function_that_cannot_be_sent_is_run_here(monkeypatch):
    monkeypatch.setattr(jobs, "_WORTH_A_POOL", 0)
    model = ppl.Model(
        "x ~ Normal(0, 1); observe 9 ~ Normal(f(x), 0.1); query E(x)", functions={"f": lambda x: 2 * x}
    )
    alone, pooled = (model.infer(ess=60_000, workers=workers).results[0].value for workers in (1, 2))
    assert alone == pooled


def test_an_interrupt_passes_through_and_ends_the_workers(monkeypatch):
    monkeypatch.setattr(jobs, "_WORTH_A_POOL", 0)
    others, children = set(multiprocessing.active_children()), set()

    def interrupt(stage, fraction):
        assert 0 <= fraction <= 1
        if stage == "annealing":
            children.update(set(multiprocessing.active_children()) - others)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sampled(ANNEALED, workers=2, progress=interrupt)
    for child in children:
        multiprocessing.connection.wait([child.sentinel], 60)
    assert children and all(multiprocessing.connection.wait([child.sentinel], 0) for child in children)


def test_an_executor_that_has_stopped_is_an_error():
    with ThreadPoolExecutor(1) as executor:
        pass
    with pytest.raises(ppl.PplError, match="worker"):
        sampled(WEIGHED, executor=executor)


def test_a_dask_worker_is_killed_in_mid_run():
    distributed = pytest.importorskip("distributed")
    killed = []

    def kill_one(stage, _):
        if stage == "annealing" and not killed:
            killed.append(cluster.workers[0].pid)
            os.kill(killed[0], signal.SIGTERM if os.name == "nt" else signal.SIGKILL)

    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        found = sampled(ANNEALED, executor=client.get_executor(pure=False), progress=kill_one)
    assert killed and used(found, "annealed")
    assert_same(found, sampled(ANNEALED))


POOLED = f"""
import multiprocessing, ppl
from ppl.inference import jobs
jobs._WORTH_A_POOL = 0
model = ppl.Model("{WEIGHED}; query E(x)")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the workers must be forked")
def test_workers_end_with_their_parent():
    script = f"""{POOLED}
def end(*_):
    if multiprocessing.active_children():
        import os, signal
        os.kill(os.getpid(), signal.SIGKILL)
model.infer(method="importance", ess=10**6, workers=2, progress=end)
"""
    # The workers share the pipe, so it closes only when they have ended too.
    done = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, timeout=60, check=False)
    assert done.returncode == -signal.SIGKILL


def test_spawned_workers_need_a_main_guard(tmp_path):
    script = tmp_path / "unguarded.py"
    call = 'jobs._start_method = lambda: "spawn"\nmodel.infer(method="importance", ess=10**5, workers=2)'
    script.write_text(POOLED + call)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120, check=False)
    own = [line for line in done.stderr.splitlines() if "resource_tracker" not in line]  # it may write last
    assert done.returncode and 'if __name__ == "__main__"' in own[-1]
