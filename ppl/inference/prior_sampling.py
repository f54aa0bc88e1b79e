"""Draws from the prior, to look for errors and for worlds that the evidence allows."""

import math
from collections.abc import Sequence

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.node import TRUE, ZERO, Node, constant
from ppl.graph.operation import Array
from ppl.graph.stochastic import draw, family_of, origin_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution, draws_under

_ELEMENTS = 2 * 10**7


def _wide(flat: Node) -> Node:
    """Stands in for a flat prior."""
    lower, upper = flat.args
    noise = draw(FAMILIES["Normal"], [ZERO, constant(2.0)], flat.shape, origin_of(flat))
    above, below = build.less(-math.inf, lower), build.less(upper, math.inf)
    one_sided = build.where(
        above, lower + build.exp(noise), build.where(below, upper - build.exp(noise), noise)
    )
    return build.where(build.both(above, below), lower + (upper - lower) / (1 + build.exp(noise)), one_sided)


def _tape(nodes: Sequence[Node]) -> Tape:
    improper = {each: _wide(each) for each in draws_under(nodes) if not family_of(each).proper}
    return Tape(list(map(Substitution(improper), nodes)) if improper else nodes)


def log_weight(terms: Sequence[Node]) -> Node:
    return build.add_all([build.total(each) for each in terms if each.sources])


def prior_draws(nodes: Sequence[Node], count: int, generator: np.random.Generator) -> list[Array]:
    """Fewer than `count` of a large model."""
    tape = _tape(nodes)
    return tape.run(max(16, min(count, _ELEMENTS // tape.elements)), (), generator)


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
