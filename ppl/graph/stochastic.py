"""Draws, the terms of the evidence, and functions of distributions."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.family import Family, Position, Support
from ppl.errors import PplError, Span
from ppl.graph import build
from ppl.graph.node import (
    CONTINUOUS,
    DISCRETE,
    ESTIMATED,
    TRUE,
    Node,
    RandomSource,
    apply,
    as_exact,
    as_floats,
    in_floats,
)
from ppl.graph.operation import ALMOST_ONE, TINY, Array, Bounds, Kind, Operand, Operation, Shape


class Origin(NamedTuple):
    """Where a draw or a term was written, what it is called there, and the loops around it."""

    name: str = ""
    span: Span | None = None
    loops: tuple[str, ...] = ()


AS_VALUE = Origin("a value")  # of a density that is computed with, and is no evidence


@cache
def parameter_ranks(family: Family) -> tuple[int, ...]:
    return family.ranks


class Draw(RandomSource):
    """Independent draws from a family, in the shape `copies`; the arguments are its parameters."""

    name = "draw"
    ranks: tuple[int, ...]

    def __init__(self, family: Family, copies: Shape, origin: Origin) -> None:
        self.family, self.copies, self.origin = family, copies, origin
        self.ranks = parameter_ranks(family)
        self.source = DISCRETE if family.discrete else CONTINUOUS

    def shape(self, shapes: Sequence[Shape]) -> Shape:
        if not self.family.event_rank:
            return self.copies
        cores = (shape[len(shape) - rank :] for shape, rank in zip(shapes, self.ranks))
        return self.copies + self.family.event_shape(*cores)

    def kind(self, args: Sequence[Operand]) -> Kind:
        return Kind.BOOL if self.family.boolean else Kind.INT if self.family.whole else Kind.REAL

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return _support_bounds(self.family, args)


def _support_bounds(family: Family, args: Sequence[Operand]) -> Bounds:
    if family.finite and (count := family.index_count(*[arg.shape for arg in args])) is not None:
        return 0.0, count - 1.0
    if family.support_kind is Support.CORRELATION:
        return -1.0, 1.0  # both included, for the diagonal
    if family.truncated and family.whole and any(arg.value is None for arg in args):
        least, greatest = _support_bounds(family.built_on[0], args[:-2])
        # Outwards, since a bound that misses a whole number by round-off includes it.
        lowest, highest = float(np.floor(args[-2].bounds[0])), float(np.ceil(args[-1].bounds[1]))
        return min(max(least, lowest), greatest), max(min(greatest, highest), least)
    lower, upper = family.lower_end, family.upper_end
    lower = args[lower.at].bounds[0] if isinstance(lower, Position) else lower
    upper = args[upper.at].bounds[1] if isinstance(upper, Position) else upper
    if (lower is None or upper is None) and all(arg.value is not None for arg in args):
        lowers, uppers = family.support(*(as_floats(arg.value) for arg in args))
        lower, upper = (np.min(lowers), np.max(uppers)) if np.size(lowers) else (0.0, 0.0)
    lower = -math.inf if lower is None else float(lower)
    upper = math.inf if upper is None else float(upper)
    if family.discrete:
        return lower, upper
    return (TINY if lower == 0 else lower), (ALMOST_ONE if upper == 1 else upper)


class Deck:
    """What a shuffle deals from: how many there are of each kind of card."""

    def __init__(self, counts: Array) -> None:
        self.counts = counts


class Deal(Draw):
    """A Categorical draw of the next card, whose `chances` are the shares of what is left in the deck."""

    def __init__(self, family: Family, copies: Shape, origin: Origin, deck: Deck, chances: Node) -> None:
        super().__init__(family, copies, origin)
        self.deck, self.chances = deck, chances.serial


def deck_of(node: Node) -> Deck | None:
    """None unless the node is a card whose chances no rewriting has changed."""
    op = node.op
    return op.deck if isinstance(op, Deal) and op.chances == node.args[0].serial else None


class Input(RandomSource):
    """A value that the caller of an evaluation supplies."""

    name = "input"

    def __init__(self, shape: Shape, source: int = CONTINUOUS) -> None:
        self._shape, self.source = shape, source

    def shape(self, shapes: Sequence[Shape]) -> Shape:
        return self._shape


class Estimate(Input):
    """A sampled answer. Row 0 is the answer; each other row is the answer without one group of draws."""

    name = "estimate"

    def __init__(self, rows: Array) -> None:
        super().__init__(rows.shape[1:], ESTIMATED)
        self.rows = rows


class Term(Operation):
    """Evidence: its elements are added to the log weight."""

    origin: Origin

    def exact_weights(self, *args: Array) -> Array:
        raise not_rational("the weight of a `factor`", self.origin.span)


class ExactWeight(Operation):
    """A term's weight itself rather than its logarithm, as a fraction."""

    name = "weight"
    rational = True

    def __init__(self, of: Term) -> None:
        self.of, self.ranks = of, of.ranks

    def value(self, *args: Array) -> Array:
        return self.of.exact_weights(*map(as_exact, args))


class Condition(Term):
    """Where the guard holds, so must the condition: (guard, condition).

    A `cut` drops the worlds that outrun an unrolled loop or recursion.
    """

    name = "condition"
    settings = ()

    def __init__(self, origin: Origin, cut: bool = False) -> None:
        self.origin, self.cut = origin, cut

    def value(self, *args: Array) -> Array:
        return np.where(args[1] >= args[0], 0.0, -np.inf)

    def exact_weights(self, *args: Array) -> Array:
        return args[1] >= args[0]


