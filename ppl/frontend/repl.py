"""The read-eval-print loop and its commands."""

import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ppl import __version__
from ppl.api.result import Result
from ppl.errors import PplError, PplWarning, did_you_mean
from ppl.formats.data.loading import gather_data
from ppl.formats.writing import write_files
from ppl.frontend import reference, terminal
from ppl.frontend.repl_session import ReplSession
from ppl.render import plots
from ppl.render.dot import to_dot
from ppl.render.model_graph import graph_text
from ppl.render.spelling import abridged, brief, in_full, printable
from ppl.render.text import grids_to_text, to_chart
from ppl.syntax.parser import is_incomplete
from ppl.syntax.quoting import quote_name

# Each command's argument and purpose. An argument in brackets may be left out.
_COMMANDS = {
    ":help": ("[NAME]", "explain a name, `distributions`, `functions`, `operators`"),
    ":load": ("FILE", "add a program or a Bayesian network, or open a saved fit"),
    ":data": ("[FILE]", "supply a file (--labels NAME may follow), or list the data"),
    ":set": ("NAME=VALUE", "supply one value, or change an option"),
    ":option": ("[NAME=VALUE]", "change an option, such as fractions=true, or list them"),
    ":model": ("", "show the statements so far"),
    ":undo": ("", "take back the last change"),
    ":reset": ("", "forget the model and its data"),
    ":save": ("FILE", "write the model as a program, or as a .fit; :save! replaces"),
    ":predict": ("FILE [QUERY]", "show the outcomes of new rows, or ask about them"),
    ":prior": ("[QUERY]", "summarise the prior predictive, or ask about it"),
    ":compare": ("FILE...", "rank the model against programs or saved fits"),
    ":table": ("FILE", "write the latest answers as CSV, a row for each element"),
    ":all": ("", "show the latest answers again, with nothing left out"),
    ":explain": ("", "show how the latest answers were reached"),
    ":graph": ("[FILE]", "show what rests on what, or write it to a .dot file"),
    ":plot": ("[QUERY] [FILE]", "draw here, or to a .png, .svg or .pdf (--kind may follow)"),
    ":quit": ("", "leave; so does Ctrl-D"),
}
_INTRODUCTION = """\
Type statements to build a model, and any expression to ask about it:
  x ~ Beta(2, 2)
  observe [1, 0, 1] ~ Bernoulli(x)
  P(x > 0.5)
Tab completes, Alt-Enter starts a new line, and Ctrl-C stops a calculation.
"""
_PICTURE = re.compile(r"""(?:^|\s)("[^"]+\.(?:png|svg|pdf)"|\S+\.[a-z]{3,4})$""", re.IGNORECASE)
_PLOT_FLAG = re.compile(r"(?:^|\s+)--(?:plot-)?(kind|against|points)(?:[\s=]+|$)")


def piped_entries(lines: Iterable[str]) -> Iterator[str]:
    """Lines grouped into whole statements and commands."""
    pending = ""
    for line in lines:
        is_command = line.lstrip().startswith(":")
        # A closed `if` is held until the next line shows whether an `else` follows.
        continues = re.match(r"\s*(else\b|#|$)", line) or is_incomplete(pending)
        if pending and (is_command or not continues):
            yield pending
            pending = ""
        pending += line.rstrip("\r\n") + "\n"
        if is_command or not (is_incomplete(pending) or re.search(r"\bif\b.*}", pending, re.DOTALL)):
            yield pending
            pending = ""
    if pending:
        yield pending


