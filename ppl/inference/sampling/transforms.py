"""Each continuous draw as a smooth function of unconstrained coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions.composite import Truncated
from ppl.distributions.family import Family
from ppl.distributions.real_line import Symmetric
from ppl.distributions.registry import FAMILIES
from ppl.graph import build, elementwise, structural
from ppl.graph.node import CONTINUOUS, ONE, ZERO, Node, apply, constant
from ppl.graph.operation import Array, Shape
from ppl.graph.stochastic import FamilyMethod, Origin, draw, log_density
from ppl.graph.traverse import Substitution
from ppl.inference.sampling.constraints import Limits, ends, tighter, tightest

NORMAL = FAMILIES["Normal"]
_WIDE = FAMILIES["StudentT"]
_WIDE_DF = 4


class Change(NamedTuple):
    """A change of variables. Annealing starts from a reference, which is the prior wherever it can be."""

    value: Node
    log_prior: Node  # of the coordinates
    start: Node  # the coordinates, drawn from the reference
    log_excess: Node = ZERO  # of the reference's density over the prior's
    standardised: tuple[Node, Node] | None = None  # the location and scale that the coordinates follow


class Hints(NamedTuple):
    """What is known of each coordinate. Any values give the same posterior, more or less easily.

    The evidence on a draw in a hierarchy resembles a Gaussian with this `precision`, whose mean is
    `pull / precision`. A draw without a proper prior starts within about `spread` of `centre`.
    """

    precision: Array
    pull: Array
    centre: Array
    spread: Array
    unimodal: bool = False  # so that annealing may start from those Gaussians

    @staticmethod
    def none(size: int) -> Hints:
        return Hints(np.zeros(size), np.zeros(size), np.zeros(size), np.ones(size))

    def at(self, places: Array) -> Hints:
        return Hints(
            self.precision[places], self.pull[places], self.centre[places], self.spread[places], self.unimodal
        )


def free_shape(family: Family, shape: Shape) -> Shape:
    return (*shape[:-1], shape[-1] - 1) if family.simplex else shape


def change(
    family: Family, parameters: Sequence[Node], z: Node, limits: Limits | None, hints: Hints
) -> Change:
    if limits is not None:
        return _limited(family, parameters, z, limits, hints)
    if family.name == "Dirichlet":
        return _broken_stick(family, parameters[0], z)
    if family.event_rank:
        return Change(z, log_density(family, z, parameters), _fresh(family, parameters, z.shape[:-1]))
    plain = _within(family, parameters, z, ends(family, parameters), hints)
    # These two can hold much of their mass nearer to an end than floats resolve.
    if family.name == "Beta":
        a, b = parameters
        normaliser = build.lgamma(a + b) - build.lgamma(a) - build.lgamma(b)
        return plain._replace(log_prior=normaliser - a * _softplus(-z) - b * _softplus(z))
    if family.name == "Gamma":
        shape, rate = parameters
        normaliser = shape * build.log(rate) - build.lgamma(shape)
        return plain._replace(log_prior=normaliser + shape * z - rate * plain.value)
    return plain


def standardised(family: Family, parameters: Sequence[Node], z: Node, hints: Hints) -> Change | None:
    """For a draw whose location or scale is random: a change that follows them, if there is one."""
    if family.name == "MultivariateNormal":
        mean, factor = parameters
        standard = log_density(NORMAL, z, (ZERO, ONE))
        return Change(mean + build.matvec(factor, z), standard, _fresh(NORMAL, (ZERO, ONE), z.shape))
    if not any(parameter.sources & CONTINUOUS for parameter in parameters[-2:]):
        return None
    if isinstance(family, Symmetric):
        return _shifted(family, parameters, z, hints)
    if family.name == "LogNormal":
        logarithm = _shifted(NORMAL, parameters, z, hints)
        return logarithm._replace(value=build.exp(logarithm.value))
    if family.name in ("HalfNormal", "HalfCauchy"):
        unscaled = change(family, (ONE,), z, None, hints)
        return unscaled._replace(value=parameters[0] * unscaled.value)
    return None


def _softplus(x: Node) -> Node:
    return apply(elementwise.SOFTPLUS, x)


def _fresh(family: Family, parameters: Sequence[Node], copies: Shape) -> Node:
    return draw(family, parameters, copies, Origin())


def _is_finite(end: Node, side: int) -> Node:
    return build.less(end, math.inf) if side else build.less(-math.inf, end)


def _within(
    family: Family,
    parameters: Sequence[Node],
    z: Node,
    interval: tuple[Node, Node],
    hints: Hints,
    narrowed: bool = False,
) -> Change:
    """A logistic, exponential or identity map, by which of each element's ends are finite."""
    lower, upper = interval
    has_lower, has_upper = _is_finite(lower, 0), _is_finite(upper, 1)

    def by_ends(both: Node, above: Node, below: Node, neither: Node) -> Node:
        return build.where(
            has_lower, build.where(has_upper, both, above), build.where(has_upper, below, neither)
        )

    width, gap = upper - lower, build.exp(z)
    value = by_ends(lower + width * apply(elementwise.SIGMOID, z), lower + gap, upper - gap, z)
    log_jacobian = by_ends(build.log(width) + z - 2 * _softplus(z), z, z, ZERO)
    log_prior = log_density(family, value, parameters) + log_jacobian
    if not family.proper:
        wide = constant(_WIDE_DF), constant(hints.centre), constant(hints.spread)
        return Change(value, log_prior, _fresh(_WIDE, wide, z.shape), log_density(_WIDE, z, wide) - log_prior)
    if narrowed:
        log_excess = -apply(FamilyMethod(family, "log_between", extra=2), lower, upper, *parameters)
        x = _fresh(Truncated(family), (*parameters, lower, upper), z.shape)
    else:
        log_excess, x = ZERO, _fresh(family, parameters, z.shape)
    above, below = build.log(x - lower), build.log(upper - x)
    start = by_ends(above - below, above, below, x)
    return Change(value, log_prior, start, build.broadcast(log_excess, z.shape) if narrowed else ZERO)


