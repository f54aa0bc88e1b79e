"""Places in a program, and the errors and warnings that point at them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

Warn = Callable[[str], None]
_EXCERPT_WIDTH = 100


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """A program's text, and the name that errors call it by."""

    name: str
    text: str


class Span(NamedTuple):
    """A stretch of a source, as character offsets."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def place(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The first line of the span with carets beneath, cut to the part that matters."""
        text, offset = self.source.text, self.column - 1
        stop = text.find("\n", self.start)
        line = text[self.start - offset : len(text) if stop < 0 else stop].rstrip("\r")
        if offset > _EXCERPT_WIDTH:
            kept = _EXCERPT_WIDTH // 2
            line, offset = "..." + line[offset - kept :], kept + 3
        if len(line) > offset + _EXCERPT_WIDTH:
            line = line[: offset + _EXCERPT_WIDTH] + "..."
        line = "".join(character if character.isprintable() else " " for character in line)
        carets = "^" * max(1, min(self.end - self.start, len(line) - offset))
        number = str(self.line)
        return f"  {number} | {line}\n  {' ' * len(number)} | {' ' * offset}{carets}"


class PplError(Exception):
    """A mistake in a program or its data, or a question that cannot be answered.

    `line` and `column` count from 1, and are None where the error has no place in a program.
    """

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self._span = span
        self.hint = hint

    @property
    def line(self) -> int | None:
        return self._span.line if self._span else None

    @property
    def column(self) -> int | None:
        return self._span.column if self._span else None

    def __str__(self) -> str:
        lines = [f"error: {self.message}"]
        if self._span:
            lines = [f"{self._span.place}: {lines[0]}", self._span.excerpt()]
        return "\n".join([*lines, f"  hint: {self.hint}"] if self.hint else lines)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message, self._span, self.hint)


class PplWarning(UserWarning):
    """Something to know about an answer: a failed diagnostic, data left out, a likely slip."""


def locate(error: PplError, span: Span | None) -> PplError:
    """Give an error a place, unless it has a more precise one already."""
    error._span = error._span or span
    return error


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """A hint that names the closest of the known names, if one is close."""
    import difflib

    folded = {candidate.casefold(): candidate for candidate in known}
    closest = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.7)
    return f"did you mean `{folded[closest[0]]}`?" if closest else None
