"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""

from typing import NamedTuple

import numpy as np

from ppl.clock import tick
from ppl.distributions.family import Position
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.comparisons import inequality
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.ops.elementwise import COMPARISONS, SELECT
from ppl.graph.ops.identities import same
from ppl.graph.stochastic import Factor, Observe
from ppl.graph.traverse import ancestors, dependence
from ppl.inference.estimators.pareto import khat_limit, smoothed
from ppl.inference.estimators.weighted_sample import WeightedSample
from ppl.inference.estimators.weights import GROUPS, jackknife_means, relative
from ppl.inference.prior_sampling import prior_draws
from ppl.inference.streams import Stream
from ppl.interpreter.values.types import Value, plain, simplified
from ppl.queries.context import QueryContext, number
from ppl.queries.observed_rows import Rows, merged_rows, rows_of
from ppl.queries.summed_rows import can_be_summed, choices, summed_sample

_LISTED_ROWS = 8
_PRIOR_DRAWS = 1000
_RARE = 0.005  # a few draws in a thousand, which is too few to weigh


class LeaveOneOut(NamedTuple):
    rows: Array  # each observed row's log predictive density, along the last axis
    names: Array  # of each row
    data: dict[str, list[object]]  # what was observed, by name


def loo(query: QueryContext) -> Value:
    """The sum of each observed row's log predictive density given the other rows. Higher is better."""
    return simplified(number(leave_one_out(query).rows.sum(axis=1)))


def leave_one_out(query: QueryContext) -> LeaveOneOut:
    observed, report = _observed(query), query.report
    densities = build.join([each.log_likelihood.node for each in observed])
    report.rational, data = False, dict[str, list[object]]()
    for each in observed:
        cells = plain(each.data.node.value.ravel(), each.data.node.kind, each.data.labels)
        data.setdefault(each.name, []).extend(cells)
    names = np.repeat([each.name for each in observed], [len(each.places) for each in observed])
    if not densities.sources:
        return LeaveOneOut(np.asarray(densities.value, float)[None], names, data)
    sample = summed_sample(query, densities)
    scores, shapes = zip(*(_left_out(sample, column) for column in sample.values[0].T))
    if np.isfinite(worst := max(shapes)):
        report.sampled(None, worst)
    if (doubtful := np.flatnonzero(np.array(shapes) > khat_limit(len(sample.weights)))).size:
        report.problems.append(
            f"the posterior moves too far when {_listed(observed, doubtful)} left out "
            f"(Pareto k-hat up to {worst:.2f}); fit again without each, or use heavier tails"
        )
    if any(_can_rule_out(each.log_likelihood.node, query) for each in observed):
        report.problems.append(
            "a row can rule some values of the variables out, so the posterior without it has values that "
            "no draw shows; fit again without each row"
        )
    if _fixes_a_comparison(densities, query):
        report.problems.append(
            "a row all but fixes a comparison of a vector or of a draw with a Flat prior, so the posterior "
            "without it may have values that no draw shows; use proper priors on single numbers"
        )
    if any(map(_has_no_rows, query.evidence.terms())):
        query.run.warn(
            "LOO leaves out only data that `observe ... ~` has on its left; "
            "a `factor`, or a random value there, counts as part of the prior"
        )
    return LeaveOneOut(np.stack(scores, axis=1), names, data)


def _has_no_rows(term: Node) -> bool:
    if isinstance(term.op, Observe):
        return bool(term.args[1].sources)
    return isinstance(term.op, Factor) and not term.op.of_prior


def _observed(query: QueryContext) -> list[Rows]:
    written = query.run.observed
    guarded = dict.fromkeys(each.name for each in written if each.kept.node.sources)
    found = [rows_of(query.run, each) for each in written if each.name not in guarded]
    found += [merged_rows(query, [each for each in written if each.name == name]) for name in guarded]
    observed = [each for each in found if each.data.node.size]
    if not observed:
        raise PplError("LOO needs rows to leave out, but no data is observed", hint="write observe y ~ D")
    return observed


def _left_out(sample: WeightedSample, log_likelihood: Array) -> tuple[Array, float]:
    """One row's score as rows, and the Pareto shape of its weights."""
    tick()
    if not np.isfinite(log_likelihood).all():
        return np.full(GROUPS + 1, np.nan), np.inf
    weights, shape = smoothed(relative(np.log(sample.weights) - log_likelihood))
    peak = log_likelihood.max()
    sums = np.bincount(sample.groups, weights * np.exp(log_likelihood - peak), GROUPS)
    return np.log(jackknife_means(sums, np.bincount(sample.groups, weights, GROUPS))) + peak, shape


def _can_rule_out(density: Node, query: QueryContext) -> bool:
    """Whether the likelihood is zero for some values of the variables, which weights cannot bring back."""
    for node in ancestors([density], through_draws=False):
        if isinstance(node.op, Observe):
            ends = node.op.family.lower_end, node.op.family.upper_end
            if any(isinstance(end, Position) and node.args[2 + end.at].sources for end in ends):
                return True
    if density.smooth or not density.sources:  # for continuous variables, -inf would only be overflow
        return False
    generator = query.posterior.generator(Stream.OUTSIDE_SUPPORT)
    return bool(np.isneginf(prior_draws([density], _PRIOR_DRAWS, generator)[0]).any())


def _is_a_clamp(node: Node) -> bool:
    """As `a if a > b else b` is. It is a `max`, with no jump for a value to hide behind."""
    if node.op is not SELECT or (sides := inequality(node.args[0])) is None:
        return False
    return any(all(map(same, sides[:2], branches)) for branches in (node.args[1:], node.args[:0:-1]))


def _fixes_a_comparison(density: Node, query: QueryContext) -> bool:
    """Of a continuous draw that cannot be summed out."""
    unsummed = {each for each in choices(density) if each.smooth and not can_be_summed(each)}
    reads_one = dependence(unsummed.__contains__, through_draws=False)
    steps = ancestors([density], through_draws=False)
    read = {arg for each in steps for arg in (each.args[1:] if _is_a_clamp(each) else each.args)}
    tests = [each for each in steps if each.op in COMPARISONS and each in read and reads_one(each)]
    if not tests:
        return False
    sample = query.posterior.weighted_sample(query.posterior.substituted(tests, query.report), query.report)
    chances = [np.tensordot(sample.weights, each, 1) for each in sample.values]
    return any(np.any(np.minimum(each, 1 - each) < _RARE) for each in chances)


def _listed(observed: list[Rows], places: Array) -> str:
    """As a data file counts its rows: from 1, and with the missing ones."""
    names, counts = list[str](), dict[str, int]()
    has_several = len({each.name for each in observed}) > 1
    for each in observed:
        start = counts.get(each.name, 0)
        names += [f"{start + row + 1}" + f" of `{each.name}`" * has_several for row in each.places]
        counts[each.name] = start + each.total
    listed = ", ".join(names[place] for place in places[:_LISTED_ROWS])
    more = f" or {len(places) - _LISTED_ROWS:,} more" if len(places) > _LISTED_ROWS else ""
    return f"row {listed} is" if len(places) == 1 else f"any of rows {listed}{more} is"
