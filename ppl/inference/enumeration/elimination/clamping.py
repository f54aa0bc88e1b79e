"""The variables that the evidence leaves only one state. They need no axis in any table."""

from collections.abc import Mapping, Sequence

import numpy as np

from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.inference.enumeration.lowering.factors import FactorBatch


def _forced(possible: Array) -> list[tuple[int, int, int]]:
    """(axis, row, state) wherever a table [states..., rows] leaves an axis one possible state."""
    found: list[tuple[int, int, int]] = []
    axes = range(possible.ndim - 1)
    for axis in () if possible.all() else axes:
        own = possible.any(axis=tuple(other for other in axes if other != axis))
        rows = np.flatnonzero(own.sum(axis=0) == 1)
        found += zip([axis] * len(rows), rows.tolist(), own.argmax(axis=0)[rows].tolist())
    return found


def clamped_variables(
    weights: Sequence[FactorBatch], definitions: Sequence[FactorBatch], sizes: Mapping[int, int], zero: float
) -> dict[int, int]:
    """The definitions come youngest first, so that a true `all` clamps every one of its operands."""
    clamped: dict[int, int] = {}
    forced: dict[Node, list[tuple[int, int, int]]] = {}
    for batch in weights:
        if batch.node is not None and (table := batch.table()) is not None:
            if batch.node not in forced:
                forced[batch.node] = _forced(table != zero)
            for axis, row, state in forced[batch.node]:
                variable = batch.ids[axis] if type(batch.ids[axis]) is int else int(batch.ids[axis][row])
                clamped[variable] = min(state, sizes[variable] - 1)
    for batch in definitions if clamped else ():
        for row, (*parents, output) in batch.scopes():
            if output in clamped and batch.codes is not None:
                for axis, _, state in _forced(batch.codes[..., row, None] == clamped[output]):
                    clamped[parents[axis]] = min(state, sizes[parents[axis]] - 1)
    return clamped
