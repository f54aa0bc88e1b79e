"""Iterative deepening: a model that was cut off is executed ever deeper, until each answer has settled."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ppl import clock
from ppl.errors import PplError
from ppl.inference.budget import CELLS_PER_SECOND
from ppl.inference.errors import ImpossibleError
from ppl.interpreter.interpreter import UnrollLimitError
from ppl.queries.evaluator import Answer
from ppl.runtime import convergence
from ppl.runtime.execution import WORTH_ANSWERING, Depth, Execution, TooShallowError

_DEEPEST = Depth(unroll_depth=8192, tail=736.0)
# An execution that did more work than this is not followed by a deeper one. Work is in nominal seconds.
_SHARE_OF_TIME, _LEAST_SECONDS, _SECONDS_IF_STUCK = 1 / 8, 1.5, 1.0
_SLOWING_DEPTH = 128


class Outcome(NamedTuple):
    execution: Execution
    answers: list[Answer]
    warnings: list[str]
    changed: bool


Attempt = Callable[[Execution], Outcome]


def deepen(first: Execution, attempt: Attempt) -> Outcome:
    """The outcome's execution is the shallowest that nearly gave these answers."""
    return _Deepening(first, attempt).outcome()


class _Deepening:
    def __init__(self, first: Execution, attempt: Attempt) -> None:
        self._first, self._attempt = first, attempt
        self._last = first  # the deepest that could be executed
        self._outcomes: list[Outcome] = []
        self._histories: dict[int, list[Answer]] = defaultdict(list)  # of each query, by its position
        self._settled: dict[int, Answer] = {}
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
        answers = [self._final_answer(position, final.execution) for position in range(len(final.answers))]
        warnings = [warning for outcome in self._outcomes for warning in outcome.warnings]
        return Outcome(self._outcomes[-2:][0].execution, answers, warnings, final.changed)

    def _deeper_than(self, execution: Execution) -> Depth | None:
        """Try an execution. Gives the depth to try next, if that is needed and affordable."""
        budget, (rounds, tail) = execution.engine.context.budget, execution.depth[:2]
        started, spent = clock.remaining(), budget.spent
        seconds = max(_SHARE_OF_TIME * execution.model.options.max_time, _LEAST_SECONDS)
        deeper_rounds, deeper_tail = 2 * rounds, min(2 * tail, tail + _DEEPEST.tail / 4)
        try:
            if execution is not self._first:
                execution.catch_up()
            execution.evaluator.settled = dict(self._settled)
            self._record(self._attempt(execution))
        except TooShallowError:
            self._losses.append((rounds, execution.lost))
            deeper_rounds, deeper_tail = _unroll_depth_needed(self._losses), tail
            seconds = _SECONDS_IF_STUCK if _is_stuck(self._losses) else seconds / 3
        except ImpossibleError as error:
            if not (execution.is_cut or execution.engine.truncated):
                raise
            self._impossible, seconds = error, _SECONDS_IF_STUCK
        except (UnrollLimitError, clock.OutOfTimeError) as error:
            if execution is self._first or not (self._outcomes or isinstance(error, UnrollLimitError)):
                raise
            return None
        else:
            histories = [each for position, each in self._histories.items() if position not in self._settled]
            if not histories or self._samples_past_the_limit(started):
                return None
            if len(self._outcomes) < 3 and not all(map(convergence.has_converged, histories)):
                deeper_rounds = rounds + 4 + rounds // 3
                seconds = math.inf if len(self._outcomes) == 1 else seconds
            elif execution.is_cut and all(map(convergence.is_growing, histories)):
                seconds = _SECONDS_IF_STUCK
        finally:
            execution.evaluator.settled = {}
        self._last = execution
        depth = execution.depth._replace(
            unroll_depth=min(deeper_rounds, _DEEPEST.unroll_depth), tail=min(deeper_tail, _DEEPEST.tail)
        )
        grows = depth.unroll_depth > 1.2 * rounds if execution.is_cut else depth.tail > tail
        return depth if grows and (budget.spent - spent) / CELLS_PER_SECOND <= seconds else None

    def _record(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        for position, answer in enumerate(outcome.answers):
            if position not in self._settled:
                history = self._histories[position]
                history.append(answer)
                if convergence.has_converged(history) and self._nats_lost(
                    outcome.execution
                ) >= convergence.nats_needed(answer):
                    self._settled[position] = answer

    def _nats_lost(self, execution: Execution) -> float:
        """Minus the log of the mass that is cut off, if a loop's goes on falling as it did at first."""
        if execution.cut is None:
            return math.inf if execution.depth.tail >= _DEEPEST.tail else execution.depth.tail
        ratio = execution.depth.unroll_depth / self._outcomes[0].execution.depth.unroll_depth
        return -math.log(WORTH_ANSWERING) * ratio

    def _samples_past_the_limit(self, started: float) -> bool:
        """Only a sampled answer may depend on the clock."""
        sampled = any(each.result.method == "importance" for each in self._outcomes[-1].answers)
        return sampled and clock.remaining() < 2 * (started - clock.remaining())

    def _raise_if_hopeless(self, last: Execution) -> None:
        if self._impossible is not None:
            raise self._impossible
        if _is_stuck(self._losses):
            rounds, lost = self._losses[-1]
            share = (
                "no world has left it" if lost == 1 else f"it is still running with probability {lost:.3g}"
            )
            raise PplError(f"this loop or recursion may never end: after {rounds:,} rounds {share}", last.cut)

    def _final_answer(self, position: int, execution: Execution) -> Answer:
        history = self._histories[position]
        if position in self._settled or convergence.is_good_enough(history, self._nats_lost(execution)):
            return history[-1]
        if execution.cut is None:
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
        result, report = history[-1]
        report.problems.append(problem)
        return Answer(replace(result, reliable=False), report)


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
