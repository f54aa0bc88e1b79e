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

    def terms(self, after: int = 0) -> list[Node]:
        found, stage = [], self
        while stage.count > after and stage.earlier is not None and stage.latest is not None:
            found.append(stage.latest)
            stage = stage.earlier
        return found[::-1]


NO_EVIDENCE = Evidence()


class Check(NamedTuple):
    """An error, to be raised if any element of `violated` can be true under the evidence."""

    violated: Node
    evidence: Evidence
    error: PplError
    operands: tuple[Node, ...] = ()  # where one of these has overflowed, the violation is not the model's
    tolerance: float = 0  # a probability of violation that is let pass, also under each query's evidence
