"""A multi-start search for modes, with basin hopping (Wales and Doye, 1997) and Laplace approximations."""

from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.density.space import Space
from ppl.inference.density.target import POSTERIOR, Objective
from ppl.inference.jobs import Deadline
from ppl.inference.optimisation.newton import Curvature, LocalMaximum, ascend, curvature_at, highest_first

_NEGLIGIBLE = 12.0  # a log mass this far below the greatest
_MOST_MODES = 64
_HOPS = 4
_SAME_MODE, _SHALLOW_DIP = 2.5, 0.5  # standard deviations apart; the depth of a dip in between
_ROUND_ELEMENTS = 2e7  # what one round of Newton's method may compute, for all of its starts


class Mode(NamedTuple):
    maximum: LocalMaximum
    curvature: Curvature
    factor: Array  # a square root of the covariance

    @property
    def log_mass(self) -> float:
        return self.maximum.log_density + float(np.linalg.slogdet(self.factor)[1])


class ModeSearch(NamedTuple):
    """The modes that matter, heaviest first. It is `complete` if each was found more than once."""

    objective: Objective
    modes: list[Mode]
    complete: bool

    @property
    def is_unimodal(self) -> bool:
        return self.complete and len(self.modes) == 1


def affordable_starts(objective: Objective) -> int:
    dimension = objective.target.dimension
    return int(_ROUND_ELEMENTS / ((dimension + 4) * objective.target.tape.elements + dimension**3 / 4))


