"""A posterior as a function of coordinates that are standard Normal, or nearly so."""

import math
from collections.abc import Sequence

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.components import connected_components
from ppl.graph.node import ONE, ZERO, Node, apply, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import FamilyMethod, Input, family_of, log_density
from ppl.graph.traverse import Substitution, draws_under
from ppl.inference.estimators.weighted_sample import WeightedSample
from ppl.inference.estimators.weights import GROUPS, resampled
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.rare_events.scores import AtScore, has_far_tail
from ppl.inference.report import Report
from ppl.inference.streams import Stream

_MOST_WEIGHED = 300  # elements whose covariance is fitted to the posterior's draws
_SATURATED = 7.8  # beyond this, a draw with an upper end may be too near it for floats to tell them apart


class StandardSpace:
    """A free draw is the quantile of a standard Normal coordinate (Rosenblatt, 1952).

    The draws that evidence weighs come first. They are whitened by their mean and covariance in the
    posterior, and `log_ratio` is the log of their density over the standard Normal's, up to a constant.
    """

    def __init__(self, posterior: FactoredPosterior, event: Node, report: Report) -> None:
        terms = _terms_bearing_on(posterior, event)
        weighed = draws_under(terms)
        free = [each for each in draws_under([event]) if posterior.is_free(each)]
        self.weighed_size = sum(each.size for each in weighed)
        self.size = self.weighed_size + sum(each.size for each in free)
        if self.weighed_size > _MOST_WEIGHED:
            raise DeclinedError
        self.position = apply(Input((self.size,)))
        self._replacements: dict[Node, Node] = {}
        self._is_bounded = np.zeros(self.size, bool)
        start = self.weighed_size
        for each in free:
            places = start + build.positions(each.shape)
            self._replacements[each] = self._from_normal(each, places)
            start += each.size
        log_ratio = ZERO
        if weighed:
            self._sample = posterior.weighted_sample(weighed, report)
            log_ratio = self._whiten(weighed, self._sample, posterior.generator(Stream.WHITENING))
            log_ratio += build.add_all([build.total(each) for each in terms])
        self.substituted = Substitution(self._replacements)
        self.log_ratio = self.substituted(log_ratio)

    def draw(self, groups: int, count: int, generator: np.random.Generator) -> Array:
        """Positions [group, count, size]. No two of GROUPS groups share a draw of the posterior."""
        positions = generator.standard_normal((groups, count, self.size))
        for group in range(groups if self.weighed_size else 0):
            weights = self._sample.weights * (self._sample.groups % groups == group)
            rows = generator.permutation(resampled(weights, count, generator))
            positions[group, :, : self.weighed_size] = self._whitened[rows]
        return positions

    def is_saturated(self, positions: Array) -> Array:
        return np.asarray((positions[..., self._is_bounded] > _SATURATED).any(axis=-1))

    def _from_normal(self, node: Node, places: Array) -> Node:
        family, args, normal = family_of(node), node.args, build.take(self.position, places)
        if not family.proper or family.implicit:
            raise DeclinedError
        if family.gaussian:
            return args[0] + (build.matvec(args[1], normal) if family.event_rank else args[1] * normal)
        if family.name == "LogNormal":
            return build.exp(args[0] + args[1] * normal)
        if family.name == "Bernoulli":
            return build.less(
                normal, apply(FamilyMethod(FAMILIES["Normal"], "quantile", 1), args[0], ZERO, ONE)
            )
        if family.name == "Exponential":
            return -apply(FamilyMethod(FAMILIES["Normal"], "log_cdf", 1), -normal, ZERO, ONE) / args[0]
        self._is_bounded[places] = not has_far_tail(family)
        if family.name == "Dirichlet":
            gammas = apply(AtScore(FAMILIES["Gamma"]), normal, args[0], ONE)
            return gammas / build.unsqueeze(build.total(gammas, 1))
        if family.event_rank:
            raise DeclinedError
        value = apply(AtScore(family), normal, *args)
        return build.less(0.5, value) if family.boolean else value

    def _whiten(self, draws: Sequence[Node], sample: WeightedSample, generator: np.random.Generator) -> Node:
        """Replaces the draws, and gives their log prior in the coordinates, less the standard Normal's."""
        columns = [_unconstrained(each, x, generator) for each, x in zip(draws, sample.values)]
        points = np.hstack([each.reshape(len(each), -1) for each in columns])
        if not np.isfinite(points).all() or not np.bincount(sample.groups, sample.weights, GROUPS).all():
            raise DeclinedError
        centre = sample.weights @ points
        covariance = ((points - centre).T * sample.weights) @ (points - centre)
        try:
            factor = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            raise DeclinedError from None
        self._whitened = np.linalg.solve(factor, (points - centre).T).T
        own = build.take(self.position, np.arange(self.weighed_size))
        coordinates = constant(centre) + build.matvec(constant(factor), own)
        parts, start = [build.total(own * own) / 2], 0
        for each in draws:
            value, log_slope = _constrained(
                each, build.take(coordinates, start + build.positions(each.shape))
            )
            self._replacements[each] = value
            parts += [build.total(log_density(family_of(each), each, each.args)), build.total(log_slope)]
            start += each.size
        return build.add_all(parts)


def _terms_bearing_on(posterior: FactoredPosterior, event: Node) -> list[Node]:
    terms = [*posterior.exact.terms, *(each for part in posterior.plan.numerical for each in part.terms)]
    own = set(draws_under([event]))
    return [
        each for part in connected_components(terms) if own.intersection(draws_under(part)) for each in part
    ]


def _unconstrained(node: Node, values: Array, generator: np.random.Generator) -> Array:
    """A whole number is spread over the interval that rounds to it."""
    family, (lower, upper) = family_of(node), node.bounds
    if (family.event_rank and not family.gaussian) or (family.discrete and not family.whole):
        raise DeclinedError
    if family.discrete:
        return np.asarray(values + generator.uniform(-0.5, 0.5, values.shape))
    if lower == -math.inf:
        return values
    return np.asarray(np.log(values - lower) - (np.log(upper - values) if upper < math.inf else 0))


def _constrained(node: Node, coordinate: Node) -> tuple[Node, Node]:
    """The inverse of `_unconstrained`, and the log of its slope."""
    family, (lower, upper) = family_of(node), node.bounds
    if family.discrete:
        rounded = apply(elementwise.FLOOR, coordinate + 0.5)
        value = build.minimum(build.maximum(rounded, lower), upper)
        outside = build.where(build.less(0.5, build.absolute(value - rounded)), -math.inf, 0.0)
        return (build.less(0.5, value) if family.boolean else value), outside
    if lower == -math.inf:
        return coordinate, ZERO
    odds = build.exp(coordinate)
    if upper == math.inf:
        return lower + odds, coordinate
    return lower + (upper - lower) * (odds / (1 + odds)), coordinate - 2 * build.log(1 + odds)
