"""How an answer was reached, and how far it can be trusted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

METHODS = ("enumeration", "conjugate", "optimization", "importance")


@dataclass
class Report:
    """`truncated` holds the log evidence of each enumeration that cut off an infinite support."""

    method: str = METHODS[0]
    problems: list[str] = field(default_factory=list)
    steps: list[str | Callable[[], str]] = field(default_factory=list)  # some are worded only if asked for
    ess: float | None = None
    khat: float | None = None
    truncated: list[float] = field(default_factory=list)
    rational: bool = True

    def use(self, method: str) -> None:
        self.method = max(self.method, method, key=METHODS.index)

    def sampled(self, ess: float | None, khat: float | None) -> None:
        self.use("importance")
        if ess is not None:
            self.ess = min(self.ess or ess, ess)
        if khat is not None:
            self.khat = khat if self.khat is None else max(self.khat, khat)

    def include(self, other: Report) -> None:
        self.use(other.method)
        if other.method == "importance":
            self.sampled(other.ess, other.khat)
        self.problems += other.problems
        self.steps += other.steps
        self.truncated += other.truncated
        self.rational &= other.rational
