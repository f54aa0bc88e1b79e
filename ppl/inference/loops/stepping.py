"""A loop that never returns to a state, as when it counts its rounds: its distribution is stepped forward.

Only one round's states are held at a time, and there are no equations to solve.
"""

import math

import numpy as np

from ppl.graph.operation import Array
from ppl.graph.procedure import ENDED
from ppl.inference.budget import Cost
from ppl.inference.enumeration.arithmetic import ratio, sum_by
from ppl.inference.errors import TooLargeError
from ppl.inference.loops.law import Law, RewardLaw, distinct, require_floats_suffice, spread
from ppl.inference.loops.rounds import Moves, Rounds

_MOST_MOVES = 2**25  # about half a minute
_MOVES_PER_ROUND, _CELLS_PER_MOVE = 300, 40  # Python's cost for a round, and the cost of merging


def stepped_law(rounds: Rounds, arguments: Array) -> Law:
    """It stops early once a negligible mass is still running.

    Each state has weights: its mass, and that times the rewards' means and their mean squares.
    """
    enumeration, count = rounds.enumeration, len(arguments)
    starts, states = np.arange(count), arguments
    weights = np.zeros((count, 1 + 2 * len(rounds.rewards)), enumeration.dtype)
    weights[:, 0] = 1
    finished, ended, size, made = [], np.zeros(count), 0, 0
    while len(states):
        running = np.bincount(starts, weights[:, 0].astype(float), count)
        if not enumeration.fractions and np.all(
            running <= math.exp(-enumeration.tail) * np.minimum(ended, 1)
        ):
            enumeration.truncated = True
            break
        moves = rounds.moves(states)
        require_floats_suffice(moves.bits)
        size, made = size + len(states), made + len(moves.masses) + _MOVES_PER_ROUND
        enumeration.spend(_CELLS_PER_MOVE * (len(moves.masses) + _MOVES_PER_ROUND))
        if made > _MOST_MOVES:
            raise TooLargeError(0, f"a Markov chain of more than {size:,} states")
        starts, weights, goes_on = starts[moves.origins], _moved(weights, moves), moves.continues
        if not goes_on.all():
            finished.append(last := _merged(starts[~goes_on], moves.results, weights[~goes_on]))
            ended += np.bincount(last[0], (last[2][:, 0] * (last[1][:, 0] == ENDED)).astype(float), count)
        starts, states, weights = _merged(starts[goes_on], moves.following, weights[goes_on])
    return _law(rounds, count, size, *map(np.concatenate, zip(*finished)))


def _moved(weights: Array, moves: Moves) -> Array:
    steps = moves.increments
    mass, first, second = np.split(weights[moves.origins], [1, 1 + steps.shape[1]], axis=1)
    after = [mass, first + steps * mass, second + steps * (2 * first + steps * mass)]
    return np.asarray(np.hstack(after) * moves.masses[:, None])


def _merged(starts: Array, rows: Array, weights: Array) -> tuple[Array, Array, Array]:
    if not len(rows):
        return starts, rows, weights
    different, codes = distinct(np.hstack([starts[:, None].astype(rows.dtype), rows]))
    return different[:, 0].astype(int), different[:, 1:], sum_by(weights, codes, len(different))


def _law(rounds: Rounds, count: int, size: int, starts: Array, rows: Array, weights: Array) -> Law:
    results, codes = distinct(rows)
    cells = count * len(results)
    rounds.enumeration.budget.require(Cost(0, 4 * cells * weights.shape[1]))
    masses, *moments = sum_by(weights, starts * len(results) + codes, cells).T
    rewards = {}
    for place, first, second in zip(rounds.rewards, moments, moments[len(rounds.rewards) :]):
        mean = ratio(first, masses)
        rewards[place] = RewardLaw(mean, spread(mean, ratio(second, masses)), None, lambda _: 0.0)
    return Law(results, masses.reshape(count, -1), rewards, size)
