"""Statistics of weighted draws. Each comes as rows: the estimate, then the same without each group."""

import math

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.estimators.pareto import khat, khat_limit
from ppl.inference.estimators.weights import GROUPS, effective_size, jackknife_means
from ppl.inference.estimators.weights import standard_error as standard_error
from ppl.inference.report import Report

_CHECKED_COLUMNS = 12


class WeightedSample:
    """`values` has an array for each node, with a row for each draw."""

    def __init__(self, values: list[Array], weights: Array, groups: Array) -> None:
        self.values, self.weights, self.groups = values, weights / weights.sum(), groups
        self.ess = effective_size(self.weights)
        self._totals = np.bincount(groups, self.weights, GROUPS)

    def mean(self, x: Array) -> Array:
        # Taking a value out first keeps the digits of a small spread about a large mean.
        first = np.where(np.isfinite(x[0]), x[0], 0.0)
        members = (np.flatnonzero(self.groups == group) for group in range(GROUPS))
        sums = np.array([np.tensordot(self.weights[own], x[own] - first, 1) for own in members])
        return np.asarray(jackknife_means(sums, self._totals) + first)

    def frequencies(self, codes: Array, count: int) -> Array:
        sums = np.bincount(self.groups * count + codes, self.weights, GROUPS * count)
        return jackknife_means(sums.reshape(GROUPS, count), self._totals)

    def quantiles(self, x: Array, levels: Array, errors: bool = True) -> Array:
        """For a matrix of values, and levels [count, columns]."""
        found = np.empty((GROUPS + 1 if errors else 1, *levels.shape))
        for column in range(x.shape[1]):
            order = np.argsort(x[:, column])
            weights, groups = self.weights[order], self.groups[order]
            for row in range(len(found)):
                running = np.cumsum(np.where(groups == row - 1, 0.0, weights) if row else weights)
                places = np.searchsorted(running, np.maximum(levels[:, column] * running[-1] - 1e-12, 1e-300))
                found[row, :, column] = x[order[np.minimum(places, len(order) - 1)], column]
        return found

    def fewest_hits(self, chances: Array) -> tuple[float, float]:
        """The least of the probabilities and their complements, and how many effective draws it rests on."""
        rarest = max(0.0, float(np.min(np.minimum(chances, 1 - chances), initial=0.5)))
        return rarest, rarest * self.ess

    def departures(self) -> float:
        """How many effective draws of a single value differ from its median."""
        (x,) = self.values
        return float(self.weights[x != np.median(x)].sum()) * self.ess

    def check_tail(self, x: Array, report: Report) -> None:
        """A mean can be trusted only if no few draws carry it."""
        x = x.reshape(len(x), -1)
        if not np.isfinite(x).all():
            report.problems.append("the quantity is infinite or undefined in some draws, so its mean is too")
            return
        shares = np.abs(x - np.median(x[:: max(1, len(x) // 1000)], axis=0)) * self.weights[:, None]
        largest = shares.max(axis=0, initial=0) / np.maximum(shares.sum(axis=0), 1e-300)
        # A second mode can look like a heavy tail, but no single draw of it carries much.
        suspects = [column for column in np.argsort(-largest) if largest[column] > 0.2 * len(x) ** -0.4]
        worst = max((khat(shares[:, column]) for column in suspects[:_CHECKED_COLUMNS]), default=-math.inf)
        if math.isfinite(worst):
            report.sampled(None, worst)
        if worst > khat_limit(len(x)):
            report.problems.append(
                f"the quantity has a heavy tail (Pareto k-hat {worst:.2f}), so this moment may not exist; "
                "ask for a Median or an Interval"
            )
