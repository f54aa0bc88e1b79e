"""The sum over discrete variables as an operation of the graph, so that it can be done per particle."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ppl.graph.node import DISCRETE, Node, apply, constant
from ppl.graph.operation import Array, Operation, Shape
from ppl.graph.stochastic import Factor, origin_of, term
from ppl.graph.tape import Tape
from ppl.inference.enumeration.elimination.bucket_tree import UpwardPass
from ppl.inference.enumeration.elimination.factor_graph import FactorGraph
from ppl.inference.enumeration.elimination.semirings import LogSemiring, absorbable, with_infinities
from ppl.inference.enumeration.enumerator import term_factors, values_at, variables_of
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.enumeration.lowering.tables import Table
from ppl.inference.errors import TooLargeError

_RUNS = 10_000  # about how many particles a schedule will serve
# A sum that costs more than this for each particle is quicker to sample.
_CELLS_IN_ANY_CASE, _CELLS_PER_FACTOR = 30_000, 2_000
_CELLS = 2**23  # in one table, and in all tables of the particles that are summed together
_TAIL = 300.0  # no second run checks this cut of an infinite support, so it is deep


def particle_lowering() -> Lowering:
    return Lowering(_CELLS, _TAIL)


def _varying(graph: FactorGraph) -> dict[Node, tuple[int, int]]:
    """The tables that vary by particle, each with its number of state axes and of rows."""
    return {
        each.node: (len(each.ids), each.rows)
        for each in graph.batches
        if each.node is not None and each.node.value is None
    }


class SumOut(Operation):
    """The log of the sum, over all discrete worlds, of the product of the tables.

    Its gradient by a log table is that table's marginal, so the downward pass is its reverse mode.
    """

    name = "sum out"

    def __init__(self, graph: FactorGraph) -> None:
        self.tree, self.clamped, self._constants = graph.tree, graph.clamped, graph.constant_tables()
        batches = _varying(graph)
        places = {node: place for place, node in enumerate(batches)}

        self.layouts = list(batches.values())  # of its arguments
        self._cuts = {
            n: (places[node], cut.at)
            for n, cut in enumerate(graph.cuts)
            if (node := graph.batches[cut.batch].node) in places
        }
        self.ranks = tuple(node.ndim for node in batches)
        self.cells = int(2 * graph.schedule.cost)
        self._latest: tuple[Array, UpwardPass] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_latest": None}

    def core_shape(self, *cores: Shape) -> Shape:
        return ()

    def _by_particle(self, args: Sequence[Array]) -> list[Array]:
        """A table that a later rewriting has made constant comes without an axis for the particles."""
        ranks = self.ranks or ()
        count = max((len(arg) for arg, rank in zip(args, ranks) if arg.ndim > rank), default=1)
        return [
            arg if arg.ndim > rank else np.broadcast_to(arg, (count, *arg.shape))
            for arg, rank in zip(args, ranks)
        ]

    def upward(self, *args: Array) -> UpwardPass:
        batches = [
            absorbable(np.ascontiguousarray(np.moveaxis(arg.reshape(*arg.shape[: 1 + states], rows), 0, -2)))
            for arg, (states, rows) in zip(self._by_particle(args), self.layouts)
        ]
        return UpwardPass(self.tree, self.tables(batches), LogSemiring())

    def tables(
        self, batches: Sequence[Array], of_constant: Callable[[Array], Array] = np.asarray
    ) -> list[Array | None]:
        """Each factor's table, given the arguments laid out [states..., particles, rows]."""
        tables = [None if table is None else of_constant(table) for table in self._constants]
        for number, (place, at) in self._cuts.items():
            tables[number] = batches[place][at]
        return tables

    def value(self, *args: Array) -> Array:
        done = self.upward(*args)
        varies = any(arg.ndim > rank for arg, rank in zip(args, self.ranks or ()))
        total = with_infinities(done.total if varies else done.total[0])
        self._latest = total, done
        return total

    def gradients(
        self, positions: Sequence[int], cotangent: Array, result: Array, *args: Array
    ) -> list[Array]:
        latest = self._latest
        done = latest[1] if latest is not None and latest[0] is result else self.upward(*args)
        marginals, _ = done.marginals(self._cuts, variables=False)
        slopes = [
            np.zeros((*arg.shape[1 : 1 + states], len(cotangent), rows))
            for arg, (states, rows) in zip(self._by_particle(args), self.layouts)
        ]
        for number, (place, at) in self._cuts.items():
            slopes[place][at] += marginals[number]
        return [np.moveaxis(slopes[p] * cotangent[:, None], -2, 0).reshape(args[p].shape) for p in positions]


class Marginalisation:
    """Terms with their discrete draws summed out. `kept` draws stay in the tree to be read back."""

    def __init__(
        self, lowering: Lowering, terms: Sequence[Node], kept: Sequence[Node] = (), maximised: bool = False
    ) -> None:
        self._origin = origin_of([*kept, *terms][-1])
        self.tables: list[Table] = lowering.tables(kept)
        variables = variables_of(slot for table in self.tables for slot in table.slots)
        self._kept = set(variables)
        self.graph = FactorGraph(
            lowering,
            term_factors(lowering, terms),
            variables,
            variables if maximised else (),
            _RUNS,
            lumping=not kept,
        )
        factors = sum(batch.rows for batch in self.graph.batches)
        if self.graph.schedule.cost > _CELLS_IN_ANY_CASE + _CELLS_PER_FACTOR * factors:
            raise TooLargeError(self.graph.schedule.largest)
        self.op = SumOut(self.graph)
        self.inputs = list(_varying(self.graph))

    @property
    def log_weight(self) -> Node:
        return apply(self.op, *self.inputs) if self.inputs else constant(self.op.value())

    def in_place_of(self, terms: Sequence[Node]) -> list[Node]:
        """The terms, with the sum for those that hold a discrete draw."""
        return [
            *(each for each in terms if not each.sources & DISCRETE),
            term(Factor(self._origin), self.log_weight),
        ]

    def assignments(
        self, known: Mapping[Node, Array], count: int, generator: np.random.Generator | None
    ) -> list[Array]:
        """The kept draws for each row of the known values: drawn, or without a generator the likeliest."""
        tape, parts = Tape(self.inputs, list(known)), []
        size = max(1, _CELLS // (tape.elements + self.op.cells))
        for start in range(0, count, size):
            rows = min(size, count - start)
            tables = tape.run(rows, [values[start : start + rows] for values in known.values()])
            states = self.op.upward(*tables).assignments(rows, generator, self._kept if generator else None)
            parts.append(values_at(self.tables, self.graph.clamped, states, rows))
        return [np.concatenate(pieces) for pieces in zip(*parts)]