def scan_size(elements: int) -> int:
    """How many points can be tried in a few milliseconds, in search of a narrow peak."""
    return min(2**15, 2 * 10**6 // elements)


def starting_points(space: Space, objective: Objective, count: int, generator: np.random.Generator) -> Array:
    """Draws from the reference: half of them the highest of many, and half as they come."""
    many = int(np.clip(_ROUND_ELEMENTS / objective.target.tape.elements, 2 * count, 32 * count))
    if objective.target.dimension <= 3:
        many = max(many, scan_size(objective.target.tape.elements))
    points, _ = space.reference.run(many, generator=generator)
    # Nothing tells the scale of a draw without a proper prior, so some starts go far out.
    points[many // 2 :, space.improper] *= 10 ** generator.uniform(0, 4, (many - many // 2, 1))
    log_densities = objective.log_density(points)
    best = np.argsort(-log_densities)[: count // 2]
    others = np.setdiff1d(np.flatnonzero(log_densities > -np.inf)[: 2 * count], best)
    chosen = np.concatenate([best, others])[:count]
    return np.asarray(points[chosen[log_densities[chosen] > -np.inf]])


def find_modes(space: Space, generator: np.random.Generator, deadline: Deadline) -> ModeSearch:
    objective = Objective(space.posterior)
    if space.discrete:
        points, outcomes = space.reference.run(256, generator=generator)
        best = POSTERIOR.log_density(space.posterior.parts(points, outcomes)).argmax()
        objective = Objective(space.posterior, outcomes[best])
    affordable = affordable_starts(objective)
    first = 32 if affordable > 128 else int(np.clip(affordable, 4 if affordable else 2, 16))
    count, used, maxima = first, 0, []
    while True:
        maxima += ascend(objective, starting_points(space, objective, count, generator), deadline)
        modes, used = _distinct(objective, maxima, [], deadline), used + count
        # Where there are two modes there may be more, and one that was found once tells of others.
        least = 2 if len(modes) == 1 or used > first else 16
        complete = 0 < len(modes) < _MOST_MODES and min(mode.maximum.visits for mode in modes) >= least
        if complete or used >= min(4 * affordable, 512) or not deadline.allows():
            break
        count = 3 * used
    found = ModeSearch(objective, modes, complete)
    for _ in range(_HOPS):
        if not modes or not deadline.allows():
            break
        starts = hopping_starts(objective, found.modes[0], generator)
        if not (more := with_modes_from(found, starts, deadline)):
            return found
        found = more
    return found._replace(complete=False)


def hopping_starts(objective: Objective, mode: Mode, generator: np.random.Generator) -> Array:
    """Points around a mode where the density rises away from it.

    Starts from a vague prior may all slide into one poor mode, such as a mixture with an unused part.
    """
    count = int(np.clip(_ROUND_ELEMENTS / 4 / objective.target.tape.elements, 16, 256))
    shape = count, objective.target.dimension
    moved = generator.random(shape) < generator.uniform(1, 3, (count, 1)) / shape[1]
    reach = np.linalg.norm(mode.factor, axis=1) * 2 ** generator.uniform(1, 5, (count, 1))
    offsets = moved * reach * generator.standard_normal(shape)
    inner, outer = objective.log_density(mode.maximum.point + np.stack([0.8 * offsets, offsets]))
    rising = np.flatnonzero(outer > inner + 1e-3)
    return np.asarray(mode.maximum.point + offsets[rising[np.argsort(-outer[rising])[: max(2, count // 32)]]])


def with_modes_from(found: ModeSearch, starts: Array, deadline: Deadline) -> ModeSearch | None:
    """The search with the new modes that these starts lead to, if any of them matters."""
    if not len(starts):
        return None
    modes = _distinct(found.objective, ascend(found.objective, starts, deadline), found.modes, deadline)
    known = {id(mode.factor) for mode in found.modes}
    return None if all(id(mode.factor) in known for mode in modes) else found._replace(modes=modes)


def _distinct(
    objective: Objective, maxima: list[LocalMaximum], earlier: list[Mode], deadline: Deadline
) -> list[Mode]:
    modes = list(earlier)
    for maximum in highest_first(maxima):
        if modes and not deadline.allows():
            break
        number = _same_mode(objective, maximum, modes)
        if number is not None and maximum.log_density < modes[number].maximum.log_density + _SHALLOW_DIP:
            known = modes[number].maximum
            modes[number] = Mode(known._replace(visits=known.visits + maximum.visits), *modes[number][1:])
        elif len(modes) < _MOST_MODES:
            modes.append(mode_at(objective, maximum))
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE]


def _same_mode(objective: Objective, maximum: LocalMaximum, modes: list[Mode]) -> int | None:
    """The nearest mode, if it is close or no valley lies between, as when an ascent has stalled at a kink."""
    if not modes:
        return None
    gaps = np.array([mode.maximum.point - maximum.point for mode in modes])
    whitened = np.linalg.solve(np.array([mode.factor for mode in modes]), gaps[..., None])
    distances = np.linalg.norm(whitened, axis=(1, 2))
    nearest = int(distances.argmin())
    if distances[nearest] < _SAME_MODE:
        return nearest
    between = objective.log_density(maximum.point + np.linspace(0, 1, 9)[:, None] * gaps[nearest])
    return nearest if (np.maximum.accumulate(between) - between).max() < _SHALLOW_DIP else None


def mode_at(objective: Objective, maximum: LocalMaximum) -> Mode:
    """The curvature gives the axes. Their lengths are measured, since a kink or a wall belies it."""
    curvature = curvature_at(objective, maximum)
    axes = (curvature.axes / np.sqrt(curvature.sizes)).T
    rays = np.stack([axes, -axes])
    falls = maximum.log_density - objective.log_density(maximum.point + 2 * rays)
    lengths = np.sqrt(2 / falls)
    odd = ~((falls > 0.7) & (falls < 6))
    if odd.any():
        distances = 2.0 ** np.arange(-30, 20, 1.5)
        far = maximum.point + distances[:, None] * rays[odd][:, None]
        far_falls = maximum.log_density - objective.log_density(far)
        lengths[odd] = distances[np.cumprod(far_falls[:, :-1] < 2, axis=1).sum(axis=1)] / 3
    return Mode(maximum, curvature, axes.T * lengths.mean(axis=0))
