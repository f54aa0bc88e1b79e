"""What every family of distributions provides.

Methods take float64 arrays that broadcast against each other. A parameter's own axes (its `rank`)
and a value's own axes (`event_rank`) come last; all axes before them are independent copies.
Results may be smaller than the broadcast shape if they broadcast to it. Nothing raises on bad
numbers: invalid parameters give NaN, and values outside the support have log density -inf.
Callers silence NumPy's floating-point warnings.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from enum import Enum, auto
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ppl.distributions.numerics.arrays import floats
from ppl.distributions.numerics.calculus import differentiate
from ppl.distributions.numerics.types import Array, Mask, Real, Shape


class Domain(NamedTuple):
    """The valid values of a parameter. `description` completes "p must be ..."."""

    description: str
    lower: float = -math.inf
    upper: float = math.inf
    open_lower: bool = True
    open_upper: bool = True
    whole: bool = False

    def contains(self, x: Array) -> Mask:
        above = x > self.lower if self.open_lower else x >= self.lower
        below = x < self.upper if self.open_upper else x <= self.upper
        return above & below & (x % 1 == 0) if self.whole else above & below


class Parameter(NamedTuple):
    """`example` is a valid value, valid together with the examples of the other parameters."""

    name: str
    domain: Domain
    example: Any
    rank: int = 0
    default: float | None = None
    replaces: str | None = None  # set on a named alternative
    convert: Callable[[Any], Any] | None = None  # from an alternative's value to the one that it replaces


class Position(NamedTuple):
    """Stands for the canonical parameter at this index."""

    at: int


class Requirement(NamedTuple):
    """A condition on whole parameters, or on several: `holds` maps the named ones to booleans."""

    message: str
    names: tuple[str, ...]
    holds: Callable[..., Mask]
    met_by: tuple[Support, ...] = ()  # a draw with such a support needs no check


class Algebra(Protocol):
    """What, beside + - * / **, turns written parameters into canonical ones, as numbers or symbols."""

    def normalise(self, weights: Any) -> Any:
        """Divide by the sum over the last axis."""

    def cholesky(self, matrix: Any) -> Any: ...

    def inverse(self, matrix: Any) -> Any: ...


class Support(Enum):
    """The kind of set that values lie in, which decides how a sampler unconstrains them."""

    LINE = auto()  # no element has an end
    INTERVAL = auto()  # each element lies from `lower_end` to `upper_end`, which may turn out infinite
    SIMPLEX = auto()  # a vector of probabilities that sum to 1
    CORRELATION = auto()  # a positive definite matrix with 1 on its diagonal
    DEFINITE = auto()  # a symmetric, positive definite matrix
    ORDERED = auto()  # a vector whose elements never fall


class Family:
    """A family of distributions. Instances hold no state beyond the families they are built on."""

    name: str
    signature: tuple[Parameter, ...]  # as written, in order, then the named alternatives
    requirements: tuple[Requirement, ...] = ()  # each applies when all of its names are written
    support_text: str
    built_on: tuple[Any, ...] = ()  # the constructor's arguments
    discrete: bool = False
    mixed: bool = False  # has atoms and a density; `log_density` gives the mass where there is one
    boolean: bool = False
    whole: bool = False  # every value is an integer
    finite: bool = False  # finitely many values
    proper: bool = True
    implicit: bool = False  # it can be simulated, but has no density
    event_rank: int = 0
    closed_moments: bool = True  # it has `mean`, `variance`, `covariance`, `mode` and `entropy`
    circular: bool = False  # an angle from -pi to pi; one that is observed is first wrapped into that range

    # Where each end of the support comes from: a number, or the position of the parameter that it
    # equals. None if it is neither; then only `support` knows.
    lower_end: float | Position | None = -math.inf
    upper_end: float | Position | None = math.inf

    # Positions among the canonical parameters. A draw is location + scale * Z, or Z / rate, where Z is
    # a draw with location 0 and scale or rate 1. A vector's scale is a matrix, which multiplies Z.
    location_at: int | None = None
    scale_at: int | None = None
    rate_at: int | None = None
    symmetric: bool = False  # about its location
    gaussian: bool = False  # its parameters are a location and a scale, and Z is standard normal
    categorical: bool = False  # a value is an index into its one parameter, a vector of probabilities
    log_space: bool = False  # it has `sample_log`
    truncated: bool = False  # its last two parameters are bounds, and narrowing them conditions on them

    @property
    def log_family(self) -> Family | None:
        """The location-scale family, if any, that log X follows with these same parameters."""
        return None

    @property
    def written_name(self) -> str:
        """What a program calls it: a variant is written as the family that it derives from."""
        return getattr(type(self).__base__, "name", self.name)

    @property
    def support_kind(self) -> Support:
        unbounded = self.lower_end == -math.inf and self.upper_end == math.inf
        return Support.LINE if unbounded else Support.INTERVAL

    @property
    def simplex(self) -> bool:
        return self.support_kind is Support.SIMPLEX

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The canonical parameters, which every numerical method takes in this order."""
        return tuple(parameter for parameter in self.signature if parameter.replaces is None)

    def canonical(self, written: Mapping[str, Any], algebra: Algebra) -> tuple[Family, tuple[Any, ...]]:
        """The family and canonical parameters meant by the written ones (defaults are filled in)."""
        values = dict(written)
        for parameter in self.signature:
            if parameter.replaces and parameter.convert and parameter.name in written:
                values[parameter.replaces] = parameter.convert(written[parameter.name])
        return self, tuple(values.get(parameter.name, parameter.default) for parameter in self.parameters)

    def event_shape(self, *shapes: Shape) -> Shape:
        """The shape of one value, from the parameters' own axes. ValueError says how they clash."""
        return ()

    def support(self, *parameters: Array) -> tuple[Array, Array]:
        """The least and greatest value of an element, shaped like the independent copies."""
        parameters = floats(*parameters)
        shape = self.copies(*parameters)
        lower, upper = self._ends(*parameters)
        return np.broadcast_to(lower, shape), np.broadcast_to(upper, shape)

    def _declared_ends(self, *parameters: Array) -> tuple[Real, Real]:
        lower, upper = self.lower_end, self.upper_end
        assert lower is not None and upper is not None
        return (
            parameters[lower.at] if isinstance(lower, Position) else lower,
            parameters[upper.at] if isinstance(upper, Position) else upper,
        )

    _ends: Callable[..., tuple[Real, Real]] = _declared_ends

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(parameter.rank for parameter in self.parameters)

    def index_count(self, *shapes: Shape) -> int | None:
        """If a value is one of 0, 1, ..., K - 1, where the parameters' shapes fix K: that number."""
        return shapes[0][-1] if self.categorical else None

    def copies(self, *parameters: Array) -> Shape:
        """The shape of the independent copies that these parameters describe."""
        shapes = (np.shape(value)[: np.ndim(value) - rank] for value, rank in zip(parameters, self.ranks))
        return np.broadcast_shapes(*shapes)

    def valid(self, *parameters: Array) -> Mask:
        """Whether each copy's parameters are in their domains and meet the requirements on scalars."""
        raise NotImplementedError

    def log_density(self, x: Array, *parameters: Array) -> Array:
        raise NotImplementedError

    def log_mass(self, x: Array, *parameters: Array) -> Array:
        """log P(X = x)."""
        value = self.log_density(x, *parameters)
        return value if self.discrete else np.where(np.isnan(value), np.nan, -np.inf)

    def gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        """The derivative of `log_density` by x (position 0) or by parameter `position - 1`.

        It means nothing where `log_density` is not finite, and is 0 by a discrete argument.
        """
        arguments = floats(x, *parameters)
        if position:
            _, domain, _, rank, *_ = self.parameters[position - 1]
            if domain.whole:
                return np.zeros(())
            return differentiate(self.log_density, arguments, position, domain.lower, domain.upper, rank)
        if self.discrete:
            return np.zeros(())
        ends = [end[(..., *[None] * self.event_rank)] for end in self.support(*parameters)]
        return differentiate(self.log_density, arguments, 0, ends[0], ends[1], self.event_rank)

    def sample(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        """Floats of shape `shape + event_shape`; NaN where the parameters are invalid."""
        raise NotImplementedError

    def sample_log(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        """If `log_space`: the logs of draws, right even where the draws would underflow or round to 1."""
        raise NotImplementedError

    def log_cdf(self, x: Array, *parameters: Array) -> Array:
        """log P(X <= x), accurate far into the lower tail."""
        raise NotImplementedError

    def log_sf(self, x: Array, *parameters: Array) -> Array:
        """log P(X > x), accurate far into the upper tail."""
        raise NotImplementedError

    def log_between(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        """log P(lower < X <= upper), from whichever tail keeps its digits."""
        raise NotImplementedError

    def quantile(self, q: Array, *parameters: Array) -> Array:
        raise NotImplementedError

    def tail_end(self, log_tail: float, *parameters: Array) -> Array:
        """For an unbounded discrete family: a value above which at most exp(log_tail) remains."""
        raise NotImplementedError

    def outcomes(self, limit: int, *parameters: Array) -> Array | None:
        """For a discrete family: every value that any copy can take, one a row; None above `limit`."""
        raise NotImplementedError

    def exact_mass(self, x: Any, *parameters: Any) -> Fraction | None:
        """One value's mass from Fractions (lists of them for vectors); None if it is irrational."""
        return None

    def mean(self, *parameters: Array) -> Array:
        raise NotImplementedError

    def variance(self, *parameters: Array) -> Array:
        """Element by element."""
        raise NotImplementedError

    def covariance(self, *parameters: Array) -> Array:
        """For a vector: its matrix. A matrix counts as the vector of its rows, end to end."""
        raise NotImplementedError

    def mode(self, *parameters: Array) -> Array:
        """NaN where no single value has the greatest density (a discrete tie gives the least)."""
        raise NotImplementedError

    def entropy(self, *parameters: Array) -> Array:
        raise NotImplementedError

    def text(self, *parameters: Array) -> str:
        """One distribution as ppl text, to 12 digits: `Beta(4, 3)`."""
        return f"{self.name}({', '.join(map(literal, parameters))})"

    def to_scipy(self, *parameters: Array) -> Any:
        """The frozen `scipy.stats` distribution, or None if SciPy has none."""
        return None


def literal(value: ArrayLike) -> str:
    """A number or array as ppl text, to 12 digits."""
    (value,) = floats(value)
    if value.ndim:
        return f"[{', '.join(map(literal, value))}]"
    return f"{float(value) + 0.0:.12g}"
