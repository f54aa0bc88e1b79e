"""Answers that rest on the last digits of a draw whose spread is tiny beside its size."""

import math
from collections.abc import Sequence

import numpy as np

from ppl.graph import build
from ppl.graph.evidence import TermFilter
from ppl.graph.node import TRUE, Node, apply
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Draw, family_of
from ppl.graph.traverse import Fold, ancestors, dependence
from ppl.inference.prior_sampling import prior_draws
from ppl.queries.context import QueryContext

_NARROW = 1e-12  # a spread that is this share of a value keeps four digits
_CANCELLED = 100 * _NARROW  # two narrow draws from one place are nearly always as close as this
_DRAWS = 16
_PROBLEM = (
    "it compares or subtracts draws whose spread is too small beside their size for a float's 16 digits; "
    "measure them from a nearer origin"
)


class ResolutionWatch:
    """Flags an answer if the leading digits of a narrow draw cancel, in the question or in the evidence."""

    def __init__(self) -> None:
        self._sizes: Fold[float] = Fold(self._size)
        self._rests_on_narrow = dependence(self._is_narrow)
        self._terms = TermFilter(self._rests_on_narrow)

    def note(self, query: QueryContext, nodes: Sequence[Node]) -> None:
        roots = [*filter(self._rests_on_narrow, nodes), *self._terms(query.evidence)]
        steps = list(filter(self._rests_on_narrow, ancestors(roots)))
        events = [event for event in map(_cancels, steps) if event is not None]
        narrow = [_is_truly_narrow(each) for each in steps if self._is_narrow(each)]
        if events and _some_happens(narrow) and _some_happens(events):
            query.report.problems.append(_PROBLEM)

    def _size(self, node: Node) -> float:
        """A rough guess at how far from 0 it is centred, which says only where to look."""
        if node.value is not None:
            return max((abs(end) for end in node.bounds if abs(end) < math.inf), default=0.0)
        if isinstance(node.op, Draw):
            location = node.op.family.location_at
            return 0.0 if location is None else self._sizes.known[node.args[location]]
        return max(map(self._sizes.known.__getitem__, node.args), default=0.0)

    def _is_narrow(self, node: Node) -> bool:
        if not isinstance(node.op, Draw) or not node.smooth:
            return False
        family, (lower, upper) = node.op.family, node.bounds
        if family.location_at is None or family.scale_at is None:
            return upper - lower < _NARROW * abs(upper)
        return max(map(abs, node.args[family.scale_at].bounds)) < _NARROW * self._sizes(node)


def _some_happens(events: Sequence[Node]) -> bool:
    return any(each.any() for each in prior_draws(events, _DRAWS, np.random.default_rng(0)))


def _is_truly_narrow(draw: Node) -> Node:
    """The guess at its size errs where a large constant is scaled down, as in physics."""
    family = family_of(draw)
    if family.location_at is None or family.scale_at is None or family.event_rank:
        return TRUE
    return apply(elementwise.LESS, draw.args[family.scale_at], _NARROW * build.absolute(draw))


def _cancels(node: Node) -> Node | None:
    """For a comparison, a difference or a sum: the event that its two sides agree in their leading digits."""
    if not (node.op in elementwise.COMPARISONS or node.op in (elementwise.ADD, elementwise.SUBTRACT)):
        return None
    a, b = node.args
    gap = a + b if node.op is elementwise.ADD else a - b
    return apply(elementwise.LESS, build.absolute(gap), _CANCELLED * build.absolute(a))
