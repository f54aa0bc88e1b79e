"""The values of the language. Python's own numbers, strings and tuples stand for themselves."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias, TypeGuard, final

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.loop_summary import LoopMethod, LoopMethodError
from ppl.graph.node import FALSE, TRUE, Node, constant
from ppl.graph.operation import Array, Kind, Shape

Number = bool | int | float | Fraction
Key: TypeAlias = "Number | str | tuple[Key, ...]"
# None is what a function without `return` gives, and a list is an array of unlike things.
Value: TypeAlias = (
    "Number | str | tuple[Value, ...] | list[Value] | Tensor | Map | Partial | RandomRange"
    " | PaddedArray | DistributionValue | Unreached | None"
)
Labels = tuple[Key, ...]
NUMBERS = (bool, int, float, Fraction)
SCALARS = (str, *NUMBERS)  # Fraction comes last, because to test for it is slow
MAX_ITEMS = 2 * 10**6
_MAX_AXES = 32  # the most that NumPy broadcasts


def check_items(count: int) -> None:
    """Tuples, members and the like are objects of their own, so far fewer fit than numbers in an array."""
    if count > MAX_ITEMS:
        raise PplError(
            "this value is too large: the limit is 2,000,000 separate members, tuples or other items",
            hint="an array of numbers may have 10^8 elements",
        )


def check_axes(count: int) -> None:
    if count > _MAX_AXES:
        raise PplError(f"this array has too many axes: the limit is {_MAX_AXES}")


class UnrollNeededError(Exception):
    """The loop that is being run for all its rounds at once must be run round by round."""


@final
class Tensor:
    """Numbers, constant or random. With labels, they are codes for those.

    The node's first `depth` axes are the rounds of the loops that are being run all at once. The
    program sees only the rest.
    """

    __slots__ = ("depth", "labels", "node")

    def __init__(self, node: Node, depth: int = 0, labels: Labels | None = None) -> None:
        self.node, self.depth, self.labels = node, depth, labels

    @property
    def shape(self) -> Shape:
        return self.node.shape[self.depth :]

    @property
    def ndim(self) -> int:
        return len(self.node.shape) - self.depth

    @property
    def rounds(self) -> Shape:
        return self.node.shape[: self.depth]

    def like(self, node: Node) -> Tensor:
        return Tensor(node, self.depth, self.labels)

    def reshaped(self, shape: Shape) -> Tensor:
        return self.like(build.reshape(self.node, self.rounds + shape))

    def padded(self, ndim: int) -> Node:
        """Its node with that many axes, if it has rounds that must be kept in front."""
        ones = (1,) * (ndim - self.node.ndim)
        return build.reshape(self.node, self.rounds + ones + self.shape) if self.depth else self.node

    def taken(self, index: Array | int) -> Tensor:
        """By positions in the flattened array that the program sees."""
        if self.depth:
            index = np.add.outer(build.positions(self.rounds) * math.prod(self.shape), index)
        return self.like(build.take(self.node, index))

    def rows(self, index: Array | Sequence[int] | int) -> Tensor:
        rest = self.shape[1:]
        if rest:
            index = np.add.outer(np.multiply(index, math.prod(rest)), build.positions(rest))
        return self.taken(index if isinstance(index, int) else np.asarray(index, np.intp))


@final
class Partial:
    """What a name or member holds if it is bound only where `present` is true, or cannot be used."""

    def __init__(self, present: Value, value: Value, reason: str | None = None) -> None:
        self.present, self.value, self.reason = present, value, reason

    def error(self, name: str) -> PplError:
        if is_forgotten(self):
            raise LoopMethodError(LoopMethod.REWARDS)
        if self.reason:
            return PplError(f"{name} has no single value here: {self.reason}")
        return PplError(
            f"{name} is bound in only one branch of a random `if` or loop, so it may have no value here",
            hint="give it a value before the branch, or in an `else`",
        )


@final
class Member(NamedTuple):
    """A row of a tensor, not yet taken out of it."""

    block: Tensor
    row: int


@final
class RandomRange:
    """A range whose bounds are random. `stop` is not included."""

    def __init__(self, start: Value, stop: Value, step: int) -> None:
        self.start, self.stop, self.step = start, stop, step


@final
@dataclass(eq=False)
class PaddedArray:
    """An array of random length: the `count` rows of `block` where `kept` is true. The rest is padding.

    It is no tensor, so code that does not know of the padding refuses it.
    """

    block: Tensor  # of at least one row
    kept: Tensor
    count: Tensor
    is_packed: bool  # whether all the padding is at the end


class DistributionValue:
    """A distribution. `size` is as written, or None."""

    size: Shape | None = None


@final
class Unreached:
    """The value of a branch that was cut off: no world that is kept takes it."""


UNREACHED = Unreached()
UNBOUND = Partial(False, None)
FORGOTTEN = Partial(False, None, "its loop was solved without it")
_ABSENT = Partial(False, None)
Entry: TypeAlias = "Value | Member"


@final
class Map:
    """An immutable map, or a family if it was built member by member.

    All versions of a map share one dict, and the others keep how they differ from the version
    that holds it. So binding a member costs the same however large the family is.
    """

    def __init__(self, entries: dict[Key, Entry] | None, family: bool = False, closed: bool = False) -> None:
        self._entries = entries
        self._rows: Tensor | None = None  # with the keys 0..n-1, until their entries are needed
        self._differences: tuple[dict[Key, Entry], Map] | None = None
        self.family = family
        self.closed = closed  # an array whose elements are being replaced: it takes no new keys
        self.cache: dict[str, Any] = {}

    @classmethod
    def of_rows(cls, keys: Iterable[Key], block: Tensor, family: bool = False, closed: bool = False) -> Map:
        if family and keys == range(block.shape[0]):
            made = cls(None, family, closed)
            made._rows = made.cache["ordered"] = block
            made.cache["is array"] = True
        else:
            made = cls({key: Member(block, row) for row, key in enumerate(keys)}, family, closed)
        made.cache["block"] = block
        return made

    @property
    def entries(self) -> dict[Key, Entry]:
        """Valid only until another version of this map is used."""
        if self._rows is not None:
            check_items(len(self))
            self._entries, self._rows = {row: Member(self._rows, row) for row in range(len(self))}, None
        if self._entries is not None:
            return self._entries
        path = [self]
        while path[-1]._differences is not None:
            path.append(path[-1]._differences[1])
        holder = path.pop()
        while path:
            version = path.pop()
            assert version._differences is not None
            holder._hand_over(version._differences[0], version)
            holder = version
        assert self._entries is not None
        return self._entries

    def _hand_over(self, changes: dict[Key, Entry], heir: Map) -> None:
        entries = self._entries
        assert entries is not None
        self._entries, self._differences = None, ({key: entries.get(key, _ABSENT) for key in changes}, heir)
        for key, value in changes.items():
            if value is _ABSENT:
                del entries[key]
            else:
                entries[key] = value
        heir._entries, heir._differences = entries, None

    def updated(self, changes: dict[Key, Entry]) -> Map:
        heir = Map(self.entries, self.family, self.closed)
        self._hand_over(changes, heir)
        return heir

    def keys_that_may_differ(self, other: Map) -> list[Key]:
        entries, keys, version = self.entries, {}, other
        while version._differences is not None:
            keys.update(version._differences[0])
            version = version._differences[1]
        return list(keys if version is self else {**entries, **other.entries})

    def __len__(self) -> int:
        return len(self.entries) if self._rows is None else self._rows.shape[0]

    def __contains__(self, key: Any) -> bool:
        if self._rows is not None and type(key) is int:
            return 0 <= key < len(self)
        return key in self.entries

    def __getitem__(self, key: Any) -> Value:
        is_row = self._rows is not None and type(key) is int
        entry = Member(self.cache["block"], key) if is_row else self.entries[key]
        return simplified(entry.block.rows(entry.row)) if type(entry) is Member else entry

    def key_list(self) -> list[Key]:
        return list(self.entries)

    @property
    def is_array(self) -> bool:
        if "is array" not in self.cache:
            entries = self.entries
            self.cache["is array"] = self.family and all(key in entries for key in range(len(entries)))
        return bool(self.cache["is array"])


def is_random(value: object) -> bool:
    return type(value) is Tensor and bool(value.node.sources)


def has_parts(value: object) -> bool:
    """Whether it is an array of fixed length, a family or a map. A tuple counts as one thing."""
    return isinstance(value, list | Map) or (isinstance(value, Tensor) and value.ndim > 0)


def is_forgotten(value: object) -> bool:
    return isinstance(value, Partial) and value.reason == FORGOTTEN.reason


def is_keyed(value: object) -> TypeGuard[Map]:
    """Whether it is a map or family whose keys are not simply an array's positions."""
    return type(value) is Map and not value.is_array


