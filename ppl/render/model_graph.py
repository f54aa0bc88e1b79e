"""A model as a directed graph of its draws, its named values and its observations."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ppl.errors import Span
from ppl.graph.node import Node
from ppl.graph.procedure import Placeholder
from ppl.graph.stochastic import Condition, Draw, Factor, Observe, is_cut, origin_of
from ppl.graph.traverse import Fold, dependence
from ppl.inference.wording import on_line, written_name
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.scope import Binding, Name, PendingFamily, Scope
from ppl.interpreter.values.types import Map, Member, PaddedArray, Partial, Tensor
from ppl.render.spelling import clipped, printable
from ppl.render.transcript import nodes_of
from ppl.runtime.execution import Execution
from ppl.runtime.workspace import Workspace
from ppl.syntax import tree
from ppl.syntax.names import target_names

_LONGEST_DEFINITION = 48
_MOST_CALLS = 8  # of a function, whose draws are each a vertex; those of more calls are a plate


class Vertex(NamedTuple):
    """`role` is "draw", "value" or "condition". `definition` is a draw's family, or a value's formula."""

    name: str
    definition: str
    role: str
    plates: tuple[str, ...]
    observed: bool = False


class ModelGraph(NamedTuple):
    vertices: list[Vertex]  # in the program's order
    edges: list[tuple[int, int]]


class _WatchedScope(Scope):
    """Keeps all that its names were ever bound to, since a loop leaves only its last round's values."""

    def __init__(self, run: Interpreter) -> None:
        super().__init__()
        self._run = run
        self.bound: list[tuple[str, Binding, tuple[str, ...]]] = []

    def bind(self, name: Name, value: Binding) -> None:
        super().bind(name, value)
        if isinstance(name, str) and name.isprintable():
            self.bound.append((name, value, self._run.loops))


def model_graph(workspace: Workspace) -> ModelGraph:
    with workspace.inspected() as current:
        execution = Execution(current.model, current.depth)
        run = execution.run
        run.top = run.scope = scope = _WatchedScope(run)
        execution.catch_up()
        builder = _Builder(nodes_of(workspace.programs), {each.span for each in run.endings}, run.draws)
        builder.name_values(scope.bound, set(run.draws))
        return builder.graph(run.draws, run.evidence.terms())


def _random_nodes(value: object) -> Iterator[Node]:
    if isinstance(value, Tensor) and value.node.sources:
        yield value.node
    elif isinstance(value, Member | PaddedArray):
        yield from _random_nodes(value.block)
    elif isinstance(value, Partial | PendingFamily):
        yield from _random_nodes(value.value)
    elif isinstance(value, tuple | list | Map):
        for item in list(value.entries.values()) if isinstance(value, Map) else value:
            yield from _random_nodes(item)


def _name(node: Node) -> str:
    """The rounds of a loop share a name, and so are one vertex."""
    origin = origin_of(node)
    return origin.name.partition("[")[0] if origin.loops else origin.name


class _Written(NamedTuple):
    """The key of a draw or a term. That of a named value is its name."""

    is_draw: bool
    place: Span | tuple[str, ...] | None
    name: str
    call: int = 0  # tells apart the draws of a function that is called a few times


def _key(node: Node) -> _Written:
    """In a loop, the statements that draw one name from one family are one vertex, as a chain's start is."""
    origin = origin_of(node)
    if isinstance(node.op, Draw) and origin.loops and origin.name:
        return _Written(True, (*origin.loops, written_name(node)), _name(node))
    return _Written(isinstance(node.op, Draw), origin.span, _name(node))


def _plates(loops: tuple[str, ...], copies: tuple[int, ...]) -> tuple[str, ...]:
    return loops or ((" x ".join(map(str, copies)),) if copies else ())


def _fixed_names(condition: tree.Expression) -> list[str] | None:
    """The names whose values a condition gives, if it says no more than that."""
    match condition:
        case tree.Name(name=name) | tree.Unary(operator="not", operand=tree.Name(name=name)):
            return [name]
        case tree.Comparison(operators=("==",), operands=(tree.Name(name=name), tree.Literal())):
            return [name]
        case tree.Binary(operator="and", left=left, right=right):
            first, second = _fixed_names(left), _fixed_names(right)
            return first + second if first and second else None
    return None


