"""Reads a model ever deeper until its answers stop changing."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ppl.errors import PplError
from ppl.inference.engine import ImpossibleError
from ppl.interpreter.interpreter import OutOfReachError
from ppl.queries.answering import Answer
from ppl.reading import Reading, TooShallowError

_TOLERANCE, _ROUND_OFF = 1e-9, 1e-14
_DEEPEST_LEVEL = 10
_SECONDS_A_LEVEL = 3.0


class Outcome(NamedTuple):
    reading: Reading
    answers: list[Answer]
    warnings: list[str]
    changed: bool


def settle(
    first: Reading, deeper: Callable[[int], Reading], attempt: Callable[[Reading], Outcome]
) -> Outcome:
    """The outcome's reading is the shallowest that gave these answers."""
    reading = last = first
    losses: list[float] = []
    previous: Outcome | None = None
    impossible: PplError | None = None
    while True:
        started, outcome = time.process_time(), None
        try:
            if reading is not first:
                reading.catch_up()
            outcome = attempt(reading)
        except TooShallowError:
            losses.append(reading.lost)
        except ImpossibleError as error:
            if not (reading.lost or (reading.engine.truncated and not reading.has_deepest_tail)):
                raise
            impossible = error
        except OutOfReachError:
            if reading is first:
                raise
            reading = last
            break
        if outcome is not None:
            if not any(answer.report.truncated for answer in outcome.answers):
                return outcome
            unsettled = _unsettled(previous, outcome)
            if previous is not None and not any(unsettled):
                return outcome._replace(reading=previous.reading)
            previous = outcome
        last = reading
        slow = time.process_time() - started > _SECONDS_A_LEVEL and (outcome is None or reading is not first)
        exhausted = reading.cut is None and reading.has_deepest_tail
        if slow or exhausted or reading.level >= _DEEPEST_LEVEL:
            break
        reading = deeper(reading.level + 1)
    if previous is None:
        if impossible is not None:
            raise impossible
        if losses[-1] > 1 - 1e-12 or (len(losses) > 2 and losses[-1] > 0.999 * losses[-2]):
            share = (
                "no world has left it"
                if losses[-1] > 1 - 1e-12
                else f"it is still running with probability {losses[-1]:.3g}"
            )
            raise PplError(
                f"this loop or recursion may never end: after {reading.run.reach:,} rounds {share}",
                reading.cut,
            )
        reading.patient = False
        previous = attempt(reading)
        unsettled = _unsettled(None, previous)
    return previous._replace(
        answers=[_flagged(a, previous.reading) if bad else a for a, bad in zip(previous.answers, unsettled)]
    )


def _flagged(answer: Answer, reading: Reading) -> Answer:
    if reading.cut is None:
        problem = "it has not settled as an infinite support is extended, so it may be infinite; bound the variable with Truncated"
    else:
        problem = (
            f"it has not settled after {reading.run.reach:,} rounds of the loop or recursion on line {reading.cut.line}, "
            f"which is still running with probability {reading.lost:.2g}; give the loop a limit"
        )
    answer.report.problems.append(problem)
    return answer._replace(result=replace(answer.result, reliable=False))


def _unsettled(previous: Outcome | None, outcome: Outcome) -> list[bool]:
    if previous is None or len(previous.answers) != len(outcome.answers) or outcome.reading.lost > _TOLERANCE:
        return [bool(answer.report.truncated) for answer in outcome.answers]
    return [
        bool(new.report.truncated) and not _agree(old, new)
        for old, new in zip(previous.answers, outcome.answers)
    ]


def _numbers(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif value is not None:
        yield value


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
