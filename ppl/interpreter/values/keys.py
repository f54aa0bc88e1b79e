"""Looking values up among a map's keys or a variable's labels."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import check_size, constant
from ppl.graph.operation import Kind
from ppl.interpreter.values.arrays import common_shape, maybe_tensor, numbers
from ppl.interpreter.values.selection import picked
from ppl.interpreter.values.types import NUMBERS, Key, Number, Tensor, Value, as_key, described, plain

_NUMERAL = re.compile(r"[+-]?\d{1,300}(?P<decimals>\.\d+)?", re.ASCII)
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ T]00(:00)*(\.0+)?", re.ASCII)


def spelt(label: object) -> Number | None:
    """The truth value or number that a label spells, as a data file would read it."""
    if type(label) is not str:
        return None
    if label.lower() in ("true", "false"):
        return label.lower() == "true"
    numeral = _NUMERAL.fullmatch(label)
    return None if numeral is None else float(label) if numeral["decimals"] else int(label)


def as_date(label: Key) -> Key:
    """A time at midnight is its date, as a data file would read it. Any other label is itself."""
    midnight = _MIDNIGHT.fullmatch(label) if type(label) is str else None
    return label if midnight is None else midnight[1]


class KeyIndex:
    """Finds the positions of constant or random values among constant keys.

    A data file reads TRUE or 1 as a truth value or a number, where a network has labels that are spelt
    so. A value that is no key therefore finds the one key that spells it, or that it spells.
    Likewise a date and its midnight find each other.
    """

    def __init__(self, keys: Sequence[Key]) -> None:
        self.keys = tuple(keys)
        self.places = {key: place for place, key in enumerate(keys)}
        self._grids: dict[int, tuple[list[KeyIndex], Tensor]] = {}

    @cached_property
    def _numbers(self) -> dict[Number, int]:
        """The place of each number that is a key, or that exactly one key spells."""
        readings = [(spelt(key), place) for key, place in self.places.items()]
        counts = Counter(number for number, _ in readings)
        places = {number: place for number, place in readings if number is not None and counts[number] == 1}
        return places | {key: place for key, place in self.places.items() if isinstance(key, NUMBERS)}

    @cached_property
    def _dates(self) -> dict[Key, int]:
        return {as_date(key): place for key, place in self.places.items()}

    def place(self, key: Key | None) -> int:
        if key is None:
            return -1
        if key in self.places:
            return self.places[key]
        if isinstance(key, NUMBERS):
            return self._numbers.get(key, -1)
        number = spelt(key)
        return self._dates.get(as_date(key), -1) if number is None else self.places.get(number, -1)

    def find(self, value: Value) -> Tensor:
        """Shaped like the value, with -1 where it is no key."""
        key = as_key(value)
        if key is not None and (type(key) is not tuple or key in self.places):
            return Tensor(constant(self.place(key)))
        if type(value) is tuple:
            return self._find_tuple(value)
        if type(value) is list:
            return numbers([self.find(item) for item in value], "a key")
        tensor = maybe_tensor(value)
        if tensor is None:
            raise PplError(f"{described(value)} cannot be a key")
        node = tensor.node
        if tensor.labels is not None:
            if tensor.labels != self.keys[: len(tensor.labels)]:
                node = build.pick(constant([self.place(label) for label in tensor.labels]), node)
            return Tensor(node, tensor.depth)
        if node.value is not None:
            distinct, codes = np.unique(node.value, return_inverse=True)
            places = np.array([self.place(as_key(each)) for each in plain(distinct, node.kind)], np.intp)
            return Tensor(constant(places[codes].reshape(node.shape), missing=node.missing), tensor.depth)
        if node.smooth:
            raise PplError("a continuous value cannot be a key", hint="round it first")
        return self._find_number(tensor)

    def _find_number(self, tensor: Tensor) -> Tensor:
        node, (lower, upper) = tensor.node, tensor.node.bounds
        if node.kind < Kind.REAL and upper - lower <= 4 * len(self.keys) + 64:
            table = [self.place(whole) for whole in range(int(lower), int(upper) + 1)]
            return tensor.like(build.pick(constant(table), node - int(lower)))
        numeric = {key: place + 1 for key, place in self._numbers.items()}
        matches = build.equal(build.unsqueeze(node), numbers(list(numeric), "a key").node)
        return tensor.like(build.total(matches * constant(np.array(list(numeric.values()), int)), 1) - 1)

    def _find_tuple(self, parts: tuple[Value, ...]) -> Tensor:
        if len(parts) not in self._grids:
            keys = [key for key in self.keys if type(key) is tuple and len(key) == len(parts)]
            axes = [KeyIndex(list(dict.fromkeys(key[axis] for key in keys))) for axis in range(len(parts))]
            shape = [len(axis.keys) + 1 for axis in axes]  # place 0 stands for any other value
            check_size(math.prod(shape))
            grid = np.full(shape, -1)
            for key in keys:
                grid[tuple(axis.places[part] + 1 for axis, part in zip(axes, key))] = self.places[key]
            self._grids[len(parts)] = axes, Tensor(constant(grid))
        axes, table = self._grids[len(parts)]
        found = [axis.find(part) for axis, part in zip(axes, parts)]
        common_shape([each.shape for each in found])
        if all(each.node.bounds[0] >= 0 for each in found):
            # Without the places for other values, a full table is seen to have no gaps.
            return picked(
                Tensor(constant(table.node.value[(slice(1, None),) * len(parts)], Kind.INT)), *found
            )
        return picked(table, *[each.like(each.node + 1) for each in found])
