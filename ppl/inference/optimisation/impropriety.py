"""Looking far out from a summit, for directions in which the density never falls away."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of, origin_of
from ppl.inference.density.space import Block, Space
from ppl.inference.optimisation.modes import Mode, ModeSearch
from ppl.inference.optimisation.newton import Curvature, Landscape, LocalMaximum, climb, curvature_at

_DISTANCES = 4.0 ** np.arange(-1, 11)
_FLATTEST_AXES = 3
_FAR_SHARE = 1e-3  # of the mass along a ray, that may lie at its far end
_OVERFLOWS = 300.0  # a coordinate beyond this overflows once it is exponentiated and squared
_FAR_LOG_SCALE = 20.0
_NEAR_EDGE, _TOWARDS_EDGE = 25.0, (12.0, 20.0)  # logarithms, or log odds


def rays(curvature: Curvature, point: Array, coordinates: Array) -> Array:
    """Both ways along the given coordinates, the flattest axes, and the line from the origin."""
    units = np.minimum(curvature.units, 1 + np.abs(point))
    flattest = curvature.axes.T[np.argsort(curvature.sizes)[:_FLATTEST_AXES]]
    flattest = flattest / np.abs(flattest / units).max(axis=1, keepdims=True)
    outward = point * coordinates
    found = np.vstack([np.diag(units)[coordinates], flattest, *([outward] if outward.any() else [])])
    return np.vstack([found, -found])


def runaways(surface: Landscape, summit: LocalMaximum, curvature: Curvature, has_edge: Array) -> Array:
    """The coordinates along which the density was still rising when the numbers ran out of digits."""
    point, height = summit.point, summit.height
    places = np.flatnonzero(has_edge & (np.abs(point) > _NEAR_EDGE))
    outward = 3 * np.sign(point) * (places[:, None] == np.arange(len(point)))
    inner, outer = surface.height(point + np.stack([-outward, outward]))
    exhausted = (curvature.units < 1e-14 * np.abs(point)).any()
    return places[(inner < height - 1e-3) & ((outer >= height) | (outer == -np.inf) | exhausted)]


def impropriety(space: Space, surveyed: ModeSearch, go_on: Callable[[], bool]) -> str | None:
    """A warning, if the mass seems infinite at the edge of a support, or along a draw with a Flat prior."""
    surface, mode = surveyed.surface, surveyed.modes[0]
    for place in runaways(surface, mode.summit, mode.curvature, space.has_edge)[:1]:
        side = np.sign(mode.summit.point[place])
        near, far = (_mass_at(surface, mode, place, side * depth, go_on) for depth in _TOWARDS_EDGE)
        if far > near - 1:
            block = next(block for block in space.continuous if place < block.stretch.stop)
            return (
                f"the posterior appears improper: its mass grows without bound as {_names([block])} nears the"
                " edge of its support, as when data fit exactly; bound it, or use a prior that keeps it away"
            )
    flat = [block for block in space.continuous if not family_of(block.draw).proper]
    if not flat:
        return None
    if (direction := _endless_direction(surface, mode, space.improper)) is not None:
        reach = np.abs(direction) / mode.curvature.units
        loose = [block for block in flat if reach[block.stretch].max() > 1e-3 * reach.max()] or flat
    else:
        scales = [block for block in flat if block.has_edge and block.draw.size == 1 < space.position.size]
        loose = [block for block in scales if _widens_without_end(surface, mode, block.stretch.start, go_on)]
    if not loose:
        return None
    return (
        f"the posterior appears improper: the evidence does not confine {_names(loose)}, and neither does"
        " a Flat prior; use a proper prior, or remove what is redundant"
    )


def _names(blocks: list[Block]) -> str:
    return ", ".join(dict.fromkeys(f"`{origin_of(block.draw).name or 'a draw'}`" for block in blocks))


def _endless_direction(surface: Landscape, mode: Mode, improper: Array) -> Array | None:
    """A direction from the mode along which the mass does not converge."""
    point = mode.summit.point
    directions = rays(mode.curvature, point, improper)
    paths = point + _DISTANCES[:, None] * directions[:, None]
    for ray, points, log_masses in zip(directions, paths, surface.height(paths) + np.log(_DISTANCES)):
        reached = int(np.cumprod(log_masses > -np.inf).sum())
        walled = reached < len(points) and np.abs(points[reached]).max() < _OVERFLOWS
        if reached > 2 and not walled and log_masses[reached - 1] > log_masses.max() + np.log(_FAR_SHARE):
            return ray
    return None


class _Section(NamedTuple):
    """A landscape with one coordinate held fixed."""

    whole: Landscape
    place: int
    value: float

    def height(self, points: Array) -> Array:
        return self.whole.height(np.insert(points, self.place, self.value, axis=-1))

    def slope(self, points: Array) -> Array:
        return np.delete(
            self.whole.slope(np.insert(points, self.place, self.value, axis=-1)), self.place, axis=-1
        )


def _log_mass(height: float, curvature: Curvature) -> float:
    return height + float(np.log(curvature.units).sum() - np.log(curvature.sizes).sum() / 2)


def _mass_at(surface: Landscape, mode: Mode, place: int, value: float, go_on: Callable[[], bool]) -> float:
    """The log marginal density of one coordinate, by Laplace's method over the others."""
    section, start = _Section(surface, place, value), np.delete(mode.summit.point, place)
    if not len(start):
        return float(section.height(start))
    summits = climb(section, start[None], 1e-2, 10, go_on)
    return max((_log_mass(each.height, curvature_at(section, each)) for each in summits), default=-np.inf)


def _widens_without_end(surface: Landscape, mode: Mode, place: int, go_on: Callable[[], bool]) -> bool:
    """Whether the other coordinates spread as fast as the density falls, when a log scale grows."""
    far, least = mode.summit.point.copy(), _log_mass(mode.summit.height, mode.curvature) + np.log(_FAR_SHARE)
    far[place] += _FAR_LOG_SCALE
    if surface.height(far) + 2 * _FAR_LOG_SCALE * len(far) < least:
        return False  # no widening could make up for this fall
    return bool(_mass_at(surface, mode, place, far[place], go_on) > least)
