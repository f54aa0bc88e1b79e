"""The variables that the evidence leaves only one state. They need no axis in any table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.inference.enumeration.lowering.factors import Sheet


def _forced(possible: Array) -> list[tuple[int, int, int]]:
    """(axis, row, state) wherever a table [states..., rows] leaves an axis one possible state."""
    found: list[tuple[int, int, int]] = []
    axes = range(possible.ndim - 1)
    for axis in () if possible.all() else axes:
        own = possible.any(axis=tuple(other for other in axes if other != axis))
        rows = np.flatnonzero(own.sum(axis=0) == 1)
        found += zip([axis] * len(rows), rows.tolist(), own.argmax(axis=0)[rows].tolist())
    return found


def clamped_by(
    weights: Sequence[Sheet], definitions: Sequence[Sheet], sizes: Mapping[int, int], zero: float
) -> dict[int, int]:
    """The definitions come youngest first, so that a true `all` clamps every one of its operands."""
    clamped: dict[int, int] = {}
    forced: dict[Node, list[tuple[int, int, int]]] = {}
    for sheet in weights:
        if sheet.node is not None and sheet.node.value is not None:
            if sheet.node not in forced:
                forced[sheet.node] = _forced(sheet.table() != zero)
            for axis, row, state in forced[sheet.node]:
                variable = sheet.ids[axis] if type(sheet.ids[axis]) is int else int(sheet.ids[axis][row])
                clamped[variable] = min(state, sizes[variable] - 1)
    for sheet in definitions if clamped else ():
        for row, (*parents, output) in sheet.scopes():
            if output in clamped:
                for axis, _, state in _forced(sheet.index[..., row, None] == clamped[output]):
                    clamped[parents[axis]] = min(state, sizes[parents[axis]] - 1)
    return clamped
