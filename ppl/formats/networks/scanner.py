"""Steps through the text of a network file, and says what it expected where it cannot."""

import re

from ppl.errors import PplError, Source, Span

_SPACE = re.compile(r"\s*")


class Scanner:
    """`text` is the source's, with its comments blanked, so that offsets into the two agree."""

    def __init__(self, source: Source, text: str) -> None:
        self.source = source
        self.text = text
        self.position = 0

    def skip_space(self) -> int:
        space = _SPACE.match(self.text, self.position)
        assert space
        self.position = space.end()
        return self.position

    def take(self, pattern: re.Pattern[str], description: str) -> re.Match[str]:
        match = pattern.match(self.text, self.skip_space())
        if not match:
            raise self.expected(description)
        self.position = match.end()
        return match

    def accept(self, symbol: str) -> bool:
        found = self.text.startswith(symbol, self.skip_space())
        self.position += found
        return found

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.expected(f"`{symbol}`")

    def expected(self, description: str) -> PplError:
        if self.position == len(self.text):
            end = len(self.source.text.rstrip())
            return PplError(f"the file ends where {description} should be", Span(self.source, end, end))
        return PplError(f"expected {description} here", Span(self.source, self.position, self.position + 1))
