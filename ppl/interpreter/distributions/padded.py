"""Distributions with a random `size`, or with parameters of random length."""

import math

from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.interpreter.context import Context
from ppl.interpreter.distributions.parameters import Arguments, signature_of, valid_example
from ppl.interpreter.padding import blocks_of, require_elements
from ppl.interpreter.values.arrays import lifted, numbers
from ppl.interpreter.values.padded import (
    as_padded,
    filled,
    has_random_length,
    kept_elements,
    packed,
    with_block,
)
from ppl.interpreter.values.types import Tensor

_NOT_ELEMENTWISE = ("Empirical", "Shuffle", "Dirac", "Mixture", "Truncated", "Censored")


def _refusal(name: str, parameter: str) -> PplError:
    return PplError(f"{name}'s `{parameter}` cannot have a random length")


def plain_arguments(context: Context, name: str, written: Arguments) -> tuple[Arguments, Tensor | None]:
    """Arguments whose padding is valid, and the length of a draw if that is random."""
    signature = signature_of(FAMILIES[name])
    arrays = {each: packed(as_padded(v, name)) for each, v in written.items() if has_random_length(v)}
    if name == "Empirical" and "values" in arrays and arrays["values"].block.ndim == 1:
        weights = written.get("weights", with_block(arrays["values"], arrays["values"].kept))
        layout, (values, shares) = blocks_of(context, name, [arrays["values"], weights])
        require_elements(context, layout, name)
        return {"values": values, "weights": filled(with_block(layout, shares), 0)}, None
    if name in ("Categorical", "Multinomial", "Dirichlet") and len(arrays) == 1:
        [(each, array)] = arrays.items()
        if each in ("p", "weights", "alpha") and array.block.ndim == 1:
            require_elements(context, array, name)
            numbers(array.block, f"{name}'s `{each}`")
            if any(numbers(other, name).shape for key, other in written.items() if key != each):
                raise _refusal(name, each)
            if name != "Dirichlet":
                return written | {each: filled(array, 0)}, None if name == "Categorical" else array.count
            # Left as it is, a constant alpha does not make the draws depend on their number.
            lower, upper = array.block.node.bounds
            return {each: array.block if 0 < lower <= upper < math.inf else filled(array, 1)}, array.count
    if name in _NOT_ELEMENTWISE or any(signature[each].rank for each in written):
        raise _refusal(name, next(iter(arrays)))
    layout, blocks = blocks_of(context, name, list((written | arrays).values()))
    # Parameters that constrain each other, as the ends of an interval do, are valid only together.
    replaced = written if FAMILIES[name].requirements else arrays
    valid = dict(written)
    for each, block in zip(written, blocks):
        valid[each] = block = numbers(block, f"{name}'s `{each}`")
        if each in replaced or block.ndim == layout.block.ndim:
            example = context.exact(valid_example(signature[each], block))
            valid[each] = lifted(build.where, kept_elements(layout), context.exact(block), example)
    return valid, layout.count
