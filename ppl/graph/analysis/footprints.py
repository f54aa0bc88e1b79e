"""Which elements of which draws each element of a node rests on. Disjoint footprints mean independence."""

import math

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, matches, origins
from ppl.graph.analysis.linear import Test
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.ops import structural
from ppl.graph.stochastic import Draw
from ppl.graph.traverse import ancestors

_MOST_PAIRS = 2 * 10**6  # in all, which takes about a second


class Footprints:
    """A footprint is a sorted list of pairs: an element of the node, and the number of a single draw."""

    def __init__(self, depends: Test, through_draws: bool = True) -> None:
        self._depends, self._through_draws = depends, through_draws
        self._known: dict[Node, tuple[Array, Array]] = {}
        self._draws = self._spent = 0

    def of(self, node: Node) -> tuple[Array, Array]:
        for each in ancestors([node], self._known):
            self._known[each] = self._find(each)
        return self._known[node]

    def are_independent(self, node: Node, groups: Array) -> bool:
        """Whether the elements that have the same group are mutually independent."""
        elements, draws = self.of(node)
        return len(np.unique(groups[elements] * self._draws + draws)) == len(draws)

    def _find(self, node: Node) -> tuple[Array, Array]:
        if not self._depends(node):
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        args = node.args if self._through_draws or not isinstance(node.op, Draw) else ()
        pairs = [self._through(node, place) for place, arg in enumerate(args) if self._depends(arg)]
        if isinstance(node.op, Draw):
            width = math.prod(node.shape[node.ndim - node.op.family.event_rank :])
            pairs.append((np.arange(node.size), self._draws + np.arange(node.size) // width))
            self._draws += node.size // width
        elements, draws = (np.concatenate(each) for each in zip(*pairs))
        return np.divmod(np.unique(elements * self._draws + draws), self._draws)

    def _through(self, node: Node, position: int) -> tuple[Array, Array]:
        """An operation on whole last axes is taken to read all that they hold."""
        op, arg = node.op, node.args[position]
        elements, draws = self._known[arg]
        if isinstance(op, structural.Join):
            return elements + op.ends[position], draws
        if op.ranks is None or (op.moves and len(node.args) == 1):
            wanted = origins(node, arg)
        else:
            loops = [each.shape[: each.ndim - rank] for each, rank in zip(node.args, op.ranks)]
            rows = op.copies if isinstance(op, Draw) else np.broadcast_shapes(*loops)
            elements = elements // (arg.size // math.prod(loops[position]))
            wanted = np.broadcast_to(build.positions(loops[position]), rows).ravel()
            wanted = wanted.repeat(node.size // len(wanted))
        self._spent += int(np.bincount(elements, minlength=arg.size)[wanted].sum())
        if self._spent > _MOST_PAIRS:
            self._spent = 0
            raise DeclinedError
        askers, picks = matches(elements, wanted, arg.size)
        return askers, draws[picks]
