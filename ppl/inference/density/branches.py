"""The events on which a density branches, in a form that annealing can close in on."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from ppl.graph import build
from ppl.graph.node import TRUE, Node, apply, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, Draw, Observe, Origin, term
from ppl.graph.tape import Tape
from ppl.graph.traverse import ancestors, draws_under
from ppl.inference.density.constraints import MOVES
from ppl.inference.density.space import grand_total

_DEEPEST_PATH = 4  # enclosing conditions; an unrolled loop nests without end
_MOST_OUTCOMES = 32  # of a discrete draw, if each is to count as a branch
_DEEPEST_FORMULA = 20
_CONJUNCTIONS, _DISJUNCTIONS = (elementwise.AND, structural.ALL), (elementwise.OR, structural.ANY)
_DUALS = {elementwise.AND: build.either, elementwise.OR: build.both}
_CONNECTIVES = {elementwise.AND: build.both, elementwise.OR: build.either}

Literal = tuple[Node, int, bool]  # a boolean node, a flat place in it, and its truth there
_Path = tuple[tuple[Node, bool], ...]  # conditions, and the truth that each must have


class Events:
    """Branch events with their elements numbered end to end, as functions of the terms' draws."""

    def __init__(self, nodes: list[Node], terms: Sequence[Node]) -> None:
        self._nodes, self._starts = nodes, np.cumsum([0, *(node.size for node in nodes)])
        self._tape = Tape([build.join(nodes), grand_total(terms)], draws_under(terms))
        self.elements = self._tape.elements
        # In elements: each step costs as much again as a small batch's arithmetic on some tens of them.
        self.cost = self.elements + 50 * sum(bool(node.sources) for node in ancestors(terms))

    def at(self, values: Sequence[Array]) -> list[Array]:
        """Which events hold, as [row, event], and each row's log likelihood."""
        return self._tape.run(len(values[0]), values)

    def by_node(self, places: Array) -> list[Array]:
        owners = np.searchsorted(self._starts, places, "right") - 1
        return [places[owners == owner] for owner in np.unique(owners)]

    def _located(self, places: Array) -> tuple[Node, Array]:
        """For places in one node: that node, and the places within it."""
        owner = int(np.searchsorted(self._starts, places.min(), "right")) - 1
        return self._nodes[owner], np.asarray(places - self._starts[owner])

    def literals(self, place: int, truth: bool) -> set[Literal]:
        """What plainly follows if an event has this truth."""
        node, index = self._located(np.array(place))
        return set(_literals(node, int(index), truth))

    def requiring(self, place: int, truth: bool) -> list[Node]:
        return _conditions(_selected(*self._located(np.array(place)), truth))

    def requiring_any(self, places: Array) -> list[Node]:
        if len(places) == 1:
            return self.requiring(places[0], True)
        parts = [build.reduce(structural.ANY, _selected(*self._located(own))) for own in self.by_node(places)]
        return _conditions(reduce(build.either, parts))


def branch_events(terms: Sequence[Node]) -> list[Node]:
    """Boolean nodes: each side of each test, on the path that leads to it, and small draws' outcomes."""
    events, required = [], _required(terms)
    for node, path in _paths(terms):
        if node.kind == Kind.BOOL and node not in required and not _is_rewording(node):
            # A side that is a disjunction has many modes, and each of its parts is an event anyway.
            sides = [] if node.op in _DISJUNCTIONS else [node]
            sides += [] if node.op in _CONJUNCTIONS else [build.negation(node)]
        elif isinstance(node.op, Draw) and node.kind == Kind.INT and np.ptp(node.bounds) < _MOST_OUTCOMES:
            outcomes = constant(np.arange(node.bounds[0], node.bounds[1] + 1), Kind.INT)
            sides = [build.equal(build.unsqueeze(node), outcomes)]
        else:
            continue
        reached = TRUE
        for condition, truth in path:
            reached = build.both(reached, condition if truth else build.negation(condition))
        events += [build.both(reached, side) for side in sides]
    return [event for event in events if event.size and event.sources and not event.always(0)]


def _is_rewording(node: Node) -> bool:
    return node.op is elementwise.NOT or isinstance(node.op, (*MOVES, structural.Join))


