"""An observed name, some of whose cells are drawn in place of being observed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.errors import PplError, Span
from ppl.graph import build
from ppl.graph.evidence import NO_EVIDENCE, Check
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array
from ppl.interpreter.context import first_true, in_row
from ppl.interpreter.values import selection
from ppl.interpreter.values.arrays import with_cells
from ppl.interpreter.values.types import Tensor


class Piece(NamedTuple):
    """Values for some cells, which count where the guard holds. None while their parameters are missing."""

    name: str
    span: Span | None
    cells: Array
    values: Tensor | None
    guard: Node


class Outcome:
    """`array` has a gap in each cell that is still `pending`."""

    def __init__(self, name: str, data: Tensor, pending: Array) -> None:
        self.name, self.pending, self.checks = name, pending.ravel().copy(), list[Check]()
        gaps = pending if data.node.missing is None else pending | data.node.missing
        self.gaps_in_data = (gaps & ~pending).ravel()
        self.array = data.like(constant(data.node.value, data.node.kind, gaps if gaps.any() else None))

    def first_pending(self) -> str:
        return f"`{self.name}`{in_row(first_true(self.pending.reshape(self.array.shape)))}"

    def know(self, cells: Array, values: Tensor) -> None:
        self.array = _replaced(self.array, cells, values.reshaped(cells.shape), None)

    def fill(self, pieces: Sequence[Piece]) -> None:
        """A cell waits until every observation of it has been drawn."""
        waiting = np.zeros(self.pending.shape, bool)
        for piece in pieces:
            waiting[piece.cells] |= piece.values is None
        counts: list[Node] = []
        for piece in pieces:
            ready = np.flatnonzero(~waiting[piece.cells])
            if piece.values is not None and ready.size:
                guard = build.spread(piece.guard, piece.cells.shape, ready)
                self._put(piece.cells[ready], piece.values.taken(ready), Tensor(guard), piece.span)
                counts.append(
                    build.scatter(build.broadcast(guard, ready.shape), piece.cells[ready], len(waiting))
                )
        if counts:
            cells = np.flatnonzero(
                np.bincount(np.concatenate([p.cells for p in pieces]), None, len(waiting)) * ~waiting
            )
            self._require_once(build.take(build.add_all(counts), cells), pieces[-1].span)

    def _put(self, cells: Array, values: Tensor, guard: Tensor, span: Span | None) -> None:
        again = np.flatnonzero(~self.pending[cells])
        if again.size:  # from another branch of a random `if`
            taken = Tensor(build.spread(guard.node, cells.shape, again))
            chosen = selection.where(taken, values.taken(again), self.array.taken(cells[again]))
            values = _replaced(values, again, chosen, span)
        self.array, self.pending[cells] = _replaced(self.array, cells, values, span), False

    def _require_once(self, counts: Node, span: Span | None) -> None:
        error = PplError(
            f"`{self.name}` cannot be drawn: every branch must observe each element exactly once",
            span,
        )
        violated = build.negation(build.equal(counts, 1))
        if violated.sources:
            self.checks.append(Check(violated, NO_EVIDENCE, error))
        elif not violated.always(0):
            raise error


def _replaced(array: Tensor, cells: Array, values: Tensor, span: Span | None) -> Tensor:
    both = with_cells(array, cells, values)
    if both is None:
        raise PplError(
            "this distribution's values cannot stand among the data: only one of them is labels", span
        )
    return both
