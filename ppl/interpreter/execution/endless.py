"""Finds out cheaply that a `while` will not end, by running ahead only what its condition rests on."""

from collections.abc import Hashable
from contextlib import suppress

from ppl.errors import PplError
from ppl.interpreter.execution.control import CutOffError, single_condition
from ppl.interpreter.execution.jumps import has_jumps
from ppl.interpreter.interpreter import MAX_RANDOM_STEPS, Interpreter
from ppl.interpreter.transaction import Transaction
from ppl.interpreter.values.types import SCALARS, Tensor
from ppl.syntax import tree
from ppl.syntax.names import names_bound_by

MAX_WHILE_ROUNDS = 10**5


def never_ends(rounds: str = "10^5") -> PplError:
    return PplError(f"this loop may never end: it is still running after {rounds} rounds, the limit")


def names_read_through_calls(run: Interpreter, start: tree.Syntax) -> set[str]:
    names, pending, seen = set(), [start], set[tree.Def]()
    while pending:
        for node in pending.pop().descendants():
            if isinstance(node, tree.Name):
                names.add(node.name)
            elif isinstance(node, tree.Call):
                called = run.scope.function(node.function)
                if called is not None and called.definition not in seen:
                    seen.add(called.definition)
                    pending.append(called.definition)
    return names


def _slice(run: Interpreter, loop: tree.While) -> tuple[tree.Block, list[str]]:
    """The statements that bear on the condition, and the names that they read."""
    names, kept = names_read_through_calls(run, loop.condition), set[tree.Statement]()
    while more := [s for s in loop.body if s not in kept and not names.isdisjoint(names_bound_by(s))]:
        kept.update(more)
        names.update(*(names_read_through_calls(run, statement) for statement in more))
    return tuple(statement for statement in loop.body if statement in kept), sorted(names)


def _abstraction(value: object) -> Hashable:
    """All that decides whether a condition on the value surely holds."""
    if isinstance(value, Tensor) and value.node.value is None:
        return value.shape, value.node.kind, value.node.bounds, value.labels
    return value if isinstance(value, SCALARS) else (value,) if isinstance(value, Hashable) else object()


def refuse_if_endless(run: Interpreter, loop: tree.While, turn: int) -> None:
    """For a loop whose condition has surely held in every round so far."""
    if has_jumps(loop) or any(
        isinstance(node, tree.Return | tree.Def | tree.Query) for node in loop.descendants()
    ):
        return
    block, names = _slice(run, loop)
    draws, before, refusal = len(run.draws), None, None
    with suppress(PplError, CutOffError), Transaction(run):
        for ahead in range(MAX_WHILE_ROUNDS + 1 - turn):
            if single_condition(run, run.evaluate(loop.condition)) is not True:
                return
            state = [_abstraction(run.scope.find(name)) for name in names]
            if state == before:
                refusal = PplError("this loop never ends: no round can make its condition false")
                break
            if min(ahead, len(run.draws) - draws) > MAX_RANDOM_STEPS:
                refusal = never_ends("12,000 random")
                break
            before = state
            run.execute(block)
        else:
            refusal = never_ends()
    if refusal is not None:
        raise refusal
