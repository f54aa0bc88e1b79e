"""Answers the interpreter's queries: it sets up their conditions, and turns their values into results."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ppl import clock
from ppl.errors import PplError, Span
from ppl.graph.evidence import Check, Evidence
from ppl.graph.loop_summary import InnerModel, InnerPosterior, LoopMethodError, Summary
from ppl.graph.node import CONTINUOUS, DISCRETE, ESTIMATED, Node
from ppl.graph.operation import Array
from ppl.graph.procedure import Procedure
from ppl.inference.checks import screen, validate
from ppl.inference.engine import Engine
from ppl.inference.report import Report
from ppl.interpreter.arithmetic import truth
from ppl.interpreter.context import ALWAYS
from ppl.interpreter.distributions.drawing import sample
from ppl.interpreter.execution.calls import check_arguments, keyword_values, parameters_of
from ppl.interpreter.interpreter import Interpreter, Queries
from ppl.interpreter.intervention import Intervention
from ppl.interpreter.scope import Marker
from ppl.interpreter.transaction import Transaction
from ppl.interpreter.values.types import DistributionValue, Map, Partial, Tensor, Value
from ppl.queries import loops
from ppl.queries.cancellation import Recording
from ppl.queries.conditional import Conditional, conditional, offers_of_given
from ppl.queries.conditional_forms import CLOSED_FORMS
from ppl.queries.context import QueryContext, leaves
from ppl.queries.interventions import Replay, holds_draws, intervened, is_intervention, local_constants
from ppl.queries.records import Fields, record_of, value_fields
from ppl.queries.registry import OPERATORS
from ppl.queries.resolution import ResolutionWatch
from ppl.queries.sampled_inputs import OperatorCall, fixed, nodes_in, without_errors
from ppl.queries.submodels import SubmodelSolver
from ppl.queries.summaries import distribution_fields
from ppl.queries.underflow import UnderflowWatch, note_rare_outcomes
from ppl.record import Record
from ppl.syntax import tree

T = TypeVar("T")
_INFORMATION_MEASURES = ("Entropy", "CondEntropy", "MutualInfo", "KL")


class Answer(NamedTuple):
    result: Record
    report: Report


def _answer(text: str, fields: Fields, report: Report) -> Answer:
    return Answer(record_of(text, fields, report), report)


@dataclass
class _NamedQuery(Marker):
    value: Value
    report: Report
    usable: bool
    zeros: Sequence[Callable[[], bool]]  # as in a `Recording`


@dataclass
class _OpenQuery:
    """A query statement, or an operator in one whose arguments are being evaluated."""

    report: Report
    recording: Recording = field(init=False)  # of the answers that its expression or arguments use
    conditions: Sequence[tree.Expression] = ()  # the statement's, once they are in force
    # An operator's conditions are its own, so one in its arguments starts again from here.
    outside: tuple[Interpreter, Evidence, Evidence | None] | None = None
    shown: tuple[Value, Fields] | None = None  # the latest operator's value, and what is shown beside it
    whole: tree.Expression | None = None  # all that the statement asks
    table: Map | None = None  # shown in place of the whole, if that is an operator with given=

    def __post_init__(self) -> None:
        self.recording = Recording(self.report)


def _at_estimates(check: Check) -> Check:
    if not check.violated.sources & ESTIMATED:
        return check
    return check._replace(violated=leaves(fixed(Tensor(check.violated)))[0].node, operands=())


def _drawn(run: Interpreter, value: Value) -> Value:
    return sample(run, value) if isinstance(value, DistributionValue) else value


def _check_options(call: tree.Call) -> None:
    name = call.function
    allowed = [*parameters_of(OPERATORS[name]).parameters, *(["given"] if name in CLOSED_FORMS else [])]
    for keyword in call.keywords:
        if not isinstance(keyword.target, tree.Name) or keyword.target.name not in allowed:
            target = keyword.target.span.text
            hint = f"equality is written ==, as in {target} == {keyword.value.span.text}"
            raise PplError(f"{name} has no option `{target}`", keyword.span, hint)


def _on_trial(run: Interpreter, evaluate: Callable[[], Value]) -> Value:
    with Transaction(run):
        return evaluate()


def _arguments(run: Interpreter, call: tree.Call) -> list[Value]:
    return [run.evaluate(each) for each in call.arguments]


def _apply(run: Interpreter, conditions: Sequence[tree.Expression], report: Report) -> None:
    for condition in conditions:
        if not is_intervention(condition):
            value = without_errors(run.evaluate(condition), report)
            run.span = condition.span
            run.condition(run.complete(truth(run, value), "this condition"))
            run.conditioned = len(run.endings)


class QueryEvaluator(Queries):
    """`before` is called ahead of all inference. `replay` runs the program again, up to the open query."""

    operators = OPERATORS

    def __init__(
        self,
        engine: Engine,
        submodels: SubmodelSolver,
        replay: Replay,
        before: Callable[[Interpreter, Report], None],
    ) -> None:
        self.engine, self._replay, self._before = engine, replay, before
        self._submodels = submodels
        self.answers: list[Answer] = []
        self.warnings: list[str] = []
        self.asked: list[Span] = []  # the query statements so far
        self.only_named = False
        self.settled: dict[int, Answer] = {}  # by position: answers that a shallower execution has given
        self._stack: list[_OpenQuery] = []
        self._watches = UnderflowWatch(), ResolutionWatch()

    @property
    def is_open(self) -> bool:
        return bool(self._stack)

    @contextmanager
    def _opened(self, query: _OpenQuery) -> Iterator[_OpenQuery]:
        self._stack.append(query)
        try:
            yield query
        finally:
            self._stack.pop()

    def summary_of(self, procedure: Procedure, call: Node, inner: bool) -> Summary | None:
        return self._submodels.summary_of(procedure, call, inner)

    def inner_posterior(self, run: Interpreter, model: InnerModel) -> InnerPosterior:
        return self._submodels.inner_posterior(run, model)

    def validate(self, run: Interpreter) -> None:
        checks = [_at_estimates(check) for check in run.checks[run.validated :]]
        if checks:
            validate(self.engine, checks)
        run.validated = len(run.checks)

    def _context(self, run: Interpreter) -> QueryContext:
        report = self._stack[-1].report
        self._before(run, report)
        note_rare_outcomes(run, self.engine, report)
        self.validate(run)
        context = QueryContext(run, self.engine, run.evidence, report)
        screen(context.posterior, run.checks)
        if run.endings:
            loops.note_loops(run, report, context.posterior.exact.log_evidence)
        return context

    def _asked(
        self, run: Interpreter, operator: str, value: Value, answer: Callable[[QueryContext, Value], T]
    ) -> tuple[T, QueryContext, Array | None]:
        """The answer about a value, and the chance that the run ends if it may not."""
        if not run.endings:
            context = self._context(run)
            found = answer(context, value)
            self._note_round_off(context, nodes_in(value))
            return found, context, None
        value = loops.with_usable_rewards(run, operator, value, nodes_in(value), self._stack[-1].report)
        context, nodes = self._context(run), nodes_in(value)
        ends = loops.over_all_runs(context, operator, nodes)
        found = answer(context, value)
        self._note_round_off(context, nodes)
        loops.note_unfinished(run, context.report, nodes)
        self.warnings += context.warnings
        return found, context, ends

    def _note_round_off(self, context: QueryContext, nodes: Sequence[Node]) -> None:
        for watch in self._watches:
            watch.note(context, nodes)

    def _replayed(self, run: Interpreter, actions: Sequence[tree.Expression]) -> Interpreter:
        def replay(intervention: Intervention) -> Interpreter:
            other = self._replay(intervention)
            other.queries = self
            for key, each in run.top.names.items():
                if isinstance(each, _NamedQuery):
                    other.top.names[key] = replace(each, usable=not holds_draws(each.value))
            del other.warnings[:]
            return other

        return intervened(run, actions, replay)

    @contextmanager
    def _given(self, caller: Interpreter, conditions: Sequence[tree.Expression]) -> Iterator[Interpreter]:
        """Whatever is drawn or observed in here is forgotten afterwards.

        The open query's conditions are in force already, but must be applied again after an intervention.
        """
        inherited, report = self._stack[-1].conditions, self._stack[-1].report
        run, evidence, cut = self._stack[-1].outside or (caller, caller.evidence, caller.latest_cut)
        intervenes = any(map(is_intervention, conditions))
        if intervenes:
            run = self._replayed(caller, list(filter(is_intervention, [*inherited, *conditions])))
        said = len(run.warnings)
        with Transaction(run):
            run.guard, run.mask = ALWAYS, None
            try:
                if intervenes:
                    _apply(run, inherited, report)
                else:
                    run.evidence, run.latest_cut = evidence, cut
                if run is not caller:
                    run.scope = local_constants(caller.scope, run.top)
                _apply(run, conditions, report)
                yield run
            finally:
                self.warnings += run.warnings[said:]

    def statement(self, run: Interpreter, query: tree.Query, value: Value = None) -> None:
        if run.scope is not run.top or self.is_open:
            raise PplError("a query cannot be inside a function", hint="return the value, and query the call")
        if run.guard is not ALWAYS:
            raise PplError(
                "a query cannot be under a random condition",
                hint="write the condition after a bar: query x | c",
            )
        if query.name is not None and (query.name in run.top.names or query.name in run.inputs.supplied):
            raise PplError(
                f"`{query.name}` is a variable, so it cannot name a query", hint="equality is written =="
            )
        self.asked.append(query.span)
        if self.only_named and query.name is None:
            return
        self._answer(query.text, partial(self._query_fields, run, query, value), query.name is not None)

    def _query_fields(self, run: Interpreter, query: tree.Query, value: Value, report: Report) -> Fields:
        before = run.evidence
        with self._opened(_OpenQuery(report)) as opened, self._given(run, query.conditions) as own:
            opened.conditions, opened.whole = query.conditions, query.value
            recording = opened.recording
            again = partial(_on_trial, own, partial(own.evaluate, query.value))
            written = own.evaluate(query.value) if value is None else value
            own.span = query.span
            value = _drawn(own, written)
            random = any(leaf.node.sources & (DISCRETE | CONTINUOUS) for leaf in leaves(value))
            if random and opened.table is None:
                recording.check_subject(written, again)
                fields = self._asked(own, "", without_errors(value, report), distribution_fields)[0]
            else:
                self.validate(own)
                if own.evidence is not before:
                    self._context(own)
                fractions = own.fractions and report.rational and not report.truncated
                fields = value_fields(opened.table or value, fractions)
                fields |= opened.shown[1] if opened.shown and opened.shown[0] is value else {}
                fields |= recording.error_fields(value, again, fractions)
        if query.name is not None:
            conditioned = query.conditions or (isinstance(query.value, tree.Call) and query.value.conditions)
            named = _NamedQuery(value, report, not (random and conditioned), recording.zeros)
            run.top.bind(("query", query.name), named)
        return fields

    def summary(self, run: Interpreter, name: str, value: Value) -> None:
        def fields(report: Report) -> Fields:
            with self._opened(_OpenQuery(report)):
                if isinstance(value, Partial):
                    raise value.error(name)
                if any(leaf.node.sources for leaf in leaves(value)):
                    return self._asked(run, "", value, distribution_fields)[0]
                return value_fields(value, run.fractions)

        self._answer(name, fields)

    def _answer(self, text: str, fields: Callable[[Report], Fields], named: bool = False) -> None:
        """When the time runs out, the answers so far are kept, and the others are flagged."""
        if len(self.answers) in self.settled and not named:
            self.answers.append(self.settled[len(self.answers)])
            return

        def answer() -> Answer:
            report = Report()
            return _answer(text, fields(report), report)

        try:
            if not clock.is_winding_up():
                self.answers.append(self.engine.sequentially(answer))
                return
        except LoopMethodError as error:
            if named:
                raise
            self.answers.append(_answer(text, {"value": math.nan}, Report(retry=error.method)))
            return
        except clock.OutOfTimeError:
            if not self.answers:
                raise
            clock.wind_up()
        report = Report(problems=["the time ran out before it was answered; raise --max-time"])
        self.answers.append(_answer(text, {"value": math.nan}, report))

    def named(self, run: Interpreter, name: str) -> Value:
        named = run.top.names["query", name]
        assert isinstance(named, _NamedQuery)
        if not self.is_open:
            return super().named(run, name)
        if not named.usable:
            raise PplError(
                f"`{name}` is a distribution under other conditions, not a value",
                hint="name a number, such as E(x | c)",
            )

        def included() -> Value:
            self._stack[-1].report.include(named.report)
            self._stack[-1].recording.zeros += named.zeros
            return named.value

        return self._stack[-1].recording.answer(name, included)

    def operator(self, run: Interpreter, call: tree.Call) -> Value:
        if not self.is_open:
            return super().operator(run, call)
        return self._stack[-1].recording.answer(call.span, partial(self._operator, run, call))

    def _operator(self, run: Interpreter, call: tree.Call) -> Value:
        name = call.function
        _check_options(call)
        opened = self._stack[-1]
        if name in _INFORMATION_MEASURES or opened.outside:
            self.warnings += offers_of_given(run, call)
        caller = run, run.evidence
        inner = replace(opened, outside=opened.outside or (run, run.evidence, run.latest_cut))
        with self._given(run, call.conditions) as own:
            with self._opened(inner):
                arguments = _arguments(own, call)
                again = partial(_on_trial, own, partial(_arguments, own, call))
                inner.recording.check_subject(arguments, again)
                options = keyword_values(own, call)
            opened.recording.zeros += inner.recording.zeros
            own.span = call.span
            given = options.pop("given", None) if name in CLOSED_FORMS else None
            check_arguments(name, OPERATORS[name], len(arguments), *options)
            asked = OperatorCall(name, OPERATORS[name], [_drawn(own, each) for each in arguments], options)
            if given is not None:
                return self._conditional(caller, own, call, asked, given)

            def answer(context: QueryContext, inputs: Value) -> Value:
                context.texts = [each.span.text for each in call.arguments]
                return asked.with_inputs(inputs).answer(context)

            value, context, ends = self._asked(own, name, asked.inputs, answer)
            value = value if ends is None else loops.scaled(context, name, value, ends)
        opened.shown = value, context.shown
        opened.recording.zeros += context.zeros
        return value

    def _conditional(
        self,
        caller: tuple[Interpreter, Evidence],
        own: Interpreter,
        call: tree.Call,
        asked: OperatorCall,
        given: Value,
    ) -> Value:
        """A function of the given value as the caller sees it, outside the operator's own conditions."""
        (run, evidence), opened = caller, self._stack[-1]
        written = next(each.value for each in call.keywords if each.target.span.text == "given")
        outside = without_errors(given if own is run else run.evaluate(written), opened.report)

        def answer(context: QueryContext, usable: Any) -> Conditional:
            own_call = asked.with_inputs(usable[0])
            return conditional(context, own_call, fixed(usable[1]), outside, call is opened.whole)

        found = self._asked(own, "", (asked.inputs, given), answer)[0]
        opened.table, opened.shown = found.table, None
        if call is not opened.whole and (call.conditions or own is not run):
            found.require_defined(QueryContext(run, self.engine, evidence, opened.report))
        return found.value
