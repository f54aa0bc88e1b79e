"""Element-wise operations on arrays of random length. What happens in the padding is never an error."""

from collections.abc import Callable, Sequence

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.traverse import same
from ppl.interpreter.context import Context
from ppl.interpreter.transaction import Frame
from ppl.interpreter.values.arrays import expanded, lifted, tensor_of
from ppl.interpreter.values.padded import (
    as_padded,
    filled,
    first_rows,
    has_random_length,
    kept_elements,
    packed,
    resized,
    with_block,
)
from ppl.interpreter.values.types import PaddedArray, Tensor, Value, is_keyed


def is_same(a: Tensor, b: Tensor) -> bool:
    return a.depth == b.depth and same(a.node, b.node)


def without_gaps(context: Context, block: Tensor) -> Tensor:
    """Which rows are missing has to be known before anything is drawn."""
    return context.complete(block, "an array of random length")


def require_elements(context: Context, array: PaddedArray, purpose: str, least: int = 1) -> None:
    context.require(
        array.count.like(build.at_most(least, array.count.node)),
        f"{purpose} needs at least {least} element{'s' * (least > 1)}, "
        "but this array has fewer in some possible outcomes",
    )


def lined_up(context: Context, purpose: str, arrays: Sequence[PaddedArray]) -> list[PaddedArray]:
    """The arrays with their padding in the same rows. It is an error if their lengths can differ."""
    first = arrays[0]
    under_mask = context.mask is not None and context.mask.ndim > 0  # which goes by position
    if not under_mask and all(is_same(first.kept, other.kept) for other in arrays[1:]):
        return list(arrays)
    for other in arrays[1:]:
        if not is_same(first.count, other.count):
            context.require(
                lifted(build.equal, first.count, other.count),
                f"{purpose} needs arrays of one length, but these differ in some possible outcomes",
                "x[:len(y)] cuts one to the other's length",
            )
    layout = first_rows(resized(first.block, min(each.block.shape[0] for each in arrays)), first.count)
    return [with_block(layout, resized(packed(each).block, layout.block.shape[0])) for each in arrays]


def blocks_of(context: Context, purpose: str, values: Sequence[Value]) -> tuple[PaddedArray, list[Tensor]]:
    """Tensors that broadcast as the values do, and an array whose padding they share."""
    if any(map(is_keyed, values)):
        raise PplError(f"{purpose} cannot combine a map with an array of random length")
    operands = [as_padded(v, purpose) if has_random_length(v) else tensor_of(v, purpose) for v in values]
    ndims = {each.block.ndim for each in operands if isinstance(each, PaddedArray)}
    ndim = max(ndims)
    if len(ndims) > 1 or any(isinstance(each, Tensor) and each.ndim > ndim for each in operands):
        raise PplError(
            f"{purpose} cannot broadcast an array of random length: only a first axis may be random"
        )
    arrays = {place: each for place, each in enumerate(operands) if isinstance(each, PaddedArray)}
    tensors = {
        place: without_gaps(context, each) for place, each in enumerate(operands) if isinstance(each, Tensor)
    }
    for place, tensor in tensors.items():
        if tensor.ndim == ndim and tensor.shape[0] != 1:
            arrays[place] = as_padded(tensor, purpose)
    alike = lined_up(context, purpose, list(arrays.values()))
    tensors |= {place: array.block for place, array in zip(arrays, alike)}
    return alike[0], [tensors[place] for place in range(len(values))]


def ignore_padding(context: Context, array: PaddedArray) -> None:
    """Checks now pass over the padding, until the caller's frame ends."""
    kept = kept_elements(array)
    kept = kept.like(expanded(kept, kept.rounds, array.block.shape))
    outer = context.mask
    if outer is not None and context.mask_keys is None and outer.shape in ((), kept.shape):
        kept = lifted(build.both, outer, kept)
    context.mask, context.mask_keys = kept, None


def over_elements(
    context: Context, purpose: str, values: Sequence[Value], function: Callable[..., Value]
) -> PaddedArray:
    """Apply an element-wise function of plain arrays to values of which some have a random length."""
    layout, blocks = blocks_of(context, purpose, values)
    with Frame(context):
        ignore_padding(context, layout)
        return with_block(layout, tensor_of(function(*blocks), purpose))


def by_position(condition: Value) -> Value:
    """A condition of random length as a plain array that is false in the padding, to be a mask."""
    return (
        filled(packed(as_padded(condition, "a condition")), 0) if has_random_length(condition) else condition
    )


def padded_with(value: Value, neutral: float) -> Value:
    """For a statement that folds all the elements of its value."""
    return filled(as_padded(value, "this statement"), neutral) if has_random_length(value) else value
