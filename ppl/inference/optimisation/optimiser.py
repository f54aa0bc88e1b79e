"""The maximum of a likelihood or a posterior density, in the space where its draws were written."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import origin_of
from ppl.graph.tape import Tape
from ppl.inference.density.space import Space, at_positions
from ppl.inference.density.target import VIOLATION, Objective
from ppl.inference.jobs import Deadline, Job
from ppl.inference.optimisation import impropriety, newton
from ppl.inference.optimisation.multistart import multistart
from ppl.inference.optimisation.newton import Curvature, LocalMaximum, curvature_at
from ppl.inference.optimisation.nonsmooth import bfgs_ascent, round_off
from ppl.options import Options

_ROUNDS = 200
_RESTARTS = 3
_DISTANCES = 4.0 ** np.arange(-10, 8)
_EDGE = 200.0  # a coordinate this far out stands for the end of its support
_UNCONVERGED = "the search for a maximum did not converge; raise --max-time, or ask for a posterior mean"
_UNCONFIRMED = (
    "this may be only a local maximum: the search found others, and seldom came back to this one;"
    " narrow the variables' ranges, or raise --max-time"
)
_LEVEL = 1e-7  # log densities this close are the same


class Optimum(NamedTuple):
    """A numerical maximum, with a value and a standard error for each draw."""

    values: list[Array]
    standard_errors: list[Array]
    log_density: float
    problems: list[str]


class _Problem(NamedTuple):
    objective: Objective
    values: Tape  # the draws end to end
    bounded: Array  # for each coordinate, whether its draw's support may have an end
    deadline: Deadline

    def at(self, points: Array) -> Array:
        return at_positions(self.values, points)[0]


class _Refined(NamedTuple):
    maximum: LocalMaximum
    curvature: Curvature
    smooth: bool  # the gradient vanishes
    settled: bool


def maximise(terms: Sequence[Node], draws: Sequence[Node], options: Options) -> Optimum:
    """The maximum over the draws of the terms' sum."""
    with np.errstate(all="ignore"), Job(options) as job:
        space = Space.feasible(terms, sorted(draws, key=lambda each: each.serial), non_centre=False)
        transforms = {latent.draw: latent.transform for latent in space.continuous}
        joined = space.tape([build.join([transforms[each].value for each in draws])])
        problem = _Problem(Objective(space.target([])), joined, space.bounded, job.watch("maximising"))
        search = multistart(space, problem.objective, job.generator(), problem.deadline)
        maximum, *rivals = search.maxima
        names = np.repeat([origin_of(each).name for each in draws], [each.size for each in draws])
        errors, trouble = np.full(len(names), np.nan), _UNCONVERGED
        with job.overtime.enforced():
            refined = _refine(problem, maximum)
            maximum, (errors, flattest) = refined.maximum, _standard_errors(problem, refined)
            trouble = _diagnosis(problem, refined, rivals if flattest < 1e-6 else [], names)
            trouble = trouble or ("" if search.confirmed else _UNCONFIRMED)
        best = problem.at(maximum.point[None])[0]
        best[np.abs(best) < np.exp(1 - _EDGE)] = 0
    cuts = np.cumsum([each.size for each in draws])[:-1]
    values, standard_errors = (
        [part.reshape(each.shape) for part, each in zip(np.split(flat, cuts), draws)]
        for flat in (best, errors)
    )
    return Optimum(values, standard_errors, maximum.log_density, [trouble] if trouble else [])


def _refine(problem: _Problem, maximum: LocalMaximum) -> _Refined:
    """Ascend to the last digit, and start again from any higher point nearby."""
    objective, deadline = problem.objective, problem.deadline
    for _ in range(_RESTARTS):
        (maximum,) = newton.newton_ascent(objective, maximum.point[None], 1e-15, _ROUNDS, deadline)
        curvature = curvature_at(objective, maximum := _onto_edges(problem, maximum))
        components = objective.gradient(maximum.point) @ curvature.axes
        decrement = (components**2 / np.maximum(curvature.sizes, 1e-10)).sum()
        smooth = settled = decrement < round_off(maximum.log_density)
        if not smooth and (point := bfgs_ascent(objective.target, maximum.point, deadline)) is not None:
            reached = float(objective.target.parts(*objective.rows(point))[0, :VIOLATION].sum())
            maximum = _onto_edges(problem, maximum._replace(point=point, log_density=reached))
            curvature, settled = curvature_at(objective, maximum), True
        points = _surroundings(maximum, curvature).reshape(-1, len(maximum.point))
        nearby = objective.log_density(points)
        if nearby.max() <= maximum.log_density + 100 * round_off(maximum.log_density):
            return _Refined(maximum, curvature, smooth, settled)
        maximum = maximum._replace(point=points[nearby.argmax()], log_density=float(nearby.max()))
    return _Refined(maximum, curvature, False, False)


