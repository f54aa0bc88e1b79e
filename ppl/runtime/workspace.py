"""A model that grows statement by statement, with the answers to its queries.

The command line, the REPL and the Python API all run on this.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any

import numpy as np

from ppl import clock
from ppl.errors import PplError, locate
from ppl.inference.report import warnings_of
from ppl.interpreter.context import CoveredGapError
from ppl.options import Options
from ppl.queries.evaluator import Answer
from ppl.record import Record
from ppl.runtime.deepening import Outcome, deepen
from ppl.runtime.execution import Depth, Execution, ModelState
from ppl.runtime.recall import Basis, Solved, Step, programs_of
from ppl.runtime.room import ROOM_FOR_GRAPHS
from ppl.syntax.tree import Program

_EXHAUSTION: dict[type[BaseException], str] = {
    OverflowError: "this number is too large to compute with",
    MemoryError: "this is too large: there is not enough memory for it",
    RecursionError: "this is too large: there is not enough stack for it",
    clock.OutOfTimeError: "the time ran out here; raise --max-time",
}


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
        keeps_queried: bool = False,
    ) -> None:
        self.options = options
        self._model = ModelState((), dict(data), options, functions or {}, keeps_queried=keeps_queried)
        self._earlier: list[ModelState] = []
        self._execution: Execution | None = None
        self._depth = Depth()
        self._warnings: list[str] = []
        self._latest: list[Answer] = []

    @property
    def programs(self) -> list[Program]:
        """Those that have been run, in order."""
        return programs_of(self._model.steps)

    @property
    def model(self) -> ModelState:
        return self._model

    @property
    def data(self) -> Mapping[str, Any]:
        return self._model.data

    @contextmanager
    def _working(self) -> Iterator[Execution]:
        with ROOM_FOR_GRAPHS, np.errstate(all="ignore"), clock.running(self.options):
            execution, self._execution = self._execution, None  # so an interrupt leaves nothing half done
            fresh, execution = execution is None, execution or Execution(self._model, self._depth)
            try:
                if fresh:
                    execution.catch_up()
                try:
                    yield execution
                except PplError:
                    self._execution = self._execution or execution
                    raise
            except tuple(_EXHAUSTION) as failure:
                message = next(text for kind, text in _EXHAUSTION.items() if isinstance(failure, kind))
                raise locate(PplError(message), execution.run.span) from None
            self._execution = self._execution or execution

    def variant(self, model: ModelState, depth: Depth) -> "Workspace":
        """For another try at the same steps, which are executed afresh. Warnings and undoing are shared."""
        other = copy(self)
        other._model, other._depth, other._execution = model, depth, None
        return other

    def _become(self, other: "Workspace") -> None:
        self._model, self._execution, self._depth = other._model, other._execution, other._depth

    def _deepened(self, action: Callable[[Execution], None], step: Step | None = None) -> Outcome:
        """With a step, what the action does is kept."""
        try:
            return self._deepened_as_it_is(action, step)
        except CoveredGapError:
            other = self.variant(self._model._replace(imputes=True), self._depth)
        outcome = other._deepened_as_it_is(action, step)
        if step is not None:
            self._become(other)
        return outcome

    def _deepened_as_it_is(self, action: Callable[[Execution], None], step: Step | None) -> Outcome:
        model = self._model

        def attempt(execution: Execution) -> Outcome:
            with execution.transaction() as keep:
                action(execution)
                execution.verify()
                warnings = execution.take_warnings()
                if step is not None:
                    spent.append(execution)
                return Outcome(execution, execution.evaluator.answers, warnings, step is not None and keep())

        spent: list[Execution] = []
        try:
            with self._working() as first:
                first.model = model
                outcome = deepen(first, attempt)
        except PplError:
            self._execution = None if spent else self._execution
            raise
        if step is not None:
            self._earlier += [model] if outcome.changed else []
            self._model = model._replace(steps=(*model.steps, step))
            self._execution, self._depth = outcome.execution, outcome.execution.depth
        self._warnings += outcome.warnings + warnings_of(
            [(each.result.query, each.report) for each in outcome.answers]
        )
        return outcome

    def _answered(self, action: Callable[[Execution], None], step: Step | None = None) -> list[Record]:
        answers = self._deepened(action, step).answers
        self._latest = answers or self._latest
        return [answer.result for answer in answers]

    def run(self, *programs: Program, interactive: bool = False) -> list[Record]:
        """Add the programs as one step, and answer their queries. Interactively, a bare expression is one."""
        step = Step(programs, interactive)
        return self._answered(lambda execution: execution.add(step), step)

    def ask(self, program: Program) -> list[Record]:
        """Answer as an interactive `run` would, but leave the model as it is."""
        return self._answered(lambda execution: execution.add(Step((program,), True)))

    def summarise(self, only: Container[str] | None = None) -> list[Record]:
        """The distribution of every variable drawn at top level, or of these among them."""

        def action(execution: Execution) -> None:
            variables = {
                name: each for name, each in execution.variables().items() if only is None or name in only
            }
            execution.verify()
            for name, value in variables.items():
                execution.evaluator.summary(execution.run, name, value)

        return self._answered(action)

    @classmethod
    def of(cls, model: ModelState, answering: bool = False) -> "Workspace":
        """A model's steps, read again. Their queries' answers are the latest, if it is `answering`."""
        fresh = cls({}, model.options)
        fresh._model = model._replace(steps=())

        def read_again(execution: Execution) -> None:
            execution.evaluator.only_named = not answering
            for step in model.steps:
                execution.add(step)
            execution.evaluator.only_named = False

        answers = fresh._deepened(read_again, Step((), False)).answers
        fresh._model, fresh._earlier = fresh._model._replace(steps=model.steps), []
        fresh._latest = answers if answering else []
        return fresh

    def own_answers(self) -> list[Record]:
        """To the queries among the steps, asked again."""
        other = Workspace.of(self._model._replace(solved=self._solved()), answering=True)
        self._execution, self._depth, self._latest = other._execution, other._depth, other._latest
        self._warnings += other.take_warnings()
        return [answer.result for answer in other._latest]

    def _solved(self) -> tuple[Solved, ...]:
        if self._execution is None or self._execution.engine.context.options != self.options:
            return ()
        return tuple(
            Solved(evidence.terms(), each) for evidence, each in self._execution.engine.numerical_posteriors()
        )

    def supply(self, data: Mapping[str, Any]) -> None:
        """Add or replace data as one step, and read the model again with it.

        Nothing is fitted again unless the evidence has changed.
        """
        model = self._model._replace(data={**self.data, **data}, solved=self._solved())
        model = model if model.basis.sample else model._replace(imputes=False)
        is_outdated = model.basis.sample is not None and not self._has_same_evidence(model)
        fresh = Workspace.of(model._replace(basis=Basis()) if is_outdated else model)
        self._warnings += ["the observations read this data, so the model is fitted again"] * is_outdated
        self.adopt(fresh)

    def adopt(self, other: "Workspace") -> None:
        """Become the other's model, as one step."""
        self._earlier.append(self._model)
        self._become(other)
        self.options = other.options
        self._warnings += other.take_warnings()

    def _has_same_evidence(self, other: ModelState) -> bool:
        """For the steps that a saved sample is of."""
        from ppl.graph.analysis.isomorphism import matching_draws

        with self._working(), suppress(CoveredGapError):
            old, new = (
                Execution(each, self._depth).evidence_of(other.basis.steps) for each in (self._model, other)
            )
            return matching_draws(new, old) is not None
        return False

    def configure(self, options: Options, data: Mapping[str, object] | None = None) -> None:
        """Change the options, and perhaps data, as one step, and read the model again with them."""
        model = self._model
        try:
            self.options, self._model = options, model._replace(options=options)
            self.supply(data or {})
        except BaseException:
            self.options, self._model = model.options, model
            raise
        self._earlier[-1] = model

    def undo(self) -> bool:
        """Take back the last step that changed the model or its data, if there is one."""
        if not self._earlier:
            return False
        self._model, self._execution, self._latest = self._earlier.pop(), None, []
        self.options = self._model.options
        return True

    def warn(self, warnings: Iterable[str]) -> None:
        self._warnings += warnings

    def take_warnings(self) -> list[str]:
        """The warnings since the last call, each once."""
        warnings, self._warnings = self._warnings, []
        return list(dict.fromkeys(warnings))

    def unread_data(self) -> set[str]:
        """The supplied names that the model has not read."""
        with self._working() as execution:
            return execution.run.inputs.unread

    def names(self) -> list[str]:
        """Every variable, function, named query and data name in reach."""
        with self._working() as execution:
            bound = (name if isinstance(name, str) else str(name[1]) for name in execution.run.top.names)
            return list(dict.fromkeys([*bound, *self.data]))

    def variables(self) -> list[str]:
        """The names drawn at top level."""
        with self._working() as execution:
            return list(execution.variables())

    def deepen_for_evidence(self) -> None:
        """Go as deep as the evidence needs, so that `inspected` gives an execution to draw from."""
        self._execution = self._deepened(Execution.weigh_evidence).execution
        self._depth = self._execution.depth

    def latest_answers(self) -> list[Answer]:
        """With their reports. If nothing has been asked, they are the summary's."""
        if not self._latest:
            self.summarise()
        return self._latest

    @contextmanager
    def inspected(self) -> Iterator[Execution]:
        """The model as it stands, to be read and not changed."""
        with self._working() as execution:
            execution.model = self._model
            yield execution
