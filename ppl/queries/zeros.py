"""Exact answers of 0 that may only be too small for a float, as `P(x > 40)` is for a standard Normal.

Such a 0 is the nearest float, so it is put to the test only if arithmetic on it tells the difference.
"""

from functools import partial

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.certainty import is_certain, sure_events
from ppl.graph.analysis.comparisons import indexed_inwards, is_impossible
from ppl.graph.node import CONTINUOUS, TRUE, Node, as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, Origin, term
from ppl.graph.traverse import ancestors
from ppl.inference.expectations import Expectations
from ppl.inference.marginals import exact_marginals
from ppl.inference.report import Report
from ppl.queries.context import QueryContext

LEAST_NORMAL = 2.0**-1022  # smaller floats have fewer digits
_MEAN_ERROR = 1e-12  # relative: round-off may leave the mean of a certain value this far from it


def equates_continuous(event: Node) -> bool:
    return any(
        each.op is elementwise.EQUAL and any(arg.smooth for arg in each.args)
        for each in ancestors([event], through_draws=False)
    )


def watch_mean(query: QueryContext, node: Node, rows: Array) -> None:
    """Of a value of one sign, it is truly 0 only if the value always is."""
    lower, upper = node.bounds
    if node.sources and (lower < 0) != (upper > 0) and (places := _vanished(rows)).size:
        query.zeros.append(partial(_can_be_nonzero, query, node, places))


def watch_variance(query: QueryContext, node: Node, rows: Array) -> None:
    """It is truly 0 only if the value never leaves its mean."""
    if node.sources and (places := _vanished(rows)).size:
        query.zeros.append(partial(_can_vary, query, node, places))


def watch_density(query: QueryContext, node: Node, at: Node, rows: Array) -> None:
    if (places := _vanished(rows)).size:
        points = np.broadcast_to(as_floats(at.value), rows.shape[1:]).ravel()
        elements = np.broadcast_to(build.positions(node.shape), rows.shape[1:]).ravel()
        for element in np.unique(elements[places]):
            own = points[places[elements[places] == element]]
            query.zeros.append(partial(_has_density, query, build.take(node, element), own))


def _vanished(rows: Array) -> Array:
    is_exact_float = len(rows) == 1 and rows.dtype != object
    return np.flatnonzero(is_exact_float and np.abs(rows[0]) < LEAST_NORMAL)


def _can_be_nonzero(query: QueryContext, node: Node, places: Array) -> bool:
    """A discrete event is observed, as enumeration weighs evidence in logarithms. A cut may hide it still."""
    nonzero = node if node.kind == Kind.BOOL else build.less(0, build.absolute(node))
    if node.sources & CONTINUOUS:
        own = query.substituted(nonzero)
        events = (indexed_inwards(build.take(own, place)) for place in places.tolist())
        return not (equates_continuous(node) or all(map(is_impossible, events)))
    event = build.reduce(structural.ANY, build.take(nonzero, places))
    terms = [*query.evidence.terms(), term(Condition(Origin()), TRUE, event)]
    return query.engine.is_possible(terms) or (query.engine.truncated and not _is_ruled_out(query, event))


def _can_vary(query: QueryContext, node: Node, places: Array) -> bool:
    if is_certain(node, query.evidence.terms()):
        return False
    mean = as_floats(Expectations(query.posterior, Report()).mean(node)[0])
    distance = build.absolute(node - constant(mean))
    return _can_be_nonzero(query, build.less(constant(_MEAN_ERROR * np.abs(mean)), distance), places)


def _is_ruled_out(query: QueryContext, event: Node) -> bool:
    """By the supports, or by one of the conditions, and so beyond any cut too."""
    conditions = sure_events(query.evidence.terms())
    return any(is_impossible(build.both(event, each)) for each in [TRUE, *conditions])


def _has_density(query: QueryContext, node: Node, points: Array) -> bool:
    marginals = exact_marginals(query.posterior, query.substituted(node), Report())
    return marginals is None or marginals.has_atoms or bool(np.any(marginals.log_density(points) > -np.inf))
