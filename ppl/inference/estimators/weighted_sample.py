"""Statistics of weighted draws. Each comes as rows: the estimate, then the same without each group."""

import math

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.estimators.pareto import khat, khat_limit
from ppl.inference.estimators.weights import GROUPS, effective_size, jackknife_means
from ppl.inference.report import Report

_CHECKED_COLUMNS = 12
_MANY_COLUMNS = 2000  # beyond this, rougher medians save seconds
# Most samples of a heavy tail lack its largest values, so both their mean and their spread are too small.
# Errors grow by this much for each unit of k-hat past the first figure. That was fitted so that two of them
# cover the sds of Student ts and log-normals about 95% of the time.
_LIGHT_TAIL, _WIDENING = 0.4, 5.0
_LEVEL_ERRORS = 3.0  # standard errors of the share of the draws that lie below a quantile
_FEWEST_BESIDE_A_GAP = 20  # among so many draws of a smooth density, a spacing of half their range is rare


class WeightedSample:
    """`values` has an array for each node, with a row for each draw. Correlated draws are `worth` fewer."""

    def __init__(self, values: list[Array], weights: Array, groups: Array, worth: float = math.inf) -> None:
        self.values, self.weights, self.groups = values, weights / weights.sum(), groups
        self.ess = effective_size(self.weights)
        self._efficiency = min(1.0, max(worth, 1.0) / self.ess)
        self._last_tails: tuple[Array, Array] | None = None
        self._totals = np.bincount(groups, self.weights, GROUPS)

    def mean(self, x: Array) -> Array:
        # Taking a value out first keeps the digits of a small spread about a large mean.
        first = np.where(np.isfinite(x[0]), x[0], 0.0)
        members = (np.flatnonzero(self.groups == group) for group in range(GROUPS))
        sums = np.array([np.tensordot(self.weights[own], x[own] - first, 1) for own in members])
        rows = jackknife_means(sums, self._totals)
        excess = np.minimum(self._tail_shapes(x), khat_limit(len(x))) - _LIGHT_TAIL
        if (excess > 0).any():
            widened = rows[0] + (rows - rows[0]) * (1 + _WIDENING * np.maximum(excess, 0))
            # Each row stays well within the values' range, so that a variance keeps its square root.
            rows = np.clip(widened, (rows + x.min(axis=0) - first) / 2, (rows + x.max(axis=0) - first) / 2)
        return np.asarray(rows + first)

    def frequencies(self, codes: Array, count: int) -> Array:
        sums = np.bincount(self.groups * count + codes, self.weights, GROUPS * count)
        return jackknife_means(sums.reshape(GROUPS, count), self._totals)

    def quantiles(self, x: Array, levels: Array, errors: bool = True) -> Array:
        """For a matrix of values, and levels [count, columns]."""
        if not errors and not np.ptp(self.weights):
            places = np.clip(np.ceil(levels * len(x) - 1e-9).astype(np.intp) - 1, 0, len(x) - 1)
            return np.take_along_axis(np.sort(np.ascontiguousarray(x.T)).T, places, axis=0)[None]
        found = np.empty((GROUPS + 1 if errors else 1, *levels.shape))
        for column in range(x.shape[1]):
            order = np.argsort(x[:, column])
            weights, groups = self.weights[order], self.groups[order]
            for row in range(len(found)):
                running = np.cumsum(np.where(groups == row - 1, 0.0, weights) if row else weights)
                places = np.searchsorted(running, np.maximum(levels[:, column] * running[-1] - 1e-12, 1e-300))
                found[row, :, column] = x[order[np.minimum(places, len(order) - 1)], column]
            if errors:
                self._allow_for_gaps(found[..., column], x[order, column], weights, levels[:, column])
        return found

    def _allow_for_gaps(self, rows: Array, ordered: Array, weights: Array, levels: Array) -> None:
        """Leaving out a group may never cross a gap that is within a level's error, so one row is made to."""
        running = np.cumsum(weights)
        reach = _LEVEL_ERRORS * np.sqrt(levels * (1 - levels) / (self.ess * self._efficiency))
        for own, ends in zip(rows.T, np.searchsorted(running, [levels - reach, levels + reach]).T):
            near = ordered[ends[0] : ends[1] + 1]
            if len(near) < _FEWEST_BESIDE_A_GAP:
                continue
            widest = np.diff(near).argmax()
            below, above = near[widest : widest + 2]
            if above - below > max((near[-1] - near[0]) / 2, np.ptp(own)):
                own[1] = below if own[0] >= above else above

    def fewest_hits(self, chances: Array) -> tuple[float, float]:
        """The least of the probabilities and their complements, and how many effective draws it rests on."""
        rarest = max(0.0, float(np.min(np.minimum(chances, 1 - chances), initial=0.5)))
        return rarest, rarest * self.ess

    def _tail_shapes(self, x: Array) -> Array:
        """The Pareto k-hat of each element's contributions to its mean; -inf where no few draws stand out."""
        if self._last_tails is None or self._last_tails[0] is not x:
            columns, shapes = x.reshape(len(x), -1), np.full(x[0].size, -math.inf)
            with np.errstate(invalid="ignore"):
                rows = 1000 if columns.shape[1] <= _MANY_COLUMNS else 100
                shares = columns - np.median(columns[:: max(1, len(x) // rows)], axis=0)
                np.multiply(np.abs(shares, out=shares), self.weights[:, None], out=shares)
                largest = shares.max(axis=0, initial=0) / np.maximum(shares.sum(axis=0), 1e-300)
            # A second mode can look like a heavy tail, but no single draw of it carries much.
            suspects = [column for column in np.argsort(-largest) if largest[column] > 0.2 * len(x) ** -0.4]
            checked = [khat(shares[:, column], self._efficiency) for column in suspects[:_CHECKED_COLUMNS]]
            if checked:
                shapes[suspects] = checked + [min(checked)] * (len(suspects) - len(checked))
            self._last_tails = x, shapes.reshape(x.shape[1:])
        return self._last_tails[1]

    def check_tail(self, x: Array, report: Report) -> None:
        """A mean can be trusted only if no few draws carry it."""
        if not np.isfinite(x).all():
            report.problems.append("the quantity is infinite or undefined in some draws, so its mean is too")
            return
        worst = float(self._tail_shapes(x).max(initial=-math.inf))
        if math.isfinite(worst):
            report.sampled(None, worst)
        if worst > khat_limit(len(x)):
            report.problems.append(
                f"the quantity has a heavy tail (Pareto k-hat {worst:.2f}), so this moment may not exist; "
                "ask for a Median or an Interval"
            )