def may_have_gaps(value: object) -> bool:
    """A map is not searched, since a loop may read it in every round."""
    if type(value) is Tensor:
        return value.node.missing is not None
    return any(map(may_have_gaps, value)) if isinstance(value, (tuple, list)) else type(value) is Map


def check_nesting(items: Iterable[Entry]) -> None:
    """Parts are shared, so `x = (x, x)` doubles a value for nothing until something visits all of it."""

    def containers(parts: Iterable[Any]) -> list[Any]:
        return [part for part in parts if type(part) in (tuple, list, Map)]

    pending, count = containers(items), 0
    if len({id(item) for item in pending}) == len(pending):
        return
    while pending:
        item = pending.pop()
        count += len(item)
        check_items(count)
        pending += containers(item.entries.values() if type(item) is Map else item)


def scalar_node(number: Number) -> Node:
    if type(number) is bool:
        return TRUE if number else FALSE
    if type(number) is Fraction:
        return constant(np.asarray(number, object), Kind.INT if number.denominator == 1 else Kind.REAL)
    return constant(number)


def _typed(number: Any, kind: Kind) -> Any:
    if kind == Kind.BOOL:
        return bool(number)
    if isinstance(number, float):
        return int(number) if kind == Kind.INT and number.is_integer() else float(number)
    return int(number) if number.denominator == 1 else number


