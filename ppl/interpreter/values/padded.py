"""Arrays of random length: making them, and moving their elements. Nothing here leaves a check."""

import math
from dataclasses import replace

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import Node, apply, check_size, constant
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise, structural
from ppl.interpreter.values.arrays import lifted, numbers
from ppl.interpreter.values.types import PaddedArray, RandomRange, Tensor, UnrollNeededError, Value

RANDOM_LENGTH = frozenset([PaddedArray, RandomRange])


def has_random_length(*values: object) -> bool:
    return not RANDOM_LENGTH.isdisjoint(map(type, values))


def whole(node: Node) -> Node:
    """A number that is known to be whole, as an integer."""
    return node if node.kind == Kind.INT else apply(elementwise.ROUND, node)


def clipped(number: Tensor, lower: float = 0, upper: float = math.inf) -> Tensor:
    node = number.node
    node = build.maximum(node, lower) if node.bounds[0] < lower else node
    return number.like(build.minimum(node, upper) if node.bounds[1] > upper else node)


def greatest_length(count: Tensor) -> int:
    most = count.node.bounds[1]
    if math.isinf(most):
        raise PplError(
            "an array's length may be random only if it is bounded, and this has no upper bound",
            hint="bound it, as in Truncated(Poisson(3), upper=20) or min(n, 20), or use a `for` loop",
        )
    check_size(int(most))
    return int(most)


def counting(width: int) -> Tensor:
    return Tensor(constant(np.arange(width)))


def resized(block: Tensor, width: int) -> Tensor:
    """Cut short, or padded with copies of its last row."""
    if not block.shape[0]:
        return block.like(constant(np.zeros((*block.rounds, width, *block.shape[1:])), block.node.kind))
    return block.rows(np.minimum(np.arange(width), block.shape[0] - 1))


def rows_at(block: Tensor, positions: Tensor) -> Tensor:
    """A position that is out of range gives some other row."""
    if block.depth:
        raise UnrollNeededError
    inside = clipped(positions, 0, block.shape[0] - 1)
    return Tensor(build.pick(block.node, inside.node), inside.depth, block.labels)


def first_rows(block: Tensor, count: Tensor) -> PaddedArray:
    kept = lifted(build.less, counting(block.shape[0]), count)
    return PaddedArray(block, kept, count, is_packed=True)


def rows_where(block: Tensor, kept: Tensor) -> PaddedArray:
    return PaddedArray(block, kept, kept.like(build.total(kept.node, 1)), is_packed=False)


def narrowed(block: Tensor, count: Tensor) -> Tensor | PaddedArray:
    """The first rows, with no more padding than they need: a plain array, if the count is certain."""
    width = greatest_length(count)
    block = resized(block, width)
    return block if count.node.always(width) else first_rows(block, count)


def packed(array: PaddedArray) -> PaddedArray:
    """With the padding at the end, so that a row's position in the block is its position in the array."""
    if array.is_packed:
        return array
    order = array.kept.like(apply(structural.ArgSort(), build.negation(array.kept.node)))
    return first_rows(rows_at(array.block, order), array.count)


def as_padded(value: Value, purpose: str) -> PaddedArray:
    """Any array of numbers or labels, or a random range."""
    if isinstance(value, PaddedArray):
        return value
    if isinstance(value, RandomRange):
        start, stop = (numbers(end, "a range") for end in (value.start, value.stop))
        start, stop, step = start.like(whole(start.node)), stop.like(whole(stop.node)), value.step
        distance = lifted(Node.__sub__, *((stop, start) if step > 0 else (start, stop)))
        count = steps_within(distance, abs(step))
        offsets = counting(max(1, greatest_length(count)))
        return first_rows(lifted(lambda first, offset: first + offset * step, start, offsets), count)
    block = value if isinstance(value, Tensor) else numbers(value, purpose)
    if not block.shape:
        raise PplError(f"{purpose} needs an array, but this is a single value")
    return first_rows(resized(block, max(1, block.shape[0])), Tensor(constant(block.shape[0])))


def steps_within(distance: Tensor, step: int) -> Tensor:
    """How many of 0, step, 2 * step, ... are below the distance."""
    return clipped(distance if step == 1 else distance.like(apply(elementwise.CEIL, distance.node / step)))


def kept_elements(array: PaddedArray, ndim: int | None = None) -> Tensor:
    """`kept`, shaped to broadcast against the block, or against rows with that many axes in all."""
    return array.kept.reshaped(array.kept.shape + (1,) * ((ndim or array.block.ndim) - 1))


def filled(array: PaddedArray, filler: Tensor | float) -> Tensor:
    """The block with the filler for its padding. A plain number leaves whole numbers whole."""
    block = array.block
    if not isinstance(filler, Tensor):
        is_truth = block.node.kind == Kind.BOOL and filler in (0, 1)
        filler = Tensor(constant(float(filler), Kind.BOOL if is_truth else Kind.INT))
    chosen = lifted(build.where, kept_elements(array), block, filler)
    return Tensor(chosen.node, chosen.depth, block.labels)


def with_block(array: PaddedArray, block: Tensor) -> PaddedArray:
    return replace(array, block=block)
