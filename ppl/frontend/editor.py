"""The REPL's line editor: history, highlighting, completion and blocks of several lines."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

import platformdirs
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer

from ppl.frontend.reference import parameter_names, vocabulary
from ppl.syntax.parser import is_incomplete
from ppl.syntax.quoting import RESERVED, quote_name

_INDENT = "    "
_FILE_COMMAND = re.compile(r"\s*:(?:load|data|save!?)\s+(.*)")
_WORD_BEFORE = re.compile(r"(?:^\s*:\w*|(?<![\w`])`[^`]*|\w*)\Z")
_TOKENS = {
    "italic ansibrightblack": r"#.*",
    "ansigreen": r""""(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?""",
    "bold": r"^\s*:\w+!?",
    "bold ansimagenta": rf"\b(?:{'|'.join(RESERVED)})\b|~",
    "ansicyan": r"\b[A-Z]\w*(?=\()",
    "ansiyellow": r"\b\d+(?:\.\d+)?(?:[eE][+-]?\d+)?",
    "": r"`[^`]*`?|\w+|.",
}
_TOKEN = re.compile("|".join(f"({pattern})" for pattern in _TOKENS.values()))


class Highlighter(Lexer):
    """Colours by pattern, since a line being typed seldom parses."""

    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        styles = ["", *_TOKENS]
        return lambda row: [
            (styles[each.lastindex or 0], each[0]) for each in _TOKEN.finditer(document.lines[row])
        ]


class NameCompleter(Completer):
    def __init__(self, names: Callable[[], Iterable[str]], commands: Mapping[str, str]) -> None:
        self._names, self._commands = names, commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        line = document.current_line_before_cursor
        if path := _FILE_COMMAND.fullmatch(line):
            yield from PathCompleter(expanduser=True).get_completions(Document(path[1]), complete_event)
            return
        word = match[0].lstrip() if (match := _WORD_BEFORE.search(line)) else ""
        if word.startswith(":"):
            choices = dict(self._commands)
        else:
            choices = {
                f"{name}=": "parameter" for name in parameter_names(_open_call(document.text_before_cursor))
            }
            choices |= {quote_name(name): "" for name in self._names()}
            if word:
                choices |= dict.fromkeys(sorted(RESERVED - {"True", "False"}), "") | vocabulary()
        for choice, meaning in choices.items():
            if choice.lstrip("`").startswith(word.lstrip("`")):
                yield Completion(choice, -len(word), display_meta=meaning)


def _open_call(text: str) -> str:
    """The function whose arguments the text ends in."""
    calls: list[str] = []
    for bracket in re.finditer(r"(\w*)[(\[{]|[)\]}]", text):
        calls = calls[:-1] if bracket[1] is None else [*calls, bracket[1]]
    return calls[-1] if calls else ""


def _history() -> History:
    try:
        path = os.path.join(
            platformdirs.user_state_dir("ppl", appauthor=False, ensure_exists=True), "history"
        )
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def submit_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif is_incomplete(buffer.text):
            document = buffer.document
            opens = document.current_line_before_cursor.rstrip().endswith(("{", "(", "["))
            buffer.insert_text("\n" + document.leading_whitespace_in_current_line + _INDENT * opens)
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline()

    @keys.add("}")
    def close_block(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.current_line_before_cursor.isspace():
            buffer.delete_before_cursor(min(len(_INDENT), buffer.document.cursor_position_col))
        buffer.insert_text("}")

    return keys


def typed_entries(names: Callable[[], Iterable[str]], commands: Mapping[str, str]) -> Iterator[str]:
    """What the user enters, until Ctrl-D. Ctrl-C abandons the entry being typed."""
    editor: PromptSession[str] = PromptSession(
        "ppl> ",
        multiline=True,
        prompt_continuation=" ... ",
        history=_history(),
        lexer=Highlighter(),
        completer=NameCompleter(names, commands),
        complete_while_typing=False,
        key_bindings=_keys(),
    )
    while True:
        try:
            yield editor.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
