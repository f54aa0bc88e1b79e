"""Dice pools, beside Icepool. With a pool's name, it prints ppl's values and their time without start-up."""

import json
import sys
import time

from measure import heading, row, script, timed

POOLS = {
    "best 5 of 30d20": "d ~ DiscreteUniform(1, 20, size=30); query P(sum(sort(d)[25:]) >= 95)",
    "best 25 of 50d20": "d ~ DiscreteUniform(1, 20, size=50); query P(sum(sort(d)[25:]) >= 400)",
    "four alike in 10d10": """
        d ~ DiscreteUniform(1, 10, size=10)
        query P(max([sum(d == f) for f in 1..10]) >= 4)""",
    "longest straight in 10d10": """
        d ~ DiscreteUniform(1, 10, size=10); run = 0; longest = 0
        for f in 1..10 { run = run + 1 if any(d == f) else 0; longest = max(longest, run) }
        query E(longest)""",
    "ranks of twelve scores": """
        def score() { d ~ DiscreteUniform(1, 6, size=4); return sum(d) - min(d) }
        ranked = sort([score() for i in 1..12])
        query E(ranked[0]); query E(ranked[5]); query P(ranked[5] >= 17)""",
    "best 3 of seven exploding d8": """
        eights ~ NegativeBinomial(1, 7 / 8, size=7); rest ~ DiscreteUniform(1, 7, size=7)
        total = sum(sort(8 * eights + rest)[4:])
        query E(total); query P(total >= 30); query P(total >= 80)""",
    "best 5 of 5d6, 5d8 and 5d12": """
        d ~ DiscreteUniform(1, [sides for sides in [6, 8, 12] for i in 1..5])
        query E(sum(sort(d)[10:]))""",
    "best 2 of 1d6 d6": """
        n ~ DiscreteUniform(1, 6); d ~ DiscreteUniform(1, 6, size=6)
        query E(sum(sort(where(range(6) < n, d, 0))[4:]))""",
    "23 birthdays": """
        b ~ DiscreteUniform(1, 365, size=23); s = sort(b)
        query P(any(s[1:] == s[:22]))""",
}
WARM_UP = "d ~ Poisson(1, size=2); query P(sum(sort(d)) > 1)"  # loads the parser and the modules


def compare(data):
    columns = "whole process", "ppl", "Icepool", "ratio (target: at most 3)", "largest relative difference"
    heading("Dice pools", "pool", *columns)
    for name in POOLS:
        ours, theirs = (timed(script(each, name), repeats=2) for each in ("pools.py", "peers/dice.py"))
        if ours.output is None or theirs.output is None:
            row(name, ours, "", theirs, "", "")
            continue
        seconds = [each.output["seconds"] for each in (ours, theirs)]
        gap = max(abs(a / b - 1) for a, b in zip(ours.output["values"], theirs.output["values"]))
        row(
            name, ours, *(f"{each:.3f} s" for each in seconds), f"{seconds[0] / seconds[1]:.2f}", f"{gap:.0e}"
        )


if __name__ == "__main__":
    import ppl

    _ = ppl.infer(WARM_UP).results
    started = time.process_time()
    values = [result.value for result in ppl.infer(POOLS[sys.argv[1]], method="exact").results]
    print(json.dumps({"values": values, "seconds": time.process_time() - started}))
