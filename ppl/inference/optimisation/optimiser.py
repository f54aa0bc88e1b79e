"""The maximum of a likelihood or a posterior density, in the space where its draws were written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import origin_of
from ppl.graph.tape import Tape
from ppl.inference.density.space import Space
from ppl.inference.density.target import VIOLATION, Surface
from ppl.inference.errors import NoWeightError
from ppl.inference.jobs import Job
from ppl.inference.optimisation import impropriety, modes, nonsmooth
from ppl.inference.optimisation.newton import Curvature, LocalMaximum, climb, curvature_at
from ppl.inference.optimisation.nonsmooth import round_off
from ppl.options import Options

_ROUNDS = 200
_RESTARTS = 3
_DISTANCES = 4.0 ** np.arange(-10, 8)
_EDGE = 200.0  # a coordinate this far out stands for the end of its support
_LEVEL = 1e-7  # heights this close are the same


class Optimum(NamedTuple):
    """A numerical maximum, with a value and a standard error for each draw."""

    values: list[Array]
    standard_errors: list[Array]
    log_density: float
    problems: list[str]


class _Problem(NamedTuple):
    surface: Surface
    values: Tape  # the draws end to end
    has_edge: Array  # for each coordinate, whether its draw's support may have an end

    def at(self, points: Array) -> Array:
        return self.values.run(len(points), [points, points[:, :0]])[0]


class _Peak(NamedTuple):
    summit: LocalMaximum
    curvature: Curvature
    smooth: bool  # the gradient vanishes
    settled: bool


def maximise(terms: Sequence[Node], draws: Sequence[Node], options: Options) -> Optimum:
    """The maximum over the draws of the terms' sum."""
    with np.errstate(all="ignore"), Job(options) as job:
        space, problem = _posed(terms, draws)
        go_on = job.watch("maximising")
        summit, *rivals = _summits(space, problem.surface, job.generator(), go_on)
        peak = _peak(problem, summit, go_on)
        best = problem.at(peak.summit.point[None])[0]
        best[np.abs(best) < np.exp(1 - _EDGE)] = 0
        errors, flattest = _standard_errors(problem, peak)
        names = np.repeat([origin_of(each).name for each in draws], [each.size for each in draws])
        trouble = _diagnosis(problem, peak, rivals if flattest < 1e-6 else [], names)
    cuts = np.cumsum([each.size for each in draws])[:-1]
    values, standard_errors = (
        [part.reshape(each.shape) for part, each in zip(np.split(flat, cuts), draws)]
        for flat in (best, errors)
    )
    return Optimum(values, standard_errors, peak.summit.height, [trouble] if trouble else [])


def _posed(terms: Sequence[Node], draws: Sequence[Node]) -> tuple[Space, _Problem]:
    space = Space.feasible(terms, sorted(draws, key=lambda each: each.serial), standardise=False)
    blocks = {block.draw: block for block in space.continuous}
    values = space.tape([build.join([blocks[each].change.value for each in draws])])
    return space, _Problem(Surface(space.target([])), values, space.has_edge)


