"""After the fit: the whole process's time to open a saved fit and ask it, or to predict many rows from it."""

import tempfile
from pathlib import Path

import numpy as np
from measure import PPL, heading, row, timed

MODEL = """
base ~ Normal(0, 2); slope ~ Normal(0, 2); spread ~ HalfNormal(1)
effect ~ Normal(0, spread, over=group)
observe y ~ Bernoulli(logit=base + effect[group] + slope * (x - mean(x)) / sd(x))
"""
GROUPS, ROWS, NEW_ROWS = 997, 6000, 10_000  # with the three others, 1,000 parameters


def write_tables(folder):
    generator = np.random.default_rng(0)
    effects, groups = generator.normal(0, 0.8, GROUPS), np.arange(ROWS) % GROUPS
    x = generator.normal(size=ROWS)
    y = generator.logistic(size=ROWS) < 0.3 + effects[groups] + 0.7 * x
    rows = (f"g{group},{at:.4f},{int(seen)}\n" for group, at, seen in zip(groups, x, y))
    (folder / "data.csv").write_text("group,x,y\n" + "".join(rows))
    # A tenth of the new rows are of groups that the fit has not seen.
    new = zip(generator.integers(GROUPS * 10 // 9, size=NEW_ROWS), generator.normal(size=NEW_ROWS))
    (folder / "new.csv").write_text("group,x\n" + "".join(f"g{group},{at:.4f}\n" for group, at in new))


def compare(_):
    heading("After the fit", "task", "whole process", "CPU seconds", "reliable")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_tables(folder)
        fit, new = folder / "m.fit", folder / "new.csv"
        fitting = ["-e", MODEL, "--data", folder / "data.csv", "--max-time", 300, "--save", fit]
        tasks = {
            "fit 1,000 parameters, and save": [*fitting, "-q", "E(slope)"],
            "open it and ask a question": [fit, "-q", 'P(effect["g1"] > effect["g2"])'],
            "open it and summarise every parameter": [fit],
            "predict 10,000 rows: each one's summary": [fit, "--predict", new],
            "predict 10,000 rows: each one's mean": [fit, "--predict", new, "-q", "E(y)"],
        }
        for task, words in tasks.items():
            run = timed([*PPL, *words], limit=400)
            reliable = run.output is not None and all(each["reliable"] for each in run.output["results"])
            row(task, run, f"{run.cpu_seconds:.2f}", "yes" if reliable else "no")


if __name__ == "__main__":
    compare(None)
