"""The operators that take `given=`, as closed forms in the given value."""

from collections.abc import Callable

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node, as_floats, constant
from ppl.graph.traverse import ancestors
from ppl.inference.conditional_moments import ConditionalMoments
from ppl.interpreter.arithmetic import keyed
from ppl.interpreter.values.arrays import array_of, common_shape
from ppl.interpreter.values.selection import gather
from ppl.interpreter.values.types import Tensor, Value
from ppl.queries import decisions, statistics
from ppl.queries.context import QueryContext


def _each(query: QueryContext, name: str, function: Callable[[Node], Node], x: Value) -> Value:
    return keyed(
        lambda tensor: Tensor(function(query.run.complete(tensor, f"the argument of {name}").node)), name, x
    )


def _probability(query: QueryContext, moments: ConditionalMoments, event: Value, *more: Value) -> Value:
    return _each(query, "P", moments.mean, statistics.all_hold(query, event, *more))


def _expectation(query: QueryContext, moments: ConditionalMoments, x: Value) -> Value:
    return _each(query, "E", moments.mean, x)


def _variance(query: QueryContext, moments: ConditionalMoments, x: Value) -> Value:
    return _each(query, "Var", moments.variance, x)


def _standard_deviation(query: QueryContext, moments: ConditionalMoments, x: Value) -> Value:
    return _each(query, "SD", lambda node: build.sqrt(moments.variance(node)), x)


def _quantile(query: QueryContext, moments: ConditionalMoments, x: Value, q: Value) -> Value:
    level = constant(statistics.levels_of(q, "a quantile's probability"))
    return _each(
        query,
        "Quantile",
        lambda node: moments.quantile(node, level, common_shape([node.shape, level.shape])),
        x,
    )


def _decide(
    query: QueryContext, moments: ConditionalMoments, losses: Value, maximize: Value = False
) -> Value:
    actions, block = decisions.actions_and_losses(query, losses, maximize)
    means = moments.mean(-block if maximize else block)
    if any(
        each.value is not None and np.isnan(as_floats(each.value)).any()
        for each in ancestors([means], through_draws=False)
    ):
        query.report.problems.append(decisions.UNRANKED)
    best, least = constant(0), build.take(means, 0)
    for place in range(1, len(actions)):
        own = build.take(means, place)
        best, least = build.where(build.less(own, least), place, best), build.minimum(own, least)
    return gather(array_of(actions), Tensor(best))


CLOSED_FORMS: dict[str, Callable[..., Value]] = {
    "P": _probability,
    "E": _expectation,
    "Var": _variance,
    "SD": _standard_deviation,
    "Quantile": _quantile,
    "Decide": _decide,
}
