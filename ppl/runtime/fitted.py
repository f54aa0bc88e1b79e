"""The part of an execution that rests on its basis: a saved sample, a prediction, or both."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ppl.errors import Span
from ppl.graph.evidence import Evidence
from ppl.graph.node import Node
from ppl.graph.stochastic import origin_of
from ppl.inference.engine import Engine
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.restored import restored
from ppl.inference.sampling.particles import Particles
from ppl.interpreter.dispatch import TreeWalker
from ppl.interpreter.values.inputs import Inputs
from ppl.runtime.recall import Basis, Step, run_steps
from ppl.runtime.storing import particles_of, thinned

# Many new rows get fewer draws, so that their outcomes take about 80 MB. The errors say what that costs.
_OUTCOME_CELLS, _FEWEST_DRAWS = 10**7, 1000


class Fitted:
    """`run` is to execute the basis's steps, and `finish` to be called after them."""

    def __init__(
        self,
        basis: Basis,
        run: TreeWalker,
        make: Callable[[Any, Inputs], Any],
        evidence_of: Callable[[tuple[Step, ...]], list[Node]],
    ) -> None:
        self._basis, self._evidence_of = basis, evidence_of
        self.run = self._sampled_run = run
        self.predicted: list[str] = []
        self.warnings: list[str] = []
        self._terms: list[Node] | None = None  # of the steps, in this run or in one like it
        self._particles: tuple[Node, Particles] | None = None  # with the last of the terms that they are of
        self._rows = 0
        self._finish: Callable[[], None] = lambda: None
        if basis.predicts:
            self._forecast(make)

    def _forecast(self, make: Callable[[Any, Inputs], Any]) -> None:
        from ppl.runtime.prediction import Forecaster

        execute = partial(run_steps, steps=self._basis.steps)
        forecaster = Forecaster(self._basis.new, self.run.inputs, make, execute)
        self.run = last = forecaster.last_run()
        self._sampled_run, self._terms = forecaster.survey, forecaster.survey.evidence.terms()
        self._rows, self._finish = forecaster.rows, last.finish
        self.predicted, self.warnings = forecaster.names, forecaster.warnings

    def finish(self) -> None:
        self._finish()
        self._terms = self._sampled_run.evidence.terms()

    def posterior(self, evidence: Evidence, engine: Engine) -> FactoredPosterior | None:
        """From the saved sample, if the evidence begins with all that this is a sample of."""
        sample, options = self._basis.sample, engine.context.options
        if sample is None or options.must_be_exact or not evidence.count:
            return None
        if self._terms is None:
            self._terms = self._evidence_of(self._basis.steps)
        terms, count = evidence.terms(), len(self._terms)
        if _places(terms[:count]) != _places(self._terms):
            return None
        last = terms[:count][-1:]
        if self._particles is None or [self._particles[0]] != last:
            if self._sampled_run.evidence.terms()[count - 1 : count] != last:
                return None  # these are the terms of a run under do(...)
            particles = particles_of(sample, self._sampled_run, terms[:count], self._basis.programs)
            if particles is None:
                return None
            if self._rows and not options.chose_ess:
                particles = thinned(particles, max(_FEWEST_DRAWS, _OUTCOME_CELLS // self._rows), options.seed)
            self._particles = last[0], particles
        return restored(terms, count, self._particles[1], engine.context, engine.is_possible)


def _places(terms: list[Node]) -> list[Span | None]:
    return [origin_of(each).span for each in terms]
