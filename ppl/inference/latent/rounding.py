"""A continuous draw that the evidence reads only after rounding is as good as a count.

Thresholds see no comparison in it, and quadrature takes only a few such draws. Counts can be summed.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.random import Generator

from ppl.distributions.discrete.base import IntegerValued
from ppl.distributions.family import Family, Parameter
from ppl.distributions.numerics.types import Mask, Pair
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.comparisons import STEPS
from ppl.graph.node import Node
from ppl.graph.operation import Array, Operation, Shape
from ppl.graph.ops.structural import Join
from ppl.graph.stochastic import draw, family_of, origin_of
from ppl.graph.traverse import Substitution, ancestors, draws_under, rebuilt
from ppl.inference.conjugacy.conditioning.truncation import truncated_family


class Rounded(IntegerValued):
    """The floor of a continuous draw plus an offset. It has what enumeration needs, and no moments."""

    name = "Rounded"
    upper_end = lower_end = None

    def __init__(self, base: Family, offset: float) -> None:
        self.base, self.offset, self.built_on = base, offset, (base, offset)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.base.parameters

    def _valid(self, values: Sequence[Array], thorough: bool) -> Mask:
        return self.base.valid(*values)

    def _ends(self, *parameters: Array) -> Pair:
        lower, upper = self.base.support(*parameters)
        return np.floor(lower + self.offset), np.ceil(upper + self.offset) - 1

    def _log_density(self, x: Array, *parameters: Array) -> Array:
        return self.base.log_between(x - self.offset, x - self.offset + 1, *parameters)

    def _whole_tails(self, x: Array, *parameters: Array) -> Pair:
        end = x - self.offset + 1
        return self.base.log_cdf(end, *parameters), self.base.log_sf(end, *parameters)

    def tail_end(self, log_tail: float, *parameters: Array) -> Array:
        return np.floor(self.base.tail_end(log_tail, *parameters) + self.offset)

    def _sample(self, generator: Generator, shape: Shape, *parameters: Array) -> Array:
        return np.floor(self.base.sample(generator, shape, *parameters) + self.offset)


class _Counting(Substitution):
    """Puts a count in the place of each of the draws, wherever it is rounded by this function."""

    def __init__(self, draws: Collection[Node], rounding: Operation) -> None:
        super().__init__({})
        self._draws, self._rounding = draws, rounding
        self.counts: dict[Node, Node] = {}  # for the draws, and for what only moves their elements

    def __call__(self, root: Node) -> Node:
        for node in ancestors([root], self.known):
            self.known[node] = new = rebuilt(node, [self.known[arg] for arg in node.args])
            if node in self._draws:
                self.counts[node] = _count(new, STEPS[self._rounding])
            elif any(arg in self.counts for arg in node.args) and (node.op is self._rounding or _moves(node)):
                args = [self.counts.get(arg) or self.known[arg] for arg in node.args]
                (self.counts if node.smooth else self.known)[node] = rebuilt(node, args)
        return self.known[root]


def as_counts(terms: Sequence[Node]) -> tuple[Substitution, dict[Node, Node]]:
    """A substitution that puts counts in the place of draws, and then each draw's stand-in.

    It takes the draws that one rounding function, applied to the draws themselves, is all that reads.
    """
    readers = _readers(terms)
    rounding = next((each for each in STEPS if {each} in readers.values()), None)
    if rounding is None:
        raise DeclinedError
    draws = dict.fromkeys(each for each in draws_under(terms) if readers.get(each) == {rounding})
    counting = _Counting(draws, rounding)
    sources = list(map(counting, draws))
    lowers = [counting.counts[each] - STEPS[rounding] for each in draws]
    return counting, dict(zip(sources, map(_within, sources, lowers)))


def _readers(terms: Sequence[Node]) -> dict[Node, set[Operation]]:
    """For each continuous draw, the operations that use its elements, however those were moved."""
    held = {each: {each} for each in draws_under(terms) if each.smooth}
    readers: dict[Node, set[Operation]] = {each: set() for each in held}
    for node in ancestors(terms):
        draws = set[Node]().union(*(held.get(arg, ()) for arg in node.args))
        if _moves(node):
            held[node] = draws
        else:
            for each in draws:
                readers[each].add(node.op)
    return readers


def _moves(node: Node) -> bool:
    return node.op.moves or isinstance(node.op, Join)


def _count(source: Node, offset: float) -> Node:
    family = family_of(source)
    if family.event_rank or family.mixed or family.implicit or not family.proper:
        raise DeclinedError
    return draw(Rounded(family, offset), source.args, source.shape, origin_of(source))


def _within(source: Node, lower: Node) -> Node:
    return draw(*truncated_family(source, lower, lower + 1), source.shape, origin_of(source))
