"""An integral over a few draws, one inside another, and a sum over the worlds of a few discrete ones.

Each draw is integrated for a batch of values of the draws outside it, so its nodes follow its own
conditional peak, and are split where a branch flips for those values.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ppl.distributions.numerics.special import EPSILON
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import ONE, Node
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Draw, family_of, log_density
from ppl.graph.tape import Tape
from ppl.graph.traverse import ancestors, direct_draws, draws_under
from ppl.inference.conjugacy.priors import LOG_BETA
from ppl.inference.quadrature import panels
from ppl.inference.quadrature.axes import Axis
from ppl.inference.quadrature.features import Features
from ppl.inference.quadrature.panels import Averages, add_errors
from ppl.inference.quadrature.roots import FULL_PRECISION, Scan, by_row, distinct
from ppl.inference.quadrature.work import BOOKKEEPING, PER_COLUMN, SPECIAL_FUNCTION, Function, Meter

MOST_DIMENSIONS = 4
MOST_WORLDS = 256
AIM = 0.15  # of the accuracy, for each draw, since the errors of nested integrals add up
# The evidence and the questions start from different panels, and must agree on the total weight.
EVIDENCE_CUTS, QUESTION_CUTS = np.array([-3.6, -1.7, 0.13, 1.8, 3.5]), np.array([-3.3, -1.6, 0.0, 1.6, 3.3])
_USUAL_NODES, _USUAL_SCAN = 180, 60  # for one draw, in a predicted cost
_BATCH_CELLS = 2**17
_MOST_PANELS, _MOST_INNER_PANELS = 4000, 200  # of a row that is alone, and of one among many
_ONE_ROW = np.zeros(1)
_MOST_PAIRED, _FEW_ROWS = 12, 8
_CHEAP_SWITCHES = 500  # elements a point
_ROUGH = 1e-7  # where an inner piece begins, the integrand has only a kink, whose place need not be exact
_OUT_OF_REACH = 2000.0  # nats of an outer draw's prior, past which the rule is left to find such kinks
_TAILS = np.array([4, 5, 6.5, 9, 13, 20, 35])


def _scan_grid(count: int) -> Array:
    return np.concatenate([[-np.inf], -_TAILS[::-1], np.linspace(-3.3, 3.31, count), _TAILS, [np.inf]])


_FINE_GRID, _GRID, _COARSE_GRID = _scan_grid(800), _scan_grid(100), _scan_grid(24)


class _Level(NamedTuple):
    draw: Node
    parameters: Tape
    switches: Function  # those of which this is the innermost draw
    projects: bool  # whether the places of its own and its inner switches vary with outer draws


class _Rows(NamedTuple):
    """Values of the outer draws, and their log density."""

    values: list[Array]
    log_weight: Array

    def extended(self, rows: Array, x: Array, log_weight: Array | float = 0.0) -> "_Rows":
        return _Rows([*(each[rows] for each in self.values), x], self.log_weight[rows] + log_weight)


def smooth_parents(nodes: Sequence[Node]) -> set[Node]:
    """The draws with which the nodes vary other than by jumps."""
    found, pending = set[Node](), [node for node in nodes if node.smooth]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            jumps = isinstance(node.op, Draw)
            pending += [] if jumps else [arg for arg in node.args if arg.smooth]
    return {node for node in found if isinstance(node.op, Draw)}


def _where_digits_are_lost(weights: Sequence[Node]) -> list[Node]:
    """A term that is NaN where differences of log gammas are all round-off, as under a shape of 1e20."""
    large = [each for each in ancestors(weights) if each.smooth and each.op in (LOG_BETA, elementwise.LGAMMA)]
    size = build.add_all([build.total(build.absolute(each)) for each in large])
    return [build.where(build.less(size, 0.1 / EPSILON), 0.0, math.nan)] if large else []


def count_worlds(draws: Sequence[Node]) -> float:
    discrete = [each for each in draws if not each.smooth]
    if not all(family_of(each).whole or family_of(each).boolean for each in discrete):
        return math.inf
    bits = sum(each.size * math.log2(1 + each.bounds[1] - each.bounds[0]) for each in discrete)
    return round(2**bits) if bits < 60 else math.inf


class Integral:
    """The means of some values under the priors and the terms. Every draw is a single number.

    With a `level_set`, the weight is also multiplied by Dirac's delta of it, which makes a density.
    The `held` inputs are not integrated: each of their values has an integral of its own.
    Without features it can be evaluated `at` points, but must not be solved.
    """

    def __init__(
        self,
        terms: Sequence[Node],
        values: Sequence[Node],
        level_set: Node | None = None,
        held: Sequence[Node] = (),
        with_features: bool = True,
    ) -> None:
        extra = [] if level_set is None else [level_set]
        draws = draws_under([*terms, *values, *extra])
        self.discrete = [each for each in draws if not each.smooth]
        self.continuous = continuous = [each for each in draws if each.smooth]
        self.worlds = count_worlds(draws)
        if not 0 < len(continuous) <= MOST_DIMENSIONS or self.worlds > MOST_WORLDS:
            raise DeclinedError
        if any(family_of(each).mixed or any(family_of(each).ranks) for each in continuous):
            raise DeclinedError
        weights = [*terms, *(log_density(family_of(each), each, each.args) for each in self.discrete)]
        weights = [build.total(each) for each in weights]
        unknown = _where_digits_are_lost(weights)
        smooth = smooth_parents([*weights, *values, *extra]) | set(
            draws_under(arg for each in continuous for arg in each.args)
        )
        compared = [each for each in continuous if each not in smooth and family_of(each).proper]
        features = Features([*weights, *values, *extra] if with_features else [])
        self._by_cdf = with_features and bool(compared) and features.is_complete
        if self._by_cdf:
            continuous.remove(compared[-1])
            continuous.append(compared[-1])
        self._listed, weights = [*held, *self.discrete], weights + unknown
        self.inputs = self._listed + continuous
        self._weights, self._columns = len(weights), 1 + sum(each.size for each in values)
        probes = [] if self._by_cdf and len(continuous) == 1 else features.probes
        self._leaf = Function([*weights, ONE, *values, *probes], self.inputs)
        self.is_smooth = not (features.is_branching or features.probes or extra)
        self.cost_of_point = self._leaf.cost + BOOKKEEPING * len(continuous)
        self._axes: dict[int, Axis] = {}
        self.accepted: Array | None = None  # the edges of the outermost draw's panels, once it is solved
        # Where each column is one comparison, as the tails of a quantile are, crossing roots make no kink.
        self._is_apart = (
            len(features.switches) == len(values) == 1 and values[0].op in elementwise.COMPARISONS
        )
        self._levels = self._leveled(features.switches)
        self._level_set = None if level_set is None else self._compiled_level_set(level_set)

    def _leveled(self, switches: Sequence[Node]) -> list[_Level]:
        levels, inner, pending = list[_Level](), list[Node](), list(switches)
        for depth, each in reversed(list(enumerate(self.continuous))):
            outer = self._listed + self.continuous[:depth]
            own = [switch for switch in pending if each in direct_draws([switch])]
            pending = [switch for switch in pending if switch not in own]
            inner += own
            projects = not set(self.continuous[:depth]).isdisjoint(draws_under(inner))
            levels.append(_Level(each, Tape(each.args, outer), Function(own, [*outer, each]), projects))
        return levels[::-1]

    def _compiled_level_set(self, node: Node) -> tuple[int, Function, Tape]:
        """The innermost draw that it varies with is solved for."""
        parents = set(direct_draws([node]))
        if Features([node]).is_branching or not node.smooth or not parents.isdisjoint(self.discrete):
            raise DeclinedError
        depth = max(depth for depth, each in enumerate(self.continuous) if each in parents)
        inputs = self._listed + self.continuous[: depth + 1]
        level = self._levels[depth]
        if depth and (level.switches.size or self._projects(depth + 1)):
            raise DeclinedError
        # Outer draws are split where a root meets an end of this draw's support.
        self._levels[depth] = level._replace(switches=Function([node], inputs), projects=True)
        for outer in range(1, depth):
            self._levels[outer] = self._levels[outer]._replace(projects=True)
        return depth, self._levels[depth].switches, Tape([node], [inputs[-1], *inputs[:-1]])

    @property
    def cost(self) -> float:
        """A prediction, in array elements."""
        rows, cost = self.worlds, 0.0
        for depth, level in enumerate(self._levels):
            cost += rows * _USUAL_SCAN * level.switches.cost * bool(level.switches.size)
            last = self._by_cdf and depth == len(self._levels) - 1
            solved = self._level_set is not None and depth == self._level_set[0]
            pieces = 1 + min(level.switches.size, 50)
            rows *= 3 * pieces if last or solved else _USUAL_NODES + panels.NODES * pieces
        return cost + rows * self._leaf.cost

    def solve(
        self,
        meter: Meter,
        tolerance: float,
        cuts: Array,
        held: Sequence[Array] = (),
        log_weight: Array = _ONE_ROW,
    ) -> Averages:
        """A row for each value of the held inputs. The first panels of every draw are between the `cuts`.

        A row whose total weight is small beside the others', with its `log_weight`, is less accurate.
        """
        self._meter, self._tolerance, self._cuts = meter, tolerance, cuts
        self._greatest = np.full((len(self._levels), self._columns), -np.inf)
        self._most_panels = _MOST_INNER_PANELS if held else _MOST_PANELS
        rows, worlds = self._in_each_world(_Rows(list(held), log_weight))
        with np.errstate(all="ignore"):
            return panels.summed(self._inside(0, worlds), rows, len(log_weight))

    def _in_each_world(self, outer: _Rows) -> tuple[Array, _Rows]:
        """All the rows for one world after another, and which row each is."""
        count = len(outer.log_weight)
        rows = np.tile(np.arange(count), int(self.worlds))
        ranges = [np.arange(each.bounds[0], each.bounds[1] + 1) for each in self.discrete]
        worlds = [np.repeat(each.ravel(), count) for each in np.meshgrid(*ranges)]
        return rows, _Rows([*(each[rows] for each in outer.values), *worlds], outer.log_weight[rows])

    def far_places(self, meter: Meter, points: Array, depth: int) -> list[tuple[Array, Array]]:
        """For each end of one draw's range, as `Axis.far_places` gives them in the first world."""
        values = [each[: len(points)] for each in self.at(meter, points)[0]]
        return self._axis(
            depth, _Rows(values[: len(self._listed) + depth], np.zeros(len(points)))
        ).far_places()

    def at(self, meter: Meter, points: Array) -> tuple[list[Array], Array]:
        """The draws and the log weight, for rows of coordinates in each world. NaN beyond their reach."""
        self._meter = meter
        places, found = self._in_each_world(_Rows([], np.zeros(len(points))))
        rows = np.arange(len(places))
        for depth, t in enumerate(points[places].T):
            axis = self._axis(depth, found)
            x, log_weight = axis.value_and_log_weight(rows, t)
            inside = (t >= axis.first) & (t <= axis.last)
            found = _Rows([*found.values, x], np.where(inside, found.log_weight + log_weight, np.nan))
        log_mass = self._at_leaves(found).log_mass
        return found.values, np.where(np.isnan(found.log_weight), np.nan, log_mass)

    def first_axis(self) -> Axis:
        """Of the outermost draw, where nothing is held or listed."""
        return self._axis(0, _Rows([], _ONE_ROW))

    def _axis(self, depth: int, outer: _Rows) -> Axis:
        draw, tape = self._levels[depth][:2]
        if any(arg.sources for arg in draw.args):
            self._meter.spend(len(outer.log_weight) * (tape.elements + 10 * SPECIAL_FUNCTION))
            return Axis(family_of(draw), tape.run(len(outer.log_weight), outer.values))
        if depth not in self._axes:
            self._axes[depth] = Axis(family_of(draw), tape.run(1, [each[:1] for each in outer.values]))
        return self._axes[depth]

    def _at_leaves(self, outer: _Rows) -> Averages:
        found = self._leaf(self._meter, len(outer.log_weight), outer.values)
        weights, means, probes = np.split(found, [self._weights, self._weights + self._columns], axis=1)
        log_mass = outer.log_weight + weights.sum(axis=1)
        if np.isnan(log_mass).any():  # what one term rules out needs no value from the others
            log_mass[(weights == -np.inf).any(axis=1) | (outer.log_weight == -np.inf)] = -np.inf
        return panels.at_points(log_mass, means, probes, outer.log_weight)

    def _inside(self, depth: int, outer: _Rows) -> Averages:
        """The integral over this draw and those inside it."""
        if depth == len(self._levels):
            return self._at_leaves(outer)
        axis, count = self._axis(depth, outer), len(outer.log_weight)
        if self._level_set is not None and depth == self._level_set[0]:
            return self._on_level_set(depth, outer, axis)
        first, last = axis.ends(count)
        rows, roots = self._breaks(depth, outer, axis)
        by_cdf = self._by_cdf and depth == len(self._levels) - 1
        cuts = np.tile(self._cuts[:0] if by_cdf else self._cuts, (count, 1))
        edges = np.hstack([first[:, None], cuts, by_row(rows, roots, last), last[:, None]])
        edges = np.sort(np.clip(edges, first[:, None], last[:, None]), axis=1)
        pieces = panels.panels_between(np.arange(count), edges)
        if by_cdf:
            return self._by_pieces(outer, axis, *pieces)

        def integrand(rows: Array, t: Array) -> Averages:
            return self._inside(depth + 1, outer.extended(rows, *axis.value_and_log_weight(rows, t)))

        innermost = depth == len(self._levels) - 1
        batch = _BATCH_CELLS // (self._leaf.size + 2) if innermost else 1500
        most = _MOST_INNER_PANELS if depth else self._most_panels
        line = panels.Line(integrand, axis.log_weight, self._greatest[depth], self._tolerance, batch, most)
        found, uppers = panels.integrate(line, *pieces)
        if not depth and not self._listed:
            self.accepted = np.concatenate([first, uppers])
        # What lies beyond the ends is unknown, and so is the side of a root that its nearest points are on.
        places, every = np.concatenate([first, last, roots]), np.arange(count)
        owners = np.concatenate([every, every, rows])
        widths = np.full(len(places), math.log(panels.BEYOND))
        widths[2 * count :] = axis.log_round_off(rows, roots) - axis.log_weight(rows, roots)
        edge = integrand(owners, places)
        shares = np.exp(edge.log_mass + widths - found.log_mass[owners])[:, None] * edge.magnitudes
        add_errors(found, owners, shares)
        return found

    def _by_pieces(self, outer: _Rows, axis: Axis, rows: Array, lower: Array, upper: Array) -> Averages:
        """A draw that is only compared gives the same values all through a piece, whose mass is known."""
        self._meter.spend(len(rows) * 4 * SPECIAL_FUNCTION)
        log_masses = axis.log_masses(rows, lower, upper)
        margin = np.minimum((upper - lower) / 2, 0.5)
        middle = np.clip(0.0123, lower + margin, upper - margin)
        found = self._at_leaves(outer.extended(rows, axis.value(rows, middle), log_masses))
        whole = panels.summed(found, rows, len(outer.log_weight))
        for share in (0.13, 0.89):  # a root that was missed shows as a difference within a piece
            start, stop = np.maximum(lower, middle - 3), np.minimum(upper, middle + 3)
            other = self._at_leaves(
                outer.extended(rows, axis.value(rows, start + share * (stop - start)), log_masses)
            )
            mine, theirs = (
                np.exp(x.log_mass - whole.log_mass[rows])[:, None] * x.means for x in (found, other)
            )
            add_errors(whole, rows, np.abs(mine - theirs))
        inner = np.flatnonzero(rows[1:] == rows[:-1])
        doubt = axis.log_round_off(rows[inner], upper[inner]) - whole.log_mass[rows[inner]]
        for side in (inner, inner + 1):
            shares = np.exp(doubt + (found.log_mass - log_masses)[side])[:, None] * found.magnitudes[side]
            add_errors(whole, rows[side], shares)
        return whole

    def _on_level_set(self, depth: int, outer: _Rows, axis: Axis) -> Averages:
        """The sum, over the roots, of the weight divided by the slope."""
        assert self._level_set is not None
        scan = Scan(partial(self._own_switches, depth, outer, axis), _grid(axis, outer, _FINE_GRID))
        rows, _, roots = scan.roots()
        count = len(outer.log_weight)
        # Every row gets a point of no weight, so that there is something to evaluate.
        rows, roots = np.concatenate([rows, np.arange(count)]), np.concatenate([roots, np.zeros(count)])
        x = axis.value(rows, roots)
        at = outer.extended(rows, x)
        (gaps,), slopes = self._level_set[2].differentiate([x, *at.values[:-1]], [1.0])
        is_root = np.abs(gaps) <= 1e-6 * np.abs(slopes * (axis.value(rows, roots + 1e-3) - x)) + 1e-12
        is_root[-count:] = False
        log_weight = np.where(is_root, axis.log_density(rows, x) - np.log(np.abs(slopes)), -np.inf)
        whole = panels.summed(self._inside(depth + 1, outer.extended(rows, x, log_weight)), rows, count)
        whole.log_mass[scan.touches.rows] = np.nan
        return whole

    def _breaks(self, depth: int, outer: _Rows, axis: Axis) -> tuple[Array, Array]:
        """The rows and places at which a branch flips, or an inner branch begins or ends."""
        rows, points = np.zeros(0, np.intp), np.zeros(0)
        if self._levels[depth].switches.size:
            grid = _FINE_GRID if self._levels[depth].switches.cost < _CHEAP_SWITCHES else _GRID
            scan = Scan(partial(self._own_switches, depth, outer, axis), _grid(axis, outer, grid))
            rows, _, points = map(np.concatenate, zip(scan.all_roots(), scan.touches))
            rows, points = distinct(rows, points, 8 * FULL_PRECISION)
        if not self._projects(depth + 1):
            return rows, points

        def projected(rows: Array, t: Array) -> Array:
            x, log_weight = axis.value_and_log_weight(rows, t)
            found = self._projection(depth + 1, outer.extended(rows, x), paired=True)
            return np.where(log_weight[:, None] > -_OUT_OF_REACH, np.arcsinh(found), np.nan)

        scan = Scan(projected, _grid(axis, outer, _GRID), _ROUGH)
        more_rows, _, more = scan.roots()
        more_rows, more = distinct(more_rows, more, 8 * _ROUGH)
        return np.concatenate([rows, more_rows]), np.concatenate([points, more])

    def _projects(self, depth: int) -> bool:
        return depth < len(self._levels) and self._levels[depth].projects

    def _own_switches(self, depth: int, outer: _Rows, axis: Axis, rows: Array, t: Array) -> Array:
        return self._levels[depth].switches(
            self._meter, len(rows), outer.extended(rows, axis.value(rows, t)).values
        )

    def _projection(self, depth: int, outer: _Rows, paired: bool = False) -> Array:
        """Functions of the outer draws that change sign where this draw's pieces appear or change order.

        They are each switch's extremes and, if `paired`, the distances between the switches' first roots.
        A draw with no end has its extremes far out. If it is narrow, as a small error of measurement is, a
        piece passes through its bulk in a moment, so each switch's value there is one of the functions too.
        """
        axis = self._axis(depth, outer)

        def switches(rows: Array, t: Array) -> Array:
            own = self._own_switches(depth, outer, axis, rows, t)
            if not self._projects(depth + 1):
                return own
            return np.hstack([own, self._projection(depth + 1, outer.extended(rows, axis.value(rows, t)))])

        scan = Scan(switches, _grid(axis, outer, _COARSE_GRID), _ROUGH / 100)
        values = scan.values
        self._meter.spend(values.size * PER_COLUMN)
        columns = [np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)]
        if paired:
            columns.append(switches(np.arange(len(values)), np.zeros(len(values))))
        if paired and not self._is_apart and 1 < values.shape[2] <= _MOST_PAIRED:
            nearer = np.abs(values[:, 0]) < np.abs(values[:, -1])
            places = np.where(nearer, scan.grid[:, :1], scan.grid[:, -1:])
            rows, which, roots = scan.roots()
            places[rows[::-1], which[::-1]] = roots[::-1]
            first, second = np.triu_indices(values.shape[2], 1)
            gaps = places[:, first] - places[:, second]
            columns.append(np.where(np.abs(gaps) > _ROUGH, gaps, 0.0))
        return np.hstack(columns)


def _grid(axis: Axis, outer: _Rows, if_few: Array) -> Array:
    count = len(outer.log_weight)
    first, last = axis.ends(count)
    return np.clip(if_few if count <= _FEW_ROWS else _COARSE_GRID, first[:, None], last[:, None])
