"""How an answer was reached, and how far it can be trusted."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field

from ppl.graph.loop_summary import LoopMethod, Working
from ppl.inference.wording import listed
from ppl.inference.working import Sentence

Step = Sentence | Working
METHODS = {
    "enumeration": "exact, by enumeration",
    "conjugate": "exact, in closed form",
    "quadrature": "numerical, by quadrature",
    "optimization": "by numerical optimisation",
    "importance": "by sampling",
}
ALGORITHMS = ("independent draws", "importance sampling", "SMC", "HMC")  # of several, the last is named


@dataclass
class Report:
    """`truncated` holds the log evidence of each enumeration that cut off an infinite support."""

    method: str = "enumeration"
    problems: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    ess: float | None = None
    khat: float | None = None
    truncated: list[float] = field(default_factory=list)
    unresolved: float = 0.0  # the chance of going on beyond where an infinite chain was followed
    retry: LoopMethod | None = None  # what its loops need, if it could not be answered
    rational: bool = True
    algorithm: str | None = None
    arrived: bool = True  # whether every sampler reached its posterior
    rarest: float = math.inf  # the least exact probability, or mean of a value of one sign, that it rests on
    integration_error: float = 0.0  # the greatest relative error of the quadratures that it rests on

    def use(self, method: str) -> None:
        self.method = max(self.method, method, key=list(METHODS).index)

    def integrated(self, error: float) -> None:
        self.use("quadrature")
        self.integration_error = max(self.integration_error, error)

    def sampled(self, ess: float | None, khat: float | None, algorithm: str | None = None) -> None:
        self.use("importance")
        self.algorithm = max(
            (each or ALGORITHMS[0] for each in (self.algorithm, algorithm)), key=ALGORITHMS.index
        )
        if ess is not None:
            self.ess = min(self.ess or ess, ess)
        if khat is not None:
            self.khat = khat if self.khat is None else max(self.khat, khat)

    def include(self, other: Report) -> None:
        self.use(other.method)
        if other.method == "importance":
            self.sampled(other.ess, other.khat, other.algorithm)
        self.problems += other.problems
        self.steps += other.steps
        self.truncated += other.truncated
        self.arrived &= other.arrived
        self.unresolved += other.unresolved
        self.rational &= other.rational
        self.integration_error = max(self.integration_error, other.integration_error)
        self.rarest = min(self.rarest, other.rarest)


def warnings_of(reports: list[tuple[str, Report]]) -> list[str]:
    """One for each problem, with the queries that have it."""
    affected: dict[str, list[str]] = defaultdict(list)
    for name, report in reports:
        for problem in report.problems:
            affected[problem].append(f"`{name}`")
    return [
        f"{listed(dict.fromkeys(names))} cannot be trusted: {problem}" for problem, names in affected.items()
    ]


def summary_of(step: Step) -> str:
    sentence = step if isinstance(step, str) or callable(step) else step.summary
    return sentence if isinstance(sentence, str) else sentence()
