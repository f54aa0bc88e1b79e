"""`do(x = v)`: the program is run again with x's latest binding overridden."""

from __future__ import annotations

from typing import Any

from ppl.interpreter.context import Context
from ppl.interpreter.indexing import subscript, with_member
from ppl.interpreter.values.arrays import expanded, maybe_tensor
from ppl.interpreter.values.selection import UNBOUND
from ppl.interpreter.values.types import Map, Partial, Tensor, Value


class Setting:
    """One variable or member to be set. A first run finds which of its bindings reach the query."""

    def __init__(self, name: str, key: tuple[Any, ...] | None, value: Value) -> None:
        self.name, self.key, self.value = name, key, value
        self.overridden: frozenset[tuple[Any, int]] = frozenset()
        self.first_step = 0  # when the earliest of those bindings is made


class Intervention:
    """Numbers the bindings of each setting's variable as a run makes them, and overrides the chosen ones.

    The bindings that reach the present point are kept in the scope, so branches take them back and
    join them as they do values. A family's members are followed one by one.
    """

    def __init__(self, settings: list[Setting]) -> None:
        self.settings = settings
        self._counts: dict[tuple[int, Any], int] = {}
        self._steps: dict[tuple[int, Any, int], int] = {}

    def after_binding(self, run: Context, name: str, key: tuple[Any, ...] | None) -> None:
        for number, setting in enumerate(self.settings):
            if (
                run.scope is run.top
                and setting.name == name
                and (None in (key, setting.key) or key == setting.key)
            ):
                part = key if setting.key is None else None
                earlier = run.top.names.get(("reaching", number), frozenset())
                self._bind(
                    run, number, part, frozenset(e for e in earlier if part is not None and e[0] != part)
                )

    def after_branch(self, run: Context, changed: dict[Any, Value]) -> None:
        for number in range(len(self.settings)):
            if ("reaching", number) in changed:
                self._bind(run, number, None, run.top.names["reaching", number])

    def _bind(self, run: Context, number: int, part: Any, kept: frozenset[tuple[Any, int]]) -> None:
        setting = self.settings[number]
        count = self._counts[number, part] = self._counts.get((number, part), 0) + 1
        self._steps[number, part, count] = len(self._steps)
        run.top.bind(("reaching", number), kept | {(part, count)})
        if (part, count) in setting.overridden:
            run.top.bind(setting.name, _overridden(run, run.top.names[setting.name], setting, part))

    def reaching(self, run: Context, setting: Setting) -> tuple[frozenset[tuple[Any, int]], int]:
        number = self.settings.index(setting)
        bindings = run.top.names.get(("reaching", number), frozenset())
        return bindings, min((self._steps[number, part, count] for part, count in bindings), default=0)


def _overridden(run: Context, current: Value, setting: Setting, part: Any) -> Value:
    value = setting.value
    several = type(value) is Map or (isinstance(value, Tensor) and value.shape)
    if part is not None:
        return with_member(current, part, subscript(run, value, list(part)) if several else value)
    if setting.key is not None:
        return (
            current
            if current is UNBOUND or type(current) is Partial
            else with_member(current, setting.key, value)
        )
    if type(current) is Map and current.family and not several:
        return current.updated(dict.fromkeys(current.key_list(), value))
    tensor = maybe_tensor(value)
    if isinstance(current, Tensor) and current.shape and tensor is not None and not tensor.shape:
        return tensor.like(expanded(tensor, (), current.shape))
    return value
