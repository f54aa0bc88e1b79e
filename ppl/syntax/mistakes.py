"""Says why the parser refused a token."""

from collections.abc import Iterator

from ppl.errors import PplError
from ppl.syntax.tokens import Token


def explain(refused: Token, tokens: Iterator[Token]) -> PplError:
    return PplError(f"unexpected `{refused.text.strip() or 'end of line'}`", refused.span)
