"""Each continuous draw as a smooth function of unconstrained coordinates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.combinators.ordered import Ordered
from ppl.distributions.continuous.gammas import Gamma
from ppl.distributions.continuous.intervals import Beta
from ppl.distributions.continuous.matrices import LKJ, WishartForm
from ppl.distributions.continuous.vectors import Dirichlet
from ppl.distributions.family import Family, Support
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.node import ZERO, Node, apply, constant
from ppl.graph.operation import Array, Shape
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import FamilyMethod, Origin, draw, log_density
from ppl.graph.traverse import Substitution
from ppl.inference.density import structured
from ppl.inference.density.constraints import Limits, ends, tighter, tightest

_WIDE = FAMILIES["StudentT"]
_WIDE_DF = 4


class Transform(NamedTuple):
    """A change of variables. Annealing starts from a reference, which is the prior wherever it can be."""

    value: Node
    log_prior: Node  # of the coordinates
    start: Node  # the coordinates, drawn from the reference
    log_ratio: Node = ZERO  # of the reference's density over the prior's
    location_scale: tuple[Node, Node, Node] | None = None  # in a hierarchy: location, scale and noise


class InitialRegion(NamedTuple):
    """Where the coordinates start, if not from their prior."""

    centre: float | Array = 0.0
    spread: float | Array = 1.0


def free_shape(family: Family, shape: Shape) -> Shape:
    if family.event_rank == 2:
        size, on_diagonal = shape[-1], family.support_kind is Support.DEFINITE
        return *shape[:-2], size * (size - 1) // 2 + size * on_diagonal
    return (*shape[:-1], shape[-1] - 1) if family.simplex else shape


def unconstrained(family: Family, parameters: Sequence[Node], z: Node, limits: Limits | None) -> Transform:
    if limits is not None:
        return _limited(family, parameters, z, limits)
    if isinstance(family, Dirichlet):
        return _stick_breaking(family, parameters[0], z)
    if isinstance(family, LKJ):
        return Transform(*structured.correlation(family, parameters, z))
    if isinstance(family, WishartForm):
        return Transform(*structured.definite(family, parameters, z))
    if isinstance(family, Ordered):
        return Transform(*structured.ordered(family, parameters, z))
    if family.event_rank:
        return Transform(z, log_density(family, z, parameters), fresh(family, parameters, z.shape[:-1]))
    plain = _interval(family, parameters, z, ends(family, parameters))
    # These two can hold much of their mass nearer to an end than floats resolve.
    if isinstance(family, Beta):
        a, b = parameters
        normaliser = build.lgamma(a + b) - build.lgamma(a) - build.lgamma(b)
        return plain._replace(log_prior=normaliser - a * _softplus(-z) - b * _softplus(z))
    if isinstance(family, Gamma):
        shape, rate = parameters
        normaliser = shape * build.log(rate) - build.lgamma(shape)
        return plain._replace(log_prior=normaliser + shape * z - rate * plain.value)
    return plain


def with_initial_region(region: InitialRegion, z: Node, original: Transform) -> Transform:
    wide = constant(_WIDE_DF), constant(region.centre), constant(region.spread)
    log_reference = build.total(log_density(_WIDE, z, wide), z.ndim - original.log_prior.ndim)
    return original._replace(start=fresh(_WIDE, wide, z.shape), log_ratio=log_reference - original.log_prior)


def _softplus(x: Node) -> Node:
    return apply(elementwise.SOFTPLUS, x)


def fresh(family: Family, parameters: Sequence[Node], copies: Shape) -> Node:
    return draw(family, parameters, copies, Origin())


def _interval(
    family: Family, parameters: Sequence[Node], z: Node, interval: tuple[Node, Node], narrowed: bool = False
) -> Transform:
    """A logistic, exponential or identity map, by which of each element's ends are finite."""
    lower, upper = interval
    has_lower, has_upper = build.less(-math.inf, lower), build.less(upper, math.inf)

    def by_ends(both: Node, above: Node, below: Node, neither: Node) -> Node:
        with_lower, without = build.where(has_upper, both, above), build.where(has_upper, below, neither)
        return build.where(has_lower, with_lower, without)

    width, gap = upper - lower, build.exp(z)
    value = by_ends(lower + width * apply(elementwise.SIGMOID, z), lower + gap, upper - gap, z)
    log_jacobian = by_ends(build.log(width) + z - 2 * _softplus(z), z, z, ZERO)
    log_prior = log_density(family, value, parameters) + log_jacobian
    if not family.proper:
        return Transform(value, log_prior, build.zeros(z.shape), build.zeros(z.shape))
    if narrowed:
        log_mass = apply(FamilyMethod(family, "log_between", extra=2), lower, upper, *parameters)
        log_ratio = build.broadcast(-log_mass, z.shape)
        x = fresh(Truncated(family), (*parameters, lower, upper), z.shape)
    else:
        log_ratio, x = ZERO, fresh(family, parameters, z.shape)
    above, below = build.log(x - lower), build.log(upper - x)
    start = by_ends(above - below, above, below, x)
    return Transform(value, log_prior, start, log_ratio)


def _limited(family: Family, parameters: Sequence[Node], z: Node, limits: Limits) -> Transform:
    """Elements that bound each other are taken one at a time, and all others at once."""
    places = np.arange(z.size)
    pieces: list[Transform] = []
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
        own_z = build.take(z, index)
        piece = _interval(family, own, own_z, (lower, upper), narrowed=True)
        pieces.append(piece._replace(start=starts(piece.start)))
        starts.known[own_z] = pieces[-1].start
    value, log_prior, start, log_ratio = (
        build.join(parts, z.shape) for parts in zip(*(piece[:4] for piece in pieces))
    )
    return Transform(value, log_prior, start, log_ratio)


def _stick_breaking(family: Family, alpha: Node, z: Node) -> Transform:
    """Each coordinate is the log odds of one share against all the later ones."""
    nothing = build.zeros((*z.shape[:-1], 1))
    log_own, log_left = _softplus(-z), apply(structural.CumulativeSum(), _softplus(z))  # both negated
    log_shares = -(build.concatenate([log_own, nothing], -1) + build.concatenate([nothing, log_left], -1))
    normaliser = build.lgamma(build.total(alpha, 1)) - build.total(build.lgamma(alpha), 1)
    x = fresh(family, (alpha,), z.shape[:-1])
    places = build.positions(x.shape)
    from_end = apply(structural.CumulativeSum(), build.take(x, places[..., :0:-1]))
    later = build.take(from_end, build.positions(z.shape)[..., ::-1])
    start = build.log(build.take(x, places[..., :-1])) - build.log(later)
    return Transform(build.exp(log_shares), build.total(alpha * log_shares, 1) + normaliser, start)
