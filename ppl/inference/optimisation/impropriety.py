"""Looking far out from a maximum, for directions in which the density never falls away."""

import numpy as np

from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of, origin_of
from ppl.inference.density.space import Latent, Space
from ppl.inference.density.target import Objective
from ppl.inference.jobs import Deadline
from ppl.inference.optimisation.modes import Mode, ModeSearch
from ppl.inference.optimisation.newton import Curvature, LocalMaximum, curvature_at, newton_ascent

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


def divergences(objective: Objective, maximum: LocalMaximum, curvature: Curvature, bounded: Array) -> Array:
    """The coordinates along which the density was still rising when the numbers ran out of digits."""
    point, top = maximum.point, maximum.log_density
    places = np.flatnonzero(bounded & (np.abs(point) > _NEAR_EDGE))
    outward = 3 * np.sign(point) * (places[:, None] == np.arange(len(point)))
    inner, outer = objective.log_density(point + np.stack([-outward, outward]))
    exhausted = (curvature.units < 1e-14 * np.abs(point)).any()
    return places.compress((inner < top - 1e-3) & ((outer >= top) | (outer == -np.inf) | exhausted))


def impropriety(space: Space, search: ModeSearch, deadline: Deadline) -> str | None:
    """A warning, if the mass seems infinite at the edge of a support, or along a draw with a Flat prior."""
    objective, mode = search.objective, search.modes[0]
    for place in divergences(objective, mode.maximum, mode.curvature, space.bounded)[:1]:
        side = np.sign(mode.maximum.point[place])
        near, far = (_mass_at(objective, mode, place, side * depth, deadline) for depth in _TOWARDS_EDGE)
        if far > near - 1:
            latent = next(latent for latent in space.continuous if place < latent.indices.stop)
            return (
                f"the posterior appears improper: its mass grows without bound as {_names([latent])} nears"
                " the edge of its support, as when data fit exactly; bound it, or keep it away by a prior"
            )
    flat = [latent for latent in space.continuous if not family_of(latent.draw).proper]
    if not flat:
        return None
    if (direction := _endless_direction(objective, mode, space.improper)) is not None:
        reach = np.abs(direction) / mode.curvature.units
        loose = [latent for latent in flat if reach[latent.indices].max() > 1e-3 * reach.max()] or flat
    else:
        scales = [latent for latent in flat if latent.bounded and latent.draw.size == 1 < space.position.size]
        loose = [each for each in scales if _widens(objective, mode, each.indices.start, deadline)]
    if not loose:
        return None
    return (
        f"the posterior appears improper: the evidence does not confine {_names(loose)}, and neither does"
        " a Flat prior; use a proper prior, or remove what is redundant"
    )


def _names(latents: list[Latent]) -> str:
    return ", ".join(dict.fromkeys(f"`{origin_of(latent.draw).name or 'a draw'}`" for latent in latents))


def _endless_direction(objective: Objective, mode: Mode, improper: Array) -> Array | None:
    """A direction from the mode along which the mass does not converge."""
    point = mode.maximum.point
    directions = rays(mode.curvature, point, improper)
    paths = point + _DISTANCES[:, None] * directions[:, None]
    for ray, points, log_masses in zip(directions, paths, objective.log_density(paths) + np.log(_DISTANCES)):
        reached = int(np.cumprod(log_masses > -np.inf).sum())
        walled = reached < len(points) and np.abs(points[reached]).max() < _OVERFLOWS
        if reached > 2 and not walled and log_masses[reached - 1] > log_masses.max() + np.log(_FAR_SHARE):
            return np.asarray(ray)
    return None


def _log_mass(log_density: float, curvature: Curvature) -> float:
    return log_density + float(np.log(curvature.units).sum() - np.log(curvature.sizes).sum() / 2)


def _mass_at(objective: Objective, mode: Mode, place: int, value: float, deadline: Deadline) -> float:
    """The log marginal density of one coordinate, by Laplace's method over the others."""
    profile, start = objective._replace(held=(place, value)), np.delete(mode.maximum.point, place)
    if not len(start):
        return float(profile.log_density(start))
    maxima = newton_ascent(profile, start[None], 1e-2, 10, deadline)
    return max((_log_mass(each.log_density, curvature_at(profile, each)) for each in maxima), default=-np.inf)


def _widens(objective: Objective, mode: Mode, place: int, deadline: Deadline) -> bool:
    """Whether the other coordinates spread as fast as the density falls, when a log scale grows."""
    least = _log_mass(mode.maximum.log_density, mode.curvature) + np.log(_FAR_SHARE)
    far = mode.maximum.point.copy()
    far[place] += _FAR_LOG_SCALE
    if objective.log_density(far) + 2 * _FAR_LOG_SCALE * len(far) < least:
        return False  # no widening could make up for this fall
    return bool(_mass_at(objective, mode, place, far[place], deadline) > least)
