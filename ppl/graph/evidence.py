"""The evidence so far, and the checks that rest on it."""

from __future__ import annotations

from collections.abc import Callable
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


class TermFilter:
    """The terms that pass a test. It remembers them, so growing evidence takes linear time in all."""

    def __init__(self, passes: Callable[[Node], bool]) -> None:
        self._passes = passes
        self._known: dict[Evidence, tuple[Node, ...]] = {}

    def __call__(self, evidence: Evidence) -> tuple[Node, ...]:
        new = []
        while evidence not in self._known and evidence.earlier is not None:
            new.append(evidence)
            evidence = evidence.earlier
        found = self._known.get(evidence, ())
        for each in reversed(new):
            if each.latest is not None and self._passes(each.latest):
                found = (*found, each.latest)
            self._known[each] = found
        return found


class Check(NamedTuple):
    """An error, to be raised if any element of `violated` can be true under the evidence."""

    violated: Node
    evidence: Evidence
    error: PplError
    operands: tuple[Node, ...] = ()  # where one of these has overflowed, the violation is not the model's
    tolerance: float = 0  # a probability of violation that is let pass, also under each query's evidence
