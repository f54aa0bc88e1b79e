"""One elimination plan for many cases, which differ only in the values observed for some variables.

An observed value enters as an indicator over its variable's states, and a gap as all ones, so no case
changes the plan (Darwiche 2003). The cases lie along the axis that the tables keep for particles.
"""

from collections.abc import Sequence

import numpy as np

from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.inference.enumeration.arithmetic import sum_by
from ppl.inference.enumeration.elimination.bucket_tree import UpwardPass
from ppl.inference.enumeration.elimination.factor_graph import FactorGraph
from ppl.inference.enumeration.elimination.semirings import LogSemiring, with_infinities
from ppl.inference.enumeration.enumerator import term_factors
from ppl.inference.enumeration.lowering.factors import probe_factors
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.errors import IntractableError, TooLargeError

# Past this many cells for one case, a plan of its own is quicker, since that drops the observed variables.
_CELLS_PER_CASE = 2**21
_CELLS_AT_ONCE = 2**21  # more cases than fill this many would only take memory
_TAIL = 46.0  # any would do, since a support that has to be cut is declined


class CasePlan:
    """The distributions of `asked`, given the terms and each case's values of `observed`. All are scalars.

    Raises IntractableError if the model is too large for it, or has an infinite support.
    """

    def __init__(self, terms: Sequence[Node], observed: Sequence[Node], asked: Sequence[Node]) -> None:
        lowering = Lowering(_CELLS_PER_CASE, _TAIL)
        weights = term_factors(lowering, terms)
        self._tables = lowering.tables([*observed, *asked])
        graph = FactorGraph(lowering, [*weights, *map(probe_factors, self._tables)], lumping=False)
        if graph.truncated:
            raise IntractableError("an infinite support")
        if graph.schedule.cost > _CELLS_PER_CASE:
            raise TooLargeError(graph.schedule.largest)
        factors = {cut.batch - len(weights): number for number, cut in enumerate(graph.cuts)}
        self._factors = [factors[place] for place in range(len(self._tables))]
        self._graph, self._constants, self._observed = graph, graph.constant_tables(), len(observed)

    def solve(self, cases: Array) -> tuple[Array, list[tuple[Array, Array]]]:
        """Each case's log evidence, and for each question its values and their chances [case, value].

        `cases` has a column for each observed node, with NaN for a gap.
        """
        size = max(1, int(_CELLS_AT_ONCE // max(self._graph.schedule.cost, 1)))
        totals, chances = zip(*(self._solve(cases[at : at + size]) for at in range(0, len(cases), size)))
        laws = []
        for table, parts in zip(self._tables[self._observed :], zip(*chances)):
            values, codes = np.unique(table.node.value, return_inverse=True)
            laws.append((values, sum_by(np.concatenate(parts, axis=1), codes.ravel(), len(values)).T))
        return np.concatenate(totals), laws

    def _solve(self, cases: Array) -> tuple[Array, list[Array]]:
        graph, tables, count = self._graph, list(self._constants), len(cases)
        for table, number, seen in zip(self._tables, self._factors, cases.T):
            agrees = (table.node.value[..., None] == seen) | np.isnan(seen)
            tables[number] = np.where(agrees, 0.0, -np.inf)[..., None][graph.cuts[number].at]
        # Every table gets the axis of cases, so that both passes see one shape.
        spread = [t if t is None else np.broadcast_to(t, (*t.shape[:-2], count, t.shape[-1])) for t in tables]
        done = UpwardPass(graph.tree, spread, LogSemiring())
        asked = self._factors[self._observed :]
        marginals, _ = done.marginals(set(asked), False, ())
        chances = []
        for table, number in zip(self._tables[self._observed :], asked):
            own = np.zeros((*table.states, count, 1))
            own[graph.cuts[number].at] = marginals[number]
            chances.append(own.reshape(-1, count))
        return np.broadcast_to(with_infinities(done.total), count), chances
