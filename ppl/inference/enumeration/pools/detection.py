"""Finds the pools of a graph: vectors whose elements are independent, given a few outer values."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import DISCRETE, Node, RandomSource, as_floats
from ppl.graph.operation import Array, Kind, Shape
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, Draw, deck_of
from ppl.graph.traverse import ancestors
from ppl.inference.enumeration.lowering.supports import bits_of
from ppl.inference.enumeration.pools.circuits import EQUALITIES
from ppl.inference.enumeration.pools.symmetry import has_gates

_FEW_WORLDS = 12  # bits; so few are tabulated faster than a circuit is made
_MOST_DICE = 1000
_MOST_POOLS = 64  # the graph is rewritten once for each
_TESTS_PER_DIE = 3  # fewer counts than this are cheaply summed die by die
_OUTER_BITS = 10  # the pool is swept once for each outer state
_MOST_SINGLED_OUT = 2
_OUTSIDE, _UNUSED = -1, _MOST_DICE  # owners of an element that are no die


class Pool(NamedTuple):
    """`nodes` begin with the dice, and read nothing else that is random but `outer` nodes.

    The rest of the graph sees the dice only through `outer` and `outputs`, and by the terms in `conditions`.
    """

    nodes: tuple[Node, ...]
    outer: tuple[Node, ...]
    outputs: tuple[Node, ...]
    conditions: tuple[Node, ...]


def symmetric_uses(nodes: Iterable[Node]) -> Counter[Node]:
    """For each array that is sorted or tested for equality: how many tests, or as many as a sort is worth."""
    uses = Counter[Node]()
    for node in nodes:
        sorts = isinstance(node.op, structural.Sort)
        for arg in node.args if sorts or node.op in EQUALITIES else ():
            for array in _arrays_behind(arg):
                # A matrix is taken apart only for its rows, and only once.
                if array.ndim == 1 or (array.shape[-1:] == node.shape[-1:] and node.ndim > 1):
                    uses[array] += _TESTS_PER_DIE * array.size if sorts else node.size
    return uses


def _arrays_behind(node: Node) -> list[Node]:
    """The node, and what it is a rearranged or padded copy of."""
    found = []
    while node.sources == DISCRETE:
        if node.shape and 2 < node.shape[-1] <= _MOST_DICE and not isinstance(node.op, structural.Sort):
            found.append(node)
        if node.op is elementwise.SELECT and sum(bool(arm.sources) for arm in node.args[1:]) == 1:
            node = node.args[1] if node.args[1].sources else node.args[2]
        elif node.op.moves:
            node = node.args[0]
        else:
            break
    return found


def candidates(uses: Counter[Node]) -> list[Node]:
    """The arrays whose rows are worth treating as pools: single rows first, and the oldest of those."""
    much_used = [array for array, tests in uses.items() if tests >= _TESTS_PER_DIE * array.size]
    rows = {array: array.size // array.shape[-1] for array in much_used}
    found = [array for array in much_used if _bits([array]) > _FEW_WORLDS * rows[array]]
    if sum(rows[array] for array in found) > _MOST_POOLS:
        return []
    masked = {arm for array in found if _masks_with_a_face(array) for arm in array.args[1:]}
    return sorted(found, key=lambda array: (array.ndim, array in masked, array.serial))


def _masks_with_a_face(array: Node) -> bool:
    """Such a copy is the better pool: sorted among the dice, a finite constant hides their symmetry."""
    fillers = [arm.value for arm in array.args[1:] if arm.value is not None]
    return array.op is elementwise.SELECT and any(np.isfinite(as_floats(each)).all() for each in fillers)


def _bits(nodes: Sequence[Node]) -> float:
    """A bound on the logarithm of the number of their joint values."""
    spans = [math.inf if n.kind == Kind.REAL else n.bounds[1] - n.bounds[0] for n in nodes]
    return min(bits_of(nodes), sum(node.size * math.log2(1 + span) for node, span in zip(nodes, spans)))


def pool_of(dice: Node, roots: Sequence[Node], fractions: bool) -> Pool:
    """Raises DeclinedError if the dice depend on each other through more than a few outer states."""
    graph = ancestors(roots, {dice})
    singled_out = _singled_out(dice, graph)
    outer = dict.fromkeys([*_shared(dice, graph, roots), *singled_out])
    most_bits = min(_OUTER_BITS, bits_of([dice]) / 2)
    if _bits(list(outer)) > most_bits:
        raise DeclinedError
    inside, downstream, outputs = {dice: None}, {dice}, dict[Node, None]()
    for node in graph:
        if node in singled_out or downstream.isdisjoint(node.args):
            continue
        own = [arg for arg in node.args if arg in inside]
        others = [arg for arg in node.args if arg.sources and arg not in inside and arg not in outer]
        # A mask or a length is worth fixing, as the sweep can then reduce the vector that it applies to.
        fixable = not others or (
            _bits(own) > _FEW_WORLDS
            and downstream.isdisjoint(others)
            and bits_of(others) <= most_bits
            and _bits([*outer, *others]) <= most_bits
        )
        downstream.add(node)
        if own and fixable and node.sources == DISCRETE and has_gates(node, own, fractions):
            inside[node] = None
            outer.update(dict.fromkeys(others))
        else:
            outputs.update(dict.fromkeys(own))
    ends = [root for root in roots if root in inside]
    conditions = [root for root in ends if isinstance(root.op, Condition)]
    outputs.update(dict.fromkeys(root for root in ends if not isinstance(root.op, Condition)))
    if dice in outputs or not (outputs or conditions):
        raise DeclinedError
    return Pool(tuple(inside), tuple(outer), tuple(outputs), tuple(conditions))


def _singled_out(dice: Node, graph: Sequence[Node]) -> list[Node]:
    """The reads of one or two particular dice. Given their values, the other dice are still a pool."""
    reads = {
        node: node.op.index.ravel().tolist()
        for node in graph
        if isinstance(node.op, structural.Take) and node.args[0] is dice and node.size <= _MOST_SINGLED_OUT
    }
    return list(reads) if len(set[int]().union(*reads.values())) <= _MOST_SINGLED_OUT else []


class _Owners:
    """For each element of the nodes beneath the dice: the least and the greatest die that it affects."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.least = {node: np.full(node.size, _UNUSED) for node in nodes}
        self.greatest = {node: np.full(node.size, _OUTSIDE) for node in nodes}

    def claim(self, node: Node, places: Array, least: Array | int, greatest: Array | int) -> None:
        if node in self.least:
            places, least, greatest = (each.ravel() for each in np.broadcast_arrays(places, least, greatest))
            np.minimum.at(self.least[node], places, least)
            np.maximum.at(self.greatest[node], places, greatest)

    def by_row(self, node: Node, rows: Shape) -> tuple[Array, Array]:
        """Over the axes behind the leading ones, with one axis left in their place."""
        least, greatest = (each[node].reshape(*rows, -1) for each in (self.least, self.greatest))
        return least.min(axis=-1, keepdims=True), greatest.max(axis=-1, keepdims=True)

    def pass_on(self, node: Node) -> None:
        op = node.op
        if isinstance(op, structural.Join) or (op.moves and len(node.args) == 1):
            starts = np.cumsum([0, *(arg.size for arg in node.args)]).tolist()
            origins = op.value(*(build.positions(a.shape) + s for a, s in zip(node.args, starts))).ravel()
            for arg, start, end in zip(node.args, starts, starts[1:]):
                own = (start <= origins) & (origins < end)
                self.claim(arg, origins[own] - start, self.least[node][own], self.greatest[node][own])
            return
        loops = [
            arg.shape[: arg.ndim - rank] for arg, rank in zip(node.args, op.ranks or [0] * len(node.args))
        ]
        rows = op.copies if isinstance(op, Draw) else node.shape[: max(map(len, loops), default=0)]
        for arg, loop in zip(node.args, loops):
            if arg.sources:
                self.claim(arg, build.positions(arg.shape).reshape(*loop, -1), *self.by_row(node, rows))


