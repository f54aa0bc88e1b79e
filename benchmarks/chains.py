"""Loops and recursion, whole process: the test suite's problems, and Markov chains of growing size."""

from measure import HERE, PPL, heading, row, timed

CASES = HERE.resolve().parent / "tests" / "cases" / "loops"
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


def measure(_):
    heading("Markov chains", "chain", "10,000 states", "100,000 states", "ratio of times")
    for name, program in CHAINS.items():
        small, large = (timed([*PPL, "-e", program(n), "--method", "exact"]) for n in (10**4, 10**5))
        row(name, small, large, f"{large.seconds / small.seconds:.1f}")
    heading("Loops and recursion", "problem", "whole process")
    for path in sorted(CASES.glob("*.ppl")):
        row(path.stem, timed([*PPL, path, *["--fractions"] * ("--fractions" in path.read_text())], repeats=2))
