"""Says why the parser refused a token, and what to write instead.

Each rule looks at the statement around the token, and either explains the mistake or passes. The
rules here know ppl's own syntax; those in foreign.py know other languages'.
"""

import unicodedata
from collections.abc import Iterator

from ppl.errors import PplError, Span, did_you_mean
from ppl.syntax import foreign
from ppl.syntax.build import reserved_word
from ppl.syntax.error_site import ErrorSite, describe
from ppl.syntax.quoting import RESERVED
from ppl.syntax.tokens import BINDERS, CLOSER_OF, CLOSERS, CONTINUING, END, HEADERS, MAX_NESTING, Token

_STATEMENT_WORDS = ("observe", "query", "factor", "data", "for", "while", "def", "return", "else")

_LOOKALIKES = {
    "−–—‐‑": "-",
    "“”„«»″": '"',
    "‘’′´": "'",
    "×·⋅∗": "*",
    "÷∕": "/",
    "≤⩽": "<=",
    "≥⩾": ">=",
    "≠": "!=",
    "∼˜": "~",
    "∣│": "|",
    "←": "=",
    "…": "..",
    "²": "^2",
    "³": "^3",
    "√": "sqrt(...)",
    "∑": "sum(...)",
    "∞": "inf",
    "∈": "in",
    "∧∩": "and",
    "∨∪": "or",
    "¬": "not",
}


def explain(refused: Token, tokens: Iterator[Token]) -> PplError:
    """The error for a token that the parser refused, given the program's tokens afresh."""
    site = ErrorSite(refused, tokens)
    rules = (
        _too_deep,
        foreign.comment,
        foreign.statement,
        foreign.symbol,
        _stray_character,
        foreign.word,
        foreign.loop_header,
        foreign.colon,
        _unbalanced_bracket,
        _reserved_word,
        _misplaced_symbol,
        _missing_value,
        _malformed_statement,
        _adjacent_values,
    )
    for rule in rules:
        if error := rule(site):
            return error
    return site.error(f"did not expect {describe(site.token)} here")


def _too_deep(site: ErrorSite) -> PplError | None:
    if site.token.type != "TOO_DEEP":
        return None
    return site.error(f"brackets are nested more than {MAX_NESTING} deep", "name some of the inner parts")


def _stray_character(site: ErrorSite) -> PplError | None:
    token = site.token
    if token.type == "UNCLOSED":
        quote = token.text[0]
        if quote == "`":
            return site.error("this quoted name is never closed", "end it with a backtick on the same line")
        return site.error("this string is never closed", f"end it with `{quote}` on the same line")
    if token.type != "STRAY":
        return None
    offset = next(
        offset
        for offset, character in enumerate(token.text)
        if not ("_" + character if offset else character).isidentifier()
    )
    character = token.text[offset]
    span = Span(token.span.source, token.span.start + offset, token.span.start + offset + 1)
    description = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
    if not character.isprintable():
        return PplError(f"there is an invisible character here ({description})", span, "delete it")
    if character.isascii():
        return PplError(
            f"`{character}` has no meaning in ppl", span, "in a name, it needs backticks round the name"
        )
    plain = unicodedata.normalize("NFKC", character)
    meant = next((meant for marks, meant in _LOOKALIKES.items() if character in marks), None)
    if not meant and plain.isascii() and unicodedata.category(character) != "No":
        meant = plain
    hint = f"write `{meant}`" if meant else "in a name, it needs backticks round the name"
    return PplError(f"`{character}` ({description}) has no meaning in ppl", span, hint)


def _unbalanced_bracket(site: ErrorSite) -> PplError | None:
    token, opener = site.token, site.token.inside
    if opener is None:
        return (
            site.error(f"this `{token.text}` closes nothing", "remove it") if token.text in CLOSERS else None
        )
    closer = CLOSER_OF[opener.text]
    if token.text in CLOSERS and token.text != closer:
        if token.span.line == opener.span.line and not opener.opens_block:
            return site.error(
                f"`{opener.text}` is closed by `{token.text}`", f"close it with `{closer}` first"
            )
        if opener.opens_block:
            return site.error(f"this `{token.text}` closes nothing", "remove it")
    elif token.type != END and not (
        not opener.opens_block and (site.begins_line or token.text in (";", "{")) and site.is_never_closed()
    ):
        return None
    return PplError(f"this `{opener.text}` is never closed", opener.span, f"add the `{closer}` that ends it")


def _reserved_word(site: ErrorSite) -> PplError | None:
    token, previous = site.token, site.previous
    if token.text in RESERVED and not (previous and site.begins_line):
        is_bound = site.next_text in BINDERS or site.texts in (["def"], ["data"])
        is_read = site.next_text in {*CLOSERS, ",", "", "\n", ";", "in"}
        if not (is_bound or (is_read and previous and not previous.ends_operand)):
            return None
    elif previous and previous.text in RESERVED and token.text in BINDERS and len(site.before) == 1:
        token = previous
    else:
        return None
    return reserved_word(token.span, token.text)


