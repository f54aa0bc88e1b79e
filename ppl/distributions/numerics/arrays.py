"""Working on some of the independent copies in arrays that broadcast."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppl.distributions.numerics.types import Array, Indices, Mask, Real, Shape

_Element = TypeVar("_Element", bound=np.generic)


def floats(*values: ArrayLike) -> tuple[Array, ...]:
    return tuple(np.asarray(value, dtype=np.float64) for value in values)


def select(mask: Mask, arrays: Sequence[Real | Mask], ranks: Sequence[int] = ()) -> list[Array]:
    """The copies where the mask holds, along one axis. `ranks` counts each array's own axes."""
    return [
        np.broadcast_to(array, mask.shape + np.shape(array)[np.ndim(array) - rank :])[mask]
        for array, rank in zip(arrays, ranks or [0] * len(arrays))
    ]


def select_shared(mask: Mask, arrays: Sequence[Array], ranks: Sequence[int]) -> list[Array]:
    """As `select`, but an array that every copy shares is not repeated."""
    chosen = []
    for array, rank in zip(arrays, ranks):
        split = array.ndim - rank
        shared = all(length == 1 for length in array.shape[:split])
        chosen.append(array.reshape(array.shape[split:]) if shared else select(mask, [array], [rank])[0])
    return chosen


def patch(
    values: Array, mask: Mask, function: Callable[..., Array], *arrays: Real | Mask, ranks: Sequence[int] = ()
) -> Array:
    """`where(mask, function(*arrays), values)`, with the function run only where it is needed."""
    if not mask.any():
        return values
    shapes = (np.shape(a)[: np.ndim(a) - rank] for a, rank in zip(arrays, ranks or [0] * len(arrays)))
    shape = np.broadcast_shapes(np.shape(values), mask.shape, *shapes)
    values, mask = np.array(np.broadcast_to(values, shape), dtype=np.float64), np.broadcast_to(mask, shape)
    values[mask] = function(*select(mask, arrays, ranks))
    return values


def in_chunks(function: Callable[..., Array], arrays: Sequence[Array], size: int = 64) -> Array:
    """Apply a function that needs much memory for each copy to a few copies at a time."""
    starts = range(0, max(len(arrays[0]), 1), size)
    return np.concatenate([function(*(array[at : at + size] for array in arrays)) for at in starts], axis=-1)


def gather(table: Array, index: Indices) -> Array:
    """Element `index` of the last axis, for tables and indices that broadcast."""
    if table.ndim == 1:
        return table.take(index)
    starts = np.arange(0, table.size, table.shape[-1]).reshape(table.shape[:-1])
    return table.take(starts + index)


def leading(values: ArrayLike, *others: Array) -> Array:
    """A vector as a new first axis, before all the axes of the others."""
    return np.reshape(values, (-1,) + (1,) * max(map(np.ndim, others)))


def sums_after(weights: Array) -> Array:
    """For each element, the sum of the later ones."""
    sums = np.cumsum(weights[..., :0:-1], axis=-1)[..., ::-1]
    return np.concatenate([sums, np.zeros_like(weights[..., :1])], axis=-1)


def sums_of_others(weights: Array) -> Array:
    """Not the total less each element, which would cancel if one element is nearly all of it."""
    return sums_after(weights) + sums_after(weights[..., ::-1])[..., ::-1]


def append_axes(array: NDArray[_Element], rank: int) -> NDArray[_Element]:
    """Add axes at the end, to broadcast against a value's own."""
    return np.asarray(array)[(..., *[None] * rank)]


def vector_length(name: str, shape: Shape) -> int:
    if len(shape) != 1 or not shape[0]:
        raise ValueError(f"{name} must be an array of at least one number")
    return shape[0]
