"""The program's own names for the nodes of its graph."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl.errors import Span
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Kind
from ppl.graph.procedure import Procedure
from ppl.graph.stochastic import Draw, Factor, Observe, is_cut, origin_of
from ppl.inference.wording import listed
from ppl.interpreter.scope import Binding, Name
from ppl.interpreter.values.types import Map, Tensor, plain
from ppl.queries.context import Question
from ppl.render.explaining.board import quotation
from ppl.render.spelling import brief, subscript

_MOST_ELEMENTS = 4


class Named(NamedTuple):
    name: str
    tensor: Tensor


def _written(bindings: Mapping[Name, Binding]) -> Iterator[tuple[str, Binding]]:
    return ((name, value) for name, value in bindings.items() if isinstance(name, str) and name.isprintable())


def named_nodes(bindings: Mapping[Name, Binding]) -> dict[Node, Named]:
    """The random values that have a name, each under the one that it was drawn by, or else its first."""
    found: dict[Node, Named] = {}
    for name, value in _written(bindings):
        if isinstance(value, Tensor) and (node := value.node).sources:
            is_own = isinstance(node.op, Draw) and origin_of(node).name == name
            if is_own or node not in found:
                found[node] = Named(name, value)
    return found


def named_elements(bindings: Mapping[Name, Binding], subjects: Sequence[Tensor]) -> list[Named]:
    """If the subjects are a short array or family that has a name, its elements."""
    nodes = [each.node for each in subjects]
    if sum(each.size for each in nodes) > _MOST_ELEMENTS:
        return []
    for name, value in _written(bindings):
        block = value.cache.get("block") if isinstance(value, Map) else value
        if isinstance(block, Tensor) and block.shape and [block.node] == nodes:
            keys = value.key_list() if isinstance(value, Map) else range(block.shape[0])
            paths = ((key, *rest) for key in keys for rest in np.ndindex(block.shape[1:]))
            return [Named(name + subscript(path), block.taken(at)) for at, path in enumerate(paths)]
    return []


def input_name(
    procedure: Procedure, place: int, names: Mapping[Node, Named]
) -> tuple[str, Sequence[object] | None]:
    """With its labels. It is a carried value or a parameter, or else something read from outside."""
    if place < len(procedure.names):
        return procedure.names[place]
    outer = names.get(procedure.inputs[place])
    return (outer.name, outer.tensor.labels) if outer else ("input", None)


def spelt(code: object, kind: Kind, labels: Sequence[object] | None) -> str:
    """What a number in the graph stands for, as the program would write it."""
    value = as_floats(np.asarray(code))
    return brief(plain(value, kind, None) if labels is None or value.ndim else labels[int(value)])


def written_case(question: Question) -> str:
    """Under given=, the value that this answer is for. Empty if there is none, or it has no name."""
    parts, outcome = question.context.case or ((), ())
    names = named_nodes(question.scene.names)
    if not all(each.node in names and not each.shape for each in parts):
        return ""
    values = (spelt(code, each.node.kind, each.labels) for each, code in zip(parts, outcome))
    return ", ".join(f"{names[each.node].name} = {value}" for each, value in zip(parts, values))


def written_evidence(terms: Iterable[Node]) -> str:
    """The observations and conditions that these terms came from."""
    written: dict[Span, list[Node]] = defaultdict(list)
    for each in terms:
        if (span := origin_of(each).span) and not is_cut(each):
            written[span].append(each)
    texts = (quotation(span.text.removeprefix("observe ")) + _proviso(own) for span, own in written.items())
    return listed(texts, 3, "; ")


def _proviso(terms: list[Node]) -> str:
    if any(each.args[0].sources for each in terms if not isinstance(each.op, Factor)):
        return " (where its branch is taken)"
    is_repeated = len(terms) > 1 and isinstance(terms[0].op, Observe) and origin_of(terms[0]).loops
    return f" ({len(terms)} times)" if is_repeated else ""
