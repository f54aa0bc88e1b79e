"""Probabilities, moments, quantiles, densities and the evidence."""

from fractions import Fraction
from functools import cache, partial

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.comparisons import indexed_inwards, is_impossible
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import is_cut
from ppl.graph.traverse import rebuilt
from ppl.inference import saturation
from ppl.inference.checks import validate
from ppl.inference.report import Report
from ppl.interpreter.arithmetic import compare, keyed, truth
from ppl.interpreter.values.arrays import common_shape, known, lifted, maybe_tensor, numbers
from ppl.interpreter.values.types import NUMBERS, Tensor, Value, shown_shape, simplified
from ppl.queries.context import QueryContext, number
from ppl.queries.zeros import equates_continuous, watch_density, watch_mean, watch_variance

_NEARLY_SURE = 1e-5
# How far an infinite support is followed for the complement of a probability that seems to be 1.
_SURE = 1e-50
_FAR = 1e6  # nearer to zero than this, an offset costs a spread of 1 fewer than six digits
_RARE, _MOST_RARE_EVENTS = 0.005, 8


def _chance(query: QueryContext, event: Node) -> Array:
    """Where draws leave a small probability in doubt, subset simulation closes in on the event."""
    report = query.report
    said, khat = len(report.problems), report.khat
    rows = query.expectations.mean(event, relative=True)
    if len(report.problems) == said or event.size > _MOST_RARE_EVENTS or not np.any(rows[0] < _RARE):
        return rows
    if not np.any(rows) and is_impossible(indexed_inwards(event)):
        del report.problems[said:]
        return rows
    if saturation.PROBLEMS.intersection(report.problems[said:]):
        return rows  # closing in would meet the same floats
    if query.run.endings or any(map(is_cut, query.evidence.terms())):
        return rows  # the event may lie in the rounds of a loop that were cut off
    if event.shape:
        del report.problems[said:]
        parts = [_chance(query, indexed_inwards(build.take(event, place))) for place in range(event.size)]
        return np.stack(np.broadcast_arrays(*map(as_floats, parts)), axis=1).reshape(-1, *event.shape)
    from ppl.inference.rare_events.probability import rare_probability

    own = Report()
    found = rare_probability(query.posterior, query.substituted(event), own)
    if found is None:
        return rows
    report.problems[said:], report.khat = [], khat
    report.include(own)
    return found


def probability(query: QueryContext, event: Value, *more: Value) -> Value:
    """The probability that all the conditions hold. It takes given=."""

    def chance(node: Node) -> Array:
        rows = _chance(query, node)
        watch_mean(query, node, rows)
        if not np.any(rows[0]) and equates_continuous(node):
            query.run.warn(
                "a continuous value equals any one number with probability 0; "
                "Density(x, at) gives its density"
            )
        if rows.dtype == object or len(rows) > 1:
            return rows
        if not node.shape and node.sources and rows[0] > 1 - _NEARLY_SURE:
            # As a fraction, it leaves `1 - P(...)` all of its digits.
            rarest, rest = query.report.rarest, query.expectations.mean(build.negation(node))
            query.report.rarest = min(rarest, max(query.report.rarest, _SURE))
            watch_mean(query, build.negation(node), rest)
            if len(rest) == 1 and 0 < rest[0] < 2 * _NEARLY_SURE:
                return np.array([1 - Fraction(rest[0])], object)
        return np.clip(rows, 0, 1)

    return query.each("P", chance, all_hold(query, event, *more))


def all_hold(query: QueryContext, event: Value, *more: Value) -> Value:
    def conjunction(*tensors: Tensor) -> Tensor:
        whole = truth(query.run, tensors[0])
        for other in tensors[1:]:
            whole = lifted(build.both, whole, truth(query.run, other))
        return whole

    checked = len(query.run.checks)
    whole = keyed(conjunction, "P", event, *more)
    validate(query.engine, query.run.checks[checked:])
    return whole


def _mean(query: QueryContext, node: Node) -> Array:
    rows = query.expectations.mean(node)
    watch_mean(query, node, rows)
    return rows


def expectation(query: QueryContext, x: Value) -> Value:
    """The mean. It takes given=."""
    return query.each("E", partial(_mean, query), x)


def _without_offset(node: Node) -> Node:
    """A far constant, such as the epoch of a time, leaves a spread as it is but would cost its digits."""

    @cache
    def centred(term: Node) -> Node:
        if _is_far(term):
            return build.zeros(term.shape)
        return rebuilt(term, [centred(arg) for arg in term.args]) if term.op.signs else term

    return centred(node)


def _is_far(term: Node) -> bool:
    return not term.sources and term.missing is None and _FAR < max(map(abs, term.bounds)) < np.inf


def _variance(query: QueryContext, node: Node) -> Array:
    centred = _without_offset(node)
    rows = query.expectations.variance(centred)
    watch_variance(query, centred, rows)
    return rows if rows.dtype == object else np.maximum(rows, 0.0)


def variance(query: QueryContext, x: Value) -> Value:
    """The variance. It takes given=."""
    return query.each("Var", partial(_variance, query), x)


def deviations(query: QueryContext, node: Node) -> Array:
    return np.sqrt(as_floats(_variance(query, node)))


