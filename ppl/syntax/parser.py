"""Turns a program's text into its tree."""

import contextlib
import functools
import os
import pkgutil
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import lark
import platformdirs

from ppl.errors import PplError, Source
from ppl.syntax import build, tree
from ppl.syntax.tokens import CONTINUING, END, Lexer, Token

MAX_PROGRAM_SIZE = 20_000_000


def parse(text: str, name: str = "<input>", *, interactive: bool = False) -> tree.Program:
    """Read a program. Interactively, `x | c` at top level is a query without the word `query`."""
    return _program(_source(text, name), interactive=interactive, as_query=False)


def parse_query(text: str, name: str = "<query>") -> tree.Program:
    """Read one query from the text that would follow the word `query`."""
    program = _program(_source(text, name), interactive=True, as_query=True)
    if len(program.statements) > 1:
        raise PplError("only one query fits here", program.statements[1].span, "ask each query on its own")
    return program


def is_incomplete(text: str) -> bool:
    """Whether the text is right so far, but ends within a bracket or block or after an operator."""
    try:
        tokens = list(_grammar()[1].tokens(_source(text, "<input>")))
        _statements(tokens)
    except lark.UnexpectedToken as error:
        return error.token.type == END and (tokens[-1].inside is not None or tokens[-2].text in CONTINUING)
    except PplError:
        pass
    return False


def _source(text: str, name: str) -> Source:
    if len(text) > MAX_PROGRAM_SIZE or (
        not text.isascii() and len(text.encode(errors="replace")) > MAX_PROGRAM_SIZE
    ):
        raise too_long(name)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    # Accents are composed, as in data, so that labels that look alike are equal.
    return Source(name, unicodedata.normalize("NFC", text))


def too_long(name: str) -> PplError:
    return PplError(
        f"{name} is over the limit of {MAX_PROGRAM_SIZE // 10**6} MB of program text",
        hint="keep large arrays in a data file, and supply it with `--data`",
    )


@functools.cache
def _grammar() -> tuple[lark.Lark, Lexer]:
    """The parser and lexer, neither of which keeps any state of a parse."""
    grammar = (pkgutil.get_data("ppl_grammar", "ppl.lark") or b"").decode()
    parser = lark.Lark(
        grammar,
        parser="lalr",
        lexer="basic",
        transformer=build,
        keep_all_tokens=True,
        maybe_placeholders=False,
        cache=_cache_file(grammar),
    )
    return parser, Lexer(parser.terminals)


def _cache_file(grammar: str) -> str | bool:
    """Where Lark keeps its tables. They are a pickle, so the folder is the user's own."""
    with contextlib.suppress(OSError):
        folder = platformdirs.user_cache_dir("ppl", appauthor=False)
        os.makedirs(folder, mode=0o700, exist_ok=True)
        version = f"{zlib.crc32(grammar.encode()):08x}-{lark.__version__}-{sys.implementation.cache_tag}"
        return os.path.join(folder, f"grammar-{version}.pickle")
    return False


def _tokens(source: Source, as_query: bool) -> Iterator[Token]:
    tokens = _grammar()[1].tokens(source)
    first = next(tokens)
    if as_query and first.text != "query":
        implied = Token("QUERY", "query", first.span._replace(end=first.span.start))
        return chain((implied, first), tokens)
    return chain((first,), tokens)


def _statements(tokens: Iterable[Any]) -> tree.Block:
    feed = _grammar()[0].parse_interactive("").feed_token
    result: Any = None
    for token in tokens:
        result = feed(token)
    return tuple(result)


def _program(source: Source, *, interactive: bool, as_query: bool) -> tree.Program:
    try:
        statements = _statements(_tokens(source, as_query))
    except lark.UnexpectedToken as error:
        from ppl.syntax.diagnostics import explain

        refused: Any = error.token
        raise explain(refused, _tokens(source, as_query)) from None
    for statement, in_function, at_top in _walk(statements):
        if isinstance(statement, tree.Return) and not in_function:
            raise PplError(
                "`return` is outside a function", statement.span, "to ask for a value, use `query`"
            )
        if isinstance(statement, tree.Query):
            _check_query(statement, in_function, may_be_bare=interactive and at_top)
            if "\n" in statement.text:
                statement.text = _grammar()[1].on_one_line(statement.text)
    return tree.Program(source, statements)


def _check_query(query: tree.Query, in_function: bool, may_be_bare: bool) -> None:
    if query.span.start == query.value.span.start and not may_be_bare:
        raise PplError(
            "a bar gives the conditions of a query, and this is not one",
            query.span,
            "begin the line with `query`; for a disjunction, write `or`",
        )
    if in_function:
        raise PplError(
            "a query cannot be inside a function", query.span, "return the value, and query it at top level"
        )


def _walk(statements: tree.Block) -> Iterator[tuple[tree.Statement, bool, bool]]:
    """Every statement in order, with whether it is in a function and whether it is at top level."""
    pending = [(statement, False, True) for statement in reversed(statements)]
    while pending:
        statement, in_function, _ = item = pending.pop()
        yield item
        if isinstance(statement, tree.If):
            body = statement.then + statement.otherwise
        elif isinstance(statement, (tree.For, tree.While, tree.Def)):
            body = statement.body
        else:
            continue
        in_function = in_function or isinstance(statement, tree.Def)
        pending.extend((inner, in_function, False) for inner in reversed(body))
