"""Models of any size, with simulated data. As a script, it times one: models.py NAME SIZE."""

import json
import sys
import time

import numpy as np

RANDOM = np.random.default_rng(0)
MIXTURE = "w ~ Beta(2, 2); mu ~ Normal([-2, 2], 1)\n"
REGRESSION = "a ~ Normal(0, 10); b ~ Normal(0, 10); s ~ HalfNormal(5)\n"
EFFECTS = "m ~ Normal(0, 5); tau ~ HalfNormal(2); b ~ Normal(0, 5)\n"


def line(size):
    x = RANDOM.normal(size=size)
    return {"x": x, "y": 1 + 2 * x + RANDOM.normal(size=size)}


def two_clusters(size):
    return {"y": RANDOM.choice([-2.0, 2.0], size) + RANDOM.normal(size=size)}


def wide(size):
    design = RANDOM.normal(size=(size, 20))
    return {"X": design, "y": design @ RANDOM.normal(size=20) + RANDOM.normal(size=size)}


def grouped(size):
    group = RANDOM.integers(0, size, 10 * size)
    return {"n": size, "g": group, "y": RANDOM.normal(size=size)[group] + RANDOM.normal(size=10 * size)}


def binary(size):
    x = RANDOM.normal(size=size)
    return {"x": x, "y": RANDOM.random(size) < 1 / (1 + np.exp(-x))}


def binary_in_groups(size):
    x, group = RANDOM.normal(size=size), RANDOM.integers(0, 50, size)
    logit = RANDOM.normal(-0.5, 0.8, 50)[group] + x
    return {"x": x, "g": group, "y": RANDOM.random(size) < 1 / (1 + np.exp(-logit))}


def counts_in_groups(size):
    x, group = RANDOM.normal(size=5 * size), np.arange(5 * size) % size
    return {
        "n": size,
        "x": x,
        "g": group,
        "y": RANDOM.poisson(np.exp(RANDOM.normal(1, 0.5, size)[group] + x / 2)),
    }


def cipher(size):
    frequencies = RANDOM.dirichlet(np.ones(26))
    return {"f": frequencies, "y": (RANDOM.choice(26, size, p=frequencies) + 7) % 26}


MODELS = {
    "hidden Markov model": lambda size: (
        "T = [[0.9, 0.1], [0.2, 0.8]]; z[0] ~ Categorical([0.5, 0.5])\n"
        "for t in 1..len(y) - 1 { z[t] ~ Categorical(T[z[t - 1]]) }\n"
        "observe y ~ Normal(4 * z - 2, 1); query E(z)",
        two_clusters(size),
    ),
    "sum of dice": lambda size: (
        f"d ~ DiscreteUniform(1, 6, size={size}); query P(sum(d) > 3.5 * {size})",
        {},
    ),
    "noisy-or": lambda size: (
        "c ~ Bernoulli(0.01, size=len(s)); observe 1 ~ Bernoulli(1 - prod(1 - s * c)); query E(c)",
        {"s": RANDOM.uniform(0.1, 0.9, size)},
    ),
    "cipher key": lambda size: (
        "key ~ DiscreteUniform(0, 25); plain ~ Categorical(f, size=len(y))\n"
        "observe (plain + key) % 26 == y; query key",
        cipher(size),
    ),
    "Bernoulli observations": lambda size: ("p ~ Beta(2, 2); observe y ~ Bernoulli(p)", binary(size)),
    "regression on 20 columns": lambda size: (
        "b ~ Normal(0, 10, size=20); observe y ~ Normal(X @ b, 1)",
        wide(size),
    ),
    "Kalman smoother": lambda size: (
        "x[0] ~ Normal(0, 10)\n"
        "for t in 1..len(y) - 1 { x[t] ~ Normal(x[t - 1], 1) }; observe y ~ Normal(x, 2)",
        {"y": RANDOM.normal(size=size).cumsum()},
    ),
    "a query after each observation": lambda size: (
        "p ~ Beta(2, 2); for v in y { observe v ~ Bernoulli(p); query E(p) }",
        binary(size),
    ),
    "hierarchy of groups": lambda size: (
        "m ~ Normal(0, 5); tau ~ HalfNormal(2); s ~ HalfNormal(2); a ~ Normal(m, tau, size=n)\n"
        "observe y ~ Normal(a[g], s); query [E(m), E(tau), E(s)]",
        grouped(size),
    ),
    "program lines": lambda size: (
        "\n".join(f"p{i} ~ Beta(1, 1)\nobserve 1 ~ Bernoulli(p{i})" for i in range(size // 2)) + "\nquery p0",
        {},
    ),
    "logistic regression": lambda size: (
        "a ~ Normal(0, 5); b ~ Normal(0, 5); observe y ~ Bernoulli(logit=a + b * x)",
        binary(size),
    ),
    "logistic regression in 50 groups": lambda size: (
        EFFECTS + "a ~ Normal(m, tau, size=50); observe y ~ Bernoulli(logit=a[g] + b * x)",
        binary_in_groups(size),
    ),
    "Poisson random effects": lambda size: (
        EFFECTS + "a ~ Normal(m, tau, size=n); observe y ~ Poisson(exp(a[g] + b * x))",
        counts_in_groups(size),
    ),
    "regression, array": lambda size: (REGRESSION + "observe y ~ Normal(a + b * x, s)", line(size)),
    "regression, loop": lambda size: (
        REGRESSION + "for i in range(len(y)) { observe y[i] ~ Normal(a + b * x[i], s) }",
        line(size),
    ),
    "mixture, array": lambda size: (
        MIXTURE + "observe y ~ Mixture([1 - w, w], [Normal(mu[0], 1), Normal(mu[1], 1)]); query E(mu)",
        two_clusters(size),
    ),
    "mixture, loop": lambda size: (
        MIXTURE
        + "for i in range(len(y)) { z[i] ~ Bernoulli(w); observe y[i] ~ Normal(mu[z[i]], 1) }; query E(mu)",
        two_clusters(size),
    ),
}


def inference_time(name, size):
    """From the program's text to its answers, once the libraries are loaded."""
    import scipy.special  # noqa: F401

    import ppl

    text, data = MODELS[name](size)
    _ = ppl.infer("x ~ Beta(2, 2); observe 1 ~ Bernoulli(x * x)").results
    started = time.perf_counter()
    results = ppl.infer(text, data).results
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "method": results[0].method,
        "reliable": all(each.reliable for each in results),
    }


def latencies():
    """Median milliseconds."""
    import ppl

    def median(action):
        times = []
        for _ in range(200):
            started = time.perf_counter()
            action()
            times.append(time.perf_counter() - started)
        return 1000 * float(np.median(times))

    coin = "x ~ Beta(2, 2); observe y ~ Bernoulli(x)"
    model, session = ppl.Model(f"{coin}; query E(x)"), ppl.Session({"y": [1, 0, 1]})
    session.run(coin)
    return {
        "infer": median(lambda: model.infer({"y": [1, 0, 1]})),
        "query": median(lambda: session.run("P(x > 0.5)")),
    }


if __name__ == "__main__":
    print(json.dumps(inference_time(sys.argv[1], int(sys.argv[2])) if len(sys.argv) > 1 else latencies()))
