"""The values that a call can be given, and which of them it has been given."""

from collections.abc import Sequence

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.node import CONTINUOUS, Node, as_floats, constant
from ppl.graph.operation import Array, Bounds, Kind, Operand, Operation
from ppl.graph.stochastic import Origin, draw
from ppl.graph.traverse import Substitution, ancestors
from ppl.inference.budget import Budget, Cost
from ppl.inference.errors import TooLargeError
from ppl.inference.loops.law import distinct
from ppl.inference.loops.paths import ContinuousError
from ppl.inference.strategy import InferenceContext

_LISTING = Cost(5e7, 2**25)  # for the values that a call can be given; there is a law to find for each
_MOST_ENTRIES = 20_000
_ROUND_OFF = 1e-12  # of a column's greatest value: what sums taken in different orders may differ by


def entries_of(guard: Node, arguments: Node, context: InferenceContext) -> tuple[Array, bool]:
    """A row for each value that a vector can have where the guard holds, and whether a tail was cut.

    There is one row even if the guard never holds.
    """
    listed, cut = _support_of(build.join([guard, arguments]), context)
    taken = listed[:, 0] != 0
    return distinct(listed[taken, 1:])[0] if taken.any() else listed[:1, 1:], cut


def _support_of(node: Node, context: InferenceContext) -> tuple[Array, bool]:
    """Rows that hold every value which a discrete vector can take, and whether a tail of them was cut."""
    if node.smooth:
        raise ContinuousError("it rests on a continuous value")
    jumps = {}
    for each in ancestors([node]) if node.sources & CONTINUOUS else ():
        if each.sources and not each.smooth and any(arg.smooth for arg in each.args):
            lower, upper = each.bounds
            if each.kind == Kind.REAL or upper - lower == np.inf:
                raise ContinuousError("it rests on a continuous value")
            ends = [constant(int(end)) for end in (lower, upper)]
            jumps[each] = draw(FAMILIES["DiscreteUniform"], ends, each.shape, Origin())
    budget = Budget(*_LISTING)
    solver = context._replace(draws=list, budget=budget).solver([])
    with budget.attempt():
        rows = solver.joint(Substitution(jumps)(node) if jumps else node)[0]
    if len(rows) > _MOST_ENTRIES:
        raise TooLargeError(0, f"a law for each of {len(rows):,} values")
    return rows, solver.truncated


class RowNumber(Operation):
    """The position of a vector among given rows, or their count if it is none of them.

    A real value may be computed otherwise than when it was listed, so it goes to the nearest row. If the
    list `is_cut`, that row must be within round-off.
    """

    name = "row number"
    ranks = (1,)
    rational = True

    def __init__(self, rows: Array, is_cut: bool) -> None:
        self._rows, self._reach = as_floats(rows), _ROUND_OFF if is_cut else np.inf
        self._numbers = {tuple(row): place for place, row in enumerate(self._rows.tolist())}

    def kind(self, args: Sequence[Operand]) -> Kind:
        return Kind.INT

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return 0.0, float(len(self._rows))

    def value(self, *args: Array) -> Array:
        rows, codes = distinct(as_floats(args[0]).reshape(-1, args[0].shape[-1]))
        numbers = np.array([self._numbers.get(tuple(row), len(self._rows)) for row in rows.tolist()], float)
        unlisted = numbers == len(self._rows)
        if unlisted.any() and any(np.any(each != np.floor(each)) for each in (rows[unlisted], self._rows)):
            numbers[unlisted] = self._nearest(rows[unlisted])
        return numbers[codes].reshape(args[0].shape[:-1])

    def _nearest(self, rows: Array) -> Array:
        from scipy.spatial import KDTree

        greatest = np.max(np.abs(self._rows), axis=0, initial=0, where=np.isfinite(self._rows))
        scales = np.where(greatest > 0, greatest, 1.0)
        # The listed rows then lie within 1 of zero, so the clip only keeps the distances finite.
        listed, sought = (np.clip(np.nan_to_num(each / scales), -2, 2) for each in (self._rows, rows))
        return np.asarray(KDTree(listed).query(sought, distance_upper_bound=self._reach)[1])
