"""Solves the parts of a program that the interpreter hands over: loops, recursions and `Infer`."""

from dataclasses import replace

from ppl.graph.loop_summary import InnerModel, InnerPosterior, Summary
from ppl.graph.node import Node
from ppl.graph.procedure import Procedure
from ppl.inference.budget import Declined
from ppl.inference.engine import Engine
from ppl.inference.loops.paths import ContinuousError
from ppl.inference.loops.solver import LoopSolver
from ppl.interpreter.interpreter import Interpreter, UnrollLimitError
from ppl.queries.nested import inner_posterior


class SubmodelSolver:
    def __init__(self, engine: Engine, loops: LoopSolver) -> None:
        self._engine, self._loops = engine, loops
        self.declined: list[str] = []  # why loops were too large to solve
        self.must_solve = False  # set where a shallower execution solved every loop

    def summary_of(self, procedure: Procedure, call: Node, inner: bool) -> Summary | None:
        if self._engine.context.options.method == "importance" and not inner:
            return None

        def attempt() -> Summary | Declined:
            try:
                return self._loops.summary(procedure, call)
            except ContinuousError:
                from ppl.queries.memoryless import memoryless_summary

                return memoryless_summary(procedure, call, self._engine) or Declined()

        outcome = self._engine.context.budget.first_solution([attempt])
        if isinstance(outcome, Summary):
            return outcome
        if self.must_solve:
            raise UnrollLimitError(outcome.reason)
        self.declined += filter(None, outcome)
        return None

    def inner_posterior(self, run: Interpreter, model: InnerModel) -> InnerPosterior:
        options = replace(self._engine.context.options, method="exact")
        return inner_posterior(run, Engine(self._engine.context._replace(options=options, draws=list)), model)
