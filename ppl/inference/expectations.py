"""Moments and densities under a posterior. What has a closed form is integrated, even inside a sample."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, elements_at
from ppl.graph.node import Node, as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops.elementwise import DIVIDE, EXP, POWER
from ppl.graph.stochastic import Draw
from ppl.graph.traverse import ancestors
from ppl.inference.heavy_tails import lacks_moment
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.report import Report
from ppl.inference.sampled_estimates import sampled_density, sampled_mean
from ppl.inference.symbolic.innovations import own_moment
from ppl.inference.symbolic.moments import Moments

if TYPE_CHECKING:
    from ppl.inference.quadrature.integrator import Quadrature

T = TypeVar("T")
_SHARE_IF_FREE = 4.5  # of the usual work: enough for three draws on nodes, where no evidence weighs them
_SHARE_OF_PROBE = 1 / 50  # of the usual work, to look for a divergence
_POWER_LAWS = ("Pareto", "StudentT", "HalfStudentT", "InverseGamma")  # whose index is a parameter


def _may_diverge(node: Node) -> bool:
    """Other moments that do not exist have a plain heavy tail, which the draws and the nodes both show."""

    def is_steep(step: Node) -> bool:
        if isinstance(step.op, Draw):
            return step.op.family.name in _POWER_LAWS and any(arg.sources for arg in step.args)
        return step.smooth and step.op in (EXP, DIVIDE, POWER)

    return not np.isfinite(node.bounds).all() and any(map(is_steep, ancestors([node])))


def by_quadrature(
    posterior: FactoredPosterior,
    nodes: list[Node],
    action: Callable[[Quadrature, Report], T],
    report: Report,
    share: float = 1.0,
) -> T | None:
    """None also where floats saturate in the nodes, so that the sampler answers and says so."""

    def checked(quadrature: Quadrature, own: Report) -> T:
        found = action(quadrature, own)  # first, since it declines a large model without drawing it
        quadrature.require_digits(nodes)
        return found

    return posterior.try_quadrature(nodes, checked, report, share=share)


class Expectations:
    """Its methods take nodes of the original model, and give rows."""

    def __init__(self, posterior: FactoredPosterior, report: Report) -> None:
        self.posterior, self.report = posterior, report

    def _average(self, node: Node) -> Array:
        """Of a substituted node in which no free continuous draw is left."""
        return self._drawn(node) if self.posterior.is_sampled(node) else self.posterior.exact.mean(node)[None]

    def _drawn(self, node: Node, relative: bool = True) -> Array:
        return sampled_mean(self.posterior, node, self.report, relative)

    def mean(self, node: Node, relative: bool = False) -> Array:
        nodes = self.posterior.substituted([node], self.report)

        def closed(moments: Moments, own: list[Node]) -> Array:
            mean = moments.mean(own[0])
            if self.posterior.is_sampled(mean):
                return numerically(mean)
            rows = self._average(mean)
            self.report.problems += self.posterior.exact.problems_of_mean(mean, rows[0])
            return rows

        def numerically(value: Node) -> Array:
            if _may_diverge(node):
                self._check_existence(nodes[0], 1)
            share = 1 if self.posterior.is_sampled(value) else _SHARE_IF_FREE
            integral = by_quadrature(
                self.posterior, nodes, lambda rule, own: rule.mean(nodes[0], own)[None], self.report, share
            )
            if integral is not None:
                return integral
            rows = self._drawn(value, relative)
            self._check_power_tails(nodes[0], 1)
            return rows

        found = self.posterior.try_closed_form(nodes, closed, self.report)
        if found is None:
            return numerically(self._chances(nodes[0]))
        lower, upper = nodes[0].bounds
        if len(found) == 1 and (lower < 0) != (upper > 0):
            self.report.rarest = float(np.min(np.abs(as_floats(found) * 1.0), initial=self.report.rarest))
        return found

    def _chances(self, node: Node) -> Node:
        """In place of an array of free draws of events, their probabilities, which have the same mean.

        A sample of those has a smaller error than one of the events (Rao-Blackwellisation).
        """
        is_events = node.shape and node.kind == Kind.BOOL and isinstance(node.op, Draw)
        if is_events and self.posterior.is_free(node) and self.posterior.options.method != "importance":
            with suppress(DeclinedError):
                return own_moment(node, "mean")
        return node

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

        def closed(moments: Moments, nodes: list[Node]) -> Array:
            x, y = nodes[0], nodes[-1]
            inner = within(moments, x, y) if moments.depends(x) and moments.depends(y) else None
            return total(inner, moments.mean(x), moments.mean(y), self._average)

        nodes = self.posterior.substituted([a] if a is b else [a, b], self.report)

        def integrated(quadrature: Quadrature, own: Report) -> Array:
            def average(node: Node) -> Array:
                """The error of a centre has only a second-order effect."""
                return quadrature.mean(node, Report() if node in nodes else own)[None]

            return total(None, nodes[0], nodes[-1], average)

        found = self._without_draws(nodes, closed, integrated)
        found = total(None, nodes[0], nodes[-1], self._drawn) if found is None else found
        is_numerical = self.report.method in ("quadrature", "importance")
        if is_numerical and any(map(_may_diverge, (a, b))) and np.isfinite(as_floats(found)).all():
            self._check_existence(nodes[0] if a is b else nodes[0] * nodes[1], 2 if a is b else 1)
        if a is b and np.isfinite(as_floats(found)).all():
            self._check_power_tails(nodes[0], 2)
        return found

    def check_moments(self, node: Node, substituted: Node) -> None:
        """For a summary, whose mean and sd were integrated or sampled."""
        if _may_diverge(node) and self._diverges(substituted, 2):
            self._flag_divergence(1 if self._diverges(substituted, 1) else 2)
        self._check_power_tails(substituted, 2)

    def _check_power_tails(self, node: Node, power: int) -> None:
        """Of a sampled answer that nothing else has flagged."""
        is_trusted = self.report.method == "importance" and not self.report.problems
        if is_trusted and lacks_moment(self.posterior, node, power):
            self._flag_divergence(1 if lacks_moment(self.posterior, node, 1) else power)

    def _check_existence(self, node: Node, power: int) -> None:
        if self._diverges(node, power):
            self._flag_divergence(power)

    def _diverges(self, node: Node, power: int) -> bool | None:
        """Whether a moment of a substituted node diverges where neither draws nor nodes would show it."""
        return self.posterior.try_quadrature(
            [node], lambda quadrature, _: quadrature.diverges(node, power), Report(), share=_SHARE_OF_PROBE
        )

    def _flag_divergence(self, power: int) -> None:
        self.report.problems.append(
            f"its {'mean' if power == 1 else 'variance'} does not exist, because of a pole or a far tail "
            "that this number leaves out; ask for a Median or an Interval"
        )

    def _without_draws(
        self,
        nodes: list[Node],
        closed: Callable[[Moments, list[Node]], Array],
        integrated: Callable[[Quadrature, Report], Array],
    ) -> Array | None:
        """A closed form comes before quadrature, unless it would have to be averaged over a sample."""
        attempts: list[Callable[[], Array | None]] = [
            lambda: self.posterior.try_closed_form(nodes, closed, self.report),
            lambda: by_quadrature(self.posterior, nodes, integrated, self.report),
        ]
        for attempt in reversed(attempts) if any(map(self.posterior.is_sampled, nodes)) else attempts:
            if (found := attempt()) is not None:
                return found
        return None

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

        def closed(moments: Moments, nodes: list[Node]) -> Array:
            x = build.broadcast(nodes[0], shape)
            points = [each.route.shift for each in moments.laws.of(x) if each.family is None]
            if any(point.smooth and self.posterior.is_sampled(point) for point in points):
                raise DeclinedError
            return self._average(
                moments.laws.each(x, lambda c: c.density(elements_at(at, shape, c.route.at)))
            )

        nodes = self.posterior.substituted([node], self.report)
        found = self._without_draws(
            nodes, closed, lambda quadrature, own: quadrature.density(nodes[0], at, own)[None]
        )
        if found is not None:
            return found
        x = build.broadcast(nodes[0], shape)
        return sampled_density(self.posterior, x, at.value.astype(float), self.report)
