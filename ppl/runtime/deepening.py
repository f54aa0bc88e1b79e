"""Iterative deepening: a model that was cut off is executed ever deeper, until each answer has settled."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ppl import clock
from ppl.errors import PplError
from ppl.graph.loop_summary import LoopMethod, LoopMethodError
from ppl.inference.budget import CELLS_PER_SECOND
from ppl.inference.errors import ImpossibleError, no_exact_answer
from ppl.interpreter.interpreter import UnrollLimitError
from ppl.queries.evaluator import Answer
from ppl.runtime import convergence
from ppl.runtime.execution import WORTH_ANSWERING, Depth, Execution, TooShallowError

_DEEPEST = Depth(unroll_depth=8192, tail=736.0)  # exp(-736) is about the least float
# An execution that did more work than this is not followed by a deeper one. Work is in nominal seconds.
_SHARE_OF_TIME, _LEAST_SECONDS, _SECONDS_IF_STUCK = 1 / 8, 1.5, 1.0
# With many queries and small tables, an execution costs the same at any depth, so it goes at once as deep as
# they need. One depth is left beyond that, for answers that then disagree.
_MANY_QUERIES, _LONGEST_LEAP = 12, 552.0
_SLOWING_DEPTH = 128  # from here on, a running mass that falls ever more slowly is taken for a power law
_DEEPEST_INTEGRATED = 16  # rounds whose ending rests on continuous draws; more take seconds to integrate
_BRANCHING = 16  # random steps for each round, from which unrolling is taken to grow exponentially
_WORTH_SIMULATING = 1e-6  # a simulation would not see the runs that are cut off if they are rarer than this


class Outcome(NamedTuple):
    execution: Execution
    answers: list[Answer]
    warnings: list[str]
    changed: bool


class _Step(NamedTuple):
    """The next depth, and the most work that the last execution may have done for that to be tried."""

    rounds: int
    tail: float
    seconds: float


Attempt = Callable[[Execution], Outcome]


def deepen(first: Execution, attempt: Attempt) -> Outcome:
    """Each query is answered under the first method for loops that serves it.

    The outcome's execution is the shallowest, under the earliest method, that nearly gave its answers.
    """
    execution, outcome, hopeless = first, None, None
    while True:
        answers: list[Answer] = [] if outcome is None else outcome.answers
        settled = {position: each for position, each in enumerate(answers) if each.report.retry is None}
        try:
            later = _Deepening(execution, attempt, settled, execution is first).outcome()
        except LoopMethodError as error:
            method, hopeless = error.method, hopeless or error.__cause__
        except (PplError, clock.OutOfTimeError) as error:
            if outcome is None or any(each.result.reliable and each.report.retry for each in answers):
                raise hopeless or error from None
            return outcome
        else:
            if hopeless is not None and not all(each.result.reliable for each in later.answers):
                raise hopeless
            outcome = later if outcome is None else _merged(outcome, later)
            retries = [each.report.retry for each in outcome.answers if each.report.retry is not None]
            retries = [each for each in retries if each > execution.depth.loop_method]
            if not retries:
                return outcome
            method = min(retries)
        execution = Execution(first.model, Depth(loop_method=method))


def _merged(earlier: Outcome, later: Outcome) -> Outcome:
    """A flagged answer gives way only to a reliable one."""
    answers = [
        new if old.result.reliable or (new.result.reliable and new.report.retry is None) else old
        for old, new in zip(earlier.answers, later.answers)
    ]
    return earlier._replace(answers=answers, warnings=earlier.warnings + later.warnings)


class _Deepening:
    def __init__(
        self, first: Execution, attempt: Attempt, settled: dict[int, Answer], caught_up: bool
    ) -> None:
        self._first, self._attempt = first, attempt
        self._caught_up = first if caught_up else None
        self._last = first  # the deepest that could be executed
        self._outcomes: list[Outcome] = []
        self._histories = defaultdict(list, {position: [each] for position, each in settled.items()})
        self._settled = settled  # both are of each query, by its position
        self._given_up: dict[int, Execution] = {}  # sampled queries, each with the last that had time for it
        self._losses: list[tuple[int, float]] = []  # each depth that was too shallow, and its running mass
        self._impossible: PplError | None = None

    def outcome(self) -> Outcome:
        execution = self._first
        while (depth := self._deeper_than(execution)) is not None:
            execution = Execution(execution.model, depth)
        execution = self._last
        if not self._outcomes:
            self._raise_if_hopeless(execution)
            execution.patient = False
            self._record(self._attempt(execution))
        final = self._outcomes[-1]
        answers = [
            self._final_answer(position, self._given_up.get(position, final.execution))
            for position in range(len(final.answers))
        ]
        warnings = [warning for outcome in self._outcomes for warning in outcome.warnings]
        return Outcome(self._outcomes[-2:][0].execution, answers, warnings, final.changed)

    def _deeper_than(self, execution: Execution) -> Depth | None:
        """Try an execution. Gives the depth to try next, if that is needed and affordable."""
        budget, (rounds, tail) = execution.engine.context.budget, execution.depth[:2]
        started, spent = clock.remaining(), budget.spent
        seconds = max(_SHARE_OF_TIME * execution.model.options.max_time, _LEAST_SECONDS)
        step = _Step(2 * rounds, min(2 * tail, tail + _DEEPEST.tail / 4), seconds)
        try:
            self._try(execution)
        except TooShallowError:
            step = self._after_too_shallow(execution, seconds)
        except ImpossibleError as error:
            if not (execution.is_cut or execution.engine.truncated):
                raise
            self._impossible, step = error, step._replace(seconds=_SECONDS_IF_STUCK)
        except (UnrollLimitError, clock.OutOfTimeError) as error:
            if execution is self._first or not (self._outcomes or isinstance(error, UnrollLimitError)):
                raise
            return None
        else:
            if _is_short_of_time(started):
                self._give_up_sampling(execution)
            unsettled = [each for position, each in self._histories.items() if self._is_open(position)]
            if all(map(convergence.is_far_from_resolved, unsettled)) or (
                self._given_up and clock.remaining() < 0
            ):
                return None
            step = self._after_answers(execution, unsettled, budget.spent - spent, step)
        self._last = execution
        depth = execution.depth._replace(
            unroll_depth=min(step.rounds, _DEEPEST.unroll_depth), tail=min(step.tail, _DEEPEST.tail)
        )
        grows = depth.unroll_depth > 1.2 * rounds if execution.is_cut else depth.tail > tail
        return depth if grows and (budget.spent - spent) / CELLS_PER_SECOND <= step.seconds else None

    def _try(self, execution: Execution) -> None:
        execution.submodels.must_solve = any(not each.execution.run.has_unsolved for each in self._outcomes)
        try:
            if execution is not self._caught_up:
                execution.catch_up()
            kept = {position: self._histories[position][-1] for position in self._given_up}
            execution.evaluator.settled = self._settled | kept
            self._record(self._attempt(execution))
        finally:
            execution.evaluator.settled, execution.submodels.must_solve = {}, False

    def _after_too_shallow(self, execution: Execution, seconds: float) -> _Step:
        """More rounds, unless they would cost much and the loop can be simulated instead."""
        rounds = execution.depth.unroll_depth
        self._losses.append((rounds, execution.lost))
        needed = _unroll_depth_needed(self._losses)
        has_alternative = execution.can_simulate and execution.run.has_unsolved
        branches = execution.random_steps > _BRANCHING * rounds
        if has_alternative and (branches or (execution.cut_is_continuous and needed > _DEEPEST_INTEGRATED)):
            raise LoopMethodError(LoopMethod.SIMULATION) from None
        is_unpromising = has_alternative or _is_stuck(self._losses)
        return _Step(needed, execution.depth.tail, _SECONDS_IF_STUCK if is_unpromising else seconds / 3)

    def _after_answers(
        self, execution: Execution, unsettled: list[list[Answer]], cells: float, usual: _Step
    ) -> _Step:
        """For the histories of the queries that have not settled, after an execution of so many cells."""
        step, (rounds, tail) = usual, execution.depth[:2]
        if len(unsettled) >= _MANY_QUERIES and not execution.is_cut:
            needed = min(max(convergence.nats_needed(each[-1]) for each in unsettled), _LONGEST_LEAP)
            if cells * (needed / tail) ** 2 <= _LEAST_SECONDS * CELLS_PER_SECOND:
                step = step._replace(tail=max(step.tail, needed + 1))
        if len(self._outcomes) < 3 and not all(map(convergence.has_converged, unsettled)):
            # A small step is enough to confirm an answer, and a first answer is always worth one.
            seconds = math.inf if len(self._outcomes) == 1 else step.seconds
            return _Step(rounds + 4 + rounds // 3, step.tail, seconds)
        is_unpromising = all(
            (execution.is_cut and convergence.is_growing(each)) or not each[-1].report.rarest
            for each in unsettled
        )
        return step._replace(seconds=_SECONDS_IF_STUCK) if is_unpromising else step

    def _record(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        for position, answer in enumerate(outcome.answers):
            if self._is_open(position):
                history = self._histories[position]
                history.append(answer)
                is_deep_enough = self._nats_lost(outcome.execution) >= convergence.nats_needed(answer)
                if is_deep_enough and convergence.has_converged(history):
                    self._settled[position] = answer

    def _nats_lost(self, execution: Execution) -> float:
        """Minus the log of the mass that is cut off, if a loop's goes on falling as it did at first."""
        if execution.cut is None:
            return math.inf if execution.depth.tail >= _DEEPEST.tail else execution.depth.tail
        ratio = execution.depth.unroll_depth / self._outcomes[0].execution.depth.unroll_depth
        return -math.log(WORTH_ANSWERING) * ratio

    def _is_open(self, position: int) -> bool:
        return position not in self._settled and position not in self._given_up

    def _give_up_sampling(self, execution: Execution) -> None:
        """Only a sampled answer may depend on the clock, so the exact ones beside it go deeper without it."""
        for position, history in self._histories.items():
            if self._is_open(position) and history[-1].result.method == "importance":
                self._given_up[position] = execution

    def _raise_if_hopeless(self, last: Execution) -> None:
        if last.submodels.declined and last.model.options.must_be_exact:
            raise no_exact_answer(last.submodels.declined[0], last.cut)
        if self._impossible is not None:
            raise self._impossible
        if _is_stuck(self._losses):
            rounds, lost = self._losses[-1]
            share = (
                "no world has left it" if lost == 1 else f"it is still running with probability {lost:.3g}"
            )
            error = PplError(
                f"this loop or recursion may never end: after {rounds:,} rounds {share}", last.cut
            )
            if last.can_simulate and last.run.has_unsolved:
                raise LoopMethodError(LoopMethod.SIMULATION) from error
            raise error

    def _final_answer(self, position: int, execution: Execution) -> Answer:
        history = self._histories[position]
        if position in self._settled or convergence.is_good_enough(history, self._nats_lost(execution)):
            return history[-1]
        result, report = history[-1]
        if max(execution.lost, report.unresolved) > _WORTH_SIMULATING and execution.can_simulate:
            report.retry = LoopMethod.SIMULATION
        if report.unresolved:
            problem = (
                f"a loop has infinitely many states, and goes beyond those that were solved with probability "
                f"{report.unresolved:.2g}, so this may be infinite; give the loop a limit"
            )
        elif execution.cut is None:
            problem = (
                "it has not settled as an infinite support is extended, so it may be infinite or far out in "
                "the tail; bound the variable with Truncated"
            )
        else:
            running = (
                f", which is still running with probability {execution.lost:.2g}" if execution.lost else ""
            )
            problem = (
                f"it has not settled after {execution.run.unroll_depth:,} rounds of the loop or recursion on "
                f"line {execution.cut.line}{running}; give the loop a limit"
            )
        report.problems.append(problem)
        return Answer(replace(result, reliable=False), report)


def _is_short_of_time(started: float) -> bool:
    """Whether an execution twice as long as the one that began then would not fit."""
    return clock.remaining() < 2 * (started - clock.remaining())


def _is_stuck(losses: list[tuple[int, float]]) -> bool:
    return losses[-1][1] > 1 - 1e-12 or (len(losses) > 1 and losses[-1][1] > 0.999 * losses[-2][1])


def _unroll_depth_needed(losses: list[tuple[int, float]]) -> int:
    """If the running mass goes on falling at its latest rate."""
    rounds, lost = losses[-1]
    if len(losses) == 1 or _is_stuck(losses):
        return rounds * (4 if _is_stuck(losses) else 2)
    rates = [math.log(a[1] / b[1]) / (b[0] - a[0]) for a, b in pairwise(losses[-3:])]
    rate = rates[-1]
    if rounds >= _SLOWING_DEPTH and rate < rates[0] / 2:
        return rounds  # it falls like a power, so no depth would do
    return rounds + math.ceil(min(max(math.log(20 * lost / WORTH_ANSWERING) / rate, rounds / 4), 3 * rounds))
