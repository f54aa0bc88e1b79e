"""Choosing the action of least expected loss."""

import numpy as np

from ppl.errors import PplError
from ppl.graph.node import Node, as_floats
from ppl.inference.estimators.weights import standard_error
from ppl.interpreter.values.arrays import numbers
from ppl.interpreter.values.types import Key, Map, Tensor, Value, shown
from ppl.queries.context import QueryContext

_APART = 3  # standard errors
UNRANKED = "an expected loss does not exist, so the actions cannot be ranked"


def actions_and_losses(query: QueryContext, losses: Value, maximize: Value) -> tuple[list[Key], Node]:
    if type(losses) is not Map or not len(losses):
        raise PplError(
            "Decide needs a map from actions to losses", hint='write Decide({"treat": loss1, "wait": loss2})'
        )
    if maximize not in (True, False):
        raise PplError("maximize must be true or false")
    keys = losses.key_list()
    block = query.run.complete(numbers([losses[key] for key in keys], "a loss"), "a loss")
    if block.ndim != 1:
        raise PplError("each loss must be a single number", hint="sum(...) adds up an array")
    return keys, block.node


def decide(query: QueryContext, losses: Value, maximize: Value = False) -> Value:
    """The key of least expected loss, or with maximize=true of greatest expected utility."""
    keys, block = actions_and_losses(query, losses, maximize)
    rows = as_floats(query.expectations.mean(block))
    order = np.argsort(-rows[0] if maximize else rows[0], kind="stable")
    query.shown["losses"] = dict(zip(keys, rows[0].tolist()))
    query.note_question("Decide", [Tensor(block)], rows[0], actions=keys, maximize=bool(maximize))
    if np.isnan(rows[0]).any():
        query.report.problems.append(UNRANKED)
    if len(rows) > 1:
        query.shown["loss_errors"] = dict(zip(keys, standard_error(rows).tolist()))
        for rival in order[1:]:
            gap = rows[:, rival] - rows[:, order[0]]
            if abs(gap[0]) < _APART * standard_error(gap):
                pair = f"{shown(keys[order[0]])} and {shown(keys[rival])}"
                query.report.problems.append(
                    f"{pair} are within Monte Carlo error of each other; raise --ess"
                )
                break
    return keys[int(order[0])]
