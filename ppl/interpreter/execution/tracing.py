"""Tracing: a body is run once on placeholders, to give the graph of a procedure. Then that is called."""

from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.evidence import NO_EVIDENCE, Check, Evidence
from ppl.graph.loop_summary import Ending, LoopMethod, Summary
from ppl.graph.node import FALSE, TRUE, Node
from ppl.graph.procedure import CUT_OFF, ENDLESS, Failure, Procedure, callee, log_weight_of, status_of
from ppl.graph.stochastic import Condition, Draw, Factor, Observe, Term, term
from ppl.graph.traverse import Substitution, ancestors
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.transaction import Transaction
from ppl.interpreter.values.templates import UntraceableError
from ppl.interpreter.values.types import Tensor, UnrollNeededError

MOST_TRACES = 30  # of one body, each with wider types than the last
_MOST_REJECTIONS = 8  # loops that become conditions; more are sooner simulated than integrated


@contextmanager
def tracing(run: Interpreter, procedure: Procedure) -> Iterator[Transaction]:
    """Nothing that is done in here stays in the model.

    Its terms, calls and checks become the procedure's steps.
    """
    logs: Sequence[Sized] = run.checks, run.draws, run.improper, run.warnings, run.observed, run.left_out
    checks, draws, improper, warnings, observed, left_out = map(len, logs)
    cut, drawn, tables = run.latest_cut, len(run.drawn), run.valid_tables
    run.tracing += 1
    try:
        with Transaction(run) as transaction:
            run.evidence, run.guard, run.mask, run.valid_tables = NO_EVIDENCE, Tensor(TRUE), None, {}
            yield transaction
            if (
                run.latest_cut is not cut
                or run.improper[improper:]
                or any(count for _, count in run.left_out[left_out:])
            ):
                raise UntraceableError
            procedure.steps = _in_order(run.evidence.terms(), run.draws[draws:], run.checks[checks:])
            said, seen, names = run.warnings[warnings:], run.observed[observed:], list(run.drawn)[drawn:]
    except (PplError, UnrollNeededError):
        raise UntraceableError from None  # unrolling finds the error's own round, if it is ever reached
    finally:
        run.tracing, run.valid_tables = run.tracing - 1, tables
    run.warnings += said
    run.drawn |= dict.fromkeys(names)
    run.observed += [each._replace(kept=Tensor(status_of(procedure.call(TRUE, [])))) for each in seen]


def _in_order(terms: list[Node], draws: list[Node], checks: list[Check]) -> list[Node | Failure]:
    observed = {each.op.family.discrete for each in terms if isinstance(each.op, Observe)}
    if len(observed) > 1 or any(isinstance(each.op, Observe) and each.op.family.mixed for each in terms):
        raise UntraceableError  # masses and densities are weighed against each other only in the whole model
    steps: list[tuple[float, Node | Failure]] = [
        (each.serial, each) for each in [*terms, *filter(callee, draws)]
    ]
    for violated, evidence, error, _, tolerance in checks:
        steps.append(
            (
                max(violated.serial, (evidence.latest or violated).serial) + 0.5,
                Failure(violated, error, tolerance),
            )
        )
    return [step for _, step in sorted(steps, key=lambda each: each[0])]


class Older:
    """The nodes that were made before a trace began."""

    def __init__(self, serial: int) -> None:
        self._serial = serial

    def __contains__(self, node: object) -> bool:
        return isinstance(node, Node) and node.serial < self._serial


def read_from_outside(roots: Sequence[Node], began: int) -> list[Node]:
    """The random values that were there when a trace began."""
    used = [*roots, *(arg for node in ancestors(roots, Older(began)) for arg in node.args)]
    return list(dict.fromkeys(each for each in used if each.serial < began and each.sources))


def pass_along(captured: Sequence[Node], members: Sequence[Procedure]) -> None:
    """Make more inputs of procedures that call each other."""
    for procedure in members if captured else ():
        procedure.inputs = [*procedure.inputs, *captured]
    for procedure in members if captured else ():
        replacements = {}
        for call in procedure.calls:
            if (called := callee(call)) is not None and called in members:
                guard, arguments = call.args
                replacements[call] = called.call(
                    guard, [build.take(arguments, np.arange(arguments.size - 1)), *captured]
                )
        substitution = Substitution(replacements)
        substitution.known.update({each: each for each in procedure.inputs})
        procedure.rewrite(substitution)


def called(run: Interpreter, procedure: Procedure, arguments: Sequence[Node]) -> list[Node]:
    """The outputs of a call from here. Raises UntraceableError if it can be neither solved nor simulated."""
    if any(each.missing is not None for each in arguments):
        raise UntraceableError
    call = procedure.call(run.guard.node, arguments)
    if run.tracing:
        run.draws.append(call)
        return procedure.results(call)
    simulates = run.loop_method == LoopMethod.SIMULATION and not run.is_inner
    summary = (
        _simulated(procedure, run.guard.node, arguments)
        if simulates
        else run.queries.summary_of(procedure, call, run.is_inner)
    )
    if summary is None or (summary.rejects and _rejections(run) >= _MOST_REJECTIONS):
        run.has_unsolved = True
        raise UntraceableError
    _add_to_the_model(run, procedure, summary, call.serial)
    return list(summary.outputs)


def _rejections(run: Interpreter) -> int:
    return sum(each.summary.rejects for each in run.endings)


def _simulated(procedure: Procedure, guard: Node, arguments: Sequence[Node]) -> Summary:
    call = procedure.call(guard, arguments, simulated=True)
    steps = procedure.everywhere()
    observes = any(isinstance(step, Node) and isinstance(step.op, Term) for step in steps)
    terms = [term(Factor(procedure.origin), log_weight_of(call))] if observes else []
    codes = frozenset(step.code for step in steps if isinstance(step, Failure))
    return Summary(procedure.results(call), status_of(call), codes, terms, simulated=call)


def _add_to_the_model(run: Interpreter, procedure: Procedure, summary: Summary, began: int) -> None:
    def is_so(status: int) -> Node:
        return build.equal(summary.status, status) if status in summary.statuses else FALSE

    fresh = ancestors([*summary.outputs, summary.status], Older(began))
    run.draws += [each for each in fresh if isinstance(each.op, Draw)]
    for each in summary.terms:
        run.add_term(each)
    for step in procedure.everywhere():
        if isinstance(step, Failure) and step.code in summary.statuses:
            if not is_so(step.code).sources:
                raise step.error
            run.checks.append(Check(is_so(step.code), run.evidence, step.error, (), step.tolerance))
    before, endless, cut_off = run.evidence, is_so(ENDLESS), is_so(CUT_OFF)
    if not summary.statuses.isdisjoint((ENDLESS, CUT_OFF)):
        ending = Condition(procedure.origin, cut=True)
        run.evidence = Evidence(before, term(ending, build.either(endless, cut_off), FALSE))
    run.endings.append(Ending(procedure.origin.span, summary, before, run.evidence, endless, cut_off))
