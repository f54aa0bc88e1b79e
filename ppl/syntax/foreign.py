"""Syntax errors that are habits from Python, R, Stan, BUGS and the C family."""

from ppl.errors import PplError, Span
from ppl.syntax.build import declaration
from ppl.syntax.error_site import ErrorSite
from ppl.syntax.tokens import HEADERS

_DEFINE = "write `def f(a, b) { return ... }`"
_ELSE_IF = "write `else if`"

# Longer spellings come before those that they contain.
_SYMBOLS = {
    "%*%": "for a matrix product, write `@`",
    "%in%": "write `in`",
    "%/%": "write `//`",
    "%%": "for a remainder, write `%`",
    "===": "write `==`",
    "!==": "write `!=`",
    "&&": "write `and`",
    "||": "write `or`",
    "&": "write `and`",
    "<>": "write `!=`",
    "~=": "write `!=`",
    "!": "for negation, write `not`; a factorial is `factorial(n)`",
    "=<": "write `<=`",
    "=>": "to compare, write `>=`; to make a function, `def`",
    ":=": "write `=`",
    "<<-": "write `=`",
    "<-": "write `=` to name a value or `~` to draw one",
    "->": "write `name = value`; a function declares no type",
    "^=": "write `x = x ^ n`",
    "++": "write `+= 1`",
    ".*": "`*` already works element by element",
    "./": "`/` already works element by element",
    ".^": "`^` already works element by element",
    "?": "write `a if condition else b`",
    "$": 'a column of the data is a name of its own; for a map\'s entry, write `m["key"]`',
    "\\": "a line goes on by itself after an operator or within brackets",
    '"""': "a comment begins with `#`",
    "'''": "a comment begins with `#`",
}

_WORDS = {
    "elif": _ELSE_IF,
    "elsif": _ELSE_IF,
    "elseif": _ELSE_IF,
    "then": "write `if c { ... }`, or `a if c else b`",
    "is": "write `==`",
    "given": "write `|`",
    "mod": "write `%`",
    "xor": "write `!=`",
    "AND": "write `and`",
    "OR": "write `or`",
    "NOT": "write `not`",
    "lambda": _DEFINE,
    "function": _DEFINE,
}

_BLOCKS = frozenset({"data", "parameters", "model", "transformed", "generated", "functions"})
_TYPES = frozenset(
    {"int", "real", "float", "double", "bool", "vector", "row_vector", "matrix", "array", "simplex"}
    | {"ordered", "cov_matrix", "corr_matrix", "var", "let", "const"}
)
_BUILT_IN = "distributions and functions are built in, and data come from `--data` or `--set`"
_STATEMENTS = {
    "import": _BUILT_IN,
    "from": _BUILT_IN,
    "using": _BUILT_IN,
    "with": "a model needs no wrapper: write its statements at top level",
    "print": "to show a value, write `query`",
    "assert": "to impose a condition, write `observe`",
    "condition": "to impose a condition, write `observe`",
}


def comment(site: ErrorSite) -> PplError | None:
    """`//` is floor division, so the parser may get a word or two into the comment."""
    source, start, _ = site.token.span
    line_start = source.text.rfind("\n", 0, start) + 1
    for token in (*site.before[-2:], site.token):
        opener = source.text[token.span.start : token.span.start + 2]
        if token.span.start < line_start or opener not in ("//", "/*"):
            continue
        is_prose = token is site.token or token is site.previous or site.token.type in ("NAME", "NUMBER")
        if opener == "/*" or is_prose or site.token.text in (":", ",", "."):
            span = Span(source, token.span.start, token.span.start + 2)
            return PplError(f"`{opener}` does not begin a comment in ppl", span, "write `#`")
    return None