def _required(terms: Sequence[Node]) -> set[Node]:
    """The tests that only make up hard evidence. Their other side has no weight, or the same weight."""
    found = {each.args[1] for each in terms if isinstance(each.op, Condition)}
    elsewhere: set[Node] = set()
    for node in reversed(ancestors(terms)):
        if isinstance(node.op, Condition):
            elsewhere.add(node.args[0])
        elif node in found and node not in elsewhere and not isinstance(node.op, Draw):
            found.update(arg for arg in node.args if arg.kind == Kind.BOOL)
        else:
            elsewhere.update(node.args)
    return found - elsewhere


def _paths(terms: Sequence[Node]) -> Iterator[tuple[Node, _Path]]:
    """Each random node, youngest first, with the conditions that hold wherever its value is used."""
    paths: dict[Node, _Path] = dict.fromkeys(terms, ())
    for node in reversed(ancestors(terms)):
        if not node.sources:
            continue
        yield node, paths[node]
        for position, arg in enumerate(node.args):
            path = (*paths[node], *_gate(node, position))[:_DEEPEST_PATH]
            paths[arg] = tuple(each for each in paths.get(arg, path) if each in path)


def _gate(node: Node, position: int) -> _Path:
    """The single condition, if any, without which this argument has no effect."""
    if node.op is elementwise.MULTIPLY:
        gate, truth = node.args[1 - position], True
    elif position and (node.op is elementwise.SELECT or isinstance(node.op, Observe | Condition)):
        gate, truth = node.args[0], node.op is not elementwise.SELECT or position == 1
    else:
        return ()
    return ((gate, truth),) if gate.kind == Kind.BOOL and gate.sources and not gate.shape else ()


def _selected(event: Node, index: Array, truth: bool = True, depth: int = _DEEPEST_FORMULA) -> Node:
    """Whether the elements at these flat places have this truth.

    Selection and negation are pushed down to the comparisons, whose distance from holding is known.
    """
    op = event.op
    if op is elementwise.NOT:
        return _selected(event.args[0], index, not truth, depth)
    if depth and isinstance(op, MOVES):
        places = op.value(build.positions(event.args[0].shape)).reshape(-1)[index]
        return _selected(event.args[0], np.asarray(places), truth, depth - 1)
    if depth and op in (structural.ALL, structural.ANY):
        length = event.args[0].shape[-1]
        rows = _selected(event.args[0], np.add.outer(index * length, np.arange(length)), truth, depth - 1)
        return build.reduce(structural.ALL if (op is structural.ALL) == truth else structural.ANY, rows)
    if depth and isinstance(op, elementwise.Elementwise) and op in _CONNECTIVES:
        own = (_selected(build.broadcast(arg, event.shape), index, truth, depth // 2) for arg in event.args)
        return (_CONNECTIVES if truth else _DUALS)[op](*own)
    if event.shape and isinstance(op, elementwise.Elementwise):
        found = build.broadcast(
            apply(op, *(build.spread(a, event.shape, index) for a in event.args)), index.shape
        )
    else:
        found = build.take(event, index)
    return found if truth else build.negation(found)


def _literals(event: Node, index: int, truth: bool) -> Iterator[Literal]:
    pending = [(event, index, truth)]
    while pending:
        yield (literal := pending.pop())
        node, index, truth = literal
        if node.op is elementwise.NOT:
            pending.append((node.args[0], index, not truth))
        elif node.op is (elementwise.AND if truth else elementwise.OR):
            for arg in node.args:
                places = np.broadcast_to(build.positions(arg.shape), node.shape)
                pending.append((arg, int(places.flat[index]), truth))
        elif node.op is (structural.ALL if truth else structural.ANY):
            length = node.args[0].shape[-1]
            pending += [(node.args[0], index * length + each, truth) for each in range(length)]


def _conditions(event: Node) -> list[Node]:
    """Terms that require the event: one for each conjunct, so that inequalities can become bounds."""
    if event.op is elementwise.AND:
        return [each for arg in event.args for each in _conditions(arg)]
    if event.op is structural.ALL:
        return _conditions(event.args[0])
    return [term(Condition(Origin()), TRUE, event)]