def _misplaced_symbol(site: ErrorSite) -> PplError | None:
    token, previous = site.token, site.previous
    if previous is None or not previous.ends_operand:
        return None
    if token.text in BINDERS and token.in_block and (dangling := site.dangling_operator()):
        return _needs_value(dangling)
    match token.text:
        case "=" if site.first in ("def", "for"):
            return None
        case "=" if site.bracket == "{":
            return site.error("each entry of a map is `key: value`", "write `:`, and a label in quotes")
        case "=" if site.first in ("if", "while", "observe", "query") or not token.in_block:
            return site.error("`=` names a value; it does not compare", "write `==`")
        case "=":
            return site.error("a statement can bind only once", "to compare, write `==`; else use two lines")
        case "~" if site.bracket == "{":
            return site.error(
                "a statement cannot stand in a map", "a block follows `if`, `for`, `while` or `def`"
            )
        case "~":
            return site.error(
                "`~` makes a statement of its own", "draw on an earlier line, or write `sample(D)`"
            )
        case "|" if "|" in site.texts_in_bracket():
            return site.error("there can be only one bar", "join conditions with commas, `and` or `or`")
        case "|":
            return site.error(
                '`|` means "given", and belongs directly in a query or in an operator such as `P(a | b)`',
                "for a disjunction, write `or`",
            )
        case "," if token.in_block and site.first in ("observe", "if", "while"):
            return site.error("a comma cannot join conditions here", "write `and`")
        case "," if token.in_block and site.first != "for":
            return site.error("values separated by commas need brackets", "write `(a, b)`")
        case "..":
            return site.error("a range has only two ends", "for a step, write `range(start, stop, step)`")
        case ";" if not token.in_block:
            return site.error("`;` cannot separate values", "use commas; a matrix is `[[1, 2], [3, 4]]`")
    return None


def _needs_value(operator: Token) -> PplError:
    hint = "for a percentage, write a fraction such as `0.05`" if operator.text == "%" else None
    return PplError(f"expected a value after `{operator.text}`", operator.span, hint)


def _missing_value(site: ErrorSite) -> PplError | None:
    token, previous = site.token, site.previous
    if token.text == "else" and token.in_block and (site.begins_line or site.texts == ["}"]):
        return site.error("this `else` has no `if`", "it must come straight after the `}` of an `if`")
    if previous is None:
        hint = (
            "to continue a line, end the one before with the operator" if token.text in CONTINUING else None
        )
        return site.error(f"a statement cannot begin with {describe(token)}", hint)
    if previous.ends_operand or previous.text in CLOSERS or site.first == "def":
        return None
    if site.texts == ["else"] or previous.text == "for":
        return None
    if site.bracket == "[" and previous.text in ("[", ",") and token.text in (",", "]"):
        return site.error(
            "a value or an index is missing here", "to take a whole axis, write `:`, as in `X[:, 0]`"
        )
    if previous.text == "not" and len(site.before) > 1 and site.before[-2].ends_operand:
        return PplError(
            "after a value, `not` must be followed by `in`", previous.span, "to compare, write `!=`"
        )
    if token.text == "not":
        return site.error(f"`not` needs brackets after `{previous.text}`", "write `(not ...)`")
    if site.begins_line or token.type in (END, "NEWLINE"):
        return _needs_value(previous) if previous.span.text else site.error("the query is empty")
    return site.error(f"expected a value, not {describe(token)}")


def _malformed_statement(site: ErrorSite) -> PplError | None:
    token, previous, level = site.token, site.previous, site.texts_in_bracket()
    assert previous
    if previous.text == "}" and previous.in_block:
        return site.error(
            f"did not expect {describe(token)} after a block", "begin a new line, or put `;` between"
        )
    if site.first == "def":
        return site.error(f"did not expect {describe(token)} in a definition", "write `def f(a, b) { ... }`")
    if "for" in level and "in" not in level[-level[::-1].index("for") - 1 :]:
        return site.error(
            f"did not expect {describe(token)} in a loop's header", "write `for name in values`"
        )
    if token.text == "else" and "for" in level:
        return site.error("a comprehension's filter takes no `else`", "write `[a if c else b for ...]`")
    if site.bracket == "{" and level.count(":") <= level.count(",") and token.text in (",", "}", "for"):
        return site.error("each entry of a map is `key: value`", "for an array, use square brackets")
    choices = level[1:] if token.in_block else level
    if "for" not in level and choices.count("if") > choices.count("else") and not token.starts_operand:
        return site.error("this `if` needs an `else`", "write `a if condition else b`")
    if (
        token.in_block
        and site.first in HEADERS
        and not (previous.type == "NUMBER" and previous.touches(token))
    ):
        return site.error(
            f"expected `{{` to begin the block, not {describe(token)}",
            "a block needs braces, even for one statement",
        )
    if len(site.before) == 1 and previous.type == "NAME" and token.text not in CONTINUING:
        hint = did_you_mean(previous.text, (*_STATEMENT_WORDS, "if"))
        if hint and previous.text not in _STATEMENT_WORDS:
            return PplError(f"no statement begins with `{previous.text}`", previous.span, hint)
    return None


def _adjacent_values(site: ErrorSite) -> PplError | None:
    token, previous = site.token, site.previous
    assert previous
    if token.text in _STATEMENT_WORDS and token.text in RESERVED:
        hint = "begin a new line, or put `;` before it" if token.in_block else None
        return site.error(f"`{token.text}` cannot stand within another statement", hint)
    if not token.starts_operand or token.text == "{":
        return None
    if previous.type == "NUMBER" and previous.touches(token) and token.type == "NUMBER":
        return site.error("a number has only one decimal point", "a range is written `1..6`")
    if previous.touches(token) and "STRING" not in (previous.type, token.type):
        return site.error(f"an operator is missing before {describe(token)}", "to multiply, write `*`")
    if not token.in_block:
        return site.error(f"a comma or an operator is missing before {describe(token)}")
    hint = "put `;` between statements, and backticks round a name with spaces"
    return site.error(f"an operator is missing before {describe(token)}", hint)
