"""Names and strings as they are written in a program, in both directions."""

import re
import unicodedata

from ppl.errors import PplError, Span
from ppl.syntax.tokens import HEADERS, TRUTHS

RESERVED = HEADERS | TRUTHS | {"observe", "query", "in", "return", "and", "or", "not"}

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "'": "'"}
_ESCAPED = {character: f"\\{letter}" for letter, character in _ESCAPES.items() if letter != "'"}


def quote_name(name: str) -> str:
    """The name as a program must write it: between backticks, unless it can do without."""
    if name.isidentifier() and name not in RESERVED:
        return name
    return "`" + name.replace("`", "``") + "`"


def quote_string(text: str) -> str:
    """A string literal that reads back as the text."""
    return '"' + "".join(map(_escape, text)) + '"'


def _escape(character: str) -> str:
    if character in _ESCAPED or character.isprintable():
        return _ESCAPED.get(character, character)
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def unquote_name(written: str) -> str:
    return written[1:-1].replace("``", "`") if written[0] == "`" else written


def unquote_string(literal: Span) -> str:
    def unescape(match: re.Match[str]) -> str:
        escape = match[1]
        if escape in _ESCAPES:
            return _ESCAPES[escape]
        if len(escape) > 1:
            code = int(escape[1:], 16)
            if code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
                return chr(code)
        start = literal.start + 1
        raise PplError(
            f"`{match[0]}` is not an escape that a string can hold",
            Span(literal.source, start + match.start(), start + match.end()),
            "write `\\\\` for a backslash",
        )

    body = literal.text[1:-1]
    if "\\" not in body:
        return body
    return unicodedata.normalize("NFC", re.sub(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)", unescape, body))