class _Builder:
    def __init__(
        self, syntax: Sequence[tree.Syntax], solved: set[Span | None], draws: Sequence[Node]
    ) -> None:
        """`solved` are the places of the loops and recursions that stand in the graph as draws."""
        self._solved = solved
        self._observations = {each.span: each.value for each in syntax if isinstance(each, tree.Observe)}
        self._formulas: dict[str, list[str]] = {}
        for each in syntax:
            if isinstance(each, tree.Assign | tree.Draw):
                formula = f"= {each.value.span.text}" if isinstance(each, tree.Assign) else ""
                for name in target_names(each.target):
                    is_whole = not isinstance(each.target, tree.TupleLiteral)
                    self._formulas.setdefault(name, []).append(formula if is_whole else "")
        self._named: set[Node] = set()
        self._calls: dict[_Written, list[Node]] = defaultdict(list)
        for node in draws:
            if not origin_of(node).loops:
                self._calls[_key(node)].append(node)
        self._vertices: dict[Hashable, Vertex] = {}
        self._serials: dict[Hashable, int] = {}
        self._edges: set[tuple[Hashable, Hashable]] = set()
        self._sources: Fold[frozenset[Hashable]] = Fold(self._nearest)

    def _key(self, node: Node) -> _Written:
        calls = self._calls.get(key := _key(node), [])
        return key._replace(call=node.serial) if 1 < len(calls) <= _MOST_CALLS else key

    def _nearest(self, node: Node) -> frozenset[Hashable]:
        if isinstance(node.op, Draw):
            return frozenset([self._key(node)])
        return frozenset().union(*(self._sources.known[arg] for arg in node.args))

    def _add(self, key: Hashable, vertex: Vertex, node: Node, parents: frozenset[Hashable]) -> None:
        self._vertices.setdefault(key, vertex)
        self._serials.setdefault(key, node.serial)
        self._edges.update(
            (parent, key) for parent in parents if parent != key or (vertex.role == "draw" and vertex.plates)
        )

    def name_values(self, bound: Sequence[tuple[str, Binding, tuple[str, ...]]], draws: set[Node]) -> None:
        """Oldest first, so that each value's parents are the named values nearest to it."""
        is_traced = dependence(
            lambda node: isinstance(node.op, Placeholder) or (isinstance(node.op, Draw) and node not in draws)
        )
        families = {name: value for name, value, _ in bound if isinstance(value, Map)}
        loops: dict[str, tuple[str, ...]] = {}
        for name, _, own in bound:
            loops[name] = loops.get(name) or own
        values = [(name, value) for name, value, _ in bound if not isinstance(value, Map)]
        named = dict.fromkeys(
            (name, node) for name, value in [*values, *families.items()] for node in _random_nodes(value)
        )
        for name, node in sorted(named, key=lambda each: each[1].serial):
            if is_traced(node):  # in the body of a loop that was solved as a whole
                continue
            parents = self._sources(node)
            if len(parents) == 1 and _is_draw_of(name, next(iter(parents))):
                continue
            formulas = set(self._formulas.get(name, ()))
            formula = formulas.pop() if len(formulas) == 1 else ""
            self._add(name, Vertex(name, formula, "value", _plates(loops[name], node.shape)), node, parents)
            if node not in self._named and not (
                isinstance(node.op, Draw) and _name(node).partition("[")[0] in loops
            ):
                self._named.add(node)
                self._sources.known[node] = frozenset([name])

    def graph(self, draws: Sequence[Node], terms: Sequence[Node]) -> ModelGraph:
        observed: set[Hashable] = set()
        for node in (*draws, *terms):
            is_solvers = isinstance(node.op, Condition) and origin_of(node).span in self._solved
            if is_solvers or is_cut(node) or (isinstance(node.op, Factor) and node.op.of_prior):
                continue
            if fixed := self._fixed_by(node):
                observed.update(fixed)
            else:
                vertex, calls = _vertex(node, self._solved), len(self._calls.get(_key(node), []))
                if calls > _MOST_CALLS:
                    vertex = vertex._replace(plates=(f"{calls:,} calls", *vertex.plates))
                self._add(self._key(node), vertex, node, frozenset().union(*map(self._sources, node.args)))
        keys = sorted(self._vertices, key=lambda key: (self._serials[key], isinstance(key, str)))
        places: Mapping[Hashable, int] = {key: place for place, key in enumerate(keys)}
        vertices = [self._vertices[key] for key in keys]
        return ModelGraph(
            [each._replace(observed=True) if key in observed else each for key, each in zip(keys, vertices)],
            sorted((places[a], places[b]) for a, b in self._edges if a in places),
        )

    def _fixed_by(self, node: Node) -> list[Hashable]:
        """An observation of a variable's own value shades it, and needs no vertex."""
        origin = origin_of(node)
        if not isinstance(node.op, Condition) or node.args[0].sources or origin.loops:
            return []
        condition = self._observations.get(origin.span) if origin.span else None
        names = _fixed_names(condition) if condition else None
        sources = self._sources(node)
        found = [[key for key in sources if key == name or _is_draw_of(name, key)] for name in names or ()]
        return [own[0] for own in found] if all(len(own) == 1 for own in found) else []


def _is_draw_of(name: str, key: Hashable) -> bool:
    return isinstance(key, _Written) and name in (key.name, key.name.partition("[")[0], *key.name.split(", "))


def _vertex(node: Node, solved: set[Span | None]) -> Vertex:
    origin = origin_of(node)
    plates = _plates(origin.loops, node.op.copies if isinstance(node.op, Draw) else node.shape)
    if isinstance(node.op, Draw) and origin.span in solved:
        return Vertex(origin.name, f"solved{on_line(origin)}", "draw", origin.loops)
    if origin.span in solved:
        return Vertex("", f"what is observed{on_line(origin)}", "condition", origin.loops, True)
    if isinstance(node.op, Draw | Observe):
        return Vertex(_name(node), f"~ {written_name(node)}", "draw", plates, isinstance(node.op, Observe))
    return Vertex("", origin.span.text if origin.span else node.op.name, "condition", origin.loops, True)


def graph_text(graph: ModelGraph) -> str:
    """A line for each vertex, with its parents."""
    parents: list[list[str]] = [[] for _ in graph.vertices]
    for parent, child in graph.edges:
        parents[child].append(graph.vertices[parent].name or f"({graph.vertices[parent].definition})")
    labels = [
        printable(f"{each.name} {clipped(each.definition, _LONGEST_DEFINITION)}".strip())
        for each in graph.vertices
    ]
    width, lines = max(map(len, labels), default=0), []
    for vertex, label, own in zip(graph.vertices, labels, parents):
        notes = ["observed"] * (vertex.observed and vertex.role != "condition")
        notes += [f"for {plate}" if " in " in plate else f"plate {plate}" for plate in vertex.plates]
        arrow = f"  <- {', '.join(dict.fromkeys(own))}" if own else ""
        lines.append(
            printable(f"{label:<{width}}{arrow}" + (f"  ({'; '.join(notes)})" if notes else "")).rstrip()
        )
    return "\n".join(lines)
