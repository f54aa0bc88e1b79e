"""A model that grows statement by statement, with the answers to its queries.

The command line, the REPL and the Python API all run on this.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import Lock
from typing import Any

import numpy as np

from ppl.api.result import Result
from ppl.errors import PplError, locate
from ppl.graph.evidence import NO_EVIDENCE
from ppl.inference.enumeration.lowering.tables import TooLargeError, UnboundedError
from ppl.inference.report import Report, explanation, warnings_of
from ppl.interpreter.values.types import Value
from ppl.options import Options
from ppl.queries.context import Question, leaves
from ppl.queries.draws import Observed, joint_draws, predictive_draws
from ppl.queries.evaluator import Answer
from ppl.runtime.deepening import Outcome, settle
from ppl.runtime.execution import Depth, Model, Reading, Step
from ppl.syntax.tree import Program

__all__ = ["Observed", "Workspace"]

_RECURSION_LIMIT, _COLLECTIONS = 120_000, (50_000, 20, 100)


class _RoomForGraphs:
    """While any thread is inside, Python recurses deeper and looks for garbage less often."""

    def __init__(self) -> None:
        self._lock, self._users, self._outer = Lock(), 0, (0, gc.get_threshold())

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._outer = sys.getrecursionlimit(), gc.get_threshold()
                sys.setrecursionlimit(max(self._outer[0], _RECURSION_LIMIT))
                gc.set_threshold(*_COLLECTIONS)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.setrecursionlimit(self._outer[0])
                gc.set_threshold(*self._outer[1])


_ROOM = _RoomForGraphs()


class Workspace:
    """Every change is atomic: after an error or an interrupt, the model is as it was.

    A data value is a number, truth value, string, None (missing), a NumPy array (NaN, or None among
    objects, is missing), or a list, tuple or dict of those. It may also be a PplError, which is
    raised if the program reads the name.
    """

    def __init__(
        self,
        data: Mapping[str, Any],
        options: Options,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self.options = options
        self._model = Model((), dict(data), options, functions or {})
        self._earlier: list[Model] = []
        self._reading: Reading | None = None
        self._depth = Depth()
        self._warnings: list[str] = []
        self._latest: list[Answer] = []

    @property
    def programs(self) -> list[Program]:
        """Those that have been run, in order."""
        return [program for step in self._model.steps for program in step.programs]

    @property
    def data(self) -> Mapping[str, Any]:
        return self._model.data

    @contextmanager
    def _working(self) -> Iterator[Reading]:
        with _ROOM, np.errstate(all="ignore"):
            reading, self._reading = self._reading, None  # so an interrupt leaves nothing half done
            if reading is None:
                reading = Reading(self._model, self._depth)
                reading.catch_up()
            try:
                yield reading
            except PplError:
                self._reading = self._reading or reading
                raise
            except OverflowError:
                raise locate(PplError("this number is too large to compute with"), reading.run.span) from None
            except (MemoryError, RecursionError) as failure:
                lack = "memory" if isinstance(failure, MemoryError) else "stack"
                raise locate(
                    PplError(f"this is too large: there is not enough {lack} for it"), reading.run.span
                ) from None
            self._reading = self._reading or reading

    def _settled(self, action: Callable[[Reading], None], step: Step | None = None) -> Outcome:
        """With a step, what the action does is kept."""
        model = self._model

        def attempt(reading: Reading) -> Outcome:
            with reading.transaction() as keep:
                action(reading)
                reading.verify()
                warnings = reading.take_warnings()
                if step is not None:
                    spent.append(reading)
                return Outcome(reading, reading.answerer.answers, warnings, step is not None and keep())

        spent: list[Reading] = []
        try:
            with self._working() as first:
                first.model = model
                outcome = settle(first, attempt)
        except PplError:
            self._reading = None if spent else self._reading
            raise
        if step is not None:
            self._earlier += [model] if outcome.changed else []
            self._model = model._replace(steps=(*model.steps, step))
            self._reading, self._depth = outcome.reading, outcome.reading.depth
        self._warnings += outcome.warnings + warnings_of(
            [(each.result.query, each.report) for each in outcome.answers]
        )
        return outcome

    def _answered(self, action: Callable[[Reading], None], step: Step | None = None) -> list[Result]:
        answers = self._settled(action, step).answers
        self._latest = answers or self._latest
        return [answer.result for answer in answers]

    def run(self, *programs: Program, interactive: bool = False) -> list[Result]:
        """Add the programs as one step, and answer their queries. Interactively, a bare expression is one."""
        step = Step(programs, interactive)
        return self._answered(lambda reading: reading.add(step), step)

    def ask(self, program: Program) -> list[Result]:
        """Answer as an interactive `run` would, but leave the model as it is."""
        return self._answered(lambda reading: reading.add(Step((program,), True)))

    def summarise(self) -> list[Result]:
        """The distribution of every variable drawn at top level."""

        def action(reading: Reading) -> None:
            variables = _variables(reading)
            reading.verify()
            with suppress(TooLargeError, UnboundedError):
                nodes = [leaf.node for value in variables.values() for leaf in leaves(value)]
                reading.engine.posterior(reading.run.evidence).prepare(nodes)
            for name, value in variables.items():
                reading.answerer.summary(reading.run, name, value)

        return self._answered(action)

    def supply(self, data: Mapping[str, Any]) -> None:
        """Add or replace data as one step, and read the model again with it."""
        fresh = Workspace({**self.data, **data}, self.options, self._model.functions)

        def read_again(reading: Reading) -> None:
            reading.answerer.only_named = True
            for step in self._model.steps:
                reading.add(step)
            reading.answerer.only_named = False

        fresh._settled(read_again, Step((), False))
        self._earlier.append(self._model)
        self._model, self._reading, self._depth = (
            self._model._replace(data=fresh.data),
            fresh._reading,
            fresh._depth,
        )
        self._warnings += fresh.take_warnings()

    def undo(self) -> bool:
        """Take back the last step that changed the model or its data, if there is one."""
        if not self._earlier:
            return False
        self._model, self._reading, self._latest = self._earlier.pop(), None, []
        return True

    def take_warnings(self) -> list[str]:
        """The warnings since the last call, each once."""
        warnings, self._warnings = self._warnings, []
        return list(dict.fromkeys(warnings))

    def unread_data(self) -> set[str]:
        """The supplied names that the model has not read."""
        with self._working() as reading:
            return reading.run.inputs.unread

    def names(self) -> list[str]:
        """Every variable, function, named query and data name in reach."""
        with self._working() as reading:
            bound = (name if isinstance(name, str) else name[1] for name in reading.run.top.names)
            return list(dict.fromkeys([*bound, *self.data]))

    def variables(self) -> list[str]:
        """The names drawn at top level."""
        with self._working() as reading:
            return list(_variables(reading))

    @contextmanager
    def _drawing(self, prior: bool = False) -> Iterator[tuple[Question, dict[str, Value]]]:
        report = Report()
        if not prior:
            deep_enough = self._settled(Reading.weigh_evidence).reading
            self._reading, self._depth = deep_enough, deep_enough.depth
        with self._working() as reading, reading.transaction():
            reading.run.span = None
            evidence = NO_EVIDENCE if prior else reading.run.evidence
            yield Question(reading.run, reading.engine, evidence, report), _variables(reading)
            self._warnings += reading.take_warnings()
        self._warnings += warnings_of([("draws", report)])

    def draws(self, count: int, prior: bool = False) -> dict[str, Any]:
        """Equally weighted joint draws of `variables()`, one a row.

        A family that is not an array has an entry for each member, such as `effect["A"]`. Under
        `prior`, variables that have an improper prior are left out.
        """
        with self._drawing(prior) as (question, variables):
            return joint_draws(question, variables, count, proper_only=prior)

    def predictive(self, count: int) -> tuple[dict[str, Any], dict[str, Observed]]:
        """Draws, and beside the same draws each observed name."""
        with self._drawing() as (question, variables):
            return predictive_draws(question, variables, count)

    def explain(self) -> str:
        """How the latest answers were reached."""
        if not self._latest:
            self.summarise()
        return explanation([(answer.result.query, answer.report) for answer in self._latest])

    def dot(self) -> str:
        """The model in Graphviz DOT."""
        from ppl.render.dot import to_dot

        with self._working() as reading:
            return to_dot(reading.run.draws, reading.run.evidence.terms())


def _variables(reading: Reading) -> dict[str, Value]:
    """A name that only some branches bind has no distribution of its own."""
    found = {}
    for name in reading.run.drawn:
        with suppress(PplError, KeyError):
            if leaves(reading.run.top.names[name]):
                found[name] = reading.run.top.names[name]
    return found
