"""Names and their values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from ppl.graph.traverse import same
from ppl.interpreter.values.types import UNBOUND, Tensor, UnrollNeededError, Value
from ppl.syntax import tree


class Marker:
    """What a scope holds for the interpreter's own use. It is no value of the language."""


Name = str | tuple[str, str | int]  # a variable's, or a marker's kind and subject, such as ("def", "f")
Binding: TypeAlias = "Value | Marker | frozenset[Any]"  # a set holds facts, which branches join by union


class Scope:
    """The variables of the program, or of one call or comprehension."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.names: dict[Name, Binding] = {}
        self.journal: dict[Name, Binding] | None = None  # what the innermost transaction has overwritten

    def find(self, name: Name) -> Binding:
        scope: Scope | None = self
        while scope is not None:
            if name in scope.names:
                return scope.names[name]
            scope = scope.parent
        return UNBOUND

    def value(self, name: str) -> Value:
        """A variable's value, which is not to be had if an earlier round of a loop may have bound it."""
        found = self.names[name] if name in self.names else self.find(name)
        if isinstance(found, (Marker, frozenset)):
            raise UnrollNeededError
        return found

    def function(self, name: str) -> Function | None:
        found = self.find(("def", name))
        return found if isinstance(found, Function) else None

    def facts(self, name: Name) -> frozenset[Any]:
        found = self.names.get(name)
        return found if isinstance(found, frozenset) else frozenset()

    def visible(self) -> list[Name]:
        return [*self.names, *(self.parent.visible() if self.parent else ())]

    def bind(self, name: Name, value: Binding) -> None:
        if self.journal is not None:
            self.journal.setdefault(name, self.names.get(name, UNBOUND))
        if value is UNBOUND:
            self.names.pop(name, None)
        else:
            self.names[name] = value


class Function(Marker):
    def __init__(self, definition: tree.Def, scope: Scope) -> None:
        self.definition, self.scope = definition, scope


class LoopCarried(Marker):
    """Stands for a name that a loop binds, while its rounds are run at once and this one has not bound it.

    To read it would be to read an earlier round's result.
    """

    def __init__(self, before: Binding) -> None:
        self.before = before


def before_the_loop(binding: Binding) -> Binding:
    return binding.before if isinstance(binding, LoopCarried) else binding


class PendingFamily(Marker):
    """A family with one new member a round, while the rounds are run at once."""

    def __init__(self, before: Binding, key: list[Tensor], value: Value) -> None:
        self.before, self.key, self.value = before, key, value

    def has_key(self, key: Sequence[Tensor | None]) -> bool:
        return len(key) == len(self.key) and all(
            a is not None and (a.depth, a.labels) == (b.depth, b.labels) and same(a.node, b.node)
            for a, b in zip(key, self.key)
        )