def _limited(family: Family, parameters: Sequence[Node], z: Node, limits: Limits, hints: Hints) -> Change:
    """Elements that bound each other are taken one at a time, and all others at once."""
    places = np.arange(z.size)
    pieces: list[Change] = []
    starts = Substitution({})
    outer = [tightest(side, limits.by_earlier_draws, z.size) for side in (0, 1)]
    for number, index in enumerate(places[:, None] if limits.ordered else [places]):
        own = [build.spread_rows(p, rank, z.shape, index) for p, rank in zip(parameters, family.ranks)]
        lower, upper = (
            tighter(side, end, build.spread_rows(outer[side], 0, (z.size,), index))
            for side, end in enumerate(ends(family, own))
        )
        for smaller, larger in limits.ordered:
            if smaller < larger == number:
                lower = tighter(0, lower, pieces[smaller].value)
            elif larger < smaller == number:
                upper = tighter(1, upper, pieces[larger].value)
        own_hints = hints.at(np.unravel_index(index, z.shape) if z.shape else ...)
        own_z = build.take(z, index)
        piece = _within(family, own, own_z, (lower, upper), own_hints, narrowed=True)
        pieces.append(piece._replace(start=starts(piece.start)))
        starts.known[own_z] = pieces[-1].start
    value, log_prior, start, log_excess = (
        build.join([piece[field] for piece in pieces], z.shape) for field in range(4)
    )
    return Change(value, log_prior, start, log_excess)


def _shifted(family: Family, parameters: Sequence[Node], z: Node, hints: Hints) -> Change:
    """Coordinates that are about standard normal given the location, the scale and the evidence.

    Without evidence this is the non-centred form, and with much of it the centred one. Either alone
    leaves a funnel in the other case.
    """
    *shape, location, scale = parameters
    standard = (*shape, ZERO, ONE)
    shift, width = ZERO, ONE
    if hints.precision.any():
        precision = constant(hints.precision)
        share = 1 / (1 + precision * scale * scale)
        shift, width = share * scale * (constant(hints.pull) - precision * location), build.sqrt(share)
    deviation = shift + width * z
    value = location + scale * deviation
    log_prior = log_density(family, deviation, standard) + build.log(width)
    fresh = _fresh(family, standard, z.shape)
    if hints.unimodal:
        return Change(
            value, log_prior, fresh, log_density(family, z, standard) - log_prior, (location, scale)
        )
    return Change(value, log_prior, (fresh - shift) / width, ZERO, (location, scale))


def _broken_stick(family: Family, alpha: Node, z: Node) -> Change:
    """Each coordinate is the log odds of one share against all the later ones."""
    nothing = build.zeros((*z.shape[:-1], 1))
    log_left = apply(structural.CumulativeSum(), _softplus(z))
    log_shares = -(
        build.concatenate([_softplus(-z), nothing], -1) + build.concatenate([nothing, log_left], -1)
    )
    normaliser = build.lgamma(build.total(alpha, 1)) - build.total(build.lgamma(alpha), 1)
    x = _fresh(family, (alpha,), z.shape[:-1])
    places = build.positions(x.shape)
    from_end = apply(structural.CumulativeSum(), build.take(x, places[..., :0:-1]))
    later = build.take(from_end, build.positions(z.shape)[..., ::-1])
    start = build.log(build.take(x, places[..., :-1])) - build.log(later)
    return Change(build.exp(log_shares), build.total(alpha * log_shares, 1) + normaliser, start)
