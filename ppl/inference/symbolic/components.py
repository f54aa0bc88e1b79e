"""One piece of a node's distribution: a shifted and scaled power of a draw from a family."""

import math
from typing import NamedTuple

import numpy as np

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.family import Family
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.comparisons import Interval
from ppl.graph.analysis.piecewise import Piece, snapped
from ppl.graph.node import ONE, ZERO, Node, apply, as_floats, constant
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import FamilyMethod, log_density
from ppl.inference.conjugacy.priors import LOG_BETA

_MOST_INTEGRALS = 32  # each takes some milliseconds
_LEAST_SPREAD = 1e-7  # of a second moment; a variance that is less keeps under eight digits


class Component(NamedTuple):
    """A piece, with the distribution of its source. Without a family it is a point mass."""

    route: Piece
    family: Family | None = None
    parameters: tuple[Node, ...] = ()

    def method(self, name: str, *at: Node) -> Node:
        assert self.family is not None
        return apply(FamilyMethod(self.family, name, len(at)), *at, *self.parameters)

    def shape_and_rate(self) -> tuple[Node, Node] | None:
        """Of a source whose family is the Gamma, or a special case of it."""
        name, parameters = self.family and self.family.name, self.parameters
        if name == "Exponential":
            return ONE, parameters[0]
        if name == "ChiSquared":
            return parameters[0] / 2, constant(0.5)
        return (parameters[0], parameters[1]) if name == "Gamma" else None

    def _moment(self, order: int) -> Node:
        """The mean (1) or the variance (2). A family with no formula integrates for each constant copy."""
        integrated = getattr(self.family, "integrated_moment", None)
        if integrated is None:
            return self.method("mean" if order == 1 else "variance")
        if any(each.value is None for each in self.parameters):
            raise DeclinedError
        columns = np.broadcast_arrays(0.0, *(as_floats(each.value) for each in self.parameters))
        copies, codes = np.unique(np.reshape(columns, (len(columns), -1)), axis=1, return_inverse=True)
        if copies.shape[1] > _MOST_INTEGRALS:
            raise DeclinedError
        moments = np.array([integrated(order, *map(np.asarray, copy[1:])) for copy in copies.T])
        if np.isnan(moments).any():
            raise DeclinedError
        return constant(moments[codes].reshape(columns[0].shape))

    def power_mean(self, power: float) -> Node:
        name, parameters = self.family and self.family.name, self.parameters
        if power == 1:
            return self._moment(1)
        if isinstance(self.family, Truncated):
            return self._truncated_power_mean(self.family.base, power)
        if (gamma := self.shape_and_rate()) is not None:
            name, parameters = "Gamma", gamma
        if name == "Uniform" and parameters[0].always(0):
            return parameters[1] ** power / (power + 1) if power > -1 else constant(math.inf)
        if name == "InverseGamma":
            name, power = "Gamma", -power
        if name == "LogNormal":
            return build.exp(power * parameters[0] + (power * parameters[1]) ** 2 / 2)
        if name not in ("Gamma", "Beta"):
            raise DeclinedError
        a, b = parameters
        if power in (-2, -1, 2):
            value = _rising(a, power) / (b**power if name == "Gamma" else _rising(a + b, power))
        elif name == "Beta":
            value = build.exp(apply(LOG_BETA, a + power, b) - apply(LOG_BETA, a, b))
        else:  # a ratio of gamma functions, in the form that keeps its digits for a large shape
            size = ONE * abs(power)
            ratio = math.lgamma(abs(power)) - apply(LOG_BETA, a + min(power, 0), size)
            value = build.exp(math.copysign(1, power) * ratio - power * build.log(b))
        return build.where(build.less(0, a + power), value, math.inf)

    def _truncated_power_mean(self, base: Family, power: float) -> Node:
        """Weighing by the power gives the same family, with another shape."""
        shape, *rest, lower, upper = self.parameters
        tilted = shape + (-power if base.name == "InverseGamma" else power)
        if base.name not in ("Gamma", "InverseGamma", "Beta") or tilted.bounds[0] <= 0:
            raise DeclinedError
        whole, weighed = (Component(self.route, base, (each, *rest)) for each in (shape, tilted))
        masses = [each.method("log_between", lower, upper) for each in (weighed, whole)]
        return whole.power_mean(power) * build.exp(masses[0] - masses[1])

    def mean(self) -> Node:
        piece = self.route
        return piece.shift + piece.scale * self.power_mean(piece.power) if self.family else piece.shift

    def variance(self) -> Node:
        if self.family is None:
            return ZERO
        scale, power = self.route.scale, self.route.power
        if power == 1:
            return scale**2 * self._moment(2)
        second = self.power_mean(2 * power)
        spread = second - self.power_mean(power) ** 2
        if self._cancels(spread, second):
            raise DeclinedError
        return scale**2 * build.where(build.less(second, math.inf), spread, second)

    def _cancels(self, spread: Node, second: Node) -> bool:
        """Whether a variance has lost its digits to the second moment, as a large shape would make it."""
        if spread.value is None:
            return any(1 / _LEAST_SPREAD < each.bounds[1] < math.inf for each in self.parameters)
        return bool(np.any(as_floats(spread.value) < _LEAST_SPREAD * as_floats(second.value)))

    def probability(self, interval: Interval, lower: Node, upper: Node) -> Node:
        if self.family is None:
            return interval.holds(self.route.shift, lower, upper)
        if not self.family.discrete:
            ends = self.route.preimage(lower, build.maximum(lower, upper))
            return build.exp(self.method("log_between", *ends))
        shift = self.route.shift
        if not (self.route._replace(shift=ZERO).is_plain and self.family.whole and shift.kind < Kind.REAL):
            raise DeclinedError
        lower, upper = snapped(lower) - shift, snapped(upper) - shift
        below, top = (
            apply(elementwise.CEIL, end) - 1 if steps_down else apply(elementwise.FLOOR, end)
            for end, steps_down in ((lower, interval.closed[0]), (upper, not interval.closed[1]))
        )
        return build.exp(self.method("log_between", below, build.maximum(below, top)))

    def density(self, at: Node) -> Node:
        """Of the continuous part."""
        if self.family is None or self.family.discrete:
            return ZERO
        piece = self.route
        powered = (at - piece.shift) / piece.scale
        x = powered ** (1 / piece.power)
        density = build.exp(log_density(self.family, x, self.parameters)) / build.absolute(piece.scale)
        if piece.power == 1:
            return density
        return build.where(build.less(0, powered), density * x / powered / abs(piece.power), 0.0)


def _rising(a: Node, count: float) -> Node:
    """Gamma(a + count) / Gamma(a)."""
    return a * (a + 1) if count == 2 else 1 / (a - 1) if count == -1 else 1 / ((a - 1) * (a - 2))
