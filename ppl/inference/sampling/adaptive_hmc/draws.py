"""The chains after warm-up. Each is one group of the jackknife, and a team of them is one worker's task."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from ppl.compiler.evaluator import Evaluator, blocks_for
from ppl.compiler.program import Program
from ppl.graph.operation import Array
from ppl.inference.estimators.weights import GROUPS
from ppl.inference.jobs import Deadline, Job, interruption_point
from ppl.inference.sampling.adaptive_hmc.adaptation import Tuning, Window
from ppl.inference.sampling.adaptive_hmc.kernel import Kernel, State, jittered_steps

_TASK_SECONDS = 0.5


@dataclass
class Team:
    """Chains that move in step. A kept draw is [chain, log density and coordinates]."""

    state: State
    generator: np.random.Generator
    transitions: int = 0
    divergences: int = 0
    kept: list[Array] = field(default_factory=list)


def advanced(program: Program, tuning: Tuning, team: Team, goal: int, thinning: int, seconds: float) -> Team:
    """Until it has made `goal` transitions, or for this long. Where it pauses has no effect on its draws."""
    blocks = len(team.state.log_density) // program.lanes
    kernel, end = Kernel(Evaluator(program, blocks), tuning.metric), time.monotonic() + seconds
    with np.errstate(all="ignore"):
        while team.transitions < goal:
            steps = jittered_steps(tuning.steps, team.generator)
            team.state, _, divergent = kernel.transition(team.state, tuning.step_size, steps, team.generator)
            team.transitions += 1
            team.divergences += int(divergent.sum())
            if not team.transitions % thinning:
                team.kept.append(np.concatenate([team.state.log_density[None], team.state.position]).T)
            if time.monotonic() > end:
                break
    return team


class Chains:
    """Each chain of warm-up forks into several, from states that are spread over its last window."""

    def __init__(self, job: Job, program: Program, tuning: Tuning, window: Window) -> None:
        self._job, self._program, self.tuning, self.thinning = job, program, tuning, 1
        times = np.linspace(len(window.positions) - 1, len(window.positions) // 4, GROUPS // program.lanes)
        self._width = program.lanes * blocks_for(program, GROUPS)
        self._teams = [
            Team(State(*(np.hstack(list(each[own])) for each in window)), job.generator())
            for own in np.split(times.astype(int), GROUPS // self._width)
        ]
        self._kept: list[list[Array]] = [[] for _ in self._teams]

    @property
    def transitions(self) -> int:
        return min(team.transitions for team in self._teams)

    @property
    def length(self) -> int:
        return min(map(len, self._kept))

    @property
    def divergent_share(self) -> float:
        made = sum(team.transitions for team in self._teams) * self._width
        return sum(team.divergences for team in self._teams) / max(made, 1)

    def advance(self, goal: int, deadline: Deadline, progress: tuple[float, float]) -> None:
        """The teams take turns, so that they are about level when the time is up."""
        job, first = self._job, self.transitions
        seconds = min(_TASK_SECONDS, job.options.max_time / 100)
        with deadline.enforced():
            while waiting := [number for number, team in enumerate(self._teams) if team.transitions < goal]:
                interruption_point()
                tasks = [
                    (self._program, self.tuning, self._teams[n], goal, self.thinning, seconds)
                    for n in waiting
                ]
                for number, team in zip(waiting, job.results(advanced, tasks)):
                    self._kept[number] += team.kept
                    self._teams[number] = replace(team, kept=[])
                job.report("sampling", float(np.interp(self.transitions, (first, goal), progress)))

    def thin(self) -> None:
        self._kept, self.thinning = [kept[1::2] for kept in self._kept], 2 * self.thinning

    def draws(self) -> Array:
        """Laid out [time, chain, log density and coordinates]. The kept draws become views of it."""
        lanes = self._width
        found = np.empty((self.length, GROUPS, 1 + self._program.dimension))
        for number, kept in enumerate(self._kept):
            for at, row in enumerate(found[:, number * lanes : (number + 1) * lanes]):
                row[:], kept[at] = kept[at], row
        return found
