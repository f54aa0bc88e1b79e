"""Statements other than loops: drawing, observing, branching, and declaring."""

from collections.abc import Callable
from typing import Any

from ppl.errors import PplError, did_you_mean
from ppl.graph import build
from ppl.interpreter.arithmetic import truth
from ppl.interpreter.distributions.drawing import sample
from ppl.interpreter.distributions.forms import as_distribution
from ppl.interpreter.distributions.observing import observe
from ppl.interpreter.execution import covering, gaps, jumps, loops, random_loops
from ppl.interpreter.execution.assignment import assign, title_of
from ppl.interpreter.execution.control import branch, single_condition
from ppl.interpreter.interpreter import Exit, Interpreter
from ppl.interpreter.padding import padded_with
from ppl.interpreter.scope import Function, before_the_loop
from ppl.interpreter.values.arrays import numbers
from ppl.interpreter.values.inputs import CONSTANTS
from ppl.interpreter.values.types import UNBOUND, UnrollNeededError
from ppl.syntax import tree
from ppl.syntax.names import target_names


def _draw_into(
    run: Interpreter, statement: tree.Statement, target: tree.Expression, distribution: tree.Expression
) -> None:
    dist = as_distribution(run.evaluate(distribution), "the right side of ~")
    title = title_of(run, target)
    run.span = statement.span
    assign(run, target, sample(run, dist, title))
    if run.scope is run.top:
        for name in target_names(target):
            run.drawn[name] = None


def _draw(run: Interpreter, statement: tree.Draw) -> None:
    for name in target_names(statement.target) if run.scope is run.top else ():
        if name in run.declared or (name in run.inputs.supplied and name not in run.drawn):
            raise PplError(
                f"`{name}` is supplied data, so it cannot be drawn",
                hint=f"write `observe {statement.target.span.text} ~ ...` to condition on it, "
                "or choose another name",
            )
    _draw_into(run, statement, statement.target, statement.distribution)


def _awaits_data(run: Interpreter, value: tree.Expression) -> str | None:
    """The name in `observe y ~ D`, if no data was supplied and it is to be drawn instead."""
    names = target_names(value) if isinstance(value, tree.Name | tree.Index) else []
    if not names or run.inputs.supplied.keys() - run.declarations.keys() or run.scope is not run.top:
        return None
    name = names[0]
    unbound = before_the_loop(run.scope.find(name)) is UNBOUND
    unknown = unbound and name not in CONSTANTS and run.inputs.column_for(name) is None
    return name if unknown or ("prior", name) in run.top.names else None


def _observe(run: Interpreter, statement: tree.Observe) -> None:
    if statement.distribution is None:
        value = gaps.observed(run, statement.value)
        run.span = statement.span
        covering.warn_if_unknowns_count(run, value)
        condition, kept = run.present(truth(run, padded_with(value, 1)))
        run.count_left_out(kept)
        run.condition(condition, kept)
        return
    name = _awaits_data(run, statement.value)
    if name is not None:
        if run.rounds:
            raise UnrollNeededError
        run.warn(
            f"no data was supplied for `{name}`, so it is drawn and the answer is the prior; "
            f"supply it with {run.inputs.how_to_supply(name)}"
        )
        run.top.bind(("prior", name), frozenset())
        _draw_into(run, statement, statement.value, statement.distribution)
        return
    value = gaps.observed(run, statement.value)
    dist = as_distribution(run.evaluate(statement.distribution), "the right side of ~")
    name = ", ".join(target_names(statement.value)) or statement.value.span.text
    is_covered = covering.covers_gaps(run, statement.value, value)
    run.span = statement.span
    covering.warn_if_unknowns_count(run, value)
    run.has_covered_gaps |= is_covered and not run.imputes
    if is_covered and run.imputes:
        if run.rounds:
            raise UnrollNeededError
        run.warn(f"the missing values of `{name}` are unknowns, drawn from this distribution")
        covering.bind_unknowns(run, statement.value, dist, value)
    else:
        observe(run, dist, value, name)


def _factor(run: Interpreter, statement: tree.Factor) -> None:
    weight = run.complete(numbers(padded_with(run.evaluate(statement.value), 0), "factor"), "this factor")
    run.span = statement.span
    if not weight.node.smooth:
        run.require(
            weight.like(build.less(weight.node, float("inf"))), "a factor must be below inf", of=weight
        )
    if not weight.node.always(0):
        run.factor(weight)


def _data(run: Interpreter, statement: tree.Data) -> None:
    column = statement.name if statement.name in run.inputs.supplied else None
    if column is None and (loose := run.inputs.column_for(statement.name)) not in run.declarations:
        column = loose
    if column is not None:
        value = run.inputs.read(column)
    elif statement.default is not None:
        value = run.evaluate(statement.default)
    else:
        hint = (
            did_you_mean(statement.name, run.inputs.supplied)
            or f"supply it with {run.inputs.how_to_supply(statement.name)}"
        )
        raise PplError(f"the input `{statement.name}` is required, but was not supplied", hint=hint)
    assign(run, tree.Name(statement.span, statement.name), value)
    run.declared[statement.name] = None


def _if(run: Interpreter, statement: tree.If) -> Exit | None:
    value = run.evaluate(statement.condition)
    run.span = statement.condition.span
    condition = single_condition(run, value)
    if isinstance(condition, bool):
        return run.execute(statement.then if condition else statement.otherwise)
    return branch(
        run, condition, lambda: run.execute(statement.then), lambda: run.execute(statement.otherwise)
    )


def _bare(run: Interpreter, statement: tree.Bare) -> None:
    value, word = statement.value, jumps.jump_in(statement)
    if word is not None and not (run.interactive and run.scope.find(word) is not UNBOUND):
        if jumps.JUMP not in run.scope.names:
            raise PplError(f"`{word}` must be inside a loop")
        return jumps.jump(run, word)
    own_call = isinstance(value, tree.Call) and run.scope.function(value.function) is not None
    if run.interactive and run.scope is run.top:
        query = tree.Query(statement.span, None, value, (), value.span.text)
        if not own_call:
            return run.queries.statement(run, query)
        # A call may observe, and what it observes must outlast the query of its result.
        result = run.evaluate(value)
        return None if result is None else run.queries.statement(run, query, result)
    if not own_call:
        if isinstance(value, tree.Call) and value.function not in run.queries.operators:
            run.evaluate(value)  # an unknown function has a better message
        raise PplError(
            "this expression has no effect as a statement",
            hint="write `query` before it to ask for it, `observe` to condition on it, "
            "or `name =` to keep it",
        )
    run.evaluate(value)
    return None


STATEMENTS: dict[type, Callable[[Interpreter, Any], Exit | None]] = {
    tree.Draw: _draw,
    tree.Assign: gaps.run_assignment,
    tree.Observe: _observe,
    tree.Factor: _factor,
    tree.Data: _data,
    tree.If: _if,
    tree.For: loops.run_for,
    tree.While: random_loops.run_while,
    tree.Def: lambda run, statement: run.scope.bind(("def", statement.name), Function(statement, run.scope)),
    tree.Return: lambda run, statement: Exit(True, statement.value and run.evaluate(statement.value)),
    tree.Query: lambda run, statement: run.queries.statement(run, statement),
    tree.Bare: _bare,
}
