"""The exact distribution of each element of a node: a mixture of closed forms and point masses."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.distributions.family import Family, literal
from ppl.distributions.numerics import calculus
from ppl.distributions.numerics.special import logsumexp
from ppl.distributions.univariate import Univariate
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.report import Report
from ppl.inference.symbolic.moments import Moments
from ppl.inference.symbolic.text import Standard, mixture_text, standard, written

_MOST_WRITTEN = 12  # parts of a mixture that is given as text
_CELLS = 2**18  # points times parts, whose densities are computed at once
_MOST_PEAKS = 500  # isolated parts that get breakpoints of their own
_LEVELS = np.array([1e-12, 1e-6, 1e-3, 0.05, 0.25, 0.5, 0.75, 0.95, 1 - 1e-3, 1 - 1e-6])


class MixturePart(NamedTuple):
    """Rows that each give an `element`, with some weight, the law of `shift + scale * x ^ power`."""

    elements: Array
    weights: Array
    shift: Array
    scale: Array
    power: float
    family: Family | None
    parameters: list[Array]

    def only(self, rows: Array | int) -> MixturePart:
        own = [each[rows] for each in self.parameters]
        elements, weights, shift, scale = (each[rows] for each in self[:4])
        return MixturePart(elements, weights, shift, scale, self.power, self.family, own)

    @property
    def rises(self) -> Array:
        return np.asarray((self.scale > 0) == (self.power > 0))

    def _origin(self, x: Array) -> Array:
        powered = (x - self.shift) / self.scale
        return np.asarray(powered if self.power == 1 else np.maximum(powered, 0.0) ** (1 / self.power))

    def tail(self, x: Array, upper: bool) -> Array:
        """P(value > x) or P(value <= x)."""
        if self.family is None:
            return self.shift > x if upper else self.shift <= x
        at, below = self._origin(x), self.rises != upper
        if below.all():
            return np.asarray(np.exp(self.family.log_cdf(at, *self.parameters)))
        above = self.family.log_sf(at, *self.parameters)
        return np.exp(
            np.where(below, self.family.log_cdf(at, *self.parameters), above) if below.any() else above
        )

    def quantile(self, level: Array) -> Array:
        if self.family is None:
            return np.asarray(self.shift + 0 * level)
        at = self.family.quantile(np.where(self.rises, level, 1 - level), *self.parameters)
        return np.asarray(self.shift + self.scale * at**self.power)

    def kinks(self) -> Array:
        """Points between which the density is smooth."""
        if not isinstance(self.family, Univariate) or self.family.discrete:
            return np.zeros(0)
        at = self.family.breakpoints(*self.family.support(*self.parameters), *self.parameters)
        return np.asarray(self.shift + self.scale * at**self.power)

    def log_density(self, x: Array) -> Array:
        assert self.family is not None
        at = self._origin(x)
        density = self.family.log_density(at, *self.parameters) - np.log(np.abs(self.scale))
        if self.power == 1:
            return np.asarray(density)
        return np.where(
            (at > 0) & (at < np.inf),
            density + (1 - self.power) * np.log(at) - math.log(abs(self.power)),
            -np.inf,
        )

    def standard(self) -> Standard | None:
        if self.family is None:
            return None
        return standard(self.family, self.parameters, self.shift, self.scale, self.power)


class Marginals:
    def __init__(self, parts: list[MixturePart], size: int) -> None:
        self.parts, self.size = [part for part in parts if len(part.weights)], size
        self._counts = np.bincount(np.concatenate([part.elements for part in parts]), minlength=size)

    @property
    def rows(self) -> int:
        return int(self._counts.sum())

    @property
    def has_atoms(self) -> bool:
        return any(part.family is None or part.family.discrete for part in self.parts)

    def _total(self, function: Callable[[MixturePart, Array], Array], x: Array) -> Array:
        """For x of shape [count, size]."""
        total = np.zeros((self.size, len(x)))
        for part in self.parts:
            np.add.at(total, part.elements, (part.weights * function(part, x[:, part.elements])).T)
        return total.T

    def tail(self, x: Array, upper: bool = False) -> Array:
        return self._total(lambda part, at: part.tail(at, upper), x)

    def log_density(self, x: Array) -> Array:
        """Of a single continuous element, at a vector of points."""
        found = []
        for piece in np.array_split(x, 1 + len(x) * self.rows // _CELLS):
            terms = [np.log(part.weights) + part.log_density(piece[:, None]) for part in self.parts]
            found.append(logsumexp(np.concatenate(terms, axis=1), 1))
        return np.concatenate(found)

    def quantiles(self, levels: Array) -> Array:
        """For levels of shape [count, size]."""
        if all(part.family is None for part in self.parts):
            return self._listed_quantiles(levels)
        lower, upper = np.full(levels.shape[::-1], np.inf), np.full(levels.shape[::-1], -np.inf)
        for part in self.parts:
            own = part.quantile(levels[:, part.elements]).T
            np.fmin.at(lower, part.elements, own)
            np.fmax.at(upper, part.elements, own)
        if self._counts.max() == 1:
            return lower.T
        high = levels > 0.5
        slack = 1e-13 if self.has_atoms else 0.0

        def reached(x: Array) -> Array:
            below = self.tail(x) >= levels - slack if not high.all() else False
            return np.where(
                high, self.tail(x, upper=True) <= 1 - levels + slack if high.any() else False, below
            )

        found = calculus.first_real(reached, lower.T, upper.T)
        if any(part.family is not None and part.family.discrete for part in self.parts):
            whole = np.round(found)  # a count's CDF steps up within round-off of a whole number
            found = np.where(np.abs(found - whole) <= 1e-12 * np.maximum(np.abs(whole), 1), whole, found)
        return np.where(levels == 0, lower.T, np.where(levels == 1, upper.T, found))

    def _listed_quantiles(self, levels: Array) -> Array:
        elements, weights, values = (
            np.concatenate([part[field] for part in self.parts]) for field in range(3)
        )
        order = np.lexsort((values, elements))
        ends = np.cumsum(self._counts)
        # The running sum starts again at each element, so that round-off does not build up.
        steps = weights[order].copy()
        steps[ends[:-1]] -= np.bincount(elements, weights, self.size)[:-1]
        short = np.cumsum(steps) < levels[:, elements[order]] * (1 - 1e-12)
        skipped = np.where(levels == 1, self._counts, np.add.reduceat(short, ends - self._counts, axis=1))
        return np.asarray(values[order][ends - self._counts + np.minimum(skipped, self._counts - 1)])

    def breakpoints(self) -> Array:
        """For integrals over a single element: within its heaviest parts, and around the isolated ones."""
        points = []
        for part in self.parts:
            heavy = part.only(np.argsort(-part.weights)[:8])
            lower, middle, upper = part.quantile(np.array([[1e-12], [0.5], [1 - 1e-12]]))
            _, apart = np.unique(np.round(4 * middle / (upper - lower).min()), return_index=True)
            points += [each[apart[:_MOST_PEAKS]] for each in (lower, middle, upper)]
            points.append(heavy.quantile(np.concatenate([[0, 1], _LEVELS])[:, None]).ravel())
            points.append(heavy.kinks().ravel())
        found = np.concatenate(points)
        return np.asarray(found[~np.isnan(found)])

    def standard(self) -> Standard | None:
        """The one family of all elements, with parameters in their order."""
        part = self.parts[0]
        if len(self.parts) > 1 or self._counts.max() > 1:
            return None
        return part.only(np.argsort(part.elements)).standard()

    def text(self) -> str | None:
        """Of a single element."""
        if self.rows > _MOST_WRITTEN or all(part.family is None for part in self.parts):
            return None
        weights: dict[str, float] = {}
        for part in self.parts:
            for row in map(part.only, range(len(part.weights))):
                form = row.standard()
                text = f"Dirac({literal(row.shift)})" if row.family is None else form and written(*form)
                if not text:
                    return None
                weights[text] = weights.get(text, 0.0) + float(row.weights)
        return mixture_text(list(weights.values()), list(weights))


def exact_marginals(
    posterior: FactoredPosterior, node: Node, report: Report, listed: bool = True
) -> Marginals | None:
    """Of a substituted node. Unless `listed`, it may not be a list of point masses."""

    def tabulated(moments: Moments, nodes: list[Node]) -> Marginals:
        parts = []
        for route, family, parameters in moments.laws.of(nodes[0]):
            if (
                family is not None
                and family.discrete
                and not (route.scale.bounds[0] > 0 and route.power == 1)
            ):
                raise DeclinedError
            if family is None and not listed:
                raise DeclinedError
            ranks = (0, 0, 0, *(family.ranks if family else ()))
            own = [route.guard, route.shift, route.scale, *parameters]
            chances, (guard, *values) = posterior.exact.rows(own, ranks, len(route.at))
            weights = as_floats(chances * guard)
            kept = weights > 0
            shift, scale, *numbers = (as_floats(each[kept]) for each in values)
            elements = np.broadcast_to(route.at, kept.shape)[kept]
            parts.append(
                _distinct(MixturePart(elements, weights[kept], shift, scale, route.power, family, numbers))
            )
        return Marginals(parts, node.size)

    return None if posterior.is_sampled(node) else posterior.try_closed_form([node], tabulated, report)


def _distinct(part: MixturePart) -> MixturePart:
    if part.family is None or len(np.unique(part.elements)) == len(part.elements):
        return part
    columns = [
        each.reshape(len(each), -1) for each in (part.elements, part.shift, part.scale, *part.parameters)
    ]
    _, firsts, codes = np.unique(np.hstack(columns), axis=0, return_index=True, return_inverse=True)
    return part.only(firsts)._replace(weights=np.bincount(codes.ravel(), part.weights))
