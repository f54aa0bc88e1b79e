"""Evidence split into parts that share no draw."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from ppl.graph.node import Node
from ppl.graph.traverse import ancestors

T = TypeVar("T", bound=Hashable)


class UnionFind(Generic[T]):
    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def find(self, item: T) -> T:
        parents = self._parents
        while (parent := parents.get(item, item)) != item:
            parents[item] = parents.get(parent, parent)
            item = parents[item]
        return item

    def unite(self, a: T, b: T) -> None:
        self._parents[self.find(a)] = self.find(b)


def connected_components(terms: Sequence[Node]) -> list[list[Node]]:
    if len(terms) < 2:
        return [list(terms)] if terms else []
    partition: UnionFind[Node] = UnionFind()
    for node in ancestors(terms):
        for arg in node.args:
            if arg.sources:
                partition.unite(node, arg)
    parts = defaultdict(list)
    for each in terms:
        parts[partition.find(each)].append(each)
    return list(parts.values())


def sources_of(terms: Sequence[Node]) -> int:
    sources = 0
    for each in terms:
        sources |= each.sources
    return sources