def standard_deviation(query: QueryContext, x: Value) -> Value:
    """The standard deviation. It takes given=."""
    return query.each("SD", lambda node: query.as_decimal(deviations(query, node)), x)


def _matrix(query: QueryContext, x: Value, name: str) -> Array:
    vector = numbers(x, name)
    if vector.ndim != 1:
        raise PplError(
            f"{name} of one value needs a vector, but this is {shown_shape(vector.shape)}",
            hint=f"write {name}(x, y)",
        )
    return query.expectations.covariance_matrix(_without_offset(vector.node))


def _covariance(query: QueryContext, a: Node, b: Node) -> Array:
    common_shape([a.shape, b.shape])
    centred = {node: _without_offset(node) for node in (a, b)}
    return query.expectations.covariance(centred[a], centred[b])


def covariance(query: QueryContext, x: Value, y: Value = None) -> Value:
    """The covariance of two values, or the covariance matrix of a vector."""
    if y is None:
        return number(_matrix(query, x, "Cov"))
    return query.each("Cov", lambda a, b: _covariance(query, a, b), x, y)


def correlation(query: QueryContext, x: Value, y: Value = None) -> Value:
    """The correlation of two values, or the correlation matrix of a vector."""

    def of_pair(a: Node, b: Node) -> Array:
        rows = query.as_decimal(_covariance(query, a, b))
        spread = (build.broadcast(_without_offset(node), rows.shape[1:]) for node in (a, b))
        first, second = (deviations(query, node) for node in spread)
        return _scaled(rows, first * second)

    if y is not None:
        return query.each("Corr", of_pair, x, y)
    matrix = query.as_decimal(_matrix(query, x, "Corr"))
    sds = np.sqrt(np.diagonal(matrix, axis1=1, axis2=2))
    return number(_scaled(matrix, sds[:, None] * sds[..., None]))


def _scaled(covariances: Array, products: Array) -> Array:
    return np.where((products > 0) & (products < np.inf), np.clip(covariances / products, -1, 1), np.nan)


def levels_of(value: Value, purpose: str) -> Array:
    levels = as_floats(known(numbers(value, purpose), purpose).node.value)
    if not np.all((levels >= 0) & (levels <= 1)):
        raise PplError(f"{purpose} must be between 0 and 1", hint="95% is written 0.95")
    return levels


def _kind(x: Value) -> Kind:
    tensor = maybe_tensor(x)
    return Kind.REAL if tensor is None else max(tensor.node.kind, Kind.INT)


def quantile(query: QueryContext, x: Value, q: Value) -> Value:
    """The least value whose cumulative probability reaches q. It takes given=."""
    levels = levels_of(q, "a quantile's probability")

    def at_levels(node: Node) -> Array:
        shape = common_shape([node.shape, levels.shape])
        if node.size > 1:
            node = build.broadcast(node, shape)
        rows = query.quantiles(node, np.broadcast_to(levels, shape).reshape(-1, max(1, node.size)))
        return rows.reshape(len(rows), *shape)

    return query.each("Quantile", at_levels, x, kind=_kind(x))


def median(query: QueryContext, x: Value) -> Value:
    """The middle of the distribution."""
    return quantile(query, x, 0.5)


def interval(query: QueryContext, x: Value, mass: Value = 0.95) -> Value:
    """The central interval that holds this much probability."""
    if not isinstance(mass, NUMBERS):
        raise PplError("an interval's mass must be a single constant number")
    tail = (1 - levels_of(mass, "an interval's mass")) / 2

    def ends(node: Node) -> Array:
        rows = query.quantiles(node, np.broadcast_to([[tail], [1 - tail]], (2, node.size)))
        return rows.swapaxes(1, 2).reshape(len(rows), *node.shape, 2)

    return query.each("Interval", ends, x, kind=_kind(x))


def density(query: QueryContext, x: Value, at: Value) -> Value:
    """The density at a value, or the mass there if x is discrete."""
    tensor = None if type(x) is tuple else maybe_tensor(x)
    if tensor is None or not tensor.node.smooth:
        if isinstance(x, tuple | list) and any(isinstance(part, Tensor) and part.node.smooth for part in x):
            raise PplError(
                "Density goes element by element", hint="ask for each value's density, or use an array"
            )
        return query.each("Density", partial(_mean, query), compare(query.run, "==", x, at))

    def of_node(node: Node, point: Node) -> Array:
        common_shape([node.shape, point.shape])
        rows = query.expectations.density(node, known(Tensor(point), "the place of a Density").node)
        watch_density(query, node, point, rows)
        return rows

    return query.each("Density", of_node, x, at)


def log_evidence(query: QueryContext) -> Value:
    """The log marginal likelihood of all the observations."""
    if query.run.improper:
        origin = query.run.improper[0]
        raise PplError(
            f"there is no marginal likelihood under an improper prior: `{origin.name or 'a draw'}` is Flat",
            hint="give it a proper prior",
        )
    own = Report()
    rows = query.as_decimal(query.posterior.log_evidence(own))
    own.integration_error /= abs(rows[0]) or 1.0  # the evidence's relative error is its log's absolute one
    query.report.include(own)
    return simplified(number(rows))
