"""Feeds ppl mutants of programs, and of every kind of file that it reads.

    python benchmarks/fuzz.py all --count 100000
    python benchmarks/fuzz.py programs --count 40000 [FILE.ppl ...]

Each must be answered or refused with a PplError. One that fails is listed with its number, which `--start`
takes to run it again, and the first at each place is shown. Files add to the programs that are mutated.
"""

import argparse
import faulthandler
import multiprocessing
import re
import resource
import signal
import sys
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path

from measure import heading, row

sys.path.pop(0)  # or this file would hide the folder of tests that has its name
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from differential.shrinking import shrink
from fuzz.kinds import KINDS, TURNS, mutant

MEMORY = 6 * 2**30
STUCK = 30  # times `--seconds`, by the wall clock: a hang in native code, where no signal is handled


class TooSlowError(BaseException):
    """Not an Exception, so that nothing in the product can catch it."""


def interrupt(*_):
    raise TooSlowError


def attempt(case, seconds):
    """The outcome and, for a failure, the last frames of its traceback."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return case.outcome(), None
    except (Exception, TooSlowError) as error:
        signal.setitimer(signal.ITIMER_PROF, 0)
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if "ppl" in Path(frame.filename).parts] or frames
        place = f"{type(error).__name__} in {Path(own[-1].filename).name}, {own[-1].name}"
        return place, "".join(traceback.format_list(own[-4:])) + repr(error)[:300]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def kind_of(number, options):
    return TURNS[number % len(TURNS)] if options.kind == "all" else options.kind


def shrunk(program, place):
    def fails(text):
        return attempt(program._replace(text=text), 1)[0] == place

    return program._replace(text=shrink(program.text, fails, attempts=100))


def work(numbers, options, pipe):
    """Send the outcome and the CPU time of each mutant."""
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, interrupt)
    programs = [re.sub(r"#.*", "", path.read_text(encoding="utf-8")).strip() for path in options.files]
    reported = set()
    for number in numbers:
        kind, started = kind_of(number, options), time.process_time()
        case = mutant(kind, number, programs)
        outcome, frames = attempt(case, options.seconds)
        if frames:
            print(f"=== {kind} --start {number}: {outcome}", flush=True)
        if frames and outcome not in reported:
            reported.add(outcome)
            if kind == "programs" and not outcome.startswith(TooSlowError.__name__):
                case = shrunk(case, outcome)
            print(f"{case}\n{frames}\n", flush=True)
        pipe.send(("failed" if frames else outcome, time.process_time() - started))


def outcomes(numbers, options):
    """Those of a worker process, which is replaced if a mutant kills it or it is stuck."""
    context = multiprocessing.get_context("fork")
    while numbers:
        receiver, sender = context.Pipe(duplex=False)
        worker = context.Process(target=work, args=(numbers, options, sender), daemon=True)
        worker.start()
        sender.close()
        try:
            while numbers:
                if not receiver.poll(STUCK * options.seconds):
                    raise EOFError
                yield receiver.recv()
                numbers = numbers[1:]
        except EOFError:
            print(f"=== {kind_of(numbers[0], options)} --start {numbers[0]}: died or stuck\n", flush=True)
            yield "failed", 0
            numbers = numbers[1:]
        finally:
            worker.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["all", *KINDS])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--start", type=int, default=0, help="the number of the first mutant")
    parser.add_argument("--count", type=int, default=1000, help="how many mutants to run")
    parser.add_argument("--seconds", type=float, default=10, help="the CPU time that counts as a hang")
    options = parser.parse_intermixed_args()
    numbers, tallies = range(options.start, options.start + options.count), defaultdict(Counter)
    total = Counter()
    for number, (outcome, seconds) in zip(numbers, outcomes(numbers, options)):
        for tally in (tallies[kind_of(number, options)], total):
            tally.update({"mutants": 1, outcome: 1, "CPU s": seconds})
        if total["mutants"] % 5000 == 0:
            print(f"# {total['mutants']} in {total['CPU s']:.0f} CPU s, {total['failed']} failed", flush=True)
    columns = ("mutants", "answered", "refused", "failed", "CPU s")
    heading("Mutants", "kind", *columns)
    for kind, tally in (tallies | {"all": total}).items():
        row(kind, *(f"{tally[column]:,.0f}" for column in columns))
    return total["failed"] > 0


if __name__ == "__main__":
    sys.exit(main())
