"""Walking and rewriting the graph, without recursion: a chain may be a million nodes long."""

from collections.abc import Callable, Container, Iterable, Mapping
from operator import attrgetter
from typing import Generic, TypeVar

from ppl.graph import build
from ppl.graph.node import Node, apply
from ppl.graph.operation import Operation
from ppl.graph.ops import elementwise
from ppl.graph.ops.identities import same as same
from ppl.graph.ops.structural import Join
from ppl.graph.stochastic import AS_VALUE, Draw, Term, term

T = TypeVar("T")
_COMPARISONS: dict[Operation, Callable[..., Node]] = {
    elementwise.EQUAL: build.equal,
    elementwise.LESS: build.less,
    elementwise.AT_MOST: build.at_most,
}


def ancestors(roots: Iterable[Node], known: Container[Node] = (), through_draws: bool = True) -> list[Node]:
    """The roots and what they depend on, oldest first, stopping short of the known nodes."""
    found: set[Node] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in found and node not in known:
            found.add(node)
            if through_draws or not isinstance(node.op, Draw):
                pending.extend(node.args)
    return sorted(found, key=attrgetter("serial"))


def draws_under(roots: Iterable[Node]) -> list[Node]:
    return [node for node in ancestors(roots) if isinstance(node.op, Draw)]


def direct_draws(roots: Iterable[Node]) -> list[Node]:
    """Those that the roots are functions of, with no other draw between."""
    return [node for node in ancestors(roots, through_draws=False) if isinstance(node.op, Draw)]


class Fold(Generic[T]):
    """A remembered function of nodes, each computed after those of its arguments."""

    def __init__(self, step: Callable[[Node], T]) -> None:
        self.step = step
        self.known: dict[Node, T] = {}

    def __call__(self, node: Node) -> T:
        if node not in self.known and not node.args:
            self.known[node] = self.step(node)
        elif node not in self.known:
            for each in ancestors([node], self.known):
                if each not in self.known:
                    self.known[each] = self.step(each)
        return self.known[node]


def dependence(on: Callable[[Node], bool], through_draws: bool = True) -> Fold[bool]:
    """Tells whether a node is, or depends on, one that passes the test."""

    def step(node: Node) -> bool:
        if not node.sources:
            return False
        if on(node):
            return True
        return (through_draws or not isinstance(node.op, Draw)) and any(map(depends, node.args))

    fold = Fold(step)
    depends = fold.known.__getitem__
    return fold


def rebuilt(node: Node, args: Iterable[Node]) -> Node:
    args = tuple(args)
    if args == node.args:
        return node
    if isinstance(node.op, Join) and node.shape == node.op.after:
        return build.join(args, node.shape)
    if node.op in _COMPARISONS and any(arg.smooth for arg in node.args):
        return _COMPARISONS[node.op](*args)  # once both sides are fixed, round-off must not part them
    if isinstance(node.op, Term) and node.op.origin != AS_VALUE:
        return term(node.op, *args)
    return apply(node.op, *args)


class Substitution:
    """Rebuilds nodes with some replaced. It remembers, so a rebuilt draw is the same draw every time.

    A replacement may rest on other replaced nodes, but not on the one that it replaces.
    """

    def __init__(self, replacements: Mapping[Node, Node]) -> None:
        self.replacements = replacements
        self.known: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        known, pending = self.known, [root]
        while pending:
            node = pending[-1]
            replacement = self.replacements.get(node)
            needed = () if node in known else node.args if replacement is None else (replacement,)
            missing = [each for each in needed if each not in known]
            if missing:
                pending += reversed(missing)
            elif pending.pop() not in known:
                known[node] = (
                    known[replacement] if replacement else rebuilt(node, map(known.__getitem__, needed))
                )
        return known[root]


def operands(node: Node) -> list[Node]:
    """Of a chain of one operation, such as `min(a, b, c)`."""
    found, pending = dict[Node, None](), [node]
    while pending:
        each = pending.pop()
        if each not in found:
            found[each] = None
            pending += each.args[::-1] if each.op is node.op else ()
    return [each for each in found if each.op is not node.op]
