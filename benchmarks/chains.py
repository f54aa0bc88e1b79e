"""Whole process: Markov chains of growing size, and the test suite's loops, recursions and pools."""

from measure import HERE, PPL, heading, row, timed

CASES = HERE.resolve().parent / "tests" / "cases"
CLUSTERS = """
y = [-3.1, -2.6, 0.2, 0.5, 3.4, 2.9, -2.9, 3.8]
k ~ DiscreteUniform(1, 5); w ~ Dirichlet(ones(k)); mu ~ Normal(0, 3, size=5)
for i in 0..7 { z ~ Categorical(w); observe y[i] ~ Normal(mu[z], 0.5) }
query P(k == 3)
"""
CHAINS = {
    "gambler's ruin": lambda states: (
        f"x = {states // 2}; n = 0\n"
        f"while 0 < x <= {states} {{ x += 1 if sample(Bernoulli(0.5)) else -1; n += 1 }}\n"
        "query P(x == 0); query E(n)"
    ),
    "walk in a square": lambda states: (
        f"side = {round(states**0.5)}; x = side // 2; y = x; n = 0\n"
        "while 0 < x <= side and 0 < y <= side {\n"
        "    k ~ DiscreteUniform(0, 3); x += [1, -1, 0, 0][k]; y += [0, 0, 1, -1][k]; n += 1 }\n"
        "query E(n)"
    ),
}


def verdict(met):
    return "met" if met else "MISSED"


def measure(_):
    target = "under 10 s, 1 GB and x11"
    heading("Markov chains", "chain", "10,000 states", "100,000 states", "ratio of times", target)
    for name, program in CHAINS.items():
        small, large = (
            timed([*PPL, "-e", program(n), "--method", "exact"], repeats=2) for n in (10**4, 10**5)
        )
        ratio = large.seconds / small.seconds
        met = large.output and large.seconds < 10 and large.megabytes < 1024 and ratio <= 11
        row(name, small, large, f"{ratio:.1f}", verdict(met))
    heading("Loops, recursion and pools", "problem", "whole process", "under 2 s, or 10 s if sampled")
    for path in sorted([*CASES.glob("loops/*.ppl"), *CASES.glob("pools/*.ppl")]):
        run = timed([*PPL, path, *["--fractions"] * ("--fractions" in path.read_text())], repeats=2)
        row(path.stem, run, verdict(run.output and run.seconds < 2))
    run = timed([*PPL, "-e", CLUSTERS], repeats=1)
    row("how_many_clusters", run, verdict(run.output and run.seconds < 10))
