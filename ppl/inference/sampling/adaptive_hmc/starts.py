"""From many scattered points into the posterior, and the choice of the chains that go on.

This is also the search for other modes: the chains that go on are those that lie furthest apart, so that
they will disagree if any start has found a second mode that matters.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl.compiler.evaluator import Evaluator
from ppl.graph.operation import Array
from ppl.inference.density.space import Space
from ppl.inference.optimisation.modes import Mode, ModeSearch
from ppl.inference.sampling.adaptive_hmc.kernel import Kernel, jittered_steps, state_at
from ppl.inference.sampling.adaptive_hmc.metric import Metric, fitted_scales

_STARTS, _COSTLY = 32, 2e6  # half as many are tried if a gradient costs more than this, about a millisecond
_CANDIDATES = 4  # from the prior, for each start that is kept
_ROUND, _STEPS = 10, 16  # transitions between fits of the scales, and the most leapfrog steps in each
_FEWEST_ROUNDS, _MOST_ROUNDS = 4, 30
_ACCEPTANCE = 0.7
_NEGLIGIBLE = 15.0  # a log mass this far below the greatest


class Summary(NamedTuple):
    """Of some draws of each chain, which is the last axis."""

    position: Array  # the latest
    centre: Array
    scales: Array
    log_density: Array  # the mean


def starting_points(
    space: Space, evaluator: Evaluator, search: ModeSearch | None, generator: np.random.Generator
) -> Array | None:
    """As columns. None if too few points have any density."""
    if search is not None and search.is_unimodal:
        return np.array([_around(search.modes[0], evaluator, generator) for _ in range(evaluator.width)]).T
    count = _STARTS if evaluator.program.cost < _COSTLY else _STARTS // 2
    points = _scattered(space, evaluator, count, generator)
    if points is not None and search is not None:
        for number, mode in enumerate(search.modes[:count]):
            points[:, number] = _around(mode, evaluator, generator)
    return points


def _scattered(
    space: Space, evaluator: Evaluator, count: int, generator: np.random.Generator
) -> Array | None:
    """Columns: half from the prior, and half from around the origin, since a vague prior's draws are wild."""
    drawn, _ = space.reference.run(_CANDIDATES * count // 2, generator=generator)
    near = generator.uniform(-2, 2, drawn.shape) * generator.uniform(0.1, 1, (len(drawn), 1))
    points = np.stack([drawn, near], axis=1).reshape(-1, space.position.size)
    log_densities, gradients = evaluator.log_density_and_gradient(points)
    log_densities[~np.isfinite(gradients).all(axis=1)] = -np.inf
    usable = np.flatnonzero(log_densities > max(-1e100, np.median(log_densities) - 1.0))
    return points[np.resize(usable, count)].T if len(usable) >= count // 2 else None


def _around(mode: Mode, evaluator: Evaluator, generator: np.random.Generator) -> Array:
    """A draw from the Laplace approximation, or the mode itself if the density there is negligible."""
    centre, top = mode.maximum.point, mode.maximum.log_density
    point = centre + mode.factor @ generator.standard_normal(len(centre))
    plausible = evaluator.log_density_and_gradient(point[None])[0][0] > top - _NEGLIGIBLE - 2 * len(centre)
    return point if plausible else centre


def approached(evaluator: Evaluator, starts: Array, generator: np.random.Generator) -> Summary:
    """Each chain has scales and a step size of its own, and runs until most have stopped climbing."""
    state = state_at(evaluator, starts)
    scales, step_sizes = (1 + np.abs(state.gradient)) ** -0.5, np.full(starts.shape[1], 0.05)
    level, noise = state.log_density, 1 + math.sqrt(len(starts) / 2)
    for number in range(1, _MOST_ROUNDS + 1):
        kernel, states = Kernel(evaluator, Metric.diagonal(scales)), []
        for _ in range(_ROUND):
            state, acceptance, divergent = kernel.transition(
                state, step_sizes, jittered_steps(_STEPS, generator), generator
            )
            step_sizes = np.minimum(
                step_sizes * np.exp(1.5 * (acceptance - _ACCEPTANCE) - 0.5 * divergent), 2.0
            )
            states.append(state)
        positions, log_densities, gradients = map(np.array, zip(*states))
        # Few draws fit scales badly, so each fit only goes half of the way.
        scales = np.sqrt(scales * fitted_scales(positions, gradients, scales))
        gains, level = log_densities.mean(axis=0) - level, log_densities.mean(axis=0)
        if number >= _FEWEST_ROUNDS and np.count_nonzero(gains > noise) <= len(gains) // 4:
            break
    return Summary(state.position, positions.mean(axis=0), scales, level)


def contenders(chains: Summary) -> Array:
    """The chains whose surroundings may hold a share of the posterior: by their density, or their volume."""
    margin = _NEGLIGIBLE + 4 * math.sqrt(len(chains.position) / 2)
    log_masses = chains.log_density + np.log(chains.scales).sum(axis=0)
    best = chains.log_density.argmax()
    dense = chains.log_density > chains.log_density[best] - margin
    return np.flatnonzero(dense | (log_masses > log_masses[best] - _NEGLIGIBLE))


def most_diverse(chains: Summary, count: int) -> Array:
    """The best contender, and then each time the furthest from those that are chosen (Gonzalez, 1985)."""
    places = contenders(chains)
    points = chains.centre[:, places] / np.median(chains.scales[:, places], axis=1, keepdims=True)
    chosen, distances = [int(chains.log_density[places].argmax())], np.full(len(places), np.inf)
    while len(chosen) < min(count, len(places)):
        distances = np.minimum(distances, np.abs(points - points[:, chosen[-1:]]).max(axis=0))
        chosen.append(int(distances.argmax()))
    return np.resize(places[chosen], count)
