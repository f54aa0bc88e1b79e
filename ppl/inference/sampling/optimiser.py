"""The maximum of a likelihood or a posterior density, in the space where its draws were written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import Factor, family_of, log_density, origin_of
from ppl.graph.tape import Tape
from ppl.inference.sampling import modes, probes
from ppl.inference.sampling.newton import Curvature, Summit, climb, curvature_at
from ppl.inference.sampling.particles import Fit, NoWeightError
from ppl.inference.sampling.runs import Job
from ppl.inference.sampling.space import Space
from ppl.inference.sampling.target import Surface
from ppl.options import Options

_ROUNDS = 300
_RESTARTS = 4
_DISTANCES = 4.0 ** np.arange(-10, 8)
_EDGE = 200.0  # a coordinate this far out stands for the end of its support
_SAME_VALUE = 1e-6
_SETTLED = 1e-6  # of a standard error: how far the maximum may still be
_KINKED_UP_TO = 12  # dimensions, in which a search without gradients can be trusted


class _Problem(NamedTuple):
    surface: Surface
    values: Tape  # the draws end to end

    def at(self, points: Array) -> Array:
        return self.values.run(len(points), [points, points[:, :0]])[0]


def _slack(height: float) -> float:
    """Heights this close differ by round-off."""
    return 1e-11 + 1e-13 * abs(height)


def maximise(terms: Sequence[Node], draws: Sequence[Node], prior: bool, options: Options) -> Fit:
    """The maximum over the draws of the terms' sum, plus the draws' log densities if `prior`."""
    terms = [term for term in terms if prior or not (isinstance(term.op, Factor) and term.op.of_prior)]
    with np.errstate(all="ignore"), Job(options) as job:
        space = Space(terms, sorted(draws, key=lambda each: each.serial))
        blocks = {block.draw: block for block in space.continuous}
        densities = [log_density(family_of(b.draw), b.change.value, b.parameters) for b in space.continuous]
        values = space.tape([build.join([blocks[each].change.value for each in draws])])
        problem = _Problem(Surface(space.target(densities if prior else [])), values)
        summit, rivals = _highest(space, problem.surface, job)
        summit, pinned = _onto_edges(problem, summit)
        curvature = curvature_at(problem.surface, summit)
        best = problem.at(summit.point[None])[0]
        best[np.abs(best) < np.exp(1 - _EDGE)] = 0
        errors = _standard_errors(problem, summit, curvature, pinned)
        names = np.repeat([origin_of(each).name for each in draws], [each.size for each in draws])
        problems = _diagnosis(problem, summit, curvature, pinned, rivals, names)
    cuts = np.cumsum([each.size for each in draws])[:-1]
    shaped = [
        [part.reshape(each.shape) for part, each in zip(np.split(flat, cuts), draws)]
        for flat in (best, errors)
    ]
    return Fit(shaped[0], shaped[1], summit.height, problems)


def _highest(space: Space, surface: Surface, job: Job) -> tuple[Summit, list[Summit]]:
    def go_on() -> bool:
        job.report("maximising", 0.0)
        return job.has_time()

    generator, affordable = job.generator(), modes.affordable_starts(surface)
    summits: list[Summit] = []
    for count in (int(np.clip(affordable, 4, 16)), int(np.clip(affordable, 4, 240))):
        summits += climb(
            surface, modes.starting_points(space, surface, count, generator), 1e-6, _ROUNDS, go_on
        )
        summits.sort(key=lambda summit: -summit.height)
        if summits and summits[0].height - summits[-1].height < 1e-3:
            break
    if not summits:
        raise NoWeightError("no value that was tried satisfied this observation")
    summit = summits[0]
    for _ in range(_RESTARTS):
        summit = _polished(surface, summit, go_on)
        points = _surroundings(summit, curvature_at(surface, summit))
        heights = surface.height(points)
        if heights.max() <= summit.height + _slack(summit.height) or not job.has_time():
            break
        summit = summit._replace(point=points[heights.argmax()], height=float(heights.max()))
    return summit, summits[1:]


def _polished(surface: Surface, summit: Summit, go_on: Callable[[], bool]) -> Summit:
    summit = climb(surface, summit.point[None], 1e-15, _ROUNDS, go_on)[0]
    if len(summit.point) > _KINKED_UP_TO or _is_stationary(surface, summit, curvature_at(surface, summit)):
        return summit
    from scipy.optimize import minimize

    # At a kink or a wall the gradient says nothing. A simplex that has collapsed is started afresh.
    generator = np.random.default_rng(0)
    for size in (0.1, 0.1, 1e-2, 1e-2, 1e-3, 1e-4):
        corners = generator.standard_normal((len(summit.point) + 1, len(summit.point))) * size
        corners[0] = 0
        settings = {
            "initial_simplex": summit.point + corners * (0.1 + np.abs(summit.point)),
            "xatol": 1e-10,
            "fatol": _slack(summit.height),
            "adaptive": len(summit.point) > 2,
        }
        found = minimize(
            lambda point: -surface.height(point), summit.point, method="Nelder-Mead", options=settings
        )
        gain, summit = -found.fun - summit.height, summit._replace(point=found.x, height=-float(found.fun))
        if gain < _slack(summit.height) or not go_on():
            return summit._replace(visits=0)
    return summit


def _is_stationary(surface: Surface, summit: Summit, curvature: Curvature) -> bool:
    pulls = surface.slope(summit.point) @ curvature.axes
    gain = float((pulls**2 / np.maximum(curvature.sizes, 1e-10)).sum())
    return gain < _SETTLED**2 + _slack(summit.height)


def _surroundings(summit: Summit, curvature: Curvature) -> Array:
    rays = probes.rays(curvature, summit.point, np.ones(len(summit.point), bool))
    return (summit.point + _DISTANCES[:, None, None] * rays).reshape(-1, len(summit.point))


def _moved(values: Array, best: Array, tolerance: float = _SAME_VALUE) -> Array:
    return ~(np.abs(values - best) <= tolerance * (1 + np.abs(best)))


def _onto_edges(problem: _Problem, summit: Summit) -> tuple[Summit, Array]:
    """Pin each coordinate that has all but reached an end of its support."""
    pinned = np.zeros(len(summit.point), bool)
    for place in np.flatnonzero(np.abs(summit.point) > 5):
        point = summit.point.copy()
        point[place] = np.copysign(_EDGE, point[place])
        height, values = float(problem.surface.height(point)), problem.at(np.stack([point, summit.point]))
        if abs(height - summit.height) < 1e-7 and not _moved(values[0], values[1], 1e-4).any():
            summit, pinned[place] = summit._replace(point=point, height=height), True
    return summit, pinned


def _standard_errors(problem: _Problem, summit: Summit, curvature: Curvature, pinned: Array) -> Array:
    """By the delta method; NaN at an edge or a kink, where the curvature tells nothing."""
    offsets = np.diag(summit.steps)
    slopes = (problem.at(summit.point + offsets) - problem.at(summit.point - offsets)) / (
        2 * summit.steps[:, None]
    )
    free = ~pinned & (np.abs(slopes).max(axis=1) > np.exp(-_EDGE / 2))
    units = curvature.units[free]
    sizes, axes = np.linalg.eigh(curvature.matrix[np.ix_(free, free)] * units * units[:, None])
    errors = np.sqrt((1 / sizes) @ np.square((axes.T * units) @ slopes[free]))
    return np.where((errors > np.exp(-_EDGE / 2)) & (summit.visits > 0), errors, np.nan)


def _diagnosis(
    problem: _Problem, summit: Summit, curvature: Curvature, pinned: Array, rivals: list[Summit], names: Array
) -> list[str]:
    def listed(elements: Array) -> str:
        return ", ".join(f"`{name}`" for name in dict.fromkeys(names[elements]))

    best, points = problem.at(summit.point[None])[0], _surroundings(summit, curvature)
    rises = problem.surface.height(points) - summit.height
    level = (rises > -1e-8 - _slack(summit.height)) & (
        np.abs(points - summit.point) > 0.01 * curvature.units.clip(max=100)
    ).any(axis=1)
    loose = _moved(problem.at(points[level]), best, 1e-2).any(axis=0)
    if loose.any():
        return [
            f"there is no single maximum: the density does not fall as {listed(loose)} moves away, as when the data"
            " are separated or a parameter is redundant; use MAP with a proper prior, or simplify the model"
        ]
    collapsed = (
        (np.abs(summit.point) > 25)
        & ~pinned
        & (summit.steps > 1e-6)
        & (np.abs(problem.surface.slope(summit.point)) > 1e-2)
    )
    if collapsed.any():
        return [
            "there is no maximum: the density grows without bound at the edge of the support, as when a scale shrinks onto one data point; bound it, or use a prior that keeps it away"
        ]
    if rises.max() > 1e-7 or not (summit.visits == 0 or _is_stationary(problem.surface, summit, curvature)):
        return [
            "the search for a maximum did not converge; raise --max-time, rescale the data, or ask for the posterior mean instead"
        ]
    return []
