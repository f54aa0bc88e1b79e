"""The program's own names for the nodes of its graph."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Kind
from ppl.graph.stochastic import Draw, Observe, is_cut, origin_of
from ppl.graph.traverse import ancestors
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.values.types import Tensor, plain
from ppl.render.spelling import brief


class Named(NamedTuple):
    name: str
    tensor: Tensor


def named_nodes(run: Interpreter) -> dict[Node, Named]:
    """The random values that have a name at top level, each under its first."""
    found: dict[Node, Named] = {}
    for name, value in run.top.names.items():
        if isinstance(name, str) and name.isprintable() and isinstance(value, Tensor) and value.node.sources:
            found.setdefault(value.node, Named(name, value))
    return found


def direct_draws(nodes: Sequence[Node]) -> list[Node]:
    """Those that the nodes are functions of."""
    return [each for each in ancestors(nodes, through_draws=False) if isinstance(each.op, Draw)]


def spelt(code: object, kind: Kind, labels: Sequence[object] | None) -> str:
    """What a number in the graph stands for, as the program would write it."""
    value = as_floats(np.asarray(code))
    return brief(plain(value, kind, None) if labels is None or value.ndim else labels[int(value)])


def written_evidence(terms: Iterable[Node]) -> list[str]:
    """The observations and conditions that these terms came from."""
    terms = [each for each in terms if not is_cut(each)]
    rounds = Counter(
        origin_of(each).span for each in terms if isinstance(each.op, Observe) and origin_of(each).loops
    )
    return [
        span.text.removeprefix("observe ") + (f" ({rounds[span]} times)" if rounds[span] > 1 else "")
        for span in dict.fromkeys(origin_of(each).span for each in terms)
        if span
    ]
