"""What the sampler hands back."""

from typing import NamedTuple

from ppl.graph.node import Node
from ppl.graph.operation import Array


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
