"""The supplied data, as values of the language."""

import math
from collections.abc import Mapping
from copy import copy
from fractions import Fraction
from typing import Any, Self

import numpy as np

from ppl.errors import PplError
from ppl.formats.data.cells import loosely
from ppl.graph.node import EXACT_INTEGERS, as_exact, constant
from ppl.graph.operation import Array, Kind
from ppl.interpreter.values.arrays import array_of, maybe_tensor
from ppl.interpreter.values.types import SCALARS, Key, Labels, Map, Tensor, Value, as_key, simplified
from ppl.options import BY_FLAGS

MISSING = Tensor(constant(1, Kind.BOOL, np.asarray(True)))
CONSTANTS: dict[str, Value] = {"pi": math.pi, "inf": math.inf, "missing": MISSING, "None": MISSING}


def _is_missing(item: Any) -> bool:
    return item is None or (isinstance(item, float) and math.isnan(item))


class Inputs:
    def __init__(self, supplied: Mapping[str, Any], fractions: bool, how_to_supply: str = BY_FLAGS) -> None:
        self.supplied, self.fractions = supplied, fractions
        self.how_to_supply = how_to_supply.format
        self.read_so_far: dict[str, Value] = {}

    @property
    def unread(self) -> set[str]:
        return set(self.supplied) - set(self.read_so_far)

    def replaced(self, values: Mapping[str, Any]) -> Self:
        """Other inputs, in which these names have other values."""
        other = copy(self)
        other.supplied, other.read_so_far = {**self.supplied, **values}, {}
        return other

    def column_for(self, name: str) -> str | None:
        """The supplied name that matches exactly, or else alone when case and spaces are ignored."""
        if name in self.supplied:
            return name
        matches = [column for column in self.supplied if loosely(column) == loosely(name)]
        if len(matches) > 1:
            raise PplError(
                f"`{name}` could mean any of {', '.join(f'`{each}`' for each in matches)} in the data"
            )
        return matches[0] if matches else None

    def read(self, column: str) -> Value:
        if column not in self.read_so_far:
            self.read_so_far[column] = self._converted(self.supplied[column])
        return self.read_so_far[column]

    def _converted(self, item: Any) -> Value:
        if isinstance(item, PplError):
            raise PplError(item.message, hint=item.hint)
        if isinstance(item, np.generic) or (isinstance(item, np.ndarray) and not item.ndim):
            item = item.item()
        if _is_missing(item):
            return MISSING
        if isinstance(item, SCALARS):
            is_decimal = self.fractions and type(item) is float and math.isfinite(item)
            return Fraction(repr(item)) if is_decimal else item
        if isinstance(item, Mapping):
            return Map({self._key(key): self._converted(value) for key, value in item.items()})
        if isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
            return self._numbers(item)
        items = item.tolist() if isinstance(item, np.ndarray) else list(item)
        if type(item) is tuple or not all(each is None or isinstance(each, SCALARS) for each in items):
            converted = [self._converted(each) for each in items]
            return tuple(converted) if type(item) is tuple else array_of(converted)
        gaps = np.array([_is_missing(each) for each in items], bool)
        filler = next((each for each in items if isinstance(each, str)), True)
        tensor = maybe_tensor([filler if gap else each for each, gap in zip(items, gaps)])
        assert tensor is not None
        return self._column(tensor.node.value, tensor.node.kind, gaps, tensor.labels)

    def _key(self, item: Any) -> Key:
        key = as_key(self._converted(item))
        if key is None:
            raise PplError(f"a map's key must be a number, string or tuple, not {item!r}")
        return key

    def _numbers(self, array: Array) -> Value:
        kind = {"b": Kind.BOOL, "f": Kind.REAL}.get(array.dtype.kind, Kind.INT)
        if kind == Kind.INT and array.size and max(int(array.max()), -int(array.min())) > EXACT_INTEGERS:
            return Tensor(constant(array.astype(object), kind))
        gaps = np.isnan(array) if kind == Kind.REAL else np.zeros((), bool)
        return simplified(self._column(np.where(gaps, 1.0, array).astype(float, copy=False), kind, gaps))

    def _column(self, values: Array, kind: Kind, gaps: Array, labels: Labels | None = None) -> Tensor:
        node = constant(as_exact(values) if self.fractions else values, kind, gaps if gaps.any() else None)
        return Tensor(node, 0, labels)
