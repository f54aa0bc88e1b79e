"""Evidence on a sum of Gammas with one rate: the sum is a Gamma, and the shares of it are a Dirichlet."""

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import Affines, DeclinedError
from ppl.graph.analysis.piecewise import shared_by_rows
from ppl.graph.node import CONTINUOUS, ONE, Node, constant
from ppl.graph.stochastic import draw, observation, origin_of
from ppl.graph.traverse import draws_under
from ppl.inference.conjugacy.conditioning.equations import Equation
from ppl.inference.conjugacy.conditioning.pinning import redrawn
from ppl.inference.conjugacy.rewriting import is_a


def _shape_and_rate(gamma: Node) -> tuple[Node, Node]:
    if is_a(gamma, "ChiSquared"):
        return gamma.args[0] / 2, constant(0.5)
    return (ONE, gamma.args[0]) if is_a(gamma, "Exponential") else (gamma.args[0], gamma.args[1])


def shares_of_total(
    equation: Equation, affines: Affines, frozen: set[Node]
) -> tuple[dict[Node, Node], list[Node]]:
    """Replacements for the draws, and the observation of their total."""
    offset, (rows, columns, weights) = affines.of(equation.x - equation.target)
    leaves = affines.leaves_of(columns)
    if equation.x.size > 1 or len(columns) < 2 or not equation.guard.always(1) or weights.bounds[0] <= 0:
        raise DeclinedError
    if not all(is_a(leaf, "Gamma", "Exponential", "ChiSquared") and leaf not in frozen for leaf in leaves):
        raise DeclinedError
    inputs = [offset, weights, *(arg for leaf in leaves for arg in leaf.args)]
    if offset.sources & CONTINUOUS or not leaves.keys().isdisjoint(draws_under(inputs)):
        raise DeclinedError
    shapes = affines.by_column(columns, lambda leaf: _shape_and_rate(leaf)[0])
    rates = affines.by_column(columns, lambda leaf: _shape_and_rate(leaf)[1]) / weights
    rate, total = build.reshape(shared_by_rows(rates, rows), ()), -build.reshape(offset, ())
    origin = origin_of(equation.of)
    values = total * draw(FAMILIES["Dirichlet"], [shapes], (), origin._replace(name="the shares")) / weights
    replacements = {}
    for leaf, start in leaves.items():
        own = np.flatnonzero((columns >= start) & (columns < start + leaf.size))
        rest = np.setdiff1d(np.arange(leaf.size), columns[own] - start)
        order = np.argsort(np.concatenate([columns[own] - start, rest])).reshape(leaf.shape)
        replacements[leaf] = build.take(build.join([build.take(values, own), redrawn(leaf, rest)]), order)
    return replacements, [observation(FAMILIES["Gamma"], total, [build.total(shapes), rate], origin)]
