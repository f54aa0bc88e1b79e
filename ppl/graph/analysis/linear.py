"""Linear structure, read from what each operation states of itself, with like terms collected.

`like_terms` treats arrays as wholes. `affine.Affines` applies the same rules element by element.
"""

import heapq
import math
from collections.abc import Callable, Reversible
from itertools import islice

from ppl.graph import build
from ppl.graph.node import ONE, ZERO, Node
from ppl.graph.traverse import same

Test = Callable[[Node], bool]
_RECENT = 4  # a term is compared with this many others, so that a long sum takes linear time


def carried(node: Node, position: int, weight: Node, at: Callable[[Node], Node] = lambda arg: arg) -> Node:
    """A weight, taken through an element-wise node that is linear in the argument at that position.

    `at` gives the elements of another argument that meet the weight.
    """
    if node.op.signs:
        return weight if node.op.signs[position] > 0 else -weight
    group = node.op.linear_group([position])
    args = (weight if p == position else ZERO if p in group else at(arg) for p, arg in enumerate(node.args))
    return build.simplified(node.op, *args)


def representative(node: Node, earlier: Reversible[Node]) -> Node:
    """The first spelling of a term that is written twice."""
    return next((each for each in islice(reversed(earlier), _RECENT) if same(each, node)), node)


def like_terms(root: Node, depends: Test, most_steps: float = math.inf) -> tuple[Node, dict[Node, Node]]:
    """An offset, and a coefficient for each term. Only the terms pass the test."""
    offset, terms = ZERO, dict[Node, Node]()
    # Youngest first, so that a shared node is opened once, with the whole of its weight.
    weights, pending = {root: ONE}, [(-root.serial, root)]
    while pending:
        node = heapq.heappop(pending)[1]
        weight, most_steps = weights.pop(node), most_steps - 1
        if not depends(node):
            offset += -node if weight.always(-1) and not weight.shape else weight * node
        elif most_steps < 0 or not (positions := _summands(node, depends)):
            node = representative(node, terms)
            terms[node] = terms.get(node, ZERO) + weight
        else:
            for position in positions:
                arg = node.args[position]
                if arg not in weights:
                    heapq.heappush(pending, (-arg.serial, arg))
                weights[arg] = weights.get(arg, ZERO) + carried(node, position, weight)
    return offset, {node: weight for node, weight in terms.items() if not weight.always(0)}


def _summands(node: Node, depends: Test) -> list[int]:
    """The arguments that a sum or a scaling distributes over. A factor of 0 or infinity could give NaN."""
    op, varying = node.op, [position for position, arg in enumerate(node.args) if depends(arg)]
    if op.signs:
        return list(range(len(node.args)))
    if op.ranks is not None or len(op.linear_group(varying)) != 1:
        return []
    factor = node.args[1 - varying[0]]
    return varying if factor.value is None or all(0 < abs(end) < math.inf for end in factor.bounds) else []
