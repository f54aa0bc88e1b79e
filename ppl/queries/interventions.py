"""`do(x = v)`: the program is run again up to the query, with x's latest binding overridden."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ppl.errors import PplError, did_you_mean
from ppl.interpreter.execution.assignment import member_key, target_names
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.intervention import Intervention, Setting
from ppl.interpreter.values.types import as_key
from ppl.queries.context import leaves
from ppl.syntax import tree

Replay = Callable[[Intervention], Interpreter]


def is_intervention(condition: tree.Expression) -> bool:
    return isinstance(condition, tree.Call) and condition.function == "do"


def intervened(run: Interpreter, conditions: Sequence[tree.Expression], replay: Replay) -> Interpreter:
    settings, spans = [], []
    for call in conditions:
        assert isinstance(call, tree.Call)
        if call.arguments or call.conditions or not call.keywords:
            raise PplError("do(...) sets variables to values", call.span, "write do(x = 1), with a single =")
        for keyword in call.keywords:
            settings.append(_setting(run, keyword))
            spans.append(keyword.span)
    pending = list(settings)
    while True:
        # Setting one variable may change which branches bind the later ones.
        intervention = Intervention(settings)
        other = replay(intervention)
        if not pending:
            return other
        reaching = {setting: intervention.reaching(other, setting) for setting in pending}
        first = min(pending, key=lambda setting: reaching[setting][1])
        first.overridden = reaching[first][0]
        if not first.overridden:
            hint = did_you_mean(first.name, [name for name in run.top.names if isinstance(name, str)])
            raise PplError(
                f"do(...) can set only what the program binds, and `{first.name}` is not",
                spans[settings.index(first)],
                hint,
            )
        pending.remove(first)


def _setting(run: Interpreter, keyword: tree.Keyword) -> Setting:
    target, value = keyword.target, run.evaluate(keyword.value)
    if not isinstance(target, tree.Name | tree.Index) or not target_names(target):
        raise PplError("do(...) needs a variable or a member on the left", target.span)
    if any(leaf.node.sources for leaf in leaves(value)):
        raise PplError("do(...) needs a constant value, but this is random", keyword.value.span)
    key = tuple(map(as_key, member_key(run, target))) if isinstance(target, tree.Index) else None
    if key is not None:
        run.evaluate(target)
    return Setting(target_names(target)[0], key, value)
