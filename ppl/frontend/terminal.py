"""Writing to the user's terminal or pipe: results, warnings, errors and progress."""

from __future__ import annotations

import codecs
import io
import math
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable
from time import monotonic
from typing import TYPE_CHECKING, TextIO

from ppl.errors import PplError
from ppl.record import Record
from ppl.render.spelling import printable
from ppl.render.text import Style, to_text

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 1.0
_NARROWEST = 20
_EXCERPT = re.compile(r" +\d* \| ")


def prepare_streams() -> None:
    """Let a label through even where the locale cannot spell it."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _is_unicode(stream: TextIO) -> bool:
    return codecs.lookup(stream.encoding or "utf-8").name.startswith("utf")


def style_of(stream: TextIO) -> Style:
    if not stream.isatty() or os.environ.get("TERM") == "dumb":
        return Style()
    width = shutil.get_terminal_size().columns if _is_unicode(stream) else None
    return Style(width, colour=not os.environ.get("NO_COLOR"))


def safe_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def show(text: str) -> None:
    PROGRESS.clear()
    if text:
        print(text if _is_unicode(sys.stdout) else text.replace("±", "+/-"), flush=True)


def write_utf8(text: str) -> None:
    """Programs, graphs and tables are UTF-8 files, whatever the locale."""
    sys.stdout.buffer.write(text.rstrip("\n").encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def show_results(results: Iterable[Record]) -> None:
    show(to_text(results, style_of(sys.stdout)))


def _wrapped(text: str, stream: TextIO) -> str:
    """On a terminal, lines break between words. An excerpt of a program stays above its carets."""
    lines, width = safe_lines(text).split("\n"), style_of(stream).width
    for at, line in enumerate(lines):
        if width and len(line) > width > _NARROWEST and not _EXCERPT.match(line):
            indent = " " * (len(line) - len(line.lstrip()) + 2)
            lines[at] = textwrap.fill(
                line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
    return "\n".join(lines)


def show_prose(text: str, stream: TextIO | None = None) -> None:
    PROGRESS.clear()
    print(_wrapped(text, stream or sys.stdout), file=stream, flush=True)


def _show_diagnostic(text: str, word: str, colour: str) -> None:
    PROGRESS.clear()
    painted = style_of(sys.stderr).paint(word, colour)
    print(_wrapped(text, sys.stderr).replace(word, painted, 1), file=sys.stderr)


def show_warning(message: str) -> None:
    _show_diagnostic(f"warning: {message}", "warning:", "33")


def show_error(error: PplError) -> None:
    _show_diagnostic(str(error), "error:", "1;31")


class ProgressBar:
    """Hears of progress. Within `with`, on a terminal, it shows from a second in until the next output."""

    def __init__(self) -> None:
        self._due = math.inf
        self._bar: Progress | None = None

    def __enter__(self) -> None:
        self._due = monotonic() + _QUIET_SECONDS

    def __call__(self, stage: str, fraction: float) -> None:
        if self._bar is None:
            if monotonic() < self._due or not sys.stderr.isatty():
                return
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
            self._bar = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(stage, total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=stage, completed=fraction)

    def clear(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def __exit__(self, *_: object) -> None:
        self._due = math.inf
        self.clear()


PROGRESS = ProgressBar()
