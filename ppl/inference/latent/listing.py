"""Exact inference by listing the possible worlds, for discrete draws that all meet in the evidence.

Integrating out shared parameters leaves such draws: indicators of predictors, or labels of clusters. A table
over them would have a cell for each combination, possible or not, at every step of the likelihood.
"""

from typing import NamedTuple

import numpy as np

from ppl.distributions.numerics.special import logsumexp
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array
from ppl.graph.stochastic import draw, family_of, log_density, origin_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import draws_under
from ppl.inference.budget import Budget
from ppl.inference.conjugacy.rewriting import Rewriting, factor
from ppl.inference.density.space import grand_total
from ppl.inference.wording import counted, titles

_MOST_CELLS = 2**24  # in the list itself: worlds times the elements of the draws
_MOST_WORK = 2e8  # in cells: some seconds, after which sampling is quicker
_MOST_STATES = 1000  # of one element
_ELEMENTS_PER_CELL = 4  # a tape computes this many in the time that a table takes for one


class _Worlds(NamedTuple):
    """Each draw's value in each world, and the world's log probability under the prior."""

    values: dict[Node, Array]
    log_priors: Array

    def run(self, tape: Tape, budget: Budget) -> Array:
        budget.spend(len(self.log_priors) * tape.elements / _ELEMENTS_PER_CELL)
        return tape.run(len(self.log_priors), list(self.values.values()))[0]


def by_listing(state: Rewriting, budget: Budget) -> Rewriting:
    """With the discrete draws read from one draw of a world, which no term weighs any more."""
    draws, total = draws_under(state.terms), grand_total(state.terms)
    tape = Tape([total], draws)
    most = min(
        _MOST_WORK * _ELEMENTS_PER_CELL / tape.elements, _MOST_CELLS / sum(each.size for each in draws)
    )
    worlds = _Worlds({}, np.zeros(1))
    for each in draws:
        worlds = _extended(worlds, each, most, budget)
    log_weights = np.fmax(worlds.log_priors + worlds.run(tape, budget), -np.inf)
    log_evidence = logsumexp(log_weights, 0)
    if not np.isfinite(log_evidence):
        raise DeclinedError
    chances = np.exp(log_weights - log_weights.max())
    kept = np.flatnonzero(chances)
    world = draw(FAMILIES["Categorical"], [constant(chances[kept] / chances.sum())], (), origin_of(draws[0]))
    replacements = {
        each: build.pick(constant(values[kept], each.kind), world) for each, values in worlds.values.items()
    }
    step = f"{titles(draws)}: weighed each of {counted(len(log_weights), 'possible world')}"
    return state.then(replacements, [factor(constant(log_evidence), state.terms[-1])], [step])


def _extended(worlds: _Worlds, new: Node, most: float, budget: Budget) -> _Worlds:
    """Each world with every value of the new draw that is possible in it."""
    family, (lower, upper) = family_of(new), new.bounds
    if family.event_rank or family.implicit or not (family.whole and upper - lower < _MOST_STATES):
        raise DeclinedError
    states = np.arange(lower, upper + 1)
    if len(worlds.log_priors) * len(states) * new.size > _MOST_CELLS:
        raise DeclinedError
    at = constant(np.broadcast_to(states.reshape(-1, *[1] * new.ndim), (len(states), *new.shape)), new.kind)
    log_masses = worlds.run(Tape([log_density(family, at, new.args)], list(worlds.values)), budget)
    log_masses = log_masses.reshape(len(log_masses), len(states), new.size)
    if not 0 < (log_masses > -np.inf).sum(axis=1, dtype=float).prod(axis=1).sum() <= most:
        raise DeclinedError
    parents, log_priors = np.arange(len(log_masses)), worlds.log_priors
    columns = np.zeros((len(parents), 0))
    for element in range(new.size):
        own = log_masses[parents, :, element]
        rows, chosen = np.nonzero(own > -np.inf)
        parents, log_priors = parents[rows], log_priors[rows] + own[rows, chosen]
        columns = np.column_stack([columns[rows], states[chosen]])
    values = {each: earlier[parents] for each, earlier in worlds.values.items()}
    return _Worlds(values | {new: columns.reshape(-1, *new.shape)}, log_priors)
