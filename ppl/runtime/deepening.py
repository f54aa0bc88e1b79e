"""Reads a model ever deeper until its answers stop changing."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from ppl import clock
from ppl.errors import PplError
from ppl.inference.budget import CELLS_PER_SECOND
from ppl.inference.errors import ImpossibleError
from ppl.interpreter.interpreter import UnrollLimitError
from ppl.queries.evaluator import Answer
from ppl.runtime.execution import WORTH_ANSWERING, Depth, Execution, TooShallowError

_TOLERANCE, _ROUND_OFF = 1e-9, 1e-14
_DEEPEST = Depth(unroll_depth=8192, tail=736.0)
# An execution that did more work than this is not followed by a deeper one. Work is in nominal seconds.
_SHARE_OF_TIME, _LEAST_SECONDS, _SECONDS_IF_STUCK = 1 / 8, 1.5, 1.0
_SLOWING_DEPTH = 128
_RAREST = 100.0  # an event of log probability down to minus this is looked for


class Outcome(NamedTuple):
    execution: Execution
    answers: list[Answer]
    warnings: list[str]
    changed: bool


def deepen(first: Execution, attempt: Callable[[Execution], Outcome]) -> Outcome:
    """The outcome's execution is the shallowest that gave these answers."""
    execution = last = first
    losses: list[tuple[int, float]] = []
    outcomes: list[Outcome] = []
    impossible: PplError | None = None
    while True:
        started, before, (unroll_depth, tail) = clock.remaining(), _work(execution), execution.depth
        seconds, depth = (
            max(_SHARE_OF_TIME * execution.model.options.max_time, _LEAST_SECONDS),
            Depth(2 * unroll_depth, min(2 * tail, tail + _DEEPEST.tail / 4)),
        )
        try:
            if execution is not first:
                execution.catch_up()
            outcomes.append(attempt(execution))
        except TooShallowError:
            losses.append((unroll_depth, execution.lost))
            depth = Depth(_unroll_depth_needed(losses), tail)
            seconds = _SECONDS_IF_STUCK if _is_stuck(losses) else seconds / 3
        except ImpossibleError as error:
            if execution.cut is None and not execution.engine.truncated:
                raise
            impossible, seconds = error, _SECONDS_IF_STUCK
        except UnrollLimitError:
            if execution is first:
                raise
            break
        except clock.OutOfTimeError:
            if not outcomes:
                raise
            break
        else:
            if not any(_unsettled(outcomes)):
                if not _may_hide_more(outcomes):
                    return outcomes[-1]._replace(execution=outcomes[-2:][0].execution)
                seconds = _SECONDS_IF_STUCK
            elif len(outcomes) < 3:
                depth = depth._replace(unroll_depth=unroll_depth + 4 + unroll_depth // 3)
                seconds = math.inf if len(outcomes) == 1 else seconds
            elif execution.cut is not None and _is_growing(outcomes):
                seconds = _SECONDS_IF_STUCK
        last, depth = (
            execution,
            Depth(min(depth.unroll_depth, _DEEPEST.unroll_depth), min(depth.tail, _DEEPEST.tail)),
        )
        grows = depth.tail > tail if execution.cut is None else depth.unroll_depth > 1.2 * unroll_depth
        if not grows or _work(execution) - before > seconds or _samples_past_the_limit(outcomes, started):
            break
        execution = Execution(execution.model, depth)
    if not outcomes:
        if impossible is not None:
            raise impossible
        if _is_stuck(losses):
            share = (
                "no world has left it"
                if last.lost == 1
                else f"it is still running with probability {last.lost:.3g}"
            )
            raise PplError(
                f"this loop or recursion may never end: after {last.depth.unroll_depth:,} rounds {share}",
                last.cut,
            )
        last.patient = False
        outcomes.append(attempt(last))
    final = outcomes[-1]
    answers = [
        _flagged(each, final.execution) if bad else each
        for each, bad in zip(final.answers, _unsettled(outcomes))
    ]
    return final._replace(answers=answers, execution=outcomes[-2:][0].execution)


def _work(execution: Execution) -> float:
    return execution.engine.context.budget.spent / CELLS_PER_SECOND


def _samples_past_the_limit(outcomes: list[Outcome], started: float) -> bool:
    """Only a sampled answer may depend on the clock."""
    sampled = outcomes and any(each.result.method == "importance" for each in outcomes[-1].answers)
    return bool(sampled) and clock.remaining() < 2 * (started - clock.remaining())


def _may_hide_more(outcomes: list[Outcome]) -> bool:
    """Two executions also agree if both stop short of what matters: unlikely evidence, or a rare event."""
    first, last = outcomes[0].execution, outcomes[-1].execution
    exact = [
        each for each in outcomes[-1].answers if each.report.truncated and each.result.method != "importance"
    ]
    if not exact:
        return False
    needed = -math.log(_TOLERANCE) - min(each.report.truncated[0] for each in exact)
    if any(not _finite(each) or 0 in _numbers(each.result.value) for each in exact):
        needed = max(needed, _RAREST)
    if last.cut is None:
        return last.depth.tail < needed
    return last.depth.unroll_depth * -math.log(WORTH_ANSWERING) < first.depth.unroll_depth * min(
        needed, _RAREST
    )


def _is_growing(outcomes: list[Outcome]) -> bool:
    sizes = [
        max(
            (abs(x) for x in _numbers([a.result.value for a in each.answers]) if isinstance(x, float)),
            default=0,
        )
        for each in outcomes[-3:]
    ]
    return sizes[2] - sizes[1] >= sizes[1] - sizes[0] > _TOLERANCE * sizes[0]


def _is_stuck(losses: list[tuple[int, float]]) -> bool:
    return losses[-1][1] > 1 - 1e-12 or (len(losses) > 1 and losses[-1][1] > 0.999 * losses[-2][1])


def _unroll_depth_needed(losses: list[tuple[int, float]]) -> int:
    """If the running mass goes on falling at its latest rate."""
    unroll_depth, lost = losses[-1]
    if len(losses) == 1 or _is_stuck(losses):
        return unroll_depth * (4 if _is_stuck(losses) else 2)
    rates = [math.log(a[1] / b[1]) / (b[0] - a[0]) for a, b in pairwise(losses[-3:])]
    rate = rates[-1]
    if unroll_depth >= _SLOWING_DEPTH and rate < rates[0] / 2:
        return unroll_depth  # it falls like a power, so no depth would do
    return unroll_depth + math.ceil(
        min(max(math.log(20 * lost / WORTH_ANSWERING) / rate, unroll_depth / 4), 3 * unroll_depth)
    )


def _flagged(answer: Answer, execution: Execution) -> Answer:
    if execution.cut is None:
        problem = (
            "it has not settled as an infinite support is extended, so it may be infinite; "
            "bound the variable with Truncated"
        )
    else:
        running = f", which is still running with probability {execution.lost:.2g}" if execution.lost else ""
        problem = (
            f"it has not settled after {execution.run.unroll_depth:,} rounds of the loop or recursion on "
            f"line {execution.cut.line}{running}; give the loop a limit"
        )
    answer.report.problems.append(problem)
    return answer._replace(result=replace(answer.result, reliable=False))


def _unsettled(outcomes: list[Outcome]) -> list[bool]:
    answers = outcomes[-1].answers
    if len(outcomes) == 1 or len(outcomes[-2].answers) != len(answers):
        return [bool(answer.report.truncated) for answer in answers]
    return [
        bool(new.report.truncated) and not (_agree(old, new) and _finite(first) <= _finite(new))
        for first, old, new in zip(outcomes[0].answers, outcomes[-2].answers, answers)
    ]


def _numbers(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif value is not None:
        yield value


def _finite(answer: Answer) -> bool:
    """An overflow that comes with depth agrees with itself, but is no answer."""
    result = answer.result
    return not any(
        isinstance(x, float) and not math.isfinite(x)
        for x in _numbers([result.value, result.mean, result.sd])
    )


def _close(a: Any, b: Any, slack: float) -> bool:
    if isinstance(a, str) or isinstance(b, str) or a == b:
        return bool(a == b)
    return (math.isnan(a) and math.isnan(b)) or math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=slack)


def _agree(old: Answer, new: Answer) -> bool:
    if not all(_close(a, b, _TOLERANCE) for a, b in zip(old.report.truncated[:1], new.report.truncated[:1])):
        return False
    first, second = old.result, new.result
    slack = 6 * max(_numbers([first.mcse, second.mcse, 0.0])) + _ROUND_OFF
    fields = (
        ("value", "mean")
        if "importance" in (first.method, second.method)
        else ("value", "mean", "sd", "interval", "losses")
    )
    mine, theirs = (
        list(_numbers([getattr(result, field) for field in fields])) for result in (first, second)
    )
    return len(mine) == len(theirs) and all(_close(a, b, slack) for a, b in zip(mine, theirs))
