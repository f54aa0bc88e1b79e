"""Whether the answers to one query, from ever deeper executions, have stopped changing."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ppl.queries.evaluator import Answer

_TOLERANCE = 1e-9
_ROUND_OFF = 1e-14  # what is left of a zero that comes from cancelling
_SMALLEST_FLOAT, _SURELY_ZERO = 730.0, 90.0  # in nats: how deep a zero is pursued, and how deep it must be


def has_converged(history: Sequence[Answer]) -> bool:
    """An overflow that comes with depth agrees with itself, but is no answer."""
    if not history[-1].report.truncated:
        return True
    rarest = 0 if history[-1].result.value == 0 else history[-1].report.rarest  # bounds may have folded it
    if history[-1].report.unresolved > _TOLERANCE * min(max(rarest, 1e-30), 1e-3):
        return False
    return len(history) > 1 and _agree(*history[-2:]) and _finite(history[0]) <= _finite(history[-1])


def nats_needed(answer: Answer) -> float:
    """How little mass may be cut off. Two executions also agree if both stop short of a rare event."""
    report = answer.report
    if not report.truncated or report.method == "importance":
        return 0.0
    rarity = -math.log(report.rarest) if report.rarest > 0 else _SMALLEST_FLOAT
    if not _finite(answer) or 0 in _numbers(answer.result.value):
        rarity = max(rarity, _SURELY_ZERO)
    return max(rarity, 0.0) - math.log(_TOLERANCE) - report.truncated[0]


def is_good_enough(history: Sequence[Answer], nats_lost: float) -> bool:
    """For an answer that there was no time to follow as deep as it needs."""
    if not has_converged(history):
        return False
    before, last = (each.report.rarest for each in history[-2:])
    if last == 0:
        return nats_lost >= _SURELY_ZERO or isinstance(history[-1].result.value, list | dict)
    return math.isclose(before, last, rel_tol=1e-7) or history[-1].result.value is None


def is_far_from_resolved(history: Sequence[Answer]) -> bool:
    """Whether an infinite chain loses too much, or loses it too slowly, for more states to help."""
    lost = [each.report.unresolved for each in history[-2:]]
    return lost[-1] > 1e-4 or (len(lost) == 2 and lost[1] > lost[0] / 10)


def is_growing(history: Sequence[Answer]) -> bool:
    sizes = [
        max((abs(x) for x in _numbers(each.result.value) if isinstance(x, float)), default=0)
        for each in history[-3:]
    ]
    return len(sizes) == 3 and sizes[2] - sizes[1] >= sizes[1] - sizes[0] > _TOLERANCE * sizes[0]


def _numbers(value: object) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif value is not None:
        yield value


def _finite(answer: Answer) -> bool:
    numbers = _numbers([answer.result.value, answer.result.mean, answer.result.sd])
    return all(math.isfinite(x) for x in numbers if isinstance(x, float))


def _close(a: float | str, b: float | str, slack: float) -> bool:
    if isinstance(a, str) or isinstance(b, str) or a == b:
        return a == b
    return (math.isnan(a) and math.isnan(b)) or math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=slack)


def _agree(old: Answer, new: Answer) -> bool:
    if not all(_close(a, b, _TOLERANCE) for a, b in zip(old.report.truncated[:1], new.report.truncated[:1])):
        return False
    first, second = old.result, new.result
    slack = 6 * max(_numbers([first.mcse, second.mcse, 0.0])) + _ROUND_OFF
    fields = ["value", "mean"]
    if "importance" not in (first.method, second.method):
        fields += ["sd", "interval", "losses"]
    mine, theirs = (
        list(_numbers([getattr(result, field) for field in fields])) for result in (first, second)
    )
    return len(mine) == len(theirs) and all(_close(a, b, slack) for a, b in zip(mine, theirs))
