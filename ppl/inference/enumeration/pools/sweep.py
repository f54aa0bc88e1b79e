"""The joint law of a pool's statistics, face by face, with the dice still to place as part of the state.

See Liu, "Icepool: Efficient Computation of Dice Pool Probabilities" (2022).
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ppl.clock import tick
from ppl.graph.operation import Array, Kind
from ppl.inference.enumeration.elimination.semirings import LogSemiring, RationalSemiring
from ppl.inference.enumeration.lowering.outcomes import distinct, distinct_rows
from ppl.inference.enumeration.pools.automata import Automata

_SAME_LAW = 1e-13  # the relative round-off between two computations of one law
_CELLS_PER_FACE, _CELLS_PER_PLACE = 4000, 80  # Python's costs, in table cells


class Dice(NamedTuple):
    """Dice of one kind: how many there are, and the chance of each face."""

    number: int
    chances: Array


def kinds_of(laws: Array) -> list[Dice]:
    """For the chances [dice, faces]."""
    kinds = []
    while len(laws):
        slack = 0 if laws.dtype == object else _SAME_LAW
        alike = np.all(abs(laws - laws[0]) <= slack * laws[0], axis=1)
        kinds.append(Dice(int(alike.sum()), laws[0]))
        laws = laws[~alike]
    return kinds


class _Hands:
    """A hand is how many dice of each kind are still to place. Its moves place some of them on one face.

    Hands are numbered from the empty one to the full one. Exact weights are whole, over one `denominator`.
    """

    def __init__(self, kinds: Sequence[Dice], fractions: bool, afford: Callable[[float], None]) -> None:
        afford(len(kinds) * math.prod(math.comb(each.number + 2, 2) for each in kinds))
        self.semiring = RationalSemiring() if fractions else LogSemiring()
        self._fractions, self._kinds, self.denominator = fractions, kinds, 1
        pairs = [np.tril_indices(each.number + 1) for each in kinds]
        choices = np.indices([len(held) for held, _ in pairs]).reshape(
            len(kinds), math.prod(len(p[0]) for p in pairs)
        )
        self.before = self.after = self.placed = np.zeros(choices.shape[1], int)
        self._ways = np.full(choices.shape[1], self.semiring.one)
        self._placed, self._left, self._chances = [], [], []
        for kind, (held, left), choice in zip(kinds, pairs, choices):
            ways = [math.comb(*pair) for pair in zip(held.tolist(), left.tolist())]
            weights = np.array(ways, object) if fractions else np.array([math.log(each) for each in ways])
            self._ways = self.semiring.times(self._ways, weights[choice])
            self.before = self.before * (kind.number + 1) + held[choice]
            self.after = self.after * (kind.number + 1) + left[choice]
            self._placed.append((held - left)[choice])
            self._left.append(left[choice])
            self.placed = self.placed + self._placed[-1]
            self._chances.append(self._whole(kind) if fractions else np.log(kind.chances))
        self._order = np.argsort(self.before, kind="stable")
        self.count = int(self.before.max()) + 1

    def _whole(self, kind: Dice) -> Array:
        common = math.lcm(*(Fraction(chance).denominator for chance in kind.chances))
        self.denominator *= common**kind.number
        return np.array([int(chance * common) for chance in kind.chances], object)

    def moves(self, face: int) -> tuple[Array, Array]:
        """The moves that leave no die without a face, ordered by the hand before, and all moves' weights."""
        weights, possible = self._ways, np.ones(len(self._ways), bool)
        for kind, chances, placed, left in zip(self._kinds, self._chances, self._placed, self._left):
            if not kind.chances[face + 1 :].any():
                possible &= left == 0
            if not kind.chances[face]:
                possible &= placed == 0
            elif self._fractions:
                weights = weights * (chances[face] ** np.arange(kind.number + 1, dtype=object))[placed]
            else:
                weights = weights + chances[face] * placed
        return self._order[possible[self._order]], weights


def joint_law(
    automata: Automata, kinds: Sequence[Dice], fractions: bool, afford: Callable[[float], None]
) -> tuple[Array, Array]:
    """The different rows of outputs, and their probabilities: as fractions, or else as logarithms."""
    hands = _Hands(kinds, fractions, afford)
    semiring, faces = hands.semiring, len(automata.counts.moves)
    following, last_start = _in_one_table(automata.ranks.moves, faces, afford)
    hand, rank, count = np.array([hands.count - 1]), np.zeros(1, int), np.zeros(1, int)
    weight = semiring.one.reshape(1)
    for face, counting in enumerate(automata.counts.moves):
        tick()
        moves, weights = hands.moves(face)
        choices = np.bincount(hands.before[moves], minlength=hands.count)
        fan, most = choices[hand], int(hands.placed[moves].max())
        afford(
            2 * int(fan.sum()) + most * (_CELLS_PER_PLACE + len(hand) / 8) + _CELLS_PER_FACE + len(weights)
        )
        source = np.repeat(np.arange(len(hand)), fan)
        offsets = (np.cumsum(choices) - choices)[hand] - (np.cumsum(fan) - fan)
        move = moves[np.repeat(offsets, fan) + np.arange(len(source))]
        placed = hands.placed[move]
        rank = _after_runs(following[face], rank, most).take(placed * len(hand) + source)
        key = rank.astype(np.int64)
        if len(kinds) > 1:  # with one kind, the place that the ranks have reached tells the hand
            key = key * hands.count + hands.after[move]
        if counting.size > 1:
            count = counting[count[source], placed if counting.shape[1] > 1 else 0, 0]
            key = key * (int(counting.max()) + 1) + count
        states, codes = distinct(key, Kind.INT)
        weight = semiring.fold_at(semiring.times(weight[source], weights[move]), codes, len(states), False)
        example = np.empty(len(states), np.intp)
        example[codes] = np.arange(len(codes))
        hand, rank = hands.after[move[example]], rank[example]
        count = count[example] if counting.size > 1 else np.zeros(len(states), int)
    rows, codes = distinct_rows(automata.outputs(rank - last_start, count), Kind.REAL)
    totals = semiring.fold_at(weight, codes, len(rows), False)
    return rows, totals * Fraction(1, hands.denominator) if fractions else totals


def _in_one_table(moves: Sequence[Array], faces: int, afford: Callable[[float], None]) -> tuple[Array, int]:
    """[faces, tie, state], with the states of all steps numbered together; and the first of the last."""
    starts = np.cumsum([0, *map(len, moves)]).tolist()
    states = starts[-1] + (int(moves[-1].max()) + 1 if moves else 1)
    afford(faces * states)
    table = np.zeros((faces, 2, states), np.int32)
    for own, start, end in zip(moves, starts, starts[1:]):
        table[..., start:end] = own.transpose(1, 2, 0) + end
    return table, starts[-1]


def _after_runs(following: Array, states: Array, longest: int) -> Array:
    """[length, states]: where a run of one face leads, for each length up to the longest."""
    reached = np.empty((longest + 1, len(states)), np.int32)
    reached[0] = states
    for length in range(longest):
        following[min(length, 1)].take(reached[length], out=reached[length + 1], mode="clip")
    return reached
