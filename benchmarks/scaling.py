"""Start-up, and how time and memory follow a model's size, its spelling and the number of cores."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import PPL, heading, row, script, timed
from models import REGRESSION, binary, line

DISCRETE = "a ~ Bernoulli(0.3); b ~ Binomial(3, 0.2 + 0.5 * a); query P(a | b == 2)"


def model(name, size):
    return timed(script("models.py", name, size), limit=120, repeats=2)


def shown(run):
    if run.output is None:
        return str(run)
    return f"{run.output['seconds']:.2f} s, {run.megabytes:,.0f} MB" + (
        "" if run.output["reliable"] else ", flagged"
    )


def startup(_):
    heading("Start-up", "what", "time", "ratio")
    imports = timed([sys.executable, "-c", "import numpy, scipy.special, lark"], repeats=15)
    row("`import numpy, scipy.special, lark`", f"{imports.seconds:.3f} s", "1")
    coin = ["-e", "x ~ Beta(2, 2); observe y ~ Bernoulli(x)", "--set", "y=1,0,1"]
    for title, arguments in (("the coin, whole process", coin), ("a small discrete model", ["-e", DISCRETE])):
        run = timed([*PPL, *arguments], repeats=15)
        row(title, f"{run.seconds:.3f} s", f"{run.seconds / imports.seconds:.2f}")
    probe = f"import ppl, sys; ppl.infer({DISCRETE!r}); print('scipy' in sys.modules)"
    row(
        "that model imports SciPy",
        subprocess.check_output([sys.executable, "-c", probe], text=True).strip(),
        "",
    )
    latencies = timed(script("models.py"), repeats=1).output
    row("a second `infer` of the coin", f"{latencies['infer']:.2f} ms", "")
    row("a query in a session", f"{latencies['query']:.2f} ms", "")


def structure(_):
    heading("Structure", "model", "size", "inference", "method")
    for name, size in {
        "sum of dice": 1000,
        "noisy-or": 1000,
        "cipher key": 10_000,
        "logistic regression": 100_000,
        "logistic regression in 50 groups": 2000,
        "Poisson random effects": 100,
    }.items():
        run = model(name, size)
        row(name, f"{size:,}", shown(run), run.output and run.output["method"])
    with tempfile.TemporaryDirectory() as folder:
        path, data = Path(folder) / "rows.csv", line(10**6)
        np.savetxt(
            path, np.column_stack(list(data.values())), "%.6f", ",", header=",".join(data), comments=""
        )
        run = timed([*PPL, "-e", REGRESSION + "observe y ~ Normal(a + b * x, s)", "--data", path])
    row("regression from CSV, whole process", f"{10**6:,}", run, run.output["results"][0]["method"])


def growth(_):
    heading("Growth", "model", "size", "inference", "ten times the size", "ratio of times")
    for name, size in {
        "hidden Markov model": 500,
        "Kalman smoother": 1000,
        "Bernoulli observations": 100_000,
        "regression on 20 columns": 10_000,
        "hierarchy of groups": 100,
        "program lines": 1000,
        "a query after each observation": 200,
    }.items():
        small, large = model(name, size), model(name, 10 * size)
        ratio = small.output and large.output and f"{large.output['seconds'] / small.output['seconds']:.1f}"
        row(name, f"{size:,}", shown(small), shown(large), ratio)


def loops(_):
    heading("Loops against arrays", "model", "rows", "array", "loop", "ratio")
    for name, size in {"regression": 100_000, "mixture": 2000}.items():
        array, loop = model(f"{name}, array", size), model(f"{name}, loop", size)
        row(
            name,
            f"{size:,}",
            shown(array),
            shown(loop),
            f"{loop.output['seconds'] / array.output['seconds']:.2f}",
        )


def cores(_):
    heading("Cores", "one worker", "two workers", "speed-up", "same answer")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.json"
        path.write_text(json.dumps({name: column.tolist() for name, column in binary(10_000).items()}))
        text = "a ~ Normal(0, 5); b ~ Normal(0, 5); observe y ~ Bernoulli(logit=a + b * x)"
        one, two = (
            timed([*PPL, "-e", text, "--data", path, "--ess", 100_000, "--workers", n], 120) for n in (1, 2)
        )
    row(
        f"{one.seconds:.1f} s",
        f"{two.seconds:.1f} s",
        f"{one.seconds / two.seconds:.2f}",
        one.output == two.output,
    )
