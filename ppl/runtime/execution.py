"""One execution of a model's steps, with random loops and infinite supports followed to a given depth."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ppl import clock
from ppl.errors import PplError, Span
from ppl.graph.evidence import Evidence
from ppl.graph.loop_summary import InnerModel, InnerPosterior, LoopMethod, LoopMethodError, Summary
from ppl.graph.node import CONTINUOUS, Node
from ppl.graph.ops import elementwise
from ppl.graph.procedure import Procedure
from ppl.graph.stochastic import is_cut, origin_of
from ppl.graph.traverse import ancestors
from ppl.inference.budget import Budget
from ppl.inference.engine import Engine
from ppl.inference.loops.solver import LoopSolver
from ppl.inference.planner import plan
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.report import Report
from ppl.inference.strategy import InferenceContext
from ppl.interpreter.dispatch import TreeWalker
from ppl.interpreter.interpreter import Interpreter, Queries
from ppl.interpreter.intervention import Intervention
from ppl.interpreter.transaction import Transaction
from ppl.interpreter.values.inputs import Inputs
from ppl.interpreter.values.types import Value, is_forgotten
from ppl.options import Options
from ppl.queries.context import leaves
from ppl.queries.draws import Queried
from ppl.queries.evaluator import Answer, QueryEvaluator
from ppl.queries.registry import OPERATORS
from ppl.queries.submodels import SubmodelSolver
from ppl.record import Record
from ppl.runtime.recall import Basis, Solved, Step, run_steps
from ppl.syntax import tree

if TYPE_CHECKING:
    from ppl.runtime.fitted import Fitted

Run = TypeVar("Run", bound=TreeWalker)

_STATES_PER_ROUND = 512  # how far an infinite Markov chain is followed, for each round of an unrolled loop
WORTH_ANSWERING = 1e-10  # with more mass than this still in a loop, go deeper first


class Depth(NamedTuple):
    """Random loops are followed for `unroll_depth` rounds, and infinite supports until exp(-tail) remains."""

    unroll_depth: int = 8
    tail: float = 46.0
    loop_method: LoopMethod = LoopMethod.LEAN


class ModelState(NamedTuple):
    steps: tuple[Step, ...]
    data: Mapping[str, Any]
    options: Options
    functions: Mapping[str, Callable[..., Any]]
    imputes: bool = False  # whether the gaps in observed names are unknowns; set once one is needed
    basis: Basis = Basis()
    solved: tuple[Solved, ...] = ()
    keeps_queried: bool = False  # whether executions note the random values that queries ask for


class TooShallowError(Exception):
    """Too many worlds are still in a random loop for an answer to be worth computing."""


class _ReachedError(Exception):
    pass


class _QuerySkipper(Queries):
    """Passes over the queries. If it `stops`, that is when it has come as far as the evaluator has."""

    operators = OPERATORS

    def __init__(self, evaluator: QueryEvaluator, stops: bool = True) -> None:
        self._evaluator, self._place = evaluator, evaluator.asked[-1] if stops else None
        self._left = evaluator.asked.count(self._place) if self._place else 1

    def summary_of(self, procedure: Procedure, call: Node, inner: bool) -> Summary | None:
        return self._evaluator.summary_of(procedure, call, inner)

    def inner_posterior(self, run: Interpreter, model: InnerModel) -> InnerPosterior:
        return self._evaluator.inner_posterior(run, model)

    def statement(self, run: Interpreter, query: tree.Query, value: Value = None) -> None:
        self._left -= query.span == self._place
        if not self._left:
            raise _ReachedError


class Execution:
    """Unless `patient` is cleared, an execution that is too shallow says so."""

    def __init__(self, model: ModelState, depth: Depth) -> None:
        self.depth, self.patient = depth, True
        self.model, self._steps = model, list[Step]()
        self.engine = Engine(
            InferenceContext(model.options, depth.tail, lambda: self.run.draws, Budget.of(model.options)),
            self._recalled,
        )
        loops = LoopSolver(
            self.engine.context, depth.loop_method < LoopMethod.STATES, _STATES_PER_ROUND * depth.unroll_depth
        )
        self.submodels = SubmodelSolver(self.engine, loops)
        self.evaluator = QueryEvaluator(self.engine, self.submodels, self._replayed, self._before_inference)
        self.run = self._run_of(TreeWalker, self._inputs(), self.evaluator)
        self.queried = Queried()
        self.fitted: Fitted | None = None  # if the model has a basis
        self.random_steps = 0  # that were unrolled
        self.lost = 0.0  # the mass that is still in a random loop
        self.cut: Span | None = None  # where that loop is
        self.cut_is_continuous = False  # whether its going on rests on a continuous draw
        self._losses: dict[Evidence, float] = {}

    @property
    def is_cut(self) -> bool:
        return self.cut is not None or any(each.report.unresolved for each in self.evaluator.answers)

    @property
    def can_simulate(self) -> bool:
        options = self.model.options
        return self.depth.loop_method < LoopMethod.SIMULATION and not options.must_be_exact

    def variables(self) -> dict[str, Value]:
        """Those drawn at top level. A name that only some branches bind has no distribution of its own."""
        found = {}
        for name in self.run.drawn:
            with suppress(PplError):
                if is_forgotten(value := self.run.top.value(name)) or leaves(value):
                    found[name] = value
        return found

    def _inputs(self) -> Inputs:
        return Inputs(self.model.data, self.model.options.fractions, self.model.options.how_to_supply)

    def _run_of(
        self,
        kind: type[Run],
        inputs: Inputs,
        queries: Queries | None = None,
        intervention: Intervention | None = None,
    ) -> Run:
        """Unless it is told who answers them, it passes over the queries."""
        depth, queries = self.depth, queries or _QuerySkipper(self.evaluator, stops=False)
        run = kind(inputs, self.model.functions, queries, depth.unroll_depth, intervention, depth.loop_method)
        run.imputes = self.model.imputes
        return run

    def evidence_of(self, steps: tuple[Step, ...]) -> list[Node]:
        """From a run of its own, which asks nothing."""
        run = self._run_of(TreeWalker, self._inputs())
        run_steps(run, steps)
        return run.evidence.terms()

    def _recalled(self, evidence: Evidence) -> FactoredPosterior | None:
        for terms, earlier in self.model.solved:
            if len(terms) == evidence.count and earlier.context.tail == self.depth.tail:
                from ppl.inference.restored import inherited

                if (found := inherited(evidence.terms(), terms, earlier)) is not None:
                    return found
        return self.fitted.posterior(evidence, self.engine) if self.fitted else None

    def catch_up(self) -> None:
        """Run the model's steps, answering only the queries that later ones may use."""
        self.evaluator.only_named, patient, self.patient = True, self.patient, False
        for step in self.model.steps[len(self._steps) :]:
            self.add(step)
        self.evaluator.only_named, self.patient = False, patient
        self.take_warnings()

    def add(self, step: Step) -> None:
        basis = self.model.basis
        if basis.steps and not self._steps:
            from ppl.runtime.fitted import Fitted

            self.fitted = Fitted(basis, self.run, self._run_of, self.evidence_of)
            self.run, self.run.queries = self.fitted.run, self.evaluator
        if self.model.keeps_queried:
            self.queried.listen_to(self.run)
        self._steps.append(step)
        self.run.run(step.programs, step.interactive)
        if self.fitted and len(self._steps) == len(basis.steps):
            self.fitted.finish()

    def _replayed(self, intervention: Intervention) -> Interpreter:
        if self.model.basis.predicts:
            hint = "give the value in the new rows, or set it in the program"
            raise PplError("do(...) cannot be asked of a prediction or of a prior predictive", hint=hint)
        run = self._run_of(TreeWalker, self._inputs(), _QuerySkipper(self.evaluator), intervention)
        try:
            run_steps(run, self._steps)
        except _ReachedError:
            return run
        raise PplError("under this intervention, the program never reaches the query")

    def _before_inference(self, run: Interpreter, report: Report) -> None:
        cut = run.latest_cut
        if cut is None:
            return
        self.random_steps = run.random_steps
        if cut not in self._losses:
            if self.patient and self.can_simulate and run.has_unsolved and self._is_sampled(cut):
                raise LoopMethodError(LoopMethod.SIMULATION)
            self._losses[cut] = self.engine.lost_mass(cut)
        assert cut.latest is not None
        self.lost, self.cut = max(self.lost, self._losses[cut]), origin_of(cut.latest).span
        self.cut_is_continuous = bool(cut.latest.sources & CONTINUOUS)
        if self.patient and self.lost > WORTH_ANSWERING:
            raise TooShallowError
        report.truncated.append(self.engine.posterior(run.evidence).exact.log_evidence)
        report.steps.append(f"random loops and recursion were followed for {run.unroll_depth:,} rounds")

    def _is_sampled(self, cut: Evidence) -> bool:
        """Unrolling pays only where it can give an exact answer, which continuous state does not."""
        cuts = list(filter(is_cut, cut.terms()))
        if any(
            each.smooth and each.op is elementwise.SELECT for each in ancestors(cuts, through_draws=False)
        ):
            return True
        return bool(plan(cuts, self.engine.context, self.engine.is_possible).numerical)

    def weigh_evidence(self) -> None:
        """Give the evidence as an answer, so that an execution can be settled for draws."""
        report = Report()
        self._before_inference(self.run, report)
        posterior = self.engine.posterior(self.run.evidence)
        posterior.note_enumeration(report)
        self.evaluator.answers.append(Answer(Record("draws", report.method), report))

    def verify(self) -> None:
        """Raise the errors that no query has brought out."""
        if clock.is_winding_up() or any(each.report.retry for each in self.evaluator.answers):
            return
        self._before_inference(self.run, Report())
        self.engine.sequentially(lambda: self.evaluator.validate(self.run))
        self.engine.sequentially(lambda: self.engine.posterior(self.run.evidence))

    def take_warnings(self) -> list[str]:
        run, gaps = self.run, Counter[Any]()
        for span, count in run.left_out:
            gaps[span] += count
        found = [*run.warnings, *self.evaluator.warnings]
        found += [
            f"{span.place}: {count:,} missing value{' is' if count == 1 else 's are'} left out of "
            "this observation"
            for span, count in gaps.items()
            if count
        ]
        del run.warnings[:], run.left_out[:], self.evaluator.warnings[:]
        return found

    @contextmanager
    def transaction(self) -> Iterator[Callable[[], bool]]:
        """All is taken back unless the given function is called, which tells whether the model changed."""
        evaluator = self.evaluator
        evaluator.answers, self.lost = [], 0.0
        with Transaction(self.run, self._steps, evaluator.asked, evaluator.warnings) as step:
            yield step.commit
