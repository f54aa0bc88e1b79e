"""A check of leave-one-out scores where discrete variables can change only several at a time.

Summing one of them out then brings no value back. So the other variables are held at a few of their draws,
and each row's mean weight is found by enumerating all the discrete ones, with any that are only compared.
It should not keep exceeding the weights that the draws gave.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import numpy as np

from ppl.distributions.numerics.special import logsumexp
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.evidence import NO_EVIDENCE, Evidence
from ppl.graph.node import Node, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.stochastic import Factor, Origin, family_of, log_density, term
from ppl.graph.traverse import Substitution, draws_under
from ppl.inference.engine import Engine
from ppl.inference.expectations import Expectations
from ppl.inference.quadrature.nested import smooth_parents
from ppl.inference.report import Report
from ppl.queries.context import QueryContext

HIDDEN = 0.2  # a change in a row's score that is more than chance
_TRIALS = 8  # chance seldom makes one row's weight too large in so many
_REACH = 300.0  # nats from a row's score; a state that is less likely must not underflow


def log_prior(draw: Node) -> Node:
    family = family_of(draw)
    return build.broadcast(log_density(family, draw, draw.args), draw.shape[: draw.ndim - family.event_rank])


def scores_of(likelihoods: Array, weights: Array) -> Array:
    """Each row's, by plain importance sampling."""
    kept = weights > 0
    return -logsumexp(np.log(weights[kept, None]) - likelihoods[kept], axis=0)


def hides_states(
    query: QueryContext,
    densities: Node,
    states: Sequence[Node],
    given: Mapping[Node, Array],
    likelihoods: Array,
    weights: Array,
) -> bool:
    """`given` has the draws of all the variables, and `likelihoods` the rows' in each. True if unsure."""
    smooth = smooth_parents([*query.evidence.terms(), *(arg for each in given for arg in each.args)])
    plain = [each for each in given if family_of(each).proper and not family_of(each).event_rank]
    compared = [each for each in plain if each.smooth and each not in smooth]
    for free in ([*states, *compared], states) if compared else [states]:
        with suppress(PplError):
            return _keeps_exceeding(query, densities, free, given, likelihoods, weights)
    return True


def _keeps_exceeding(
    query: QueryContext,
    densities: Node,
    states: Sequence[Node],
    given: Mapping[Node, Array],
    likelihoods: Array,
    weights: Array,
) -> bool:
    scores = scores_of(likelihoods, weights)
    if sum(each.size for each in states) < 2 or not np.isfinite(scores).all():
        return False
    options = replace(query.engine.context.options, method="exact", fractions=False)
    engine = Engine(query.engine.context._replace(options=options, draws=list))
    held = [each for each in given if each not in states]
    priors = [log_prior(each) for each in held if not set(draws_under(each.args)).isdisjoint(states)]
    terms = [*query.evidence.terms(), *map(_factor, priors)]
    is_suspect = np.ones(len(scores), bool)
    for number in np.random.default_rng(0).choice(len(weights), _TRIALS if held else 1, p=weights):
        fixed = Substitution({each: constant(given[each][number], each.kind) for each in held})
        exact = _enumerated(engine, list(map(fixed, terms)), fixed(densities), scores)
        is_suspect &= exact < (np.minimum(scores, likelihoods[number]) if held else scores) - HIDDEN
        if not is_suspect.any():
            return False
    return True


def _factor(log_weight: Node) -> Node:
    return term(Factor(Origin()), log_weight)


def _enumerated(engine: Engine, terms: Sequence[Node], densities: Node, guesses: Array) -> Array:
    """The rows' scores, with each likelihood kept within reach of a guess at its score."""
    gaps = densities - constant(guesses)
    near = build.minimum(build.maximum(gaps, -_REACH), _REACH)
    lift = _factor(build.where(build.less(-np.inf, gaps), near - gaps, 0.0))
    posterior = engine.posterior(reduce(Evidence, [*terms, lift], NO_EVIDENCE))
    return np.asarray(
        guesses - np.log(as_floats(Expectations(posterior, Report()).mean(build.exp(-near))[0]))
    )
