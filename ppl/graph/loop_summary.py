"""What stands in the graph for a loop, a recursion or an `Infer`, and the ways in which that can be made."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from ppl.distributions.family import Family
from ppl.errors import PplError, Span
from ppl.graph.evidence import Check, Evidence
from ppl.graph.node import FALSE, Node
from ppl.graph.operation import Array


class LoopMethod(IntEnum):
    """Each serves more questions than the one before, and costs more."""

    LEAN = 0  # counters are rewards, and the last round's own draws are forgotten
    REWARDS = 1  # counters are rewards
    STATES = 2  # counters are part of the state
    SIMULATION = 3
    UNROLLING = 4  # of the loops that cannot be solved, so that a sampler can move their draws


class LoopMethodError(Exception):
    """This needs the model to be executed again, with at least the given method for its loops."""

    def __init__(self, method: LoopMethod) -> None:
        super().__init__(method)
        self.method = method


class Working(Protocol):
    """A record of a method's work. Its `summary` is the one line that stands for it in a large model."""

    @property
    def summary(self) -> str | Callable[[], str]: ...


class Summary(NamedTuple):
    """A call as ordinary nodes: its outputs, its status, and the terms for what it observes.

    Each of the `rewards` has its true law given the other outputs, but they are not drawn jointly.
    `statuses` are those that can occur, and `truncated` says that a negligible tail was dropped.
    """

    outputs: Sequence[Node]
    status: Node
    statuses: frozenset[int]
    terms: Sequence[Node] = ()
    rewards: Sequence[Node] = ()
    truncated: bool = False
    simulated: Node | None = None
    steps: Sequence[str | Working] = ()  # for --explain
    rejects: bool = False  # whether its terms are no observations, but say which round is the last
    underflows: bool = False  # whether some outputs' chances are too small for floats
    is_faint: bool = False  # whether, from some start, the weight of what it observes may be too small
    can_unroll: bool = False  # whether it is a `for` of fixed length


class Ending(NamedTuple):
    """A summarised call.

    The worlds in which it is `endless` or `cut_off` are in `before`, and not in `after`.
    """

    span: Span | None
    summary: Summary
    before: Evidence
    after: Evidence
    endless: Node = FALSE
    cut_off: Node = FALSE


class InnerModel(NamedTuple):
    """What an `Infer` has run. It reads the `captured` values of the outer model."""

    result: Node
    evidence: Evidence
    checks: Sequence[Check]
    endings: Sequence[Ending]
    captured: Sequence[Node]


class InnerPosterior(NamedTuple):
    """A draw from the family is the result, or its row of `outcomes`.

    Each error is raised where its node holds. If the captured values have an infinite support, it is solved
    only where they are `listed`.
    """

    family: Family
    parameters: Sequence[Node]
    outcomes: Array | None
    errors: Sequence[tuple[Node, PplError]]
    listed: Node | None
    truncated: bool
