"""Order statistics of independent draws. Ranks count from 1, for the least."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.piecewise import shared_by_rows
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array
from ppl.graph.ops import structural
from ppl.inference.symbolic.components import Component
from ppl.inference.symbolic.derived import OrderStatistic, UnlikeOrderStatistic
from ppl.inference.symbolic.forms import as_family, by_element, fresh, has_sign, name_of

_MOST_UNLIKE = 32  # the work grows as the square


def order_statistics(components: Sequence[Component], count: int, ranks: Array) -> Node:
    """The components are those of a matrix with `count` columns. It gives a column for each rank."""
    pool = _Pool(components, count, ranks)
    for rule in (pool.first_failure, pool.alike):
        with suppress(DeclinedError):
            return rule()
    return pool.unlike()


class _Pool:
    def __init__(self, components: Sequence[Component], count: int, ranks: Array) -> None:
        self.components, self.count, self.ranks = components, count, ranks
        self.rows = np.arange(sum(len(each.route.at) for each in components)) // count
        self.shape = (len(self.rows) // count, len(ranks))
        self.names = {name_of(each) for each in components}

    def _each(self, function: Callable[[Component], Node]) -> Node:
        return by_element(self.components, [function(each) for each in self.components])

    def _shared(self, values: Node) -> Node:
        return build.unsqueeze(shared_by_rows(values, self.rows))

    def _total(self, values: Node) -> Node:
        return build.unsqueeze(build.scatter(values, self.rows, self.shape[0]))

    def first_failure(self) -> Node:
        """Hazards that are in proportion add up."""
        if (
            self.ranks.tolist() != [1]
            or len(self.names) > 1
            or not self.names & {"Exponential", "Weibull", "Pareto"}
        ):
            raise DeclinedError
        scales, first = self._each(lambda c: c.route.scale), self._each(lambda c: c.parameters[0])
        if not has_sign(scales, 1):
            raise DeclinedError
        shift = self._shared(self._each(lambda c: c.route.shift))
        if self.names == {"Exponential"}:
            return shift + fresh("Exponential", [self._total(first / scales)], self.shape)
        scales = scales * self._each(lambda c: c.parameters[1])
        if self.names == {"Pareto"}:
            return shift + fresh("Pareto", [self._total(first), self._shared(scales)], self.shape)
        shape, matrix = self._shared(first), build.reshape(scales, (self.shape[0], self.count))
        least = build.unsqueeze(build.reduce(structural.LEAST, matrix))
        hazard = self._total(build.flatten((least / matrix) ** shape))
        return shift + fresh("Weibull", [shape, least * hazard ** (-1 / shape)], self.shape)

    def alike(self) -> Node:
        ranks, count = constant(self.ranks), constant(self.count)
        if self.names == {"Uniform"}:
            shift, scale = self._each(lambda c: c.route.shift), self._each(lambda c: c.route.scale)
            ends = [
                shift + scale * by_element(self.components, each)
                for each in zip(*(c.parameters for c in self.components))
            ]
            lower, upper = self._shared(build.minimum(*ends)), self._shared(build.maximum(*ends))
            return lower + (upper - lower) * fresh("Beta", [ranks, count + 1 - ranks], self.shape)
        families, parameters = zip(*map(as_family, self.components))
        if len(set(families)) > 1:
            raise DeclinedError
        shared = [self._shared(by_element(self.components, each)) for each in zip(*parameters)]
        return fresh(OrderStatistic(families[0]), [*shared, ranks, count], self.shape)

    def unlike(self) -> Node:
        if self.count > _MOST_UNLIKE:
            raise DeclinedError
        families, parameters = [], []
        for column in range(self.count):
            owners = [each for each in self.components if np.any(each.route.at % self.count == column)]
            if len(owners) > 1:
                raise DeclinedError
            family, own = as_family(owners[0])
            at = owners[0].route.at
            picks = np.flatnonzero(at % self.count == column)
            picks = picks[np.argsort(at[picks]), None]
            families.append(family)
            parameters += [build.spread(each, at.shape, picks) for each in own]
        return fresh(UnlikeOrderStatistic(*families), [*parameters, constant(self.ranks)], self.shape)
