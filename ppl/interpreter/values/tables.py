"""Arrays and families whose members are maps, such as a network's table with a row for each parent label."""

from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

from ppl.graph import build
from ppl.interpreter.values.arrays import maybe_tensor, members, values_of
from ppl.interpreter.values.types import Key, Map, Tensor, Value, is_keyed


class Table(NamedTuple):
    """Maps with the same keys. The block has an axis for the maps, and then one for the keys."""

    keys: list[Key]
    block: Tensor

    def by_column(self) -> Map:
        """One map of arrays, which is the form that a distribution takes."""
        return Map.of_rows(self.keys, _swapped(self.block))


def _swapped(block: Tensor) -> Tensor:
    return block.like(build.move_axis(block.node, block.depth, block.depth + 1))


def holds_maps(value: object) -> TypeGuard[Map | list[Value]]:
    if type(value) is Map:
        return len(value) > 0 and members(value) is None and is_keyed(next(iter(value.entries.values())))
    return type(value) is list and len(value) > 0 and is_keyed(value[0])


def rows_in(value: Map | list[Value]) -> list[Value]:
    """By position if they have positions, and otherwise in order of binding."""
    if isinstance(value, list):
        return value
    return values_of(value, range(len(value)) if value.is_array else None)


def table_of(rows: Sequence[Value]) -> Table | None:
    """None unless all are maps with the same keys, in any order. A map that recurs is read once."""
    distinct = {id(row): row for row in rows}
    maps = [row for row in distinct.values() if is_keyed(row)]
    if len(maps) < len(distinct) or len({frozenset(row.entries) for row in maps}) != 1:
        return None
    keys = maps[0].key_list()
    block = maybe_tensor(
        [members(row) if row.key_list() == keys else maybe_tensor(values_of(row, keys)) for row in maps]
    )
    places = {identity: place for place, identity in enumerate(distinct)}
    return block and Table(keys, block.rows([places[id(row)] for row in rows]))


def maps_of(columns: Map) -> list[Value]:
    """The inverse of `Table.by_column`."""
    block = members(columns)
    assert block is not None
    keys, by_row = columns.key_list(), _swapped(block)
    return [Map.of_rows(keys, by_row.rows(row)) for row in range(by_row.shape[0])]
