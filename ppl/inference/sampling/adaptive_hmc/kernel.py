"""One transition of Hamiltonian Monte Carlo (Neal, 2011), for all the lanes of a compiled density at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ppl.compiler.evaluator import Evaluator
from ppl.graph.operation import Array
from ppl.inference.jobs import interruption_point
from ppl.inference.sampling.adaptive_hmc.metric import Metric

_DIVERGENT = 1000.0  # an error in the energy, as in Stan
_JITTER = 0.25, 1.1, 1.2  # least, commonest and greatest share of the step size; short steps enter necks
_COST_BETWEEN_LOOKS = 10**7  # at the clock: some milliseconds


class State(NamedTuple):
    position: Array
    log_density: Array
    gradient: Array


class Transition(NamedTuple):
    state: State
    acceptance: Array  # the probability that each chain had
    divergent: Array


class Kernel:
    def __init__(self, evaluator: Evaluator, metric: Metric) -> None:
        self.evaluator, width = evaluator, evaluator.width
        self._multiply, self._colour = metric.multiplier(width), metric.colouring(width)
        self._whiten = metric.whitening(width)
        self._steps_between_looks = 1 + int(_COST_BETWEEN_LOOKS / (1 + evaluator.program.cost))

    def transition(
        self,
        state: State,
        step_size: float | Array,
        steps: int,
        generator: np.random.Generator,
        watch: Callable[[Array], None] | None = None,
    ) -> Transition:
        """Leapfrog steps, and Metropolis's test of their end. `watch` sees each point on the way."""
        evaluator = self.evaluator
        point, gradient, lanes = evaluator.point, evaluator.gradient, len(state.log_density)
        sizes = step_size * generator.triangular(*_JITTER, lanes)
        squares, noise = np.square(sizes), generator.standard_normal(point.shape)
        kick, move = self._multiply.accumulator(squares), sizes * self._colour(noise)
        kick(move, 0.5 * state.gradient)
        point[:] = state.position
        for left in reversed(range(steps)):
            if not left % self._steps_between_looks:
                interruption_point()
            point += move
            evaluator.run(not left)
            kick(move, gradient if left else 0.5 * gradient)
            if watch is not None:
                watch(point)
        momentum, log_density = self._whiten(move), evaluator.log_density
        kinetic = np.einsum("ij,ij->j", noise, noise) - np.einsum("ij,ij->j", momentum, momentum) / squares
        log_odds = np.fmax(log_density - state.log_density + kinetic / 2, -np.inf)
        accepted = log_odds > -generator.standard_exponential(lanes)
        reached = State(
            np.where(accepted, point, state.position),
            np.where(accepted, log_density, state.log_density),
            np.where(accepted, gradient, state.gradient),
        )
        return Transition(reached, np.exp(np.minimum(log_odds, 0.0)), log_odds < -_DIVERGENT)


def state_at(evaluator: Evaluator, position: Array) -> State:
    log_density, gradient = evaluator.log_density_and_gradient(position.T)
    return State(np.ascontiguousarray(position), log_density, np.ascontiguousarray(gradient.T))


def jittered_steps(most: int, generator: np.random.Generator) -> int:
    """A length that varies cannot stay in step with any period of the dynamics."""
    return int(generator.integers(fewest_steps(most), most + 1))


def fewest_steps(most: int) -> int:
    return 1 + most // 3
