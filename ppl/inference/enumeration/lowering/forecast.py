"""What a lowering has still to do: the nodes, and the cost that they are likely to have."""

from collections.abc import Container, Sequence

import numpy as np

from ppl.graph.node import DISCRETE, Node
from ppl.graph.stochastic import Draw, deck_of
from ppl.graph.traverse import ancestors
from ppl.inference.budget import Cost
from ppl.inference.enumeration.lowering import noisy_or


def fresh_nodes(roots: Sequence[Node], lowered: Container[Node]) -> dict[Node, int]:
    """The nodes that have no table yet, each with its number of consumers."""
    uses = {node: 0 for node in roots if node.sources & DISCRETE and node not in lowered}
    pending, passed = list(uses), set[Node]()
    while pending:
        node = pending.pop()
        needs = set(node.args) if deck_of(node) is None else set()
        if isinstance(node.op, Draw) and noisy_or.may_apply(node):
            # Its chance may never be tabulated, but the draws beneath it will be.
            beneath = ancestors(needs, passed, through_draws=False)
            passed.update(beneath)
            needs = {each for each in beneath if isinstance(each.op, Draw)}
        for arg in needs:
            if arg.sources & DISCRETE and arg not in lowered:
                if arg not in uses:
                    pending.append(arg)
                uses[arg] = uses.get(arg, 0) + 1
    return uses


def extrapolated(so_far: list[Cost], steps: int) -> Cost:
    """The work still to do and the memory in the end, if the pace of the last two quarters keeps up."""
    quarter = len(so_far) // 4
    if quarter < 4:
        return Cost(0, so_far[-1].memory)
    early, middle, now = (np.array(so_far[-1 - back * quarter]) for back in (2, 1, 0))
    work, memory = np.minimum(middle - early, now - middle) * max(0, steps - len(so_far)) / quarter
    return Cost(work, 2 * (now[1] + memory))  # beside its tables, a lowering keeps their inputs and indices
