"""The states of a discrete draw."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ppl.distributions.family import Family
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array, Bounds
from ppl.graph.traverse import draws_under
from ppl.inference.errors import IntractableError, TooLargeError

_STATES_PER_NAT = 10**4
_FEW_PER_NAT = 8  # so many states are cheap, and serve evidence that favours unlikely parameters
_TOO_FAR, _TOO_MANY_ROWS = 2**32, 2**15  # no table of so many heavy tails fits, and searching takes minutes
_MANY_ROWS = 32
_SHALLOWEST = 23.0  # a tail of mass 1e-10


def bits_of(nodes: Sequence[Node]) -> float:
    """How many worlds the discrete draws have between them."""
    spans = ((each.size, each.bounds[1] - each.bounds[0]) for each in draws_under(nodes) if not each.smooth)
    return sum(size * math.log2(1 + min(span, 200)) for size, span in spans)


def _standing_in(family: Family, parameters: Sequence[Node], side: int) -> list[Array]:
    """Numbers for the parameters. One that varies by particle matters only if it counts something."""
    values = []
    for node, parameter in zip(parameters, family.parameters):
        core = node.shape[node.ndim - parameter.rank :]
        if node.value is not None:
            values.append(as_floats(node.value))
        elif parameter.domain.whole or parameter.name in ("lower", "upper"):
            values.append(np.full(core, node.bounds[side]))
        else:
            values.append(np.full(core, 1 / core[-1] if core else parameter.example))
    return values


def _furthest_end(family: Family, parameters: list[Array], lower: float, depth: float) -> float:
    """Each end takes a search. So among many, that of the greatest mean is found, and then any beyond it."""

    def furthest(own: Sequence[Array]) -> float:
        ends = np.nan_to_num(family.tail_end(-depth, *own), nan=lower, posinf=math.inf)
        return float(np.max(ends, initial=lower))

    if any(each.rank for each in family.parameters) or np.broadcast(*parameters).size < _MANY_ROWS:
        return furthest(parameters)
    rows = [each.ravel() for each in np.broadcast_arrays(*parameters)]
    greatest = np.argmax(np.nan_to_num(family.mean(*rows)))
    guess = furthest([each[greatest] for each in rows])
    if guess > _TOO_FAR and len(rows[0]) > _TOO_MANY_ROWS:
        raise TooLargeError(min(guess, 1e300))
    beyond = family.log_sf(np.array(guess), *rows) > -depth
    return max(guess, furthest([each[beyond] for each in rows])) if beyond.any() else guess


def _cut_at(family: Family, parameters: list[Array], lower: float, tail: float) -> float:
    """A power law is followed only so far, and not at all if much of its mass lies beyond."""

    def end(depth: float) -> float:
        return _furthest_end(family, parameters, lower, depth)

    wanted, most = end(tail), _STATES_PER_NAT * tail
    if wanted <= most or wanted <= 2 * tail * end(_SHALLOWEST) / _SHALLOWEST:
        return wanted
    if end(_SHALLOWEST) > most:
        raise TooLargeError(min(wanted, 1e300))
    return most


def _cut_below(family: Family, parameters: list[Array], tail: float) -> float:
    """A value under which less than exp(-tail) lies; -inf if that is too far down."""
    ends = -np.exp2(np.arange(math.log2(_STATES_PER_NAT * tail)))
    enough = (end for end in ends if not np.any(family.log_cdf(np.array(end), *parameters) > -tail))
    return float(next(enough, -math.inf))


def is_long(states: float, tail: float) -> bool:
    return states > _FEW_PER_NAT * tail


def _marginal_cut(
    family: Family, parameters: list[Array], log_masses: Array, tail: float, ends: Bounds
) -> float:
    """The least value between the ends above which the mixture over the parameters has exp(-tail) left."""
    short, enough = ends
    while enough - short > 1 + enough / 100:
        middle = (short + enough) // 2
        beyond = np.fmax(log_masses + family.log_sf(np.array(middle), *parameters), -np.inf)
        short, enough = (short, middle) if np.logaddexp.reduce(beyond, None) <= -tail else (middle, enough)
    return enough


def states_of(
    family: Family,
    parameters: Sequence[Node],
    tail: float,
    limit: int,
    log_masses: Callable[[], Array] | None = None,
) -> tuple[Array, bool]:
    """Every value that a draw can take, and whether a tail of mass below exp(-tail) was cut off.

    That holds for every value of the parameters, unless `log_masses` bounds how likely each one is.
    """
    if (count := family.index_count(*(each.shape for each in parameters))) is not None:
        return np.arange(count, dtype=float), False
    if family.boolean:
        return np.arange(2.0), False
    lows, highs = (_standing_in(family, parameters, side) for side in (0, 1))
    fixed = all(node.value is not None for node in parameters)
    if family.event_rank:
        outcomes = family.outcomes(limit, *highs) if fixed or parameters[0].value is not None else None
        if outcomes is None:
            raise TooLargeError(limit)
        return outcomes, False
    # Invalid parameters give NaN, which these pass over.
    lower: float = np.fmin.reduce(family.support(*lows)[0], None, float, initial=math.inf)
    upper: float = np.fmax.reduce(family.support(*highs)[1], None, float, initial=-math.inf)
    cut = upper == math.inf or lower == -math.inf
    if lower == -math.inf and fixed and family.whole:
        lower = _cut_below(family, lows, tail)
    if upper == math.inf and fixed:
        upper = _cut_at(family, highs, lower, tail)
        if log_masses is not None and is_long(upper - lower, tail):
            ends = lower + math.ceil(_FEW_PER_NAT * tail), upper
            upper = _marginal_cut(family, highs, log_masses(), tail, ends)
    if upper == math.inf or lower == -math.inf or not (family.whole or fixed):
        raise IntractableError(f"the values of a {family.name} draw cannot be listed")
    if lower > upper:
        return np.zeros(1), False
    listed = np.concatenate([value.ravel() for value in highs])
    if not family.whole and family.finite and upper - lower > limit:
        return np.unique(listed[np.isfinite(listed)]), False
    if upper - lower >= limit:
        raise TooLargeError(upper - lower + 1)
    whole = np.arange(math.ceil(lower), math.floor(upper) + 1, dtype=float)
    # A family over listed reals holds them among its parameters; extra states only get no weight.
    return (whole if family.whole else np.union1d(whole, listed[np.isfinite(listed)])), bool(cut)
