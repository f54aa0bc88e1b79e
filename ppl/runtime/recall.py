"""A model's steps, and what an execution of them can take over from earlier work, in place of fitting."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ppl.graph.node import Node
from ppl.inference.posterior import FactoredPosterior
from ppl.interpreter.interpreter import Interpreter
from ppl.syntax.tree import Program

if TYPE_CHECKING:
    from ppl.formats.fits import SavedSample


class Step(NamedTuple):
    programs: tuple[Program, ...]
    interactive: bool


def programs_of(steps: Iterable[Step]) -> list[Program]:
    return [program for step in steps for program in step.programs]


def run_steps(run: Interpreter, steps: Iterable[Step]) -> None:
    for step in steps:
        run.run(step.programs, step.interactive)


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
        return programs_of(self.steps)


class Solved(NamedTuple):
    """A posterior of an execution with other data, which serves again if the terms turn out alike."""

    terms: Sequence[Node]
    posterior: FactoredPosterior
