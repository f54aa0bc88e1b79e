"""Numbers and values as people read them."""

import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from ppl.syntax.quoting import quote_string

Item = TypeVar("Item")
Path = tuple[Any, ...]

_IN_FULL = ContextVar("in_full", default=False)
_STRING_OR_DECIMAL = re.compile(r'"(?:\\.|[^"\\])*"|(\d+\.\d+(?:e[+-]?\d+)?)')


def printable(text: str) -> str:
    """Text on one line, with no character that a terminal would obey."""
    if text.isprintable():
        return text
    joined = " ".join(line.strip() for line in text.splitlines())
    return "".join(c if c.isprintable() or c in "\u200c\u200d\xa0" else ascii(c)[1:-1] for c in joined)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def literal(value: object) -> str:
    """A value in full, as ppl text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or value != value:
        return "missing"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return quote_string(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    return f"[{', '.join(map(literal, value))}]" if isinstance(value, list) else str(value)


def number(x: float, error: float | None = None, digits: int = 6, scale: float | None = None) -> str:
    """To the last digit shown of its standard error, or else to `digits` and enough to resolve `scale`."""
    if isinstance(x, int) or not math.isfinite(x):
        return str(x)
    if x == 0:
        return "0"
    magnitude = math.floor(math.log10(abs(x)))
    if error and math.isfinite(error):
        decimals = -math.floor(math.log10(error / 3))  # an error that starts with 1 or 2 shows two digits
        if decimals + magnitude < 15:
            if -4 <= decimals <= 7 and magnitude < 15:
                return f"{round(x, decimals) + 0.0:.{max(decimals, 0)}f}"
            return f"{x:.{max(decimals + magnitude, 0)}e}"
    if 0.999 < x < 1:  # a probability short of certainty is never shown as 1
        scale = min(scale or 1, 1 - x)
    if scale and math.isfinite(scale):
        digits = max(digits, min(15, magnitude - math.floor(math.log10(scale)) + 2))
    return f"{x:.{max(digits, magnitude + 1) if magnitude < 15 else digits}g}"


def shortened(text: str, scale: float | None) -> str:
    """ppl text with its decimals cut to the digits that people read."""

    def shorter(match: re.Match[str]) -> str:
        return min(number(float(match[1]), scale=scale), match[1], key=len) if match[1] else match[0]

    return printable(_STRING_OR_DECIMAL.sub(shorter, text))


def standard_error(error: float) -> str:
    return f"± {number(float(error), error)}"


@contextmanager
def in_full(wanted: bool = True) -> Iterator[None]:
    """In here, nothing is left out for being long."""
    token = _IN_FULL.set(wanted)
    try:
        yield
    finally:
        _IN_FULL.reset(token)


def most(limit: int) -> int:
    """How many items or characters are shown."""
    return sys.maxsize if _IN_FULL.get() else limit


def abridged(items: Sequence[Item], limit: int) -> list[Item | None]:
    """The first and last of too many items, with None for the gap."""
    return [*items] if len(items) <= most(limit) else [*items[: limit // 2], None, *items[-(limit // 4) :]]


def brief(value: Any, error: object = None, digits: int = 6) -> str:
    """A value with sensible digits, and without the middle of a long array."""
    if isinstance(value, float):
        return number(value, error if isinstance(error, float) else None, digits)
    if not isinstance(value, list | tuple | dict):
        return printable(literal(value))
    keys = list(value) if isinstance(value, dict) else range(len(value))
    parts = [
        "..."
        if key is None
        else (f"{brief(key)}: " if isinstance(value, dict) else "")
        + brief(value[key], at(error, (key,)), digits)
        for key in abridged(keys, 12)
    ]
    opening, closing = "{}" if isinstance(value, dict) else "[]" if isinstance(value, list) else "()"
    return opening + ", ".join(parts) + "," * (len(parts) == 1 and opening == "(") + closing


def paths(value: object) -> Iterator[Path]:
    """The indices and keys that lead to each element."""
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from ((key, *rest) for rest in paths(item))
    else:
        yield ()


def at(value: Any, path: Path) -> Any:
    """The element at the end of a path. A single number stands for all elements."""
    for key in path:
        if isinstance(value, list | tuple | dict):
            value = value[key]
    return value


def keys_of(path: Path) -> list[Any]:
    """With each tuple among them taken apart, as an index writes it."""
    return [part for key in path for part in (key if isinstance(key, tuple) else (key,))]


def subscript(path: Path, spell: Callable[[Any], str] = brief) -> str:
    keys = keys_of(path)
    return f"[{', '.join(map(spell, keys))}]" if keys else ""


def bare(label: object) -> str:
    """As `literal`, but a string has no quotes."""
    return label if isinstance(label, str) else literal(label)


def are_numbers(values: Sequence[object]) -> bool:
    """Truth values are not."""
    return len(values) > 0 and all(type(each) in (int, float) for each in values)
