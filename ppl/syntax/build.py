"""Makes the tree's nodes as the parser recognises them: one function for each rule of the grammar.

Each is given the parts of its rule in order, punctuation included, and refuses what the grammar is
too lenient about.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple

from ppl.errors import PplError, Span
from ppl.syntax import tree
from ppl.syntax.quoting import unquote_name, unquote_string
from ppl.syntax.tokens import Token

Parts = list[Any]

# Python refuses to read integers of more than 4,300 digits, since that takes quadratic time.
_MAX_DIGITS = 4000


class _Group(NamedTuple):
    """Several nodes that their parent will hold as a tuple."""

    span: Span
    items: tuple[Any, ...]


def _across(parts: Parts) -> Span:
    source, start, _ = parts[0].span
    return Span(source, start, parts[-1].span.end)


def _optional(parts: Parts, position: int) -> Any:
    return parts[position] if position < len(parts) else None


def _name(token: Token) -> str:
    if token.text == "``":
        raise PplError("a name cannot be empty", token.span, "write the name between the backticks")
    return unquote_name(token.text)


# Statements


def start(parts: Parts) -> tree.Block:
    return tuple(parts[::2])


def block(parts: Parts) -> _Group:
    return _Group(_across(parts), tuple(parts[1:-1:2]))


def draw(parts: Parts) -> tree.Draw:
    return tree.Draw(_across(parts), _target(parts[0], "~"), parts[2])


def assign(parts: Parts) -> tree.Assign:
    return tree.Assign(_across(parts), _target(parts[0], "="), parts[2])


def update(parts: Parts) -> tree.Assign:
    target, operator, value = parts
    if isinstance(target, tree.TupleLiteral):
        raise PplError(f"`{operator.text}` cannot update a tuple", target.span, "update each name on its own")
    span = _across(parts)
    return tree.Assign(
        span, _target(target, operator.text), tree.Binary(span, operator.text[0], target, value)
    )


def _target(target: tree.Expression, binder: str) -> tree.Expression:
    match target:
        case tree.Name() | tree.Index(tree.Name()):
            return target
        case tree.TupleLiteral(items) if items:
            for item in items:
                _target(item, binder)
            return target
        case tree.Literal(bool()):
            raise reserved_word(target.span, target.span.text)
        case tree.Comparison(("<",), (tree.Name(), tree.Name("lower" | "upper"))):
            raise declaration(target.span)
        case tree.Index(tree.Index()):
            hint = "put all the indices in one pair of brackets: `x[i, j]`"
        case tree.ArrayLiteral(items) if items and all(isinstance(item, tree.Name) for item in items):
            hint = f"unpack with round brackets: `(a, b) {binder} ...`"
        case _ if binder == "~":
            hint = "to weigh by a value's distribution, begin the line with `observe`"
        case tree.Call():
            hint = "index with square brackets, `x[i]`; define a function with `def f(x) { return ... }`"
        case _:
            hint = "to state a condition, write `observe a == b`"
    raise PplError(
        f"the left of `{binder}` must be a name, an indexed name or a tuple of them", target.span, hint
    )


def reserved_word(span: Span, word: str) -> PplError:
    return PplError(
        f"`{word}` is a reserved word, so it cannot be a name",
        span,
        "choose another name, or put this one between backticks",
    )


def declaration(span: Span) -> PplError:
    return PplError(
        "variables are not declared in ppl",
        span,
        "write `x = ...` or `x ~ ...`; the distribution sets the bounds, and `size=` the shape",
    )


def observe(parts: Parts) -> tree.Observe:
    return tree.Observe(_across(parts), parts[1], _optional(parts, 3))


def factor(parts: Parts) -> tree.Factor:
    return tree.Factor(_across(parts), parts[1])


def data(parts: Parts) -> tree.Data:
    return tree.Data(_across(parts), _name(parts[1]), _optional(parts, 3))


def if_statement(parts: Parts) -> tree.If:
    otherwise = tuple(parts[4:])
    if otherwise and isinstance(otherwise[0], _Group):
        otherwise = otherwise[0].items
    return tree.If(_across(parts), parts[1], parts[2].items, otherwise)


def for_statement(parts: Parts) -> tree.For:
    return tree.For(_across(parts), parts[1], parts[3], parts[4].items)


def loop_targets(parts: Parts) -> object:
    return parts[0] if len(parts) == 1 else tree.TupleLiteral(_across(parts), tuple(parts[::2]))


def while_statement(parts: Parts) -> tree.While:
    return tree.While(_across(parts), parts[1], parts[2].items)


def def_statement(parts: Parts) -> tree.Def:
    parameters: dict[str, None] = {}
    for token in parts[3:-2:2]:
        if _name(token) in parameters:
            raise PplError(f"two parameters are called `{_name(token)}`", token.span, "rename one of them")
        parameters[_name(token)] = None
    return tree.Def(_across(parts), _name(parts[1]), tuple(parameters), parts[-1].items)


def return_statement(parts: Parts) -> tree.Return:
    return tree.Return(_across(parts), _optional(parts, 1))


def conditions(parts: Parts) -> _Group:
    return _Group(_across(parts), tuple(parts[1::2]))


def query(parts: Parts) -> tree.Query:
    given = parts[2].items if len(parts) > 2 else ()
    return tree.Query(_across(parts), None, parts[1], given, _across(parts[1:]).text)


def named_query(parts: Parts) -> tree.Query:
    label = parts[1]
    if not isinstance(label, tree.Name):
        raise PplError("only a name can stand before `=` in a query", label.span, "to compare, write `==`")
    given = parts[4].items if len(parts) > 4 else ()
    return tree.Query(_across(parts), label.name, parts[3], given, label.name)


def bare_query(parts: Parts) -> tree.Query:
    span = _across(parts)
    return tree.Query(span, None, parts[0], parts[1].items, span.text)


def bare(parts: Parts) -> tree.Bare:
    (value,) = parts
    if isinstance(value, tree.Comparison) and value.operators[0] == "<":
        source, after, _ = value.operands[1].span
        if source.text.startswith("<-", after - 1):
            raise PplError(
                "`<-` does not assign in ppl",
                Span(source, after - 1, after + 1),
                "write `=` to name a value or `~` to draw one; to compare with a negative number, `< -`",
            )
    return tree.Bare(value.span, value)


# Operators


def conditional(parts: Parts) -> tree.Conditional:
    return tree.Conditional(_across(parts), parts[2], parts[0], parts[4])


def binary(parts: Parts) -> tree.Binary:
    operator = parts[1].text
    return tree.Binary(_across(parts), "^" if operator == "**" else operator, parts[0], parts[2])


def unary(parts: Parts) -> tree.Unary:
    return tree.Unary(_across(parts), parts[0].text, parts[1])


def comparator(parts: Parts) -> str:
    return " ".join([token.text for token in parts])


def comparison(parts: Parts) -> tree.Comparison:
    return tree.Comparison(_across(parts), tuple(parts[1::2]), tuple(parts[::2]))


# Operands


def number(parts: Parts) -> tree.Literal:
    text, span = parts[0].text.replace("_", ""), parts[0].span
    if len(text) > _MAX_DIGITS:
        raise PplError(
            f"this number has more than {_MAX_DIGITS:,} digits", span, "write it as a power: `10^n`"
        )
    if text.isdigit():
        return tree.Literal(span, int(text))
    mantissa, _, exponent = text.lower().partition("e")
    whole, _, decimals = mantissa.partition(".")
    digits = int(whole + decimals)
    # Checked as a float first, so that an absurd exponent is never raised to.
    if digits and not 0 < float(text) < math.inf:
        if float(text):
            raise PplError(
                "this number is too large for a real", span, "the largest is about 1.8e308; or use `inf`"
            )
        raise PplError(
            "this number is too small for a real", span, "the least is about 5e-324; work with logarithms"
        )
    power = int(exponent or 0) - len(decimals) if digits else 0
    return tree.Literal(span, Fraction(digits, 10**-power) if power < 0 else Fraction(digits * 10**power))


def string(parts: Parts) -> tree.Literal:
    return tree.Literal(parts[0].span, unquote_string(parts[0].span))


def truth(parts: Parts) -> tree.Literal:
    return tree.Literal(parts[0].span, parts[0].text in ("true", "True"))


def name(parts: Parts) -> tree.Name:
    return tree.Name(parts[0].span, _name(parts[0]))


def parenthesised(parts: Parts) -> object:
    # With its brackets, so that `(a + b) * c` is not quoted as `a + b) * c`.
    parts[1].span = _across(parts)
    return parts[1]


def tuple_literal(parts: Parts) -> tree.TupleLiteral:
    return tree.TupleLiteral(_across(parts), tuple(parts[1:-1:2]))


def array_literal(parts: Parts) -> tree.ArrayLiteral:
    return tree.ArrayLiteral(_across(parts), tuple(parts[1:-1:2]))


def entry(parts: Parts) -> tuple[tree.Expression, tree.Expression]:
    return parts[0], parts[2]


def map_literal(parts: Parts) -> tree.MapLiteral:
    return tree.MapLiteral(_across(parts), tuple(parts[1:-1:2]))


def clause(parts: Parts) -> tree.Clause:
    return tree.Clause(_across(parts), parts[1], parts[3], tuple(parts[5::2]))


def array_comprehension(parts: Parts) -> tree.Comprehension:
    return tree.Comprehension(_across(parts), None, parts[1], tuple(parts[2:-1]))


def map_comprehension(parts: Parts) -> tree.Comprehension:
    return tree.Comprehension(_across(parts), *parts[1], tuple(parts[2:-1]))


def index(parts: Parts) -> tree.Index:
    return tree.Index(_across(parts), parts[0], tuple(parts[2:-1:2]))


def slicing(parts: Parts) -> tree.Slice:
    bounds: list[tree.Expression | None] = [None, None, None]
    position = 0
    for part in parts:
        if isinstance(part, Token):
            position += 1
        else:
            bounds[position] = part
    return tree.Slice(_across(parts), *bounds)


# Calls


def keyword(parts: Parts) -> tree.Keyword:
    match parts[0]:
        case tree.Name() | tree.Index(tree.Name()):
            return tree.Keyword(_across(parts), parts[0], parts[2])
    raise PplError("only a name can stand before `=` in a call", parts[0].span, "to compare, write `==`")


def arguments(parts: Parts) -> Parts:
    return parts[::2]


def call(parts: Parts) -> tree.Call:
    before = parts[2] if isinstance(parts[2], list) else []
    after = parts[-2] if len(parts) > 4 else []
    positional: list[tree.Expression] = []
    given: list[tree.Expression] = []
    keywords: dict[str, tree.Keyword] = {}
    for side, unnamed in ((before, positional), (after, given)):
        for argument in side:
            if isinstance(argument, tree.Keyword):
                target = argument.target
                label = target.name if isinstance(target, tree.Name) else target.span.text
                if keywords.setdefault(label, argument) is not argument:
                    raise PplError(f"`{label}` is given twice", target.span, "remove one of them")
            elif keywords and side is before:
                raise PplError(
                    "an argument without a name cannot follow a named one",
                    argument.span,
                    "move it forward or name it too; if the `=` was meant to compare, write `==`",
                )
            else:
                unnamed.append(argument)
    return tree.Call(
        _across(parts), _name(parts[0]), tuple(positional), tuple(given), tuple(keywords.values())
    )


def call_on_comprehension(parts: Parts) -> tree.Call:
    return tree.Call(_across(parts), _name(parts[0]), (array_comprehension(parts[1:]),), (), ())
