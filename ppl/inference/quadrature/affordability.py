"""Which posteriors are within reach of quadrature, and the work that a question may take."""

from collections.abc import Sequence

from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.components import sources_of
from ppl.graph.node import DISCRETE, Node, constant
from ppl.graph.stochastic import Draw
from ppl.graph.tape import Tape
from ppl.graph.traverse import ancestors, draws_under
from ppl.inference.budget import Budget
from ppl.inference.enumeration.marginalisation import Marginalisation, particle_lowering
from ppl.inference.errors import IntractableError
from ppl.inference.quadrature.lattice import lattice_cost
from ppl.inference.quadrature.nested import (
    MOST_DIMENSIONS,
    MOST_WORLDS,
    Integral,
    count_worlds,
)
from ppl.inference.quadrature.scalars import FEW, Scalars

_SHARE_OF_BUDGET, _MOST_WORK = 0.5, 8e9
HEADROOM = 2.0  # an integral is begun only if it may cost this many times what is predicted
_MOST_NODES = 3000

Terms = Sequence[Node]


def allowance(budget: Budget) -> float:
    """The work that one question may take."""
    return min(_SHARE_OF_BUDGET * budget.limit.work, _MOST_WORK)


def summed_out(terms: Terms) -> list[Node]:
    """The discrete draws, if they have too many worlds to be listed. They are eliminated at each node."""
    draws = draws_under(terms)
    return [each for each in draws if not each.smooth] if count_worlds(draws) > MOST_WORLDS else []


def scalar_terms(scalars: Scalars, terms: Terms) -> list[Node]:
    if summed_out(terms):
        continuous = [each for each in draws_under(terms) if each.smooth]
        if (
            not 0 < sum(each.size for each in continuous) < MOST_DIMENSIONS
            or sources_of(continuous) & DISCRETE
        ):
            raise DeclinedError
        try:
            mixed = [each for each in terms if each.sources & DISCRETE]
            terms = Marginalisation(particle_lowering(), mixed).in_place_of(terms)
        except (IntractableError, MemoryError):
            raise DeclinedError from None
    own = map(scalars.whole, terms)
    return [each if each.sources else constant(Tape([each]).run(1)[0][0]) for each in own]


def is_tractable(nodes: Sequence[Node]) -> bool:
    graph = ancestors(nodes)
    simulated = any(isinstance(node.op, Draw) and node.op.family.implicit for node in graph)
    return len(graph) <= _MOST_NODES and not simulated


def is_affordable(terms: Terms, budget: Budget) -> bool:
    """Whether a posterior has few enough draws, and cheap enough terms, for several integrals."""
    if sum(each.size for each in draws_under(terms) if each.smooth) > FEW or not is_tractable(terms):
        return False
    try:
        integral = Integral(scalar_terms(Scalars(), terms), [])
        return HEADROOM * min(integral.cost, lattice_cost(integral)) <= allowance(budget)
    except (DeclinedError, RecursionError):
        return False
