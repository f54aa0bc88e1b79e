"""Moments and densities under a posterior. What has a closed form is integrated, even inside a sample."""

import math
from collections.abc import Callable

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, elements_at
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops.elementwise import MAXIMUM, MINIMUM
from ppl.graph.traverse import ancestors
from ppl.inference.estimators.weighted_sample import WeightedSample
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.report import Report
from ppl.inference.symbolic.moments import Moments

_RARE, _HITS_IF_RARE, _FEWEST_HITS = 0.005, 100, 10


def _can_jump(node: Node) -> bool:
    steps = ancestors([node], through_draws=False)
    return any(each.sources and (not each.smooth or each.op in (MINIMUM, MAXIMUM)) for each in steps)


class Expectations:
    """Its methods take nodes of the original model, and give rows."""

    def __init__(self, posterior: FactoredPosterior, report: Report) -> None:
        self.posterior, self.report = posterior, report

    def average(self, node: Node) -> Array:
        """Of a substituted node in which no free continuous draw is left."""
        return self.drawn(node) if self.posterior.is_sampled(node) else self.posterior.exact.mean(node)[None]

    def drawn(self, node: Node) -> Array:
        sample = self.posterior.weighted_sample([node], self.report)
        if node.kind == Kind.BOOL and not node.shape:
            return self._chance(node, sample)
        if not node.shape and _can_jump(node) and sample.departures() < _FEWEST_HITS:
            if not self.posterior.is_sampled(node):
                sample = self.posterior.weighted_sample([node], self.report, rare=True)
            if sample.departures() < _FEWEST_HITS:
                self.report.problems.append(
                    "the quantity is the same in nearly every draw, "
                    "so too few draws show what else it can be; raise --ess"
                )
        if node.bounds[1] - node.bounds[0] == math.inf or node.smooth:
            sample.check_tail(sample.values[0], self.report)
        return sample.mean(sample.values[0])

    def _chance(self, event: Node, sample: WeightedSample) -> Array:
        def too_few(rows: Array) -> float | None:
            rarest, hits = sample.fewest_hits(rows[0])
            return hits if hits < (_HITS_IF_RARE if rarest < _RARE else _FEWEST_HITS) else None

        rows = sample.mean(sample.values[0])
        hits = too_few(rows)
        if hits is not None and (hits > 0 or not self.posterior.is_sampled(event)):
            sample = self.posterior.weighted_sample([event], self.report, rare=True)
            self.report.ess, rows = sample.ess, sample.mean(sample.values[0])
            hits = too_few(rows)
        if hits is not None:
            self.report.problems.append(
                f"this probability rests on too few draws: about {hits:.0f} of {sample.ess:,.0f} "
                "fell on its rarer side; raise --ess"
            )
        return np.clip(rows, 0, 1)

    def mean(self, node: Node) -> Array:
        nodes = self.posterior.substituted([node], self.report)
        found = self.posterior.try_closed_form(
            nodes, lambda m, own: self.average(m.mean(own[0])), self.report
        )
        return self.drawn(nodes[0]) if found is None else found

    def _second_moment(
        self, a: Node, b: Node, within: Callable[[Moments, Node, Node], Node], outer: bool = False
    ) -> Array:
        """The mean of the covariance within worlds, plus the covariance of the means between them."""

        def total(inner: Node | None, x: Node, y: Node, average: Callable[[Node], Array]) -> Array:
            if inner is not None and not (x.sources and y.sources):
                return average(inner)
            means = [average(x)] * 2 if x is y else [average(x), average(y)]
            gaps = [node - constant(mean[0]) for node, mean in zip((x, y), means)]
            drifts = [mean - mean[0] for mean in means]
            if outer:
                gaps[0], drifts = build.unsqueeze(gaps[0]), [drifts[0][..., None], drifts[1][:, None]]
            between = gaps[0] ** 2 if x is y and not outer else gaps[0] * gaps[1]
            rows = average(between if inner is None else inner + between) - drifts[0] * drifts[1]
            unbounded = x is y and not outer and rows.dtype != object
            return np.where(np.isinf(means[0]), np.inf, rows) if unbounded else rows

        def try_closed_form(moments: Moments, nodes: list[Node]) -> Array:
            x, y = nodes[0], nodes[-1]
            inner = within(moments, x, y) if moments.depends(x) and moments.depends(y) else None
            return total(inner, moments.mean(x), moments.mean(y), self.average)

        nodes = self.posterior.substituted([a] if a is b else [a, b], self.report)
        found = self.posterior.try_closed_form(nodes, try_closed_form, self.report)
        return total(None, nodes[0], nodes[-1], self.drawn) if found is None else found

    def variance(self, node: Node) -> Array:
        return self._second_moment(node, node, lambda moments, x, _: moments.variance(x))

    def covariance(self, a: Node, b: Node) -> Array:
        shape = np.broadcast_shapes(a.shape, b.shape)
        if a is b:
            return self.variance(a)
        return self._second_moment(build.broadcast(a, shape), build.broadcast(b, shape), Moments.covariance)

    def covariance_matrix(self, vector: Node) -> Array:
        return self._second_moment(
            vector, vector, lambda moments, x, _: moments.covariance_matrix(x), outer=True
        )

    def density(self, node: Node, at: Node) -> Array:
        """Of the continuous part."""
        shape = np.broadcast_shapes(node.shape, at.shape)

        def try_closed_form(moments: Moments, nodes: list[Node]) -> Array:
            x = build.broadcast(nodes[0], shape)
            points = [each.route.shift for each in moments.laws.of(x) if each.family is None]
            if any(point.smooth and self.posterior.is_sampled(point) for point in points):
                raise DeclinedError
            return self.average(moments.laws.each(x, lambda c: c.density(elements_at(at, shape, c.route.at))))

        nodes = self.posterior.substituted([node], self.report)
        found = self.posterior.try_closed_form(nodes, try_closed_form, self.report)
        return (
            self._smoothed(build.broadcast(nodes[0], shape), at.value.astype(float))
            if found is None
            else found
        )

    def _smoothed(self, node: Node, at: Array) -> Array:
        """A kernel estimate of fourth order, narrow enough for its bias to lie well within its error."""
        sample = self.posterior.weighted_sample([node], self.report)
        x = sample.values[0]
        quartiles = np.quantile(x, [0.25, 0.75], axis=0)
        width = np.minimum(x.std(axis=0), (quartiles[1] - quartiles[0]) / 1.35) * sample.ess**-0.2 / 2
        z = (x - at) / width
        near = [(np.abs(z - centre) < 1).mean(axis=0) * sample.ess for centre in (-2.5, 0, 2.5)]
        if not np.all(np.minimum.reduce(near) >= 20) or np.any(
            np.abs(near[0] + near[2] - 2 * near[1]) > near[1] / 2
        ):
            self.report.problems.append(
                "this density is estimated where the draws are few, or near an edge or a spike; "
                "ask for the probability of an interval"
            )
        return sample.mean((3 - z * z) / 2 * np.exp(-z * z / 2) / (width * math.sqrt(math.tau)))
