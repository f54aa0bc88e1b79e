"""`do(x = v)`: the program is run again up to the query, with x's latest binding overridden."""

from collections.abc import Callable, Sequence

from ppl.errors import PplError, did_you_mean
from ppl.interpreter.execution.assignment import member_key, target_names
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.intervention import DoAssignment, Intervention
from ppl.interpreter.values.types import as_keys
from ppl.queries.context import leaves
from ppl.syntax import tree

Replay = Callable[[Intervention], Interpreter]


def is_intervention(condition: tree.Expression) -> bool:
    return isinstance(condition, tree.Call) and condition.function == "do"


def intervened(run: Interpreter, conditions: Sequence[tree.Expression], replay: Replay) -> Interpreter:
    assignments, spans = [], []
    for call in conditions:
        assert isinstance(call, tree.Call)
        if call.arguments or call.conditions or not call.keywords:
            raise PplError("do(...) sets variables to values", call.span, "write do(x = 1), with a single =")
        for keyword in call.keywords:
            assignments.append(_assignment(run, keyword))
            spans.append(keyword.span)
    pending = list(assignments)
    while True:
        # Setting one variable may change which branches bind the later ones.
        intervention = Intervention(assignments)
        other = replay(intervention)
        if not pending:
            return other
        reaching = {assignment: intervention.reaching(other, assignment) for assignment in pending}
        first = min(pending, key=lambda assignment: reaching[assignment][1])
        first.overridden = reaching[first][0]
        if not first.overridden:
            hint = did_you_mean(first.name, [name for name in run.top.names if isinstance(name, str)])
            raise PplError(
                f"do(...) can set only what the program binds, and `{first.name}` is not",
                spans[assignments.index(first)],
                hint,
            )
        pending.remove(first)


def _assignment(run: Interpreter, keyword: tree.Keyword) -> DoAssignment:
    target, value = keyword.target, run.evaluate(keyword.value)
    if not isinstance(target, tree.Name | tree.Index) or not target_names(target):
        raise PplError("do(...) needs a variable or a member on the left", target.span)
    if any(leaf.node.sources for leaf in leaves(value)):
        raise PplError("do(...) needs a constant value, but this is random", keyword.value.span)
    key = tuple(as_keys(member_key(run, target)) or ()) if isinstance(target, tree.Index) else None
    if key is not None:
        run.evaluate(target)
    return DoAssignment(target_names(target)[0], key, value)
