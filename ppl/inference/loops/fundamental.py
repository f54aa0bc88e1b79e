"""The fundamental matrix N = (I - P)^-1 of a sparse P, as a factorisation.

States are eliminated without subtraction (Grassmann, Taksar and Heyman, 1985), so that a tiny
probability keeps its digits, and in any kind of number.
"""

import heapq
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.enumeration.arithmetic import sum_by
from ppl.inference.errors import IntractableError

Number = Any  # a float or a fraction; in a solve, also a row of them
_CELLS_PER_UPDATE = 6  # what one update of a dictionary costs
_MANY_EDGES = 20_000  # a chain with more, and several for each state, goes to compiled code at once
_PATIENCE = 1_000_000  # updates, beyond a few for each edge, after which compiled code is tried
_PRODUCTS_PER_CELL = 100  # of a separator's size cubed, as measured on chains that mix fast
_ACCURACY = 1e-10  # to which compiled code must find that every state is left for certain


class Edges(NamedTuple):
    """The entries of P. Those of one place add up."""

    sources: Array
    targets: Array
    masses: Array

    def only(self, kept: Array) -> "Edges":
        return Edges(self.sources[kept], self.targets[kept], self.masses[kept])


class _Pivot(NamedTuple):
    state: int
    size: Number
    into: dict[int, Number]
    out_of: dict[int, Number]


class SingularError(IntractableError):
    """The series I + P + P^2 + ... does not converge."""


class Fundamental:
    """`leaks` is what each row of P is short of 1. A pivot no greater than `least` counts as singular."""

    def __init__(
        self, edges: Edges, leaks: Array, spend: Callable[[float], None], least: float = 0.0
    ) -> None:
        self._spend, self._least, self._dtype = spend, least, leaks.dtype
        edges = edges.only(edges.sources != edges.targets)
        patience = np.inf if leaks.dtype == object else _PATIENCE + 4 * len(edges.masses)
        is_wide = leaks.dtype != object and len(edges.masses) > max(3 * len(leaks), _MANY_EDGES)
        self._pivots = None if is_wide else self._eliminated(edges, leaks, patience)
        self._compiled = None if self._pivots is not None else _sparse_lu(edges, leaks, spend)
        if self._pivots is None and self._compiled is None:
            self._pivots = self._eliminated(edges, leaks, np.inf)

    def _eliminated(self, edges: Edges, leaks: Array, patience: float) -> list[_Pivot] | None:
        """In Markowitz's order: next the state whose removal makes the fewest edges."""
        leak, exact = leaks.tolist(), leaks.dtype == object
        self._spend(_CELLS_PER_UPDATE * (4 * len(edges.masses) + 30 * len(leak)))
        out_of: list[dict[int, Number]] = [{} for _ in leak]
        into: list[set[int]] = [set() for _ in leak]
        for source, target, mass in zip(*(each.tolist() for each in edges)):
            out_of[source][target] = out_of[source].get(target, 0) + mass
            into[target].add(source)
        heap = sorted((len(into[state]) * len(out_of[state]), state) for state in range(len(leak)))
        pivots, updates, charged = [], 0, 0
        while heap:
            expected, state = heapq.heappop(heap)
            onward = out_of[state]
            if (fill := len(into[state]) * len(onward)) > expected:
                heapq.heappush(heap, (fill, state))
                continue
            if (updates := updates + fill) > patience:
                return None
            if updates > charged + 10_000:
                self._spend(_CELLS_PER_UPDATE * (updates - charged) * (20 if exact else 1))
                charged = updates
            size = leak[state] + sum(onward.values())
            if not size > self._least:
                raise SingularError("the weights inside a loop or recursion have no finite sum")
            size = Fraction(size) if exact else size
            arriving = {source: out_of[source].pop(state) for source in into[state]}
            for target in onward:
                into[target].discard(state)
            for source, mass in arriving.items():
                share, row = mass / size, out_of[source]
                leak[source] += share * leak[state]
                for target, next_mass in onward.items():
                    if target in row:
                        row[target] += share * next_mass
                    elif target != source:
                        row[target] = share * next_mass
                        into[target].add(source)
            pivots.append(_Pivot(state, size, arriving, onward))
        return pivots

    def solve(self, columns: Array, transposed: bool = False) -> Array:
        """N times a matrix, or N's transpose times it."""
        self._spend(columns.size + 100 * len(columns))
        if self._pivots is None:
            assert self._compiled is not None
            return self._compiled(columns, "T" if transposed else "N")
        x: list[Number] = columns[:, 0].tolist() if columns.shape[1] == 1 else list(columns)
        for state, size, into, out_of in self._pivots:
            x[state] = share = x[state] / size
            for other, mass in (out_of if transposed else into).items():
                x[other] = x[other] + mass * share
        for state, size, into, out_of in reversed(self._pivots):
            for other, mass in (into if transposed else out_of).items():
                x[state] = x[state] + mass / size * x[other]
        return np.array(x, self._dtype).reshape(columns.shape)