def _summits(
    space: Space, surface: Surface, generator: np.random.Generator, go_on: Callable[[], bool]
) -> list[LocalMaximum]:
    """Highest first. If a few starts disagree, many more are tried."""
    affordable = modes.affordable_starts(surface)
    summits: list[LocalMaximum] = []
    for most in (16, 240):
        starts = modes.starting_points(space, surface, int(np.clip(affordable, 4, most)), generator, go_on)
        summits += climb(surface, starts, 1e-6, _ROUNDS // 2, go_on)
        summits.sort(key=lambda summit: -summit.height)
        if summits and summits[0].height - summits[-1].height < 1e-3:
            break
    if not summits:
        raise NoWeightError("no value that was tried satisfied this observation")
    starts = modes.foothills(surface, modes.mode_at(surface, summits[0]), generator)
    summits += climb(surface, starts, 1e-6, _ROUNDS // 2, go_on)
    return sorted(summits, key=lambda summit: -summit.height)


def _peak(problem: _Problem, summit: LocalMaximum, go_on: Callable[[], bool]) -> _Peak:
    """Climb to the last digit, and start again from any higher ground nearby."""
    surface = problem.surface
    for _ in range(_RESTARTS):
        summit = _onto_edges(problem, climb(surface, summit.point[None], 1e-15, _ROUNDS, go_on)[0])
        curvature = curvature_at(surface, summit)
        pulls = surface.slope(summit.point) @ curvature.axes
        smooth = settled = (pulls**2 / np.maximum(curvature.sizes, 1e-10)).sum() < round_off(summit.height)
        if not smooth and (point := nonsmooth.ascend(surface.target, summit.point, go_on)) is not None:
            height = surface.target.parts(point[None], np.zeros((1, 0)))[0, :VIOLATION].sum()
            summit, settled = _onto_edges(problem, summit._replace(point=point, height=float(height))), True
            curvature = curvature_at(surface, summit)
        points = _surroundings(summit, curvature).reshape(-1, len(summit.point))
        heights = surface.height(points)
        if heights.max() <= summit.height + 100 * round_off(summit.height):
            return _Peak(summit, curvature, smooth, settled)
        summit = summit._replace(point=points[heights.argmax()], height=float(heights.max()))
    return _Peak(summit, curvature, False, False)


def _surroundings(summit: LocalMaximum, curvature: Curvature) -> Array:
    """Laid out as [distance, ray, coordinate]."""
    rays = impropriety.rays(curvature, summit.point, np.ones(len(summit.point), bool))
    return summit.point + _DISTANCES[:, None, None] * rays


def _moved(values: Array, best: Array, tolerance: float) -> Array:
    return ~(np.abs(values - best) <= tolerance * (1 + np.abs(best)))


def _onto_edges(problem: _Problem, summit: LocalMaximum) -> LocalMaximum:
    """Pin each coordinate that has all but reached an end of its support."""
    for place in np.flatnonzero(problem.has_edge & (np.abs(summit.point) > 5)):
        point = summit.point.copy()
        point[place] = np.copysign(_EDGE, point[place])
        height, values = float(problem.surface.height(point)), problem.at(np.stack([point, summit.point]))
        if abs(height - summit.height) < _LEVEL and not _moved(values[0], values[1], 1e-4).any():
            summit = summit._replace(
                point=point, height=height, steps=np.where(point == summit.point, summit.steps, 1.0)
            )
    return summit


def _standard_errors(problem: _Problem, peak: _Peak) -> tuple[Array, float]:
    """By the delta method, and the least relative curvature. At an edge or a kink they are NaN."""
    point, steps = peak.summit.point, peak.summit.steps
    slopes = (problem.at(point + np.diag(steps)) - problem.at(point - np.diag(steps))) / (2 * steps[:, None])
    free = np.abs(slopes).max(axis=1) > np.exp(-_EDGE / 2)
    units = peak.curvature.units[free]
    sizes, axes = np.linalg.eigh(
        np.nan_to_num(peak.curvature.matrix[np.ix_(free, free)] * units * units[:, None])
    )
    errors = np.sqrt((1 / sizes) @ np.square((axes.T * units) @ slopes[free]))
    return np.where((errors > np.exp(-_EDGE / 2)) & peak.smooth, errors, np.nan), sizes.min(initial=1.0)


def _diagnosis(problem: _Problem, peak: _Peak, rivals: list[LocalMaximum], names: Array) -> str | None:
    """`rivals` are the other summits, where the curvature allows that a curved ridge joins them."""
    if len(impropriety.runaways(problem.surface, peak.summit, peak.curvature, problem.has_edge)):
        return (
            "there is no maximum: the density grows without bound towards the edge of the support, as when"
            " a scale shrinks to nothing; bound that variable, or give it a prior that keeps it from the edge"
        )
    summit = peak.summit
    points, least = (
        _surroundings(summit, peak.curvature),
        summit.height - round_off(summit.height) - _LEVEL / 10,
    )
    level = np.logical_and.accumulate(problem.surface.height(points) > least)
    # Within a hundredth of a standard error, any smooth maximum looks level.
    level &= _DISTANCES[:, None] > 0.01
    tied = [rival.point for rival in rivals if rival.height > summit.height - 1e-5]
    values = problem.at(np.vstack([summit.point, points[level], *tied]))
    if (loose := _moved(values[1:], values[0], 1e-2).any(axis=0)).any():
        listed = ", ".join(f"`{name}`" for name in dict.fromkeys(names[loose]))
        return (
            f"there is no single maximum: the density does not fall as {listed} moves away, as when the data"
            " are separated or a parameter is redundant; use MAP with a proper prior, or simplify the model"
        )
    if not peak.settled:
        return (
            "the search for a maximum did not converge; raise --max-time, or ask for a posterior mean instead"
        )
    return None
