"""Cuts a program into tokens, and decides which newlines end a statement.

Nothing is refused here: what is not ppl becomes a token that the grammar has no place for, so that
mistakes are reported in the order of the text, and the text after one can still be looked at.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from ppl.errors import Source, Span

if TYPE_CHECKING:
    from lark.lexer import TerminalDef

MAX_NESTING = 200
END = "$END"
CLOSER_OF = {"(": ")", "[": "]", "{": "}"}
CLOSERS = frozenset(CLOSER_OF.values())
HEADERS = frozenset({"if", "else", "for", "while", "def"})
TRUTHS = frozenset({"true", "false", "True", "False"})
BINDERS = frozenset({"=", "~", "+=", "-=", "*=", "/="})
# After these a statement cannot be over, so it goes on into the next line.
CONTINUING = BINDERS.union(
    {"+", "-", "*", "/", "//", "%", "@", "^", "**", "..", "|", ","},
    {"==", "!=", "<", "<=", ">", ">=", "and", "or", "not", "in", "else"},
)
_OPERANDS = frozenset({"NAME", "NUMBER", "STRING"})
_SOFT_KEYWORDS = ("data", "factor")


class Token:
    """`type` is the grammar's name for it, and `inside` the innermost bracket open before it."""

    __slots__ = ("inside", "opens_block", "span", "text", "type")

    def __init__(self, type: str, text: str, span: Span) -> None:
        self.type = type
        self.text = text
        self.span = span
        self.inside: Token | None = None
        self.opens_block = False

    @property
    def starts_operand(self) -> bool:
        return self.type in _OPERANDS or self.text in CLOSER_OF or self.text in TRUTHS

    @property
    def ends_operand(self) -> bool:
        if self.text in CLOSERS:
            return not self.in_block
        return self.type in _OPERANDS or self.text in TRUTHS

    @property
    def in_block(self) -> bool:
        """Whether it stands among statements, and not within an expression's brackets."""
        return self.inside is None or self.inside.opens_block

    def touches(self, following: Token) -> bool:
        return self.span.end == following.span.start


class Lexer:
    """Scans with the grammar's own terminals."""

    def __init__(self, terminals: Iterable[TerminalDef]) -> None:
        patterns: dict[str, str] = {}
        self._fixed: dict[str, str] = {}
        for terminal in terminals:
            if terminal.pattern.type == "str":
                self._fixed[terminal.pattern.value] = terminal.name
            else:
                patterns[terminal.name] = terminal.pattern.value
        self._soft = {word: self._fixed.pop(word) for word in _SOFT_KEYWORDS}
        symbols = sorted((text for text in self._fixed if not text.isalpha()), key=len, reverse=True)
        space = patterns.pop("SPACE")
        patterns |= {
            "SYMBOL": "|".join(map(re.escape, symbols)),
            "UNCLOSED": "[\"'`].*",
            "STRAY": ".",
            "END": r"\Z",
        }
        choices = "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())
        self._pattern = re.compile(f"(?:{space})?(?:{choices})")

    def tokens(self, source: Source) -> Iterator[Token]:
        """The tokens that the parser sees, the last of which has the type END."""
        end = Token(END, "", Span(source, len(source.text), len(source.text)))
        inside: Token | None = None
        previous: Token | None = None  # None where a statement begins
        newline: Token | None = None  # held back until the next token shows that it counts
        in_header = False
        depth = 0
        for token, following in pairwise(self._scan(source, end)):
            text = token.text
            token.inside = inside
            if token.type == "NEWLINE":
                if text == ";" and not token.in_block:
                    yield token
                elif previous and token.in_block and (text == ";" or previous.text not in CONTINUING):
                    newline = token if text == ";" else newline or token
                continue
            if newline:
                if newline.text == ";" or not (text == "else" or (text == "{" and in_header)):
                    yield newline
                    previous = None
                newline = None
            if previous is None:
                in_header = text in HEADERS
                if text in self._soft and _begins_statement(token, following):
                    token.type = self._soft[text]
            elif text == "else" and previous.text == "}" and previous.in_block:
                in_header = True
            if text in CLOSER_OF:
                if text == "{" and in_header and token.in_block and previous:
                    token.opens_block = previous.ends_operand or previous.text == "else"
                inside = token
                depth += 1
                if depth > MAX_NESTING:
                    token.type = "TOO_DEEP"
            elif text in CLOSERS and inside:
                in_header = in_header and not inside.opens_block
                inside = inside.inside
                depth -= 1
            previous = None if token.opens_block else token
            yield token
        end.inside = inside
        if newline:
            yield newline
        yield end

    def _scan(self, source: Source, end: Token) -> Iterator[Token]:
        fixed = self._fixed
        for match in self._pattern.finditer(source.text):
            kind = match.lastgroup
            assert kind
            if kind != "COMMENT" and kind != "END":
                text = match[kind]
                if kind == "NAME" and not text.isidentifier() and text[0] != "`":
                    kind = "STRAY"
                yield Token(fixed.get(text, kind), text, Span(source, *match.span(match.lastindex or 0)))
        yield end

    def on_one_line(self, text: str) -> str:
        """An expression without its line breaks and comments."""
        pieces: list[str] = []
        broken = False
        for match in self._pattern.finditer(text):
            piece = match[0]
            if match.lastgroup in ("COMMENT", "NEWLINE"):
                broken = True
                continue
            if broken:
                piece = piece.lstrip()
                if pieces[-1][-1] not in CLOSER_OF and piece not in CLOSERS:
                    piece = " " + piece
            pieces.append(piece)
            broken = False
        return "".join(pieces)


def _begins_statement(word: Token, following: Token) -> bool:
    """Whether `data` or `factor` is the keyword here, and not a variable."""
    if word.text == "data":
        return following.type == "NAME"
    if following.text == "[":
        return not word.touches(following)
    return following.starts_operand or following.text in ("-", "+", "not")
