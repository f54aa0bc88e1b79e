"""A Gaussian chain under sampled parameters: filtered for its likelihood, then drawn for all queries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ppl.distributions.domains import EXTENDED
from ppl.distributions.family import Family, Parameter
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, Entries
from ppl.graph.node import Node, apply, as_floats, constant
from ppl.graph.operation import Array, Operation, Shape
from ppl.graph.stochastic import Origin, draw
from ppl.graph.tape import Tape

if TYPE_CHECKING:
    from ppl.inference.conjugacy.gaussian.banded import BandedLeastSquares

_TRIAL_VALUE = 0.37  # for every parameter: a fair sd, chance or correlation, and seldom a special one


class _Rows:
    """The design's weights, the rows' scales and their offsets, from a vector of the parameters' elements."""

    def __init__(self, weights: Node, scales: Node, offsets: Node, parameters: Sequence[Node]) -> None:
        self._shapes = [each.shape for each in parameters]
        self._ends = np.cumsum([each.size for each in parameters])[:-1]
        self._fixed = [] if weights.sources else [as_floats(weights.value)[None]]
        self.tape = Tape([weights, scales, offsets][len(self._fixed) :], parameters)

    def __call__(self, vectors: Array) -> tuple[Array, Array, Array]:
        parts = np.split(vectors.reshape(-1, vectors.shape[-1]), self._ends, axis=1)
        values = [part.reshape(-1, *shape) for part, shape in zip(parts, self._shapes)]
        weights, scales, offsets = self._fixed + self.tape.run(len(parts[0]), values)
        return weights, scales, offsets


class Filter(Operation):
    """The log of the integral of exp(-squares / 2) over the unknowns, but for its powers of 2 pi."""

    name = "Kalman filter"
    ranks = (1,)

    def __init__(self, rows: _Rows, solver: BandedLeastSquares) -> None:
        self._rows, self._solver, self.cells = rows, solver, int(solver.cost) + rows.tape.elements

    def value(self, *args: Array) -> Array:
        _, squares, log_determinants = self._solver.solve(*self._rows(args[0]))
        return np.reshape(np.fmax(-(squares + log_determinants) / 2, -np.inf), args[0].shape[:-1])

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return self.numerical_gradient(position, cotangent, args)


class Smoothed(Family):
    """The unknowns' posterior. A draw is the solution for perturbed rows (Durbin and Koopman, 2002)."""

    name = "smoothed chain"
    signature = (Parameter("parameters", EXTENDED, [0], rank=1),)
    event_rank = 1
    implicit = True
    closed_moments = False

    def __init__(self, rows: _Rows, solver: BandedLeastSquares) -> None:
        self._rows, self._solver = rows, solver

    def event_shape(self, *shapes: Shape) -> Shape:
        return (self._solver.width,)

    def sample(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        weights, scales, offsets = self._rows(
            np.broadcast_to(parameters[0], shape + parameters[0].shape[-1:])
        )
        solutions, _, _ = self._solver.solve(
            weights, scales, offsets + generator.standard_normal(offsets.shape)
        )
        return solutions.reshape(*shape, -1)


def filtered(
    design: Entries,
    scales: Node,
    offsets: Node,
    parameters: Sequence[Node],
    solver: BandedLeastSquares,
    origin: Origin,
) -> tuple[Node, Node]:
    """The unknowns and the `Filter`. It declines rows that are ill conditioned at ordinary parameters."""
    trial = np.concatenate([np.full(each.size, np.clip(_TRIAL_VALUE, *each.bounds)) for each in parameters])
    rows = _Rows(design.weights, scales, offsets, parameters)
    (centre,), squares, _ = solver.solve(*rows(trial), fall_back=False)
    if not np.isfinite(squares).all():
        raise DeclinedError
    # Measured from a rough solution, unknowns that are far from zero keep their digits.
    offsets = offsets + scales * design.times(constant(centre), offsets.size)
    rows = _Rows(design.weights, scales, offsets, parameters)
    vector = build.join(parameters)
    unknowns = draw(Smoothed(rows, solver), [vector], (), origin) + constant(centre)
    return unknowns, apply(Filter(rows, solver), vector)
