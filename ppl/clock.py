"""The clock of a run. It shows progress and ends a run that is out of time, but never chooses a method.

Long computations call `tick`. Outside a `Clock`, and in other threads and processes, that does nothing.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from time import monotonic

from ppl.options import Options

GRACE = 1.5  # seconds past --max-time, in which queries are answered from the draws that there are
_RESERVE = 0.05  # of --max-time, kept back from the samplers for the same purpose
_SECONDS_PER_DRAW = 3e-6  # of --ess, kept back too: millions of draws take as long to weigh as to make
_LEAST = 0.1  # seconds for a sampler that starts late
_WINDING_UP = 0.3  # seconds in which to keep what has been answered, once the grace is over
_QUIET, _REFRESH = 0.5, 0.1  # seconds before the first report of progress, and between reports


class OutOfTimeError(BaseException):
    """Like an interrupt, it passes every handler of ordinary errors."""


class Clock:
    def __init__(self, options: Options) -> None:
        self._options, self._started, self._process = options, monotonic(), os.getpid()
        self._next_look = self._started + _QUIET
        self.grace, self.stage = GRACE, "working"

    @property
    def remaining(self) -> float:
        return self._started + self._options.max_time - monotonic()

    def look(self) -> None:
        self._next_look = monotonic() + _REFRESH if os.getpid() == self._process else math.inf
        if self._next_look == math.inf:
            return
        if self.remaining < -self.grace:
            raise OutOfTimeError
        if self.stage and self._options.progress is not None:
            self._options.progress(self.stage, min(1.0, 1 - self.remaining / self._options.max_time))


_CLOCK: ContextVar[Clock | None] = ContextVar("clock", default=None)


@contextmanager
def running(options: Options) -> Iterator[Clock]:
    """Start the clock, unless this is part of a run that has started it."""
    clock = _CLOCK.get() or Clock(options)
    token = _CLOCK.set(clock)
    try:
        yield clock
    finally:
        _CLOCK.reset(token)


def tick() -> None:
    clock = _CLOCK.get()
    if clock is not None and monotonic() > clock._next_look:
        clock.look()


def remaining() -> float:
    """Seconds until --max-time; negative during the grace."""
    clock = _CLOCK.get()
    return math.inf if clock is None else clock.remaining


def wind_up() -> None:
    """After an OutOfTimeError, allow a last moment in which to keep what has been answered."""
    clock = _CLOCK.get()
    if clock is not None and clock.grace == GRACE:
        clock.grace = _WINDING_UP - clock.remaining


def is_winding_up() -> bool:
    clock = _CLOCK.get()
    return clock is not None and clock.grace != GRACE


def allotted(options: Options, share: float = 1.0) -> Options:
    """The options for a sampler or optimiser that may take this share of the time that is left."""
    left = min(remaining(), options.max_time) - _RESERVE * options.max_time
    left -= min(left / 2, _SECONDS_PER_DRAW * options.ess)
    return replace(options, max_time=max(share * left, min(_LEAST, options.max_time)))


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Name the work for the progress report. Work that reports its own progress has the empty name."""
    clock = _CLOCK.get() or Clock(Options())
    outer, clock.stage = clock.stage, name
    try:
        yield
    finally:
        clock.stage = outer
