"""What an execution can take over from earlier work, in place of fitting."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ppl.graph.node import Node
from ppl.inference.posterior import FactoredPosterior
from ppl.syntax.tree import Program

if TYPE_CHECKING:
    from ppl.formats.fits import SavedSample


class Step(NamedTuple):
    programs: tuple[Program, ...]
    interactive: bool


class Basis(NamedTuple):
    """A model's first steps, with the `sample` that was saved of their posterior, if any.

    If it `predicts`, their observed names hold the outcomes of the `new` rows or, without any, of the prior.
    """

    steps: tuple[Step, ...] = ()
    sample: SavedSample | None = None
    predicts: bool = False
    new: Mapping[str, Any] | None = None

    @property
    def programs(self) -> list[Program]:
        return [program for step in self.steps for program in step.programs]


class Solved(NamedTuple):
    """A posterior of an execution with other data, which serves again if the terms turn out alike."""

    terms: Sequence[Node]
    posterior: FactoredPosterior
