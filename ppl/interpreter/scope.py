"""Names and their values."""

from __future__ import annotations

from typing import Any, NamedTuple

from ppl.graph.traverse import same
from ppl.interpreter.values.selection import UNBOUND
from ppl.interpreter.values.types import Tensor, Value
from ppl.syntax import tree


class Scope:
    """The variables of the program, or of one call or comprehension. Functions are under ("def", name)."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.names: dict[Any, Value] = {}
        self.journal: dict[Any, Value] | None = None  # what the innermost transaction has overwritten

    def find(self, name: Any) -> Value:
        scope: Scope | None = self
        while scope is not None:
            if name in scope.names:
                return scope.names[name]
            scope = scope.parent
        return UNBOUND

    def visible(self) -> list[Any]:
        return [*self.names, *(self.parent.visible() if self.parent else ())]

    def bind(self, name: Any, value: Value) -> None:
        if self.journal is not None:
            self.journal.setdefault(name, self.names.get(name, UNBOUND))
        if value is UNBOUND:
            self.names.pop(name, None)
        else:
            self.names[name] = value


class Function(NamedTuple):
    definition: tree.Def
    scope: Scope


class Carried:
    """Stands for a name that a loop binds, while its rounds are run at once and this one has not bound it.

    To read it would be to read an earlier round's result.
    """

    def __init__(self, before: Value) -> None:
        self.before = before


class Pending:
    """A family with one new member a round, while the rounds are run at once."""

    def __init__(self, before: Value, key: list[Tensor], value: Value) -> None:
        self.before, self.key, self.value = before, key, value

    def has_key(self, key: list[Tensor | None]) -> bool:
        return len(key) == len(self.key) and all(
            a is not None and (a.depth, a.labels) == (b.depth, b.labels) and same(a.node, b.node)
            for a, b in zip(key, self.key)
        )
