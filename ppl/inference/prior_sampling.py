"""Draws from the prior, to look for errors and for worlds that the evidence allows."""

import math
from collections.abc import Sequence

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.node import TRUE, ZERO, Node, constant
from ppl.graph.operation import Array
from ppl.graph.stochastic import Draw, draw, family_of, origin_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution, ancestors, draws_under

_ELEMENTS = 2 * 10**7
_KEPT_ELEMENTS = 500  # of each particle: the latest state of a chain, in a few megabytes


def _wide(flat: Node, lower: Node, upper: Node) -> Node:
    """Stands in for a draw between these ends."""
    noise = draw(FAMILIES["Normal"], [ZERO, constant(2.0)], flat.shape, origin_of(flat))
    above, below = build.less(-math.inf, lower), build.less(upper, math.inf)
    one_sided = build.where(
        above, lower + build.exp(noise), build.where(below, upper - build.exp(noise), noise)
    )
    return build.where(build.both(above, below), lower + (upper - lower) / (1 + build.exp(noise)), one_sided)


def _tape(nodes: Sequence[Node]) -> Tape:
    improper = {each: _wide(each, *each.args) for each in draws_under(nodes) if not family_of(each).proper}
    return Tape(list(map(Substitution(improper), nodes)) if improper else nodes)


def log_weight(terms: Sequence[Node]) -> Node:
    return build.add_all([build.total(each) for each in terms if each.sources])


def prior_draws(nodes: Sequence[Node], count: int, generator: np.random.Generator) -> list[Array]:
    """Fewer than `count` of a large model."""
    tape = _tape(nodes)
    return tape.run(max(16, min(count, _ELEMENTS // tape.elements)), (), generator)


def _moderate(node: Node) -> Node | None:
    family, (lower, upper) = family_of(node), node.bounds
    if family.event_rank or (family.discrete and upper - lower == math.inf):
        return None
    if family.discrete:
        return draw(
            FAMILIES["DiscreteUniform"], [constant(lower), constant(upper)], node.shape, origin_of(node)
        )
    return _wide(node, constant(lower), constant(upper))


def moderate_draws(nodes: Sequence[Node], count: int, generator: np.random.Generator) -> list[Array]:
    """With each variable spread over its range, so that no vague or lopsided prior hides anything."""
    found = {each: other for each in draws_under(nodes) if (other := _moderate(each)) is not None}
    return prior_draws(list(map(Substitution(found), nodes)), count, generator)


class PriorParticles:
    """Draws from the prior that are extended as a model grows, so that a chain is drawn only once."""

    def __init__(self, count: int, generator: np.random.Generator) -> None:
        self._count, self._generator = count, generator
        self._kept: dict[Node, Array] = {}  # in the order of their last use
        self._dropped: set[Node] = set()

    def values(self, node: Node) -> Array:
        steps = ancestors([node], self._kept)
        if not self._dropped.isdisjoint(steps):  # a new value for it would not fit its descendants
            self._kept, self._dropped, steps = {}, set(), ancestors([node])
        kept, new = self._kept, [each for each in steps if isinstance(each.op, Draw)]
        given = list(dict.fromkeys(arg for step in steps for arg in step.args if arg in kept))
        given += [node] if node in kept else []
        tape = Tape([node, *new], given)
        if tape.elements * self._count > _ELEMENTS or not all(family_of(each).proper for each in new):
            return prior_draws([node], self._count, self._generator)[0]
        values, *drawn = tape.run(self._count, [kept[each] for each in given], self._generator)
        kept.update(zip(new, drawn))
        for used in (arg for step in steps for arg in (*step.args, step) if arg in kept):
            kept[used] = kept.pop(used)
        excess = sum(each.size for each in kept) - _KEPT_ELEMENTS
        for oldest in list(kept):
            if excess > 0:
                excess -= oldest.size
                del kept[oldest]
                self._dropped.add(oldest)
        return values


def satisfied(
    terms: Sequence[Node], generator: np.random.Generator, event: Node = TRUE, count: int = 1000
) -> bool:
    """Whether some draw from the prior has weight, and meets the event."""
    tape = _tape([log_weight(terms), event])
    for size in (4, max(16, min(count, _ELEMENTS // tape.elements))):
        weights, met = tape.run(size, (), generator)
        if np.any((weights > -np.inf) & (met != 0)):
            return True
    return False