def _shared(dice: Node, graph: Sequence[Node], roots: Sequence[Node]) -> list[Node]:
    """The youngest values that affect several dice, or a die and also the rest of the graph."""
    beneath = [node for node in ancestors([dice]) if node.sources]
    if any(map(deck_of, beneath)):
        raise DeclinedError
    owners, shared = _Owners(beneath), []
    for node in graph:
        for arg in node.args if node not in owners.least else ():
            if arg is not dice and arg in owners.least:
                places = build.positions(arg.shape)
                read = node.op.value(places) if isinstance(node.op, structural.Take) else places
                owners.claim(arg, read, _OUTSIDE, _OUTSIDE)
    for root in roots:
        if root is not dice:
            owners.claim(root, build.positions(root.shape), _OUTSIDE, _OUTSIDE)
    numbers = np.arange(dice.size)
    owners.claim(dice, numbers, numbers, numbers)
    for node in reversed(beneath):
        least, greatest = owners.least[node], owners.greatest[node]
        several = least < greatest
        if isinstance(node.op, RandomSource):  # the elements of one random vector are not independent
            rows = node.op.copies if isinstance(node.op, Draw) else ()
            several = np.repeat(np.less(*owners.by_row(node, rows)), node.size // math.prod(rows))
        if several.any():
            if node is dice:
                raise DeclinedError
            shared.append(node if several.all() else build.take(node, np.flatnonzero(several)))
            least[several] = greatest[several] = _OUTSIDE
        owners.pass_on(node)
    return shared
