"""Times whole processes, and prints Markdown tables."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
PPL = [sys.executable, "-m", "ppl", "run", "--json"]


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: object  # None if the process failed
    cpu_seconds: float

    def __str__(self):
        if self.output is None:
            return f"failed after {self.seconds:.0f} s"
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def once(command, limit, gigabytes):
    def cap():
        if gigabytes:
            resource.setrlimit(resource.RLIMIT_AS, (gigabytes << 30, gigabytes << 30))

    # Outside the checkout, Python finds the installed ppl with its compiled bytecode.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as out:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=out,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            preexec_fn=cap,
        )
        timer = threading.Timer(limit, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        timer.cancel()
        process.returncode = status
        out.seek(0)
        output = None if status else json.loads(out.read() or "{}")
        return Run(seconds, usage.ru_maxrss / 1024, output, usage.ru_utime + usage.ru_stime)


def timed(command, limit=60, gigabytes=None, repeats=3):
    """The quickest of a few runs, or a single one if it is slow. The process prints JSON, or nothing."""
    runs = [once(command, limit, gigabytes)]
    while len(runs) < repeats and runs[0].seconds < 5 and runs[0].output is not None:
        runs.append(once(command, limit, gigabytes))
    return min(runs, key=lambda run: run.seconds)


def script(name, *arguments):
    return [sys.executable, HERE.resolve() / name, *arguments]


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
