"""The marginal distributions of the elements of a random vector or matrix."""

import numpy as np

from ppl.distributions.combinators.ordered import Ordered
from ppl.distributions.continuous.matrices import LKJ
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node, apply, constant
from ppl.graph.ops import structural
from ppl.graph.stochastic import Origin, draw, family_of
from ppl.inference.conjugacy import wishart
from ppl.inference.conjugacy.rewriting import is_a


def elementwise_draw(vector: Node) -> Node:
    """Each element has its own distribution, but not its dependence on the others."""
    family = family_of(vector)
    if isinstance(family, Ordered) and family.proper:
        return apply(structural.Sort(), draw(family.base, vector.args, vector.shape, Origin()))
    if is_a(vector, "MultivariateStudentT"):
        df, loc, factor = vector.args
        scale = build.sqrt(build.total(factor * factor, 1))
        return draw(FAMILIES["StudentT"], [build.unsqueeze(df), loc, scale], vector.shape, Origin())
    if wishart.is_wishart(vector):  # the other elements have no family, so an improper one declines
        others = draw(FAMILIES["Flat"], [constant(-np.inf), constant(np.inf)], vector.shape, Origin())
        return build.where(
            constant(np.eye(vector.shape[-1], dtype=bool)), wishart.diagonal_of(vector), others
        )
    if isinstance(family, LKJ):
        shape = build.reshape(vector.args[0], (*vector.args[0].shape, 1, 1)) + (family.dimension / 2 - 1)
        shares = draw(FAMILIES["Beta"], [shape, shape], vector.shape, Origin())
        return build.where(constant(np.eye(family.dimension, dtype=bool)), 1.0, 2 * shares - 1)
    if is_a(vector, "Multinomial"):
        n, p = vector.args
        return draw(FAMILIES["Binomial"], [build.unsqueeze(n), p], vector.shape, Origin())
    if not is_a(vector, "Dirichlet", "DirichletMultinomial") or vector.shape[-1] < 2:
        raise DeclinedError
    *counts, alpha = vector.args
    parameters = [*map(build.unsqueeze, counts), alpha, build.unsqueeze(build.total(alpha, 1)) - alpha]
    return draw(FAMILIES["BetaBinomial" if counts else "Beta"], parameters, vector.shape, Origin())
