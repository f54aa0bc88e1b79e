"""The modes of a posterior, and a Gaussian for each."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.sampling.approach import approach
from ppl.inference.sampling.newton import Curvature, Summit, climb, curvature_at
from ppl.inference.sampling.space import Space
from ppl.inference.sampling.target import POSTERIOR, Surface
from ppl.inference.sampling.transforms import Hints

_NEGLIGIBLE = 12.0  # a log mass this far below the greatest
_MOST_MODES = 32
_SAME_MODE = 2.5  # standard deviations apart
_ROUND_ELEMENTS = 2e7  # what one round of Newton's method may compute, for all of its starts


class Mode(NamedTuple):
    summit: Summit
    curvature: Curvature
    factor: Array  # a square root of the covariance

    @property
    def log_mass(self) -> float:
        return self.summit.height + float(np.linalg.slogdet(self.factor)[1])


class Survey(NamedTuple):
    """The modes that matter, heaviest first. It is `complete` if each was found more than once."""

    surface: Surface
    modes: list[Mode]
    complete: bool


def affordable_starts(surface: Surface) -> int:
    dimension = surface.target.dimension
    return int(_ROUND_ELEMENTS / ((dimension + 4) * surface.target.tape.elements + dimension**3 / 4))


def starting_points(
    space: Space, surface: Surface, count: int, generator: np.random.Generator, go_on: Callable[[], bool]
) -> Array:
    """Draws from the reference: half of them the highest of many, and half as they come, taken uphill."""
    many = int(np.clip(_ROUND_ELEMENTS / surface.target.tape.elements, 2 * count, 32 * count))
    points, _ = space.reference.run(many, generator=generator)
    # Nothing tells the scale of a draw without a proper prior, so some starts go far out.
    points[many // 2 :, space.improper] *= 10 ** generator.uniform(0, 4, (many - many // 2, 1))
    heights = surface.height(points)
    best = np.argsort(-heights)[: count // 2]
    chosen = np.concatenate([best, np.setdiff1d(np.flatnonzero(heights > -np.inf), best)])[:count]
    return approach(surface, points[chosen[heights[chosen] > -np.inf]], go_on)


def survey(space: Space, generator: np.random.Generator, go_on: Callable[[], bool]) -> Survey:
    surface = Surface(space.posterior)
    if space.discrete:
        points, outcomes = space.reference.run(256, generator=generator)
        best = POSTERIOR.log_density(space.posterior.parts(points, outcomes)).argmax()
        surface = Surface(space.posterior, outcomes[best])
    affordable = affordable_starts(surface)
    count, used = int(np.clip(affordable, 4, 16)), 0
    summits: list[Summit] = []
    while True:
        summits += climb(surface, starting_points(space, surface, count, generator, go_on), 1e-3, 100, go_on)
        modes, used = _distinct(surface, summits), used + count
        # Where there are two modes there may be more, and one that was found once tells of others.
        least = 2 if len(modes) == 1 or used > 16 else 16
        complete = 0 < len(modes) < _MOST_MODES and min(mode.summit.visits for mode in modes) >= least
        if complete or used >= min(4 * affordable, 256) or not go_on():
            return Survey(surface, modes, complete)
        count = 3 * used


def _distinct(surface: Surface, summits: list[Summit]) -> list[Mode]:
    modes: list[Mode] = []
    for summit in sorted(summits, key=lambda summit: -summit.height):
        for number, mode in enumerate(modes):
            gap = np.linalg.solve(mode.factor, summit.point - mode.summit.point)
            if np.linalg.norm(gap) < _SAME_MODE:
                modes[number] = mode._replace(
                    summit=mode.summit._replace(visits=mode.summit.visits + summit.visits)
                )
                break
        else:
            if len(modes) < _MOST_MODES:
                modes.append(mode_at(surface, summit))
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE]


def mode_at(surface: Surface, summit: Summit) -> Mode:
    """The curvature gives the axes. Their lengths are measured, since a kink or a wall belies it."""
    curvature = curvature_at(surface, summit)
    axes = (curvature.axes / np.sqrt(curvature.sizes)).T
    rays = np.stack([axes, -axes])
    falls = summit.height - surface.height(summit.point + 2 * rays)
    lengths = np.sqrt(2 / falls)
    odd = ~((falls > 0.7) & (falls < 6))
    if odd.any():
        distances = 2.0 ** np.arange(-30, 20, 1.5)
        far_falls = summit.height - surface.height(summit.point + distances[:, None] * rays[odd][:, None])
        lengths[odd] = distances[np.cumprod(far_falls[:, :-1] < 2, axis=1).sum(axis=1)] / 3
    return Mode(summit, curvature, axes.T * lengths.mean(axis=0))


def hints_from(space: Space, found: Survey) -> Hints:
    """The evidence on each standardised draw, read from the curvature in a space that had no hints."""
    mode = found.modes[0]
    z, curvatures = mode.summit.point, np.diagonal(mode.curvature.matrix)
    precision, pull = np.zeros(len(z)), np.zeros(len(z))
    for block in space.continuous:
        if block.change.standardised:
            at, given = (
                block.stretch,
                space.tape(block.change.standardised).run(1, [z[None], found.surface.outcomes[None]]),
            )
            location, scale = (np.broadcast_to(each[0], block.draw.shape).ravel() for each in given)
            precision[at] = np.maximum(curvatures[at] - 1, 0) / scale**2
            pull[at] = precision[at] * (location + scale * z[at]) + z[at] / scale * (precision[at] > 0)
    usable = np.isfinite(precision) & np.isfinite(pull)
    unimodal = found.complete and len(found.modes) == 1 and not space.discrete
    centres = np.array([each.summit.point for each in found.modes])
    spread = 3 * np.linalg.norm(mode.factor, axis=1) + np.ptp(centres, axis=0)
    return Hints(np.where(usable, precision, 0.0), np.where(usable, pull, 0.0), z, spread, unimodal)
