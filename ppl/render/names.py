"""The program's own names for the nodes of its graph."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Kind
from ppl.graph.stochastic import is_cut, origin_of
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


def spelt(code: object, kind: Kind, labels: Sequence[object] | None) -> str:
    """What a number in the graph stands for, as the program would write it."""
    value = as_floats(np.asarray(code))
    return brief(plain(value, kind, None) if labels is None or value.ndim else labels[int(value)])


def written_evidence(terms: Iterable[Node]) -> list[str]:
    """The observations and conditions that these terms came from."""
    spans = dict.fromkeys(origin_of(each).span for each in terms if not is_cut(each))
    return [span.text.removeprefix("observe ") for span in spans if span]
