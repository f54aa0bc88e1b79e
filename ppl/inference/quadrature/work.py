"""What an integral costs, in array elements. Work is counted, so every machine declines alike."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import FamilyMethod
from ppl.graph.tape import Tape
from ppl.graph.traverse import ancestors

BOOKKEEPING, PER_COLUMN, _PER_STEP = 30, 6, 600  # work beside the tape's own, in elements
SPECIAL_FUNCTION = 40  # elements that one value of a CDF is worth


class Meter:
    """Counts the array elements that are computed, and declines past a limit."""

    def __init__(self, limit: float) -> None:
        self.limit, self.spent = limit, 0.0

    @contextmanager
    def at_most(self, work: float) -> Iterator[None]:
        outer, self.limit = self.limit, min(self.limit, self.spent + work)
        try:
            yield
        finally:
            self.limit = outer

    def require(self, work: float) -> None:
        if self.spent + work > self.limit:
            raise DeclinedError

    def spend(self, work: float) -> None:
        self.spent += work
        self.require(0)


class Function:
    """Nodes as a function of the first few draws, laid end to end."""

    def __init__(self, nodes: Sequence[Node], inputs: Sequence[Node]) -> None:
        self.tape, self.size = Tape([build.join(nodes)], inputs), sum(node.size for node in nodes)
        steps = [node for node in ancestors(nodes, set(inputs)) if node.sources]
        special = sum(node.size for node in steps if isinstance(node.op, FamilyMethod))
        self.cost = self.tape.elements + SPECIAL_FUNCTION * special + PER_COLUMN * self.size + BOOKKEEPING
        self._overhead = _PER_STEP * (len(steps) + BOOKKEEPING)

    def __call__(self, meter: Meter, count: int, values: Sequence[Array]) -> Array:
        meter.spend(count * self.cost + self._overhead)
        return self.tape.run(count, values)[0]
