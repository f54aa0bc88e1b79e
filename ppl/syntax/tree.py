"""The abstract syntax tree. Every node knows its place in the source."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from ppl.errors import Source, Span

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Syntax:
    """Base of all nodes. Subclasses list their fields, which are given in order after the span.

    These are not dataclasses because generating thirty of those is a visible part of start-up.
    """

    __match_args__: tuple[str, ...] = ()
    span: Span

    def __init_subclass__(cls) -> None:
        cls.__match_args__ = tuple(cls.__annotations__)  # type: ignore[misc]

    def __init__(self, span: Span, *fields: object) -> None:
        self.span = span
        self.__dict__.update(zip(self.__match_args__, fields, strict=True))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(repr(getattr(self, f)) for f in self.__match_args__)})"

    def descendants(self) -> list[Syntax]:
        """This node and all beneath it."""
        found: list[Syntax] = []
        pending: list[object] = [self]
        while pending:
            item = pending.pop()
            if isinstance(item, Syntax):
                found.append(item)
                pending.extend(getattr(item, field) for field in item.__match_args__)
            elif type(item) is tuple:
                pending.extend(item)
        return found


class Expression(Syntax):
    pass


class Literal(Expression):
    """A number, truth value or string. A decimal is kept exactly, as a Fraction."""

    value: bool | int | Fraction | str


class ProbabilityTable(Expression):
    """A network file's probabilities: an axis for each parent, then the variable's own.

    `labels` names the states along each axis.
    """

    values: NDArray[Any]
    labels: tuple[tuple[str, ...], ...]


class Name(Expression):
    name: str


class ArrayLiteral(Expression):
    items: tuple[Expression, ...]


class TupleLiteral(Expression):
    items: tuple[Expression, ...]


class MapLiteral(Expression):
    entries: tuple[tuple[Expression, Expression], ...]


class Clause(Syntax):
    """One `for target in iterable`, with the `if` filters that follow it."""

    target: Expression
    iterable: Expression
    filters: tuple[Expression, ...]


class Comprehension(Expression):
    """Builds an array, or a map if there is a key."""

    key: Expression | None
    element: Expression
    clauses: tuple[Clause, ...]


class Unary(Expression):
    """The operator is `-`, `+` or `not`."""

    operator: str
    operand: Expression


class Binary(Expression):
    """The operator is one of `+ - * / // % @ ^ .. and or`; `**` is stored as `^`."""

    operator: str
    left: Expression
    right: Expression


class Comparison(Expression):
    """A chain of `== != < <= > >= in` and `not in`, with one more operand than operators."""

    operators: tuple[str, ...]
    operands: tuple[Expression, ...]


class Conditional(Expression):
    condition: Expression
    then: Expression
    otherwise: Expression


class Slice(Expression):
    start: Expression | None
    stop: Expression | None
    step: Expression | None


class Index(Expression):
    base: Expression
    indices: tuple[Expression, ...]


class Keyword(Syntax):
    """`name = value` among a call's arguments. In `do(...)` the target may be an Index."""

    target: Expression
    value: Expression


class Call(Expression):
    """`function(arguments | conditions, keywords)`."""

    function: str
    arguments: tuple[Expression, ...]
    conditions: tuple[Expression, ...]
    keywords: tuple[Keyword, ...]


class Statement(Syntax):
    pass


Block = tuple[Statement, ...]


class Draw(Statement):
    """A target is a Name, an Index of a Name, or a TupleLiteral of targets."""

    target: Expression
    distribution: Expression


class Assign(Statement):
    """`x += e` is stored as `x = x + e`."""

    target: Expression
    value: Expression


class Observe(Statement):
    """Without a distribution, the value is a condition."""

    value: Expression
    distribution: Expression | None


class Factor(Statement):
    value: Expression


class Data(Statement):
    name: str
    default: Expression | None


class If(Statement):
    condition: Expression
    then: Block
    otherwise: Block


class For(Statement):
    target: Expression
    iterable: Expression
    body: Block


class While(Statement):
    condition: Expression
    body: Block


class Def(Statement):
    name: str
    parameters: tuple[str, ...]
    body: Block


class Return(Statement):
    value: Expression | None


class Query(Statement):
    """`text` is what the result is called: the name, or else the source of value and conditions."""

    name: str | None
    value: Expression
    conditions: tuple[Expression, ...]
    text: str


class Bare(Statement):
    """An expression on its own: a call made for its observations or, interactively, a query."""

    value: Expression


@dataclass(frozen=True)
class Program:
    source: Source
    statements: Block
