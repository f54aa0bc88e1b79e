"""The program's own names for the nodes of its graph."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ppl.errors import Span
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Kind
from ppl.graph.stochastic import Draw, Observe, is_cut, origin_of
from ppl.graph.traverse import ancestors
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.values.types import Tensor, plain
from ppl.render.explaining.board import listed, quotation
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


def written_evidence(terms: Iterable[Node]) -> str:
    """The observations and conditions that these terms came from."""
    written: dict[Span, list[Node]] = defaultdict(list)
    for each in terms:
        if (span := origin_of(each).span) and not is_cut(each):
            written[span].append(each)
    texts = (quotation(span.text.removeprefix("observe ")) + _proviso(own) for span, own in written.items())
    return listed(texts, 3, "; ")


def _proviso(terms: list[Node]) -> str:
    if any(each.args[0].sources for each in terms):
        return " (where its branch is taken)"
    is_repeated = len(terms) > 1 and isinstance(terms[0].op, Observe) and origin_of(terms[0]).loops
    return f" ({len(terms)} times)" if is_repeated else ""