class Repl:
    def __init__(self, data: dict[str, object], **options: Any) -> None:
        self._session = ReplSession(data, progress=terminal.PROGRESS, **options)
        self._typed = sys.stdin.isatty()
        self._latest: list[Result] = []
        self._failed = self._finished = False

    def main(self, files: Sequence[str]) -> int:
        """Run to the end of the input. For piped input, the status is 1 if any entry failed."""
        if self._typed:
            terminal.show(f"ppl {__version__}. Type :help for help, and :quit to leave.")
        for file in files:
            self._attempt(lambda path: self._show(self._session.load(path)), file)
        for entry in self._entries():
            self._attempt(self._enter, entry)
            if self._finished:
                break
        return int(self._failed and not self._typed)

    def _entries(self) -> Iterator[str]:
        if not self._typed:
            if isinstance(sys.stdin, io.TextIOWrapper):
                sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
            yield from piped_entries(sys.stdin)
            return
        from ppl.frontend.editor import typed_entries

        purposes = {name: purpose for name, (_, purpose) in _COMMANDS.items()}
        for entry in typed_entries(self._session.names, purposes):
            has_commands = re.search(r"^\s*:", entry, re.MULTILINE)
            yield from piped_entries(entry.split("\n")) if has_commands else [entry]

    def _attempt(self, action: Callable[[str], None], argument: str) -> None:
        failure = None
        with warnings.catch_warnings(record=True) as caught, terminal.PROGRESS:
            warnings.simplefilter("always", PplWarning)
            try:
                action(argument)
            except PplError as error:
                failure = error
            except MemoryError:
                failure = PplError("there is not enough memory for this")
            except OSError:  # of the terminal or the pipe itself
                raise
            except Exception as error:  # ending here would lose the user's model
                failure = PplError(f"ppl has a bug: {error!r}", hint="the model is as it was")
            except KeyboardInterrupt:
                if not self._typed:
                    raise
                print("interrupted", file=sys.stderr)
        for warning in caught:
            terminal.show_warning(str(warning.message))
        if failure:
            self._failed = True
            terminal.show_error(failure)

    def _enter(self, entry: str) -> None:
        if not entry.strip():
            return
        if not entry.lstrip().startswith(":"):
            self._run(entry)
            return
        word, *rest = entry.split(maxsplit=1)
        argument = rest[0].strip() if rest else ""
        name = {":q": ":quit", ":exit": ":quit", ":save!": ":save"}.get(word, word)
        if name not in _COMMANDS:
            raise PplError(f"there is no command {word}", hint=did_you_mean(word, _COMMANDS) or "try :help")
        expected = _COMMANDS[name][0]
        if not expected.startswith("[") and bool(argument) != bool(expected):
            raise PplError(f"{word} takes {expected or 'no argument'}")
        if word == ":save!":
            self._save(argument, overwrite=True)
        else:
            getattr(self, f"_{name[1:]}")(*([argument] if expected else []))

    def _run(self, text: str) -> None:
        word = text.strip().removesuffix("()")
        if word in ("help", "quit", "exit") and word not in self._session.names():
            raise PplError(
                f"`{word}` is not a name in the model", hint=f"commands begin with a colon: :{word}"
            )
        self._show(self._session.run(text))

    def _help(self, topic: str) -> None:
        if (
            topic
            and topic not in _COMMANDS
            and (f":{topic}" not in _COMMANDS or topic in reference.STATEMENTS)
        ):
            terminal.show_prose(reference.describe(topic))
            return
        lines = [
            f"{name + ' ' + argument:<22}{purpose}"
            for name, (argument, purpose) in _COMMANDS.items()
            if topic in ("", name, name[1:])
        ]
        terminal.show("\n".join(lines if topic else [_INTRODUCTION, *lines]))

    def _load(self, file: str) -> None:
        self._show(self._session.load(_path(file)))

    def _data(self, argument: str) -> None:
        data = self._session.data
        if argument:
            file, *labels = re.split(r"\s+--labels[\s=]+", argument)
            data = gather_data(
                [_path(file)], [], terminal.show_warning, [name.strip("\"'") for name in labels]
            )
            self._session.supply(data)
        width = max((len(quote_name(name)) for name in data), default=0)
        lines = [printable(f"{quote_name(name):<{width}}  {_preview(value)}") for name, value in data.items()]
        terminal.show("\n".join(line or "..." for line in abridged(lines, 60)) or "There is no data.")

    def _set(self, setting: str) -> None:
        if option := self._session.set(setting):
            terminal.show(f"Option {self._session.describe_options(option)}.")

    def _option(self, setting: str) -> None:
        if setting:
            terminal.show(f"Option {self._session.describe_options(self._session.set_option(setting))}.")
        else:
            terminal.show(self._session.describe_options())

    def _model(self) -> None:
        terminal.show(terminal.safe_lines(self._session.text().expandtabs(4)) or "The model is empty.")

    def _undo(self) -> None:
        terminal.show("Undone." if self._session.undo() else "There is nothing to undo.")

    def _reset(self) -> None:
        self._session.reset()
        self._latest = []
        terminal.show("The model is empty.")

    def _save(self, file: str, overwrite: bool = False) -> None:
        written = self._session.save(_path(file), overwrite=overwrite)
        terminal.show(printable(f"Saved {' and '.join(map(str, written))}."))

    def _predict(self, argument: str) -> None:
        file = _words(argument)[0]
        prediction, query = self._session.predict(_path(file)), argument[len(file) :].strip()
        self._show([prediction.query(query)] if query else prediction.results)

    def _prior(self, query: str) -> None:
        prior = self._session.prior()
        self._show([prior.query(query)] if query else prior.summary())

    def _show(self, results: list[Result]) -> None:
        self._latest = results or self._latest
        terminal.show_results(results)

    def _compare(self, argument: str) -> None:
        comparison = self._session.compare(list(map(_path, _words(argument))))
        terminal.show(grids_to_text([comparison.grid()], terminal.style_of(sys.stdout)))

    def _table(self, file: str) -> None:
        from ppl.render.csv_output import write_table
        from ppl.render.tables import table_of

        if not (path := _path(file)).lower().endswith(".csv") or os.path.exists(path):
            raise PplError(f"cannot write the table to {path}", hint="name a new file that ends in .csv")
        write_table(table_of(self._latest or self._session.summary()), path)
        terminal.show(printable(f"Saved {path}."))

    def _all(self) -> None:
        with in_full():
            terminal.show_results(self._latest or self._session.summary())

    def _explain(self) -> None:
        terminal.show_prose(self._session.explain() or "Nothing has been asked yet.")

    def _graph(self, file: str) -> None:
        graph = self._session.graph()
        if not file:
            terminal.show(graph_text(graph) or "The model has no random variables.")
            return
        if not (path := _path(file)).lower().endswith((".dot", ".gv")):
            raise PplError(
                f"the graph is Graphviz DOT, so it cannot be saved as {path}", hint="end it in .dot"
            )
        write_files({Path(path): [f"{to_dot(graph)}\n".encode()]})
        terminal.show(printable(f"Saved {path}."))

    def _plot(self, argument: str) -> None:
        argument, *flags = _PLOT_FLAG.split(argument)
        choices = {name: value.strip().strip("'") for name, value in zip(flags[::2], flags[1::2])}
        picture = _PICTURE.search(argument)
        query = argument[: picture.start()].strip() if picture else argument
        if picture:
            plots.check_destination(file := _path(picture[1]))
            self._session.plot(*filter(None, [query]), file=file, **choices)
            terminal.show(printable(f"Saved {file}."))
            return
        if choices:
            raise PplError(
                f"--{flags[0]} must follow the file to draw to", hint="write :plot x x.png --kind cdf"
            )
        results = [self._session.query(query)] if query else self._session.summary()
        style = terminal.style_of(sys.stdout)
        terminal.show(
            "\n\n".join(to_chart(result, style) for result in results) or "There is nothing to plot."
        )

    def _quit(self) -> None:
        self._finished = True


def _path(argument: str) -> str:
    """A file's name, which may have spaces, with or without quotes."""
    if argument == "-":
        raise PplError("the REPL is already reading standard input", hint="name a file")
    quoted = len(argument) > 1 and argument[0] == argument[-1] and argument[0] in "\"'"
    return os.path.expanduser(argument[1:-1] if quoted else argument)


def _words(argument: str) -> list[str]:
    """Split at the spaces that are not within quotes."""
    return re.findall(r"""'[^']*'|"[^"]*"|\S+""", argument)


def _preview(value: Any) -> str:
    if isinstance(value, PplError):
        return f"unusable: {value.message}"
    if getattr(value, "ndim", 0) == 1:
        shown = brief([None if each != each else each for each in value[:5].tolist()])
        return f"{len(value):,} values: {shown if len(value) <= 5 else shown[:-1] + ', ...]'}"
    return f"{' by '.join(map(str, value.shape))} values" if hasattr(value, "shape") else brief(value)
