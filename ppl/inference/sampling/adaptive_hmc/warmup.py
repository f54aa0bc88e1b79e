"""The stages of warm-up, in order."""

import numpy as np

from ppl.compiler.evaluator import Evaluator, blocks_for
from ppl.graph.operation import Array
from ppl.inference.jobs import Job
from ppl.inference.sampling.adaptive_hmc import adaptation, starts
from ppl.inference.sampling.adaptive_hmc.adaptation import Tuning, Window
from ppl.inference.sampling.adaptive_hmc.density import Density
from ppl.inference.sampling.adaptive_hmc.kernel import state_at
from ppl.inference.sampling.adaptive_hmc.metric import Metric, fitted_scales
from ppl.inference.sampling.adaptive_hmc.recentring import recentred

# Transitions, and the most leapfrog steps in each: long trajectories are wasted under a poor metric.
_EARLY_WINDOWS, _LATE_WINDOW = ((30, 32), (50, 64)), (80, 256)
_MANY_STEPS = 40  # which suggest that the first centring was fitted far from the posterior
_LAST_WINDOW = 40
_SHARE_OF_TIME = 0.4  # after which no further metric is fitted


class Warmup:
    """Its attributes always describe chains that sampling could go on from."""

    def __init__(self, job: Job, density: Density, evaluator: Evaluator, points: Array) -> None:
        self._job, self._generator = job, job.generator()
        self._plain = evaluator
        self.density, self.evaluator, lanes = density, evaluator, evaluator.program.lanes
        wide, blocks = Evaluator(evaluator.program, blocks_for(evaluator.program, points.shape[1])), []
        for start in range(0, points.shape[1], wide.width):
            job.report("warming up", 0.3 * start / points.shape[1])
            blocks.append(starts.approached(wide, points[:, start : start + wide.width], self._generator))
        chains = starts.Summary(*(np.concatenate(parts, axis=-1) for parts in zip(*blocks)))
        chosen = starts.most_diverse(chains, lanes)
        self._restart(chains.position[:, chosen], np.median(chains.scales[:, chosen], axis=1, keepdims=True))

    def _restart(self, position: Array, scales: Array) -> None:
        self.tuning = Tuning(Metric.diagonal(scales), 0.1, 2 * np.pi)
        self.window = Window(*(each[None] for each in state_at(self.evaluator, position)))

    def _advance(self, length: int, most_steps: int) -> None:
        self.tuning, self.window = adaptation.warmed(
            self.evaluator, self.tuning, self.window.state, length, most_steps, self._generator
        )

    def _without_stragglers(self) -> Window:
        """A chain that is held far below the others is replaced by a copy of one of them."""
        positions, log_densities, gradients = window = self.window.later(0.8)
        scales = fitted_scales(positions, gradients, self.tuning.metric.scales)
        chains = starts.Summary(positions[-1], positions.mean(axis=0), scales, log_densities.mean(axis=0))
        kept = np.resize(starts.contenders(chains), log_densities.shape[1])
        return Window(*(each[..., kept] for each in window))

    def _recentre(self) -> bool:
        rows = self.density.in_space(adaptation.as_rows(self.window.positions))
        found = recentred(self.density.space, self._plain, rows, rows[-self._plain.program.lanes :])
        if found is None or found.density.evaluator is None:
            return False
        self.density, self.evaluator = found.density, found.density.evaluator
        self._restart(
            found.positions.T, np.where(found.standardised[:, None], 1.0, self.tuning.metric.scales)
        )
        return True

    def _refit_early(self) -> None:
        for window in _EARLY_WINDOWS:
            self.refit(*window)

    def run(self) -> None:
        space, job, moved = self.density.space, self._job, False
        if space.hierarchical:
            self._refit_early()
            if moved := self._recentre():
                job.steps.append("rescaled the draws in hierarchies by their evidence, to remove funnels")
        job.report("warming up", 0.5)
        self._refit_early()
        if (
            moved
            and self.tuning.steps > _MANY_STEPS
            and job.has_time(_SHARE_OF_TIME / 2)
            and self._recentre()
        ):
            self._refit_early()
        job.report("warming up", 0.7)
        if job.has_time(_SHARE_OF_TIME):
            self.refit(*_LATE_WINDOW)
        self.finish()

    def refit(self, length: int, most_steps: int) -> None:
        self._advance(length, most_steps)
        self.window = self._without_stragglers()
        self.tuning = adaptation.refitted(self.evaluator, self.tuning, self.window)

    def finish(self) -> None:
        """Tunes the step size and the duration for the metric."""
        self._advance(_LAST_WINDOW, adaptation.MOST_STEPS)
        self.tuning = adaptation.with_best_duration(self.evaluator, self.tuning, self.window, self._generator)
