"""What surrounds a token that the parser refused."""

from collections.abc import Iterator
from itertools import chain

from ppl.errors import PplError
from ppl.syntax.tokens import CLOSER_OF, CLOSERS, CONTINUING, END, Token

_LONGEST_SHOWN = 30


class ErrorSite:
    """`before` holds the statement's tokens up to the refused one."""

    def __init__(self, refused: Token, tokens: Iterator[Token]) -> None:
        self.before: list[Token] = []
        self.earlier_statement: list[Token] = []
        for token in tokens:
            if token.span == refused.span and token.type == refused.type:
                break
            if token.type == "NEWLINE" or token.opens_block:
                self.earlier_statement, self.before = self.before, []
            elif self.before and self.before[-1].text == "}" and self.before[-1].in_block:
                self.before = [token]
            else:
                self.before.append(token)
        self.token = token
        self.previous = self.before[-1] if self.before else None
        self.following = next(tokens, token)
        self._later = chain((token, self.following), tokens)
        self.texts = [token.text for token in self.before]
        self.first = self.texts[0] if self.texts else ""
        self.next_text = self.following.text

    @property
    def bracket(self) -> str | None:
        """The bracket of an expression that the token is directly within."""
        return self.token.inside.text if self.token.inside and not self.token.in_block else None

    @property
    def begins_line(self) -> bool:
        return self.previous is None or _on_different_lines(self.previous, self.token)

    def texts_in_bracket(self) -> list[str]:
        """What comes before the token within its own bracket, leaving out what is nested deeper."""
        return [token.text for token in self.before if token.inside is self.token.inside]

    def dangling_operator(self) -> Token | None:
        """An operator that ended the line before, and so joined this line to it."""
        for token, following in zip(self.before[-2::-1], self.before[::-1]):
            if _on_different_lines(token, following):
                return token if token.text in CONTINUING else None
        return None

    def is_never_closed(self) -> bool:
        """Whether the token's bracket lacks its closer. This uses up the rest of the program."""
        opener = self.token.inside
        closers = (token for token in self._later if token.text in CLOSERS and token.inside is opener)
        closer = next(closers, None)
        return opener is not None and (closer is None or closer.text != CLOSER_OF[opener.text])

    def error(self, message: str, hint: str | None = None) -> PplError:
        span = self.token.span
        if self.token.type in (END, "NEWLINE") and self.token.text != ";" and self.previous:
            span = span._replace(start=self.previous.span.end, end=self.previous.span.end)
        return PplError(message, span, hint)


def describe(token: Token) -> str:
    if token.type == END or token.text == "\n":
        return "the end of the line"
    text = token.text if len(token.text) <= _LONGEST_SHOWN else token.text[:_LONGEST_SHOWN] + "..."
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if text.startswith("`") else f"`{text}`"


def _on_different_lines(first: Token, second: Token) -> bool:
    return "\n" in first.span.source.text[first.span.end : second.span.start]
