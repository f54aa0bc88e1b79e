"""Moments and quantiles given continuous values, by quadrature over the draws that have no closed form."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from ppl.distributions.numerics import special
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.components import connected_components
from ppl.graph.node import Node, apply, as_floats, constant
from ppl.graph.operation import ALMOST_ONE, Array, Bounds, Operand, Operation, Shape
from ppl.graph.traverse import ancestors, draws_under
from ppl.inference.budget import Budget
from ppl.inference.conditional_moments import ConditionalMoments
from ppl.inference.prior_sampling import prior_draws
from ppl.inference.quadrature.affordability import allowance
from ppl.inference.quadrature.axes import ValueAxis
from ppl.inference.quadrature.batches import Batch, Batches, held_input
from ppl.inference.quadrature.effort import ACCURACY
from ppl.inference.quadrature.lookup import Lookup
from ppl.inference.quadrature.roots import bracketed
from ppl.inference.quadrature.scalars import Scalars
from ppl.inference.quadrature.tables import ROUGHEST, Table, followed_depth
from ppl.inference.quadrature.work import Meter
from ppl.inference.report import Report
from ppl.inference.symbolic.laws import Laws
from ppl.inference.symbolic.moments import Moments
from ppl.inference.wording import titles

_TABLE_ACCURACY = ACCURACY / 10
_ACCURACY_AT_DRAWS = 1e-6  # far below the error of the sample that asks
_SHARE_AT_DRAWS = 10  # times the work of a question, since nothing else could answer
_ROWS = 1000  # draws that are integrated together
_PILOT_DRAWS = 1000


class _Rows(NamedTuple):
    """Given values at which to integrate, with the arguments of `Batches.solve`."""

    held: list[Array]
    log_slopes: Array
    meter: Meter
    accuracy: float
    depth: float

    def solve(self, batches: Batches, *more: Array) -> Batch:
        return batches.solve(self.meter, [*self.held, *more], self.accuracy, self.log_slopes, self.depth)

    def only(self, picks: Array) -> "_Rows":
        return self._replace(
            held=[each[picks] for each in self.held], log_slopes=self.log_slopes[picks], depth=math.inf
        )


Answer = Callable[[_Rows], Batch]


class _AtDraws(Operation):
    """An answer for each row of given values, integrated when it is asked for."""

    name = "integral"
    ranks = (1,)

    def __init__(
        self, answer: Answer, shapes: Sequence[Shape], size: int, bounds: Bounds, work: float
    ) -> None:
        self._answer, self._shapes, self._size, self._bounds, self._work = answer, shapes, size, bounds, work

    def core_shape(self, *cores: Shape) -> Shape:
        return (self._size,)

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return self._bounds

    def value(self, *args: Array) -> Array:
        rows, places = np.unique(args[0].reshape(-1, args[0].shape[-1]), axis=0, return_inverse=True)
        meter = Meter(self._work)
        try:
            found = [self._at(meter, part) for part in np.array_split(rows, 1 + len(rows) // _ROWS)]
        except DeclinedError:
            raise PplError(
                "the integral for this given= fails at some of the given values, or takes too long",
                hint="group the value into bins, as with given=floor(y / width), or raise --max-time",
            ) from None
        return np.asarray(np.clip(np.concatenate(found), *self._bounds)[places.reshape(args[0].shape[:-1])])

    def _at(self, meter: Meter, rows: Array) -> Array:
        parts = np.split(rows, np.cumsum([math.prod(shape) for shape in self._shapes])[:-1], axis=1)
        held = [part.reshape(-1, *shape) for part, shape in zip(parts, self._shapes)]
        batch = self._answer(_Rows(held, np.zeros(len(rows)), meter, _ACCURACY_AT_DRAWS, math.inf))
        is_accurate = batch.errors <= _ACCURACY_AT_DRAWS
        if np.any(~is_accurate & (batch.log_masses != -np.inf)):
            raise DeclinedError
        return np.where(is_accurate[:, None], batch.means, np.nan)


class ConditionalIntegrals(ConditionalMoments):
    """For one given number the answer is tabulated, so that an outer question can be integrated too."""

    def __init__(
        self, terms: Sequence[Node], given: Mapping[Node, Node], budget: Budget, report: Report
    ) -> None:
        super().__init__(terms, given)
        self._given, self._work, self._report = given, allowance(budget), report
        self._scalars = Scalars()

    def mean(self, node: Node) -> Node:
        x = self._flat(node)
        means = self._batches(self._given_the_weighed(x, Moments.mean, x))
        return self._as_node(lambda rows: rows.solve(means), node.shape, node.bounds)

    def variance(self, node: Node) -> Node:
        moments = self._moments(self._flat(node))
        return self._as_node(lambda rows: moments(rows)[1], node.shape, (0, math.inf))

    def quantile(self, node: Node, level: Node, shape: Shape) -> Node:
        """Of a continuous value with a variance."""
        x, levels = (
            self._flat(build.broadcast(node, shape)),
            np.broadcast_to(as_floats(level.value), shape).ravel(),
        )
        if not (node.smooth and np.all((levels > 0) & (levels < 1))):
            raise DeclinedError
        point, signs = held_input(x.shape), np.where(levels > 0.5, -1.0, 1.0)
        beyond = build.at_most(x * constant(signs), point * constant(signs))
        tails = self._batches(self._given_the_weighed(beyond, Moments.mean, beyond), point)
        moments = self._moments(x)

        def answer(rows: _Rows) -> Batch:
            means, variances = moments(rows)
            errors, sds = variances.errors, np.sqrt(variances.means)
            found = np.full(sds.shape, np.nan)
            if len(own := np.flatnonzero(errors < ROUGHEST)):
                found[own], errors[own] = _roots(rows.only(own), tails, levels, means.means[own], sds[own])
            return Batch(means.log_masses, found, np.abs(found) + sds, errors)

        return self._as_node(answer, shape, node.bounds)

    def _moments(self, x: Node) -> Callable[[_Rows], tuple[Batch, Batch]]:
        """The means and the variances."""
        centre = held_input(x.shape)

        def square(moments: Moments, x: Node) -> Node:
            return moments.variance(x) + (moments.mean(x) - centre) ** 2

        means = self._batches(self._given_the_weighed(x, Moments.mean, x))
        squares = self._batches(self._given_the_weighed(x, square, (x - centre) ** 2), centre)

        def answer(rows: _Rows) -> tuple[Batch, Batch]:
            first = rows.solve(means)
            second = rows.solve(squares, first.means)
            noise = (rows.accuracy * first.magnitudes) ** 2  # that the centre's error may add
            errors = np.maximum(first.errors, second.errors)
            return first, Batch(
                first.log_masses, second.means, second.magnitudes + noise / rows.accuracy, errors
            )

        return answer

    def _flat(self, node: Node) -> Node:
        return build.flatten(self._state.substitute(node))

    def _given_the_weighed(self, x: Node, formula: Callable[[Moments, Node], Node], otherwise: Node) -> Node:
        with suppress(DeclinedError):
            return build.broadcast(formula(Moments(Laws(lambda each: each not in self._weighed)), x), x.shape)
        return otherwise

    def _batches(self, value: Node, *more: Node) -> Batches:
        """Under the terms that bear on the value, or on the weight of the given values."""
        held, own = list(self._placeholders.values()), set(draws_under([value]))
        terms = [each for each in self._state.terms if each.sources and not draws_under([each])]
        for part in connected_components([each for each in self._state.terms if draws_under([each])]):
            if own.intersection(draws_under(part)) or set(held).intersection(ancestors(part)):
                terms += part
        self._report.steps.append(f"{titles(draws_under([value, *terms]))}: integrated for each given value")
        return Batches(list(map(self._scalars.whole, terms)), [self._scalars.whole(value)], [*held, *more])

    def _as_node(self, answer: Answer, shape: Shape, bounds: Bounds) -> Node:
        self._report.integrated(_TABLE_ACCURACY)
        size, seen = math.prod(shape), build.join(list(self._given.values()))
        if seen.size == 1:
            with suppress(DeclinedError), np.errstate(all="ignore"):
                table, at = self._table(answer), build.reshape(seen, ())
                columns = (Lookup(partial(table.at_values, column=each), bounds) for each in range(size))
                return build.join([apply(each, at) for each in columns], shape)
        shapes = [each.shape for each in self._given]
        return build.reshape(
            apply(_AtDraws(answer, shapes, size, bounds, _SHARE_AT_DRAWS * self._work), seen), shape
        )

    def _table(self, answer: Answer) -> Table:
        (given,), meter = self._given, Meter(self._work)
        (drawn,) = prior_draws([given], _PILOT_DRAWS, np.random.default_rng(0))

        def read(values: Array, log_slopes: Array) -> Batch:
            held, depth = values.reshape(-1, *given.shape), followed_depth(_TABLE_ACCURACY)
            return answer(_Rows([held], log_slopes, meter, _TABLE_ACCURACY, depth))

        return Table(ValueAxis(given.bounds, np.quantile(drawn, [0.25, 0.5, 0.75])), read, _TABLE_ACCURACY)


def _roots(rows: _Rows, tails: Batches, levels: Array, means: Array, sds: Array) -> tuple[Array, Array]:
    """Where the lesser tails reach their levels, within Cantelli's bounds, and the errors of those tails."""
    scores, errors = np.zeros(means.shape), np.zeros(len(means))
    signs, targets = np.where(levels > 0.5, -1.0, 1.0), special.ndtri(np.minimum(levels, 1 - levels))

    def excess(live: Array, tried: Array) -> Array:
        """In Gaussian scores, which are nearly linear in the value."""
        scores.flat[live], own = tried, np.unique(live // len(levels))
        batch, gaps = rows.only(own).solve(tails, (means + sds * scores)[own]), np.zeros(means.shape)
        gaps[own] = signs * (special.ndtri(np.clip(batch.means, 1e-300, ALMOST_ONE)) - targets)
        errors[own] = batch.errors
        return np.asarray(gaps.flat[live])

    odds, every = np.broadcast_to(levels / (1 - levels), means.shape).ravel(), np.arange(means.size)
    ends = -np.sqrt(1 / odds), np.sqrt(odds)
    roots = bracketed(excess, ends, (excess(every, ends[0]), excess(every, ends[1])), rows.accuracy / 30)
    return means + sds * roots.reshape(means.shape), errors
