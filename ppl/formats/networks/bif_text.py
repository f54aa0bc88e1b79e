"""The layout of a BIF file: its variables, and where the probabilities of each are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ppl.errors import PplError, Source, Span
from ppl.formats.networks.network import Variable, checked_variable
from ppl.formats.networks.scanner import Scanner

# Punctuation within quotes is swapped for Unicode's noncharacters, one for one. The text can then be
# cut with `str.split`, which is what makes large tables quick, and every offset still holds.
_PUNCTUATION = ";,|(){}[] \t\r\n"
_PLACEHOLDERS = "".join(chr(0xFDD0 + position) for position in range(len(_PUNCTUATION)))
_HIDE = str.maketrans(_PUNCTUATION, _PLACEHOLDERS)
_REVEAL = str.maketrans(_PLACEHOLDERS, _PUNCTUATION)

_QUOTE_OR_COMMENT = r'property\s(?:"[^"]*"|[^;"\n])*|"[^"\n]*"?|//.*|/\*(?s:.*?)(?:\*/|\Z)'
_CLOSERS = {'"': '"', "/*": "*/", "//": ""}
# The first choice passes over a list of states, one of which may be called `property`.
_PROPERTY = r'\]\s*\{[^{};]*|(?<=[{;])\s*(property[\s"][^;]*;?)'
_INTERVAL = re.compile(r"[(\[][^,()\[\]]*,[^,()\[\]]*[)\]]")
_KEYWORD = re.compile(r"(network|variable|probability)\b", re.IGNORECASE)
_TITLE = re.compile(r"[^{};\n]*")
_TYPE = re.compile(r"type\s+discrete\s*\[\s*([0-9]{1,9})\s*\]", re.IGNORECASE)
_WITHIN = re.compile(r"[^{};]*")


class ProbabilityBlock(NamedTuple):
    """`probability (heading) {body}`. The span stops before the body, which begins at `offset`."""

    span: Span
    heading: str
    body: str
    offset: int


def split_names(text: str, count: int | None = None) -> list[str]:
    """The names in a list. Spaces separate them, unless commas alone give the expected count.

    The comma of an interval, such as `(0,2.5]`, is part of its name.
    """
    if count and ("(" in text or "[" in text):
        names = _split(_INTERVAL.sub(lambda interval: interval[0].translate(_HIDE), text), count)
        if len(names) == count:
            return [name.translate(_REVEAL) for name in names]
    return _split(text, count)


def _split(text: str, count: int | None) -> list[str]:
    pieces = text.split(",")
    return [
        read_name(piece) for piece in (pieces if len(pieces) == count else text.replace(",", " ").split())
    ]


def read_name(text: str) -> str:
    name = " ".join(text.split())
    if '"' not in name:
        return name
    return (name[1:-1] if name[0] == name[-1] == '"' else name).translate(_REVEAL)


def declarations(source: Source) -> Iterator[Variable | ProbabilityBlock]:
    scanner = _BifScanner(source, _strip_comments(source))
    while scanner.skip_space() < len(source.text):
        start = scanner.position
        keyword = scanner.take(_KEYWORD, "`network`, `variable` or `probability`")[0].lower()
        if keyword == "variable":
            yield scanner.variable()
        elif keyword == "probability":
            yield scanner.block(start)
        else:
            scanner.take(_TITLE, "a name")
            scanner.expect("{")
            scanner.expect("}")
        scanner.accept(";")


def _strip_comments(source: Source) -> str:
    """The text with comments and properties blanked, and quoted punctuation hidden."""

    def hide(match: re.Match[str]) -> str:
        found = match[0]
        if found.startswith("property"):
            return re.sub('"[^"]*"', hide, found)
        opener = found[0] if found[0] == '"' else found[:2]
        if not found[len(opener) :].endswith(_CLOSERS[opener]):
            raise PplError(
                f"this `{opener}` is never closed", Span(source, match.start(), match.start() + len(opener))
            )
        return found.translate(_HIDE) if opener == '"' else " " * len(found)

    def blank(match: re.Match[str]) -> str:
        if match[1] and not match[1].endswith(";"):
            raise PplError("this property has no `;` to end it", Span(source, *match.span(1)))
        return " " * len(match[0]) if match[1] else match[0]

    text = source.text
    if '"' in text or ("/" in text and ("//" in text or "/*" in text)):
        text = re.sub(_QUOTE_OR_COMMENT, hide, text)
    return re.sub(_PROPERTY, blank, text) if "property" in text else text


class _BifScanner(Scanner):
    def variable(self) -> Variable:
        title = self.take(_TITLE, "a name")
        name = read_name(title[0])
        if not name:
            raise self.expected("a name")
        span = Span(self.source, title.start(), title.start() + len(title[0].rstrip()))
        self.expect("{")
        count = int(self.take(_TYPE, "`type discrete [ number of states ]`")[1])
        self.expect("{")
        listed = self.take(_WITHIN, "states")
        self.expect("}")
        self.accept(";")
        self.expect("}")
        states = tuple(split_names(listed[0], count))
        place = Span(self.source, *listed.span())
        if states and len(states) != count:
            raise PplError(f"`{name}` is declared with {count} states, but lists {len(states)}", place)
        return checked_variable(span, name, states, place)

    def block(self, start: int) -> ProbabilityBlock:
        self.expect("(")
        within = self.take(_WITHIN, "a variable")
        heading, bracket, rest = within[0].rpartition(")")
        if not bracket or rest.strip():
            self.position -= len(rest.lstrip()) if bracket else 0
            raise self.expected("`{`" if bracket else "`)`")
        span = Span(self.source, start, within.start() + len(heading) + 1)
        self.expect("{")
        offset, end = self.position, self.text.find("}", self.position)
        if end < 0 or self.text.find("{", offset, end) >= 0:
            raise PplError("this block is never closed", span, "end it with `}`; the file may be cut short")
        self.position = end + 1
        return ProbabilityBlock(span, heading, self.text[offset:end], offset)
