"""Observations that differ only in their constants, stacked into one observation of an array.

Where sequential updating has no message to send, every query plans all of the evidence again. Stacked, that
is a few terms however many steps there have been.
"""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import count

import numpy as np

from ppl.graph.evidence import NO_EVIDENCE, Evidence
from ppl.graph.node import Node, RandomSource, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import Observe
from ppl.graph.traverse import rebuilt

_DEPTH = 6  # of the formulas that are compared; below that, two terms must share their nodes
_SMALL_TABLE = 256  # elements of a constant that is known by its values, as one written out in each step is
_FEWEST = 4  # fewer alike terms are left as they are
_HOLE = "constant"


def _spelling(node: Node, depth: int) -> Hashable:
    """Equal for a value that is written twice."""
    if node.value is not None and node.size <= _SMALL_TABLE and node.missing is None:
        return node.shape, node.kind, *node.value.flat
    if not depth or not node.args or isinstance(node.op, RandomSource):
        return node
    return node.op.key, node.shape, *(_spelling(arg, depth - 1) for arg in node.args)


def _ranks(node: Node, depth: int) -> tuple[int, ...] | None:
    """Of the arguments of a node whose constants may be stacked; None for one that must be shared."""
    if isinstance(node.op, Observe):
        return node.op.ranks
    is_elementwise = node.op.ranks is None and not isinstance(node.op, RandomSource)
    return (0,) * len(node.args) if depth and node.args and is_elementwise else None


class _NotStackableError(Exception):
    """The term reads an array of random values, or has gaps."""


def _pattern(node: Node, holes: list[Node], depth: int = _DEPTH, rank: int = 0) -> Hashable:
    """The formula without its constants, which are added to the holes."""
    if node.missing is not None:
        raise _NotStackableError
    if node.value is not None and not rank:
        holes.append(node)
        return _HOLE, node.value.dtype
    ranks = None if rank else _ranks(node, depth)
    if ranks is not None:
        return node.op.key, *(_pattern(arg, holes, depth - 1, own) for arg, own in zip(node.args, ranks))
    if node.ndim != rank:
        raise _NotStackableError
    return _spelling(node, depth)


def _filled(node: Node, columns: Iterator[Node], depth: int = _DEPTH, rank: int = 0) -> Node:
    """The formula with other constants, in the order of `_pattern`'s holes."""
    if node.value is not None and not rank:
        return next(columns)
    ranks = None if rank else _ranks(node, depth)
    if ranks is None:
        return node
    return rebuilt(node, [_filled(arg, columns, depth - 1, own) for arg, own in zip(node.args, ranks)])


class _Stack:
    """Terms of one pattern."""

    def __init__(self) -> None:
        self.terms: list[Node] = []
        self._columns: list[Array] = []
        self._kinds: list[Kind] = []
        self._observed = 0  # which column holds the observed values
        self._whole: list[Node] | None = None

    def add(self, term: Node, holes: list[Node]) -> None:
        rows = [np.broadcast_to(each.value, term.shape).ravel() for each in holes]
        if self.terms:
            self._columns = [np.concatenate(pair) for pair in zip(self._columns, rows)]
            self._kinds = [max(kind, each.kind) for kind, each in zip(self._kinds, holes)]
        elif holes:
            guard: list[Node] = []
            _pattern(term.args[0], guard, _DEPTH - 1)
            self._columns, self._kinds, self._observed = rows, [each.kind for each in holes], len(guard)
        self.terms.append(term)
        self._whole = None

    def _column(self, place: int) -> Node:
        """One that never varies stays a single number, which rules such as `1 - p` look for."""
        values = self._columns[place]
        is_single = place != self._observed and np.all(values == values[0])
        return constant(values[:1].reshape(()) if is_single else values, self._kinds[place])

    def whole(self) -> list[Node]:
        if len(self.terms) < _FEWEST:
            return self.terms
        if self._whole is None:
            self._whole = [_filled(self.terms[-1], map(self._column, count()))]
        return self._whole


class StackedEvidence:
    """Follows one list of evidence as it grows. Conditions at its end, such as a query's, come and go."""

    def __init__(self) -> None:
        self._reached = NO_EVIDENCE
        self._stacks: dict[Hashable, _Stack] = {}

    def terms(self, evidence: Evidence) -> list[Node]:
        """They give every world the same weight as the evidence's own."""
        observed = evidence
        while observed.earlier and observed.latest and not isinstance(observed.latest.op, Observe):
            observed = observed.earlier
        common = observed
        while common.earlier and common.count > self._reached.count:
            common = common.earlier
        if common is not self._reached:
            self._reached, self._stacks = NO_EVIDENCE, {}
        new, stacks = observed.terms(after=self._reached.count), self._stacks
        self._reached, self._stacks = NO_EVIDENCE, {}  # so an interrupt leaves nothing half done
        for each in new:
            key, holes = _key(each)
            stacks.setdefault(key, _Stack()).add(each, holes)
        self._reached, self._stacks = observed, stacks
        return [
            *(each for stack in stacks.values() for each in stack.whole()),
            *evidence.terms(observed.count),
        ]


def _key(term: Node) -> tuple[Hashable, list[Node]]:
    """A term that cannot be stacked has a key of its own."""
    op, holes = term.op, list[Node]()
    if isinstance(op, Observe) and not op.family.event_rank and term.args[1].value is not None:
        with suppress(_NotStackableError):
            return _pattern(term, holes), holes
    return object(), []
