"""The modes of a posterior, and a Gaussian for each."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.density.space import Space
from ppl.inference.density.target import POSTERIOR, Surface
from ppl.inference.optimisation.lbfgs import approach
from ppl.inference.optimisation.newton import Curvature, LocalMaximum, climb, curvature_at

_NEGLIGIBLE = 12.0  # a log mass this far below the greatest
_MOST_MODES = 64
_HOPS = 4
_SAME_MODE, _SAME_HILL = 2.5, 0.5  # standard deviations apart; the depth of a dip in between
_ROUND_ELEMENTS = 2e7  # what one round of Newton's method may compute, for all of its starts


class Mode(NamedTuple):
    summit: LocalMaximum
    curvature: Curvature
    factor: Array  # a square root of the covariance

    @property
    def log_mass(self) -> float:
        return self.summit.height + float(np.linalg.slogdet(self.factor)[1])


class ModeSearch(NamedTuple):
    """The modes that matter, heaviest first. It is `complete` if each was found more than once."""

    surface: Surface
    modes: list[Mode]
    complete: bool

    @property
    def is_unimodal(self) -> bool:
        return self.complete and len(self.modes) == 1


def affordable_starts(surface: Surface) -> int:
    dimension = surface.target.dimension
    return int(_ROUND_ELEMENTS / ((dimension + 4) * surface.target.tape.elements + dimension**3 / 4))


def scan_size(elements: int) -> int:
    """How many points can be tried in a few milliseconds, in search of a narrow peak."""
    return min(2**15, 2 * 10**6 // elements)


def starting_points(
    space: Space, surface: Surface, count: int, generator: np.random.Generator, go_on: Callable[[], bool]
) -> Array:
    """Draws from the reference: half of them the highest of many, and half as they come, taken uphill."""
    many = int(np.clip(_ROUND_ELEMENTS / surface.target.tape.elements, 2 * count, 32 * count))
    if surface.target.dimension <= 3:
        many = max(many, scan_size(surface.target.tape.elements))
    points, _ = space.reference.run(many, generator=generator)
    # Nothing tells the scale of a draw without a proper prior, so some starts go far out.
    points[many // 2 :, space.improper] *= 10 ** generator.uniform(0, 4, (many - many // 2, 1))
    heights = surface.height(points)
    best = np.argsort(-heights)[: count // 2]
    chosen = np.concatenate([best, np.setdiff1d(np.flatnonzero(heights > -np.inf)[: 2 * count], best)])[
        :count
    ]
    return approach(surface, points[chosen[heights[chosen] > -np.inf]], go_on)


def survey(space: Space, generator: np.random.Generator, go_on: Callable[[], bool]) -> ModeSearch:
    surface = Surface(space.posterior)
    if space.discrete:
        points, outcomes = space.reference.run(256, generator=generator)
        best = POSTERIOR.log_density(space.posterior.parts(points, outcomes)).argmax()
        surface = Surface(space.posterior, outcomes[best])
    affordable = affordable_starts(surface)
    first = 32 if affordable > 128 else int(np.clip(affordable, 4 if affordable else 2, 16))
    count, used, summits = first, 0, []
    while True:
        summits += climb(surface, starting_points(space, surface, count, generator, go_on), 1e-3, 100, go_on)
        modes, used = _distinct(surface, summits, [], go_on), used + count
        # Where there are two modes there may be more, and one that was found once tells of others.
        least = 2 if len(modes) == 1 or used > first else 16
        complete = 0 < len(modes) < _MOST_MODES and min(mode.summit.visits for mode in modes) >= least
        if complete or used >= min(4 * affordable, 512) or not go_on():
            break
        count = 3 * used
    found = ModeSearch(surface, modes, complete)
    for _ in range(_HOPS):
        if not modes or not go_on():
            break
        if not (more := widened(found, foothills(surface, found.modes[0], generator), go_on)):
            return found
        found = more
    return found._replace(complete=False)


def foothills(surface: Surface, mode: Mode, generator: np.random.Generator) -> Array:
    """Points around a mode where the density rises away from it.

    Starts from a vague prior may all slide into one poor mode, such as a mixture with an unused part.
    """
    count = int(np.clip(_ROUND_ELEMENTS / 4 / surface.target.tape.elements, 16, 256))
    shape = count, surface.target.dimension
    moved = generator.random(shape) < generator.uniform(1, 3, (count, 1)) / shape[1]
    reach = np.linalg.norm(mode.factor, axis=1) * 2 ** generator.uniform(1, 5, (count, 1))
    offsets = moved * reach * generator.standard_normal(shape)
    inner, outer = surface.height(mode.summit.point + np.stack([0.8 * offsets, offsets]))
    rising = np.flatnonzero(outer > inner + 1e-3)
    return mode.summit.point + offsets[rising[np.argsort(-outer[rising])[: max(2, count // 32)]]]


def widened(found: ModeSearch, starts: Array, go_on: Callable[[], bool]) -> ModeSearch | None:
    """The survey with the new modes that these starts lead to, if any of them matters."""
    if not len(starts):
        return None
    summits = climb(found.surface, approach(found.surface, starts, go_on), 1e-3, 100, go_on)
    modes = _distinct(found.surface, summits, found.modes, go_on)
    known = {id(mode.factor) for mode in found.modes}
    return None if all(id(mode.factor) in known for mode in modes) else found._replace(modes=modes)


def _distinct(
    surface: Surface, summits: list[LocalMaximum], earlier: list[Mode], go_on: Callable[[], bool]
) -> list[Mode]:
    modes = list(earlier)
    for summit in sorted(summits, key=lambda summit: -summit.height):
        if modes and not go_on():
            break
        number = _same_mode(surface, summit, modes)
        if number is not None and summit.height < modes[number].summit.height + _SAME_HILL:
            known = modes[number].summit
            modes[number] = modes[number]._replace(summit=known._replace(visits=known.visits + summit.visits))
        elif len(modes) < _MOST_MODES:
            modes.append(mode_at(surface, summit))
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE]


def _same_mode(surface: Surface, summit: LocalMaximum, modes: list[Mode]) -> int | None:
    """The nearest mode, if it is close or no valley lies between, as when a climb has stalled at a kink."""
    if not modes:
        return None
    gaps = np.array([mode.summit.point - summit.point for mode in modes])
    whitened = np.linalg.solve(np.array([mode.factor for mode in modes]), gaps[..., None])
    distances = np.linalg.norm(whitened, axis=(1, 2))
    nearest = int(distances.argmin())
    if distances[nearest] < _SAME_MODE:
        return nearest
    between = surface.height(summit.point + np.linspace(0, 1, 9)[:, None] * gaps[nearest])
    return nearest if (np.maximum.accumulate(between) - between).max() < _SAME_HILL else None


def mode_at(surface: Surface, summit: LocalMaximum) -> Mode:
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
