"""Families of ordered categories."""

from typing import Any, cast

import numpy as np
from numpy.random import Generator

from ppl.distributions.discrete.tables import Tabulated, nearest_index, on_indices
from ppl.distributions.domains import REAL
from ppl.distributions.family import Parameter, Requirement, Support
from ppl.distributions.numerics.arrays import gather, vector_length
from ppl.distributions.numerics.special import log1mexp, sigmoid, snap_to_whole, softplus
from ppl.distributions.numerics.types import Array, Mask, Pair, Real, Shape


def _never_falls(cuts: Array) -> Mask:
    return cast(Mask, (np.diff(cuts) >= 0).all(axis=-1))


def _edges(cuts: Array) -> Pair:
    """Below and above each category."""
    end = np.full((*cuts.shape[:-1], 1), np.inf)
    return np.concatenate([-end, cuts], axis=-1), np.concatenate([cuts, end], axis=-1)


def _log_mass(eta: Array, below: Array, above: Array) -> Array:
    """A difference of two sigmoids as a product, in which nothing cancels."""
    return log1mexp(below - above) - softplus(below - eta) - softplus(eta - above)


class OrderedLogistic(Tabulated):
    """How many of the cuts lie below eta plus Logistic noise: P(y <= k) is sigmoid(cuts[k] - eta)."""

    name = "OrderedLogistic"
    signature = (Parameter("eta", REAL, 0.3), Parameter("cuts", REAL, [-1, 0.5, 2], rank=1))
    requirements = (
        Requirement(
            "cuts must be in rising order, as a draw from Ordered(...) is",
            ("cuts",),
            _never_falls,
            (Support.ORDERED,),
        ),
    )
    support_text = "0, 1, ..., the number of cuts"
    whole = True
    lower_end = 0.0
    upper_end = None

    def event_shape(self, *shapes: Shape) -> Shape:
        vector_length("cuts", shapes[1])
        return ()

    def index_count(self, *shapes: Shape) -> int:
        return shapes[1][-1] + 1

    def _ends(self, eta: Array, cuts: Array) -> tuple[Real, Real]:
        return 0.0, float(cuts.shape[-1])

    def snap(self, x: Array, *parameters: Array) -> Array:
        return snap_to_whole(x)

    def _table(self, eta: Array, cuts: Array) -> Pair:
        return np.arange(cuts.shape[-1] + 1.0), np.exp(_log_mass(eta[..., None], *_edges(cuts)))

    def _log_density(self, x: Array, eta: Array, cuts: Array) -> Array:
        index = nearest_index(x, cuts.shape[-1] + 1)
        value = on_indices(x, index, _log_mass(eta, *(gather(edge, index) for edge in _edges(cuts))))
        return np.where(_never_falls(cuts) & ~np.isnan(eta), value, np.nan)

    def _gradient(self, position: int, x: Array, eta: Array, cuts: Array) -> Array:
        index = nearest_index(x, cuts.shape[-1] + 1)
        below, above = (gather(edge, index) for edge in _edges(cuts))
        lower_pull, upper_pull = sigmoid(below - eta), sigmoid(eta - above)
        if position == 1:
            return lower_pull - upper_pull
        by_gap, offsets = 1 / np.expm1(above - below), np.arange(cuts.shape[-1]) - index[..., None]
        by_below = np.where(offsets == -1, -(lower_pull + by_gap)[..., None], 0.0)
        return np.where(offsets == 0, (upper_pull + by_gap)[..., None], by_below)

    def _log_tails(self, x: Array, *parameters: Array) -> Pair:
        eta, cuts = parameters
        gap = gather(cuts, nearest_index(np.floor(x), cuts.shape[-1])) - eta
        return -softplus(-gap), -softplus(gap)

    def _log_between(self, lower: Array, upper: Array, *parameters: Array) -> Array:
        eta, cuts = parameters
        ends = np.concatenate([_edges(cuts)[0], _edges(cuts)[1][..., -1:]], axis=-1)
        first, last = (nearest_index(np.floor(self.snap(x)) + 1, ends.shape[-1]) for x in (lower, upper))
        value = np.where(first < last, _log_mass(eta, gather(ends, first), gather(ends, last)), -np.inf)
        return np.where(np.isnan(lower) | np.isnan(upper), np.nan, value)

    def _sample(self, generator: Generator, shape: Shape, *parameters: Array) -> Array:
        eta, cuts = parameters
        return cast(Array, (cuts - eta[..., None] < generator.logistic(size=(*shape, 1))).sum(axis=-1))

    def exact_within(self, lower: Any, upper: Any, *parameters: Any) -> None:
        return None
