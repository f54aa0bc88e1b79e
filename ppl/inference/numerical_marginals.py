"""Tables, quantiles and summaries of substituted nodes by quadrature. Each is None where that declines."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node, apply, as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import elementwise, structural
from ppl.inference.expectations import by_quadrature
from ppl.inference.marginals import Marginals, MixturePart
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.report import Report

if TYPE_CHECKING:
    from ppl.inference.quadrature.densities import Density
    from ppl.inference.quadrature.integrator import Quadrature

T = TypeVar("T")
_MOST_OUTCOMES = 256
_TIE = 1e-8  # a CDF this close to a level has reached it, as one of a half by symmetry has
_PLOT_ACCURACY, _PLOT_SHARE = 1e-4, 1 / 40  # the CDF at every edge may take this share of a question's work
# From the median, in distances to an end of the interval. They are closest where a peak is likeliest.
_KNOTS = np.sinh(np.linspace(0, 3, 16)) / 5


class Summary(NamedTuple):
    means: Array
    sds: Array
    quantiles: Array
    histogram: Callable[[Array], Array]


def _outcomes(node: Node, copies: int = 1) -> Array:
    """All that its elements can be: the constants that it chooses between, or a range of whole numbers."""
    constants, pending, seen = list[float](), [node], set[Node]()
    while pending:
        if (each := pending.pop()) in seen:
            continue
        seen.add(each)
        lower, upper = each.bounds
        if each.value is not None:
            constants += as_floats(each.value).ravel().tolist()
        elif each.op is elementwise.SELECT:
            pending += each.args[1:]
        elif each.op.moves or isinstance(each.op, structural.Join):
            pending += each.args[:1] if each.op.moves else each.args
        elif each.kind < Kind.REAL and upper - lower < _MOST_OUTCOMES:
            constants += np.arange(lower, upper + 1).tolist()
        else:
            raise DeclinedError
    outcomes = np.unique(constants)
    if copies * np.log(len(outcomes)) > np.log(_MOST_OUTCOMES) or not np.isfinite(outcomes).all():
        raise DeclinedError
    return outcomes


def _is_each(node: Node, outcomes: Array) -> Node:
    return apply(elementwise.EQUAL, node, constant(outcomes, max(node.kind, Kind.INT)))


def integrated_table(posterior: FactoredPosterior, node: Node, report: Report) -> tuple[Array, Array] | None:
    """The joint outcomes of a discrete vector, one a row, and their probabilities."""

    def tabulated(quadrature: Quadrature, own: Report) -> tuple[Array, Array]:
        grids = np.meshgrid(*[_outcomes(node, node.size)] * node.size, indexing="ij")
        outcomes = np.stack([each.ravel() for each in grids], axis=1)
        events = build.reduce(structural.ALL, _is_each(build.flatten(node), outcomes))
        chances = quadrature.mean(events, own, may_vanish=True)
        return outcomes[chances > 0], chances[chances > 0]

    return by_quadrature(posterior, [node], tabulated, report)


def _listed_summary(node: Node, levels: Array, quadrature: Quadrature, report: Report) -> Summary:
    outcomes = _outcomes(node)
    weights = quadrature.mean(_is_each(build.unsqueeze(node), outcomes), report, may_vanish=True)
    levels = np.where(levels < 1, levels - _TIE * np.minimum(levels, 1 - levels), 1.0)
    elements, values = np.repeat(np.arange(node.size), len(outcomes)), np.tile(outcomes, node.size)
    points = MixturePart(elements, weights.ravel(), values, values, 1.0, None, [])
    quantiles = Marginals([points.only(points.weights > 0)], node.size).quantiles(levels)
    means = weights @ outcomes
    sds = np.sqrt((weights * (outcomes - means[:, None]) ** 2).sum(axis=1))
    return Summary(means[None], sds, quantiles, np.zeros_like)


def integrated_quantiles(
    posterior: FactoredPosterior, node: Node, levels: Array, report: Report
) -> Array | None:
    """Of a vector, for levels of shape [count, size]."""

    def solved(quadrature: Quadrature, own: Report) -> Array:
        from ppl.inference.quadrature.quantiles import quantiles

        if not node.smooth:
            return _listed_summary(node, levels, quadrature, own).quantiles
        quadrature.require_tails(node)
        mean = partial(quadrature.mean, report=own, may_vanish=True)
        return quantiles(node, levels, mean, partial(quadrature.tails, report=own))

    return by_quadrature(posterior, [node], solved, report)


def integrated_summary(
    posterior: FactoredPosterior, node: Node, levels: Array, report: Report
) -> Summary | None:
    def summarised(quadrature: Quadrature, own: Report) -> Summary:
        from ppl.inference.quadrature.quantiles import mean_and_variance, quantiles

        if not node.smooth:
            return _listed_summary(node, levels, quadrature, own)
        quadrature.require_tails(node)
        mean = partial(quadrature.mean, report=own)
        means, variances = mean_and_variance(node, mean)
        found = quantiles(node, levels, mean, partial(quadrature.tails, report=own), (means, variances))
        histogram = _histogram(posterior, node, found)
        return Summary(means[None], np.sqrt(variances), found, histogram)

    return by_quadrature(posterior, [node], summarised, report)


def integrated_density(posterior: FactoredPosterior, node: Node, report: Report) -> Density | None:
    """The whole distribution of one continuous number."""
    return by_quadrature(
        posterior, [node], lambda quadrature, own: quadrature.distribution(node, own), report
    )


def _histogram(posterior: FactoredPosterior, node: Node, quantiles: Array) -> Callable[[Array], Array]:
    """The mass between edges. Where that is dear, from a table of the density, or the CDF at a few knots."""

    def roughly(action: Callable[[Quadrature, Report], T], share: float = 1.0) -> T | None:
        return posterior.try_quadrature([node], action, Report(), _PLOT_ACCURACY, share)

    def below(points: Array, share: float) -> Array | None:
        event = build.at_most(node, constant(points))
        return roughly(lambda quadrature, own: quadrature.mean(event, own, True), share)

    @cache
    def cdf() -> Callable[[Array], Array]:
        density = roughly(lambda quadrature, own: quadrature.distribution(build.reshape(node, ()), own))
        if density and density.is_whole:
            return density.cdf
        from scipy.interpolate import PchipInterpolator

        low, middle, high = np.sort(quantiles.ravel())
        sides = [middle + (end - middle) * _KNOTS for end in (low, high)]
        knots = np.unique(np.clip(sides, *node.bounds))
        lower, upper = node.bounds  # each may hold a point mass, which is a jump and no part of the curve
        heights = below(np.minimum(knots, upper - 1e-9 * (high - low)), 1.0)
        if heights is None or len(knots) < 2:
            return np.zeros_like
        curve = PchipInterpolator(knots, heights)

        def with_jumps(points: Array) -> Array:
            beyond = [(points < lower) & (knots[0] == lower), (points >= upper) & (knots[-1] == upper)]
            return np.select(beyond, [0.0, 1.0], curve(np.clip(points, knots[0], knots[-1])))

        return with_jumps

    def histogram(edges: Array) -> Array:
        edges = np.asarray(edges, float)
        direct = None if cdf.cache_info().currsize else below(edges, _PLOT_SHARE)
        masses = np.diff(cdf()(edges) if direct is None else direct)
        return np.where(masses > 1e-12, masses, 0.0)

    return histogram
