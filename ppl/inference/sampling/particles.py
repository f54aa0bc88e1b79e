"""What the sampler hands back."""

from collections.abc import Callable
from typing import NamedTuple

from ppl.graph.node import Node
from ppl.graph.operation import Array

IF_RUNS_DISAGREE = (
    "try a longer --max-time, tighter and proper priors, or a constraint that rules out mirror images"
)


class Particles(NamedTuple):
    """Weighted joint values of `draws`, one a row."""

    draws: list[Node]
    values: list[Array]
    weights: Array  # they sum to 1
    groups: Array  # from 0 to GROUPS - 1; different groups' errors are independent
    log_evidence: Array  # the estimate, and then the same without each group
    ess: float
    khat: float | None  # of the weights, where they come from one proposal
    problems: list[str]  # each failed diagnostic, with what to try
    steps: list[str]  # what was done, for --explain
    algorithm: str = "importance sampling"
    arrived: bool = True  # if not, the values only hold the places of answers, which are all NaN
    deferred_evidence: Callable[[], Array] | None = None  # stands for `log_evidence`, if that costs time

    def with_evidence(self) -> "Particles":
        if self.deferred_evidence is None:
            return self
        return self._replace(log_evidence=self.deferred_evidence(), deferred_evidence=None)
