"""Compares the product with the reference interpreter on many generated programs.

    python benchmarks/differential.py --count 10000

Each disagreement is printed with the number of its program, which `--start` takes to run it again.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random

sys.path.pop(0)  # or this file would hide the folder of tests that has its name
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from differential.judging import Effort, check, compare, infer, judge
from differential.kinds import TOPICS, generate
from differential.paths import TooManyPathsError
from differential.saving import compare_saved
from differential.shrinking import shrink

MIX = ["discrete"] * 12 + ["conjugate"] * 6 + ["almost conjugate", "mixed"] + [*TOPICS] * 2


def shrunk(found, rules):
    """The disagreement on a smaller program, if the reference can read this spelling."""

    def again(text):
        try:
            if found.cause.startswith("crashed"):
                other = judge(text, found.method, infer(text, found.method, Effort(seconds=1)), None)
            else:
                other = check(text, found.method, Effort(10_000, seconds=1, rules=rules))
        except Exception:  # a cut may leave a program that the reference cannot run
            return None
        return other if other and other.cause == found.cause else None

    return again(shrink(found.text, again, attempts=120)) if again(found.text) else found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--start", type=int, default=0, help="the number of the first program")
    parser.add_argument("--count", type=int, default=1000, help="how many programs to compare")
    parser.add_argument("--shrink", action="store_true", help="shrink each disagreement")
    parser.add_argument("--kinds", nargs="+", default=MIX, choices=sorted(set(MIX)), help="taken in turn")
    parser.add_argument("--seconds", type=float, default=10, help="the time limit of each run")
    parser.add_argument("--saved", action="store_true", help="compare each fit with itself, saved and loaded")
    options = parser.parse_args()
    kinds, results, causes = Counter(), Counter(), Counter()
    number = options.start
    while kinds.total() < options.count:
        program = generate(Random(number), options.kinds[number % len(options.kinds)])
        try:
            disagreements = (compare_saved if options.saved else compare)(program, results, options.seconds)
        except TooManyPathsError:
            results["too many paths"] += 1
        else:
            kinds[program.kind] += 1
            for found in disagreements[:1]:
                causes[found.cause] += 1
                cause, text, method, detail = shrunk(found, program.rules) if options.shrink else found
                print(f"=== program {number}, method {method}: {cause}\n{text}\n--> {detail}\n")
            if kinds.total() % 100 == 0 or kinds.total() == options.count:
                print(
                    f"# to program {number}, {time.process_time():.0f} CPU s: {dict(kinds)}; "
                    f"results {dict(results)}; {causes.total()} disagreements"
                )
        sys.stdout.flush()
        number += 1
    return bool(causes)


if __name__ == "__main__":
    sys.exit(main())
