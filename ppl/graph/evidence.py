"""The evidence so far, and the checks that rest on it."""

from __future__ import annotations

from typing import NamedTuple

from ppl.errors import PplError
from ppl.graph.node import Node


class Evidence:
    """A list of terms that shares its beginning with earlier lists, so that keeping one costs nothing."""

    __slots__ = ("count", "earlier", "latest")

    def __init__(self, earlier: Evidence | None = None, latest: Node | None = None) -> None:
        self.earlier, self.latest = earlier, latest
        self.count: int = 0 if earlier is None else earlier.count + 1

    def prefixes(self) -> list[Evidence]:
        """Every stage of this evidence, from the empty one to itself."""
        stages = [self]
        while stages[-1].earlier is not None:
            stages.append(stages[-1].earlier)
        return stages[::-1]

    def terms(self) -> list[Node]:
        return [stage.latest for stage in self.prefixes() if stage.latest is not None]


NO_EVIDENCE = Evidence()


class Check(NamedTuple):
    """An error, to be raised if any element of `violated` can be true under the evidence."""

    violated: Node
    evidence: Evidence
    error: PplError
    operands: tuple[Node, ...] = ()  # where one of these has overflowed, the violation is not the model's
