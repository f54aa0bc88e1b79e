"""Windows for latent counts: each is summed over a run of whole numbers that holds its posterior."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph.node import ZERO, Node, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import draw, family_of, observation, origin_of
from ppl.graph.traverse import Substitution
from ppl.inference.conjugacy.rewriting import factor

_FEW_VALUES = 24  # a count with no more is summed over all of them
_MARGIN = 0.15  # of a window's width: at an end where it cuts the support, no draw may lie this close
_ROOM_BELOW, _ROOM_ABOVE = 0.7, 1.3  # times the range of the values seen; counts are skewed upwards
_LEAST_ROOM = 4


def needs_window(each: Node) -> bool:
    family, (lower, upper) = family_of(each), each.bounds
    return family.whole and not (family.event_rank or family.categorical) and upper - lower >= _FEW_VALUES


class Window(NamedTuple):
    """Each element of the draw `of` has a `first` value of its own. They share a width."""

    of: Node
    first: Array
    width: int

    @staticmethod
    def around(of: Node, values: Array, room: float = 1.0) -> Window:
        """With room on both sides of the values, one set of which is in each row."""
        (lower, upper), least, most = of.bounds, values.min(axis=0), values.max(axis=0)
        below, above = (room * (side * (most - least) + _LEAST_ROOM) for side in (_ROOM_BELOW, _ROOM_ABOVE))
        first, last = np.maximum(least - below, lower), np.minimum(most + above, upper)
        # Elements that need less than the common width have the same margins, so they share what is spare.
        width = min(math.ceil(np.max(last - first) / (1 - _MARGIN)), upper - lower) + 1
        first = np.floor(first - (width - 1 - (last - first)) / 2)
        return Window(of, np.clip(first, lower, upper - width + 1), int(width))

    def excludes(self, values: Array) -> Array:
        """For each row of values."""
        outside = (values < self.first) | (values >= self.first + self.width)
        return np.asarray(outside.reshape(len(values), -1).any(axis=1))

    def is_pressed_by(self, values: Array) -> bool:
        (lower, upper), last, margin = self.of.bounds, self.first + self.width - 1, _MARGIN * self.width
        low = (self.first > lower) & (values < self.first + margin)
        return bool(np.any(low | ((last < upper) & (values > last - margin))))


def within(windows: Sequence[Window], terms: Sequence[Node]) -> tuple[list[Node], Substitution]:
    """The terms without the worlds that lie outside the windows, and what each count has become."""
    counts: dict[Node, Node] = {}
    priors = []
    for of, first, width in windows:
        offset = draw(FAMILIES["DiscreteUniform"], [ZERO, constant(width - 1)], of.shape, origin_of(of))
        counts[of] = offset + constant(first, Kind.INT)
        priors.append(observation(family_of(of), of, of.args, origin_of(of)))
        priors.append(factor(constant(of.size * math.log(width)), of))
    substitution = Substitution(counts)
    return list(map(substitution, [*terms, *priors])) if windows else list(terms), substitution


def widened(windows: Sequence[Window], seen: Mapping[Node, Array], room: float) -> list[Window] | None:
    """New windows round the values seen, or None if those keep clear of every end that is a cut."""
    if not any(each.is_pressed_by(seen[each.of]) for each in windows):
        return None
    return [Window.around(each.of, seen[each.of], room) for each in windows]
