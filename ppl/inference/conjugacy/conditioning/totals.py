"""Evidence on a sum of Gammas with one rate: the sum is a Gamma, and the shares of it are a Dirichlet.

Solving for one of the draws would also be right, but it leaves the others with no closed form.
"""

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import Affines, DeclinedError
from ppl.graph.analysis.piecewise import shared_by_rows
from ppl.graph.node import CONTINUOUS, Node
from ppl.graph.stochastic import draw, family_of, observation, origin_of
from ppl.graph.traverse import draws_under
from ppl.inference.conjugacy.conditioning.equations import Equation
from ppl.inference.conjugacy.conditioning.pinning import with_elements
from ppl.inference.conjugacy.priors import GAMMAS, shape_and_rate
from ppl.inference.conjugacy.rewriting import is_a


def shares_of_total(
    equation: Equation, affines: Affines, frozen: set[Node]
) -> tuple[dict[Node, Node], list[Node]]:
    """Replacements for the draws, and the observation of their total."""
    offset, (rows, columns, weights) = affines.of(equation.x - equation.target)
    leaves = affines.leaves_of(columns)
    if equation.x.size > 1 or len(columns) < 2 or not equation.guard.always(1) or weights.bounds[0] <= 0:
        raise DeclinedError
    if not all(is_a(leaf, *GAMMAS) and leaf not in frozen for leaf in leaves):
        raise DeclinedError
    inputs = [offset, weights, *(arg for leaf in leaves for arg in leaf.args)]
    if offset.sources & CONTINUOUS or not leaves.keys().isdisjoint(draws_under(inputs)):
        raise DeclinedError
    shapes = affines.by_column(columns, lambda leaf: shape_and_rate(family_of(leaf).name, leaf.args)[0])
    rates = (
        affines.by_column(columns, lambda leaf: shape_and_rate(family_of(leaf).name, leaf.args)[1]) / weights
    )
    rate, total = build.reshape(shared_by_rows(rates, rows), ()), -build.reshape(offset, ())
    origin = origin_of(equation.of)
    values = total * draw(FAMILIES["Dirichlet"], [shapes], (), origin._replace(name="the shares")) / weights
    replacements = {}
    for leaf, start in leaves.items():
        own = np.flatnonzero((columns >= start) & (columns < start + leaf.size))
        replacements[leaf] = with_elements(leaf, columns[own] - start, build.take(values, own))
    return replacements, [observation(FAMILIES["Gamma"], total, [build.total(shapes), rate], origin)]
