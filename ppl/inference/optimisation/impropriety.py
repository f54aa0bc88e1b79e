"""Looking far out from a maximum, for directions in which the density never falls away."""

import numpy as np

from ppl.graph import build
from ppl.graph.operation import Array
from ppl.graph.stochastic import Term, family_of, origin_of
from ppl.graph.traverse import ancestors
from ppl.inference.density.space import Latent, Space
from ppl.inference.density.target import Objective
from ppl.inference.jobs import Deadline
from ppl.inference.optimisation.modes import Mode, ModeSearch
from ppl.inference.optimisation.newton import Curvature, LocalMaximum, curvature_at, newton_ascent

_DISTANCES = 4.0 ** np.arange(-1, 11)
_FLATTEST_AXES = 3
_FAR_SHARE = 1e-3  # of the mass along a ray, that may lie at its far end
_EXTREME = 1e100  # a number this large, or this small, is about to leave the floats
_SLOW_FALL = 0.1  # in the log mass, when the distance doubles
_STEEP_RISE = 2.0  # more is no plateau, but the far side of a deep valley, as where a scale is growing
_FAR_LOG_SCALE = 20.0
_NEAR_EDGE, _TOWARDS_EDGE = 25.0, (12.0, 20.0)  # logarithms, or log odds


def rays(curvature: Curvature, point: Array, coordinates: Array) -> Array:
    """Both ways along the given coordinates, the flattest axes, and the line from the origin."""
    units = np.minimum(curvature.units, 1 + np.abs(point))
    flattest = curvature.axes.T[np.argsort(curvature.sizes)[:_FLATTEST_AXES]]
    flattest = flattest / np.abs(flattest / units).max(axis=1, keepdims=True)
    outward = point * coordinates
    if outward.any():  # from a point next to the origin, the line would never leave the mode
        outward /= min(np.abs(outward / units).max(), 1.0)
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
    if (direction := _endless_direction(space, objective, mode)) is not None:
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


def _endless_direction(space: Space, objective: Objective, mode: Mode) -> Array | None:
    """A direction from the mode along which the mass does not converge."""
    point = mode.maximum.point
    directions = rays(mode.curvature, point, space.improper)
    paths = point + _DISTANCES[:, None] * directions[:, None]
    for ray, log_masses in zip(directions, objective.log_density(paths) + np.log(_DISTANCES)):
        reached = int(np.cumprod(log_masses > -np.inf).sum())
        last = log_masses[:reached][-2:]
        level = reached < 2 or 0 <= last[1] - last[0] < _STEEP_RISE
        if reached == len(_DISTANCES):
            endless = level or last[1] > log_masses.max() + np.log(_FAR_SHARE)
        else:
            matters = level or last[1] > log_masses[:reached].max() + np.log(_FAR_SHARE)
            endless = matters and _outlasts_floats(space, objective, point, _DISTANCES[reached] * ray)
        if endless:
            return np.asarray(ray)
    return None


def _outlasts_floats(space: Space, objective: Objective, point: Array, too_far: Array) -> bool:
    """Whether the mass along a ray is still growing where underflow or overflow, and no wall, ends it."""
    inside, outside = 0.0, 1.0
    for _ in range(3):
        shares = np.linspace(inside, outside, 17)
        reached = int(np.cumprod(objective.log_density(point + shares[1:-1, None] * too_far) > -np.inf).sum())
        inside, outside = shares[reached : reached + 2]
    # The very last numbers have lost their digits.
    top, halfway, end = objective.log_density(point + np.outer([0, 0.49, 0.98], inside * too_far))
    if end + np.log(2) < halfway - _SLOW_FALL or halfway + _STEEP_RISE < end < top + np.log(_FAR_SHARE):
        return False
    computed = [node for node in ancestors(space.weights) if node.smooth and not isinstance(node.op, Term)]
    (values,) = space.tape([build.join(computed)]).run(1, objective.rows(point + inside * too_far))
    extreme = (np.abs(np.log(np.abs(values[values != 0]))) > np.log(_EXTREME)).any()
    return bool(extreme or np.isnan(objective.target.parts(*objective.rows(point + outside * too_far))).any())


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