def _surroundings(maximum: LocalMaximum, curvature: Curvature) -> Array:
    """Laid out as [distance, ray, coordinate]."""
    rays = impropriety.rays(curvature, maximum.point, np.ones(len(maximum.point), bool))
    return np.asarray(maximum.point + _DISTANCES[:, None, None] * rays)


def _moved(values: Array, best: Array, tolerance: float) -> Array:
    return ~np.asarray(np.abs(values - best) <= tolerance * (1 + np.abs(best)))


def _onto_edges(problem: _Problem, maximum: LocalMaximum) -> LocalMaximum:
    """Pin each coordinate that has all but reached an end of its support."""
    for place in np.flatnonzero(problem.bounded & (np.abs(maximum.point) > 5)):
        point = maximum.point.copy()
        point[place] = np.copysign(_EDGE, point[place])
        log_density = float(problem.objective.log_density(point))
        values = problem.at(np.stack([point, maximum.point]))
        if abs(log_density - maximum.log_density) < _LEVEL and not _moved(values[0], values[1], 1e-4).any():
            steps = np.where(point == maximum.point, maximum.steps, 1.0)
            maximum = LocalMaximum(point, log_density, steps, maximum.visits)
    return maximum


def _standard_errors(problem: _Problem, refined: _Refined) -> tuple[Array, float]:
    """By the delta method, and the least relative curvature. At an edge or a kink they are NaN."""
    gradients = newton.jacobian(problem.at, refined.maximum)
    free = np.abs(gradients).max(axis=1) > np.exp(-_EDGE / 2)
    units = refined.curvature.units[free]
    scaled = refined.curvature.matrix[np.ix_(free, free)] * units * units[:, None]
    sizes, axes = np.linalg.eigh(np.nan_to_num(scaled))
    errors = np.sqrt((1 / sizes) @ np.square((axes.T * units) @ gradients[free]))
    return np.where((errors > np.exp(-_EDGE / 2)) & refined.smooth, errors, np.nan), sizes.min(initial=1.0)


def _diagnosis(problem: _Problem, refined: _Refined, rivals: list[LocalMaximum], names: Array) -> str:
    """`rivals` are the other maxima, where the curvature allows that a curved ridge joins them."""
    if len(impropriety.divergences(problem.objective, refined.maximum, refined.curvature, problem.bounded)):
        return (
            "there is no maximum: the density grows without bound towards the edge of the support, as when"
            " a scale shrinks to nothing; bound that variable, or give it a prior that keeps it from the edge"
        )
    maximum = refined.maximum
    points = _surroundings(maximum, refined.curvature)
    least = maximum.log_density - round_off(maximum.log_density) - _LEVEL / 10
    level = np.logical_and.accumulate(problem.objective.log_density(points) > least)
    # Within a hundredth of a standard error, any smooth maximum looks level.
    level &= _DISTANCES[:, None] > 0.01
    tied = [rival.point for rival in rivals if rival.log_density > maximum.log_density - 1e-5]
    values = problem.at(np.vstack([maximum.point, points[level], *tied]))
    if (loose := _moved(values[1:], values[0], 1e-2).any(axis=0)).any():
        listed = ", ".join(f"`{name}`" for name in dict.fromkeys(names[loose]))
        return (
            f"there is no single maximum: the density does not fall as {listed} moves away, as when the data"
            " are separated or a parameter is redundant; use MAP with a proper prior, or simplify the model"
        )
    return "" if refined.settled else _UNCONVERGED
