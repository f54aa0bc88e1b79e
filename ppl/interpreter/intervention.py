"""`do(x = v)`: the program is run again with x's latest binding overridden."""

from collections.abc import Container
from dataclasses import replace

from ppl.interpreter.context import Context
from ppl.interpreter.indexing import subscript, with_member
from ppl.interpreter.scope import Name
from ppl.interpreter.shared_draws import SharedDraws
from ppl.interpreter.values.arrays import expanded, maybe_tensor
from ppl.interpreter.values.types import Key, Map, PaddedArray, Partial, Tensor, Value

Part = tuple[Key, ...] | None  # a member's key, or None for the whole variable
Bindings = frozenset[tuple[Part, int]]  # each with how many bindings of that part came up to it


class DoAssignment:
    """One variable or member to be set. A first run finds which of its bindings reach the query."""

    def __init__(self, name: str, key: Part, value: Value) -> None:
        self.name, self.key, self.value = name, key, value
        self.overridden: Bindings = frozenset()


class Intervention:
    """Numbers the bindings of each assignment's variable as a run makes them, and overrides the chosen ones.

    The bindings that reach the present point are kept in the scope, so branches take them back and
    join them as they do values. A family's members are followed one by one.
    """

    def __init__(self, assignments: list[DoAssignment], shared: SharedDraws | None = None) -> None:
        self.assignments, self.shared = assignments, shared
        self._counts: dict[tuple[int, Part], int] = {}
        self._steps: dict[tuple[int, Part, int], int] = {}

    def after_binding(self, run: Context, name: str, key: Part) -> None:
        for number, assignment in enumerate(self.assignments):
            overlaps = None in (key, assignment.key) or key == assignment.key
            if run.scope is run.top and assignment.name == name and overlaps:
                part = key if assignment.key is None else None
                earlier = run.top.facts(("reaching", number))
                self._bind(
                    run, number, part, frozenset(e for e in earlier if part is not None and e[0] != part)
                )

    def after_branch(self, run: Context, changed: Container[Name]) -> None:
        for number in range(len(self.assignments)):
            if ("reaching", number) in changed:
                self._bind(run, number, None, run.top.facts(("reaching", number)))

    def _bind(self, run: Context, number: int, part: Part, kept: Bindings) -> None:
        assignment = self.assignments[number]
        count = self._counts[number, part] = self._counts.get((number, part), 0) + 1
        self._steps[number, part, count] = len(self._steps)
        run.top.bind(("reaching", number), kept | {(part, count)})
        if (part, count) in assignment.overridden:
            run.top.bind(assignment.name, _overridden(run, run.top.value(assignment.name), assignment, part))

    def reaching(self, run: Context, assignment: DoAssignment) -> tuple[Bindings, int]:
        number = self.assignments.index(assignment)
        bindings = run.top.facts(("reaching", number))
        return bindings, min((self._steps[number, part, count] for part, count in bindings), default=0)


def _overridden(run: Context, current: Value, assignment: DoAssignment, part: Part) -> Value:
    value = assignment.value
    several = type(value) is Map or (isinstance(value, Tensor) and value.shape)
    if part is not None:
        return with_member(current, part, subscript(run, value, list(part)) if several else value)
    if assignment.key is not None:
        return current if type(current) is Partial else with_member(current, assignment.key, value)
    if type(current) is Map and current.family and not several:
        return current.updated(dict.fromkeys(current.key_list(), value))
    tensor = maybe_tensor(value)
    if isinstance(current, PaddedArray) and tensor is not None and not tensor.shape:
        return replace(current, block=tensor.like(expanded(tensor, (), current.block.shape)))
    if isinstance(current, Tensor) and current.shape and tensor is not None and not tensor.shape:
        return tensor.like(expanded(tensor, (), current.shape))
    return value
