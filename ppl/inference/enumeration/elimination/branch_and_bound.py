"""The mode of some variables with the others summed out, where summing those first would be too large.

See Park and Darwiche, "Solving MAP Exactly using Systematic Search" (2003).
"""

import math
from collections.abc import Callable, Container, Mapping, Sequence

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.enumeration.elimination.bucket_tree import BucketTree, Clique, UpwardPass
from ppl.inference.enumeration.elimination.schedule import BUCKET_OVERHEAD, Bucket
from ppl.inference.enumeration.elimination.semirings import LogSemiring
from ppl.inference.errors import TooLargeError

_OPEN = -1  # the state of a variable that the search has not fixed yet
_CELLS_AT_ONCE = 2**18  # assignments are bounded side by side, until NumPy's work outweighs Python's
_MOST_CELLS = 2**26
_ROUND_OFF = 1e-13  # relative, of a log weight; or every one of many equal modes would be visited


class _RelaxedPass(UpwardPass):
    """A maximum that is taken before a sum can only raise the total, so any order gives an upper bound."""

    def __init__(
        self,
        tree: BucketTree,
        tables: Sequence[Array | None],
        semiring: LogSemiring,
        maximised: Container[int],
    ) -> None:
        self._maximised = maximised
        super().__init__(tree, tables, semiring)

    def _eliminate(self, bucket: Bucket, clique: Clique, product: Array) -> Array:
        chosen = tuple([variable for variable in bucket.eliminated if variable in self._maximised])
        if not chosen:
            return super()._eliminate(bucket, clique, product)
        targets, shape = clique.targets((*chosen, *bucket.separator), product)
        sums = self.semiring.fold_at(product.ravel(), targets, math.prod(shape), False)
        return self.semiring.fold(sums.reshape(-1, *shape[len(chosen) :]), True)


def likeliest_states(
    tree: BucketTree,
    tables: Sequence[Array | None],
    semiring: LogSemiring,
    probes: Mapping[int, int],
    spend: Callable[[float], None],
) -> dict[int, int]:
    """By depth-first search. `probes` has, for each variable to maximise, a spare factor over it alone."""
    # The variables that are eliminated last are fixed first, as the bound treats them most faithfully.
    order = [v for bucket in reversed(tree.buckets) for v in bucket.eliminated if v in probes]
    cells = sum(_cells(tree, bucket, probes) for bucket in tree.buckets)
    if cells > _MOST_CELLS:
        raise TooLargeError(cells)
    width = max(1, _CELLS_AT_ONCE // max(1, cells))

    def bounds(assignments: Array) -> Array:
        spend(2 * cells * len(assignments) + BUCKET_OVERHEAD * len(tree.buckets) / 2)
        own = list(tables)
        for variable, states in zip(order, assignments.T):
            allowed = (states == np.arange(tree.sizes[variable])[:, None]) | (states == _OPEN)
            own[probes[variable]] = np.where(allowed, semiring.one, semiring.zero)[..., None]
        return np.broadcast_to(_RelaxedPass(tree, own, semiring, probes).total, len(assignments))

    best, to_beat = np.zeros(len(order), int), semiring.zero
    pending = [(0, np.full((1, len(order)), _OPEN), np.array([math.inf]))] if order else []
    while pending:
        depth, parents, ceilings = pending.pop()
        parents, size = parents[ceilings > to_beat], tree.sizes[order[depth]]
        if not len(parents):
            continue
        children = np.repeat(parents, size, axis=0)
        children[:, depth] = np.tile(np.arange(size), len(parents))
        ceilings = np.concatenate(
            [bounds(children[at : at + width]) for at in range(0, len(children), width)]
        )
        ranking = np.argsort(-ceilings, kind="stable")
        ranking = ranking[ceilings[ranking] > to_beat]
        if depth + 1 < len(order):
            step = max(1, width // tree.sizes[order[depth + 1]])
            parts = [ranking[at : at + step] for at in range(0, len(ranking), step)]
            pending += [(depth + 1, children[part], ceilings[part]) for part in reversed(parts)]
        elif len(ranking):
            best, to_beat = children[ranking[0]], ceilings[ranking[0]]
            if isinstance(to_beat, float):
                to_beat += _ROUND_OFF * max(1.0, abs(to_beat))
    return dict(zip(order, best.tolist()))


def _cells(tree: BucketTree, bucket: Bucket, maximised: Container[int]) -> int:
    kept = [*bucket.separator, *(variable for variable in bucket.eliminated if variable in maximised)]
    return sum(math.prod([tree.sizes[variable] for variable in scope]) for scope in (bucket.free, kept))
