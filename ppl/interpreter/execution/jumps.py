"""`break` and `continue`.

A hidden variable says which was met, so branches and loops carry it like any other.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from ppl.interpreter.arithmetic import compare
from ppl.interpreter.execution.control import branch, single_condition
from ppl.interpreter.interpreter import Exit, Interpreter
from ppl.interpreter.values.types import UNBOUND, Tensor
from ppl.syntax import tree

JUMP = "\0jump"
_NONE = 0
_JUMPS = {"continue": 1, "break": 2}


def jump_in(statement: tree.Statement) -> str | None:
    named = statement.value if isinstance(statement, tree.Bare) else None
    return named.name if isinstance(named, tree.Name) and named.span.text in _JUMPS else None


@lru_cache(maxsize=256)
def has_jumps(loop: tree.While | tree.For) -> bool:
    """Of its own, rather than of a loop inside it."""
    pending = list(loop.body)
    for statement in pending:
        pending += [*statement.then, *statement.otherwise] if isinstance(statement, tree.If) else []
    return any(map(jump_in, pending))


@contextmanager
def allowing_jumps(run: Interpreter, loop: tree.While | tree.For) -> Iterator[None]:
    scope, outer = run.scope, run.scope.names.get(JUMP, UNBOUND)
    if outer is UNBOUND and not has_jumps(loop):
        yield
        return
    scope.bind(JUMP, _NONE if has_jumps(loop) else UNBOUND)
    try:
        yield
    finally:
        scope.bind(JUMP, outer)


def jump(run: Interpreter, word: str) -> None:
    run.scope.bind(JUMP, _JUMPS[word])


def unless_jumped(run: Interpreter, action: Callable[[], Exit | None]) -> Exit | None:
    """The rest of a round."""
    return _where(run, single_condition(run, compare(run, "==", run.scope.value(JUMP), _NONE)), action)


def is_unbroken(run: Interpreter) -> bool | Tensor:
    if JUMP not in run.scope.names:
        return True
    return single_condition(run, compare(run, "!=", run.scope.value(JUMP), _JUMPS["break"]))


def next_round(
    run: Interpreter, action: Callable[[], Exit | None], condition: bool | Tensor = True
) -> Exit | None:
    return _where(run, condition, action) if JUMP in run.scope.names else action()


def _where(run: Interpreter, condition: bool | Tensor, action: Callable[[], Exit | None]) -> Exit | None:
    def afresh() -> Exit | None:
        run.scope.bind(JUMP, _NONE)
        return action()

    if isinstance(condition, bool):
        return afresh() if condition else None
    return branch(run, condition, afresh, lambda: None)
