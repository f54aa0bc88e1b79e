"""Compares the default method, a rival and the reference interpreter on many generated programs.

    python benchmarks/differential.py --count 30000 --workers 2

Each disagreement is printed with the number of its program, which `--start` takes to run it again.
"""

import argparse
import faulthandler
import gc
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

from threadpoolctl import threadpool_limits

sys.path.pop(0)  # or this file would hide the folder of tests that has its name
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from differential.judging import Effort, check, compare, infer, judge, may_be_rational
from differential.kinds import generate
from differential.paths import TooManyPathsError
from differential.shrinking import shrink

EXACT = "plain", "importance", "fractions", "saved"
SMOOTH = "plain", "importance", "hmc", "saved", "saved sample"
# Each kind's number in 1,000 programs, smaller where they are slow, and the rivals to choose from.
MIX = {
    "while": (25, EXACT),
    "for": (10, EXACT),
    "recursion": (100, EXACT),
    "infer": (20, EXACT),
    "arrays": (10, EXACT),
    "pools": (15, EXACT),
    "given": (90, ("plain", "fractions", "saved") * 6 + ("importance",)),
    "towers": (15, ("plain", "plain", "importance", "saved")),
    "integrals": (130, SMOOTH),
    "hierarchies": (70, ("hmc", "hmc", "hmc", "saved")),
    "discrete": (170, ("saved", "saved sample")),
    "conjugate": (150, ("saved", "saved sample", "hmc")),
    "almost conjugate": (20, ("saved", "saved sample", "hmc")),
    "mixed": (10, ("saved", "saved sample", "hmc")),
    "families": (25, SMOOTH),
    "matrices": (5, SMOOTH),
    "tables": (10, SMOOTH),
    "censoring": (15, SMOOTH),
    "orders": (15, SMOOTH),
    "moments": (15, SMOOTH),
    "sums": (10, ("plain", "importance", "saved")),
    "maps": (10, EXACT),
    "masses": (10, EXACT),
    "gaps": (10, EXACT),
    "terms": (10, EXACT),
    "functions": (10, EXACT),
    "policy": (10, EXACT),
    "integers": (5, EXACT),
    "tails": (5, EXACT),
}
CHUNK = 1000  # programs in a process, which never frees their machine code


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


def compared(number, options, tally):
    """The first program of this number whose paths the reference can list, and its disagreements."""
    random = Random(number)
    (kind,) = random.choices(options.kinds, [MIX[each][0] for each in options.kinds])
    while True:
        program = generate(random, kind)
        rivals = [each for each in MIX[kind][1] if each != "fractions" or may_be_rational(program)]
        try:
            return program, compare(program, tally, options.seconds, [random.choice(rivals)])
        except TooManyPathsError:
            tally["replaced, with too many paths"] += 1


def run_chunk(options, numbers):
    faulthandler.enable()
    threadpool_limits(1)  # idle BLAS threads would spin on the other workers' cores
    gc.freeze()  # or each collection walks through all of SciPy
    kinds, seconds, tally = Counter(), Counter(), Counter()
    for number in numbers:
        started = time.process_time()
        program, disagreements = compared(number, options, tally)
        kinds[program.kind] += 1
        spent = time.process_time() - started
        seconds[program.kind] += spent
        if spent > options.seconds:
            print(f"# program {number} ({program.kind}) took {spent:.0f} CPU s", flush=True)
        for found in disagreements[:1]:
            tally["disagreements"] += 1
            cause, text, method, detail = shrunk(found, program.rules) if options.shrink else found
            print(f"=== program {number}, method {method}: {cause}\n{text}\n--> {detail}\n", flush=True)
    return kinds, seconds, tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--start", type=int, default=0, help="the number of the first program")
    parser.add_argument("--count", type=int, default=1000, help="how many programs to compare")
    parser.add_argument("--shrink", action="store_true", help="shrink each disagreement")
    parser.add_argument("--kinds", nargs="+", default=list(MIX), choices=list(MIX))
    parser.add_argument("--seconds", type=float, default=1, help="the time limit of each run")
    parser.add_argument("--workers", type=int, default=1, help="how many processes to use")
    options = parser.parse_args()
    numbers = range(options.start, options.start + options.count)
    chunks = [numbers[at : at + CHUNK] for at in range(0, len(numbers), CHUNK)]
    kinds, seconds, tally = totals = Counter(), Counter(), Counter()
    with ProcessPoolExecutor(options.workers, max_tasks_per_child=1) as pool:
        for counts in pool.map(partial(run_chunk, options), chunks):
            for total, count in zip(totals, counts):
                total.update(count)
            print(f"# {kinds.total()} programs in {seconds.total():.0f} CPU s: {dict(tally)}", flush=True)
    for kind, count in kinds.most_common():
        print(f"# {kind}: {count} in {seconds[kind]:.0f} CPU s")
    return bool(tally["disagreements"])


if __name__ == "__main__":
    sys.exit(main())
