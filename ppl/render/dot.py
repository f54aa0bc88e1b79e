"""A model as Graphviz DOT: observed nodes are shaded, and loops and arrays are plates."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import count

from ppl.graph.node import Node
from ppl.graph.stochastic import Condition, Draw, Factor, Observe, family_of, is_cut, origin_of
from ppl.graph.traverse import Fold
from ppl.render.spelling import clipped

_LONGEST_LABEL = 48
_SHADED = 'style=filled, fillcolor="gray85"'


def _quoted(*lines: str) -> str:
    """Graphviz reads entities and backslash codes even within quotes."""
    plain = (clipped("".join(c if c.isprintable() else " " for c in line), _LONGEST_LABEL) for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in plain)
    return '"' + "\\n".join(escaped) + '"'


def _name(node: Node) -> str:
    """The rounds of a loop share a name, and so are one node of the picture."""
    origin = origin_of(node)
    return origin.name.partition("[")[0] if origin.loops else origin.name


def _key(node: Node) -> Hashable:
    return isinstance(node.op, Draw), origin_of(node).span, _name(node)


def to_dot(draws: Sequence[Node], terms: Sequence[Node]) -> str:
    def direct(node: Node) -> frozenset[Hashable]:
        if isinstance(node.op, Draw):
            return frozenset([_key(node)])
        return frozenset().union(*(parents.known[arg] for arg in node.args))

    parents = Fold(direct)
    nodes, edges, shaded = dict[Hashable, Node](), dict[tuple[Hashable, Hashable], None](), set[Hashable]()
    for node in (*draws, *terms):
        above = frozenset().union(*map(parents, node.args))
        if is_cut(node) or (isinstance(node.op, Factor) and node.op.of_prior):
            continue
        if (
            isinstance(node.op, Condition)
            and len(above) == 1
            and not any(_plates(nodes.get(key, node)) for key in above)
        ):
            shaded |= above
            continue
        nodes.setdefault(_key(node), node)
        edges.update(dict.fromkeys((parent, _key(node)) for parent in above))
    names = {key: f"n{number}" for number, key in enumerate(nodes)}
    plates: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for key, node in nodes.items():
        plates[_plates(node)].append(f"{names[key]} [{_attributes(node, key in shaded)}];")
    arrows = sorted(f"{names[a]} -> {names[b]};" for a, b in edges if a in names)
    return "\n".join(["digraph model {", *_nested(plates, (), count()), *(f"  {a}" for a in arrows), "}"])


def _plates(node: Node) -> tuple[str, ...]:
    loops = origin_of(node).loops
    copies = node.op.copies if isinstance(node.op, Draw) else node.shape
    return loops or ((" x ".join(map(str, copies)),) if copies else ())


def _attributes(node: Node, shaded: bool) -> str:
    origin = origin_of(node)
    if not isinstance(node.op, Draw | Observe):
        return f"label={_quoted(origin.span.text if origin.span else node.op.name)}, shape=box, {_SHADED}"
    label = _quoted(*filter(None, [_name(node)]), f"~ {family_of(node).name}")
    return f"label={label}" + (f", {_SHADED}" if shaded or isinstance(node.op, Observe) else "")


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
