"""Whether two guards are seen never to hold together, as those of an `if` and its `else` are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ppl.distributions.numerics.special import HUGE
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import elementwise, structural
from ppl.graph.traverse import same

_MOST_LITERALS = 16  # the innermost branches, so that deep nesting takes linear time


class _Literal(NamedTuple):
    """The subject is true or false; or, with a comparison of it and a number, that is."""

    subject: Node
    truth: bool
    comparison: Node | None = None

    @property
    def number(self) -> float:
        sides = self.comparison.args if self.comparison else ()
        return next((float(as_floats(side.value).item()) for side in sides if not side.sources), 0.0)

    def holds(self, values: Array) -> Array:
        if self.comparison is not None:
            sides = (values if side.sources else np.array(self.number) for side in self.comparison.args)
            values = self.comparison.op.value(*sides)
        return np.asarray((values != 0) == self.truth)


def _literals(guard: Node) -> list[_Literal]:
    """Some of the conjuncts."""
    found, pending = list[_Literal](), [(guard, True)]
    while pending and len(found) < _MOST_LITERALS:
        node, truth = pending.pop()
        random = [arg for arg in node.args if arg.sources]
        if node.op is elementwise.NOT:
            pending.append((node.args[0], not truth))
        elif node.op is (elementwise.AND if truth else elementwise.OR):
            pending += [(arg, truth) for arg in random]
        elif isinstance(node.op, structural.Reshape | structural.Broadcast):
            pending.append((node.args[0], truth))
        elif node.op in elementwise.COMPARISONS and len(random) == 1 and _other(node, random[0]).size == 1:
            found.append(_Literal(random[0], truth, node))
        else:
            found.append(_Literal(node, truth))
    return found


def _other(comparison: Node, side: Node) -> Node:
    return comparison.args[comparison.args[0] is side]


def _contradict(a: _Literal, b: _Literal) -> bool:
    if not same(a.subject, b.subject):
        return False
    numbers = np.array([a.number, b.number])
    # A value in each stretch of the line. Beside a huge number, a step of 1 goes nowhere.
    values = np.concatenate([numbers - 1, numbers, numbers + 1, [numbers.mean(), -HUGE, HUGE]])
    if a.subject.kind < Kind.REAL:
        values = np.clip(np.concatenate([np.floor(values), np.ceil(values)]), *a.subject.bounds)
    return not np.any(a.holds(values) & b.holds(values))


def are_exclusive(first: Node, second: Node) -> bool:
    others = _literals(second)
    return any(_contradict(a, b) for a in _literals(first) for b in others)
