"""The mode and the shortest interval of each element's own distribution."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array, Kind
from ppl.inference.estimators.peaks import sampled_interval, sampled_mode, shortest_interval
from ppl.inference.numerical_marginals import integrated_density
from ppl.interpreter.pairing import with_keys
from ppl.interpreter.values.arrays import maybe_tensor
from ppl.interpreter.values.types import NUMBERS, Tensor, Value, is_keyed
from ppl.queries.context import QueryContext, number
from ppl.queries.estimates import closed_mode, discrete_mode
from ppl.queries.forms import independent_blocks

_FEWEST_DRAWS = 100  # inside an interval and outside it, so that each group has a few
_PEAK_ERROR = 1e-7  # a slope has fewer digits than the density, and a kink is found only so nearly
_GRID, _REFINEMENTS = 33, 11  # each narrows the lower tail's probability 32 times


class _Continuous(Protocol):
    def quantiles(self, levels: Array) -> Array: ...

    def log_density(self, x: Array) -> Array: ...


def _by_element(node: Node, function: Callable[[Node], Array]) -> Array:
    parts = np.broadcast_arrays(*(function(build.take(node, place)) for place in range(node.size)))
    return np.stack(parts, axis=1).reshape(len(parts[0]), *node.shape, *parts[0].shape[1:])


def mode(query: QueryContext, x: Value) -> Value:
    """The most probable value, or the peak of the density, of each element by itself."""
    tensor = maybe_tensor(x)
    if tensor is None or tensor.node.smooth or not tensor.node.size:
        return query.each("Mode", lambda node: _by_element(node, lambda one: _peak(query, one)), x)
    node = query.run.complete(tensor, "the argument of Mode").node
    rows = _by_element(node, lambda element: _likeliest(query, element))
    return with_keys(x if is_keyed(x) else None, Tensor(number(rows, node.kind).node, 0, tensor.labels))


def _likeliest(query: QueryContext, node: Node) -> Array:
    has_family = node.bounds[1] == np.inf and independent_blocks(query, node)
    found = closed_mode(query, node) if has_family else None
    return np.ravel(discrete_mode(query, [node]) if found is None else found)


def _peak(query: QueryContext, node: Node) -> Array:
    if not node.smooth:
        return as_floats(_likeliest(query, node))
    found = closed_mode(query, node)
    if found is None and (
        density := integrated_density(query.posterior, query.substituted(node), query.report)
    ):
        if density.is_whole:
            found = np.array(density.mode())
            query.report.integrated(_PEAK_ERROR)
        else:
            query.report.problems.append(
                "an atom or a narrow spike may be the highest peak; ask for a Median"
            )
    if found is None:
        sample = query.sample(node)
        rows, is_clear = sampled_mode(sample, sample.values[0])
        if not is_clear:
            query.report.problems.append(
                "the draws show no single peak of the density; ask for a Median or an HDI"
            )
        return np.asarray(rows + np.clip(rows[0], *node.bounds) - rows[0])
    if np.isnan(found).any():
        query.report.problems.append("the density has no single maximum; ask for E or Median")
    return query.as_decimal(np.ravel(found))


def highest_density_interval(query: QueryContext, x: Value, mass: Value = 0.95) -> Value:
    """The shortest interval that holds this much probability."""
    if not (isinstance(mass, NUMBERS) and 0 < mass < 1):
        raise PplError("an HDI's mass must be a single constant between 0 and 1", hint="95% is written 0.95")
    tensor = maybe_tensor(x)
    kind = Kind.REAL if tensor is None else max(tensor.node.kind, Kind.INT)
    query.report.rational &= kind < Kind.REAL
    return query.each(
        "HDI", lambda node: _by_element(node, lambda one: _shortest(query, one, float(mass))), x, kind=kind
    )


def _shortest(query: QueryContext, node: Node, mass: float) -> Array:
    if node.smooth:
        marginals = query.marginal(node)
        if marginals is not None and not marginals.has_atoms:
            return _of_density(marginals, mass)[None]
        density = integrated_density(query.posterior, query.substituted(node), query.report)
        if density and density.is_whole:
            return _of_density(density, mass, density.accuracy)[None]
    else:
        outcomes, rows = map(as_floats, query.table(build.flatten(node)))
        if len(rows) == 1:
            order = np.argsort(outcomes[:, 0])
            return shortest_interval(outcomes[order, 0], rows[0, order], mass)[None]
    sample = query.sample(node)
    if min(mass, 1 - mass) * sample.ess < _FEWEST_DRAWS:
        query.report.problems.append("too few draws lie on one side of this interval's ends; raise --ess")
    return sampled_interval(sample, sample.values[0], mass)


def _of_density(marginals: _Continuous, mass: float, accuracy: float = 1e-12) -> Array:
    """Over a grid of lower tails, and then where the density is the same at both ends."""

    def ends(tails: Array) -> Array:
        levels = np.concatenate([tails, np.where(tails < 1 - mass, tails + mass, 1.0)])
        return marginals.quantiles(levels[:, None]).reshape(2, -1)

    tails = np.linspace(0, 1 - mass, 8 * _GRID + 1)
    lower, upper = ends(tails)
    widths = upper - lower
    shortest = np.flatnonzero(widths <= widths.min() * (1 + accuracy))
    best = shortest[len(shortest) // 2]
    on_grid = np.array([lower[best], upper[best]])
    if len(shortest) > 2:
        return on_grid  # the density is flat here
    start, stop = tails[max(best - 1, 0)], tails[min(best + 1, len(tails) - 1)]
    for _ in range(_REFINEMENTS):
        tails = np.linspace(start, stop, _GRID)
        lower, upper = ends(tails[1:-1])
        shrinks = marginals.log_density(lower) < marginals.log_density(upper)
        last = int(np.argmin(np.append(shrinks, False)))
        start, stop = tails[last], tails[last + 1]
    candidates = ends(np.array([start, stop]))
    refined = candidates[:, np.argmin(candidates[1] - candidates[0])]
    return np.asarray(refined if refined[1] - refined[0] <= widths[best] * (1 + accuracy) else on_grid)
