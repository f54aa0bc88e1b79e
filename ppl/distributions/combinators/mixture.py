"""A weighted choice between families."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import reduce
from itertools import accumulate
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.combinators.base import DISTRIBUTION, Combinator, inner_parameters, pooled_moments
from ppl.distributions.discrete.tables import choose, distinct
from ppl.distributions.domains import NON_NEGATIVE, SOME_WEIGHT
from ppl.distributions.family import Family, Parameter, Position, Support, literal
from ppl.distributions.numerics.arrays import append_axes, floats, select_shared, vector_length
from ppl.distributions.numerics.special import log_ratio, logaddexp_all
from ppl.distributions.numerics.tails import from_smaller_tail
from ppl.distributions.numerics.types import Array, Mask, Pair, Shape
from ppl.distributions.univariate import Univariate


def _common_end(
    ends: list[float | Position | None], outermost: Callable[[list[float]], float]
) -> float | None:
    numbers = [end for end in ends if isinstance(end, int | float)]
    if len(numbers) == len(ends) or np.isinf(numbers).any():
        return outermost(numbers)
    return None


def _log_shares(weights: Array) -> Array:
    """Normalised, with the parts along the first axis."""
    return np.moveaxis(log_ratio(weights, np.sum(weights, axis=-1, keepdims=True)), -1, 0)


def _weighted(weights: Array, logs: Sequence[Array]) -> list[Array]:
    """A part of no weight counts for nothing, even where its density is infinite."""
    terms = zip(_log_shares(weights), logs)
    if np.all(weights):
        return [share + value for share, value in terms]
    return [np.where(share == -np.inf, -np.inf, share + value) for share, value in terms]


class Mixture(Combinator):
    """A draw from one of several distributions, chosen with probability in proportion to its weight."""

    name = "Mixture"
    signature = (
        Parameter("weights", NON_NEGATIVE, [0.3, 0.7], rank=1),
        Parameter("parts", DISTRIBUTION, None, rank=1),
    )
    requirements = (SOME_WEIGHT,)
    support_text = "the values of any of its parts"

    def __init__(self, parts: tuple[Family, ...]) -> None:
        # Parts may also be vectors, of which only the common interface is used.
        self.parts = cast(tuple[Univariate, ...], tuple(parts))
        self.built_on, self.circular = (self.parts,), all(part.circular for part in parts)
        weights = self.signature[0]._replace(example=[1 / len(parts)] * len(parts))
        inner = (inner_parameters(f"parts[{index}]", part) for index, part in enumerate(parts))
        self._parameters = sum(inner, (weights,))
        self._starts = list(accumulate((len(part.parameters) for part in parts), initial=1))
        for trait in ("discrete", "boolean", "whole", "finite", "proper"):
            setattr(self, trait, all(getattr(part, trait) for part in parts))
        self.mixed = not self.discrete and any(part.discrete or part.mixed for part in parts)
        self.event_rank = parts[0].event_rank
        self.lower_end = _common_end([part.lower_end for part in parts], min)
        self.upper_end = _common_end([part.upper_end for part in parts], max)

    @property
    def support_kind(self) -> Support:
        return Support.SIMPLEX if all(part.simplex for part in self.parts) else super().support_kind

    def _each(self, parameters: Sequence[Any]) -> Iterator[tuple[Univariate, Sequence[Any]]]:
        for part, start, stop in zip(self.parts, self._starts, self._starts[1:]):
            yield part, parameters[start:stop]

    def _ask(self, method: str, given: Sequence[Array | None], parameters: Sequence[Array]) -> list[Any]:
        return [getattr(part, method)(*given, *own) for part, own in self._each(parameters)]

    def _terms(self, method: str, given: Sequence[Array], parameters: Sequence[Array]) -> list[Array]:
        """What a method that gives a log probability gives for each part, with the part's weight."""
        return _weighted(parameters[0], self._ask(method, given, parameters))

    def event_shape(self, *shapes: Shape) -> Shape:
        if (count := vector_length("weights", shapes[0])) != len(self.parts):
            raise ValueError(f"weights has length {count} but there are {len(self.parts)} distributions")
        found = {part.event_shape(*own) for part, own in self._each(shapes)}
        if len(found) > 1:
            raise ValueError("the distributions in a Mixture must all have values of the same shape")
        return found.pop()

    def valid(self, *parameters: Array) -> Mask:
        (weights,) = floats(parameters[0])
        valid = NON_NEGATIVE.contains(weights).all(axis=-1) & SOME_WEIGHT.holds(weights)
        return reduce(np.logical_and, self._ask("valid", (), parameters), valid)

    def _ends(self, *parameters: Array) -> Pair:
        lowers, uppers = zip(*self._ask("support", (), parameters))
        return reduce(np.minimum, lowers), reduce(np.maximum, uppers)

    def snap(self, x: Array, *parameters: Array) -> Array:
        for part, own in self._each(parameters):
            x = part.snap(x, *own)
        return x

    def _density_terms(self, x: Array, *parameters: Array) -> list[Array]:
        terms = self._terms("log_density", (x,), parameters)
        if not self.mixed:
            return terms
        masses = self._terms("log_mass", (x,), parameters)
        atom = reduce(np.maximum, masses) > -np.inf
        return [np.where(atom, mass, term) for mass, term in zip(masses, terms)]

    def log_density(self, x: Array, *parameters: Array) -> Array:
        value = logaddexp_all(self._density_terms(*floats(x, *parameters)))
        negative = np.asarray(parameters[0]) < 0  # all of them negative would normalise to positive ones
        return np.where(negative.any(axis=-1), np.nan, value) if negative.any() else value

    def log_mass(self, x: Array, *parameters: Array) -> Array:
        return self._guarded(
            lambda x, *given: logaddexp_all(self._terms("log_mass", (x,), given)), (x,), parameters
        )

    def _gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        terms = self._density_terms(x, *parameters)
        total = logaddexp_all(terms)
        if position == 1:
            weights = parameters[0]
            shares = np.exp(np.stack(np.broadcast_arrays(*terms), axis=-1) - total[..., None])
            return cast(
                Array, np.where(weights > 0, shares / weights, 0.0) - 1 / weights.sum(axis=-1, keepdims=True)
            )
        derivative, rank = np.zeros(()), self.ranks[position - 1] if position else self.event_rank
        for (part, own), term, start in zip(self._each(parameters), terms, self._starts):
            if position == 0 or start < position <= start + len(own):
                share = append_axes(np.exp(term - total), rank)
                inner = part.gradient(position and position - start, x, *own)
                derivative = derivative + np.where(share > 0, share * inner, 0.0)
        return derivative

    def _sample(self, generator: Generator, shape: Shape, *parameters: Array) -> Array:
        choice = np.broadcast_to(choose(generator.random(shape), parameters[0]), shape)
        own_shapes = (value.shape[value.ndim - rank :] for value, rank in zip(parameters, self.ranks))
        draws = np.empty(choice.shape + self.event_shape(*own_shapes))
        for index, (part, own) in enumerate(self._each(parameters)):
            if (chosen := np.asarray(choice == index)).any():
                given = select_shared(chosen, own, part.ranks)
                draws[chosen] = part.sample(generator, (int(chosen.sum()),), *given)
        return draws

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        tails = zip(*self._ask("log_tails", (x,), parameters))
        below, above = (logaddexp_all(_weighted(parameters[0], side)) for side in tails)
        return from_smaller_tail(below, above)

    def _log_between(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        return logaddexp_all(self._terms("log_between", (lower, upper), parameters))

    def _moments(self, *parameters: Array) -> Pair:
        shares = append_axes(_log_shares(parameters[0]), self.event_rank)
        return pooled_moments(
            zip(shares, *(self._ask(each, (), parameters) for each in ("mean", "variance")))
        )

    def _covariance(self, *parameters: Array) -> Array:
        mean, total = self._moments(*parameters)[0], np.zeros(())
        for log_weight, (part, own) in zip(_log_shares(parameters[0]), self._each(parameters)):
            gap = part.mean(*own) - mean
            second = part.covariance(*own) + gap[..., None] * gap[..., None, :]
            total = total + append_axes(np.exp(log_weight), 2) * second
        return total

    def _interval_moments(self, lower: Array, upper: Array, *parameters: Array) -> Pair:
        means, variances = zip(*self._ask("interval_moments", (lower, upper), parameters))
        return pooled_moments(zip(self._terms("log_within", (lower, upper), parameters), means, variances))

    def breakpoints(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        return np.concatenate(self._ask("breakpoints", (lower, upper), parameters))

    def quadrature_rule(self, lower: Array, upper: Array, breaks: Array | None, *parameters: Array) -> Pair:
        if breaks is None and not self.discrete:
            breaks = self.breakpoints(lower, upper, *parameters)
        points, logs = zip(*self._ask("quadrature_rule", (lower, upper, breaks), parameters))
        return np.concatenate(points), np.concatenate(_weighted(parameters[0], logs))

    def outcomes(self, limit: int, *parameters: Array) -> Array | None:
        listed = (part.outcomes(limit, *own) for part, own in self._each(parameters))
        if len(found := [values for values in listed if values is not None]) < len(self.parts):
            return None
        values = np.concatenate(found)
        values = np.unique(values, axis=0) if self.event_rank else distinct(values)
        return values if len(values) <= limit else None

    def _exact(self, method: str, given: Sequence[Any], parameters: Sequence[Any]) -> Fraction | None:
        total = Fraction(0)
        for weight, (part, own) in zip(parameters[0], self._each(parameters)):
            if (mass := getattr(part, method)(*given, *own) if weight else 0) is None:
                return None
            total += weight * mass
        return total / Fraction(sum(parameters[0]))

    def exact_mass(self, x: Any, *parameters: Any) -> Fraction | None:
        return self._exact("exact_mass", (x,), parameters)

    def exact_within(self, lower: Any, upper: Any, *parameters: Any) -> Fraction | None:
        return self._exact("exact_within", (lower, upper), parameters)

    def text(self, *parameters: Array) -> str:
        parts = ", ".join(part.text(*own) for part, own in self._each(parameters))
        return f"Mixture({literal(parameters[0])}, [{parts}])"
