"""A summary of a random value's distribution: its table, statistics and closed form."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ppl.distributions.family import literal
from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.certainty import is_certain
from ppl.graph.node import Node, as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops.linear_algebra import Cholesky
from ppl.inference.enumeration.lowering.supports import bits_of
from ppl.inference.estimators.weights import standard_error
from ppl.inference.marginals import Marginals, MixturePart, exact_marginals
from ppl.inference.numerical_marginals import integrated_summary
from ppl.inference.report import Report
from ppl.inference.sampled_estimates import summary_mean
from ppl.inference.symbolic.text import written
from ppl.interpreter.values.types import Map, Tensor, Value, plain, shown
from ppl.queries.context import QueryContext, flattened, leaves, restructured
from ppl.queries.forms import gaussian, independent_blocks
from ppl.queries.records import Fields, as_fraction, as_numbers, as_written
from ppl.queries.statistics import deviations

_LEVELS = np.array([[0.5], [0.025], [0.975]])
_MOST_WRITTEN = 24
_JOINT_BITS, _LONGEST_TABLE = 10, 10_000
_NEGLIGIBLE = 1e-18  # where the table of an infinite support ends


def distribution_fields(query: QueryContext, value: Value) -> Fields:
    parts, node = leaves(value), flattened(value)
    for leaf in parts:
        query.run.complete(leaf, "this query")
    query.note_question("", parts)
    fields: Fields = {}
    numeric = all(leaf.labels is None for leaf in parts)
    single = all(not leaf.shape for leaf in parts) and type(value) not in (Map, list)
    if not node.smooth and (single or bits_of([query.substituted(node)]) <= _JOINT_BITS):
        fields = _table(query, value, node, needed=single)
    fields = fields | _statistics(query, value, node) if numeric else fields or _label_chances(query, value)
    return fields | _pair(query, parts) if single and len(parts) == 2 else fields


def _pair(query: QueryContext, parts: list[Tensor]) -> Fields:
    """Its draws are made only if it is plotted."""
    bound = reversed(query.run.top.names.items())  # so that the first of two names wins
    names = {each.node: name for name, each in bound if isinstance(each, Tensor)}
    posterior = query.posterior

    def draws(count: int) -> tuple[list[Array], list[str]]:
        report = Report()
        sample = posterior.weighted_sample(
            posterior.substituted([each.node for each in parts], report), report, count
        )
        return [
            np.array(as_written(values, leaf)) for values, leaf in zip(sample.values, parts)
        ], report.problems

    return {"pair_names": tuple(names.get(each.node, "") for each in parts), "pair_draws": draws}


def _table(query: QueryContext, value: Value, node: Node, needed: bool) -> Fields:
    wide = node.size == 1 and node.bounds[1] - node.bounds[0] > _LONGEST_TABLE
    counted = _counts(query, node) if wide else None
    if counted is not None or needed:
        outcomes, rows = counted or query.table(node)
    else:
        exact, steps = None, len(query.report.steps)
        with suppress(PplError):
            exact = query.exact_table(node)
        if exact is None:
            del query.report.steps[steps:]
            return {}
        outcomes, rows = exact[0], exact[1][None]
    if not 0 < len(outcomes) <= _LONGEST_TABLE * (10 if len(rows) == 1 else 0.1):
        return {}
    chances = as_floats(rows[0])
    if type(value) is Tensor and not value.shape:
        values = as_written(outcomes[:, 0], value)
    else:
        values = [restructured(value, outcome, as_written) for outcome in outcomes]
    kept = np.flatnonzero(chances > (_NEGLIGIBLE if query.report.truncated else 0)).tolist()
    query.report.rarest = min(query.report.rarest, chances[kept].min(initial=1))
    kept.sort(key=lambda row: _sort_key(values[row]))
    fields: Fields = {"table": [[values[row], float(chances[row])] for row in kept]}
    if len(rows) > 1:
        least = 1 / query.report.ess if len(outcomes) == 1 and query.report.ess else 0  # for one unseen
        fields["table_errors"] = np.maximum(standard_error(rows), least)[kept].tolist()
    elif rows.dtype == object and not query.report.truncated:
        fields["table_fractions"] = [as_fraction(rows[0, row]) for row in kept]
    return fields


def _counts(query: QueryContext, node: Node) -> tuple[Array, Array] | None:
    """The part of a long table that matters, from its closed form; no rows if that is long too."""
    marginals = exact_marginals(query.posterior, query.substituted(node), Report())
    form = marginals.standard() if marginals else None
    if form is None or not form[0].whole:
        return None
    family, parameters = form
    first, most, last = family.quantile(np.array([_NEGLIGIBLE, 1 - 1e-6, 1 - 1e-15]), *parameters)
    listable = most < 2**53 and most - first < _LONGEST_TABLE
    outcomes = first + np.arange(min(_LONGEST_TABLE, last + 1 - first) if listable else 0)
    return outcomes[:, None], np.exp(family.log_density(outcomes, *parameters))[None]


def _sort_key(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return 2, [_sort_key(item) for item in (value.values() if isinstance(value, dict) else value)]
    return isinstance(value, str), value


def _label_chances(query: QueryContext, value: Value) -> Fields:
    """The mean of a string is the probability of each of its values."""
    parts = leaves(value)
    indicators = [
        leaf.node
        if leaf.labels is None
        else build.equal(build.unsqueeze(leaf.node), constant(np.arange(len(leaf.labels))))
        for leaf in parts
    ]
    rows = as_floats(query.expectations.mean(build.join(indicators)))

    def shaped(flat: Array) -> Any:
        pieces = iter(np.split(flat, np.cumsum([each.size for each in indicators])))

        def labelled(_: Array, leaf: Tensor) -> Any:
            piece = next(pieces)
            if leaf.labels is None:
                return piece.reshape(leaf.shape).tolist()
            maps = [dict(zip(leaf.labels, row)) for row in piece.reshape(-1, len(leaf.labels)).tolist()]
            return np.array(maps, object).reshape(leaf.shape).tolist()

        return restructured(value, np.zeros(len(flat)), labelled)

    return {"mean": shaped(rows[0])} | ({"mcse": shaped(standard_error(rows))} if len(rows) > 1 else {})


def _statistics(query: QueryContext, value: Value, node: Node) -> Fields:
    posterior, report, substituted = query.posterior, query.report, query.substituted(node)
    levels = np.broadcast_to(_LEVELS, (3, node.size))
    marginals = exact_marginals(posterior, substituted, report)
    fields: Fields = {}
    histogram: Callable[[Array], Array]
    if marginals is None and node.kind == Kind.BOOL and report.method != "importance":
        chances = query.expectations.mean(node)
        if len(chances) > 1 and node.size > 1:
            return _of_sampled_events(value, chances)
        marginals = _of_events(chances)
    if marginals is None and (integrated := integrated_summary(posterior, substituted, levels, report)):
        means, sds, quantiles, histogram = integrated
    elif marginals is None:
        sample = posterior.weighted_sample([substituted], report)
        (x,) = sample.values
        if node.smooth or node.bounds[1] - node.bounds[0] == np.inf:
            sample.check_tail(x, report)
        is_fixed = np.all(x == x[0]) and is_certain(node, query.evidence.terms())
        means = sample.mean(x) if is_fixed else summary_mean(substituted, sample, report)
        sds = np.sqrt(sample.weights @ (x - means[0]) ** 2)
        quantiles = sample.quantiles(x, levels, errors=False)[0]
        fields["mcse"] = restructured(value, standard_error(means), as_numbers)

        def histogram(edges: Array) -> Array:
            return np.histogram(x[:, 0], edges, weights=sample.weights)[0]
    else:
        exact = marginals
        means, sds = query.expectations.mean(node), deviations(query, node)[0]
        quantiles = exact.quantiles(levels)
        fields |= _closed_form(query, value, node, exact)
        if len(means) > 1:
            fields["mcse"] = restructured(value, standard_error(means), as_numbers)

        def histogram(edges: Array) -> Array:
            with np.errstate(all="ignore"):
                return np.diff(exact.tail(np.asarray(edges, float)[:, None])[:, 0])

    if marginals is None:
        query.expectations.check_moments(node, substituted)

    def whole_if_so(values: Array, leaf: Tensor) -> Any:
        return plain(values, max(leaf.node.kind, Kind.INT))

    if node.size == 1 and node.smooth:
        fields["histogram"] = histogram
    return fields | {
        "mean": restructured(value, means[0], as_numbers),
        "sd": restructured(value, sds, as_numbers),
        "median": restructured(value, quantiles[0], whole_if_so),
        "interval": restructured(value, quantiles[1:].T, whole_if_so),
    }


def _of_sampled_events(value: Value, rows: Array) -> Fields:
    """An event's probability tells all about it, so no more draws are needed."""
    chances = np.clip(rows[0], 0, 1)
    quantiles = (1 - chances < _LEVELS).astype(int)
    return {
        "mean": restructured(value, chances, as_numbers),
        "mcse": restructured(value, standard_error(rows), as_numbers),
        "sd": restructured(value, np.sqrt(chances * (1 - chances)), as_numbers),
        "median": restructured(value, quantiles[0], lambda whole, _: whole.tolist()),
        "interval": restructured(value, quantiles[1:].T, lambda whole, _: whole.tolist()),
    }


