"""The joint posterior of a few nodes, written as a small model of its own: the forward message of a filter.

Its size does not depend on the evidence that it sums up. It is exact, or else it is declined. An infinite
support that it sums over is cut as in any enumeration, more deeply in each execution.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import Affines, DeclinedError
from ppl.graph.analysis.components import connected_components, sources_of
from ppl.graph.node import DISCRETE, ONE, TRUE, ZERO, Node, as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops.structural import ALL, ANY
from ppl.graph.stochastic import Origin, Term, condition_like, draw, origin_of
from ppl.graph.traverse import ancestors, direct_draws, draws_under
from ppl.inference.conjugacy.rewriting import factor, is_normal
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.wording import titles

_MOST_STATES = 2**14
_MOST_CORRELATED = 200  # Gaussian elements whose dense factor is still cheap to carry
_MOST_STEPS = 8  # between a conjugate draw and each node that is carried as a function of it
_LEAST_CHANCE = 1e-250  # a smaller probability may have lost digits, or underflowed


class Message(NamedTuple):
    """The terms include the marginal likelihood of all the evidence that they stand for."""

    replacements: dict[Node, Node]
    terms: list[Node]
    truncated: bool


def message(posterior: FactoredPosterior, nodes: Sequence[Node], latest: Node) -> Message:
    """Raises DeclinedError or IntractableError if there is no small form. `latest` is the last term."""
    if posterior.plan.numerical:
        raise DeclinedError
    values = {node: posterior.plan.rewriting.substitute(node) for node in nodes}
    compact: dict[Node, Node] = {}
    terms = [factor(constant(posterior.exact.log_evidence), latest)]
    for part in connected_components([*dict.fromkeys(values.values()), *posterior.exact.terms]):
        own = [each for each in part if not isinstance(each.op, Term)]
        weights = [each for each in part if isinstance(each.op, Term)]
        if not sources_of(own):
            continue
        if sources_of(own) == DISCRETE:
            whole, weight = _tabulated(posterior, own, weights)
            terms.append(weight)
        elif not all(posterior.is_free(each) and not sources_of(each.args) for each in draws_under(own)):
            raise DeclinedError
        elif (gaussian := _gaussian(own)) is not None:
            whole = gaussian
        elif sum(bool(each.sources) for each in ancestors(own)) <= _MOST_STEPS * len(own):
            continue
        else:
            raise DeclinedError
        compact.update(zip(own, whole))
    replacements = {node: compact.get(value, value) for node, value in values.items()}
    return Message(replacements, terms, posterior.exact.truncated)


def _origin(nodes: Sequence[Node]) -> Origin:
    draws = direct_draws(nodes)
    return origin_of(draws[0])._replace(name=titles(draws) if len(nodes) > 1 else origin_of(draws[-1]).name)


def _places(nodes: Sequence[Node]) -> list[Array]:
    """Of each node's elements, when the nodes are joined."""
    starts = np.cumsum([0, *(each.size for each in nodes)])
    return [start + build.positions(each.shape) for start, each in zip(starts, nodes)]


def _gaussian(nodes: Sequence[Node]) -> list[Node] | None:
    """A mean plus a matrix times no more noise than there are elements, as in a square-root Kalman filter."""
    if not all(map(is_normal, draws_under(nodes))):
        return None
    affines, joined = Affines(lambda node: bool(node.sources)), build.join(nodes)
    offset, entries = affines.of(joined)
    if not all(map(is_normal, affines.leaves)) or not len(entries.rows):
        return None
    means, sds = (
        build.join([build.broadcast(leaf.args[position], leaf.shape) for leaf in affines.leaves])
        for position in (0, 1)
    )
    mean = offset + entries.times(means, joined.size)
    used, columns = np.unique(entries.columns, return_inverse=True)
    root = entries._replace(columns=columns, weights=entries.weights * build.take(sds, entries.columns))
    width = min(len(used), joined.size)
    noise = draw(FAMILIES["Normal"], [ZERO, ONE], (width,), _origin(nodes))
    if len(used) == width:
        whole = mean + root.times(noise, joined.size)
    elif width <= _MOST_CORRELATED:
        upper = np.linalg.qr(as_floats(root.dense(width, len(used)).value).T, mode="r")
        whole = mean + build.matvec(constant(np.transpose(upper)), noise)
    else:
        raise DeclinedError
    return [build.take(whole, at) for at in _places(nodes)]


def _tabulated(
    posterior: FactoredPosterior, nodes: Sequence[Node], terms: Sequence[Node]
) -> tuple[list[Node], Node]:
    """The nodes as lookups by one uniform draw of their joint state, and the term that weighs that draw."""
    spans = [each.bounds[1] - each.bounds[0] + 1 for each in nodes]
    bits = sum(each.size * math.log2(span) for each, span in zip(nodes, spans))
    if any(each.kind == Kind.REAL for each in nodes) or not bits <= math.log2(_MOST_STATES):
        raise DeclinedError
    outcomes, logs = _log_probabilities(posterior, build.join(nodes), terms)
    count = len(outcomes)
    state = draw(FAMILIES["Categorical"], [constant(np.full(count, 1 / count))], (), _origin(nodes))
    tables = (constant(outcomes[:, at], each.kind) for each, at in zip(nodes, _places(nodes)))
    weight = factor(build.pick(constant(logs + math.log(count)), state), state)
    return [build.pick(table, state) for table in tables], weight


def _log_probabilities(
    posterior: FactoredPosterior, vector: Node, terms: Sequence[Node]
) -> tuple[Array, Array]:
    """The possible values of a vector, one a row, and the logs of their probabilities.

    Later evidence may revive a value whose probability underflows. So the likely values are ruled out,
    and the rest are weighed against each other, until none is left.
    """
    context, (lower, upper) = posterior.context._replace(draws=list), vector.bounds
    place = draws_under([vector])[0]

    outcomes, chances = posterior.exact.joint(vector)
    outcomes, logs = outcomes[chances > _LEAST_CHANCE], np.log(chances[chances > _LEAST_CHANCE])
    total = None
    while math.log(len(outcomes)) < vector.size * math.log(upper - lower + 1) - 1e-9:
        matches = build.reduce(ALL, build.equal(vector, constant(outcomes, Kind.INT)))
        is_new = build.negation(build.reduce(ANY, matches))
        rest = context.solver([*terms, condition_like(place, TRUE, is_new)])
        is_possible = rest.log_evidence > -math.inf  # first, since summing is what shows a cut
        if rest.truncated and not posterior.exact.truncated:
            raise DeclinedError
        if not is_possible:
            break
        total = context.solver(terms).log_evidence if total is None else total
        others, chances = rest.joint(vector)
        likely = chances > _LEAST_CHANCE
        outcomes = np.concatenate([outcomes, others[likely]])
        logs = np.concatenate([logs, np.log(chances[likely]) + (rest.log_evidence - total)])
    return outcomes, logs
