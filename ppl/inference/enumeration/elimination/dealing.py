"""The factors of cards dealt without replacement.

Cards are exchangeable, so only those that a network mentions are dealt. Values that none of its
factors tells apart form a class, and a chain of variables counts the classes dealt so far: the aces
in a bridge hand take five states a card, however many hands there are.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ppl.graph.node import Node, constant
from ppl.graph.operation import Array
from ppl.graph.stochastic import Deck
from ppl.inference.enumeration.lowering.factors import FactorBatch
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.errors import TooLargeError


class Lump(NamedTuple):
    """The variable for a card's class, and a value of each class."""

    variable: int
    examples: Array


class _Hand:
    """The cards from one shuffle, and the class of each value."""

    def __init__(self, deck: Deck, cards: list[int], lumping: bool) -> None:
        self.counts, self.cards = deck.counts, cards
        self.classes: Array = np.zeros(len(self.counts), int) if lumping else np.arange(len(self.counts))

    @property
    def is_lumped(self) -> bool:
        return bool(self.classes[-1] < len(self.classes) - 1)

    def tell_apart(self, table: Array | None, axis: int) -> None:
        """Part the values whose slices differ; all of them if the table is not known."""
        if table is None:
            self.classes = np.arange(len(self.counts))
        elif self.is_lumped:
            slices = np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)
            keys = map(tuple, slices) if table.dtype == object else (row.tobytes() for row in slices)
            numbers: dict[object, int] = {}
            pairs = zip(self.classes.tolist(), keys)
            self.classes = np.array([numbers.setdefault(pair, len(numbers)) for pair in pairs])


class Dealing:
    """`batches` and `sizes` are the new factors and variables. `lumped_batches` read classes, not cards."""

    def __init__(
        self, lowering: Lowering, cards: Sequence[int], batches: Sequence[FactorBatch], lumping: bool
    ) -> None:
        self._lowering = lowering
        self.batches: list[FactorBatch] = []
        self.sizes: dict[int, int] = {}
        self.lumps: dict[int, Lump] = {}
        self.lumped_batches: set[int] = set()
        shuffles: dict[tuple[Deck, int], list[int]] = defaultdict(list)
        for card in sorted(cards):
            group = lowering.groups[lowering.group_of(card)]
            assert group.deck is not None
            shuffles[group.deck, card - group.first].append(card)
        self._hands = [_Hand(deck, own, lumping) for (deck, _), own in shuffles.items()]
        if cards and lumping:
            self._classify(batches)
        for hand in self._hands:
            self._deal(hand)

    def _classify(self, batches: Sequence[FactorBatch]) -> None:
        hand_of = {card: hand for hand in self._hands for card in hand.cards}
        for number, batch in enumerate(batches):
            table = batch.table()
            for row, variables in batch.scopes():
                hands = [(axis, hand_of[v]) for axis, v in enumerate(variables) if v in hand_of]
                if hands and not batch.is_probe:
                    self.lumped_batches.add(number)
                for axis, hand in hands:
                    # Given its class one card is any of that class, but two are not independent.
                    if not batch.is_probe or sum(other is hand for _, other in hands) > 1:
                        hand.tell_apart(None if table is None else table[..., row], axis)

    def _variable(self, size: int) -> int:
        variable = self._lowering.new_variable(size)
        self.sizes[variable] = size
        return variable

    def _chances(self, ways: Array, total: Array) -> Node:
        if self._lowering.fractions:
            return constant(np.frompyfunc(lambda a, b: Fraction(int(a), int(b)), 2, 1)(ways, total))
        return constant(np.log(ways / total))

    def _deal(self, hand: _Hand) -> None:
        counts, turns = np.bincount(hand.classes, hand.counts).astype(int), hand.cards
        if hand.is_lumped:
            examples = np.unique(hand.classes, return_index=True)[1]
            members = hand.classes == np.arange(len(counts))[:, None]
            within = self._chances(members * hand.counts, counts[:, None])
            turns = [self._variable(len(counts)) for _ in hand.cards]
            for card, turn in zip(hand.cards, turns):
                self.lumps[card] = Lump(turn, examples)
                self.batches.append(FactorBatch([turn, card], 1, within))
        self._chain(counts, turns)

    def _chain(self, counts: Array, turns: list[int]) -> None:
        """A state is the count of each class so far, as the digits of one number."""
        bases = (np.minimum(counts, len(turns)) + 1).tolist()
        self._afford(bases, len(turns))
        dtype = np.int64 if math.prod(bases) < 2**62 else object
        units = np.cumprod(np.array([1, *bases[:-1]], dtype))
        states, before = np.zeros(1, dtype), list[int]()
        for dealt, turn in enumerate(turns):
            left = counts - (states[:, None] // units % bases).astype(int)
            shape = (len(states),) * len(before) + (len(counts),)
            chances = self._chances(left.reshape(shape), counts.sum() - dealt)
            self.batches.append(FactorBatch([*before, turn], 1, chances))
            if dealt + 1 < len(turns):
                reached = states[:, None] + units
                states, places = np.unique(reached[left > 0], return_inverse=True)
                index = np.zeros(left.shape, np.int32)
                index[left > 0] = places
                after = self._variable(len(states))
                self.batches.append(FactorBatch([*before, turn, after], 1, None, index.reshape(*shape, 1)))
                before = [after]

    def _afford(self, bases: list[int], turns: int) -> None:
        states = np.ones(1)
        for base in bases:
            states = np.convolve(states, np.ones(base))[:turns]
        if states.sum() * len(bases) > self._lowering.limit:
            raise TooLargeError(states.sum() * len(bases))

    def redeal(self, states: dict[int, Array], generator: np.random.Generator) -> None:
        """Turn cards that were drawn from their classes with replacement into cards drawn without."""
        for hand in self._hands:
            cards = [card for card in hand.cards if card in states]
            if not (hand.is_lumped and cards):
                continue
            deck = np.repeat(np.arange(len(hand.counts)), hand.counts)
            rows = np.arange(len(states[cards[0]]))
            shuffled = deck[np.argsort(hand.classes[deck] + generator.random((len(rows), len(deck))), axis=1)]
            sizes = np.bincount(hand.classes[deck])
            upcoming = np.tile(np.cumsum(sizes) - sizes, (len(rows), 1))
            for card in cards:
                classes = hand.classes[states[card][:, 0]]
                states[card] = shuffled[rows, upcoming[rows, classes]][:, None]
                upcoming[rows, classes] += 1
