"""The units of a Parquet file's durations.

Parquet has no such type. pandas and Polars store plain integers, and give the unit in an Arrow schema
among the file's metadata, which DuckDB does not read. The schema is a FlatBuffer, laid out as Arrow's
Message.fbs and Schema.fbs say.
"""

from __future__ import annotations

import base64
import struct
from typing import NamedTuple

_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_TYPE_TAG, _FIELD_TYPE, _FIELD_CHILDREN, _DURATION_UNIT = (
    2,
    1,
    2,
    3,
    5,
    0,
)
_DURATION, _LISTS = 18, (12, 16, 21)  # tags of types
_MILLISECONDS = 1  # the default unit; they run from seconds to nanoseconds


class _Table(NamedTuple):
    buffer: bytes
    start: int

    def _read(self, code: str, at: int) -> int:
        return int(struct.unpack_from(f"<{code}", self.buffer, at)[0])

    def _place(self, slot: int) -> int | None:
        vtable, entry = self.start - self._read("i", self.start), 4 + 2 * slot
        offset = self._read("H", vtable + entry) if entry < self._read("H", vtable) else 0
        return self.start + offset if offset else None

    def follow(self, at: int) -> _Table:
        return _Table(self.buffer, at + self._read("I", at))

    def byte(self, slot: int, default: int) -> int:
        return default if (at := self._place(slot)) is None else self._read("B", at)

    def table(self, slot: int) -> _Table:
        if (at := self._place(slot)) is None:
            raise ValueError("a part is missing")
        return self.follow(at)

    def tables(self, slot: int) -> list[_Table]:
        if self._place(slot) is None:
            return []
        vector = self.table(slot).start
        return [self.follow(vector + 4 + 4 * index) for index in range(self._read("I", vector))]


def ticks_per_second(encoded: bytes) -> list[int | None]:
    """For each column: None if it holds no durations, and 0 if they are inside a struct or a map."""
    message = base64.b64decode(encoded).removeprefix(b"\xff" * 4)[4:]  # after a marker and a length
    schema = _Table(message, 0).follow(0).table(_MESSAGE_HEADER)
    return [_ticks(field) for field in schema.tables(_SCHEMA_FIELDS)]


def _ticks(field: _Table) -> int | None:
    tag = field.byte(_FIELD_TYPE_TAG, 0)
    if tag == _DURATION:
        return int(1000 ** field.table(_FIELD_TYPE).byte(_DURATION_UNIT, _MILLISECONDS))
    inner = [ticks for child in field.tables(_FIELD_CHILDREN) if (ticks := _ticks(child)) is not None]
    return None if not inner else inner[0] if tag in _LISTS else 0
