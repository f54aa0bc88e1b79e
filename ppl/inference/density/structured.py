"""Correlation matrices, definite matrices and ordered vectors as functions of unconstrained coordinates.

Each function gives the value, the coordinates' log prior, and a draw of the coordinates from that prior.
"""

import math
from collections.abc import Sequence

import numpy as np

from ppl.distributions.combinators.ordered import Ordered, assignments
from ppl.distributions.continuous.matrices import LKJ, WishartForm
from ppl.distributions.numerics.special import HALF_LOG_TWO_PI, LOG_TWO
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.node import ONE, ZERO, Node, apply, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import Inverse
from ppl.graph.stochastic import Origin, draw, log_density
from ppl.inference.density.constraints import ends

Parts = tuple[Node, Node, Node]


def _last_axis(x: Node, index: Array | slice) -> Node:
    return build.take(x, build.positions(x.shape)[..., index])


def _triangular(diagonal: Node, below: Node) -> Node:
    """The lower triangular matrices with these elements. Those below the diagonal go row by row."""
    size = diagonal.shape[-1]
    places = np.full((size, size), size + below.shape[-1])
    places[np.diag_indices(size)] = np.arange(size)
    places[np.tril_indices(size, -1)] = size + np.arange(below.shape[-1])
    return _last_axis(build.concatenate([diagonal, below, build.zeros((*below.shape[:-1], 1))], -1), places)


def correlation_factor(size: int, z: Node) -> tuple[Node, Node]:
    """The Cholesky factor whose partial correlations are tanh(z), and log(1 - tanh(z)^2)."""
    log_rest = 2 * (LOG_TWO + z - apply(elementwise.SOFTPLUS, 2 * z))
    rows, columns = np.tril_indices(size, -1)
    whole_row = constant(np.arange(size)[:, None] == rows)
    earlier_in_row = constant((rows[:, None] == rows) & (columns[:, None] > columns))
    diagonal, left = (build.exp(build.matvec(each, log_rest) / 2) for each in (whole_row, earlier_in_row))
    return _triangular(diagonal, apply(elementwise.TANH, z) * left), log_rest


def correlation(family: LKJ, parameters: Sequence[Node], z: Node) -> Parts:
    factor, log_rest = correlation_factor(family.dimension, z)
    shapes = build.unsqueeze(parameters[0]) + constant(family.excesses)
    log_beta = build.lgamma(shapes) + math.lgamma(0.5) - build.lgamma(shapes + 0.5)
    first, second = (build.log(draw(FAMILIES["Gamma"], [shapes, ONE], z.shape, Origin())) for _ in range(2))
    value = build.where(constant(np.eye(family.dimension, dtype=bool)), 1.0, build.gram(factor))
    return value, build.total(shapes * log_rest - log_beta, 1), (first - second) / 2


def definite(family: WishartForm, parameters: Sequence[Node], z: Node) -> Parts:
    """The coordinates are Bartlett's triangle: the logs of its Gamma draws, and then its Normal ones."""
    df, scale = parameters
    size = scale.shape[-1]
    logs, noise = _last_axis(z, slice(size)), _last_axis(z, slice(size, None))
    triangle = _triangular(build.exp((logs + LOG_TWO) / 2), noise)
    factor = build.matmul(scale, triangle if family.power > 0 else apply(Inverse(), triangle))
    shapes = (build.unsqueeze(df) - constant(family.lost_degrees(size))) / 2
    of_logs = build.total(shapes * logs - build.exp(logs) - build.lgamma(shapes), 1)
    gammas = draw(FAMILIES["Gamma"], [shapes, ONE], logs.shape, Origin())
    normals = draw(FAMILIES["Normal"], [ZERO, ONE], noise.shape, Origin())
    log_prior = of_logs - build.total(noise * noise / 2 + HALF_LOG_TWO_PI, 1)
    return build.gram(factor), log_prior, build.concatenate([build.log(gammas), normals], -1)


def _ordered_log_density(family: Ordered, x: Node, parameters: Sequence[Node]) -> Node:
    """In operations that have gradients and can be compiled, for an x that is known to rise."""
    if family.are_alike(*(each.shape for each in parameters)):
        return build.total(log_density(family.base, x, parameters), 1) + math.lgamma(family.count + 1)
    by_value = [build.unsqueeze(each, -rank - 1) for each, rank in zip(parameters, family.ranks)]
    table, totals = log_density(family.base, build.unsqueeze(x), by_value), build.zeros((1,))
    for place, (members, earlier) in enumerate(assignments(family.count)):
        chosen = build.take(table, build.positions(table.shape)[..., place, :][..., members])
        totals = build.reduce(structural.LOG_SUM_EXP, _last_axis(totals, earlier) + chosen)
    return build.total(totals, 1)


def _outermost(reduction: structural.Reduce, end: Node) -> Node:
    return build.unsqueeze(build.reduce(reduction, end)) if end.shape else end


def ordered(family: Ordered, parameters: Sequence[Node], z: Node) -> Parts:
    """Each coordinate is the log of a gap. Below an upper end, it is the gap's log odds against the rest."""
    lower, upper = map(_outermost, (structural.LEAST, structural.GREATEST), ends(family.base, parameters))
    has_lower, has_upper = build.less(-math.inf, lower), build.less(upper, math.inf)
    x = draw(family, parameters, z.shape[:-1], Origin())
    before = _last_axis(x, np.maximum(np.arange(family.count) - 1, 0))
    is_first = constant(np.arange(family.count) == 0)
    is_free = build.both(is_first, build.negation(has_lower))  # there is no gap below this element
    log_gaps = build.log(x - build.where(is_first, lower, before))

    sums = structural.CumulativeSum()
    rising = build.where(has_lower, lower, 0) + apply(sums, build.where(is_free, z, build.exp(z)))
    rising_start = build.where(is_free, x, log_gaps)

    # What is left up to the end shrinks by a share at each step.
    log_shares = build.where(is_free, -z, -apply(elementwise.SOFTPLUS, z))
    log_left = build.where(has_lower, build.log(upper - lower), 0) + apply(sums, log_shares)
    log_slopes = log_left - build.where(is_free, 0, apply(elementwise.SOFTPLUS, -z))
    closing_start = build.where(is_free, 0, log_gaps) - build.log(upper - x)

    value = build.where(has_upper, upper - build.exp(log_left), rising)
    log_jacobian = build.total(build.where(has_upper, log_slopes, build.where(is_free, 0, z)), 1)
    log_prior = _ordered_log_density(family, value, parameters) + log_jacobian
    if not family.proper:
        return value, log_prior, build.zeros(z.shape)
    return value, log_prior, build.where(has_upper, closing_start, rising_start)
