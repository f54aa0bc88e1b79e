"""Feeds mutated inputs to the parser, the BIF reader or the whole product.

    python benchmarks/fuzz.py programs --count 40000 [FILE.ppl ...]

Each input must be answered or refused with a PplError. The first mutant to fail at each place is printed
with its number, which `--start` takes to run it again. Files add to the programs that are mutated.
"""

import argparse
import faulthandler
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

sys.path.pop(0)  # or this file would hide the folder of tests that has its name
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from differential.shrinking import shrink
from formats.networks import test_bif
from fuzz import mutating, running
from syntax import test_diagnostics

MEMORY = 6 * 2**30


class TooSlowError(BaseException):
    """Not an Exception, so that nothing in the product can catch it."""


def interrupt(*_):
    raise TooSlowError


def attempt(run, text, seconds):
    """The outcome and, for a failure, the last frames of its traceback."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return run(text), None
    except (Exception, TooSlowError) as error:
        signal.setitimer(signal.ITIMER_PROF, 0)
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if "ppl" in Path(frame.filename).parts] or frames
        place = f"{type(error).__name__} in {Path(own[-1].filename).name}, {own[-1].name}"
        return place, "".join(traceback.format_list(own[-4:])) + repr(error)[:300]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def cases(kind, numbers, originals, folder):
    """Each mutant's number and text, and the function that runs it."""
    for number in numbers:
        if kind == "syntax":
            yield number, next(test_diagnostics.mutants(number, 1)), test_diagnostics.outcome
        elif kind == "bif":
            yield (
                number,
                next(test_bif.mutants(number, 1)),
                partial(test_bif.outcome, path=folder / "net.bif"),
            )
        else:
            random = Random(number)
            text = mutating.mutant(running.original(random, originals), random)
            yield number, text, partial(running.outcome, **random.choice(running.STYLES))


def report(kind, number, text, run, failure):
    if kind == "programs" and not failure[0].startswith(TooSlowError.__name__):
        text = shrink(text, lambda candidate: attempt(run, candidate, 1)[0] == failure[0], attempts=100)
    print(
        f"=== mutant {number} {getattr(run, 'keywords', '')}: {failure[0]}\n{text}\n{failure[1]}\n",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["syntax", "bif", "programs"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--start", type=int, default=0, help="the number of the first mutant")
    parser.add_argument("--count", type=int, default=1000, help="how many mutants to run")
    parser.add_argument("--seconds", type=float, default=10, help="the CPU time that counts as a hang")
    options = parser.parse_intermixed_args()
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, interrupt)
    originals = [re.sub(r"#.*", "", path.read_text(encoding="utf-8")).strip() for path in options.files]
    outcomes, failed = Counter(), False
    with tempfile.TemporaryDirectory() as folder:
        numbers = range(options.start, options.start + options.count)
        for number, text, run in cases(options.kind, numbers, originals, Path(folder)):
            result, frames = attempt(run, text, options.seconds)
            outcomes[result] += 1
            if frames and outcomes[result] == 1:
                failed = True
                report(options.kind, number, text, run, (result, frames))
            if outcomes.total() % 1000 == 0 or number == numbers[-1]:
                print(
                    f"# {outcomes.total()} in {time.process_time():.0f} CPU s: {dict(outcomes)}", flush=True
                )
    return failed


if __name__ == "__main__":
    sys.exit(main())
