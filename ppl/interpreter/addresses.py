"""Names for draws that are the same in every run of a program, however its loops are run.

An address is a draw's place in the source, the round of each enclosing `for`, and how many draws came
before it with both the same (Wingate, Stuhlmüller and Goodman 2011).
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ppl.errors import Span
from ppl.graph import build
from ppl.graph.node import TRUE, Node, constant
from ppl.graph.operation import Array, Shape
from ppl.graph.stochastic import Draw, family_of, log_density, origin_of
from ppl.interpreter.context import Round, Site
from ppl.interpreter.values.arrays import Columns, elements, expanded, length
from ppl.interpreter.values.types import Key, Tensor, as_keys
from ppl.syntax import tree
from ppl.syntax.names import root_of


class Address(NamedTuple):
    span: Span | None
    rounds: tuple[Key, ...]
    visit: int


def rounds_of(path: Iterable[Round]) -> Shape:
    return tuple(length(each.items) for each in path if each.position is None)


def copies_of(site: Site) -> Shape:
    """The shape of the independent draws that one round makes."""
    assert isinstance(site.draw.op, Draw)
    return site.draw.op.copies[len(rounds_of(site.path)) :]


def reached_rounds(site: Site) -> Array:
    """Flat. A loop that is run at once draws for every round, even where the data leads elsewhere."""
    rounds, guard = rounds_of(site.path), site.guard
    if guard.node.value is None:
        return np.ones(rounds, bool).ravel()
    return np.asarray(expanded(guard, rounds, ()).value != 0).ravel()


def log_prior(site: Site, counted: Array) -> Node:
    """The log density of each copy where `counted` is true. That has a row for each round."""
    assert isinstance(site.draw.op, Draw)
    copies = site.draw.op.copies
    spread = counted.reshape(len(counted), -1) | np.zeros((1, int(np.prod(copies_of(site)))), bool)
    guard = TRUE if spread.all() else constant(spread.reshape(copies))
    return build.broadcast(log_density(family_of(site.draw), site.value, site.draw.args, guard), copies)


class Addresser:
    """Addresses the sites of one run, in order. A round is named by its position.

    If the data's `columns` are given, a loop over other distinct labels names its rounds by those, so that
    they keep their addresses when a new label comes among them.
    """

    def __init__(self, columns: Container[str] | None = None) -> None:
        self._columns = columns
        self._visits = Counter[tuple[Span | None, tuple[Key, ...]]]()
        self._names: dict[int, tuple[object, Sequence[Key]]] = {}  # by the identity of the items

    def add(self, site: Site) -> dict[int, Address]:
        """By flat position, the address of each round that is reached."""
        span, reached, found = origin_of(site.draw).span, reached_rounds(site), {}
        for position, rounds in enumerate(product(*map(self._rounds, site.path))):
            if reached[position]:
                found[position] = Address(span, rounds, self._visits[span, rounds])
                self._visits[span, rounds] += 1
        return found

    def remove(self, addresses: Iterable[Address]) -> None:
        self._visits.subtract(each[:2] for each in addresses)

    def unrolled(self, path: Iterable[Round]) -> tuple[Key, ...]:
        """The names of the rounds that are run one by one."""
        return tuple(self._rounds(each)[0] for each in path if each.position is not None)

    def _rounds(self, loop: Round) -> Sequence[Key]:
        if id(loop.items) not in self._names:
            self._names[id(loop.items)] = loop.items, self._labels(loop) or range(length(loop.items))
        names = self._names[id(loop.items)][1]
        return names if loop.position is None else [names[loop.position]]

    def _labels(self, loop: Round) -> list[Key] | None:
        items, written = loop.items, loop.loop.iterable
        if self._columns is None or isinstance(items, Columns) or (isinstance(items, Tensor) and items.depth):
            return None
        if isinstance(written, tree.Call) and written.function == "zip":
            return None
        written = root_of(written)
        if isinstance(written, tree.Name) and written.name in self._columns:
            return None
        keys = as_keys(elements(items))
        if keys is None or len(set(keys)) < len(keys):
            return None
        # Measurements are no labels, unless they rise as those of `unique` do.
        reals = [key for key in keys if isinstance(key, float)]
        return None if any(key % 1 for key in reals) and reals != sorted(reals) else keys