def statement(site: ErrorSite) -> PplError | None:
    if not site.before:
        return None
    first = site.before[0]
    if first.text == "{" and len(site.earlier_statement) == 1 and site.earlier_statement[0].text in _BLOCKS:
        first = site.earlier_statement[0]
    elif site.texts[1:2] in (["="], ["~"]):
        return None
    if first.text in _BLOCKS and "{" in (site.first, site.token.text, site.next_text):
        return PplError(
            "ppl has no blocks like those of Stan and BUGS, and no declarations",
            first.span,
            "write the statements at top level: `mu ~ Normal(0, 1)`, then `observe y ~ Normal(mu, 1)`",
        )
    if first.text in _TYPES and (
        site.token.type == "NAME" or site.texts[1:3] in (["<", "lower"], ["<", "upper"])
    ):
        return declaration(first.span)
    if first.text in _STATEMENTS and len(site.before) == 1 and site.token.starts_operand:
        return PplError(f"ppl has no `{first.text}` statement", first.span, _STATEMENTS[first.text])
    return None


def symbol(site: ErrorSite) -> PplError | None:
    token, previous = site.token, site.previous
    source, start, _ = token.span
    # The parser may have taken the symbol's first characters for operators of its own.
    starts = [earlier.span.start for earlier in site.before[-2:]] + [start]
    for symbol, hint in _SYMBOLS.items():
        for at in starts:
            reaches = at + len(symbol) > start or (symbol == "++" and at == starts[0])
            if reaches and source.text.startswith(symbol, at) and not (symbol == "!" and token.text == "!="):
                return PplError(f"ppl has no `{symbol}`", Span(source, at, at + len(symbol)), hint)
    if previous and previous.ends_operand and previous.touches(token):
        if token.text == "." and site.following.type == "NAME":
            return site.error(
                "ppl has no attributes, methods or modules, and a name has no dots",
                "call a function, as in `mean(x)` or `Normal(0, 1)`; put a name with a dot between backticks",
            )
        if token.text.startswith("'") and token.type == "UNCLOSED" and previous.type != "STRING":
            return site.error(
                "a prime has no meaning in ppl", "write `transpose(X)`, or a name such as `x_new`"
            )
    if "~" in site.texts and token.text in ("T", "I") and site.next_text in ("(", "["):
        return site.error(
            f"ppl has no `{token.text}` to bound a distribution", "write `Truncated(D, lower, upper)`"
        )
    if token.text == "~" and previous and not previous.ends_operand and token.touches(site.following):
        return site.error("`~` draws; it does not negate", "write `not`")
    return None


def word(site: ErrorSite) -> PplError | None:
    suspects = [site.token]
    if site.token.starts_operand and site.previous:
        suspects.insert(0, site.previous)
    if site.token.text in ("{", ":"):
        suspects += [token for token in site.before if _WORDS.get(token.text) in (_ELSE_IF, _DEFINE)]
    for token in suspects:
        if token.text in _WORDS:
            return PplError(f"ppl has no `{token.text}`", token.span, _WORDS[token.text])
    if (
        site.token.text == "if"
        and site.following.starts_operand
        and not site.begins_line
        and not site.before[-1].ends_operand
        and site.texts not in (["}"], ["def"])
    ):
        return site.error("a value cannot begin with `if`", "write `a if condition else b`")
    return None


def loop_header(site: ErrorSite) -> PplError | None:
    if site.texts[:2] != ["for", "("] or "in" in site.texts or site.bracket != "(":
        return None
    if site.token.text not in ("in", "=", ";") and site.texts[-1] not in _TYPES:
        return None
    return PplError(
        "a loop's header has no brackets round it",
        site.before[1].span,
        "write `for i in range(N) { ... }` to count from 0, as arrays do, or `for i in 1..N { ... }`",
    )


def colon(site: ErrorSite) -> PplError | None:
    token = site.token
    if token.text != ":" or not site.previous:
        return None
    between_values = site.previous.ends_operand and site.following.starts_operand
    is_range = between_values and (token.touches(site.following) or not site.previous.touches(token))
    if token.in_block and site.first in HEADERS and not (is_range and site.first == "for"):
        return site.error(
            "a block is written in braces, not after a colon", "write `{` here, and `}` at its end"
        )
    if token.in_block and len(site.before) == 1 and site.previous.type == "NAME":
        return declaration(token.span)
    if site.first == "def":
        return site.error("parameters have no types", "write `def f(a, b) { ... }`")
    if is_range and site.bracket != "{":
        return site.error(
            "`:` does not make a range", "write `1..N`, with both ends, or `range(N)` to count from 0"
        )
    return None
