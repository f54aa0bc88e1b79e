"""The clock, the seeds and the workers of one sampling job."""

from __future__ import annotations

import math
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from ppl.errors import PplError
from ppl.inference.threads import one_blas_thread
from ppl.options import Options

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

T = TypeVar("T")
_QUEUED = 64
_WORTH_A_POOL = 0.2  # seconds: a job that ends sooner never starts one
_OVERTIME = 0.2  # seconds past the limit in which work that is nearly done may finish
_DEADLINE: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


class _InterruptionError(BaseException):
    pass


class Deadline(NamedTuple):
    """A time on the monotonic clock. `report` hears of each look at it, to show progress."""

    at: float = math.inf
    report: Callable[[], None] = lambda: None

    def allows(self, seconds: float = 0.0) -> bool:
        self.report()
        return time.monotonic() + seconds < self.at

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Abandon the block at its first `interruption_point` past the deadline."""
        token = _DEADLINE.set(self)
        try:
            with suppress(_InterruptionError):
                yield
        finally:
            _DEADLINE.reset(token)


def interruption_point(seconds: float = 0.0) -> None:
    """Comes before a step that cannot be interrupted, and is expected to take this long."""
    if (deadline := _DEADLINE.get()) is not None and not deadline.allows(seconds):
        raise _InterruptionError


class Job:
    """Each task brings its own generator, so where it runs has no effect on the answer."""

    def __init__(self, options: Options) -> None:
        self.options, self._began = options, time.monotonic()
        self._shares_from = self._began
        self._seeds = np.random.SeedSequence(options.seed)
        self._pool: Executor | None = None
        self._may_pool = options.workers > 1
        self._workers_started = False
        self.steps: list[str] = []
        self.deadline = Deadline(self._began + options.max_time)
        self.overtime = Deadline(self.deadline.at + _OVERTIME)

    def __enter__(self) -> Job:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=failure is None and self.has_time(), cancel_futures=True)

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self._seeds.spawn(1)[0])

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def share_what_is_left(self) -> None:
        """From here on, a share of the time is a share of what now remains."""
        self._shares_from = time.monotonic()

    def has_time(self, share: float = 1.0) -> bool:
        return Deadline(self._shares_from + share * (self.deadline.at - self._shares_from)).allows()

    def report(self, stage: str, fraction: float) -> None:
        if self.options.progress is not None:
            self.options.progress(stage, min(max(fraction, 0.0), 1.0))

    def watch(self, stage: str, share: float = 1.0) -> Deadline:
        """For a search of unknown length, which has this share of the time."""
        start, allowed = self._shares_from, max(share * (self.deadline.at - self._shares_from), 1e-9)
        return Deadline(start + allowed, lambda: self.report(stage, (time.monotonic() - start) / allowed))

    def results(self, task: Callable[..., T], arguments: Sequence[tuple[object, ...]]) -> Iterator[T]:
        """In order. Tasks that are never asked for are dropped."""
        queued: deque[Future[T]] = deque()
        try:
            for number, given in enumerate(arguments):
                executor = self._executor((task, given), len(arguments) - number)
                if executor is None:
                    yield task(*given)
                    continue
                with self._workers_blamed():
                    queued.append(executor.submit(_on_one_thread, task, *given))
                if len(queued) == _QUEUED:
                    yield self._awaited(queued.popleft())
            while queued:
                yield self._awaited(queued.popleft())
        finally:
            for future in queued:
                future.cancel()

    def _executor(self, example: tuple[object, ...], remaining: int) -> Executor | None:
        if self.options.executor is not None:
            return self.options.executor
        if self._may_pool and remaining > 1 and self.seconds > _WORTH_A_POOL:
            self._may_pool = False
            self._pool = _process_pool(self.options.workers, example)
            if self._pool is None:
                self.steps.append(
                    "a lent function cannot be sent to another process, so one core did the work"
                )
        return self._pool

    def _awaited(self, future: Future[T]) -> T:
        from concurrent.futures import wait

        while not wait([future], 0.05).done and not future.cancelled():
            interruption_point()
        with self._workers_blamed():
            result = future.result()
        self._workers_started = True
        return result

    @contextmanager
    def _workers_blamed(self) -> Iterator[None]:
        try:
            yield
        except (PplError, MemoryError):
            raise
        except Exception as failure:
            spawning = self._pool is not None and _start_method() == "spawn" and not self._workers_started
            if spawning and isinstance(failure, RuntimeError):
                raise PplError(
                    "the workers could not start: each runs the main script again, and so reaches this call",
                    hint='put the script\'s work under `if __name__ == "__main__":`, or use one worker',
                ) from None
            raise PplError(
                f"a worker could not do its part of the sampling: {str(failure) or type(failure).__name__}",
                hint="check that the workers are running this version of ppl, or sample without them",
            ) from failure


def _on_one_thread(task: Callable[..., T], *arguments: object) -> T:
    with one_blas_thread():
        return task(*arguments)


def _process_pool(workers: int, example: tuple[object, ...]) -> Executor | None:
    import multiprocessing
    import pickle
    from concurrent.futures import ProcessPoolExecutor

    try:
        pickle.dumps(example)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return ProcessPoolExecutor(workers, multiprocessing.get_context(_start_method()), _start_worker)


def _start_method() -> str:
    """A forked worker starts at once and never runs the user's script again, but only Linux forks safely."""
    return "fork" if sys.platform == "linux" else "spawn"


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it silently
    _DEADLINE.set(None)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A killed parent cannot shut its pool down, and the workers would wait for tasks for ever."""
    import multiprocessing

    parent = multiprocessing.parent_process()
    # Any process forked later keeps the parent's pipe open, but an orphan is also given a new parent.
    while parent is not None and parent.is_alive() and (os.name == "nt" or os.getppid() == parent.pid):
        parent.join(0.2)
    os._exit(1)