def decoded(codes: Array, labels: Labels) -> Array:
    table = np.fromiter(labels, object, len(labels))
    return np.asarray(table[np.asarray(codes).astype(np.intp)], object)


def plain(values: Array, kind: Kind, labels: Labels | None = None) -> Any:
    """Constant numbers as nested lists of Python values."""
    if labels is not None:
        return decoded(values, labels).tolist()
    if values.dtype != object and kind == Kind.REAL:
        return values.tolist()
    if values.dtype != object and np.all(np.abs(values) < 2**62):
        return values.astype(bool if kind == Kind.BOOL else np.int64).tolist()
    return np.asarray(np.frompyfunc(_typed, 2, 1)(values, np.asarray(kind, object)), object).tolist()


def simplified(tensor: Tensor) -> Value:
    """A constant scalar as the Python value that it is."""
    node = tensor.node
    if node.shape or node.value is None or node.missing is not None:
        return tensor
    number = node.value.item()
    return _typed(number, node.kind) if tensor.labels is None else tensor.labels[int(number)]


def as_key(value: object) -> Key | None:
    """A constant as a map's key, or None if it is not one. Reals that only round-off parts are one key."""
    if type(value) is float and not value.is_integer():
        return float(f"{value:.15g}")
    if type(value) is tuple:
        keys = as_keys(value)
        return None if keys is None else tuple(keys)
    return value if isinstance(value, SCALARS) else None


def as_keys(values: Sequence[object]) -> list[Key] | None:
    keys = [key for key in map(as_key, values) if key is not None]
    return keys if len(keys) == len(values) else None


def shown(key: Any) -> str:
    """A constant as it is written in a program."""
    if type(key) is int and key.bit_length() <= 200:
        return str(key)
    if isinstance(key, tuple):
        return f"({', '.join(map(shown, key))})"
    if isinstance(key, str):
        return f'"{key}"'
    if isinstance(key, bool):
        return str(key).lower()
    if isinstance(key, Tensor):
        return "..."
    if isinstance(key, int):
        return f"a number of {int(key.bit_length() * 0.30103)} digits"
    return f"{float(key):.12g}" if isinstance(key, float | Fraction) else str(key)


def shown_shape(shape: Shape) -> str:
    if len(shape) == 1:
        return f"length {shape[0]}"
    return f"shape {' x '.join(map(str, shape))}" if shape else "a single value"


def shown_list(items: Sequence[Any], most: int = 8) -> str:
    return ", ".join(map(shown, items[:most])) + (", ..." if len(items) > most else "")


def described(value: object) -> str:
    if isinstance(value, Tensor):
        what = "number" if value.labels is None else "string"
        return f"an array of {what}s" if value.shape else f"a {what}"
    if isinstance(value, NUMBERS):
        return "a number"
    if isinstance(value, Map):
        return "a family" if value.family else "a map"
    if value is None:
        return "nothing (the function returned no value)"
    names: dict[type, str] = {str: "a string", tuple: "a tuple", list: "an array of unlike things"}
    names |= {RandomRange: "a random range", PaddedArray: "an array of random length"}
    return names.get(type(value), "a distribution")
