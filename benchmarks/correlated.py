"""A logistic regression with correlated intercepts and slopes for 60 groups and 2,000 rows.

    python benchmarks/correlated.py

The data is simulated. Each way of writing the covariance should be reliable in under 10 s, whole process.
"""

import tempfile
from pathlib import Path

import numpy as np
from measure import PPL, heading, row, timed

GROUPS, ROWS = 60, 2000
MEANS, SDS, CORRELATION = np.array([-0.5, 1.0]), np.array([0.8, 0.5]), 0.5
PROGRAM = """
mu ~ Normal(0, 2, size=2)
s ~ HalfNormal(1, size=2)
R ~ LKJ(2, 2)
b ~ MultivariateNormal(mu, {covariance}, over=group)
observe y ~ Bernoulli(logit=b[group, 0] + b[group, 1] * x)
query R[0, 1]
query mu
query s
"""
COVARIANCES = ["outer(s, s) * R", "diag(s) @ R @ diag(s)", "cholesky=diag(s) @ cholesky(R)"]


def simulated_table():
    generator = np.random.default_rng(0)
    covariance = np.outer(SDS, SDS) * [[1, CORRELATION], [CORRELATION, 1]]
    effects = generator.multivariate_normal(MEANS, covariance, GROUPS)
    group, x = generator.integers(GROUPS, size=ROWS), generator.normal(size=ROWS)
    y = generator.logistic(size=ROWS) < effects[group, 0] + effects[group, 1] * x
    return "group,x,y\n" + "".join(f"g{g},{at:.4f},{int(seen)}\n" for g, at, seen in zip(group, x, y))


def measure(_=None):
    heading("Correlated varying slopes", "covariance", "whole process", "CPU", "least ESS", "correlation")
    with tempfile.TemporaryDirectory() as folder:
        data, program = Path(folder, "rows.csv"), Path(folder, "model.ppl")
        data.write_text(simulated_table())
        for covariance in COVARIANCES:
            program.write_text(PROGRAM.format(covariance=covariance))
            run = timed([*PPL, program, "--data", data])
            results = run.output["results"] if run.output else []
            cells = ["flagged", ""]
            if results and all(each["reliable"] for each in results):
                least = min(each["ess"] for each in results)
                cells = [f"{least:,.0f}", f"{results[0]['mean']:.2f}, sd {results[0]['sd']:.2f}"]
            row(f"`{covariance}`", run, f"{run.cpu_seconds:.1f} s", *cells)


if __name__ == "__main__":
    measure()