def _of_events(chances: Array) -> Marginals | None:
    if len(chances) > 1:
        return None
    size = chances.shape[1]
    weights, values = np.concatenate([1 - chances[0], chances[0]]), np.repeat([0.0, 1.0], size)
    return Marginals(
        [MixturePart(np.tile(np.arange(size), 2), weights, values, values, 1.0, None, []).only(weights > 0)],
        size,
    )


def _closed_form(query: QueryContext, value: Value, node: Node, marginals: Marginals) -> Fields:
    if node.size > _MOST_WRITTEN or type(value) is tuple:
        return {}
    shape = leaves(value)[0].shape if len(leaves(value)) == 1 else None
    blocks = independent_blocks(query, node)
    form, text = None, None
    if type(value) is Map and not value.is_array:
        if not blocks or len(blocks) > 1 or not blocks[0].family.simplex or shape != (node.size,):
            return {}
        alphas = zip(value.key_list(), blocks[0].parameters[0].ravel())
        entries = ", ".join(f"{shown(key)}: {literal(alpha)}" for key, alpha in alphas)
        return {"closed_form": f"Dirichlet({{{entries}}})"}
    if blocks is not None and len(blocks) == 1 and shape is not None and np.all(np.diff(blocks[0].at) > 0):
        family = blocks[0].family
        copies = shape[: len(shape) - family.event_rank]
        cores = [each.shape[each.ndim - rank :] for each, rank in zip(blocks[0].parameters, family.ranks)]
        count = int(np.prod(copies))
        if len(shape) >= family.event_rank and (not family.categorical or leaves(value)[0].labels is None):
            form = (
                family,
                [
                    np.broadcast_to(p, (count, *core)).reshape(copies + core)
                    for p, core in zip(blocks[0].parameters, cores)
                ],
            )
    elif shape == ():
        if node.kind == Kind.INT and all(part.family is None for part in marginals.parts):
            named = exact_marginals(query.posterior, query.substituted(node), Report(), listed=False)
            marginals = named if named and named.standard() else marginals
        text, single = marginals.text(), marginals.standard()
        form = single and (single[0], [each[0] for each in single[1]])
    elif shape == (node.size,) and node.smooth and (moments := gaussian(query, node)):
        return {
            "closed_form": f"MultivariateNormal({literal(moments[0])}, {literal(moments[1])})",
            "to_scipy": lambda: FAMILIES["MultivariateNormal"].to_scipy(
                moments[0], Cholesky().value(moments[1])
            ),
        }
    if form is None:
        return {"closed_form": text}
    family, parameters = form
    return {"closed_form": written(family, parameters), "to_scipy": lambda: family.to_scipy(*parameters)}
