"""A family held between two bounds: by leaving out what lies beyond, or by recording it as the bound."""

import math
from fractions import Fraction
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.combinators.base import DISTRIBUTION, Combinator, inner_parameters, pooled_moments
from ppl.distributions.continuous.base import Continuous, interior
from ppl.distributions.domains import EXTENDED, INCREASING, NOT_DECREASING
from ppl.distributions.family import Family, Parameter, Position, Requirement, literal
from ppl.distributions.numerics.arrays import append_axes, floats, select_shared
from ppl.distributions.numerics.special import nearly_equal
from ppl.distributions.numerics.tails import both_tails
from ppl.distributions.numerics.types import INFINITY, Array, Mask, Pair, Shape
from ppl.distributions.univariate import Univariate

_WHOLE_BOUNDS = Requirement(
    "the bounds must be whole numbers, as the values are",
    ("lower", "upper"),
    lambda lower, upper: (np.floor(lower) == lower) & (np.floor(upper) == upper),
)


class WithBounds(Combinator):
    """The canonical parameters are the base's, then lower and upper."""

    signature = (
        Parameter("D", DISTRIBUTION, None),
        Parameter("lower", EXTENDED, -math.inf, default=-math.inf),
        Parameter("upper", EXTENDED, math.inf, default=math.inf),
    )
    support_text = "the values of D from lower to upper, both included"

    def __init__(self, base: Family) -> None:
        self.base = cast(Univariate, base)  # `event_shape` refuses any other
        self.built_on = (base,)
        self._parameters = (*inner_parameters("D", base), *self.signature[1:])
        self.discrete, self.mixed, self.boolean = base.discrete, base.mixed, base.boolean
        self.whole, self.finite, self.proper = base.whole, base.finite, base.proper
        self.circular, count = base.circular, len(base.parameters)
        self.lower_end = Position(count) if base.lower_end == -math.inf else None
        self.upper_end = Position(count + 1) if base.upper_end == math.inf and not base.discrete else None

    def event_shape(self, *shapes: Shape) -> Shape:
        if self.base.event_rank:
            raise ValueError(f"{self.name} needs a distribution of single numbers, not {self.base.name}")
        return self.base.event_shape(*shapes[:-2])

    def valid(self, *parameters: Array) -> Mask:
        *inner, lower, upper = floats(*parameters)
        valid = self.base.valid(*inner)
        for _, names, holds, _ in self.requirements:
            if names == ("lower", "upper"):
                valid = valid & holds(lower, upper)
        return valid

    def _reaches(self, x: Array, bound: Array) -> Mask:
        return nearly_equal(x, bound) if self.discrete or self.mixed else x == bound

    def _restricted(self, value: Array, x: Array, lower: Array, upper: Array) -> Array:
        outside = (x < lower) | (x > upper)
        if not outside.any():
            return value
        outside &= ~(self._reaches(x, lower) | self._reaches(x, upper))
        return np.where(outside & ~np.isnan(value), -np.inf, value)

    def breakpoints(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        *inner, least, greatest = parameters
        return self.base.breakpoints(np.maximum(lower, least), np.minimum(upper, greatest), *inner)

    def quadrature_rule(self, lower: Array, upper: Array, breaks: Array | None, *parameters: Array) -> Pair:
        *inner, least, greatest = parameters
        lower, upper = np.maximum(lower, least), np.minimum(upper, greatest)
        return self.base.quadrature_rule(lower, upper, breaks, *inner)

    def outcomes(self, limit: int, *parameters: Array) -> Array | None:
        if not self.whole:
            return self.base.outcomes(limit, *parameters[:-2])
        lower, upper = self.support(*parameters)
        least, greatest = np.nanmin(lower), np.nanmax(upper)
        return np.arange(least, greatest + 1) if greatest - least < limit else None

    def text(self, *parameters: Array) -> str:
        bounds = zip(("lower", "upper"), parameters[-2:])
        written = "".join(f", {name}={literal(bound)}" for name, bound in bounds if np.isfinite(bound).any())
        return f"{self.name}({self.base.text(*parameters[:-2])}{written})"


class Truncated(WithBounds):
    """D, given that its value is from lower to upper."""

    name = "Truncated"
    truncated = True

    def __init__(self, base: Family) -> None:
        super().__init__(base)
        order = NOT_DECREASING if base.discrete or base.mixed else INCREASING
        names = tuple(parameter.name for parameter in self.parameters)
        self.requirements = (
            order,
            Requirement("D must have some probability between the bounds", names, self.valid),
        )

    def _log_normaliser(self, *parameters: Array) -> Array:
        """NaN if the bounds leave no mass. An improper base with infinite mass is left as it is."""
        *inner, lower, upper = parameters
        total = self.base.log_within(lower, upper, *inner)
        return np.where(total == np.inf, 0.0, np.where(total == -np.inf, np.nan, total))

    def valid(self, *parameters: Array) -> Mask:
        return ~np.isnan(self._log_normaliser(*floats(*parameters)))

    def _ends(self, *parameters: Array) -> Pair:
        *inner, lower, upper = parameters
        return self.base.clip_to_support(lower, upper, *inner)

    def snap(self, x: Array, *parameters: Array) -> Array:
        return self.base.snap(x, *parameters[:-2])

    def _conditioned(self, value: Array, x: Array, *parameters: Array) -> Array:
        x, *given = floats(x, *parameters)
        value = self.base.log_mass_within(value - self._log_normaliser(*given), x, *given[-2:], *given[:-2])
        return self._restricted(value, x, *given[-2:])

    def log_density(self, x: Array, *parameters: Array) -> Array:
        return self._conditioned(self.base.log_density(x, *parameters[:-2]), x, *parameters)

    def log_mass(self, x: Array, *parameters: Array) -> Array:
        return self._conditioned(self.base.log_mass(x, *parameters[:-2]), x, *parameters)

    def smooth_log_density(self, x: Array, *parameters: Array) -> Array:
        return self._conditioned(self.base.smooth_log_density(x, *parameters[:-2]), x, *parameters)

    def _gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        *inner, lower, upper = parameters
        if position == 0:
            return self.base.gradient(0, x, *inner)
        if position <= len(inner):
            of_normaliser = self.base.within_gradient(position, lower, upper, *inner)
            derivative = self.base.gradient(position, x, *inner) - of_normaliser
        elif self.discrete:
            return np.zeros(())
        else:
            sign, bound = (1, lower) if position == len(inner) + 1 else (-1, upper)
            derivative = sign * np.exp(
                self.base.log_density(bound, *inner) - self._log_normaliser(*parameters)
            )
        if self.proper:
            return derivative
        infinite = self.base.log_within(lower, upper, *inner) == np.inf
        unnormalised = self.base.gradient(position, x, *inner) if position <= len(inner) else 0.0
        return np.where(append_axes(infinite, self.ranks[position - 1]), unnormalised, derivative)

    def _sample(self, generator: Generator, shape: Shape, *parameters: Array) -> Array:
        draws, wanted = np.empty(shape), np.ones(shape, dtype=bool)
        # Rejection is cheap while it keeps a fair share; inversion finishes, however far out the bounds are.
        while self.proper and (count := int(wanted.sum())):
            *inner, lower, upper = select_shared(wanted, parameters, self.ranks)
            draws[wanted] = tried = self.base.sample(generator, (count,), *inner)
            wanted[wanted.copy()] = rejected = (tried < lower) | (tried > upper)
            if (count > 16 and rejected.mean() > 0.8) or rejected.all():
                break
        if wanted.any():
            u = generator.random(int(wanted.sum()))
            draws[wanted] = self._quantile(u, *select_shared(wanted, parameters, self.ranks))
        return draws if self.discrete or self.mixed else interior(draws, *self._ends(*parameters))

    def _log_between(self, start: Array, stop: Array, *parameters: Array) -> Array:
        *inner, lower, upper = parameters
        start, stop = np.maximum(start, self.just_below(lower)), np.minimum(stop, upper)
        return self.base.log_between(start, stop, *inner) - self._log_normaliser(*parameters)

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        *inner, lower, upper = parameters
        below = self.base.log_between(self.just_below(lower), x, *inner)
        above = self.base.log_between(x, upper, *inner)
        total = np.logaddexp(below, above)
        return both_tails(np.where(total < np.inf, np.minimum(below, above) - total, np.nan), below < above)

    def _quantile(self, q: Array, *parameters: Array) -> Array:
        if not isinstance(self.base, Continuous):
            return self._quantile_by_search(q, *parameters)
        lower, upper = self._ends(*parameters)
        return self.base.interval_quantile(q, lower, upper, *parameters[:-2])

    def _interval_moments(self, start: Array, stop: Array, *parameters: Array) -> Pair:
        *inner, lower, upper = parameters
        return self.base.interval_moments(np.maximum(start, lower), np.minimum(stop, upper), *inner)

    def quadrature_rule(self, lower: Array, upper: Array, breaks: Array | None, *parameters: Array) -> Pair:
        points, log_weights = super().quadrature_rule(lower, upper, breaks, *parameters)
        return points, log_weights - self._log_normaliser(*parameters)

    def exact_within(self, lower: Any, upper: Any, *parameters: Any) -> Fraction | None:
        *inner, least, greatest = parameters
        part = self.base.exact_within(max(lower, least), min(upper, greatest), *inner)
        if not part:
            return part
        total = self.base.exact_within(least, greatest, *inner)
        return part / total if total else None

    def _to_scipy(self, stats: ModuleType, *parameters: Array) -> object:
        if self.base.name != "Normal":
            return None
        mean, sd, lower, upper = parameters
        return stats.truncnorm((lower - mean) / sd, (upper - mean) / sd, mean, sd)


class Censored(WithBounds):
    """D, with any value beyond a bound recorded as that bound."""

    name = "Censored"

    def __init__(self, base: Family) -> None:
        super().__init__(base)
        self.mixed = not base.discrete
        self.requirements = (INCREASING, _WHOLE_BOUNDS) if base.whole else (INCREASING,)

    def _ends(self, *parameters: Array) -> Pair:
        *inner, lower, upper = parameters
        least, greatest = self.base.support(*inner)
        return np.clip(least, lower, upper), np.clip(greatest, lower, upper)

    def snap(self, x: Array, *parameters: Array) -> Array:
        *inner, lower, upper = parameters
        x = self.base.snap(x, *inner)
        return np.where(nearly_equal(x, lower), lower, np.where(nearly_equal(x, upper), upper, x))

    def _atoms_at_bounds(self, x: Array, *parameters: Array) -> list[tuple[int, Mask, Array, Pair]]:
        """For each bound that x meets: its position, where x has its mass, that log mass, and its source."""
        *inner, lower, upper = parameters
        atoms = []
        for side, (bound, source) in enumerate([(lower, (-INFINITY, lower)), (upper, (upper, INFINITY))]):
            if (met := nearly_equal(x, bound)).any():
                mass = self.base.log_within(*source, *inner)
                atoms.append((len(inner) + 1 + side, met & (mass > -np.inf), mass, source))
        return atoms

    def _with_atoms(self, value: Array, x: Array, *parameters: Array) -> Array:
        x, *given = floats(x, *parameters)
        value = self._restricted(value, x, *given[-2:])
        for _, at_atom, mass, _ in self._atoms_at_bounds(x, *given):
            value = np.where(at_atom, mass, value)
        valid = self.valid(*given)
        return value if valid.all() else np.where(valid, value, np.nan)

    def log_density(self, x: Array, *parameters: Array) -> Array:
        return self._with_atoms(self.base.log_density(x, *parameters[:-2]), x, *parameters)

    def log_mass(self, x: Array, *parameters: Array) -> Array:
        return self._with_atoms(self.base.log_mass(x, *parameters[:-2]), x, *parameters)

    def _gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        inner, rank = parameters[:-2], self.ranks[position - 1] if position else 0
        derivative = self.base.gradient(position, x, *inner) if position <= len(inner) else np.zeros(())
        for own_position, at_atom, mass, source in self._atoms_at_bounds(x, *parameters):
            of_atom = np.zeros(())
            if 0 < position <= len(inner):
                of_atom = self.base.within_gradient(position, *source, *inner)
            elif position == own_position and not self.discrete:
                sign = 1 if position == len(inner) + 1 else -1
                of_atom = sign * np.exp(self.base.log_density(parameters[position - 1], *inner) - mass)
            derivative = np.where(append_axes(at_atom, rank), of_atom, derivative)
        return derivative

    def _sample(self, generator: Generator, shape: Shape, *parameters: Array) -> Array:
        return np.clip(self.base.sample(generator, shape, *parameters[:-2]), *parameters[-2:])

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        return self.base.log_tails(x, *parameters[:-2])

    def _log_between(self, start: Array, stop: Array, *parameters: Array) -> Array:
        *inner, lower, upper = parameters
        start, stop = (
            np.where(end < lower, -np.inf, np.where(end >= upper, np.inf, end))
            for end in (self.snap(start, *parameters), self.snap(stop, *parameters))
        )
        return self.base.log_between(start, stop, *inner)

    def _quantile(self, q: Array, *parameters: Array) -> Array:
        return np.clip(self.base.quantile(q, *parameters[:-2]), *parameters[-2:])

    def _moved(self, start: Array, stop: Array, *parameters: Array) -> list[Pair]:
        """Each bound, with the log mass that is moved onto it if it lies in [start, stop]."""
        *inner, lower, upper = parameters
        below = self.base.log_between(-INFINITY, self.base.just_below(lower), *inner)
        above = self.base.log_between(upper, INFINITY, *inner)
        return [
            (bound, np.where((start <= bound) & (bound <= stop), mass, -np.inf))
            for bound, mass in ((lower, below), (upper, above))
        ]

    def _interval_moments(self, start: Array, stop: Array, *parameters: Array) -> Pair:
        *inner, lower, upper = parameters
        kept = np.maximum(start, lower), np.minimum(stop, upper)
        middle = self.base.log_within(*kept, *inner), *self.base.interval_moments(*kept, *inner)
        return pooled_moments(
            [middle, *((mass, at, 0.0) for at, mass in self._moved(start, stop, *parameters))]
        )

    def quadrature_rule(self, lower: Array, upper: Array, breaks: Array | None, *parameters: Array) -> Pair:
        points, log_weights = super().quadrature_rule(lower, upper, breaks, *parameters)
        bounds, masses = zip(*self._moved(lower, upper, *parameters))
        return np.vstack([points, *bounds]), np.vstack([log_weights, *masses])

    def outcomes(self, limit: int, *parameters: Array) -> Array | None:
        values = super().outcomes(limit, *parameters)
        if values is None or self.whole:
            return values
        lower, upper = floats(*parameters[-2:])
        values = np.unique(np.clip(values, lower[..., None], upper[..., None]))
        return values if len(values) <= limit else None

    def exact_within(self, lower: Any, upper: Any, *parameters: Any) -> Fraction | None:
        *inner, least, greatest = parameters
        if lower > greatest or upper < least:
            return Fraction(0)
        source = -math.inf if lower <= least else lower, math.inf if upper >= greatest else upper
        return self.base.exact_within(*source, *inner)
