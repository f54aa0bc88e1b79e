"""`Infer(f(a))`: the call is run with evidence of its own, and its result's distribution is a value."""

from collections.abc import Callable

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.evidence import NO_EVIDENCE
from ppl.graph.loop_summary import Ending, InnerModel, Summary
from ppl.graph.node import FALSE, TRUE, ZERO, constant, next_serial
from ppl.graph.operation import Array
from ppl.interpreter.execution.tracing import read_from_outside
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.transaction import Transaction
from ppl.interpreter.values import templates
from ppl.interpreter.values.arrays import array_of
from ppl.interpreter.values.distributions import ParametricValue
from ppl.interpreter.values.templates import UntraceableError
from ppl.interpreter.values.types import Tensor, UnrollNeededError, Value, described


def infer(run: Interpreter, action: Callable[[], Value]) -> Value:
    if run.rounds:
        raise UnrollNeededError
    if run.tracing:
        raise UntraceableError
    span, began = run.span, next_serial()
    checks, endings, warnings, cut = len(run.checks), len(run.endings), len(run.warnings), run.latest_cut
    with Transaction(run):
        run.evidence, run.guard, run.mask, run.valid_tables = NO_EVIDENCE, Tensor(TRUE), None, {}
        outer = run.active, run.untraceable, run.is_inner
        run.active, run.untraceable, run.is_inner = {}, set(), True
        try:
            value = action()
        finally:
            run.active, run.untraceable, run.is_inner = outer
            run.valid_tables = {}
        run.span, said = span, run.warnings[warnings:]
        if run.latest_cut is not cut or any(each.cut_off is not FALSE for each in run.endings[endings:]):
            raise PplError(
                "Infer needs an inner model that can be solved exactly, but a loop in it cannot be"
            )
        if any(each.endless is not FALSE for each in run.endings[endings:]):
            raise PplError("Infer needs an inner model that ends, but a loop or recursion in it may not")
        if isinstance(value, Tensor):
            run.complete(value, "the result of this call")
        try:
            tensors = templates.tensors_of(value)
        except UntraceableError:
            tensors = []
        if not tensors:
            raise PplError(f"Infer needs a call that gives a value, but this gives {described(value)}")
        result = build.join([each.node for each in tensors])
        roots = [result, *run.evidence.terms(), *(each.violated for each in run.checks[checks:])]
        model = InnerModel(
            result, run.evidence, run.checks[checks:], run.endings[endings:], read_from_outside(roots, began)
        )
    run.warnings += said
    posterior = run.queries.inner_posterior(run, model)
    if posterior.listed is not None:
        run.condition(Tensor(posterior.listed))
    for violated, error in posterior.errors:
        run.require(
            Tensor(build.negation(violated)), f"in the model of this Infer, {error.message}", error.hint
        )
    if posterior.truncated:
        run.endings.append(
            Ending(span, Summary((), ZERO, frozenset(), truncated=True), run.evidence, run.evidence)
        )
    outcomes = (
        None
        if posterior.outcomes is None
        else array_of([_value(value, tensors, row) for row in posterior.outcomes])
    )
    return ParametricValue(posterior.family, list(map(Tensor, posterior.parameters)), outcomes=outcomes)


def _value(form: Value, tensors: list[Tensor], row: Array) -> Value:
    parts = np.split(row, np.cumsum([each.node.size for each in tensors]))
    return templates.filled(
        form, (constant(part.reshape(each.shape), each.node.kind) for each, part in zip(tensors, parts))
    )
