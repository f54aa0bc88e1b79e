"""Tables, quantiles and summaries of substituted nodes by quadrature. Each is None where that declines."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import structural
from ppl.inference.marginals import Marginals, MixturePart
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.report import Report

if TYPE_CHECKING:
    from ppl.inference.quadrature.integrator import Quadrature

_MOST_OUTCOMES = 256
_PLOT_ACCURACY, _PLOT_SHARE = 1e-4, 1 / 40  # a plot may take this share of a question's work
_KNOTS, _MARGIN = 25, 0.4  # of a CDF that is interpolated, over the interval and this much on each side


class Summary(NamedTuple):
    means: Array
    sds: Array
    quantiles: Array
    histogram: Callable[[Array], Array]


def _outcomes(node: Node, copies: int = 1) -> Array:
    lower, upper = node.bounds
    if node.kind == Kind.REAL or copies * np.log(upper - lower + 1) > np.log(_MOST_OUTCOMES):
        raise DeclinedError
    return np.arange(lower, upper + 1)


def integrated_table(posterior: FactoredPosterior, node: Node, report: Report) -> tuple[Array, Array] | None:
    """The joint outcomes of a vector of whole numbers, one a row, and their probabilities."""

    def tabulated(quadrature: Quadrature, own: Report) -> tuple[Array, Array]:
        grids = np.meshgrid(*[_outcomes(node, node.size)] * node.size, indexing="ij")
        outcomes = np.stack([each.ravel() for each in grids], axis=1)
        events = build.reduce(structural.ALL, build.equal(build.flatten(node), constant(outcomes, Kind.INT)))
        chances = quadrature.mean(events, own, may_vanish=True)
        return outcomes[chances > 0], chances[chances > 0]

    return posterior.try_quadrature([node], tabulated, report)


def _quantiles(
    node: Node,
    levels: Array,
    quadrature: Quadrature,
    report: Report,
    moments: tuple[Array, Array] | None = None,
) -> Array:
    from ppl.inference.quadrature.quantiles import quantiles

    quadrature.require_tails(node)
    mean = partial(quadrature.mean, report=report, may_vanish=True)
    if node.smooth:
        return quantiles(node, levels, mean, moments)
    outcomes = _outcomes(node)
    weights = mean(build.equal(build.unsqueeze(node), constant(outcomes, Kind.INT)))
    if np.any(np.abs(np.cumsum(weights, axis=1)[:, :-1] - levels[..., None]) < 1e-8):
        raise DeclinedError  # the level is on a step, as far as the integrals can tell
    elements, values = np.repeat(np.arange(node.size), len(outcomes)), np.tile(outcomes, node.size)
    points = MixturePart(elements, weights.ravel(), values, values, 1.0, None, [])
    return Marginals([points.only(points.weights > 0)], node.size).quantiles(levels)


def integrated_quantiles(
    posterior: FactoredPosterior, node: Node, levels: Array, report: Report
) -> Array | None:
    """Of a vector, for levels of shape [count, size]."""
    return posterior.try_quadrature([node], partial(_quantiles, node, levels), report)


def integrated_summary(
    posterior: FactoredPosterior, node: Node, levels: Array, report: Report
) -> Summary | None:
    def summarised(quadrature: Quadrature, own: Report) -> Summary:
        from ppl.inference.quadrature.quantiles import mean_and_variance

        quadrature.require_tails(node)
        means, variances = mean_and_variance(node, partial(quadrature.mean, report=own))
        sds, quantiles = np.sqrt(variances), _quantiles(node, levels, quadrature, own, (means, variances))
        return Summary(
            means[None], sds, quantiles, _histogram(posterior, node, quantiles.min(), quantiles.max())
        )

    return posterior.try_quadrature([node], summarised, report)


def _histogram(posterior: FactoredPosterior, node: Node, low: float, high: float) -> Callable[[Array], Array]:
    """The mass between edges. Where so many integrals are dear, the CDF is interpolated between a few."""

    def cdf(points: Array, share: float) -> Array | None:
        below = build.at_most(node, constant(points))
        return posterior.try_quadrature(
            [node], lambda quadrature, own: quadrature.mean(below, own, True), Report(), _PLOT_ACCURACY, share
        )

    @cache
    def interpolant() -> Callable[[Array], Array]:
        from scipy.interpolate import PchipInterpolator

        margin = _MARGIN * (high - low)
        knots = np.linspace(max(low - margin, node.bounds[0]), min(high + margin, node.bounds[1]), _KNOTS)
        heights = cdf(knots, 1.0)
        if heights is None:
            return np.zeros_like
        curve = PchipInterpolator(knots, heights)
        return lambda points: np.asarray(curve(np.clip(points, knots[0], knots[-1])))

    def histogram(edges: Array) -> Array:
        edges = np.asarray(edges, float)
        direct = None if interpolant.cache_info().currsize else cdf(edges, _PLOT_SHARE)
        masses = np.diff(interpolant()(edges) if direct is None else direct)
        return np.where(masses > 1e-12, masses, 0.0)

    return histogram
