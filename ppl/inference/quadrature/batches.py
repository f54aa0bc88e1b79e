"""One integral at many values of some inputs, each to the same relative accuracy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import DISCRETE, Node, apply
from ppl.graph.operation import Array, Shape
from ppl.graph.stochastic import Input
from ppl.inference.quadrature.nested import AIM, QUESTION_CUTS, Integral
from ppl.inference.quadrature.panels import Averages
from ppl.inference.quadrature.work import Meter

_PILOT_TOLERANCE = 1e-2


def held_input(shape: Shape = ()) -> Node:
    """Like a discrete draw, it is the same all through an integral."""
    return apply(Input(shape, DISCRETE))


class Batch(NamedTuple):
    """A row for each value, with its greatest relative error."""

    log_masses: Array
    means: Array
    magnitudes: Array
    errors: Array


class Batches:
    """The arguments are those of an `Integral`.

    Its rows are accurate only beside the greatest, so a pilot finds the scales that make them equal.
    """

    def __init__(
        self,
        terms: Sequence[Node],
        values: Sequence[Node],
        held: Sequence[Node],
        level_set: Node | None = None,
    ) -> None:
        whole = build.join(values)
        scales = held_input(whole.shape) if values else held_input()
        self._columns, self._scale_shape = whole.size, scales.shape
        self._integral = Integral(terms, [whole * scales] if values else [], level_set, [*held, scales])

    @property
    def cost(self) -> float:
        """Of one row."""
        return self._integral.cost

    def solve(
        self, meter: Meter, held: Sequence[Array], accuracy: float, log_slopes: Array, depth: float
    ) -> Batch:
        """A row whose mass, times its slope, lies `depth` nats below the greatest gets only the pilot."""
        count = len(log_slopes)
        meter.require(count * self.cost)
        ones = np.ones((count, *self._scale_shape))
        pilot = self._integral.solve(meter, _PILOT_TOLERANCE, QUESTION_CUTS, [*held, ones], log_slopes)
        log_masses, means, magnitudes = (
            pilot.log_mass - log_slopes,
            pilot.means[:, 1:],
            pilot.magnitudes[:, 1:],
        )
        errors = _relative_errors(pilot)
        rows = np.flatnonzero((errors > accuracy) & (pilot.log_mass > np.fmax.reduce(pilot.log_mass) - depth))
        if len(rows):
            sizes = np.where(magnitudes[rows] > 1e-300, magnitudes[rows], 1.0)
            inputs = [*(each[rows] for each in held), 1 / sizes if self._columns else ones[rows]]
            found = self._integral.solve(meter, AIM * accuracy, QUESTION_CUTS, inputs, -log_masses[rows])
            log_masses[rows] += found.log_mass
            means[rows], magnitudes[rows] = sizes * found.means[:, 1:], sizes * found.magnitudes[:, 1:]
            errors[rows] = _relative_errors(found)
        return Batch(log_masses, means, magnitudes, errors)


def _relative_errors(found: Averages) -> Array:
    errors = np.where(found.errors == 0, 0.0, found.errors / found.magnitudes).max(axis=1)
    return np.where(np.isfinite(found.log_mass), np.fmin(errors, np.inf), np.inf)
