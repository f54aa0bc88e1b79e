"""Moves of cluster labels that are numbered in order of appearance, as in a Chinese restaurant process.

To change one label alone seldom keeps that order. So an item changes its cluster, and then the clusters are
numbered afresh and their parameters follow. This is like algorithm 5 of Neal (2000).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.inference.density.space import Space

_FEWEST_ITEMS, _PRIOR_DRAWS = 3, 256


def _is_in_order(labels: Array) -> Array:
    """For each row: whether it starts at 0, and no label skips a number."""
    return np.asarray((np.diff(np.maximum.accumulate(labels, axis=1), axis=1, prepend=-1) <= 1).all(axis=1))


class Partition(NamedTuple):
    labels: Array  # the place of each item's label among the outcomes
    parameters: Array  # [cluster, parameter]: places among the coordinates

    @staticmethod
    def of(space: Space) -> Partition | None:
        """None unless the prior gives the labels in order, and not by their being all but fixed."""
        items = [each for each in space.discrete if family_of(each.draw).categorical and not each.draw.shape]
        if len(items) < _FEWEST_ITEMS:
            return None
        labels = np.array([each.indices.start for each in items])
        drawn = space.reference.run(_PRIOR_DRAWS, generator=np.random.default_rng(0))[1][:, labels]
        widths = {each.draw.args[0].size for each in items}
        if len(widths) > 1 or not _is_in_order(drawn).all() or not (np.diff(drawn, axis=1) < -1).any():
            return None
        (width,) = widths
        arrays = [
            np.arange(each.indices.start, each.indices.stop).reshape(width, -1)
            for each in space.continuous
            if each.columns.shape[:1] == (width,)
        ]
        return Partition(labels, np.hstack([np.zeros((width, 0), np.intp), *arrays]))

    def moved(
        self, item: int, position: Array, outcomes: Array, generator: np.random.Generator
    ) -> tuple[Array, Array]:
        """A symmetric proposal: the item joins any cluster of the others, or is alone."""
        labels, width = outcomes[:, self.labels].astype(np.intp), len(self.parameters)
        rows, in_order = np.arange(len(labels))[:, None], _is_in_order(labels)[:, None]
        has_company = (labels == labels[:, [item]]).sum(axis=1) > 1
        new = generator.integers(labels.max(axis=1) + has_company)
        new += new >= labels[:, item]
        labels[:, item] = np.where(new < width, new, labels[:, item])
        firsts = np.full((len(labels), width), labels.shape[1])
        for place in reversed(range(labels.shape[1])):
            firsts[rows[:, 0], labels[:, place]] = place
        order = np.argsort(firsts, axis=1, kind="stable")
        new_position, new_outcomes = position.copy(), outcomes.copy()
        new_position[:, self.parameters] = position[rows[..., None], self.parameters[order]]
        new_outcomes[:, self.labels] = np.argsort(order, axis=1)[rows, labels]
        return np.where(in_order, new_position, position), np.where(in_order, new_outcomes, outcomes)
