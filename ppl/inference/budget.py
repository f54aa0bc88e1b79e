"""What exact methods may spend. Work is counted, never timed, so every machine chooses the same method."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from ppl.distributions.numerics.tails import TooManyTermsError
from ppl.graph.analysis.affine import DeclinedError
from ppl.inference.errors import IntractableError, TooLargeError
from ppl.options import Options

T = TypeVar("T")
CELLS_PER_SECOND = 4e7  # about what a 2 GHz core tabulates or eliminates; it turns --max-time into work
CELLS_PER_NODE = 5000  # the work of making, lowering and eliminating a node of an unrolled loop
_GIGABYTE = 2**30 // 8
_LEAST_SHARE = 1 / 16  # of the work, left to an attempt however much earlier ones have wasted


class Cost(NamedTuple):
    """In table cells: how many are computed, and how many are held at once."""

    work: float
    memory: float = 0.0


class Declined(NamedTuple):
    """The reason is empty where a method simply does not apply."""

    reason: str = ""


class Budget:
    """Each attempt may cost `limit`, less the work that declined attempts have wasted."""

    def __init__(self, work: float = math.inf, memory: float = 4 * _GIGABYTE) -> None:
        self.limit = Cost(work, memory)
        self.spent = self._wasted = 0.0
        self._ceiling = math.inf

    @classmethod
    def of(cls, options: Options) -> Budget:
        """Where there is a sampler to fall back on, most of the time and memory are left for it."""
        if options.must_be_exact:
            return cls()
        return cls(CELLS_PER_SECOND * (0.5 + options.max_time / 3), 2 * _GIGABYTE)

    @contextmanager
    def attempt(self, share: float = 1.0) -> Iterator[None]:
        outer, before = self._ceiling, self.spent
        allowed = max(self.limit.work - self._wasted, _LEAST_SHARE * self.limit.work)
        self._ceiling = min(outer, before + share * allowed)
        try:
            yield
        except (IntractableError, MemoryError):
            self._wasted += self.spent - before if outer == math.inf else 0.0
            raise
        finally:
            self._ceiling = outer

    def require(self, cost: Cost) -> None:
        """Decline what is predicted to cost more than is left."""
        if cost.memory > self.limit.memory:
            raise TooLargeError(cost.memory, "tables of at least {cells} cells in all ({size})")
        if self.spent + cost.work > self._ceiling:
            raise TooLargeError(0, "more work than --max-time allows; --method exact tries it all the same")

    def spend(self, work: float, memory: float = 0.0) -> None:
        """Count work that is about to be done, or else decline it."""
        self.require(Cost(work, memory))
        self.spent += work

    def first_solution(self, attempts: Iterable[Callable[[], T | Declined]]) -> T | Declined:
        """What the first attempt that does not decline gives. To run out of memory is to decline."""
        reason = ""
        for attempt in attempts:
            try:
                with self.attempt():
                    outcome = attempt()
            except (DeclinedError, TooManyTermsError):
                continue
            except IntractableError as failure:
                outcome = Declined(str(failure))
            except MemoryError:
                outcome = Declined("the exact method ran out of memory")
            if not isinstance(outcome, Declined):
                return outcome
            reason = reason or outcome.reason
        return Declined(reason)
