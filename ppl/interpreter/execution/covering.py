"""`observe x ~ D` covers the gaps in x. Once one is needed, it binds x again, with unknowns in them."""

import numpy as np

from ppl.graph import build
from ppl.graph.node import constant
from ppl.interpreter.distributions.observing import observe_imputing
from ppl.interpreter.execution.assignment import assign, title_of
from ppl.interpreter.execution.expressions import index_value
from ppl.interpreter.indexing import Index, subscript
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.values.arrays import (
    maybe_array,
    maybe_tensor,
    numbers,
    tensor_of,
    with_cells,
)
from ppl.interpreter.values.inputs import CONSTANTS
from ppl.interpreter.values.types import DistributionValue, Tensor, Value, as_key, may_have_gaps
from ppl.syntax import tree
from ppl.syntax.names import functions_called, root_of, target_names


def _levels(run: Interpreter, target: tree.Expression) -> list[list[Index]]:
    """What stands in each pair of brackets, from the left."""
    if not isinstance(target, tree.Index):
        return []
    return [*_levels(run, target.base), [index_value(run, each) for each in target.indices]]


def _is_fixed(index: Index) -> bool:
    if isinstance(index, slice):
        return all(map(_is_fixed, (index.start, index.stop, index.step)))
    if isinstance(index, Tensor):
        return not index.node.sources and index.node.missing is None
    return index is None or as_key(index) is not None


def _is_one_member(levels: list[list[Index]]) -> bool:
    indices = [index for level in levels for index in level]
    return not any(
        each is None or isinstance(each, slice) or (isinstance(each, Tensor) and each.shape)
        for each in indices
    )


def covers_gaps(run: Interpreter, target: tree.Expression, value: Value) -> bool:
    """Whether this has gaps, and is a name, one member of it or a fixed part of its array."""
    tensor = maybe_tensor(value) if may_have_gaps(value) and type(value) is not tuple else None
    if tensor is None or tensor.node.missing is None or not target_names(target):
        return False
    if target_names(target)[0] in CONSTANTS or any(map(run.scope.function, functions_called(target))):
        return False  # a call may observe, so it cannot be made again
    levels = _levels(run, target)
    if not all(_is_fixed(index) for level in levels for index in level):
        return False
    return _is_one_member(levels) or _is_without_repeats(run, target, levels)


def _cells(run: Interpreter, array: Tensor, levels: list[list[Index]]) -> Tensor:
    """The flat positions that the indices select."""
    cells: Value = Tensor(constant(build.positions(array.shape)))
    for level in levels:
        cells = subscript(run, cells, level)
    return numbers(cells, "this observation")


def _is_without_repeats(run: Interpreter, target: tree.Expression, levels: list[list[Index]]) -> bool:
    array = maybe_array(run.evaluate(root_of(target)))
    if array is None:
        return False
    if not any(isinstance(index, Tensor) and index.shape for level in levels for index in level):
        return True
    cells = _cells(run, array, levels)
    by_round = np.sort(cells.node.value.reshape(*cells.node.shape[: cells.depth], -1))
    return bool(np.diff(by_round).all())


def bind_unknowns(run: Interpreter, target: tree.Expression, dist: DistributionValue, value: Value) -> None:
    """Observe a value whose gaps are covered."""
    span, levels = run.span, _levels(run, target)
    name = title_of(run, target) if _is_one_member(levels) else target_names(target)[0]
    run.span = span
    complete = observe_imputing(run, dist, value, name)
    if _is_one_member(levels):
        assign(run, target, complete)
        return
    array, part = (tensor_of(each, "this observation") for each in (run.evaluate(root_of(target)), complete))
    cells = _cells(run, array, levels).node.value.astype(np.intp).ravel()
    if (whole := with_cells(array, cells, part.reshaped(cells.shape))) is not None:
        assign(run, root_of(target), whole)


def warn_if_unknowns_count(run: Interpreter, value: Value) -> None:
    """For an observed value. Without unknowns it would have lost their rows, so the evidence differs."""
    tensor = maybe_tensor(value) if run.imputed else None
    if tensor is not None and not np.array_equal(run.as_supplied(tensor).node.missing, tensor.node.missing):
        run.warn(
            "this observation bears on the unknowns that stand for missing values; "
            "if no gap were needed anywhere, it would leave their rows out"
        )
