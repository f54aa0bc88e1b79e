"""Joint draws from a workspace's posterior or prior, and other readings of it that are no query."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from ppl.graph.loop_summary import LoopMethod, LoopMethodError
from ppl.inference.report import Report, warnings_of
from ppl.interpreter.values.types import Value, is_forgotten
from ppl.queries.context import QueryContext, leaves
from ppl.queries.draws import LabelledDraws, Observed, chosen, joint_draws, labelled_draws, predictive_draws
from ppl.queries.loops import note_unfinished, over_all_runs, prior_evidence, rewards_under
from ppl.runtime.execution import Depth, Execution
from ppl.runtime.workspace import Workspace
from ppl.syntax.tree import Program

T = TypeVar("T")
Variables = dict[str, Value]
Names = Sequence[Program] | None  # queries of what is to be drawn, or None for the top-level variables


def draws_of(
    workspace: Workspace, count: int, prior: bool = False, names: Names = None, queried: bool = False
) -> dict[str, Any]:
    """Equally weighted joint draws, one a row. With `queried`, also of what the queries asked about.

    A family that is not an array has an entry for each member, such as `effect["A"]`. Under
    `prior`, variables that have an improper prior are left out.
    """
    draw = partial(joint_draws, count=count, proper_only=prior)
    return _drawn(workspace, partial(_variables, names=names, queried=queried), draw, prior)


def predictive_draws_of(workspace: Workspace, count: int) -> tuple[dict[str, Any], dict[str, Observed]]:
    """Draws, and beside the same draws each observed name."""
    return _drawn(workspace, Execution.variables, partial(predictive_draws, count=count))


def labelled_draws_of(workspace: Workspace, count: int, names: Names) -> LabelledDraws:
    """The same with draws of the prior too. Of the `names`, each family is one array."""
    draw = partial(labelled_draws, count=count, whole_families=names is not None)
    return _drawn(workspace, partial(_variables, names=names), draw)


def read_posterior(workspace: Workspace, reader: Callable[[QueryContext], T], title: str) -> T:
    """What a function makes of the posterior. Warnings call it by the title."""
    return _drawn(workspace, lambda _: {}, lambda query, _: reader(query), title=title)


def _variables(execution: Execution, names: Names, queried: bool = False) -> Variables:
    found = execution.variables() if names is None else chosen(execution.run, names)
    asked = execution.queried.values if queried else {}
    return found | {name: value for name, value in asked.items() if name not in found}


def _drawn(
    workspace: Workspace,
    choose: Callable[[Execution], Variables],
    draw: Callable[[QueryContext, Variables], T],
    prior: bool = False,
    title: str = "draws",
) -> T:
    """Loops are simulated if their counters cannot be drawn from their solutions."""
    report = Report()
    try:
        if not prior:
            workspace.deepen_for_evidence()
        with workspace.inspected() as execution, execution.transaction():
            found = _from_execution(execution, choose(execution), draw, prior, report)
            workspace.warn([*execution.take_warnings(), *warnings_of([(title, report)])])
            return found
    except LoopMethodError as error:
        simulates = error.method == LoopMethod.STATES and not workspace.options.must_be_exact
        method = LoopMethod.SIMULATION if simulates else error.method
        other = workspace.variant(workspace.model, Depth(loop_method=method))
        return _drawn(other, choose, draw, prior, title)


def _from_execution(
    execution: Execution,
    variables: Variables,
    draw: Callable[[QueryContext, Variables], T],
    prior: bool,
    report: Report,
) -> T:
    run = execution.run
    execution.evaluator.validate(run)
    if any(map(is_forgotten, variables.values())):
        raise LoopMethodError(LoopMethod.REWARDS)
    run.span, nodes = None, [leaf.node for value in variables.values() for leaf in leaves(value)]
    evidence = prior_evidence(run.endings) if prior else run.evidence
    query = QueryContext(run, execution.engine, evidence, report)
    rewards_under(run.endings, [*nodes, *run.evidence.terms()])
    if not prior:
        over_all_runs(query, "draws", nodes)
    found = draw(query, variables)
    note_unfinished(run, report, nodes)
    return found
