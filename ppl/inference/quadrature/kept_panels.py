"""The panels on which a posterior of one draw was resolved, kept with their weights for later questions.

A smooth integrand seldom needs finer ones, so it costs one evaluation and no search for the peaks. It meets
the same test of its error as in any other integral, and its panels are split where it fails.
"""

import math
from collections.abc import Sequence

import numpy as np

from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import ONE, Node
from ppl.graph.operation import Array
from ppl.graph.traverse import draws_under
from ppl.inference.quadrature import panels
from ppl.inference.quadrature.features import Features
from ppl.inference.quadrature.nested import Integral
from ppl.inference.quadrature.panels import Averages
from ppl.inference.quadrature.work import Function, Meter

_MOST_PANELS = 400
_FORGOTTEN = 700.0  # nats below the total weight, where a bend changes no float


class SmoothValues:
    """Nodes as a function of a draw and some held inputs. It declines a branch."""

    def __init__(self, nodes: Sequence[Node], draw: Node, held: Sequence[Node] = ()) -> None:
        if draws_under(nodes) != [draw]:
            raise DeclinedError
        features = Features(nodes)
        if features.is_branching:
            raise DeclinedError
        self.columns = 1 + sum(each.size for each in nodes)
        self.probes = sum(each.size for each in features.probes)
        self.function = Function([ONE, *nodes, *features.probes, *features.bends], [*held, draw])


class KeptPanels:
    """Of an integral over one draw that has just been solved. Each is halved, to leave room for a factor."""

    def __init__(self, integral: Integral, log_mass: float, meter: Meter) -> None:
        if integral.accepted is None or len(integral.accepted) > _MOST_PANELS / 4:
            raise DeclinedError
        (self.draw,), self._integral, self._log_mass = integral.continuous, integral, log_mass
        self._axis, edges = integral.first_axis(), integral.accepted
        self._edges = np.unique(np.concatenate([edges, (edges[1:] + edges[:-1]) / 2]))
        self._places = panels.nodes_of(self._edges[:-1], self._edges[1:])
        self._values, self._logs = integral.at(meter, self._places[:, None])

    def means(self, values: SmoothValues, held: Sequence[Array], meter: Meter, tolerance: float) -> Averages:
        """In one row. It declines if a bend changes its sign, since the range must be split there."""

        def at(t: Array, draws: list[Array], logs: Array) -> Averages:
            inputs = [np.broadcast_to(each, (len(logs), *each.shape)) for each in held]
            found = values.function(meter, len(logs), inputs + draws)
            means, probes, bends = np.split(found, [values.columns, values.columns + values.probes], axis=1)
            bends = bends[logs > self._log_mass - _FORGOTTEN]
            if np.any((bends > 0).any(axis=0) & (bends < 0).any(axis=0)):
                raise DeclinedError
            return panels.at_points(logs, means, probes, self._axis.log_weight(np.zeros(len(t), int), t))

        def integrand(_: Array, t: Array) -> Averages:
            is_kept = np.array_equal(t, self._places)
            return kept if is_kept else at(t, *self._integral.at(meter, t[:, None]))

        kept, greatest = at(self._places, self._values, self._logs), np.full(values.columns, -np.inf)
        most_points = _MOST_PANELS * panels.NODES * 4
        line = panels.Line(integrand, self._axis.log_weight, greatest, tolerance, most_points, _MOST_PANELS)
        found, _ = panels.integrate(line, *panels.panels_between(np.zeros(1, int), self._edges[None]))
        ends = [0, -1]
        shares = np.exp(kept.log_mass[ends] + math.log(panels.BEYOND) - found.log_mass)
        panels.add_errors(found, np.zeros(2, int), shares[:, None] * kept.magnitudes[ends])
        return found

    def tails(self, points: Array, is_upper: Array, meter: Meter, tolerance: float) -> Array:
        """The draw's own, for vectors. Only the panel that holds a point needs new nodes."""
        t = np.clip(self._axis.place(points), self._edges[0], self._edges[-1])
        own = np.clip(np.searchsorted(self._edges, t) - 1, 0, len(self._edges) - 2)
        ends = np.where(is_upper, [t, self._edges[own + 1]], [self._edges[own], t])
        _, logs = self._integral.at(meter, panels.nodes_of(*ends)[:, None])
        parts = panels.sums_and_errors(np.exp(logs - self._log_mass), *ends)
        weights = np.exp(np.fmax(self._logs - self._log_mass, -np.inf))
        wholes = panels.sums_and_errors(weights, self._edges[:-1], self._edges[1:])
        offsets = np.arange(len(self._edges) - 1) - own[:, None]
        tails, errors = parts + wholes @ np.where(is_upper[:, None], offsets > 0, offsets < 0).T
        errors += panels.BEYOND * np.where(is_upper, weights[-1], weights[0])
        errors += np.exp(logs.reshape(panels.NODES, -1).max(axis=0) - self._log_mass) * self._blur(points, t)
        if np.isnan(self._logs).any() or not np.all(errors <= tolerance * tails):
            raise DeclinedError
        return np.asarray(np.minimum(tails, 1.0))

    def _blur(self, points: Array, t: Array) -> Array:
        """How far in the coordinate a point's place is uncertain."""
        rows = np.zeros(len(points), int)
        return np.asarray(np.exp(self._axis.log_round_off(rows, t) - self._axis.log_weight(rows, t)))
