"""A model's graph as Graphviz DOT. Observed vertices are shaded, and computed ones have a double outline."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from ppl.render.model_graph import ModelGraph, Vertex
from ppl.render.spelling import clipped

_LONGEST_LABEL = 48
_SHAPES = {"draw": "", "value": ", peripheries=2", "condition": ", shape=box"}


def to_dot(graph: ModelGraph) -> str:
    plates: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for number, vertex in enumerate(graph.vertices):
        plates[vertex.plates].append(f"n{number} [{_attributes(vertex)}];")
    arrows = (f"  n{parent} -> n{child};" for parent, child in graph.edges)
    return "\n".join(["digraph model {", *_nested(plates, (), count()), *arrows, "}"])


def _attributes(vertex: Vertex) -> str:
    label = _quoted(*filter(None, [vertex.name, vertex.definition]))
    return f"label={label}{_SHAPES[vertex.role]}" + ', style=filled, fillcolor="gray85"' * vertex.observed


def _quoted(*lines: str) -> str:
    """Graphviz reads entities and backslash codes even within quotes."""
    plain = (clipped("".join(c if c.isprintable() else " " for c in line), _LONGEST_LABEL) for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in plain)
    return '"' + "\\n".join(escaped) + '"'


def _nested(
    plates: dict[tuple[str, ...], list[str]], path: tuple[str, ...], numbers: Iterator[int]
) -> list[str]:
    lines = list(plates.get(path, []))
    for label in dict.fromkeys(
        each[len(path)] for each in plates if each[: len(path)] == path and each != path
    ):
        lines += [
            f"subgraph cluster{next(numbers)} {{",
            f"  label={_quoted(label)}; labelloc=b; labeljust=r;",
        ]
        lines += [*_nested(plates, (*path, label), numbers), "}"]
    return [f"  {line}" for line in lines]
