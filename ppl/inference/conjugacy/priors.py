"""The conjugate priors. A belief has a row for each natural parameter, which statistics add to."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ppl.distributions.family import Family
from ppl.distributions.numerics import special
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.piecewise import Piece
from ppl.graph.node import ONE, ZERO, Node, apply, constant
from ppl.graph.operation import Array, Operation
from ppl.graph.stochastic import draw, family_of, origin_of

GAMMAS = ("Gamma", "Exponential", "ChiSquared")


class _LogBeta(Operation):
    name = "log beta"

    def value(self, *args: Array) -> Array:
        return np.asarray(special.log_beta(*args))

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return np.asarray(cotangent * (special.digamma(args[position]) - special.digamma(args[0] + args[1])))


LOG_BETA = _LogBeta()


def times_log(count: Node, x: Node) -> Node:
    """With 0 log 0 = 0."""
    if x.always(1):
        return ZERO
    product = count * build.log(x)
    return product if x.bounds[0] > 0 else build.where(build.equal(count, 0), 0.0, product)


class Prior:
    """One draw, seen as a member of a conjugate family."""

    name: str
    power = 1.0

    def __init__(self, of: Node, parameters: Sequence[Node]) -> None:
        self.of, self._parameters = of, parameters

    @cached_property
    def belief(self) -> Node:
        return build.stack([build.broadcast(each, self.of.shape) for each in self._parameters])

    def parameters(self, belief: Node, places: Array | None = None) -> list[Node]:
        rows = range(len(self._parameters))
        if places is None and not self.of.shape:
            return [build.take(belief, row) for row in rows]
        places = build.positions(self.of.shape) if places is None else places
        return [build.take(belief, places + row * self.of.size) for row in rows]

    def statistics(self, piece: Piece, exponent: float, given: Sequence[Node]) -> tuple[Node, list[Node]]:
        """A log factor and the draw's own statistics, from those of the parameter at the piece's end."""
        raise NotImplementedError

    def log_normaliser(self, *parameters: Node) -> Node:
        raise NotImplementedError

    def log_marginal(self, belief: Node) -> Node:
        after, before = self.parameters(belief), self.parameters(self.belief)
        return self.log_normaliser(*after) - self.log_normaliser(*before)

    def mean(self, belief: Node, places: Array) -> Node:
        raise DeclinedError

    @property
    def family(self) -> Family:
        """Of the draw to the absolute `power`, given a belief."""
        return FAMILIES["InverseGamma" if self.power < 0 else self.name]

    def distribution(self, belief: Node) -> tuple[Family, list[Node]]:
        return self.family, self.parameters(belief)

    def posterior(self, belief: Node) -> Node:
        family, parameters = self.distribution(belief)
        copies = self.of.shape[: self.of.ndim - family.event_rank]
        return draw(family, parameters, copies, origin_of(self.of)) ** (1 / abs(self.power))


class BetaPrior(Prior):
    """Statistics count the powers of p and of 1 - p."""

    name = "Beta"

    def oriented(self, piece: Piece, pair: Sequence[Node]) -> list[Node]:
        if piece.is_plain:
            return list(pair)
        if piece.shift.always(1) and piece.scale.always(-1) and piece.power == 1:
            return list(pair[::-1])
        raise DeclinedError

    def statistics(self, piece: Piece, exponent: float, given: Sequence[Node]) -> tuple[Node, list[Node]]:
        return ZERO, self.oriented(piece, given)

    def log_normaliser(self, *parameters: Node) -> Node:
        return apply(LOG_BETA, *parameters)

    def mean(self, belief: Node, places: Array) -> Node:
        a, b = self.parameters(belief, places)
        return a / (a + b)


class DirichletPrior(Prior):
    name = "Dirichlet"

    def statistics(self, piece: Piece, exponent: float, given: Sequence[Node]) -> tuple[Node, list[Node]]:
        if not piece.shift.always(0) or piece.power != 1:
            raise DeclinedError
        return times_log(given[0], piece.scale), list(given)

    def log_normaliser(self, *parameters: Node) -> Node:
        return build.total(build.lgamma(parameters[0]), 1) - build.lgamma(build.total(parameters[0], 1))

    def mean(self, belief: Node, places: Array) -> Node:
        (alpha,) = self.parameters(belief)
        return build.take(alpha / build.unsqueeze(build.total(alpha, 1)), places)


class GammaPrior(Prior):
    """The draw to this `power` has a Gamma distribution. Statistics add to its shape and its rate."""

    name = "Gamma"

    def __init__(self, of: Node, parameters: Sequence[Node], power: float = 1.0) -> None:
        super().__init__(of, parameters)
        self.power = power

    def statistics(self, piece: Piece, exponent: float, given: Sequence[Node]) -> tuple[Node, list[Node]]:
        if not piece.shift.always(0) or piece.power * exponent != self.power:
            raise DeclinedError
        scale = piece.scale if exponent == 1 else piece.scale ** float(exponent)
        return times_log(given[0], scale), [given[0], given[1] * scale]

    def log_normaliser(self, *parameters: Node) -> Node:
        return build.lgamma(parameters[0]) - parameters[0] * build.log(parameters[1])


class FlatPrior(GammaPrior):
    """A flat prior on the positive numbers is an improper Gamma in any of their powers."""

    def __init__(self, of: Node, power: float) -> None:
        super().__init__(of, [constant(1 / power), constant(0.0)], power)

    def log_marginal(self, belief: Node) -> Node:
        shape, rate = self.parameters(belief)
        if shape.bounds[0] <= 0 or (rate.bounds[0] <= 0 and not rate.smooth):
            raise DeclinedError
        return self.log_normaliser(shape, rate) - math.log(abs(self.power))


def shape_and_rate(name: str, args: Sequence[Node]) -> Sequence[Node]:
    """Of a draw from one of the `GAMMAS`."""
    if name == "ChiSquared":
        return [args[0] / 2, constant(0.5)]
    return [ONE, *args] if name == "Exponential" else args


def prior_of(node: Node, power: float) -> Prior | None:
    """`power` is the one that a likelihood asks for, which only a flat prior can follow."""
    return prior_from(family_of(node).name, node.args, node, power)


def prior_from(name: str, args: Sequence[Node], node: Node, power: float) -> Prior | None:
    """As if the node were a draw from the named family."""
    if name == "Beta" or (name == "Uniform" and args[0].always(0) and args[1].always(1)):
        return BetaPrior(node, args if name == "Beta" else [ONE, ONE])
    if name == "Dirichlet":
        return DirichletPrior(node, args)
    if name in GAMMAS:
        return GammaPrior(node, shape_and_rate(name, args))
    if name == "InverseGamma":
        return GammaPrior(node, args, -1.0)
    if name == "Flat" and args[0].always(0) and args[1].always(np.inf):
        return FlatPrior(node, power)
    return None