class Factor(Term):
    """Adds its argument. One `of_prior` belongs to a prior density, so a likelihood leaves it out."""

    name = "factor"

    def __init__(self, origin: Origin, of_prior: bool = False) -> None:
        self.origin, self.of_prior = origin, of_prior

    def value(self, *args: Array) -> Array:
        return args[0]

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return cotangent


class Observe(Term):
    """The log density of a value where a guard holds, and 0 elsewhere: (guard, value, *parameters)."""

    name = "observe"
    singular = True
    ranks: tuple[int, ...]

    def __init__(self, family: Family, origin: Origin) -> None:
        self.family, self.origin, self.settings = family, origin, family
        self.ranks = (0, family.event_rank, *parameter_ranks(family))

    def value(self, *args: Array) -> Array:
        density = self.family.log_density(*args[1:])
        return density if not args[0].ndim and args[0] else np.where(args[0] != 0, density, 0.0)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array | None:
        if position == 0 or (position == 1 and self.family.discrete):
            return None
        if args[0].ndim or not args[0]:
            cotangent = np.where(args[0] != 0, cotangent, 0.0)
        derivative = self.family.gradient(position - 1, *args[1:])
        return np.asarray(cotangent.reshape(cotangent.shape + (1,) * self.ranks[position]) * derivative)

    def exact_weights(self, *args: Array) -> Array:
        shape = self.shape([arg.shape for arg in args])
        spread = [np.broadcast_to(a, shape + a.shape[a.ndim - r :]) for a, r in zip(args, self.ranks)]
        weights = np.empty(shape, object)
        for index in np.ndindex(shape):
            guard, *rest = (np.asarray(arg[index], object).tolist() for arg in spread)
            weights[index] = self._exact_mass(rest) if guard else 1
        return weights

    def _exact_mass(self, arguments: list[Any]) -> Fraction:
        try:
            mass = self.family.exact_mass(*arguments)
        except (ZeroDivisionError, ValueError):
            return Fraction(0)  # invalid parameters, in a world that a check has shown to be impossible
        if mass is None:
            raise not_rational(f"the probability of a {self.family.name} value", self.origin.span)
        return mass


class IrrationalError(PplError):
    """Something has no exact fraction."""


def not_rational(what: str, span: Span | None = None) -> PplError:
    return IrrationalError(
        f"{what} is irrational, so it has no exact fraction", span, "run it without --fractions"
    )


class FamilyMethod(Operation):
    """One of a family's numerical methods, whose first `extra` arguments come before the parameters."""

    singular = True

    def __init__(self, family: Family, method: str, extra: int = 0, core: Shape = (), extra_rank: int = 0):
        self.name, self.family, self.core, self.settings = method, family, core, family
        self.ranks = (extra_rank,) * extra + parameter_ranks(family)

    def other_tail(self) -> Operation | None:
        other = {"log_cdf": "log_sf", "log_sf": "log_cdf"}.get(self.name)
        return None if other is None else FamilyMethod(self.family, other, 1)

    def core_shape(self, *cores: Shape) -> Shape:
        return self.core

    def kind(self, args: Sequence[Operand]) -> Kind:
        return Kind.INT if self.name == "quantile" and self.family.whole else Kind.REAL

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return (-math.inf, 0.0) if self.name.startswith("log_") else super().bounds(args)

    def value(self, *args: Array) -> Array:
        return np.asarray(getattr(self.family, self.name)(*args), dtype=float)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        own = position - (len(args) - len(self.family.parameters))
        if own < 0:
            return self.numerical_gradient(position, cotangent, args)
        domain = self.family.parameters[own].domain
        return self.numerical_gradient(position, cotangent, args, (domain.lower, domain.upper))


def parameters_at(family: Family, parameters: Sequence[Node], copies: Shape, index: Array) -> list[Node]:
    """Those of the copies at some flat positions."""
    return [build.spread_rows(each, rank, copies, index) for each, rank in zip(parameters, family.ranks)]


def draw(family: Family, parameters: Sequence[Node], copies: Shape, origin: Origin) -> Node:
    return apply(Draw(family, copies, origin), *parameters)


def term(op: Term, *args: Node) -> Node:
    """A term stays a node even if it is constant, so that an impossible one can be named."""
    if any(arg.sources & CONTINUOUS for arg in args):
        args = in_floats(args)
    node = Node(op, args, op.shape([arg.shape for arg in args]), Kind.REAL)
    node._bounds = op.bounds(args)
    for arg in args:
        node.sources |= arg.sources
        node.smooth = node.smooth or arg.smooth
    return node


def condition_like(other: Node, guard: Node, holds: Node) -> Node:
    """A condition, written where the other draw or term was."""
    return term(Condition(origin_of(other)), guard, holds)


def observation(
    family: Family, value: Node, parameters: Sequence[Node], origin: Origin, guard: Node = TRUE
) -> Node:
    return term(Observe(family, origin), guard, value, *parameters)


def log_density(family: Family, value: Node, parameters: Sequence[Node], guard: Node = TRUE) -> Node:
    """As an ordinary value rather than as evidence."""
    return apply(Observe(family, AS_VALUE), guard, value, *parameters)


def family_of(node: Node) -> Family:
    assert isinstance(node.op, Draw | Observe)
    return node.op.family


def origin_of(node: Node) -> Origin:
    assert isinstance(node.op, Draw | Term)
    return node.op.origin


def is_cut(node: Node) -> bool:
    return isinstance(node.op, Condition) and node.op.cut
