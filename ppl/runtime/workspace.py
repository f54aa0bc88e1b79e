"""A model that grows statement by statement, with the answers to its queries.

The command line, the REPL and the Python API all run on this.
"""

import gc
import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from ppl import clock
from ppl.errors import PplError, locate
from ppl.graph.loop_summary import LoopMethod, LoopMethodError
from ppl.inference.errors import IntractableError
from ppl.inference.report import Report, warnings_of
from ppl.interpreter.context import CoveredGapError
from ppl.interpreter.values.types import FORGOTTEN, Partial, Value
from ppl.options import Options
from ppl.queries.context import QueryContext, leaves
from ppl.queries.draws import LabelledDraws, Observed, chosen, joint_draws, labelled_draws, predictive_draws
from ppl.queries.evaluator import Answer
from ppl.queries.loops import note_unfinished, over_all_runs, prior_evidence, rewards_under
from ppl.record import Record
from ppl.runtime.deepening import Outcome, deepen
from ppl.runtime.execution import Depth, Execution, ModelState
from ppl.runtime.recall import Basis, Solved, Step
from ppl.syntax.tree import Program

T = TypeVar("T")
_RECURSION_LIMIT, _COLLECTIONS = 120_000, (50_000, 20, 100)
_EXHAUSTION: dict[type[BaseException], str] = {
    OverflowError: "this number is too large to compute with",
    MemoryError: "this is too large: there is not enough memory for it",
    RecursionError: "this is too large: there is not enough stack for it",
    clock.OutOfTimeError: "the time ran out here; raise --max-time",
}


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
        return [program for step in self._model.steps for program in step.programs]

    @property
    def model(self) -> ModelState:
        return self._model

    @property
    def data(self) -> Mapping[str, Any]:
        return self._model.data

    @contextmanager
    def _working(self) -> Iterator[Execution]:
        with _ROOM, np.errstate(all="ignore"), clock.running(self.options):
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

    def _deepened(self, action: Callable[[Execution], None], step: Step | None = None) -> Outcome:
        """With a step, what the action does is kept."""
        try:
            return self._deepened_as_it_is(action, step)
        except CoveredGapError:
            other = copy(self)
        other._model, other._execution = self._model._replace(imputes=True), None
        outcome = other._deepened_as_it_is(action, step)
        if step is not None:
            self._model, self._execution, self._depth = other._model, other._execution, other._depth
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
                name: each for name, each in _variables(execution).items() if only is None or name in only
            }
            execution.verify()
            with suppress(IntractableError):
                nodes = [
                    leaf.node
                    for value in variables.values()
                    if not _is_forgotten(value)
                    for leaf in leaves(value)
                ]
                execution.engine.posterior(execution.run.evidence).prepare(nodes)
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
        self._model, self._execution, self._depth = other._model, other._execution, other._depth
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
            return list(_variables(execution))

    def _drawn(
        self,
        draw: Callable[[QueryContext, dict[str, Value]], T],
        prior: bool = False,
        names: Sequence[Program] | None = None,
        queried: bool = False,
        name: str = "draws",
    ) -> T:
        """Loops are simulated if their counters cannot be drawn from their solutions."""
        try:
            return self._drawn_as_it_is(draw, prior, names, queried, name)
        except LoopMethodError as error:
            simulates = error.method == LoopMethod.STATES and not self.options.must_be_exact
            other = copy(self)
            other._execution, other._depth = (
                None,
                Depth(loop_method=LoopMethod.SIMULATION if simulates else error.method),
            )
            return other._drawn(draw, prior, names, queried, name)

    def _drawn_as_it_is(
        self,
        draw: Callable[[QueryContext, dict[str, Value]], T],
        prior: bool,
        names: Sequence[Program] | None,
        queried: bool,
        name: str,
    ) -> T:
        report = Report()
        if not prior:
            deep_enough = self._deepened(Execution.weigh_evidence).execution
            self._execution, self._depth = deep_enough, deep_enough.depth
        with self._working() as execution, execution.transaction():
            run = execution.run
            variables = _variables(execution) if names is None else chosen(run, names)
            variables |= {k: v for k, v in execution.queried.values.items() if queried and k not in variables}
            execution.evaluator.validate(run)
            if any(map(_is_forgotten, variables.values())):
                raise LoopMethodError(LoopMethod.REWARDS)
            run.span, nodes = None, [leaf.node for value in variables.values() for leaf in leaves(value)]
            query = QueryContext(
                run, execution.engine, prior_evidence(run.endings) if prior else run.evidence, report
            )
            rewards_under(run.endings, [*nodes, *run.evidence.terms()])
            if not prior:
                over_all_runs(query, "draws", nodes)
            found = draw(query, variables)
            note_unfinished(run, report, nodes)
            self._warnings += execution.take_warnings()
        self._warnings += warnings_of([(name, report)])
        return found

    def read(self, reader: Callable[[QueryContext], T], name: str) -> T:
        """What a function makes of the posterior. Warnings call it by the name."""
        return self._drawn(lambda query, _: reader(query), names=(), name=name)

    def draws(
        self, count: int, prior: bool = False, names: Sequence[Program] | None = None, queried: bool = False
    ) -> dict[str, Any]:
        """Equally weighted joint draws of `variables()`, or of what the `names` ask for, one a row.

        A family that is not an array has an entry for each member, such as `effect["A"]`. Under
        `prior`, variables that have an improper prior are left out.
        """
        return self._drawn(partial(joint_draws, count=count, proper_only=prior), prior, names, queried)

    def predictive(self, count: int) -> tuple[dict[str, Any], dict[str, Observed]]:
        """Draws, and beside the same draws each observed name."""
        return self._drawn(partial(predictive_draws, count=count))

    def labelled_draws(self, count: int, names: Sequence[Program] | None) -> LabelledDraws:
        """The same with draws of the prior too. Of the `names`, each family is one array."""
        draw = partial(labelled_draws, count=count, whole_families=names is not None)
        return self._drawn(draw, names=names)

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


def _is_forgotten(value: Value) -> bool:
    return isinstance(value, Partial) and value.reason == FORGOTTEN.reason


def _variables(execution: Execution) -> dict[str, Value]:
    """A name that only some branches bind has no distribution of its own."""
    found = {}
    for name in execution.run.drawn:
        with suppress(PplError):
            if _is_forgotten(value := execution.run.top.value(name)) or leaves(value):
                found[name] = value
    return found
