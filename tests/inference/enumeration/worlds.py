"""Every world of a finite graph, listed one by one, as the truth that elimination is held to."""

import itertools
from collections import defaultdict

import numpy as np

from ppl.graph.stochastic import log_density
from ppl.graph.tape import Tape
from ppl.inference.enumeration.enumerator import Enumerator
from ppl.inference.enumeration.lowering.lower import Lowering


def _values(draw):
    lower, upper = draw.bounds
    elements = itertools.product(np.arange(lower, upper + 1), repeat=draw.size)
    return np.array(list(elements)).reshape(-1, *draw.shape)


def brute_force(run, nodes, given=None):
    """Each possible world's weight, and the nodes' values in it. `given` fixes continuous draws."""
    given = given or {}
    draws = [draw for draw in run.draws if draw not in given]
    options = [_values(draw) for draw in draws]
    choices = np.indices([len(each) for each in options]).reshape(len(options), -1)
    count = choices.shape[1]
    inputs = [each[chosen] for each, chosen in zip(options, choices)]
    inputs += [np.broadcast_to(value, (count, *draw.shape)) for draw, value in given.items()]
    terms = [log_density(draw.op.family, draw, draw.args) for draw in draws] + run.evidence.terms()
    results = Tape([*terms, *nodes], [*draws, *given]).run(count, inputs)
    weights = np.exp(sum(each.reshape(count, -1).sum(axis=1) for each in results[: len(terms)]))
    possible = weights > 0
    return weights[possible], [each[possible] for each in results[len(terms) :]]


def distribution(values, weights):
    """A table from outcome to probability."""
    table = defaultdict(float)
    for value, weight in zip(np.ravel(values), np.ravel(weights)):
        if weight > 0:
            table[round(float(value), 9)] += float(weight)
    return dict(table)


def enumerator(run, fractions=False, fuse=False, limit=10**7):
    return Enumerator(Lowering(limit, 46.0, fractions, fuse), run.evidence.terms(), lambda: run.draws)


def marginals(exact, node):
    """The distribution of each element of the node."""
    (table,) = exact.lowering.tables([node])
    (chances,) = exact.probabilities([table])
    values = table.node.value.reshape(table.cells, -1)
    chances = np.broadcast_to(chances, table.node.shape).reshape(table.cells, -1)
    return [distribution(*pair) for pair in zip(values.T, chances.T)]