def _sparse_lu(
    edges: Edges, leaks: Array, spend: Callable[[float], None]
) -> Callable[[Array, str], Array] | None:
    """SuperLU without pivoting. Only its pivots can cancel, and None says that they lost too much."""
    from scipy import sparse
    from scipy.sparse import csgraph, linalg

    size, count = len(leaks), len(edges.masses)
    moves = sparse.csr_array((edges.masses, (edges.sources, edges.targets)), (size, size))
    matrix = sparse.diags_array(leaks + sum_by(edges.masses, edges.sources, size)) - moves
    parts = csgraph.connected_components(moves, connection="strong")[1]
    if np.all(parts[edges.sources] > parts[edges.targets]):  # no cycles: triangular, so nothing fills in
        order, ordering = np.argsort(parts), "NATURAL"
        spend(_CELLS_PER_UPDATE * count)
    else:
        order, ordering = np.arange(size), "MMD_AT_PLUS_A"
        as_a_grid = min(size**3 / 300, count**2 / size * size**0.5 / 10 + size**2 / 100)
        spend(max(as_a_grid, _separator(edges, size) ** 3 / _PRODUCTS_PER_CELL))
    try:
        factors = linalg.splu(
            matrix[order][:, order].tocsc(), ordering, diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except RuntimeError:
        return None
    back = np.argsort(order)

    def solve(columns: Array, transposition: str) -> Array:
        return np.asarray(factors.solve(columns[order], transposition)[back])

    sound = np.all(np.abs(solve(leaks, "N") - 1) < _ACCURACY) and np.all(factors.U.diagonal() > 0)
    return solve if sound else None


def _separator(edges: Edges, size: int) -> int:
    """About how many states the factors will join all to all. In a chain that mixes fast, most of them.

    Each level of a breadth-first search separates the graph (George and Liu, 1978). Hubs are set aside,
    as they are eliminated last, and so are the results, which many states lead to.
    """
    from scipy.sparse import coo_array, csgraph

    is_hub = np.bincount(np.concatenate([edges.sources, edges.targets]), minlength=size) > 10 * size**0.5
    is_hub |= np.bincount(edges.sources, minlength=size) == 0
    edges = edges.only(~is_hub[edges.sources] & ~is_hub[edges.targets])
    graph = coo_array((np.ones(len(edges.masses)), (edges.sources, edges.targets)), (size, size)).tocsr()
    parts = csgraph.connected_components(graph, directed=False)[1]
    root = np.argmax(parts == np.argmax(np.bincount(parts)))
    levels = csgraph.dijkstra(graph, directed=False, indices=root, unweighted=True)
    widths = np.bincount(levels[np.isfinite(levels)].astype(int))
    return int(np.minimum(widths[:-1], widths[1:]).max(initial=0))
